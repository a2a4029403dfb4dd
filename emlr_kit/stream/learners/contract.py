"""What a learner is given, and what it gives back.

A learner is a module with

    NAME, VERSION, SCHEMA   how its state is saved
    start(model, ...)       its state, a NamedTuple
    record_size(learner)    how many numbers it wants kept with each forecast
    forecast(learner, terms, leaf, row, record) -> prediction       a kernel
    update(learner, terms, label, now, made)                        a kernel
    equations(learner, batch, row, lasting) -> Learned

Rows are numbered from 0 as they come, with or without a label. `forecast` fills `record` and
changes nothing else. `update` gets the record of a forecast just made for the label's row, as
`now`, and the one from when that row was predicted, as `made`.
"""

from typing import NamedTuple

from emlr_kit.core.arrays import Floats

FRESH = -1  # in place of a row's number: forecast as if the latest label had only just come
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
    clock: int  # the number that the next new row will have
    tested: bool  # `made` is a fair forecast of it. If not, `made` is only `now`
    in_range: bool  # no input is being held at a limit
    repeats: int  # how many labels before it, in a row, had the very same inputs
    step: float  # if the plant has just stepped, by how many usual errors; else zero


class Learned(NamedTuple):
    equations: Floats  # (L, d + 1): [level, slopes]
    information: Floats  # as in `Model`
    error_ratio: float  # their error, over that of the stream's own forecasts
