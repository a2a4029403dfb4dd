"""`emlr stream` beside a laboratory: late lines, restarts, the ramp and the status."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, load
from emlr_kit.export import ExportedGraph
from tests.stream.plants import slow_plant

SECOND = pd.Timedelta("1s")
INPUTS = ["load", "air", "feed"]


@pytest.fixture(scope="module")
def history_and_log():
    X, y = slow_plant(2000, 0)
    table = X.round(3).assign(
        time=pd.date_range("2024-03-01", periods=len(X), freq="min"), purity=y.round(3)
    )
    model = EMLRRegressor(calendar=None).fit(
        table[:1400].drop(columns="purity"), table.purity[:1400]
    )
    log = table[1400:].reset_index(drop=True)
    return model, log.assign(purity=(log.purity + 2).where(log.index % 20 == 3))


@pytest.fixture
def log(emlr, history_and_log):
    """Ten hours of rows, with 30 labels, that follow those of model.emlr."""
    model, log = history_and_log
    model.save("model.emlr")
    return log.copy()


@pytest.fixture
def run(csv_of):
    def run(table, *options, checkpoint="c"):
        table.to_csv("log.csv", index=False)
        return csv_of("stream", "model.emlr", "log.csv", "--checkpoint", checkpoint, *options)

    return run


def with_late_lines(log, rows_late, seconds_off):
    labels = log[["time", "purity"]].dropna()
    labels = labels.assign(time=labels.time + seconds_off * SECOND)
    lines = [log.drop(columns="purity"), labels.set_axis(labels.index + rows_late - 0.5)]
    return pd.concat(lines).sort_index()


def learned(checkpoint="c"):
    return load(checkpoint).health().rows_seen


@pytest.mark.parametrize("key", [[], ["--key", "time"]])
@pytest.mark.parametrize("seconds_off", [0, 17, -17])
def test_a_late_line_writes_nothing_and_goes_to_the_nearest_row(run, log, key, seconds_off):
    found = run(with_late_lines(log, 30, seconds_off), *key)
    expected = OnlineEMLR(load("model.emlr")).replay(log, log.purity, delay=30)
    np.testing.assert_allclose(found.prediction, expected.prediction)
    assert (learned(), load("c").health().unplaced_labels) == (30, 0)


def test_a_key_that_is_a_time_does_the_same_for_an_undated_model(run, log):
    EMLRRegressor().fit(log[INPUTS], log.purity.ffill().bfill()).save("model.emlr")
    lines = with_late_lines(log, 30, 17)
    found = pd.concat([run(part, "--key", "time") for part in (lines[:300], lines[100:])])
    assert (len(found), learned()) == (len(log), 30)


@pytest.mark.parametrize("cut", [None, 5, 6])
def test_a_label_that_is_nearer_to_the_next_row_waits_for_it(run, log, cut):
    lines = with_late_lines(log, 0, -17)
    for part in (lines[: cut and cut - 1], lines[1:]):
        run(part)
    online = OnlineEMLR(load("model.emlr"))
    online.replay(log, log.purity)
    assert learned() == 30
    assert load("c").snapshot().predict(log) == pytest.approx(online.snapshot().predict(log))


def test_labels_with_no_row_are_counted_and_not_learned(emlr, log):
    late = pd.DataFrame({"time": log.time[[3, 5, 5]] + 9 * SECOND, "purity": 41.0})
    stray = pd.DataFrame({"time": [log.time[0] - 3600 * SECOND], "purity": 41.0})
    pd.concat([log[:50], late, stray]).to_csv("log.csv", index=False)
    result = emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c")
    assert "Skipped 3 labels for which no row was waiting" in result.stderr
    assert (len(result.stdout.splitlines()), learned()) == (51, 4)


def test_a_row_whose_inputs_are_all_lost_is_still_answered(run, log):
    log.loc[[23, 24], INPUTS] = np.nan
    assert run(log, "--status").status[22:25].tolist() == ["ok", *["missing input"] * 2]


@pytest.mark.parametrize("options", [[], ["--key", "time"], ["--delay", "1h"]])
def test_labels_that_a_new_export_fills_in_are_learned_once(run, log, options):
    blank = (log.index > 250) | (log.index == 43)  # the last few, and one that was held up
    first = run(log[:300].assign(purity=log.purity.mask(blank)), *options)
    assert learned() == 12
    second = run(log[:400], *options)
    assert (len(first), len(second), learned()) == (300, 100, 20)
    assert (len(run(log[:400], *options)), learned()) == (0, 20)


@pytest.mark.parametrize("lines", ["rows", "late lines"])
def test_a_window_that_moves_on_is_learned_once(run, log, lines):
    table = log if lines == "rows" else with_late_lines(log, 30, 17)
    whole = run(table, checkpoint="whole")
    # Each export rounds anew, so that no line is as it was.
    parts = [table[at : at + 250].assign(note=at) for at in range(0, len(table), 130)]
    found = pd.concat(map(run, parts))
    np.testing.assert_allclose(found.prediction, whole.prediction)
    assert learned() == 30


def test_a_label_that_is_held_back_at_a_stop_is_not_learned_twice(run, log, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OnlineEMLR, "learn_waiting", lambda self: None)
        run(log[:300], "--delay", 100)
    assert learned() == 10
    run(log[50:], "--delay", 100)
    assert learned() == 30


@pytest.mark.parametrize("wild", [280, 299])
@pytest.mark.parametrize("start", [200, 300])
def test_one_time_far_in_the_future_does_not_hide_the_new_rows(run, log, wild, start):
    log.loc[wild, "time"] += pd.Timedelta("3650D")
    assert [len(run(part)) for part in (log[:300], log[start:])] == [300, 300]
    assert learned() == 30


@pytest.mark.parametrize("after_gap", [1, 2, 60])
def test_rows_after_a_long_gap_are_not_taken_again(run, log, after_gap):
    log.loc[300 - after_gap :, "time"] += pd.Timedelta("30D")
    assert [len(run(part)) for part in (log[:300], log[200:])] == [300, 300]


def test_exports_that_overlap_within_one_run_are_learned_once(emlr, log):
    pd.concat([log[:300], log[200:], log[583:584]]).to_csv("log.csv", index=False)
    said = emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c").stderr
    assert learned() == 30
    assert "Skipped 6 labels that had come before" in said


def test_a_label_that_came_on_a_late_line_is_not_reported_as_lost(emlr, run, log):
    run(with_late_lines(log[:300], 30, 17))
    log.to_csv("log.csv", index=False)
    assert "no row was" not in emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c").stderr
    assert learned() == 30


def test_the_graph_has_the_status_and_draws_no_warning_at_each_checkpoint(emlr, log):
    log[:20].to_csv("log.csv", index=False)
    options = "--onnx", "live.onnx", "--ramp", 5, "--status"
    assert "Warning" not in emlr("stream", "model.emlr", "log.csv", *options).stderr
    assert "status" in ExportedGraph("live.onnx").run(log)


def test_rows_that_share_a_time_are_each_taken_once(run, log):
    log = log.assign(time=log.time.dt.floor("5min"), purity=log.purity.ffill().bfill())
    EMLRRegressor(calendar=None).fit(log.drop(columns="purity"), log.purity).save("model.emlr")
    assert [len(run(part)) for part in (log[:102], log[50:104], log[70:200])] == [102, 2, 96]
    assert learned() == 200


def test_the_order_of_day_and_month_is_kept_once_a_log_shows_it(emlr, run, log):
    times = pd.date_range("2024-03-01 23:00", periods=len(log), freq="5min")
    log = log.assign(time=times.strftime("%m/%d/%Y %H:%M"), purity=log.purity.ffill().bfill())
    log[:12].to_csv("one_day.csv", index=False)
    emlr("fit", "one_day.csv", "--target", "purity", "-o", "model.emlr")
    assert [len(run(part)) for part in (log[:100], log[90:200])] == [100, 100]
    log[:50].to_csv("old.csv", index=False)
    assert "ends before" in emlr("stream", "model.emlr", "old.csv", "--checkpoint", "c").stderr


def test_a_pipe_can_send_its_rows_again(run, log):
    run(log[:300])
    command = [sys.executable, "-m", "emlr_kit", "stream", "model.emlr", "-", "--checkpoint", "c"]
    piped = subprocess.run(
        command, input=log[200:400].to_csv(index=False), text=True, capture_output=True, check=True
    )
    assert "Passed over 100 rows" in piped.stderr
    assert (len(piped.stdout.splitlines()), learned()) == (101, 20)
    assert (len(run(log)), learned()) == (200, 30)


def test_the_ramp_is_saved_and_goes_on_after_a_restart(run, log):
    expected = OnlineEMLR(load("model.emlr"), ramp="30min").replay(log, log.purity)
    first = run(log[:110], "--ramp", "30min", "--interval", 0.9)
    found = pd.concat([first, run(log[100:], "--interval", 0.9)])
    for name in "prediction", "lower", "upper":
        np.testing.assert_allclose(found[name], getattr(expected, name))
    run(log, "--ramp", 5)
    assert load("c").ramp == 5


def test_the_status_and_the_interval_are_written_as_predict_writes_them(csv_of, log):
    log.loc[5, "air"], log.loc[9, "load"] = np.nan, 1000
    log.drop(columns="purity").to_csv("log.csv", index=False)
    options = "model.emlr", "log.csv", "--status", "--interval", 0.8, "--keep", "time"
    streamed, predicted = (csv_of(verb, *options)[:12] for verb in ("stream", "predict"))
    assert list(streamed) == list(predicted)
    assert streamed.status.tolist() == predicted.status.tolist()
    assert streamed.status[[5, 9]].tolist() == ["missing input", "out of range"]


def test_json_lines_bring_late_labels_too(csv_of, log):
    lines = with_late_lines(log, 30, 17).assign(time=lambda table: table.time.astype(str))
    texts = [json.dumps(line.dropna().to_dict()) + "\n" for _, line in lines.iterrows()]
    Path("log.jsonl").write_text("".join(texts))
    assert len(csv_of("stream", "model.emlr", "log.jsonl", "--checkpoint", "c")) == len(log)
    assert learned() == 30


def test_an_alarm_is_said_once_when_it_is_raised_and_once_when_it_ends(emlr, log):
    log["purity"] = load("model.emlr").predict(log) - 12 * log.index.isin(range(200, 300))
    said = []
    for rows in log[:250], log[:280], log:
        rows.to_csv("log.csv", index=False)
        result = emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c", "--every", 10)
        before_report = result.stderr.partition("Predicted")[0].splitlines()
        said.append([line for line in before_report if line.startswith("Alarm")])
    assert list(map(len, said)) == [1, 0, 1]
    start, end = log.time[[200, 299]].dt.strftime("%Y-%m-%d %H:%M")
    assert f"from {start} to {end}, the labels were 12 below" in said[2][0]
