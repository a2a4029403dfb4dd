"""The cells are the same wherever a file is cut into blocks, and the same as `csv` gives."""

import csv
import io
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emlr_kit.tables import sources, text
from emlr_kit.tables.blocks import joined
from emlr_kit.tables.options import ReadOptions

CELLS = st.text('a1é木," \n', max_size=5).map(lambda cell: f"x{cell}")


@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=12),
    st.integers(1, 60),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_against_the_csv_module(rows, size, end, encoding):
    rows = [("x", "x")] * 100 + rows  # past those that are searched for the header
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([("p", "q"), *rows])
    data = file.getvalue().replace("\n", end).encode(encoding)
    runs = text.decoded((data[at : at + size] for at in range(0, len(data), size)), encoding)
    block = joined(list(text.text_source(runs, ["p"], ReadOptions(), False, False).blocks))
    assert list(zip(*block.cells.to_pydict().values(), strict=True)) == rows
    starts = [2]
    for row in rows:
        starts.append(starts[-1] + 1 + "".join(row).count("\n"))
    assert block.lines.tolist() == starts[:-1]


@pytest.mark.parametrize("name", ["°C", "ΔT −1", "a 👨‍🔧", "µS/cm, m³/h", "ÄÖÜß"])
def test_names_survive_each_usual_encoding(read, name):
    content = f'"{name}",y\n1,2\n'
    for encoding in "utf-8", "utf-8-sig", "utf-16", "cp1252":
        if content.encode(encoding, "ignore").decode(encoding) == content:
            assert list(read(content.encode(encoding))) == [name, "y"]


def test_a_huge_line_is_not_held_in_memory(tmp_path):
    (tmp_path / "log").write_text("x,y\n" + "9" * 100_000_000 + "\n1,2\n")
    tracemalloc.start()
    block = joined(
        list(sources.open_source(str(tmp_path / "log"), ["y"], ReadOptions(), iter).blocks)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert block.cells.to_pylist() == [{"x": "1", "y": "2"}]
    assert block.problems == [(2, "it is longer than the limit of 1,000,000 characters")]
    assert peak < 16 * sources.BLOCK_BYTES
