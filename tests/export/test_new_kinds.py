"""A kind of term needs only its class and its place in `KINDS` to reach every part."""

import io
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from emlr_kit import (
    EMLRRegressor,
    ModelFileError,
    OnlineEMLR,
    load,
    to_onnx,
    to_source,
    write_export,
)
from emlr_kit.cli import main
from emlr_kit.core.terms.registry import KINDS
from emlr_kit.export import ExportedGraph
from emlr_kit.export.checking import check_export, run_in_sqlite
from emlr_kit.export.onnx.running import open_session
from emlr_kit.export.source.workbook import workbook
from tests.export import test_c, test_workbook
from tests.export.models import assert_agrees, hard_table
from tests.export.test_sql import run_in_duckdb
from tests.toy_terms import Product, Rise

HISTORY, NOISE = 600, 0.05
# The kinds that are registered, and the estimator's `lags`.
CASES = {
    "no memory": ([Product], None),
    "memory": ([Rise], None),
    "beside lags": ([Rise, Product], {"valve": (2, 3)}),
}


def plant(kinds, n=900):
    """Only a model with these kinds can get near the noise."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["flow", "valve", "level"])
    X["fuel"] = rng.choice(["gas", "oil"], n)
    y = X.valve + 5.0 * (X.fuel == "oil") + NOISE * rng.normal(size=n)
    y += 2 * X.flow * X.valve * (Product in kinds) + X.level.diff(3).fillna(0) * (Rise in kinds)
    return X, y.rename("power")


@pytest.fixture(scope="module", params=CASES)
def case(request):
    kinds, lags = CASES[request.param]
    X, y = plant(kinds)
    KINDS.extend(kinds)
    try:
        estimator = EMLRRegressor(lags=lags, na_values={"valve": -200})
        yield estimator.fit(X[:HISTORY], y[:HISTORY]), X, y
    finally:
        del KINDS[-len(kinds) :]


@pytest.fixture(scope="module")
def saved(case, tmp_path_factory):
    """The file of a stream that has learned the rest of the rows."""
    estimator, X, y = case
    online = OnlineEMLR(estimator, forgetting=0.99)
    online.learn_many(X[HISTORY:], y[HISTORY:])
    online.save(path := tmp_path_factory.mktemp("kinds") / "stream.emlr")
    return path


@pytest.fixture(scope="module")
def model(saved):
    return load(saved).snapshot().model_


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_the_fit_uses_them_and_says_what_they_are(case):
    estimator, X, y = case
    assert rmse((estimator.predict(X) - y)[HISTORY:]) < 2 * NOISE
    shown = X[:700] if estimator.model_.columns.has_memory else X[699:700]
    assert estimator.explain(shown).prediction == pytest.approx(estimator.predict(X)[699])
    assert estimator.feature_importances_.sum() == pytest.approx(1)
    terms = estimator.model_.columns.terms
    for kind in {Product, Rise} & set(map(type, terms)):
        assert kind.definition(terms)[0] in estimator.summary()
        assert f" * {kind.kind}(" in estimator.summary()


def test_dask_fits_and_predicts_with_them(case, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("emlr_kit.batch.distributed.SAMPLE_ROWS", 500)
    estimator, X, y = case
    table = dd.from_pandas(X.join(y), npartitions=4)
    lazy = EMLRRegressor(**estimator.get_params()).fit(table[list(X)], table.power)
    predictions = lazy.predict(table[list(X)]).compute()
    np.testing.assert_allclose(predictions, lazy.predict(X))
    assert rmse((predictions - y)[50:]) < 2 * NOISE


def test_a_stream_goes_on_from_the_fit_and_from_its_file(case, tmp_path):
    estimator, X, y = case
    online, errors = OnlineEMLR(estimator), []
    for at, row in X[HISTORY:].to_dict("index").items():
        errors.append(online.predict_one(row) - y[at])
        online.learn_one(row, y[at])
        if at % 100 == 0:
            online.save(tmp_path / "stream.emlr")
            online = load(tmp_path / "stream.emlr")
    assert np.abs(errors).max() < 6 * NOISE


def test_a_what_if_has_its_terms_and_leaves_their_memory_alone(case):
    estimator, X, _ = case
    online = OnlineEMLR(estimator)
    for _ in range(2):
        np.testing.assert_allclose(online.what_if(X[HISTORY:]), estimator.predict(X)[HISTORY:])


def test_a_late_label_is_learned_with_its_own_rows_terms(case):
    estimator, X, y = case
    replayed = OnlineEMLR(estimator).replay(X[HISTORY:], y[HISTORY:], delay=7)
    assert rmse(replayed.prediction - y[HISTORY:]) < 2 * NOISE


def test_the_command_line_predicts_with_them(case, saved, model, tmp_path):
    X = case[1]
    X.to_csv(tmp_path / "rows.csv", index=False)
    printed = CliRunner().invoke(main, ["predict", str(saved), str(tmp_path / "rows.csv")]).stdout
    assert_agrees(model, X, dict(pd.read_csv(io.StringIO(printed)).items()))


def test_a_file_with_an_unknown_kind_is_refused(saved, monkeypatch):
    monkeypatch.setattr("emlr_kit.storage.model.KINDS", KINDS[:1])
    with pytest.raises(ModelFileError, match="kind should be one of lag"):
        load(saved)


def test_a_pickle_runs_in_another_process(case):
    estimator, X, _ = case
    expected = estimator.predict(X)  # which leaves addresses of this process in the model
    script = "import pickle, sys; m, X = pickle.load(sys.stdin.buffer); print(m.predict(X)[-1])"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((estimator, X))
    )
    assert float(printed) == expected[-1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("portable", [False, True])
def test_onnx(model, dtype, portable):
    proto = to_onnx(model, dtype, portable, coverage=0.9, status=True)
    assert ("state" in [each.name for each in proto.graph.input]) == model.columns.has_memory
    check_export(model, proto)
    table = hard_table(model, 0, dtype)
    assert_agrees(model, table, ExportedGraph(proto).run(table), 0.9)


def test_the_graph_that_learns(case, saved):
    _, X, y = case
    online = load(saved)
    found = ExportedGraph(to_onnx(online, learning=True)).run(X[:200], y[:200] + 0.1)
    expected = online.replay(X[:200], y[:200] + 0.1).prediction
    np.testing.assert_allclose(found["prediction"], expected, atol=1e-6)


@pytest.mark.skipif(not shutil.which("cc"), reason="Install a C compiler.")
def test_the_c_file(model, tmp_path):
    test_c.assert_parity(model, tmp_path, 0.9, status=True)


def test_sql_takes_them_unless_they_have_memory(model, tmp_path):
    if model.columns.has_memory:
        with pytest.raises(ValueError, match="memory of earlier rows"):
            write_export(model, tmp_path / "model.sql")
        return
    query, table = to_source(model, "sql", coverage=0.9, status=True), hard_table(model, 0)
    for run in (run_in_sqlite, run_in_duckdb):
        assert_agrees(model, table, run(query, table), 0.9)


def test_the_workbook(model, tmp_path):
    table = test_workbook.typable(model, 0)
    (tmp_path / "model.xlsx").write_bytes(workbook(model, 0.9, table))
    sheet = test_workbook.recalculate(tmp_path)["model"]
    assert_agrees(model, table, test_workbook.results_of(sheet, model, len(table)), 0.9)


def test_skl2onnx_takes_them_unless_they_have_memory(case):
    skl2onnx = pytest.importorskip("skl2onnx")
    X, y = case[1].select_dtypes(float).to_numpy(), case[2]
    estimator = EMLRRegressor().fit(X, y)
    if estimator.model_.columns.has_memory:
        with pytest.raises(ValueError, match="no state"):
            skl2onnx.to_onnx(estimator, X[:1])
        return
    (found,) = open_session(skl2onnx.to_onnx(estimator, X[:1])).run(None, {"X": X})
    np.testing.assert_allclose(found.ravel(), estimator.predict(X))
