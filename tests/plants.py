"""Seeded data that many tests share."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def regimes(n=3000, seed=0, noise=0.5, boundary=0.35):
    """Three linear regimes in `load`, with jumps between them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 1, (n, 3)), columns=["load", "air", "feed"])
    equations = [10 + 8 * X.air, 2 - 6 * X.air + 5 * X.feed, 15 * X.load - 7 * X.feed + 4]
    truth = np.select([X.load <= boundary, X.load <= 0.7, True], equations)
    return X, pd.Series(truth + noise * rng.normal(size=n), name="yield")


def plant(n=3000, seed=0):
    """`regimes`, with a target near 30 to 60."""
    X, y = regimes(n, seed)
    return X, 1.3 * y + 35


def wandering(rng, shape, correlation):
    """Unit variance down each column, with this correlation between neighbours."""
    shocks = rng.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks, axis=0)


def slow_line(n=4000, seed=0):
    """One true line, whose inputs and noise both wander slowly."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(wandering(rng, (n, 4), 0.99), columns=list("abcd"))
    return X, (X @ [3, -2, 1, 0.5] + wandering(rng, n, 0.98)).rename("y")


def covered(bounds, actual):
    return float(np.mean((bounds[:, 0] <= actual) & (actual <= bounds[:, 1])))


def messy(n=1500, seed=0):
    """Missing values, text, a boolean, a constant, a large offset and dates, all at once."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=n, freq="h"),
            "temp": rng.normal(20, 5, n).round(2),
            "fuel": rng.choice(["gas", "oil", "coal", "木", ""], n),
            "pressure": rng.normal(101_325, 300, n).round(),
            "bypass": rng.random(n) < 0.3,
            "one": 1.0,
        }
    )
    y = np.where(X.fuel == "oil", -2, 1) * (X.temp - 20) + 3 * X.bypass
    y += np.abs(X.pressure - 101_325) / 50 + 0.3 * rng.normal(size=n)
    X.loc[rng.random(n) < 0.05, "temp"] = np.nan
    X.loc[rng.random(n) < 0.05, "fuel"] = None
    return X, y.rename("power")


def odd_tables():
    """The degenerate inputs that every part must take, by name."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    return {
        "constant column": (X.assign(b=7.0), 2 * X.a),
        "constant target": (X, pd.Series(np.full(60, 3.0))),
        "one row": (X[:1], pd.Series([4.0])),
        "wide": (pd.DataFrame(rng.normal(size=(6, 20))).add_prefix("c"), X.a[:6]),
        "only text": (pd.DataFrame({"k": ["a", "b", "c"] * 20}), pd.Series([1.0, 2.0, 5.0] * 20)),
        "all missing": (X.assign(b=np.nan), 2 * X.a),
    }


def rmse(predicted, actual):
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2)))


def replay(online, X, y, delay=1):
    """Predict each row, learning each label `delay` rows later. Returns the absolute errors."""
    rows, labels, errors = X.to_dict("records"), list(y), []
    for i, row in enumerate(rows):
        errors.append(abs(online.predict_one(row) - labels[i]))
        if i + 1 >= delay:
            online.learn_one(rows[i + 1 - delay], labels[i + 1 - delay])
    return np.array(errors)


def lagged(x, delay, time_constant):
    """A column through a dead time and a first-order lag, from rest. It needs no kernel."""
    rate = -np.expm1(-1 / time_constant) if time_constant else 1.0
    return x.shift(delay, fill_value=x.iloc[0]).ewm(alpha=rate, adjust=False).mean()


def lagging(n=4000, seed=0, delay=7, time_constant=12, memory=0.9, noise=0.1):
    """The target follows flow late and slowly, and temp at once. It was running before row 0."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n + 1000, 3)), columns=["flow", "temp", "idle"])
    X = X.ewm(alpha=1 - memory, adjust=False).mean()[500:]
    X = X / X.std() + [50, 20, 0]
    y = 3 * lagged(X.flow, delay, time_constant) + X.temp + noise * rng.normal(size=len(X))
    return X[500:].reset_index(drop=True), y[500:].reset_index(drop=True).rename("y")
