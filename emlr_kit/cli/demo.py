"""`emlr demo`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.cli.console import show
from emlr_kit.export import write_export
from emlr_kit.simulation import drifting_plant
from emlr_kit.storage.files import atomic_write
from emlr_kit.stream.regressor import OnlineEMLR

_HISTORY, _STREAM, _PERIOD = 3_000, 3_000, 500
_FILES = "history.csv", "stream.csv", "logger.csv", "plant.emlr", "plant.onnx"


def demo(save: Path | None) -> None:
    if save is not None and (taken := [name for name in _FILES if (save / name).exists()]):
        raise ValueError(f"{save / taken[0]} is already there. Choose another folder.")
    X, y = drifting_plant(_HISTORY, _STREAM)
    show("This demo uses a simulated gas turbine, which fouls as it ages. No data in it is real.")
    show(f"\n1. Fit {_HISTORY:,} hours of history\n")
    model = EMLRRegressor().fit(X[:_HISTORY], y[:_HISTORY])
    show(model.summary(digits=3))

    show(f"\n2. Stream {_STREAM:,} more hours, predicting each before its label is learned\n")
    online = OnlineEMLR(model)
    updated = []
    for row, label in zip(X[_HISTORY:].to_dict("records"), y[_HISTORY:], strict=True):
        updated.append(abs(online.predict_one(row) - label))
        online.learn_one(row, label)
    errors = np.array([np.abs(model.predict(X[_HISTORY:]) - y[_HISTORY:]), updated])
    show("  Mean absolute error    frozen  updated")
    periods = {
        f"hours {at + 1}-{at + _PERIOD}": slice(at, at + _PERIOD)
        for at in range(0, _STREAM, _PERIOD)
    }
    for label, hours in (periods | {"overall": slice(None)}).items():
        frozen_error, updated_error = errors[:, hours].mean(axis=1)
        show(f"  {label:<20} {frozen_error:8.2f} {updated_error:8.2f}")
    show(f"\n{online.health()}")

    show("\n3. Export the updated model to ONNX\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = save or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        history, stream, logger, saved, exported = (folder / name for name in _FILES)
        show(f"{write_export(online, exported)} The file has {exported.stat().st_size:,} bytes.")
        model.save(saved)
        for path, rows in ((history, slice(_HISTORY)), (stream, slice(_HISTORY, None))):
            with atomic_write(path) as file:
                X.join(y)[rows].to_csv(file, index=False)
        with atomic_write(logger) as file:
            file.write(_as_a_logger_saves(X.join(y)))
    if save is not None:
        show(f"Saved {', '.join(_FILES)} in {save}.")
    show("\nNext, with your own data:  emlr fit DATA --target COLUMN -o MODEL")


def _as_a_logger_saves(table: pd.DataFrame) -> bytes:
    """With dates, units, semicolons, decimal commas, a fault code and a status word."""
    hours = pd.date_range("2024-01-01", periods=len(table), freq="h")
    table.loc[table.index % 400 > 390, ["ambient_c", "humidity_pct"]] = -200
    table.loc[table.index % 168 == 100, "nox_mg_m3"] = np.nan  # the analyser's weekly calibration
    table = table.set_axis([hours.strftime("%d/%m/%Y"), hours.strftime("%H:%M")])
    rows = table.to_csv(sep=";", decimal=",", na_rep="Calib", header=False, lineterminator="\r\n")
    return f"Date;Time;{';'.join(table)}\r\n;;MW;°C;%;kg/s;mg/m³\r\n{rows}".encode("cp1252")
