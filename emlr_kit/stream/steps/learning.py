"""Learning the label of the row in scratch."""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.compiler import inline, lean_kernel, row_kernel
from emlr_kit.stream import doubts, forecaster, gates, standstill
from emlr_kit.stream.forecaster import PREDICTION
from emlr_kit.stream.frozen import has_huge, widening, without_code
from emlr_kit.stream.health import monitor
from emlr_kit.stream.learners.contract import STUCK_ROWS, UNPLACED, Label
from emlr_kit.stream.learners.rls import dot
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.ledger.entries import NEW_ROW, NONE
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import alarming, placing, predicting

OUTCOMES = ("learned", "no label", "wild label", "wild input", "stopped", "doubted input")
LEARNED, NO_LABEL, WILD_LABEL, WILD_INPUT, STOPPED, DOUBTED_INPUT = range(len(OUTCOMES))
_MOST_DEVIATIONS = 4.0  # of the error that a missing input adds; a larger one has another cause
_MAIN_INPUT = 2.0  # leaf errors: the lack of a lesser input biases the equations by little


class Example(NamedTuple):
    """A usable label, and what the ledger knows of its row."""

    y: float
    weight: float
    number: int  # of its row, or NONE
    leaf: int
    forecasted: bool  # the ledger has the forecast that was made for it
    new: bool  # its row came with it, so that a forecast made now is a fair one


@row_kernel
def learn_row(state: State, key: int, y: float, weight: float) -> int:
    """Returns a position in `OUTCOMES`."""
    outcome = learn(state, placing.take_row(state, key), NONE, y, weight)
    entries.copy(state.scratch.row, state.scratch.learned_row)
    return outcome


@lean_kernel
def learn(state: State, key: int, replayed: int, y: float, weight: float) -> int:
    """Place a label and learn it. In a replay its row's number and tick are known."""
    usable = abs(without_code(state.frozen, y)) <= LARGEST and weight > 0
    number, forecasted, new = _place(state, key, replayed, usable)
    is_current = predicting.is_forecast_in_scratch(state)
    leaf = state.scratch.latest[0].leaf if is_current else predicting.leaf_of(state)
    if new:
        monitor.count_row(state.monitor, leaf)
    counts = state.monitor.scalars[0]
    if not usable:
        counts.skipped += 1
        return NO_LABEL
    counts.seen += 1
    if number == NONE:
        counts.unplaced += 1
        if placing.has_lags(state) or _has_no_reading(state):  # nothing says what its row was
            return NO_LABEL
    outcome = _judge(state, Example(y, weight, number, leaf, forecasted, new), is_current)
    state.scratch.latest[0].tick = NONE  # the equations may have moved on
    return outcome


@inline
def _has_no_reading(state: State) -> bool:
    """Whether the model has inputs, and the label came without any of them."""
    lacks_all = len(state.sketcher.features) > 0
    for feature in state.sketcher.features:
        lacks_all &= np.isnan(state.scratch.row[feature])
    return lacks_all


@inline
def _place(state: State, key: int, replayed: int, usable: bool) -> tuple[int, bool, bool]:
    """Settle a label with the ledger. Returns its `number`, `forecasted` and `new`."""
    ledger = state.ledger
    number = replayed if replayed != NONE else placing.find_label(state, key, usable)
    new = number == NEW_ROW
    forecasted = entries.is_waiting(ledger, number)
    if new:
        number = placing.add_row(state, key)
    elif forecasted or number != replayed:
        placing.recall_row(state, number)
    else:
        placing.recall_doubts(state, number)

    # A row whose label is blank goes on waiting, unless no later label could find it.
    is_past = replayed != NONE and forecasted
    is_past = is_past and not entries.is_exact(ledger, entries.key_of(ledger, number))
    if number == NONE:
        entries.note_unplaced(ledger, usable)
        if not placing.has_lags(state):  # then its terms depend on this row alone
            placing.derive_what_if(state)
        state.scratch.tick[0] = UNPLACED
    elif usable or new or is_past:
        certain = new or replayed != NONE or entries.waits_with_key(ledger, number, key)
        entries.settle(ledger, number, certain)
    placing.note_label(state, key, number, usable)
    return number, forecasted, new


