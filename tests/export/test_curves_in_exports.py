"""Every export works out a curve as Python does, whether it bends a column or a lag."""

import shutil

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, ModelFileError, OnlineEMLR, load, storage, to_onnx, to_source
from emlr_kit.export import ExportedGraph
from emlr_kit.export.checking import check_export, run_in_sqlite
from emlr_kit.export.source.workbook import workbook
from tests.curved_plants import building, turbine
from tests.export import test_c, test_workbook
from tests.export.models import assert_agrees, hard_table
from tests.export.test_sql import run_in_duckdb


@pytest.fixture(scope="module")
def power():
    return EMLRRegressor(continuous=["wind"], slope_signs={"wind": +1}).fit(*turbine(0))


@pytest.fixture(scope="module")
def heat():
    """It bends a column and a lag."""
    X, y = building(0, 1000)
    y += 4 * np.maximum(X.people - 6, 0)
    return EMLRRegressor(continuous=["temp", "people"], lags={"temp": (0, 6)}).fit(X, y)


@pytest.fixture(params=["power", "heat"])
def model(request, tmp_path):
    estimator = request.getfixturevalue(request.param)
    estimator.save(tmp_path / "model.emlr")
    model = load(tmp_path / "model.emlr").model_
    assert model.columns == estimator.model_.columns
    assert sum(term.kind == "segment" for term in model.columns.terms) > 1
    return model


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("portable", [False, True])
def test_onnx(model, dtype, portable):
    check_export(model, to_onnx(model, dtype, portable, coverage=0.9, status=True))


@pytest.mark.skipif(not shutil.which("cc"), reason="Install a C compiler.")
def test_the_c_file(model, tmp_path):
    test_c.assert_parity(model, tmp_path, 0.9, status=True)


def test_sql_and_the_workbook(power, tmp_path):
    model = power.model_
    query, table = to_source(model, "sql", coverage=0.9, status=True), hard_table(model, 0)
    for run in (run_in_sqlite, run_in_duckdb):
        assert_agrees(model, table, run(query, table), 0.9)
    table = test_workbook.typable(model, 0)
    (tmp_path / "model.xlsx").write_bytes(workbook(model, 0.9, table))
    sheet = test_workbook.recalculate(tmp_path)["model"]
    assert_agrees(model, table, test_workbook.results_of(sheet, model, len(table)), 0.9)


def test_the_graph_that_learns_keeps_the_curve_rising(power):
    X, y = turbine(1, 600)
    sweep = pd.DataFrame({"wind": np.linspace(0, 30, 200), "mode": "full"})
    rows = pd.concat([X, sweep], ignore_index=True)
    labels = np.append(y - 150 * np.clip(X.wind - 10, 0, 6), np.full(200, np.nan))
    online = OnlineEMLR(power, forgetting=0.99)
    found = ExportedGraph(to_onnx(online, learning=True)).run(rows, labels)["prediction"]
    np.testing.assert_allclose(found, online.replay(rows, labels).prediction, atol=1e-3)
    assert np.diff(found[600:]).min() > -1e-6


@pytest.mark.parametrize(
    "damage",
    [{"feature": "nothing"}, {"feature": "people"}, {"side": "over"}, {"low": 99.0, "high": 1.0}],
)
def test_a_damaged_segment_is_refused(heat, damage, tmp_path):
    document = heat.to_document()
    terms = document["model"]["columns"]["terms"]
    next(t for t in terms if t["kind"] == "segment" and t["column"] == "temp").update(damage)
    storage.write_archive(tmp_path / "model.emlr", {"kind": "batch", **document})
    with pytest.raises(ModelFileError, match="terms"):
        load(tmp_path / "model.emlr")
