import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.base import clone

import emlr_kit
from emlr_kit import EMLRRegressor
from emlr_kit.batch.lags.comparison import improvement
from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.lags.search import Findings
from emlr_kit.batch.selection.calibration import HeldOutErrors
from tests.plants import lagged, lagging, messy, odd_tables, regimes, rmse, slow_line
from tests.seeds import seeds

PAST = 3000


def fit(X, y, **params):
    return EMLRRegressor(**{"lags": "auto"} | params).fit(X[:PAST], y[:PAST])


def lags_of(model):
    return [(lag.column, lag.delay, lag.time_constant) for lag in model.model_.columns.lags]


def near(column, delay, time_constant, rel=0.05):
    return column, delay, pytest.approx(time_constant, rel=rel)


def future_error(model, X, y):
    return rmse(model.predict(X)[PAST:], y[PAST:])


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.99])
@seeds(3)
def test_the_equation_shows_the_delay_the_time_constant_and_the_gain(seed, memory):
    X, y = lagging(seed=seed, memory=memory)
    model = fit(X, y)
    assert future_error(model, X, y) <= 0.11
    assert lags_of(model) == [near("flow", 7, 12)]
    (leaf,), (lag,) = model.leaves(), model.model_.columns.lags
    assert (
        leaf.coefficients[lag.name] == pytest.approx(3, rel=0.03)
        and "flow" not in leaf.coefficients
    )
    assert f"lag(flow, delay=7, time_constant={lag.time_constant:g})" in leaf.equation
    assert f"lag(flow, delay=7, time_constant={lag.time_constant:g})" in model.summary()
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("lag", [(0, 3), (1, 0), (2, 40), (60, 0), (130, 5), (25, 120)])
def test_other_delays(lag):
    X, y = lagging(delay=lag[0], time_constant=lag[1], noise=0.05)
    assert lags_of(fit(X, y)) == [near("flow", *lag)]


@seeds(3)
def test_nothing_is_added_where_nothing_helps(seed):
    X, y = lagging(seed=seed, delay=0, time_constant=0, memory=0.98)
    drift = np.random.default_rng(seed).normal(0, 0.05, len(y)).cumsum()
    curved = y + np.sin(2 * X.flow) + (X.temp - 20) * X.idle
    for table in [(X, y), (X, y + drift), (X, curved), slow_line(PAST, seed), regimes(seed=seed)]:
        assert lags_of(fit(*table)) == []
    assert np.array_equal(fit(X, y).predict(X), fit(X, y, lags=None, cv="ordered").predict(X))


@seeds(3)
def test_two_correlated_inputs_with_lags_of_their_own(seed):
    X, _ = lagging(seed=seed)
    X["idle"] = 0.8 * X.flow + 0.6 * X.idle
    y = 3 * lagged(X.flow, 3, 30) - 2 * lagged(X.idle, 20, 4) + X.temp
    y += np.random.default_rng(seed).normal(0, 0.1, len(y))
    assert lags_of(fit(X, y)) == [near("flow", 3, 30), near("idle", 20, 4)]


@seeds(3)
@pytest.mark.parametrize("trouble", ["drift", "rare labels", "wild labels", "missing", "codes"])
def test_histories_as_plants_record_them(trouble, seed):
    X, y = lagging(seed=seed)
    rng = np.random.default_rng(seed + 10)
    some = rng.random(len(y)) < 0.03
    if trouble == "drift":
        y += rng.normal(0, 0.05, len(y)).cumsum()
    elif trouble == "rare labels":
        y = y.where(y.index % 24 == 0)
    elif trouble == "wild labels":
        y[some] = 9999
    else:
        X.loc[some, "flow"] = (
            np.nan if trouble == "missing" else rng.choice([-200, 9999], some.sum())
        )
    model = fit(X, y)
    assert lags_of(model) == [near("flow", 7, 12, rel=0.15)]
    assert trouble == "drift" or future_error(model, X, lagging(seed=seed)[1]) < 0.13


