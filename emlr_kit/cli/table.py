"""A whole data file in memory, and its columns as numbers or categories."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.cli.cells import CellReader, Spellings, agreed_mark, fold, marks_shown
from emlr_kit.cli.console import progress, say
from emlr_kit.cli.kinds import JUDGED_CELLS, Kind, judge
from emlr_kit.cli.options import ReadOptions
from emlr_kit.cli.sources import open_source
from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import MAX_COLUMNS, Columns, suggestion

_CHUNK_ROWS = 5_000
_STRAY = 0.1  # a spelling this much rarer than another that folds the same way is a slip


class DataTable:
    """Text cells, indexed by the line that each row starts on."""

    def __init__(self, data: str, wanted: Collection[str], options: ReadOptions) -> None:
        source = open_source(data, wanted, options)
        _check_width(source.names or [])
        self._reader, self._decimal = CellReader(options.na, source.usual_marks), options.decimal
        self._blanks = ["", "NA", *options.na]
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
        return judge(name, self.cells[name], self._reader)

    def numbers(self, name: str, remedy: str = "") -> Floats:
        cells = self.cells[name]
        if self._points_are_decimal and self._file_mark != ",":
            with suppress(ValueError):  # most columns need none of the care below
                values: Floats = (
                    cells.mask(cells.isin(self._blanks), "nan")
                    .astype("float64[pyarrow]")
                    .to_numpy(float)
                )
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

    def labels(self, name: str, known: Collection[str] | None = None) -> Any:
        """A column's categories, spelt as in `known`, or else as most of its own cells are."""
        codes, distinct = pd.factorize(self.cells[name])
        if known is None:
            labels = np.array(
                [self._reader.label(cell, Spellings(())) for cell in distinct], dtype=object
            )
            known = _usual_spellings(name, pd.Series(labels[codes]).value_counts())
        spellings = Spellings(known)
        return np.array([self._reader.label(cell, spellings) for cell in distinct], dtype=object)[
            codes
        ]

    def features(self, columns: Columns) -> pd.DataFrame:
        """The columns that a model needs, read as it needs them."""
        columns.require(self.names)
        numbers = {name: self.numbers(name) for name in columns.numeric}
        return pd.DataFrame(
            numbers | {name: self.labels(name, known) for name, known in columns.codes.items()}
        )

    @cached_property
    def _file_mark(self) -> str | None:
        sample = self.cells.iloc[:: max(len(self.cells) // 200, 1)]
        return self._decimal or agreed_mark(set(sample.to_numpy().ravel()))


def require_columns(names: Iterable[str], present: Collection[str], role: str) -> None:
    for name in names:
        if name not in present:
            listed = ", ".join(map(repr, islice(present, 30)))
            hint = suggestion(name, present) or f". Its columns are: {listed}"
            hint += ". If that is several, set --delimiter" if len(present) == 1 else ""
            raise ValueError(f"The data has no column {name!r} for {role}{hint}.")


def _usual_spellings(name: str, counts: Any) -> list[str]:
    commonest: dict[str, str] = {}
    usual = []
    for label, count in counts.items():
        main = commonest.setdefault(fold(label), label)
        if count >= _STRAY * counts[main]:
            usual.append(label)
        else:
            say(f"In column {name!r}, {label!r} is read as {main!r}.")
    return usual


def _commonest_mark(cells: Iterable[str]) -> str | None:
    marks = [mark for cell in islice(cells, JUDGED_CELLS) for mark in marks_shown([cell])]
    return max(".,", key=marks.count) if marks else None


def _check_width(names: Collection[str]) -> None:
    if len(names) > 2 * MAX_COLUMNS:
        raise ValueError(
            f"The data has {len(names):,} columns, and a file's limit is {2 * MAX_COLUMNS:,}."
        )
