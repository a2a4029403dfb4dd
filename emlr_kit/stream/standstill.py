"""A plant that stands still: inputs or labels that repeat, and stops, with the meter at rest.

A stop says nothing of how the plant runs, so the learner is not shown it. While it lasts, rows like
those in it are predicted as the meter reads, and any other by the equations as they were before.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import noise_of
from emlr_kit.stream.ledger import sketch
from emlr_kit.stream.ledger.sketch import Sketcher, distance

_NIL = 0.25  # of the batch error: a meter at rest reads zero to within this
UNEXPECTED = 10.0  # usual residuals: a nearer zero is one that the equations can learn
ZEROS = 2  # in a row make a stop; one may be a lost reading
RATE = 0.05  # the mean of a stop's rows looks back some 20 labels
LIKE = 9.0  # a row is like a stop's within this many times their scatter: three deviations

_SCALARS = np.dtype(
    [
        ("repeats", "i8"),  # labels in a row with the inputs of the one before
        ("label_repeats", "i8"),  # and with its value
        ("last_label", "f8"),
        ("zeros", "i8"),  # labels in a row at or near zero, of which the first was unexpected
        ("began", "i8"),  # the stream's clock at the first
        ("until", "i8"),  # with no further label, the stop is taken to last until this row
        ("reading", "f8"),  # the mean of its recent labels
        ("scatter", "f8"),  # the mean square distance of its rows from their centre
    ]
)

SCHEMA = {
    "repeats": Field("scalars.repeats", "not negative"),
    "label_repeats": Field("scalars.label_repeats", "not negative"),
    "last_label": Field("scalars.last_label"),
    "zeros": Field("scalars.zeros", "not negative"),
    "stop_began": Field("scalars.began", "not negative"),
    "stop_until": Field("scalars.until", "not negative"),
    "stop_reading": Field("scalars.reading"),
    "stop_scatter": Field("scalars.scatter", "not negative"),
    "stop_centre": Field("centre"),
    "last_sketch": Field("last"),
}


class Standstill(NamedTuple):
    scalars: Records  # (1,)
    last: Floats  # the sketch of the latest row that was learned
    centre: Floats  # the mean sketch of the stop's rows
    compared: Floats  # one for each place of a sketch, or zero if a continuous column is in it
    watching: bool
    target_varied: bool  # in the history; if not, a label that stands still is no fault
    nil: float  # a label no further from zero counts as zero


def start(model: Model, watching: bool) -> Standstill:
    compared = np.ones(sketch.SIZE)
    for name in model.columns.continuous:  # or the prediction would step at the edge of a stop
        compared[model.columns.inputs.index(name) % sketch.SIZE] = 0
    return Standstill(
        scalars=np.zeros(1, _SCALARS),
        last=np.zeros(sketch.SIZE),
        centre=np.zeros(sketch.SIZE),
        compared=compared,
        watching=watching,
        target_varied=bool(model.target_spread > 0),
        nil=_NIL * noise_of(model).overall,
    )


def is_stopped(standstill: Standstill, row: int) -> bool:
    own = standstill.scalars[0]
    return bool(standstill.watching and own["zeros"] >= ZEROS and row <= own["until"])


@inline
def is_zero(standstill: Standstill, y: float) -> bool:
    return abs(y) <= standstill.nil


@inline
def may_be_stopped(standstill: Standstill) -> bool:
    """Whether a label at rest would carry a stop on."""
    return standstill.watching and standstill.scalars[0].zeros > 0


@inline
def count_repeats(standstill: Standstill, sketcher: Sketcher, y: float) -> int:
    """As in `Label`. A plant may well rest at zero, so that is no stuck label."""
    own = standstill.scalars[0]
    stuck = standstill.watching and standstill.target_varied and y == own.last_label and y != 0
    own.label_repeats = own.label_repeats + 1 if stuck else 0
    own.last_label = y
    same = standstill.watching and distance(sketcher, standstill.last) == 0
    own.repeats = own.repeats + 1 if same else 0
    for k in range(sketch.SIZE):
        standstill.last[k] = sketcher.sketch[k]
    return max(own.repeats, own.label_repeats)  # type: ignore[no-any-return]


@inline
def in_stop(standstill: Standstill, sketcher: Sketcher, row: int) -> bool:
    own = standstill.scalars[0]
    if not standstill.watching or own.zeros < ZEROS or row > own.until:
        return False
    return _distance_from_stop(standstill, sketcher) <= LIKE * own.scatter  # type: ignore[no-any-return]


@inline
def _distance_from_stop(standstill: Standstill, sketcher: Sketcher) -> float:
    total = 0.0
    for k in range(sketch.SIZE):
        total += standstill.compared[k] * (sketcher.sketch[k] - standstill.centre[k]) ** 2
    return total / len(sketcher.features)


@inline
def note_zero(
    standstill: Standstill, sketcher: Sketcher, y: float, surprise: float, clock: int
) -> bool:
    """Take a label at rest, `surprise` usual residuals off. Returns whether it is in a stop."""
    own = standstill.scalars[0]
    if not standstill.watching or (own.zeros == 0 and surprise < UNEXPECTED):
        return False
    if own.zeros == 0:
        own.began = clock
        own.scatter = 0.0
    else:
        apart = _distance_from_stop(standstill, sketcher)
        own.scatter += max(RATE, 1 / own.zeros) * (apart - own.scatter)
    own.zeros += 1
    own.until = clock + 2 * max(clock - own.began, 1)  # a long stop is likely to go on for long
    rate = max(RATE, 1 / own.zeros)
    own.reading = own.reading + rate * (y - own.reading) if own.zeros > 1 else y
    for k in range(sketch.SIZE):
        moved = standstill.centre[k] + rate * (sketcher.sketch[k] - standstill.centre[k])
        standstill.centre[k] = moved if own.zeros > 1 else sketcher.sketch[k]
    return own.zeros >= ZEROS  # type: ignore[no-any-return]


@inline
def end_stop(standstill: Standstill) -> None:
    standstill.scalars[0].zeros = 0
