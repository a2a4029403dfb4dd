import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR, load
from emlr_kit.export import checking


def table_of(result):
    return pd.read_csv(io.BytesIO(result.stdout_bytes), engine="pyarrow")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "emlr_kit", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in run.stdout
    assert not re.search(r"\| +(numpy|numba|pandas|sklearn|river|onnx)$", run.stderr, re.MULTILINE)


def test_demo(emlr):
    printed = emlr("demo", "--save", "out").stdout
    frozen, updated = map(float, re.search(r"overall +(\S+) +(\S+)", printed).groups())
    assert "simulated" in printed
    assert "onnxruntime agrees" in printed
    assert updated < frozen / 3
    assert "already there" in emlr("demo", "--save", "out", code=1).stderr


def test_predict_matches_python_and_keeps_text_as_text(emlr, plant):
    notes = ["=1+1", "-5.5", "@x", "a,\nb", "-cmd"] * 80
    plant.assign(leaf=notes).to_csv("notes.csv", index=False)
    arguments = "predict", "model.emlr", "notes.csv", "--keep", "leaf", "--interval", "0.8"
    found, model = table_of(emlr(*arguments)), load("model.emlr")
    assert found.prediction.tolist() == model.predict(plant).tolist()
    assert found.leaf.tolist() == model.apply(plant).tolist()
    assert np.array_equal(found[["lower", "upper"]], model.predict_interval(plant, 0.8))
    assert found.input_leaf[:5].tolist() == ["'=1+1", "-5.5", "'@x", "a,\nb", "'-cmd"]
    assert emlr(*arguments, "-o", "out.csv").stdout == ""
    assert Path("out.csv").read_text() == emlr(*arguments).stdout


def test_names_cannot_steer_the_terminal(emlr):
    Path("a.csv").write_text("x\x1b]0;t,y\n1,2\n2,4\n3,6\n")
    said = (
        emlr("fit", "a.csv", "--target", "y", "--classic", "10", "-o", "a").stderr
        + emlr("show", "a").stdout
    )
    assert "\x1b" not in said
    assert "2 * x\\x1b]0;t" in said


@pytest.mark.parametrize("delay", [1, 24])
def test_stream_matches_python(emlr, plant, delay):
    plant.loc[::3, "power"] = np.nan
    plant.to_csv("gaps.csv", index=False)
    found = table_of(
        emlr(
            "stream",
            "model.emlr",
            "gaps.csv",
            "--delay",
            delay,
            "--checkpoint",
            "c",
            "--onnx",
            "o",
            "--interval",
            "0.9",
        )
    )
    online, rows, expected = OnlineEMLR(load("model.emlr")), plant.to_dict("records"), []
    for i in range(400 + delay):
        if i >= delay:
            online.learn_one(rows[i - delay], rows[i - delay]["power"])
        if i < 400:
            expected.append(online.predict_one(rows[i]))
    assert found.prediction.tolist() == expected
    assert found.leaf.tolist() == online.model.apply(plant).tolist()
    assert load("c").snapshot().leaves() == online.snapshot().leaves()
    checking.check_export(online.snapshot().model_, checking.onnx.load("o"))
    assert "266 rows seen, 134 without a label" in emlr("show", "c").stdout


def test_export_is_checked_before_it_is_written(emlr, plant, monkeypatch):
    assert (
        "agrees" in emlr("export", "model.emlr", "-o", "m.onnx", "--float32", "--portable").stderr
    )
    before = Path("m.onnx").read_bytes()
    monkeypatch.setattr("emlr_kit.export.routing.round_down", lambda values, dtype: values + 1)
    assert "another leaf" in emlr("export", "model.emlr", "-o", "m.onnx", code=1).stderr
    assert Path("m.onnx").read_bytes() == before


def test_report(emlr, plant):
    assert "400 rows" in emlr("report", "model.emlr", "clean.csv", "-o", "page.html").stderr
    assert "400 rows of data" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit clean.csv --target power -o clean.csv", "would be overwritten"),
        ("fit clean.csv --target power -o nowhere/m", "no folder"),
        ("fit clean.csv --target power --ignore tmp -o m", "'temp'"),
        ("show clean.csv", "not an emlr_kit model"),
        ("predict model.emlr short.csv", "'temp'"),
        ("stream model.emlr short.csv", "'temp'"),
        ("predict model.emlr clean.csv --keep tim", "'time'"),
        ("stream model.emlr clean.csv --checkpoint short.csv", "not an emlr_kit model"),
        ("stream model.emlr clean.csv --checkpoint model.emlr", "no checkpoint of"),
        ("export model.emlr -o model.emlr", "would be overwritten"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(emlr, plant, arguments, message):
    plant.drop(columns="temp").to_csv("short.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = emlr(*arguments.split(), code=1)
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
