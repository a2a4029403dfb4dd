"""Predicting and learning a row: the one place where the stream's parts meet.

The steps are inlined, since passing the state to a function costs as much as most of them do.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.compiler import inline, lean_kernel, row_kernel
from emlr_kit.core.evaluation import Cells, cell
from emlr_kit.core.intervals import reach
from emlr_kit.core.lags import advance
from emlr_kit.core.tree import find_leaf
from emlr_kit.stream import forecaster, gates, standstill
from emlr_kit.stream.forecaster import LOWER, PREDICTION, UPPER
from emlr_kit.stream.frozen import Frozen, clean, has_huge, measure, widening, without_code
from emlr_kit.stream.health import monitor
from emlr_kit.stream.learners.contract import STUCK_ROWS, UNPLACED, Label
from emlr_kit.stream.learners.rls import dot
from emlr_kit.stream.ledger import entries as book
from emlr_kit.stream.ledger import matching, sketch
from emlr_kit.stream.ledger.entries import NO_KEY, NONE
from emlr_kit.stream.ledger.matching import NEW_ROW, WHAT_IF
from emlr_kit.stream.state import State

Held = list[State]  # in a kernel, an array of one: see `kernels`

OUTCOMES = ("learned", "no label", "wild label", "wild input", "stopped")
LEARNED, NO_LABEL, WILD_LABEL, WILD_INPUT, STOPPED = range(len(OUTCOMES))
_MOST_DEVIATIONS = 4.0  # of the error that a missing input adds; a larger one has another cause
# What `run_rows` does with a block.
PREDICT, LEARN, REPLAY = range(3)
# numba would compile a step once more for each literal that it is called with.
_whole: Any = np.int64


class Block(NamedTuple):
    """Rows, with an entry for each in those of the arrays that the job uses."""

    cells: Cells
    keys: Ints  # empty unless the stream has a key
    labels: Floats
    weights: Floats
    numbers: Ints  # each row's entry in the ledger, once it is predicted
    lagged: Floats  # (n, lags): and its lagged terms
    leaves: Ints
    answers: Floats  # (n, 3): the prediction and its interval


class Plan(NamedTuple):
    job: int
    rows: int
    predicted: int  # in a replay, the rows before this were predicted by an earlier call
    delay: int


@row_kernel
def predict_row(held: Held, key: int) -> float:
    """Predict the row in scratch. Its interval is left there."""
    state = held[0]
    ledger = state.ledger
    key = _take(state.frozen, state.sketcher, state.scratch.row, key, ledger.keyed)
    if key == NO_KEY:
        book.copy(ledger.lag_memory, ledger.what_if_memory)
        repeated = WHAT_IF
    else:
        matching.end_trial(ledger, key)
        repeated, twin = matching.find_question(ledger, key)
        matching.note_question(ledger, repeated, twin)
    _predict(state, key, _whole(repeated), _whole(0))
    return state.scratch.answer[PREDICTION]  # type: ignore[no-any-return]


@row_kernel
def learn_row(held: Held, key: int, y: float, weight: float) -> int:
    """Learn the row in scratch. Returns a position in `OUTCOMES`."""
    state = held[0]
    key = _take(state.frozen, state.sketcher, state.scratch.row, key, state.ledger.keyed)
    outcome = _learn(state, key, _whole(NONE), y, weight)
    book.copy(state.scratch.row, state.scratch.learned_row)
    return outcome


@row_kernel
def peek_row(held: Held, key: int) -> tuple[int, bool]:
    """The leaf of the row in scratch, and whether it is in a stop. Fills in its lagged terms."""
    state = held[0]
    ledger, row = state.ledger, state.scratch.row
    key = _take(state.frozen, state.sketcher, row, key, ledger.keyed)
    repeated = NONE if key == NO_KEY else matching.find_question(ledger, key)[0]
    if repeated != NONE:
        book.recall(ledger, repeated, row)
    else:
        on_trial = book.clock(ledger) < ledger.scalars[0].count
        memory = ledger.memory_before_trial if on_trial else ledger.lag_memory
        book.copy(memory, ledger.what_if_memory)
        advance(ledger.filters, ledger.what_if_memory, row)
    stopped = standstill.in_stop(state.standstill, state.sketcher, book.clock(ledger))
    return find_leaf(state.frozen.nodes, state.frozen.category_left, row), stopped


@lean_kernel
def run_rows(held: Held, block: Block, plan: Plan) -> None:
    """One kernel for all three jobs, so that the steps are compiled once."""
    state = held[0]
    ledger, frozen, sketcher, row = state.ledger, state.frozen, state.sketcher, state.scratch.row
    repeated = first = second = _whole(NONE)
    if plan.job == PREDICT and plan.rows and not ledger.keyed:
        for i in range(min(plan.rows, 2)):
            first, second = second, _fetch(frozen, sketcher, row, block, i)
        repeated = matching.open_table(ledger, first, second, plan.rows)
    if plan.job == REPLAY:
        matching.end_trial(ledger, NO_KEY)
    learned = what_ifs = _whole(0)
    for i in range(min(plan.predicted, max(plan.rows - 1, 0)), plan.rows):
        if plan.job != LEARN and i >= plan.predicted:
            key = _fetch(frozen, sketcher, row, block, i)
            if ledger.keyed:
                unknown = WHAT_IF if plan.job == PREDICT else NONE
                repeated = unknown if key == NO_KEY else book.find(ledger, key, NONE)
            elif repeated >= 0 and i > 0:  # a table that is asked again may run on into new rows
                repeated = repeated + 1 if book.holds(ledger, repeated + 1, key) else NONE
            what_ifs = what_ifs + 1 if repeated == WHAT_IF else 0
            if what_ifs == 1:
                book.copy(ledger.lag_memory, ledger.what_if_memory)
            block.numbers[i], block.leaves[i] = _predict(state, key, repeated, max(what_ifs - 1, 0))
            for k in range(block.answers.shape[1]):
                block.answers[i, k] = state.scratch.answer[k]
            for k in range(len(ledger.filters)):
                block.lagged[i, k] = row[frozen.n_inputs + k]
        while plan.job != PREDICT and learned <= i + 1 - plan.delay:
            key, number = _fetch(frozen, sketcher, row, block, learned), _whole(NONE)
            if plan.job == REPLAY:
                number = block.numbers[learned]
                for k in range(len(ledger.filters)):
                    row[frozen.n_inputs + k] = block.lagged[learned, k]
            _learn(state, key, number, block.labels[learned], block.weights[learned])
            learned += 1


@inline
def _take(frozen: Frozen, sketcher: sketch.Sketcher, row: Floats, key: int, keyed: bool) -> int:
    """Make a row ready, and return the key by which the ledger knows it."""
    clean(frozen, row)
    sketch.draw(sketcher, row)
    return key if keyed else sketch.digest(sketcher.sketch)


@inline
def _fetch(frozen: Frozen, sketcher: sketch.Sketcher, row: Floats, block: Block, i: int) -> int:
    for j in range(len(row)):
        row[j] = cell(block.cells, i, j)
    keyed = len(block.keys) > 0
    return _take(frozen, sketcher, row, block.keys[i] if keyed else NO_KEY, keyed)


@inline
def _predict(state: State, key: int, repeated: int, ahead: int) -> tuple[int, int]:
    """Answer for the row in scratch, and return its number and leaf.

    `repeated` is its entry, or NONE for a new row, or WHAT_IF for one `ahead` of the next.
    """
    ledger, scratch, number = state.ledger, state.scratch, repeated
    if repeated == WHAT_IF:
        advance(ledger.filters, ledger.what_if_memory, scratch.row)
        number = ledger.scalars[0].count + ahead
    elif repeated == NONE:
        number = book.add_row(ledger, key, scratch.row)
    else:
        book.recall(ledger, repeated, scratch.row)
    leaf = find_leaf(state.frozen.nodes, state.frozen.category_left, scratch.row)
    stopped = standstill.in_stop(state.standstill, state.sketcher, number)
    _answer(state, leaf, number, state.frozen.guarded, stopped)
    if repeated == NONE:
        book.keep_forecast(ledger, key, state.sketcher.sketch, scratch.answer, scratch.record)
        if number < book.clock(ledger):
            monitor.count_row(state.monitor, leaf)
            forecaster.count_row(state.forecaster, leaf, number)
    return number, leaf


@inline
def _answer(state: State, leaf: int, number: int, held: bool, stopped: bool) -> float:
    """Fill scratch with the row's terms, forecast and interval. Returns the unguarded forecast."""
    frozen, scratch, terms = state.frozen, state.scratch, state.scratch.terms
    limits = state.gates.input_limits if held else scratch.no_limits
    sound = measure(frozen, limits, scratch.row, leaf, terms)
    free, below, above = forecaster.forecast(state.forecaster, terms, leaf, number, scratch.record)
    guarded = gates.guard(state.gates, leaf, free) if frozen.guarded else free
    prediction = gates.bound(
        state.gates, state.standstill.scalars[0].reading if stopped else guarded
    )

    variance = stretch = 0.0
    if not stopped:
        if not sound:
            variance, stretch = widening(frozen, limits, scratch.row, leaf)
        stretch += abs(gates.bound(state.gates, free) - prediction)
    normal = state.forecaster.normal
    below, above = reach(below, normal, variance, stretch), reach(above, normal, variance, stretch)
    scratch.answer[PREDICTION] = prediction
    scratch.answer[LOWER] = gates.bound(state.gates, prediction - below)
    scratch.answer[UPPER] = gates.bound(state.gates, prediction + above)
    return free


