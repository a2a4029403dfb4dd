"""Write sample files for a new format version:  python -m tests.core.write_samples

Samples of earlier versions are never written again: they stand for what users have saved.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from emlr_kit import EMLRRegressor, OnlineEMLR, compare
from emlr_kit.storage import FORMAT_VERSION
from tests.plants import messy, replay


def write_plant(folder):
    """A dated stream with a calendar, a curve, a lag, an unused column, checks and a ramp."""
    rng, n = np.random.default_rng(0), 24 * 30
    time = pd.date_range("2025-03-10", periods=n, freq="h", tz="Europe/Berlin")
    X = pd.DataFrame(rng.normal([12, 100, 50, 0], [6, 8, 4, 1], (n, 4)).round(2), time)
    X.columns = ["temp", "flow", "pressure", "spare"]
    y = 3 * np.maximum(15 - X.temp, 0) + X.flow.shift(2).bfill() - X.pressure + rng.normal(size=n)
    y += 20 * ((time.day_of_week < 5) & (abs(time.hour - 12) < 5))
    batch = EMLRRegressor(continuous=["temp"], lags={"flow": "2h"}, holidays="DE")
    online = OnlineEMLR(batch.fit(X[:600], y[:600]), ramp="3h")
    online.replay(X[600:680], y[600:680] + 2, delay="4h")
    online.save(folder / "plant.emlr")
    rows = X[680:].assign(y=y + 2)
    rows.iloc[5, 2], rows.iloc[10:, 0] = 0, 11.5  # a dead zero, and then a frozen input
    record = {"rows": rows.reset_index(names="time").astype({"time": str}).to_dict("list")}
    record |= what_it_says(online, record["rows"])
    (folder / "plant.json").write_text(json.dumps(record))


def what_it_says(online, rows):
    X = pd.DataFrame(rows).astype({"time": "datetime64[us, UTC]"}).set_index("time")
    y, batch = X.pop("y"), online.batch
    answers = online.replay(X, y, delay="4h")
    return {
        "fingerprint": batch.model_.fingerprint,
        "inputs": batch.inputs().input.tolist(),
        "status": list(map(str, answers.status)),
        "stream": np.array([answers.prediction, answers.lower, answers.upper]).tolist(),
        "gains": batch.gains()[["gain", "lower", "upper"]].to_numpy().tolist(),
        "saving": compare(batch, X, y)[["difference", "lower", "upper"]].to_numpy().tolist(),
    }


if __name__ == "__main__":
    folder = Path(__file__).with_name("samples") / f"version_{FORMAT_VERSION}"
    folder.mkdir()
    batch = EMLRRegressor(max_leaf_nodes=6).fit(*messy(600))
    batch.save(folder / "batch.emlr")
    table = messy(20, seed=2)[0].drop(columns="time")
    expected = table.assign(batch=batch.predict(table))
    streams = {
        "stream": OnlineEMLR(batch),
        "fixed": OnlineEMLR(batch, 0.99),
        "warming": OnlineEMLR(),
    }
    X, y = messy(100, seed=1)
    for kind, online in streams.items():
        replay(online, X, y + 2, delay=3)
        online.save(folder / f"{kind}.emlr")
        expected[kind] = online.predict_many(table)
    lagged = EMLRRegressor(lags={"temp": (2, 3)}, na_values=[-200], slope_signs={"bypass": +1})
    online = OnlineEMLR(lagged.set_params(max_leaf_nodes=6).fit(*messy(600)), key="time")
    replay(online, X, y + 2, delay=3)
    online.save(folder / "lagged.emlr")
    expected["lagged"] = online.predict_many(table)
    expected.to_json(folder / "expected.json", double_precision=12, indent=1)
    (folder / "dated").mkdir()
    write_plant(folder / "dated")
