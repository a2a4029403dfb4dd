"""How the samples of version 2's ledger were written. It must be run under release 0.2.0.

Each lagged stream is saved while forecasts wait. The figures say how that release went on.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from emlr_kit import EMLRRegressor, OnlineEMLR

SAMPLES = Path(__file__).with_name("samples")
HISTORY, SAVED_AT, END, DELAY = 300, 340, 360, 6
KINDS = {"text keys": "time", "no key": None}


def plant():
    steps = np.arange(END)
    X = pd.DataFrame({"flow": np.sin(steps**2 / 7), "temp": np.cos(steps / 3)})
    y = 3 * X.flow.shift(2).bfill().ewm(alpha=0.2).mean() + X.temp + 0.1 * np.sin(steps**3)
    return X, y


def run(online, start, stop):
    """Returns the lagged term with which each label was learned."""
    X, y = plant()
    times = pd.date_range("2024-05-01", periods=END, freq="h").astype(str)
    rows, terms = X.assign(time=times).to_dict("records"), []
    for now in range(start, stop):
        online.predict_one(rows[now])
        if now - DELAY >= HISTORY:
            online.learn_one(rows[now - DELAY], y[now - DELAY])
            terms.append(online.latest[0][2])
    return terms


def path_of(kind):
    return SAMPLES / f"version_2_{kind.replace(' ', '_')}.emlr"


if __name__ == "__main__":
    X, y = plant()
    model = EMLRRegressor(lags={"flow": (2, 4.5)}, max_leaf_nodes=1).fit(X[:HISTORY], y[:HISTORY])
    figures = {}
    for kind, key in KINDS.items():
        online = OnlineEMLR(model, forgetting=0.99, key=key)
        run(online, HISTORY, SAVED_AT)
        online.predict_many(X[:5] + 1)  # what-ifs
        online.save(path_of(kind))
        figures[kind] = run(online, SAVED_AT, END)
    (SAMPLES / "version_2_ledgers.json").write_text(json.dumps(figures, indent=1) + "\n")