@seeds(2)
@pytest.mark.parametrize("shape", ["saturating", "optimum", "regimes"])
def test_curved_plants(shape, seed):
    X, _ = lagging(seed=seed)
    feed = lagged(X.flow, 15, 6) - 50
    y = (
        {
            "saturating": 3 * np.tanh(2 * feed),
            "optimum": -2 * feed**2,
            "regimes": np.where(X.idle > 0, 3 * feed + 4, feed),
        }[shape]
        + X.temp
        + np.random.default_rng(seed).normal(0, 0.1, len(X))
    )
    model = fit(X, y)
    assert lags_of(model) == [near("flow", 15, 6, rel=0.15)]
    # Beyond the feeds that it has seen, no model knows how the curve goes on.
    seen = feed[PAST:].between(*feed[:PAST].quantile([0.001, 0.999]))
    assert rmse(model.predict(X)[PAST:][seen], y[PAST:][seen]) < 0.3


@seeds(3)
def test_a_pure_delay_of_set_points_is_one_term(seed):
    X, _ = lagging(seed=seed, memory=0)
    X["flow"] = X.flow.where(X.idle > 1.9).ffill().bfill()
    y = 3 * lagged(X.flow, 20, 0) + X.temp + np.random.default_rng(seed).normal(0, 0.1, len(X))
    assert lags_of(fit(X, y)) == [("flow", 20, 0)]


@seeds(3)
def test_a_quick_response_about_an_optimum(seed):
    X, noise = lagging(seed=seed, memory=0)[0], np.random.default_rng(seed).normal(0, 0.1, 4000)
    y = 4 * (lagged(X.flow, 1, 2) - 50) ** 2 + X.temp + noise
    assert lags_of(fit(X, y)) == [near("flow", 1, 2, rel=0.15)]


@seeds(2)
def test_about_as_many_inputs_as_labels(seed):
    X, y = lagging(seed=seed)
    others = pd.DataFrame(np.random.default_rng(seed + 10).normal(size=(len(X), 57)))
    model = fit(X.join(others.add_prefix("tag")), y.where(y.index % 50 == 0))
    assert near("flow", 7, 12) in lags_of(model)


@seeds(3)
def test_a_first_row_far_from_rest_does_not_bias_a_slow_lag(seed):
    X, y = lagging(seed=seed, delay=3, time_constant=80, memory=0, noise=0.03)
    X.loc[0, "flow"] += 3
    model = fit(X, y)
    assert lags_of(model) == [near("flow", 3, 80)] and future_error(model, X, y) < 0.035


def test_named_lags_are_used_as_given_and_others_are_found_beside_them():
    X, y = lagging()
    y += 2 * lagged(X.idle, 4, 0)
    named = fit(X, y, lags={"flow": [(7, 12), (30, 2.5)], 2: 4, "temp": None})
    assert lags_of(named) == [("flow", 7, 12), ("flow", 30, 2.5), ("idle", 4, 0)]
    terms = named.model_.columns.encode(X)[:, 3:]
    np.testing.assert_allclose(terms.T, [lagged(X[name], *lag) for name, *lag in lags_of(named)])
    assert future_error(named, X, y) < 0.11
    mixed = fit(X, y, lags={"flow": (7, 12), "idle": "auto"})
    assert lags_of(mixed) == [("flow", 7, 12), ("idle", 4, 0)]
    assert lags_of(fit(X, y, lags={"temp": "auto"})) == []


@pytest.mark.parametrize(
    ("lags", "message"),
    [
        ("yes", 'must be None, "auto"'),
        (["flow"], 'must be None, "auto"'),
        ({"flw": 3}, "nearest name is 'flow'"),
        ({"mode": 3}, "holds categories"),
        ({"flow": "long"}, "for 'flow' must be"),
        ({"flow": (1, 2, 3)}, "for 'flow' must be"),
        ({"flow": True}, "for 'flow' must be"),
        ({"flow": -1}, "whole number of rows"),
        ({"flow": 2.5}, "whole number of rows"),
        ({"flow": 10**9}, "from 0 to 10,000"),
        ({"flow": (1, np.nan)}, "time constant of 'flow'"),
    ],
)
def test_bad_lags_are_refused(lags, message):
    X, y = lagging(100)
    with pytest.raises(ValueError, match=message):
        fit(X.assign(mode=["a", "b"] * 50), y, lags=lags)


