"""A fit in Python makes the same use of what the reader found as `emlr fit` does."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, load, read_table


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    time = pd.date_range("2024-01-01", periods=600, freq="10min")
    flow, heat = rng.normal(50, 5, 600), rng.normal(10, 1, 600)
    purity = 0.5 * flow - 2 * heat + rng.normal(0, 0.5, 600)
    heat[[5, 11, 17]] = -9999
    log = pd.DataFrame({"time": time, "flow": flow, "heat": heat, "steam": 2 * purity})
    log.to_csv(tmp_path / "log.csv", index=False)
    lab = pd.DataFrame({"Sampled": time, "purity": purity, "density": purity / 10})
    lab[::10].to_csv(tmp_path / "lab.csv", index=False)
    return read_table(tmp_path / "log.csv", labels=tmp_path / "lab.csv").set_index("time")


def test_one_laboratory_result_is_not_predicted_from_another(table):
    for rows in table, table.dropna():
        model = EMLRRegressor().fit(rows.drop(columns=["purity", "steam"]), rows.purity)
        assert set(model.inputs().input) == {"flow", "heat"}
        assert "density (results from the target's file of labels)" in model.summary()


def test_a_result_is_an_input_under_another_name_or_for_another_target(table):
    rows = table.dropna()
    renamed = rows[["flow", "density"]].rename(columns={"density": "quick_test"})
    assert EMLRRegressor().fit(renamed, rows.purity).inputs().input[0] == "quick_test"
    assert EMLRRegressor().fit(rows[["flow", "density"]], rows.steam).inputs().input[0] == "density"


def test_a_model_keeps_the_codes_that_the_reader_found(table, tmp_path):
    X, new = table[["flow", "heat"]], pd.DataFrame({"flow": 50.0, "heat": [np.nan, -9999]})
    EMLRRegressor().fit(X, table.purity).save(tmp_path / "model.emlr")
    model = load(tmp_path / "model.emlr")
    assert list(model.status(new)) == ["missing input"] * 2
    assert np.ptp(model.predict(new)) == 0
    assert EMLRRegressor(na_values=[]).fit(X, table.purity).status(new)[1] == "out of range"
    EMLRRegressor().fit(table[["flow"]], table.purity)  # without the column that had the code
