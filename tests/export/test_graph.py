"""The exported graph against Python, in onnxruntime and in tract."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emlr_kit import EMLRRegressor, OnlineEMLR, __version__, to_onnx
from emlr_kit.export import ExportedGraph
from emlr_kit.export.checking import ExportMismatchError, check_export
from emlr_kit.export.onnx.running import open_session
from emlr_kit.export.probes import probe_table, table_of
from tests.export import models
from tests.plants import messy, regimes
from tests.random_models import probe_rows, random_model
from tests.seeds import seeds

any_seed = st.integers(0, 2**32 - 1)
dtypes = pytest.mark.parametrize("dtype", [np.float64, np.float32])
both_graphs = pytest.mark.parametrize("portable", [False, True])


def assert_agrees(model, rows, dtype, predictions, leaves):
    assert predictions.dtype == dtype
    assert np.array_equal(leaves, model.route(rows))
    absolute = model.target_spread * (1e-12 if dtype == np.float64 else 1e-5)
    np.testing.assert_allclose(predictions, model.predict(rows), rtol=1e-9, atol=absolute)


def assert_parity(model, dtype, portable, seed=0):
    proto = to_onnx(model, dtype, portable)
    onnx.checker.check_model(proto, full_check=True)
    assert not portable or {node.domain for node in proto.graph.node} == {""}
    graph, rows = ExportedGraph(proto), probe_rows(model, seed, dtype)
    for part in (rows, rows[:1], rows[:0]):
        assert_agrees(model, part, dtype, *graph.run(table_of(model, part)).values())
    assert check_export(model, proto) >= model.n_leaves


@dtypes
@both_graphs
@settings(max_examples=30)
@given(seed=any_seed, offset=st.sampled_from([0, 0, 3000]))
def test_random_models(dtype, portable, seed, offset):
    try:
        assert_parity(random_model(seed, offset=offset), dtype, portable, seed)
    except ValueError as error:  # two random thresholds can fall within one float32
        assert offset and dtype == np.float32 and "thresholds on column" in str(error)


@dtypes
@both_graphs
@pytest.mark.parametrize("shape", [{"leaves": 1}, {"leaves": 61, "chain": True}, {"leaves": 4096}])
def test_extreme_shapes(dtype, portable, shape):
    model = random_model(3, numeric=6, categorical=0, **shape)
    assert model.tree.depth == 60 or "chain" not in shape
    assert_parity(model, dtype, portable)


@dtypes
@both_graphs
@pytest.mark.parametrize("lags", [False, True])
@settings(max_examples=10)
@given(seed=any_seed, coverage=st.sampled_from([None, 0.9]), status=st.booleans())
def test_codes_bounds_lags_intervals_and_status(dtype, portable, lags, seed, coverage, status):
    model = models.full_model(seed, lags)
    proto = to_onnx(model, dtype, portable, coverage=coverage, status=status)
    onnx.checker.check_model(proto, full_check=True)
    table = models.hard_table(model, seed, dtype)
    found = ExportedGraph(proto).run(table)
    assert ("status" in found) == status
    models.assert_agrees(model, table, found, coverage)
    check_export(model, proto)


def test_lags_are_handed_on_in_the_state():
    model = models.full_model(0, lags=True, categorical=0)
    graph, table = ExportedGraph(to_onnx(model)), models.hard_table(model, 0)[:60]
    parts = [graph.run(table[at : at + 1]) for at in range(len(table))]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    models.assert_agrees(model, table, found)
    for wrong in (graph.state[:-1], np.append(graph.state, 0)):
        graph.state = wrong
        with pytest.raises(Exception, match="state_must_be_empty_or_the_next_state"):
            graph.run(table)


def test_a_plain_model_has_a_plain_graph(regime_model):
    proto = to_onnx(regime_model)
    assert [each.name for each in proto.graph.input] == ["X"]
    assert [each.name for each in proto.graph.output] == ["prediction", "leaf"]
    assert sum(node.op_type != "Identity" for node in proto.graph.node) <= 18
    assert ExportedGraph(proto).fingerprint == regime_model.model_.fingerprint


@dtypes
@both_graphs
def test_degenerate_fits(odd_table, dtype, portable):
    assert_parity(EMLRRegressor().fit(*odd_table).model_, dtype, portable)


@dtypes
def test_a_stream_with_intervals_from_the_metadata_alone(messy_model, dtype):
    online = OnlineEMLR(messy_model)
    X, y = messy(600, seed=1)
    online.learn_many(X, y + 5)
    session = open_session(to_onnx(online, dtype, coverage=0.9, long_term=False))
    metadata = session.get_modelmeta().custom_metadata_map
    assert (metadata["target"], metadata["emlr_kit_version"]) == ("power", __version__)
    X.loc[:20, "fuel"] = "peat"
    X["temp"] = X.temp.astype(dtype)
    labels = X[json.loads(metadata["category_columns"])].fillna(metadata["missing_category"])
    numbers = X[json.loads(metadata["numeric_columns"])]
    inputs = {"X": numbers.to_numpy(dtype), "categories": labels.to_numpy(object)}
    prediction, lower, upper = session.run(["prediction", "lower", "upper"], inputs)
    tolerance = 1e-9 if dtype == np.float64 else 1e-5 * y.std()
    snapshot = online.snapshot(long_term=False)
    np.testing.assert_allclose(prediction, snapshot.predict(X), atol=tolerance, rtol=0)
    assert prediction[0] == pytest.approx(online.predict_one(X.iloc[0].to_dict()), abs=tolerance)
    expected = snapshot.predict_interval(X)
    np.testing.assert_allclose(np.column_stack([lower, upper]), expected, atol=tolerance, rtol=0)


def test_float32_with_large_offsets_and_cancelling_slopes():
    X, y = regimes()
    offset = EMLRRegressor().fit(X.assign(air=X.air * 10 + 1e6, load=X.load * 1e4 + 3e7), y)
    assert_parity(offset.model_, np.float32, False)
    twins = X.assign(twin=X.air + 1e-5 * np.random.default_rng(0).normal(size=len(X)))
    cancelling = EMLRRegressor.classic(800).fit(twins, y).model_
    rows = twins.to_numpy(np.float32)
    assert np.abs(cancelling.slopes).max() > 1000
    found = open_session(to_onnx(cancelling, np.float32)).run(None, {"X": rows})
    assert_agrees(cancelling, rows.astype(float), np.float32, *found)


def test_float32_refuses_what_it_cannot_resolve():
    X, y = regimes()
    with pytest.raises(ValueError, match="thresholds on column 'load'"):
        to_onnx(EMLRRegressor().fit(X.assign(load=X.load + 1e9), y), np.float32)
    with pytest.raises(ValueError, match="target 'yield'"):
        to_onnx(EMLRRegressor().fit(X, y + 1e9), np.float32)
    close = pd.DataFrame({"x": [0, 1 + 1e-9, 1 + 2e-9, 1 + 3e-9, 2]})
    with pytest.raises(ValueError, match="thresholds on column 'x'"):
        to_onnx(EMLRRegressor.classic(2).fit(close, [0, 1, 5, 2, 0]), np.float32)
    with pytest.warns(UserWarning, match="'air'"):
        to_onnx(EMLRRegressor().fit(X.assign(air=X.air + 1e9), y), np.float32)


def test_bad_arguments(regime_model):
    with pytest.raises(ValueError, match="not fitted"):
        to_onnx(EMLRRegressor())
    with pytest.raises(ValueError, match="dtype"):
        to_onnx(regime_model, np.int32)
    with pytest.raises(TypeError, match="str"):
        to_onnx("model.emlr")


def test_the_check_reaches_every_leaf_and_notices_one_float(messy_model, regime_model):
    model = messy_model.model_
    assert set(model.route(model.columns.encode(probe_table(model)))) == set(range(model.n_leaves))
    model = regime_model.model_
    moved = replace(model.tree, threshold=np.nextafter(model.tree.threshold, 9))
    for wrong in (replace(model, tree=moved), replace(model, level=model.level + 1e-6)):
        with pytest.raises(ExportMismatchError):
            check_export(model, to_onnx(wrong))


def test_size_is_proportional_to_leaves_and_features():
    for leaves, d in [(64, 20), (1024, 20), (1024, 80)]:
        size = to_onnx(random_model(0, leaves, d, 0)).ByteSize()
        assert 16 < size / (leaves * d) < 26


@dtypes
@seeds(6)
def test_tract(dtype, seed, tmp_path):
    tract = pytest.importorskip("tract", reason="pip install tract")
    model = random_model(seed, leaves=[1, 5, 40][seed % 3], categorical=0)
    onnx.save(to_onnx(model, dtype, portable=True), tmp_path / "model.onnx")
    rows = probe_rows(model, seed, dtype)
    runnable = tract.onnx().load(tmp_path / "model.onnx").into_model().into_runnable()
    outputs = runnable.run([rows.astype(dtype)])
    assert_agrees(model, rows, dtype, *(output.to_numpy() for output in outputs))
