"""An ARX regression that corrects the slow filter by the other equations and the latest labels.

It is fitted by recursive least squares to what was known when each row was predicted. Fitted to
what is known when a late label arrives, it would trust the latest labels far too much.

How labels follow each other also differs between leaves, and between a target that stands still,
moves as usual, or has just jumped. So each of those *settings* adds weights of its own for the
first few inputs.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.contract import PacedLabel
from emlr_kit.stream.learners.filters import Lesson
from emlr_kit.stream.learners.rls import add_scaled, dot, follow, project, shrink

# Its inputs. The batch error; the fast forecast and the last label, less the slow forecast; what
# the fast filter left of that label; and the label's last two changes.
UNIT, BY_FAST, LAST_LABEL, FAST_RESIDUAL, CHANGE, EARLIER_CHANGE, LOCAL = range(7)
# Then three more differences from the slow forecast, and from one season ago the label's change
# over the same rows and the row's residual.
BY_BATCH, BY_LINE, LEAF_LABELS, SEASON_CHANGE, SEASON_RESIDUAL, MOVES = range(LOCAL, LOCAL + 6)
# Then how far each of the d features has moved since the last label, and the d + 2 shared terms.

# The variance of each weight before any label: for those above, and then, in squared batch
# errors, for a move of one standard deviation, a shared slope, and the level and loading.
VARIANCES = (0.01, 0.03, 0.3, 0.1, 0.07, 0.03, 0.02, 0.1, 0.01, 0.03, 0.03)
MOVE_VARIANCE, SLOPE_VARIANCE, LEVEL_VARIANCE = 0.025, 0.0025, 0.01
LOCAL_SHARE = 0.04  # of those, for a setting's own weights: it takes many labels to differ
FIRST_FAST_WEIGHT = 0.25  # most plants drift, and rare labels would take long to show it
# For each label. How labels follow each other changes far more slowly than a plant does.
FADE, LOCAL_FADE = 7e-6, 1e-4
ERROR_RATE = 0.005  # the usual error looks back some 200 labels
MOST_MISS = 8.0  # of the usual error: one miss moves it by no more
LEAST_MISS = 0.5  # likewise: a lucky hit must not count without limit
_ROUNDING = 1e-9  # of the predicted variance, added so that the covariance stays positive
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-140, 1e140  # beyond these an update could overflow

STILL, MOVING, JUMPING, MOTIONS = range(4)
STILL_BELOW, JUMPING_ABOVE = 0.05, 2.0  # times the label's usual change
CHANGE_RATE = 0.01  # which looks back some 100 labels


class Blend(NamedTuple):
    weights: Floats  # (n,), for n = MOVES + 2 d + 2
    covariance: Floats  # (n, n)
    local_weights: Floats  # (MOTIONS + L, LOCAL): for each motion, and then for each leaf
    local_covariances: Floats  # (MOTIONS + L, LOCAL, LOCAL)
    error: Floats  # (1,): the running mean of its absolute errors
    usual_change: Floats  # (1,): and of the label's absolute changes
    prior: Floats  # (n,): the variances that the covariance relaxes toward
    local_gains: Floats  # room for two vectors


def start_blend(n_leaves: int, unit_variance: Floats, noise: float) -> Blend:
    moves, slopes = MOVE_VARIANCE * unit_variance, SLOPE_VARIANCE * unit_variance
    of_features = np.array([*moves, LEVEL_VARIANCE, LEVEL_VARIANCE, *slopes])
    with np.errstate(over="ignore"):
        prior = np.append(VARIANCES, np.minimum(noise**2 * of_features, _MOST_VARIANCE))
    weights, settings = np.zeros(len(prior)), MOTIONS + n_leaves
    weights[BY_FAST] = FIRST_FAST_WEIGHT
    return Blend(
        weights=weights,
        covariance=np.diag(prior),
        local_weights=np.zeros((settings, LOCAL)),
        local_covariances=np.tile(np.diag(LOCAL_SHARE * prior[:LOCAL]), (settings, 1, 1)),
        error=np.array([noise]),
        usual_change=np.array([noise]),
        prior=prior,
        local_gains=np.zeros((2, LOCAL)),
    )


@inline
def note_change(blend: Blend, change: float, least: float) -> None:
    blend.usual_change[0] = follow(blend.usual_change[0], abs(change), CHANGE_RATE, least)


@inline
def motion_of(blend: Blend, change: float) -> int:
    size = abs(change) / blend.usual_change[0]
    return STILL if size < STILL_BELOW else JUMPING if size > JUMPING_ABOVE else MOVING


@inline
def local_weight(blend: Blend, motion: int, leaf: int, at: int) -> float:
    return blend.local_weights[motion, at] + blend.local_weights[MOTIONS + leaf, at]  # type: ignore[no-any-return]


@inline
def predict_blend(blend: Blend, motion: int, leaf: int, inputs: Floats) -> float:
    """What it adds to the slow filter's forecast."""
    total = dot(blend.weights, inputs)
    for at in range(LOCAL):
        total += local_weight(blend, motion, leaf, at) * inputs[at]
    return total


@inline
def learn_blend(
    blend: Blend, inputs: Floats, slow_miss: float, weight: float, lesson: Lesson, label: PacedLabel
) -> None:
    """Learn from the inputs and the slow filter's error, as when the row was predicted."""
    motion = motion_of(blend, inputs[CHANGE])
    innovation = slow_miss - predict_blend(blend, motion, label.leaf, inputs)
    miss = min(abs(innovation), MOST_MISS * blend.error[0])
    rate = max(ERROR_RATE, 1 / (lesson.labels + 1))
    blend.error[0] = usual = follow(blend.error[0], miss, rate, lesson.least_error)
    # Weighting each row by one over its error makes this minimise absolute error.
    noise = usual * (max(abs(innovation), LEAST_MISS * usual) if lesson.robust else usual) / weight

    gain, size, settings = lesson.gains[0], len(blend.prior), (motion, MOTIONS + label.leaf)
    predicted = project(blend.covariance, inputs, gain, size) if label.turn else 0.0
    for k, setting in enumerate(settings):
        predicted += project(blend.local_covariances[setting], inputs, blend.local_gains[k], LOCAL)
    variance = predicted * (1 + _ROUNDING) + noise
    if not _LEAST_VARIANCE < variance < _MOST_VARIANCE:
        return
    for k, setting in enumerate(settings):
        covariance = blend.local_covariances[setting]
        add_scaled(blend.local_weights[setting], innovation / variance, blend.local_gains[k])
        shrink(covariance, blend.local_gains[k], variance, LOCAL_FADE, LOCAL)
        for i in range(LOCAL):
            covariance[i, i] += LOCAL_FADE * LOCAL_SHARE * blend.prior[i]
    if label.turn:
        add_scaled(blend.weights, innovation / variance, gain)
        shrink(blend.covariance, gain, variance, label.turn * FADE, size)
        for i in range(size):
            blend.covariance[i, i] += label.turn * FADE * blend.prior[i]
