"""The Kalman filters that the adaptive learner keeps up to date.

Each has a correction that all leaves share, so that a rarely visited leaf keeps up, and may have an
equation in every leaf. The shared terms are [1, loading, x - the centre of all the data], where a
leaf's loading is its batch error over the whole model's: a disturbance mostly shows more where the
errors were larger.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.contract import PacedLabel
from emlr_kit.stream.learners.rls import add_scaled, copy_rows, dot, follow, project, shrink

RESIDUAL_RATE = 0.02  # the usual size of an innovation looks back some 50 labels
STEP_SLOPES = 0.01  # of a step's square: a plant that steps has often changed its gains too
LEVEL, LOADING, SLOPES = range(3)  # where each starts among the shared terms
MOST_FADE = 0.9  # at one label, however many rows lie between labels


class Prior(NamedTuple):
    """What a covariance relaxes toward, in noise variances, and how fast."""

    level: float
    slope: float  # for a slope of one per standard deviation
    loading: float
    fade: float  # the share of the way that it goes for each row of the stream


class Tuning(NamedTuple):
    shared: Prior
    leaf: Prior
    head_start: float  # the share of `leaf` that a leaf's covariance starts with
    history: float  # and the multiple of its batch covariance, since rows are seldom independent
    huber: float  # innovations beyond this many of their mean count in proportion, not squared


# The slow filter remembers some 50,000 rows, and leaves the history to the batch equations. The
# fast one's level follows the last few labels.
SLOW = Tuning(Prior(0.5, 0.1, 0.1, 2e-5), Prior(1.0, 0.1, 0.0, 2e-5), 1.0, 200.0, huber=1.0)
FAST = Tuning(Prior(1.0, 0.025, 3.0, 0.02), Prior(3.0, 0.3, 0.0, 1e-3), 0.1, 15.0, huber=1.5)
# One equation with no tree, which helps where the partition has stopped fitting.
LINE = Tuning(Prior(0.1, 0.03, 0.0, 2e-5), Prior(0.0, 0.0, 0.0, 0.0), 0.0, 0.0, huber=1.0)


class Filter(NamedTuple):
    """With p = d + 1. A filter with no tree has zero for L."""

    shared: Floats  # (p + 1,)
    shared_covariance: Floats  # (p + 1, p + 1)
    leaves: Floats  # (L, p)
    leaf_covariances: Floats  # (L, p, p)
    residual: Floats  # (1,): the running mean of its standardised innovations
    copied_shared: Floats  # as they were some hundreds of rows ago
    copied_leaves: Floats


class Lesson(NamedTuple):
    """A label's row, as every filter takes it."""

    local: Floats
    shared: Floats
    unit_variance: Floats
    gains: Floats  # room for two vectors
    labels: int  # how many have been learned, with this one
    robust: bool
    least_error: float


def start_filter(
    tuning: Tuning, equations: Floats, covariances: Floats, unit_variance: Floats, noise: float
) -> Filter:
    """`equations` and `covariances` are the batch fit's, for each leaf."""
    shared, leaf = tuning.shared, tuning.leaf
    variances = np.array([shared.level, shared.loading, *shared.slope * unit_variance])
    prior = tuning.head_start * np.diag([leaf.level, *leaf.slope * unit_variance])
    return Filter(
        shared=np.zeros(len(variances)),
        shared_covariance=np.diag(variances),
        leaves=equations.copy(),
        leaf_covariances=np.ascontiguousarray(tuning.history * covariances + prior),
        residual=np.array([noise]),
        copied_shared=np.zeros(len(variances)),
        copied_leaves=equations.copy(),
    )


@inline
def predict_filter(own: Filter, leaf: int, local: Floats, shared: Floats) -> float:
    correction = dot(own.shared, shared)
    return correction + dot(own.leaves[leaf], local) if len(own.leaves) else correction


@inline
def predict_by_copy(own: Filter, leaf: int, local: Floats, shared: Floats) -> float:
    correction = dot(own.copied_shared, shared)
    return correction + dot(own.copied_leaves[leaf], local) if len(own.leaves) else correction


@inline
def renew_copy(own: Filter) -> None:
    for j in range(len(own.shared)):
        own.copied_shared[j] = own.shared[j]
    copy_rows(own.leaves, own.copied_leaves)


@inline
def allow_step(own: Filter, step: float, unit_variance: Floats) -> None:
    """Let the correction that all leaves share take a step of so many usual errors at once."""
    own.shared_covariance[LEVEL, LEVEL] += step**2
    for j in range(len(unit_variance)):
        own.shared_covariance[SLOPES + j, SLOPES + j] += STEP_SLOPES * step**2 * unit_variance[j]


@inline
def learn_filter(
    own: Filter, tuning: Tuning, lesson: Lesson, label: PacedLabel, innovation: float, turn: float
) -> float:
    """Update a filter, and return the residual that is left. `turn` is as in `PacedLabel`."""
    leaf, has_tree, p, q = label.leaf, len(own.leaves) > 0, len(lesson.local), len(own.shared)
    shared_gain, leaf_gain = lesson.gains[0], lesson.gains[1]
    predicted = project(own.shared_covariance, lesson.shared, shared_gain, q)
    if has_tree:
        predicted += project(own.leaf_covariances[leaf], lesson.local, leaf_gain, p)

    miss = abs(innovation) / math.sqrt(1 + predicted)
    own.residual[0] = follow(own.residual[0], miss, RESIDUAL_RATE, lesson.least_error)
    noise = max(1.0, miss / (tuning.huber * own.residual[0])) if lesson.robust else 1.0
    noise /= label.weight
    variance = predicted + noise

    add_scaled(own.shared, innovation / variance, shared_gain)
    fade = min(turn * label.gap * tuning.shared.fade, MOST_FADE)
    shrink(own.shared_covariance, shared_gain, variance, fade, q)
    _relax(own.shared_covariance, SLOPES, lesson.unit_variance, tuning.shared, fade)
    own.shared_covariance[LOADING, LOADING] += fade * tuning.shared.loading
    if has_tree:
        fade = min(turn * label.gap * tuning.leaf.fade, MOST_FADE)
        add_scaled(own.leaves[leaf], innovation / variance, leaf_gain)
        shrink(own.leaf_covariances[leaf], leaf_gain, variance, fade, p)
        _relax(own.leaf_covariances[leaf], 1, lesson.unit_variance, tuning.leaf, fade)
    return innovation * noise / variance


@inline
def _relax(
    covariance: Floats, first: int, unit_variance: Floats, prior: Prior, fade: float
) -> None:
    """`first` is where the slopes start."""
    covariance[LEVEL, LEVEL] += fade * prior.level
    for j in range(first, len(covariance)):
        # An input that has only now begun to vary gets its whole prior at once.
        share = fade if covariance[j, j] else 1.0
        covariance[j, j] += share * prior.slope * unit_variance[j - first]
