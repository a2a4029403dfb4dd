"""The learner behind `forgetting="auto"`. docs/method.md explains it.

Four rivals forecast each row: the batch equations, a slow and a fast Kalman filter, and an ARX
model. Hedge weighs them for the next row, by their forecasts as they were made. It also weighs the
first three for the lasting equations, by old copies of them.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.model import Model
from emlr_kit.core.signs import obey_by_covariance, pack_signs, sign_workspace
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import LEAST_SQUARE, equations_of, mean_of, noise_of, unit_variance_of
from emlr_kit.stream.learners import arx, hedge, kalman
from emlr_kit.stream.learners.contract import (
    STUCK_ROWS,
    Context,
    Label,
    Learned,
    Past,
    drift_of,
    is_sound,
)
from emlr_kit.stream.learners.hedge import ARX, BATCH, FAST, RIVALS, SLOW
from emlr_kit.stream.learners.kalman import COEFFICIENTS, COVARIANCE
from emlr_kit.stream.learners.rls import SLOW_RATE, dot, follow
from emlr_kit.stream.pace import COPY_ROWS


class Drift(NamedTuple):
    """How a Kalman filter expects the plant to move."""

    variance: float  # of the level, in noise variances
    rows: float  # that it takes to move so far


SLOW_DRIFT = Drift(1.0, 50_000.0)
FAST_DRIFT = Drift(3.0, 300.0)
COMMON_DRIFT = Drift(1.0, 50.0)  # of what the fast filter adds to every leaf
SLOPE_SHARE = 0.1  # of the level's variance, for a slope of one per standard deviation
BATCH_INFLATION = 50.0  # of the batch fit's covariance, since its rows were seldom independent
RIDGE = 1.0  # rows. It bounds the first slopes and covariance where a leaf's rows hardly varied

# Hedge's prior weights. The ARX model draws on the others, and the fast filter seldom lasts.
NEXT_ROW_PRIORS = (0.4, 0.4, 0.4, 1.0)
LASTING_PRIORS = (1.0, 1.0, 0.2, 0.0)
SPARSE_ROWS = 25.0  # labels that are rarer than this favour the batch, in proportion
DISTRUST = 6.0  # a regret that leaves a rival a four-hundredth of its weight

_SCALARS = np.dtype(
    [
        ("next_row", hedge.HEDGE),
        ("lasting", hedge.HEDGE),
        ("slow_error", "f8"),  # the running mean of the filter's absolute innovations
        ("fast_error", "f8"),
    ],
    align=True,
)

NAME, VERSION = "adaptive", 2
SCHEMA = {
    "slow": Field("slow", saved_part=kalman.unpadded),
    "fast": Field("fast", saved_part=kalman.unpadded),
    "common": Field("common", saved_part=kalman.unpadded),
    "copies": Field("copies"),
    "slow_error": Field("scalars.slow_error", "positive"),
    "fast_error": Field("scalars.fast_error", "positive"),
    **{
        f"{mixture}_{part}": Field(f"scalars.{mixture}.{part}", "not negative")
        for mixture in ("next_row", "lasting")
        for part in ("regrets", "weights")
    },
}


class Signs(NamedTuple):
    packed: Ints  # as in `core.signs`
    work: Floats
    equation: Floats  # (p,): room for one


class Adaptive(NamedTuple):
    """With p = d + 1. A forecast's record is the rivals' forecasts, and then the ARX inputs."""

    slow: Floats  # a Kalman filter for each leaf's equation
    fast: Floats  # likewise
    common: Floats  # one for what `fast` adds to every leaf, so that rare ones keep up
    copies: Floats  # (3, L, p): the batch equations, and the filters' as they were some time ago
    arx: arx.Arx  # which is saved apart, so that it outlives a change to the rest
    scalars: Records  # (1,)
    # The rest is fixed by the batch model, or is room to work in.
    centres: Floats  # (L, p): [1, the leaf's centre - the centre of all the data]
    signs: Signs | None  # None spares an unsigned model from compiling the solver
    features: Floats  # (p,): [1, x - the centre of all the data]
    prior: Floats  # (p,): the variances that a filter relaxes toward, over its level's
    gains: Floats
    record: Floats
    robust: bool
    least_error: float


def start(model: Model, robust: bool) -> Adaptive:
    batch, noise = equations_of(model), noise_of(model)
    prior = np.diag(np.append(1.0, SLOPE_SHARE * unit_variance_of(model)))
    first, covariances = _ridge_fit(model)
    fitted = BATCH_INFLATION * covariances
    shifts = (model.centre - mean_of(model)) * model.in_equations
    scalars = np.zeros(1, _SCALARS)
    scalars["slow_error"] = scalars["fast_error"] = noise.overall
    for mixture, priors in (("next_row", NEXT_ROW_PRIORS), ("lasting", LASTING_PRIORS)):
        scalars[mixture]["priors"] = priors
        scalars[mixture]["weights"] = np.eye(RIVALS)[BATCH]  # until a label comes
    return Adaptive(
        slow=kalman.start(first, fitted + SLOW_DRIFT.variance * prior),
        fast=kalman.start(first, fitted + FAST_DRIFT.variance * prior),
        common=kalman.start(np.zeros(len(prior)), COMMON_DRIFT.variance * prior),
        copies=np.stack([batch, first, first]),
        arx=arx.start(model, bool(robust)),
        scalars=scalars,
        centres=np.ascontiguousarray(np.column_stack([np.ones(model.n_leaves), shifts])),
        signs=_signs(model),
        features=np.ones(len(prior)),
        prior=np.ones(len(prior)),
        gains=kalman.room_for_gains(len(prior)),
        record=np.zeros(RIVALS + arx.MOVES + len(model.spread)),
        robust=bool(robust),
        least_error=noise.least,
    )


def _signs(model: Model) -> Signs | None:
    packed = pack_signs(model.slope_signs, model.columns, model.in_equations)
    if not packed.any():
        return None
    return Signs(packed, sign_workspace(packed, len(packed)), np.zeros(len(packed)))


def _ridge_fit(model: Model) -> tuple[Floats, Floats]:
    """The batch equations with a slight ridge, and their covariances in noise variances.

    A slope that was fitted to next to no variation can be huge. The guard hides that from a batch
    model's predictions, but a filter that started from it would take for ever to recover.
    """
    scale = np.sqrt(np.append(1.0, unit_variance_of(model)))
    root = model.information * scale
    inverse = np.linalg.inv(root.swapaxes(1, 2) @ root + RIDGE * np.eye(len(scale)))
    covariances = (inverse + inverse.swapaxes(1, 2)) / 2 * np.outer(scale, scale)
    penalties = RIDGE * model.slopes * model.spread**2
    shrinkage = np.einsum("lij,lj->li", covariances[:, :, 1:], penalties)
    return equations_of(model) - shrinkage, covariances


def resume(learner: Adaptive, batch: Model, past: Past) -> None:
    """The slow filter takes the lasting equations and the fast one the present.

    Each has all the weight until a label comes. The batch equations start with a regret for how
    far they are from the lasting ones.
    """
    own, lasting = learner.scalars[0], past.lasting.equations
    kalman.unpadded(learner.slow)[:, COEFFICIENTS] = lasting
    learner.copies[SLOW] = learner.copies[FAST] = lasting
    kalman.unpadded(learner.fast)[:, COEFFICIENTS] = past.present
    learner.arx.scalars["error"] = own["slow_error"] = own["fast_error"] = past.error
    distance = np.average(drift_of(batch, lasting), weights=batch.n_rows)
    for mixture, rival in (("next_row", FAST), ("lasting", SLOW)):
        own[mixture]["weights"] = np.eye(RIVALS)[rival]
        own[mixture]["regrets"][BATCH] = min(distance / past.error, hedge.MOST_REGRET)


def record_size(learner: Adaptive) -> int:
    return len(learner.record)


def equations(learner: Adaptive, batch: Model, row: int, staleness: float) -> Learned:
    mixed = np.zeros_like(learner.centres)
    _mix_all(learner, row, staleness, mixed)
    return Learned(mixed, batch.information)


@inline
def forecast(
    learner: Adaptive, regressors: Floats, leaf: int, row: int, staleness: float, record: Floats
) -> float:
    own = learner.scalars[0]
    inputs = record[RIVALS:]
    _write_features(learner, regressors, leaf)
    record[BATCH] = dot(regressors, learner.copies[BATCH, leaf])
    record[SLOW] = kalman.predict(learner.slow[leaf], regressors)
    record[FAST] = kalman.predict(learner.fast[leaf], regressors)
    record[FAST] += kalman.predict(learner.common, learner.features)
    arx.write_inputs(learner.arx, learner.features, row, record[SLOW], record[FAST], inputs)
    record[ARX] = record[SLOW] + arx.correction(learner.arx, leaf, inputs)
    mixed = 0.0
    for k in range(RIVALS):
        weight = staleness * own.lasting.weights[k] + (1 - staleness) * own.next_row.weights[k]
        mixed += weight * record[k]
    return _with_signs(learner, learner.signs, regressors, leaf, row, staleness, mixed)


@inline
def _write_features(learner: Adaptive, regressors: Floats, leaf: int) -> None:
    for j in range(1, len(regressors)):
        learner.features[j] = regressors[j] + learner.centres[leaf, j]


@inline
def _with_signs(
    learner: Adaptive,
    signs: Signs | None,
    regressors: Floats,
    leaf: int,
    row: int,
    staleness: float,
    unsigned: float,
) -> float:
    if signs is None:
        return unsigned
    _mix(learner, signs, leaf, row, staleness, signs.equation)
    return dot(signs.equation, regressors)


@lean_kernel
def _mix_all(learner: Adaptive, row: int, staleness: float, mixed: Floats) -> None:
    for leaf in range(len(mixed)):
        _mix(learner, learner.signs, leaf, row, staleness, mixed[leaf])


@lean_kernel
def _mix(
    learner: Adaptive, signs: Signs | None, leaf: int, row: int, staleness: float, equation: Floats
) -> None:
    """Write what `forecast` comes to in a leaf as one equation, with any signs obeyed."""
    own = learner.scalars[0]
    rivals, inputs = learner.record, learner.record[RIVALS:]
    for j in range(len(equation)):
        rivals[BATCH] = learner.copies[BATCH, leaf, j]
        rivals[SLOW] = slow = learner.slow[leaf, COEFFICIENTS, j]
        rivals[FAST] = fast = _fast_coefficient(learner, leaf, j)
        if j == 0:
            arx.write_inputs(learner.arx, learner.centres[leaf], row, slow, fast, inputs)
            rivals[ARX] = slow + arx.correction(learner.arx, leaf, inputs)
        else:
            rivals[ARX] = slow + arx.correction_slope(learner.arx, leaf, j - 1, slow, fast)
        equation[j] = 0.0
        for k in range(RIVALS):
            weight = staleness * own.lasting.weights[k] + (1 - staleness) * own.next_row.weights[k]
            equation[j] += weight * rivals[k]
    if signs is not None:
        obey_by_covariance(signs.packed, learner.slow[leaf, COVARIANCE:], equation, signs.work)


@inline
def _fast_coefficient(learner: Adaptive, leaf: int, j: int) -> float:
    """Coefficient j of the fast filter's equation in a leaf, with the common part added."""
    if j == 0:
        common = kalman.predict(learner.common, learner.centres[leaf])
    else:
        common = learner.common[COEFFICIENTS, j]
    return learner.fast[leaf, COEFFICIENTS, j] + common  # type: ignore[no-any-return]


