"""skl2onnx converts pipelines that end in the estimator, with no set-up."""

import numpy as np
import pytest
import skl2onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from emlr_kit import EMLRRegressor
from emlr_kit.export.checking import open_session
from tests.plants import messy, regimes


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
