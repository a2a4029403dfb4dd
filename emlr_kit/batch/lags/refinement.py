"""Delays and time constants to the least squared error, by variable projection."""

import numpy as np
from scipy.optimize import least_squares

from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.lags.regression import Regression
from emlr_kit.core.arrays import Floats

_SETTLED = 1e-3  # a step that gains less than this share of the error is the last
_MOST_TRIALS = 8


def refine(
    regression: Regression, terms: list[Term], others: list[Term], delays: bool = True
) -> list[Term]:
    """Move all of `terms` together, since one column's lag can stand in for another's.

    The `others` stay as they are, and come first in the result.
    """
    if not terms:
        return others
    lowest = np.array([[delays and _is_ambiguous(regression, term), 0.0] for term in terms]).ravel()
    start = np.array([[term.delay, term.inertia] for term in terms], dtype=np.float64)
    scale = (1 + start[:, 1:] + start / 2).ravel()  # a slow lag changes little in one row
    free = np.tile([delays, True], len(terms))

    def moved(numbers: Floats) -> list[Term]:
        pairs = start.flatten()
        pairs[free] = numbers
        return [
            term._replace(delay=delay, inertia=inertia)
            for term, (delay, inertia) in zip(terms, pairs.reshape(-1, 2).tolist(), strict=True)
        ]

    # An inertia may pass the limit, so that the search can tell which terms only follow drift.
    highest = np.tile([1.0, 2.0], len(terms)) * regression.history.longest
    result = least_squares(
        lambda numbers: regression.solve(moved(numbers) + others)[1],
        np.clip(start.ravel(), lowest, highest)[free],
        lambda numbers: regression.jacobian(moved(numbers) + others, len(terms))[free].T,
        bounds=(lowest[free], highest[free]),
        x_scale=scale[free],
        ftol=_SETTLED,
        max_nfev=_MOST_TRIALS,
    )
    return others + moved(result.x)


def _is_ambiguous(regression: Regression, term: Term) -> bool:
    """Beside its unlagged column, a straight term does the same with any delay up to one."""
    return not term.curved and regression.baseline.has(term.source)
