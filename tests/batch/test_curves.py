"""Curves: where the fit finds bends, and that a continuous column has no step."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.core.terms.curve_text import curve_lines
from emlr_kit.core.terms.segments import Segment, segments_of, stretches
from tests.curved_plants import (
    BILL_NOISE,
    SHAPES,
    assert_rises_smoothly,
    bills,
    building,
    power_curve,
    rmse,
    turbine,
)
from tests.seeds import seeds


def segments(estimator):
    return list(segments_of(estimator.model_.columns).values())


def by_balance_point(shape, temp, y, new):
    """The predictions of a change-point model whose balance point is found by trying them all."""

    def design(temp, point):
        sides = [np.maximum(point - temp, 0), np.maximum(temp - point, 0)]
        return np.column_stack([np.ones(len(temp)), *sides[: 1 + (shape == "V")]])

    def predict(at, point):
        return design(at, point) @ np.linalg.lstsq(design(temp, point), y)[0]

    return predict(new, min(np.arange(8, 20, 0.1), key=lambda p: rmse(predict(temp, p) - y)))


@seeds(3)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("continuous", [["temp"], None])
def test_twelve_bills_are_fitted_as_well_as_by_a_searched_balance_point(shape, continuous, seed):
    X, y = bills(shape, seed, dated=seed % 2)
    model = EMLRRegressor(continuous=continuous).fit(X, y)
    new = np.linspace(X.temp.min(), X.temp.max(), 200)
    errors = [
        np.hypot(rmse(predicted - SHAPES[shape](new)), BILL_NOISE)
        for predicted in (
            model.predict(pd.DataFrame({"temp": new})),
            by_balance_point(shape, X.temp.to_numpy(), y, new),
        )
    ]
    assert errors[0] < 1.5 * errors[1]


@seeds(2)
@pytest.mark.parametrize("continuous", [["temp"], None])
def test_a_v_is_found_among_columns_that_say_nothing(continuous, seed):
    X, y = bills("V", seed, dated=seed % 2)
    X[["a", "b", "c"]] = np.random.default_rng([seed, 1]).normal(size=(12, 3))
    model = EMLRRegressor(continuous=continuous).fit(X, y)
    assert rmse(model.predict(X) - y) < 0.25 * y.std()
    assert {segment.column for segment in segments(model)} == {"temp"}


def test_the_summary_reads_as_a_change_point_model():
    temp = np.array([1, 3, 6, 9, 12, 14, 17, 19, 22, 24, 27, 29.0])
    y = pd.Series(10 + 5 * np.maximum(15 - temp, 0) + 2 * np.maximum(temp - 20, 0), name="bill")
    model = EMLRRegressor(continuous=["temp"]).fit(pd.DataFrame({"temp": temp}), y)
    assert curve_lines(model.model_) == [
        "bill has a base of 10. To that it adds:",
        "  5 for each unit of temp below 15",
        "  2 for each unit of temp above 20",
        "The prediction never steps in temp.",
    ]
    assert "bill = 10 + 5 * below(temp, 15) + 2 * above(temp, 20)" in model.summary(digits=4)
    found = stretches(model.model_.columns, "temp")
    assert [(each.low, each.high) for each in found] == [(-np.inf, 15), (15, 20), (20, np.inf)]
    gains = [model.model_.slopes[0] @ each.weights for each in found]
    assert gains == pytest.approx([-5, 0, 2], abs=1e-3)


@seeds(2)
def test_a_power_curve_never_falls_or_steps(seed):
    X, y = turbine(seed)
    X.loc[::25, "wind"] = np.nan
    model = EMLRRegressor(continuous=["wind"], slope_signs={"wind": +1}).fit(X, y)
    assert_rises_smoothly(model.predict)
    assert model.n_leaves_ > 1
    wind = pd.DataFrame({"wind": np.linspace(1, 18, 100), "mode": "full"})
    assert rmse(model.predict(wind) - power_curve(wind.wind)) < 40


@pytest.mark.parametrize(
    "make",
    [
        lambda **params: EMLRRegressor(guard=False, cv=3, **params),
        lambda **params: EMLRRegressor.classic(500, **params),
    ],
)
def test_nor_does_it_with_other_settings(make):
    model = make(continuous=[0], slope_signs={"wind": +1}).fit(*turbine(0, 1000))
    assert_rises_smoothly(model.predict)


def test_nor_with_dask(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("emlr_kit.batch.distributed.SAMPLE_ROWS", 800)
    X, y = turbine(0)
    table = dd.from_pandas(X.join(y), npartitions=3)
    model = EMLRRegressor(continuous=["wind"], slope_signs={"wind": +1})
    model.fit(table[list(X)], table.power)
    assert model.model_.n_rows.sum() == len(y)
    assert rmse(model.predict(X) - y) < 90
    assert_rises_smoothly(model.predict)


@seeds(2)
def test_a_true_step_becomes_a_ramp_and_a_sign_overrules_the_rows(seed):
    rng = np.random.default_rng(seed)
    x, grid = rng.uniform(0, 10, (600, 1)), np.linspace(-5, 15, 20_001)[:, None]
    y = 20 * (x[:, 0] > 4) - 3 * np.maximum(x[:, 0] - 7, 0) + rng.normal(size=600)
    moves = np.diff(EMLRRegressor(continuous=[0], slope_signs={0: +1}).fit(x, y).predict(grid))
    assert 0 <= moves.min() <= moves.max() < 1
    assert moves.sum() > 15


@seeds(2)
def test_several_columns_bend_beside_other_inputs(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 30, (400, 3)), columns=["temp", "humidity", "units"])
    X["site"] = rng.choice(["north", "south"], 400)
    y = 4 * np.maximum(12 - X.temp, 0) + 2 * np.maximum(X.humidity - 20, 0) + X.units
    y += 30 * (X.site == "north")
    model = EMLRRegressor(continuous=["temp", "humidity", "units"])
    model.fit(X, y + rng.normal(size=400))
    assert rmse(model.predict(X) - y) < 0.5
    bends = {(segment.column, round(segment.start)) for segment in segments(model)}
    assert {("temp", 12), ("humidity", 20)} <= bends
    assert all(leaf.bounds.keys() == {"site"} for leaf in model.leaves())


@seeds(1)
@pytest.mark.parametrize(("lags", "most"), [({"temp": (0, 6)}, 1.15), ("auto", 1.35)])
def test_a_lag_is_bent_and_kept_out_of_the_rules(lags, most, seed):
    """The noise is 1. The search for lags knows no bends, and can be a tenth off."""
    X, y = building(seed)
    model = EMLRRegressor(continuous=["temp"], slope_signs={"temp": -1}, lags=lags)
    model.fit(X[:2000], y[:2000])
    assert rmse((model.predict(X) - y)[2000:]) < most
    assert any(s.feature.startswith("lag(temp") and abs(s.start - 15) < 1 for s in segments(model))
    rest = model.steady_state(pd.DataFrame({"temp": np.linspace(-20, 45, 651), "people": 5}))
    assert -0.7 < np.diff(rest).min() <= np.diff(rest).max() <= 1e-9
    assert not any("temp" in name for leaf in model.leaves() for name in leaf.bounds)


def test_by_default_a_lag_bends_at_a_number_as_short_as_its_columns_readings():
    X, y = building(0, 300)
    y += 5 * np.maximum(X.people - 5, 0)
    found = segments(EMLRRegressor(lags={"temp": (0, 6)}).fit(X.round(1), y))
    assert any(each.feature != each.column for each in found)
    assert all(each.start == round(each.start, 3) for each in found)


def test_the_calendar_stays_in_the_rules():
    rng = np.random.default_rng(0)
    time = pd.date_range("2024-01-01", periods=2000, freq="h")
    X = pd.DataFrame({"temp": rng.uniform(0, 25, 2000)}, index=time)
    is_open = (time.day_of_week < 5) & (time.hour >= 7) & (time.hour < 19)
    y = 20 + is_open * (30 + 3 * np.maximum(14 - X.temp, 0))
    model = EMLRRegressor(continuous=["temp"]).fit(X, y + rng.normal(size=2000))
    assert rmse(model.predict(X) - y) < 0.6


def test_a_narrow_segment_goes_on_as_far_as_its_column():
    temp = np.linspace(0, 24, 300)
    y = 5 * np.maximum(15 - temp, 0) + 2 * np.maximum(temp - 22, 0)
    model = EMLRRegressor(continuous=[0]).fit(temp[:, None], y)
    assert model.predict([[30]]) == pytest.approx(16, abs=0.01)
    assert model.status([[30], [40]]).tolist() == ["ok", "out of range"]


@pytest.mark.parametrize("had_missing", [False, True])
def test_the_interval_for_a_missing_value_allows_for_the_whole_curve_once(had_missing):
    X, y = turbine(0, derated=1)
    X.loc[::10, "wind"] = np.nan if had_missing else X.wind
    model = EMLRRegressor(continuous=["wind"], target_bounds=None).fit(X, y)
    low, high = model.predict_interval(X.assign(wind=np.nan)).T
    assert np.mean((low <= y) & (y <= high)) > 0.85
    assert np.mean(high - low) < 4 * y.std()


@pytest.mark.parametrize("values", [[3.0], [0.0, 1.0], [np.nan], [1e-9, 2e-9, 4e-9], [1, 2, 1e90]])
@pytest.mark.parametrize("n", [1, 4, 60])
def test_a_column_with_little_to_bend(values, n):
    X = pd.DataFrame({"x": np.resize(values, n), "z": np.arange(n, dtype=float)})
    model = EMLRRegressor(continuous=["x"]).fit(X, 2 * X.z)
    assert n < 60 or model.predict(X) == pytest.approx(2 * X.z, abs=0.01)
    assert not segments(model)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"continuous": ["wnid"]}, "nearest name is 'wind'"),
        ({"continuous": "wind"}, "must be a list of columns"),
        ({"continuous": ["mode"]}, "needs numeric columns, but 'mode' holds categories"),
        ({"continuous": ["wind"], "split_features": ["wind"]}, "would be a step"),
        ({"continuous": ["wind"], "linear_features": []}, "linear_features must name it"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        EMLRRegressor(**params).fit(*turbine(0, 50))


@seeds(2)
def test_by_default_curves_replace_splits_that_they_beat_and_say_so(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 25, (1200, 2)), columns=["temp", "humidity"])
    y = 5 * np.maximum(15 - X.temp, 0) + 5 * np.maximum(X.humidity - 10, 0)
    labels = (y + 3 * rng.normal(size=1200))[:200]
    curved, split = (EMLRRegressor(continuous=each).fit(X[:200], labels) for each in (None, []))
    assert "A curve in temp and humidity predicted held-out" in curve_lines(curved.model_)[-1]
    assert curved.n_leaves_ == 1 < split.n_leaves_
    assert not segments(split)
    assert rmse(curved.predict(X) - y) < rmse(split.predict(X) - y)


@seeds(1)
def test_so_do_they_in_a_long_history(seed):
    rng = np.random.default_rng(seed)
    time = pd.date_range("2024", periods=3000, freq="h")
    X = pd.DataFrame(rng.uniform(0, 25, (3000, 3)), time, columns=["a", "b", "c"])
    y = 5 * np.abs(X - [8, 12, 16]).sum(axis=1)
    model = EMLRRegressor().fit(X, y + 5 * rng.normal(size=3000))
    assert (model.n_leaves_, model.model_.validation) == (1, "ordered")
    assert rmse(model.predict(X) - y) < 1


@seeds(2)
@pytest.mark.parametrize("n", [100, 1000])
def test_by_default_steps_and_exact_kinks_stay_splits(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 2))
    for y in (np.abs(x[:, 0]), np.sign(x[:, 0]) * (3 + x[:, 1]) + 0.1 * rng.normal(size=n)):
        model = EMLRRegressor().fit(x, y)
        assert model.n_leaves_ > 1
        assert not any(segment.column == "x0" for segment in segments(model))


@pytest.mark.parametrize("end", [-np.inf, -1.0, 4.0, np.inf])
def test_a_segments_step_is_its_distance_from_its_start(end):
    columns = EMLRRegressor().fit([[0.0], [1.0]], [0, 1]).model_.columns
    segment = Segment("x0", "x0", 2.0, end)
    x = np.array([-5, -1, 0, 2, 3, 4, 9, np.nan])
    expected = np.minimum(np.maximum(np.sign(end) * (x - 2), 0), abs(end - 2))
    rows = replace(columns, terms=(segment,)).encode(x[:, None])
    np.testing.assert_array_equal(rows[:, 1], expected)
    np.testing.assert_array_equal(segment.at(x), expected)
