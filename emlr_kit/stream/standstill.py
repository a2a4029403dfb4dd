"""A plant that stands still: inputs that repeat, and stops, in which the label is exactly zero.

A stop says nothing of how the plant runs, so the learner is not shown it. While it lasts, rows like
those in it are predicted as zero, and any other by the equations as they were before it.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.storage.state import Field
from emlr_kit.stream.ledger import sketch
from emlr_kit.stream.ledger.sketch import Sketcher, distance

_UNEXPECTED = 10.0  # usual residuals: a nearer zero is one that the equations can learn
_ZEROS = 2  # in a row make a stop; one may be a lost reading
_RATE = 0.05  # the picture of a stop's rows looks back some 20 labels
_LIKE = 9.0  # times their mean square distance: three standard deviations

_SCALARS = np.dtype(
    [
        ("repeats", "i8"),  # as in `Label`
        ("zeros", "i8"),  # labels in a row, of which the first was unexpected
        ("began", "i8"),  # the stream's clock at the first
        ("until", "i8"),  # with no further label, the stop is taken to last until this row
        ("scatter", "f8"),  # the mean square distance of its rows from their centre
    ]
)

SCHEMA = {
    "repeats": Field("scalars.repeats", "not negative"),
    "zeros": Field("scalars.zeros", "not negative"),
    "stop_began": Field("scalars.began", "not negative"),
    "stop_until": Field("scalars.until", "not negative"),
    "stop_scatter": Field("scalars.scatter", "not negative"),
    "stop_centre": Field("centre"),
    "last_sketch": Field("last"),
}


class Standstill(NamedTuple):
    scalars: Records  # (1,)
    last: Floats  # the sketch of the latest row that was learned
    centre: Floats  # the mean sketch of the stop's rows
    watching: bool


def start(watching: bool) -> Standstill:
    return Standstill(np.zeros(1, _SCALARS), np.zeros(sketch.SIZE), np.zeros(sketch.SIZE), watching)


def is_stopped(standstill: Standstill, row: int) -> bool:
    own = standstill.scalars[0]
    return bool(standstill.watching and own["zeros"] >= _ZEROS and row <= own["until"])


@inline
def may_be_stopped(standstill: Standstill, y: float) -> bool:
    """Whether this label would carry a run of zeros on."""
    return standstill.watching and y == 0 and standstill.scalars[0].zeros > 0


@inline
def count_repeats(standstill: Standstill, sketcher: Sketcher) -> int:
    own = standstill.scalars[0]
    same = standstill.watching and distance(sketcher, standstill.last) == 0
    own.repeats = own.repeats + 1 if same else 0
    for k in range(sketch.SIZE):
        standstill.last[k] = sketcher.sketch[k]
    return own.repeats  # type: ignore[no-any-return]


@inline
def in_stop(standstill: Standstill, sketcher: Sketcher, row: int) -> bool:
    own = standstill.scalars[0]
    if not standstill.watching or own.zeros < _ZEROS or row > own.until:
        return False
    return distance(sketcher, standstill.centre) <= _LIKE * own.scatter  # type: ignore[no-any-return]


@inline
def note_zero(standstill: Standstill, sketcher: Sketcher, surprise: float, clock: int) -> bool:
    """Take a label of zero, `surprise` usual residuals off. Returns whether it is in a stop."""
    own = standstill.scalars[0]
    if not standstill.watching or (own.zeros == 0 and surprise < _UNEXPECTED):
        return False
    if own.zeros == 0:
        own.began, own.scatter = clock, 0.0
    else:
        apart = distance(sketcher, standstill.centre)
        own.scatter += max(_RATE, 1 / own.zeros) * (apart - own.scatter)
    own.zeros += 1
    own.until = clock + 2 * max(clock - own.began, 1)  # a long stop is likely to go on for long
    rate = max(_RATE, 1 / own.zeros)
    for k in range(sketch.SIZE):
        moved = standstill.centre[k] + rate * (sketcher.sketch[k] - standstill.centre[k])
        standstill.centre[k] = moved if own.zeros > 1 else sketcher.sketch[k]
    return own.zeros >= _ZEROS  # type: ignore[no-any-return]


@inline
def end_stop(standstill: Standstill) -> None:
    standstill.scalars[0].zeros = 0
