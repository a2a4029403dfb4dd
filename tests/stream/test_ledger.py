"""The ledger against its plain reference, over random sequences of calls; what-ifs; and keys."""

import datetime
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import conf
from scipy.signal import lfilter

from emlr_kit import EMLRRegressor, OnlineEMLR, load
from emlr_kit.core.terms.lags import Lag
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.reading.keys import key_number
from tests.seeds import seeds
from tests.stream import write_version_2_ledgers as version_2
from tests.stream.ledger_reference import DatedLedger, KeyedLedger, UnkeyedLedger
from tests.stream.plants import dated, running, smooth, unchecked, with_lag
from tests.toy_terms import Product

LAG = Lag("flow", delay=0, time_constant=8.0, low=-100.0, high=100.0)
INPUTS = ["flow", "temp"]
CAPACITY, MOST_OVERTAKEN = 64, 4  # small, so that short sequences fill the ledger
either_way = pytest.mark.parametrize("key", [None, "time"])


def lagged(flow):
    return lfilter([LAG.rate], [1, LAG.rate - 1], flow)


def slow_rows(rng, n):
    X = pd.DataFrame(smooth(n, rng, 0.8, (2,)), columns=INPUTS)
    return X, 3 * lagged(X.flow) + X.temp + 0.1 * rng.normal(size=n)


@pytest.fixture(scope="module")
def model():
    X, y = slow_rows(np.random.default_rng(0), 1000)
    return with_lag(X, y, LAG, lagged(X.flow))[0]


