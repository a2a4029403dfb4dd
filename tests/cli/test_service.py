"""`emlr stream` as a long-running process."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import load
from emlr_kit.cli.service.checkpoints import Schedule, claimed


def start(*arguments, **pipes):
    command = [sys.executable, "-m", "emlr_kit", "stream", "model.emlr", *map(str, arguments)]
    return subprocess.Popen(command, text=True, **pipes)


def state(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def stamp(path):
    return Path(path).exists() and Path(path).stat().st_mtime_ns


@pytest.fixture
def undated(emlr, plant):
    """With no times to go by, a service knows its place in a log by the rows' cells."""
    plant.drop(columns="time").to_csv("clean.csv", index=False)
    emlr("fit", "clean.csv", "--target", "power", "-o", "model.emlr")
    return plant.drop(columns="time")


def test_killed_at_any_moment_it_ends_with_the_same_model(emlr, plant):
    emlr("fit", "clean.csv", "--target", "power", "--lags", "temp=3,2", "-o", "model.emlr")
    rng = np.random.default_rng(0)
    log = pd.concat([plant] * 40, ignore_index=True)
    log.assign(power=log.power + rng.normal(size=len(log)).round(2)).to_csv("log.csv", index=False)
    emlr("stream", "model.emlr", "log.csv", "--delay", 7, "--checkpoint", "whole")
    arguments = "log.csv", "--delay", 7, "--checkpoint", "broken", "--every", 100
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        before = stamp("broken")
        with start(*arguments, stdout=subprocess.DEVNULL) as process:
            wait_until(lambda before=before: stamp("broken") != before)
            time.sleep(rng.uniform(0, 0.08))
            process.send_signal(number)
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert 0 < load("broken").health().rows_seen < len(log)
    assert "Resuming" in emlr("stream", "model.emlr", *arguments).stderr
    assert state("broken") == state("whole")
    assert not list(Path().glob("*.draft"))
    assert emlr("stream", "model.emlr", *arguments).stdout == "prediction,leaf\n"
    assert state("broken") == state("whole")


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_pipe_is_answered_row_by_row(emlr, plant, form):
    expected = emlr("stream", "model.emlr", "clean.csv").stdout.splitlines(keepends=True)
    header, *lines = Path("clean.csv").read_text().splitlines(keepends=True)
    header = "Hourly power and fuel log\n" + header
    if form == "json":
        header, lines = (
            "",
            plant.to_json(orient="records", lines=True, date_format="iso").splitlines(True),
        )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with start("-", "--checkpoint", "live", "--seconds", 0.2, **pipes) as process:
        for i, line in enumerate(lines[:5]):
            process.stdin.write((header if i == 0 else "nonsense\n") + line)
            process.stdin.flush()
            assert i or process.stdout.readline() == expected[0]
            assert process.stdout.readline() == expected[i + 1]
        wait_until(lambda: stamp("live") and load("live").health().rows_seen == 5)  # while idle
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert "Skipped 4 malformed lines" in process.stderr.read()


def test_malformed_lines_are_reported_and_skipped(emlr, plant):
    header, *lines = Path("clean.csv").read_bytes().splitlines(keepends=True)
    bad = [
        b"1,2\n",
        b'x,"open,gas,1,True,2\n',
        b"x,12 kg,gas,1,True,2\n",
        b"\xff\xfe\n",
        b"9" * 2_000_000 + b"\n",
    ]
    Path("bad.csv").write_bytes(b"".join([header, *lines[:10], *bad, *lines[10:]]))
    result = emlr("stream", "model.emlr", "bad.csv")
    assert result.stdout == emlr("stream", "model.emlr", "clean.csv").stdout
    assert all(f"Skipped line {number}:" in result.stderr for number in range(12, 17))
    assert "Skipped 5 malformed lines" in result.stderr


