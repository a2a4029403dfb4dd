"""The columns that a model reads, and how their cells become one float64 matrix."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Flags, Floats, Records
from emlr_kit.core.dates.clock import Clock, as_dates
from emlr_kit.core.kinds import check_categories, judge
from emlr_kit.core.quality.codes import (
    Code,
    CodesByColumn,
    FoundCodes,
    MissingCodes,
    code_table,
    float32_labels,
    read_na_values,
    share_out,
    without_codes,
)
from emlr_kit.core.quality.zeros import Gauge, pack_gauges, without_dead_zeros
from emlr_kit.core.tables import Table, direction, is_missing, is_time, label_of, number_of
from emlr_kit.core.terms.lags import Lag
from emlr_kit.core.terms.protocol import Term
from emlr_kit.core.terms.stepping import PackedTerms, advance_rows, pack_terms

MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class Columns:
    """What a model knows of its input table.

    A *feature* is a column that the model uses, or a term that is derived from such columns.
    Features are numbered with the numeric columns first, then the terms, then the categorical
    columns, each group in training order. In an encoded row a category is its position in
    `categories[name]`, and NaN is a missing value or an unseen category.
    """

    names: tuple[str, ...]  # every training column, in order
    inputs: tuple[str, ...]  # the numeric ones; booleans count as 0 and 1
    categories: dict[str, tuple[str, ...]]
    left_out: dict[str, str]  # the reason, by column
    named: bool  # False after a fit on an array
    na_values: tuple[Code, ...] = ()  # these mean missing, in any column and in the target
    # And these in one column. The target's are under its name.
    na_values_by_column: CodesByColumn = field(default_factory=dict)
    terms: tuple[Term, ...] = ()
    clock: Clock | None = None  # if the training rows were dated, whether or not a term uses it
    # The columns that the fit was offered and did not keep: "numbers" or "categories", by name.
    unused: dict[str, str] = field(default_factory=dict)
    continuous: tuple[str, ...] = ()  # the inputs in which the prediction must never step
    gauges: tuple[Gauge, ...] = ()  # the inputs in which a zero may mean a dead transmitter

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "packed_terms"}

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        """The features that an equation can have a slope for."""
        return (*self.inputs, *(term.name for term in self.terms))

    @cached_property
    def features(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categories)

    @cached_property
    def sources(self) -> tuple[tuple[str, ...], ...]:
        """The columns that each feature is made from. A calendar term has none."""
        of_terms = {term.name: term.sources for term in self.terms}
        return tuple(of_terms.get(name, (name,)) for name in self.features)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return (*self.inputs, *self.categories)

    @cached_property
    def numeric_columns(self) -> tuple[str, ...]:
        """The inputs and the unused numeric columns, for an export that takes them by position."""
        return self._in_order(self.inputs, "numbers")

    @cached_property
    def category_columns(self) -> tuple[str, ...]:
        """The same for the categorical columns."""
        return self._in_order(self.categories, "categories")

    def _in_order(self, used: Collection[str], kind: str) -> tuple[str, ...]:
        return tuple(name for name in self.names if name in used or self.unused.get(name) == kind)

    def without(self, names: Collection[str]) -> Self:
        """With these columns unused, and without the terms that read them."""
        names = set(names)
        kinds = dict.fromkeys(self.inputs, "numbers") | dict.fromkeys(self.categories, "categories")
        return replace(
            self,
            inputs=tuple(name for name in self.inputs if name not in names),
            categories={name: each for name, each in self.categories.items() if name not in names},
            terms=tuple(term for term in self.terms if names.isdisjoint(term.sources)),
            continuous=tuple(name for name in self.continuous if name not in names),
            gauges=tuple(gauge for gauge in self.gauges if gauge.name not in names),
            unused=self.unused | {name: kind for name, kind in kinds.items() if name in names},
        )

    @property
    def lags(self) -> tuple[Lag, ...]:
        return tuple(term for term in self.terms if isinstance(term, Lag))

    @cached_property
    def packed_terms(self) -> PackedTerms:
        return pack_terms(self.terms, self.inputs)

    @cached_property
    def memory_size(self) -> int:
        return sum(term.memory_size for term in self.terms)

    @property
    def has_memory(self) -> bool:
        """Whether a row's terms depend on earlier rows, which must then come in order."""
        return self.memory_size > 0

    @cached_property
    def needs_time(self) -> bool:
        """Whether rows without a time are refused."""
        return any(term.needs_time for term in self.terms)

    @cached_property
    def uses_time(self) -> bool:
        """Whether a row's time can change its terms."""
        return any(term.uses_time for term in self.terms)

    def seconds(self, X: Any, warn: bool = True) -> Floats | None:
        """Each row's time as `core.dates.clock` counts it, or None if the table is undated."""
        if self.clock is None:
            return None
        table = X if isinstance(X, Table) else Table(X)
        dates = self.clock.find(table, self.names)
        if dates is None and self.needs_time:
            raise self.clock.refusal()
        if dates is None and self.uses_time and warn:
            new = [at for at, name in enumerate(table.names) if name not in self.names]
            self.clock.warn_of_others([table.names[at] for at in new if table.kind(at) == "time"])
        if self.needs_time and isinstance(dates, np.ndarray):
            self.clock.refuse_counts(dates)
        return None if dates is None else self.clock.seconds(dates)

    def seconds_of(self, cells: Mapping[str, Any]) -> float:
        """The time among one row's named cells, or NaN."""
        if self.clock is None:
            return np.nan
        if self.needs_time and self.clock.name not in cells:
            raise self.clock.refusal()
        cell = cells.get(self.clock.name)
        if self.needs_time and isinstance(cell, Real):
            self.clock.refuse_counts([cell])
        return self.clock.seconds_of(cell)

    def empty_memory(self) -> Floats:
        """What the terms remember before any row."""
        return np.full(self.memory_size, np.nan)

    def memory_from(self, wider: "Columns", memory: Floats) -> Floats:
        """What these terms remember, out of the `memory` of columns that have them and more."""
        is_kept = np.array([term in self.terms for term in wider.terms], dtype=bool)
        return memory.compress(is_kept.repeat([term.memory_size for term in wider.terms]))

    def derive(
        self, rows: Floats, memory: Floats | None = None, seconds: Floats | None = None
    ) -> None:
        """Fill in the terms of consecutive encoded rows, in C order. Any `memory` moves on."""
        if seconds is None and self.needs_time and self.clock is not None:
            raise self.clock.refusal()
        if seconds is not None and len(seconds) != len(rows):
            raise ValueError(f"There are {len(seconds)} times for {len(rows)} rows.")
        times = np.zeros(0) if seconds is None else np.require(seconds, np.float64, ["C", "W"])
        memory = self.empty_memory() if memory is None else memory
        # A step writes through a pointer, which nothing else checks.
        is_writable = memory.dtype == np.float64 and memory.flags.carray
        if memory.shape != (self.memory_size,) or not is_writable:
            raise ValueError(f"memory must be a writable array of {self.memory_size} float64s.")
        advance_rows(self.packed_terms, memory, rows, times)

    @cached_property
    def input_codes(self) -> Floats:
        """The `code_table` of the numeric columns."""
        return code_table([self.missing_codes(name) for name in self.inputs])

    @cached_property
    def packed_gauges(self) -> Records:
        return pack_gauges(self.gauges, self.inputs)

    def without_dead_zeros(self, rows: Floats) -> Floats:
        return without_dead_zeros(self.packed_gauges, rows) if self.gauges else rows

    def missing_codes(self, name: str) -> MissingCodes:
        """What means missing in a column, or in the target if this is its name."""
        return self._own_codes.get(name, self._shared_codes)

    @cached_property
    def _shared_codes(self) -> MissingCodes:
        return MissingCodes(self.na_values)

    @cached_property
    def _own_codes(self) -> dict[str, MissingCodes]:
        return {
            name: MissingCodes((*self.na_values, *codes))
            for name, codes in self.na_values_by_column.items()
        }

    @cached_property
    def codes(self) -> dict[str, dict[str, int]]:
        """Each category's code, by its label and by the label that float32 would give it."""
        return {
            name: {
                alias: code for code, label in enumerate(labels) for alias in float32_labels(label)
            }
            | {label: code for code, label in enumerate(labels)}
            for name, labels in self.categories.items()
        }

    @classmethod
    def infer(
        cls,
        table: Table,
        categorical: Collection[str] = (),
        na_values: Any = (),
        target: str = "y",
        time: str | None = None,
        results: Collection[str] = (),
    ) -> Self:
        """Decide what each column is. Those named in `categorical` are categories regardless.

        `na_values` is the estimator's parameter, which may give codes for the `target` by name.
        The column named `time` is no feature, whatever it holds. Nor are the `results` that came
        with the target from a laboratory, since they are not known when it must be predicted.
        """
        if len(table.names) > MAX_COLUMNS:
            raise ValueError(
                f"X has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Select or combine columns first."
            )
        inputs: list[str] = []
        categories: dict[str, tuple[str, ...]] = {}
        left_out: dict[str, str] = {}
        declared = declared_codes(na_values, table.names, target)
        for position, name in enumerate(table.names):
            if name == time:
                left_out[name] = "dates or times"
                continue
            absent = MissingCodes(declared[name]).labels
            kind = "categories" if name in categorical else judge(table, position, absent)
            if name in results and kind in ("numbers", "categories"):
                left_out[name] = "results from the target's file of labels"
            elif kind == "numbers":
                inputs.append(name)
            elif kind == "categories":
                categories[name] = tuple(sorted(set(table.labels(position)[1]) - absent))
                check_categories(name, categories[name])
            else:
                left_out[name] = kind
        if not inputs and not categories:
            raise ValueError("X has no column of numbers or categories to learn from.")
        shared, own = share_out(declared, [*inputs, *categories, target])
        names = tuple(table.names)
        return cls(names, tuple(inputs), categories, left_out, table.named, shared, own)

    def encode(
        self, X: Any, *, absent_is_missing: bool = False, memory: Floats | None = None
    ) -> Floats:
        """Turn a table into rows of shape (n, features), matching columns by name if it has any.

        Terms take the rows as consecutive. They start from rest, or else from `memory`, which then
        advances. The result may share memory with X, and may be in C or Fortran order.
        """
        table = X if isinstance(X, Table) else Table(X)
        positions = self._locate(table, absent_is_missing)
        at = list(positions.values())
        as_it_is = at == list(range(len(table.names)))
        is_matrix = self.features == self.inputs and (as_it_is or not table.named)
        if is_matrix and (matrix := table.matrix()) is not None:
            matrix = matrix if as_it_is else matrix.take(cast(list[int], at), axis=1)
            return self.without_dead_zeros(without_codes(self.input_codes, matrix))
        # Columns are quickest to fill in Fortran order, but terms go row by row.
        rows = np.empty((table.n_rows, len(self.features)), order="C" if self.terms else "F")
        for feature, name in enumerate(self.features):
            if (position := positions.get(name)) is None:
                rows[:, feature] = np.nan
            elif name in self.categories:
                codes, labels = table.labels(position)
                known = [self.codes[name].get(label, np.nan) for label in labels]
                rows[:, feature] = np.array([*known, np.nan])[codes]
            else:
                missing = self.missing_codes(name)
                rows[:, feature] = missing.as_missing(table.numbers(position, missing.labels))
        rows = self.without_dead_zeros(rows)
        seconds = self.seconds(table) if self.uses_time else None
        if self.has_memory:
            require_oldest_first(table, seconds)
        if self.terms:
            self.derive(rows, memory, seconds)
        return rows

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
        label = label_of(value)
        return label not in self.codes[name] and label not in self.missing_codes(name).labels

    def cells(self, row: Any) -> dict[str, Any]:
        """Name the cells of one row: a mapping, a Series, a one-row table or a sequence."""
        if hasattr(row, "columns"):
            if len(row) != 1:
                raise ValueError(f"Expected one row, but got {len(row)}.")
            dates = self.clock.find(Table(row), self.names) if self.clock else None
            row = {name: next(iter(row[name])) for name in row.columns}
            if self.clock is not None and dates is not None:
                row.setdefault(self.clock.name, dates[0])
        if isinstance(row, Mapping | pd.Series):
            cells = {str(key): value for key, value in row.items()}
            if self.clock is not None and isinstance(row, pd.Series):  # named by its index
                labels = row.name if isinstance(row.name, tuple) else (row.name,)
                for label in filter(is_time, labels):
                    cells.setdefault(self.clock.name, label)
            if not self.named:  # River names an array's columns 0, 1, ...
                cells = {f"x{key}": value for key, value in cells.items()} | cells
            return cells
        values = np.asarray(row, dtype=object).ravel()
        if len(values) != len(self.names):
            raise ValueError(f"Expected a row of {len(self.names)} values, but got {len(values)}.")
        return dict(zip(self.names, values, strict=True))

    def encode_cells(self, cells: Mapping[str, Any]) -> list[float]:
        """Encode one row's named cells. An absent cell is missing, and an extra one is ignored.

        Its terms have no earlier rows to remember, so a lag is at rest at its column's value.
        """
        numbers = [
            number_of(cells.get(name), name, self.missing_codes(name).labels)
            for name in self.inputs
        ]
        row = np.full(len(self.features), np.nan)
        row[: len(numbers)] = without_codes(self.input_codes, np.array(numbers))
        row[len(self.numeric) :] = [self.code_of(name, cells.get(name)) for name in self.categories]
        row = self.without_dead_zeros(row[None])[0]
        if self.terms:
            seconds = np.array([self.seconds_of(cells)]) if self.uses_time else None
            self.derive(row[None], seconds=seconds)
        return row.tolist()  # type: ignore[no-any-return]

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


