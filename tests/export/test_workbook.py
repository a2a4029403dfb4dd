"""The workbook against Python, recalculated in LibreOffice."""

import io
import re
import shutil
import subprocess
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, write_export
from emlr_kit.export.probes import probe_table
from emlr_kit.export.source.workbook import workbook
from tests.export.models import (
    AWKWARD,
    assert_agrees,
    awkward_model,
    full_model,
    hard_table,
    with_unused,
)
from tests.plants import messy, odd_tables
from tests.random_models import random_model


def recalculate(folder):
    """Recalculate every workbook in the folder, in one run. Returns each one's first sheet."""
    if not shutil.which("soffice"):
        pytest.skip("Install LibreOffice Calc.")
    paths, profile = sorted(folder.glob("*.xlsx")), (folder / "profile").as_uri()
    (folder / "bare").mkdir()
    for path in paths:  # LibreOffice would trust the stored values
        with ZipFile(path) as book, ZipFile(folder / "bare" / path.name, "w") as bare:
            for name in book.namelist():
                bare.writestr(name, re.sub(rb"</f><v>[^<]*", b"</f><v>", book.read(name)))
    command = ["soffice", f"-env:UserInstallation={profile}", "--headless", "--convert-to", "xlsx"]
    command += ["--outdir", folder / "done", *(folder / "bare").iterdir()]
    subprocess.run(command, check=True, capture_output=True)
    return {path.stem: read(folder / "done" / path.name) for path in paths}


def read(path, sheet="Predict"):
    return pd.read_excel(path, sheet, engine="openpyxl", dtype=object)


def assert_stores_what_it_calculates(folder, name, count):
    for sheet in ("Predict", "Working"):
        stored, calculated = (
            read(each / f"{name}.xlsx", sheet)[:count].infer_objects()
            for each in (folder, folder / "done")
        )
        pd.testing.assert_frame_equal(stored, calculated, check_dtype=False, rtol=1e-9, atol=1e-7)


def results_of(sheet, model, count):
    results = sheet.iloc[:count, len(model.columns.required) + model.columns.uses_time :]
    return {name: np.array(column.tolist()) for name, column in results.items()}


def typable(model, seed):
    """A cell holds no infinity, denormal number or empty text, and a blank row shows nothing."""
    table = hard_table(model, seed).replace({"": None})
    if model.checks.memory_size and model.columns.has_memory:
        table = table[100:180].round(6)  # neighbouring floats would look frozen to a spreadsheet
    else:
        table = table.iloc[np.r_[:40, -len(probe_table(model)) : 0]]
    sizes = table[list(model.columns.inputs)].abs()
    odd = ((sizes > 1e300) | ((sizes > 0) & (sizes < 1e-300))).any(axis=1)
    return table[~odd & table.notna().any(axis=1)]


def test_models_of_every_kind(tmp_path):
    models = {f"random {seed}": full_model(seed) for seed in range(4)}
    models["awkward"] = awkward_model()
    models["unused"] = with_unused(full_model(4))
    models["lags"] = full_model(5, lags=True)
    models["one leaf"] = random_model(0, leaves=1)
    models["only text"] = EMLRRegressor().fit(*odd_tables()["only text"]).model_
    tables = {name: typable(model, seed) for seed, (name, model) in enumerate(models.items())}
    for name, model in models.items():
        (tmp_path / f"{name}.xlsx").write_bytes(workbook(model, 0.9, tables[name]))
    for name, sheet in recalculate(tmp_path).items():
        found = results_of(sheet, models[name], len(tables[name]))
        assert list(found) == ["prediction", "leaf", "lower", "upper", "status"]
        assert_agrees(models[name], tables[name], found, 0.9)
    for name in ("awkward", "lags"):
        assert_stores_what_it_calculates(tmp_path, name, len(tables[name]))


def test_pandas_reads_the_results_without_a_spreadsheet_program(regime_model, tmp_path):
    write_export(regime_model, tmp_path / "plant.xlsx", coverage=0.9)
    row = read(tmp_path / "plant.xlsx")[:1]
    inputs = row[list(regime_model.model_.columns.required)]
    assert_agrees(regime_model.model_, inputs, results_of(row, regime_model.model_, 1), 0.9)


def test_a_user_reads_the_rules_and_types_inputs(messy_model, tmp_path):
    model, path = messy_model.model_, tmp_path / "plant.xlsx"
    write_export(messy_model, path)
    book = openpyxl.load_workbook(path)
    assert any(model.fingerprint in line for (line,) in book["About"].values)
    rules = [row[1] for row in book["Leaves"].values]
    assert rules == ["rule", *(leaf.rule for leaf in messy_model.leaves())]

    names = [cell.value for cell in book["Predict"][1]][: len(model.columns.required)]
    table = messy(40, seed=3)[0][names]
    for row, values in enumerate(table.astype(object).where(table.notna(), None).to_numpy(), 2):
        for column, value in enumerate(values, 1):
            book["Predict"].cell(row, column).value = '=""' if value == "" else value
    book["Predict"]["A2"], book["Predict"]["A3"] = "offline", "=NA()"
    table.loc[:1, names[0]] = np.nan
    book["Predict"]["A101"] = 20
    book["Working"].delete_rows(101)  # as if only Predict had been filled down
    book.save(path)
    sheet = recalculate(tmp_path)["plant"]
    assert_agrees(model, table, results_of(sheet, model, len(table)))
    assert sheet.prediction[len(table) :].dropna().tolist() == ["fill Working down"]


def test_no_name_becomes_a_formula():
    book = openpyxl.load_workbook(io.BytesIO(workbook(awkward_model(), None)))
    headings = book["Predict"][1][: len(AWKWARD)]
    assert [(cell.value, cell.data_type) for cell in headings] == [(text, "s") for text in AWKWARD]
    for name in ("Leaves", "About", "Inputs", "Categories", "Tree"):
        assert all(cell.data_type != "f" for row in book[name] for cell in row)


def test_refusals(tmp_path, monkeypatch):
    too_large = random_model(0, 4_000, 8, 0)
    monkeypatch.setattr("emlr_kit.export.source.cells.MAX_CELLS", 50_000)
    with pytest.raises(ValueError, match="too large for a workbook"):
        write_export(too_large, tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())
