"""What a stream is held against: River's regressors, and a control engineer's usual filters.

Each filter takes the best of its settings in hindsight, for each stream, which flatters it.
"""

from itertools import product

import numba
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from river import forest, linear_model, preprocessing, rules, tree

RIVER = [
    linear_model.LinearRegression(),
    tree.HoeffdingTreeRegressor(),
    tree.HoeffdingAdaptiveTreeRegressor(seed=0),
    rules.AMRules(),
    forest.ARFRegressor(seed=0),
]
TIME_CONSTANTS = (2, 8, 32)  # in rows, of the lags that the filters are given
BIAS_RATES = (0.0, 0.01, 0.1, 0.3, 1.0)
ARX_FADES = (0.0, 1e-3, 3e-2)


def replay(model, X, y, n, delay, every):
    """Predict the rows after the first n. Every `every`-th has a label, `delay` rows later."""
    rows, labels, predictions = X.to_dict("records"), y.tolist(), []
    for now in range(n, len(y)):
        if (due := now - delay) >= n and due % every == 0:
            model.learn_one(rows[due], labels[due])
        predictions.append(model.predict_one(rows[now]))
    return np.array(predictions)


def primed_river(X, y):
    """River's regressors, each behind a scaler, after learning a history."""
    models = [preprocessing.StandardScaler() | peer.clone() for peer in RIVER]
    for model, (row, label) in product(models, zip(X.to_dict("records"), y, strict=True)):
        model.learn_one(row, label)
    return models


def filters(X, y, n, delay, every):
    """Forecasts by the last label, LightGBM with a bias update, and linear ARX filters."""
    y, inputs = y.to_numpy(), X.to_numpy()
    lags = [X.ewm(alpha=1 / rows, adjust=False).mean() for rows in TIME_CONSTANTS]
    lagged = pd.concat([X, *lags], axis=1).round(9).to_numpy()
    latest = np.maximum((np.arange(len(y)) - delay) // every * every, 0)
    # The last three labels, and the inputs that went with the latest.
    past = np.column_stack(
        [*(y[np.maximum(latest - k * every, 0)] for k in range(3)), inputs[latest]]
    )

    yield y[latest][n:]
    boosted = LGBMRegressor(n_jobs=1, verbose=-1).fit(lagged[:n], y[:n]).booster_.predict(lagged)
    for rate in BIAS_RATES:
        yield _bias_update(boosted, y, n, delay, every, rate)
    for terms in (inputs, lagged, np.hstack([inputs, past]), np.hstack([lagged, past])):
        spread = terms[:n].std(axis=0)
        scaled = (terms - terms[:n].mean(axis=0)) / np.where(spread > 0, spread, np.inf)
        design = np.ascontiguousarray(np.insert(np.clip(scaled, -8, 8), 0, 1.0, axis=1))
        for fade in ARX_FADES:
            yield _arx(design, y, n, delay, every, fade)


@numba.njit
def _bias_update(frozen, y, n, delay, every, rate):
    bias, predictions = 0.0, frozen.copy()
    for now in range(n, len(y)):
        due = now - delay
        if due >= n and due % every == 0:
            bias += rate * (y[due] - frozen[due] - bias)
        predictions[now] += bias
    return predictions[n:]


@numba.njit
def _arx(design, y, n, delay, every, fade):
    """Recursive least squares from the history's fit, with a covariance that cannot wind up."""
    p = design.shape[1]
    covariance = np.linalg.inv(design[:n].T @ design[:n] + 1e-3 * np.eye(p))
    weights, resting = covariance @ (design[:n].T @ y[:n]), 0.3 * n / p * covariance
    predictions = np.zeros(len(y))
    for now in range(n, len(y)):
        due = now - delay
        if due >= n and due % every == 0:
            gain = covariance @ design[due]
            variance = 1 + gain @ design[due]
            weights += gain * (y[due] - weights @ design[due]) / variance
            covariance = (1 - fade) * (covariance - np.outer(gain, gain) / variance)
            covariance += fade * resting
        predictions[now] = weights @ design[now]
    return predictions[n:]
