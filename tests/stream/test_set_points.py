"""A value that repeats exactly need not be a fault code: new set-points, and meters at rest."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, to_onnx
from emlr_kit.export import ExportedGraph
from tests.seeds import seeds
from tests.stream.plants import unchecked

NOISE = 0.8  # the mean absolute error of a perfect model
either = pytest.mark.parametrize("forgetting", ["auto", 0.99])


def at_set_points(rng, n, set_points, response=lambda setting: 5 * setting):
    X = pd.DataFrame({"setting": rng.choice(set_points, n), "air": rng.normal(size=n)})
    return X, response(X.setting) + 2 * X.air + rng.normal(size=n)


def under_load(rng, n, lowest=60):
    X = pd.DataFrame({"load": rng.uniform(lowest, 100, n), "ambient": rng.normal(15, 5, n)})
    return X, 80 + 0.4 * X.load + 0.5 * X.ambient + rng.normal(size=n)


def snapshot_error(online, X, y):
    return np.abs(online.snapshot().predict(X) - y).mean()


@seeds(3)
@either
@pytest.mark.parametrize("new", [20.0, 100.0, 0.0])
def test_a_new_set_point_is_learned(seed, forgetting, new):
    rng = np.random.default_rng(seed)
    model = EMLRRegressor().fit(*at_set_points(rng, 1000, [10.0, 12.0]))
    online = OnlineEMLR(model, forgetting)
    online.replay(*at_set_points(rng, 2000, [new]))
    assert online.health().wild_inputs < 40
    assert snapshot_error(online, *at_set_points(rng, 1000, [new])) < 1.25 * NOISE


@seeds(2)
def test_a_set_point_that_the_equations_did_not_foresee_is_learned_in_the_end(seed):
    rng = np.random.default_rng(seed)
    online = OnlineEMLR(EMLRRegressor().fit(*at_set_points(rng, 1000, [10.0, 12.0])))
    X, y = at_set_points(rng, 21_000, [20.0], response=lambda setting: 40)
    online.replay(X[:20_000], y[:20_000])
    assert snapshot_error(online, X[20_000:], y[20_000:]) < 1.25 * NOISE


@seeds(3)
@pytest.mark.parametrize("code", [20.0, 0.0, -999.0])
def test_the_same_value_is_a_code_if_the_labels_go_on_as_before(seed, code):
    rng = np.random.default_rng(seed)
    model = EMLRRegressor().fit(*at_set_points(rng, 1000, [10.0, 12.0]))
    online = OnlineEMLR(model)
    X, y = at_set_points(rng, 2000, [10.0, 12.0])
    online.replay(X.assign(setting=code), y)
    assert online.health().wild_inputs == 2000
    assert snapshot_error(online, X, y) < 1.25 * NOISE


@seeds(3)
@pytest.mark.parametrize("lowest", [0, 20, 60])
@pytest.mark.parametrize("rest", [0.0, -0.4, 2.0])
def test_a_stop_is_followed_wherever_the_meter_rests(seed, rest, lowest):
    rng = np.random.default_rng(seed)
    online = OnlineEMLR(EMLRRegressor().fit(*under_load(rng, 1000, lowest)))
    stop = under_load(rng, 2000)[0].assign(load=0.0)
    predicted = online.replay(stop, np.full(len(stop), rest)).prediction
    assert np.mean(predicted[20:] == rest) > 0.97
    assert online.health().verdict == "stopped"
    X, y = under_load(rng, 300, max(lowest, 60))
    assert np.abs(online.replay(X, y).prediction - y)[1:].mean() < 1.25 * NOISE


@seeds(3)
@pytest.mark.parametrize("rest", [0.0, -0.4, 2.0])
def test_a_forgetting_factor_takes_such_a_stop_for_a_step(seed, rest):
    rng = np.random.default_rng(seed)
    online = OnlineEMLR(EMLRRegressor().fit(*under_load(rng, 1000)), forgetting=0.99)
    stop = under_load(rng, 2000)[0].assign(load=0.0)
    predicted = online.replay(stop, np.full(len(stop), rest)).prediction
    assert np.abs(predicted[1500:] - rest).mean() < 0.1


@seeds(2)
def test_a_meter_near_zero_is_at_fault_if_the_plant_runs_on(seed):
    rng = np.random.default_rng(seed)
    online = OnlineEMLR(EMLRRegressor().fit(*under_load(rng, 1000)))
    X, y = under_load(rng, 500)
    predicted = online.replay(X, np.full(len(X), -0.4)).prediction
    assert np.abs(predicted - y).mean() < 1.25 * NOISE
    assert online.health().verdict == "faulty labels"


@seeds(2)
def test_the_learning_graph_judges_them_as_the_stream_does(seed):
    rng = np.random.default_rng(seed)
    # The checks on the inputs would keep the new set-point from the gates.
    online = OnlineEMLR(unchecked(EMLRRegressor().fit(*under_load(rng, 1000))), forgetting=0.99)
    X, y = under_load(rng, 1000)
    y[100:150] = -0.4  # a fault
    X.loc[200:249, "load"] = 400.0  # a code
    y[300:400] += 0.4 * (300 - X.load[300:400])
    X.loc[300:399, "load"] = 300.0  # a set-point
    X.loc[600:799, "load"], y[600:800] = 0.0, 2.0  # a stop
    found = ExportedGraph(to_onnx(online, learning=True)).run(X, y)["prediction"]
    np.testing.assert_allclose(found, online.replay(X, y).prediction, atol=1e-6)
    assert online.snapshot().model_.input_limits[1, 0] > 300