@inline
def _learn(state: State, key: int, number: int, y: float, weight: float) -> int:
    """Learn the row in scratch. `number` is its entry, or NONE if that has to be found."""
    ledger, row, counts = state.ledger, state.scratch.row, state.monitor.scalars[0]
    usable = abs(without_code(state.frozen, y)) <= LARGEST and weight > 0
    replayed = number != NONE
    number = number if replayed else matching.place_label(ledger, state.sketcher, key, usable)
    new, forecasted = number == NEW_ROW, book.is_waiting(ledger, number)
    if new:
        number = book.add_row(ledger, key, row)
    elif number != NONE and (forecasted or not replayed):
        book.recall(ledger, number, row)
        if ledger.keyed:
            sketch.draw(state.sketcher, row)
    leaf = find_leaf(state.frozen.nodes, state.frozen.category_left, row)
    if new:
        monitor.count_row(state.monitor, leaf)

    if number != NONE and (usable or new or (replayed and not ledger.keyed)):
        book.settle(ledger, number, forecasted, replayed or new or book.holds(ledger, number, key))
    elif number != NONE:  # it goes on waiting, in case its label comes after all
        book.note_turn(ledger, number)
    if not usable:
        counts.skipped += 1
        return NO_LABEL
    counts.seen += 1
    if number == NONE:
        matching.note_unplaced(ledger)
        counts.unplaced += 1
        if len(ledger.filters):  # nothing says what its lagged terms were
            return NO_LABEL
    return _teach(state, leaf, y, weight, UNPLACED if number == NONE else number, forecasted, new)


