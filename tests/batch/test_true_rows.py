"""The plant's own rows are kept, only what is no reading is set aside, and totals add up."""

import re

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import covered, rmse, slow_line, wandering
from tests.seeds import seeds


def hours(n):
    return pd.date_range("2024-01-01", periods=n, freq="h")


def stopping(n, rng):
    X = pd.DataFrame({"running": np.arange(n) % 200 >= 50, "ambient": rng.normal(14, 5, n)})
    return X, X.running * (100 + X.ambient + rng.normal(size=n))


@seeds(3)
def test_off_periods_are_kept(seed):
    X, y = stopping(1000, np.random.default_rng(seed))
    model = EMLRRegressor().fit(X, y)
    assert not len(model.outliers_)
    assert model.predict(X[~X.running]) == pytest.approx(0, abs=0.05)


@seeds(2)
def test_off_periods_are_kept_in_a_warm_up(seed):
    X, y = stopping(1000, np.random.default_rng(seed))
    online = OnlineEMLR(warm_up=500)
    online.learn_many(X[:500], y[:500])
    assert online.predict_one({"running": False, "ambient": 14.0}) == pytest.approx(0, abs=0.05)


@seeds(4)
@pytest.mark.parametrize("memory", [0, 0.99])
def test_a_lasting_step_is_kept_and_reported(memory, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"time": hours(3000), "a": 5 * wandering(rng, 3000, memory)})
    model = EMLRRegressor().fit(X, 100 + X.a + 40 * (X.index >= 1800) + rng.normal(size=3000))
    assert not len(model.outliers_)
    found = re.search(r"changed at 2024-03-16: since then it is (\S+) higher", model.summary())
    assert float(found[1]) == pytest.approx(40, abs=1)
    assert "fit only the rows since then" in model.summary()


@seeds(3)
def test_a_steady_drift_is_reported_and_not_followed(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 3))
    y = X @ [3, -2, 1] - np.linspace(0, 6, 2000) + rng.normal(size=2000)
    model = EMLRRegressor().fit(X, y)
    found = re.search(r"ends the history (\S+) lower", model.summary())
    assert float(found[1]) == pytest.approx(6, abs=0.4)
    assert model.predict([[0, 0, 0]]) == pytest.approx(-3, abs=0.3)


@seeds(10)
def test_slow_noise_is_no_change_of_level(seed):
    assert "level" not in EMLRRegressor().fit(*slow_line(2000, seed)).summary()


@seeds(3)
@pytest.mark.parametrize("others", ["higher", "zero"])
def test_a_large_group_that_the_inputs_do_not_explain_is_kept(others, seed):
    rng = np.random.default_rng(seed)
    X, chosen = rng.normal(size=(4000, 2)), rng.random(4000) < 0.3
    y = 100 + X[:, 0] + rng.normal(size=4000)
    y[chosen] = y[chosen] + 100 if others == "higher" else 0
    model = EMLRRegressor().fit(X[:2000], y[:2000])
    assert not len(model.outliers_)
    assert model.predict(X[2000:]).mean() == pytest.approx(y[:2000].mean(), rel=0.01)
    assert covered(model.predict_interval(X[2000:]), y[2000:]) > 0.86


@seeds(3)
@pytest.mark.parametrize("first_day", [0, 40, 80])
@pytest.mark.parametrize("counter", [False, True])
def test_a_dead_meter_is_set_aside_and_named(counter, first_day, seed):
    rng, time = np.random.default_rng(seed), hours(90 * 24)
    temp = 10 + 4 * np.sin(2 * np.pi * time.hour / 24) + 4 * wandering(rng, len(time), 0.98)
    X = pd.DataFrame({"time": time, "temp": temp, "feed": rng.normal(size=len(time))})
    X = X.assign(hours_run=X.index * 1.0) if counter else X
    truth = 80 - 1.5 * X.temp + 2 * X.feed + rng.normal(size=len(X))
    dead = np.arange(24 * first_day, 24 * first_day + 240)
    y = truth.mask(X.index.isin(dead), 0.02 * rng.normal(size=len(X)))
    model = EMLRRegressor().fit(X, y)
    assert model.outliers_.tolist() == dead.tolist()
    assert (
        f"dead from {time[dead[0]]:%Y-%m-%d} to {time[dead[-1]]:%Y-%m-%d} 23:00" in model.summary()
    )
    assert rmse(model.predict(X), truth) < 1.1
    assert not len(EMLRRegressor(robust=False).fit(X, y).outliers_)