def test_a_grown_a_new_and_an_edited_file(emlr, undated):
    def run(rows, code=0):
        rows.to_csv("log.csv", index=False)
        return emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c", code=code)

    run(undated[:100])
    assert len(run(undated[:150]).stdout.splitlines()) == 51
    assert "differ" in run(undated[:200].drop(index=5), code=1).stderr
    assert "another file" in run(undated[150:]).stderr
    emlr("stream", "c", "log.csv", "--checkpoint", "c")
    assert load("c").health().rows_seen == 400
    emlr("fit", "log.csv", "--target", "power", "-o", "other.emlr")
    assert (
        "no checkpoint of"
        in emlr("stream", "other.emlr", "log.csv", "--checkpoint", "c", code=1).stderr
    )


def test_a_half_line_is_learned_only_once_whole(emlr, plant):
    plant.loc[99, "power"] = 65.23
    text = plant.to_csv(index=False)
    Path("log.csv").write_text(text, "utf-8")
    expected = emlr("stream", "model.emlr", "log.csv", "--checkpoint", "whole").stdout
    end = text.index(",65.23\n")
    for cut in (end - 12, end + 2, len(text) - 1, len(text)):
        Path("log.csv").write_text(text[:cut], "utf-8")
        assert "Skipped 0" in emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c").stderr
        assert load("c").health().rows_seen == text[:cut].count("\n") - 1
    assert state("c") == state("whole")
    Path("log.csv").write_text(text[:-1], "utf-8")
    assert emlr("stream", "model.emlr", "log.csv").stdout == expected


@pytest.mark.parametrize("trimmed", [1, 30, 90, 99, 100])
def test_a_trimmed_log_is_learned_once(emlr, undated, trimmed):
    for rows in undated[:100], undated[trimmed:200], undated[trimmed:]:
        rows.to_csv("log.csv", index=False)
        emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c")
    assert load("c").health().rows_seen == 400


def test_a_log_that_was_saved_again_is_learned_once(emlr, undated):
    for rows in undated[:100], undated.assign(note=""):
        rows.to_csv("log.csv", index=False)
        emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c")
    assert load("c").health().rows_seen == 400


def test_a_trimmed_and_edited_log_is_refused(emlr, undated):
    undated[:100].to_csv("log.csv", index=False)
    emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c")
    undated[20:].drop(index=95).to_csv("log.csv", index=False)
    assert (
        "not clear" in emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c", code=1).stderr
    )


def test_a_log_that_grows_at_the_top(emlr, plant):
    emlr("stream", "model.emlr", "clean.csv", "--checkpoint", "whole")
    for rows in plant[:100], plant:
        rows[::-1].to_csv("log.csv", index=False)
        emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c")
    assert state("c") == state("whole")


@pytest.mark.parametrize("label", ["Bad", "<0.1"])
def test_a_row_with_a_bad_label_is_predicted(emlr, plant, label):
    plant.loc[5, "power"] = np.nan
    plant.to_csv("gap.csv", index=False)
    plant.astype({"power": object}).fillna({"power": label}).to_csv("bad.csv", index=False)
    result = emlr("stream", "model.emlr", "bad.csv")
    assert result.stdout == emlr("stream", "model.emlr", "gap.csv").stdout
    assert label in result.stderr


def test_it_saves_when_its_output_closes(plant):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    header, *lines = Path("clean.csv").read_text().splitlines(keepends=True)
    with start("-", "--checkpoint", "c", **pipes) as process:
        print(header, end="", file=process.stdin, flush=True)
        process.stdout.readline()
        process.stdout.close()
        print(*lines[:10], sep="", end="", file=process.stdin, flush=True)
        assert process.wait(60) == 141
    assert load("c").health().rows_seen == 10


def test_it_saves_when_the_export_fails(emlr, plant, monkeypatch):
    def write_once(_, path, **__):
        if path.exists():
            raise OSError("No space left on device")
        path.touch()

    monkeypatch.setattr("emlr_kit.export.write_export", write_once)
    assert (
        "No space"
        in emlr(
            "stream", "model.emlr", "clean.csv", "--checkpoint", "c", "--onnx", "o", code=1
        ).stderr
    )
    assert load("c").health().rows_seen == 400


