"""skl2onnx converts pipelines that end in the estimator, with no set-up."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from emlr_kit import EMLRRegressor, register_converter
from emlr_kit.export.onnx.running import open_session
from tests.export.models import full_model
from tests.plants import messy, regimes
from tests.seeds import seeds


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_after_a_scaler(dtype, tolerance):
    X, y = regimes()
    X = X.to_numpy(dtype)
    pipeline = make_pipeline(StandardScaler(), EMLRRegressor()).fit(X, y)
    (found,) = open_session(skl2onnx.to_onnx(pipeline, X[:1])).run(None, {"X": X})
    np.testing.assert_allclose(found, pipeline.predict(X)[:, None], atol=tolerance)


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [EMLRRegressor()],
        lambda: [
            make_column_transformer(
                (OneHotEncoder(), ["fuel"]), (StandardScaler(), ["temp", "pressure"])
            ),
            EMLRRegressor(),
        ],
        lambda: [
            make_column_transformer((OrdinalEncoder(), ["fuel"]), remainder="passthrough"),
            EMLRRegressor(categorical_features=[0]),
        ],
    ],
)
def test_a_table_with_text(steps):
    X, y = messy()
    X = X[["temp", "fuel", "pressure"]].fillna({"fuel": "gas"})
    X = X.astype({"fuel": object, "temp": np.float32, "pressure": np.float32})
    pipeline = make_pipeline(*steps()).fit(X, y)
    session = open_session(skl2onnx.to_onnx(pipeline, X[:1]))
    (found,) = session.run(None, {name: X[[name]].to_numpy() for name in X})
    np.testing.assert_allclose(found[:, 0], pipeline.predict(X), atol=1e-3)


def run_by_column(estimator, X):
    session = open_session(skl2onnx.to_onnx(estimator, X[:1]))
    return session.run(None, {name: X[[name]].to_numpy() for name in X})[0][:, 0]


@seeds(3)
@pytest.mark.parametrize(
    "values", [[False, True], [20240100, 20240101, 20240102], np.float32([0.1, 0.2, 0.7])]
)
def test_categories_that_are_not_text(values, seed):
    rng = np.random.default_rng(seed)
    kind, flow = rng.integers(len(values), size=600), rng.normal(size=600).astype(np.float32)
    X = pd.DataFrame({"flow": flow, "kind": np.asarray(values)[kind]})
    estimator = EMLRRegressor(categorical_features=["kind"]).fit(X, 5 * kind + flow * (kind - 0.5))
    assert estimator.n_leaves_ >= len(values)
    np.testing.assert_allclose(run_by_column(estimator, X), estimator.predict(X), atol=1e-5)


def test_large_integers_and_missing_value_codes_beside_float32():
    rng = np.random.default_rng(0)
    day, flow = rng.integers(30, size=600), rng.normal(size=600).astype(np.float32)
    X = pd.DataFrame({"flow": np.where(day % 7, flow, np.float32(-99.9)), "day": 20240100 + day})
    estimator = EMLRRegressor(na_values=[-99.9]).fit(X, np.abs(day - 10) + flow)
    np.testing.assert_allclose(run_by_column(estimator, X), estimator.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "around",
    [
        lambda tree: GridSearchCV(tree, {"max_leaf_nodes": [2, 3]}, cv=2),
        lambda tree: VotingRegressor([("tree", tree), ("line", Ridge())]),
        lambda tree: BaggingRegressor(tree, n_estimators=2, random_state=0),
        lambda tree: StackingRegressor([("tree", tree), ("line", Ridge())], Ridge(), cv=2),
    ],
)
def test_inside_other_estimators(around):
    X, y = regimes(600)
    X = X.to_numpy(np.float32)
    estimator = around(EMLRRegressor()).fit(X, y)
    register_converter()
    (found,) = open_session(skl2onnx.to_onnx(estimator, X[:1])).run(None, {"X": X})
    np.testing.assert_allclose(found.ravel(), estimator.predict(X), atol=1e-4)


def test_refusals(regime_model):
    lagging = regime_model.with_model(full_model(0, lags=True, categorical=0))
    with pytest.raises(ValueError, match=r"has lags.*emlr_kit\.to_onnx"):
        skl2onnx.to_onnx(lagging, np.zeros((1, 2)))
    codes = np.array([[20240100.0], [20240101.0]] * 50)
    estimator = EMLRRegressor(categorical_features=[0]).fit(codes, codes[:, 0] % 2)
    with pytest.raises(ValueError, match="are one number"):
        skl2onnx.to_onnx(estimator, codes[:1].astype(np.float32))
