"""What the default stream's graph does for a soft sensor, and where else a graph runs."""

import numpy as np
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.aionnxml import op_tree_ensemble_regressor

from emlr_kit import EMLRRegressor, OnlineEMLR, to_onnx
from emlr_kit.export import ExportedGraph
from emlr_kit.simulation import lagging_column
from tests.export.models import assert_agrees
from tests.export.test_learning import assert_follows, replayed
from tests.plants import covered, messy, regimes, wandering
from tests.seeds import seeds

SHIFT = 480  # rows of a minute


def graph_of(model, forgetting="auto", **options):
    return ExportedGraph(to_onnx(OnlineEMLR(model, forgetting), learning=True, **options))


def exchanger(n, seed):
    """Three gauges, of which two move together, and a target near 100 with a noise of 0.2."""
    rng = np.random.default_rng(seed)
    flow, own, ambient = wandering(rng, (n, 3), 0.9).T
    X = pd.DataFrame({"flow": 50 + 3 * flow, "duty": 80 + 4 * flow + own, "ambient": 20 + ambient})
    return X, (X @ [1.0, 0.5, 0.5] + rng.normal(0, 0.2, n)).to_numpy(copy=True)


@pytest.fixture(scope="module")
def exchanger_model():
    return EMLRRegressor().fit(*exchanger(2000, 100))


@seeds(2)
def test_an_offset_goes_within_ten_laboratory_labels(seed):
    X, y = lagging_column(3000 + 11 * SHIFT, seed)
    lags = {"feed_t_h": (12, 20), "reflux_t_h": (3, 8)}
    model = EMLRRegressor(lags=lags).fit(X[:3000], y[:3000])
    # The column also wanders by 0.2, which would hide what is left of the offset.
    truth = model.predict(X) + 0.5
    labels = np.random.default_rng(seed).normal(truth, 0.04)
    graph = graph_of(model, late_labels=True)
    for start in range(3000, len(X) - SHIFT, SHIFT):
        terms = graph.run(X[start : start + SHIFT])["terms"]
        graph.learn(terms[0], labels[start])  # a whole shift late
    assert np.abs(truth[-SHIFT:] - graph.run(X[-SHIFT:])["prediction"]).mean() < 0.1


@seeds(1)
@pytest.mark.parametrize("forgetting", ["auto", 0.99])
@pytest.mark.parametrize(("fault", "status"), [("frozen", 4), ("dead", 1), ("parted", 5)])
def test_a_bad_transmitter_teaches_nothing(exchanger_model, fault, status, forgetting, seed):
    X, y = exchanger(600, seed)
    parted = 50 - np.sign(X.duty - 80) * (5 + np.sin(X.index))  # in range, but against the duty
    X.loc[100:399, "flow"] = {"frozen": 50.5, "dead": 0.0, "parted": parted}[fault]
    y[100:115] = np.nan  # it takes some rows to know a frozen value
    online = OnlineEMLR(exchanger_model, forgetting)
    found = graph_of(exchanger_model, forgetting, status=True).run(X[:400], y[:400])
    assert np.mean(found["status"][115:] == status) > 0.9
    graph = assert_follows(online, X[:401], y[:401])
    assert np.abs(graph.run(X[401:])["prediction"] - y[401:]).mean() < 0.4


@seeds(1)
@pytest.mark.parametrize("forgetting", ["auto", 0.99])
def test_a_doubt_that_lasts_is_learned(exchanger_model, forgetting, seed):
    X, y = exchanger(5600, seed)
    X["flow"] = 0.0  # the duty can stand in for it
    y[np.arange(len(y)) % 5 > 0] = np.nan
    graph = assert_follows(OnlineEMLR(exchanger_model, forgetting), X, y)
    low, high = graph.run(X[-2:].assign(duty=[79.0, 81.0], ambient=20.0))["prediction"]
    assert (high - low) / 2 == pytest.approx(0.5 + 12 / 17, abs=0.3)


@seeds(2)
def test_a_stop_is_followed_and_leaves_no_trace(exchanger_model, seed):
    X, y = exchanger(500, seed)
    X.loc[100:299, ["flow", "duty"]], y[100:300] = 0.0, -0.4
    y[300:] = np.nan
    online = OnlineEMLR(exchanger_model)
    assert_follows(online, X, y)
    predictions = graph_of(exchanger_model).run(X, y)["prediction"]
    assert np.median(np.abs(predictions[110:300])) < 0.5
    assert np.abs(predictions - exchanger(500, seed)[1])[300:].mean() < 0.4


