"""Learning how much to believe each filter and the latest labels.

The weights are fitted by recursive least squares to what was known when each row was predicted.
Fitted to what is known when a late label arrives, they would trust the fast filter far too much.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.stream.frozen import Noise
from emlr_kit.stream.learners.contract import Label
from emlr_kit.stream.learners.rls import correct, dot, follow, project

# The blend adds weighted inputs to the slow prediction. The first five are the differences from it
# of these. The rest are the same for every row: each filter's last residual, the label's last
# change, and three running means of the slow filter's residuals.
BATCH_INPUT, FAST_INPUT, LINE_INPUT, LEAF_LABEL, LAST_LABEL = range(5)
RESIDUALS, LABEL_CHANGE, MEAN_RESIDUALS, INPUTS = 5, 8, 9, 12
BASE = INPUTS  # a forecast's record is those inputs, then the slow prediction

STUCK_ROWS = 20  # more rows than this with the same inputs teach the lasting equations nothing
_LONG_STUCK_ROWS = 200  # and more than this teach the blend nothing, unless it is surprised
_VARIANCE = 0.03  # of each weight, before any label
_FADE, _SURPRISED_FADE = 1e-5, 0.005
_SURPRISE = 5.0  # recent errors this many times the usual mean that the weights are out of date
_RECENT_RATE, _FILTER_RATE, _USUAL_RATE = 0.1, 0.01, 0.003  # of the running errors
_LEAST_SCALE = 0.2  # of the usual error: a spell of tiny errors must not make the weights certain
_LEAST_MISS = 0.3  # of the scale: a lucky hit must not count without limit
_MOST_MISS = 8.0  # of the usual error: one miss moves it by no more

_ERRORS = np.dtype([(name, "f8") for name in ("recent", "usual", "slow", "fast")])


class Blend(NamedTuple):
    weights: Floats  # (INPUTS,)
    covariance: Floats  # (INPUTS, INPUTS)
    errors: Records  # (1,): running means of absolute errors, as the forecasts were made


def start_blend(noise: Noise) -> Blend:
    errors = np.full(1, noise.overall).astype(_ERRORS)
    return Blend(np.zeros(INPUTS), _VARIANCE * np.eye(INPUTS), errors)


@inline
def learn_blend(
    blend: Blend, made: Floats, label: Label, robust: bool, least: float, gain: Floats
) -> None:
    errors, slow_miss = blend.errors[0], label.y - made[BASE]
    innovation = slow_miss - dot(blend.weights, made)
    errors.recent = follow(errors.recent, abs(innovation), _RECENT_RATE, least)
    scale = max(errors.recent, _LEAST_SCALE * errors.usual)
    surprise = min(max(errors.recent / errors.usual - _SURPRISE, 0.0), 1.0)
    if label.repeats > _LONG_STUCK_ROWS and surprise == 0:
        return
    if label.repeats <= STUCK_ROWS:
        capped = min(abs(innovation), _MOST_MISS * errors.usual)
        errors.usual = follow(errors.usual, capped, _USUAL_RATE, least)
    errors.slow = follow(errors.slow, abs(slow_miss), _FILTER_RATE, least)
    errors.fast = follow(errors.fast, abs(slow_miss - made[FAST_INPUT]), _FILTER_RATE, least)

    # Weighting each row by one over its error makes this minimise absolute error.
    noise = scale * (max(abs(innovation), _LEAST_MISS * scale) if robust else scale) / label.weight
    variance = project(blend.covariance, made, gain) + noise
    fade = _FADE + _SURPRISED_FADE * surprise
    correct(blend.weights, blend.covariance, gain, innovation, variance, fade)
    for i in range(INPUTS):
        blend.covariance[i, i] += fade * _VARIANCE
        blend.weights[i] *= 1 - fade
