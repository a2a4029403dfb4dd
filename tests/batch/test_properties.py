"""What must not change the model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emlr_kit import EMLRRegressor
from emlr_kit.storage import Section
from tests.plants import messy, regimes

seeds = st.integers(0, 2**32 - 1)


def table(rng, n=400):
    """Curved data with ties, missing values and, at times, enough columns for a shortlist."""
    X = rng.normal(size=(2 * n, rng.choice([2, 5, 18])))
    X[:, 1] = X[:, 1].round(1)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + abs(X[:, -1]) + 0.1 * rng.normal(size=2 * n)
    X[rng.random(X.shape) < 0.02] = np.nan
    return X[:n], y[:n], X[n:]


def predictions(X, y, new, weight=None, **params):
    return EMLRRegressor(**params).fit(X, y, weight).predict(new)


@given(seeds)
def test_order_of_rows_and_columns(seed):
    rng = np.random.default_rng(seed)
    X, y, new = table(rng)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    shuffled = predictions(X[rows][:, columns], y[rows], new[:, columns])
    np.testing.assert_allclose(shuffled, predictions(X, y, new), atol=1e-10)


@given(seeds)
def test_scale_and_shift(seed):
    rng = np.random.default_rng(seed)
    X, y, new = table(rng)
    scale, shift = 10.0 ** rng.uniform(-6, 6, X.shape[1]), rng.normal(0, 100, X.shape[1])
    moved = predictions((X + shift) * scale, 1000 * y + 5, (new + shift) * scale)
    np.testing.assert_allclose((moved - 5) / 1000, predictions(X, y, new), atol=1e-7)


@given(
    seeds, st.sampled_from([{}, {"min_samples_leaf": 25}, EMLRRegressor.classic(90).get_params()])
)
def test_weights_are_repeated_rows(seed, params):
    rng = np.random.default_rng(seed)
    X, y, new = table(rng)
    weight = rng.integers(0, 4, len(y))
    repeated = predictions(X.repeat(weight, axis=0), y.repeat(weight), new, **params)
    np.testing.assert_allclose(predictions(X, y, new, weight, **params), repeated, atol=1e-9)


def test_the_scale_of_weights():
    X, y, new = table(np.random.default_rng(0))
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    expected = predictions(X, y, new, weight)
    np.testing.assert_allclose(predictions(X, y, new, weight / weight.sum()), expected, atol=1e-8)


def test_the_number_of_threads():
    X, y = regimes(50_000)
    y = y + np.sin(9 * X.air)
    assert np.array_equal(predictions(X, y, X, n_jobs=3), predictions(X, y, X, n_jobs=1))


def test_the_table_library(messy_model):
    X, y = messy()
    expected = messy_model.predict(X)
    for other in (pl.from_pandas(X), X.astype({"fuel": "category"}), X.convert_dtypes()):
        np.testing.assert_allclose(predictions(other, y, other), expected, atol=1e-9)
        assert np.array_equal(messy_model.predict(other), expected)
    cells = X.astype(object).to_numpy()
    np.testing.assert_allclose(predictions(cells, y, cells), expected, atol=1e-9)


@pytest.mark.parametrize("codes", [[1, 2], [1.0, 2.0], ["1", "2"]])
def test_the_type_of_a_category(codes):
    X = pd.DataFrame({"line": [1, 2] * 50})
    model = EMLRRegressor(categorical_features=["line"]).fit(X, 10.0 * X.line)
    assert model.predict(pd.DataFrame({"line": codes})) == pytest.approx([10, 20])


def awkward_column(rng, earlier):
    n = len(earlier[0])
    other = earlier[rng.integers(len(earlier))]
    return [
        rng.normal(size=n) * 10.0 ** rng.choice([-320, -308, -200, -160, -140, -120, 50, 99]),
        pd.Series(np.where(rng.random(n) < 0.002, 9.0, 0.0)).ewm(alpha=0.9).mean().to_numpy(),
        1e9 + np.spacing(1e9) * rng.integers(0, 3, n),
        np.where(np.arange(n) == rng.integers(n), 1e80, other),
        np.where(other > 0, other, 5e-324 * rng.integers(0, 9, n)),
        10.0 ** rng.uniform(-320, 90, n),
        np.full(n, 0.1),
        other,
        other / 3 - earlier[0],
    ][rng.integers(9)]


@settings(max_examples=150)
@given(seeds)
@pytest.mark.filterwarnings("error")
def test_any_finite_table_fits(seed):
    rng = np.random.default_rng(seed)
    columns = list(rng.normal(size=(2, rng.choice([1, 2, 9, 40, 700]))))
    for _ in range(rng.choice([2, 6, 16])):
        columns.append(awkward_column(rng, columns))
    y = [np.abs(columns[0]) + 0.1 * columns[1], columns[-1]][rng.integers(2)]
    X = np.column_stack(columns)
    params = [{}, {"cv": "ordered"}, EMLRRegressor.classic(30).get_params()][rng.integers(3)]
    model = EMLRRegressor(**params).fit(X, y)
    assert np.isfinite(model.predict_interval(X)).all()
    assert "nan" not in model.summary()
    again = EMLRRegressor.from_document(Section(model.to_document()))
    assert np.array_equal(again.predict(X), model.predict(X))