@seeds(2)
def test_a_restart_is_seen_after_a_stop_that_only_one_input_showed(exchanger_model, seed):
    X, y = exchanger(500, seed)
    X.loc[100:299, "flow"], y[100:300], y[300:] = 0.0, 0.0, np.nan
    assert_follows(OnlineEMLR(exchanger_model), X, y)
    predictions = graph_of(exchanger_model).run(X, y)["prediction"]
    assert np.median(np.abs(predictions[110:300])) < 0.5
    assert np.abs(predictions - exchanger(500, seed)[1])[300:].mean() < 0.4


@seeds(2)
def test_intervals_follow_the_errors_and_widen_when_labels_stop(regime_model, seed):
    X, y = regimes(2000, seed + 1, noise=2.0)  # four times that of the fit
    found = graph_of(regime_model, coverage=0.9).run(X, y)
    bounds = np.column_stack([found["lower"], found["upper"]])
    assert covered(bounds[500:], y[500:]) == pytest.approx(0.9, abs=0.04)

    X, y = regimes(500, seed + 1, noise=0.05)
    y[400:] = np.nan
    found = graph_of(regime_model, coverage=0.9).run(X, y)
    reaches = np.column_stack(
        [found["prediction"] - found["lower"], found["upper"] - found["prediction"]]
    )
    np.testing.assert_allclose(
        reaches, np.vstack(replayed(OnlineEMLR(regime_model), X, y).reaches), 1e-6
    )
    shares = reaches / OnlineEMLR(regime_model).snapshot().model_.reaches(0.9)[found["leaf"]]
    assert shares[399].max() < 0.7
    assert shares[-1].min() > 0.99


def test_a_ramp_is_not_dropped_in_silence(regime_model):
    with pytest.warns(UserWarning, match="ramp=30"):
        to_onnx(OnlineEMLR(regime_model, ramp=30), learning=True)


class TreeEnsembleRegressor(op_tree_ensemble_regressor.TreeEnsembleRegressor):
    """The reference operator, with the thresholds in float64 that it overlooks."""

    op_domain = "ai.onnx.ml"

    def _run(self, X, **attributes):
        return super()._run(
            X, **attributes | {"nodes_values": attributes["nodes_values_as_tensor"]}
        )


@pytest.mark.parametrize(
    ("options", "mended"),
    [({"portable": True}, []), ({"dtype": np.float32}, []), ({}, [TreeEnsembleRegressor])],
)
def test_the_reference_evaluator(messy_model, options, mended):
    X = messy(40, seed=1)[0].astype({"temp": np.float32})
    proto = to_onnx(messy_model, coverage=0.9, status=True, **options)
    evaluator = ReferenceEvaluator(proto, new_ops=mended)
    outputs = evaluator.run(None, ExportedGraph(proto).feeds(X))
    assert_agrees(
        messy_model.model_, X, dict(zip(evaluator.output_names, outputs, strict=True)), 0.9
    )


def test_the_reference_evaluator_learns(regime_model):
    online, (X, y) = OnlineEMLR(regime_model), regimes(20, seed=1)
    proto = to_onnx(online, portable=True, learning=True)
    feeds = ExportedGraph(proto).feeds(X, y + 1) | {"state": np.zeros(0)}
    found = ReferenceEvaluator(proto).run(["prediction"], feeds)[0]
    np.testing.assert_allclose(found, replayed(online, X, y + 1).prediction, 1e-6)


@seeds(1)
def test_a_curve_never_falls_or_steps_whatever_its_labels(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"wind": rng.uniform(0, 20, 1000)})
    y = (X.wind.clip(4, 12) - 4) ** 2 + rng.normal(0, 2, 1000)
    model = EMLRRegressor(continuous=["wind"], slope_signs={"wind": 1}).fit(X, y)
    graph = assert_follows(OnlineEMLR(model), X[:300], (y - 3 * X.wind)[:300].to_numpy())
    curve = graph.run(pd.DataFrame({"wind": np.linspace(0.5, 19.5, 500)}))["prediction"]
    assert (
        np.abs(curve - model.predict(pd.DataFrame({"wind": np.linspace(0.5, 19.5, 500)}))).max() > 5
    )
    assert -1e-9 < np.diff(curve).min() <= np.diff(curve).max() < 1
