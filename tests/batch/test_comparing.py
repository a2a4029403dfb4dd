"""Actual against expected, on plants whose savings and faults are known."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from benchmarks.comparing import BUILDINGS, building, guideline_14, simulate
from emlr_kit import EMLRRegressor, compare, departures, load
from emlr_kit.cli import main
from emlr_kit.core.comparing import cusum
from emlr_kit.core.comparing.errors import Errors
from emlr_kit.core.comparing.noise import memory_of, row_scales, wavelet_variances
from tests.plants import regimes, wandering
from tests.seeds import seeds


def daily(seed=0, error_memory=0.5):
    """A model of one year, and the next year's rows."""
    X, _, y = building(np.random.default_rng(seed), "D", error_memory)
    return EMLRRegressor().fit(X[:365], y[:365].rename("load")), X[365:], y[365:]


def turbine(seed):
    """Eight weeks of ten-minute rows. The errors grow with the power, and last for an hour."""
    rng, times = np.random.default_rng(seed), pd.date_range("2024", periods=8_064, freq="10min")
    wind = np.hypot(*(6 * wandering(rng, (2, len(times))[::-1], 0.98)).T)
    power = 2_000 / (1 + np.exp(-(wind - 8.5) / 1.2))
    y = power + (10 + 0.05 * power) * wandering(rng, len(times), 0.8)
    return pd.DataFrame({"wind": wind}, times), pd.Series(y, times, name="power")


@pytest.fixture(scope="module")
def year():
    return daily()


@seeds(1)
@pytest.mark.parametrize("name", ["daily, correlated errors", "twelve bills"])
def test_intervals_hold_most_true_savings_and_few_alarms_are_false(name, seed):
    found = simulate(BUILDINGS[name], range(30 * seed, 30 * seed + 30))
    assert found["held"] >= 0.73  # three standard deviations below 0.9
    assert found["by month"] >= 0.82
    assert found["width"] < 3
    assert found["alarms"] < 1.5


@seeds(2)
def test_with_independent_errors_the_interval_is_the_textbook_one(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"temp": rng.normal(size=2_000)}, pd.date_range("2020", periods=2_000))
    y = 50 + 4 * X.temp + rng.normal(size=len(X))
    model = EMLRRegressor().fit(X[:1_000], y[:1_000])
    total = compare(model, X[1_000:], y[1_000:]).loc["all"]
    exact = 1.645 * np.sqrt(1_000 + 1_000**2 / 1_000)
    assert 0.9 < (total.upper - total.difference) / exact < 2.5
    # The guideline's 1.26 stands in for the root of two.
    usual = guideline_14(model, X[:1_000], y[:1_000], 1_000)
    assert usual / exact == pytest.approx(1.26 / np.sqrt(2), rel=0.12)


def test_the_figures_and_their_groups(year):
    model, X, y = year
    table, errors = compare(model, X, y, by="month"), y - model.predict(X)
    expected = {
        "rows": 365,
        "actual": y.sum(),
        "predicted": model.predict(X).sum(),
        "difference": errors.sum(),
        "mae": errors.abs().mean(),
        "rmse": np.sqrt((errors**2).mean()),
        "cv_rmse": np.sqrt((errors**2).mean()) / y.mean(),
        "nmbe": errors.mean() / y.mean(),
        "coverage": y.between(*model.predict_interval(X).T).mean(),
        "left_out": 0,
    }
    assert table.iloc[0].drop(["lower", "upper"]).to_dict() == pytest.approx(expected)
    assert list(map(str, table.index[:3])) == ["all", "2023-01", "2023-02"]
    march = compare(model, X.loc["2023-03"], y.loc["2023-03"])
    np.testing.assert_allclose(table.iloc[3], march.iloc[0])


