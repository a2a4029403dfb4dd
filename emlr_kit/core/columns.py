"""The columns that a model reads, and how their cells become one float64 matrix."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Flags, Floats, Records
from emlr_kit.core.kinds import check_categories, judge
from emlr_kit.core.lags import Lag, advance_rows, empty_memory, pack_filters
from emlr_kit.core.tables import Table, is_missing, label_of, number_of

MAX_COLUMNS = 2_000
_FRACTION = re.compile(r"-?\d+(\.\d+(e-\d+)?|e-\d+)")  # as `label_of` spells one


@dataclass(frozen=True)
class Columns:
    """What a model knows of its input table.

    A *feature* is a column that the model uses, or a lagged term. Features are numbered with the
    numeric columns first, then the lagged terms, then the categorical columns, each group in
    training order. In an encoded row a category is its position in `categories[name]`, and NaN is
    a missing value or an unseen category.
    """

    names: tuple[str, ...]  # every training column, in order
    inputs: tuple[str, ...]  # the numeric ones; booleans count as 0 and 1
    categories: dict[str, tuple[str, ...]]
    left_out: dict[str, str]  # the reason, by column
    named: bool  # False after a fit on an array
    na_values: tuple[float | str, ...] = ()  # these mean missing, in any column and in the target
    lags: tuple[Lag, ...] = ()

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        """The features that an equation can have a slope for."""
        return (*self.inputs, *(lag.name for lag in self.lags))

    @cached_property
    def features(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categories)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return (*self.inputs, *self.categories)

    @cached_property
    def filters(self) -> Records:
        return pack_filters(self.lags, self.inputs)

    @cached_property
    def na_numbers(self) -> Floats:
        return na_numbers(self.na_values)

    @cached_property
    def na_labels(self) -> frozenset[str]:
        return na_labels(self.na_values)

    @cached_property
    def codes(self) -> dict[str, dict[str, int]]:
        """Each category's code, by its label and by the label that float32 would give it."""
        return {
            name: {alias: code for code, label in enumerate(labels) for alias in _in_float32(label)}
            | {label: code for code, label in enumerate(labels)}
            for name, labels in self.categories.items()
        }

    @classmethod
    def infer(
        cls, table: Table, categorical: Collection[str] = (), na_values: Iterable[float | str] = ()
    ) -> Self:
        """Decide what each column is. Those named in `categorical` are categories regardless."""
        if len(table.names) > MAX_COLUMNS:
            raise ValueError(
                f"X has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Select or combine columns first."
            )
        inputs, categories, na_values = [], {}, tuple(na_values)
        left_out: dict[str, str] = {}
        absent = na_labels(na_values)
        for position, name in enumerate(table.names):
            kind = "categories" if name in categorical else judge(table, position, absent)
            if kind == "numbers":
                inputs.append(name)
            elif kind == "categories":
                categories[name] = tuple(sorted(set(table.labels(position)[1]) - absent))
                check_categories(name, categories[name])
            else:
                left_out[name] = kind
        if not inputs and not categories:
            raise ValueError("X has no column of numbers or categories to learn from.")
        return cls(tuple(table.names), tuple(inputs), categories, left_out, table.named, na_values)

    def encode(
        self, X: Any, *, absent_is_missing: bool = False, memory: Floats | None = None
    ) -> Floats:
        """Turn a table into rows of shape (n, features), matching columns by name if it has any.

        Lags take the rows as consecutive. They start from rest, or else from `memory`, which then
        advances. The result may share memory with X, and may be in C or Fortran order.
        """
        table = X if isinstance(X, Table) else Table(X)
        positions = self._locate(table, absent_is_missing)
        as_it_is = list(positions.values()) == list(range(len(table.names)))
        if as_it_is and self.features == self.inputs and (matrix := table.matrix()) is not None:
            return self.without_codes(matrix)
        rows = np.full((table.n_rows, len(self.features)), np.nan)
        for feature, name in enumerate(self.features):
            if (position := positions.get(name)) is None:
                continue
            if name in self.categories:
                codes, labels = table.labels(position)
                known = [self.codes[name].get(label, np.nan) for label in labels]
                rows[:, feature] = np.array([*known, np.nan])[codes]
            else:
                rows[:, feature] = self.without_codes(table.numbers(position, self.na_labels))
        if self.lags:
            require_oldest_first(table)
            advance_rows(self.filters, empty_memory(self.lags) if memory is None else memory, rows)
        return rows

    def without_codes(self, numbers: Floats) -> Floats:
        """The numbers, with NaN for each missing-value code."""
        if not self.na_values:
            return numbers
        return np.where(np.isin(numbers, self.na_numbers), np.nan, numbers)

    def unseen(self, X: Any) -> Flags:
        """Whether each row of a table has a category that training did not, shape (n,)."""
        table = X if isinstance(X, Table) else Table(X)
        flags = np.zeros(table.n_rows, dtype=bool)
        for name, position in self._locate(table, absent_is_missing=True).items():
            if name in self.categories and position is not None:
                codes, labels = table.labels(position)
                flags |= np.array([*(self.is_unseen(name, each) for each in labels), False])[codes]
        return flags

    def is_unseen(self, name: str, value: Any) -> bool:
        if is_missing(value):
            return False
        return (label := label_of(value)) not in self.codes[name] and label not in self.na_labels

    def cells(self, row: Any) -> dict[str, Any]:
        """Name the cells of one row: a mapping, a Series, a one-row table or a sequence."""
        if hasattr(row, "columns"):
            if len(row) != 1:
                raise ValueError(f"Expected one row, but got {len(row)}.")
            row = {name: next(iter(row[name])) for name in row.columns}
        if isinstance(row, Mapping | pd.Series):
            cells = {str(key): value for key, value in row.items()}
            if not self.named:  # River names an array's columns 0, 1, ...
                cells = {f"x{key}": value for key, value in cells.items()} | cells
            return cells
        values = np.asarray(row, dtype=object).ravel()
        if len(values) != len(self.names):
            raise ValueError(f"Expected a row of {len(self.names)} values, but got {len(values)}.")
        return dict(zip(self.names, values, strict=True))

    def encode_cells(self, cells: Mapping[str, Any]) -> list[float]:
        """Encode one row's named cells. An absent cell is missing, and an extra one is ignored.

        With no earlier rows to remember, a lagged term is at rest at its column's value.
        """
        numbers = [number_of(cells.get(name), name, self.na_labels) for name in self.inputs]
        row = self.without_codes(np.array(numbers)).tolist() + [np.nan] * len(self.lags)
        if self.lags:
            advance_rows(self.filters, empty_memory(self.lags), rows := np.array([row]))
            row = rows[0].tolist()
        return [*row, *(self.code_of(name, cells.get(name)) for name in self.categories)]

    def code_of(self, name: str, value: Any) -> float:
        return np.nan if is_missing(value) else self.codes[name].get(label_of(value), np.nan)

    def require(self, names: Collection[str]) -> None:
        """Refuse, by name, a table or row that lacks any feature."""
        if absent := [name for name in self.required if name not in names]:
            strangers = [name for name in names if name not in self.names]
            listed = ", ".join(repr(name) + suggestion(name, strangers) for name in absent[:10])
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            raise ValueError(f"The data lacks columns that the model needs: {listed}{more}.")

    def _locate(self, table: Table, absent_is_missing: bool) -> dict[str, int | None]:
        names = table.names
        if not table.named or (not self.named and set(self.required).isdisjoint(names)):
            if len(names) != len(self.names):
                raise ValueError(
                    f"X has {len(names)} features, but EMLRRegressor is expecting "
                    f"{len(self.names)} features as input."
                )
            names = list(self.names)
        position = {name: index for index, name in enumerate(names)}
        if not absent_is_missing or position.keys().isdisjoint(self.required):
            self.require(position)
        return {name: position.get(name) for name in self.required}


