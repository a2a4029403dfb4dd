"""Whole `emlr` processes on files, over the time of pandas reading each and writing two columns.

python -m benchmarks.file_speed [ROWS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.shared import friedman, report
from emlr_kit import EMLRRegressor

SMALL = 2_000
LARGE_WORKBOOK = 0.1  # of the rows of the other large files
TARGETS = {"predict": 1.25, "stream": 4}  # on the large CSV file
MOST_GROWTH = 1.25  # of predict's peak memory, from half of that file to all of it
READERS = {
    "csv": "read_csv(sys.argv[1])",
    "parquet": "read_parquet(sys.argv[1])",
    "xlsx": "read_excel(sys.argv[1], engine='calamine')",
}
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""


def process(*arguments):
    """CPU seconds and peak memory: the least of two runs, which leaves compilation out."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    runs = [subprocess.run(command, capture_output=True, check=True).stdout for _ in range(2)]
    return min(tuple(map(float, run.split())) for run in runs)


def write(table, path):
    if path.suffix == ".csv":
        table.to_csv(path, index=False, float_format="%.6g")
    else:
        (table.to_excel if path.suffix == ".xlsx" else table.to_parquet)(path, index=False)
    return path


def ratios(data, model):
    copy = f"import sys, pandas; pandas.{READERS[data.suffix[1:]]}.iloc[:, :2].to_csv(sys.stdout)"
    peer = process("-c", copy, data)[0]
    commands = {
        "predict": [model, data],
        "stream": [model, data],
        "score": [model, data, "--by", "leaf"],
        "report": [model, data, "-o", data.with_suffix(".html")],
        "fit": [data, "--target", "y", "-o", data.with_suffix(".emlr")],
    }
    return {
        verb: process("-m", "emlr_kit", verb, *rest)[0] / peer for verb, rest in commands.items()
    }


def main(rows):
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    X, y = friedman(rows, 10)
    table = X.assign(y=y)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        EMLRRegressor().fit(X[:20_000], y[:20_000]).save(model := folder / "model.emlr")
        for form in READERS:
            large = int(rows * LARGE_WORKBOOK) if form == "xlsx" else rows
            for size in sorted({min(SMALL, large), large}):
                found = ratios(write(table[:size], folder / f"rows.{form}"), model)
                print(
                    f"{form:8}{size:>10,} rows",
                    *(f"  {verb} {n:5.2f}" for verb, n in found.items()),
                )
            if form == "csv":
                figures = [
                    (f"emlr {verb} / pandas", found[verb], TARGETS[verb]) for verb in TARGETS
                ]
        files = write(table[: rows // 2], folder / "half.csv"), folder / "rows.csv"
        half, whole = (process("-m", "emlr_kit", "predict", model, each)[1] for each in files)
    report([*figures, ("predict's memory / that on half the rows", whole / half, MOST_GROWTH)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
