"""The row's time in every export and program, across clock changes, holidays and gaps."""

import io
import shutil
import sqlite3
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import openpyxl
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, to_onnx, to_source, write_export
from emlr_kit.core.dates.clock import TIME_SPELLING
from emlr_kit.core.model import OK, OUT_OF_RANGE
from emlr_kit.export import SUFFIXES, ExportedGraph
from emlr_kit.export.checking import check_export, check_sql, run_in_sqlite
from emlr_kit.export.onnx.running import open_session
from emlr_kit.export.source.workbook import workbook
from tests.export import test_c, test_programs, test_workbook
from tests.export.dated import (
    BERLIN,
    CASES,
    NAME,
    WITHOUT_MEMORY,
    ZONED,
    dated_model,
    log_around_clock_changes,
    tariffs,
)
from tests.export.models import assert_agrees, full_model, hard_table
from tests.export.test_sql import databases


@pytest.fixture(scope="module", params=CASES)
def model(request):
    return dated_model(request.param)


@pytest.mark.parametrize(("dtype", "portable"), [(np.float64, False), (np.float32, True)])
def test_onnx(model, dtype, portable):
    proto = to_onnx(model, dtype, portable, coverage=0.9, status=True)
    onnx.checker.check_model(proto, full_check=True)
    (time,) = (each.type.tensor_type for each in proto.graph.input if each.name == "time")
    assert (time.elem_type, len(time.shape.dim)) == (onnx.TensorProto.DOUBLE, 1)
    check_export(model, proto)
    table = hard_table(model, 0, dtype)
    assert_agrees(model, table, ExportedGraph(proto).run(table), 0.9)


def test_a_graph_needs_the_time_only_for_the_calendar(model):
    proto = to_onnx(model)
    fed = [each.name for each in open_session(proto).get_inputs()]
    assert ("time" in fed) == model.columns.needs_time
    table = log_around_clock_changes(model, True).drop(columns=model.columns.clock.name)
    if model.columns.needs_time:
        with pytest.raises(ValueError, match="needs each row's time"):
            ExportedGraph(proto).run(table)
    else:
        assert_agrees(model, table, ExportedGraph(proto).run(table))


@pytest.mark.parametrize("name", ["calendar", "lags", "both"])
def test_the_graph_that_learns(name):
    model = dated_model(name)
    online = OnlineEMLR(EMLRRegressor().with_model(model), forgetting=0.99)
    X = log_around_clock_changes(model, zoned=True)
    X = X.assign(**{NAME: pd.to_datetime(X[NAME], utc=True)}).dropna()
    y = model.predict(model.columns.encode(X)) + 0.1
    online.learn_many(X[:50], y[:50])
    proto = to_onnx(online, learning=True)
    check_export(online.present_model(), proto)
    found = ExportedGraph(proto).run(X[50:], y[50:])["prediction"]
    np.testing.assert_allclose(found, online.replay(X[50:], y[50:]).prediction, atol=1e-6)


def test_skl2onnx_takes_the_time_as_a_column_of_seconds():
    skl2onnx = pytest.importorskip("skl2onnx")
    types = skl2onnx.common.data_types
    model = dated_model("calendar")
    model = replace(model, columns=replace(model.columns, names=(*model.columns.names, NAME)))
    estimator = EMLRRegressor().with_model(model)
    table = hard_table(model, 0)[list(model.columns.names)].fillna({"kind 0": "?"})

    def convert(time_type):
        kinds = types.StringTensorType, types.DoubleTensorType, types.DoubleTensorType, time_type
        inputs = [(f"in_{j}", kind([None, 1])) for j, kind in enumerate(kinds)]
        return skl2onnx.convert_sklearn(estimator, initial_types=inputs)

    feeds = {f"in_{j}": table[[name]].to_numpy() for j, name in enumerate(table)}
    (found,) = open_session(convert(types.DoubleTensorType)).run(None, feeds)
    np.testing.assert_allclose(found.ravel(), model.predict(model.columns.encode(table)), atol=1e-9)
    with pytest.raises(ValueError, match="seconds since 1970 in a DoubleTensorType"):
        convert(types.FloatTensorType)


def test_a_graph_refuses_too_few_times():
    session = open_session(to_onnx(dated_model("toy lags")))
    feeds = {"X": np.ones((3, 2)), "categories": np.full((3, 1), "a"), "state": np.zeros(0)}
    with pytest.raises(Exception, match="time_must_have_one_value_per_row"):
        session.run(None, feeds | {"time": np.zeros(2)})


def test_a_clock_that_no_term_reads_changes_no_export():
    plain = full_model(3)
    dated = replace(plain, columns=replace(plain.columns, clock=ZONED))
    assert to_onnx(dated) == to_onnx(plain)
    for language in ("c", "sql"):
        assert to_source(dated, language) == to_source(plain, language)


def test_the_probes_notice_clock_changes_that_are_a_second_late():
    late = replace(BERLIN, changes=tuple(change + 1 for change in BERLIN.changes))
    model = dated_model("toy calendar")
    wrong = replace(model, columns=replace(model.columns, terms=tuple(tariffs(late))))
    with pytest.raises(ValueError, match="On probe row"):
        check_export(model, to_onnx(wrong))


