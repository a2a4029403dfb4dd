"""Which row a question or a label is about, if it has neither a key nor a time of its own.

It is judged from the row's values, and from the delay with which labels have been coming. A row's
`key` is here the hash of its sketch. Rows from `end` on are provisional, and are passed over.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.ledger.entries import NO_KEY, NONE, Ledger
from emlr_kit.stream.ledger.sketch import Sketcher, distance

FOR_PREDICTION, FOR_INTERVAL = 1, 2  # bits that say what a question asks for

CHANCE_RATE = 0.02  # the share of rows that repeat by chance looks back some 50 questions
RARE = 0.05  # above this share, equal values do not show that two rows are the same
ALIKE = 0.25  # a mean square difference: half a standard deviation in every column
SAME = 1e-4  # a hundredth of a standard deviation
UNLIKE = 4.0  # twice the difference between unrelated rows; a wild value counts as no more
MISMATCH_RATE = 0.1  # a delay is judged on the last 10 or so labels
IN_STEP = 5  # labels in a row at one delay, which unrelated rows seldom give
JUMP = 2.0  # a change to another delay starts at this many times the best one's mismatch
OUT_OF_ORDER = 1.5  # labels mostly come in order, so an overtaken row must be this much nearer

_SCALARS = np.dtype(
    [
        ("asked", "i8"),  # what has been asked for, of the newest row
        ("repeated", "i8"),  # the row that the last question repeated, if any
        ("chance", "f8"),  # the running share of questions that had an earlier row's values
        ("suspect", "i8"),  # the key of the last question if it had, until its label explains that
        ("last_labelled", "i8"),  # the row of the latest label, even a blank one
        ("rows_at_label", "i8"),  # how many rows had come by then
        ("delay", "i8"),  # how many rows late a label was; of several together, the first
        ("least_mismatch", "f8"),
        ("in_step", "i8"),  # labels in a row that were placed by values that are only alike
    ]
)


class Habits(NamedTuple):
    """How questions and labels have been coming."""

    scalars: Records  # (1,)
    mismatch: Floats  # by delay: the running distance of labels' rows from the forecasts' rows


def start(ledger: Ledger) -> Habits:
    scalars = np.zeros(1, _SCALARS)
    scalars["suspect"] = NO_KEY
    scalars["repeated"] = scalars["last_labelled"] = NONE
    return Habits(scalars, np.full(0 if ledger.keyed else len(ledger.entries) + 1, np.inf))


@inline
def may_repeat_newest(habits: Habits, ledger: Ledger, asked: int) -> bool:
    """Whether the newest row's values, asked about again, would be the same question.

    Otherwise the plant is standing still: a label has come since, or its rows often repeat.
    """
    own = habits.scalars[0]
    no_label_since = own.rows_at_label != ledger.scalars[0].count
    return no_label_since and (own.chance < RARE or not own.asked & asked)


@lean_kernel
def find_question(habits: Habits, ledger: Ledger, key: int, asked: int) -> int:
    """The row that a question repeats, or NONE."""
    own = habits.scalars[0]
    equal = entries.find(ledger, key, NONE)
    if own.repeated != NONE and equal == own.repeated + 1:  # rows are being asked again in order
        return equal
    if equal == ledger.scalars[0].count - 1:
        return equal if may_repeat_newest(habits, ledger, asked) else NONE
    label_is_due = equal > ledger.scalars[0].newest_labelled or own.delay > 0
    return equal if label_is_due and own.chance < RARE else NONE


@inline
def note_question(habits: Habits, ledger: Ledger, key: int, asked: int, repeated: int) -> None:
    """Count how often a question has an earlier row's values by chance.

    It was no chance if the label for those values comes next, as it does inside River's wrappers.
    """
    own = habits.scalars[0]
    newest = ledger.scalars[0].count - 1
    equal = entries.find(ledger, key, NONE)
    again = equal != NONE and equal == newest and own.rows_at_label != newest + 1
    if own.suspect != NO_KEY or not again:
        rate = max(CHANCE_RATE, 1 / (ledger.scalars[0].count + 1))
        own.chance += rate * ((own.suspect != NO_KEY) - own.chance)
    standing_still = again and newest > 0 and entries.key_of(ledger, newest - 1) == key
    own.suspect = key if standing_still or NONE < equal < newest else NO_KEY
    own.repeated = repeated
    note_asked(habits, asked, repeated)


@inline
def note_asked(habits: Habits, asked: int, repeated: int) -> None:
    own = habits.scalars[0]
    own.asked = asked if repeated == NONE else asked | own.asked


@inline
def note_label(habits: Habits, key: int, number: int, end: int, usable: bool) -> None:
    """A label has come for a row, or for NONE."""
    own = habits.scalars[0]
    if number != NONE:
        own.last_labelled = number
        if usable and own.rows_at_label != end:
            own.delay = end - 1 - number
    own.rows_at_label = end
    own.suspect = NO_KEY if key == own.suspect else own.suspect


@inline
def find_equal(habits: Habits, ledger: Ledger, key: int, end: int) -> int:
    """Of the waiting rows with a label's very values, the nearest to where the label is expected.

    That is at the last delay or, when labels come together, just after the last one's row.
    """
    own = habits.scalars[0]
    expected = own.last_labelled + 1 if own.rows_at_label == end else end - 1 - own.delay
    if expected < end and entries.waits_with_key(ledger, expected, key):
        return expected  # type: ignore[no-any-return]
    best = number = entries.find(ledger, key, NONE)
    while number >= min(expected, end):
        number = entries.find(ledger, key, number)
        if number != NONE and (best >= end or abs(number - expected) <= abs(best - expected)):
            best = number
    return best


@inline
def first_forecast(habits: Habits, ledger: Ledger, sketcher: Sketcher, equal: int, end: int) -> int:
    """A label's row that has only just been predicted may repeat an older one, with better values.

    It does if labels keep matching rows that were predicted before the last label, and got none.
    """
    own = habits.scalars[0]
    if equal != end - 1 or own.chance >= RARE or not entries.is_waiting(ledger, equal - 1):
        return equal
    older = find_alike(habits, ledger, sketcher, end, equal)
    if older == NONE or older >= own.rows_at_label - 1 or own.in_step < IN_STEP:
        return equal
    entries.release(ledger, equal)
    return older


@lean_kernel
def find_alike(habits: Habits, ledger: Ledger, sketcher: Sketcher, end: int, but: int) -> int:
    """The row, other than `but`, at the delay whose rows have been most like the recent labels'.

    One label could not tell neighbours apart, since a plant's rows differ little from one to the
    next. So the delay is tracked from label to label, as in the Viterbi algorithm.
    """
    own = habits.scalars[0]
    mismatch = habits.mismatch
    delays = max(end - ledger.scalars[0].oldest, 0)
    jump = JUMP * own.least_mismatch
    _carry_over(mismatch, delays, end - own.rows_at_label, own.least_mismatch, jump)
    best = NONE
    least = best_apart = np.inf
    for delay in range(delays - 1, -1, -1):
        number = end - 1 - delay
        if number != but and entries.is_waiting(ledger, number):
            apart = distance(sketcher, ledger.sketches[entries.position(ledger, number)])
            overtaken = number <= ledger.scalars[0].newest_labelled
            counted = min(apart, UNLIKE) * (OUT_OF_ORDER if overtaken else 1.0)
            mismatch[delay] += MISMATCH_RATE * (counted - mismatch[delay])
            if mismatch[delay] < least:
                best = number
                least = mismatch[delay]
                best_apart = apart
    if best == NONE:
        return NONE
    own.least_mismatch = least
    # Once a delay is known, one label may be far off, as when a weather forecast is badly wrong.
    furthest = max(ALIKE, jump / MISMATCH_RATE) if own.in_step >= IN_STEP else ALIKE
    alike = least <= ALIKE and best_apart <= furthest
    own.in_step = own.in_step + 1 if alike else 0
    return best if alike or best_apart <= SAME else NONE


@inline
def _carry_over(mismatch: Floats, delays: int, new_rows: int, least: float, jump: float) -> None:
    """Start each delay from the best way to reach it from the last label, `new_rows` ago.

    The ways are the same delay again, the row after the last label's, and a jump from any other.
    """
    above = mismatch[delays]  # as it was before this call
    for delay in range(delays - 1, -1, -1):
        before = delay + 1 - new_rows
        next_row = above if new_rows == 0 else mismatch[before] if before >= 0 else jump
        above = mismatch[delay]
        mismatch[delay] = max(min(above, min(next_row, jump)), least)
