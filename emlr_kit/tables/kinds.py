"""Choosing the cells of a file by which a column's kind is judged."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.kinds import JUDGED_CELLS, has_telling_name, judge_text
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.layout import HEADER_ROWS, VALUE
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.times import has_format

_DATED_ROWS = 200  # enough to find the column of times


def below_units(cells: pa.Table) -> pa.Table:
    """From the first row that has a number or a time, if that is near the top."""
    rows = cells[:HEADER_ROWS].to_pylist()
    valued = [any(VALUE.match(str(cell).strip()) for cell in row.values()) for row in rows]
    return cells[valued.index(True) :] if any(valued) else cells


def kind_of(name: str, cells: Any, options: ReadOptions) -> str:
    """One of `core.kinds.Kind`, or "empty"."""
    if pa.types.is_temporal(cells.type):
        return "dates or times"
    cells = cells.drop_null()
    may_be_other = has_telling_name(name) or options.date_format or options.codes_of(name)
    if (
        pa.types.is_floating(cells.type)
        and not may_be_other
        and pc.any(pc.is_finite(cells)).as_py()
    ):
        return "numbers"
    drawn = np.random.default_rng(0).choice(len(cells), min(len(cells), JUDGED_CELLS), False)
    sample = trimmed(cells.take(drawn))
    if has_format(sample, options):
        return "dates or times"
    texts, counts = pc.value_counts(sample).flatten()
    return judge_text(name, texts, np.asarray(counts), options.codes_of(name))


def dated_columns(cells: pa.Table, options: ReadOptions) -> list[str]:
    """The columns of dates or times, as the first rows show them."""
    top = below_units(cells)[:_DATED_ROWS]
    return [n for n in top.column_names if kind_of(n, top[n], options) == "dates or times"]
