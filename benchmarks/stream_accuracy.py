"""python -m benchmarks.stream_accuracy FOLDER: MAE beside River's regressors. It takes a while."""

import sys

import numpy as np
import pandas as pd
from river import forest, linear_model, preprocessing, rules, tree

from benchmarks.shared import tables
from emlr_kit import EMLRRegressor, OnlineEMLR

PEERS = [
    linear_model.LinearRegression(),
    tree.HoeffdingTreeRegressor(),
    tree.HoeffdingAdaptiveTreeRegressor(seed=0),
    rules.AMRules(),
    forest.ARFRegressor(seed=0),
]


def replay(model, pairs, delay, **options):
    """Predict each row. Its label is learned just before the row `delay` places later."""
    for i, (row, _) in enumerate(pairs):
        if i >= delay:
            model.learn_one(*pairs[i - delay])
        yield model.predict_one(row, **options)


def score(X, y, delay):
    n = len(y) // 5
    pairs, actual = list(zip(X.to_dict("records"), y, strict=True)), y[n:].to_numpy()

    def error(predictions):
        return np.abs(np.fromiter(predictions, float) - actual).mean()

    def peer_error(peer):
        model = preprocessing.StandardScaler() | peer.clone()
        for pair in pairs[:n]:
            model.learn_one(*pair)
        return error(replay(model, pairs[n:], delay))

    model = EMLRRegressor().fit(X[:n], y[:n])
    intervals = list(replay(OnlineEMLR(model), pairs[n:], delay, with_interval=True))
    ours = error(interval.center for interval in intervals)
    return {
        "best River": ours / min(map(peer_error, PEERS)),
        "last label": ours / error(y.to_numpy()[np.maximum(np.arange(n, len(y)) - delay, n - 1)]),
        "frozen": ours / error(model.predict(X[n:])),
        "coverage": np.mean([label in each for label, each in zip(actual, intervals, strict=True)]),
    }


if __name__ == "__main__":
    for delay in (1, 24):
        results = pd.DataFrame({name: score(X, y, delay) for name, X, y in tables(sys.argv[1])}).T
        results.loc["geometric mean"] = np.exp(np.log(results).mean())
        print(
            f"Delay {delay}. Our MAE over each peer's:",
            results.round(3).to_string(),
            sep="\n",
            flush=True,
        )
