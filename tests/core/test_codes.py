"""A code that is declared for one column means missing there, and is a reading everywhere else."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import clone

from emlr_kit import EMLRRegressor, OnlineEMLR, load, to_onnx
from emlr_kit.cli import main
from emlr_kit.core.quality.codes import FoundCodes
from emlr_kit.export import ExportedGraph

CODES = {"temp": [999, "Bad"], "fuel": "?", "power": [-1]}


def plant(n=400, seed=0):
    """A table with codes, and the same with NaN. Each code is a true value of another column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"temp": rng.integers(-5, 30, n), "pressure": rng.integers(995, 1005, n)})
    X = X.astype(float).assign(fuel=rng.choice(["gas", "Bad", "oil"], n))
    y = pd.Series(X.temp + 3 * X.pressure - 2000 + rng.normal(size=n), name="power").round()
    coded, clean = X.astype({"temp": object}), X.copy()
    for first, (name, code) in enumerate([("temp", 999), ("temp", "Bad"), ("fuel", "?")]):
        coded.loc[first::20, name], clean.loc[first::20, name] = code, np.nan
    assert (y == 999).any() and (clean.pressure == 999).any() and (clean.temp == -1).any()
    unlabelled = y.index % 25 == 7
    return (coded, y.mask(unlabelled, -1)), (clean, y.mask(unlabelled))


@pytest.fixture(scope="module")
def model():
    return EMLRRegressor(na_values=CODES).fit(*plant()[0])


@pytest.fixture(scope="module")
def plain():
    X, y = plant()[1]
    return EMLRRegressor().fit(X, y, y.notna())


def test_the_fit_is_that_of_the_cleaned_table(model, plain):
    (coded, _), (clean, _) = plant(seed=1)
    assert model.leaves() == plain.leaves()
    assert np.array_equal(model.predict_interval(coded), plain.predict_interval(clean))
    assert np.array_equal(model.status(coded), plain.status(clean))
    assert model.explain(coded.iloc[0]) == plain.explain(clean.iloc[0])
    assert "In temp, these values mean missing: 999, 'Bad'." in model.summary()
    assert model.model_.fingerprint != plain.model_.fingerprint


def test_dask_agrees(model):
    dd = pytest.importorskip("dask.dataframe")
    X, y = plant()[0]
    table = dd.from_pandas(X.assign(temp=X.temp.replace("Bad", 999).astype(float), power=y), 3)
    lazy = clone(model).fit(table.drop(columns="power"), table.power)
    assert np.array_equal(lazy.outliers_, model.outliers_)
    np.testing.assert_allclose(lazy.predict(X), model.predict(X))


def test_a_saved_stream_and_its_graph_agree(model, plain, tmp_path):
    (coded, labels), (clean, y) = plant(seed=1)
    OnlineEMLR(model, forgetting=0.99).save(tmp_path / "stream.emlr")
    online = load(tmp_path / "stream.emlr")
    graph = ExportedGraph(to_onnx(online, learning=True))
    expected = OnlineEMLR(plain, forgetting=0.99).replay(clean, y).prediction
    np.testing.assert_allclose(graph.run(coded, labels)["prediction"], expected)
    found = []
    for row, label in zip(
        coded.replace({"temp": {"Bad": 999}}).to_dict("records"), labels, strict=True
    ):
        found.append(online.predict_one(row))
        online.learn_one(row, label)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("command", ["predict", "score", "stream"])
def test_the_commands_agree(model, plain, command, tmp_path):
    def run(estimator, X, y):
        estimator.save(tmp_path / "model.emlr")
        X.assign(lab=y).to_csv(tmp_path / "rows.csv", index=False)
        arguments = [command, str(tmp_path / "model.emlr"), str(tmp_path / "rows.csv")]
        arguments += [] if command == "predict" else ["--target", "lab"]
        return pd.read_csv(io.StringIO(CliRunner().invoke(main, arguments).stdout))

    coded, clean = plant(seed=1)
    pd.testing.assert_frame_equal(run(model, *coded), run(plain, *clean))


def test_an_array_has_its_codes_by_position_and_its_target_as_y():
    X = np.random.default_rng(0).integers(0, 9, (100, 2)).astype(float)
    model = EMLRRegressor(na_values={1: 3, "y": 4}, max_inputs="all").fit(X, X[:, 0])
    assert np.array_equal(model.status(X) == "missing input", X[:, 1] == 3)
    assert np.array_equal(model.outliers_, np.flatnonzero(X[:, 0] == 4))


def test_the_same_codes_for_every_column_are_a_list():
    X, y = plant()[1]
    by_column, listed = (
        EMLRRegressor(na_values=codes).fit(X, y.fillna(-9)).model_
        for codes in (dict.fromkeys([*X, "power"], -9), [-9])
    )
    assert by_column.fingerprint == listed.fingerprint


def test_a_misspelt_column_is_refused_but_a_file_may_have_had_more_columns(model):
    X, y = plant()[0]
    with pytest.raises(ValueError, match=r"names 'Temp'.*nearest name is 'temp'"):
        EMLRRegressor(na_values={"Temp": [999]}).fit(X, y)
    found = clone(EMLRRegressor(na_values=FoundCodes(CODES, dropped=[0])))
    assert found.fit(X, y).leaves() == model.leaves()


@pytest.mark.parametrize("codes", [{"temp": {"a": 1}}, {"temp": [[1]]}, [{"temp": 1}]])
def test_other_shapes_are_refused(codes):
    with pytest.raises(ValueError, match="na_values must be"):
        EMLRRegressor(na_values=codes).fit(*plant()[0])
