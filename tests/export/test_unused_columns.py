"""A column that the model does not use keeps its place in a graph, and nobody asks for it."""

import io
import json
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx

from emlr_kit import OnlineEMLR, to_onnx, write_export
from emlr_kit.export import ExportedGraph
from emlr_kit.export.onnx.running import open_session
from tests.export.models import assert_agrees, full_model, hard_table
from tests.export.test_programs import EXPORT, build_c_program, fill_in_page, require_packages
from tests.random_models import random_model

UNUSED = {'a "spare"\\': "numbers", "shift": "categories", "x": "numbers"}


def with_unused(model):
    first, *rest = model.columns.names
    names = 'a "spare"\\', "shift", first, "x", *rest
    return replace(model, columns=replace(model.columns, names=names, unused=UNUSED))


def plain_case(folder, **shape):
    """Write a graph. Returns its model, and rows with only the columns that it uses."""
    model = with_unused(random_model(0, **{"leaves": 12, "numeric": 2, "categorical": 1} | shape))
    onnx.save(to_onnx(model), folder / "model.onnx")
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=30) for name in model.columns.inputs}
    table |= {name: rng.choice(each[1:], 30) for name, each in model.columns.categories.items()}
    return model, pd.DataFrame(table)


def filled(table):
    return table.assign(**{name: "day" if name == "shift" else 1e9 for name in UNUSED})


@pytest.mark.parametrize("shape", [{}, {"numeric": 0}, {"categorical": 0}])
def test_their_places_are_kept_and_ignored(shape, tmp_path):
    model, table = plain_case(tmp_path, **shape)
    session = open_session((tmp_path / "model.onnx").read_bytes())
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["unused_columns"]) == list(UNUSED)
    feeds = {
        "X": filled(table)[json.loads(metadata["numeric_columns"])].to_numpy(),
        "categories": filled(table)[json.loads(metadata["category_columns"])].to_numpy(object),
    }
    assert feeds["X"].shape[1] + feeds["categories"].shape[1] == len(model.columns.names)
    assert_agrees(
        model, table, dict(zip(["prediction", "leaf"], session.run(None, feeds), strict=True))
    )
    assert_agrees(model, table, ExportedGraph(tmp_path / "model.onnx").run(table))
    write_export(model, tmp_path / "model.onnx", status=True, coverage=0.9, dtype=np.float32)


def test_with_lags_and_learning(regime_model):
    model = with_unused(full_model(1, lags=True))
    online, table = OnlineEMLR(regime_model.with_model(model), 0.99), hard_table(model, 1)
    found = ExportedGraph(to_onnx(online, learning=True, coverage=0.9, status=True)).run(table)
    assert_agrees(online.snapshot().model_, table, found, 0.9)


@pytest.mark.parametrize("shape", [{}, {"numeric": 0}, {"categorical": 0}])
def test_skl2onnx(regime_model, shape, tmp_path):
    model, table = plain_case(tmp_path, **shape)
    X = filled(table)[list(model.columns.names)]
    X = X.astype(dict.fromkeys(model.columns.category_columns, object))
    session = open_session(skl2onnx.to_onnx(regime_model.with_model(model), X[:1]))
    feeds = {
        each.name: X[[name]].to_numpy() for each, name in zip(session.get_inputs(), X, strict=True)
    }
    expected = model.predict(model.columns.encode(table))
    np.testing.assert_allclose(session.run(None, feeds)[0][:, 0], expected)


def test_node(tmp_path):
    require_packages("node")
    model, table = plain_case(tmp_path)
    table.assign(x="broken").to_csv(tmp_path / "rows.csv", index=False)
    command = ["node", EXPORT / "node/score.mjs", "model.onnx", "rows.csv"]
    printed = subprocess.check_output(command, cwd=tmp_path)
    assert_agrees(model, table, dict(pd.read_csv(io.BytesIO(printed)).items()))


def test_c_takes_lines_with_them_and_without(tmp_path):
    build_c_program(tmp_path)
    model, table = plain_case(tmp_path)
    every = filled(table)[[*model.columns.numeric_columns, *model.columns.category_columns]]
    for cells in (table, every):
        lines = cells.to_csv(sep="\t", index=False, header=False)
        ran = subprocess.run(
            ["./score", "model.onnx"], cwd=tmp_path, input=lines, capture_output=True, text=True
        )
        assert ran.stderr == 'numeric_columns: ["x0", "x1"]\ncategory_columns: ["kind 0"]\n'
        assert_agrees(model, table, dict(pd.read_csv(io.StringIO(ran.stdout)).items()))


def test_browser(tmp_path):
    require_packages("browser")
    model, table = plain_case(tmp_path)
    assert_agrees(model, table, dict(fill_in_page(tmp_path / "model.onnx", table, "y").items()))
