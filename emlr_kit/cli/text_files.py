"""Reading delimited text and JSON Lines."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from emlr_kit.cli import layout
from emlr_kit.cli.records import Record, Row, Source, as_text, below_header

MAX_LINE = 1_000_000  # characters
csv.field_size_limit(MAX_LINE)

Line = tuple[int, str, str]  # its number, its text, and any problem


def read_lines(raw: Any, encoding: str) -> Iterator[Line]:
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


def text_source(
    lines: Iterator[Line], wanted: Collection[str], delimiter: str | None, live: bool, patient: bool
) -> Source:
    if (
        delimiter is not None
        and len(delimiter := {"tab": "\t", "\\t": "\t"}.get(delimiter, delimiter)) != 1
    ):
        raise ValueError(f"--delimiter must be one character or 'tab', but is {delimiter!r}.")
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
        if not patient and layout.is_header(text, wanted, delimiter):
            break
    texts = [text for _, text, _ in head]
    if not any(map(str.strip, texts)):
        raise ValueError("The data is empty: it has no header and no rows.")
    delimiter = delimiter or layout.find_delimiter(texts, wanted)
    rows = (_row_a_line if live else _quoted_rows)(chain(head, lines), delimiter)
    marks = {",": ".", "\t": ".", "|": "."}.get(delimiter, ".,")
    return below_header(rows, len(head), wanted, marks)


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


def _json_records(lines: Iterable[Line]) -> Iterator[Record]:
    for number, text, problem in lines:
        if problem:
            yield Record(number, {}, problem)
        elif text.strip():
            try:
                yield Record(
                    number, {key: as_text(value) for key, value in json.loads(text).items()}
                )
            except (ValueError, AttributeError, RecursionError):
                yield Record(number, {}, "it is not one JSON object")
