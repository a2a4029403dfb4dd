"""Finding the row that a question or a label is about. The row in hand is the one in scratch."""

import numpy as np

from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.terms import advance
from emlr_kit.stream.frozen import clean
from emlr_kit.stream.ledger import by_values, entries, provisional, sketch
from emlr_kit.stream.ledger.entries import NEW_ROW, NONE
from emlr_kit.stream.state import State


@lean_kernel
def take_row(state: State, key: int) -> int:
    """Make the row ready, and return the key by which the ledger knows it."""
    clean(state.frozen, state.scratch.row)
    sketch.draw(state.sketcher, state.scratch.row)
    return key if state.ledger.keyed else sketch.digest(state.sketcher.sketch)


@inline
def clock(state: State) -> int:
    """The number of the next real row."""
    return provisional.clock(state.provisional, state.ledger)


@inline
def add_row(state: State, key: int) -> int:
    """Derive a new row's terms, which moves their memory on, and enter it in the ledger."""
    advance(state.terms, state.memory, state.scratch.row, np.nan)
    return entries.add_row(state.ledger, key, state.scratch.row, state.sketcher.sketch)


@inline
def begin_what_ifs(state: State) -> int:
    """Copy the terms' memory for rows that leave no trace. Returns the number of the first."""
    number = clock(state)
    is_latest = number == state.ledger.scalars[0].count
    entries.copy(state.memory if is_latest else state.provisional.memory, state.scratch.memory)
    return number


@inline
def derive_what_if(state: State) -> None:
    advance(state.terms, state.scratch.memory, state.scratch.row, np.nan)


@inline
def find_question(state: State, key: int, asked: int) -> int:
    """The row that a question repeats, or NONE."""
    if state.ledger.keyed:
        return entries.find(state.ledger, key, NONE)
    return by_values.find_question(state.habits, state.ledger, key, asked)


@inline
def place_question(state: State, key: int, asked: int) -> int:
    """Likewise, for a single row that is about to be predicted."""
    if not state.ledger.keyed:
        provisional.note_single_row(state.provisional, state.ledger, state.memory, key)
    repeated = find_question(state, key, asked)
    if not state.ledger.keyed:
        by_values.note_question(state.habits, state.ledger, key, asked, repeated)
    return repeated


@inline
def find_label(state: State, key: int, usable: bool) -> int:
    """The row that a label belongs to, or NEW_ROW, or NONE if it cannot be placed."""
    ledger = state.ledger
    if ledger.keyed:
        return entries.find_keyed_label(ledger, key)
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
