"""Fitting a model's leaves again on other rows, with its tree and its tuning kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from emlr_kit.batch.assembly import leaf_fields
from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.leaves.guard import regressor_limits
from emlr_kit.batch.leaves.solving import Statistics, fit_leaves, gather_statistics, group_by_leaf
from emlr_kit.batch.rows.inputs import check_values, read_labels
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags
from emlr_kit.core.model import Model


def measure_rows(fit: Fit, X: Any, y: Any, weight: Any) -> tuple[Statistics, Flags]:
    """The statistics of some rows, and whether each feature has missing values in them."""
    model = fit.model
    rows = model.columns.encode(X)
    had_missing = check_values(rows, model.columns)
    targets, weights, _ = read_labels(y, weight, len(rows), model.columns.na_values)
    rows, targets, weights = (each[weights > 0] for each in (rows, targets, weights))
    centre = np.ascontiguousarray(model.centre[:, fit.regressors])
    grouped = group_by_leaf(model.tree, rows, targets, weights / fit.unit)
    grouped = grouped._replace(rows=np.ascontiguousarray(rows[:, fit.regressors]))
    return gather_statistics(model.tree, grouped, centre, fit.strength == 0, Workers()), had_missing


def refit(fit: Fit, statistics: Statistics) -> Model:
    """The model with leaves from `statistics`, which must include the rows that grew it."""
    model = fit.model
    leaves = fit_leaves(model.tree, statistics, fit.strength, fit.active, fit.unit)
    limits = model.input_limits.copy()
    limits[:, fit.regressors] = regressor_limits(statistics.moments)
    return replace(
        model, input_limits=limits, **leaf_fields(leaves, fit.regressors, len(model.spread))
    )
