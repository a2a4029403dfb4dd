"""Showing a label to the alarms, with the time of its row."""

from emlr_kit.core.compiler import inline
from emlr_kit.stream.health import alarms
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.ledger.entries import NONE, TIME_KEYS
from emlr_kit.stream.memory import NEXT_TICK, TIME
from emlr_kit.stream.state import State


@inline
def watch(state: State, number: int, leaf: int, y: float, batch: float) -> None:
    """`batch` is what the leaf's batch equation gives for the row in scratch."""
    if state.doubts.row[0].frozen:  # then the error is the transmitter's
        return
    ledger = state.ledger
    newest = int(state.memory[NEXT_TICK]) - 1
    tick = newest if number == NONE else state.scratch.tick[0]
    # A late label need not bring its time. If its row's key is none, count back in usual steps.
    time = state.memory[TIME] - (newest - tick) * state.frozen.step
    is_kept = number != NONE and ledger.scalars[0].count - number <= len(ledger.entries)
    if is_kept and not ledger.keyed and entries.key_of(ledger, number) < 0:
        time = (entries.key_of(ledger, number) - TIME_KEYS) / 1e6
    alarms.observe(state.alarms, state.scratch.row, leaf, y, batch, tick, time)
