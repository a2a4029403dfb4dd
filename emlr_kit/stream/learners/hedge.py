"""Discounted Hedge: exponential weights for rival forecasts, by how far each has lately missed."""

import math
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.rls import MOST_ERROR

BATCH, SLOW, FAST, ARX, RIVALS = range(5)

LEARNING_RATE = 2.0  # the regret for one independent error that is too large by the usual error
MEMORY = 5.0  # regrets look back this many independent errors
MOST_EVIDENCE = 0.125  # of an independent error, for one label: close rivals do best mixed
MOST_REGRET = 50.0  # a weight too small to matter, from which a rival can still soon come back

# The weights sum to one, and the best rival's regret is zero.
HEDGE = np.dtype([(name, "f8", RIVALS) for name in ("priors", "regrets", "weights")], align=True)


@inline
def evidence(gap: float, horizon: float) -> float:
    """What share of an independent error a label is, if errors are alike for `horizon` rows."""
    return min(gap / horizon, MOST_EVIDENCE)


@inline
def update(
    hedge: Any, rivals: int, forecasts: Floats, y: float, usual: float, share: float
) -> None:
    """Reweigh the first `rivals` by their forecasts of y, which is `share` of an independent error.

    `usual` is the usual size of an absolute error.
    """
    best = lowest = math.inf
    for k in range(rivals):
        best = min(best, abs(y - forecasts[k]))
    for k in range(rivals):
        excess = min((abs(y - forecasts[k]) - best) / usual, MOST_ERROR)
        hedge.regrets[k] += share * (LEARNING_RATE * excess - hedge.regrets[k] / MEMORY)
        lowest = min(lowest, hedge.regrets[k])
    total = 0.0
    for k in range(rivals):
        hedge.regrets[k] = min(hedge.regrets[k] - lowest, MOST_REGRET)
        hedge.weights[k] = hedge.priors[k] * (
            math.exp(-hedge.regrets[k]) if hedge.regrets[k] else 1.0
        )
        total += hedge.weights[k]
    for k in range(rivals):
        hedge.weights[k] /= total
