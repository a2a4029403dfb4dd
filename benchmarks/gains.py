"""python -m benchmarks.gains [RUNS] [PLANT ...]: how often 90% intervals hold the true gains.

Each plant is simulated RUNS times, and fitted with defaults but for its lags. "width" is the median
half-width of the intervals, over the half-width about the model's gains that would have held 90% of
the true ones. "bounded" is the share of the intervals that are finite.
"""

import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from emlr_kit import EMLRRegressor, OnlineEMLR


class Run(NamedTuple):
    """A fitted model and the truth: each input's gain at each row of X, and its lag in rows."""

    model: Any
    X: pd.DataFrame
    gains: dict[str, Any]
    lags: dict[str, tuple[float, float]] = {}  # noqa: RUF012


def wandering(rng, shape, correlation):
    shocks = rng.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks, axis=0)


def inputs(rng, rows, memory):
    return pd.DataFrame(wandering(rng, (rows, 3), memory), columns=list("abc"))


def total(X, gains):
    return sum(gain * X[name] for name, gain in gains.items())


def line(rng, rows=1_000, memory=0.0, error_memory=0.0, alike=0.0, noise=1.0, uneven=False):
    """`memory` is the correlation of a row with the next, and `alike` that of a with b."""
    X, gains = inputs(rng, rows, memory), {"a": 3.0, "b": -2.0 if not alike else 1.0, "c": 1.0}
    X["b"] = alike * X.a + np.sqrt(1 - alike**2) * X.b
    errors = noise * wandering(rng, rows, error_memory) * (X.a.abs() if uneven else 1)
    return Run(EMLRRegressor().fit(X, total(X, gains) + errors), X, gains)


def regimes(rng, memory=0.0, error_memory=0.0):
    X = inputs(rng, 3_000, memory)
    regime = np.digitize(X.c, [-0.5, 0.5])
    gains = {"a": np.array([3.0, 2, -1])[regime], "b": np.array([1.0, -2, -2.5])[regime], "c": 0.0}
    y = 5 * regime + total(X, gains) + wandering(rng, len(X), error_memory)
    return Run(EMLRRegressor().fit(X, y), X, gains)


def lagged(rng, rows=3_000, label_every=1, error_memory=0.0, noise=0.5):
    X = inputs(rng, rows + 500, 0.95)
    gains = {"a": 3.0, "b": -2.0, "c": 1.0}
    lags = {"a": (rng.uniform(5, 9), 12), "b": (rng.uniform(18, 22), 3)}
    felt = X.copy()
    for name, (delay, time_constant) in lags.items():
        rate = -np.expm1(-1 / time_constant)
        felt[name] = lfilter([rate], [1, rate - 1], np.interp(X.index - delay, X.index, X[name]))
    y = (total(felt, gains) + noise * wandering(rng, len(X), error_memory))[500:]
    y = y.where(np.arange(rows) % label_every == 0)
    return Run(EMLRRegressor(lags="auto").fit(X[500:], y), X[500:], gains, lags)


def bills(rng):
    """Twelve months of heating below 15 degrees."""
    X = pd.DataFrame({"temp": 11 - 10 * np.cos(np.arange(12) * np.pi / 6) + rng.normal(size=12)})
    y = 10 + 5 * np.maximum(15 - X.temp.to_numpy(), 0) + rng.normal(0, 1.5, 12)
    return Run(EMLRRegressor(continuous=["temp"]).fit(X, y), X, {"temp": -5.0})


def office(rng):
    """Ten weeks of hourly load, in which the temperature follows the time of day too."""
    times = pd.date_range("2024-03-04", periods=1_680, freq="h")
    hour, is_weekday = times.hour.to_numpy(), times.day_of_week < 5
    temp = 12 + 4 * np.sin((hour - 9) * np.pi / 12) + 2 * wandering(rng, len(times), 0.9)
    X = pd.DataFrame({"temp": temp}, times)
    y = 2 * X.temp + 20 * is_weekday * np.exp(-(((hour - 13) / 4) ** 2))
    return Run(EMLRRegressor().fit(X, y + 2 * wandering(rng, len(X), 0.7)), X, {"temp": 2.0})


def streamed(rng, forgetting="auto", change=0.0):
    """The snapshot after 3,000 more rows, at the start of which the gain of a moved by `change`."""
    X, gains = inputs(rng, 4_000, 0.9), {"a": 3.0 + change, "b": -2.0, "c": 1.0}
    y = total(X, gains) - change * X.a * (X.index < 1_000) + wandering(rng, len(X), 0.5)
    online = OnlineEMLR(EMLRRegressor().fit(X[:1_000], y[:1_000]), forgetting=forgetting)
    online.replay(X[1_000:], y[1_000:])
    return Run(online.snapshot(), X, gains)


PLANTS = {
    "independent errors": line,
    "uneven noise": partial(line, uneven=True),
    "twelve rows": partial(line, rows=12, noise=0.5),
    "correlated errors": partial(line, rows=2_000, memory=0.95, error_memory=0.9),
    "very slow errors": partial(line, rows=2_000, memory=0.99, error_memory=0.99),
    "collinear inputs": partial(line, alike=0.99),
    "collinear, correlated errors": partial(line, memory=0.9, error_memory=0.9, alike=0.95),
    "three leaves": regimes,
    "three leaves, correlated errors": partial(regimes, memory=0.95, error_memory=0.9),
    "lags": lagged,
    "lags, correlated errors": partial(lagged, error_memory=0.95),
    "lags, rare labels": partial(lagged, rows=10_000, label_every=50),
    "twelve bills with a bend": bills,
    "weekly profile": office,
    "stream": streamed,
    "stream, changed gain": partial(streamed, change=1.0),
    "fixed forgetting, changed gain": partial(streamed, forgetting=0.998, change=1.0),
}


def judged(run):
    """The gains beside the truth, which is its mean over a leaf's rows, and each leaf's share."""
    table, leaves = run.model.gains(coverage=0.9), run.model.apply(run.X)
    truth = pd.DataFrame(run.gains, run.X.index).groupby(leaves).mean().stack()
    table["truth"] = truth.reindex(pd.MultiIndex.from_frame(table[["leaf", "input"]])).to_numpy()
    table["share"] = np.bincount(leaves, minlength=run.model.n_leaves_)[table.leaf] / len(leaves)
    table = table[table.lower.notna() & np.isinf(table.above)].copy()  # a curve's first stretch
    table["gain held"] = table.truth.between(table.lower, table.upper)
    for at, length in enumerate(["delay", "time_constant"] * bool(run.lags)):
        true = table.input.map({name: lag[at] for name, lag in run.lags.items()})
        held = true.between(table[f"{length}_lower"], table[f"{length}_upper"])
        table[f"{length} held"] = held.astype(float).where(true.notna())
    return table


def coverage(plant, seeds):
    table = pd.concat([judged(plant(np.random.default_rng(seed))) for seed in seeds])
    figures = {
        name: np.average(held.dropna(), weights=table.share[held.notna()])
        for name, held in table.filter(like="held").items()
    }
    widths = (table.upper - table.lower) / 2
    needed = (table.gain - table.truth).abs().groupby(table.input).transform("quantile", 0.9)
    return figures | {"width": (widths / needed).median(), "bounded": np.isfinite(widths).mean()}


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    names = sys.argv[2:] or PLANTS
    rows = {name: coverage(PLANTS[name], range(runs)) for name in names}
    print(pd.DataFrame(rows).T.round(2).to_string(na_rep=""))
