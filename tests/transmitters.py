"""A plant whose transmitters can be made to fail."""

import numpy as np
import pandas as pd

from tests.plants import lagged, wandering

DAY = 144  # rows, ten minutes apart
HISTORY = 3000
LAGS = {"flow": ("30min", "1h")}


def boiler(seed, n=6000, dated=True, lagging=False):
    """Flow and pressure move together, and the temperature on its own. The noise's SD is one."""
    rng = np.random.default_rng(seed)
    load, leak, weather = wandering(rng, (n, 3), 0.95).T
    X = pd.DataFrame(
        {"flow": 100 + 10 * load, "pressure": 50 + 4 * load + leak, "temp": 80 + 5 * weather}
    )
    flow = lagged(X.flow, 3, 6) if lagging else X.flow
    y = 20 + 0.8 * flow + 1.5 * X.pressure - X.temp + rng.normal(size=n)
    if dated:
        X.insert(0, "time", pd.date_range("2024-01-01", periods=n, freq="10min"))
    return X, y.rename("steam")


def with_readings(X, rows, **columns):
    """A copy in which these columns have these values over a slice of rows."""
    X = X.copy()
    for name, values in columns.items():
        X.iloc[rows, X.columns.get_loc(name)] = values
    return X


def frozen(X, rows, name):
    return with_readings(X, rows, **{name: X[name].iloc[rows.start]})


def widths(bounds):
    return bounds[:, 1] - bounds[:, 0]
