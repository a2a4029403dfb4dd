"""Lags on dated rows: other steps, gaps, units and step tests."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import emlr_kit
from emlr_kit import EMLRRegressor
from tests.batch.test_calendar_choice import office as office_log
from tests.plants import lagged, lagging, rmse
from tests.seeds import seeds

START = pd.Timestamp("2024-01-01")


def dated(table, steps=None, unit="min"):
    steps = np.arange(len(table)) if steps is None else steps
    return table.set_axis(START + pd.to_timedelta(steps, unit))


def lags_of(model, seconds=60):
    """With the lengths in units of so many seconds."""
    return [
        (lag.column, *(each * lag.row_seconds / seconds for each in (lag.delay, lag.time_constant)))
        for lag in model.model_.columns.lags
    ]


def near(delay, time_constant, rel=0.07, late=0):
    return [("flow", pytest.approx(delay, abs=late), pytest.approx(time_constant, rel=rel))]


def wandering(n, rng, rows=8):
    """A smooth input, which rows some minutes apart still describe."""
    x = pd.Series(rng.normal(size=n + 300)).rolling(8 * rows, win_type="gaussian").mean(std=rows)
    return (x / x.std())[300:].reset_index(drop=True)


def set_points(n, rng, rows=40):
    return pd.Series(rng.normal(size=n // rows + 1).repeat(rows)[:n])


def plant(flow, rng, delay=10, time_constant=30, noise=0.2):
    X = pd.DataFrame({"flow": 50 + 4 * flow, "temp": rng.normal(20, 1, len(flow))})
    y = 3 * lagged(X.flow, delay, time_constant) + X.temp + rng.normal(0, noise, len(X))
    return X, y.rename("y")


@seeds(2)
def test_lags_are_shown_as_durations_and_undated_rows_take_the_usual_step(seed):
    X, y = lagging(seed=seed)
    times = 5 * np.arange(len(X))
    model = EMLRRegressor(lags="auto").fit(dated(X, times), dated(y, times))
    assert lags_of(model) == near(35, 60)
    assert "   35min (" in model.summary()
    assert "lag(flow, delay=35min, time_constant=" in model.leaves()[0].equation
    assert " in rows" not in model.summary()
    assert np.array_equal(model.predict(X), model.predict(dated(X, times)))


@pytest.mark.parametrize(
    "lag",
    [
        ("7min", "12min"),
        (7, 12),
        [("420s", 12)],
        (pd.Timedelta("7min"), datetime.timedelta(minutes=12)),
        (np.timedelta64(7, "m"), np.timedelta64(720 * 10**9, "ns")),
    ],
)
def test_named_durations_survive_a_file(lag, tmp_path):
    X, y = map(dated, lagging(800))
    model = EMLRRegressor(lags={"flow": lag}).fit(X, y)
    assert model.model_.columns.lags[0].name == "lag(flow, delay=7min, time_constant=12min)"
    model.save(tmp_path / "model.emlr")
    loaded = emlr_kit.load(tmp_path / "model.emlr")
    assert loaded.summary() == model.summary()
    assert np.array_equal(loaded.predict(X[::3]), model.predict(X[::3]))
    assert np.array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("lag", "is_dated", "message"),
    [
        ("7min", False, "needs the rows' time"),
        ("7", True, 'such as "7min"'),
        ("-7min", True, "from 0 to 10,000 rows of 1min"),
        ("30d", True, "from 0 to 10,000 rows of 1min"),
        (("7min", "-1s"), True, "time constant of 'flow'"),
        (2.5, True, "whole number of rows"),
    ],
)
def test_bad_durations_are_refused(lag, is_dated, message):
    X, y = lagging(100)
    with pytest.raises(ValueError, match=message):
        EMLRRegressor(lags={"flow": lag}).fit(dated(X) if is_dated else X, y)


@seeds(2)
def test_a_named_delay_may_lie_between_rows(seed):
    rng = np.random.default_rng(seed)
    X, y = (dated(each)[::5] for each in plant(wandering(9000, rng, 20), rng, delay=7))
    model = EMLRRegressor(lags={"flow": ("9min", "30min")}).fit(X, y)
    assert lags_of(model) == near(9, 30, rel=1e-9, late=1e-9)
    assert rmse(model.predict(X)[50:], y[50:]) < 0.22


@seeds(3)
def test_a_one_minute_model_on_ten_minute_rows(seed):
    X, y = map(dated, lagging(8000, seed, memory=0.99, noise=0.08))
    model = EMLRRegressor(lags="auto").fit(X[:5000], y[:5000])
    slow = X[::10]
    joined = slow.flow.reindex(X.index).interpolate()
    best = rmse((3 * lagged(joined, 7, 12) + X.temp)[::10][500:], y[::10][500:])
    assert rmse(model.predict(slow)[500:], y[::10][500:]) < 1.05 * best


@seeds(3)
def test_a_five_minute_model_on_one_minute_rows(seed):
    rng = np.random.default_rng(seed)
    X, y = map(dated, plant(wandering(12_000, rng, 15), rng))
    model = EMLRRegressor(lags="auto").fit(X[:9000:5], y[:9000:5])
    assert rmse(model.predict(X)[9000:], y[9000:]) < 0.23


@pytest.mark.parametrize("quick_rows", [2000, 500])
@seeds(3)
def test_a_log_whose_step_goes_from_one_minute_to_five(quick_rows, seed):
    rng = np.random.default_rng(seed)
    rows = np.r_[:quick_rows, quick_rows:10_000:5]
    X, y = (dated(each).iloc[rows] for each in plant(wandering(10_000, rng, 15), rng))
    model = EMLRRegressor(lags="auto").fit(X[:-400], y[:-400])
    # A lag on five-minute rows acts half a step sooner, which a longer delay makes up for.
    assert lags_of(model) == near(10 if quick_rows > 1000 else 12, 30, late=0.6)
    assert rmse(model.predict(X)[-400:], y[-400:]) < 0.24


@pytest.mark.parametrize("trouble", ["lost rows", "repeats", "jitter"])
@seeds(2)
def test_uneven_rows(trouble, seed):
    rng = np.random.default_rng(seed)
    X, y = plant(wandering(4000, rng), rng)
    counts = {"lost rows": [0, 1, 1], "repeats": [1, 1, 2], "jitter": [1]}[trouble]
    rows = np.repeat(np.arange(4000), rng.choice(counts, 4000))
    times = rows + (trouble == "jitter") * rng.uniform(-0.03, 0.03, len(rows))
    X, y = (dated(each.iloc[rows], times) for each in (X, y))
    model = EMLRRegressor(lags="auto").fit(X[:-600], y[:-600])
    assert lags_of(model) == near(10, 30, late=0.1)
    assert rmse(model.predict(X)[-600:], y[-600:]) < 0.23


@seeds(1)
def test_rows_with_only_a_date_are_counted(seed):
    X, y = lagging(seed=seed)
    model = EMLRRegressor(lags="auto").fit(dated(X, np.arange(len(X)) // 24, "D"), y)
    assert "delay in rows" in model.summary()


def runs(seed, minutes_apart, count=7):
    """Runs of four hours, each from rest at its own level."""
    rng = np.random.default_rng(seed)
    levels = np.resize([-2, 2, 0, -1, 1, 1.5, -1.5], count)
    parts = [plant(level + 0.5 * set_points(240, rng), rng) for level in levels]
    times = (minutes_apart * np.arange(count)[:, None] + np.arange(240)).ravel()
    return [dated(pd.concat(each), times) for each in zip(*parts, strict=True)]


@pytest.mark.parametrize("lags", ["auto", {"flow": ("10min", "30min")}])
@pytest.mark.parametrize("minutes_apart", [7 * 24 * 60, 0], ids=["a week apart", "units"])
@seeds(3)
def test_five_runs_that_each_start_from_rest(lags, minutes_apart, seed):
    X, y = runs(seed, minutes_apart)
    model = EMLRRegressor(lags=lags).fit(X[:1200], y[:1200])
    assert lags_of(model) == near(10, 30, late=1)
    assert rmse(model.predict(X)[1200:], y[1200:]) < 0.24


@pytest.mark.parametrize("lags", ["auto", {"flow": (3, 8)}])
@seeds(3)
def test_labels_after_a_gap_in_which_the_plant_ran_on_are_left_out(lags, seed):
    X, y = map(dated, lagging(12_000, seed, delay=3, time_constant=8))
    rows = np.arange(12_000) % 1500 < 500
    model = EMLRRegressor(lags=lags).fit(X[rows], y[rows])
    assert lags_of(model) == near(3, 8) and model.n_leaves_ == 1
    assert model.model_.noise[0] < 0.09
    assert rmse(model.predict(X)[100:], y[100:]) < 0.105


def step_test(levels, times, rng):
    flow = pd.Series(levels, times, dtype=float).reindex(range(600)).ffill()
    y = 20 + 2 * lagged(flow, 15, 120) + rng.normal(0, 0.2, 600)
    return dated(flow.to_frame("flow"), unit="s"), dated(y.rename("y"), unit="s")


@pytest.mark.parametrize("lags", ["auto", {"flow": ("15s", "120s")}])
@pytest.mark.parametrize(
    ("levels", "times"),
    [([0, 30, 60, 40], [0, 30, 230, 430]), ([20, 50, 30, 60], [0, 100, 300, 450])],
)
@seeds(3)
def test_a_step_test(lags, levels, times, seed):
    rng = np.random.default_rng(seed)
    model = EMLRRegressor(lags=lags).fit(*step_test(levels, times, rng))
    assert lags_of(model, seconds=1) == near(15, 120, late=1)
    X, y = step_test([levels[0], 60, levels[0], 35], [0, 60, 330, 500], rng)
    assert rmse(model.predict(X), y) < 0.5


def hourly(seed, n=24 * 120):
    """An input that follows the sun, and the hours at which an office is open."""
    rng = np.random.default_rng(seed)
    hours = np.arange(n)
    flow = np.sin(2 * np.pi * hours / 24) + 0.3 * wandering(n, rng, 3)
    is_open = (hours % 24 >= 7) & (hours % 24 < 19) & (hours // 24 % 7 < 5)
    return dated(flow.to_frame("flow"), unit="h"), is_open, rng.normal(0, 0.2, n)


@seeds(3)
def test_no_lag_stands_in_for_the_clock(seed):
    X, is_open, noise = hourly(seed)
    model = EMLRRegressor(lags="auto").fit(X, X.flow + 5 * is_open + noise)
    assert lags_of(model) == [] and model.model_.columns.needs_time
    assert not EMLRRegressor().fit(X, X.flow + 5 * is_open + noise).model_.findings
    assert not EMLRRegressor().fit(*office_log(seed)).model_.findings


@pytest.mark.parametrize("office", [0, 5])
@seeds(3)
def test_the_clock_does_not_stand_in_for_a_lag(office, seed):
    X, is_open, noise = hourly(seed)
    y = 4 * lagged(X.flow, 3, 4) + office * is_open + noise
    model = EMLRRegressor(lags="auto").fit(X[:2000], y[:2000])
    assert lags_of(model, seconds=3600) == near(3, 4, rel=0.15)
    assert model.model_.columns.needs_time == bool(office)
    assert rmse(model.predict(X)[2000:], y[2000:]) < 0.23


@pytest.mark.parametrize("lags", ["auto", {"flow": ("3min", "8min")}])
def test_dask_carries_the_time_across_partitions(lags, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("emlr_kit.batch.distributed.SAMPLE_ROWS", 2000)
    X, y = map(dated, lagging(18_000, delay=3, time_constant=8))
    table = X.assign(y=y)[(np.arange(18_000) % 1500 < 500) & (np.arange(18_000) % 7 > 0)]
    X, y, spread = table[X.columns], table.y, dd.from_pandas(table, npartitions=7)
    model = EMLRRegressor(lags=lags).fit(spread[list(X)], spread.y)
    assert lags_of(model) == near(3, 8)
    assert np.array_equal(model.predict(spread[list(X)]).compute(), model.predict(X))
    in_memory = EMLRRegressor(lags={"flow": lags_of(model)[0][1:]}).fit(X, y).model_
    assert model.model_.n_rows.sum() == in_memory.n_rows.sum() < 0.95 * len(y)
    assert np.array_equal(model.model_.term_memory, in_memory.term_memory)
