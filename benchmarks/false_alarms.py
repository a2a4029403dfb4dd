"""python -m benchmarks.false_alarms FOLDER: how often the checks on inputs flag a log's rows.

Each CSV file is as for `dated_logs`. Every row counts as sound, so true faults count against us.
A table is each of the last three fifths, after a fit to all before it. A stream is the last four
fifths, with a label for every row.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.dated_logs import fit, futures
from benchmarks.shared import logs, report
from emlr_kit import OnlineEMLR
from emlr_kit.core.model import FROZEN_INPUT, MISSING_INPUT, UNUSUAL_COMBINATION

MOST_FLAGGED = 2.0  # per cent
KINDS = "frozen", "zero", "unusual", "any"


def is_complete(model, X):
    """Whether each row has every reading, so that only a dead zero can make one missing."""
    return ~np.isnan(replace(model.columns, gauges=(), terms=()).encode(X)).any(axis=1)


def in_tables(X, y):
    flags = []
    for start, stop in futures(y):
        model = fit(X, y[:start], lags="auto").model_
        rows, doubts = model.examine(X[:stop])
        dead = np.isnan(rows).any(axis=1) & is_complete(model, X[:stop])
        found = doubts.frozen, dead, doubts.unusual
        flags.append(np.column_stack(found)[start:])
    return np.vstack(flags)


def in_a_stream(X, y):
    start = len(y) // 5
    batch = fit(X, y[:start], lags="auto")
    found = OnlineEMLR(batch).replay(X[start:], y[start:])
    dead = (found.status == MISSING_INPUT) & is_complete(batch.model_, X[start:])
    return np.column_stack(
        [found.status == FROZEN_INPUT, dead, found.status == UNUSUAL_COMBINATION]
    )


def percentages(flags):
    return 100 * np.append(flags.mean(axis=0), flags.any(axis=1).mean())


if __name__ == "__main__":
    ways = {"table": in_tables, "stream": in_a_stream}
    table = pd.DataFrame(
        {
            name: np.concatenate([percentages(way(X, y)) for way in ways.values()])
            for name, X, y in logs(*sys.argv[1:])
        },
        index=pd.MultiIndex.from_product([ways, KINDS]),
    ).T
    print(table.round(2).to_string())
    report(
        [
            (f"% of rows flagged in a {way}: {figure}", table[way, "any"].agg(figure), MOST_FLAGGED)
            for way in ways
            for figure in ("mean", "max")
        ]
    )
