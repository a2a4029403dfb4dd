"""Recursive least squares against refitting."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.stream.learners import kalman


def data(n, seed, collinear=False):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal([0, 50, 1000, 0], [1, 5, 30, 1], (n, 4)), columns=list("abcd"))
    if collinear:
        X = X.assign(e=1.8 * X.b + 32, f=7.0)
    return X, np.sin(2 * X.a) * X.b + X.d + rng.normal(size=n)


def refitted(model, X, y, new, weight=None):
    leaves, new_leaves, expected = model.apply(X), model.apply(new), np.empty(len(new))
    weight = np.ones(len(y)) if weight is None else weight
    for leaf in np.unique(new_leaves):
        rows, target, w = (np.asarray(each)[leaves == leaf] for each in (X, y, weight))
        mean, level = np.average(rows, 0, w), np.average(target, 0, w)
        root = np.sqrt(w)
        slopes = np.linalg.lstsq(
            (rows - mean) * root[:, None], (target - level) * root, rcond=1e-10
        )[0]
        expected[new_leaves == leaf] = level + (new[new_leaves == leaf].to_numpy() - mean) @ slopes
    return expected


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize(
    ("theta", "streamed"), [(100, 500), (5, 20), (5, 300), (5, 5000), (100, 10**6)]
)
def test_equals_refitting_each_leaf(theta, streamed, collinear):
    X, y = data(300 + streamed, 0, collinear)
    model = EMLRRegressor.classic(theta).fit(X[:300], y[:300])
    online = OnlineEMLR(model, forgetting=1.0, robust=False)
    online.learn_many(X[300:], y[300:])
    new = data(300, 1, collinear)[0] + 0.1  # off the collinear plane, where the least norm shows
    np.testing.assert_allclose(
        online.predict_many(new), refitted(model, X, y, new), rtol=1e-7, atol=1e-7
    )


def test_weights_and_a_column_that_starts_to_vary():
    X, y = data(900, 0)
    X.loc[:300, "d"] = 2.0
    weight = np.random.default_rng(0).uniform(0.1, 5, 900)
    model = EMLRRegressor.classic(300).fit(X[:300], y[:300], weight[:300])
    online = OnlineEMLR(model, forgetting=1.0, robust=False)
    for row, label, w in zip(X[300:].to_dict("records"), y[300:], weight[300:], strict=True):
        online.learn_one(row, label, w)
    np.testing.assert_allclose(online.predict_many(X), refitted(model, X, y, X, weight), atol=1e-7)


def test_a_stream_from_a_snapshot_carries_its_information():
    X, y = data(900, 0)
    model = EMLRRegressor.classic(100).fit(X[:300], y[:300])
    online = OnlineEMLR(model, forgetting=1.0, robust=False)
    online.learn_many(X[300:600], y[300:600])
    online = OnlineEMLR(online.snapshot(), forgetting=1.0, robust=False)
    online.learn_many(X[600:], y[600:])
    np.testing.assert_allclose(online.predict_many(X), refitted(model, X, y, X), atol=1e-7)


def test_a_forgetting_factor_weights_rows_by_age():
    X, y = data(1000, 0)
    model = EMLRRegressor.classic(10**6).fit(X[:300], y[:300])
    online = OnlineEMLR(model, forgetting=0.98, robust=False)
    online.learn_many(X[300:], y[300:])
    weight = 0.98 ** np.minimum(np.arange(1000)[::-1], 700)
    np.testing.assert_allclose(online.predict_many(X), refitted(model, X, y, X, weight), atol=5e-3)


@given(st.integers(0, 2**32 - 1))
def test_a_kalman_filter_that_forgets_nothing_equals_a_bayesian_regression(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(20, 5)), rng.normal(size=20)
    state, gain = kalman.start(np.zeros(5), np.eye(5)), kalman.room_for_gains(5)[0]
    for row, label in zip(X, y, strict=True):
        variance = kalman.project(state, row, gain) + 1
        kalman.correct(
            state, gain, label - kalman.predict(state, row), variance, 0.0, 1.0, np.ones(5)
        )
    state = kalman.unpadded(state)
    precision = X.T @ X + np.eye(5)
    np.testing.assert_allclose(state[kalman.COVARIANCE :], np.linalg.inv(precision), atol=1e-12)
    expected = np.linalg.solve(precision, X.T @ y)
    np.testing.assert_allclose(state[kalman.COEFFICIENTS], expected, atol=1e-12)
