"""How far beyond its training data a model may be trusted."""

import numpy as np

from emlr_kit.batch.moments import Moments
from emlr_kit.batch.shrinkage import Equations
from emlr_kit.core.arrays import Floats

_NOISY_MARGIN = 0.2  # in ranges of the target, for a leaf whose equation explains little


def margin(width: Floats, spread: Floats) -> Floats:
    """Half a range, and up to three where a long tail makes more extreme values likely."""
    tail: Floats = width / (10 * np.where(spread > 0, spread, np.inf))
    return width * np.clip(tail, 0.5, 3.0)


def input_limits(low: Floats, high: Floats, spread: Floats) -> Floats:
    """Limits of shape (2, d). A column that was always missing gets zero for both."""
    low, high = (np.where(low <= high, side, 0.0) for side in (low, high))
    reach = margin(high - low, spread)
    return np.stack([low - reach, high + reach])


def output_limits(moments: Moments, equations: Equations) -> Floats:
    """Limits of shape (2, nodes). The better an equation fits, the further it may extend."""
    low = np.minimum(moments.extremes[:, 0, -1], equations.level)
    high = np.maximum(moments.extremes[:, 1, -1], equations.level)
    total = moments.scatter[:, -1, -1]
    explained = np.maximum(1 - equations.squared_error / np.where(total > 0, total, np.inf), 0)
    spread = np.sqrt(total / np.maximum(moments.weight, 1e-9))
    reach = _NOISY_MARGIN * (high - low) + explained**8 * margin(high - low, spread)
    return np.stack([low - reach, high + reach])


def regressor_limits(moments: Moments) -> Floats:
    """`input_limits` for the regressors, from the root's moments."""
    spread = np.sqrt(np.diag(moments.scatter[0])[:-1] / moments.weight[0])
    return input_limits(moments.extremes[0, 0, :-1], moments.extremes[0, 1, :-1], spread)
