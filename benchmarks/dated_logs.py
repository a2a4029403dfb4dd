"""python -m benchmarks.dated_logs future|stream|steady|speed FOLDER: raw logs, against an analyst.

Each CSV file has a column `time`, the inputs and last the target, with its gaps and blanks. We get
it as it is, and the peers in `analyst.py` get features made by hand.

future  fit the first two, three and four fifths, and each time predict the next fifth
stream  fit the first fifth with lags="auto", then learn on the way or forecast a day ahead
steady  how far the model moves when the history grows by 2% or the seed changes
speed   the time to fit and to predict, over LightGBM's with its features
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks import analyst
from benchmarks.shared import geometric_mean, logs, report, seconds
from benchmarks.stream_accuracy import LABELS, missed
from benchmarks.stream_peers import filters
from emlr_kit import EMLRRegressor, OnlineEMLR

SEEDS = 0, 1
FEWEST_STREAM_LABELS = 1_000
STREAM_TARGETS = {"prompt": 0.86, "late": 0.85, "laboratory": 0.95, "day ahead": 0.92}


def fit(X, y, **params):
    """`y` has the history's labels. Without lags, the rows that have none are of no use."""
    rows = y.index if params.get("lags") else y.dropna().index
    return EMLRRegressor(**params).fit(X.loc[rows], y[rows])


def futures(y):
    return [(fifths * len(y) // 5, (fifths + 1) * len(y) // 5) for fifths in (2, 3, 4)]


def rmse(predictions, y):
    """Of the predictions for each future in turn."""
    errors = np.concatenate(predictions) - y[futures(y)[0][0] :]
    return np.sqrt((errors**2).mean())


def our_future(X, y, lags, seed):
    predictions, misses, numbers = [], [], []
    for start, stop in futures(y):
        model, actual = fit(X, y[:start], lags=lags, random_state=seed), y[start:stop]
        predictions.append(model.predict(X[:stop])[start:])
        misses.append(
            missed(model.predict_interval(X[:stop])[start:][actual.notna()], actual.dropna())
        )
        numbers.append(model.n_leaves_ + np.count_nonzero(model.model_.slopes))
    return rmse(predictions, y), np.mean(misses), np.mean(numbers)


def peer_errors(X, y, lagged):
    return {
        name: rmse([peer(X[:stop], y[:start]) for start, stop in futures(y)], y)
        for name, peer in analyst.peers(lagged).items()
    }


def future(data):
    rows = {}
    for name, X, y in data:
        plain, lagged = (
            np.mean([our_future(X, y, lags, seed) for seed in SEEDS], axis=0)
            for lags in (None, "auto")
        )
        best, lagged_peers = min(peer_errors(X, y, False).values()), peer_errors(X, y, True)
        rows[name] = {
            "defaults": plain[0] / best,
            "lags": lagged[0] / min(best, *lagged_peers.values()),
            "lagged CatBoost": lagged[0] / lagged_peers["CatBoost"],
            "missed": lagged[1],
            "numbers": lagged[2],
        }
    table = pd.DataFrame(rows).T
    print("Our RMSE over the best peer's:", table.round(3).to_string(), sep="\n")
    yield "defaults / the best peer without lags", geometric_mean(table["defaults"]), 1.05
    yield "with lags / the best peer", geometric_mean(table["lags"]), 1.03
    yield "with lags / the best peer, at worst", table["lags"].max(), 1.4
    yield "missed by 90% intervals, from 10%", abs(table["missed"].mean() - 0.1), 0.03
    yield "numbers in the equations, in the median", table["numbers"].median(), 60


def streamed(model, X, y, n, known, every):
    """Predict the rows after the first n. `known` says for each how many labels have come."""
    online, rows, predictions, due = OnlineEMLR(model), X.to_dict("records"), [], n
    for now in range(n, len(y)):
        for at in range(due, known[now]):
            if at % every == 0 and not np.isnan(y[at]):
                online.learn_one(rows[at], y[at])
        due = max(due, known[now])
        predictions.append(online.predict_one(rows[now]))
    return np.array(predictions)


def stream_ratios(X, y):
    n, times = len(y) // 5, X["time"]
    model, held = fit(X, y[:n], lags="auto"), y.ffill().bfill()

    def over_best(known, every, peers):
        ours = streamed(model, X, y.to_numpy(), n, known, every)
        return (ours - y[n:]).abs().mean() / min((each - y[n:]).abs().mean() for each in peers)

    for labels, (delay, every) in LABELS.items():
        inputs = analyst.readings(X), analyst.readings(X).join(analyst.calendar(X))
        peers = (each for rows in inputs for each in filters(rows, held, n, delay, every))
        yield labels, over_best(np.arange(len(y)) - delay + 1, every, peers)
    step, span = times.diff().median(), times.iloc[-1] - times.iloc[0]
    if pd.Timedelta("10min") <= step <= pd.Timedelta("1h") and span >= pd.Timedelta(days=100):
        noon_before = times.dt.normalize() - pd.Timedelta(hours=12)
        known = np.searchsorted(times, noon_before, side="right")
        yield "day ahead", over_best(known, 1, analyst.day_ahead_forecasts(X, y, n, known))


def stream(data):
    ratios = {n: dict(stream_ratios(X, y)) for n, X, y in data if y.count() >= FEWEST_STREAM_LABELS}
    table = pd.DataFrame(ratios).T
    print("Our MAE over the best peer's:", table.round(3).to_string(), sep="\n")
    for labels in table:
        yield f"{labels} / the best peer", geometric_mean(table[labels]), STREAM_TARGETS[labels]


def steady(data):
    rows = {}
    for name, X, y in data:
        ends, new = [int(share * len(y)) for share in (0.76, 0.775, 0.79, 0.79)], int(0.8 * len(y))
        models = [fit(X, y[:end], random_state=seed) for seed, end in enumerate(ends)]
        leaves = [model.n_leaves_ for model in models]
        predicted = np.array([model.predict(X[new:]) for model in models])
        error = np.sqrt(np.nanmean((predicted - y[new:].to_numpy()) ** 2))
        rows[name] = max(leaves) / min(leaves), np.sqrt(predicted.var(axis=0).mean()) / error
    table = pd.DataFrame(rows, index=["leaves", "moved"]).T
    print(table.round(3).to_string())
    yield "the most leaves / the fewest", geometric_mean(table["leaves"]), 1.6
    yield "the predictions' spread / their error", table["moved"].mean(), 0.2


def time_ratios(X, y):
    known, boosted, lagged = y.notna(), clone(analyst.LIGHTGBM), EMLRRegressor(lags="auto")

    def boost(with_lags):
        boosted.fit(analyst.features(X, True, with_lags)[known], y[known])

    return (
        seconds(partial(fit, X, y)) / seconds(partial(boost, False)),
        seconds(partial(lagged.fit, X, y)) / seconds(partial(boost, True)),
        seconds(partial(lagged.predict, X))
        / seconds(lambda: boosted.predict(analyst.features(X, True, True))),
    )


def speed(data):
    targets = {"fit": 0.8, "fit with lags": 1.0, "predict": 0.08}
    with threadpool_limits(1):
        table = pd.DataFrame({name: time_ratios(X, y) for name, X, y in data}, index=targets).T
    print("Our time over LightGBM's:", table.round(2).to_string(), sep="\n")
    for job, most in targets.items():
        yield f"{job} / LightGBM", geometric_mean(table[job]), most


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (future, stream, steady, speed)}
    if len(sys.argv) != 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    report(list(jobs[sys.argv[1]](logs(sys.argv[2]))))
