"""python -m benchmarks.stream_accuracy FOLDER: a stream's MAE over its peers', and left alone.

Each CSV file is a stream in time order, of at least 2,000 rows, with its target last. Every model
gets the first fifth as history. River's regressors take some minutes for 10,000 rows.
"""

import copy
import sys

import numpy as np
import pandas as pd

from benchmarks.shared import report, tables
from benchmarks.stream_peers import filters, primed_river, replay
from emlr_kit import EMLRRegressor, OnlineEMLR

# A label is known `delay` rows after its row, and only every `every`-th row gets one.
LABELS = {"prompt": (1, 1), "late": (24, 1), "laboratory": (24, 24)}
STOPS, ROWS_ALONE = 8, 1_000  # how often in a stream its labels stop, and for how long
# The most that our MAE may be over the best peer's, in the geometric mean.
TARGETS = {
    None: {"prompt": 0.92, "late": 1.06, "laboratory": 1.21},
    "auto": {"prompt": 0.89, "late": 0.88, "laboratory": 0.98},
}


def mae(predictions, actual):
    return float(np.abs(np.asarray(predictions) - actual.to_numpy()).mean())


def missed(bounds, actual):
    return float(((actual < bounds[:, 0]) | (actual > bounds[:, 1])).mean())


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def beside_peers(models, X, y, n):
    """Our MAE over the best peer's, River's best and the frozen model's, by lags and labels."""
    primed = primed_river(X[:n], y[:n])
    for labels, timing in LABELS.items():
        river = min(mae(replay(copy.deepcopy(each), X, y, n, *timing), y[n:]) for each in primed)
        best = min(river, *(mae(each, y[n:]) for each in filters(X, y, n, *timing)))
        for lags, model in models.items():
            ours = mae(replay(OnlineEMLR(model), X, y, n, *timing), y[n:])
            frozen = mae(model.predict(X)[n:], y[n:])
            yield (
                (lags, labels),
                {"best": ours / best, "River": ours / river, "frozen": ours / frozen},
            )


def left_alone(model, X, y, n):
    """The stream and its snapshot after labels stop: MAE over the frozen model's, and misses."""
    online, results = OnlineEMLR(model), []
    for stop in np.linspace(0.35 * len(y), len(y) - ROWS_ALONE, STOPS).astype(int):
        online.learn_many(X[n:stop], y[n:stop])
        n, ahead, actual = stop, X[stop:][:ROWS_ALONE], y[stop:][:ROWS_ALONE]
        live, snapshot = copy.deepcopy(online), online.snapshot()
        answers = [live.predict_one(row, with_interval=True) for row in ahead.to_dict("records")]
        bounds = np.array([(answer.lower, answer.upper) for answer in answers])
        live = copy.deepcopy(online)
        results.append(
            {
                "frozen": mae(model.predict(ahead), actual),
                "live": mae([live.predict_one(row) for row in ahead.to_dict("records")], actual),
                "snapshot": mae(snapshot.predict(ahead), actual),
                "live missed": missed(bounds, actual),
                "snapshot missed": missed(snapshot.predict_interval(ahead), actual),
            }
        )
    means = pd.DataFrame(results).mean()
    means[["live", "snapshot"]] /= means["frozen"]
    return means.drop("frozen")


def main(folder):
    ratios, alone, figures = {}, {}, []
    for name, X, y in tables(folder):
        n = len(y) // 5
        models = {lags: EMLRRegressor(lags=lags).fit(X[:n], y[:n]) for lags in TARGETS}
        for case, each in beside_peers(models, X, y, n):
            ratios.setdefault(case, {})[name] = each
        alone[name] = left_alone(models[None], X, y, n)

    for (lags, labels), by_stream in ratios.items():
        table, title = pd.DataFrame(by_stream).T, f"lags={lags}, {labels} labels"
        table.loc["geometric mean"] = mean = geometric_mean(table)
        print(f"{title}. Our MAE over each one's:", table.round(3).to_string(), "", sep="\n")
        figures.append((f"{title}: over the best peer", mean["best"], TARGETS[lags][labels]))
        if lags:
            figures.append((f"{title}: the worst stream", table["best"].max(), 1.3))
        elif labels == "laboratory":
            figures.append((f"{title}: over River's best", mean["River"], 0.72))

    table = pd.DataFrame(alone).T
    print("With no labels. MAE over the frozen model's:", table.round(3).to_string(), "", sep="\n")
    for kind in ("live", "snapshot"):
        figures += [
            (f"no labels, {kind}: over the frozen model", geometric_mean(table[kind]), 0.9),
            (f"no labels, {kind}: the worst stream", table[kind].max(), 1.15),
            (f"no labels, {kind}: missed by 90% intervals", table[f"{kind} missed"].mean(), 0.2),
        ]
    report(figures)


if __name__ == "__main__":
    main(sys.argv[1])