@seeds(3)
def test_a_dead_meter_beside_a_load_that_jumps_about(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 30, (2160, 1))
    y = 35 + 2 * X[:, 0] + rng.normal(size=2160)
    y[960:1200] = 0.02 * rng.normal(size=240)
    assert EMLRRegressor().fit(X, y).outliers_.tolist() == list(range(960, 1200))


@seeds(3)
def test_a_year_that_ends_in_a_lull_adds_up(seed):
    rng, time = np.random.default_rng(seed), hours(8784)
    temp = 10 - 9 * np.cos(2 * np.pi * time.day_of_year / 366) + 3 * wandering(rng, len(time), 0.98)
    X = pd.DataFrame({"time": time, "temp": temp})
    y = 50 + 3 * np.maximum(14 - X.temp, 0) + 5 * wandering(rng, len(X), 0.999)
    y = y * np.where(time >= "2024-12-20", 0.5, 1) + rng.normal(size=len(X))
    assert EMLRRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=1e-9)


@seeds(3)
def test_a_pile_at_the_top_setting_is_no_bound(seed):
    rng = np.random.default_rng(seed)
    setting = np.where(rng.random(1000) < 0.05, 100, rng.uniform(20, 100, 1000))
    model = EMLRRegressor().fit(setting[:, None], 2 * setting)
    assert model.predict([[110]]) == pytest.approx(220, abs=0.1)


def ordinary_plant(kind, rng):
    """A plant with no faulty row. Its inputs may or may not tell its states apart."""
    n = int(rng.choice([300, 1000, 3000]))
    rows, noise = np.arange(n), rng.normal(size=n)
    X = pd.DataFrame(wandering(rng, (n, 2), rng.choice([0, 0.9, 0.99])), columns=["a", "b"])
    y = 100 + 5 * X.a + noise
    if kind == "stops":
        state = (rows + rng.integers(100)) % (n // rng.integers(1, 12)) >= rng.integers(12, 24)
        y = y.where(state, rng.choice([0, -0.4, 2]) + rng.choice([0, 0.02, 1]) * noise)
        X["b"] = X.b + 20 * state
    elif kind == "weekends":
        state = rows % 56 < 40
        y = y.where(state, rng.choice([0, 0.02]) * noise)
    elif kind == "summer":
        state = abs(rows / n - 0.5) > 0.17
        y = y * state
    elif kind == "step":
        state = rows > rng.uniform(0.05, 0.95) * n
        y = y + rng.choice([-70, 40, 2000]) * state
    elif kind == "modes":
        state = rng.choice(3, n, p=[0.75, 0.17, 0.08])
        y = y + np.array([0, 400, -85])[state]
    elif kind == "units":
        state = rows * 6 // n
        y = y * rng.lognormal(0, 1.5, 6)[state]
    elif kind == "counts":
        state, y = X.a > 0, pd.Series(rng.poisson(rng.choice([0.1, 2, 30]) * np.exp(X.a / 2)))
    elif kind == "skew":
        state, y = X.a > 0, np.exp(X.a / 2 + rng.choice([0.5, 1]) * wandering(rng, n, 0.8))
    else:
        state = X.a > 0
        y = np.clip(40 * X.a + 10 * X.b + noise, 0, 60)
    if kind in ("units", "modes") and rng.random() < 0.5:
        X["state"] = pd.Series(state).astype(str).radd("s")
    elif rng.random() < 0.5:
        X["state"] = state
    return (X.assign(time=hours(n)) if rng.random() < 0.5 else X), y


@seeds(6)
@pytest.mark.parametrize(
    "kind", ["stops", "weekends", "summer", "step", "modes", "units", "counts", "skew", "bounded"]
)
def test_an_ordinary_plant_loses_no_row_and_adds_up(kind, seed):
    X, y = ordinary_plant(kind, np.random.default_rng(seed))
    model = EMLRRegressor().fit(X, y)
    assert model.outliers_.tolist() == []
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-4)


@seeds(3)
def test_weighted_predictions_add_up(seed):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(800, 2)), rng.uniform(0.1, 5, 800)
    y = np.maximum(X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=800), 0)
    predicted = EMLRRegressor().fit(X, y, weight).predict(X)
    assert weight @ predicted == pytest.approx(weight @ y, rel=1e-4)
