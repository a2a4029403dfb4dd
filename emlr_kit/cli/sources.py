"""Opening a data file of any supported format as numbered records of text cells."""

import codecs
import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from emlr_kit.cli import layout
from emlr_kit.cli.console import say
from emlr_kit.cli.options import ReadOptions
from emlr_kit.core.tables import label_of

MAX_LINE = 1_000_000  # characters
csv.field_size_limit(MAX_LINE)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class Record(NamedTuple):
    line: int
    cells: dict[str, str]
    problem: str = ""  # why the line cannot be read


Line = tuple[int, str, str]  # its number, its text, and any problem
Row = tuple[int, list[str], str]


@dataclass
class Source:
    names: list[str] | None  # None for JSON Lines, where each record names its own cells
    records: Iterator[Record]
    usual_marks: str  # the decimal marks that such a file has
    head: list[Record] = field(default_factory=list)  # its first records, unless it is a pipe


def is_pipe(data: str) -> bool:
    return data == "-" or not Path(data).is_file()


def open_source(
    data: str, wanted: Collection[str], options: ReadOptions, live: bool = False
) -> Source:
    """`wanted` names columns that the header should have.

    If `live`, each line is a record, and no line of a pipe is waited for before it is needed.
    """
    raw: Any = open(sys.stdin.fileno() if data == "-" else data, "rb", closefd=data != "-")  # noqa: SIM115
    magic = raw.peek(4)[:4]
    if magic == b"PAR1":
        source = _parquet(raw if raw.seekable() else io.BytesIO(raw.read()))
    elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        source = _workbook(io.BytesIO(raw.read()), wanted, options.sheet)
    else:
        lines = _lines(
            gzip.GzipFile(fileobj=raw) if magic[:2] == b"\x1f\x8b" else raw, options.encoding
        )
        source = _text(lines, wanted, options.delimiter, live, patient=not (live and is_pipe(data)))
    if not (live and is_pipe(data)):
        source.records = _without_totals(source.records)
        source.head = list(islice(source.records, layout.HEAD_ROWS))
        source.records = chain(source.head, source.records)
    return source


def _without_totals(records: Iterator[Record]) -> Iterator[Record]:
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


def _lines(raw: Any, encoding: str) -> Iterator[Line]:
    try:
        codec = codecs.lookup(encoding).name
        text = io.TextIOWrapper(raw, "utf-8-sig" if codec == "utf-8" else codec, "surrogateescape")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None
    number = 0
    try:
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE and not line.endswith("\n"):
                yield number, "", f"it is longer than the limit of {MAX_LINE:,} characters"
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_LINE)
            elif "\0" in line or (
                not line.isascii() and any("\udc80" <= c <= "\udcff" for c in line)
            ):
                yield (
                    number,
                    "",
                    f"it is not {encoding} text; try --encoding cp1252 or --encoding utf-16",
                )
            else:
                yield number, line, ""
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise ValueError(f"The data cannot be read after line {number}: {error}") from None


def _text(
    lines: Iterator[Line], wanted: Collection[str], delimiter: str | None, live: bool, patient: bool
) -> Source:
    head: list[Line] = []
    for line in islice(lines, layout.HEAD_ROWS):
        number, text, problem = line
        begun = any(each.strip() for _, each, _ in head)
        if problem and not (live and begun):
            raise ValueError(f"Line {number}: {problem}.")
        head.append(line)
        if not begun and text.lstrip().startswith("{"):
            return Source(None, _json_records(chain(head, lines)), ".")
        if not begun and re.match(r"\s*\[\s*(\{|$)", text):
            raise ValueError("The data is a JSON array. Save it as JSON Lines: one object a line.")
        if not patient and any(name in text for name in wanted):
            break
    texts = [text for _, text, _ in head]
    if not any(map(str.strip, texts)):
        raise ValueError("The data is empty: it has no header and no rows.")
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter) or layout.find_delimiter(
        texts, wanted
    )
    if len(delimiter) != 1:
        raise ValueError(f"--delimiter must be one character or 'tab', but is {delimiter!r}.")
    rows = (_row_a_line if live else _quoted_rows)(chain(head, lines), delimiter)
    marks = {",": ".", "\t": ".", "|": "."}.get(delimiter, ".,")
    return _below_header(rows, len(head), wanted, marks)


def _row_a_line(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """A stray quote then spoils one line, and not all that follow."""
    for number, text, problem in lines:
        yield number, layout.split(text, delimiter), problem


def _quoted_rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    def texts() -> Iterator[str]:
        for number, text, problem in lines:
            if problem:
                raise ValueError(f"Line {number}: {problem}.")
            yield text

    reader, start = csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield start, cells, ""
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {start}: its quotes do not pair up ({error}).") from None


def _below_header(rows: Iterator[Row], look: int, wanted: Collection[str], marks: str) -> Source:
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


def _json_records(lines: Iterable[Line]) -> Iterator[Record]:
    for number, text, problem in lines:
        if problem:
            yield Record(number, {}, problem)
        elif text.strip():
            try:
                yield Record(
                    number, {key: _as_text(value) for key, value in json.loads(text).items()}
                )
            except (ValueError, AttributeError, RecursionError):
                yield Record(number, {}, "it is not one JSON object")


def _parquet(raw: Any) -> Source:
    import pyarrow.parquet

    file = _opened(lambda: pyarrow.parquet.ParquetFile(raw), "Parquet file")
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    rows = (row for batch in file.iter_batches(4_096, columns=names) for row in batch.to_pylist())
    records = (
        Record(n, {key: _as_text(v) for key, v in row.items()}) for n, row in enumerate(rows, 1)
    )
    return Source(names, records, ".")


def _workbook(raw: Any, wanted: Collection[str], sheet: str | None) -> Source:
    from python_calamine import CalamineWorkbook

    book = _opened(lambda: CalamineWorkbook.from_filelike(raw), "workbook")
    names = book.sheet_names

    def cells(name: str, most: int | None = None) -> list[list[str]]:
        rows = _opened(lambda: book.get_sheet_by_name(name).to_python(False, most), "workbook")
        return [list(map(_as_text, row)) for row in rows]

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
    return _below_header(
        ((n, row, "") for n, row in enumerate(rows, 1)), layout.HEAD_ROWS, wanted, "."
    )


def _opened(read: Callable[[], Any], kind: str) -> Any:
    try:
        return read()
    except Exception as error:  # each reader has exceptions of its own
        raise ValueError(
            f"The data looks like a {kind}, but cannot be read as one: {error}"
        ) from None


def _as_text(value: Any) -> str:
    return "" if value is None else label_of(value)
