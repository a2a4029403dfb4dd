"""The three sets of equations that `forgetting="auto"` keeps up to date.

The slow and the fast filter each have an equation in every leaf, and a correction that all leaves
share, so that a rarely visited leaf keeps up. The line is one equation with no tree, which helps
where the partition has stopped fitting.
"""

import math

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.vectors import add_scaled, dot
from emlr_kit.stream import state as at
from emlr_kit.stream.rls import follow, project, update
from emlr_kit.stream.state import State

# What covariances relax toward, for a level and for a slope per standard deviation, in noise
# variances. Both are indexed by filter.
LEAF_VARIANCE = ((0.0, 0.0), (4.0, 0.4), (3.0, 1.0))
SHARED_VARIANCE = ((1.0, 0.1), (0.1, 0.03), (1.0, 0.02))
LEAF_HEAD_START = 0.1  # rows in a history are seldom independent, so it knows less than it says
_LEAF_FADE = (0.0, 1e-6, 0.003)
_SHARED_FADE = (2e-6, 5e-5, 0.03)
_HUBER = 4.0  # residuals beyond this many of their mean count in proportion, not squared


@inline
def learn_filter(
    state: State, which: int, leaf: int, y: float, weight: float, fade: float
) -> float:
    """Update one filter from the row in scratch, and return the residual that is left.

    `fade` makes it forget that much faster than usual.
    """
    stream, scratch = state.stream[0], state.scratch
    local, shared = scratch[at.LOCAL], scratch[at.SHARED]
    correction, equation = state.shared_vectors[which], state.leaf_vectors[leaf, which]
    error = y - dot(correction, shared)
    doubt = project(state.shared_matrices[which], shared, scratch[at.SHARED_GAIN])
    if which != at.LINE:
        error -= dot(equation, local)
        doubt += project(state.leaf_matrices[leaf, which], local, scratch[at.LEAF_GAIN])
    if weight == 0:
        return error

    size = abs(error) / math.sqrt(1 + doubt)
    usual = follow(stream.filter_residual[which], size, 0.02, stream.least_error)
    stream.filter_residual[which] = usual
    noise = (max(1.0, size / (_HUBER * usual)) if stream.robust else 1.0) / weight
    variance = doubt + noise

    covariance, rate = state.shared_matrices[which], _SHARED_FADE[which] + fade
    update(correction, covariance, scratch[at.SHARED_GAIN], error, variance, rate)
    _widen(covariance, state.features, SHARED_VARIANCE[which], rate)
    if which != at.LINE:
        covariance, rate = state.leaf_matrices[leaf, which], _LEAF_FADE[which] + fade
        update(equation, covariance, scratch[at.LEAF_GAIN], error, variance, rate)
        _widen(covariance, state.features, LEAF_VARIANCE[which], rate)
        add_scaled(covariance, rate, state.leaf_matrices[leaf, at.BATCH])
    return error * noise / variance


@inline
def _widen(
    covariance: Floats, features: Floats, variances: tuple[float, float], rate: float
) -> None:
    covariance[0, 0] += rate * variances[0]
    for j in range(features.shape[1]):
        covariance[j + 1, j + 1] += rate * variances[1] * features[at.UNIT_VARIANCE, j]
