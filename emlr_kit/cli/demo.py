"""`emlr demo`."""

import tempfile
from pathlib import Path

import numpy as np

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.cli.console import show
from emlr_kit.cli.use import publish
from emlr_kit.core.files import atomic_write
from emlr_kit.simulation import drifting_plant
from emlr_kit.stream.regressor import OnlineEMLR

_HISTORY, _STREAM, _PERIOD = 3_000, 3_000, 500
_FILES = "history.csv", "stream.csv", "plant.emlr", "plant.onnx"


def demo(save: Path | None) -> None:
    if save is not None and (taken := [name for name in _FILES if (save / name).exists()]):
        raise ValueError(f"{save / taken[0]} is already there. Choose another folder.")
    X, y = drifting_plant(_HISTORY, _STREAM)
    show("This demo uses a simulated gas turbine, which fouls as it ages. No data in it is real.")
    show(f"\n1. Fit {_HISTORY:,} hours of history\n")
    model = EMLRRegressor().fit(X[:_HISTORY], y[:_HISTORY])
    show(model.summary(digits=3))

    show(f"\n2. Stream {_STREAM:,} more hours, predicting each before its label is learned\n")
    online, updated = OnlineEMLR(model), []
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
        history, stream, saved, exported = (folder / name for name in _FILES)
        probes = publish(online.snapshot().model_, exported)
        show(
            f"onnxruntime agrees with Python on {probes} probe rows; "
            f"the file has {exported.stat().st_size:,} bytes."
        )
        model.save(saved)
        for path, rows in ((history, slice(_HISTORY)), (stream, slice(_HISTORY, None))):
            with atomic_write(path) as file:
                X.join(y)[rows].to_csv(file, index=False)
    if save is not None:
        show(f"Saved {', '.join(_FILES)} in {save}.")
    show("\nNext, with your own data:  emlr fit DATA --target COLUMN -o MODEL")