@pytest.mark.parametrize("by", ["leaf", "hour", "weekday", "week", "year", "crew", "labels"])
def test_groups_add_up_in_any_order_of_rows(year, by):
    model, X, y = year
    X = X.assign(crew=np.where(X.temp > 10, "day", None))

    def compared(order):
        rows = X.iloc[order]
        return compare(model, rows, y.iloc[order], by=rows.temp > 5 if by == "labels" else by)

    table, summed = compared(np.arange(365)), ["rows", "actual", "predicted", "difference"]
    np.testing.assert_allclose(table[summed][1:].sum(), table[summed].iloc[0])
    pd.testing.assert_frame_equal(compared(np.random.default_rng(0).permutation(365)), table)


def test_polars_and_arrays_give_the_same(year, regime_model):
    model, X, y = year
    frame = pl.from_pandas(X.reset_index(names="time").assign(hot=(X.temp > 15).to_numpy()))
    found = compare(model, frame, pl.Series(y.to_numpy()), by="hot")
    np.testing.assert_allclose(found, compare(model, X, y, by=X.temp > 15))
    X, y = regimes(500, seed=1)
    np.testing.assert_allclose(
        compare(regime_model, X.to_numpy(), y.tolist()), compare(regime_model, X, y)
    )


@seeds(2)
def test_missing_labels_and_inputs_do_not_bias_a_total(seed):
    model, X, y = daily(seed)
    is_winter, whole = X.index.month <= 2, compare(model, X["2023-03":], y["2023-03":])
    for rows, labels in ((X, y.mask(is_winter)), (X.mask(is_winter[:, None]), y)):
        found = compare(model, rows, labels)
        assert found.pop("left_out").item() == 59
        np.testing.assert_allclose(found, whole.drop(columns="left_out"))


@seeds(1)
def test_fault_codes_are_left_out_of_a_total_but_stops_and_real_excursions_are_not(seed):
    model, X, y = daily(seed)
    coded, labels, at = X.copy(), y.copy(), np.r_[10, 50:70, 100:120]
    labels.iloc[10], labels.iloc[50:70], coded.iloc[100:120] = 1e6, -9999, 850
    expected = compare(model, X.drop(X.index[at]), y.drop(y.index[at])).assign(left_out=len(at))
    pd.testing.assert_frame_equal(compare(model, coded, labels), expected)
    assert (departures(model, coded, labels)["mean"].abs() < 20).all()
    labels = y.copy()
    labels.iloc[10], labels.iloc[50:70] = 0, 10 * y[50:70].mean() + y[50:70]
    assert compare(model, X, labels).left_out.item() == 0
    assert compare(model, X, 0 * y)[["cv_rmse", "nmbe"]].isna().all(axis=None)


@seeds(1)
def test_an_equation_far_from_its_rows_is_no_more_uncertain_than_the_guard_allows(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=300)})
    X["b"] = X.a + 0.002 * rng.normal(size=len(X))
    y = X.a + X.b + rng.normal(size=len(X))
    model = EMLRRegressor(max_leaf_nodes=1, shrinkage=0, max_inputs="all").fit(X, y)
    total = compare(model, X.assign(b=-X.a), y).iloc[0]
    assert total.upper - total.lower < len(X) * np.ptp(model.model_.output_limits)


def test_weights_turn_rates_over_unequal_periods_into_totals():
    X, _, y = building(np.random.default_rng(0), "MS")
    days = X.index.days_in_month.to_numpy()
    model = EMLRRegressor().fit(X[:12], y[:12], sample_weight=days[:12])
    total = compare(model, X[12:], y[12:] - 10, sample_weight=days[12:]).loc["all"]
    assert total.actual == pytest.approx((y[12:] - 10) @ days[12:])
    assert total.predicted == pytest.approx(model.predict(X[12:]) @ days[12:])
    plain = compare(model, X[12:], y[12:] - 10).loc["all"]
    assert (total.upper - total.lower) / (plain.upper - plain.lower) == pytest.approx(
        30.4, rel=0.03
    )


