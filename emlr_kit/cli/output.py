"""Results as CSV, written a block of columns at a time."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.cli.console import printable
from emlr_kit.core.kinds import fits
from emlr_kit.storage.files import atomic_write
from emlr_kit.tables.blocks import Block, as_text

_FORMULA = r"(?s)(\s*[-+=@]|[\t\r]).*"
_SIGNED_NUMBER = r"\s*[+-][\d.,\s]*([eE][+-]?\d+)?"


class CsvOutput:
    """Writes rows whose text a spreadsheet will not take for a formula."""

    def __init__(self, file: BinaryIO, names: Sequence[str]) -> None:
        self._file, self._names = file, list(names)

    def write(self, columns: Sequence[Any] = ()) -> None:
        """NumPy arrays of numbers, and Arrow arrays of cells. The first call adds the header."""
        if names := self._names:
            self._names = []
            self.write([pa.array([name]) for name in names])
        if columns and len(columns[0]):
            data = bytes_of(lines_of([_cells(column) for column in columns]))
            self._file.write(
                printable(str(data, "utf-8")).encode() if self._file.isatty() else data
            )
            self._file.flush()


@contextmanager
def csv_output(path: Path | None, names: Sequence[str]) -> Iterator[CsvOutput]:
    if path is None:
        yield CsvOutput(sys.stdout.buffer, names)
    else:
        with atomic_write(path) as file:
            yield CsvOutput(file, names)


def result_names(keep: Collection[str], interval: float | None, status: bool) -> list[str]:
    results = ["prediction", "leaf"] + ["lower", "upper"] * bool(interval) + ["status"] * status
    return results + [f"input_{name}" if name in results else name for name in keep]


def kept(block: Block, names: Collection[str]) -> list[Any]:
    """These columns' cells as they are; a JSON Lines block may lack some."""
    present, absent = set(block.cells.column_names), pa.nulls(len(block.lines), pa.string())
    return [block.cells[name] if name in present else absent for name in names]


def lines_of(columns: Sequence[Any]) -> pa.Array:
    """Each row's texts, with commas between them and a line end."""
    *others, last = columns
    ended = pc.binary_join_element_wise(last, "\n", "", null_handling="replace")
    lines = pc.binary_join_element_wise(*others, ended, ",", null_handling="replace")
    return lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines


def bytes_of(lines: pa.Array) -> memoryview:
    """Texts end to end, which is how Arrow holds them."""
    _, offsets, data = lines.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
    return memoryview(data)[start:end]


def _cells(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True).cast(pa.string())
    cells = pc.ascii_ltrim(as_text(column), " ")
    if (formulas := fits(cells, _FORMULA)).any():
        marked = pc.binary_join_element_wise("'", cells, "")
        cells = pc.if_else(formulas & ~fits(cells, _SIGNED_NUMBER), marked, cells)
    if (special := fits(cells, '(?s).*[",\r\n].*')).any():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(special, quoted, cells)
    return cells
