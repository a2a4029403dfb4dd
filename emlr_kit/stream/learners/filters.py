"""The filters that the adaptive learner keeps up to date.

Each has a correction that all leaves share, so that a rarely visited leaf keeps up, and may have an
equation in every leaf.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.contract import Terms
from emlr_kit.stream.learners.rls import correct, dot, follow, project

_HEAD_START = 0.1  # rows in a history are seldom independent, so it knows less than it says
_HUBER = 4.0  # residuals beyond this many of their mean count in proportion, not squared
_RESIDUAL_RATE = 0.02  # that mean looks back some 50 labels


class Prior(NamedTuple):
    """What a covariance relaxes toward, in noise variances, and how fast."""

    level: float
    slope: float  # for a slope of one per standard deviation
    fade: float  # the share of the way that it goes at each label


class Tuning(NamedTuple):
    shared: Prior
    leaf: Prior


SLOW = Tuning(shared=Prior(0.1, 0.03, 5e-5), leaf=Prior(4.0, 0.4, 1e-6))  # lasts
FAST = Tuning(shared=Prior(1.0, 0.02, 0.03), leaf=Prior(3.0, 1.0, 0.003))  # follows the hour
# One equation with no tree, which helps where the partition has stopped fitting.
LINE = Tuning(shared=Prior(1.0, 0.1, 2e-6), leaf=Prior(0.0, 0.0, 0.0))


class Filter(NamedTuple):
    shared: Floats  # (p,)
    shared_covariance: Floats  # (p, p)
    leaves: Floats  # (L, p), or (0, p) with no tree
    leaf_covariances: Floats  # (L, p, p), likewise
    residual: Floats  # (1,): the running mean of its standardised innovations


class Lesson(NamedTuple):
    """One label, as a filter is to take it."""

    y: float
    leaf: int
    weight: float  # zero only measures the innovation
    fade: float  # forget this much faster than usual
    robust: bool
    least_error: float


def start_filter(
    tuning: Tuning, equations: Floats, covariances: Floats, unit_variance: Floats, noise: float
) -> Filter:
    def diagonal(prior: Prior) -> Floats:
        return np.diag(np.append(prior.level, prior.slope * unit_variance))

    return Filter(
        shared=np.zeros(len(unit_variance) + 1),
        shared_covariance=diagonal(tuning.shared),
        leaves=equations.copy(),
        leaf_covariances=np.ascontiguousarray(covariances + _HEAD_START * diagonal(tuning.leaf)),
        residual=np.array([noise]),
    )


@inline
def predict_filter(own: Filter, terms: Terms, leaf: int) -> float:
    shared = dot(own.shared, terms.shared)
    return shared + dot(own.leaves[leaf], terms.local) if len(own.leaves) else shared


@inline
def learn_filter(
    own: Filter, tuning: Tuning, terms: Terms, lesson: Lesson, batch: Floats, gains: Floats
) -> float:
    """Update a filter, and return the residual that is left.

    `batch` is the leaf's covariance from the batch fit, and `gains` is room for two vectors.
    """
    leaf, has_tree = lesson.leaf, len(own.leaves) > 0
    innovation = lesson.y - predict_filter(own, terms, leaf)
    if lesson.weight == 0:
        return innovation
    predicted = project(own.shared_covariance, terms.shared, gains[0])
    if has_tree:
        predicted += project(own.leaf_covariances[leaf], terms.local, gains[1])

    size = abs(innovation) / math.sqrt(1 + predicted)
    own.residual[0] = follow(own.residual[0], size, _RESIDUAL_RATE, lesson.least_error)
    noise = (max(1.0, size / (_HUBER * own.residual[0])) if lesson.robust else 1.0) / lesson.weight
    variance = predicted + noise

    fade = tuning.shared.fade + lesson.fade
    correct(own.shared, own.shared_covariance, gains[0], innovation, variance, fade)
    _relax(own.shared_covariance, terms.unit_variance, tuning.shared, fade)
    if has_tree:
        covariance, fade = own.leaf_covariances[leaf], tuning.leaf.fade + lesson.fade
        correct(own.leaves[leaf], covariance, gains[1], innovation, variance, fade)
        _relax(covariance, terms.unit_variance, tuning.leaf, fade)
        for i in range(len(batch)):
            for j in range(len(batch)):
                covariance[i, j] += fade * batch[i, j]
    return innovation * noise / variance


@inline
def _relax(covariance: Floats, unit_variance: Floats, prior: Prior, fade: float) -> None:
    covariance[0, 0] += fade * prior.level
    for j in range(len(unit_variance)):
        covariance[j + 1, j + 1] += fade * prior.slope * unit_variance[j]
