"""Fitting a model's leaves again on other rows, with its tree and its tuning kept."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emlr_kit.batch.assembly import leaf_fields, shifted
from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.leaves.guard import regressor_limits
from emlr_kit.batch.leaves.solving import Statistics, fit_leaves, gather_statistics, group_by_leaf
from emlr_kit.batch.rows.inputs import check_values, read_labels
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.model import Model
from emlr_kit.core.terms.segments import with_room_for_segments


@dataclass(frozen=True, eq=False)
class Measured:
    """All that a refit needs from a run of rows."""

    statistics: Statistics
    had_missing: Flags
    outliers: Ints
    n_rows: int

    def followed_by(self, later: Self) -> Self:
        return type(self)(
            self.statistics.merged(later.statistics),
            self.had_missing | later.had_missing,
            np.append(self.outliers, self.n_rows + later.outliers),
            self.n_rows + later.n_rows,
        )


def measure_rows(
    fit: Fit, X: Any, y: Any, weight: Any, first: int = 0, memory: Floats | None = None
) -> Measured:
    """`first` is the first row's position in the table. With lags, `memory` is theirs before it."""
    model = fit.model
    rows = model.columns.encode(X, memory=memory)
    had_missing = check_values(rows, model.columns)
    sparse = memory is not None or model.columns.clock is not None
    targets, weights, coded = read_labels(y, weight, len(rows), model.target_codes, sparse)
    wild = fit.faults.flag(targets, first + np.arange(len(rows))) & (weights > 0)
    used = (weights > 0) & ~wild
    rows = rows[used]
    centre = np.ascontiguousarray(model.centre[:, fit.regressors])
    grouped = group_by_leaf(model.tree, rows, targets[used], weights[used] / fit.solver.unit)
    grouped = grouped._replace(rows=np.ascontiguousarray(rows[:, fit.regressors]))
    plain = fit.solver.strength == 0
    statistics = gather_statistics(model.tree, grouped, centre, plain, Workers())
    return Measured(statistics, had_missing, np.union1d(coded, np.flatnonzero(wild)), len(used))


def refit(fit: Fit, measured: Measured) -> Model:
    """The model with leaves from `measured`, which must include the rows that grew it."""
    model, moments = fit.model, measured.statistics.moments
    leaves = fit_leaves(model.tree, measured.statistics, fit.solver)
    limits = model.input_limits.copy()
    limits[:, fit.regressors] = regressor_limits(moments)
    (low, high), (lowest, highest) = model.target_bounds, moments.extremes[0, :, -1]
    if fit.inferred_bounds:  # which other rows may disprove
        low, high = low if low <= lowest else -math.inf, high if highest <= high else math.inf
    model = replace(
        model,
        input_limits=with_room_for_segments(model.columns, limits),
        target_bounds=(low, high),
        had_missing=measured.had_missing,
        outliers=measured.outliers,
        **leaf_fields(leaves, fit.regressors, len(model.spread)),
    )
    return shifted(model, fit.balance)
