"""Telling a fault from a change: a wild value is ignored, and one that persists is believed.

`core.quality.live` judges each value, and the gates keep the limits and counts that it goes by.
`export` compiles these rules into ONNX, so a change here must be made there too.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST, Flags, Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model
from emlr_kit.core.quality import live
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import equations_of, mean_of, noise_of, target_size
from emlr_kit.stream.learners.rls import follow

IN_RANGE, OUT_OF_RANGE, WILD_INPUT = range(3)  # what `admit_inputs` says of a row
BELIEVED, WILD_LABEL, FAULT = range(3)  # and `admit_label` of a label

PERSISTENT = 3.0  # an input's limits widen after this many excursions
CALM = 0.25  # less this much for each row in between
MARGIN = 0.25  # of the width: limits widen this far past the value, so that a trend stays inside
SPREADS_IN_LIMITS = 100.0  # the spread grows with the limits, once they are this many spreads wide
# Out of range for this many labels, an input is the new normal, and is learned from at its limit.
# The adaptive learner can wait longer, since its fast filter follows the plant meanwhile.
NEW_NORMAL_IF_FIXED, NEW_NORMAL_IF_ADAPTIVE = 500, 5_000


WILD_RESIDUAL = 25.0  # times the usual residual; heavy-tailed plants do reach 10 to 20
RESIDUAL_RATE = 0.01  # the usual residual looks back some 100 labels
FIRST_ALLOWANCE = 0.1  # of the target's spread, since the batch error may be far too small
ALLOWANCE_GROWTH = 4.0  # at each refusal, so that any step gets in within a few labels
ALLOWANCE_FADE = 0.8  # at each label that is believed
ALLOWANCE_OVER_LAST = 2.0  # but never below this many times that label's residual
LARGEST_STEP = 1e3  # in usual residuals: all that a learner needs to know of a larger one
NO_FAR_LABEL = 1e300  # agrees with no label
SLACK_MARGIN = 1.25  # the guard opens this many times as far as a label has gone beyond it
SLACK_FADE = 0.999  # and closes again over some 1,000 labels

_SCALARS = np.dtype(
    [
        ("rows_out_of_range", "i8"),  # in a row
        ("confirming_labels", "i8"),  # in a row, that followed inputs beyond their limits
        ("refused", "i8"),  # labels in a row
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
    "confirming_labels": Field("scalars.confirming_labels", "not negative"),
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
    excursions: Floats  # (d,): a fading count of values beyond the limits
    last_excursions: Floats  # (d,): the latest such value
    bounds: Floats  # (2,): the target's
    beyond_bounds: Floats  # (2,): a fading count of labels, as `excursions` is
    # The rest never changes.
    output_limits: Floats  # (2, L): the batch model's, which the slack opens
    equations: Floats  # (L, d + 1): likewise
    centre: Floats  # (L, d)
    may_widen: Flags  # (d,): false for a term whose limits mark the years that the model covers
    idle_inputs: Floats  # (d,): an input no further from zero is idle; negative if it never is
    resting_label: float  # likewise, the most that the target's meter reads at rest
    lowest: float  # over all the leaves
    highest: float
    least_error: float
    robust: bool
    inferred_bounds: bool
    new_normal_rows: int


def start(model: Model, robust: bool, inferred_bounds: bool, adaptive: bool) -> Gates:
    noise = noise_of(model)
    d = len(model.spread)
    scalars = np.zeros(1, _SCALARS)
    scalars["residual"] = noise.overall
    scalars["allowance"] = FIRST_ALLOWANCE * target_size(model)
    scalars["last_label"] = scalars["last_far_label"] = NO_FAR_LABEL
    return Gates(
        scalars=scalars,
        leaf_residuals=noise.leaves,
        input_limits=np.array(model.input_limits, order="C"),
        spread=model.spread.copy(),
        excursions=np.zeros(d),
        last_excursions=np.zeros(d),
        bounds=np.array(model.target_bounds, dtype=np.float64),
        beyond_bounds=np.zeros(2),
        output_limits=np.array(model.output_limits, order="C"),
        equations=equations_of(model),
        centre=np.array(model.centre, order="C"),
        may_widen=_may_widen(model),
        idle_inputs=live.idle_readings(mean_of(model), model.spread),
        resting_label=live.REST_SHARE * abs(float(np.average(model.level, weights=model.n_rows))),
        lowest=float(model.output_limits[0].min()),
        highest=float(model.output_limits[1].max()),
        least_error=noise.least,
        robust=bool(robust),
        inferred_bounds=inferred_bounds,
        new_normal_rows=NEW_NORMAL_IF_ADAPTIVE if adaptive else NEW_NORMAL_IF_FIXED,
    )


def _may_widen(model: Model) -> Flags:
    columns = model.columns
    return np.array([True] * len(columns.inputs) + [t.years is None for t in columns.terms], bool)


def opened_limits(gates: Gates) -> Floats:
    """The limits that `guard` holds each leaf's prediction within, shape (2, L)."""
    own = gates.scalars[0]
    return np.asarray(gates.output_limits + np.array([[-own["slack_below"]], [own["slack_above"]]]))


