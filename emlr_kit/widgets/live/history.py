"""A stream's errors and slopes over time, in a bounded number of periods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.model import Model
from emlr_kit.stream.steps.learning import LEARNED, OUTCOMES
from emlr_kit.widgets.wording import rule_of, with_short_thresholds

PERIODS = 120  # when they are used up, neighbours are merged, so the whole run stays in view
_FIRST_PERIOD = 10  # rows
_LEAVES_SHOWN = 12
_SLOPES_SHOWN = 6
_HEADROOM = 3.0  # the error axis reaches at most this far above 19 periods in 20

WILD_LABEL, BAD_ROW, WARM_UP = "wild label", "bad row", "warm-up"
# Why a row may not be learned as usual. All but the last two are outcomes that the stream gives.
UNUSED = (*(each for each in OUTCOMES if each != OUTCOMES[LEARNED]), WARM_UP, BAD_ROW)
# These rows have no label that either model could be expected to predict.
_UNSCORED = "no label", WILD_LABEL, "stopped", WARM_UP, BAD_ROW
STEADY, DRIFT_NOTICED, REFIT_DUE = range(3)


class Record(NamedTuple):
    outcome: str
    row: Floats | None = None  # as the stream encoded it
    label: float = math.nan
    prediction: float = math.nan
    time: float = math.nan  # in seconds, by the plant's clock


@dataclass
class Period:
    end: int  # the row count at its end
    sums: Floats  # (3, leaves): rows scored, frozen error, updated error
    unused: Ints  # rows, for each reason in UNUSED
    slopes: Floats  # (leaves, features): the lasting ones, at its end
    flag: int
    time: float  # the latest so far, or NaN

    def __add__(self, later: "Period") -> "Period":
        sums = self.sums + later.sums
        unused = self.unused + later.unused
        flag = max(self.flag, later.flag)
        return Period(later.end, sums, unused, later.slopes, flag, later.time)


class History:
    """`frozen` is the batch model, and `lasting` the stream's equations at row `start`."""

    def __init__(self, frozen: Model, lasting: Model, start: int) -> None:
        self.frozen = frozen
        self.start = start
        self.rows_a_period = _FIRST_PERIOD
        self.periods: list[Period] = []
        self._first_slopes = lasting.slopes
        self._first_time = self._time = math.nan
        no_rows = np.zeros((0, len(frozen.columns.features)))
        self._worded = with_short_thresholds(frozen, no_rows, np.zeros(0, dtype=np.int64))
        self._sloped = np.flatnonzero(frozen.in_equations)
        ranked = np.argsort(-frozen.importances[self._sloped], kind="stable")
        self._leading = np.sort(self._sloped[ranked[:_SLOPES_SHOWN]])

    @property
    def columns(self) -> list[str]:
        """The features that have slopes to chart."""
        return [self.frozen.columns.numeric[j] for j in self._sloped]

    def add(self, records: Sequence[Record], lasting: Model, flag: int) -> None:
        """Record the next rows, and the stream's equations after them."""
        ends = self._ends()
        outcomes = [each.outcome for each in records]
        unused = np.array(list(map(outcomes.count, UNUSED)))
        times = [each.time for each in records]
        self._first_time = np.fmin.reduce([self._first_time, *times])
        self._time = np.fmax.reduce([self._time, *times])
        end = ends[-1] + len(records)
        period = Period(end, self._score(records), unused, lasting.slopes, flag, self._time)
        if self.periods and ends[-1] - ends[-2] < self.rows_a_period:
            period = self.periods.pop() + period
        elif len(self.periods) == PERIODS:
            self.periods = list(map(Period.__add__, self.periods[::2], self.periods[1::2]))
            self.rows_a_period *= 2
        self.periods.append(period)

    def view(self, leaf: int | None, column: str | None) -> dict[str, Any]:
        """What the page draws, as JSON. With no leaf chosen, it is the largest in training."""
        model = self.frozen
        leaf = int(model.n_rows.argmax()) if leaf is None else leaf
        sums = np.array([each.sums for each in self.periods]).reshape(-1, 3, model.n_leaves)
        unused = np.array([each.unused for each in self.periods]).reshape(-1, len(UNUSED))
        busiest = np.lexsort((-model.n_rows, -sums[:, 0].sum(axis=0)))[:_LEAVES_SHOWN].tolist()
        leaves = sorted(busiest if leaf in busiest else [*busiest[:-1], leaf])
        totals = sums.sum(axis=2)
        with np.errstate(invalid="ignore"):
            errors = totals[:, 1:] / totals[:, :1]
            by_leaf = sums[:, 2] / sums[:, 0]
            overall = totals[:, 1:].sum(axis=0) / totals[:, 0].sum()
        return {
            "target": model.target,
            "nLeaves": model.n_leaves,
            "ends": self._ends(),
            "times": self._times(),
            "flags": [each.flag for each in self.periods],
            "frozen": _json(errors[:, 0]),
            "updated": _json(errors[:, 1]),
            "overall": _json(overall),
            "top": _axis_top(errors),
            "unused": [
                {"name": name, "counts": counts.tolist(), "total": int(counts.sum())}
                for name, counts in zip(UNUSED, unused.T, strict=True)
            ],
            "leaves": [{"id": each, "errors": _json(by_leaf[:, each])} for each in leaves],
            "leaf": leaf,
            "rule": rule_of(self._worded, leaf),
            "columns": self.columns,
            "column": column,
            "slopes": self._slopes(leaf, column),
        }

    def _ends(self) -> list[int]:
        return [self.start, *(each.end for each in self.periods)]

    def _times(self) -> list[float] | None:
        """The milliseconds at `_ends`, unless the times stand still or start again."""
        ends = np.array([each.time for each in self.periods])
        if not (self._first_time < self._time and (np.diff(ends[:-1]) > 0).all()):
            return None
        return [1000 * float(each) for each in (self._first_time, *np.fmax(ends, self._first_time))]

    def _score(self, records: Sequence[Record]) -> Floats:
        size = self.frozen.n_leaves
        scored = [each for each in records if each.outcome not in _UNSCORED]
        if not scored:
            return np.zeros((3, size))
        _, rows, labels, updated, _ = map(np.array, zip(*scored, strict=True))
        leaves = self.frozen.route(rows)
        errors = np.abs(np.array([self.frozen.predict(rows, leaves), updated]) - labels)
        return np.array([np.bincount(leaves, each, size) for each in (None, *errors)], float)

    def _slopes(self, leaf: int, column: str | None) -> list[dict[str, Any]]:
        """One column's slope in its own units, or the leading columns', standardised."""
        model = self.frozen
        names = self.frozen.columns.numeric
        features = self._leading if column is None else np.array([names.index(column)])
        units = model.spread[features] / (model.target_spread or 1.0) if column is None else 1.0
        over_time = [self._first_slopes, *(each.slopes for each in self.periods)]
        slopes = np.array([each[leaf, features] for each in over_time])
        now, batch = _json(slopes[-1]), _json(model.slopes[leaf, features])
        return [
            {"name": names[j], "values": _json(values), "now": now[k], "batch": batch[k]}
            for k, (j, values) in enumerate(zip(features, (slopes * units).T, strict=True))
        ]


def _axis_top(errors: Floats) -> float:
    worst = errors.max(axis=1)
    worst = worst[np.isfinite(worst) & (worst > 0)]
    if not len(worst):
        return 1.0
    return float(min(worst.max(), _HEADROOM * np.quantile(worst, 0.95, method="lower")))


def _json(values: Floats) -> list[float | None]:
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values]
