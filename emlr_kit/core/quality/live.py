"""Judging one reading or label as it comes, against the limits that a model has learned.

A value that is far off and repeats exactly is a fault code, unless the rest of the row confirms it.
The labels confirm a new set-point by following it, and an idle input confirms a meter at rest.
`export` compiles these rules into ONNX, so a change here must be made there too.
"""

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp

CODE_WIDTHS = 0.5  # an input is far off at this many widths beyond its limits
FAR_WIDTHS = 5.0  # a label is far off at this many widths of the target's range
FAR_SIZES = 2.0  # or at this many times the smaller of it and its prediction: a ratio of 3
AGREEMENT = 0.5  # of the residual: two far labels this near each other measure the same thing
CONFIRMING_LABELS = 20  # in a row show a repeated input to be real; chance seldom gives so many
REST_SHARE = 0.05  # of its usual size: a meter at rest may read this far from zero
_RUNNING_SPREADS = 1.5  # an input whose mean is this far from zero is seldom zero while running
_USUAL_SPREADS = 2.0  # and it seldom goes further than this from its mean


def idle_readings(mean: Floats, spread: Floats) -> Floats:
    """How far from zero each input is when idle. Negative for one whose zero shows no stop."""
    least_usual = np.maximum(np.abs(mean) - _USUAL_SPREADS * spread, 0.0)
    return np.where(np.abs(mean) > _RUNNING_SPREADS * spread, REST_SHARE * least_usual, -1.0)


@inline
def is_at_rest(y: float, resting_label: float, row: Floats, idle: Floats) -> bool:
    """Whether a label may be that of a stopped plant: zero, or near it while an input is idle."""
    if abs(y) <= resting_label:
        for j in range(len(idle)):
            if abs(row[j]) <= idle[j]:
                return True
    return y == 0


@inline
def is_far_input(value: float, low: float, high: float) -> bool:
    return max(value - high, low - value) > CODE_WIDTHS * (high - low) > 0


@inline
def is_input_code(value: float, last_beyond_limits: float, confirming_labels: int) -> bool:
    """Whether a far input is a fault code."""
    return value == last_beyond_limits and confirming_labels < CONFIRMING_LABELS


@inline
def confirms(y: float, row: Floats, limits: Floats, equation: Floats, centre: Floats) -> bool:
    """Whether an equation is nearer the label with the inputs as they are than held in limits."""
    error = y - equation[0]
    beyond = 0.0
    for j in range(len(centre)):
        if abs(row[j]) <= LARGEST:
            held = clamp(row[j], limits[0, j], limits[1, j])
            error -= equation[j + 1] * (held - centre[j])
            beyond += equation[j + 1] * (row[j] - held)
    return bool(abs(error - beyond) < abs(error))


@inline
def is_far_label(y: float, prediction: float, residual: float, width: float, wild: float) -> bool:
    """Whether a label outside the target's range, of this `width`, is far enough to be a code.

    `wild` is the least residual that counts as wild.
    """
    other_size = max(FAR_SIZES * min(abs(y), abs(prediction)), min(width, wild))
    return width > 0 and residual > min(FAR_WIDTHS * width, other_size)


@inline
def is_label_code(y: float, last_far_label: float, residual: float) -> bool:
    """Only another far label, near this one and not equal to it, shows it to be a measurement."""
    return not 0 < abs(y - last_far_label) <= AGREEMENT * residual
