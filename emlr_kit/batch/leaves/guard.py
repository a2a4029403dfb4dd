"""How far beyond its training data a model may be trusted."""

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.leaves.shrinkage import NodeEquations
from emlr_kit.core.arrays import Floats

_NOISY_MARGIN = 0.2  # in ranges of the target, for a leaf whose equation explains little
_MARGINS = 0.5, 3.0  # in ranges: the usual one, and that of the longest tail
_SPREADS_A_RANGE = 10.0  # a range of more standard deviations than this is a long tail
_FIT_POWER = 8  # of R²: one of 0.99 earns most of the margin, and one of 0.7 almost none
# A small part of a table is straight only because it is small. With so many rows it earns half.
_SUPPORTING_ROWS = 500.0


def margin(width: Floats, spread: Floats) -> Floats:
    """Half a range, and up to three where a long tail makes more extreme values likely."""
    tail: Floats = width / (_SPREADS_A_RANGE * np.where(spread > 0, spread, np.inf))
    return width * np.clip(tail, *_MARGINS)


def input_limits(low: Floats, high: Floats, spread: Floats) -> Floats:
    """Limits of shape (2, d). A column that was always missing gets zero for both."""
    low, high = (np.where(low <= high, side, 0.0) for side in (low, high))
    reach = margin(high - low, spread)
    return np.stack([low - reach, high + reach])


def output_limits(moments: Moments, equations: NodeEquations) -> Floats:
    """Limits of shape (2, nodes). An equation extends further if it fits more rows better."""
    low = np.minimum(moments.extremes[:, 0, -1], equations.level)
    high = np.maximum(moments.extremes[:, 1, -1], equations.level)
    total = moments.scatter[:, -1, -1]
    explained = 1 - np.minimum(equations.squared_error, total) / np.where(total > 0, total, np.inf)
    spread = np.sqrt(total / moments.positive_weight)
    support = moments.weight / np.minimum(moments.weight + _SUPPORTING_ROWS, moments.weight[0])
    reach = _NOISY_MARGIN * (high - low) + support * explained**_FIT_POWER * margin(
        high - low, spread
    )
    return np.stack([low - reach, high + reach])


def regressor_limits(moments: Moments) -> Floats:
    """`input_limits` for the regressors, from the root's moments."""
    return input_limits(moments.extremes[0, 0], moments.extremes[0, 1], moments.spreads)[:, :-1]
