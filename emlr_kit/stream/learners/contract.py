"""What a learner is given, and what it gives back.

A learner is a module with

    NAME, VERSION, SCHEMA   how its private state is saved
    start(model, ...)       its state, a NamedTuple
    resume(learner, batch, past)    go on from what another learner had learned
    record_size(learner)    how many numbers it wants kept with each forecast
    equations(learner, batch, row, staleness) -> Learned

and these kernels:

    forecast(learner, regressors, leaf, row, staleness, record) -> prediction
    update(learner, regressors, spread, label, context, now, made) -> forecast by the old copy

`regressors` is [1, x - the leaf's centre], and `spread` holds the features' standard deviations.
A `row` is a row's *tick*, which counts the rows so far, with or without a label, and those that are
missing from a dated log. `staleness` is as in `pace`: at one, a learner gives its lasting
equations. It also keeps an old copy of those, whose errors size the intervals for use with no
updates.

`forecast` fills the start of `record` and learns nothing. `update` gets the record of a forecast by
the present equations, as `now`, and the one from when the label's row was predicted, as `made`.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.model import Model
from emlr_kit.stream.frozen import equations_of

STUCK_ROWS = 20  # after more `repeats` than this, a logger or an analyser is taken to be stuck
UNPLACED = -1  # in place of the tick of a label's row


class Label(NamedTuple):
    """A label that the gates have believed."""

    y: float
    weight: float
    leaf: int
    row: int  # the tick of its row, or UNPLACED
    clock: int  # one more than the newest row's tick
    tested: bool  # `made` is a fair forecast of it. If not, `made` is only `now`
    in_range: bool  # no input is being held at a limit
    repeats: int  # how many labels before it, in a row, had the very same inputs, or the same value
    step: float  # if the plant has just stepped, by how many usual errors; else zero
    low: float  # the guard and the bounds hold a prediction in its leaf within these
    high: float


class Context(NamedTuple):
    """What `pace` and `intervals` know when a label comes."""

    gap: float  # the usual number of rows for each label
    delay: float  # the usual number from a label's row to the first row that it can help
    sampling_bias: float  # from zero, if labels reach every leaf, to one
    freshness: float  # one less the staleness of `made`; zero if nothing can be learned from it
    lasting_error: float  # the old copy's mean absolute error
    renews_copy: bool  # the old copy is due to be taken again, after this label


class Learned(NamedTuple):
    equations: Floats  # (L, d + 1): [level, slopes]
    information: Floats  # as in `Model`


class Past(NamedTuple):
    """What a saved stream had learned, in terms that any learner can go on from."""

    lasting: Learned
    present: Floats  # (L, d + 1): the equations for the next row
    error: float  # the mean absolute error of the latest forecasts


def drift_of(batch: Model, equations: Floats) -> Floats:
    """In each leaf, the root mean square change from the batch equation over the batch's rows."""
    change = equations - equations_of(batch)
    # The information holds the spread of each leaf's rows, and its first column their weight.
    moved = np.linalg.norm(batch.information @ change[:, :, None], axis=(1, 2))
    weight = np.linalg.norm(batch.information[:, :, 0], axis=1)
    return np.asarray(moved / np.maximum(weight, np.finfo(float).tiny))


@inline
def is_sound(label: Label) -> bool:
    """Whether a label may teach, and judge, the equations that last."""
    return label.in_range and label.repeats <= STUCK_ROWS
