"""The stream carries the lags' memory, one row at a time."""

import copy

import numpy as np
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR, load
from emlr_kit.core.terms.lags import Lag
from tests.stream.plants import with_lag

HISTORY = 600
LAG = Lag("flow", delay=7, time_constant=12.0, low=-10.0, high=10.0)
either_way = pytest.mark.parametrize("key", [None, "time"])


def lagged(flow):
    """Written apart from the package: missing and wild values repeat the last good one."""
    good = flow.where(flow.between(LAG.low, LAG.high)).ffill()
    late = good.shift(LAG.delay).fillna(good.iloc[0])
    return late.ewm(alpha=1 - np.exp(-1 / LAG.time_constant), adjust=False).mean()


@pytest.fixture(scope="module")
def plant():
    """A lagged model, the same with its lagged term as a column, and the rows to come."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 2)), columns=["flow", "temp"])
    X.loc[[700, 701], "flow"], X.loc[720, "flow"] = np.nan, 9999.0
    X["term"] = lagged(X.flow)
    y = 3 * X.term + X.temp + 0.1 * rng.normal(size=900) + (X.index > HISTORY) * X.term
    models = with_lag(X[:HISTORY].drop(columns="term"), y[:HISTORY], LAG, X.term[:HISTORY])
    return *models, X[HISTORY:].assign(time=X.index[HISTORY:]), y[HISTORY:]


def terms_seen(online, X):
    """The lagged term of each row, as the stream would learn it."""
    return copy.deepcopy(online).replay(X, np.full(len(X), np.nan)).rows[:, 2]


@either_way
def test_it_carries_on_from_the_history_and_faults_do_not_poison_it(plant, key):
    model, _, X, _ = plant
    np.testing.assert_allclose(terms_seen(OnlineEMLR(model, key=key), X), X.term, atol=1e-12)


@either_way
@pytest.mark.parametrize(("delay", "every"), [(1, 1), (24, 1), (24, 10)])
def test_late_labels_and_repeated_questions(plant, key, delay, every, tmp_path):
    model, plain, X, y = plant
    online, expected = OnlineEMLR(model, 0.99, key=key), OnlineEMLR(plain, 0.99)
    rows, labels, grid = X.to_dict("records"), y.tolist(), X[["flow", "temp"]][:20] + 1
    for now, row in enumerate(rows):
        raw = {name: row[name] for name in ("flow", "temp", "time")}
        for _ in range(1 + now % 3):
            assert online.predict_one(raw) == pytest.approx(expected.predict_one(row), abs=1e-9)
        online.apply_one(raw)
        if now % 50 == 7:
            assert f"{online.predict_one(raw):.3f}"[:-1] in online.debug_one(raw)
            online.predict_many(grid)
            online.save(tmp_path / "m")
            online = load(tmp_path / "m")
        if (due := now + 1 - delay) >= 0 and due % every == 0:
            again = online.predict_one(rows[due]) if now % 50 != 7 else None  # as wrappers do
            assert again in (None, pytest.approx(expected.predict_one(rows[due]), abs=1e-9))
            online.learn_one(rows[due], labels[due])
            expected.learn_one(rows[due], labels[due])
            assert online.latest[0][2] == pytest.approx(rows[due]["term"])


@either_way
def test_every_way_in_advances_it_once_a_row(plant, key):
    model, _, X, y = plant
    online = OnlineEMLR(model, key=key)
    online.learn_many(X[:40], y[:40].where(y.index[:40] % 3 == 0))
    online.predict_many(X[40:80])
    online.predict_many(X[40:80], with_interval=True)
    online.learn_many(X[40:80], y[40:80])
    online.predict_many(X[80:90])
    online.predict_many(X[90:100])
    online.replay(X[100:130], y[100:130], delay=5)
    online.predict_one(X.iloc[130].to_dict())
    np.testing.assert_allclose(terms_seen(online, X[131:]), X.term[131:], atol=1e-12)
    restarted = OnlineEMLR(online.snapshot(), key=key)
    np.testing.assert_allclose(terms_seen(restarted, X[131:]), X.term[131:], atol=1e-12)


def test_inputs_that_stand_still_are_new_rows_in_a_table_or_with_a_key(plant):
    model, still = plant[0], pd.DataFrame({"flow": np.ones(80), "temp": 0.0})
    keyed = OnlineEMLR(model, key="time")
    one_by_one = [
        keyed.predict_one(row | {"time": i}) for i, row in enumerate(still.to_dict("records"))
    ]
    np.testing.assert_allclose(OnlineEMLR(model).predict_many(still), one_by_one)
    assert one_by_one[-1] == pytest.approx(3, abs=0.2)
