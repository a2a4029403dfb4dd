"""Turning fitted leaves, over the sample's columns, into a model over the user's."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.batch.leaves.guard import input_limits
from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.leaves.solving import Leaves
from emlr_kit.batch.leaves.totals import balance
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.calibration import Calibration
from emlr_kit.batch.selection.missing import missing_errors
from emlr_kit.batch.settings import Settings
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.model import UNBOUNDED, Model
from emlr_kit.core.terms.segments import with_room_for_segments
from emlr_kit.core.tree import Tree

_CLEARANCE = 0.05  # of its distance from the level, beyond a training row's prediction


class Assembled(NamedTuple):
    model: Model
    balance: Floats  # what was added to each leaf's level
    predictions: Floats  # for the training rows


def assemble(
    data: TrainingSet,
    sample: Sample,
    tree: Tree,
    moments: Moments,
    leaves: Leaves,
    calibration: Calibration,
    settings: Settings,
    balanced: bool,
) -> Assembled:
    """If `balanced`, the levels are moved so that the predictions add up to the targets."""
    d, regressors = len(data.columns.numeric), sample.features[: sample.n_regressors]
    spreads = moments.spreads
    extent = np.empty((3, d))  # each column's lowest value, highest value and spread
    extent[:, regressors] = np.vstack([moments.extremes[0], spreads])[:, :-1]
    for column in range(sample.n_regressors, len(sample.features)):
        if sample.features[column] < d:
            values = sample.rows[:, column]
            values = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
            extent[:, sample.features[column]] = values.min(), values.max(), values.std()

    model = Model(
        columns=data.columns,
        target=data.target,
        tree=replace(tree, feature=np.where(tree.feature < 0, -1, sample.features[tree.feature])),
        guarded=settings.guard,
        input_limits=with_room_for_segments(data.columns, input_limits(*extent)),
        noise=leaves.noise * calibration.noise_scale,
        error_quantiles=calibration.error_quantiles,
        missing_error=np.zeros(len(data.columns.features)),
        slope_signs=data.slope_signs,
        spread=extent[2],
        target_spread=float(spreads[-1]),
        in_equations=data.in_equations[:d].copy(),
        had_missing=data.had_missing,
        importances=_importances(sample, tree, moments, leaves),
        target_bounds=settings.target_bounds or UNBOUNDED,
        validation=settings.cv,
        outliers=data.outliers,
        findings=data.findings,
        **leaf_fields(leaves, regressors, d),
    )
    at = model.route(data.rows)
    free = replace(model, guarded=True, target_bounds=UNBOUNDED).predict_freely(data.rows, at)
    shift = np.zeros(model.n_leaves)
    if balanced:
        used = data.used
        shift = balance(model, free[used], at[used], data.y[used], data.weight[used])
    predictions = np.clip(free + shift[at], *model.target_bounds)
    model = _widen_limits(shifted(model, shift), predictions[data.used], at[data.used])
    model = replace(model, missing_error=missing_errors(model, data, sample.source))
    return Assembled(model, shift, predictions)


def shifted(model: Model, shift: Floats) -> Model:
    return replace(model, level=model.level + shift, output_limits=model.output_limits + shift)


def leaf_fields(leaves: Leaves, regressors: Ints, d: int) -> dict[str, Any]:
    """The leaves' part of a `Model`, with each regressor moved to its feature's place."""
    count = len(leaves.level)
    centre, slopes = np.zeros((2, count, d))
    centre[:, regressors], slopes[:, regressors] = leaves.centre, leaves.slopes
    information = np.zeros((count, d + 1, d + 1))
    information[:, : len(regressors) + 1, np.append(0, regressors + 1)] = leaves.information
    return {
        "level": leaves.level,
        "centre": centre,
        "slopes": slopes,
        "output_limits": leaves.output_limits,
        "n_rows": leaves.n_rows,
        "information": information,
    }


def _widen_limits(model: Model, free: Floats, leaves: Ints) -> Model:
    """Widen the output limits so that they change none of the training rows' predictions."""
    limits = model.output_limits.copy()
    outside = (free <= limits[0, leaves]) | (free >= limits[1, leaves])
    free, leaves = free[outside], leaves[outside]
    beyond = free + _CLEARANCE * (free - model.level[leaves])
    np.minimum.at(limits[0], leaves, beyond)
    np.maximum.at(limits[1], leaves, beyond)
    return replace(model, output_limits=limits)


def _importances(sample: Sample, tree: Tree, moments: Moments, leaves: Leaves) -> Floats:
    """Share out the explained variation: to each split its gain, and to the root's terms theirs."""
    explained = np.zeros(len(sample.features))
    errors, splits = leaves.node_errors, np.flatnonzero(tree.feature >= 0)
    gains = np.maximum(errors[splits] - errors[tree.left[splits]] - errors[tree.right[splits]], 0)
    # A split's gain is shared between its column and the columns whose slopes it changes.
    scatter = np.einsum("nii->ni", moments.scatter)[:, :-1]
    slopes = leaves.node_slopes
    inherited = np.where(tree.parent[:, None] < 0, 0, slopes[tree.parent])
    changes = ((slopes - inherited) * np.sqrt(scatter)) ** 2
    both = changes[tree.left[splits]] + changes[tree.right[splits]]
    to_slopes = np.minimum(both.sum(axis=1), gains) / 2
    np.add.at(explained, tree.feature[splits], gains - to_slopes)
    amounts = np.append(to_slopes, max(moments.scatter[0, -1, -1] - errors[0], 0))
    terms = np.vstack([both, changes[0]])
    totals = terms.sum(axis=1)
    explained[: sample.n_regressors] += (amounts / np.where(totals > 0, totals, np.inf)) @ terms
    importances = np.empty(len(explained))
    importances[sample.features] = explained / (explained.sum() or 1.0)
    return importances