def test_each_export_states_its_years_and_flags_a_row_outside_them(tmp_path):
    model = dated_model("calendar")
    for suffix in SUFFIXES:
        said = write_export(model, tmp_path / f"model{suffix}", status=True)
        assert "cover 2020 to 2050" in said
    for suffix in (".c", ".sql"):
        assert "cover 2020 to 2050" in (tmp_path / f"model{suffix}").read_text()
    about = openpyxl.load_workbook(tmp_path / "model.xlsx")["About"]
    assert any("cover 2020 to 2050" in line for (line,) in about.values)
    metadata = {each.key: each.value for each in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert metadata["years"] == "[2020, 2050]"

    table = log_around_clock_changes(model, False)[:4]
    table.iloc[:, 0] = "2019-12-31 23:59", "2020-01-01", "2050-12-31 23:59", "2051-01-01"
    status = ExportedGraph(tmp_path / "model.onnx").run(table)["status"]
    assert status.tolist() == [OUT_OF_RANGE, OK, OK, OUT_OF_RANGE]


@pytest.mark.skipif(not shutil.which("cc"), reason="Install a C compiler.")
def test_the_c_file(model, tmp_path):
    test_c.assert_parity(model, tmp_path, 0.9, status=True)
    if model.columns.needs_time:
        assert "emlr_predict(" not in to_source(model, "c")
    else:
        test_c.assert_parity(model, tmp_path, 0.9, status=True, undated=True)


@databases
@pytest.mark.parametrize("name", WITHOUT_MEMORY)
def test_sql(name, run):
    model = dated_model(name)
    query, table = to_source(model, "sql", coverage=0.9, status=True), hard_table(model, 0)
    assert_agrees(model, table, run(query, table), 0.9)


def test_sqlite_is_probed_with_times_and_refuses_them_as_text():
    model = dated_model("calendar")
    check_sql(model, 0.9, True)
    query = to_source(model, "sql")
    with pytest.raises((sqlite3.Error, pd.errors.DatabaseError), match="must be seconds since"):
        run_in_sqlite(query, log_around_clock_changes(model, False))


def test_the_workbook(tmp_path):
    models = {name: dated_model(name) for name in (*WITHOUT_MEMORY, "lags")}
    tables = {name: log_around_clock_changes(model, False) for name, model in models.items()}
    for name, model in models.items():
        (tmp_path / f"{name}.xlsx").write_bytes(workbook(model, 0.9, tables[name]))
    for name, sheet in test_workbook.recalculate(tmp_path).items():
        model, table = models[name], tables[name]
        assert sheet.iloc[0, 0] == pd.Timestamp(table.iloc[0, 0])
        assert_agrees(model, table, test_workbook.results_of(sheet, model, len(table)), 0.9)
    for name in ("lags", "calendar"):
        test_workbook.assert_stores_what_it_calculates(tmp_path, name, 10)


def as_outputs(printed):
    return dict(pd.read_csv(io.StringIO(printed)).items())


@pytest.mark.parametrize("zoned", [False, True])
def test_node(model, zoned, tmp_path):
    test_programs.require_packages("node")
    onnx.save(to_onnx(model, status=True), tmp_path / "model.onnx")
    table = log_around_clock_changes(model, zoned)
    command = ["node", test_programs.EXPORT / "node/score.mjs", "model.onnx", "rows.csv"]
    command += ["--state", "state.json"] * model.columns.has_memory

    def run(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    # The second file starts as the repeated hour does, so only the state can tell which pass it is.
    first, second = run(table[:64]).stdout, run(table[64:]).stdout
    assert_agrees(model, table, as_outputs(first + second.split("\n", 1)[1]))
    if zoned:
        return
    (tmp_path / "state.json").unlink(missing_ok=True)
    for text in ("31/01/2025 07:00", "2025-02-30"):
        assert f'not "{text}"' in run(table.assign(**{table.columns[0]: text})).stderr
    undated = run(table.iloc[:, 1:])
    assert "has no column" in undated.stderr
    assert undated.returncode == model.columns.needs_time
    if not model.columns.needs_time:
        assert_agrees(model, table.iloc[:, 1:], as_outputs(undated.stdout))


def test_node_joins_a_date_and_a_time_of_day_as_the_fit_did(tmp_path):
    test_programs.require_packages("node")
    model = dated_model("calendar")
    notes = {TIME_SPELLING: {"columns": [NAME, "at"]}}
    write_export(model, tmp_path / "model.onnx", notes=notes)
    table = log_around_clock_changes(model, zoned=False)
    parts = {NAME: table[NAME].str[:10], "at": table[NAME].str[11:]}
    table.assign(**parts).to_csv(tmp_path / "rows.csv", index=False)
    command = ["node", test_programs.EXPORT / "node/score.mjs", "model.onnx", "rows.csv"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert_agrees(model, table, as_outputs(printed))


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    test_programs.build_c_program(folder := tmp_path_factory.mktemp("c"))
    return folder / "score"


@pytest.mark.parametrize("zoned", [False, True])
def test_the_c_program(model, zoned, c_program, tmp_path):
    onnx.save(to_onnx(model), tmp_path / "model.onnx")
    table = log_around_clock_changes(model, zoned)

    def run(rows, *options):
        lines = rows.to_csv(sep="\t", index=False, header=False)
        command = [c_program, tmp_path / "model.onnx", *options]
        return subprocess.run(command, input=lines, capture_output=True, text=True)

    options = [] if model.columns.needs_time else ["--time"]
    assert_agrees(model, table, as_outputs(run(table, *options).stdout))
    for text in ("31/01/2025 07:00", "2025-02-30"):
        assert "start with a time" in run(table.assign(**{table.columns[0]: text}), *options).stderr
    if options:
        assert_agrees(model, table.iloc[:, 1:], as_outputs(run(table.iloc[:, 1:]).stdout))


def test_the_browser_page(tmp_path):
    test_programs.require_packages("browser")
    model = dated_model("calendar")
    onnx.save(to_onnx(model), tmp_path / "model.onnx")
    table = log_around_clock_changes(model, False)
    fields = table[[*table.columns[1:], table.columns[0]]]
    found = test_programs.fill_in_page(tmp_path / "model.onnx", fields, model.target)
    assert_agrees(model, table, dict(found.items()))
