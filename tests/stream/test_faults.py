"""Fault codes do no harm; steps, stops and set-points are followed; codes and bounds hold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import messy, replay
from tests.seeds import seeds
from tests.stream.plants import NOISE, altered, running

either = pytest.mark.parametrize("forgetting", ["auto", 0.99])


@either
@pytest.mark.parametrize("delay", [1, 24])
@pytest.mark.parametrize(
    "codes", [[9999] * 20, [-200] * 300, [3.4e38] * 100, [-1] * 50, [9999, -200] * 50]
)
def test_a_run_of_fault_codes_is_as_if_no_label_had_come(running_model, forgetting, codes, delay):
    X, y = running(1000, seed=1)
    faulty, absent = y.copy(), y.copy()
    faulty[300 : 300 + len(codes)], absent[300 : 300 + len(codes)] = codes, np.nan
    online = OnlineEMLR(running_model, forgetting)
    found = online.replay(X, faulty, delay)
    expected = OnlineEMLR(running_model, forgetting).replay(X, absent, delay)
    assert np.array_equal(found[:4], expected[:4])
    assert np.abs(found.prediction - y)[300:].mean() < 1.2 * NOISE
    assert online.health().wild_labels == len(codes)


@pytest.mark.parametrize(("level", "code"), [(101_325, 9999), (600, 999), (-50, -999)])
def test_codes_beside_a_target_of_any_size(level, code):
    X, y = running(2000, seed=0)
    y += level - y.mean()
    online = OnlineEMLR(EMLRRegressor(max_leaf_nodes=3).fit(X[:1000], y[:1000]))
    predicted = online.replay(X[1000:], y[1000:].where(y.index[1000:] > 1500, code)).prediction
    assert np.abs(predicted - y[1000:]).mean() < 1.3 * NOISE


@seeds(2)
@pytest.mark.parametrize("inputs", ["zero", "idle", "as usual"])
def test_a_stop_is_followed_and_so_is_the_restart(running_model, inputs, seed):
    X, y = running(3600, seed)
    stop = slice(500, 3500)
    y[stop] = 0.0
    X[stop] *= {"zero": 0, "idle": 0.01, "as usual": 1}[inputs]
    online = OnlineEMLR(running_model)
    before = replay(online, X[:3500], y[:3500])
    assert before[520:].mean() < 0.01 * y[:500].mean()
    assert online.health().verdict == "stopped"
    assert online.debug_one(X.iloc[3499].to_dict()).splitlines()[-1].split()[-1] == "0"
    # With the usual inputs, nothing can tell of the restart before its first label.
    after = replay(online, X[3500:], y[3500:])[inputs == "as usual" :]
    assert after.max() < 6 * NOISE
    assert after.mean() < 1.4 * NOISE
    assert online.health().wild_labels <= 1


@seeds(2)
def test_a_meter_at_rest_need_not_read_exactly_zero(running_model, seed):
    X, y = running(2100, seed)
    X[500:2000], y[500:2000] = 0.0, np.random.default_rng(seed).normal(0, 0.01, 1500)
    online = OnlineEMLR(running_model)
    online.replay(X[:2000], y[:2000])
    assert online.health().verdict == "stopped"
    assert replay(online, X[2000:], y[2000:]).mean() < 1.4 * NOISE


@seeds(2)
@pytest.mark.parametrize("rows", [30, 1000])
@pytest.mark.parametrize("fault", [-2, 9999, "stuck label"])
def test_a_run_of_faults_stays_out_of_the_lasting_equations(running_model, seed, fault, rows):
    X, y = running(1500, seed)
    if fault == "stuck label":
        y[-rows:] = y.iloc[-rows]
    else:
        X.loc[len(X) - rows :, "load"] = fault  # which the model was not told is a code
    online = OnlineEMLR(running_model)
    online.replay(X, y)
    health, (X, y) = online.health(), running(500, seed + 10)
    assert np.abs(online.snapshot().predict(X) - y).mean() < 1.3 * NOISE
    assert y.between(*online.snapshot().predict_interval(X).T).mean() > 0.8
    assert (
        health.verdict == "faulty labels" if fault == "stuck label" else health.wild_inputs == rows
    )


@pytest.mark.parametrize("scale", [1e-200, 1e90])
def test_a_target_of_any_size_is_streamed(scale):
    X, y = running(1000, seed=1)
    online = OnlineEMLR(EMLRRegressor().fit(X[:500], scale * y[:500]))
    assert np.isfinite(online.replay(X[500:], scale * y[500:])[:4]).all()


@seeds(2)
def test_a_warm_up_infers_a_bound_for_its_tree(seed):
    sun = np.maximum(np.sin(np.arange(800) / 8), 0)
    power = sun * (1 + 0.05 * np.random.default_rng(seed).normal(size=len(sun)))
    online, X = OnlineEMLR(), pd.DataFrame({"sun": sun})
    online.learn_many(X[:400], power[:400])
    assert online.health().verdict == "too few labels"
    online.learn_many(X[400:], power[400:])
    assert online.predict_many(X, with_interval=True).min(axis=None) == 0


def test_a_stop_does_not_outlast_its_labels_for_ever(running_model):
    X, y = running(1000, seed=1)
    labels = y.where(y.index < 100, 0.0).where(y.index < 150)
    predicted = OnlineEMLR(running_model).replay(X, labels).prediction
    assert np.median(predicted[150:200]) == 0
    assert np.abs(predicted - y)[400:].mean() < 1.3 * NOISE


def test_a_stop_passes_a_bound_that_was_only_inferred():
    X, y = running(2100, seed=0)
    online = OnlineEMLR(EMLRRegressor(max_leaf_nodes=3).fit(X[:2000], y[:2000].clip(lower=42)))
    assert online.batch.model_.target_bounds[0] == 42
    assert online.replay(0 * X[2000:], 0 * y[2000:]).prediction[10:].max() == 0


@seeds(2)
def test_zeros_in_one_regime_are_learned(running_model, seed):
    X, y = running(3000, seed)
    y[X.load > 0.7] = 0.0
    assert np.median(replay(OnlineEMLR(running_model), X, y)[2000:]) < 2 * NOISE


@seeds(2)
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_set_point_that_moves_is_followed(noise, seed):
    X, rng = running(2500, seed)[0], np.random.default_rng(seed)
    y = pd.Series(np.repeat([50.0, 55, 80, 20, 50], 500) + noise * rng.normal(size=2500))
    errors = replay(OnlineEMLR(EMLRRegressor().fit(X[:500], y[:500])), X[500:], y[500:])
    assert errors.reshape(4, 500)[:, 200:].mean(axis=1).max() < 0.3


@seeds(2)
def test_a_far_step_in_whole_numbers_is_followed(running_model, seed):
    X, y = running(400, seed)
    assert replay(OnlineEMLR(running_model), X, (y + 5000).round())[200:].mean() < 3 * NOISE


@either
def test_the_models_codes_mean_missing(forgetting):
    model = EMLRRegressor(na_values=[-200, "Bad"], max_leaf_nodes=4).fit(*messy(600))
    X, y = messy(300, seed=1)
    X, y = X.astype({"temp": object, "fuel": object}), y.astype(object)
    found = []
    for number, word in ((np.nan, None), (-200, "Bad")):
        X.loc[::5, "temp"], X.loc[1::7, "temp"], X.loc[::3, "fuel"] = number, word, word
        y[::4], y[1::9] = number, word
        one, many = OnlineEMLR(model, forgetting), OnlineEMLR(model, forgetting)
        for row, label in zip(X.to_dict("records"), y, strict=True):
            one.learn_one(row, label)
        many.learn_many(X, y)
        assert one.health().new_categories == {}
        found += [[one.predict_one(row) for row in X.to_dict("records")], many.predict_many(X)]
    np.testing.assert_allclose(found, [found[0]] * 4, atol=1e-9)


@either
def test_bounds_hold_unless_they_were_inferred_and_labels_keep_passing_them(forgetting):
    X, y = running(2000, seed=0)
    models = [
        EMLRRegressor(target_bounds=bounds, max_leaf_nodes=3).fit(X, y.clip(lower=42))
        for bounds in ((42, None), "auto")
    ]
    X, y = running(1500, seed=1)
    for model, kept in zip(models, (True, False), strict=True):
        online = OnlineEMLR(model, forgetting)
        assert online.replay(X[:500], y[:500].clip(lower=42)).lower.min() == 42
        assert (online.replay(X[500:], y[500:] - 3).prediction.min() == 42) == kept
        assert (online.snapshot().predict_interval(X).min() == 42) == kept


@either
def test_intervals_widen_for_missing_and_held_inputs(running_model, forgetting):
    model = altered(running_model, missing_error=np.array([1.0, 2.0, 3.0]))
    X = running(5, seed=1)[0].assign(load=0.2)
    X.loc[1, "air"], X.loc[2, "air"], X.loc[3, ["air", "feed"]] = np.nan, 50.0, np.nan
    online = OnlineEMLR(model, forgetting)
    found = online.predict_many(X, with_interval=True)
    expected = online.snapshot(long_term=False).predict_interval(X)
    np.testing.assert_allclose(found[["lower", "upper"]], expected, atol=1e-9)
    widths = found.upper - found.lower
    assert widths[0] < widths[1] / 2 < widths[3] / 2 < widths[2] / 2


def test_a_forgetting_factor_keeps_the_signs(running_model):
    model = running_model.model_
    signs = np.array([0, 0, 1])
    model = replace(
        model, slope_signs=signs, slopes=np.maximum(model.slopes, [-np.inf, -np.inf, 0])
    )
    online = OnlineEMLR(running_model.with_model(model), forgetting=0.99)
    X, y = running(2000, seed=1)
    online.learn_many(X, y)
    slopes = online.snapshot().model_.slopes[:, 2]
    assert slopes.min() == 0
    assert slopes.max() == pytest.approx(5, abs=0.6)
    more, less = (online.predict_many(X.assign(feed=feed)) for feed in (0.6, 0.4))
    assert (more >= less)[
        online.batch.apply(X.assign(feed=0.6)) == online.batch.apply(X.assign(feed=0.4))
    ].all()