def test_the_variance_is_that_of_the_full_covariance_matrix():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=900)}, pd.date_range("2020", periods=900, freq="h"))
    y = 3 * X.a + wandering(rng, 900, 0.8)
    model = EMLRRegressor().fit(X[:600], y[:600]).model_
    later = X[600:].sample(120, random_state=0).sort_index()
    rows, seconds = model.columns.encode(later), model.columns.seconds(later)
    errors = Errors(model, rows, y[later.index].to_numpy(), seconds)
    pattern = model.held_out.pattern
    memory, sizes = memory_of(pattern), row_scales(model, pattern, errors.predicted, errors.leaves)

    def covariance(hours):
        apart = np.abs(hours[:, None] - hours)[:, :, None]
        return np.exp(-apart / memory.time_constants) @ memory.variances

    history = np.column_stack([np.ones(600), X.a[:600]])
    terms = sizes @ np.column_stack([np.ones(120), later.a])
    leverage = terms @ np.linalg.solve(history.T @ history, terms)
    expected = sizes @ covariance(seconds / 3600) @ sizes
    expected += leverage * covariance(np.arange(600.0)).sum() / 600
    assert errors.variance(np.zeros(120, int), 1).total == pytest.approx(expected, rel=1e-3)
    total, lower, upper = errors.running_total(0.9)
    for rows_so_far in (40, 120):
        part = later[:rows_so_far]
        found = compare(model, part, y[part.index]).iloc[0][["difference", "lower", "upper"]]
        np.testing.assert_allclose([each[rows_so_far - 1] for each in (total, lower, upper)], found)


@seeds(2)
def test_the_memory_of_errors_is_recovered_from_their_wavelets(seed, year):
    rng, n = np.random.default_rng(seed), 50_000
    errors = rng.normal(size=n) + wandering(rng, n, np.exp(-1 / 20))
    seen = wavelet_variances(errors)
    assert seen[0] == pytest.approx(np.mean(np.diff(errors) ** 2) / 2)
    pattern = year[0].model_.held_out.pattern._replace(n_rows=n, wavelet_variances=tuple(seen))
    assert memory_of(pattern).of_sums(200).sum() == pytest.approx(200 * (1 + 36), rel=0.3)


@seeds(2)
def test_the_charts_are_pages_sums_and_their_limits_clear_the_history(seed):
    errors = wandering(np.random.default_rng(seed), 400, 0.9)
    ones = np.ones(len(errors))
    charts = cusum.start(cusum.limits_for(errors, ones))
    assert cusum.scan(charts, errors, ones, ones, np.empty((800, 4))) == 0
    for chart in charts:
        total = 0.0
        for error in errors:
            held = np.clip(chart["sign"] * error, -chart["reach"], chart["reach"])
            total = max(total + held - chart["allowance"], 0)
        assert chart["sum"] == pytest.approx(total)


@seeds(2)
def test_a_tenth_of_a_turbines_output_is_missed_and_dated(seed):
    X, y = turbine(seed)
    model, X, y = EMLRRegressor().fit(X[:4_032], y[:4_032]), X[4_032:], y[4_032:]
    start, end = pd.Timestamp("2024-02-05"), pd.Timestamp("2024-02-15")
    lost = 0.1 * y * ((X.index >= start) & (X.index < end))
    found = departures(model, X, y - lost)
    found = found[(found.end > start) & (found.start < end) & (found.total < 0)]
    assert found.total.sum() == pytest.approx(-lost.sum(), rel=0.25)
    assert abs(found.start.min() - start) < pd.Timedelta("2D")
    assert abs(found.end.max() - end) < pd.Timedelta("2D")
    assert found.alarm.min() - start < pd.Timedelta("3D")


@seeds(2)
def test_two_faults_are_two_periods_with_their_own_sizes(seed):
    model, X, y = daily(seed, error_memory=0)
    day = np.arange(365)
    y = y + 60 * ((day >= 50) & (day < 80)) - 80 * ((day >= 200) & (day < 203))
    found = departures(model, X, y).query("abs(mean) > 40")
    assert found.start.tolist() == list(X.index[[50, 200]])
    assert found.end.tolist() == list(X.index[[79, 202]])
    np.testing.assert_allclose(found["mean"], [60, -80], atol=12)
    np.testing.assert_allclose(found.total, found["mean"] * [30, 3])


