import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, compare, read_table
from emlr_kit.simulation import (
    distillation_column,
    drifting_plant,
    gas_turbine,
    lagging_column,
    office_building,
    power_network,
)
from tests.seeds import seeds


@pytest.mark.parametrize(
    ("plant", "total"), [(drifting_plant, 1347049.02), (lagging_column, 1008663.15)]
)
def test_the_released_plants_keep_their_numbers(plant, total):
    X, y = plant()
    assert X.to_numpy().sum() + y.sum() == pytest.approx(total, abs=1e-4)


def test_save_can_be_repeated_but_replaces_no_other_file(tmp_path):
    historian, lab = distillation_column().save(tmp_path / "new")
    column = distillation_column()
    assert column.save(tmp_path / "new") == [historian, lab]

    historian.unlink()
    lab.write_text("my own results")
    with pytest.raises(ValueError, match=r"lab\.xlsx is already there"):
        column.save(tmp_path / "new")
    assert lab.read_text() == "my own results"
    assert not historian.exists()


@seeds(1)
def test_the_columns_files_read_back_as_its_truth(seed, tmp_path):
    column = distillation_column(seed)
    historian, lab = column.save(tmp_path)
    table = read_table(historian, tags="Tagname", labels=lab).set_index("TimeStamp")
    errors = (table.drop(columns="Reported") - column.truth.loc[table.index]).abs()
    assert errors.drop(columns="impurity").max().max() < 1e-9
    assert errors.FC102_reflux.isna().sum() == 12 * 6
    assert 400 < errors.impurity.count() < 420
    assert 0.02 < errors.impurity.mean() < 0.03  # the laboratory's own error


@seeds(1)
def test_the_loggers_file_reads_back_as_the_turbines_truth(seed, tmp_path):
    turbine = gas_turbine(seed)
    table = read_table(*turbine.save(tmp_path)).set_index("Date")
    errors = (table[list(turbine.truth)] - turbine.truth).abs()
    assert errors.max().max() < 1e-9
    assert errors.isna().any().tolist() == [False, True, True, False, True]


@seeds(1)
def test_the_networks_files_hold_nothing_from_after_noon(seed, tmp_path):
    network = power_network(seed)
    metered, forecasts = network.save(tmp_path)
    table = read_table(forecasts, labels=metered, timezone="Europe/London").set_index("time")
    assert table.load_mw.last_valid_index() == pd.Timestamp("2025-12-02 12:00Z")
    assert (table.load_mw - network.truth.load_mw).abs().max() < 0.006
    assert 0.7 < np.std(table.temp_c - network.truth.temp_c) < 1.1  # a forecast, not a reading


@seeds(1)
def test_a_baseline_finds_the_buildings_true_saving(seed, tmp_path):
    building = office_building(seed)
    table = read_table(*building.save(tmp_path), cumulative=["kwh"], timezone="Europe/London")
    X, y = table.set_index("Time")[["temp_c"]], table.set_index("Time").kwh
    baseline = EMLRRegressor(continuous=["temp_c"], holidays="GB-ENG").fit(X[:"2024"], y[:"2024"])
    total = compare(baseline, X["2025":], y["2025":], coverage=0.999).loc["all"]
    assert total.lower < -building.truth.saving.sum() < total.upper < 0
