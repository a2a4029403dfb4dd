"""What the explorer shows: a model, and a table's rows as the model sees them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.batch.rows.order import runs_in_time
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.comparing.noise import filled
from emlr_kit.core.comparing.tables import read_labels
from emlr_kit.core.dates.clock import as_dates
from emlr_kit.core.gains.table import gain_table
from emlr_kit.core.model import Model
from emlr_kit.core.tables import Table, direction

MAX_ROWS = 100_000
MAX_CELLS = 8_000_000
# The share of rows that may be dated before an earlier one, as when clocks go back.
_MOST_BEHIND = 0.1


class Cells(list[Floats]):
    """The page's columns, each of shape (n,): the features, and then what editing a row needs."""

    def add(self, values: Floats) -> int:
        """Returns the new column's position."""
        self.append(values)
        return len(self) - 1


class Scene:
    """Rows are routed here, in float64, so that the page shows the leaves that Python gives.

    `time` and `coverage` are as in `explore`. `notes` are sentences to show above the views.
    `memory` is the model's before the first row. `numbers` are what to call the rows, if not their
    positions. `seconds` are the rows' times, if the model is dated and X has them.
    """

    def __init__(
        self,
        model: Model,
        X: Any,
        y: Any,
        time: Any = None,
        coverage: float = 0.9,
        notes: Sequence[str] = (),
        memory: Floats | None = None,
        numbers: Ints | None = None,
    ) -> None:
        table = Table(X)
        self.numbers = numbers
        self.coverage = coverage
        self.notes = list(notes)
        self.memory = model.empty_memory() if memory is None else memory
        rows, self.doubts = model.examine(table, self.memory.copy())
        self.rows = np.array(rows)  # a copy, since X may change later
        self.dead_zeros = _dead_zeros(model.columns, table, self.rows)
        self.seconds = None
        with suppress(ValueError):  # a model that needs the time has refused bad ones by now
            self.seconds = model.columns.seconds(table, warn=False)
        # Rules then say where a missing value goes, if either training or this table has any.
        self.model = replace(model, had_missing=model.had_missing | np.isnan(self.rows).any(axis=0))
        self.leaves = model.route(self.rows)
        self.predictions = model.predict(self.rows, self.leaves)
        self.intervals = model.intervals(self.rows, coverage, self.leaves, self.doubts)
        self.status = model.status(self.rows, model.columns.unseen(table), self.leaves, self.doubts)
        self.counts = np.bincount(self.leaves, minlength=model.n_leaves)
        self.y = self._read_target(y)
        self.ordered, self.dates = self._read_time(table, time)
        # Each categorical column as it came, since encoding loses the unseen categories.
        self.labels = {
            name: table.labels(
                (table.names if name in table.names else model.columns.names).index(name)
            )
            for name in model.columns.categories
        }

        # The page also holds about one cell for each delay line of a term that goes by the time.
        recalled = sum(len(term.lines) for term in model.columns.terms if term.uses_time)
        self.show_at_most(min(MAX_ROWS, MAX_CELLS // max(self.rows.shape[1] + recalled, 1)))

    def show_at_most(self, most: int) -> None:
        """Choose the rows that are `shown`, oldest first: all of them, or a random sample."""
        n = len(self.rows)
        self.shown = np.arange(n)
        if n > most:
            self.shown = np.sort(np.random.default_rng(0).choice(n, most, replace=False))
        if self.newest_first:
            self.shown = self.shown[::-1]

    @cached_property
    def gains(self) -> pd.DataFrame:
        return gain_table(self.model, self.coverage)

    @cached_property
    def is_new(self) -> Flags | None:
        """Whether each row is dated after training. None if the model or the rows have no dates."""
        period = self.model.held_out and self.model.held_out.pattern.period
        if not period or self.seconds is None or np.isnan(self.seconds).all():
            return None
        return filled(self.seconds) > period[1]

    @property
    def newest_first(self) -> bool:
        return self.dates is not None and bool(np.greater(*self.dates.dropna().asi8[[0, -1]]))

    def name_of(self, position: int) -> str:
        """A row's date, or else its position."""
        if self.dates is None:
            return f"row {position:,}"
        date = self.dates[position].tz_localize(None)
        return str(date.date() if self.dates.is_normalized else date).removesuffix(":00")

    def leaf_errors(self) -> Floats:
        """Each leaf's mean absolute error on these rows, or with no labels what its fit expects."""
        if self.y is None:
            return self.model.noise
        known = np.isfinite(self.y)
        size = self.model.n_leaves
        total = np.bincount(self.leaves[known], np.abs(self.y - self.predictions)[known], size)
        with np.errstate(invalid="ignore"):
            return total / np.bincount(self.leaves[known], minlength=size)

    def _read_target(self, y: Any) -> Floats | None:
        if y is not None:
            y = np.array(read_labels(self.model, y, len(self.rows)))  # a copy, as for the rows
        if not len(self.rows):
            self.notes.append("The table has no rows, so only the model is shown.")
        elif y is not None and not np.isfinite(y).any():
            self.notes.append(
                f"The target, {self.model.target}, is empty in every row. Predictions are shown "
                "without it, and errors are those that the fit expects."
            )
        return y if y is not None and np.isfinite(y).any() else None

    def _read_time(self, table: Table, time: Any) -> tuple[bool, pd.DatetimeIndex | None]:
        """Whether to draw the rows as a history, and their dates by the plant's clock."""
        if time is False or len(self.rows) < 2:
            return False, None
        if time is None or time is True:
            dates = _one_way(table.times() if self.seconds is None else self._plant_dates())
        else:
            dates = _given_dates(time, len(self.rows))
        if dates is not None:
            return True, dates
        has_memory = self.model.columns.has_memory
        return time is True or has_memory or runs_in_time(self.rows, self.y), None

    def _plant_dates(self) -> pd.DatetimeIndex | None:
        clock = self.model.columns.clock
        if clock is None or self.seconds is None or not direction(as_dates(self.seconds)):
            return None
        return as_dates(clock.wall(self.seconds))


def milliseconds(dates: pd.DatetimeIndex) -> Floats:
    """Since 1970, by the dates' own clock."""
    since = dates.tz_localize(None).as_unit("us") - pd.Timestamp("1970-01-01")
    return np.asarray(since / pd.Timedelta(milliseconds=1))


def _dead_zeros(columns: Columns, table: Table, rows: Floats) -> dict[int, Flags]:
    """For each input that has any, the rows in which it read zero and counts as missing."""
    if not columns.gauges:
        return {}
    d = len(columns.inputs)
    readings = replace(columns, terms=(), gauges=()).encode(table)[:, :d]
    dead = (readings == 0) & np.isnan(rows[:, :d])
    return {j: dead[:, j] for j in np.flatnonzero(dead.any(axis=0)).tolist()}


def _one_way(dates: pd.DatetimeIndex | None) -> pd.DatetimeIndex | None:
    """The dates, unless they start again, as for units end to end. The timeline has one axis."""
    if dates is None:
        return None
    known = dates.dropna().asi8
    behind = min(np.mean(each < np.maximum.accumulate(each)) for each in (known, known[::-1]))
    return dates if behind <= _MOST_BEHIND else None


def _given_dates(time: Any, n_rows: int) -> pd.DatetimeIndex:
    if np.ndim(time) != 1 or len(time) != n_rows:
        raise ValueError(f"time must be True, False, or a date for each of X's {n_rows} rows.")
    dates = _one_way(Table(pd.DataFrame({"time": pd.Index(time)})).times())
    if dates is None:
        raise ValueError(
            "time must hold dates that are in order. Convert text with pandas.to_datetime, and "
            "sort the rows by it."
        )
    return dates
