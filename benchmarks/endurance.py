"""python -m benchmarks.endurance: ten million rows with faults mixed in, then the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.shared import friedman, memory, report
from emlr_kit import EMLRRegressor, OnlineEMLR

BLOCKS, BLOCK_ROWS, MINI_BATCH = 100, 100_000, 500
CODES = [9999.0, -200.0, 3.4e38]
FAULTS = [np.nan, np.inf, -np.inf, 1e12, -9999.0, 1e300]


def true_block(block):
    X, y = friedman(BLOCK_ROWS, 10, seed=block + 1)
    return X, y + 30 * (block % 7 == 3) + np.sin(block) * X.x6


def faulty_block(block):
    cells, rng = np.column_stack(true_block(block)), np.random.default_rng(block)
    spoilt = rng.random(cells.shape) < 0.0005
    cells[spoilt] = rng.choice(FAULTS, spoilt.sum())
    if block % 10 == 4:
        cells[:50_000] = 0.0 if block % 20 == 4 else cells[0]  # the logger is stuck
    if block % 10 == 7:
        cells[:50_000, 3] = 9999.0  # one sensor is
    if block % 10 == 2:  # the analyser sends fault codes, in runs of up to thousands
        for start in range(0, 70_000, 5_000):
            cells[start : start + rng.integers(5, 4_000), -1] = rng.choice(CODES)
    if block % 10 == 5:
        cells[10_000:70_000, -1] = np.nan  # no label comes
    if block % 10 == 8:
        cells[:70_000, -1][np.arange(70_000) % 30 > 0] = np.nan  # only the laboratory's do
    if block % 10 == 9:
        cells[20_000:50_000, -1] = 0.0  # the plant stops, and its sensors go on reading
    return cells[:, :-1], cells[:, -1]


def library(model):
    online, not_finite, errors, in_runs, used = OnlineEMLR(model), 0, [], [], []
    for block in range(BLOCKS):
        X, y = faulty_block(block)
        predicted = np.empty(BLOCK_ROWS)
        for start in range(0, BLOCK_ROWS, MINI_BATCH):
            rows = slice(start, start + MINI_BATCH)
            predicted[rows] = online.predict_many(X[rows])
            online.learn_many(X[rows], y[rows])
        not_finite += (~np.isfinite(predicted)).sum()
        errors.append(np.nanmedian(np.abs(predicted - y)[-20_000:]))
        if block % 10 in (2, 5):
            in_runs.append(np.nanmedian(np.abs(predicted - true_block(block)[1])[10_000:70_000]))
        used.append(memory())
    yield "predictions that are not finite", not_finite, 0
    yield "worst block's closing median error / the first block's", max(errors) / errors[0], 1.1
    yield (
        "worst median error amid codes and gaps / the first block's",
        max(in_runs) / errors[0],
        1.3,
    )
    yield "memory at the end / after a tenth", used[-1] / used[BLOCKS // 10], 1.02


def command_line(model):
    X, y = friedman(20_000, 10, seed=1)
    header, body = X.join(y).to_csv(index=False).encode().split(b"\n", 1)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        command = [sys.executable, "-m", "emlr_kit", "stream", "model", "-", "--delay", "24"]
        command += ["--checkpoint", "live", "--onnx", "live.onnx", "--every", "10000"]
        with subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as process:
            process.stdin.write(header + b"\n")
            used = []
            for _ in range(50):
                process.stdin.write(body)
                used.append(memory(process=process.pid))
    yield "emlr stream's memory after 1,000,000 rows / 100,000", used[-1] / used[4], 1.02


if __name__ == "__main__":
    fitted = EMLRRegressor().fit(*friedman(20_000, 10))
    report([*library(fitted), *command_line(fitted)])
