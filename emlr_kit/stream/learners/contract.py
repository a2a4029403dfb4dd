"""What a learner is given, and what it gives back.

A learner is a module with

    NAME, VERSION, SCHEMA   how its state is saved
    start(model, ...)       its state, a NamedTuple
    record_size(learner)    how many numbers it wants kept with each forecast
    forecast(learner, terms, leaf, row, staleness, record) -> prediction     a kernel
    update(learner, terms, label, now, made) -> forecast by the old copy     a kernel
    equations(learner, batch, row, staleness) -> Learned

Rows are numbered from 0 as they come, with or without a label. `staleness` is as in `pace`: at one,
a learner gives its lasting equations. It also keeps an old copy of those, whose errors size the
intervals for use with no updates. The copy's forecast is read only if the label has a `turn`.

`forecast` fills `record` and learns nothing. `update` gets the record of a forecast just made for
the label's row, as `now`, and the one from when that row was predicted, as `made`.
"""

from typing import NamedTuple

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline

STUCK_ROWS = 20  # after more `repeats` than this, a logger or an analyser is taken to be stuck
UNPLACED = -1  # in place of the number of a label's row


class Terms(NamedTuple):
    """The present row as equations see it, and the scales of its d numeric features."""

    local: Floats  # (d + 1,): [1, x - the leaf's centre]
    shared: Floats  # (d + 1,): [1, x - the centre of all the data]
    spread: Floats  # (d,): standard deviations, which grow if an input leaves its range
    unit_variance: Floats  # (d,): the square of a slope of one per spread; zero if it has no slope


class Label(NamedTuple):
    """A label that the gates have believed."""

    y: float
    weight: float
    leaf: int
    row: int  # the number of its row, or UNPLACED
    clock: int  # the number of the next new row
    tested: bool  # `made` is a fair forecast of it. If not, `made` is only `now`
    in_range: bool  # no input is being held at a limit
    repeats: int  # how many labels before it, in a row, had the very same inputs, or the same value
    step: float  # if the plant has just stepped, by how many usual errors; else zero
    low: float  # the guard and the bounds hold a prediction in its leaf within these
    high: float


class PacedLabel(NamedTuple):
    """The same, with the pace of the labels."""

    y: float
    weight: float
    leaf: int
    row: int  # the number of its row, or UNPLACED
    gap: float  # the usual number of rows for each label
    delay: float  # and from a label's row to the first that it can help
    turn: float  # how many labels it stands for, where some may be skipped; zero to skip it
    renews_copy: bool  # the old copy is due to be taken again, after this label
    tested: bool  # `made` is a fair forecast of it. If not, `made` is only `now`
    staleness: float  # when `made` was
    in_range: bool  # no input is being held at a limit
    repeats: int  # how many labels before it, in a row, had the very same inputs, or the same value
    step: float  # if the plant has just stepped, by how many usual errors; else zero
    fairness: float  # as in `pace`


@inline
def is_sound(label: Label | PacedLabel) -> bool:
    """Whether it may teach, and judge, the equations that last."""
    return label.in_range and label.repeats <= STUCK_ROWS


class Learned(NamedTuple):
    equations: Floats  # (L, d + 1): [level, slopes]
    information: Floats  # as in `Model`
