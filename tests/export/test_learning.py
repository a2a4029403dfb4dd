"""The graph that keeps learning, against its stream, or against the twin of a default one."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnx
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, to_onnx, write_export
from emlr_kit.export import ExportedGraph
from tests.export.learning_twin import Twin
from tests.export.models import full_model, hard_table
from tests.plants import messy, regimes
from tests.seeds import seeds


def troubled(n, seed):
    """Rows with each thing that a gate looks for, some briefly and some for long."""
    rng, (X, y) = np.random.default_rng(seed), regimes(n, seed + 1)
    y = y.to_numpy() + 3 * np.sin(np.arange(n) / 700)

    def spell(length):
        start = rng.integers(n - length)
        return slice(start, start + length)

    X.iloc[spell(n // 4), 1] = 0.5  # a stuck sensor
    X.iloc[spell(300), 2] += np.linspace(0, 6, 300)  # an input that leaves its range
    X.iloc[spell(700), 1] = -999.0  # a fault code that lasts until it is the new normal
    X.iloc[spell(20), 0] = 50 + rng.random(20)
    y[spell(400)] += 60  # a step
    y[spell(200)] -= 900  # and one that is far off
    y[spell(30)], y[spell(40)], y[spell(100)] = 9999, 0, np.nan
    for share, values in ((0.02, [np.nan]), (0.002, [np.inf, -np.inf, 40.0, -3.0])):
        X = X.mask(rng.random(X.shape) < share, rng.choice(values, X.shape))
        y = np.where(rng.random(n) < share, rng.choice(values, n), y)
    return X, y


def replayed(online, X, y, delay=1):
    """What the stream's graph should say of each row."""
    if online.forgetting == "auto":
        return pd.DataFrame(Twin(online).replay(X, y, delay))
    return online.replay(X, np.asarray(y, dtype=float), delay)


def run_late(graph, X, y, delay):
    """Give each label with its row's terms, `delay` rows after that row."""
    found = []
    for at in range(len(X)):
        if at >= delay:
            graph.learn(found[at - delay]["terms"], y[at - delay])
        found.append(graph.run(X[at : at + 1]))
    return {name: np.concatenate([each[name] for each in found]) for name in found[0]}


def assert_follows(online, X, y, blocks=3, **options):
    proto = to_onnx(online, learning=True, **options)
    onnx.checker.check_model(proto, full_check=True)
    graph = ExportedGraph(proto)
    cuts = [0, 0, 1, *np.linspace(1, len(X), blocks + 1).astype(int)[1:]]
    parts = [graph.run(X[a:b], y[a:b]) for a, b in pairwise(cuts)]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    expected = replayed(online, X, y)
    assert np.array_equal(found["leaf"], expected.leaf)
    np.testing.assert_allclose(found["prediction"], expected.prediction, rtol=1e-6, atol=1e-6)
    return graph


@pytest.mark.parametrize("robust", [True, False])
def test_a_hundred_thousand_rows(regime_model, robust):
    assert_follows(OnlineEMLR(regime_model, 0.99, robust), *troubled(100_000, 0))


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize(("seed", "forgetting"), [(1, 1.0), (2, 0.999), (3, 0.9), (4, "auto")])
@pytest.mark.parametrize("classic", [False, True])
def test_settings(regime_model, classic, seed, forgetting, robust):
    model = EMLRRegressor.classic(600).fit(*regimes()) if classic else regime_model
    online, (X, y) = OnlineEMLR(model, forgetting, robust), troubled(2500, seed)
    online.learn_many(X[:1000], y[:1000])  # it is exported in mid-stream
    assert_follows(online, X[1000:], y[1000:])


def test_one_row_at_a_time_as_river_does(messy_model):
    online, (X, y) = OnlineEMLR(messy_model, 0.98), messy(150, seed=1)
    graph = ExportedGraph(to_onnx(online, learning=True))
    for at, row in enumerate(X.to_dict("records")):
        (found,) = graph.run(X[at : at + 1], [y[at] + 3])["prediction"]
        assert found == pytest.approx(online.predict_one(row), abs=1e-6)
        online.learn_one(row, y[at] + 3)
    before = graph.state.copy()
    graph.run(X)
    assert np.array_equal(graph.state, before)