def require_oldest_first(table: Table) -> None:
    if table.runs_backwards():
        raise ValueError(
            "Lags need the rows in time order, oldest first, but their dates run backwards or are "
            "shuffled. Sort the rows by time."
        )


def suggestion(name: str, choices: Collection[str]) -> str:
    """A remark that names the nearest spelling among `choices`, or "" if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    return f" (the nearest name is {folded[nearest[0]]!r})" if nearest else ""


def na_numbers(na_values: Iterable[float | str]) -> Floats:
    """The codes that are numbers, each also as a float32 column would hold it."""
    numbers = np.array([code for code in na_values if not isinstance(code, str)], dtype=np.float64)
    with np.errstate(over="ignore"):
        return np.union1d(numbers, numbers.astype(np.float32))


def na_labels(na_values: Iterable[float | str]) -> frozenset[str]:
    """The codes as they would be spelt among categories."""
    labels = list(map(label_of, na_values))
    return frozenset([*labels, *(alias for label in labels for alias in _in_float32(label))])


def _in_float32(label: str) -> tuple[str, ...]:
    """How a fraction is spelt as a float32, and once that has been turned into a Python float."""
    if not _FRACTION.fullmatch(label):
        return ()
    single = np.float32(label)
    return label_of(single), label_of(float(single))
