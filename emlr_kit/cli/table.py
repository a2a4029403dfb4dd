"""A whole data file in memory, and its columns as numbers or categories."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np
import pandas as pd

from emlr_kit.cli.cells import CellReader, marks_shown, readings
from emlr_kit.cli.console import progress
from emlr_kit.cli.options import ReadOptions
from emlr_kit.cli.sources import open_source
from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import MAX_COLUMNS, Columns, suggestion

Kind = Literal["numbers", "categories", "dates or times", "an identifier", "empty"]

_CHUNK_ROWS = 20_000
_JUDGED_ROWS = 5_000  # a column's kind is judged on this many cells, spread over the file
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}\b|\d\d?:\d\d|\d{{4}}-\d\d$"
    rf"|(\w+,? )?(\d\d?[- /]{_MONTH}[- /,]+\d\d|{_MONTH} \d\d?,? \d{{4}})",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"[-+(]?[$€£¥<>]? ?-?\d[\d.,]* ?[^\d_-]{0,8}")  # such as 12 kg, 5% or <0.1
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|index|idx|row|key|serial|record|sample)\W*$|^#$|^unnamed)|[a-z]I[dD]$"
)


class DataTable:
    """Text cells, indexed by the line that each row starts on."""

    def __init__(self, data: str, wanted: Collection[str], options: ReadOptions) -> None:
        source = open_source(data, wanted, options)
        _check_width(source.names or [])
        self._reader, self._decimal = CellReader(options.na, source.usual_marks), options.decimal
        self._points_are_decimal = options.decimal == "." or (
            options.decimal is None and source.usual_marks == "."
        )
        records, chunks = iter(progress(source.records, "Reading")), []
        while chunk := list(islice(records, _CHUNK_ROWS)):
            for record in chunk:
                if record.problem:
                    raise ValueError(f"Line {record.line}: {record.problem}.")
            lines, rows, _ = zip(*chunk, strict=True)
            _check_width(names := source.names or list({key: 0 for row in rows for key in row}))
            columns = {name: [row.get(name, "") for row in rows] for name in names}
            chunks.append(pd.DataFrame(columns, index=lines, dtype="string[pyarrow]"))
        self.cells = (
            pd.concat(chunks).fillna("")
            if chunks
            else pd.DataFrame(columns=source.names, dtype=str)
        )
        self.names: list[str] = list(self.cells.columns)

    def require(self, names: Iterable[str], role: str) -> None:
        require_columns(names, self.names, role)

    def kind(self, name: str) -> Kind:
        counts = self._judged(name).value_counts()
        counts = counts[[not self._reader.is_no_number(cell) for cell in counts.index]]
        if counts.empty:
            return "empty"

        def share(test: Any) -> tuple[float, int]:
            passed = counts[[bool(test(cell.strip())) for cell in counts.index]]
            return passed.sum() / counts.sum(), len(passed)

        numeric, distinct_numbers = share(readings)
        unique = len(counts) == counts.sum() > 1
        if unique and _ID_NAME.search(name) and share(str.isdecimal)[0] == 1:
            return "an identifier"
        if numeric <= 0.5 and share(_TIME.match)[0] > 0.5:
            return "dates or times"
        if (
            len(counts) > max(20, 0.9 * counts.sum())
            and share(_QUANTITY.fullmatch)[0] < 0.5
            and numeric < 0.5
        ):
            return "an identifier"
        # Anything that looks like a measurement is one, so that an odd cell is reported.
        quantities, distinct_quantities = share(_QUANTITY.fullmatch)
        if (
            numeric > 0.5
            or distinct_numbers > 10
            or (quantities > 0.9 and distinct_quantities > 20)
        ):
            return "numbers"
        return "categories"

    def numbers(self, name: str, remedy: str = "") -> Floats:
        cells = self.cells[name]
        if self._points_are_decimal and self._file_mark != ",":
            with suppress(ValueError):  # most columns need none of the care below
                values: Floats = cells.replace("", "nan").astype("float64[pyarrow]").to_numpy(float)
                return np.where(np.isin(values, self._reader.na_numbers), np.nan, values)
        codes, distinct = pd.factorize(cells)
        mark = self._decimal or _commonest_mark(distinct) or self._file_mark
        values = np.empty(len(distinct))
        for code, cell in enumerate(distinct):
            try:
                values[code] = self._reader.number(cell, mark)
            except ValueError as error:
                line = cells.index[np.argmax(codes == code)]
                raise ValueError(f"Line {line}, column {name!r}: {error}.{remedy}") from None
        return np.asarray(values[codes])

    def labels(self, name: str, known: Collection[str] = ()) -> Any:
        codes, distinct = pd.factorize(self.cells[name])
        return np.array([self._reader.label(cell, known) for cell in distinct], dtype=object)[codes]

    def features(self, columns: Columns) -> pd.DataFrame:
        """The columns that a model needs, read as it needs them."""
        columns.require(self.names)
        numbers = {name: self.numbers(name) for name in columns.numeric}
        return pd.DataFrame(
            numbers | {name: self.labels(name, known) for name, known in columns.codes.items()}
        )

    def _judged(self, name: str) -> Any:
        cells = self.cells[name]
        cells = cells[cells != ""]
        return cells if len(cells) <= _JUDGED_ROWS else cells.sample(_JUDGED_ROWS, random_state=0)

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark, if the cells that show one agree."""
        sample = self.cells.iloc[:: max(len(self.cells) // 200, 1)]
        marks = marks_shown(set(sample.to_numpy().ravel()))
        return self._decimal or (marks.pop() if len(marks) == 1 else None)


def require_columns(names: Iterable[str], present: Collection[str], role: str) -> None:
    for name in names:
        if name not in present:
            listed = ", ".join(map(repr, islice(present, 30)))
            hint = suggestion(name, present) or f". Its columns are: {listed}"
            hint += ". If that is several, set --delimiter" if len(present) == 1 else ""
            raise ValueError(f"The data has no column {name!r} for {role}{hint}.")


def _commonest_mark(cells: Iterable[str]) -> str | None:
    marks = [mark for cell in islice(cells, _JUDGED_ROWS) for mark in marks_shown([cell])]
    return max(".,", key=marks.count) if marks else None


def _check_width(names: Collection[str]) -> None:
    if len(names) > 2 * MAX_COLUMNS:
        raise ValueError(
            f"The data has {len(names):,} columns, and a file's limit is {2 * MAX_COLUMNS:,}."
        )
