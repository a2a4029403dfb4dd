"""Delimited text and JSON Lines, from chunks of bytes to blocks of cells."""

import codecs
import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow
from charset_normalizer import from_bytes

from emlr_kit.tables import layout
from emlr_kit.tables.blocks import Block, Source, block_of
from emlr_kit.tables.options import ReadOptions

MAX_LINE = 1_000_000  # characters
csv.field_size_limit(MAX_LINE)
# A table has too little prose for the library's guesses at a language, so they are switched off.
_FIRST_THAT_FITS: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": 100}
_JSON = re.compile(r"\s*((//|```).*\s*)?\{")  # a comment above it is then refused by name
_UNCLOSED = "its quotes do not pair up"
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_OTHER_ENCODING = "try {}, with a name such as cp1252, utf-16-le or shift_jis"

Lines = tuple[int, str]  # the number of the first, and their text


def decoded(
    chunks: Iterator[bytes], encoding: str | None, setting: str = "--encoding", usual: str = ""
) -> Iterator[Lines]:
    """Runs of whole lines, and last whatever follows the final line end.

    `setting` is what messages call the encoding's option or keyword, here and below. Text that is
    not Unicode is taken to be in the `usual` encoding, or else in Windows-1252.
    """
    first = next(filter(None, chunks), b"")
    if encoding is None:
        # Up to the first line beyond ASCII, so that the answer stays the same as a log grows.
        end = re.match(rb"[\0-\x7f]*[^\r\n]*", first).end()  # type: ignore[union-attr]
        tried = ["utf_8", "utf_16", *["cp1252"] * (not usual)]
        found = from_bytes(first[: end + end % 2], cp_isolation=tried, **_FIRST_THAT_FITS).best()
        if not (encoding := usual if found is None else found.encoding):
            remedy = _OTHER_ENCODING.format(setting)
            raise ValueError(f"The data is not UTF-8 or Windows-1252 text; {remedy}.")
    try:
        decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    except LookupError:
        raise ValueError(f"{setting} names no known text encoding: {encoding!r}.") from None
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    number = 1
    rest = ""  # of a line that goes on in the next chunk
    overlong = False
    for chunk in chain([first], chunks):
        text = rest + newlines.decode(chunk).replace("\ufeff", "")
        if overlong:
            overlong, text = "\n" not in text, text.partition("\n")[2]
        end = text.rfind("\n") + 1
        text, rest = text[:end], text[end:]
        if len(rest) > MAX_LINE:
            text, rest, overlong = f"{text}{rest}\n", "", True
        yield number, text
        number += _line_ends(text.encode(errors="surrogatepass"))
    yield number, rest + newlines.decode(b"", final=True)


