"""The programs in export/, against Python's predictions."""

import io
import os
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR, to_onnx
from emlr_kit.export.onnx.routing import missing_category
from emlr_kit.export.probes import probe_rows, table_of
from tests.browser import open_page
from tests.export.learning_twin import Twin
from tests.export.models import assert_agrees, full_model, hard_table
from tests.plants import messy

EXPORT = Path(__file__).parents[2] / "export"


def export(estimator, dtype, folder):
    """Write the model. Returns probe rows as a table, and Python's answers for them."""
    model = estimator.model_
    onnx.save(to_onnx(model, dtype), folder / "model.onnx")
    rows = probe_rows(model, dtype)
    absent = dict.fromkeys(model.columns.categories, missing_category(model.columns))
    table = table_of(model, rows).fillna(absent)
    return table, pd.DataFrame({"prediction": model.predict(rows), "leaf": model.route(rows)})


def export_learning(estimator, folder, **options):
    """Write a graph that learns. Returns rows with some labels, and the stream's answers."""
    online, (X, y) = OnlineEMLR(estimator, forgetting=0.98), messy(300, seed=1)
    onnx.save(to_onnx(online, learning=True, **options), folder / "model.onnx")
    table = X[list(estimator.model_.columns.required)].assign(power=(y + 4).mask(y.index % 5 == 0))
    table = table[table.fuel.fillna("") != ""]
    replayed = online.replay(table.drop(columns="power"), table.power.to_numpy())
    return table, pd.DataFrame({"prediction": replayed.prediction, "leaf": replayed.leaf})


def assert_same(found, expected, dtype):
    assert found.leaf.tolist() == expected.leaf.tolist()
    np.testing.assert_allclose(
        found.prediction,
        expected.prediction,
        rtol=1e-9,
        atol=1e-9 if dtype == np.float64 else 1e-4,
    )


def require_packages(folder):
    if not (shutil.which("node") and (EXPORT / folder / "node_modules").exists()):
        pytest.skip(f"Install Node.js, then run `npm install` in export/{folder}.")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_node(messy_model, dtype, tmp_path):
    require_packages("node")
    table, expected = export(messy_model, dtype, tmp_path)
    command = ["node", EXPORT / "node/score.mjs", tmp_path / "model.onnx", tmp_path / "rows.csv"]
    table = table[table.fuel != ""]  # in a CSV file an empty cell is a missing value
    table.iloc[:, ::-1].assign(note="a, b").to_csv(tmp_path / "rows.csv", index=False)
    assert_same(
        pd.read_csv(io.BytesIO(subprocess.check_output(command))), expected.loc[table.index], dtype
    )

    for broken in (table.drop(columns="temp"), table.assign(temp="warm")):
        broken.to_csv(tmp_path / "rows.csv", index=False)
        failed = subprocess.run(command, capture_output=True, text=True)
        assert (failed.returncode, failed.stdout) == (1, "")
        assert '"temp"' in failed.stderr


def test_node_takes_a_word_for_missing_in_its_own_column_only(tmp_path):
    require_packages("node")
    model = full_model(0, numeric=2, categorical=0)
    columns = replace(model.columns, na_values_by_column={"x0": ("Off", 2.0)})
    onnx.save(to_onnx(model := replace(model, columns=columns)), tmp_path / "model.onnx")
    command = ["node", EXPORT / "node/score.mjs", tmp_path / "model.onnx", tmp_path / "rows.csv"]
    table = pd.DataFrame({"x0": ["Off", 2.0, 1.0], "x1": 2.0})
    table.to_csv(tmp_path / "rows.csv", index=False)
    found = pd.read_csv(io.BytesIO(subprocess.check_output(command)))
    assert_agrees(model, table, dict(found.items()))
    table.assign(x1="Off").to_csv(tmp_path / "rows.csv", index=False)
    assert '"x1"' in subprocess.run(command, capture_output=True, text=True).stderr


def run_node(folder, table, *options):
    """Score a table, keeping the state in a file."""
    table.to_csv(folder / "rows.csv", index=False)
    command = ["node", EXPORT / "node/score.mjs", "model.onnx", "rows.csv", "--state", "state.json"]
    return subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True)


def test_node_learns_across_restarts(messy_model, tmp_path):
    require_packages("node")
    table, expected = export_learning(messy_model, tmp_path)
    # A file, a new file, that file once it has grown, and the same again.
    files = table[:50], table[50:90], table[50:], table[50:]
    found = [pd.read_csv(io.StringIO(run_node(tmp_path, each).stdout)) for each in files]
    assert found.pop().empty
    assert_same(pd.concat(found), expected, np.float64)

    saved, later = (tmp_path / "state.json").read_bytes(), OnlineEMLR(messy_model, forgetting=0.98)
    later.learn_many(table.drop(columns="power"), table.power)
    for learning, message in ((True, "state of another model"), (False, "has no state")):
        onnx.save(to_onnx(later, learning=learning), tmp_path / "model.onnx")
        failed = run_node(tmp_path, table)
        assert (failed.returncode, failed.stdout) == (1, "")
        assert message in failed.stderr
    assert (tmp_path / "state.json").read_bytes() == saved


