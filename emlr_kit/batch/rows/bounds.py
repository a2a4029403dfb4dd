"""Noticing a bound that the target cannot pass, such as zero for solar power."""

import math

import numpy as np

from emlr_kit.core.arrays import Floats

_LEAST_SHARE, _LEAST_ROWS = 0.02, 10  # of a pile; fewer could be a coarse reading of a thin tail
_PILE = 3.0  # times the rows at the commonest value inside the range
_LEAST_VALUES = 20  # with fewer, the target is a set of levels, and each is a pile


def infer_bounds(y: Floats, weight: Floats) -> tuple[float, float]:
    """The lowest and the highest target, each only if rows pile up on it."""
    y, weight = y[weight > 0], weight[weight > 0]
    low, high = float(y.min()), float(y.max())
    piles = [weight[y == end].sum() for end in (low, high)]
    least = max(_LEAST_SHARE * weight.sum(), _LEAST_ROWS * weight.min())
    if max(piles) < least:
        return -math.inf, math.inf
    inside = np.bincount(np.unique(y, return_inverse=True)[1], weight)[1:-1]
    stands_out = max(least, _PILE * inside.max()) if len(inside) >= _LEAST_VALUES else math.inf
    # Zero is the natural floor of a count, however few values the count takes.
    floor = piles[0] >= (least if low == 0 and len(inside) else stands_out)
    return low if floor else -math.inf, high if piles[1] >= stands_out else math.inf