@inline
def guard(gates: Gates, leaf: int, prediction: float) -> float:
    own = gates.scalars[0]
    limits = gates.output_limits
    return clamp(prediction, limits[0, leaf] - own.slack_below, limits[1, leaf] + own.slack_above)


@inline
def bound(gates: Gates, value: float) -> float:
    return clamp(value, gates.bounds[0], gates.bounds[1])


@inline
def is_at_rest(gates: Gates, row: Floats, y: float) -> bool:
    return live.is_at_rest(y, gates.resting_label, row, gates.idle_inputs)


@inline
def admit_inputs(gates: Gates, in_equations: Floats, row: Floats, leaf: int, y: float) -> int:
    """Widen the limits of inputs that keep exceeding them, and say where the row then stands."""
    own = gates.scalars[0]
    verdict = IN_RANGE
    for j in range(len(in_equations)):
        beyond = row[j] < gates.input_limits[0, j] or row[j] > gates.input_limits[1, j]
        if beyond and gates.may_widen[j]:
            gates.excursions[j] = min(gates.excursions[j] + 1, 2 * PERSISTENT)
            verdict = max(verdict, _excursion(gates, j, row[j], in_equations[j]))
        else:
            gates.excursions[j] = max(gates.excursions[j] - CALM, 0.0)
    if verdict == IN_RANGE:
        own.rows_out_of_range = own.confirming_labels = 0
        return IN_RANGE
    own.rows_out_of_range += 1
    confirms = live.confirms(y, row, gates.input_limits, gates.equations[leaf], gates.centre[leaf])
    own.confirming_labels = own.confirming_labels + 1 if confirms else 0
    return IN_RANGE if own.rows_out_of_range > gates.new_normal_rows else verdict


@inline
def _excursion(gates: Gates, j: int, value: float, used: float) -> int:
    low, high = gates.input_limits[0, j], gates.input_limits[1, j]
    robust = gates.robust
    is_far = live.is_far_input(value, low, high)
    confirming = gates.scalars[0].confirming_labels
    fault_code = is_far and live.is_input_code(value, gates.last_excursions[j], confirming)
    gates.last_excursions[j] = value
    if robust and gates.excursions[j] < PERSISTENT:
        return WILD_INPUT if used and is_far else IN_RANGE
    if abs(value) <= LARGEST and not (robust and fault_code):
        width = high - low
        reach = MARGIN * width + max(value - high, low - value)
        reach = min(reach, width) if robust and width else reach
        low, high = (low - reach, high) if value < low else (low, high + reach)
        gates.input_limits[0, j], gates.input_limits[1, j] = low, high
        gates.spread[j] = max(gates.spread[j], (high - low) / (SPREADS_IN_LIMITS if width else 2))
    return OUT_OF_RANGE if robust and used and not low <= value <= high else IN_RANGE


@inline
def usual_residual(gates: Gates, leaf: int) -> float:
    return max(gates.scalars[0].residual, gates.leaf_residuals[leaf])  # type: ignore[no-any-return]


@inline
def admit_label(
    gates: Gates, leaf: int, y: float, prediction: float, residual: float, at_rest: bool
) -> tuple[int, float]:
    """Whether to believe a label, and `Label.step`."""
    own = gates.scalars[0]
    least = gates.least_error
    wild = WILD_RESIDUAL * usual_residual(gates, leaf)
    outside = y < gates.lowest - own.slack_below or y > gates.highest + own.slack_above
    may_be_code = gates.robust and outside and not at_rest
    width = gates.highest - gates.lowest
    if may_be_code and live.is_far_label(y, prediction, residual, width, wild):
        is_code = live.is_label_code(y, own.last_far_label, residual)
        own.last_far_label = y
        if is_code:
            return FAULT, 0.0
    allowance = max(own.allowance, wild)
    if gates.robust and residual > allowance:
        own.allowance = ALLOWANCE_GROWTH * allowance
        own.refused += 1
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
def _slack(slack: float, beyond: float, least: float) -> float:
    return max(SLACK_FADE * slack if slack > least else 0.0, SLACK_MARGIN * beyond)