def test_rows_that_run_backwards_are_refused():
    X, y = lagging(500)
    times = pd.date_range("2024-01-01", periods=500, freq="min")
    model = fit(X.set_index(times), y, lags={"flow": (7, 12)})
    shuffled = X.set_index(times).sample(frac=1, random_state=0)
    for table in (X.set_index(times[::-1]), X.assign(time=times[::-1]), shuffled):
        with pytest.raises(ValueError, match="oldest first"):
            fit(table, y)
        with pytest.raises(ValueError, match="oldest first"):
            model.predict(table)
    clocks_go_back = times.where(np.arange(500) < 200, times - pd.Timedelta("1h"))
    assert np.array_equal(model.predict(X.set_index(clocks_go_back)), model.predict(X))


def test_explain_and_status_agree_with_predict():
    X, y = lagging()
    model = fit(X, y)
    X.loc[3500, "flow"], X.loc[3501, "flow"] = np.nan, -9999
    assert model.status(X)[3499:3503].tolist() == ["ok", "missing input", "out of range", "ok"]
    assert np.abs(model.predict(X) - y)[3500:3600].max() < 0.6
    explanation = model.explain(X[:3520])
    assert explanation.prediction == model.predict(X)[3519]
    assert sum(explanation.terms.values()) == pytest.approx(explanation.prediction)
    assert model.explain(X.iloc[9]).prediction == model.predict(X[9:])[0]


def test_the_memory_at_the_end_of_training_carries_on():
    X, y = lagging()
    model = fit(X, y.where(y.index < PAST - 50)).model_
    rest = model.columns.encode(X[PAST:], memory=model.term_memory.copy())
    assert np.array_equal(rest, model.columns.encode(X)[PAST:])


def test_parameters_survive_a_file_and_a_clone(tmp_path):
    X, y = lagging(800)
    named = {
        "lags": {"flow": [(7, 12.0)], "temp": "auto", "idle": (1, 2)},
        "slope_signs": {"flow": 1},
    }
    by_position = {"lags": {np.int64(0): (7, 12)}, "slope_signs": {-1: "+"}}
    for table, params in [(X.to_numpy(), by_position), (X, named)]:
        model = fit(table, y, **params)
        model.save(tmp_path / "model.emlr")
        loaded = emlr_kit.load(tmp_path / "model.emlr")
        assert loaded.summary() == model.summary()
        assert np.array_equal(clone(loaded).fit(table, y).predict(table), model.predict(table))
    assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize("name", [*odd_tables(), "messy", "exact", "huge", "tiny"])
def test_any_table_fits(name):
    X, y = lagging(400, noise=0)
    more = {
        "messy": messy(),
        "exact": (X, y),
        "huge": (X * 1e90, y * 1e90),
        "tiny": (X * 1e-310, y),
    }
    X, y = (odd_tables() | more)[name]
    assert np.isfinite(fit(X, y).predict(X)).all()


def advice(X, y, **params):
    return [
        line for line in EMLRRegressor(**params).fit(X, y).summary().split("\n") if "lags" in line
    ]


@pytest.mark.parametrize(
    ("delay", "time_constant", "memory"), [(7, 12, 0.9), (40, 0, 0.5), (0, 60, 0.98), (1, 0, 0)]
)
@seeds(3)
def test_the_summary_says_when_lags_would_clearly_help(delay, time_constant, memory, seed):
    X, y = lagging(seed=seed, delay=delay, time_constant=time_constant, memory=memory)
    (line,) = advice(X.set_index(pd.date_range("2024", periods=len(X), freq="s")), y)
    assert line.startswith("y also follows earlier values of flow, so") and 'lags="auto"' in line


@seeds(3)
def test_there_is_no_advice_where_lags_would_not_clearly_help(seed):
    X, y = lagging(seed=seed, delay=0, time_constant=0, memory=0.98)
    drift = np.random.default_rng(seed).normal(0, 0.05, len(y)).cumsum()
    curved = y + np.sin(2 * X.flow) + (X.temp - 20) * X.idle
    for table in [(X, y), (X, y + drift), (X, curved), lagging(seed=seed, noise=20)]:
        assert advice(*table, cv="ordered") == []
    assert advice(*lagging(seed=seed), cv="shuffled") == []