@seeds(8)
@pytest.mark.parametrize("forgetting", [0.97, "auto"])
def test_codes_bounds_categories_and_lags(regime_model, forgetting, seed):
    model, rng = full_model(seed, lags=seed % 2), np.random.default_rng(seed)
    X = hard_table(model, seed)
    y = np.where(rng.random(len(X)) < 0.1, -200.0, rng.normal(size=len(X)))
    online = OnlineEMLR(regime_model.with_model(model), forgetting, robust=seed < 6)
    online.replay(X[:30], y[:30])
    options = {"status": True, "coverage": 0.9} if seed > 3 else {}
    assert_follows(online, X[30:], y[30:], portable=seed % 3 == 0, **options)


@pytest.mark.parametrize(
    ("classic", "forgetting"), [(False, 0.99), (True, 0.99), (True, 1.0), (False, "auto")]
)
def test_degenerate_fits(odd_table, classic, forgetting):
    X, y = odd_table
    model = (EMLRRegressor.classic(100) if classic else EMLRRegressor()).fit(X, y)
    rng, later = np.random.default_rng(0), pd.concat([X] * (120 // len(X)), ignore_index=True)
    for name in later.select_dtypes("number"):  # columns that had stood still begin to move
        later.loc[60:, name] = rng.normal(size=60)
    assert_follows(OnlineEMLR(model, forgetting, not classic), later, rng.normal(size=120))


@seeds(3)
def test_columns_that_part_after_moving_as_one(seed):
    def with_twins(X):
        return X.assign(twin=3 * X.air + 1000, total=X.air + X.feed)

    (X, y), (later, labels) = regimes(600, seed), regimes(900, seed + 1)
    online = OnlineEMLR(EMLRRegressor.classic(300).fit(with_twins(X), y), 1.0, robust=False)
    later = with_twins(later)
    later.loc[300:, "twin"] += later.load[300:] ** 2
    later.loc[600:, "total"] = np.nan
    assert_follows(online, later, labels.to_numpy())


def test_status_and_intervals_follow_the_limits_that_it_learns(regime_model):
    online, (X, y) = OnlineEMLR(regime_model, 0.99), regimes(400, seed=1)
    X["feed"] += 2
    exported = online.snapshot().model_
    graph = ExportedGraph(to_onnx(online, learning=True, coverage=0.9, status=True))
    found = graph.run(X, y)
    assert found["status"][0] == 3
    assert not found["status"][-100:].any()
    reaches = np.column_stack(
        [found["prediction"] - found["lower"], found["upper"] - found["prediction"]]
    )
    usual = exported.reaches(0.9)[found["leaf"]]
    assert (reaches[0] > usual[0]).all()
    np.testing.assert_allclose(reaches[-100:], usual[-100:])


@pytest.mark.parametrize("bounds", ["auto", (8.0, None)])
@pytest.mark.parametrize("settings", [(0.99, True), (0.99, False), ("auto", True)])
def test_an_inferred_bound_is_given_up_and_a_stated_one_is_not(regime_model, bounds, settings):
    model = regime_model.with_model(replace(regime_model.model_, target_bounds=(8.0, np.inf)))
    online, (X, y) = OnlineEMLR(model.set_params(target_bounds=bounds), *settings), regimes(600)
    y[:300] = y[:300].clip(lower=8.0)
    found = assert_follows(online, X, y.to_numpy(), coverage=0.9).run(X)
    assert (found["lower"].min() < 8) == (bounds == "auto")


@seeds(4)
@pytest.mark.parametrize("forgetting", [0.99, "auto"])
def test_signs_hold(regime_model, forgetting, seed):
    if seed % 2:
        model, (X, y) = regime_model.model_, troubled(2500, seed)
    else:
        model = full_model(seed, lags=True, leaves=3)
        X = hard_table(model, seed)
        rising = X[model.columns.inputs[0]].clip(-2, 2).fillna(0)  # against the sign it is given
        y = np.random.default_rng(seed).normal(rising)
    signs = np.array([-1, 1, 1])[: len(model.slope_signs)]
    signed, free = (
        OnlineEMLR(regime_model.with_model(replace(model, slope_signs=each)), forgetting)
        for each in (signs, 0 * signs)
    )
    found = assert_follows(signed, X, y).run(X)["prediction"]
    assert np.abs(found - assert_follows(free, X, y).run(X)["prediction"]).max() > 0.1


@seeds(2)
@pytest.mark.parametrize("forgetting", [0.97, "auto"])
def test_late_labels_come_back_with_their_terms(regime_model, forgetting, seed):
    model, rng = full_model(seed, lags=True), np.random.default_rng(seed)
    X = hard_table(model, seed)[:120]
    y = np.where(rng.random(len(X)) < 0.3, np.nan, rng.normal(size=len(X)))
    online = OnlineEMLR(regime_model.with_model(model), forgetting)
    options = {"status": True, "coverage": 0.9, "portable": True} if seed % 2 else {}
    proto = to_onnx(online, learning=True, late_labels=True, **options)
    onnx.checker.check_model(proto, full_check=True)
    found = run_late(ExportedGraph(proto), X, y, delay=7)["prediction"]
    np.testing.assert_allclose(found, replayed(online, X, y, 7).prediction, rtol=1e-6, atol=1e-6)


def test_float32_inputs_learn_in_float64(regime_model):
    online, (X, y) = OnlineEMLR(regime_model, 0.99), regimes(2000, seed=1)
    X, y = X.astype(np.float32), y.to_numpy(np.float32)
    assert assert_follows(online, X, y, dtype=np.float32).state.dtype == np.float64


@pytest.mark.parametrize("forgetting", [0.99, "auto"])
def test_it_uses_standard_operators_and_is_checked_when_written(messy_model, forgetting, tmp_path):
    online = OnlineEMLR(messy_model, forgetting)
    assert "agrees" in write_export(online, tmp_path / "a.onnx", learning=True, portable=True)
    proto = onnx.load(tmp_path / "a.onnx")
    assert [opset.domain for opset in proto.opset_import] == [""]
    assert [each.name for each in proto.graph.input] == ["X", "categories", "y", "state"]
    assert [each.name for each in proto.graph.output] == ["prediction", "leaf", "next_state"]
    assert online.health().rows_seen == 0
    options = {"learning": True, "late_labels": True, "status": True, "coverage": 0.9}
    assert "agrees" in write_export(online, tmp_path / "a.onnx", **options)


def test_refusals_name_a_call_that_works(regime_model):
    with pytest.raises(ValueError, match=r"OnlineEMLR\(model\)"):
        to_onnx(regime_model, learning=True)
    with pytest.raises(ValueError, match="learning=True"):
        to_onnx(OnlineEMLR(regime_model), late_labels=True)
    with pytest.raises(ValueError, match="late_labels=True"):
        ExportedGraph(to_onnx(OnlineEMLR(regime_model), learning=True)).learn([0.0], 1.0)
    graph = ExportedGraph(to_onnx(OnlineEMLR(regime_model), learning=True, late_labels=True))
    with pytest.raises(ValueError, match="terms of its row"):
        graph.learn(graph.run(regimes(3)[0])["terms"], [1.0, 2.0])
    with pytest.raises(ValueError, match="warm-up"):
        to_onnx(OnlineEMLR(forgetting=0.99), learning=True)
    signed = replace(regime_model.model_, slope_signs=np.array([0, 1, 0]))
    undetermined = replace(signed, information=signed.information * [1, 1, 0, 1])
    with pytest.raises(ValueError, match="slope_signs"):
        to_onnx(OnlineEMLR(regime_model.with_model(undetermined), 0.99), learning=True)


@pytest.mark.parametrize("n_rows", [1, 3])
def test_a_state_of_the_wrong_length_is_refused(regime_model, n_rows):
    graph = ExportedGraph(to_onnx(OnlineEMLR(regime_model), learning=True))
    graph.state = np.zeros(5)
    with pytest.raises(Exception, match="state_must_be_empty"):
        graph.run(regimes(n_rows)[0])
