"""Telling a fault from a change: a wild value is ignored, and one that persists is believed.

A value that is far off and repeats exactly is a fault code, however long it lasts. A measurement
does not do both. `export` compiles these rules into ONNX, so a change here must be made there too.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import LEAST_SQUARE, noise_of, target_size, unit_variance_of
from emlr_kit.stream.learners.rls import follow

IN_RANGE, OUT_OF_RANGE, WILD_INPUT = range(3)  # what `admit_inputs` says of a row
BELIEVED, WILD_LABEL, FAULT = range(3)  # and `admit_label` of a label

PERSISTENT = 3.0  # an input's limits widen after this many excursions
CALM = 0.25  # less this much for each row in between
CODE_WIDTHS = 0.5  # an input this many widths beyond its limits may be a code
MARGIN = 0.25  # of the width: limits widen this far past the value, so that a trend stays inside
SPREADS_IN_LIMITS = 100.0  # the spread grows with the limits, once they are this many spreads wide
# Out of range for this long, an input is learned from at its limit, by a learner that has no other
# way to follow the plant meanwhile.
NEW_NORMAL_ROWS = 500

WILD_RESIDUAL = 25.0  # times the usual residual; heavy-tailed plants do reach 10 to 20
RESIDUAL_RATE = 0.01  # the usual residual looks back some 100 labels
FIRST_ALLOWANCE = 0.1  # of the target's spread, since the batch error may be far too small
ALLOWANCE_GROWTH = 4.0  # at each refusal, so that any step gets in within a few labels
ALLOWANCE_FADE = 0.8  # at each label that is believed
ALLOWANCE_OVER_LAST = 2.0  # but never below this many times that label's residual
LARGEST_STEP = 1e3  # in usual residuals: all that a learner needs to know of a larger one
FAR_WIDTHS = 5.0  # a label is far off at this many widths of the target's range
FAR_SIZES = 2.0  # or at this many times the smaller of it and its prediction: a ratio of 3
AGREEMENT = 0.5  # of the residual: two far labels this near each other measure the same thing
NO_FAR_LABEL = 1e300  # agrees with no label
SLACK_MARGIN = 1.25  # the guard opens this many times as far as a label has gone beyond it
SLACK_FADE = 0.999  # and closes again over some 1,000 labels

_SCALARS = np.dtype(
    [
        ("rows_out_of_range", "i8"),  # in a row
        ("refused", "i8"),  # likewise, labels
        ("residual", "f8"),  # the running mean of absolute residuals
        ("allowance", "f8"),  # a larger residual is wild, unless it is usual
        ("last_label", "f8"),  # that was believed
        ("last_far_label", "f8"),
        ("slack_below", "f8"),
        ("slack_above", "f8"),
    ]
)

SCHEMA = {
    "rows_out_of_range": Field("scalars.rows_out_of_range", "not negative"),
    "labels_refused": Field("scalars.refused", "not negative"),
    "residual": Field("scalars.residual", "positive"),
    "allowance": Field("scalars.allowance", "not negative"),
    "last_label": Field("scalars.last_label"),
    "last_far_label": Field("scalars.last_far_label"),
    "slack_below": Field("scalars.slack_below", "not negative"),
    "slack_above": Field("scalars.slack_above", "not negative"),
    "leaf_residuals": Field("leaf_residuals", "positive"),
    "input_limits": Field("input_limits", "infinite"),
    "spread": Field("spread", "not negative"),
    "unit_variance": Field("unit_variance", "not negative"),
    "excursions": Field("excursions", "not negative"),
    "last_excursions": Field("last_excursions", "infinite"),
    "target_bounds": Field("bounds", "infinite"),
    "beyond_bounds": Field("beyond_bounds", "not negative"),
}


class Gates(NamedTuple):
    scalars: Records  # (1,)
    leaf_residuals: Floats  # (L,): as `residual`, for each leaf
    input_limits: Floats  # (2, d)
    spread: Floats  # (d,)
    unit_variance: Floats  # (d,): as in `Terms`
    excursions: Floats  # (d,): a fading count of values beyond the limits
    last_excursions: Floats  # (d,): the latest such value
    bounds: Floats  # (2,): the target's
    beyond_bounds: Floats  # (2,): a fading count of labels, as `excursions` is
    # The rest never changes.
    output_limits: Floats  # (2, L): the batch model's, which the slack opens
    lowest: float  # over all the leaves
    highest: float
    least_error: float
    robust: bool
    inferred_bounds: bool
    has_new_normal: bool


def start(model: Model, robust: bool, inferred_bounds: bool, has_new_normal: bool) -> Gates:
    noise, scalars, d = noise_of(model), np.zeros(1, _SCALARS), len(model.spread)
    scalars["residual"], scalars["allowance"] = noise.overall, FIRST_ALLOWANCE * target_size(model)
    scalars["last_label"] = scalars["last_far_label"] = NO_FAR_LABEL
    return Gates(
        scalars=scalars,
        leaf_residuals=noise.leaves,
        input_limits=np.array(model.input_limits, order="C"),
        spread=model.spread.copy(),
        unit_variance=unit_variance_of(model),
        excursions=np.zeros(d),
        last_excursions=np.zeros(d),
        bounds=np.array(model.target_bounds, dtype=np.float64),
        beyond_bounds=np.zeros(2),
        output_limits=np.array(model.output_limits, order="C"),
        lowest=float(model.output_limits[0].min()),
        highest=float(model.output_limits[1].max()),
        least_error=noise.least,
        robust=bool(robust),
        inferred_bounds=inferred_bounds,
        has_new_normal=has_new_normal,
    )


def opened_limits(gates: Gates) -> Floats:
    """The limits that `guard` holds each leaf's prediction within, shape (2, L)."""
    own = gates.scalars[0]
    return np.asarray(gates.output_limits + np.array([[-own["slack_below"]], [own["slack_above"]]]))


