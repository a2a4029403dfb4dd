"""Turning the answer in scratch into one with no bumps. Nothing that learns sees the result.

The plant's own *move* from one row to the next is what the present equations make of the straight
way between them, leaf by leaf. The rest of the change in the prediction is a *step*: what labels
have taught, the jumps at the leaves' edges, and inputs that have gone missing or come back.
"""

import numpy as np

from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.tree import find_leaf
from emlr_kit.stream import forecaster, gates, standstill
from emlr_kit.stream.forecaster import LOWER, PREDICTION, UPPER
from emlr_kit.stream.frozen import measure
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.ledger.entries import NONE
from emlr_kit.stream.ramp import CERTAIN, NEWEST, WHAT_IF, Ramp, add_step, copy_track, let_in
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import placing

_PRECISION = 2.0**-30  # of the way between two rows, to which bisection finds a leaf's edge


@inline
def new_row(state: State, ramp: Ramp | None, number: int) -> None:
    if ramp is None:
        return
    if number <= ramp.tracks[NEWEST].number:  # provisional rows have been taken back
        copy_track(ramp, CERTAIN, NEWEST)
    if number == state.provisional.scalars[0].first:
        copy_track(ramp, NEWEST, CERTAIN)
    ramp.held_back[entries.position(state.ledger, number)] = _follow(state, ramp, NEWEST, number)


@inline
def repeated_row(state: State, ramp: Ramp | None, number: int) -> None:
    """No time has passed since the newest row, so nothing of a label that came after it enters."""
    if ramp is None:
        return
    if number == ramp.tracks[NEWEST].number:
        copy_track(ramp, NEWEST, WHAT_IF)
        _follow(state, ramp, WHAT_IF, number)
    else:
        _hold_back(state, ramp.held_back[entries.position(state.ledger, number)])


@inline
def what_if(state: State, ramp: Ramp | None, number: int) -> None:
    if ramp is None:
        return
    if number == placing.clock(state):  # the first of a run
        copy_track(ramp, NEWEST if number > ramp.tracks[NEWEST].number else CERTAIN, WHAT_IF)
    _follow(state, ramp, WHAT_IF, number)


@lean_kernel
def _follow(state: State, ramp: Ramp, track: int, number: int) -> float:
    """Take a track on to the row in scratch, and ramp its answer. Returns what is held back."""
    scratch = state.scratch
    last = ramp.tracks[track]
    prediction = scratch.answer[PREDICTION]
    if last.number != NONE and not last.stopped:  # a restart is the plant's own move
        add_step(ramp, track, prediction - last.prediction - _own_move(state, ramp, track))
    passed = float(scratch.tick[0] - last.tick)
    if ramp.in_seconds:
        seconds = scratch.time[0] - last.time  # NaN if either row has no time
        passed = seconds if seconds >= 0 else passed * state.frozen.step
    held_back = let_in(ramp, track, max(passed, 0.0) / ramp.length)

    last.number = number
    last.tick = scratch.tick[0]
    last.time = scratch.time[0]
    last.stopped = standstill.in_stop(state.standstill, state.sketcher, number)
    last.prediction = prediction
    entries.copy(scratch.row, ramp.rows[track])
    _hold_back(state, held_back)
    return held_back


@inline
def _hold_back(state: State, held_back: float) -> None:
    """The label is still expected where it was, so the interval only stretches to the output."""
    answer = state.scratch.answer
    answer[PREDICTION] = gates.bound(state.gates, answer[PREDICTION] - held_back)
    answer[LOWER] = min(answer[LOWER], answer[PREDICTION])
    answer[UPPER] = max(answer[UPPER], answer[PREDICTION])
    state.scratch.latest[0].tick = NONE  # so that a label is compared with a forecast of its own


@inline
def _own_move(state: State, ramp: Ramp, track: int) -> float:
    """Leaves are convex, so the way passes through each at most once."""
    tick = state.scratch.tick[0]
    last_leaf = _go_to(state, ramp, track, 1.0)
    change = _value(state, ramp, last_leaf, tick)
    inside = 0.0
    leaf = _go_to(state, ramp, track, inside)
    change -= _value(state, ramp, leaf, ramp.tracks[track].tick)
    jumps = 0.0
    while leaf != last_leaf:
        outside = 1.0
        while outside - inside > _PRECISION:
            middle = (inside + outside) / 2
            if _go_to(state, ramp, track, middle) == leaf:
                inside = middle
            else:
                outside = middle
        next_leaf = _go_to(state, ramp, track, outside)
        jumps += _value(state, ramp, next_leaf, tick) - _value(state, ramp, leaf, tick)
        leaf = next_leaf
        inside = outside
    # A long way may cross edges where no row has been, and where the equations are far apart. To
    # hold back more than the change would send the output past its goal, or away from it.
    return change - clamp(jumps, min(change, 0.0), max(change, 0.0))


@lean_kernel
def _go_to(state: State, ramp: Ramp, track: int, way: float) -> int:
    """Set the point at this share of the way to the row in scratch, and return its leaf.

    There is no way between categories, or to or from a missing value, so those stay as they were.
    """
    for j, before in enumerate(ramp.rows[track]):
        change = state.scratch.row[j] - before
        moves = j < len(state.frozen.mean) and abs(change) < np.inf
        if not moves:
            ramp.point[j] = before
        else:
            ramp.point[j] = state.scratch.row[j] if way == 1 else before + way * change
    return np.int64(find_leaf(state.frozen.nodes, state.frozen.category_left, ramp.point))  # type: ignore[return-value]


@lean_kernel
def _value(state: State, ramp: Ramp, leaf: int, tick: int) -> float:
    """A leaf's present prediction at the point."""
    guarded = state.frozen.guarded
    limits = state.gates.input_limits if guarded else state.scratch.no_limits
    measure(state.frozen, limits, ramp.point, leaf, ramp.regressors)
    own = placing.forecaster_of(state)
    value = forecaster.forecast(own, ramp.regressors, leaf, tick, ramp.record)[0]
    return gates.bound(state.gates, gates.guard(state.gates, leaf, value) if guarded else value)
