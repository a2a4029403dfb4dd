"""Adaptive conformal intervals: they settle at the coverage asked for, missing equally each side.

The *fresh* set is sized on forecasts as they were made, and the *lasting* set on an old copy of the
lasting equations. A row's interval moves from the first to the second as the latest label ages.

`bias` is `pace.sampling_bias`. Labels that are no fair sample cannot show that a leaf's error has
fallen below the batch model's.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import noise_of
from emlr_kit.stream.learners.rls import MOST_ERROR, SLOW_RATE, follow

PREDICTION, LOWER, UPPER, ANSWER_SIZE = range(4)  # what the user is told of a row
FRESH, LASTING, LATELY = range(3)  # the two sets; and the old copy's error over the last few labels
BELOW, ABOVE = range(2)

FIRST_WIDTH = 2.0  # in mean absolute errors, if the batch fit measured none: 90% of normal noise
WIDTH_STEP = 0.05  # a miss widens its side by about this share
ERROR_RATE = 0.02  # the mean errors look back some 50 labels
MOST_RATIO = 100.0  # widths stay within this factor of one, so that no spell takes long to undo
MOST_LEAF_RATIO = 1e3  # likewise a leaf's error, over the whole stream's
# With more labels than this on their way, steps are smaller, or they would overshoot before any of
# them showed.
WAITING_LABELS = 5.0
LASTING_ROWS = 25.0  # an old copy's errors come in runs, so this many rows count as one label
CHANGED = 3.0  # times its usual error: the old copy is of a plant that has since changed

SCHEMA = {name: Field(name, "positive") for name in ("widths", "errors", "relative_errors")}


class Intervals(NamedTuple):
    widths: Floats  # (2, 2): by set and side, how far it reaches, in its mean errors
    errors: Floats  # (3,): running means of absolute errors
    relative_errors: Floats  # (L,): each leaf's error, over the whole stream's
    batch_errors: Floats  # (L,)
    coverage: float
    least_error: float


def start(model: Model, coverage: float) -> Intervals:
    noise, widths = noise_of(model), _widths(model.error_quantiles, coverage)
    return Intervals(
        widths=np.tile(np.where(widths > 0, widths, FIRST_WIDTH), (2, 1)),
        errors=np.full(3, noise.overall),
        relative_errors=noise.leaves / noise.overall,
        batch_errors=noise.leaves,
        coverage=float(coverage),
        least_error=noise.least,
    )


def describe(
    intervals: Intervals, batch: Model, staleness: float, bias: float
) -> tuple[Floats, Floats]:
    """A snapshot's `noise` and `error_quantiles`."""
    usual = _between(intervals.errors[FRESH], intervals.errors[LASTING], staleness)
    noise = np.maximum(usual * intervals.relative_errors, bias * intervals.batch_errors)
    found = np.array(reaches(intervals, 0, staleness, bias)) / noise[0]
    # The batch quantiles keep their shape, and pass through the widths that the stream has found.
    measured = _widths(batch.error_quantiles, intervals.coverage) > 0
    shapes = np.where(measured[:, None], batch.error_quantiles, COVERAGES)
    return noise, shapes * (found / _widths(shapes, intervals.coverage))[:, None]


def _widths(quantiles: Floats, coverage: float) -> Floats:
    return np.array([np.interp(coverage, COVERAGES, side) for side in quantiles])


@inline
def has_changed(intervals: Intervals) -> bool:
    return intervals.errors[LATELY] > CHANGED * intervals.errors[LASTING]  # type: ignore[no-any-return]


@inline
def reaches(intervals: Intervals, leaf: int, staleness: float, bias: float) -> tuple[float, float]:
    """How far a sound row's interval reaches below and above its prediction."""
    widths, errors = intervals.widths, intervals.errors
    usual = _between(errors[FRESH], errors[LASTING], staleness)
    relative = max(intervals.relative_errors[leaf], bias * intervals.batch_errors[leaf] / usual)
    fresh, lasting = relative * errors[FRESH], relative * errors[LASTING]
    return (
        _between(fresh * widths[FRESH, BELOW], lasting * widths[LASTING, BELOW], staleness),
        _between(fresh * widths[FRESH, ABOVE], lasting * widths[LASTING, ABOVE], staleness),
    )


@inline
def _between(fresh: float, lasting: float, staleness: float) -> float:
    """Staleness adds variance. It never takes any away."""
    if staleness == 0 or lasting <= fresh:
        return fresh
    return lasting * math.sqrt(staleness + (1 - staleness) * (fresh / lasting) ** 2)


@inline
def score(
    intervals: Intervals,
    leaf: int,
    answer: Floats,
    y: float,
    freshness: float,
    waiting: float,
    bias: float,
) -> None:
    """Learn from an answer, so far as it was fresh. `waiting` labels are usually on their way."""
    share = freshness * min(WAITING_LABELS / waiting, 1.0)
    error = abs(y - answer[PREDICTION])
    relative, usual = intervals.relative_errors[leaf], intervals.errors[FRESH]
    _adjust(intervals, FRESH, BELOW, y < answer[LOWER], share * (1 - bias))
    _adjust(intervals, FRESH, ABOVE, y > answer[UPPER], share * (1 - bias))
    _follow_error(intervals, FRESH, error / relative, share)
    observed = min(error / usual, MOST_ERROR * relative)
    relative = follow(relative, observed, share * SLOW_RATE, 1 / MOST_LEAF_RATIO)
    intervals.relative_errors[leaf] = min(relative, MOST_LEAF_RATIO)


@inline
def score_copy(intervals: Intervals, leaf: int, error: float, gap: float, delay: float) -> None:
    """Learn from the old copy's error. Its mean looks back at least as far as the delay."""
    share = min(gap / max(LASTING_ROWS, ERROR_RATE * delay), 1.0)
    error /= intervals.relative_errors[leaf]
    size = error / intervals.errors[LASTING]
    _adjust(intervals, LASTING, BELOW, -size > intervals.widths[LASTING, BELOW], share)
    _adjust(intervals, LASTING, ABOVE, size > intervals.widths[LASTING, ABOVE], share)
    _follow_error(intervals, LASTING, abs(error), share)
    _follow_error(intervals, LATELY, abs(error), 1.0)


@inline
def _adjust(intervals: Intervals, which: int, side: int, missed: bool, share: float) -> None:
    """Widen a side after a miss, and narrow it after a hit."""
    allowed = (1 - intervals.coverage) / 2
    width = intervals.widths[which, side] * (1 + share * WIDTH_STEP * (missed - allowed))
    intervals.widths[which, side] = clamp(width, 1 / MOST_RATIO, MOST_RATIO)


@inline
def _follow_error(intervals: Intervals, which: int, error: float, share: float) -> None:
    usual = intervals.errors[which]
    error = min(error, MOST_ERROR * usual)  # wild labels are scored too
    intervals.errors[which] = follow(usual, error, share * ERROR_RATE, intervals.least_error)
