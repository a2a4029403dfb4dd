"""Opening a data file of any supported format."""

import gzip
import io
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.arrays import Ints
from emlr_kit.core.tables import label_of
from emlr_kit.tables import layout
from emlr_kit.tables.blocks import Block, Source, block_of, column_of, joined
from emlr_kit.tables.kinds import find_time
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.text import decoded, text_source

BLOCK_BYTES = 1 << 22  # enough that the work for each column of a block is negligible
Live = Callable[[Iterator[bytes]], Iterator[bytes]]


def is_pipe(data: str) -> bool:
    return data == "-" or not Path(data).is_file()


def open_source(
    data: str,
    wanted: Collection[str],
    options: ReadOptions,
    live: Live | None = None,
) -> Source:
    """`wanted` names columns that the header should have.

    With `live`, each line is a row, and a pipe's chunks pass through it as soon as they arrive.
    """
    source = _open(data, wanted, options, live)
    if options.since or options.before:
        # Every date is needed to tell the day from the month.
        blocks = list(source.blocks)
        source.blocks = iter(blocks)
        source.period = _lines_in_period(joined(blocks), options, source.notes)
    return source


def _lines_in_period(block: Block, options: ReadOptions, notes: list[str]) -> Ints:
    if (time := find_time(block, notes, varying=False)) is None:
        raise ValueError("The data has no column of dates that --since and --before can use.")
    time, since, before = time.dt.tz_localize(None).ffill().bfill(), options.since, options.before
    return np.asarray(
        block.lines[(time >= (since or time.min())) & (before is None or time < before)]
    )


def _open(data: str, wanted: Collection[str], options: ReadOptions, live: Live | None) -> Source:
    raw: Any = open(sys.stdin.fileno() if data == "-" else data, "rb", closefd=data != "-")  # noqa: SIM115
    magic = raw.peek(4)[:4]
    if magic == b"PAR1":
        blocks = _parquet(raw)
        first = next(blocks)
        return Source(first.cells.column_names, chain([first], blocks))
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        with raw:
            return _workbook(io.BytesIO(raw.read()), wanted, options, typed=live is None)
    chunks = live(chunks_of(raw, "read1")) if live and is_pipe(data) else chunks_of(raw)
    runs = decoded(chunks, options.encoding, options.setting("encoding"))
    return text_source(runs, wanted, options, live is not None, is_pipe(data))


def chunks_of(raw: Any, method: str = "read") -> Iterator[bytes]:
    with raw, _reading("file"):
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        while chunk := getattr(file, method)(BLOCK_BYTES):
            yield chunk


def _parquet(raw: Any) -> Iterator[Block]:
    import pyarrow.parquet

    with raw, _reading("Parquet file"):
        file = pyarrow.parquet.ParquetFile(raw if raw.seekable() else io.BytesIO(raw.read()))
        schema, line = file.schema_arrow, 1
        indexes = "__index_level_", "__null_dask_index__"
        names = [
            f.name
            for f in schema
            if pa.types.is_timestamp(f.type) or not f.name.startswith(indexes)
        ]
        batches = file.iter_batches(
            BLOCK_BYTES // 8 // len(schema), columns=names, use_threads=False
        )
        for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
            cells = pa.table({name: _plain(batch[name]) for name in names})
            yield Block(cells, line + np.arange(len(cells)))
            line += len(cells)


def _plain(column: Any) -> Any:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if kind in (pa.string(), pa.large_string()):
        return column.cast(pa.string())
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    return column if pa.types.is_primitive(kind) else column_of(column.to_pylist())


def _workbook(raw: Any, wanted: Collection[str], options: ReadOptions, typed: bool) -> Source:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with _reading("workbook"):
        book = CalamineWorkbook.from_filelike(raw)
    names, sheet, notes = book.sheet_names, options.sheet, []
    if sheet is not None and sheet not in names:
        if not (sheet.isdecimal() and 1 <= int(sheet) <= len(names)):
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are: {', '.join(names)}.")
        sheet = names[int(sheet) - 1]
    shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    found = []
    for name in [sheet] if sheet else shown:
        with _reading("workbook"):
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
        if head := [list(map(label_of, row)) for row in rows[: layout.HEAD_ROWS]]:
            at = layout.find_header(head, wanted)
            merit = layout.matches(head[at], wanted), len(head[at]) > 1 and len(head) > at + 2
            found.append((merit, name, rows, head, at))
            if merit[0] >= len(set(wanted)) - 1 and merit[1] and (merit[0] or not wanted):
                break  # all but perhaps the target: other sheets need not be parsed
    if not found:
        raise ValueError(f"Sheet {sheet or names[0]!r} is empty.")
    _, name, rows, head, at = max(found, key=lambda each: each[0])
    if sheet is None and len(names) > 1:
        setting = options.setting("sheet")
        notes.append(f"Reading sheet {name!r}, of {len(names)}. Use {setting} for another.")
    columns = layout.column_names(head[at], wanted, head[at + 1 :])
    block = block_of(columns, dict(enumerate(rows[at + 1 :], at + 2)), [], typed, options.decimal)
    return Source(block.cells.column_names, iter([block]), header=(at + 1, head[at]), notes=notes)


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each format's reader has exceptions of its own
        raise ValueError(f"The {kind} cannot be read: {error}") from None