def test_node_learns_no_half_line_and_no_trimmed_log_twice(messy_model, tmp_path):
    require_packages("node")
    table, expected = export_learning(messy_model, tmp_path)
    run_node(tmp_path, table[:50])
    command, log = run_node(tmp_path, table[:50]).args, next(tmp_path.glob("*.csv"))
    log.write_text(table[:51].to_csv(index=False)[:-3])
    assert len(subprocess.check_output(command, cwd=tmp_path).splitlines()) == 2
    found = [run_node(tmp_path, each).stdout for each in (table[:90], table[40:])]
    found = pd.concat(pd.read_csv(io.StringIO(each)) for each in found)
    np.testing.assert_allclose(found.prediction, expected["prediction"][50:], rtol=1e-6)


def test_node_takes_late_labels_for_a_lagged_model(regime_model, tmp_path):
    require_packages("node")
    model, delay = full_model(3, lags=True, categorical=0), 5
    online = OnlineEMLR(regime_model.with_model(model))
    onnx.save(to_onnx(online, learning=True, late_labels=True), tmp_path / "model.onnx")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=model.columns.inputs)
    y = pd.Series(rng.normal(size=60)).where(X.index % 3 == 0)
    rows, labels = X.assign(sample=X.index), pd.DataFrame({"sample": y.index, "y": y}).dropna()
    # Some lines of labels repeat their readings, and one belongs to no row.
    labels = labels.join(X[::2]).set_axis(labels.index + delay - 0.5)
    stray = pd.DataFrame({"sample": [999], "y": 1.0}, index=[20.2])
    log = pd.concat([rows, labels, stray]).sort_index()
    runs = [run_node(tmp_path, part, "--key", "sample") for part in (log[:31], log)]
    found = pd.concat(pd.read_csv(io.StringIO(each.stdout)) for each in runs)
    assert_same(found, pd.DataFrame(Twin(online).replay(X, y, delay)), np.float64)
    assert 'key "999"' in runs[0].stderr


def test_node_remembers_lags(tmp_path):
    require_packages("node")
    model = full_model(0, lags=True, categorical=0)
    onnx.save(to_onnx(model, coverage=0.9, status=True), tmp_path / "model.onnx")
    table = hard_table(model, 0)
    printed = [run_node(tmp_path, part).stdout for part in (table[:3], table[3:40], table[40:])]
    found = pd.concat(pd.read_csv(io.StringIO(each)) for each in printed)
    assert_agrees(model, table, dict(found.items()), 0.9)


def build_c_program(tmp_path):
    prefix = Path(os.environ.get("ONNXRUNTIME_PREFIX") or os.environ.get("CONDA_PREFIX", "/usr"))
    header = next(prefix.glob("include/onnxruntime/**/onnxruntime_c_api.h"), None)
    if header is None or not shutil.which("cc"):
        pytest.skip(
            "Install a C compiler and conda-forge's onnxruntime-cpp, and set ONNXRUNTIME_PREFIX."
        )
    library = prefix / "lib"
    flags = ["-Wall", "-Werror", f"-I{header.parent}", f"-L{library}", f"-Wl,-rpath,{library}"]
    subprocess.check_call(
        ["cc", EXPORT / "c/score.c", *flags, "-lonnxruntime", "-o", tmp_path / "score"]
    )


@pytest.mark.parametrize("name", ["messy_model", "regime_model", "learning", "late_labels"])
def test_c(name, request, tmp_path):
    build_c_program(tmp_path)
    if name in ("learning", "late_labels"):
        model = request.getfixturevalue("messy_model")
        table, expected = export_learning(model, tmp_path, late_labels=name == "late_labels")
        table = table.astype({"bypass": int})
    else:
        table, expected = export(request.getfixturevalue(name), np.float64, tmp_path)
    rows = table.to_csv(sep="\t", index=False, header=False).encode()
    printed = subprocess.check_output([tmp_path / "score", tmp_path / "model.onnx"], input=rows)
    assert_same(pd.read_csv(io.BytesIO(printed)), expected, np.float64)


def fill_in_page(path, table, target):
    """What the browser page shows for each row."""
    handler = partial(SimpleHTTPRequestHandler, directory=EXPORT / "browser")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, open_page() as page:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.set_input_files("#model", path)
        page.wait_for_selector(f"text={target} =")
        shown = page.evaluate(
            """async (rows) => {
                const form = document.forms[0], shown = [];
                for (const row of rows) {
                    row.forEach((cell, at) => (form.elements[at].value = cell));
                    await form.oninput();
                    shown.push(document.getElementById("result").textContent);
                }
                return shown;
            }""",
            table.astype(object).fillna("").astype(str).to_numpy().tolist(),
        )
        server.shutdown()
    return pd.Series(shown).str.extract(r"= (?P<prediction>\S+) \(leaf (?P<leaf>\d+)").astype(float)


@pytest.mark.parametrize(("dtype", "learning"), [(np.float32, False), (np.float64, True)])
def test_browser(messy_model, dtype, learning, tmp_path):
    require_packages("browser")
    table, expected = export(messy_model, dtype, tmp_path)
    if learning:
        proto = to_onnx(OnlineEMLR(messy_model), learning=True, late_labels=True, status=True)
        onnx.save(proto, tmp_path / "model.onnx")
    table = table[~np.isinf(table.select_dtypes("number")).any(axis=1)]  # a form cannot hold them
    found = fill_in_page(tmp_path / "model.onnx", table, "power")
    assert_same(found, expected.loc[table.index], dtype)
