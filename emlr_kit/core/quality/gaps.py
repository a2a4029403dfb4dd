"""Values that a gap parts from most of the others.

A gap is measured against the span of the values just inside it. So a long tail, whose values thin
out gradually, has no gaps.
"""

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints

_USUAL = 0.1, 0.9  # the quantiles that bound the usual range
_EDGE_VALUES = 20  # distinct ones, whose span measures a gap
# A gap is wider than so many of those spans, and than so many usual ranges, since a sharp edge
# has next to no span.
_GAP, _WILD_GAP = (1.0, 0.25), (10.0, 1.0)
_MOST_GROUPS = 8  # on each side


def groups_beyond_gaps(y: Floats, wild: bool) -> list[Flags]:
    """The rows between each gap and the next. A `wild` gap is one that no chance would leave."""
    values, counts = np.unique(y, return_counts=True)
    least = _WILD_GAP if wild else _GAP
    below = _ranges_above(-values[::-1], counts[::-1], *least)
    ranges = [*((-high, -low) for low, high in below), *_ranges_above(values, counts, *least)]
    return [(low <= y) & (y <= high) for low, high in ranges]


def values_that_stand_alone(y: Floats, ordinary: Flags) -> list[float]:
    """Of the values outside the `ordinary` rows, those with a gap on both sides."""
    values, usual = np.unique(y), np.unique(y[ordinary])
    spans, ranges = _GAP if len(usual) > _EDGE_VALUES else _WILD_GAP  # levels lie far apart anyway
    edge = min(_EDGE_VALUES, len(usual) - 1)
    span = np.where(values < usual[0], usual[edge] - usual[0], usual[-1] - usual[-1 - edge])
    least = np.maximum(spans * span, ranges * _usual_range(usual))
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    outside = (values < usual[0]) | (values > usual[-1])
    return list(map(float, values[outside & (np.minimum(gaps[:-1], gaps[1:]) > least)]))


def _ranges_above(
    values: Floats, counts: Ints, spans: float, ranges: float
) -> list[tuple[float, float]]:
    """The lowest and highest value of each group, among distinct values in ascending order."""
    # The gap at k follows values[k]. Most of the rows and of the values must be inside it.
    at = np.flatnonzero(2 * np.cumsum(counts)[:-1] > counts.sum())
    at = at[2 * (at + 1) > len(values)]
    gap, span = values[at + 1] - values[at], values[at] - values[np.maximum(at - _EDGE_VALUES, 0)]
    wide = at[gap > spans * span][:_MOST_GROUPS].tolist()
    parted = [k for k in wide if values[k + 1] - values[k] > ranges * _usual_range(values[: k + 1])]
    lasts = [*parted[1:], len(values) - 1]
    return [(values[k + 1], values[last]) for k, last in zip(parted, lasts, strict=False)]


def _usual_range(ascending: Floats) -> float:
    """Of distinct values, so that neither a pile nor a code among them counts for much."""
    low, high = (ascending[round(share * (len(ascending) - 1))] for share in _USUAL)
    return float(high - low)
