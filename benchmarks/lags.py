"""python -m benchmarks.lags [ROWS]: what lags cost in a fit, and on a stream (River 0.28)."""

import sys

import numpy as np
import pandas as pd
from river import preprocessing, tree
from threadpoolctl import threadpool_limits

from benchmarks.shared import report, seconds
from emlr_kit import EMLRRegressor, OnlineEMLR

LAGS = {"x0": (7, 12), "x1": (40, 3), "x2": (0, 60)}


def lagging_plant(rows, seed=0):
    """Ten wandering inputs. Three act through lags, and two at once, one of them with a bend."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(0, 4, (rows, 10))).ewm(alpha=0.1).mean().add_prefix("x")
    y = X.x3 + 2 * X.x4.abs() + rng.normal(0, 0.2, rows)
    for name, (delay, time_constant) in LAGS.items():
        late = X[name].shift(delay, fill_value=0)
        y += 3 * late.ewm(alpha=1 - np.exp(-1 / time_constant), adjust=False).mean()
    return X, y.rename("y")


if __name__ == "__main__":
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    X, y = lagging_plant(2 * rows)
    history = X[:rows], y[:rows]
    pairs = list(zip(X[rows:].to_dict("records"), y[rows:].tolist(), strict=True))

    def predict_then_learn(online):
        for row, label in pairs:
            online.predict_one(row)
            online.learn_one(row, label)

    with threadpool_limits(1):
        model = EMLRRegressor(lags="auto")
        plain = seconds(lambda: EMLRRegressor().fit(*history))
        searched = seconds(lambda: model.fit(*history))
        hoeffding = preprocessing.StandardScaler() | tree.HoeffdingTreeRegressor()
        peer = seconds(lambda: predict_then_learn(hoeffding.clone()))
        streamed = seconds(lambda: predict_then_learn(OnlineEMLR(model)))
    print("Found:", ", ".join(lag.name for lag in model.model_.columns.lags))
    report(
        [
            ('a fit with lags="auto" / a plain fit', searched / plain, 5),
            ("predict_one and learn_one with lags / Hoeffding tree", streamed / peer, 0.2),
        ]
    )
