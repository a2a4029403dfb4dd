"""Telling a history's regimes from its slow noise, so that the rows held out suit the table.

A tree can follow slow noise through slow inputs, but the errors of neighbouring rows predict it
better. So each subtree is scored as a regression with autoregressive errors, by the Bayesian
information criterion. The leaves of the best one are regimes, and what it leaves is noise.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_toeplitz

from emlr_kit.batch.rows.order import correlation_time
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.folds import Fold
from emlr_kit.batch.selection.pruning import ROUNDING_GAIN
from emlr_kit.batch.selection.tuning import Recipe
from emlr_kit.core.arrays import Floats
from emlr_kit.core.evaluation import Equations, predict, route
from emlr_kit.core.model import no_limits

_PENALTY_FACTORS = math.inf, 64.0, 8.0, 1.0  # of the criterion's own, for the subtrees
_STRENGTH = 1.0  # little shrinkage, so that a regime's equation is its own
_MOST_ORDER = 30  # of the autoregression: a day of hourly rows, or a farm's interleaved units
_ROWS_FOR_A_LAG = 10
_TINY = 1e-290  # so that the errors of a constant target have a logarithm
# Regimes are beyond doubt if they leave nearly independent errors: ones that forget within so many
# rows, and of which earlier errors predict under this share.
_SHORT_MEMORY, _LITTLE_PREDICTED = 10.0, 0.5
_DECISIVE = 0.1  # They also are if they leave under this share of a line's squared error.
_SHORT_STRETCH = 5.0  # correlation times, so that its neighbours tell little of a stretch


class Regimes(NamedTuple):
    """The leaves of the best subtree, and what its errors are like."""

    n_leaves: int
    unexplained: float  # the share of a line's squared error that the regimes leave
    predictable: float  # the share of that which the errors of earlier rows predict
    correlation_time: float  # so many of the errors say as much as one independent error
    errors: Floats  # on the sample's rows

    @property
    def leave_independent_errors(self) -> bool:
        is_brief = self.correlation_time < _SHORT_MEMORY and self.predictable < _LITTLE_PREDICTED
        return self.n_leaves > 1 and is_brief

    @property
    def longest_stretch(self) -> float:
        """The rows to hold out together. A long stretch could hold the whole of a regime."""
        if self.leave_independent_errors or self.unexplained < _DECISIVE:
            return _SHORT_STRETCH * max(self.correlation_time, _SHORT_MEMORY)
        return math.inf


class _Subtree(NamedTuple):
    criterion: float
    n_leaves: int
    errors: Floats
    variance: float
    innovation_variance: float


def split_penalty(sample: Sample) -> float:
    """What the criterion charges for a split, in noise variances: a cut and one more equation.

    It has the usual correction for a table with few rows beyond the numbers that would be fitted.
    """
    n, numbers = len(sample.y), sample.n_regressors + 2
    return numbers * math.log(n) * n / max(n - 2 * numbers, 1)


def find_regimes(sample: Sample, whole: Fold) -> Regimes:
    """`whole` was grown on all of the sample's rows."""
    n, in_order = len(sample.y), sample.as_given
    active, penalty = np.ones(sample.n_regressors, dtype=bool), split_penalty(sample)
    floor = ROUNDING_GAIN * whole.moments.target_variance + _TINY
    subtrees: dict[int, _Subtree] = {}  # by their number of leaves
    for factor in _PENALTY_FACTORS:
        tree, nodes, fitted = Recipe(_STRENGTH, factor * penalty, active).apply(whole)
        if tree.n_leaves in subtrees:
            continue
        at, leaves = nodes[tree.leaf_nodes], route(tree, sample.rows)
        limits = whole.input_limits, no_limits(len(at))
        mean = whole.shrinker(active).mean[at]
        equations = Equations.of(fitted.level[at], mean, fitted.slopes[at], *limits)
        errors = sample.y - predict(equations, sample.rows, leaves)
        covariances = autocovariances(errors[in_order], min(_MOST_ORDER, n // _ROWS_FOR_A_LAG))
        covariances[0] += floor
        left = innovation_variance(covariances)
        criterion = n * math.log(left) + penalty * tree.n_leaves
        subtrees[tree.n_leaves] = _Subtree(criterion, tree.n_leaves, errors, covariances[0], left)
    best = min(subtrees.values(), key=lambda subtree: subtree.criterion)
    return Regimes(
        n_leaves=best.n_leaves,
        unexplained=best.variance / subtrees[1].variance,
        predictable=1 - best.innovation_variance / best.variance,
        correlation_time=correlation_time(best.errors[in_order]),
        errors=best.errors,
    )


def autocovariances(errors: Floats, order: int) -> Floats:
    """At each lag from zero to `order`."""
    n, centred = len(errors), errors - errors.mean()
    return np.array([centred[: n - lag] @ centred[lag:] / n for lag in range(order + 1)])


def innovation_variance(covariances: Floats) -> float:
    """The variance that an autoregression leaves, by the Yule–Walker equations."""
    if len(covariances) == 1:
        return float(covariances[0])
    correlations = covariances / covariances[0]
    weights = solve_toeplitz(correlations[:-1], correlations[1:], check_finite=False)
    return float(covariances[0] * max(1 - weights @ correlations[1:], ROUNDING_GAIN))
