"""From a plant's raw files to a model, which then reads more of them with no options repeated."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, load, read_table
from emlr_kit.core.tables import TABLE_RECIPE
from tests.seeds import seeds


def logged(start, rows=300, seed=0):
    random = np.random.default_rng(seed)
    flow, temp = random.uniform(20, 100, (2, rows)).round(2)
    time = pd.date_range(start, periods=rows, freq="5min")
    return pd.DataFrame({"time": time, "flow": flow, "temp": temp, "y": 2 * flow - temp})


def as_long(table, path):
    lines = table.melt("time", var_name="Tagname", value_name="Value").dropna()
    lines.sort_values("time", kind="stable")[["Tagname", "time", "Value"]].to_csv(path, index=False)
    return path


def fit(emlr, *arguments):
    return emlr("fit", *arguments, "--calendar", "none", "-o", "m.emlr").stderr


def test_a_target_that_names_a_tag_is_enough(emlr, csv_of):
    said = fit(emlr, as_long(logged("2024-01-01"), "old.csv"), "--target", "y")
    assert "900 readings" in said
    assert "a row every 5min" in said
    new = logged("2024-02-01", seed=1)
    as_long(new, "new.csv")
    for command in "predict", "stream":
        predicted = csv_of(command, "m.emlr", "new.csv")
        np.testing.assert_allclose(predicted.prediction, new.y, atol=2)
        assert predicted.time.tolist() == new.time.tolist()
    new.to_csv("wide.csv", index=False)
    emlr("export", "m.emlr", "-o", "m.onnx")
    for model, data in ("m.emlr", "new.csv"), ("m.onnx", "new.csv"), ("m.emlr", "wide.csv"):
        scores = csv_of("score", model, data, "--since", "2024-02-01 01:00")
        assert (scores.rows[0], scores.mae[0] < 0.1) == (288, True)


def test_the_step_and_the_holds_are_remembered(emlr, csv_of):
    fit(emlr, as_long(logged("2024-01-01"), "old.csv"), "--target", "y", "--every", "10min")
    new = logged("2024-02-01", rows=41)
    new.loc[1:, "flow"] = np.nan  # alone, one reading would be taken for a setting
    predicted = csv_of("predict", "m.emlr", as_long(new, "new.csv"), "--status")
    assert len(predicted) == 21
    assert (predicted.status == "missing input").tolist() == [False] * 6 + [True] * 15


def test_a_model_from_python_reads_a_long_file_at_its_own_step(emlr, csv_of):
    table = read_table(as_long(logged("2024-01-01"), "old.csv"), tags="Tagname", every="15min")
    EMLRRegressor(calendar=None).fit(table.drop(columns="y"), table.y).save("m.emlr")
    assert csv_of("score", "m.emlr", "old.csv").rows[0] == 100


def test_a_laboratorys_tag_is_not_held(emlr, csv_of):
    table = logged("2024-01-01", rows=600)
    results = table[["time", "y"]][::12].assign(time=lambda t: t.time + pd.Timedelta("2min"))
    as_long(pd.concat([table.drop(columns="y"), results]), "all.csv")
    assert "on the rows of their times: 50." in fit(emlr, "all.csv", "--target", "y")
    scores = csv_of("score", "m.emlr", "all.csv")
    assert (scores.rows[0], scores.mae[0] < 0.1) == (50, True)


def test_a_long_file_may_come_through_a_pipe(emlr, csv_of):
    fit(emlr, as_long(logged("2024-01-01"), "old.csv"), "--target", "y")
    new = logged("2024-02-01", rows=4, seed=1)
    lines = Path(as_long(new, "new.csv")).read_text("utf-8").splitlines(keepends=True)
    command = [sys.executable, "-m", "emlr_kit", "stream", "m.emlr", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as service:
        service.stdin.write("".join(lines[:5]))  # the first row, and one reading of the second
        service.stdin.flush()
        early = [service.stdout.readline() for _ in range(2)]
        rest, said = service.communicate("not a reading\n" + "".join(lines[5:]))
    written = [line.split(",") for line in [early[1], *rest.splitlines()]]
    np.testing.assert_allclose([float(cells[0]) for cells in written], new.y, atol=2)
    assert "Skipped line 6" in said


def test_labels_are_remembered_and_other_results_are_no_inputs(emlr, csv_of):
    for name, seed in ("old", 0), ("new", 1):
        table = logged("2024-01-01", seed=seed)
        table.drop(columns="y").to_csv(f"{name}.csv", index=False)
        lab = pd.DataFrame({"Sampled": table.time + pd.Timedelta("4min"), "y": table.y})[::5]
        lab.assign(twin=2 * lab.y).to_excel(f"{name}.xlsx", index=False)
    said = fit(emlr, "old.csv", "--labels", "old.xlsx", "--target", "y")
    assert "file of labels: twin" in said
    assert set(load("m.emlr").model_.columns.required) == {"flow", "temp"}
    scored = emlr("score", "m.emlr", "new.xlsx", "new.csv")
    assert "Scored 60 rows; 240 had no label" in scored.stderr
    assert len(csv_of("predict", "m.emlr", "new.csv")) == 300
    assert "60 had a label" in emlr("stream", "m.emlr", "new.csv", "new.xlsx").stderr
    refused = emlr("predict", "m.emlr", "new.csv", "new.xlsx", "-o", "new.xlsx", code=1)
    assert "would be overwritten" in refused.stderr


@pytest.mark.parametrize("header", [False, ["time", "Value"]])
def test_columns_take_their_files_names_and_later_files_are_matched(emlr, csv_of, header):
    table = logged("2024-01-01")
    for name in "flow", "temp", "y":
        for path in f"{name}.csv", f"march {name}.csv":
            table[["time", name]].to_csv(path, index=False, header=header)
    fit(emlr, "flow.csv", "y.csv", "temp.csv", "--target", "y")
    assert csv_of("score", "m.emlr", "march y.csv", "march temp.csv", "march flow.csv").mae[0] < 0.1
    predicted = csv_of("predict", "m.emlr", "march temp.csv", "march flow.csv")
    np.testing.assert_allclose(predicted.prediction, table.y, atol=0.1)


def test_excluded_rows_are_not_fitted_or_scored_but_feed_the_lags(emlr, csv_of):
    table = logged("2024-01-01")
    table["mode"] = np.where(table.index % 3, "run", "wash")
    table["y"] = (2 * table.flow.shift(1, fill_value=table.flow[0])).mask(
        table["mode"] == "wash", 7
    )
    table.to_csv("a.csv", index=False)
    options = "--target", "y", "--lags", "flow=1", "--ignore", "mode"
    said = fit(emlr, "a.csv", *options, "--exclude", "mode == 'wash'")
    assert "Left out 100 labels where mode == 'wash'" in said
    emlr("export", "m.emlr", "-o", "m.onnx")
    for model in "m.emlr", "m.onnx":
        scores = csv_of("score", model, "a.csv")
        assert (scores.rows[0], scores.mae[0] < 0.1) == (200, True)
    assert csv_of("score", "m.emlr", "a.csv", "--exclude", "").rows[0] == 300
    assert "300 rows; 200 had a label" in emlr("stream", "m.emlr", "a.csv").stderr
    table.drop(columns="mode").to_csv("b.csv", index=False)
    assert len(csv_of("predict", "m.emlr", "b.csv")) == 300
    assert "no column 'mode' for --exclude" in emlr("score", "m.emlr", "b.csv", code=1).stderr
    for condition, why in ("flow > 0", "leaves no row"), ("flow + 1 > 0", "no column 'flow + 1'"):
        refused = emlr("fit", "a.csv", *options, "--exclude", condition, "-o", "x.emlr", code=1)
        assert why in refused.stderr


def test_a_cumulative_meter_is_noticed_and_turned_into_use(emlr, csv_of):
    table = logged("2024-01-01").drop(columns="y")
    table.assign(kwh=(3 * table.flow).cumsum()).to_csv("a.csv", index=False)
    assert "add --cumulative 'kwh'" in fit(emlr, "a.csv", "--target", "kwh")
    assert "--cumulative" not in fit(emlr, "a.csv", "--target", "flow")
    assert "--cumulative" not in fit(emlr, "a.csv", "--target", "kwh", "--cumulative", "kwh")
    scores = csv_of("score", "m.emlr", "a.csv", "--since", "2024-01-01 01:00")
    assert (scores.rows[0], scores.mae[0] < 0.1) == (288, True)


@pytest.mark.parametrize("damage", [{"step": "1min"}, {"holds": {"flow": None}}, ["tags"]])
def test_a_damaged_recipe_is_refused(emlr, plant, damage):
    model = load("model.emlr")
    model.notes_[TABLE_RECIPE] = damage
    model.save("model.emlr")
    assert "is damaged" in emlr("predict", "model.emlr", "clean.csv", code=1).stderr


def test_a_target_far_down_a_file_with_any_header(emlr, monkeypatch):
    monkeypatch.setattr("emlr_kit.tables.sources.BLOCK_BYTES", 4_000)
    monkeypatch.setattr("emlr_kit.tables.assembly.long._LARGE", 100)
    logged("2024-01-01").melt("time", var_name="Messstelle", value_name="Ist").to_csv(
        "a.csv", index=False
    )
    assert "of the tags in 'Messstelle'" in fit(emlr, "a.csv", "--target", "y")


def test_a_late_label_of_an_excluded_row_is_not_learned(emlr):
    table = logged("2024-01-01")
    table.to_csv("a.csv", index=False)
    fit(emlr, "a.csv", "--target", "y", "--exclude", "flow < 50")
    late = table[["time", "y"]].assign(time=table.time + pd.Timedelta("7s"))
    pd.concat([table.drop(columns="y"), late]).to_csv("b.csv", index=False)
    assert f"Left out {(table.flow < 50).sum()} labels" in emlr("stream", "m.emlr", "b.csv").stderr


def test_a_stream_resumes_on_a_long_file_that_has_grown(emlr, csv_of):
    table = logged("2024-01-01")
    fit(emlr, as_long(table, "all.csv"), "--target", "y")
    lines = Path("all.csv").read_text("utf-8").splitlines(keepends=True)
    Path("log.csv").write_text("".join(lines[:301]), "utf-8")
    first = csv_of("stream", "m.emlr", "log.csv", "--checkpoint", "live.emlr")
    Path("log.csv").write_text("".join(lines), "utf-8")
    second = csv_of("stream", "m.emlr", "log.csv", "--checkpoint", "live.emlr")
    assert [*first.time, *second.time] == table.time.tolist()


def test_a_slow_meter_sets_the_step_and_a_shorter_one_is_refused(emlr):
    times = pd.date_range("2024-01-01", periods=240, freq="5min")
    use = np.random.default_rng(0).uniform(1, 9, 240)
    steam = pd.DataFrame({"Tagname": "steam", "Time": times, "Value": use})
    meter = steam.assign(Tagname="kwh", Value=use.cumsum())[::2]
    pd.concat([steam, meter]).to_csv("export.csv", index=False)
    for target in "steam", "kwh":
        fit = "fit", "export.csv", "--target", target, "--cumulative", "kwh", "-o", "model"
        assert "Made a row every 10min" in emlr(*fit).stderr
        assert "Make a row every 10min with --every" in emlr(*fit, "--every", "5min", code=1).stderr


def test_a_meters_use_is_not_compared_with_that_over_another_step(emlr, csv_of):
    table = logged("2024-01-01", rows=600).drop(columns="y")
    table = table.assign(flow=table.flow[:200].repeat(3).to_numpy())
    table.assign(kwh=table.flow.cumsum()).to_csv("fine.csv", index=False)
    pd.read_csv("fine.csv")[2::3].to_csv("coarse.csv", index=False)
    fit(emlr, "coarse.csv", "--target", "kwh", "--cumulative", "kwh")
    assert "Give it a row every 15min" in emlr("score", "m.emlr", "fine.csv", code=1).stderr
    assert csv_of("score", "m.emlr", "fine.csv", "--every", "15min").rows[0] == 199


@seeds(2)
@pytest.mark.parametrize("kind", ["at random", "repeated", "every other row", "blank cells"])
def test_no_label_is_made_up_by_holding_a_target_that_is_seldom_read(emlr, csv_of, seed, kind):
    table = logged("2024-01-01", rows=600, seed=seed)
    rows = {
        "at random": np.random.default_rng(seed).choice(600, 45, replace=False),
        "repeated": np.r_[0:600:16, 1:600:48],
        "every other row": np.r_[0:600:2],
        "blank cells": np.flatnonzero(np.arange(600) % 4),
    }[kind]
    table["y"] = table.y[rows]
    if kind == "blank cells":
        table.to_csv("a.csv", index=False)
    else:
        as_long(table, "a.csv")
    fit(emlr, "a.csv", "--target", "y", "--every", "5min")
    scores = csv_of("score", "m.emlr", "a.csv")
    assert (scores.rows[0], scores.mae[0] < 0.1) == (len(rows), True)


def test_a_target_that_changes_with_its_inputs_holds_as_they_do(emlr, csv_of):
    table = logged("2024-01-01 00:00:20", rows=100)
    fit(emlr, as_long(table, "a.csv"), "--target", "y", "--every", "1min")
    assert csv_of("score", "m.emlr", "a.csv").mae[0] < 0.1


def test_the_laboratory_gives_the_target_and_the_process_its_inputs(emlr, csv_of):
    table = logged("2024-01-01")
    table.assign(y=0.5).to_csv("a.csv", index=False)
    lab = table.assign(temp=20.5, time=table.time + pd.Timedelta("3h"), Sampled=table.time)
    lab[["time", "Sampled", "temp", "y"]][::5].to_excel("lab.xlsx", index=False)
    files = "a.csv", "--labels", "lab.xlsx"
    assert "'y' is taken from lab.xlsx, not from a.csv" in fit(emlr, *files, "--target", "y")
    scores = csv_of("score", "m.emlr", *files)
    assert (scores.rows[0], scores.mae[0] < 0.1) == (60, True)


def test_what_the_fit_was_told_about_its_files_is_remembered(emlr, csv_of):
    table = logged("2024-01-01")
    long = table.drop(columns="y").rename(columns={"flow": "расход"}).melt("time")
    long = long.assign(Status=np.where(long.index % 2, "Good", "Substituted"))
    long.to_csv("a.csv", index=False, encoding="cp1251")
    lab = pd.DataFrame({"Due": table.time + pd.Timedelta("1h"), "Drawn": table.time, "y": table.y})
    with pd.ExcelWriter("lab.xlsx") as book:
        lab.assign(y=1.5).to_excel(book, sheet_name="plan", index=False)
        lab.to_excel(book, sheet_name="results", index=False)
    options = "--encoding", "cp1251", "--ignore", "Status", "--time", "Drawn", "--sheet", "results"
    fit(emlr, "a.csv", "--labels", "lab.xlsx", "--target", "y", *options)
    long.to_csv("unicode.csv", index=False)
    for data in "a.csv", "unicode.csv":
        scores = csv_of("score", "m.emlr", data, "--labels", "lab.xlsx")
        assert (scores.rows[0], scores.mae[0] < 0.1) == (300, True)


def test_a_remembered_decimal_mark_settles_only_what_is_in_doubt(emlr, csv_of):
    logged("2024-01-01").to_csv("a.csv", index=False, sep=";", decimal=",")
    fit(emlr, "a.csv", "--target", "y", "--decimal", ",")
    for text in "flow;temp\n50,125;30\n", "flow,temp\n50.125,30\n":
        Path("b.csv").write_text(text, "utf-8")
        assert csv_of("predict", "m.emlr", "b.csv").prediction[0] == pytest.approx(70.25, abs=0.1)