@inline
def _teach(
    state: State, leaf: int, y: float, weight: float, number: int, forecasted: bool, new: bool
) -> int:
    """Pass a label through the gates to the intervals, the monitor and the learner."""
    scratch, counts, clock = state.scratch, state.monitor.scalars[0], book.clock(state.ledger)
    inputs = gates.IN_RANGE
    at_rest = gates.is_at_rest(state.gates, scratch.row, y)
    is_zero = at_rest or standstill.is_zero(state.standstill, y)
    if not (is_zero and standstill.may_be_stopped(state.standstill)):  # a stop widens no limits
        inputs = gates.admit_inputs(state.gates, state.frozen.in_equations, scratch.row, leaf, y)
    held = state.frozen.guarded or state.gates.robust or has_huge(state.frozen, scratch.row)
    free = _answer(state, leaf, number, held, np.bool_(False))  # type: ignore[arg-type]
    prediction = scratch.answer[PREDICTION]
    residual = min(abs(y - free), abs(y - prediction))
    if is_zero:
        surprise = residual / gates.usual_residual(state.gates, leaf)
        if standstill.note_zero(state.standstill, state.sketcher, y, surprise, clock):
            gates.check_bounds(state.gates, y)
            return STOPPED
    counts.wild_inputs += inputs != gates.IN_RANGE
    if inputs == gates.WILD_INPUT:
        return WILD_INPUT
    verdict, step = gates.admit_label(state.gates, leaf, y, prediction, residual, at_rest)
    counts.wild_labels += verdict != gates.BELIEVED
    if verdict == gates.FAULT:
        counts.faults_in_a_row += 1
        return WILD_LABEL
    if not is_zero:
        standstill.end_stop(state.standstill)

    at = book.position(state.ledger, number)
    answer = state.ledger.answers[at] if forecasted else scratch.answer
    made = state.ledger.records[at] if forecasted else scratch.record
    stuck = state.standstill.scalars[0].label_repeats > STUCK_ROWS  # so all too easy to forecast
    if (forecasted or new) and not stuck:
        forecaster.score(state.forecaster, leaf, y, answer, made)
    batch = gates.bound(state.gates, dot(state.frozen.equations[leaf], scratch.terms))
    misses = monitor.Misses(abs(y - answer[PREDICTION]), abs(y - prediction), abs(y - batch))
    monitor.observe(state.monitor, leaf, misses, clock)
    if verdict == gates.WILD_LABEL:
        return WILD_LABEL

    state.monitor.leaves[leaf].weight += weight
    repeats = standstill.count_repeats(state.standstill, state.sketcher, y)
    if step:  # unless a stuck label, or a missing or held input, accounts for it
        variance, stretch = widening(state.frozen, state.gates.input_limits, scratch.row, leaf)
        step *= not repeats and residual > _MOST_DEVIATIONS * math.sqrt(variance) + stretch
    low = gates.guard(state.gates, leaf, -np.inf) if state.frozen.guarded else -np.inf
    high = gates.guard(state.gates, leaf, np.inf) if state.frozen.guarded else np.inf
    label = Label(
        y=y,
        weight=weight,
        leaf=leaf,
        row=number,
        clock=clock,
        tested=forecasted or new,
        in_range=inputs == gates.IN_RANGE,
        repeats=repeats,
        step=step,
        low=gates.bound(state.gates, low),
        high=gates.bound(state.gates, high),
    )
    spread = state.gates.spread
    forecaster.learn(state.forecaster, scratch.terms, spread, label, scratch.record, made)
    return LEARNED
