"""The migration of a version 1 checkpoint's place in its log: a chain of digests of its records."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from emlr_kit.cli.service.position import changed
from emlr_kit.core.tables import label_of
from emlr_kit.tables import layout
from emlr_kit.tables.blocks import Source
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.sources import chunks_of
from emlr_kit.tables.text import decoded, fault, json_object

Record = tuple[int, dict[str, Any]]  # a line, and its cells


def last_line(saved: dict[str, Any], data: str, source: Source, reading: ReadOptions) -> int:
    """The line of the last record that was learned, or 0 if this is another file."""
    digest = ""
    line = 0
    records = (
        _text_records(data, source, reading)
        if source.delimiter or source.keyed
        else _records(source)
    )
    for line, cells in islice(records, saved["records"]):  # noqa: B007
        texts = {name: "" if cell is None else label_of(cell) for name, cell in cells.items()}
        is_first = not digest
        digest = hashlib.blake2b(ascii((digest, texts)).encode(), digest_size=16).hexdigest()
        if is_first and digest != saved.get("first"):
            return 0
    if digest not in ("", saved.get("digest")):
        raise changed(saved["records"])
    return line


def _records(source: Source) -> Iterator[Record]:
    for block in source.blocks:
        for line, cells in zip(block.lines.tolist(), block.cells.to_pylist(), strict=True):
            cells.pop(layout.UNNAMED_TIME, None)
            filled = any(cell is not None for cell in cells.values())
            if source.header is None or (filled and list(cells) != list(cells.values())):
                yield line, cells


def _text_records(data: str, source: Source, reading: ReadOptions) -> Iterator[Record]:
    start, header = source.header or (0, [])
    names = layout.column_names(header, source.names)
    for first, text in decoded(chunks_of(Path(data).open("rb")), reading.encoding):  # noqa: SIM115
        for number, line in enumerate(text.split("\n"), first):
            if number <= start or not line.strip():
                continue
            if source.keyed:
                yield number, json_object(line) or {}
            elif fault(line):
                yield number, {}
            elif (row := layout.split(line, source.delimiter)) != header and not all(
                map(layout.is_blank, row)
            ):
                yield number, {name: cell for name, cell in zip(names, row, strict=False) if name}
