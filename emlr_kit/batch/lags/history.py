"""The rows that the search looks at, and a lagged term's values on them."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from emlr_kit.batch.lags.grid import Grid
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats, Ints, spread_out
from emlr_kit.core.compiler import kernel, lean_kernel
from emlr_kit.core.quality.ranges import good_range

_MOST_LABELS = 5_000  # enough to see a lag that explains a hundredth of the error
_MOST_STEPS = 200_000  # older rows are left out
_LABELS_KEPT = 2_000  # even if they go back further than that
_LONGEST = 500  # rows, for a delay or a time constant
# Shares of the history: for a delay or a time constant, and for one that can be told from drift.
_LONGEST_SHARE, _SHARE_BESIDE_DRIFT = 0.3, 0.15
_SETTLING_SHARE = 0.05  # of each run, whose labels follow from inputs that were not recorded


class Term(NamedTuple):
    """A lag while it is searched for. Its response is smooth in both numbers."""

    source: int  # among the inputs
    delay: float
    inertia: float  # the rows by which the first-order lag trails a ramp: 1 / rate - 1
    curved: bool = False  # whether its gain may vary, as it can between leaves

    @property
    def n_slopes(self) -> int:
        return 2 if self.curved else 1

    @property
    def time_constant(self) -> float:
        return 1 / math.log1p(1 / self.inertia) if self.inertia else 0.0


@dataclass(frozen=True, eq=False)
class History:
    """The inputs at n even steps, of which m have labels that are used."""

    inputs: Floats  # (inputs, n): standardised, with the last good value for a bad one
    starts: Ints  # the steps at which lags start from rest; the first is zero
    at: Ints  # (m,): the labelled steps, in order
    rows: Ints  # (m,): their rows in the training set
    y: Floats  # (m,): standardised
    weight: Floats  # (m,)
    longest: int  # steps, for a delay or a time constant
    longest_beside_drift: int
    is_dated: bool  # if so, a model can hold a delay that is not whole

    @classmethod
    def of(cls, data: TrainingSet, row_seconds: float | None) -> Self:
        """Lags are to count rows if `row_seconds` is None."""
        grid = Grid.of(data, row_seconds, _longest(len(data.y), _LONGEST_SHARE))
        labelled = np.flatnonzero(data.weight[grid.rows] > 0)
        end = grid.steps[labelled[-1]] + 1
        first = min(end - _MOST_STEPS, grid.steps[labelled[-_LABELS_KEPT:][0]] - _LONGEST)
        grid = grid.between(first, end)
        age, length = grid.place_in_run()
        is_settled = age >= np.minimum(_SETTLING_SHARE * length, _LONGEST).astype(np.int64)
        is_settled[-1] = True  # so that there is a label
        labelled = np.flatnonzero(is_settled & (data.weight[grid.rows] > 0))
        used = spread_out(labelled, _MOST_LABELS)
        inputs = np.empty((len(data.columns.inputs), grid.steps[-1] + 1))
        for source, column in enumerate(data.rows.T[: len(inputs)]):
            values = column[grid.rows]
            _hold(values, *good_range(values))
            values -= values.mean()
            inputs[source] = grid.fill(values / (values.std() or np.inf))
        rows = grid.rows[used]
        y = data.y[rows] - data.y[rows].mean()
        y /= y.std() or 1.0
        weight = data.weight[rows] / data.weight[rows].mean()
        n_steps = min(len(data.y), inputs.shape[1])
        limits = _longest(n_steps, _LONGEST_SHARE), _longest(n_steps, _SHARE_BESIDE_DRIFT)
        is_dated = row_seconds is not None
        return cls(inputs, grid.starts, grid.steps[used], rows, y, weight, *limits, is_dated)

    def response(self, term: Term) -> Floats:
        """At the labelled steps: the term, and its derivatives by delay and by inertia. (3, m)."""
        values = self.inputs[term.source]
        return _respond(values, float(term.delay), float(term.inertia), self.at, self.starts)


def _longest(n_rows: int, share: float) -> int:
    return int(min(share * n_rows, _LONGEST))


@lean_kernel
def _hold(values: Floats, low: float, high: float) -> None:
    good = 0.0
    for value in values:
        if low <= value <= high:
            good = value
            break
    for row in range(len(values)):
        good = values[row] if low <= values[row] <= high else good
        values[row] = good


@kernel
def _respond(values: Floats, delay: float, inertia: float, at: Ints, starts: Ints) -> Floats:
    result = np.empty((3, len(at)))
    whole, rate = int(delay), 1 / (1 + inertia)
    part, keep = delay - whole, 1 - rate
    # The column through the lag once and twice, at the latest row taken in and the one before.
    once = twice = earlier = twice_earlier = values[0]
    row = run = 0
    for label in range(len(at)):
        while run + 1 < len(starts) and starts[run + 1] <= at[label]:
            run += 1
            row = starts[run]
            once = twice = earlier = twice_earlier = values[row]
        while row < at[label] - whole:
            row += 1
            earlier, twice_earlier = once, twice
            once = keep * once + rate * values[row]
            twice = keep * twice + rate * once
        change = twice - twice_earlier
        earlier_change = (change - rate * (once - earlier)) / keep if keep > 1e-6 else change
        result[0, label] = once + part * (earlier - once)
        result[1, label] = earlier - once
        result[2, label] = -(change + part * (earlier_change - change))
    return result
