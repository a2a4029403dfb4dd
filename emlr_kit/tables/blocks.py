"""What every format is read into: blocks of cells, with the line that each row starts on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Ints
from emlr_kit.core.tables import label_of

Problem = tuple[int, str]  # a line, and why it cannot be read
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,(\d\d?|\d{4,})\s*")


@dataclass(frozen=True)
class Block:
    cells: pa.Table  # text, or the types that the file stores; an empty cell is null
    lines: Ints
    problems: list[Problem] = field(default_factory=list)
    whole: bool = True  # False for a last line that may still be being written

    def take(self, rows: Any) -> "Block":
        return replace(self, cells=self.cells.take(rows), lines=self.lines[rows])


@dataclass
class Source:
    names: list[str]
    blocks: Iterator[Block]  # at least one; an empty one marks a pause in a pipe
    delimiter: str = ""  # "" unless the file is delimited text
    header: tuple[int, list[str]] | None = None  # its line and cells
    keyed: bool = False  # JSON Lines, where a block may lack columns or have more
    period: Ints | None = None  # the lines that are wanted, if not all
    times: dict[str, pd.Series] = field(default_factory=dict)  # by line, if read for the period
    # By column, the order of day, month and year, such as "dmY", once the cells have settled it
    date_orders: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_made: bool = False  # a table made from files, whose "lines" are the numbers of its rows

    def place(self, line: int) -> str:
        return f"Row {line} of the table" if self.is_made else f"Line {line}"


def column_of(values: Sequence[Any], typed: bool = False, decimal: str | None = ".") -> pa.Array:
    """Python values as text; or, if `typed` and all are floats, as those.

    Floats are spelt with the `decimal` mark, or for None with that of the text among them.
    """
    if typed and set(map(type, values)) <= {float, type(None)}:
        return pa.array(values, pa.float64())
    texts = (value for value in values if isinstance(value, str))
    if decimal == "," or (decimal is None and any(map(_DECIMAL_COMMA.fullmatch, texts))):
        values = [label_of(v).replace(".", ",") if isinstance(v, float) else v for v in values]
    return pa.array([None if v is None or v == "" else label_of(v) for v in values], pa.string())


def as_text(cells: Any) -> Any:
    """A column as a CSV file would have it: no exponent on a code, no fraction on whole seconds."""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_floating(cells.type):
            cells = cells.cast(pa.int64())
        elif pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp("s", cells.type.tz))
    return cells.cast(pa.string())


def block_of(
    names: Sequence[str],
    rows: dict[int, Any],
    problems: list[Problem],
    typed: bool = False,
    decimal: str | None = ".",
) -> Block:
    """Rows of Python values, by line. A column whose name is "" is left out.

    A service's blocks are not `typed`, so that a row reads the same whatever rows follow it.
    """
    columns = list(zip(*rows.values(), strict=False)) or [()] * len(names)
    cells = {
        name: column_of(each, typed, decimal)
        for name, each in zip(names, columns, strict=False)
        if name
    }
    return Block(pa.table(cells), np.fromiter(rows, np.int64), problems)


def joined(blocks: Sequence[Block]) -> Block:
    tables = [block.cells for block in blocks if len(block.lines)] or [blocks[0].cells]
    types = {(each.name, each.type) for table in tables for each in table.schema}
    if len(types) > len(dict(types)):  # a column is numbers in one block and text in another
        tables = [pa.table({n: as_text(t[n]) for n in t.column_names}) for t in tables]
    cells = pa.concat_tables(tables, promote_options="default")
    problems = [problem for block in blocks for problem in block.problems]
    return Block(cells, np.concatenate([block.lines for block in blocks]), problems)
