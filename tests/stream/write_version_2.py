"""How the samples of version 2 were written. It must be run under release 0.2.0.

Each stream is saved half way through its rows, with labels on their way. The figures say what it
had learned by then, and how well that release did on the other half.
"""

import json
from pathlib import Path

import numpy as np

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import lagging, wandering
from tests.stream.plants import running

SAMPLES = Path(__file__).with_name("samples")
SAVED_AT, FIRST_ROWS = 1500, 100
DELAYS = {"seasonal": 1, "signed": 12, "lagged": 5, "fixed": 12}


def rows_of(kind):
    """A plant that has moved since its history, with a slow disturbance."""
    rng = np.random.default_rng(1)
    if kind == "lagged":
        X, y = lagging(1000 + 2 * SAVED_AT)
        X, y = X[1000:], y[1000:] + 2
    else:
        X, y = running(2 * SAVED_AT, seed=1)
        y += 3 + 2 * X.air
    cycle = np.resize(rng.normal(size=24), len(y)) * (kind == "seasonal")
    return X, y + wandering(rng, len(y), 0.98) + 0.5 * cycle


def later_errors(online, kind):
    X, y = rows_of(kind)
    predicted = online.replay(X[SAVED_AT:], y[SAVED_AT:], DELAYS[kind]).prediction
    errors = np.abs(predicted - y[SAVED_AT:].to_numpy())
    return {"first errors": errors[:FIRST_ROWS].mean(), "errors": errors.mean()}


def what_it_knows(online):
    health, present = online.health(), online.snapshot(long_term=False).model_
    return {
        "counts": [health.rows_seen, health.rows_skipped, health.wild_labels],
        "notes": online.notes,
        "fingerprint": online.snapshot().model_.fingerprint,
        "present": np.column_stack([present.level, present.slopes]).tolist(),
    }


if __name__ == "__main__":
    figures = {}
    for kind, delay in DELAYS.items():
        if kind == "lagged":
            X, y = lagging(1000 + 2 * SAVED_AT)
            model = EMLRRegressor(lags={"flow": (7, 12)}).fit(X[:1000], y[:1000])
        else:
            signs = {"feed": +1} if kind == "signed" else None
            model = EMLRRegressor(max_leaf_nodes=3, slope_signs=signs).fit(*running(2000, seed=0))
        online = OnlineEMLR(model, 0.99 if kind == "fixed" else "auto")
        online.notes["offset"] = SAVED_AT
        X, y = rows_of(kind)
        y.iloc[[10, 20]] = np.nan, 9999
        online.replay(X[:SAVED_AT], y[:SAVED_AT], delay)
        online.save(SAMPLES / f"version_2_{kind}.emlr")
        figures[kind] = what_it_knows(online) | later_errors(online, kind)
    (SAMPLES / "version_2.json").write_text(json.dumps(figures, indent=1) + "\n")
