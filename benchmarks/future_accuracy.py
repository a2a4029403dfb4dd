"""python -m benchmarks.future_accuracy FOLDER: fit on the past, and score what follows.

Each CSV file is a history in time order, with its target last. A model is fitted to the first two,
three and four fifths, and each time predicts the next fifth with no updates.
"""

import sys

import numpy as np
import pandas as pd
from cubist import Cubist
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.shared import geometric_mean, report, tables
from emlr_kit import EMLRRegressor

PEERS = {
    "ridge": make_pipeline(StandardScaler(), RidgeCV()),
    "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1, random_state=0),
    "Cubist": Cubist(n_committees=1, random_state=0),
}


def futures(estimator, X, y):
    """Each fitted model, the rows up to the end of its future, and that future's targets."""
    for fifths in (2, 3, 4):
        start, stop = fifths * len(y) // 5, (fifths + 1) * len(y) // 5
        yield clone(estimator).fit(X[:start], y[:start]), X[:stop], y[start:stop].to_numpy()


def rmse(fits):
    errors = [model.predict(X)[-len(actual) :] - actual for model, X, actual in fits]
    return np.sqrt(np.mean(np.concatenate(errors) ** 2))


def score(X, y):
    fits, missed = list(futures(EMLRRegressor(), X, y)), []
    for model, rows, actual in fits:
        low, high = model.predict_interval(rows[-len(actual) :]).T
        missed.append(np.mean((actual < low) | (actual > high)))
    ratios = {name: rmse(fits) / rmse(futures(peer, X, y)) for name, peer in PEERS.items()}
    return ratios | {
        "best": max(ratios.values()),
        "missed": np.mean(missed),
        "leaves": np.mean([model.n_leaves_ for model, _, _ in fits]),
    }


if __name__ == "__main__":
    results = pd.DataFrame({name: score(X, y) for name, X, y in tables(sys.argv[1])}).T
    means = geometric_mean(results[[*PEERS, "best"]])
    print("Our RMSE over each peer's:", results.round(3).to_string(), sep="\n")
    print("Geometric mean:", means.round(3).to_dict())
    report(
        [
            ("RMSE / the best peer's, in the mean", means["best"], 1.05),
            ("RMSE / ridge's, at worst", results["ridge"].max(), 1.1),
            ("missed by 90% intervals, in the mean", results["missed"].mean(), 0.16),
            ("missed by 90% intervals, at worst", results["missed"].max(), 0.3),
            ("leaves, in the median", results["leaves"].median(), 30),
        ]
    )
