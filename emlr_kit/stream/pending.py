"""A bounded record of forecasts, by which a late label finds what was predicted for its row."""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream import state as at
from emlr_kit.stream.state import State


@inline
def key_of(row: Floats) -> float:
    """A hash of the row, from 1 to 2⁵², so that it can be kept among floats."""
    bits = np.uint64(0)
    for value in row:
        word = np.float64(value).view(np.uint64) if value == value else np.uint64(1)
        bits = (bits ^ word) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return float(bits >> np.uint64(12)) + 1


@inline
def _slot(key: float) -> int:
    return int(key) % (4 * at.PENDING_ROWS)


@inline
def record(state: State, forecast: Floats) -> None:
    stream, key = state.stream[0], forecast[at.KEY]
    previous = state.pending[(stream.predicted - 1) % at.PENDING_ROWS]
    if previous[at.KEY] == key and stream.seen_at_prediction == stream.seen:
        return  # the same question asked twice
    entry = state.pending[stream.predicted % at.PENDING_ROWS]
    for k in range(at.FORECAST):
        entry[k] = forecast[k]
    stream.predicted += 1
    stream.seen_at_prediction = stream.seen
    state.pending_index[_slot(key)] = stream.predicted


@inline
def claim(state: State, key: float) -> int:
    """Take the forecast for a row off the record, and return its number, or -1.

    Among equal rows it takes the next in order, since labels mostly come in order, else the latest.
    """
    stream = state.stream[0]
    for number in (stream.last_match + 1, state.pending_index[_slot(key)] - 1):
        waiting = max(stream.predicted - at.PENDING_ROWS, 0) <= number < stream.predicted
        if waiting and state.pending[number % at.PENDING_ROWS, at.KEY] == key:
            state.pending[number % at.PENDING_ROWS, at.KEY] = 0.0
            stream.last_match, stream.seen_at_match = number, stream.seen
            stream.newest_match = max(stream.newest_match, number)
            return number  # type: ignore[no-any-return]
    return -1
