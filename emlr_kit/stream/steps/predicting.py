"""Answering for the row in scratch. The answer is left there too."""

import numpy as np

from emlr_kit.core.compiler import inline, lean_kernel, row_kernel
from emlr_kit.core.intervals import reach
from emlr_kit.core.model import FROZEN_INPUT, MISSING_INPUT, OK, OUT_OF_RANGE, UNUSUAL_COMBINATION
from emlr_kit.core.tree import find_leaf
from emlr_kit.stream import doubts, forecaster, gates, standstill
from emlr_kit.stream.forecaster import LOWER, PREDICTION, UPPER
from emlr_kit.stream.frozen import measure, widening
from emlr_kit.stream.health import monitor
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.ledger.by_values import FOR_INTERVAL, FOR_PREDICTION
from emlr_kit.stream.ledger.entries import NO_KEY, NONE
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import placing, ramping

WHAT_IF = 0  # in place of what a question asks for, if it is to leave no trace


@row_kernel
def predict_row(state: State, key: int, asked: int) -> float:
    key = placing.take_row(state, key)
    if asked == WHAT_IF or key == NO_KEY:
        predict_what_if(state, placing.begin_what_ifs(state))
    else:
        predict(state, key, placing.place_question(state, key, asked))
    return state.scratch.answer[PREDICTION]  # type: ignore[no-any-return]


@row_kernel
def peek_row(state: State, key: int) -> tuple[int, bool]:
    """The row's leaf, and whether it is in a stop. Fills in its derived terms and its tick."""
    key = placing.take_row(state, key)
    repeated = NONE
    if key != NO_KEY:
        repeated = placing.find_question(state, key, FOR_PREDICTION | FOR_INTERVAL)
    if repeated != NONE:
        placing.recall_row(state, repeated)
    else:
        placing.begin_what_ifs(state)
        placing.derive_what_if(state)
    stopped = standstill.in_stop(state.standstill, state.sketcher, placing.clock(state))
    return leaf_of(state), stopped


@inline
def leaf_of(state: State) -> int:
    # The tree's leaves are 32-bit, and a second type would have every step compiled twice.
    leaf = find_leaf(state.frozen.nodes, state.frozen.category_left, state.scratch.row)
    return np.int64(leaf)  # type: ignore[return-value]


@inline
def predict(state: State, key: int, repeated: int) -> tuple[int, int]:
    """Answer for a new row, or for the one that is `repeated`. Returns its number and leaf."""
    if repeated != NONE:
        placing.recall_row(state, repeated)
        leaf = _answer(state, repeated)
        ramping.repeated_row(state, state.ramp, repeated)
        return repeated, leaf
    number = placing.add_row(state, key)
    leaf = _answer(state, number)
    entries.keep_forecast(state.ledger, state.scratch.answer, state.scratch.record)
    prediction = state.scratch.answer[PREDICTION]  # before any ramp
    ramping.new_row(state, state.ramp, number)
    if number < placing.clock(state):
        monitor.count_row(state.monitor, leaf)
        forecaster.count_row(placing.forecaster_of(state), leaf, state.scratch.tick[0], prediction)
    return number, leaf


@inline
def predict_what_if(state: State, number: int) -> int:
    """Answer as if the row had this number, and return its leaf."""
    placing.derive_what_if(state)
    leaf = _answer(state, number)
    ramping.what_if(state, state.ramp, number)
    return leaf


@lean_kernel
def _answer(state: State, number: int) -> int:
    leaf = leaf_of(state)
    stopped = standstill.in_stop(state.standstill, state.sketcher, number)
    is_sound = forecast(state, leaf, state.frozen.guarded, stopped)
    state.scratch.status[0] = OK if stopped else _status(state, is_sound)
    return leaf


@inline
def _status(state: State, is_sound: bool) -> int:
    """As `Model.status`, by the stream's own limits. An unseen category counts as missing."""
    scratch, limits = state.scratch, state.gates.input_limits
    is_beyond = gates.bound(state.gates, scratch.latest[0].unguarded) != scratch.answer[PREDICTION]
    is_missing = False
    if not (is_sound and state.frozen.guarded):
        for j, value in enumerate(scratch.row):
            is_beyond |= j < limits.shape[1] and (value < limits[0, j] or value > limits[1, j])
            is_missing |= value != value
    if is_beyond:
        return OUT_OF_RANGE
    if state.doubts.row[0].frozen:
        return FROZEN_INPUT
    if is_missing:
        return MISSING_INPUT
    return UNUSUAL_COMBINATION if doubts.is_unusual(state.doubts) else OK


@lean_kernel
def forecast(state: State, leaf: int, held: bool, stopped: bool) -> bool:
    """Fill scratch with the row's regressors, its forecast and its interval.

    `held` says whether to hold its inputs within their limits. Returns whether none was missing or
    held.
    """
    scratch = state.scratch
    tick = scratch.tick[0]
    limits = state.gates.input_limits if held else scratch.no_limits
    sound = measure(state.frozen, limits, scratch.row, leaf, scratch.regressors)
    unguarded, below, above = forecaster.forecast(
        placing.forecaster_of(state), scratch.regressors, leaf, tick, scratch.record
    )
    variance = stretch = 0.0
    if stopped:
        prediction = gates.bound(state.gates, state.standstill.scalars[0].reading)
    else:
        prediction = limit(state, leaf, unguarded)
        if not sound:
            variance, stretch = widening(state.frozen, limits, scratch.row, leaf)
        variance += state.doubts.row[0].variance
        stretch += abs(gates.bound(state.gates, unguarded) - prediction)
    normal = state.forecaster.normal
    answer = scratch.answer
    answer[PREDICTION] = prediction
    answer[LOWER] = gates.bound(state.gates, prediction - reach(below, normal, variance, stretch))
    answer[UPPER] = gates.bound(state.gates, prediction + reach(above, normal, variance, stretch))

    latest = scratch.latest[0]
    latest.unguarded = unguarded
    latest.leaf = leaf
    latest.tick = tick if held and sound and not stopped else NONE
    entries.copy(scratch.row, scratch.forecast_row)
    return sound


@inline
def limit(state: State, leaf: int, value: float) -> float:
    """Hold a prediction within the guard, if the model has one, and within the target's bounds."""
    guarded = gates.guard(state.gates, leaf, value) if state.frozen.guarded else value
    return gates.bound(state.gates, guarded)


@inline
def is_forecast_in_scratch(state: State) -> bool:
    """Whether the row's forecast is still in scratch, as it is if its label comes at once."""
    row = state.scratch.row
    before = state.scratch.forecast_row
    same = NONE < state.scratch.tick[0] == state.scratch.latest[0].tick
    for j in range(len(row)):
        same &= row[j] == before[j]
    return same  # type: ignore[no-any-return]