def test_a_second_service_is_refused(emlr, plant):
    with claimed(Path("c")):
        result = emlr("stream", "model.emlr", "clean.csv", "--checkpoint", "c", code=1)
    assert ("in use" in result.stderr, result.stdout) == (True, "")
    emlr("stream", "model.emlr", "clean.csv", "--checkpoint", "c")


def test_an_unwritable_folder_is_refused_at_the_start(emlr, plant):
    Path("folder").mkdir(0o500)
    folder = "/proc" if os.access("folder", os.W_OK) else "folder"  # root may write in any other
    result = emlr("stream", "model.emlr", "clean.csv", "--checkpoint", f"{folder}/c", code=1)
    assert ("Cannot write" in result.stderr, result.stdout) == (True, "")


def test_slow_saves_take_a_small_share_of_the_time(monkeypatch):
    clock, saves = [time.monotonic()], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def write():
        clock[0] += 6
        saves.append(6)

    schedule = Schedule(write, seconds=10)
    for _ in range(1000):
        clock[0], schedule.unsaved = clock[0] + 1, 1
        if schedule.is_due():
            schedule.save()
    assert 50 < sum(saves) < 110


def test_a_key_lets_a_later_line_bring_the_label(emlr, plant):
    plant["power"] += 2
    lines = [plant.drop(columns="power"), plant[["time", "power"]].set_axis(plant.index + 4.5)]
    pd.concat(lines).sort_index().to_csv("log.csv", index=False)
    emlr("stream", "model.emlr", "log.csv", "--key", "time", "--checkpoint", "keyed")
    plant.to_csv("plain.csv", index=False)
    emlr("stream", "model.emlr", "plain.csv", "--delay", 5, "--checkpoint", "plain")
    keyed, plain = (load(name).snapshot().predict(plant) for name in ("keyed", "plain"))
    assert keyed == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_version_1_checkpoint_resumes(emlr, csv_of, form):
    """Release 0.1.0 saved each after 50 records of a log of 120 rows, with five labels waiting."""
    shutil.copytree(Path(__file__).parent / "samples/version_1", ".", dirs_exist_ok=True)
    arguments = (
        "stream",
        "model.emlr",
        f"log.{form}",
        "--delay",
        6,
        "--keep",
        "time",
        "--checkpoint",
    )
    whole = csv_of(*arguments, "whole")
    shutil.copy(f"{form}.emlr", "spare")
    resumed = csv_of(*arguments, f"{form}.emlr")
    learned = 48 if form == "csv" else 50  # two of its records were no rows
    assert resumed.time.tolist() == whole.time[learned:].tolist()
    assert np.abs(resumed.prediction - whole.prediction[learned:].to_numpy()).mean() < 0.15
    assert load(f"{form}.emlr").health().rows_seen == 96
    assert csv_of(*arguments, f"{form}.emlr").empty
    if form == "csv":
        Path("log.csv").write_bytes(Path("log.csv").read_bytes().replace(b"05:00", b"05:01"))
        assert "differ" in emlr(*arguments, "spare", code=1).stderr


@pytest.mark.parametrize("form", ["csv", "json"])
def test_odd_new_lines_do_not_disturb_the_place_in_a_log(emlr, plant, form):
    plant.loc[0, "temp"] = 1e-5
    if form == "csv":
        old = plant[:50].to_csv(index=False).replace(",", ", ")
        new = 'cut "off\n' + plant[50:60].to_csv(index=False, header=False)
    else:
        as_json = {"orient": "records", "lines": True, "date_format": "iso"}
        old = plant[:50].drop(columns="power").to_json(**as_json)
        new = '{"fuel": "\\ud800"}\n' + plant[50:60].assign(temp="Bad", note=1).to_json(**as_json)
    for text in old, old + new:
        Path("log").write_text(text, "utf-8")
        result = emlr("stream", "model.emlr", "log", "--checkpoint", "c")
    assert "Resuming after 50 rows" in result.stderr
    assert "Skipped 1 malformed line" in result.stderr
    assert len(result.stdout.splitlines()) == 11
