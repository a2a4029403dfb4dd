"""An ARX model, which corrects the slow filter's forecast by the latest labels and inputs.

It is fitted to what was known when each row was predicted. Fitted to what is known when a late
label arrives, it would trust the latest labels far too much.

How labels follow each other differs between leaves, so each leaf adds coefficients of its own for
the first few inputs.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import noise_of, unit_variance_of
from emlr_kit.stream.learners import kalman, season
from emlr_kit.stream.learners.contract import Label
from emlr_kit.stream.learners.kalman import COEFFICIENTS
from emlr_kit.stream.learners.rls import MOST_ERROR, SLOW_RATE, follow

# The inputs, which are all in the target's units.
FAST_FORECAST = 0  # less the slow forecast
LAST_LABEL = 1  # likewise
LAST_RESIDUAL = 2  # the fast filter's error at that label
LAST_CHANGE = 3  # of the label
EARLIER_CHANGE = 4
SEASONAL_CHANGE = 5
SEASONAL_RESIDUAL = 6
WEEKLY_RESIDUAL = 7
MOVES = 8  # from here on, how far each feature has moved since the last label
LEAF_INPUTS = 5  # how many of them have coefficients in each leaf

PRIOR_VARIANCE = 0.1  # of a coefficient: each is a share, well under one
LEAF_VARIANCE = 0.01  # of a leaf's own, so that it takes many labels to differ from the rest
FORGETTING = 1e-5  # for each label. How labels follow each other changes very slowly
LEAST_MISS = 0.5  # of the usual error: a lucky hit must not count without limit
_ROUNDING = 1e-9  # of the predicted variance, added so that the covariance stays positive
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-140, 1e140  # beyond these an update could overflow

_SCALARS = np.dtype(
    [
        ("updates", "i8"),
        ("error", "f8"),  # the running mean of its absolute errors
        ("newest_row", "i8"),  # that has had a label; -1 for none
        ("label", "f8"),  # of that row
        ("residual", "f8"),
        ("change", "f8"),
        ("earlier_change", "f8"),
        ("season", season.SEASON),
    ],
    align=True,
)

VERSION = 1
SCHEMA = {
    "shared": Field("shared", saved_part=kalman.unpadded),
    "leaves": Field("leaves", saved_part=kalman.unpadded),
    "last_features": Field("last_features"),
    "week": Field("week"),
    "updates": Field("scalars.updates", "not negative"),
    "error": Field("scalars.error", "positive"),
    "newest_row": Field("scalars.newest_row"),
    "last_label": Field("scalars.label"),
    "last_residual": Field("scalars.residual"),
    "last_change": Field("scalars.change"),
    "earlier_change": Field("scalars.earlier_change"),
    "season_labels": Field("scalars.season.labels", "any"),
    "season_residuals": Field("scalars.season.residuals", "any"),
    "season_changes": Field("scalars.season.changes"),
    "season_correlations": Field("scalars.season.correlations"),
    "season_last_residual": Field("scalars.season.last_residual"),
    "season_period": Field("scalars.season.period", "not negative"),
}


class Arx(NamedTuple):
    """For n = MOVES + d inputs. `features` are always [1, x - the centre of all the data]."""

    shared: Floats  # a Kalman filter for all n
    leaves: Floats  # one in each leaf, for the first LEAF_INPUTS
    last_features: Floats  # (d,): at the newest label
    week: Floats  # the weekly profile of the slow filter's errors
    scalars: Records  # (1,)
    move_scales: Floats  # (d,): they make a move of one standard deviation one batch error
    prior: Floats  # (n,): ones
    gains: Floats  # room to work in
    robust: bool
    least_error: float


def start(model: Model, robust: bool) -> Arx:
    noise = noise_of(model)
    n = MOVES + len(model.spread)
    scalars = np.zeros(1, _SCALARS)
    scalars["error"] = noise.overall
    scalars["newest_row"] = -1
    season.clear(scalars["season"])
    in_leaves = np.zeros((model.n_leaves, LEAF_INPUTS))
    return Arx(
        shared=kalman.start(np.zeros(n), PRIOR_VARIANCE * np.eye(n)),
        leaves=kalman.start(in_leaves, LEAF_VARIANCE * np.eye(LEAF_INPUTS)),
        last_features=np.zeros(len(model.spread)),
        week=season.start_week(model),
        scalars=scalars,
        move_scales=move_scales(model),
        prior=np.ones(n),
        gains=kalman.room_for_gains(n),
        robust=robust,
        least_error=noise.least,
    )


def move_scales(model: Model) -> Floats:
    return noise_of(model).overall * np.sqrt(unit_variance_of(model))


@inline
def write_inputs(
    arx: Arx, features: Floats, row: int, slow: float, fast: float, inputs: Floats
) -> None:
    """Write a row's inputs, given the two filters' forecasts for it."""
    own = arx.scalars[0]
    known = 1.0 if own.newest_row >= 0 else 0.0
    inputs[FAST_FORECAST] = fast - slow
    inputs[LAST_LABEL] = known * (own.label - slow)
    inputs[LAST_RESIDUAL] = own.residual
    inputs[LAST_CHANGE] = own.change
    inputs[EARLIER_CHANGE] = own.earlier_change
    seasonal = season.one_period_ago(own.season, own.newest_row, row)
    inputs[SEASONAL_CHANGE], inputs[SEASONAL_RESIDUAL] = seasonal
    inputs[WEEKLY_RESIDUAL] = arx.week[row % len(arx.week)] if len(arx.week) else 0.0
    for j in range(len(arx.last_features)):
        inputs[MOVES + j] = known * arx.move_scales[j] * (features[j + 1] - arx.last_features[j])


@inline
def correction(arx: Arx, leaf: int, inputs: Floats) -> float:
    """What it adds to the slow filter's forecast."""
    return kalman.predict(arx.shared, inputs) + kalman.predict(arx.leaves[leaf], inputs)


