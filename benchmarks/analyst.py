"""What a capable analyst would fit to a dated log: the usual models, on features made by hand."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from cubist import Cubist
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from benchmarks.stream_peers import TIME_CONSTANTS

PENALTIES = np.logspace(-1, 4, 6)
RIDGE = make_pipeline(StandardScaler(), RidgeCV(PENALTIES))
LIGHTGBM = LGBMRegressor(n_jobs=1, verbose=-1, random_state=0)
CATBOOST = CatBoostRegressor(iterations=500, thread_count=1, verbose=0, allow_writing_files=False)
CUBIST = Cubist(n_committees=1, random_state=0)
REFITS = 12  # of a day-ahead model, evenly over the scored rows
DAYS_BACK = 2, 3, 7, 14  # at which a day-ahead model is given the target


def readings(X):
    """The inputs as numbers. A gap takes the last reading."""
    return pd.get_dummies(X.drop(columns="time"), dtype=float).ffill().bfill().fillna(0.0)


def calendar(X):
    time = X["time"].dt
    return pd.DataFrame({"hour": time.hour + time.minute / 60, "weekday": time.day_of_week})


def features(X, dated, lagged):
    parts = [readings(X), calendar(X)] if dated else [readings(X)]
    if lagged:
        numbers = parts[0][X.select_dtypes("number").columns]
        half_life = np.log(2) * X["time"].diff().median()
        parts += [
            numbers.ewm(halflife=steps * half_life, times=X["time"]).mean()
            for steps in TIME_CONSTANTS
        ]
    return pd.concat(parts, axis=1).to_numpy(float).round(9)


def hour_of_week(X):
    hour, weekday = calendar(X).astype(int).to_numpy().T
    return pd.get_dummies(hour + 24 * weekday, dtype=float)


def regression(model, X, y, dated, lagged):
    rows, known = pd.DataFrame(features(X, dated, lagged)).add_prefix("x"), y.dropna()
    return clone(model).fit(rows.loc[known.index], known).predict(rows[len(y) :])


def time_of_week(X, y, lagged):
    """A level for each hour of the week, and a broken line in each input, as in LBNL's baseline."""
    rows, known = features(X, dated=False, lagged=lagged), y.dropna()
    lines = SplineTransformer(n_knots=6, degree=1).fit(rows[: len(y)]).transform(rows)
    levels = [pd.get_dummies(each, dtype=float) for _, each in calendar(X).astype(int).items()]
    design = np.hstack([lines, *levels, hour_of_week(X)])
    return RidgeCV(PENALTIES).fit(design[known.index], known).predict(design[len(y) :])


def peers(lagged):
    """Each takes all rows so far and the history's labels, and predicts the rows after it."""
    found = {
        "ridge": partial(regression, RIDGE, dated=False, lagged=lagged),
        "time of week": partial(time_of_week, lagged=lagged),
        "LightGBM": partial(regression, LIGHTGBM, dated=True, lagged=lagged),
        "CatBoost": partial(regression, CATBOOST, dated=True, lagged=lagged),
    }
    cubist = partial(regression, CUBIST, dated=True, lagged=False)
    return found if lagged else found | {"Cubist": cubist}


def day_ahead_forecasts(X, y, n, known):
    """For the rows after the first n: last week's target, and two models that are refitted.

    `known` says for each row how many labels are known when it is forecast.
    """
    times, held, latest = X["time"], y.ffill().bfill(), np.maximum(known - 1, 0)
    rows_a_day = round(pd.Timedelta(days=1) / times.diff().median())

    def days_before(days):
        at = np.searchsorted(times, times - pd.Timedelta(days=days), side="right") - 1
        return held.to_numpy()[np.maximum(at, 0)]

    yield days_before(7)[n:]
    last_day = held.rolling(rows_a_day, min_periods=1).mean()
    past = [*map(days_before, DAYS_BACK), held[latest], last_day[latest]]
    rows = np.column_stack([features(X, dated=True, lagged=True), *past])
    for model, design in ((LIGHTGBM, rows), (RIDGE, np.hstack([rows, hour_of_week(X)]))):
        parts = []
        for start, stop in pairwise(np.linspace(n, len(y), REFITS + 1).astype(int)):
            labels = y[: known[start]].dropna()
            fitted = clone(model).fit(design[labels.index], labels)
            parts.append(fitted.predict(design[start:stop]))
        yield np.concatenate(parts)
