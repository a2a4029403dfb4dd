"""Prediction intervals that settle at the coverage asked for, on forecasts as they were made."""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.intervals import COVERAGES, normal_quantile
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import noise_of
from emlr_kit.stream.learners.rls import follow

PREDICTION, LOWER, UPPER, RECORD_SIZE = range(4)  # what the ledger keeps of each answer

_FIRST_WIDTH = 2.0  # in mean absolute errors, if the batch fit measured none: 90% of normal noise
_WIDTH_STEP = 0.05  # a miss widens intervals by about this share
_NARROWEST, _WIDEST = 1e-2, 1e2  # so that no spell of hits or misses takes long to undo
_ERROR_RATE, _LEAF_RATE = 0.02, 0.005  # the noise moves faster than the differences between leaves
_LEAST_RELATIVE, _MOST_RELATIVE = 1e-3, 1e3
_MOST = 8.0  # one error counts as at most this many of its mean, since wild labels are scored too

SCHEMA = {
    "width": Field("scalars.width", "positive"),
    "error": Field("scalars.error", "positive"),
    "relative_errors": Field("relative_errors", "positive"),
}


class Intervals(NamedTuple):
    scalars: Records  # (1,): the running mean absolute `error`, and the half `width` in such errors
    relative_errors: Floats  # (L,): each leaf's error, over the whole stream's
    coverage: float
    normal: float  # how many standard deviations hold that share of a normal distribution
    least_error: float


def start(model: Model, coverage: float) -> Intervals:
    noise = noise_of(model)
    width = np.interp(coverage, COVERAGES, model.error_quantiles.mean(axis=0)) or _FIRST_WIDTH
    scalars = np.array([(width, noise.overall)], [("width", "f8"), ("error", "f8")])
    relative = noise.leaves / noise.overall
    return Intervals(scalars, relative, float(coverage), normal_quantile(coverage), noise.least)


def describe(intervals: Intervals, batch: Model, error_ratio: float) -> tuple[Floats, Floats]:
    """A snapshot's `noise` and `error_quantiles`. `error_ratio` is as in `Learned`."""
    own, shape = intervals.scalars[0], batch.error_quantiles.mean(axis=0)
    # The batch quantiles keep their shape, and pass through the width that the stream has found.
    shape = shape if shape[1] > 0 else COVERAGES
    quantiles = shape * own["width"] / np.interp(intervals.coverage, COVERAGES, shape)
    return own["error"] * error_ratio * intervals.relative_errors, np.tile(quantiles, (2, 1))


@inline
def reaches(intervals: Intervals, leaf: int) -> tuple[float, float]:
    """How far a sound row's interval reaches below and above its prediction."""
    own = intervals.scalars[0]
    half_width = own.width * own.error * intervals.relative_errors[leaf]
    return half_width, half_width


@inline
def score(intervals: Intervals, leaf: int, answer: Floats, y: float) -> None:
    """Widen intervals after a miss and narrow them after a hit."""
    own, relative = intervals.scalars[0], intervals.relative_errors[leaf]
    error, missed = abs(y - answer[PREDICTION]), not answer[LOWER] <= y <= answer[UPPER]
    step = _WIDTH_STEP * (missed - (1 - intervals.coverage))
    own.width = clamp(own.width * math.exp(step), _NARROWEST, _WIDEST)
    in_leaf = min(error / own.error, _MOST * relative)
    overall = min(error / relative, _MOST * own.error)
    relative = follow(relative, in_leaf, _LEAF_RATE, _LEAST_RELATIVE)
    intervals.relative_errors[leaf] = min(relative, _MOST_RELATIVE)
    own.error = follow(own.error, overall, _ERROR_RATE, intervals.least_error)
