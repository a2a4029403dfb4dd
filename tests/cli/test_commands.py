import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR, load
from emlr_kit.cli import main
from emlr_kit.export import ExportedGraph


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    parameters = [each for command in main.commands.values() for each in command.params]
    options = {name for each in parameters for name in (*each.opts, *each.secondary_opts)}
    assert {*main.commands, *(name for name in options if name.startswith("-"))} <= named


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "emlr_kit", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in run.stdout
    assert not re.search(r"\| +(numpy|numba|pandas|sklearn|river|onnx)$", run.stderr, re.MULTILINE)


def test_predict_imports_nothing_that_fits_learns_or_exports(plant):
    command = [sys.executable, "-X", "importtime", "-m", "emlr_kit", "predict", "model.emlr", "-"]
    data = Path("clean.csv").read_bytes()
    run = subprocess.run(command, input=data, capture_output=True, check=True)
    assert run.stdout.count(b"\n") == 401
    assert not re.search(rb"\| +(sklearn|river|onnx|onnxruntime)$", run.stderr, re.MULTILINE)


def test_standard_input_is_not_overwritten(plant):
    command = [sys.executable, "-m", "emlr_kit", "predict", "model.emlr", "-", "-o", "clean.csv"]
    with Path("clean.csv").open() as file:
        run = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert "would be overwritten" in run.stderr
    assert len(pd.read_csv("clean.csv").columns) == len(plant.columns)