def random_calls(rng, n_episodes):
    """Episodes, in each of which a program keeps to some habits and now and then breaks them."""
    rows = []
    for _ in range(n_episodes):
        delay, every = rng.choice([0, 0, 3, 10, 70]), rng.choice([1, 1, 3])
        size = rng.choice([0, 0, 1, 6, 20])  # of its tables
        noise, trouble = rng.choice([0, 0, 1e-3, 0.1]), rng.choice([0, 0.15])
        predicts, asks_again = rng.random() < 0.85, rng.random() < 0.3
        readings = smooth(40, rng, 0.8, (2,))
        readings = np.sign(readings) if rng.random() < 0.3 else readings
        for part in np.array_split(readings, 40 // (size or 1)):
            first = rows[-1][0] + rng.choice([1, 1, 1, 4]) if rows else 0
            new = [(int(first + i), tuple(each)) for i, each in enumerate(part)]
            numbers = range(len(rows), len(rows) + len(new))
            rows += new
            question = ("predict_many", new) if size else ("predict_one", new[0])
            calls = [question] * int(predicts) * (1 + (rng.random() < trouble))
            for due in [n - delay for n in numbers if n >= delay and n % every == 0]:
                measured = rows[due][0], tuple(rows[due][1] + noise * rng.normal(size=2))
                calls += [("predict_one", measured)] * asks_again + [("learn_one", measured)]
            if rng.random() < trouble:
                strangers = [(None, tuple(each)) for each in rng.normal(size=(20, 2))]
                extras = [
                    ("predict_one", strangers[0]),
                    ("predict_many", strangers[: rng.integers(1, 21)]),
                    ("predict_many", rows[-rng.integers(2, 9) :] + strangers[: rng.integers(3)]),
                    ("what_if", strangers),
                    ("learn_one", strangers[0]),
                    ("learn_one", (-5, strangers[0][1])),
                    ("learn_one", rows[-rng.integers(1, min(len(rows), 40) + 1)]),
                ]
                calls.insert(rng.integers(len(calls) + 1), extras[rng.integers(len(extras))])
            yield from calls


def reference_for(model, by):
    def next_term(term, readings):
        return term + LAG.rate * (readings[0] - term)

    arguments = next_term, model.model_.term_memory[0], CAPACITY, MOST_OVERTAKEN
    if by == "key":
        return KeyedLedger(*arguments)
    uneven = 1 + np.array([0, (5**0.5 - 1) / 2]) / 8  # as docs/stream-file.md says of a sketch
    return (DatedLedger if by == "time" else UnkeyedLedger)(
        *arguments, scale=uneven / model.model_.spread[:2]
    )


def as_cells(row):
    return dict(zip(["time", *INPUTS], [row[0], *row[1]], strict=True))


@seeds(4)
@pytest.mark.parametrize("by", ["key", "time", "values"])
@pytest.mark.filterwarnings("ignore:A label has no")
def test_the_ledger_follows_its_reference(model, by, seed, monkeypatch):
    monkeypatch.setattr(entries, "MOST_ENTRIES", CAPACITY)
    monkeypatch.setattr(entries, "FIRST_MOST_OVERTAKEN", MOST_OVERTAKEN)
    monkeypatch.setattr(entries, "_OVERTAKEN_SECONDS", 0)
    rng = np.random.default_rng(seed)
    model = dated(model, step=1.0) if by == "time" else model  # a number counts as seconds
    online = OnlineEMLR(model, key="time" if by == "key" else None)
    reference = reference_for(model, by)

    def known(row):
        is_identified = by == "key" or (by == "time" and row[0] is not None)
        return row if is_identified else (row[1], row[1])

    for method, given in random_calls(rng, n_episodes=16):
        with_interval = bool(rng.random() < 0.3)
        if method == "learn_one":
            usable = bool(rng.random() < 0.9)
            online.learn_one(as_cells(given), 0.0 if usable else None)
            number = reference.learn_one(*known(given), usable)
            term = np.nan if number is None else reference.rows[number].term
            assert online.latest[0][2] == pytest.approx(term, abs=1e-12, nan_ok=True)
        elif method == "predict_one":
            online.predict_one(as_cells(given), with_interval)
            reference.predict_one(*known(given), with_interval)
        else:
            getattr(online, method)(pd.DataFrame(map(as_cells, given)), with_interval)
            if method == "predict_many":
                reference.predict_many(list(map(known, given)), with_interval)
        saved = online.to_document()["stream"]["ledger"]
        assert saved["rows"] == len(reference.rows)
        assert saved["numbers"][saved["waiting"]].tolist() == reference.waiting()
        ticks = [reference.rows[n].tick for n in reference.waiting()]
        assert saved["ticks"][saved["waiting"]].tolist() == ticks
        terms = [reference.rows[n].term for n in reference.waiting()]
        np.testing.assert_allclose(saved["values"][saved["waiting"], -1], terms, atol=1e-12)
        if rng.random() < 0.02:
            online = pickle.loads(pickle.dumps(online))


def test_rows_may_be_asked_again_in_order(model):
    rows = slow_rows(np.random.default_rng(1), 50)[0].to_dict("records")
    online = OnlineEMLR(model)
    first, again = ([online.predict_one(row) for row in rows] for _ in range(2))
    assert first == again


def heater(rng, n):
    X = pd.DataFrame({"flow": np.repeat(np.arange(n) % 2.0, rng.integers(5, 60, n))[:n]})
    return X, 10 * lagged(X.flow) + 0.1 * rng.normal(size=n)


@seeds(3)
@pytest.mark.parametrize("intervals", [False, True])
@pytest.mark.parametrize("every", [1, 3, 10])
def test_an_on_off_heater_needs_no_key(seed, every, intervals):
    X, y = heater(np.random.default_rng(seed), 3000)
    online = OnlineEMLR(with_lag(X[:1000], y[:1000], LAG, lagged(X.flow)[:1000])[0])
    errors = []
    for now, row in enumerate(X[1000:].to_dict("records"), 1000):
        errors.append(abs(online.predict_one(row) - y[now]))
        if intervals:
            online.predict_one(row, with_interval=True)
        if now % every == 0:
            online.learn_one(row, y[now])
    assert np.mean(errors[200:]) < 0.095  # the noise gives 0.08


@seeds(2)
def test_a_wrapper_may_ask_again_about_a_heater(seed):
    X, y = heater(np.random.default_rng(seed), 2000)
    online = OnlineEMLR(with_lag(X[:1000], y[:1000], LAG, lagged(X.flow)[:1000])[0])
    wrapped, errors = conf.RegressionJackknife(online), []
    for now, row in enumerate(X[1000:].to_dict("records"), 1000):
        errors.append(abs(wrapped.predict_one(row) - y[now]))
        wrapped.learn_one(row, y[now])
    assert np.mean(errors) < 0.095


@seeds(2)
@either_way
def test_what_ifs_leave_no_trace(model, key, seed):
    X, y = slow_rows(np.random.default_rng(seed + 1), 200)
    X["time"] = X.index
    asked, plain = OnlineEMLR(model, key=key), OnlineEMLR(model, key=key)
    for now, row in enumerate(X.to_dict("records")):
        asked.what_if(row | {"flow": 3.0})
        assert asked.predict_one(row) == plain.predict_one(row)
        asked.what_if(X[now : now + 3] + 1, with_interval=True)
        for online in (asked, plain):
            online.learn_one(row, y[now])
    assert pickle.dumps(asked) == pickle.dumps(plain)


@either_way
def test_a_what_if_is_the_answer_that_the_rows_would_get(model, key):
    X, y = slow_rows(np.random.default_rng(1), 60)
    X["time"] = X.index
    online = OnlineEMLR(model, key=key)
    online.replay(X[:50], y[:50], delay=3)
    table, row = online.what_if(X[50:], with_interval=True), X.iloc[50]
    assert online.what_if(row.to_dict()) == online.what_if(row) == table.prediction[50]
    assert online.what_if(row, with_interval=True).lower == table.lower[50]
    assert online.what_if(pl.from_pandas(X[50:])).to_list() == table.prediction.tolist()
    assert online.what_if(X[:0]).empty
    assert table.equals(online.predict_many(X[50:], with_interval=True))


def test_a_what_if_is_no_traffic(messy_model):
    online = OnlineEMLR(messy_model)
    before = pickle.dumps(online)
    row = dict.fromkeys(messy_model.feature_names_in_) | {"fuel": "peat"}
    online.what_if(row)
    online.what_if(pd.DataFrame([row]))
    assert pickle.dumps(online) == before
    assert OnlineEMLR().what_if(row) == 0


TIMES = pd.date_range("2024-03-30", periods=60, freq="37min", tz="Europe/Oslo")
SPANS = pd.to_timedelta(np.arange(-20, 40) * 97, "min")


@pytest.mark.parametrize(
    ("keys", "spell"),
    [
        (TIMES, str),
        (TIMES, pd.Timestamp.isoformat),
        (TIMES, lambda time: f"{time.tz_convert('UTC'):%Y-%m-%dT%H:%M:%SZ}"),
        (TIMES, pd.Timestamp.to_pydatetime),
        (TIMES.tz_convert(None), lambda time: f"{time:%Y-%m-%d %H:%M}"),
        (TIMES.tz_convert(None).as_unit("s"), pd.Timestamp.to_datetime64),
        (TIMES.astype(str), pd.Timestamp),
        (pd.date_range("2024-01-01", periods=60), lambda time: time.date()),
        (pd.date_range("2024-01-01", periods=60), lambda time: str(time.date())),
        (SPANS, lambda span: span),
        (SPANS, str),
        (SPANS.as_unit("s"), pd.Timedelta.to_pytimedelta),
        (SPANS, lambda span: str(span.to_pytimedelta())),
    ],
)
def test_a_key_is_the_same_however_it_is_written(running_model, keys, spell):
    X, y = running(60, seed=1)
    for table in (X.assign(time=keys), pl.from_pandas(X.assign(time=keys)), None):
        online = OnlineEMLR(running_model, key="time")
        if table is None:
            for row in X.assign(time=keys).to_dict("records"):
                online.predict_one(row)
        else:
            online.predict_many(table)
        for key, label in zip(keys, y, strict=True):
            online.learn_one({"time": spell(key)}, label)
        saved = online.to_document()["stream"]["ledger"]
        assert (saved["rows"], saved["waiting"].sum()) == (60, 0)


def test_text_that_only_looks_like_a_time_is_a_key_too():
    keys = ["2024-13-45", "9999-12-31", datetime.date(9998, 1, 1), "1:99:99", "A-17", "0017"]
    assert len({key_number(key) for key in keys}) == len(keys)


def test_a_term_with_no_memory_is_derived_for_a_label_that_finds_no_row():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=INPUTS)
    both = X.flow * X.temp
    fitted = EMLRRegressor(max_leaf_nodes=1, max_inputs="all").fit(X.assign(both=both), both)
    fitted = unchecked(fitted)
    names = tuple(INPUTS)
    columns = replace(fitted.model_.columns, names=names, inputs=names, terms=(Product(*names),))
    signs = np.zeros(2, dtype=np.int64)
    model = replace(fitted.model_, columns=columns, slope_signs=signs, gain_errors=None)
    online = OnlineEMLR(fitted.with_model(model), key="time")
    online.predict_one({"time": 1, "flow": 1.0, "temp": 1.0})
    online.learn_one({"time": 0, "flow": 0.5, "temp": 1.5}, 0.75)
    assert (online.latest[0][2], online.latest[1]) == (0.75, "learned")
    assert online.health().unplaced_labels == 1


@pytest.mark.parametrize("kind", version_2.KINDS)
def test_rows_that_waited_in_version_2_get_their_labels(kind):
    expected = json.loads((version_2.SAMPLES / "version_2_ledgers.json").read_text())[kind]
    online = pickle.loads(pickle.dumps(load(version_2.path_of(kind))))
    terms = version_2.run(online, version_2.SAVED_AT, version_2.END)
    np.testing.assert_allclose(terms, expected, atol=1e-12)
    saved = online.to_document()["stream"]["ledger"]
    assert saved["rows"] == version_2.END - version_2.HISTORY
    assert saved["waiting"].sum() == version_2.DELAY
    assert online.health().unplaced_labels == 0
