"""Opening a data file of any supported format."""

import gzip
import io
import sys
from collections.abc import Callable, Collection
from itertools import chain, islice
from pathlib import Path
from typing import Any

from emlr_kit.cli import layout
from emlr_kit.cli.console import say
from emlr_kit.cli.options import ReadOptions
from emlr_kit.cli.records import Record, Source, as_text, below_header, without_totals
from emlr_kit.cli.text_files import read_lines, text_source


def is_pipe(data: str) -> bool:
    return data == "-" or not Path(data).is_file()


def open_source(
    data: str, wanted: Collection[str], options: ReadOptions, live: bool = False
) -> Source:
    """`wanted` names columns that the header should have.

    If `live`, each line is a record, and no line of a pipe is waited for before it is needed.
    """
    raw: Any = open(sys.stdin.fileno() if data == "-" else data, "rb", closefd=data != "-")  # noqa: SIM115
    patient = not (live and is_pipe(data))
    magic = raw.peek(4)[:4]
    if magic == b"PAR1":
        source = _parquet(raw if raw.seekable() else io.BytesIO(raw.read()))
    elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        source = _workbook(io.BytesIO(raw.read()), wanted, options.sheet)
    else:
        lines = read_lines(
            gzip.GzipFile(fileobj=raw) if magic[:2] == b"\x1f\x8b" else raw, options.encoding
        )
        source = text_source(lines, wanted, options.delimiter, live, patient)
    if patient:
        source.records = without_totals(source.records)
        source.head = list(islice(source.records, layout.HEAD_ROWS))
        source.records = chain(source.head, source.records)
    return source


def _parquet(raw: Any) -> Source:
    import pyarrow.parquet

    file = _opened(lambda: pyarrow.parquet.ParquetFile(raw), "Parquet file")
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    rows = (row for batch in file.iter_batches(4_096, columns=names) for row in batch.to_pylist())
    records = (
        Record(n, {key: as_text(v) for key, v in row.items()}) for n, row in enumerate(rows, 1)
    )
    return Source(names, records, ".")


def _workbook(raw: Any, wanted: Collection[str], sheet: str | None) -> Source:
    from python_calamine import CalamineWorkbook

    book = _opened(lambda: CalamineWorkbook.from_filelike(raw), "workbook")
    names = book.sheet_names

    def cells(name: str, most: int | None = None) -> list[list[str]]:
        rows = _opened(lambda: book.get_sheet_by_name(name).to_python(False, most), "workbook")
        return [list(map(as_text, row)) for row in rows]

    if sheet is None:
        sheet = max(
            names,
            key=lambda n: max(
                (layout.matches(r, wanted) for r in cells(n, layout.HEAD_ROWS)), default=-1
            ),
        )
        if len(names) > 1:
            say(f"Reading sheet {sheet!r}, of {len(names)}. Use --sheet for another.")
    elif sheet not in names:
        if not (sheet.isdecimal() and 1 <= int(sheet) <= len(names)):
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are: {', '.join(names)}.")
        sheet = names[int(sheet) - 1]
    if not (rows := cells(sheet)):
        raise ValueError(f"Sheet {sheet!r} is empty.")
    return below_header(
        ((n, row, "") for n, row in enumerate(rows, 1)), layout.HEAD_ROWS, wanted, "."
    )


def _opened(read: Callable[[], Any], kind: str) -> Any:
    try:
        return read()
    except Exception as error:  # each reader has exceptions of its own
        raise ValueError(
            f"The data looks like a {kind}, but cannot be read as one: {error}"
        ) from None