@inline
def _judge(state: State, example: Example, is_current: bool) -> int:
    """Pass a label through the gates, and learn it if they believe it."""
    y = example.y
    row = state.scratch.row
    # An input at zero that looks dead is idle after all, if the label is at rest too.
    is_idle = state.doubts.row[0].dead and abs(y) <= state.gates.resting_label
    at_rest = is_idle or gates.is_at_rest(state.gates, row, y)
    if doubts.skips_label(state.doubts, at_rest):
        return DOUBTED_INPUT
    reads_zero = at_rest or standstill.is_zero(state.standstill, y)
    inputs = gates.IN_RANGE
    if not (reads_zero and standstill.may_be_stopped(state.standstill)):  # a stop widens no limits
        inputs = gates.admit_inputs(state.gates, state.frozen.in_equations, row, example.leaf, y)
    tick = placing.next_tick(state) if example.number == NONE else state.scratch.tick[0]
    ends_spell = doubts.is_spell_over(state.doubts, tick)
    if ends_spell:
        _end_spell(state, example)
    if ends_spell or not is_current:
        held = state.frozen.guarded or state.gates.robust or has_huge(state.frozen, row)
        predicting.forecast(state, example.leaf, held, False)
    prediction = state.scratch.answer[PREDICTION]
    residual = min(abs(y - state.scratch.latest[0].unguarded), abs(y - prediction))
    surprise = residual / gates.usual_residual(state.gates, example.leaf)
    if reads_zero and _is_stop(state, example, surprise):
        return STOPPED

    counts = state.monitor.scalars[0]
    counts.wild_inputs += inputs != gates.IN_RANGE
    if inputs == gates.WILD_INPUT:
        return WILD_INPUT
    verdict, step = gates.admit_label(state.gates, example.leaf, y, prediction, residual, at_rest)
    counts.wild_labels += verdict != gates.BELIEVED
    if verdict == gates.FAULT:
        counts.faults_in_a_row += 1
        return WILD_LABEL

    if not reads_zero:
        standstill.end_stop(state.standstill)
    answer = state.scratch.answer
    record = state.scratch.record
    if example.forecasted:
        answer = state.ledger.answers[entries.position(state.ledger, example.number)]
        record = state.ledger.records[entries.position(state.ledger, example.number)]
    doubts.join_spell(state.doubts, tick, surprise)
    _score(state, example, answer, record)
    if verdict == gates.WILD_LABEL:
        return WILD_LABEL
    may_last = inputs == gates.IN_RANGE and doubts.may_last(state.doubts)
    may_last = may_last and not _lacks_a_main_input(state, example.leaf)
    _update(state, example, record, may_last, step, residual)
    doubts.get_used_to(state.doubts, tick, placing.forecaster_of(state).pace.scalars[0].gap)
    return DOUBTED_INPUT if doubts.is_for_spare(state.doubts) else LEARNED


@inline
def _lacks_a_main_input(state: State, leaf: int) -> bool:
    """Whether the lasting equations would take a missing input's effect for a change of level.

    Plain least squares has no fast filter to follow the plant meanwhile, so it learns such rows.
    """
    variance = 0.0
    for j, value in enumerate(state.scratch.row):
        variance += state.frozen.missing_error[j] ** 2 if value != value else 0.0
    is_large = variance > (_MAIN_INPUT * state.monitor.noise[leaf]) ** 2
    return is_large and state.doubts.policy == doubts.USE_SPARE


@inline
def _end_spell(state: State, example: Example) -> None:
    """Try both forecasters on this label."""
    scratch, leaf = state.scratch, example.leaf
    predicting.forecast(state, leaf, True, False)
    arguments = scratch.regressors, leaf, scratch.tick[0], scratch.record
    error = abs(example.y - scratch.latest[0].unguarded)
    spare_error = abs(example.y - forecaster.forecast(state.spare, *arguments)[0])
    doubts.end_spell(state.doubts, error, spare_error, gates.usual_residual(state.gates, leaf))


@inline
def _is_stop(state: State, example: Example, surprise: float) -> bool:
    clock = placing.clock(state)
    stopped = standstill.note_zero(state.standstill, state.sketcher, example.y, surprise, clock)
    if stopped:
        gates.check_bounds(state.gates, example.y)
    return stopped


@inline
def _score(state: State, example: Example, answer: Floats, record: Floats) -> None:
    """Show the intervals and the monitor the error of the row's first forecast."""
    y = example.y
    stuck = state.standstill.scalars[0].label_repeats > STUCK_ROWS  # so all too easy to forecast
    if (example.forecasted or example.new) and not stuck:
        forecaster.score(placing.forecaster_of(state), example.leaf, y, answer, record)
    batch = dot(state.frozen.equations[example.leaf], state.scratch.regressors)
    equation, centre = state.frozen.equations[example.leaf], state.frozen.centre[example.leaf]
    doubts.weigh_zeros(state.doubts, y - batch, equation, centre)
    alarming.watch(state, example.number, example.leaf, y, batch)
    misses = monitor.Misses(
        forecast=abs(y - answer[PREDICTION]),
        updated=abs(y - state.scratch.answer[PREDICTION]),
        batch=abs(y - gates.bound(state.gates, batch)),
    )
    monitor.observe(state.monitor, example.leaf, misses, placing.clock(state))


@inline
def _update(
    state: State, example: Example, made: Floats, in_range: bool, step: float, residual: float
) -> None:
    """Give the forecaster a label that is believed. `made` is the first forecast's record."""
    scratch = state.scratch
    leaf = example.leaf
    state.monitor.leaves[leaf].weight += example.weight
    repeats = standstill.count_repeats(state.standstill, state.sketcher, example.y)
    if step:  # unless a stuck label, or a missing or held input, accounts for it
        variance, stretch = widening(state.frozen, state.gates.input_limits, scratch.row, leaf)
        step *= not repeats and residual > _MOST_DEVIATIONS * math.sqrt(variance) + stretch
    label = Label(
        y=example.y,
        weight=example.weight,
        leaf=leaf,
        row=scratch.tick[0],
        clock=placing.next_tick(state),
        tested=example.forecasted or example.new,
        in_range=in_range,
        repeats=repeats,
        step=step,
        low=predicting.limit(state, leaf, -np.inf),
        high=predicting.limit(state, leaf, np.inf),
    )
    own = placing.forecaster_of(state)
    forecaster.learn(own, scratch.regressors, state.gates.spread, label, scratch.record, made)
