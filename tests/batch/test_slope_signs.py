import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

from emlr_kit import EMLRRegressor
from tests.plants import lagging, regimes, rmse
from tests.seeds import seeds


@seeds(3)
def test_each_classic_leaf_is_bounded_least_squares(seed):
    X, y = regimes(seed=seed)
    X["feed"] += X.air
    model = EMLRRegressor.classic(400, slope_signs={"air": 1, "feed": -1}).fit(X, y)
    bounds = [-np.inf, -np.inf, 0, -np.inf], [np.inf, np.inf, np.inf, 0]
    for leaf in model.leaves():
        rows = model.apply(X) == leaf.id
        design = np.column_stack([np.ones(rows.sum()), X[rows]])
        expected = lsq_linear(design, y[rows], bounds, method="bvls").x
        assert [leaf.intercept, *leaf.coefficients.values()] == pytest.approx(expected, abs=1e-4)
    assert any(leaf.coefficients["air"] == 0 for leaf in model.leaves())


def rising(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 3)), columns=["a", "b", "c"])
    return X, 8 * np.maximum(X.a - 0.5, 0) * X.b - np.tanh(8 * X.c) + rng.normal(0, 0.3, n)


@seeds(3)
def test_true_signs_hold_and_cost_no_accuracy(seed):
    signs = {"a": 1, "b": 1, "c": -1}
    free, signed = (EMLRRegressor(slope_signs=s).fit(*rising(1500, seed)) for s in (None, signs))
    assert (free.model_.slopes * [1, 1, -1] < 0).any()
    assert (signed.model_.slopes * [1, 1, -1] >= 0).all()
    X, y = rising(20_000, seed + 10)
    assert rmse(signed.predict(X), y) <= 1.003 * rmse(free.predict(X), y)
    assert "slope is never negative for: a, b." in signed.summary()


def test_intervals_allow_for_a_false_sign():
    model = EMLRRegressor(slope_signs={"air": -1, "feed": 1}).fit(*regimes())
    X, y = regimes(seed=1)
    low, high = model.predict_interval(X).T
    assert np.mean((low <= y) & (y <= high)) > 0.86


def test_with_lags_the_sign_is_that_of_the_total_gain():
    X, y = lagging()
    y -= 2 * X.flow  # an inverse response: down at first, and up in the end

    def slopes(sign):
        model = EMLRRegressor(lags={"flow": (7, 12)}, slope_signs={"flow": sign}).fit(X, y)
        return model.model_.slopes[0, [0, -1]]

    assert slopes(+1) == pytest.approx([-2, 3], abs=0.02)
    assert slopes(-1).sum() == 0 and slopes(-1)[1] > 1