def require_oldest_first(table: Table, seconds: Floats | None = None) -> None:
    """Judge by the rows' `seconds` if those are known, and otherwise by any dates in the table."""
    if seconds is None:
        is_disordered = table.runs_backwards()
    else:
        goes_back = (np.diff(seconds[~np.isnan(seconds)]) < 0).any()
        is_disordered = bool(goes_back) and direction(as_dates(seconds)) <= 0
    if is_disordered:
        raise ValueError(
            "Lags need the rows in time order, oldest first, but their dates run backwards or are "
            "shuffled. Sort the rows by time."
        )


def suggestion(name: str, choices: Collection[str]) -> str:
    """A remark that names the nearest spelling among `choices`, or "" if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    return f" (the nearest name is {folded[nearest[0]]!r})" if nearest else ""


def column_named(key: Any, names: Sequence[str]) -> str | None:
    """The column that a parameter gives by name or position, if any. JSON makes either text."""
    if str(key) in names:
        return str(key)
    is_position = str(key).removeprefix("-").isdecimal() and -len(names) <= int(key) < len(names)
    return names[int(key)] if is_position else None


def declared_codes(na_values: Any, names: Sequence[str], target: str) -> CodesByColumn:
    """The codes that the parameter `na_values` gives to each column and to the target."""
    given = read_na_values(na_values)
    if not isinstance(given, dict):
        return dict.fromkeys([*names, target], given)
    declared: CodesByColumn = dict.fromkeys([*names, target], ())
    for key, codes in given.items():
        if isinstance(na_values, FoundCodes) and key not in declared:
            continue
        name = target if str(key) == target else column_named(key, names)
        if name is None:
            raise ValueError(
                f"na_values names {key!r}, which is neither a column of X nor the target, "
                f"{target!r}{suggestion(str(key), declared)}."
            )
        declared[name] = tuple(dict.fromkeys([*declared[name], *codes]))
    return declared
