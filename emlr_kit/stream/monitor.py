"""The running figures behind prediction intervals and `health`."""

import math

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.stream import state as at
from emlr_kit.stream.rls import follow
from emlr_kit.stream.state import State

TRAFFIC_ROWS = 1_000  # how far back the shares of traffic look
STRAINED = 1.5  # times the batch error
PERSISTENT_ROWS = 250
_WIDTH_STEP = 0.05
_MOST = 8.0  # one error counts as at most this many of its mean, since wild labels are scored too


@inline
def score(state: State, leaf: int, forecast: Floats, y: float) -> None:
    """Widen intervals after a miss and narrow them after a hit, so as to settle at the coverage."""
    stream, own = state.stream[0], state.leaves[leaf]
    error = abs(y - forecast[at.PREDICTION])
    missed = error > forecast[at.HALF_WIDTH]
    step = _WIDTH_STEP * (missed - (1 - stream.coverage))
    stream.width = clamp(stream.width * math.exp(step), 1e-2, 1e2)
    relative = follow(
        own.relative_error,
        min(error / stream.interval_error, _MOST * own.relative_error),
        0.005,
        1e-3,
    )
    stream.interval_error = follow(
        stream.interval_error,
        min(error / own.relative_error, _MOST * stream.interval_error),
        0.02,
        stream.least_error,
    )
    own.relative_error = min(relative, 1e3)
    own.scored += 1
    own.error += max(0.02, 1 / own.scored) * (min(error, 30 * half_width(state, leaf)) - own.error)


@inline
def half_width(state: State, leaf: int) -> float:
    stream = state.stream[0]
    return stream.width * stream.interval_error * state.leaves[leaf].relative_error  # type: ignore[no-any-return]


@inline
def observe(state: State, leaf: int, residual: float, batch_residual: float) -> None:
    """Count a row, with the residuals that the updated and the batch equation leave on it."""
    stream, own = state.stream[0], state.leaves[leaf]
    own.traffic = 1 + own.traffic * math.exp((own.last_visit - stream.seen) / TRAFFIC_ROWS)
    own.last_visit = stream.seen
    own.seen += 1

    strain = min(residual / own.noise, _MOST)
    own.strain += 0.01 * (strain - own.strain)
    own.strained_rows = _tally(own.strained_rows, own.strain)
    stream.strain += 0.01 * (strain - stream.strain)
    stream.strained_rows = _tally(stream.strained_rows, stream.strain)

    block = stream.seen // at.BLOCK_ROWS % at.BLOCKS
    so_far = state.blocks[block] if stream.seen % at.BLOCK_ROWS else 0.0
    state.blocks[block] = so_far + min(batch_residual / own.noise, _MOST) / at.BLOCK_ROWS
    stream.seen += 1


@inline
def _tally(rows: float, strain: float) -> float:
    return clamp(rows + (1 if strain > STRAINED else -1), 0.0, 2.0 * PERSISTENT_ROWS)