def test_undated_rows_depart_by_position(regime_model):
    X, y = regimes(600, seed=1)
    found = departures(regime_model, X, y + 6 * (X.index >= 500)).iloc[-1]
    assert (found.start, found.end) == (500, 599)
    nothing = departures(regime_model, X, y * np.nan)
    assert nothing.empty
    assert list(nothing)[:4] == ["start", "end", "mean", "total"]
    assert compare(regime_model, X, y * np.nan).loc["all", ["rows", "left_out"]].tolist() == [
        0,
        600,
    ]


def test_a_saved_model_compares_alike_and_an_earlier_one_has_no_interval(year, tmp_path):
    model, X, y = year
    model.save(tmp_path / "model.emlr")
    pd.testing.assert_frame_equal(
        compare(load(tmp_path / "model.emlr"), X, y), compare(model, X, y)
    )
    earlier = model.with_model(replace(model.model_, held_out=None))
    assert compare(earlier, X, y).columns[compare(earlier, X, y).isna().any()].tolist() == [
        "lower",
        "upper",
    ]
    with pytest.raises(ValueError, match="Fit it again"):
        departures(earlier, X, y)


def test_bad_input(year, regime_model):
    model, X, y = year
    for given, message in [
        ({"by": "mnth"}, "nearest name is 'month'"),
        ({"by": [1, 2]}, "a label for each of the 365 rows"),
        ({"coverage": 90}, "coverage must be between"),
        ({"sample_weight": -np.ones(365)}, "none of them negative"),
        ({"y": y[:10]}, "365 rows, but y has 10"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(**{"model": model, "X": X, "y": y} | given)
    with pytest.raises(ValueError, match="needs the rows' time"):
        compare(regime_model, *regimes(50), by="month")


def test_the_command_line_gives_both_for_a_model_and_for_a_folder(tmp_path, monkeypatch):
    def emlr(*words):
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0, result.output
        return result

    def scores(*words):
        return pd.read_csv(io.StringIO(emlr("score", *words).stdout), index_col=0)

    monkeypatch.chdir(tmp_path)
    units = {}
    for seed, unit in enumerate("AB"):
        X, _, y = building(np.random.default_rng(seed), "D")
        units[unit] = X.assign(unit=unit, load=y - 60 * (unit == "B") * (X.index >= "2023-12-01"))
    table = pd.concat(units.values()).rename_axis("time")
    table[table.index.year == 2022].to_csv("before.csv")
    table[table.index.year == 2023].to_csv("after.csv")
    units["B"].rename_axis("time")["2023":].to_csv("b.csv")
    emlr("fit", "before.csv", "--target", "load", "--each", "unit", "-o", "models")

    said = emlr("score", "models/B.emlr", "b.csv", "--departures", "found.csv").stderr
    assert "2023-12-01 00:00:00 to 2023-12-31 00:00:00" in said
    later, model = units["B"]["2023":], load("models/B.emlr")
    expected = departures(model, later, later.load)
    np.testing.assert_allclose(pd.read_csv("found.csv").total, expected.total, rtol=1e-5)
    totals, weekdays = (
        ["difference", "lower", "upper"],
        compare(model, later, later.load, "weekday"),
    )
    found = scores("models/B.emlr", "b.csv", "--by", "weekday")
    pd.testing.assert_frame_equal(found[totals], weekdays[totals], check_index_type=False)

    both = scores("models", "after.csv", "--departures", "found.csv")[totals]
    np.testing.assert_allclose(both.loc["B"], weekdays[totals].loc["all"])
    np.testing.assert_allclose(both.loc["all"], both.loc["A"] + both.loc["B"])
    assert pd.read_csv("found.csv").iloc[-1][["unit", "rows"]].tolist() == ["B", 31]


def test_odd_tables_have_gains_and_totals(odd_table):
    X, y = odd_table
    model = EMLRRegressor().fit(X, y)
    assert np.isfinite(model.gains().gain).all()
    total = compare(model, X, y, by="leaf").loc["all"]
    assert total.rows + total.left_out == len(y)
    if model.model_.held_out is not None:
        assert total.lower <= total.difference <= total.upper
        assert departures(model, X, y).rows.sum() < len(y) / 2
