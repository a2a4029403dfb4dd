"""The rows that the search looks at, and a lagged term's values on them."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel, lean_kernel

_MOST_LABELS = 5_000  # enough to see a lag that explains a hundredth of the error
_MOST_ROWS = 200_000  # older rows are left out
_LABELS_KEPT = 2_000  # even if they go back further than that
_LONGEST = 500  # rows, for a delay or a time constant
_LONGEST_SHARE = 0.15  # of the history: a slower response cannot be told from drift
_SETTLING_SHARE = 0.05  # of the history, whose labels follow from inputs that were not recorded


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
    """n consecutive rows, of which m have labels that are used."""

    inputs: Floats  # (inputs, n): standardised, with the last good value for a bad one
    first: int  # the training row that is the first here
    at: Ints  # (m,): the labelled rows, in order
    y: Floats  # (m,): standardised
    weight: Floats  # (m,)

    @classmethod
    def of(cls, data: TrainingSet, ranges: list[tuple[float, float]]) -> Self:
        labelled = np.flatnonzero(data.weight > 0)
        end = labelled[-1] + 1
        first = max(min(end - _MOST_ROWS, labelled[-_LABELS_KEPT:][0] - _LONGEST), 0)
        settled = first + int(min(_SETTLING_SHARE * (end - first), _LONGEST))
        labelled = labelled[labelled >= settled]
        if len(labelled) > _MOST_LABELS:  # unevenly, or they could all fall at one time of day
            edges = np.linspace(0, len(labelled), _MOST_LABELS + 1).astype(np.int64)
            labelled = labelled[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
        inputs = np.array(data.rows[first:end, : len(data.columns.inputs)].T, order="C")
        for values, limits in zip(inputs, ranges, strict=True):
            _hold(values, *limits)
            values -= values.mean()
            values /= values.std() or np.inf
        weight = data.weight[labelled]
        y = data.y[labelled] - data.y[labelled].mean()
        y /= y.std() or 1.0
        return cls(inputs, first, labelled - first, y, weight / weight.mean())

    @property
    def longest(self) -> int:
        return int(min(_LONGEST_SHARE * self.inputs.shape[1], _LONGEST))

    def response(self, term: Term) -> Floats:
        """On the labelled rows: the term, and its derivatives by delay and by inertia. (3, m)."""
        return _respond(self.inputs[term.source], float(term.delay), float(term.inertia), self.at)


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
def _respond(values: Floats, delay: float, inertia: float, at: Ints) -> Floats:
    result = np.empty((3, len(at)))
    whole, rate = int(delay), 1 / (1 + inertia)
    part, keep = delay - whole, 1 - rate
    # The column through the lag once and twice, at the latest row taken in and the one before.
    once = twice = earlier = twice_earlier = values[0]
    row = 0
    for label in range(len(at)):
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
