"""Write sample files for a new format version:  python -m tests.core.write_samples

Samples of earlier versions are never written again: they stand for what users have saved.
"""

from pathlib import Path

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.storage import FORMAT_VERSION
from tests.plants import messy, replay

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
