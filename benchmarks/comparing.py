"""python -m benchmarks.comparing [RUNS] [FOLDER ...]: savings' intervals, and departures' alarms.

Each building is simulated RUNS times, with a year of history and a year in which a retrofit saves a
tenth. "held" is the share of 90% intervals that hold the true saving. "width" is their median
half-width over the one that would have held 90%. "G14" is the same for ASHRAE Guideline 14's
formula. "alarms" is the mean number of departures in a year in which nothing changed.

Each FOLDER has dated logs, as for `benchmarks.dated_logs`. A log is fitted to its first half, and
compared with its second, in which nothing is known to have been saved.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.gains import wandering
from benchmarks.shared import logs
from emlr_kit import EMLRRegressor, compare, departures

SAVED = 0.1


def building(rng, step, error_memory=0.0, slow_share=0.0, uneven=False):
    """Two years of temperature, of the load that is expected from it, and of the metered load."""
    times = pd.date_range("2022", "2024", freq=step, inclusive="left")
    days = (times - times[0]) / pd.Timedelta("1D")
    memory = np.exp(-np.diff(days).mean() / 3)  # weather lasts for three days
    temp = 11 - 9 * np.cos(2 * np.pi * days / 365) + 3 * wandering(rng, len(times), memory)
    is_open = (
        (times.day_of_week < 5) & (step != "MS") & ((abs(times.hour - 13) < 6) | (step == "D"))
    )
    expected = pd.Series(50 + 4 * np.maximum(15 - temp, 0) + 25 * is_open, times)
    quick, slow = (wandering(rng, len(times), each) for each in (error_memory, memory**0.3))
    errors = 5 * (np.sqrt(1 - slow_share) * quick + np.sqrt(slow_share) * slow)
    metered = expected + errors * (expected / expected.mean() if uneven else 1)
    return pd.DataFrame({"temp": temp}, times), expected, metered


BUILDINGS = {
    "hourly, independent errors": partial(building, step="h"),
    "hourly, correlated errors": partial(building, step="h", error_memory=0.9, uneven=True),
    "hourly, and errors that last ten days": partial(
        building, step="h", error_memory=0.7, slow_share=0.3
    ),
    "daily, independent errors": partial(building, step="D"),
    "daily, correlated errors": partial(building, step="D", error_memory=0.7),
    "twelve bills": partial(building, step="MS"),
}


def guideline_14(model, X, y, n_later, coverage=0.9):
    """The half-width of a total's interval, from the baseline's own errors."""
    errors = (y - model.predict(X)).dropna().to_numpy()
    n, terms = len(errors), 1 + np.count_nonzero(model.model_.slopes.any(axis=0))
    correlation = max(np.corrcoef(errors[1:], errors[:-1])[0, 1], 0)
    independent = n * (1 - correlation) / (1 + correlation)
    variance = errors @ errors / (n - terms) * n / independent * (1 + 2 / independent) * n_later
    return 1.26 * stats.t.ppf((1 + coverage) / 2, n - terms) * np.sqrt(variance)


def retrofit(make, seed, groupings=("month",)):
    X, expected, metered = make(np.random.default_rng(seed))
    before = X.index.year == 2022
    model, later = EMLRRegressor().fit(X[before], metered[before]), X[~before]
    saving = SAVED * expected[~before]
    found = {"alarms": len(departures(model, later, metered[~before]))}
    for by in groupings:
        table = compare(model, later, metered[~before] - saving, by=by)
        truth = -saving.groupby(getattr(later.index, by)).sum().to_numpy()
        found[f"by {by}"] = ((table.lower[1:] <= truth) & (truth <= table.upper[1:])).mean()
    total = table.iloc[0]
    return found | {
        "miss": abs(total.difference + saving.sum()),
        "reach": total.upper - total.difference,
        "G14": guideline_14(model, X[before], metered[before], len(later)),
    }


def simulate(make, seeds, groupings=("month",)):
    runs = pd.DataFrame([retrofit(make, seed, groupings) for seed in seeds])
    needed = runs.miss.quantile(0.9)
    return {
        "held": (runs.miss <= runs.reach).mean(),
        "width": runs.reach.median() / needed,
        "G14 held": (runs.miss <= runs.G14).mean(),
        "G14 width": runs.G14.median() / needed,
        **runs.drop(columns=["miss", "reach", "G14"]).mean(),
    }


def on_a_log(X, y):
    """Also whether a loss of a tenth, over the middle third of the later half, is found."""
    half = len(y) // 2
    known = y[:half].dropna().index
    model, later, labels = EMLRRegressor().fit(X.loc[known], y[known]), X[half:], y[half:]
    tenths = np.arange(len(later)) * 10 // len(later)
    table = compare(model, later, labels, by=tenths).query("rows > 0")
    total, held = table.iloc[0], (table.lower <= 0) & (table.upper >= 0)
    usual = guideline_14(model, X.loc[known], y[known], total.rows)
    is_lost = (tenths >= 3) & (tenths < 7)
    times, found = later["time"][is_lost], departures(model, later, labels * (1 - SAVED * is_lost))
    found = found[found["total"] * labels.mean() < 0]
    inside = [times.between(each.start, each.end) for each in found.itertuples()]
    return {
        "difference %": 100 * total.nmbe,
        "reach %": 100 * (total.upper - total.difference) / abs(total.actual),
        "held": float(held.iloc[0]),
        "tenths held": held[1:].mean(),
        "G14 held": float(abs(total.difference) <= usual),
        "alarms": len(departures(model, later, labels)),
        "loss marked": np.any(inside, axis=0).mean() if inside else 0.0,
    }


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    if runs:
        rows = {
            name: simulate(make, range(runs), ("month", "hour")[: 1 + ("hourly" in name)])
            for name, make in BUILDINGS.items()
        }
        print(pd.DataFrame(rows).T.round(2).to_string(na_rep=""))
    if folders := sys.argv[2:]:
        table = pd.DataFrame({name: on_a_log(X, y) for name, X, y in logs(*folders)}).T
        table.loc["mean"] = table.abs().mean()
        print(table.round(2).to_string())
