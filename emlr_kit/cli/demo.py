"""`emlr demo` and `emlr simulate`."""

import tempfile
from pathlib import Path

import pandas as pd

from emlr_kit import simulation
from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.cli.console import say, show
from emlr_kit.core.description.answer import answer_blocks
from emlr_kit.core.description.layout import as_text
from emlr_kit.core.description.leaves import describe_leaf
from emlr_kit.export import write_export
from emlr_kit.storage.files import atomic_write
from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.tables.frames import read_table

_FILES = "history.csv", "stream.csv", "logger.csv", "plant.emlr", "plant.onnx"
_TARGET = "nox_mg_m3"
_FOULING_STARTS = "2024-05-01"
_PLANTS = {
    "column": simulation.distillation_column,
    "building": simulation.office_building,
    "network": simulation.power_network,
}


def simulate(plant: str, folder: Path) -> None:
    paths = _PLANTS[plant]().save(folder)
    say(f"Wrote {' and '.join(map(str, paths))}. No data in them is real.")


def demo(save: Path | None) -> None:
    if save is not None and (taken := [name for name in _FILES if (save / name).exists()]):
        raise ValueError(f"{save / taken[0]} is already there. Choose another folder.")
    show("This demo uses a simulated gas turbine, which fouls as it ages. No data in it is real.")
    turbine = simulation.gas_turbine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = save or Path(scratch)
        (logger,) = turbine.save(folder)
        table = _read(logger)
        is_past = table["Date"] < _FOULING_STARTS
        model = _fit(table[is_past])
        online = _stream(model, table[~is_past])
        _export(online, folder / "plant.onnx")
    if save is not None:
        model.save(save / "plant.emlr")
        for name, rows in (("history.csv", is_past), ("stream.csv", ~is_past)):
            with atomic_write(save / name) as file:
                turbine.truth[rows.to_numpy()].to_csv(file, index=False)
        show(f"Saved {', '.join(_FILES)} in {save}.")
    show("\nNext, with your own data:  emlr fit DATA --target COLUMN -o MODEL")


def _read(logger: Path) -> pd.DataFrame:
    show("\n1. Read the logger's export, as it is\n")
    for line in logger.read_text("cp1252").splitlines()[:4]:
        show(f"  {line}")
    table = read_table(logger)
    show("\n".join(["", *table.attrs["notes"]]))
    return table


def _fit(table: pd.DataFrame) -> EMLRRegressor:
    show("\n2. Fit January to April\n")
    model = EMLRRegressor().fit(table.drop(columns=_TARGET), table[_TARGET])
    show(as_text(answer_blocks(model.model_)))
    for index in range(model.model_.n_leaves):
        leaf = describe_leaf(model.model_, index, digits=3)
        show(f"\nLeaf {leaf.id}: if {leaf.rule}\n  {leaf.equation}")
    return model


def _stream(model: EMLRRegressor, table: pd.DataFrame) -> OnlineEMLR:
    show("\n3. Keep it right from May to August, learning each label a day late\n")
    X, y = table.drop(columns=_TARGET), table[_TARGET]
    online = OnlineEMLR(model)
    updated = online.replay(X, y, delay="24h").prediction
    errors = pd.DataFrame({"frozen": model.predict(X) - y, "updated": updated - y}).abs()
    means = errors.groupby(X["Date"].dt.month_name(), sort=False).mean()
    means.loc["overall"] = errors.mean()
    show("  Mean absolute error    frozen  updated")
    for month, frozen_error, updated_error in means.itertuples():
        show(f"  {month:<20} {frozen_error:8.2f} {updated_error:8.2f}")
    show(f"\n{online.health()}")
    return online


def _export(online: OnlineEMLR, path: Path) -> None:
    show("\n4. Export the updated model to ONNX. It can also be PLC code, C, SQL or a workbook.\n")
    show(f"{write_export(online, path)} The file has {path.stat().st_size:,} bytes.")