@inline
def guard(gates: Gates, leaf: int, prediction: float) -> float:
    own, limits = gates.scalars[0], gates.output_limits
    return clamp(prediction, limits[0, leaf] - own.slack_below, limits[1, leaf] + own.slack_above)


@inline
def bound(gates: Gates, value: float) -> float:
    return clamp(value, gates.bounds[0], gates.bounds[1])


@inline
def admit_inputs(gates: Gates, in_equations: Floats, row: Floats) -> int:
    """Widen the limits of inputs that keep exceeding them, and say where the row then stands."""
    own, verdict = gates.scalars[0], IN_RANGE
    for j in range(len(in_equations)):
        if row[j] < gates.input_limits[0, j] or row[j] > gates.input_limits[1, j]:
            gates.excursions[j] = min(gates.excursions[j] + 1, 2 * PERSISTENT)
            verdict = max(verdict, _excursion(gates, j, row[j], in_equations[j]))
        else:
            gates.excursions[j] = max(gates.excursions[j] - CALM, 0.0)
    own.rows_out_of_range = own.rows_out_of_range + 1 if verdict else 0
    is_normal = gates.has_new_normal and own.rows_out_of_range > NEW_NORMAL_ROWS
    return IN_RANGE if is_normal else verdict


@inline
def _excursion(gates: Gates, j: int, value: float, used: float) -> int:
    low, high, robust = gates.input_limits[0, j], gates.input_limits[1, j], gates.robust
    width, distance = high - low, max(value - high, low - value)
    is_far = distance > CODE_WIDTHS * width > 0
    fault_code = is_far and value == gates.last_excursions[j]
    gates.last_excursions[j] = value
    if robust and gates.excursions[j] < PERSISTENT:
        return WILD_INPUT if used and is_far else IN_RANGE
    if abs(value) <= LARGEST and not (robust and fault_code):
        reach = MARGIN * width + distance
        reach = min(reach, width) if robust and width else reach
        low, high = (low - reach, high) if value < low else (low, high + reach)
        spread = max(gates.spread[j], (high - low) / (SPREADS_IN_LIMITS if width else 2))
        gates.input_limits[0, j], gates.input_limits[1, j], gates.spread[j] = low, high, spread
        gates.unit_variance[j] = used / max(spread**2, LEAST_SQUARE)
    return OUT_OF_RANGE if robust and used and not low <= value <= high else IN_RANGE


@inline
def usual_residual(gates: Gates, leaf: int) -> float:
    return max(gates.scalars[0].residual, gates.leaf_residuals[leaf])  # type: ignore[no-any-return]


@inline
def admit_label(
    gates: Gates, leaf: int, y: float, prediction: float, residual: float
) -> tuple[int, float]:
    """Whether to believe a label, and `Label.step`."""
    own, least = gates.scalars[0], gates.least_error
    wild = WILD_RESIDUAL * usual_residual(gates, leaf)
    if gates.robust and _is_far(gates, y, prediction, residual, wild):
        # Only another far label, near this one and not equal to it, shows it to be a measurement.
        confirmed = 0 < abs(y - own.last_far_label) <= AGREEMENT * residual
        own.last_far_label = y
        if not confirmed:
            return FAULT, 0.0
    allowance = max(own.allowance, wild)
    if gates.robust and residual > allowance:
        own.allowance, own.refused = ALLOWANCE_GROWTH * allowance, own.refused + 1
        return WILD_LABEL, 0.0

    step = min(residual / own.residual, LARGEST_STEP) if residual > wild and own.refused else 0.0
    own.refused = 0
    own.allowance = max(ALLOWANCE_FADE * own.allowance, ALLOWANCE_OVER_LAST * residual)
    if y != own.last_label:  # a label that stands still says nothing of the noise to come
        own.residual = follow(own.residual, residual, RESIDUAL_RATE, least)
        in_leaf = gates.leaf_residuals[leaf]
        gates.leaf_residuals[leaf] = follow(in_leaf, residual, RESIDUAL_RATE, least)
    own.last_label = y
    # A label beyond its leaf's limits opens those of every leaf, since the plant has moved.
    own.slack_below = _slack(own.slack_below, gates.output_limits[0, leaf] - y, least)
    own.slack_above = _slack(own.slack_above, y - gates.output_limits[1, leaf], least)
    check_bounds(gates, y)
    return BELIEVED, step


@inline
def check_bounds(gates: Gates, y: float) -> None:
    """A bound that was only inferred from the history is given up if labels keep passing it."""
    if not gates.inferred_bounds:
        return
    for side, sign in enumerate((-1.0, 1.0)):
        beyond = sign * (y - gates.bounds[side]) > gates.scalars[0].residual
        gates.beyond_bounds[side] = max(gates.beyond_bounds[side] + (1.0 if beyond else -CALM), 0.0)
        if gates.beyond_bounds[side] >= PERSISTENT:
            gates.bounds[side] = sign * np.inf


@inline
def _is_far(gates: Gates, y: float, prediction: float, residual: float, wild: float) -> bool:
    """Zero never is, since a plant can stop. Nor is anything, if the target has never varied."""
    own, width = gates.scalars[0], gates.highest - gates.lowest
    outside = y < gates.lowest - own.slack_below or y > gates.highest + own.slack_above
    other_size = max(FAR_SIZES * min(abs(y), abs(prediction)), min(width, wild))
    return bool(outside and y != 0 and width > 0 and residual > min(FAR_WIDTHS * width, other_size))


@inline
def _slack(slack: float, beyond: float, least: float) -> float:
    return max(SLACK_FADE * slack if slack > least else 0.0, SLACK_MARGIN * beyond)
