"""The query against Python, in SQLite, DuckDB and PostgreSQL."""

import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pg8000.dbapi
import pyarrow as pa
import pytest
import sqlglot

from emlr_kit import EMLRRegressor, to_source
from emlr_kit.export.checking import run_in_sqlite
from emlr_kit.export.source.sql import quoted
from tests.export.models import assert_agrees, awkward_model, full_model, hard_table, with_unused
from tests.random_models import random_model
from tests.seeds import seeds


def run_in_duckdb(query, table):
    """A NaN stays one here, and does not become NULL."""
    cells = {name: pa.array(table[name].tolist(), from_pandas=False) for name in table}
    with closing(duckdb.connect(config={"threads": 1})) as database:
        database.register("inputs", pa.table(cells))
        return database.execute(query).fetchnumpy()


def run_in_postgresql(query, table):
    """Through a view, on columns of the types that pandas would give them."""
    if not (socket := os.environ.get("EMLR_POSTGRES_SOCKET")):
        pytest.skip("Install PostgreSQL, and run pytest through .ci/postgres.")
    types = {"b": "boolean", "i": "bigint", "f": "float8", "O": "text"}
    arrays = [f"CAST(${k} AS {types[kind.kind]}[])" for k, kind in enumerate(table.dtypes, 1)]
    cells = [
        (column.astype(object).where(column.notna(), None) if column.dtype.kind == "O" else column)
        for _, column in table.items()
    ]
    with closing(pg8000.dbapi.connect("emlr", database="postgres", unix_sock=socket)) as database:
        database.execute_unnamed(
            f"CREATE TEMP TABLE inputs ({', '.join(map(quoted, table))}) AS "
            f"SELECT * FROM unnest({', '.join(arrays)})",
            [column.tolist() for column in cells],
        )
        database.execute_simple(f"CREATE TEMP VIEW predictions AS {query}")
        found = database.execute_simple("SELECT * FROM predictions")
    return dict(pd.DataFrame(found.rows, columns=[each["name"] for each in found.columns]).items())


databases = pytest.mark.parametrize("run", [run_in_sqlite, run_in_duckdb, run_in_postgresql])


@databases
@seeds(12)
def test_random_models(run, seed):
    model, coverage = full_model(seed), [None, 0.9][seed % 2]
    table = hard_table(model, seed)
    found = run(to_source(model, "sql", coverage=coverage, status=seed % 3 > 0), table)
    assert ("status" in found) == (seed % 3 > 0)
    assert_agrees(model, table, found, coverage)


@databases
@pytest.mark.parametrize("shape", [{"leaves": 1}, {"leaves": 61, "chain": True}, {"leaves": 600}])
def test_extreme_shapes(run, shape):
    model = random_model(3, numeric=3, categorical=0, **shape)
    table = hard_table(model, 0)
    assert_agrees(model, table, run(to_source(model, "sql"), table))


@databases
def test_degenerate_fits(run, odd_table):
    model = EMLRRegressor().fit(*odd_table).model_
    table = hard_table(model, 0)
    assert_agrees(model, table, run(to_source(model, "sql", coverage=0.8, status=True), table), 0.8)


@databases
def test_names_and_categories_stay_text(run):
    model = awkward_model()
    table = hard_table(model, 0)
    assert_agrees(model, table, run(to_source(model, "sql", status=True), table))


@databases
def test_columns_in_the_types_that_databases_have(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "open": rng.random(600) < 0.5,
            "line": rng.choice([1.0, 2.0, 30.0], 600),
            "count": rng.integers(0, 50, 600),
            "flag": rng.random(600) < 0.5,
        }
    )
    y = X["count"] * np.where(X.open, 1, -1) + 40 * (X.line == 2) + 5 * X.flag
    estimator = EMLRRegressor(categorical_features=["open", "line"], na_values=["Bad"]).fit(X, y)
    query = to_source(estimator, "sql", status=True)
    assert_agrees(estimator.model_, X, run(query, X))
    as_text = X.assign(count=X["count"].astype(str).mask(X.flag, "Bad").astype(object))
    assert_agrees(estimator.model_, as_text, run(query, as_text))