def white_inputs(seed):
    X, _ = lagging(seed=seed, memory=0)
    return X, X.temp + np.random.default_rng(seed).normal(0, 0.05, len(X))


@seeds(3)
def test_a_delay_between_two_rows_gets_a_term_for_each(seed):
    X, y = white_inputs(seed)
    y += 1.8 * lagged(X.flow, 6, 0) + 1.2 * lagged(X.flow, 7, 0)
    model = fit(X, y)
    assert [delay for _, delay, _ in lags_of(model)] == [6, 7]
    assert future_error(model, X, y) < 0.055


@seeds(3)
def test_two_lags_in_series_are_two_terms_with_one_delay(seed):
    X, y = white_inputs(seed)
    y += 20 * lagged(pd.Series(lagged(X.flow, 9, 25)), 0, 6)
    model = fit(X, y)
    assert lags_of(model) == [near("flow", 9, 6, rel=0.2), near("flow", 9, 25, rel=0.2)]
    assert future_error(model, X, y) < 0.06


@seeds(3)
def test_a_slow_recovery_is_not_taken_for_drift(seed):
    X, _ = lagging(seed=seed, memory=0.95)
    y = 3 * lagged(X.flow, 2, 0) - 2 * lagged(X.flow, 0, 35) + X.temp
    y += np.random.default_rng(seed).normal(0, 0.1, len(X))
    assert future_error(fit(X, y), X, y) < 0.11


@seeds(3)
def test_two_equal_lags_in_series_are_followed(seed):
    X, y = white_inputs(seed)
    y += 20 * lagged(pd.Series(lagged(X.flow, 9, 15)), 0, 15)
    assert future_error(fit(X, y), X, y) < 0.06


@seeds(3)
@pytest.mark.parametrize("whitened_gain", [0.02, 0.9])
def test_a_worse_model_is_refused_though_it_skips_the_hardest_rows(
    monkeypatch, whitened_gain, seed
):
    """A slow lag gives up the first labels, and must get no credit if those were noisy."""
    X, y = lagging(seed=seed, delay=0, time_constant=0)
    y[:600] += np.random.default_rng(seed).normal(0, 12, 600)
    y[600:] += np.random.default_rng(seed).normal(0, 3, len(y) - 600)
    false_lag = Findings((Term(0, 0, 120.0),), (0,), whitened_gain, whitened_gain)
    monkeypatch.setattr("emlr_kit.batch.lags.fitting.search", lambda *_: false_lag)
    assert lags_of(fit(X, y)) == []


@seeds(3)
def test_two_fits_are_compared_on_the_rows_that_both_held_out(seed):
    rng = np.random.default_rng(seed)
    before, after = rng.normal(size=(2, 600))
    shuffled = rng.permutation(np.arange(100, 600))
    found = improvement(
        HeldOutErrors(np.arange(600), before), HeldOutErrors(shuffled, after[shuffled])
    )
    means = np.abs([before, after])[:, 100:].reshape(2, 10, 50).mean(axis=2)
    assert found == pytest.approx(ttest_rel(*means).statistic)


def test_found_lags_are_tested_on_stretches_as_long_as_the_model_without_them(monkeypatch):
    """Even if the lagged tree sees regimes, which a slow lag can make of a drift."""
    from emlr_kit.batch.selection import sizing

    find, split, runs = sizing.find_regimes, sizing.stretch_splits, []

    def regimes_once_lagged(sample, whole):
        return find(sample, whole)._replace(unexplained=0.0 if runs else 1.0, predictable=1.0)

    def counted(sample, longest):
        splits = split(sample, longest)
        runs.append(1 + np.count_nonzero(np.diff(np.sort(sample.source[splits[0][1]])) > 1))
        return splits

    monkeypatch.setattr(sizing, "find_regimes", regimes_once_lagged)
    monkeypatch.setattr(sizing, "stretch_splits", counted)
    assert EMLRRegressor(lags="auto", continuous=[]).fit(*lagging()).model_.columns.lags
    assert len(runs) > 1 and set(runs) == {1}