@inline
def correction_slope(arx: Arx, leaf: int, j: int, slow: float, fast: float) -> float:
    """The slope of `correction` in feature j, given the two filters' slopes in it."""
    shared, local = arx.shared[COEFFICIENTS], arx.leaves[leaf, COEFFICIENTS]
    slope = (shared[FAST_FORECAST] + local[FAST_FORECAST]) * (fast - slow)
    slope -= (shared[LAST_LABEL] + local[LAST_LABEL]) * slow
    return slope + shared[MOVES + j] * arx.move_scales[j]  # type: ignore[no-any-return]


@inline
def update(arx: Arx, leaf: int, inputs: Floats, slow_error: float, weight: float) -> None:
    """Learn from the inputs and the slow filter's error, both as when the row was predicted."""
    own, local = arx.scalars[0], arx.leaves[leaf]
    innovation = slow_error - correction(arx, leaf, inputs)
    own.updates += 1
    miss = min(abs(innovation), MOST_ERROR * own.error)
    own.error = follow(own.error, miss, max(SLOW_RATE, 1 / (own.updates + 1)), arx.least_error)
    # Weighting each row by one over its error makes least squares minimise the absolute error.
    size = max(abs(innovation), LEAST_MISS * own.error) if arx.robust else own.error

    shared_gain, leaf_gain = arx.gains[0], arx.gains[1]
    variance = kalman.project(arx.shared, inputs, shared_gain)
    variance += kalman.project(local, inputs, leaf_gain)
    variance = variance * (1 + _ROUNDING) + own.error * size / weight
    if _LEAST_VARIANCE < variance < _MOST_VARIANCE:
        prior = arx.prior
        kalman.correct(
            arx.shared, shared_gain, innovation, variance, FORGETTING, PRIOR_VARIANCE, prior
        )
        kalman.correct(local, leaf_gain, innovation, variance, FORGETTING, LEAF_VARIANCE, prior)


@inline
def remember(
    arx: Arx, features: Floats, label: Label, slow_error: float, fast_error: float, delay: float
) -> None:
    """Keep a label for the inputs of the rows to come, unless a newer row has had one."""
    own = arx.scalars[0]
    if label.row <= own.newest_row:
        return
    own.earlier_change = own.change
    own.change = label.y - own.label if own.newest_row >= 0 else 0.0
    own.label = label.y
    own.residual = fast_error
    for j in range(len(arx.last_features)):
        arx.last_features[j] = features[j + 1]
    season.update(own.season, own.newest_row, label.row, label.y, slow_error, delay)
    season.update_week(arx.week, label.row, slow_error)
    own.newest_row = label.row
