"""Dask DataFrames, on two worker processes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LinearRegression

from emlr_kit import EMLRRegressor
from emlr_kit.batch import distributed, refitting
from tests.plants import lagging, messy, regimes, rmse, slow_line


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        yield


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(distributed, "SAMPLE_ROWS", 1500)


def spread(X, y):
    table = dd.from_pandas(X.join(y), npartitions=11)
    return table[list(X.columns)], table[y.name]


def sample_of(X, y):
    parts, estimator = distributed.as_parts(X, y, None), EMLRRegressor()
    fitter = distributed.Fitter(estimator._read, None, estimator._fit_read, None)
    return distributed.read_sample(parts, distributed._sizes(parts), fitter, 0)


def test_classic_leaves_are_regressions_on_every_row():
    X, y = regimes(8000)
    X = X.sort_values("load", ignore_index=True)  # so that most partitions miss most leaves
    weight = 1 + X.air
    big_X, big_y = spread(X, y)
    model = EMLRRegressor.classic(2, min_samples_leaf=100).fit(big_X, big_y, 1 + big_X.air)
    leaves = model.apply(X)
    for leaf in model.leaves():
        rows = leaves == leaf.id
        line = LinearRegression().fit(X[rows], y[rows], weight[rows])
        assert [leaf.intercept, *leaf.coefficients.values()] == pytest.approx(
            [line.intercept_, *line.coef_], abs=1e-8
        )
        assert leaf.n_rows == pytest.approx(weight[rows].sum())


def test_default_leaves_equal_those_fitted_in_memory():
    X, y = messy(8000)
    big_X, big_y = spread(X, y)
    model = EMLRRegressor().fit(big_X, big_y)
    fit = EMLRRegressor()._fit_read(sample_of(big_X, big_y))
    expected = refitting.refit(fit, refitting.measure_rows(fit, X, y, None))
    for name in ("level", "slopes", "n_rows", "information", "output_limits", "input_limits"):
        np.testing.assert_allclose(
            getattr(model.model_, name), getattr(expected, name), rtol=1e-8, atol=1e-8
        )
    assert model.model_.n_rows.sum() == pytest.approx(8000)

    assert np.array_equal(model.predict(big_X).compute(), model.predict(X))
    assert np.array_equal(model.apply(big_X).compute(), model.apply(X))
    assert np.array_equal(
        model.predict_interval(big_X, 0.8).compute(), model.predict_interval(X, 0.8)
    )


def test_the_sample_spans_all_partitions_in_proportion():
    X, y = regimes(9000)
    order = X.load.argsort()
    X, y = X.iloc[order].reset_index(drop=True), y.iloc[order].reset_index(drop=True)
    big_X, big_y = spread(X, y)
    kept = big_X.load > 0.15  # which empties the first partition
    drawn = sample_of(big_X[kept], big_y[kept])
    sample = pd.DataFrame(drawn.rows, columns=X.columns)
    assert np.array_equal(sample, X[X.load > 0.15].iloc[drawn.positions])
    assert len(sample) == 1500
    assert sample.load.quantile([0.1, 0.5, 0.9]).tolist() == pytest.approx(
        [0.235, 0.575, 0.915], abs=0.02
    )
    model = EMLRRegressor().fit(big_X[kept], big_y[kept])
    assert np.median(np.abs(model.predict(X) - y)) < 0.36
    assert rmse(model.predict(X), y) < 0.8


def test_parquet_files(tmp_path):
    X, y = regimes(6000)
    dd.from_pandas(X.join(y), npartitions=30).to_parquet(tmp_path, write_index=False)
    table = dd.read_parquet(tmp_path)
    model = EMLRRegressor().fit(table.drop(columns="yield"), table["yield"])
    assert model.summary().startswith("Model tree for yield: 3 leaves, 6,000 rows")
    scored = table.assign(prediction=model.predict(table)).compute()
    assert np.array_equal(scored.prediction, model.predict(X))


def test_bad_input():
    X, y = regimes(3000)
    big_X, big_y = spread(X, y)
    with pytest.raises(ValueError, match="Dask Series"):
        EMLRRegressor().fit(big_X, y)
    with pytest.raises(ValueError, match="missing"):
        EMLRRegressor().fit(big_X, big_y.mask(big_X.air > 0.99))
    with pytest.raises(ValueError, match="no rows"):
        EMLRRegressor().fit(big_X[big_X.air > 2], big_y[big_X.air > 2])
    with pytest.raises(ValueError, match="'feed'"):
        EMLRRegressor().fit(X, y).predict(big_X[["load", "air"]])
    assert isinstance(EMLRRegressor().fit(X, y).predict(big_X).compute(), pd.Series)


def test_time_order_and_faults_beyond_the_sample():
    X, y = slow_line(12_000)
    faults = [17, *range(5000, 5600), 11_990]
    y[faults] = [9999, *[-200] * 600, -5e4]
    model = EMLRRegressor().fit(*spread(X, y))
    assert model.model_.validation == "ordered"
    assert model.outliers_.tolist() == faults
    assert rmse(model.predict(X.drop(faults)), y.drop(faults)) < 1.1
    X.loc[::5, "a"] = np.nan
    assert model.status(spread(X, y)[0]).compute().tolist() == model.status(X).tolist()


def test_a_dead_meter_is_set_aside_beyond_the_sample_and_true_stops_are_not():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"running": np.arange(12_000) % 2000 >= 200, "a": rng.normal(size=12_000)})
    y = (X.running * (65 + 5 * X.a + rng.normal(size=len(X)))).rename("y")
    y[5000:5700] = 0
    model = EMLRRegressor().fit(*spread(X, y))
    assert model.outliers_.tolist() == list(range(5000, 5700))
    assert "dead from position 5,0" in model.summary()


def test_lags_carry_over_from_partition_to_partition(tmp_path):
    X, y = lagging(600)
    model = EMLRRegressor(lags={"flow": (70, 12)}).fit(X[["flow", "temp"]], y)
    X.loc[100:290, "flow"] = np.nan
    big_X = spread(X, y)[0]
    for method in (model.predict, model.apply, model.predict_interval, model.status):
        assert np.array_equal(method(big_X).compute(), method(X))
    kept = (X.index < 300) | (X.index > 450)  # which empties a partition
    some = spread(X.assign(kept=kept), y)[0].query("kept")
    assert np.array_equal(model.predict(some).compute(), model.predict(X[kept]))

    wide = X.join(X.add_prefix("a")).join(X.add_prefix("b"))
    dd.from_pandas(wide, npartitions=9).to_parquet(tmp_path, write_index=False)
    table = dd.read_parquet(tmp_path)
    lazy = model.predict(table[["flow", "temp"]])  # narrow, so that Dask joins partitions
    assert np.array_equal(lazy.compute(), model.predict(X))
    assert np.array_equal(table.assign(p=lazy).compute().p, model.predict(X))


@pytest.mark.parametrize("rows", [1200, 6000])
def test_a_fit_with_lags_and_signs(rows):
    X, y = lagging(rows)
    sparse = y.where(y.index % 3 == 0)
    model = EMLRRegressor(lags="auto", slope_signs={"temp": -1}).fit(*spread(X, sparse))
    assert not model.model_.slopes[:, 1].any()
    model = EMLRRegressor(lags="auto").fit(*spread(X, sparse))
    columns = model.model_.columns
    assert [(lag.delay, round(lag.time_constant)) for lag in columns.lags] == [(7, 12)]
    assert rmse(model.predict(X)[100:], y[100:]) < 0.11
    assert model.model_.n_rows.sum() == pytest.approx((rows - 67) / 3, abs=2)
    columns.encode(X, memory=(memory := np.full(9, np.nan)))
    assert np.array_equal(model.model_.term_memory, memory)