def _line_ends(data: bytes) -> int:
    """NumPy counts them several times faster than `bytes.count` does."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def text_source(
    runs: Iterator[Lines], wanted: Collection[str], options: ReadOptions, live: bool, pipe: bool
) -> Source:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter)
    if delimiter is not None and len(delimiter) != 1:
        given = options.setting("delimiter", delimiter)
        raise ValueError(f"{given} is neither one character nor 'tab'.")
    setting = options.setting("encoding")
    text = ""
    head = [""]
    for _, more in runs:
        text += more
        head = text.split("\n", layout.HEAD_ROWS)[: layout.HEAD_ROWS]
        if problem := fault(next(filter(str.strip, head), ""), setting):
            raise ValueError(f"The first line cannot be read: {problem}.")
        head = ["" if fault(line) else line for line in head]
        answer_now = live and pipe and any(layout.is_header(h, wanted, delimiter) for h in head)
        if answer_now or len(head) == layout.HEAD_ROWS or _JSON.match(text):
            break
    if not text.strip():
        raise ValueError("The data is empty: it has no header and no rows.")
    if re.match(r"\s*\[\s*(\{|$)", text):
        raise ValueError("The data is a JSON array. Save it as JSON Lines: one object a line.")
    if _JSON.match(text):
        objects = (_json_block(*run, wanted, live, setting) for run in chain(_runs(1, text), runs))
        top = next(objects)
        names = (
            list(json_object(next(filter(str.strip, head))) or ())
            if live
            else top.cells.column_names
        )
        return Source(names, chain([top], objects), keyed=True)
    delimiter = delimiter or layout.find_delimiter(head, wanted)
    rows = [layout.split(line, delimiter) for line in head]
    if unnamed := layout.without_header(rows):
        at, names = unnamed
        runs = chain(_runs(at + 1, text.split("\n", at)[-1]), runs)
        return Source(names, _delimited(runs, names, delimiter, live, setting), delimiter)
    at = layout.find_header(rows, wanted)
    # A name in quotes may be wrapped over lines, as in a spreadsheet's cell.
    lines = io.StringIO(text)
    for _ in range(at):
        lines.readline()
    wrapped = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header = next(wrapped, [])
    names = layout.column_names(header, wanted, rows[at + 1 :])
    runs = chain(_runs(at + wrapped.line_num + 1, lines.read()), runs)
    blocks = _delimited(runs, names, delimiter, live, setting)
    return Source(list(filter(None, names)), blocks, delimiter, (at + 1, header))


def _runs(number: int, text: str) -> list[Lines]:
    end = text.rfind("\n") + 1
    runs = [(number, text[:end]), (number + text.count("\n"), text[end:])]
    return [run for run in runs if run[1]] or runs[:1]


def fault(line: str, setting: str = "--encoding") -> str:
    if len(line) > MAX_LINE + line.endswith("\n"):
        return f"it is longer than the limit of {MAX_LINE:,} characters"
    if _NOT_TEXT.search(line):
        return f"it has bytes that are not text; {_OTHER_ENCODING.format(setting)}"
    return ""


def _delimited(
    runs: Iterable[Lines], names: list[str], delimiter: str, live: bool, setting: str
) -> Iterator[Block]:
    width = max((at + 1 for at, name in enumerate(names) if name), default=0)
    start, unclosed = 0, ""  # of a row whose quoted cell goes on in the next run
    pause = block_of(names, {}, [])
    for number, text in runs:
        if not text:
            yield pause
            continue
        number, text, unclosed = number - unclosed.count("\n"), unclosed + text, ""
        whole = not live or text[-1:] in ("", "\n")
        if (cells := _even_rows(text, names, width, delimiter)) is not None:
            yield Block(cells, number + np.arange(len(cells)), [], whole)
            continue
        lines, rows, problems = io.StringIO(text).readlines(), {}, []
        for at, row, problem in _split_rows(lines, delimiter, live, setting):
            if problem == _UNCLOSED:
                start, unclosed = number + at, "".join(lines[at:])
            elif problem:
                problems.append((number + at, problem))
            elif len(row) >= width and all(map(layout.is_blank, row[len(names) :])):
                rows[number + at] = row[:width]
            elif not all(map(layout.is_blank, row)):
                problems.append(
                    (number + at, f"it has {len(row)} cells, but the header has {len(names)}")
                )
        yield replace(block_of(names[:width], rows, problems), whole=whole)
    if unclosed:
        yield block_of(names, {}, [(start, _UNCLOSED)])


def _split_rows(
    lines: list[str], delimiter: str, live: bool, setting: str
) -> Iterator[tuple[int, list[str], str]]:
    """If `live`, each line is a row, so that a stray quote spoils one and not all that follow."""
    if delimiter == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader, at = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 0
    try:
        while at < len(lines):
            if not (problem := fault(lines[at], setting)):
                yield at, layout.split(lines[at], delimiter) if live else next(reader), ""
            else:
                yield at, [], problem
                if not live:
                    return
            at = at + 1 if live else reader.line_num
    except csv.Error as error:
        yield at, [], _UNCLOSED if "end of data" in str(error) else f"{_UNCLOSED} ({error})"


def _even_rows(text: str, names: list[str], width: int, delimiter: str) -> pa.Table | None:
    """The cells, if every line is one row and all are as wide: Arrow reads no other kind."""
    half = MAX_LINE // 2
    long = any(text.find("\n", at, at + half) < 0 for at in range(0, len(text) - half, half))
    odd_quotes = '"' in text and (text.count('"') % 2 or f'{delimiter} "' in text)
    padded = delimiter == " " and ("  " in text or "\n " in text or text[:1] == " ")
    if long or odd_quotes or padded or "\0" in text:
        return None
    types = {f"f{at}": pa.string() for at in range(len(names))}
    with suppress(ValueError):
        table = arrow.read_csv(
            pa.py_buffer(data := text.encode()),
            arrow.ReadOptions(
                use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True
            ),
            arrow.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )
        lines = _line_ends(data) + (not data.endswith(b"\n"))
        spare = sum(len(column) - column.null_count for column in table.columns[len(names) :])
        if table.num_columns >= width and not spare and len(table) == lines:
            return pa.table({name: table[at] for at, name in enumerate(names) if name})
    return None


def _json_block(number: int, text: str, wanted: Collection[str], live: bool, setting: str) -> Block:
    records, problems = {}, []
    for at, line in enumerate(text.split("\n"), number):
        if line.strip() and (record := json_object(line)) is not None:
            records[at] = record
        elif line.strip():
            problems.append((at, fault(line, setting) or "it is not one JSON object"))
    keys = list(dict.fromkeys(chain.from_iterable(records.values())))
    if live:  # no line may stop a service, however many keys it has
        first, asked = next(iter(records.values()), {}), set(wanted)
        keys = [key for key in keys if key in asked or key in first]
    rows = {at: list(map(record.get, keys)) for at, record in records.items()}
    block = block_of(keys if live else layout.column_names(keys, wanted), rows, problems, not live)
    return replace(block, whole=not live or text[-1:] in ("", "\n"))


def json_object(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, TypeError, RecursionError):
        record = {**json.loads("" if fault(line) else line)}
        if "\\u" not in line or not fault(json.dumps(record, ensure_ascii=False)):
            return record
    return None
