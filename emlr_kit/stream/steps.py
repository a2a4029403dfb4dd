"""Predicting and learning a row.

The steps are inlined, since passing the state to a function costs as much as most of them do.
"""

from math import inf

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.compiler import inline, lean_kernel, row_kernel
from emlr_kit.core.evaluation import clamp, offset
from emlr_kit.core.tree import find_leaf
from emlr_kit.core.vectors import dot
from emlr_kit.stream import state as at
from emlr_kit.stream.blend import learn_blend, learn_equations
from emlr_kit.stream.fixed import learn_fixed
from emlr_kit.stream.gates import IN_RANGE, WILD, admit_inputs, admit_label
from emlr_kit.stream.monitor import half_width, observe, score
from emlr_kit.stream.pending import claim, key_of, record
from emlr_kit.stream.state import State

_UNMATCHED_ROWS = 100  # after this many labels with no forecast on record, none is expected


@inline
def _forecast(state: State, row: Floats, leaf: int, held: bool) -> float:
    """Fill scratch with the row's terms and forecast. Returns the prediction before its guard."""
    stream, features, vectors = state.stream[0], state.features, state.leaf_vectors[leaf]
    local, shared, now = state.scratch[at.LOCAL], state.scratch[at.SHARED], state.scratch[at.NOW]
    local[0] = shared[0] = 1.0
    for j in range(features.shape[1]):
        value, centre, used = row[j], vectors[at.CENTRE, j + 1], features[at.IN_EQUATIONS, j]
        low, high = (features[at.LOW, j], features[at.HIGH, j]) if held else (-inf, inf)
        local[j + 1] = used * offset(value, centre, low, high)
        shared[j + 1] = local[j + 1] + used * (centre - features[at.MEAN, j])

    slow = dot(vectors[at.SLOW], local) + dot(state.shared_vectors[at.SLOW], shared)
    now[at.BASE] = slow
    now[0] = dot(vectors[at.BATCH], local) - slow
    now[1] = dot(vectors[at.FAST], local) + dot(state.shared_vectors[at.FAST], shared) - slow
    now[2] = dot(state.shared_vectors[at.LINE], shared) - slow
    now[3] = state.leaves[leaf].label - slow
    for k in range(at.LAST_LABEL, at.INPUTS):
        now[k] = state.blend[at.MEMORY, k]
    now[at.LAST_LABEL] -= slow
    free = slow + dot(state.blend[at.WEIGHTS], now)

    own = state.leaves[leaf]
    guarded = clamp(free, own.low - stream.slack_below, own.high + stream.slack_above)
    now[at.PREDICTION] = guarded if stream.guarded else free
    now[at.HALF_WIDTH] = half_width(state, leaf)
    return free


@inline
def predict_row(state: State, row: Floats) -> float:
    """The prediction. The interval's half width is left in scratch."""
    leaf, now = find_leaf(state.nodes, state.category_left, row), state.scratch[at.NOW]
    _forecast(state, row, leaf, state.stream[0].guarded != 0)
    now[at.KEY] = key_of(row)
    record(state, now)
    return now[at.PREDICTION]  # type: ignore[no-any-return]


@row_kernel
def apply_row(state: State, row: Floats) -> int:
    return find_leaf(state.nodes, state.category_left, row)


@inline
def learn_row(state: State, row: Floats, y: float, weight: float) -> None:
    stream, now = state.stream[0], state.scratch[at.NOW]
    if not (abs(y) <= LARGEST and weight > 0):
        stream.skipped += 1
        return
    key, leaf = key_of(row), find_leaf(state.nodes, state.category_left, row)
    number = claim(state, key)
    inputs = admit_inputs(state, row)
    free = _forecast(state, row, leaf, _within_reach(state, row))
    forecast = state.pending[number % at.PENDING_ROWS] if number >= 0 else now
    # Where labels are matched to forecasts, one without a forecast is no fair test.
    scored = number >= 0 or stream.seen - stream.seen_at_match > _UNMATCHED_ROWS
    if scored:
        score(state, leaf, forecast, y)
    observe(state, leaf, abs(y - now[at.PREDICTION]), abs(y - now[at.BASE] - now[0]))
    if inputs == WILD:
        stream.wild_inputs += 1
        return
    if not admit_label(state, leaf, y, min(abs(y - free), abs(y - now[at.PREDICTION]))):
        stream.wild_labels += 1
        return

    state.leaves[leaf].weight += weight
    stream.repeats = stream.repeats + 1 if stream.robust and key == stream.last_key else 0
    stream.last_key = key
    if not stream.forgetting:
        if scored:
            learn_blend(state, forecast, y, weight)
        newest = number < 0 or number == stream.newest_match
        learn_equations(state, leaf, y, weight, inputs == IN_RANGE, newest)
    elif inputs == IN_RANGE:
        learn_fixed(state, leaf, y, weight)


@inline
def _within_reach(state: State, row: Floats) -> bool:
    """Whether to hold the inputs within their limits for learning.

    An unguarded model predicts as if an infinity were missing, so it must learn that way too.
    """
    if state.stream[0].guarded or state.stream[0].robust:
        return True
    for j in range(state.features.shape[1]):  # noqa: SIM110 (numba has no `any`)
        if LARGEST < abs(row[j]) < inf:
            return True
    return False


@inline
def _fetch(cells: Floats, start: int, step: int, row: Floats) -> Floats:
    for j in range(len(row)):
        row[j] = cells[start + j * step]
    return row


@lean_kernel
def predict_rows(
    state: State, cells: Floats, row_step: int, step: int, row: Floats, predictions: Floats
) -> None:
    """The rows are as from `flatten`, and `row` is room for one of them."""
    for i in range(len(predictions)):
        predictions[i] = predict_row(state, _fetch(cells, i * row_step, step, row))


@lean_kernel
def learn_rows(
    state: State, cells: Floats, row_step: int, step: int, row: Floats, y: Floats, weight: Floats
) -> None:
    for i in range(len(y)):
        learn_row(state, _fetch(cells, i * row_step, step, row), y[i], weight[i])
