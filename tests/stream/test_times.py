"""A stream of dated rows: the time as a key, gaps, and labels that become known at a time."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import lagging, replay
from tests.seeds import seeds
from tests.stream.plants import slow_plant

HOUR = pd.Timedelta("1h")


def log(n, seed, start="2024-10-20", zone=None):
    X, y = slow_plant(n, seed)
    return X.assign(time=pd.date_range(start, periods=n, freq="h", tz=zone)), y


def fitted(X, y, **params):
    return EMLRRegressor(max_leaf_nodes=1, **params).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted(*log(2000, seed=0, start="2024-01-01"), calendar=None)


def ledger_of(online):
    return online.to_document()["stream"]["ledger"]


def loop(online, X, y, known):
    """What `replay` should do, with a call for each row and each label."""
    rows, predicted, waiting = X.to_dict("records"), [], []
    for now, row in enumerate(rows):
        for due in sorted((i for i in waiting if known[i] <= row["time"]), key=known.__getitem__):
            online.learn_one(rows[due], y[due])
            waiting.remove(due)
        predicted.append(online.predict_one(row))
        waiting.append(now)
    return predicted


@pytest.mark.parametrize("spell", [lambda time: time, str, pd.Timestamp.to_pydatetime])
def test_a_label_may_come_with_its_time_alone(model, spell):
    X, y = log(200, seed=1)
    online, rows, predicted = OnlineEMLR(model), X.to_dict("records"), []
    for now, row in enumerate(rows):
        predicted.append(online.predict_one(row))
        online.predict_one(row | {"air": 3.0})  # the same row, with another guess at an input
        if now >= 5:
            online.learn_one({"time": spell(rows[now - 5]["time"])}, y[now - 5])
    assert np.array_equal(predicted, OnlineEMLR(model).replay(X, y, delay=6).prediction)


@pytest.mark.parametrize("undated", ["questions", "labels", "both"])
def test_rows_without_their_time_are_known_by_their_values(model, undated):
    X, y = log(200, seed=1)
    plain = X.drop(columns="time")
    questions = (X if undated == "labels" else plain).to_dict("records")
    labels = (X if undated == "questions" else plain).to_dict("records")
    online, predicted = OnlineEMLR(model), []
    for now, row in enumerate(questions):
        predicted.append(online.predict_one(row))
        if now >= 5:
            online.learn_one(labels[now - 5], y[now - 5])
    assert np.array_equal(predicted, OnlineEMLR(model).replay(X, y, delay=6).prediction)


def test_a_time_that_cannot_be_read_is_no_error_if_the_model_does_not_use_it(model):
    X, y = log(50, seed=1)
    expected = OnlineEMLR(model).replay(X, y).prediction
    X["time"] = X.time.dt.strftime("%d/%m/%Y %H:%M")
    assert np.array_equal(OnlineEMLR(model).replay(X, y).prediction, expected)
    assert OnlineEMLR(model).predict_one(X.iloc[0].to_dict()) == expected[0]


@seeds(2)
def test_units_that_share_their_times_are_rows_of_their_own(seed):
    def two_units(n, seed, start):
        (X, y), (other, labels) = log(n, seed, start), log(n, seed + 50, start)
        both = pd.concat([X.assign(y=y), other.assign(y=labels)]).sort_values("time", kind="stable")
        return both.drop(columns="y").reset_index(drop=True), both.y.to_numpy()

    online = OnlineEMLR(fitted(*two_units(1000, 0, "2024-01-01"), calendar=None))
    X, y = two_units(100, seed + 1, "2024-06-01")
    loop(online, X, y, X.time + 5 * HOUR)
    assert (ledger_of(online)["rows"], ledger_of(online)["waiting"].sum()) == (200, 10)
    assert online.health().unplaced_labels == 0


def test_a_gap_ages_the_latest_label_as_rows_would(model):
    X, y = log(1300, seed=1)
    gapped, unbroken = OnlineEMLR(model), OnlineEMLR(model)
    for online in (gapped, unbroken):
        online.replay(X[:1000], y[:1000])
    fresh = gapped.what_if(X[1000:1001], with_interval=True).iloc[0]
    expected = unbroken.predict_many(X[1000:], with_interval=True).iloc[-1]
    row = X.iloc[-1].to_dict()
    assert f"{expected.prediction:.2f}"[:-1] in gapped.debug_one(row)
    assert gapped.what_if(row) == pytest.approx(expected.prediction)
    found = gapped.predict_one(row, with_interval=True)
    assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper))
    assert found.width > 1.5 * (fresh.upper - fresh.lower)


def test_a_log_can_be_scored_first_and_learned_again(model):
    X, y = log(300, seed=1)
    scored, plain = OnlineEMLR(model), OnlineEMLR(model)
    scored.predict_many(X[100:])
    assert np.array_equal(scored.replay(X, y).prediction, plain.replay(X, y).prediction)
    plain.learn_many(X, y)  # the clock goes back
    assert plain.health().unplaced_labels <= 50


@seeds(2)
@pytest.mark.parametrize("labels", ["laboratory", "day ahead"])
def test_replay_learns_each_label_when_it_becomes_known(model, labels, seed):
    rng, (X, y) = np.random.default_rng(seed), log(400, seed + 1)
    kept = rng.random(len(X)) < 0.8  # with gaps
    X, y = X[kept].reset_index(drop=True), y[kept].reset_index(drop=True)
    known = (X.time + 12 * HOUR).dt.ceil("D")
    if labels == "laboratory":
        known = X.time + pd.to_timedelta(rng.integers(0, 600, len(X)), "min")
    expected = loop(OnlineEMLR(model), X, y, known)
    assert np.array_equal(OnlineEMLR(model).replay(X, y, known=known).prediction, expected)

    online, predicted = OnlineEMLR(model), []
    for at in np.split(np.arange(len(X)), [1, 2, 2, 10, 200]):
        predicted += [*online.replay(X.assign(at=known).loc[at], y[at], known="at").prediction]
        online = pickle.loads(pickle.dumps(online))
    assert np.array_equal(predicted, expected)
    online.learn_waiting()
    assert online.health().rows_seen == len(X)


def test_a_delay_may_be_a_duration_however_the_times_are_given():
    model = fitted(*log(2000, 0, "2024-01-01", "Europe/Oslo"), calendar=None)
    X, y = log(300, seed=1, zone="Europe/Oslo")  # the clocks go back in it
    expected = OnlineEMLR(model).replay(X, y, delay=8).prediction
    known = X.time + 8 * HOUR
    for table, options in [
        (X, {"delay": "8h"}),
        (X.set_index("time"), {"delay": np.timedelta64(8, "h")}),
        (X.assign(time=X.time.dt.tz_localize(None)), {"delay": 8 * HOUR}),
        (X, {"known": known.dt.tz_convert("UTC").tolist()}),
        (X, {"known": known.astype(str)}),
        (pl.from_pandas(X), {"known": pl.from_pandas(known)}),
    ]:
        assert np.array_equal(OnlineEMLR(model).replay(table, y, **options).prediction, expected)


def test_the_hour_that_the_clocks_repeat_is_two_rows():
    model = fitted(*log(2000, 0, "2024-01-01", "Europe/Oslo"), calendar=None)
    X, y = log(300, seed=1, zone="Europe/Oslo")
    online, predicted = OnlineEMLR(model), []
    for row, label in zip(X.to_dict("records"), y, strict=True):
        predicted.append(online.predict_one(row | {"time": row["time"].tz_localize(None)}))
        online.learn_one(row | {"time": row["time"].tz_localize(None)}, label)
    assert np.array_equal(predicted, OnlineEMLR(model).replay(X, y).prediction)


def test_a_label_that_never_becomes_known_is_skipped(model):
    X, y = log(50, seed=1)
    online = OnlineEMLR(model)
    online.replay(X, y, known=X.time.where(X.index % 10 == 0))
    assert (online.health().rows_seen, online.health().rows_skipped) == (5, 45)


def test_replay_says_why_it_cannot_go_by_the_time(model, slow_model):
    X, y = log(20, seed=1)
    online = OnlineEMLR(model)
    before = pickle.dumps(online)
    for table, options, message in [
        (X, {"delay": "soon"}, "duration such as"),
        (X, {"delay": "-1h"}, "duration such as"),
        (X, {"delay": "8"}, "duration such as"),
        (X, {"delay": 3, "known": X.time}, "not both"),
        (X, {"known": X.time[:5]}, "each of the 20 rows"),
        (X, {"known": "result_time"}, "'result_time'"),
        (X, {"known": ["soon"] * 20}, "known must hold times"),
        (X.drop(columns="time"), {"delay": "1h"}, "under the name 'time'"),
    ]:
        with pytest.raises(ValueError, match=message):
            online.replay(table, y, **options)
    assert pickle.dumps(online) == before
    with pytest.raises(ValueError, match="fitted on dated rows"):
        OnlineEMLR(slow_model).replay(X, y, delay="1h")


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize("form", ["column", "index", "key"])
def test_a_warm_up_passes_the_times_to_its_fit(zone, form):
    X, y = log(120, seed=1, zone=zone)
    table = X.set_index("time") if form == "index" else X
    online = OnlineEMLR(warm_up=100, key="time" if form == "key" else None)
    online.learn_many(table[:60], y[:60])
    online = pickle.loads(pickle.dumps(online))
    online.learn_many(table[60:], y[60:])
    columns = online.batch.model_.columns
    assert (columns.clock.name, columns.clock.step) == ("time", 3600)
    assert (columns.clock.zone and columns.clock.zone.name) == zone
    assert "time" not in columns.features


def office(n, seed, start):
    """Occupied on weekdays from 7 to 19 by the local clock."""
    rng = np.random.default_rng(seed)
    times = pd.date_range(start, periods=n, freq="h", tz="Europe/Oslo")
    X = pd.DataFrame({"time": times, "air": rng.normal(size=n)})
    occupied = (times.day_of_week < 5) & (times.hour >= 7) & (times.hour < 19)
    return X, 50 + 30 * occupied + 3 * X.air + rng.normal(size=n)


@pytest.fixture(scope="module")
def office_model():
    return EMLRRegressor(calendar=["hour", "weekday"]).fit(*office(3000, 0, "2024-01-01"))


def test_the_calendar_reaches_every_call(office_model):
    X, y = office(400, 1, "2024-10-20")  # the clocks go back in it
    expected, rows = office_model.predict(X), X.to_dict("records")
    assert np.abs(expected - y).mean() < 1.2
    online = OnlineEMLR(office_model)
    for table in (X, X.set_index("time"), pl.from_pandas(X)):
        np.testing.assert_allclose(online.what_if(table), expected)
    np.testing.assert_allclose([online.what_if(row) for row in rows], expected)
    assert online.what_if(X.set_index("time").iloc[32]) == pytest.approx(expected[32])
    assert [online.apply_one(row) for row in rows] == office_model.apply(X).tolist()
    np.testing.assert_allclose(online.clone().predict_many(X), expected)
    np.testing.assert_allclose([online.predict_one(row) for row in rows], expected)

    replayed, one, many = (OnlineEMLR(office_model) for _ in range(3))
    assert np.abs(replayed.replay(X, y + 5).prediction - y - 5)[200:].mean() < 1.2
    many.learn_many(X, y + 5)
    for row, label in zip(rows, y + 5, strict=True):
        one.learn_one(row, label)
    assert one.what_if(X).equals(many.what_if(X))
    assert np.abs(one.snapshot().predict(X) - y - 5).mean() < 1.5


def test_a_model_that_follows_the_calendar_refuses_undated_rows(office_model):
    X, y = office(20, 1, "2024-10-20")
    undated, online = X.drop(columns="time"), OnlineEMLR(office_model)
    before, row = pickle.dumps(online), {"air": 0.0}
    for call in [
        lambda: online.predict_one(row),
        lambda: online.learn_one(row, 50.0),
        lambda: online.what_if(row),
        lambda: online.predict_many(undated),
        lambda: online.learn_many(undated, y),
        lambda: online.replay(undated, y),
    ]:
        with pytest.raises(ValueError, match="under the name 'time'"):
            call()
    with pytest.raises(ValueError, match="must be a date"):
        online.predict_one(row | {"time": "noon"})
    assert pickle.dumps(online) == before


def test_a_label_with_a_named_key_needs_no_time(office_model):
    X, y = office(50, 1, "2024-10-20")
    online, plain = OnlineEMLR(office_model, key="sample"), OnlineEMLR(office_model)
    online.predict_many(X.assign(sample=X.index))
    online.learn_one({"sample": 0}, y[0])
    online.learn_many(pd.DataFrame({"sample": X.index[1:]}), y[1:])
    plain.predict_many(X)
    plain.learn_many(X, y)
    assert online.what_if(X).equals(plain.what_if(X))


def test_rows_beyond_the_calendars_years_stay_flagged(office_model):
    X, y = office(100, 1, "2070-01-01")
    online = OnlineEMLR(office_model)
    online.replay(X, y)
    assert set(online.snapshot().status(X)) == set(office_model.status(X)) != {"ok"}


@seeds(2)
def test_a_lag_sees_the_gaps_as_the_batch_model_does(seed):
    rng = np.random.default_rng(seed)
    X, y = lagging(3000, seed)
    X["time"] = pd.date_range("2024-01-01", periods=len(X), freq="min")
    model = EMLRRegressor(lags={"flow": ("7min", "12min")}, calendar=None).fit(X[:2000], y[:2000])
    later = X[2000:][rng.random(1000) < 0.3]
    expected = model.predict(pd.concat([X[:2000], later]))[2000:]
    np.testing.assert_allclose(OnlineEMLR(model).what_if(later), expected, atol=1e-9)
    online, found = OnlineEMLR(model), []
    for row in later.to_dict("records"):
        online.what_if(row | {"flow": 0.0})
        found.append(online.predict_one(row))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert np.abs(OnlineEMLR(model).what_if(later.drop(columns="time")) - expected).max() > 0.1


@seeds(2)
def test_rows_with_coarse_stamps_are_each_learned_as_a_row(model, seed):
    X, y = log(1000, seed + 1)
    exact, coarse = (
        replay(OnlineEMLR(model), rows, y + 3) for rows in (X, X.assign(time=X.time.dt.floor("D")))
    )
    assert coarse.mean() < 1.15 * exact.mean()
    replayed = OnlineEMLR(model).replay(X.assign(time=X.time.dt.floor("D")), y + 3).prediction
    np.testing.assert_allclose(np.abs(replayed - y - 3), coarse, atol=1e-9)


def test_a_time_under_another_name_is_pointed_out():
    X, y = lagging(1000)
    X = X.set_axis(pd.date_range("2024", periods=1000, freq="min"))
    model, rows = fitted(X, y, lags={"flow": (7, 12)}), X.assign(stamp=X.index).reset_index()
    for predict in (model.predict, OnlineEMLR(model).predict_many):
        with pytest.warns(UserWarning, match="no 'time'.*'index' is their time"):
            predict(rows)
    with pytest.warns(UserWarning, match="no 'time'.*'index' is their time"):
        OnlineEMLR(model).predict_one(rows.to_dict("records")[0])
