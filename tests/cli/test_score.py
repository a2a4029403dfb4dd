import numpy as np
import pytest

from emlr_kit import compare, load


@pytest.fixture
def drifted(plant):
    """Later rows, with gaps in the labels, and a model that reads 2 too high on gas."""
    plant["power"] -= 2 * (plant.fuel == "gas")
    plant.loc[::9, "power"] = np.nan
    plant.to_csv("later.csv", index=False)
    return plant


def test_the_figures(csv_of, drifted):
    (found,) = csv_of("score", "model.emlr", "later.csv", "--interval", 0.8).to_dict("records")
    model, rows = load("model.emlr"), drifted.dropna(subset="power")
    y, errors = rows.power, model.predict(rows) - rows.power
    expected = {
        "rows": len(y),
        "mae": errors.abs().mean(),
        "rmse": np.sqrt((errors**2).mean()),
        "bias": errors.mean(),
        "coverage": y.between(*model.predict_interval(rows, 0.8).T).mean(),
        "baseline_mae": (y - y.mean()).abs().mean(),
        "baseline_rmse": y.std(ddof=0),
        "last_label_mae": y.diff().abs().mean(),
    }
    assert found.pop("group") == "all"
    assert list(found)[: len(expected)] == list(expected)
    compared = compare(model, drifted, drifted.power, coverage=0.8).iloc[0]
    expected |= compared[["actual", "predicted", "difference", "lower", "upper"]].to_dict()
    expected |= {"compared": compared.rows, "cv_rmse": compared.cv_rmse, "nmbe": compared.nmbe}
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("by", ["leaf", "period", "week", "time", "fuel", "temp", "bypass"])
def test_groups_add_up(csv_of, drifted, by):
    table = csv_of("score", "model.emlr", "later.csv", "--by", by)
    overall, groups = table.iloc[0], table[1:]
    assert 2 <= len(groups) <= 24
    assert groups.rows.sum() == overall.rows
    assert np.average(groups.mae, weights=groups.rows) == pytest.approx(overall.mae, rel=1e-4)


def test_it_shows_where_the_model_is_wrong(csv_of, drifted):
    drifted.assign(crew=np.where(drifted.fuel == "gas", "=night", "day")).to_csv(
        "a.csv", index=False
    )
    bias = csv_of("score", "model.emlr", "a.csv", "--by", "crew").set_index("crew").bias
    assert [bias["'=night"], bias["day"]] == pytest.approx([2, 0], abs=0.3)


def test_periods_with_no_dates_are_runs_of_rows(emlr, csv_of, drifted):
    drifted.drop(columns="time").to_csv("a.csv", index=False)
    periods = csv_of("score", "model.emlr", "a.csv", "--by", "period").period
    assert periods[[1, 10]].tolist() == ["rows 1 to 40", "rows 361 to 400"]
    assert (
        "no column of dates" in emlr("score", "model.emlr", "a.csv", "--by", "day", code=1).stderr
    )


def test_a_coded_label_is_not_scored(emlr, drifted):
    drifted.fillna({"power": -9999}).to_csv("a.csv", index=False)
    result = emlr("score", "model.emlr", "a.csv")
    assert result.stdout == emlr("score", "model.emlr", "later.csv").stdout
    assert "-9999" in result.stderr


def test_an_exported_graph_scores_as_its_model(emlr, csv_of, plant):
    plant.to_csv("coded.csv", index=False, na_rep="-200")
    emlr("fit", "coded.csv", "--target", "power", "-o", "m")
    emlr("export", "m", "-o", "m.onnx", "--interval", 0.9)
    graph, saved = (csv_of("score", each, "coded.csv", "--by", "leaf") for each in ("m.onnx", "m"))
    assert graph.loc[:, :"last_label_mae"].equals(saved.loc[:, :"last_label_mae"])
    assert graph.actual[0] == pytest.approx(plant.power.sum())
    assert graph.lower.isna().all()
    emlr("export", "m", "-o", "m.onnx")
    assert csv_of("score", "m.onnx", "coded.csv").coverage.isna().all()
    assert "--interval" in emlr("score", "m.onnx", "coded.csv", "--interval", 0.9, code=1).stderr


def test_a_label_that_the_model_can_predict_is_no_code(emlr, csv_of, plant):
    plant["power"] = plant.power.where(plant.fuel != "gas", 999)
    plant.to_csv("full.csv", index=False)
    emlr("fit", "full.csv", "--target", "power", "--number", "power", "-o", "full.emlr")
    assert csv_of("score", "full.emlr", "full.csv").rows[0] == len(plant)


def test_a_category_named_average_is_no_total(emlr, csv_of, plant):
    plant.insert(0, "grade", np.resize(["Stage 1", "Stage 2", "Average"], len(plant)))
    plant.to_csv("graded.csv", index=False)
    assert "Read 400 rows" in emlr("fit", "graded.csv", "--target", "power", "-o", "m").stderr
    plant[:3].to_csv("three.csv", index=False)
    assert len(csv_of("predict", "m", "three.csv")) == 3
