"""No bumps: steps from labels and from leaves enter gradually, and the plant's moves at once."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, load
from tests.seeds import seeds
from tests.stream.plants import dated, slow_plant

MINUTE = pd.Timedelta("1min")


def stairs(X):
    """A step of 10 at a load of 0, and a bend with no step at a load of 1."""
    return 50 + 2 * X.load + X.air + 10 * (X.load > 0) + 6 * np.maximum(X.load - 1, 0)


def with_times(X, minutes=None):
    minutes = np.arange(len(X)) if minutes is None else np.asarray(minutes)
    return X.assign(time=pd.Timestamp("2024-03-01") + minutes * MINUTE)


def loads(values):
    return with_times(pd.DataFrame({"load": values, "air": 0.0}))


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-3, 3, (6000, 2)), columns=["load", "air"])
    y = stairs(X) + 0.05 * rng.normal(size=len(X))
    return dated(EMLRRegressor(max_leaf_nodes=3).fit(X, y), 60)


def wandering_log(n, seed):
    X = with_times(slow_plant(n, seed)[0][["load", "air"]].clip(-2.9, 2.9))
    return X, (stairs(X) + 0.5).where(X.index % 20 == 7)


def slow_ramp(model, X, y, delay, length):
    """Asks a stream with no ramp what it would say along the way from each row to the next."""
    online = OnlineEMLR(model)
    rows, output, steps = X.to_dict("records"), [], np.zeros(len(X))
    for i, row in enumerate(rows):
        if i >= delay:
            online.learn_one(rows[i - delay], y[i - delay])
        if i:
            present = online.snapshot(long_term=False)
            ends = X[["load", "air"]][i - 1 : i + 1].to_numpy()
            way = pd.DataFrame(np.linspace(*ends, 2000), columns=["load", "air"])
            changes = np.diff(present.predict(way))
            jumps = changes[np.diff(present.apply(way)) != 0].sum()
            move = changes.sum() - np.clip(jumps, *sorted([0, changes.sum()]))
            steps[i] = online.what_if(row) - output[-1][0] - move
        waiting = np.maximum(1 - (i + 1 - np.arange(len(X))[: i + 1]) / length, 0)
        plain = online.predict_one(row)
        output.append((plain, plain - steps[: i + 1] @ waiting))
    return np.array(output)[:, 1]


@seeds(2)
def test_it_agrees_with_a_slow_reference(model, seed):
    X, y = wandering_log(90, seed)
    found = OnlineEMLR(model, ramp=12).replay(X, y, delay=3).prediction
    assert found == pytest.approx(slow_ramp(model, X, y, 3, 12), abs=0.05)


@seeds(2)
def test_laboratory_results_that_move_enter_gradually(seed):
    X, y = slow_plant(3000, seed)
    fitted = dated(EMLRRegressor(max_leaf_nodes=1).fit(X, y), 60)
    steady = with_times(pd.DataFrame(0.0, range(480 * 24), X.columns))
    shift = 2 * y.std()
    results = pd.Series(fitted.predict(steady) + shift * (steady.index >= len(steady) / 2))
    results = results.where(steady.index % 480 == 0)
    plain, ramped = (
        OnlineEMLR(fitted, ramp=ramp).replay(steady, results, delay="2h").prediction
        for ramp in (None, "30min")
    )
    jump = np.abs(np.diff(plain)).max()
    assert jump > 0.1 * shift
    assert np.abs(np.diff(ramped)).max() < jump / 25
    assert ramped[-1] == pytest.approx(plain[-1], abs=0.01 * shift)
    assert ramped[-1] - ramped[0] > 0.7 * shift


@pytest.mark.parametrize("ramp", [10, "10min", 10 * MINUTE])
def test_a_change_of_leaf_enters_in_equal_parts(model, ramp):
    X = loads([-1.0] * 3 + [0.5] * 12)
    output = OnlineEMLR(model, ramp=ramp).predict_many(X)
    assert np.diff(output)[2:] == pytest.approx([3 + 1] + [1] * 9 + [0, 0], abs=0.02)
    assert output[12:].tolist() == pytest.approx(model.predict(X[12:]), abs=1e-9)


def test_the_plants_own_moves_pass_at_once_even_round_a_bend(model):
    X = loads([0.2, 0.8, 2.9, 0.1, 2.0])
    assert len(set(model.apply(X))) == 2
    output = OnlineEMLR(model, ramp="30min").predict_many(X)
    assert output.tolist() == pytest.approx(model.predict(X), abs=0.3)


def test_a_lost_input_makes_no_bump(model):
    X = loads([0.5] * 12).assign(air=[2.5] + [np.nan] * 11)
    output = OnlineEMLR(model, ramp=10).predict_many(X)
    assert np.diff(output) == pytest.approx([-0.25] * 10 + [0], abs=0.02)


@pytest.mark.parametrize("ramp", [10, "10min"])
def test_a_gap_in_the_log_counts(model, ramp):
    X = with_times(loads([-0.1, 0.1, 0.1, 0.1]), [0, 1, 5, 60])
    held_back = model.predict(X) - OnlineEMLR(model, ramp=ramp).predict_many(X)
    assert held_back.tolist() == pytest.approx([0, 9, 5, 0], abs=0.05)


@seeds(2)
def test_it_changes_nothing_that_is_learned(model, seed):
    X, y = wandering_log(600, seed)
    plain, ramped = OnlineEMLR(model), OnlineEMLR(model, ramp="45min")
    expected, found = (each.replay(X, y.fillna(stairs(X))) for each in (plain, ramped))
    assert np.abs(found.prediction - expected.prediction).max() > 5
    assert found.lower == pytest.approx(np.minimum(expected.lower, found.prediction))
    assert found.upper == pytest.approx(np.maximum(expected.upper, found.prediction))
    assert ramped.snapshot().predict(X) == pytest.approx(plain.snapshot().predict(X))
    assert ramped.health().error_ratio == pytest.approx(plain.health().error_ratio)


@seeds(2)
def test_every_way_of_asking_gives_the_same(model, seed, tmp_path):
    X, y = wandering_log(200, seed)
    expected = OnlineEMLR(model, ramp=40 * MINUTE).replay(X, y, delay=10).prediction

    online, rows = OnlineEMLR(model, ramp=40 * MINUTE), X.to_dict("records")
    for i, row in enumerate(rows):
        if i >= 10:
            online.learn_one(rows[i - 10], y[i - 10])
            assert online.predict_one(rows[i - 1]) == pytest.approx(expected[i - 1])
        if i % 50 == 25:
            online.predict_many(X[i : i + 20].assign(load=-X.load))  # which is taken back
            online.save(tmp_path / "live.emlr")
            online = pickle.loads(pickle.dumps(load(tmp_path / "live.emlr")))
        assert online.what_if(row) == pytest.approx(expected[i])
        assert (prediction := online.predict_one(row)) == pytest.approx(expected[i])
        interval = online.predict_one(row, with_interval=True)
        assert interval.lower - 1e-9 <= prediction <= interval.upper + 1e-9


@pytest.mark.parametrize("key", [None, "time"])
def test_tables_give_the_same_as_rows(model, key):
    X, y = wandering_log(200, 0)
    singly, in_tables = (OnlineEMLR(model, ramp=15, key=key) for _ in range(2))
    for start in range(0, len(X), 25):
        part = X[start : start + 25]
        expected = [singly.predict_one(row) for row in part.to_dict("records")]
        assert in_tables.what_if(part).tolist() == pytest.approx(expected)
        assert in_tables.predict_many(part).tolist() == pytest.approx(expected)
        assert in_tables.predict_many(part, True).prediction.tolist() == pytest.approx(expected)
        for online in singly, in_tables:
            online.learn_many(part, y[part.index])


def test_it_can_be_changed_on_the_way(model):
    X = loads([-0.1] + [0.1] * 9)
    online = OnlineEMLR(model)
    assert online.learning_state().ramp is None
    online.ramp = 10
    online.predict_many(X[:6])
    said = online.debug_one(X.iloc[6]).partition("held back ")[2].rstrip(".")
    assert float(said) == pytest.approx(5, abs=0.05)
    online.ramp = "5min"
    assert online.clone().ramp == copy.deepcopy(online).ramp == "5min"
    held_back = model.predict(X[6:]) - online.predict_many(X[6:])
    assert held_back.tolist() == pytest.approx([3, 1, 0, 0], abs=0.05)


@pytest.mark.parametrize("ramp", [-1, 2.5, "30", "soon", "-5min", True])
def test_a_bad_ramp_is_refused(model, ramp):
    with pytest.raises(ValueError, match="ramp must be"):
        OnlineEMLR(model, ramp=ramp)


def test_a_duration_needs_dated_rows(regime_model):
    for model in regime_model, None:
        with pytest.raises(ValueError, match="fitted on dated rows"):
            OnlineEMLR(model, ramp="30min")
