"""A model's errors on a table's rows: their totals with intervals, and their departures."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from emlr_kit.core.arrays import LARGEST, Flags, Floats, Ints
from emlr_kit.core.comparing import cusum
from emlr_kit.core.comparing.faults import guessed_variances, wild_labels
from emlr_kit.core.comparing.leverage import Leverage
from emlr_kit.core.comparing.noise import (
    MOST_GUESSED,
    Memory,
    filled,
    leaf_scales,
    memory_of,
    row_scales,
    spacings,
)
from emlr_kit.core.compiler import lean_kernel
from emlr_kit.core.intervals import check_coverage
from emlr_kit.core.model import Model
from emlr_kit.core.quality.checks import Doubts
from emlr_kit.core.terms.calendar import Profile


class Departure(NamedTuple):
    """Its rows are positions in the table. `mean` and `total` are of actual less predicted."""

    first: int
    last: int
    alarm: int  # the row at which it could first be told
    n_rows: int
    mean: float
    total: float


class Variance(NamedTuple):
    """Of some totals, with what Satterthwaite's degrees of freedom need."""

    total: Floats
    doubt: Floats  # the sum of each part's square over its degrees of freedom

    def reach(self, coverage: float) -> Floats:
        check_coverage(coverage)
        freedom = np.divide(
            self.total**2, self.doubt, np.ones_like(self.total), where=self.doubt > 0
        )
        return np.asarray(stdtrit(freedom, (1 + coverage) / 2) * np.sqrt(self.total))


