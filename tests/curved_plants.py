"""Plants whose targets bend, and a sweep that shows a step or a reversal."""

import numpy as np
import pandas as pd

BILL_NOISE = 1.5
SHAPES = {
    "heating": lambda temp: 10 + 5 * np.maximum(15 - temp, 0),
    "V": lambda temp: 10 + 5 * np.abs(temp - 13),
}


def bills(shape, seed, dated=False):
    """A year of monthly bills."""
    rng = np.random.default_rng(seed)
    temp = 13 - 11 * np.cos(2 * np.pi * np.arange(12) / 12) + rng.normal(0, 1.5, 12)
    index = pd.date_range("2023", periods=12, freq="MS") if dated else None
    y = SHAPES[shape](temp) + BILL_NOISE * rng.normal(size=12)
    return pd.DataFrame({"temp": temp}, index), pd.Series(y, index, name="bill")


def power_curve(wind):
    return 2000 / (1 + np.exp((8 - wind) / 1.2))


def turbine(seed, n=2000, derated=0.6):
    """It runs derated in one mode, so its tree has more than one leaf."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"wind": 9 * rng.weibull(2, n), "mode": rng.choice(["full", "quiet"], n)})
    power = power_curve(X.wind) * np.where(X["mode"] == "quiet", derated, 1)
    return X, (power + (20 + 0.05 * power) * rng.normal(size=n)).rename("power")


def building(seed, n=2500):
    """It is heated below 15 degrees, as its walls feel them: with a time constant of 6 rows."""
    rng = np.random.default_rng(seed)
    weather = pd.Series(rng.normal(size=n)).ewm(alpha=0.1).mean().to_numpy()
    X = pd.DataFrame({"temp": 12 + 7 * weather / weather.std(), "people": rng.uniform(0, 10, n)})
    felt = X.temp.ewm(alpha=-np.expm1(-1 / 6), adjust=False).mean()
    y = 10 + 5 * np.maximum(15 - felt, 0) + X.people + rng.normal(size=n)
    return X, y.rename("heat")


def assert_rises_smoothly(predict, steepest=1500):
    """Over every wind and far beyond, in both modes. `steepest` is in kW for each m/s."""
    wind = np.linspace(-60, 120, 6001)
    for mode in ("full", "quiet"):
        power = np.asarray(predict(pd.DataFrame({"wind": wind, "mode": mode})))
        slopes = np.diff(power) / np.diff(wind)
        assert slopes.min() >= -1e-6
        assert slopes.max() < steepest


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))
