"""Finding the row that a question or a label is about. The row in hand is the one in scratch."""

import numpy as np

from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.stream.frozen import clean
from emlr_kit.stream.ledger import by_values, entries, provisional, sketch
from emlr_kit.stream.ledger.entries import NEW_ROW, NO_KEY, NONE
from emlr_kit.stream.memory import NEXT_TICK, move_on
from emlr_kit.stream.state import State


@lean_kernel
def take_row(state: State, key: int) -> int:
    """Make the row ready, and return the key by which the ledger knows it."""
    clean(state.frozen, state.scratch.row)
    sketch.draw(state.sketcher, state.scratch.row)
    time = state.scratch.time[0]
    if state.ledger.keyed:
        return key
    if state.frozen.time_is_key and time == time:
        return entries.time_key(time)
    return sketch.digest(state.sketcher.sketch, time)


@inline
def clock(state: State) -> int:
    """The number of the next real row."""
    return provisional.clock(state.provisional, state.ledger)


@inline
def next_tick(state: State) -> int:
    """The tick after that of the newest real row."""
    is_latest = clock(state) == state.ledger.scalars[0].count
    return np.int64(state.memory[NEXT_TICK] if is_latest else state.provisional.memory[NEXT_TICK])  # type: ignore[return-value]


@inline
def add_row(state: State, key: int) -> int:
    """Derive a new row's terms, which moves the memory on, and enter it in the ledger."""
    scratch = state.scratch
    tick = move_on(state.memory, state.terms, state.frozen.step, scratch.row, scratch.time[0])
    scratch.tick[0] = tick
    return entries.add_row(state.ledger, key, tick, scratch.row, state.sketcher.sketch)


@lean_kernel
def recall_row(state: State, number: int) -> None:
    """Take what the row lacks from its entry."""
    state.scratch.tick[0] = entries.tick_of(state.ledger, number)
    lacks_readings = False
    for feature in state.sketcher.features:
        lacks_readings |= np.isnan(state.scratch.row[feature])
    entries.recall(state.ledger, number, state.scratch.row)
    if lacks_readings:
        sketch.draw(state.sketcher, state.scratch.row)


@inline
def begin_what_ifs(state: State) -> int:
    """Copy the memory for rows that leave no trace. Returns the number of the first."""
    number = clock(state)
    is_latest = number == state.ledger.scalars[0].count
    entries.copy(state.memory if is_latest else state.provisional.memory, state.scratch.memory)
    return number


@inline
def derive_what_if(state: State) -> None:
    scratch = state.scratch
    time = scratch.time[0]
    scratch.tick[0] = move_on(scratch.memory, state.terms, state.frozen.step, scratch.row, time)


@inline
def find_question(state: State, key: int, asked: int) -> int:
    """The row that a question repeats, or NONE."""
    if entries.is_exact(state.ledger, key):
        return find_exact(state, key)
    return by_values.find_question(state.habits, state.ledger, key, asked)


@inline
def find_exact(state: State, key: int) -> int:
    """The row that a question with a key or a time repeats, or NONE.

    Once the newest row has its label, other readings at its time are a new row, as another unit's
    are, or those of a log whose stamps are coarse.
    """
    ledger = state.ledger
    number = entries.find(ledger, key, NONE)
    if ledger.keyed or number == NONE or number != ledger.scalars[0].count - 1:
        return number
    earlier = ledger.sketches[entries.position(ledger, number)]
    is_same = entries.is_waiting(ledger, number) or sketch.distance(state.sketcher, earlier) == 0
    return number if is_same else NONE


@inline
def place_question(state: State, key: int, asked: int) -> int:
    """Likewise, for a single row that is about to be predicted."""
    if not state.ledger.keyed:
        provisional.note_single_row(state.provisional, state.ledger, state.memory, key)
    repeated = find_question(state, key, asked)
    if not entries.is_exact(state.ledger, key):
        by_values.note_question(state.habits, state.ledger, key, asked, repeated)
    return repeated


@inline
def find_label(state: State, key: int, usable: bool) -> int:
    """The row that a label belongs to, or NEW_ROW, or NONE if it cannot be placed."""
    ledger = state.ledger
    if key == NO_KEY:
        return NONE
    if entries.is_exact(ledger, key):
        number = entries.find(ledger, key, NONE)
        if number != NONE:
            return number
        newest = ledger.scalars[0].count - 1
        rows_are_undated = not entries.is_exact(ledger, entries.key_of(ledger, newest))
        if not (rows_are_undated and entries.is_waiting(ledger, newest)):
            provisional.withdraw(state.provisional, ledger, state.memory)
            number = entries.find(ledger, key, NONE)  # more rows are recent without those
            return number if number != NONE else entries.judge_unknown_key(ledger, key)
    return _find_by_values(state, key, usable)


@inline
def _find_by_values(state: State, key: int, usable: bool) -> int:
    ledger = state.ledger
    end = provisional.end_of_certain(state.provisional, ledger)
    number = by_values.find_equal(state.habits, ledger, key, end)
    if number != NONE:
        if usable:
            return by_values.first_forecast(state.habits, ledger, state.sketcher, number, end)
        return number
    # The newest row goes on waiting after a label that was only alike, as that may be a mistake.
    if usable and entries.is_waiting(ledger, end - 1):
        number = by_values.find_alike(state.habits, ledger, state.sketcher, end, NONE)
    if number == NONE:
        number = provisional.claim_or_withdraw(
            state.provisional, ledger, state.sketcher, state.memory
        )
    return NEW_ROW if number == NONE and entries.is_only_learning(ledger, end) else number


@inline
def note_label(state: State, key: int, number: int, usable: bool) -> None:
    """Tell those parts that judge by values which row a label was for, if any."""
    if not state.ledger.keyed:
        provisional.note_label(state.provisional, number)
        end = provisional.end_of_certain(state.provisional, state.ledger)
        by_values.note_label(state.habits, key, number, end, usable)
