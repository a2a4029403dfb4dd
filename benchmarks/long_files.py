"""`read_table` on a historian's long file, over the time and memory of pandas' read and pivot.

python -m benchmarks.long_files [LINES]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.file_speed import process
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
            (seconds, memory), (theirs, their_memory) = (
                process("-c", c, path) for c in (OURS, peer)
            )
            print(
                f"{name}: {seconds:.2f} s and {memory / 1e3:.0f} MB; "
                f"pandas {theirs:.2f} s and {their_memory / 1e3:.0f} MB"
            )
            figures.append((f"read_table / pandas, logged {name}", seconds / theirs, 1))
        quarter = process("-c", OURS, write(path, lines // 4, minutes, on_change=True))[1]
    report([*figures, ("memory / that on a quarter of the lines", memory / quarter, MOST_GROWTH)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