class Errors:
    """Of n encoded rows, with NaN in `y` where there is no label.

    `seconds` are as from `Columns.seconds`. Without them, rows are at the usual step, or else at
    their `positions` in a longer table. `is_compared` marks the rows that count.
    """

    def __init__(
        self,
        model: Model,
        rows: Floats,
        y: Floats,
        seconds: Floats | None = None,
        *,
        weight: Floats | None = None,
        doubts: Doubts | None = None,
        positions: Ints | None = None,
    ) -> None:
        self.model, self.y = model, y
        self._examined = rows, doubts
        self.weight = np.ones(len(y)) if weight is None else weight
        self.leaves = model.route(rows)
        self.predicted = model.predict(rows, self.leaves)
        guessed = guessed_variances(model, rows, doubts)
        is_known = np.sqrt(guessed) <= MOST_GUESSED * leaf_scales(model)[self.leaves]
        self.is_compared: Flags = (np.abs(y) <= LARGEST) & (self.weight > 0) & is_known

        times = _times(model, seconds, np.arange(len(y)) if positions is None else positions)
        at = np.flatnonzero(self.is_compared)
        at = at[np.argsort(times[at], kind="stable")]
        self.is_compared[at] = is_sound = ~wild_labels(model, y[at], (y - self.predicted)[at])
        self._at = at = at[is_sound]  # the rest follow this order
        self._times, self._rows, self._guessed = times[at], rows[at], np.sqrt(guessed[at])
        self._errors = (y - self.predicted)[at]
        self._pattern = model.held_out and model.held_out.pattern

    def is_covered(self, coverage: float) -> Flags:
        """Whether each label lies within its own row's interval."""
        rows, doubts = self._examined
        lower, upper = self.model.intervals(rows, coverage, self.leaves, doubts).T
        return np.asarray((lower <= self.y) & (self.y <= upper))

    def variance(self, groups: Ints, n_groups: int) -> Variance:
        """Of each group's total of actual less predicted. `groups` numbers them from zero."""
        own = groups[self._at]
        parts = [np.bincount(own, each, n_groups) for each in self._increments(own)]
        return self._variance(np.array(parts, dtype=np.float64))

    def running_total(self, coverage: float) -> tuple[Floats, Floats, Floats]:
        """Actual less predicted up to each row's time, and its lower and upper bound; each (n,).

        A row that is not compared has the figures of the one before it.
        """
        increments = self._increments(np.zeros(len(self._at), dtype=np.int64))
        reach = self._variance(np.cumsum(increments, axis=1)).reach(coverage)
        found = np.full((len(self.y), 2), np.nan)
        found[self._at] = np.column_stack([np.cumsum(self.weight[self._at] * self._errors), reach])
        latest = np.maximum.accumulate(np.where(self.is_compared, np.arange(len(self.y)), -1))
        total, reach = np.where(latest >= 0, found[latest].T, 0.0)
        return total, total - reach, total + reach

    def departures(self) -> list[Departure]:
        """In time order. There are none if the fit recorded no held-out errors."""
        if self._pattern is None:
            return []
        charts = cusum.start(self._pattern.limits)
        gaps, found = spacings(self._times, self._pattern.spacing), []
        room = np.empty((len(charts) * (len(gaps) // 2 + 1), 4))
        errors = self._errors.copy()
        for allowance in reversed(cusum.ALLOWANCES):
            own = charts[charts["allowance"] == allowance]
            count = cusum.scan(own, errors, self._scales, gaps, room)
            for first, last, alarm, sign in room[:count].astype(int).tolist():
                found.append([sign, *self._likeliest_ends(sign, first, last), alarm])
                # Or a brief, large shift would pass for a long, small one in the next chart.
                errors[first : last + 1] = sign * self._scales[first : last + 1]
        merged: list[list[int]] = []
        for sign, first, last, alarm in sorted(found):
            if merged and merged[-1][0] == sign and first <= merged[-1][2] + 1:
                merged[-1][2:] = max(last, merged[-1][2]), min(alarm, merged[-1][3])
            else:
                merged.append([sign, first, last, alarm])
        return [self._departure(*each) for each in sorted(each[1:] for each in merged)]

    def _likeliest_ends(self, sign: int, first: int, last: int) -> tuple[int, int]:
        """A chart starts early for a larger shift than its own, so the ends are fitted again."""
        sizes = sign * self._errors[first : last + 1] / self._scales[first : last + 1]
        sizes = np.clip(sizes, -cusum.REACHES[-1], cusum.REACHES[-1])
        sums = np.append(0, np.cumsum(sizes - np.median(sizes) / 2))
        end = max(int(np.argmax(sums - np.minimum.accumulate(sums))), 1)
        return first + int(np.argmin(sums[:end])), first + end - 1

    def _departure(self, first: int, last: int, alarm: int) -> Departure:
        at = self._at[first : last + 1]
        total = float(self.weight[at] @ self._errors[first : last + 1])
        ends = int(at[0]), int(at[-1]), int(self._at[max(alarm, first)])
        return Departure(*ends, len(at), total / float(self.weight[at].sum()), total)

    @cached_property
    def _scales(self) -> Floats:
        assert self._pattern is not None
        return row_scales(
            self.model, self._pattern, self.predicted[self._at], self.leaves[self._at]
        )

    @cached_property
    def _memory(self) -> Memory:
        assert self._pattern is not None
        return memory_of(self._pattern)

    def _variance(self, parts: Floats) -> Variance:
        """From sums of `_increments`."""
        if self._pattern is None:
            return Variance(parts[0] * np.nan, parts[0] * np.nan)
        known, guessed = np.maximum(parts[:-1], 0), parts[-1]
        return Variance(
            known.sum(axis=0) + guessed, (known.T**2 / self._memory.freedom).sum(axis=1)
        )

    def _increments(self, groups: Ints) -> Floats:
        """What each row adds to the variance of its group's running total, shape (parts, rows).

        There is a part for each process in the errors' memory. It has that process in these rows,
        and in the history, where it left the equations a little wrong. Missing inputs come last.
        """
        weight = self.weight[self._at]
        guessed = _square_increments((weight * self._guessed)[:, None], groups)
        if self._pattern is None:
            return guessed[None]
        memory, n = self._memory, self._pattern.n_rows
        sizes, order = weight * self._scales, np.argsort(groups, kind="stable")
        gaps = spacings(self._times[order], self._pattern.spacing)
        gaps[np.diff(groups[order], prepend=-1) != 0] = np.inf
        within = np.empty((len(memory.variances), len(order)))
        for row, time_constant in zip(within, memory.time_constants, strict=True):
            _correlate(sizes[order], np.exp(-gaps / time_constant), order, row)
        parts = memory.variances[:, None] * within
        long_run = memory.of_sums(n) / n
        parts += np.outer(long_run, self._leverages(sizes, groups, long_run.sum()))
        parts += np.outer(memory.variances, self._profile_leverages(sizes, groups))
        return np.vstack([parts, guessed])

    def _leverages(self, sizes: Floats, groups: Ints, long_run: float) -> Floats:
        """Increments of the equations' part of the variance, over the errors' `long_run` one."""
        model, leaves = self.model, self.leaves[self._at]
        assert self._pattern is not None
        leverage = Leverage(model, np.count_nonzero(model.slopes, axis=0) > 0)
        n_fitted, weight = self._pattern.n_fitted, model.n_rows.sum()
        # What a shrunk leaf took from its parent is an error that all the leaves share.
        own_rows = np.sum(model.n_rows**2 / np.maximum(leverage.effective_rows, 1 / LARGEST))
        shared = max(1 - own_rows / weight, 0) * _square_increments(sizes[:, None], groups)
        # Larger weights are no more evidence.
        noise = self._scales * np.sqrt(long_run * weight / n_fitted)
        vectors = leverage.vectors(self._rows, leaves, noise) * self.weight[self._at, None]
        own = _square_increments(vectors, groups * model.n_leaves + leaves)
        return np.asarray(shared / n_fitted + own / (long_run or 1.0))

    def _profile_leverages(self, sizes: Floats, groups: Ints) -> Floats:
        """The same for a weekly profile, each of whose values came from a share of the rows."""
        columns, found = self.model.columns, np.zeros(len(sizes))
        assert self._pattern is not None
        for j, term in enumerate(columns.terms, len(columns.inputs)):
            if isinstance(term, Profile):
                cells, values = pd.factorize(self._rows[:, j], use_na_sentinel=False)
                increments = _square_increments(sizes[:, None], groups * len(values) + cells)
                found += increments * len(set(term.values)) / self._pattern.n_fitted
        return found


def _times(model: Model, seconds: Floats | None, positions: Ints) -> Floats:
    """In the units of `ErrorPattern.spacing`."""
    clock, pattern = model.columns.clock, model.held_out and model.held_out.pattern
    if clock is None or (pattern and pattern.period is None):
        return positions.astype(np.float64)
    if seconds is None or np.isnan(seconds).all():
        return positions.astype(np.float64) * clock.step
    return filled(seconds)


def _square_increments(vectors: Floats, keys: Ints) -> Floats:
    """What each vector adds to the squared length of the sum of those with its key so far."""
    sums = pd.DataFrame(vectors).groupby(keys, sort=False).cumsum().to_numpy()
    return np.asarray((vectors * (2 * sums - vectors)).sum(axis=1))


@lean_kernel
def _correlate(sizes: Floats, decays: Floats, places: Ints, increments: Floats) -> None:
    """What each row adds to the variance of a weighted sum of a first-order autoregression."""
    carried = 0.0
    for row in range(len(sizes)):
        carried *= decays[row]
        increments[places[row]] = sizes[row] * (sizes[row] + 2 * carried)
        carried += sizes[row]
