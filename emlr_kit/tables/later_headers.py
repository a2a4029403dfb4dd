"""Logs that were joined end to end, each with its own header."""

import string
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.arrays import Flags
from emlr_kit.core.kinds import means_missing
from emlr_kit.tables.blocks import Block, as_text
from emlr_kit.tables.layout import UNNAMED_TIME, VALUE


def by_latest_header(blocks: Iterable[Block], notes: list[str]) -> Iterator[Block]:
    """The blocks without any later header, and with the rows below one read by its names."""
    header: list[str] = []
    for block in blocks:
        names = block.cells.column_names
        header = header or names
        found = dict(_headers(block.cells))
        if not found and header == names:
            yield block
            continue
        pieces = []
        start = 0
        for row, later in found.items():
            pieces.append(_by_name(block.cells[start:row], header))
            if later not in (header, names):
                notes.append(_describe(block.lines[row], later, names))
            header = later
            start = row + 1
        pieces.append(_by_name(block.cells[start:], header))
        cells = pa.concat_tables(pieces).combine_chunks()
        yield replace(block, cells=cells, lines=np.delete(block.lines, list(found)))


def _headers(cells: pa.Table) -> Iterator[tuple[int, list[str]]]:
    """Each row that has two of the columns' names and no reading, with the names in it."""
    names = cells.column_names
    spelling = {name.strip().lower(): name for name in names} | {name: name for name in names}
    words = _folded(pa.array([name for name in spelling if not VALUE.match(name)], pa.string()))
    likely = np.zeros(len(cells), bool)
    for column in cells.columns[:2]:  # to search them all would slow a wide file
        if column.type == pa.string() and pc.max(pc.binary_length(column)).as_py():
            likely |= _are_among(column.combine_chunks(), words)
    for at, row in zip(np.flatnonzero(likely), cells.filter(likely).to_pylist(), strict=True):
        texts = ["" if cell is None else str(cell).strip() for cell in row.values()]
        header = [spelling.get(text) or spelling.get(text.lower(), text) for text in texts]
        if names[0] == UNNAMED_TIME:
            header[0] = header[0] or UNNAMED_TIME
        others = [text for text in header if text and text not in names]
        has_reading = any(VALUE.match(text) or means_missing(text) for text in others)
        if len(set(header) & set(names)) >= min(2, len(names)) and not has_reading:
            yield int(at), header


def _are_among(texts: pa.Array, words: pa.Array) -> Flags:
    """Every row passes here, and nearly all are ruled out quickly by their first byte."""
    initials = np.zeros(256, bool)
    for word in [*words.to_pylist(), *string.whitespace]:
        initials[[*word.encode()[:1], *word.encode()[:1].upper()]] = True
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts)]
    found = initials.take(np.frombuffer(data, np.uint8).take(starts, mode="clip"))
    found[found] = pc.is_in(_folded(texts.filter(found)), words)
    return found


def _folded(texts: Any) -> Any:
    """Without spaces or case. Only in ASCII, which is quicker."""
    return pc.ascii_lower(pc.ascii_trim_whitespace(texts))


def _by_name(cells: pa.Table, header: list[str]) -> pa.Table:
    columns = dict(zip(header, map(as_text, cells.columns), strict=True))
    absent = pa.nulls(len(cells), pa.string())
    return pa.table({name: columns.get(name, absent) for name in cells.column_names})


def _describe(line: int, header: list[str], names: list[str]) -> str:
    note = f"Line {line} is another header, and the rows below it are read by its names."
    if lacking := [name for name in names if name not in header]:
        note += f" Missing from there on: {', '.join(lacking)}."
    if added := [name for name in header if name and name not in names]:
        note += f" Left out, since the first header lacks them: {', '.join(added)}."
    return note
