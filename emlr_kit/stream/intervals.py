"""Prediction intervals that settle at the coverage asked for, with half the misses on each side.

One set is sized on forecasts as they were made with fresh labels, and one on an old copy of the
lasting equations. A row's interval moves from the first to the second as the latest label ages.

`fairness` is as in `pace`. Labels that are no fair sample cannot show that a leaf's error has
fallen below the batch model's.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.intervals import COVERAGES, normal_quantile
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import noise_of
from emlr_kit.stream.learners.contract import PacedLabel
from emlr_kit.stream.learners.rls import follow

PREDICTION, LOWER, UPPER = range(3)
FRESH, LASTING, LATELY = range(3)  # the two sets; and the old copy's error over the last few labels
BELOW, ABOVE = range(2)

FIRST_WIDTH = 2.0  # in mean absolute errors, if the batch fit measured none: 90% of normal noise
WIDTH_STEP = 0.05  # a miss widens its side by about this share
NARROWEST, WIDEST = 1e-2, 1e2  # so that no spell of hits or misses takes long to undo
ERROR_RATE, LEAF_RATE = 0.02, 0.005  # the noise moves faster than the differences between leaves
LEAST_RELATIVE, MOST_RELATIVE = 1e-3, 1e3
MOST = 8.0  # one error counts as at most this many of its mean, since wild labels are scored too
# With more labels than this on their way, steps are smaller, or they would overshoot before any of
# them showed.
WAITING_LABELS = 12.0
LASTING_ROWS = 25.0  # an old copy's errors come in runs, so this many rows count as one label
CHANGED = 3.0  # times its usual error: the old copy is of a plant that has since changed

SCHEMA = {name: Field(name, "positive") for name in ("widths", "errors", "relative_errors")}


class Intervals(NamedTuple):
    widths: Floats  # (2, 2): by set and side, how far it reaches, in its errors
    errors: Floats  # (3,): running means of absolute errors
    relative_errors: Floats  # (L,): each leaf's error, over the whole stream's
    batch_errors: Floats  # (L,)
    coverage: float
    normal: float  # how many standard deviations hold that share of a normal distribution
    least_error: float


def start(model: Model, coverage: float) -> Intervals:
    noise, widths = noise_of(model), _widths(model.error_quantiles, coverage)
    return Intervals(
        widths=np.tile(np.where(widths > 0, widths, FIRST_WIDTH), (2, 1)),
        errors=np.full(3, noise.overall),
        relative_errors=noise.leaves / noise.overall,
        batch_errors=noise.leaves,
        coverage=float(coverage),
        normal=normal_quantile(coverage),
        least_error=noise.least,
    )


def describe(
    intervals: Intervals, batch: Model, staleness: float, fairness: float
) -> tuple[Floats, Floats]:
    """A snapshot's `noise` and `error_quantiles`."""
    usual = _between(intervals.errors[FRESH], intervals.errors[LASTING], staleness)
    noise = np.maximum(usual * intervals.relative_errors, (1 - fairness) * intervals.batch_errors)
    found = np.array(reaches(intervals, 0, staleness, fairness)) / noise[0]
    # The batch quantiles keep their shape, and pass through the widths that the stream has found.
    measured = _widths(batch.error_quantiles, intervals.coverage) > 0
    shapes = np.where(measured[:, None], batch.error_quantiles, COVERAGES)
    return noise, shapes * (found / _widths(shapes, intervals.coverage))[:, None]


def _widths(quantiles: Floats, coverage: float) -> Floats:
    return np.array([np.interp(coverage, COVERAGES, side) for side in quantiles])


@inline
def error_ratio(intervals: Intervals) -> float:
    """The error with no updates, over that with fresh labels."""
    return intervals.errors[LASTING] / intervals.errors[FRESH]  # type: ignore[no-any-return]


@inline
def has_changed(intervals: Intervals) -> bool:
    return intervals.errors[LATELY] > CHANGED * intervals.errors[LASTING]  # type: ignore[no-any-return]


@inline
def reaches(
    intervals: Intervals, leaf: int, staleness: float, fairness: float
) -> tuple[float, float]:
    """How far a sound row's interval reaches below and above its prediction."""
    usual = _between(intervals.errors[FRESH], intervals.errors[LASTING], staleness)
    least = (1 - fairness) * intervals.batch_errors[leaf] / usual
    widths, relative = intervals.widths, max(intervals.relative_errors[leaf], least)
    fresh, lasting = relative * intervals.errors[FRESH], relative * intervals.errors[LASTING]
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
    fairness: float,
) -> None:
    """Learn from an answer, so far as it was fresh. `waiting` labels are usually on their way."""
    share = freshness * min(WAITING_LABELS / waiting, 1.0)
    error = abs(y - answer[PREDICTION])
    relative, usual = intervals.relative_errors[leaf], intervals.errors[FRESH]
    _adjust(intervals, FRESH, y < answer[LOWER], y > answer[UPPER], share * fairness)
    _follow_error(intervals, FRESH, error / relative, share * ERROR_RATE)
    relative = follow(relative, min(error / usual, MOST * relative), share * LEAF_RATE, 0.0)
    intervals.relative_errors[leaf] = clamp(relative, LEAST_RELATIVE, MOST_RELATIVE)


@inline
def score_copy(intervals: Intervals, label: PacedLabel, by_copy: float) -> None:
    """Learn from a label's forecast by the old copy. It looks back at least as far as the delay."""
    share = min(label.turn * label.gap / max(LASTING_ROWS, ERROR_RATE * label.delay), 1.0)
    error = (label.y - by_copy) / intervals.relative_errors[label.leaf]
    size, widths = error / intervals.errors[LASTING], intervals.widths[LASTING]
    _adjust(intervals, LASTING, -size > widths[BELOW], size > widths[ABOVE], share)
    _follow_error(intervals, LASTING, abs(error), share * ERROR_RATE)
    _follow_error(intervals, LATELY, abs(error), label.turn * ERROR_RATE)


@inline
def _adjust(intervals: Intervals, which: int, below: bool, above: bool, share: float) -> None:
    """Widen a side after a miss, and narrow it after a hit."""
    widths, allowed = intervals.widths[which], (1 - intervals.coverage) / 2
    for side, missed in enumerate((below, above)):
        factor = 1 + share * WIDTH_STEP * (missed - allowed)
        widths[side] = clamp(widths[side] * factor, NARROWEST, WIDEST)


@inline
def _follow_error(intervals: Intervals, which: int, error: float, rate: float) -> None:
    usual = intervals.errors[which]
    intervals.errors[which] = follow(usual, min(error, MOST * usual), rate, intervals.least_error)