@inline
def update(
    learner: Adaptive,
    regressors: Floats,
    spread: Floats,
    label: Label,
    context: Context,
    now: Floats,
    made: Floats,
) -> float:
    by_copy = _weigh_rivals(learner, regressors, label, context, made)
    if context.freshness and label.repeats <= STUCK_ROWS:
        weight = context.freshness * label.weight
        arx.update(learner.arx, label.leaf, made[RIVALS:], label.y - made[SLOW], weight)

    _write_features(learner, regressors, label.leaf)
    slow_error, fast_error = label.y - now[SLOW], label.y - now[FAST]
    _update_filters(learner, regressors, spread, label, context, slow_error, fast_error)
    arx.remember(learner.arx, learner.features, label, slow_error, fast_error, context.delay)
    if context.renews_copy:
        for leaf in range(len(learner.slow)):
            for j in range(len(regressors)):
                learner.copies[SLOW, leaf, j] = learner.slow[leaf, COEFFICIENTS, j]
                learner.copies[FAST, leaf, j] = _fast_coefficient(learner, leaf, j)
    return by_copy


@inline
def _weigh_rivals(
    learner: Adaptive, regressors: Floats, label: Label, context: Context, made: Floats
) -> float:
    """Update both sets of weights. Returns the old copies' forecast, by the weights before."""
    next_row, lasting = learner.scalars[0].next_row, learner.scalars[0].lasting
    trust = min(label.weight, 1.0)
    # Labels that come long after an old copy was due say little about the rivals' future.
    head_start = max(context.gap / SPARSE_ROWS, (context.delay / COPY_ROWS) ** 2, 1.0)
    next_row.priors[BATCH] = head_start * NEXT_ROW_PRIORS[BATCH]
    lasting.priors[BATCH] = head_start * LASTING_PRIORS[BATCH]
    # The ARX model could fit the leaves that get labels at the cost of those that get none.
    next_row.priors[ARX] = (1 - context.sampling_bias) * NEXT_ROW_PRIORS[ARX]

    share = context.freshness * trust * hedge.evidence(context.gap, context.delay)
    hedge.update(next_row, RIVALS, made, label.y, learner.arx.scalars[0].error, share)

    by_copies = learner.record
    by_copy = 0.0
    for k in range(len(learner.copies)):
        by_copies[k] = dot(regressors, learner.copies[k, label.leaf])
        by_copy += lasting.weights[k] * by_copies[k]
    share = trust * hedge.evidence(context.gap, max(context.delay, COPY_ROWS))
    if not is_sound(label):  # only the fast filter learns this label, and it must not last
        share = 0.0
        lasting.regrets[FAST] = max(lasting.regrets[FAST], min(lasting.regrets[FAST] + 1, DISTRUST))
    hedge.update(lasting, len(learner.copies), by_copies, label.y, context.lasting_error, share)
    return by_copy


