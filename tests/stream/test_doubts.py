"""A stream flags inputs that cannot be believed, and learns nothing false from them."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.core.model import STATUSES
from emlr_kit.stream.state import suspect_inputs
from tests.plants import rmse
from tests.seeds import seeds
from tests.transmitters import DAY, HISTORY, LAGS, boiler, frozen, with_readings

FAULT = slice(500, 500 + 3 * DAY)
NOTICED = slice(FAULT.start + 12, FAULT.stop)
AFTER = slice(FAULT.stop, FAULT.stop + DAY)
FAULTS = {
    "frozen": ("frozen input", lambda X: frozen(X, FAULT, "flow")),
    "dead": ("missing input", lambda X: with_readings(X, FAULT, temp=0.0)),
    "held": ("missing input", lambda X: with_readings(X, FAULT, flow=np.nan)),
    "biased": (
        "unusual combination",
        lambda X: with_readings(X, FAULT, pressure=crossed(X)[FAULT]),
    ),
}


def crossed(X):
    """A pressure that is far from its flow's, and still in range."""
    return X.pressure + np.where(X.pressure < 50, 9, -9)


@cache
def started(seed, lagging=False):
    """A fitted model, and the rows that follow its history."""
    X, y = boiler(seed, n=HISTORY + 4000, lagging=lagging)
    model = EMLRRegressor(calendar=None, lags=LAGS if lagging else None)
    return model.fit(X[:HISTORY], y[:HISTORY]), X[HISTORY:], y[HISTORY:].to_numpy()


def words(replayed):
    return np.take(STATUSES, replayed.status)


def from_laboratory(y, every):
    return np.where((np.arange(len(y)) - NOTICED.start) % every, np.nan, y)


@seeds(2)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("forgetting", "every"), [("auto", 1), ("auto", 24), (0.995, 1)])
def test_a_fault_is_flagged_and_teaches_nothing_false(seed, fault, forgetting, every):
    model, X, y = started(seed, lagging=fault == "held")
    word, spoil = FAULTS[fault]
    X, y = X[: AFTER.stop], y[: AFTER.stop]
    online, labels = OnlineEMLR(model, forgetting), from_laboratory(y, every)
    found = online.replay(spoil(X), labels, delay=every)
    assert np.mean(words(found)[NOTICED] == word) > 0.7
    inside = (found.lower <= y) & (y <= found.upper)
    assert inside[NOTICED].mean() > 0.7
    width = found.upper - found.lower
    assert np.median(width[NOTICED]) > 3 * np.median(width[: FAULT.start])

    recovered = slice(AFTER.start + 30 * (fault == "held"), AFTER.stop)  # the lag must refill
    assert rmse(found.prediction[recovered], y[recovered]) < 1.4
    assert rmse(online.snapshot().predict(X)[50:], y[50:]) < 1.3


@seeds(2)
def test_labels_still_help_while_an_input_is_frozen(seed):
    model, X, y = started(seed)
    stuck = frozen(X, FAULT, "flow")
    found = OnlineEMLR(model).replay(stuck, y).prediction
    assert rmse(found[FAULT], y[FAULT]) < 0.5 * rmse(model.predict(stuck)[FAULT], y[FAULT])


@seeds(2)
@pytest.mark.parametrize("forgetting", ["auto", 0.995])
def test_a_new_way_of_running_is_learned_in_the_end(seed, forgetting):
    model, X, y = started(seed)
    X, y = X.assign(pressure=X.pressure + 9), y + 5
    online = OnlineEMLR(model, forgetting)
    found = online.replay(X, y)
    assert np.mean(words(found)[:50] == "unusual combination") > 0.7
    assert rmse(found.prediction[-500:], y[-500:]) < 1.3
    assert rmse(online.snapshot().predict(X[-500:]), y[-500:]) < 1.5
    if forgetting == "auto":
        assert rmse(found.prediction[50:], y[50:]) < 1.3
        assert np.mean(words(found)[-500:] != "ok") < 0.02
        assert np.mean(online.snapshot().status(X[-500:]) != "ok") < 0.02


@seeds(2)
def test_an_input_that_rests_for_good_is_learned_in_the_end(seed):
    model, X, y = started(seed)
    X, y = X.assign(temp=80.0), y + X.temp.to_numpy() - 70
    online = OnlineEMLR(model)
    online.replay(X, y)
    assert rmse(online.snapshot().predict(X), y) < 1.5


@seeds(2)
def test_a_zero_that_the_labels_follow_becomes_a_reading(seed):
    model, X, y = started(seed)
    off = with_readings(X, np.arange(len(X)) % 400 >= 200, temp=0.0)
    y = y + (X.temp - off.temp).to_numpy()
    online = OnlineEMLR(model)
    found = online.replay(off, y)
    assert "missing input" not in words(found)[400:]
    assert np.median(np.abs(found.prediction - y)[-800:]) < 1.2
    assert [gauge.name for gauge in online.snapshot().model_.columns.gauges] == ["flow", "pressure"]


