"""Which row a question or a label is about.

With the user's keys that is certain. Without them it is judged from the row's values and from the
order in which labels have been coming. A row's `key` is then the hash of its sketch.
"""

import numpy as np

from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.stream.ledger import entries as book
from emlr_kit.stream.ledger.entries import NO_KEY, NONE, Ledger
from emlr_kit.stream.ledger.sketch import Sketcher, distance

NEW_ROW = -2  # in place of an entry's number, for a label whose row was never predicted
WHAT_IF = -3  # likewise, for a question that leaves no trace

_CHANCE_RATE = 0.02  # the share of chance twins looks back some 50 questions
_RARE = 0.05  # above this share the inputs take few values, and a twin is no repeated question
_ALIKE = 0.25  # a mean square difference: half a standard deviation in every column
_SAME = 1e-4  # a hundredth of one
_UNLIKE = 4.0  # twice that of unrelated rows; a wild value counts as no more
_MISMATCH_RATE = 0.1  # a delay is judged on the last 10 or so labels
_IN_STEP = 5  # labels in a row at a delay, which unrelated rows seldom give
_JUMP = 2.0  # another delay starts at this many times the best one's mismatch
_OUT_OF_ORDER = 1.5  # labels mostly come in order, so an overtaken row must be this much nearer
_MOST_STRAYS = 50  # with no forecast between them; after these, rows are only being learned
_RISING = 8  # after this many rising keys in a row, they are taken to be times or counts


@inline
def find_question(ledger: Ledger, key: int) -> tuple[int, int]:
    """The entry that a question repeats, and any older one that merely has its values; or NONE."""
    own, twin = ledger.scalars[0], book.find(ledger, key, NONE)
    if ledger.keyed or twin == NONE or (own.asked != NONE and twin == own.asked + 1):
        return twin, NONE
    if twin == own.count - 1:  # if a label has come since, the plant is standing still
        return (NONE if own.count_at_label == own.count else twin), NONE
    due = twin > own.newest_match or own.delay > 0
    return (twin if due and own.coincidence < _RARE else NONE), twin


@inline
def note_question(ledger: Ledger, repeated: int, twin: int) -> None:
    """A twin counts as chance, unless its label comes next, as it does inside River's wrappers."""
    own = ledger.scalars[0]
    own.asked, own.twin, own.former_coincidence = repeated, twin, own.coincidence
    own.coincidence += _CHANCE_RATE * ((twin != NONE) - own.coincidence)


@inline
def end_trial(ledger: Ledger, key: int) -> None:
    """A single row comes. Tables between single rows, or that it begins again, were what-ifs."""
    own = ledger.scalars[0]
    if own.on_trial != NONE and (own.one_by_one or book.holds(ledger, own.on_trial, key)):
        book.withdraw(ledger)
    own.on_trial, own.one_by_one = NONE, True


@inline
def open_table(ledger: Ledger, before_last: int, last: int, n_rows: int) -> int:
    """The entry that a table's first row repeats, or NONE if it is new, or WHAT_IF.

    The keys are those of its first two rows, or `last` alone if it has only one.
    """
    if n_rows == 1:
        repeated, twin = find_question(ledger, last)
        note_question(ledger, repeated, twin)
    else:
        repeated = _find_table(ledger, before_last, last)
    return repeated if repeated != NONE or _begin_table(ledger, n_rows) else WHAT_IF


@inline
def _find_table(ledger: Ledger, first: int, second: int) -> int:
    own = ledger.scalars[0]
    if first == second and own.count_at_label == own.count:  # as in `find_question`
        return NONE
    twin = book.find(ledger, first, NONE) if own.coincidence < _RARE else NONE
    for number in (own.last_table, twin):
        if book.holds(ledger, number, first) and book.holds(ledger, number + 1, second):
            return number
    return NONE


@inline
def _begin_table(ledger: Ledger, n_rows: int) -> bool:
    """Put a table's new rows on trial, unless labels are coming for tables.

    Returns False for a what-if so large that it would push real forecasts out.
    """
    own, room = ledger.scalars[0], len(ledger.entries) // 4
    if own.one_by_one and n_rows > room:
        return False
    if own.on_trial == NONE and (own.one_by_one or own.delay == NONE):
        own.on_trial = own.count
        book.copy(ledger.lag_memory, ledger.memory_before_trial)
    elif own.on_trial != NONE and own.count - own.on_trial > room:
        own.one_by_one = False  # so many tables in a row are the stream itself
    own.last_table = own.count
    return True