@inline
def _update_filters(
    learner: Adaptive,
    regressors: Floats,
    spread: Floats,
    label: Label,
    context: Context,
    slow_error: float,
    fast_error: float,
) -> None:
    own = learner.scalars[0]
    gap = context.gap
    prior = learner.prior
    gain, common_gain = learner.gains[0], learner.gains[1]
    for j in range(len(spread)):
        prior[j + 1] = SLOPE_SHARE * (spread[j] > 0) / max(spread[j] ** 2, LEAST_SQUARE)

    if is_sound(label):
        slow = learner.slow[label.leaf]
        own.slow_error = follow(own.slow_error, abs(slow_error), SLOW_RATE, learner.least_error)
        variance = _noise(learner, slow_error / own.slow_error, label.weight)
        variance += kalman.project(slow, regressors, gain)
        _correct(slow, gain, slow_error, variance, SLOW_DRIFT, gap, prior)

    fast, common = learner.fast[label.leaf], learner.common
    common[COVARIANCE, 0] += label.step**2  # so that every leaf's level takes a step at once
    own.fast_error = follow(own.fast_error, abs(fast_error), SLOW_RATE, learner.least_error)
    variance = _noise(learner, fast_error / own.fast_error, label.weight)
    variance += kalman.project(fast, regressors, gain)
    variance += kalman.project(common, learner.features, common_gain)
    _correct(fast, gain, fast_error, variance, FAST_DRIFT, gap, prior)
    _correct(common, common_gain, fast_error, variance, COMMON_DRIFT, gap, prior)


@inline
def _noise(learner: Adaptive, relative_error: float, weight: float) -> float:
    """A label's noise variance, with Huber's weight for an error larger than the usual one."""
    return (max(abs(relative_error), 1.0) if learner.robust else 1.0) / weight


@inline
def _correct(
    state: Floats,
    gain: Floats,
    error: float,
    variance: float,
    drift: Drift,
    gap: float,
    prior: Floats,
) -> None:
    """A filter forgets by rows and not by labels, so that rare labels each count for more."""
    kalman.correct(state, gain, error, variance, gap / (gap + drift.rows), drift.variance, prior)