def test_a_gauge_that_drifts_down_to_zero_is_not_dead_there():
    model, X, y = started(0)
    falling = X.assign(temp=np.maximum(X.temp - np.linspace(0, 100, len(X)), 0))
    found = OnlineEMLR(model).replay(falling, y + X.temp - falling.temp)
    assert (falling.temp == 0).any() and "missing input" not in words(found)


@seeds(2)
def test_a_stop_with_one_input_at_zero_is_known_by_its_labels(seed):
    model, X, y = started(seed)
    y = y.copy()
    y[FAULT] = 0.0
    found = OnlineEMLR(model).replay(with_readings(X, FAULT, flow=0.0), y)
    assert np.median(found.prediction[NOTICED]) == 0
    assert np.mean(words(found)[NOTICED] == "ok") > 0.9
    assert np.median(np.abs(found.prediction - y)[AFTER]) < 1


@seeds(2)
def test_a_slow_drift_between_two_inputs_is_no_fault(seed):
    model, X, y = started(seed)
    found = OnlineEMLR(model).replay(X.assign(pressure=X.pressure + np.linspace(0, 9, len(X))), y)
    assert np.mean(words(found) != "ok") < 0.02


def every_fault(lagging):
    model, X, y = started(0, lagging)
    X = frozen(X[:300], slice(20, 80), "temp")
    X = with_readings(X, slice(100, 130), flow=0.0)
    X = with_readings(X, slice(150, 180), flow=np.nan)
    X = with_readings(X, slice(280, 285), temp=0.0)
    return model, with_readings(X, slice(220, 250), pressure=X.pressure[220:250] - 9), y[:300]


@pytest.mark.parametrize("lagging", [False, True])
def test_without_labels_a_stream_says_what_its_model_says_of_a_table(lagging):
    model, X, _ = every_fault(lagging)
    found = OnlineEMLR(model).replay(X, np.full(len(X), np.nan))
    same = slice(90 * lagging, None)  # a stream's lags go on from the history
    assert words(found)[same].tolist() == model.status(X)[same].tolist()
    bounds = np.column_stack([found.lower, found.upper])
    np.testing.assert_allclose(bounds[same], model.predict_interval(X)[same], atol=1e-3)


@pytest.mark.parametrize("lagging", [False, True])
def test_late_labels_by_time_alone_and_a_restart_at_any_row_equal_a_replay(lagging):
    model, X, y = every_fault(lagging)
    expected = OnlineEMLR(model).replay(X, y, delay=7).prediction
    online, rows, found = OnlineEMLR(model), X.to_dict("records"), []
    for now, row in enumerate(rows):
        if now >= 7:
            online.learn_one({"time": rows[now - 7]["time"]}, y[now - 7])
        online = pickle.loads(pickle.dumps(online)) if now % 13 == 0 else online
        found.append(online.predict_one(row))
    np.testing.assert_array_equal(found, expected)


def test_an_input_that_is_missing_from_the_first_row_on_ages_too():
    model, X, _ = started(0, lagging=True)
    online = OnlineEMLR(model)
    found = online.replay(X[:60].assign(flow=np.nan), np.full(60, np.nan))
    assert found.upper[-1] - found.lower[-1] > 3 * (found.upper[0] - found.lower[0])
    assert suspect_inputs(online.learning_state(), model.model_) == {"flow": "missing input"}


def test_the_suspects_are_named():
    model, X, y = every_fault(lagging=False)
    online, named = OnlineEMLR(model), []
    for first, last in ((0, 15), (15, 70), (70, 125), (125, 240)):
        online.replay(X[first:last], y[first:last])
        named.append(suspect_inputs(online.learning_state(), model.model_))
    odd = dict.fromkeys(["flow", "pressure"], "unusual combination")
    assert named == [{}, {"temp": "frozen input"}, {"flow": "missing input"}, odd]


def test_an_input_that_what_ifs_share_is_not_frozen():
    model, X, _ = started(0)
    sweep = X[:50].drop(columns="time").assign(flow=100.0, pressure=50.0)
    bounds = OnlineEMLR(model).what_if(sweep, with_interval=True)
    assert np.ptp(bounds.upper - bounds.lower) < 1


def test_without_robust_every_label_is_learned():
    model, X, y = every_fault(lagging=False)
    online = OnlineEMLR(copy.deepcopy(model), forgetting=1.0, robust=False)
    online.learn_many(X, y)
    assert online.snapshot().model_.n_rows.sum() == HISTORY + len(X)
