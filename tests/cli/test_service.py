"""`emlr stream` as a long-running process."""

import signal
import subprocess
import sys
import time
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import load
from emlr_kit.cli import sources, text_files
from emlr_kit.cli.options import ReadOptions


def start(*arguments, **pipes):
    command = [sys.executable, "-m", "emlr_kit", "stream", "model.emlr", *map(str, arguments)]
    return subprocess.Popen(command, text=True, **pipes)


def state(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def stamp(path):
    return Path(path).exists() and Path(path).stat().st_mtime_ns


def test_killed_at_any_moment_it_ends_with_the_same_model(emlr, plant):
    rng = np.random.default_rng(0)
    log = pd.concat([plant] * 40, ignore_index=True)
    log.assign(power=log.power + rng.normal(size=len(log)).round(2)).to_csv("log.csv", index=False)
    emlr("stream", "model.emlr", "log.csv", "--delay", 7, "--checkpoint", "whole")
    arguments = "log.csv", "--delay", 7, "--checkpoint", "broken", "--every", 300
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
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
        b"x,warm,gas,1,True,2\n",
        b"\xff\xfe\n",
        b"9" * 2_000_000 + b"\n",
    ]
    Path("bad.csv").write_bytes(b"".join([header, *lines[:10], *bad, *lines[10:]]))
    result = emlr("stream", "model.emlr", "bad.csv")
    assert result.stdout == emlr("stream", "model.emlr", "clean.csv").stdout
    assert all(f"Skipped line {number}:" in result.stderr for number in range(12, 17))
    assert "Skipped 5 malformed lines" in result.stderr


def test_a_huge_line_is_not_held_in_memory(tmp_path):
    (tmp_path / "log").write_text("x,y\n" + "9" * 40_000_000 + "\n1,2\n")
    tracemalloc.start()
    records = list(
        sources.open_source(str(tmp_path / "log"), ["y"], ReadOptions(), live=True).records
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [record.cells for record in records] == [{}, {"x": "1", "y": "2"}]
    assert peak < 8 * text_files.MAX_LINE


def test_a_grown_a_new_and_an_edited_file(emlr, plant):
    def run(rows, code=0):
        rows.to_csv("log.csv", index=False)
        return emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c", code=code)

    run(plant[:100])
    assert len(run(plant[:150]).stdout.splitlines()) == 51
    assert "differ" in run(plant[:200].drop(index=5), code=1).stderr
    assert "another file" in run(plant[150:]).stderr
    emlr("stream", "c", "log.csv", "--checkpoint", "c")
    assert load("c").health().rows_seen == 400
    emlr("fit", "log.csv", "--target", "power", "-o", "other.emlr")
    assert (
        "no checkpoint of"
        in emlr("stream", "other.emlr", "log.csv", "--checkpoint", "c", code=1).stderr
    )
