"""Opening a data file of any supported format."""

import gzip
import io
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.dates.zones import find_zone
from emlr_kit.core.tables import label_of
from emlr_kit.tables import layout
from emlr_kit.tables.blocks import Block, Source, block_of, column_of, joined
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.dating import choose_times, time_columns
from emlr_kit.tables.kinds import below_units, dated_columns
from emlr_kit.tables.later_headers import by_latest_header
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.text import decoded, text_source
from emlr_kit.tables.times import has_format

BLOCK_BYTES = 1 << 22  # enough that the work for each column of a block is negligible
Live = Callable[[Iterator[bytes]], Iterator[bytes]]


@dataclass(frozen=True, eq=False)
class Held:
    """Rows of a file that are already in memory, and can stand wherever its path could."""

    path: str
    source: Source  # whose own blocks are not read
    blocks: Iterable[Block]
    is_pipe: bool = False  # whether they are still arriving, and so can be read only once

    def __str__(self) -> str:
        return self.path

    def open(self) -> Source:
        orders = dict(self.source.date_orders)
        return replace(self.source, blocks=iter(self.blocks), date_orders=orders, notes=[])


def is_pipe(data: str | Held) -> bool:
    return data.is_pipe if isinstance(data, Held) else data == "-" or not Path(data).is_file()


def open_source(
    data: str | Held,
    wanted: Collection[str],
    options: ReadOptions,
    live: Live | None = None,
) -> Source:
    """`wanted` names columns that the header should have.

    With `live`, each line is a row, and a pipe's chunks pass through it as soon as they arrive.
    """
    if options.timezone is not None:
        find_zone(options.timezone)
    source = data.open() if isinstance(data, Held) else _open(data, wanted, options, live)
    source.date_orders |= options.date_orders
    if not source.keyed:
        source.blocks = by_latest_header(source.blocks, source.notes)
    if options.date_format is not None and options.must_fit_format and not (live and is_pipe(data)):
        first = next(source.blocks)
        source.blocks = chain([first], source.blocks)
        _require_format(first.cells, options)
    if options.since or options.before:
        choose_period(source, options)
    return source


def _require_format(cells: pa.Table, options: ReadOptions) -> None:
    top = below_units(cells)[: layout.HEAD_ROWS]
    if len(top) and not any(has_format(trimmed(column), options) for column in top.columns):
        given = options.setting("date_format", options.date_format)
        raise ValueError(
            f"No column's dates fit {given}. The first row is: "
            f"{', '.join(str(column[0]) for column in top.columns[:10])}."
        )


def choose_period(source: Source, options: ReadOptions) -> None:
    """Read the whole file's dates, since any of them may tell the day from the month."""
    blocks = list(source.blocks)
    source.blocks = iter(blocks)
    block = joined(blocks)
    columns = time_columns(
        source, options, block, dated_columns(block.cells, options), source.notes
    )
    source.times = {name: times.set_axis(block.lines) for name, times in columns.items()}
    if (found := choose_times(columns, options.time, block, varying=False)) is None:
        raise ValueError(
            "The data has no column of dates that --since and --before can use. "
            "If it has one, say how it is written with --date-format."
        )
    time = found.times.dt.tz_localize(None).ffill().bfill()
    wanted = time >= (options.since or time.min())
    if options.before:
        wanted &= time < options.before
    source.period = block.lines[wanted]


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
    runs = decoded(chunks, options.encoding, options.setting("encoding"), options.recipe.encoding)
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
        schema = file.schema_arrow
        line = 1
        names = [
            f.name
            for f in schema
            if pa.types.is_timestamp(f.type) or not f.name.startswith(layout.PARQUET_INDEXES)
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
    names = book.sheet_names
    sheet = options.sheet
    notes = []
    if sheet is not None and sheet not in names:
        if not (sheet.isdecimal() and 1 <= int(sheet) <= len(names)):
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are: {', '.join(names)}.")
        sheet = names[int(sheet) - 1]
    shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    found = []
    for name in [sheet] if sheet else _fitted_first(shown, names, options.recipe.sheet):
        with _reading("workbook"):
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            # A service knows its place by the cells' text, in which an error has always been empty.
            rows = cells.to_python(skip_empty_area=False, preserve_errors=typed)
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
    if unnamed := layout.without_header(head):
        at, columns = unnamed[0] - 1, unnamed[1]
    else:
        columns = layout.column_names(head[at], wanted, head[at + 1 :])
    block = block_of(columns, dict(enumerate(rows[at + 1 :], at + 2)), [], typed, options.decimal)
    header = None if unnamed else (at + 1, head[at])
    return Source(block.cells.column_names, iter([block]), header=header, notes=notes)


def _fitted_first(shown: list[str], names: list[str], fitted: str) -> list[str]:
    """The sheets to try, from the one that a model was fitted to, by its name or its number."""
    sheets = {str(at): name for at, name in enumerate(names, 1)} | {name: name for name in names}
    return sorted(shown, key=lambda name: name != sheets.get(fitted))


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each format's reader has exceptions of its own
        raise ValueError(f"The {kind} cannot be read: {error}") from None
