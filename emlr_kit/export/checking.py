"""Running what was exported on the probe rows, and holding it to Python's answers."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
import onnx
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.export.onnx.precision import TOLERANCE, target_scale
from emlr_kit.export.onnx.running import ExportedGraph
from emlr_kit.export.probes import probe_table
from emlr_kit.export.source.sql import quoted, sql_query
from emlr_kit.export.timing import clock_of

_FLOAT64_TOLERANCE = 1e-9
_FLOAT32_ROUNDING = 2e-7


class ExportMismatchError(ValueError):
    """An exported model does not give Python's answer."""


def answers(
    model: Model,
    table: pd.DataFrame,
    coverage: float | None,
    memory: Floats | None = None,
    remembers: bool | None = None,
) -> dict[str, Any]:
    """Python's value for every output that an export can have.

    By default an export `remembers` for the checks on its inputs only if it has lags, or if it
    learns, and so goes on from a `memory`.
    """
    columns = model.columns
    rows = columns.encode(table, memory=memory)
    remembers = columns.has_memory or memory is not None if remembers is None else remembers
    seconds = columns.seconds(table) if columns.uses_time else None
    doubts = model.doubts(rows, seconds, model.checks.empty_memory() if remembers else None, table)
    expected = {
        "prediction": model.predict(rows),
        "leaf": model.route(rows),
        "status": model.status(rows, columns.unseen(table), doubts=doubts),
    }
    if coverage is not None:
        expected["lower"], expected["upper"] = model.intervals(rows, coverage, doubts=doubts).T
    return expected


def compare(
    model: Model, found: Mapping[str, Any], expected: Mapping[str, Any], runtime: str
) -> None:
    """Raise `ExportMismatchError` unless each output in `found` is as expected."""
    for name in sorted(found, key=lambda name: name != "leaf"):
        ours, theirs = np.asarray(expected[name]), np.asarray(found[name])
        if name == "status" and theirs.dtype.kind not in "iuf":
            ours = np.take(STATUSES, ours)
        if name in ("leaf", "status"):
            agree = ours == theirs
        elif theirs.dtype == np.float32:
            with np.errstate(over="ignore"):
                rounded = ours.astype(np.float32)
            agree = np.isclose(theirs, rounded, _FLOAT32_ROUNDING, TOLERANCE * target_scale(model))
        else:
            absolute = _FLOAT64_TOLERANCE * target_scale(model)
            agree = np.isclose(theirs.astype(float), ours, _FLOAT64_TOLERANCE, absolute)
        if not agree.all():
            row = agree.argmin()
            raise ExportMismatchError(
                f"On probe row {row}, {name} is {theirs[row]} in {runtime}, "
                f"but {ours[row]} in Python."
            )


def check_export(model: Model, proto: onnx.ModelProto) -> int:
    """Raise `ExportMismatchError` unless the graph agrees with the model. Counts the rows."""
    graph = ExportedGraph(proto)
    table = probe_table(model, graph.dtype)
    # In parts, the first of them empty, so that any state has to be handed on.
    half = len(table) // 2
    parts = [graph.run(part) for part in (table[:0], table[:half], table[half:])]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    found.pop("terms", None)  # they are for the graph alone to read
    memory = model.term_memory.copy() if graph.learning else None  # it goes on from its stream
    compare(model, found, answers(model, table, graph.coverage, memory), "onnxruntime")
    if (clock := clock_of(model.columns)) and not model.columns.needs_time:
        undated = table.drop(columns=clock.name)
        memory = model.term_memory.copy() if graph.learning else None
        expected = answers(model, undated, graph.coverage, memory)
        outputs = ExportedGraph(proto).run(undated)
        found = {name: outputs[name] for name in found}
        compare(model, found, expected, "onnxruntime without the time")
    return len(table)


def check_sql(model: Model, coverage: float | None, status: bool) -> int:
    """The same for the model's query, in SQLite."""
    query = sql_query(model, coverage, status, "inputs", ())
    table = probe_table(model)
    compare(model, run_in_sqlite(query, table), answers(model, table, coverage), "SQLite")
    return len(table)


def run_in_sqlite(query: str, table: pd.DataFrame) -> dict[str, Any]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE inputs ({', '.join(map(quoted, table.columns))})")
        insert = f"INSERT INTO inputs VALUES ({', '.join('?' * table.shape[1])})"
        database.executemany(insert, table.to_numpy(object).tolist())
        return dict(pd.read_sql_query(query, database).items())
