"""A stream's alarms against its batch equations."""

import copy

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, departures
from emlr_kit.core.model import STATUSES
from tests import transmitters
from tests.plants import messy
from tests.seeds import seeds
from tests.stream.plants import altered

HISTORY = 3000
HOUR = pd.Timedelta("1h")
FAULT = slice(400, 700)


def turbine(seed):
    """A fitted model, and the 1,200 hours after its history."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=HISTORY + 1200, freq="h")
    X = pd.DataFrame({"time": times, "wind": rng.uniform(5, 16, len(times))})
    y = pd.Series(200 * np.minimum(X.wind - 3, 10) + 40 * rng.normal(size=len(X)), name="power")
    model = EMLRRegressor(calendar=None).fit(X[:HISTORY], y[:HISTORY])
    return model, X[HISTORY:].reset_index(drop=True), y[HISTORY:].reset_index(drop=True)


@seeds(2)
@pytest.mark.parametrize("delay", [1, 24])
def test_a_loss_that_is_learned_still_raises_the_alarm(seed, delay):
    model, X, y = turbine(seed)
    loss = 0.1 * y[FAULT]
    y[FAULT] -= loss
    online = OnlineEMLR(model)
    result = online.replay(X[:700], y[:700], delay=delay)
    assert abs((y[:700] - result.prediction)[-100:].mean()) < 0.2 * loss.mean()
    health = online.health()
    assert abs(health.alarm.start - X.time[400]) <= 20 * HOUR
    assert X.time[400] <= health.alarm.alarm <= X.time[420]
    assert health.alarm.mean == pytest.approx(-loss.mean(), rel=0.15)
    assert f"since {health.alarm.start:%Y-%m-%d %H:%M}, the labels have been" in str(health)

    online = copy.deepcopy(online)
    online.replay(X[700:], y[700:], delay=delay)
    found = max(online.departures(), key=lambda each: abs(each.total))
    expected = departures(model, X, y).sort_values("total").iloc[0]
    assert found.alarm == expected.alarm
    assert abs(found.end - X.time[699]) <= 20 * HOUR
    assert found.total == pytest.approx(expected.total, rel=0.05)


@seeds(2)
def test_the_figures_of_a_growing_drift_are_those_of_the_period_that_is_named(seed):
    model, X, y = turbine(seed)
    y += np.linspace(0, 500, len(y))
    online = OnlineEMLR(model)
    online.replay(X, y)
    alarm = online.health().alarm
    errors = (y - model.predict(X))[X.time >= alarm.start]
    assert alarm.labels == pytest.approx(len(errors), abs=5)
    assert alarm.mean == pytest.approx(errors.mean(), rel=0.02)
    assert f"or {alarm.total:,.0f} in total over {alarm.labels:,} labels." in str(alarm)


def test_sound_rows_seldom_raise_one():
    def alarms(seed):
        model, X, y = turbine(seed)
        online = OnlineEMLR(model)
        online.learn_many(X.assign(wind=X.wind.mask(X.index // 100 == 3)), y)
        return len(online.departures())

    assert sum(map(alarms, range(5))) <= 2  # which is one in each span as long as the history


def test_undated_rows_are_counted_and_alarms_need_held_out_errors():
    _, X, y = turbine(0)
    X = X[["wind"]]
    later = y[600:] + 500 * (y.index[600:] >= 900)
    model = EMLRRegressor().fit(X[:600], y[:600])
    for estimator, starts in (model, [300]), (altered(model, held_out=None), []):
        online = OnlineEMLR(estimator)
        online.replay(X[600:], later)
        assert [each.start for each in online.departures()] == pytest.approx(starts, abs=5)


@seeds(2)
@pytest.mark.parametrize("fault", ["frozen", "missing"])
def test_a_bad_transmitter_is_named_and_is_not_taken_for_a_departure(seed, fault):
    X, y = transmitters.boiler(seed, HISTORY + 500)
    online = OnlineEMLR(EMLRRegressor().fit(X[:HISTORY], y[:HISTORY]))
    bad = slice(HISTORY + 100, HISTORY + 400)
    is_frozen = fault == "frozen"
    X = (
        transmitters.frozen(X, bad, "temp")
        if is_frozen
        else transmitters.with_readings(X, bad, temp=0.0)
    )
    online.replay(X[HISTORY : bad.stop - 1], y[HISTORY : bad.stop - 1])
    online.predict_one(X.iloc[bad.stop - 1])
    assert online.status == f"{fault} input"
    health = online.health()
    assert (health.verdict, health.suspect_inputs) == ("faulty inputs", {"temp": f"{fault} input"})
    assert str(health).startswith(f"Warning: check the readings of temp ({fault}).")
    # It takes some rows to tell that an input has frozen.
    assert sum(each.labels for each in health.departures) < 30
    online.replay(X[bad.stop :], y[bad.stop :])
    assert not online.health().suspect_inputs


def test_a_far_off_input_raises_no_alarm_in_a_stream_or_a_table():
    X, y = transmitters.boiler(0, HISTORY + 500)
    model = EMLRRegressor().fit(X[:HISTORY], y[:HISTORY])
    X, y = X[HISTORY:].copy(), y[HISTORY:]
    X.loc[X.index[100:400], "temp"] = 8_500.0 + np.arange(300)
    online = OnlineEMLR(model)
    online.replay(X, y)
    assert not online.health().departures
    assert departures(model, X, y).empty


def test_an_unseen_category_has_its_own_status(messy_model):
    X, y = messy(20, seed=1)
    X.loc[3, "fuel"] = "hydrogen"
    online = OnlineEMLR(messy_model)
    assert STATUSES[online.replay(X, y).status[3]] == "unseen category"
    online.what_if(X.iloc[3])
    assert online.status == "unseen category"
