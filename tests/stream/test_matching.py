"""Labels find their forecasts, and only real rows count as rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import compat, conf, ensemble, preprocessing

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.stream.ledger.entries import MOST_ENTRIES
from tests.plants import regimes, replay
from tests.seeds import seeds
from tests.stream.plants import run_late, running, slow_plant

DELAY = 24


def rows_counted(online):
    return online.to_document()["stream"]["ledger"]["rows"]


@pytest.fixture(params=["jumping", "slow"])
def plant(request, running_model, slow_model, seed):
    if request.param == "slow":
        return slow_model, *slow_plant(1500, seed)
    return running_model, *running(1500, seed, correlation=0.9)


@seeds(2)
@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("trouble", ["asked again", "values differ", "single what-ifs"])
def test_late_labels_find_their_forecasts(plant, trouble, every):
    model, X, y = plant
    plain = run_late(OnlineEMLR(model), X, y, DELAY, every)[0].mean()
    online, rng = OnlineEMLR(model), np.random.default_rng(0)

    def ask_again(row):
        online.predict_one(row)
        return row

    troubles = {
        "asked again": {"label_row": ask_again},
        "values differ": {
            "label_row": lambda row: {name: x + 0.001 * rng.normal() for name, x in row.items()}
        },
        "single what-ifs": {
            "between": lambda row: [online.predict_one(row | {"air": air}) for air in (0.2, 0.8)]
        },
    }
    errors, covered = run_late(online, X, y, DELAY, every, **troubles[trouble])
    assert errors.mean() < 1.05 * plain
    assert covered[300:].mean() > (0.85 if every == 1 else 0.8)
    assert online.health().unplaced_labels == 0
    assert trouble == "single what-ifs" or rows_counted(online) == len(X)


@seeds(2)
def test_a_row_that_is_asked_again_with_corrected_values(plant):
    model, X, y = plant
    plain, online = run_late(OnlineEMLR(model), X, y, DELAY)[0], OnlineEMLR(model)

    def ask_again(row):
        online.predict_one(measured := row | {"air": row["air"] + 0.01})
        return measured

    errors, covered = run_late(online, X, y, DELAY, label_row=ask_again)
    assert errors.mean() < 1.05 * plain.mean()
    assert covered[300:].mean() > 0.85


@seeds(2)
@pytest.mark.parametrize("every", [1, 10])
def test_prompt_labels_stay_prompt_among_rows_that_get_none(plant, every):
    model, X, y = plant
    online = OnlineEMLR(model)
    for now, row in enumerate(X.to_dict("records")):
        online.predict_one(row | {"air": 0.5})
        online.predict_one(row)
        if now % every == 0:
            online.learn_one(row, y[now])
    assert online.to_document()["stream"]["pace"]["delay"] < 1.5


def test_what_if_tables_change_nothing(running_model):
    X, y = running(300, seed=1, correlation=0.9)
    online, grid = OnlineEMLR(running_model), running(400, seed=2)[0]
    online.predict_many(X)  # scoring the model first is a what-if too
    errors, covered = run_late(online, X, y, DELAY, between=lambda _: online.predict_many(grid))
    plain = run_late(OnlineEMLR(running_model), X, y, DELAY)
    assert np.array_equal(errors, plain[0])
    assert np.array_equal(covered, plain[1])
    online.predict_many(running(2 * MOST_ENTRIES, seed=3)[0])
    online.learn_many(X[-DELAY:], y[-DELAY:])
    assert online.health().unplaced_labels == 0


@seeds(2)
def test_a_weather_forecast_differs_from_the_measurement(plant):
    model, X, y = plant
    rng = np.random.default_rng(0)
    forecast = X.assign(air=X.air + 0.4 * X.air.std() * rng.normal(size=len(X)))
    keyed, plain = OnlineEMLR(model, key="time"), OnlineEMLR(model)
    errors = [
        run_late(
            online,
            forecast.assign(time=X.index),
            y,
            DELAY,
            label_row=lambda row: row | {"air": X.air[row["time"]]},
        )
        for online in (keyed, plain)
    ]
    assert errors[1][0].mean() < 1.05 * errors[0][0].mean()
    assert errors[1][1][300:].mean() > 0.85
    assert plain.health().unplaced_labels < 0.02 * len(X)


@seeds(2)
def test_a_day_of_forecasts_and_then_its_measurements(slow_model, seed):
    X, y = slow_plant(2400, seed)
    forecast = X + 0.1 * np.random.default_rng(seed).normal(size=X.shape)
    errors = []
    for key in ("time", None):
        online, predicted = OnlineEMLR(slow_model, key=key), []
        for day in np.split(X.index, 100):
            predicted += online.predict_many(forecast.loc[day].assign(time=day)).tolist()
            online.learn_many(X.loc[day].assign(time=day), y[day])
        errors.append(np.abs(predicted - y).mean())
        assert online.health().unplaced_labels <= 24
        assert rows_counted(online) == len(X)
    assert errors[1] < 1.05 * errors[0]


@pytest.mark.parametrize(
    "wrap",
    [conf.RegressionJackknife, lambda online: ensemble.EWARegressor([online, online.clone()])],
)
def test_river_wrappers_that_predict_again(slow_model, wrap):
    X, y = slow_plant(600, seed=1)
    inside, plain = OnlineEMLR(slow_model), OnlineEMLR(slow_model)
    replay(wrap(inside), X, y, DELAY)
    replay(plain, X, y, DELAY)
    assert np.array_equal(inside.snapshot(False).predict(X), plain.snapshot(False).predict(X))


@seeds(2)
def test_labels_for_rows_from_before_the_start_do_not_shift_the_rest(slow_model, seed):
    X, y = slow_plant(1000, seed)
    online, rows = OnlineEMLR(slow_model), X.to_dict("records")
    for now in range(DELAY, len(X)):
        online.predict_one(rows[now])
        online.learn_one(rows[now - DELAY], y[now - DELAY])
    assert online.to_document()["stream"]["ledger"]["delay"] == DELAY


@seeds(2)
def test_a_label_with_no_forecast_is_counted_and_not_taken_as_prompt(running_model, seed):
    (X, y), (other, labels) = running(600, seed, 0.9), running(600, seed + 100, 0.9)
    rows, strays, errors = X.to_dict("records"), other.to_dict("records"), {"time": [], None: []}
    for key, found in errors.items():
        online = OnlineEMLR(running_model, key=key)
        for now, row in enumerate(rows):
            found.append(abs(online.predict_one(row | {"time": now}) - y[now]))
            online.learn_one(strays[now] | {"time": -1 - now}, labels[now])
        assert online.health().unplaced_labels > 590
        assert "no forecast" in str(online.health())
    # Leaning on the latest label would add 40%, since its noise is not this stream's.
    assert np.mean(errors["time"]) < 1.3 * np.abs(running_model.predict(X) - y).mean()
    assert np.mean(errors[None]) < 1.1 * np.mean(errors["time"])


def test_labels_far_out_of_order_among_prompt_ones(running_model):
    X, y = running(6000, seed=1)
    online, rows = OnlineEMLR(running_model), X.to_dict("records")
    for now, row in enumerate(rows):
        online.predict_one(row)
        if (due := now if now % 40 else now - 3000) >= 0:
            online.learn_one(rows[due], y[due])
    assert online.health().unplaced_labels == 0


def test_labels_ten_thousand_rows_late_are_placed(running_model):
    online = OnlineEMLR(running_model)
    replay(online, *running(11_000, seed=1), delay=10_000)
    assert online.health().unplaced_labels == 0


@seeds(2)
@pytest.mark.parametrize("delay", [1, DELAY])
def test_inputs_with_few_values(slow_model, delay, seed):
    X, y = slow_plant(1500, seed)
    y += (np.sign(X) - X) @ [3, -2, 1]
    X = np.sign(X).assign(time=X.index)
    keyed, plain = (replay(OnlineEMLR(slow_model, key=k), X, y, delay) for k in ("time", None))
    assert plain.mean() < 1.05 * keyed.mean()


TIMES = pd.date_range("2024-03-30", periods=300, freq="h", tz="Europe/Oslo")


@pytest.mark.parametrize(
    "keys", [TIMES, TIMES.tz_convert(None), TIMES.astype(str), range(300), np.arange(300) / 4]
)
def test_keys_of_every_kind_match_between_rows_and_tables(running_model, keys):
    X, y = running(300, seed=1)
    X = X.assign(time=keys)
    for table in (X, X.set_index("time"), pl.from_pandas(X)):
        online = OnlineEMLR(running_model, key="time")
        online.predict_many(table)
        for row, label in zip(X.assign(air=0.5).to_dict("records"), y, strict=True):
            online.learn_one(row, label)
        assert (online.health().unplaced_labels, rows_counted(online)) == (0, 300)


def test_a_label_may_come_with_its_key_alone(running_model):
    X, y = running(300, seed=1)
    X, errors = X.assign(time=TIMES), []
    for label_row in (None, lambda row: {"time": row["time"]}):
        online = OnlineEMLR(running_model, key="time")

        def what_if(row, online=online):
            online.predict_one({"load": 0.5, "air": row["air"], "feed": 0.5})

        errors.append(run_late(online, X, y + 3, DELAY, 1, label_row, label_row and what_if)[0])
    assert np.array_equal(*errors)


def test_a_key_is_never_a_feature(running_model):
    X, y = running(200, seed=1)
    online = OnlineEMLR(warm_up=100, key="step")
    online.learn_many(X[:50].assign(step=X.index[:50]), y[:50])
    replay(online, X[50:].assign(step=X.index[50:]), y[50:])
    assert "step" not in online.snapshot().feature_names_in_
    with pytest.raises(ValueError, match="one of the model's features"):
        OnlineEMLR(running_model, key="air")
    with pytest.warns(UserWarning, match="no 'Step'.*'step'"):
        OnlineEMLR(running_model, key="Step").learn_one(X.iloc[0].to_dict() | {"step": 1}, 40.0)


@seeds(2)
def test_a_running_scaler_on_a_day_number(seed):
    days = np.arange(3000)
    y = 0.5 * days + np.random.default_rng(seed).normal(size=3000)
    errors = replay(preprocessing.StandardScaler() | OnlineEMLR(), pd.DataFrame({"day": days}), y)
    assert errors.mean() < 3


def test_the_scikit_learn_wrapper_drops_the_names(regime_model):
    X, y = regimes(300, seed=1)
    wrapped = compat.convert_river_to_sklearn(OnlineEMLR(regime_model)).fit(X, y)
    assert np.abs(wrapped.predict(X) - y).mean() < 0.5
    with pytest.raises(ValueError, match="3 values"):
        OnlineEMLR(regime_model).predict_one({0: 0.5, 1: 0.5})


@pytest.mark.parametrize("forgetting", ["auto", 0.99])
@pytest.mark.parametrize("delay", [1, DELAY])
def test_replay_equals_the_loop_whatever_the_blocks(running_model, forgetting, delay):
    X, y = running(400, seed=1, correlation=0.9)
    y[::7] = np.nan
    loop, bulk, rows = (
        *(OnlineEMLR(running_model, forgetting) for _ in range(2)),
        X.to_dict("records"),
    )
    expected = []
    for now, row in enumerate(rows):
        interval = loop.predict_one(row, with_interval=True)
        expected.append(
            (loop.predict_one(row), loop.apply_one(row), interval.lower, interval.upper)
        )
        if (due := now + 1 - delay) >= 0:
            loop.learn_one(rows[due], y[due])
    parts = np.split(X.index, [1, 2, 2, 10, 200])
    found = [np.column_stack(bulk.replay(X.loc[at], y[at], delay)[:4]) for at in parts]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-9)
    loop.learn_many(X[len(X) + 1 - delay :], y[len(X) + 1 - delay :])
    bulk.learn_waiting()
    np.testing.assert_allclose(bulk.predict_many(X[::-1]), loop.predict_many(X[::-1]), atol=1e-9)
    assert bulk.health().rows_skipped == y.isna().sum()


def test_replay_takes_a_label_that_comes_on_a_later_line_with_its_key(running_model):
    X, y = running(200, seed=1, correlation=0.9)
    X = X.assign(time=X.index)
    labels = X[["time"]].assign(y=y).set_axis(X.index + DELAY - 0.5)
    log = pd.concat([X, labels]).sort_index()
    found = OnlineEMLR(running_model, key="time").replay(log, log.y).prediction[log.y.isna()]
    expected = OnlineEMLR(running_model).replay(X, y, DELAY).prediction
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_replay_refuses_what_it_cannot_do(running_model):
    X, y = running(10, seed=1)
    with pytest.raises(ValueError, match="delay"):
        OnlineEMLR(running_model).replay(X, y, delay=0)
    with pytest.raises(ValueError, match="warming up"):
        OnlineEMLR().replay(X, y)


def test_a_stream_that_only_learns_can_be_scored_on_the_way():
    X, y = regimes(2000, seed=1)
    model = EMLRRegressor(max_leaf_nodes=3).fit(*regimes(500))
    scored, plain = OnlineEMLR(model), OnlineEMLR(model)
    for at in np.split(X.index, 10):
        scored.predict_many(regimes(300, seed=99)[0] + 3)
        for online in (scored, plain):
            online.learn_many(X.loc[at], y[at])
    assert scored.predict_many(X).equals(plain.predict_many(X))
