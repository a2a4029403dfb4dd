"""A data file as numbered records of text cells, and how rows of cells become them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from emlr_kit.cli import layout
from emlr_kit.cli.console import say
from emlr_kit.core.tables import label_of

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class Record(NamedTuple):
    line: int
    cells: dict[str, str]
    problem: str = ""  # why the line cannot be read


Row = tuple[int, list[str], str]  # its line, its cells, and any problem


@dataclass
class Source:
    names: list[str] | None  # None for JSON Lines, where each record names its own cells
    records: Iterator[Record]
    usual_marks: str  # the decimal marks that such a file has
    head: list[Record] = field(default_factory=list)  # its first records, unless it is a pipe


def below_header(rows: Iterator[Row], look: int, wanted: Collection[str], marks: str) -> Source:
    head = list(islice(rows, look))
    at = layout.find_header([cells for _, cells, _ in head], wanted)
    header = head[at][1]
    names = layout.column_names(header, wanted)
    width = max((position + 1 for position, name in enumerate(names) if name), default=0)

    def records() -> Iterator[Record]:
        for number, cells, problem in chain(head[at + 1 :], rows):
            if not problem and (cells == header or all(map(layout.is_blank, cells))):
                continue  # files that were joined repeat the header
            if not problem and (
                len(cells) < width or not all(map(layout.is_blank, cells[len(names) :]))
            ):
                problem = f"it has {len(cells)} cells, but the header has {len(names)}"
            yield Record(
                number, {n: cell for n, cell in zip(names, cells, strict=False) if n}, problem
            )

    return Source(list(filter(None, names)), records(), marks)


def without_totals(records: Iterator[Record]) -> Iterator[Record]:
    """Drop a last row of totals, unless "Total" is also a value in the rows above."""
    totals = 0
    for record, following in pairwise(chain(records, [None])):
        assert record is not None
        is_total = any(map(_TOTAL.fullmatch, islice(record.cells.values(), 3)))
        totals += is_total
        if following is None and is_total and totals == 1:
            say(f"Line {record.line} holds totals, and is left out.")
        else:
            yield record


def as_text(value: Any) -> str:
    return "" if value is None else label_of(value)
