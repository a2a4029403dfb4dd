"""Timing, data and reporting for the benchmarks."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def seconds(work, runs=3, clock=time.process_time):
    """The fastest of several runs, which leaves compilation out."""
    times = []
    for _ in range(runs):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def friedman(rows, features, seed=0):
    """Friedman's first function: five columns matter, and the noise has an SD of one."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, features))).add_prefix("x")
    y = 10 * np.sin(np.pi * X.x0 * X.x1) + 20 * (X.x2 - 0.5) ** 2 + 10 * X.x3 + 5 * X.x4
    return X, (y + rng.normal(size=rows)).rename("y")


def logs(*folders):
    """Each CSV file in the folders, with its last column as the target, and `time` as dates."""
    paths = sorted(path for folder in folders for path in Path(folder).glob("*.csv*"))
    if not paths:
        sys.exit(f"There are no CSV files in {', '.join(folders)}.")
    for path in paths:
        table = pd.read_csv(path)
        if "time" in table:
            table["time"] = pd.to_datetime(table["time"])
        yield path.name.split(".")[0], table.iloc[:, :-1], table.iloc[:, -1].astype(float)


def tables(folder):
    """The same, for files of numbers alone."""
    for name, X, y in logs(folder):
        yield name, X.astype(float), y


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def memory(field="VmRSS", process="self"):
    """Bytes in use (VmRSS) or at the peak (VmHWM). Linux only."""
    return 1024 * int(
        re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]
    )


def report(figures):
    """Print each (name, value, most allowed), and fail if any is over."""
    for name, value, most in figures:
        print(f"{name:58} {value:9.3f}   target {most:g}{'' if value <= most else '   MISSED'}")
    sys.exit(not all(value <= most for _, value, most in figures))
