"""`read_table` on a historian's long file, over the time and memory of pandas' read and pivot.

python -m benchmarks.long_files [LINES]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.shared import report

TAGS = 100
MOST_GROWTH = 1.25  # of peak memory, when the same table is made from four times the lines
OURS = "import sys, emlr_kit; emlr_kit.read_table(sys.argv[1], tags='Tagname', every='1min')"
# The least that gives the same table: readings that are logged on change must also be held.
READ = "import sys, pandas as pd; t = pd.read_csv(sys.argv[1], parse_dates=['TimeStamp']);"
PIVOT = READ + "t.pivot(index='TimeStamp', columns='Tagname', values='Value')"
PIVOT_AND_HOLD = READ + (
    "t['row'] = t.TimeStamp.dt.ceil('1min');"
    "t.pivot_table(index='row', columns='Tagname', values='Value', aggfunc='last').ffill()"
)
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)"""


def process(code, path):
    """Seconds by the clock, CPU seconds and peak megabytes: the least of two runs."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-c", code, str(path)]
    runs = [subprocess.run(command, capture_output=True, check=True).stdout for _ in range(2)]
    return np.min([list(map(float, run.split())) for run in runs], axis=0)


def write(path, lines, minutes, on_change):
    """A line for each tag and minute; or else at random times, one tag after another."""
    random = np.random.default_rng(0)
    names = pa.array([f"PLANT.AREA{tag % 7}.FIC{1000 + tag}.PV" for tag in range(TAGS)])
    each = lines // TAGS
    if on_change:
        tags = np.repeat(np.arange(TAGS), each)
        drawn = (random.choice(60 * minutes, each, replace=False) for _ in range(TAGS))
        seconds = np.concatenate([np.sort(times) for times in drawn])
    else:
        tags, seconds = np.tile(np.arange(TAGS), each), np.repeat(60 * np.arange(each), TAGS)
    table = {
        "Tagname": names.take(tags),
        "TimeStamp": pd.Timestamp("2024-01-01").as_unit("s").to_numpy() + seconds.astype("m8[s]"),
        "Value": random.normal(100, 10, len(tags)).round(3),
    }
    pyarrow.csv.write_csv(pa.table(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def main(lines):
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    minutes = lines // TAGS // 10
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        for name, on_change, peer in (
            ("each minute", False, PIVOT),
            ("on change", True, PIVOT_AND_HOLD),
        ):
            write(path, lines, minutes, on_change)
            ours, theirs = process(OURS, path), process(peer, path)
            for who, (seconds, cpu, memory) in ("read_table", ours), ("pandas", theirs):
                print(f"{name:12} {who:11}{seconds:6.2f} s {cpu:6.2f} CPU s {memory:6.0f} MB")
            figures.append((f"read_table's time / pandas', logged {name}", ours[0] / theirs[0], 1))
        quarter = process(OURS, write(path, lines // 4, minutes, on_change=True))
    growth = ours[2] / quarter[2]
    report([*figures, ("memory / that on a quarter of the lines", growth, MOST_GROWTH)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
