"""Noticing a bound that the target cannot pass, such as zero for solar power."""

import math

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet

_LEAST_SHARE, _LEAST_ROWS = 0.02, 10  # of a pile; fewer could be a coarse reading of a thin tail
_PILE = 3.0  # times the rows at the commonest value inside the range
_LEAST_VALUES = 20  # with fewer, the target is a set of levels, and each is a pile


def infer_bounds(data: TrainingSet) -> tuple[float, float]:
    """The lowest and the highest target, each only if rows pile up on it."""
    y, weight = data.y[data.used], data.weight[data.used]
    low, high = float(y.min()), float(y.max())
    on_low, on_high = (weight[y == end].sum() for end in (low, high))
    least = max(_LEAST_SHARE * weight.sum(), _LEAST_ROWS * weight.min())
    if max(on_low, on_high) < least:
        return -math.inf, math.inf
    inside = np.bincount(np.unique(y, return_inverse=True)[1], weight)[1:-1]
    stands_out = max(least, _PILE * inside.max()) if len(inside) >= _LEAST_VALUES else math.inf
    # Zero is the natural floor of a count or a flow, however few values it takes.
    has_floor = low == 0 and len(inside) > 0 and on_low >= least
    has_floor = has_floor or (on_low >= stands_out and not _follows_a_setting(data, low))
    has_ceiling = on_high >= stands_out and not _follows_a_setting(data, high)
    return low if has_floor else -math.inf, high if has_ceiling else math.inf


def _follows_a_setting(data: TrainingSet, end: float) -> bool:
    """Whether the pile is an input's: its rows are all at the furthest that some input was set.

    Then nothing shows that the target would stop there if the input went on.
    """
    numbers = data.rows[data.used, : len(data.columns.numeric)]
    on_pile = data.y[data.used] == end
    lowest, highest = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    return any(
        ((numbers == setting) == on_pile[:, None]).all(axis=0).any()
        for setting in (lowest, highest)
    )
