"""Finding the row that a question or a label is about. The row in hand is the one in scratch."""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.stream import doubts
from emlr_kit.stream.forecaster import Forecaster
from emlr_kit.stream.frozen import clean
from emlr_kit.stream.ledger import by_values, entries, provisional, sketch
from emlr_kit.stream.ledger.entries import NEW_ROW, NO_KEY, NONE
from emlr_kit.stream.memory import NEXT_TICK, TERMS, move_on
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
    _derive(state, state.memory)
    is_dead = state.doubts.row[0].dead
    if is_dead:  # the ledger keeps the readings as they came, since a stop is known by its zeros
        doubts.put_zeros_back(state.doubts, scratch.row)
    number = entries.add_row(state.ledger, key, scratch.tick[0], scratch.row, state.sketcher.sketch)
    if is_dead:
        doubts.drop_zeros(state.doubts, scratch.row)
    doubts.remember(state.doubts, number)
    return number


@lean_kernel
def _derive(state: State, memory: Floats) -> None:
    """Check the row and fill in its terms, as the one that follows this memory."""
    row, time = state.scratch.row, state.scratch.time[0]
    doubts.drop_zeros(state.doubts, row)
    state.scratch.tick[0] = move_on(memory, state.terms, state.frozen.step, row, time)
    doubts.follow(state.doubts, memory, row, time)


@inline
def has_lags(state: State) -> bool:
    return len(state.memory) > TERMS + state.doubts.memory_size


@inline
def forecaster_of(state: State) -> Forecaster:
    """The one that answers for the row, and learns its label."""
    return state.spare if doubts.is_for_spare(state.doubts) else state.forecaster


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
    recall_doubts(state, number)


@lean_kernel
def recall_doubts(state: State, number: int) -> None:
    doubts.recall(state.doubts, state.scratch.row, number, state.ledger.scalars[0].count)


@inline
def begin_what_ifs(state: State) -> int:
    """Copy the memory for rows that leave no trace. Returns the number of the first."""
    _copy_present_memory(state, 0)
    return clock(state)


@inline
def _copy_present_memory(state: State, first: int) -> None:
    """From this place on, into scratch, as it is after the newest real row."""
    is_latest = clock(state) == state.ledger.scalars[0].count
    memory = state.memory if is_latest else state.provisional.memory
    entries.copy(memory[first:], state.scratch.memory[first:])


@inline
def derive_what_if(state: State) -> None:
    if not has_lags(state):  # each is the next row, so an input that they all share is not frozen
        _copy_present_memory(state, TERMS)
    _derive(state, state.scratch.memory)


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
