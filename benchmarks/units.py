"""`emlr fit --each` on a year of hourly rows from each of many meters, over LightGBM's time.

python -m benchmarks.units [METERS]

Both are whole processes on all cores, from one Parquet file to a saved model for each meter.
LightGBM has its default settings, and columns for the hour, the weekday and the day of the year.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared import report, seconds

HOURS = 8760
PEER = """import sys, pathlib, joblib, lightgbm, pandas

def fit(name, rows, folder):
    at = rows.time.dt
    X = rows[["temperature", "sun"]].assign(hour=at.hour, weekday=at.weekday, day=at.day_of_year)
    model = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)
    model.fit(X, rows.kwh).booster_.save_model(folder / f"{name}.txt")

data = pathlib.Path(sys.argv[1])
meters = pandas.read_parquet(data).groupby("meter")
jobs = (joblib.delayed(fit)(*meter, data.parent) for meter in meters)
joblib.Parallel(n_jobs=-1, prefer="threads")(jobs)
"""


def meters(count):
    """Buildings that heat and cool, each with its own hours, size and noise."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2023-01-01", periods=HOURS, freq="h")
    hour, winter = (
        times.hour.to_numpy(),
        np.cos(2 * np.pi * (times.day_of_year.to_numpy() - 20) / 365),
    )
    daylight = np.maximum(np.sin(np.pi * (hour - 6) / 12), 0)
    weather = np.interp(
        np.arange(HOURS), np.arange(0, HOURS, 48), rng.normal(0, 4, HOURS // 48 + 1)
    )
    temperature = 10 - 10 * winter + 5 * daylight + weather
    sun = daylight * (500 - 250 * winter) * rng.uniform(0.3, 1, HOURS)
    tables = []
    for meter in range(count):
        is_open = (hour >= rng.integers(5, 10)) & (hour < rng.integers(16, 22))
        is_open &= times.day_of_week < rng.integers(5, 8)
        heating = rng.uniform(0, 2) * np.maximum(rng.uniform(10, 16) - temperature, 0)
        cooling = rng.uniform(0, 2) * np.maximum(temperature + sun / 200 - 20, 0) * is_open
        kwh = rng.lognormal() * (20 + 30 * is_open + heating + cooling + rng.normal(0, 2, HOURS))
        columns = {"time": times, "temperature": temperature, "sun": sun, "kwh": kwh}
        tables.append(pd.DataFrame(columns).assign(meter=f"M{meter:03}"))
    return pd.concat(tables, ignore_index=True)


def process(*arguments):
    """Its seconds by the clock."""
    command = [sys.executable, *map(str, arguments)]
    run = partial(subprocess.run, command, capture_output=True, check=True)
    return seconds(run, runs=1, clock=time.perf_counter)


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "meters.parquet")
        fit = "-m", "emlr_kit", "fit", data, "--target", "kwh", "--each", "meter", "-o", folder
        meters(1).to_parquet(data)
        process(*fit)  # which leaves compilation out
        meters(count).to_parquet(data)
        ours, peer = process(*fit), process("-c", PEER, data)
    print(f"{count} meters: emlr {ours:.1f} s, LightGBM {peer:.1f} s")
    report([("emlr fit --each / LightGBM", ours / peer, 1.0)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
