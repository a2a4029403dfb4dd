"""python -m benchmarks.batch_accuracy FOLDER: RMSE over four shuffled folds, beside peers."""

import sys

import numpy as np
import pandas as pd
from cubist import Cubist
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.shared import geometric_mean, tables
from emlr_kit import EMLRRegressor

FOLDS = KFold(4, shuffle=True, random_state=0)
PEERS = {
    "Cubist": Cubist(n_committees=1, random_state=0),
    "linear": LinearRegression(),
    "classic": EMLRRegressor.classic(2, min_samples_leaf=100),
    "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1, random_state=0),
}


def score(X, y):
    order = np.random.default_rng(0).permutation(len(y))  # here the order of rows means nothing
    X, y = (each.iloc[order].reset_index(drop=True) for each in (X, y))
    predicted, covered, leaves = np.empty(len(y)), np.empty(len(y)), []
    for train, test in FOLDS.split(X):
        model = EMLRRegressor().fit(X.iloc[train], y.iloc[train])
        low, high = model.predict_interval(X.iloc[test]).T
        predicted[test] = model.predict(X.iloc[test])
        covered[test] = y.iloc[test].between(low, high)
        leaves.append(model.n_leaves_)
    ratios = {
        name: np.linalg.norm(predicted - y)
        / np.linalg.norm(cross_val_predict(peer, X, y, cv=FOLDS) - y)
        for name, peer in PEERS.items()
    }
    return ratios | {"leaves": round(np.mean(leaves)), "coverage": covered.mean()}


if __name__ == "__main__":
    results = pd.DataFrame({name: score(X, y) for name, X, y in tables(sys.argv[1])}).T
    print("Our RMSE over each peer's:", results.round(3).to_string(), sep="\n")
    kept = results.drop(index=sys.argv[2:])  # any further arguments name tables to keep out of it
    print("Geometric mean:", geometric_mean(kept[list(PEERS)]).round(3).to_dict())
