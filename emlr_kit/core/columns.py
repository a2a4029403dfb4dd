"""The columns that a model reads, and how their cells become one float64 matrix."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.tables import Table, is_missing, label_of, number_of

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class Columns:
    """What a model knows of its input table.

    A *feature* is a column that the model uses. Features are numbered with the numeric ones
    first, then the categorical ones, each group in training order. In an encoded row a category
    is its position in `categories[name]`, and NaN is a missing value or an unseen category.
    """

    names: tuple[str, ...]  # every training column, in order
    numeric: tuple[str, ...]  # booleans count as 0 and 1
    categories: dict[str, tuple[str, ...]]
    left_out: dict[str, str]  # the reason, by column
    named: bool  # False after a fit on an array

    @cached_property
    def features(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categories)

    @cached_property
    def codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {label: code for code, label in enumerate(labels)}
            for name, labels in self.categories.items()
        }

    @classmethod
    def infer(cls, table: Table, categorical: Collection[str] = ()) -> Self:
        """Decide what each column is. Those named in `categorical` are categories regardless."""
        if len(table.names) > MAX_COLUMNS:
            raise ValueError(
                f"X has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Select or combine columns first."
            )
        numeric, categories, left_out = [], {}, {}
        for position, name in enumerate(table.names):
            kind = "category" if name in categorical else table.kind(position)
            if kind == "number":
                numeric.append(name)
            elif kind == "time":
                left_out[name] = "dates or times"
            else:
                categories[name] = _categories_of(table, position, declared=kind == "category")
        if not numeric and not categories:
            raise ValueError("X has no column of numbers or categories to learn from.")
        return cls(tuple(table.names), tuple(numeric), categories, left_out, table.named)

    def encode(self, X: Any, *, absent_is_missing: bool = False) -> Floats:
        """Turn a table into rows of shape (n, features), matching columns by name if it has any.

        The result may share memory with X, and may be in C or Fortran order.
        """
        table = X if isinstance(X, Table) else Table(X)
        positions = self._locate(table, absent_is_missing)
        in_order = positions == list(range(len(table.names)))
        if in_order and not self.categories and (matrix := table.matrix()) is not None:
            return matrix
        rows = np.empty((table.n_rows, len(self.features)))
        for feature, (name, position) in enumerate(zip(self.features, positions, strict=True)):
            if position is None:
                rows[:, feature] = np.nan
            elif name in self.categories:
                codes, labels = table.labels(position)
                known = [self.codes[name].get(label, np.nan) for label in labels]
                rows[:, feature] = np.array([*known, np.nan])[codes]
            else:
                rows[:, feature] = table.numbers(position)
        return rows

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
        """Encode one row's named cells. An absent cell is missing, and an extra one is ignored."""
        numbers = [number_of(cells.get(name), name) for name in self.numeric]
        return numbers + [self.code_of(name, cells.get(name)) for name in self.categories]

    def code_of(self, name: str, value: Any) -> float:
        return np.nan if is_missing(value) else self.codes[name].get(label_of(value), np.nan)

    def require(self, names: Collection[str]) -> None:
        """Refuse, by name, a table or row that lacks any feature."""
        if absent := [name for name in self.features if name not in names]:
            strangers = [name for name in names if name not in self.names]
            listed = ", ".join(repr(name) + suggestion(name, strangers) for name in absent[:10])
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            raise ValueError(f"The data lacks columns that the model needs: {listed}{more}.")

    def _locate(self, table: Table, absent_is_missing: bool) -> list[int | None]:
        names = table.names
        if not table.named or (not self.named and set(self.features).isdisjoint(names)):
            if len(names) != len(self.names):
                raise ValueError(
                    f"X has {len(names)} features, but EMLRRegressor is expecting "
                    f"{len(self.names)} features as input."
                )
            names = list(self.names)
        position = {name: index for index, name in enumerate(names)}
        if not absent_is_missing or position.keys().isdisjoint(self.features):
            self.require(position)
        return [position.get(name) for name in self.features]


def suggestion(name: str, choices: Collection[str]) -> str:
    """A remark that names the nearest spelling among `choices`, or "" if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    return f" (the nearest name is {folded[nearest[0]]!r})" if nearest else ""


def _categories_of(table: Table, position: int, declared: bool) -> tuple[str, ...]:
    name = table.names[position]
    codes, labels = table.labels(position)
    if not declared:
        is_number = pd.to_numeric(pd.Series(labels), errors="coerce").notna().to_numpy()
        mostly_numbers = len(labels) > 0 and is_number[codes[codes >= 0]].mean() > 0.5
        # A few digit strings are codes, such as "01" and "02". Many are a measurement.
        if mostly_numbers and (is_number.sum() > 20 or table.has_number_cells(position)):
            odd = "as text" if is_number.all() else f"and also {labels[is_number.argmin()]!r}"
            raise ValueError(
                f"Column {name!r} holds numbers {odd}. Convert it with pandas.to_numeric, "
                "or name it in categorical_features."
            )
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(labels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Drop it if it is an identifier, or group its rare values."
        )
    return tuple(sorted(set(labels)))
