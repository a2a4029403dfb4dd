"""Whatever its labels say, a stream keeps a continuous column free of steps and reversals."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, load
from tests.curved_plants import assert_rises_smoothly, building, rmse, turbine
from tests.seeds import seeds

SIGNED = {"continuous": ["wind"], "slope_signs": {"wind": +1}}


@seeds(1)
@pytest.mark.parametrize("forgetting", ["auto", 0.99])
def test_labels_that_fall_with_the_wind_do_not_reverse_the_curve(forgetting, seed, tmp_path):
    X, y = turbine(seed, 2400)
    online = OnlineEMLR(EMLRRegressor(**SIGNED).fit(X[:1500], y[:1500]), forgetting=forgetting)
    dented = y - 150 * np.clip(X.wind - 10, 0, 6)
    for start in range(1500, 2400, 300):
        online.learn_many(X[start : start + 300], dented[start : start + 300])
        assert_rises_smoothly(online.what_if)
    assert rmse(online.what_if(X) - dented) < 0.9 * rmse(y - dented)
    online.save(tmp_path / "stream.emlr")
    for long_term in (False, True):
        assert_rises_smoothly(load(tmp_path / "stream.emlr").snapshot(long_term=long_term).predict)


def test_a_stop_does_not_cut_a_notch_in_the_curve():
    X, y = turbine(0)
    online = OnlineEMLR(EMLRRegressor(**SIGNED).fit(X, y))
    stop = X[:10].assign(wind=np.linspace(11, 12, 10), mode="full")
    online.learn_many(stop, np.zeros(10))
    assert not online.what_if(pd.DataFrame({"wind": range(25), "mode": "full"})).any()


@pytest.mark.parametrize("dated", [False, True])
def test_a_sweep_is_for_one_moment(dated):
    """After a change of level, the equations for later rows fade back toward the lasting ones."""
    X, y = turbine(0, 1700)
    time = pd.date_range("2024", periods=1701, freq="10min")
    X = X.assign(time=time[:-1]) if dated else X
    online = OnlineEMLR(EMLRRegressor(**SIGNED).fit(X[:1500], y[:1500]))
    online.learn_many(X[1500:], y[1500:] + 100)
    assert_rises_smoothly(lambda rows: online.what_if(rows.assign(time=time[-1])))


def test_labels_of_unusual_rows_make_no_step_where_the_rows_become_unusual():
    rng = np.random.default_rng(0)
    X, y = turbine(0, derated=1)
    X["gust"] = X.wind + rng.normal(size=len(X))
    online = OnlineEMLR(EMLRRegressor(max_inputs="all", **SIGNED).fit(X, y + 30 * X.gust))
    unusual = X[:100].assign(wind=rng.uniform(17, 20, 100), gust=rng.uniform(7, 9, 100))
    assert set(online.snapshot().status(unusual)) == {"unusual combination"}
    online.learn_many(unusual, rng.normal(1900, 50, 100))
    assert_rises_smoothly(lambda rows: online.what_if(rows.assign(gust=8.0)))


def test_a_bent_lag_is_followed_row_by_row():
    X, y = building(0)
    model = EMLRRegressor(continuous=["temp"], lags={"temp": (0, 6)}).fit(X[:2000], y[:2000])
    replayed = OnlineEMLR(model).replay(X[2000:], y[2000:], delay=5)
    assert rmse(replayed.prediction - y[2000:]) < 1.25


@seeds(2)
@pytest.mark.parametrize("continuous", [None, ["temp"]])
def test_a_stretch_that_was_flat_in_the_history_learns_a_slope(seed, continuous):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"temp": rng.uniform(0, 30, 4000), "b": rng.normal(size=4000)})
    y = 10 + 5 * np.maximum(15 - X.temp, 0) + X.b + rng.normal(size=4000)
    y[300:] += 3 * np.maximum(X.temp[300:] - 15, 0)  # cooling has begun
    model = EMLRRegressor(continuous=continuous).fit(X[:300], y[:300])
    errors = OnlineEMLR(model).replay(X[300:], y[300:]).prediction - y[300:]
    assert errors[-1000:].std() < 1.5
