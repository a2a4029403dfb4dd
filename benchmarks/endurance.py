"""python -m benchmarks.endurance: ten million rows with faults mixed in, then the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.shared import friedman, memory, report
from emlr_kit import EMLRRegressor, OnlineEMLR

BLOCKS, BLOCK_ROWS, MINI_BATCH = 100, 100_000, 500
FAULTS = [np.nan, np.inf, -np.inf, 1e12, -9999.0, 1e300]


def faulty_block(block):
    X, y = friedman(BLOCK_ROWS, 10, seed=block + 1)
    rng = np.random.default_rng(block)
    cells = np.column_stack([X, y + 30 * (block % 7 == 3) + np.sin(block) * X.x6])
    spoilt = rng.random(cells.shape) < 0.0005
    cells[spoilt] = rng.choice(FAULTS, spoilt.sum())
    if block % 10 == 4:
        cells[:50_000] = 0.0 if block % 20 == 4 else cells[0]  # the logger is stuck
    if block % 10 == 7:
        cells[:50_000, 3] = 9999.0  # one sensor is
    return cells[:, :-1], cells[:, -1]


def library(model):
    online, not_finite, errors, used = OnlineEMLR(model), 0, [], []
    for block in range(BLOCKS):
        X, y = faulty_block(block)
        predicted = np.empty(BLOCK_ROWS)
        for start in range(0, BLOCK_ROWS, MINI_BATCH):
            rows = slice(start, start + MINI_BATCH)
            predicted[rows] = online.predict_many(X[rows])
            online.learn_many(X[rows], y[rows])
        not_finite += (~np.isfinite(predicted)).sum()
        errors.append(np.nanmedian(np.abs(predicted - y)[-20_000:]))
        used.append(memory())
    yield "predictions that are not finite", not_finite, 0
    yield "worst block's closing median error / the first block's", max(errors) / errors[0], 1.1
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