def test_show_writes_utf8_and_the_fingerprint(emlr):
    Path("a.csv").write_text("ΔT,y\n1,2\n2,4\n3,6\n", "utf-8")
    emlr("fit", "a.csv", "--target", "y", "--classic", "10", "-o", "a")
    command = [sys.executable, "-m", "emlr_kit", "show", "a"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "2 * ΔT".encode() in shown
    assert f"Fingerprint: {load('a').model_.fingerprint}".encode() in shown


def test_predict_counts_and_names_flagged_rows(emlr, csv_of, plant):
    plant.loc[1, "fuel"], plant.loc[2, "pressure"] = "wood", 1e9
    plant.to_csv("a.csv", index=False)
    expected = load("model.emlr").status(plant)
    assert csv_of("predict", "model.emlr", "a.csv", "--status").status.tolist() == expected.tolist()
    said = emlr("predict", "model.emlr", "a.csv").stderr
    assert f"{(expected != 'ok').sum()} flagged" in said
    assert "1 unseen category" in said


def test_copies_of_a_stream_have_its_lasting_equations(emlr, csv_of, plant):
    plant.assign(power=plant.power + 3 * np.sin(plant.index / 9)).to_csv("a.csv", index=False)
    emlr("stream", "model.emlr", "a.csv", "--checkpoint", "c")
    lasting, latest = (load("c").snapshot(long_term=each).model_ for each in (True, False))
    assert lasting.fingerprint != latest.fingerprint
    for options, model in ([], lasting), (["--long-term"], lasting), (["--next-row"], latest):
        assert model.fingerprint in emlr("show", "c", *options).stdout
        assert model.fingerprint in emlr("export", "c", "-o", "c.sql", *options).stderr
        emlr("stream", "c", "a.csv", "--onnx", "o", *options)
        assert ExportedGraph("o").fingerprint == model.fingerprint
        found = csv_of("predict", "c", "a.csv", *options).prediction
        assert found.tolist() == model.predict(model.columns.encode(plant)).tolist()


@pytest.mark.parametrize(
    ("suffix", "mark"),
    [(".c", b"emlr_predict"), (".sql", b"inputs"), (".xlsx", b"PK"), (".bin", b"emlr_kit")],
)
def test_export_goes_by_the_suffix(emlr, plant, suffix, mark):
    emlr("export", "model.emlr", "-o", f"m{suffix}", "--status", "--interval", "0.9")
    assert mark in Path(f"m{suffix}").read_bytes()


def test_a_learning_graph_scores_as_the_stream_does(emlr, csv_of, plant):
    assert "agrees" in emlr("export", "model.emlr", "-o", "m.onnx", "--learning").stderr
    emlr("export", "model.emlr", "-o", "m.onnx", "--learning", "--forgetting", "0.99")
    plant.assign(power=(labels := plant.power + 1)).to_csv("a.csv", index=False)
    streamed = csv_of("stream", "model.emlr", "a.csv", "--forgetting", "0.99").prediction
    assert csv_of("score", "m.onnx", "a.csv").mae[0] == pytest.approx(
        (streamed - labels).abs().mean(), 1e-4
    )


def test_demo(emlr):
    printed = emlr("demo", "--save", "out").stdout
    frozen, updated = map(float, re.search(r"overall +(\S+) +(\S+)", printed).groups())
    assert "simulated" in printed
    assert "onnxruntime agrees" in printed
    assert updated < frozen / 3
    assert "already there" in emlr("demo", "--save", "out", code=1).stderr


def test_predict_matches_python_and_keeps_text_as_text(emlr, csv_of, plant):
    notes = ["=1+1", "-5.5", "@x", "a,\nb", "-cmd"] * 80
    plant.assign(leaf=notes).to_csv("notes.csv", index=False)
    arguments = "predict", "model.emlr", "notes.csv", "--keep", "leaf", "--interval", "0.8"
    found, model = csv_of(*arguments), load("model.emlr")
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
def test_stream_matches_python(emlr, csv_of, plant, delay):
    plant.loc[::3, "power"] = np.nan
    plant.to_csv("gaps.csv", index=False)
    found = csv_of(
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
    online, rows, expected = OnlineEMLR(load("model.emlr")), plant.to_dict("records"), []
    for i in range(400 + delay):
        if i >= delay:
            online.learn_one(rows[i - delay], rows[i - delay]["power"])
        if i < 400:
            expected.append(online.predict_one(rows[i]))
    assert found.prediction.tolist() == expected
    assert found.leaf.tolist() == online.model.apply(plant).tolist()
    assert load("c").snapshot().leaves() == online.snapshot().leaves()
    assert ExportedGraph("o").run(plant)["prediction"] == pytest.approx(
        online.snapshot().predict(plant)
    )
    assert "has seen 400 rows and 266 labels" in emlr("show", "c").stdout


def test_export_is_checked_before_it_is_written(emlr, plant, monkeypatch):
    assert (
        "agrees" in emlr("export", "model.emlr", "-o", "m.onnx", "--float32", "--portable").stderr
    )
    before = Path("m.onnx").read_bytes()
    monkeypatch.setattr("emlr_kit.export.onnx.routing.round_down", lambda values, dtype: values + 1)
    assert "in onnxruntime, but" in emlr("export", "model.emlr", "-o", "m.onnx", code=1).stderr
    assert Path("m.onnx").read_bytes() == before


def test_report(emlr, plant):
    assert "400 rows" in emlr("report", "model.emlr", "clean.csv", "-o", "page.html").stderr
    assert "400 rows of data" in Path("page.html").read_text("utf-8")
    plant.rename(columns={"power": "powr"}).to_csv("a.csv", index=False)
    assert (
        "nearest name is 'powr'" in emlr("report", "model.emlr", "a.csv", "-o", "page.html").stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit clean.csv --target power -o clean.csv", "would be overwritten"),
        ("fit clean.csv --target power -o nowhere/m", "no folder"),
        ("fit clean.csv --target power --ignore tmp -o m", "'temp'"),
        ("fit clean.csv --target power --sign tmp=+ -o m", "'temp'"),
        ("score model.emlr clean.csv --by fule", "'fuel'"),
        ("score model.emlr clean.csv --target powr", "'power'"),
        ("score short.csv clean.csv", "short.csv"),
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
