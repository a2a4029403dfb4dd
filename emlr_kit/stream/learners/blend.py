"""An ARX regression that corrects the slow filter by the other equations and the latest labels.

It is fitted by recursive least squares to what was known when each row was predicted. Fitted to
what is known when a late label arrives, it would trust the latest labels far too much.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.filters import Lesson
from emlr_kit.stream.learners.rls import add_scaled, dot, follow, project, shrink

# Its inputs. The first five are the differences of these from the slow filter's forecast.
BY_BATCH, BY_FAST, BY_LINE, LAST_LABEL, LEAF_LABELS = range(5)
# Then what the fast filter left of the last label, the slow one's mean residual, the label's last
# two changes, and from one season ago its change over the same rows and the row's residual.
FAST_RESIDUAL, MEAN_RESIDUAL, CHANGE, EARLIER_CHANGE, SEASON_CHANGE, SEASON_RESIDUAL = range(5, 11)
# Then how far each of the d features has moved since the last label, and the d + 2 shared terms.
MOVES = 11

# The variance of each weight before any label: for those above, and then, in squared batch
# errors, for a move of one standard deviation, a shared slope, and the level and loading.
VARIANCES = (0.01, 0.1, 0.03, 0.1, 0.01, 0.1, 0.1, 0.2, 0.1, 0.03, 0.03)
MOVE_VARIANCE, SLOPE_VARIANCE, LEVEL_VARIANCE = 0.025, 0.0075, 0.01
FIRST_FAST_WEIGHT = 0.25  # most plants drift, and rare labels would take long to show it
FADE = 2e-5  # for each label. How labels follow each other changes far more slowly than a plant
ERROR_RATE = 0.005  # the usual error looks back some 200 labels
MOST_MISS = 8.0  # of the usual error: one miss moves it by no more
LEAST_MISS = 0.5  # likewise: a lucky hit must not count without limit
_ROUNDING = 1e-9  # of the predicted variance, added so that the covariance stays positive


class Blend(NamedTuple):
    weights: Floats  # (n,), for n = MOVES + 2 d + 2
    covariance: Floats  # (n, n)
    error: Floats  # (1,): the running mean of its absolute errors
    prior: Floats  # (n,): the variances that the covariance relaxes toward


def start_blend(unit_variance: Floats, noise: float) -> Blend:
    moves, slopes = MOVE_VARIANCE * unit_variance, SLOPE_VARIANCE * unit_variance
    of_features = np.array([*moves, LEVEL_VARIANCE, *slopes, LEVEL_VARIANCE])
    prior = np.append(VARIANCES, noise**2 * of_features)
    weights = np.zeros(len(prior))
    weights[BY_FAST] = FIRST_FAST_WEIGHT
    return Blend(weights, np.diag(prior), np.array([noise]), prior)


@inline
def learn_blend(
    blend: Blend,
    inputs: Floats,
    slow_miss: float,
    weight: float,
    lesson: Lesson,
    labels: int,
    turn: float,
) -> None:
    """Learn from the inputs and the slow filter's error, as when the row was predicted."""
    innovation, gain = slow_miss - dot(blend.weights, inputs), lesson.gains[0]
    miss, rate = min(abs(innovation), MOST_MISS * blend.error[0]), max(ERROR_RATE, 1 / (labels + 1))
    blend.error[0] = usual = follow(blend.error[0], miss, turn * rate, lesson.least_error)
    # Weighting each row by one over its error makes this minimise absolute error.
    noise = usual * (max(abs(innovation), LEAST_MISS * usual) if lesson.robust else usual) / weight
    predicted = project(blend.covariance, inputs, gain) * (1 + _ROUNDING)
    add_scaled(blend.weights, innovation / (predicted + noise), gain)
    shrink(blend.covariance, gain, predicted + noise, turn * FADE)
    for i in range(len(blend.prior)):
        blend.covariance[i, i] += turn * FADE * blend.prior[i]
