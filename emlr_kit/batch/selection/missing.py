"""How much less a model knows of a row that lacks each feature."""

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.intervals import normal_quantile
from emlr_kit.core.model import Model
from emlr_kit.core.terms.segments import segments_of

_MOST_ROWS, _FEWEST_ROWS = 1_000, 30  # the most sizes an interval to a few per cent
_USUAL_COVERAGE = 0.9  # at which errors that are far from normal are matched


def missing_errors(model: Model, data: TrainingSet, shuffled: Ints) -> Floats:
    """`Model.missing_error`, from the training rows at the positions `shuffled`.

    Where training had enough missing values, their rows' errors decide, since a missing value may
    itself say something. Elsewhere values are blanked, to see how far the predictions move.
    """
    errors = _blanking_errors(model, data.rows[shuffled[:_MOST_ROWS]])
    for feature in np.flatnonzero(data.had_missing):
        lacking = shuffled[np.isnan(data.rows[shuffled, feature])][:_MOST_ROWS]
        if len(lacking) >= _FEWEST_ROWS:
            errors[feature] = _uncovered_error(model, data.rows[lacking], data.y[lacking])
    errors[list(segments_of(model.columns))] = 0  # their features answer for them
    return errors


def _blanking_errors(model: Model, rows: Floats) -> Floats:
    leaves, d = model.route(rows), len(model.spread)
    shifts, before = np.zeros(rows.shape), model.predict(rows, leaves)
    shifts[:, :d] = np.nan_to_num(model.slopes[leaves] * (rows[:, :d] - model.centre[leaves]))
    for feature in np.unique(model.tree.feature[model.tree.feature >= 0]):
        values, rows[:, feature] = rows[:, feature].copy(), np.nan
        shifts[:, feature], rows[:, feature] = model.predict(rows) - before, values
    for j, segment in segments_of(model.columns).items():
        shifts[:, model.columns.numeric.index(segment.feature)] += shifts[:, j]
    shifts = np.minimum(np.abs(shifts), LARGEST)
    # Shifts are often all or nothing, and then their root mean square would cover too few.
    return np.asarray(np.maximum(np.sqrt(np.mean(shifts**2, axis=0)), _covering(shifts)))


def _uncovered_error(model: Model, rows: Floats, y: Floats) -> float:
    leaves = model.route(rows)
    errors = y - model.predict(rows, leaves)
    usual = model.reaches(_USUAL_COVERAGE)[leaves, (errors > 0).astype(int)]
    errors, usual = np.minimum([np.abs(errors), usual], LARGEST)
    return float(_covering(np.sqrt(np.maximum(errors**2 - usual**2, 0))))


def _covering(sizes: Floats) -> Floats:
    """The standard deviation whose usual interval holds as many of these, down each column."""
    return np.asarray(
        np.quantile(sizes, _USUAL_COVERAGE, axis=0) / normal_quantile(_USUAL_COVERAGE)
    )
