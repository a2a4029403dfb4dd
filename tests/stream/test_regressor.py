import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, evaluate, metrics, preprocessing
from sklearn.exceptions import NotFittedError

from emlr_kit import EMLRRegressor, OnlineEMLR, load
from tests.plants import messy, regimes, replay
from tests.stream.plants import slow_plant

either = pytest.mark.parametrize("forgetting", ["auto", 0.99])


def trump_model():
    from river.datasets import TrumpApproval  # ships with River

    rows, labels = zip(*TrumpApproval().take(300), strict=True)
    return EMLRRegressor().fit(pd.DataFrame(rows), labels)


@pytest.mark.parametrize(
    "make",
    [
        OnlineEMLR,
        lambda: OnlineEMLR(warm_up=40),
        lambda: OnlineEMLR(trump_model()),
        lambda: OnlineEMLR(trump_model(), forgetting=1.0, robust=False),
    ],
)
@pytest.mark.filterwarnings("ignore:Rows have no key")
def test_river_checks(make):
    assert not make()._unit_test_skips()
    checks.check_estimator(make())


@pytest.mark.parametrize("delay", [None, 10])
def test_pipelines_and_progressive_validation(regime_model, delay):
    X, y = regimes(2500, seed=1)
    for pipeline, most in [
        (compose.Select(*X.columns) | OnlineEMLR(regime_model), 0.45),
        (preprocessing.StandardScaler() | OnlineEMLR(), 1.7),
    ]:
        stream = zip(X.to_dict("records"), y, strict=True)
        assert (
            evaluate.progressive_val_score(stream, pipeline, metrics.MAE(), delay=delay).get()
            < most
        )


def test_it_starts_as_the_batch_model_and_never_changes_it(messy_model):
    X, y = messy(300, seed=1)
    before, online = messy_model.predict(X), OnlineEMLR(messy_model)
    np.testing.assert_allclose(online.predict_many(X), before, atol=1e-10)
    online.learn_many(X, y + 3)
    assert np.array_equal(messy_model.predict(X), before)
    np.testing.assert_allclose(online.clone().predict_many(X), before, atol=1e-10)
    assert np.array_equal(online.snapshot().apply(X), messy_model.apply(X))


def test_without_history_the_tree_is_grown_once():
    X, y = messy(2500)
    X["tag"] = [f"batch {i}" for i in range(2500)]
    y[5], X.loc[9, "temp"] = 9999, 1e12
    online = OnlineEMLR()
    assert online.predict_one({}) == 0
    replay(online, X[:499], y[:499])
    assert (online.is_frozen, online.n_leaves) == (False, 1)
    replay(online, X[499:500], y[499:500])
    rules = [leaf.rule for leaf in online.snapshot().leaves()]
    assert online.is_frozen
    assert np.median(replay(online, X[500:], y[500:])) < 0.5
    assert [leaf.rule for leaf in online.snapshot().leaves()] == rules
    assert online.health().rows_seen == 2500


@either
@pytest.mark.parametrize("history", [True, False])
def test_many_equals_one_by_one(messy_model, forgetting, history):
    X, y = messy(700, seed=1)
    one, many, polars = (OnlineEMLR(messy_model if history else None, forgetting) for _ in range(3))
    replay(one, X, y)
    many.learn_many(X, y)
    polars.learn_many(pl.from_pandas(X), pl.from_pandas(y))
    expected = [one.predict_one(row) for row in X[100:].to_dict("records")]
    assert many.predict_many(X[100:]).to_dict() == dict(enumerate(expected, 100))
    assert polars.predict_many(pl.from_pandas(X[100:])).to_list() == expected


def test_a_model_from_an_array_takes_river_keys():
    X, y = regimes(500)
    model = EMLRRegressor().fit(X.to_numpy(), y)
    online, row = OnlineEMLR(model), X.to_numpy()[0]
    expected = pytest.approx(model.predict([row])[0])
    assert online.predict_one(dict(enumerate(row))) == expected
    assert online.predict_one({f"x{j}": value for j, value in enumerate(row)}) == expected
    assert online.predict_many(pd.DataFrame([row]))[0] == expected


@either
def test_a_snapshot_predicts_as_the_stream_did(messy_model, forgetting):
    X, y = messy(900, seed=1)
    online = OnlineEMLR(messy_model, forgetting)
    replay(online, X, y + np.arange(900) / 30)
    X.loc[::9, "pressure"] = 1e9
    for i, row in enumerate(X[:30].to_dict("records")):  # with no labels, so that it eases back
        snapshot, lines = online.snapshot(long_term=False), online.debug_one(row).splitlines()
        interval, table = online.predict_one(row, with_interval=True), X[i : i + 1]
        prediction = online.predict_one(row)
        assert snapshot.predict(table)[0] == pytest.approx(prediction)
        if snapshot.status(table)[0] == "ok":
            bounds = snapshot.predict_interval(table)[0]
            np.testing.assert_allclose(bounds, [interval.lower, interval.upper], atol=1e-9)
            terms = [float(line.split()[1]) for line in lines if line[0].islower()]
            assert [sum(terms[:-1]), terms[-1]] == pytest.approx([prediction] * 2, abs=1e-4)


