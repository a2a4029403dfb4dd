"""python -m benchmarks.soft_sensor: choosing inputs for a laboratory's results, among 60 tags.

In the simulated column, 5 tags drive the product through lags, 40 are their close neighbours, and
15 are unrelated. Rows are 5 minutes apart, and the laboratory samples every 8 hours for 100 days.
The peers get three lags of every tag. Errors are against the true product value, on later rows.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.shared import geometric_mean, report
from emlr_kit import EMLRRegressor

ROWS, HISTORY, LABEL_EVERY, SEEDS = 40_000, 28_800, 96, range(100, 120)
# Each true input's gain, and its delay and time constant in rows.
TRUE = {
    "feed": (0.32, 5, 8),
    "reflux": (-0.3, 2, 6),
    "tray": (0.3, 1, 3),
    "pressure": (-0.2, 0, 2),
    "preheat": (0.2, 9, 12),
}


def response(x, delay, time_constant):
    keep = np.exp(-1 / time_constant)
    return lfilter([0] * delay + [1 - keep], [1, -keep], x - x[0]) + x[0]


def column(seed):
    """The tags, the laboratory's results, and the true product value at every row."""
    rng = np.random.default_rng(seed)

    def wander(rows):
        keep = np.exp(-1 / rows)
        return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=ROWS))

    load = wander(150)
    tags = {name: 0.5 * load + 0.87 * wander(rng.uniform(15, 60)) for name in TRUE}
    truth = 3 + 0.06 * wander(3_000)
    truth += sum(gain * response(tags[name], *lag) for name, (gain, *lag) in TRUE.items())
    for k, name in enumerate([*TRUE] * 8):
        echo = response(tags[name], rng.integers(0, 4), rng.uniform(0.1, 4))
        tags[f"near_{k}"] = echo + rng.uniform(0.25, 0.5) * wander(rng.uniform(6, 120))
    tags |= {f"other_{k}": wander(rng.uniform(6, 1_000)) for k in range(15)}
    X = pd.DataFrame(tags, pd.date_range("2025-01-01", periods=ROWS, freq="5min"))
    results = pd.Series(truth + rng.normal(0, 0.05, ROWS), X.index)
    is_sampled = np.arange(ROWS) % LABEL_EVERY == 70
    return X + rng.normal(0, 0.03, X.shape), results.where(is_sampled), truth


def peer_predictions(X, y):
    lags = (0, 2), (2, 5), (7, 10)
    bank = np.column_stack([response(X[name].to_numpy(), *lag) for name in X for lag in lags])
    known = np.flatnonzero(y[:HISTORY].notna())
    for peer in (
        RidgeCV(np.logspace(-2, 3, 11)),
        LassoCV(cv=5, max_iter=3_000, tol=1e-3),
        GridSearchCV(PLSRegression(), {"n_components": [3, 6, 10, 15, 25]}),
    ):
        yield make_pipeline(StandardScaler(), peer).fit(bank[known], y.iloc[known]).predict(bank)


def score(seed):
    X, y, truth = column(seed)
    model = EMLRRegressor(lags="auto").fit(X[:HISTORY], y[:HISTORY])
    ours, *peers = (
        np.sqrt(np.mean((np.ravel(predicted) - truth)[HISTORY:] ** 2))
        for predicted in (model.predict(X), *peer_predictions(X, y))
    )
    used = set(model.inputs().input)
    return ours / min(peers), len(used), len(TRUE.keys() - used)


if __name__ == "__main__":
    ratios, inputs, lost = np.array([score(seed) for seed in SEEDS]).T
    report(
        [
            ("error / the best of ridge, lasso and PLS", geometric_mean(ratios), 0.9),
            ("tags kept, of 60", inputs.mean(), 9),
            ("true inputs lost, of 5", lost.mean(), 0.7),
        ]
    )
