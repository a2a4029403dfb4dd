"""Telling a fault from a change: a wild value is ignored, and one that persists is believed."""

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.compiler import inline, row_kernel
from emlr_kit.stream import state as at
from emlr_kit.stream.rls import follow
from emlr_kit.stream.state import State

IN_RANGE, OUT_OF_RANGE, WILD = range(3)
_PERSISTENT = 3.0  # excursions, less a quarter for each row in between
_NEW_NORMAL_ROWS = 500  # out of range for this long, an input is learned from at its limit
_WILD_RESIDUAL = 25.0  # times the mean residual


@inline
def admit_inputs(state: State, row: Floats) -> int:
    """Widen the limits of inputs that keep exceeding them, and say where the row then stands."""
    stream, features, verdict = state.stream[0], state.features, IN_RANGE
    for j in range(features.shape[1]):
        value, excursions = row[j], features[at.EXCURSIONS, j]
        if value < features[at.LOW, j] or value > features[at.HIGH, j]:
            features[at.EXCURSIONS, j] = min(excursions + 1, 2 * _PERSISTENT)
            verdict = max(verdict, _excursion(features, j, value, stream.robust != 0))
        else:
            features[at.EXCURSIONS, j] = max(excursions - 0.25, 0.0)
    stream.rows_out_of_range = stream.rows_out_of_range + 1 if verdict else 0
    return IN_RANGE if stream.rows_out_of_range > _NEW_NORMAL_ROWS else verdict


@row_kernel
def _excursion(features: Floats, j: int, value: float, robust: bool) -> int:
    low, high, used = features[at.LOW, j], features[at.HIGH, j], features[at.IN_EQUATIONS, j]
    width, distance = high - low, max(value - high, low - value)
    # A fault code is far off and repeats exactly. A measurement does not do both.
    fault_code = distance > 2 * width > 0 and value == features[at.LAST_EXCURSION, j]
    features[at.LAST_EXCURSION, j] = value
    if robust and features[at.EXCURSIONS, j] < _PERSISTENT:
        return WILD if used and distance > width > 0 else IN_RANGE
    if abs(value) <= LARGEST and not (robust and fault_code):
        reach = 0.25 * width + distance
        reach = min(reach, width) if robust and width else reach
        low, high = (low - reach, high) if value < low else (low, high + reach)
        spread = max(features[at.SPREAD, j], (high - low) / (100 if width else 2))
        features[at.LOW, j], features[at.HIGH, j], features[at.SPREAD, j] = low, high, spread
        features[at.UNIT_VARIANCE, j] = used / max(spread**2, 1e-200)
    return OUT_OF_RANGE if robust and used and not low <= value <= high else IN_RANGE


@inline
def admit_label(state: State, leaf: int, y: float, residual: float) -> bool:
    """Whether to believe a label. Each refusal makes the next one harder, so a step gets in."""
    stream, own = state.stream[0], state.leaves[leaf]
    usual = _WILD_RESIDUAL * stream.residual * max(own.relative_error, 1.0)
    allowance = max(stream.allowance, usual)
    if stream.robust and residual > allowance:
        stream.allowance, stream.refused = 4 * allowance, stream.refused + 1
        return False
    if stream.robust and residual > usual and stream.refused:
        # The plant has stepped: let the level that all leaves share take it at once.
        for which in range(len(state.shared_matrices)):
            state.shared_matrices[which, 0, 0] += min(residual / stream.residual, 1e3) ** 2
    stream.refused = 0
    stream.allowance = max(0.8 * stream.allowance, 2 * residual)
    stream.residual = follow(stream.residual, residual, 0.01, stream.least_error)
    # A label beyond its leaf's limits opens those of every leaf, since the plant has moved.
    stream.slack_below = max(_fade(stream.slack_below, stream.least_error), 1.25 * (own.low - y))
    stream.slack_above = max(_fade(stream.slack_above, stream.least_error), 1.25 * (y - own.high))
    return True


@inline
def _fade(slack: float, least: float) -> float:
    return 0.999 * slack if slack > least else 0.0
