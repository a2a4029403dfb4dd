"""A stream's errors and slopes over time, in a bounded number of periods."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model

PERIODS = 120  # when they are used up, neighbours are merged, so the whole run stays in view
_LEAVES_SHOWN, _SLOPES_SHOWN = 12, 6


@dataclass
class Period:
    end: int  # the row count at its end
    sums: Floats  # (3, leaves): rows scored, frozen error, updated error
    slopes: Floats  # (leaves, slopes shown), at its end
    flag: int = 0  # 1 if drift was noticed in it, 2 if a refit was due


class History:
    def __init__(self, frozen: Model, start: int) -> None:
        self.frozen, self.start, self.rows_a_period = frozen, start, 10
        self.periods: list[Period] = []
        d = len(frozen.spread)
        ranked = np.argsort(-frozen.importances[:d], kind="stable")
        self._features = np.sort(ranked[frozen.in_equations[ranked]][:_SLOPES_SHOWN])

    def add(
        self, end: int, rows: Floats, labels: Floats, updated: Floats, now: Model, flag: int
    ) -> None:
        """Record some rows, with the predictions made for them and the model after them."""
        known, size = np.isfinite(labels), self.frozen.n_leaves
        leaves = self.frozen.route(rows)
        errors = np.abs(np.array([self.frozen.predict(rows, leaves), updated]) - labels)[:, known]
        sums = np.array([np.bincount(leaves[known], each, size) for each in (None, *errors)], float)
        period = Period(end, sums, now.slopes[:, self._features], flag)
        ends = [self.start, *(each.end for each in self.periods)]
        if self.periods and ends[-1] - ends[-2] < self.rows_a_period:
            period = _merged(self.periods.pop(), period)
        elif len(self.periods) == PERIODS:
            self.periods = list(map(_merged, self.periods[::2], self.periods[1::2]))
            self.rows_a_period *= 2
        self.periods.append(period)

    def view(self, selected: int | None) -> dict[str, Any]:
        """What the page draws, as JSON."""
        model = self.frozen
        sums = np.array([each.sums for each in self.periods]).reshape(-1, 3, model.n_leaves)
        busiest = np.argsort(-sums[:, 0].sum(axis=0), kind="stable")[:_LEAVES_SHOWN].tolist()
        leaf = busiest[0] if selected is None else selected
        leaves = sorted(busiest if leaf in busiest else [*busiest[:-1], leaf])
        totals = sums.sum(axis=2)
        scale = model.spread[self._features] / (model.target_spread or 1.0)
        slopes = np.array(
            [model.slopes[leaf, self._features], *(p.slopes[leaf] for p in self.periods)]
        )
        with np.errstate(invalid="ignore"):
            return {
                "target": model.target,
                "nLeaves": model.n_leaves,
                "ends": [self.start, *(each.end for each in self.periods)],
                "flags": [each.flag for each in self.periods],
                "frozen": _json(totals[:, 1] / totals[:, 0]),
                "updated": _json(totals[:, 2] / totals[:, 0]),
                "overall": _json(totals[:, 1:].sum(axis=0) / totals[:, 0].sum()),
                "leaves": [
                    {"id": k, "errors": _json(sums[:, 2, k] / sums[:, 0, k])} for k in leaves
                ],
                "leaf": leaf,
                "slopes": [
                    {
                        "name": model.columns.numeric[j],
                        "values": _json(values * unit),
                        "now": values[-1],
                    }
                    for j, values, unit in zip(self._features, slopes.T, scale, strict=True)
                ],
            }


def _merged(first: Period, second: Period) -> Period:
    return Period(second.end, first.sums + second.sums, second.slopes, max(first.flag, second.flag))


def _json(values: Floats) -> list[float | None]:
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values]
