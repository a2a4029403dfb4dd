"""The steps, over the rows of a table."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import Cells, cell
from emlr_kit.stream.ledger import by_values, entries, provisional
from emlr_kit.stream.ledger.entries import NO_KEY, NONE
from emlr_kit.stream.memory import TIME
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import learning, placing, predicting
from emlr_kit.stream.steps.predicting import WHAT_IF
from emlr_kit.stream.steps.schedule import Schedule

PREDICT, LEARN, REPLAY = range(3)


class Block(NamedTuple):
    """Rows, with an entry for each in those of the arrays that the job uses."""

    n_rows: int
    cells: Cells
    keys: Ints  # empty unless the stream has a key
    times: Floats  # likewise, unless the rows are dated
    labels: Floats
    weights: Floats
    numbers: Ints  # each row's number, once it is predicted
    ticks: Ints  # its tick
    terms: Floats  # (n, terms): and its derived terms
    leaves: Ints
    statuses: Ints
    answers: Floats  # (n, 3): the prediction and its interval
    asked: int  # to predict: what is asked for, or WHAT_IF
    n_predicted: int  # to replay: the rows before this were predicted by an earlier call
    schedule: Schedule  # to replay


@lean_kernel
def run_rows(state: State, block: Block, job: int) -> None:
    """One kernel for all the jobs, so that the steps are compiled once."""
    if job == LEARN:
        for i in range(block.n_rows):
            learning.learn(state, _fetch(state, block, i), NONE, block.labels[i], block.weights[i])
    elif job == REPLAY:
        _replay(state, block)
    elif block.asked != WHAT_IF and state.ledger.keyed:
        _predict_by_key(state, block)
    elif block.asked == WHAT_IF or not _predict_provisionally(state, block):
        _predict_what_ifs(state, block)


@inline
def _predict_what_ifs(state: State, block: Block) -> None:
    """Each follows the last, unless it may be part of a sweep along a curve.

    The equations fade toward the lasting ones from row to row, which would distort the curve.
    """
    number = NONE
    for i in range(block.n_rows):
        _fetch(state, block, i)
        is_later = state.scratch.time[0] > state.scratch.memory[TIME]
        starts_afresh = i == 0 or (state.frozen.is_swept and not is_later)
        number = placing.begin_what_ifs(state) if starts_afresh else number + 1
        _predict_what_if(state, block, i, number)


@inline
def _replay(state: State, block: Block) -> None:
    """Before each row is predicted, and after the last, learn the labels that are due."""
    ledger = state.ledger
    schedule = block.schedule
    if not ledger.keyed:
        key = (
            _fetch(state, block, block.n_predicted) if block.n_predicted < block.n_rows else NO_KEY
        )
        provisional.note_single_row(state.provisional, ledger, state.memory, key)
    learned = 0
    for i in range(block.n_predicted, block.n_rows + 1):
        while learned < len(schedule.rows) and schedule.before[learned] <= i:
            _learn_replayed(state, block, schedule.rows[learned])
            learned += 1
        if i < block.n_rows:
            key = _fetch(state, block, i)
            is_exact = key != NO_KEY and entries.is_exact(ledger, key)
            _predict(state, block, i, key, placing.find_exact(state, key) if is_exact else NONE)


@inline
def _learn_replayed(state: State, block: Block, i: int) -> None:
    key = _fetch(state, block, i)
    entries.copy(block.terms[i], state.scratch.row[state.frozen.n_inputs :])
    state.scratch.tick[0] = block.ticks[i]
    learning.learn(state, key, block.numbers[i], block.labels[i], 1.0)


@inline
def _predict_by_key(state: State, block: Block) -> None:
    """Rows with no key are what-ifs, of which each run carries on from the last real row."""
    what_if = NONE  # the number that the next in such a run would have
    for i in range(block.n_rows):
        key = _fetch(state, block, i)
        if key == NO_KEY:
            what_if = placing.begin_what_ifs(state) if what_if == NONE else what_if + 1
            _predict_what_if(state, block, i, what_if)
        else:
            what_if = NONE
            _predict(state, block, i, key, placing.find_exact(state, key))


@inline
def _predict_provisionally(state: State, block: Block) -> bool:
    """Returns False, having done nothing, if the rows can only be what-ifs."""
    ledger = state.ledger
    if block.n_rows == 0:
        return False
    first = (
        NONE if entries.is_exact(ledger, _fetch(state, block, 0)) else _place_table(state, block)
    )
    n_repeated = 0 if first == NONE else ledger.scalars[0].count - first
    n_new = block.n_rows - n_repeated
    if n_new > 0 and not provisional.begin_table(state.provisional, ledger, state.memory, n_new):
        return False
    for i in range(block.n_rows):
        key = _fetch(state, block, i)
        repeated = first + i if i < n_repeated else NONE
        if entries.is_exact(ledger, key):
            repeated = placing.find_exact(state, key)
        _predict(state, block, i, key, repeated)
    return True


@inline
def _place_table(state: State, block: Block) -> int:
    """`_find_table`, for undated rows that are about to be predicted."""
    first = _find_table(state, block)
    presumed_real = state.provisional.scalars[0].style != provisional.SINGLY
    if presumed_real and block.n_rows == 1:
        key = _fetch(state, block, 0)
        by_values.note_question(state.habits, state.ledger, key, block.asked, first)
    elif presumed_real:
        by_values.note_asked(state.habits, block.asked, first)
    return first


@inline
def _find_table(state: State, block: Block) -> int:
    """The row from which a table repeats rows that wait, or NONE. It may run on into new rows."""
    ledger = state.ledger
    key = _fetch(state, block, 0)
    if block.n_rows == 1:
        return by_values.find_question(state.habits, ledger, key, block.asked)
    stands_still = _fetch(state, block, 1) == key
    if stands_still and not by_values.may_repeat_newest(state.habits, ledger, block.asked):
        return NONE
    same_table = ledger.scalars[0].count - block.n_rows
    if _repeats_from(state, block, same_table):
        return same_table  # type: ignore[no-any-return]
    equal = entries.find(ledger, key, NONE)
    is_rare = state.habits.scalars[0].chance < by_values.RARE
    return equal if is_rare and _repeats_from(state, block, equal) else NONE


@lean_kernel
def _repeats_from(state: State, block: Block, first: int) -> bool:
    """Whether two rows or more of the table overlap those from `first` on, and all are the same."""
    overlap = min(block.n_rows, state.ledger.scalars[0].count - first)
    for i in range(overlap):
        if not entries.waits_with_key(state.ledger, first + i, _fetch(state, block, i)):
            return False
    return overlap >= 2


@lean_kernel
def _fetch(state: State, block: Block, i: int) -> int:
    """Put a row in scratch, and return its key."""
    row = state.scratch.row
    for j in range(len(row)):
        row[j] = cell(block.cells, i, j)
    state.scratch.time[0] = block.times[i] if len(block.times) else np.nan
    return placing.take_row(state, block.keys[i] if len(block.keys) else NO_KEY)


@lean_kernel
def _predict(state: State, block: Block, i: int, key: int, repeated: int) -> None:
    block.numbers[i], block.leaves[i] = predicting.predict(state, key, repeated)
    block.ticks[i] = state.scratch.tick[0]
    block.statuses[i] = state.scratch.status[0]
    entries.copy(state.scratch.answer, block.answers[i])
    entries.copy(state.scratch.row[state.frozen.n_inputs : len(state.frozen.mean)], block.terms[i])


@lean_kernel
def _predict_what_if(state: State, block: Block, i: int, number: int) -> None:
    predicting.predict_what_if(state, number)
    block.statuses[i] = state.scratch.status[0]
    entries.copy(state.scratch.answer, block.answers[i])