@inline
def place_label(ledger: Ledger, sketcher: Sketcher, key: int, usable: bool) -> int:
    """The entry that a label belongs to, or NEW_ROW, or NONE if it cannot be placed."""
    own = ledger.scalars[0]
    if key == NO_KEY:
        return NONE
    number = book.find(ledger, key, NONE) if ledger.keyed else _find_equal(ledger, key)
    if number != NONE:
        return _first_asking(ledger, sketcher, number) if usable and not ledger.keyed else number
    if ledger.keyed and own.rising_keys >= _RISING:
        return NEW_ROW if key > own.last_key else NONE
    if not ledger.keyed and usable and own.count - 1 > own.newest_match:
        number = _find_alike(ledger, sketcher, np.int64(NONE))  # type: ignore[arg-type]
    if number == NONE and own.on_trial != NONE and not own.one_by_one and usable:
        book.withdraw(ledger)  # a stream that only learns has been scored on a table
    if number == NONE and (own.count - 1 <= own.newest_match or own.strays >= _MOST_STRAYS):
        return NEW_ROW
    own.strays += number == NONE
    return number


@inline
def note_unplaced(ledger: Ledger) -> None:
    """Its forecast may have been given up too soon."""
    own = ledger.scalars[0]
    if own.overtaken >= own.most_overtaken:
        own.most_overtaken = min(2 * own.most_overtaken, len(ledger.entries))
    own.count_at_label = book.clock(ledger)


@inline
def _find_equal(ledger: Ledger, key: int) -> int:
    """Among equal rows, the next in the labels' order, or else the one at the latest delay."""
    own, clock = ledger.scalars[0], book.clock(ledger)
    expected = own.last_match + own.stride
    if expected < clock and book.holds(ledger, expected, key):
        return expected  # type: ignore[no-any-return]
    expected = clock - 1 - max(own.delay, 0)
    best = number = book.find(ledger, key, NONE)
    while number > expected:
        number = book.find(ledger, key, number)
        if number != NONE and (best >= clock or abs(number - expected) <= best - expected):
            best = number
    return best


@inline
def _first_asking(ledger: Ledger, sketcher: Sketcher, equal: int) -> int:
    """A label's row that has only just been asked may repeat an older one, with corrected values.

    It does if labels keep matching rows that were asked before the last label, and never got one.
    """
    own = ledger.scalars[0]
    if equal < own.count - 1 or own.on_trial != NONE or not book.is_waiting(ledger, equal - 1):
        return equal
    older = _find_alike(ledger, sketcher, equal)
    if older == NONE or older >= own.count_at_label - 1 or own.in_step < _IN_STEP:
        return equal
    book.release(ledger, equal)
    return older


@lean_kernel
def _find_alike(ledger: Ledger, sketcher: Sketcher, but: int) -> int:
    """The entry, other than `but`, at the delay whose rows have been most like the recent labels'.

    One label could not tell neighbours apart, since a plant's rows differ little from one to the
    next. A delay carries on from the same age, or, as in a burst, from the row before.
    """
    own, mismatch, clock = ledger.scalars[0], ledger.mismatch, book.clock(ledger)
    ages, moved = max(clock - own.oldest, 0), clock - own.count_at_label
    jump, best, least, best_apart = _JUMP * own.least_mismatch, NONE, np.inf, np.inf
    older = mismatch[ages] if ages < own.ages else jump
    for age in range(ages - 1, -1, -1):
        number, same_age = clock - 1 - age, mismatch[age] if age < own.ages else jump
        before = age + 1 - moved
        in_turn = older if moved == 0 else mismatch[before] if 0 <= before < own.ages else jump
        older, mismatch[age] = same_age, max(min(same_age, in_turn, jump), own.least_mismatch)
        if book.is_waiting(ledger, number) and number != but:
            apart = distance(sketcher, ledger.sketches[book.position(ledger, number)])
            counted = min(apart, _UNLIKE) * (_OUT_OF_ORDER if number <= own.newest_match else 1)
            mismatch[age] += _MISMATCH_RATE * (counted - mismatch[age])
            if mismatch[age] < least:
                best, least, best_apart = number, mismatch[age], apart
    own.ages = ages
    if best == NONE:
        return NONE
    own.least_mismatch = least
    if own.on_trial != NONE and best >= own.on_trial:  # a table's labels would begin at its top
        best = own.on_trial if best_apart > _SAME else best
        apart = distance(sketcher, ledger.sketches[book.position(ledger, best)])
        return best if apart <= _ALIKE and book.is_waiting(ledger, best) else NONE
    # Once a delay is known, one label may be far off, as when a weather forecast is badly wrong.
    furthest = max(_ALIKE, jump / _MISMATCH_RATE) if own.in_step >= _IN_STEP else _ALIKE
    alike = least <= _ALIKE and best_apart <= furthest
    own.in_step = own.in_step + 1 if alike else 0
    return best if alike or best_apart <= _SAME else NONE
