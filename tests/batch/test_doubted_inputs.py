"""Frozen, dead, missing and unusual inputs in a table, and what is no fault."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import emlr_kit
from emlr_kit import EMLRRegressor
from tests.plants import covered, rmse
from tests.seeds import seeds
from tests.transmitters import DAY, HISTORY, LAGS, boiler, frozen, widths, with_readings

FAULT = slice(4000, 4000 + 3 * DAY)
NOTICED = slice(FAULT.start + 12, FAULT.stop)


def fit(X, y, **params):
    return EMLRRegressor(**{"calendar": None} | params).fit(X[:HISTORY], y[:HISTORY])


@cache
def fitted(seed, lagging=False):
    X, y = boiler(seed, lagging=lagging)
    return fit(X, y, lags=LAGS if lagging else None), X, y


@seeds(3)
@pytest.mark.parametrize("lagging", [False, True])
def test_sound_rows_are_seldom_flagged(seed, lagging):
    model, X, _ = fitted(seed, lagging)
    assert np.mean(model.status(X)[HISTORY:] != "ok") < 0.01


@seeds(3)
@pytest.mark.parametrize("lagging", [False, True])
def test_a_frozen_input_keeps_its_value_and_widens_the_interval(seed, lagging):
    model, X, y = fitted(seed, lagging)
    stuck = frozen(X, FAULT, "flow")
    status, bounds = model.status(stuck), model.predict_interval(stuck)
    assert set(status[NOTICED]) == {"frozen input"}
    assert "frozen input" not in status[FAULT.stop :]
    assert covered(bounds[NOTICED], y[NOTICED]) > 0.75
    assert widths(bounds)[NOTICED].mean() > 3 * widths(bounds)[HISTORY : FAULT.start].mean()
    trusting = fit(X, y, lags=model.lags, robust=False)
    np.testing.assert_allclose(model.predict(stuck), trusting.predict(stuck))
    assert set(trusting.status(stuck)[NOTICED]) == {"ok"}


def test_undated_rows_are_each_alone_and_so_never_frozen():
    model, X, _ = fitted(0)
    assert "frozen input" not in model.status(frozen(X, FAULT, "temp").drop(columns="time"))


def test_a_value_that_a_faster_log_repeats_is_not_frozen():
    model, X, _ = fitted(0)
    faster = X[HISTORY : HISTORY + 50].set_index("time").resample("10s").ffill().reset_index()
    assert "frozen input" not in model.status(faster)


@seeds(3)
def test_a_set_point_and_a_valve_at_the_end_of_its_travel_may_rest(seed):
    X, y = boiler(seed)
    rng = np.random.default_rng(seed)
    X["setting"] = np.repeat(rng.uniform(40, 60, len(X) // 50), 50)
    X["valve"] = np.minimum(rng.normal(80, 15, len(X)), 100)
    model = fit(X, y + X.setting + 0.2 * X.valve)
    resting = with_readings(X, slice(HISTORY, None), setting=50.0, valve=100.0)
    assert np.mean(model.status(resting)[HISTORY:] != "ok") < 0.01


def test_beyond_the_history_only_a_hundred_per_cent_may_be_an_end_of_travel():
    X, y = boiler(0)
    X["temp"] = X.temp.clip(upper=90.5)
    model = fit(X, y)
    for value, is_frozen in ((90.5, False), (100.0, False), (95.0, True), (95.25, True)):
        assert ("frozen input" in model.status(with_readings(X, FAULT, temp=value))) == is_frozen


@seeds(3)
def test_a_rounded_reading_is_frozen_only_after_far_longer_than_it_ever_rested(seed):
    X, y = boiler(seed)
    X["temp"] = X.temp.round()
    model = fit(X, y)
    assert "frozen input" not in model.status(X)
    assert set(model.status(with_readings(X, FAULT, temp=80.0))[FAULT][DAY:]) == {"frozen input"}


@seeds(3)
@pytest.mark.parametrize("names", [["flow"], ["temp"], ["flow", "temp"]])
def test_a_zero_beside_inputs_that_go_on_is_missing(seed, names):
    model, X, y = fitted(seed)
    dead, blank = (with_readings(X, FAULT, **dict.fromkeys(names, each)) for each in (0, np.nan))
    is_clear = names != ["flow", "temp"]  # then only the flow has a neighbour to speak for it
    if not is_clear:
        blank = with_readings(blank, FAULT, temp=0)
    assert set(model.status(dead)[FAULT]) == {"missing input" if is_clear else "out of range"}
    np.testing.assert_array_equal(model.predict(dead), model.predict(blank))
    bounds = model.predict_interval(dead)
    if "flow" in names:
        np.testing.assert_array_equal(bounds, model.predict_interval(blank))
    else:  # no neighbour speaks for the temperature, so its zero may be true
        assert covered(bounds[FAULT], y[FAULT]) == covered(bounds[FAULT], (y + X.temp)[FAULT]) == 1
    row = dead.iloc[FAULT.start]
    assert model.explain(row).prediction == pytest.approx(model.predict(blank)[FAULT.start])


@seeds(3)
@pytest.mark.parametrize("pressure", [0.0, 0.4])
def test_a_stop_is_not_missing(seed, pressure):
    model, X, _ = fitted(seed)
    stopped = with_readings(X, FAULT, flow=0.0, pressure=pressure)
    assert set(model.status(stopped)[FAULT]) == {"out of range"}
    assert (model.predict(stopped)[FAULT] < model.predict(X)[FAULT]).all()


@seeds(3)
def test_dead_zeros_in_the_history_are_left_out_of_the_fit(seed):
    X, y = boiler(seed)
    model, blanked = (fit(with_readings(X, slice(500, 800), temp=each), y) for each in (0, np.nan))
    dead, blank = (with_readings(X, FAULT, temp=each) for each in (0, np.nan))
    np.testing.assert_array_equal(model.predict(dead), blanked.predict(blank))


@seeds(3)
def test_a_reading_that_is_rounded_down_to_zero_is_not_dead(seed):
    X, y = boiler(seed)
    X["oxygen"] = np.random.default_rng(seed).integers(4, 30, len(X)) / 100
    model = fit(X, y + 50 * X.oxygen)
    assert set(model.status(with_readings(X, FAULT, oxygen=0.0))[FAULT]) <= {
        "ok",
        "unusual combination",
    }


@seeds(3)
def test_a_zero_that_the_history_shows_to_be_real_is_a_reading(seed):
    X, y = boiler(seed)
    off = with_readings(X, np.arange(len(X)) % 500 < 50, temp=0.0)
    y = y + X.temp - off.temp
    model = fit(off, y)
    assert rmse(model.predict(off[HISTORY:]), y[HISTORY:]) < 1.3
    assert np.mean(model.status(off) != "ok") < 0.01


@seeds(3)
def test_a_combination_that_was_never_seen_is_flagged_and_still_predicted(seed):
    model = fitted(seed)[0]
    rows = pd.DataFrame({"flow": [115, 115, 85], "pressure": [56, 44, 56], "temp": 80})
    assert model.status(rows).tolist() == ["ok", "unusual combination", "unusual combination"]
    truth = 20 + 0.8 * rows.flow + 1.5 * rows.pressure - rows.temp
    np.testing.assert_allclose(model.predict(rows), truth, atol=2.5)
    usual, *unusual = widths(model.predict_interval(rows))
    assert min(unusual) > 3 * usual


@seeds(3)
def test_an_input_that_drifts_alone_is_no_new_combination(seed):
    model, X, _ = fitted(seed)
    drifting = X[HISTORY:].assign(temp=X.temp[HISTORY:] + np.linspace(0, 15, len(X) - HISTORY))
    assert np.mean(model.status(drifting) == "unusual combination") < 0.01


@seeds(3)
def test_the_interval_widens_as_a_held_value_ages_and_narrows_when_it_is_back(seed):
    model, X, y = fitted(seed, lagging=True)
    into_gap = (np.arange(len(X)) - HISTORY) % 150
    lacking = (into_gap < 60) & (X.index >= HISTORY)
    bounds = model.predict_interval(X.assign(flow=X.flow.mask(lacking)))
    assert covered(bounds[lacking], y[lacking]) > 0.8
    by_age = pd.Series(widths(bounds))[HISTORY:].groupby(into_gap[HISTORY:]).median().round(6)
    assert by_age[:40].is_monotonic_increasing and by_age[60:].is_monotonic_decreasing
    assert by_age[59] > 3 * by_age[0] and by_age[61] > 3 * by_age[149]
    assert by_age[149] == pytest.approx(widths(model.predict_interval(X)).mean(), rel=0.05)


@seeds(3)
@pytest.mark.parametrize("stride", [3, 10, 30])
def test_intervals_hold_on_rows_coarser_than_those_of_the_fit(seed, stride):
    X, y = boiler(seed, n=12_000, lagging=True)
    model = fit(X, y, lags=LAGS)
    bounds = model.predict_interval(X[HISTORY::stride])
    assert 0.8 < covered(bounds, y[HISTORY::stride]) < 0.98


def test_the_checks_are_saved(tmp_path):
    model, X, _ = fitted(0, lagging=True)
    model.save(tmp_path / "model.emlr")
    loaded = emlr_kit.load(tmp_path / "model.emlr")
    faulty = with_readings(frozen(X, FAULT, "temp"), slice(5000, 5100), flow=0.0)[::2]
    assert loaded.model_.fingerprint == model.model_.fingerprint
    np.testing.assert_array_equal(loaded.predict_interval(faulty), model.predict_interval(faulty))


def test_dask_notices_a_freeze_across_partitions():
    model, X, _ = fitted(0)
    stuck = frozen(X, FAULT, "flow")[FAULT.start - 20 : FAULT.start + 40]
    status = model.status(dd.from_pandas(stuck, npartitions=8)).compute(scheduler="sync")
    assert status.tolist() == model.status(stuck).tolist()
    assert status.iloc[-1] == "frozen input"


def test_the_published_method_checks_nothing():
    X, y = boiler(0, n=300, dated=False)
    model = EMLRRegressor.classic(200).fit(X, y).model_
    assert not model.columns.gauges and not len(model.checks.habits)
