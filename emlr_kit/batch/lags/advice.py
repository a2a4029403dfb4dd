"""Whether a model that was fitted without lags would clearly gain from them."""

from typing import Any

from emlr_kit.batch.lags.fitting import CLEAR_GAIN, as_named, find_lags
from emlr_kit.batch.lags.terms import make_lags
from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.batch.rows.inputs import read_training_set
from emlr_kit.core.tables import Table
from emlr_kit.core.terms.lags import Lag


def helpful_lags(estimator: EMLRRegressor, X: Any, y: Any, sample_weight: Any = None) -> list[Lag]:
    """The lags that would clearly help, given the table in memory that `estimator` was fitted to.

    There are none unless it took the rows to be in time order. No further model is fitted.
    """
    model, table = estimator.fitted_model(), Table(X)
    if model.validation != "ordered" or model.columns.lags or table.runs_backwards():
        return []
    data = read_training_set(table, y, sample_weight, estimator.get_params())
    findings = find_lags(data, model, [], list(range(len(data.columns.inputs))))
    clear = findings.gain >= CLEAR_GAIN and findings.whitened_gain > 0
    return make_lags(data, as_named(findings.terms)) if clear else []