@databases
def test_an_inferred_bound_and_a_split_on_missing_values(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["sun", "wind"])
    y = np.maximum(X.sun + 0.1 * rng.normal(size=600), 0) + 20 * (X.wind > 1)
    X["wind"] = pd.Series(rng.normal(size=600)).mask(X.wind > 1)
    model = EMLRRegressor().fit(X, y).model_
    assert model.target_bounds == (0, np.inf) and np.isinf(model.tree.threshold).any()
    table = hard_table(model, 0)
    assert_agrees(model, table, run(to_source(model, "sql", coverage=0.9), table), 0.9)


@databases
def test_long_names_that_differ_only_at_their_ends(run):
    model = random_model(0, 8, 2, 0)
    names = tuple("Plant.Crude.Reboiler.Température.de.la.vapeur.Point.PV" + end for end in "12")
    model = replace(model, columns=replace(model.columns, names=names, inputs=names))
    table = hard_table(model, 0)
    assert_agrees(model, table, run(to_source(model, "sql", coverage=0.9, status=True), table), 0.9)


def test_no_window_lacks_an_order_and_many_rows_keep_theirs(regime_model):
    """SQL Server refuses such a window, and DuckDB's threads shuffle rows that tie in an order."""
    query = to_source(regime_model, "sql", keep=["id"])
    windows = sqlglot.parse_one(query, "postgres").find_all(sqlglot.exp.Window)
    assert all(window.args.get("order") for window in windows)
    with closing(duckdb.connect(config={"threads": 4})) as database:
        cells = "range AS id, 0.5 AS load, 0.5 AS air, 0.5 AS feed"
        database.execute(f"CREATE TABLE inputs AS SELECT {cells} FROM range(400000)")
        assert (np.diff(database.execute(query).fetchnumpy()["id"]) == 1).all()


def test_sqlite_takes_no_word_or_absent_column_for_zero(regime_model):
    query = to_source(regime_model, "sql", status=True)
    table = pd.DataFrame({"load": [0.2, 0.2], "air": ["", "offline"], "feed": ["0.5", "0.5"]})
    read = table.assign(air=np.nan, feed=0.5)
    assert_agrees(regime_model.model_, read, run_in_sqlite(query, table))
    with pytest.raises(pd.errors.DatabaseError, match=r"no such column: source\.air"):
        run_in_sqlite(query, table.drop(columns="air"))


def test_another_table_and_kept_columns(regime_model):
    query = to_source(regime_model, "sql", table=("main", 'my "log"'), keep=["time", "load"])
    assert regime_model.model_.fingerprint in query
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute('CREATE TABLE "my ""log""" (time, load, air, feed)')
        database.execute('INSERT INTO "my ""log""" VALUES (?, 0.2, 0.3, 0.4)', ["noon"])
        database.execute(f"CREATE VIEW predictions AS {query}")
        found = pd.read_sql_query("SELECT * FROM predictions", database)
    assert list(found) == ["time", "load", "prediction", "leaf"]
    row = pd.DataFrame({"load": [0.2], "air": 0.3, "feed": 0.4})
    assert found.iloc[0, :3].tolist() == ["noon", 0.2, pytest.approx(regime_model.predict(row)[0])]


def test_an_unused_column_may_be_absent_or_kept():
    model = with_unused(full_model(1))
    table = hard_table(model, 0)
    assert "spare" not in to_source(model, "sql")
    found = run_in_sqlite(to_source(model, "sql", keep=["spare"]), table.assign(spare="text"))
    assert set(found.pop("spare")) == {"text"}
    assert_agrees(model, table, found)


def test_refusals(regime_model):
    with pytest.raises(ValueError, match=r"has lags.*ONNX or C"):
        to_source(full_model(0, lags=True), "sql")
    with pytest.raises(ValueError, match="limit is 2,000"):
        to_source(random_model(0, 2, 500, 0), "sql")
    with pytest.raises(ValueError, match="'leaf' and 'leaf'"):
        to_source(regime_model, "sql", keep=["leaf"])
    with pytest.raises(ValueError, match='"c", "sql" or "st"'):
        to_source(regime_model, "fortran")
    model = random_model(0, 2, 2, 0)
    for names, message in [(("CO", "Co"), "'CO' and 'Co'"), (("a", "b\0"), "NUL")]:
        columns = replace(model.columns, names=names, inputs=names)
        with pytest.raises(ValueError, match=message):
            to_source(replace(model, columns=columns), "sql")
