"""Which calendar terms a dated fit gets."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.batch.calendar.effects import Observations, find_effects
from tests.plants import lagged, rmse, wandering
from tests.seeds import seeds

CLOSED = ["2024-01-01", "2024-03-29", "2024-04-01", "2024-05-01", "2024-05-09", "2024-05-20"]
CLOSED += ["2024-10-03", "2024-12-25", "2024-12-26"]  # Germany's public holidays


def office(seed, step="h", closed=(), heated_when_empty=True):
    """Occupied from 7 to 19 on weekdays by the local clock, and heated below 14 degrees."""
    rng = np.random.default_rng(seed)
    time = pd.date_range("2024", "2025", freq=step, tz="Europe/Berlin", inclusive="left")
    temp = 10 - 9 * np.cos(2 * np.pi * time.day_of_year / 366) - 3 * np.cos(time.hour / 3.82)
    X = pd.DataFrame({"time": time, "temp": temp + 3 * wandering(rng, len(time), 0.98)})
    occupied = (time.day_of_week < 5) & (time.hour >= 7) & (time.hour < 19)
    occupied &= ~time.strftime("%Y-%m-%d").isin(closed)
    heating = 2 * np.maximum(14 - X.temp, 0) * (occupied | heated_when_empty)
    return X, 20 + 30 * occupied + heating + rng.normal(size=len(X))


def kinds(model):
    return {name.partition("(")[0] for name in model.model_.columns.numeric if "(" in name}


@seeds(2)
@pytest.mark.parametrize("heated_when_empty", [True, False])
def test_an_office_across_both_clock_changes(heated_when_empty, seed):
    X, y = office(seed, heated_when_empty=heated_when_empty)
    past = X.time < "2024-09-01"
    model = EMLRRegressor().fit(X[past], y[past])
    assert rmse(model.predict(X[~past]), y[~past]) < 1.2
    assert model.n_leaves_ <= 12


@seeds(2)
@pytest.mark.parametrize("holidays", ["DE", CLOSED])
@pytest.mark.parametrize("since", ["2024-01-01", "2024-06-01"])  # the latter has no holiday
def test_holidays_are_predicted_as_closed_days(since, holidays, seed):
    X, y = office(seed, closed=CLOSED)
    past = (X.time >= since) & (X.time < "2024-10-01")
    model = EMLRRegressor(holidays=holidays).fit(X[past], y[past])
    unity_day = X.time.dt.strftime("%m-%d") == "10-03"
    assert rmse(model.predict(X[unity_day]), y[unity_day]) < 1.8


@seeds(2)
def test_a_few_weeks_of_a_strict_timetable_are_enough(seed):
    X, y = office(seed, step="15min")
    y = y + 25 * ((X.time.dt.day_of_week == 5) & X.time.dt.hour.between(9, 12))
    past, future = X.time < "2024-01-29", X.time.between("2024-01-29", "2024-02-12")
    assert rmse(EMLRRegressor().fit(X[past], y[past]).predict(X[future]), y[future]) < 1.3


@seeds(4)
@pytest.mark.parametrize("memory", [0, 0.98])
def test_where_the_calendar_does_not_help_nothing_changes(memory, seed):
    rng, time = np.random.default_rng(seed), pd.date_range("2024", periods=2500, freq="h")
    X = pd.DataFrame({"sun": np.sin(time.hour / 3.82) + wandering(rng, 2500, 0.9)}, index=time)
    y = 4 * X.sun + wandering(rng, 2500, memory)
    model = EMLRRegressor().fit(X, y)
    assert model.summary() == EMLRRegressor(calendar=None).fit(X, y).summary()
    assert len(model.predict(X.reset_index(drop=True))) == len(X)


@seeds(2)
@pytest.mark.parametrize(("years", "expected"), [(1, {"weekday", "profile"}), (4, {"season"})])
def test_the_season_needs_enough_history(years, expected, seed):
    rng, time = np.random.default_rng(seed), pd.date_range("2020", periods=365 * years, freq="D")
    X = pd.DataFrame({"time": time, "a": rng.normal(size=len(time))})
    y = X.a + 5 * np.sin(time.day_of_year / 58.1) + 8 * (time.day_of_week < 5)
    model = EMLRRegressor().fit(X, y + rng.normal(size=len(X)))
    assert kinds(model) == expected | {"weekday", "profile"}
    assert years == 1 or rmse(model.predict(X), y) < 0.35


def test_the_parameters_say_what_may_be_used():
    X, y = (each[:2000] for each in office(0))
    X["time"] = X.time.dt.tz_localize(None)
    assert kinds(EMLRRegressor(calendar=["hour"]).fit(X, y)) == {"hour", "profile"}
    assert kinds(EMLRRegressor(split_features=["temp"]).fit(X, y)) == {"profile"}
    for params in ({"calendar": None}, {"time": None}, {"linear_features": ["temp"]}):
        assert not kinds(EMLRRegressor(**params).fit(X, y))
    assert not kinds(EMLRRegressor.classic(200).fit(X, y))


def test_faults_do_not_enter_the_profile():
    X, y = (each[:3000] for each in office(0))
    faulty = y.mask(y.index % 168 == 40, 9999)
    assert rmse(EMLRRegressor().fit(X, faulty).predict(X), y) < 1.25


@seeds(2)
def test_the_effects_are_those_of_a_plain_ridge_regression(seed):
    rng, n = np.random.default_rng(seed), 600
    hour, readings, weight = rng.integers(24, size=n), rng.random((2, n)), rng.uniform(1, 2, n)
    y = readings[0] + rng.normal(size=n)
    rows = Observations(hour, rng.integers(7, size=n), np.zeros((12, n)), readings, y, weight, 2.0)
    design = np.column_stack([np.eye(24)[hour], np.ones(n), readings.T])
    weighted, ridge = design.T * weight / weight.mean(), np.diag([0.2] * 24 + [0, 1, 1])
    expected = np.linalg.solve(weighted @ design + ridge, weighted @ y)[:24]
    np.testing.assert_allclose(find_effects(rows, ["hour"], []).profile, [expected] * 8, atol=1e-5)


@seeds(2)
def test_a_term_that_has_died_away_gets_no_huge_gain(seed):
    rng, minutes = np.random.default_rng(seed), np.arange(6000)
    sun = pd.Series(800 * np.maximum(np.sin(minutes * 2 * np.pi / 1440), 0))
    X = pd.DataFrame({"warmth": lagged(sun, 0, 5), "night": sun == 0})
    y = 0.1 * X.warmth + X.night * 20 * np.exp(-(minutes % 720) / 300) + rng.normal(size=6000)
    assert np.abs(EMLRRegressor(cv="shuffled").fit(X, y).model_.slopes[:, 0]).max() < 100


@seeds(2)
def test_stamps_that_fall_just_short_of_the_hour(seed):
    X, y = (each[:3000] for each in office(seed))
    jitter = pd.to_timedelta(np.random.default_rng(seed).uniform(-2, 2, len(X)), unit="s")
    jittered = X.assign(time=X.time + jitter)
    assert rmse(EMLRRegressor().fit(jittered, y).predict(jittered), y) < 1.1


@seeds(2)
@pytest.mark.parametrize("event", ["peak", "stop"])
def test_what_comes_at_one_hour_of_each_week_is_kept(event, seed):
    X, y = office(seed)
    hour = (X.time.dt.day_of_week == 2) & (X.time.dt.hour == 4)
    y = (y + 100).mask(hour, y + 400 if event == "peak" else 0)
    model = EMLRRegressor().fit(X, y)
    assert not len(model.outliers_)
    assert model.predict(X[hour]).mean() == pytest.approx(y[hour].mean(), abs=3)


@seeds(2)
def test_a_stop_on_the_holidays_is_no_dead_meter(seed):
    X, y = (each[1400:2800] for each in office(seed))
    closed = X.time.dt.strftime("%Y-%m-%d").isin(CLOSED)
    model = EMLRRegressor(holidays="DE").fit(X, (y + 60).mask(closed, 0))
    assert not len(model.outliers_)
    assert np.abs(model.predict(X[closed])).mean() < 3


def test_a_column_of_days_gives_way_to_the_full_stamps():
    X, y = (each[:2000] for each in office(0))
    X.insert(0, "date", X.time.dt.normalize())
    assert rmse(EMLRRegressor().fit(X, y).predict(X), y) < 1.1


def test_a_spreadsheets_days_are_not_taken_for_seconds():
    X, y = (each[:2000] for each in office(0))
    with pytest.raises(ValueError, match=r"must be a date, but is the number 45292\.5"):
        EMLRRegressor().fit(X, y).predict(X[:1].assign(time=45292.5))


@pytest.mark.parametrize(("step", "units"), [("h", 2), ("15min", 1)])
def test_iso_text_dates_the_rows_however_long_or_repeated(step, units):
    X, y = (each[:11_000] for each in office(0, step))
    rows = X.index.repeat(units)
    X, y = X.loc[rows].assign(time=X.time.dt.tz_localize(None)), y[rows]
    model = EMLRRegressor().fit(X.astype({"time": str}), y)
    assert np.array_equal(model.predict(X), EMLRRegressor().fit(X, y).predict(X))


@seeds(4)
def test_a_drift_beside_a_trending_input_is_no_reason_for_lags(seed):
    rng = np.random.default_rng(seed)
    temp = 20 - np.arange(1440) / 200 + rng.normal(0, 4, 1440)
    X = pd.DataFrame({"time": pd.date_range("2023-08", periods=1440, freq="h"), "temp": temp})
    y = 50 + 2 * temp + rng.normal(size=1440) + np.cumsum(rng.normal(0, 0.1, 1440))
    assert "lags" not in EMLRRegressor().fit(X, y).summary()