@either
@pytest.mark.parametrize("history", [True, False])
def test_resuming_is_bit_for_bit(messy_model, forgetting, history, tmp_path):
    X, y = messy(800, seed=1)
    online = OnlineEMLR(messy_model if history else None, forgetting)
    replay(online, X[:300], y[:300], delay=5)
    online.notes["row"] = 300
    online.save(tmp_path / "m")
    copies = load(tmp_path / "m"), pickle.loads(pickle.dumps(online)), copy.deepcopy(online)
    expected = replay(online, X[296:], y[296:], delay=5)
    for resumed in copies:
        assert (resumed.notes, repr(resumed)) == ({"row": 300}, repr(online))
        assert np.array_equal(replay(resumed, X[296:], y[296:], delay=5), expected)


def test_resuming_in_another_process(regime_model, tmp_path):
    online = OnlineEMLR(regime_model)
    replay(online, *regimes(200, seed=1))
    online.save(tmp_path / "m")
    program = (
        "import sys, emlr_kit; from tests.plants import *;"
        "print(replay(emlr_kit.load(sys.argv[1]), *regimes(100, seed=2)).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m"], text=True)
    assert printed.strip() == str(replay(online, *regimes(100, seed=2)).tolist())


def test_memory_does_not_grow(regime_model):
    online = OnlineEMLR(regime_model)
    replay(online, *regimes(100))
    before = online._raw_memory_usage
    X, y = regimes(20_000)
    replay(online, X, y.where(y.index % 3 == 0))
    assert online._raw_memory_usage <= before + 1000


@pytest.mark.parametrize("history", [True, False])
def test_a_call_that_raises_changes_nothing(regime_model, history):
    X, y = regimes(40, seed=1)
    online = OnlineEMLR(regime_model if history else None)
    online.learn_many(X, y)
    before, row = pickle.dumps(online), X.iloc[0].to_dict()
    for call, message in [
        (lambda: online.learn_one(row | {"feed": "high"}, 1.0), "'feed' must hold numbers"),
        (lambda: online.predict_one(row | {"feed": "high"}), "'feed' must hold numbers"),
        (lambda: online.learn_one(row, 1.0, w=-1), "weight"),
        (lambda: online.learn_many(X, y[:3]), "40 rows"),
        (lambda: online.learn_many(X.assign(air=[*X.air[1:], "bad"]), y), "'air' must hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(online) == before


def test_bad_parameters():
    with pytest.raises(NotFittedError):
        OnlineEMLR(EMLRRegressor())
    for params in ({"forgetting": 0}, {"forgetting": "fast"}, {"coverage": 90}, {"warm_up": 0}):
        with pytest.raises(ValueError, match=next(iter(params))):
            OnlineEMLR(**params)
    with pytest.raises(ValueError, match="not fitted"):
        OnlineEMLR().snapshot()


def test_threads_take_turns():
    X, y = regimes(4000, seed=1)
    model = EMLRRegressor.classic(500).fit(*regimes())
    shared, alone = (OnlineEMLR(model, forgetting=1.0, robust=False) for _ in range(2))
    alone.learn_many(X, y)

    def work(start):
        replay(shared, X[start : start + 500], y[start : start + 500])
        shared.snapshot()
        shared.learn_many(X[start + 500 : start + 1000], y[start + 500 : start + 1000])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(0, 4000, 1000)))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(shared.predict_many(X), alone.predict_many(X), atol=1e-8)


def test_copies_have_the_lasting_equations_by_default(slow_model):
    X, y = slow_plant(1000, seed=1)
    online = OnlineEMLR(slow_model)
    online.learn_many(X, y)
    default, lasting, next_row = online.snapshot(), online.snapshot(True), online.snapshot(False)
    assert default.model_.fingerprint == lasting.model_.fingerprint != next_row.model_.fingerprint


@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas, np.asarray])
def test_predict_many_gives_intervals(regime_model, convert):
    X, online = regimes(20, seed=1)[0], OnlineEMLR(regime_model)
    found = online.predict_many(convert(X), with_interval=True)
    assert list(found.columns) == ["prediction", "lower", "upper"]
    online = OnlineEMLR(regime_model)
    intervals = [online.predict_one(row, with_interval=True) for row in X.to_dict("records")]
    np.testing.assert_allclose(found.to_numpy()[:, 1:], [(i.lower, i.upper) for i in intervals])


@pytest.mark.parametrize(("first", "then"), [("auto", 0.99), (0.9, 0.99), (0.99, "auto")])
def test_parameters_can_change_on_the_way(regime_model, first, then):
    X, y = regimes(3000, seed=1)
    online = OnlineEMLR(regime_model, first)
    replay(online, X[:1000], y[:1000] + 5, delay=3)
    online.forgetting, online.coverage = then, 0.5
    with pytest.raises(ValueError, match="forgetting"):
        online.forgetting = 2
    copies = pickle.loads(pickle.dumps(online)), online.clone(include_attributes=True)
    expected = online.replay(X[1000:], y[1000:] + 5)
    for each in copies:
        assert (each.forgetting, each.health().rows_seen) == (then, 998)
        assert np.array_equal(each.replay(X[1000:], y[1000:] + 5).lower, expected.lower)
    inside = (y[1000:] + 5).between(expected.lower, expected.upper)
    assert np.abs(expected.prediction - y[1000:] - 5)[:100].mean() < 0.7
    assert inside[1000:].mean() == pytest.approx(0.5, abs=0.06)
