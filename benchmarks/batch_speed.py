"""python -m benchmarks.batch_speed [FOLDER ...]: fitting and predicting, beside peers.

The folders hold real tables, as CSV files with their targets last.
"""

import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
from cubist import Cubist
from lightgbm import LGBMRegressor
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from benchmarks.shared import friedman, geometric_mean, memory, report, seconds, tables
from emlr_kit import EMLRRegressor


def real_tables(folders):
    ours, boosted = EMLRRegressor(), LGBMRegressor(n_jobs=1, verbose=-1)
    ratios = pd.Series(
        {
            name: seconds(partial(ours.fit, X, y)) / seconds(partial(boosted.fit, X, y))
            for folder in folders
            for name, X, y in tables(folder)
        }
    )
    print("Our time to fit over LightGBM's:", ratios.round(2).to_string(), sep="\n")
    yield "fit real tables / LightGBM, in the mean", geometric_mean(ratios), 1
    yield "fit real tables / LightGBM, at worst", ratios.max(), 3


def one_row():
    X, y = (each.to_numpy() for each in friedman(20_000, 10))
    ours, plain = (
        seconds(lambda m=model, row=X[:1]: [m.predict(row) for _ in range(2_000)])
        for model in (
            EMLRRegressor().fit(X, y),
            DecisionTreeRegressor(max_leaf_nodes=256).fit(X, y),
        )
    )
    yield "predict one row / scikit-learn's plain tree", ours / plain, 0.33


def figures():
    tall, wide, huge = friedman(200_000, 10), friedman(50_000, 80), friedman(2_000_000, 10)
    ours, boosted = EMLRRegressor(), LGBMRegressor(n_jobs=1, verbose=-1)
    fit = seconds(lambda: ours.fit(*tall))
    Path("/proc/self/clear_refs").write_text("5")  # restarts the record of peak memory
    before = memory()
    yield (
        "fit 2,000,000 × 10 / fit 200,000 × 10",
        seconds(lambda: EMLRRegressor().fit(*huge), 1) / fit,
        13,
    )
    yield (
        "its peak extra memory / the data's size",
        (memory("VmHWM") - before) / huge[0].size / 8,
        3,
    )

    yield "fit 200,000 × 10 / Cubist", fit / seconds(lambda: Cubist().fit(*tall), 1), 0.08
    yield "fit 200,000 × 10 / LightGBM", fit / seconds(lambda: boosted.fit(*tall)), 0.95
    # LightGBM's first tree has constant leaves, so the second is the one that is timed.
    linear = LGBMRegressor(
        n_estimators=2, num_leaves=ours.n_leaves_, linear_tree=True, n_jobs=1, verbose=-1
    ).fit(*tall)
    rows = friedman(1_000_000, 10)[0]
    peer = seconds(lambda: linear.predict(rows, start_iteration=1))
    yield (
        "predict 1,000,000 × 10 / a LightGBM linear tree",
        seconds(lambda: ours.predict(rows)) / peer,
        0.28,
    )
    yield (
        "fit 50,000 × 80 / LightGBM",
        seconds(lambda: ours.fit(*wide)) / seconds(lambda: boosted.fit(*wide)),
        0.85,
    )
    wider = friedman(20_000, 200)
    yield (
        "fit 20,000 × 200 / LightGBM",
        seconds(lambda: ours.fit(*wider)) / seconds(lambda: boosted.fit(*wider)),
        0.85,
    )

    one, two = (
        seconds(lambda n=n: EMLRRegressor(n_jobs=n).fit(*tall), 5, time.perf_counter)
        for n in (1, 2)
    )
    yield "fit on two threads / on one, by the clock", two / one, 0.667


if __name__ == "__main__":
    with threadpool_limits(1):
        report([*figures(), *one_row(), *(real_tables(sys.argv[1:]) if sys.argv[1:] else ())])
