"""Learning how much to believe each filter and the latest labels.

The weights are fitted by recursive least squares to what was known when each row was predicted.
Fitted to what is known when a late label arrives, they would trust the fast filter far too much.
"""

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.vectors import dot
from emlr_kit.stream import state as at
from emlr_kit.stream.filters import learn_filter
from emlr_kit.stream.rls import follow, project, update
from emlr_kit.stream.state import State

BLEND_VARIANCE = 0.03
_FADE = 1e-5
_SURPRISE = 5.0  # recent errors this many times the usual mean that the weights are out of date
_BEHIND = 1.25  # the slow filter forgets faster while its error is this many times the fast one's
_MEMORY_RATES = (0.3, 0.05, 0.01)
_STUCK_ROWS = 20  # more rows than this with the same inputs teach the long-lived equations nothing


@inline
def learn_blend(state: State, forecast: Floats, y: float, weight: float) -> None:
    stream, weights = state.stream[0], state.blend[at.WEIGHTS]
    least, slow_miss = stream.least_error, y - forecast[at.BASE]
    error = slow_miss - dot(weights, forecast)
    stream.error = follow(stream.error, abs(error), 0.1, least)
    # A spell of tiny errors must not make the weights certain for ever.
    scale = max(stream.error, 0.2 * stream.usual_error)
    surprise = min(max(stream.error / stream.usual_error - _SURPRISE, 0.0), 1.0)
    if stream.repeats > 10 * _STUCK_ROWS and surprise == 0:
        return
    if stream.repeats <= _STUCK_ROWS:
        capped = min(abs(error), 8 * stream.usual_error)
        stream.usual_error = follow(stream.usual_error, capped, 0.003, least)
    stream.slow_error = follow(stream.slow_error, abs(slow_miss), 0.01, least)
    stream.fast_error = follow(
        stream.fast_error, abs(slow_miss - forecast[at.FAST_INPUT]), 0.01, least
    )

    covariance, gain = state.blend[: at.INPUTS], state.scratch[at.LEAF_GAIN]
    # Weighting each row by one over its error makes this minimise absolute error.
    noise = scale * (max(abs(error), 0.3 * scale) if stream.robust else scale) / weight
    fade = _FADE + 0.005 * surprise
    update(weights, covariance, gain, error, project(covariance, forecast, gain) + noise, fade)
    for i in range(at.INPUTS):
        covariance[i, i] += fade * BLEND_VARIANCE
        weights[i] *= 1 - fade


@inline
def learn_equations(
    state: State, leaf: int, y: float, weight: float, in_range: bool, newest: bool
) -> None:
    """Update the filters from the row in scratch, and remember it if no later label has come."""
    stream, memory, now = state.stream[0], state.blend[at.MEMORY], state.scratch[at.NOW]
    lasting = weight if in_range and stream.repeats <= _STUCK_ROWS else 0.0
    behind = min(max(stream.slow_error / stream.fast_error - _BEHIND, 0.0), 1.0)
    slow = learn_filter(state, at.SLOW, leaf, y, lasting, 0.05 * behind)
    fast = learn_filter(state, at.FAST, leaf, y, weight, 0.0)
    line = learn_filter(state, at.LINE, leaf, y, lasting, 0.0)
    state.leaves[leaf].label += _MEMORY_RATES[0] * (y - state.leaves[leaf].label)
    if newest:
        memory[at.RESIDUALS], memory[at.RESIDUALS + 1], memory[at.RESIDUALS + 2] = slow, fast, line
        memory[at.LABEL_CHANGE] = y - memory[at.LAST_LABEL] if stream.seen > 1 else 0.0
        memory[at.LAST_LABEL] = y
        for k in range(len(_MEMORY_RATES)):
            mean = at.MEAN_RESIDUALS + k
            memory[mean] += _MEMORY_RATES[k] * (y - now[at.BASE] - memory[mean])
