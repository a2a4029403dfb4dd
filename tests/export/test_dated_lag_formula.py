"""A dated lag's formula against its compiled step, in ONNX and C."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from emlr_kit import to_onnx
from emlr_kit.core.clock import Clock
from emlr_kit.core.terms.lags import DatedLag
from emlr_kit.export import ExportedGraph
from emlr_kit.export.checking import check_export
from tests.export import test_c
from tests.export.models import assert_agrees, full_model, hard_table
from tests.seeds import seeds

LAGS = {"delayed": [(0, 3.0), (4, 0.0), (2.5, 6.0)], "at once": [(0, 3.0), (0, 0.4), (0, 50.0)]}
STEPS = [60, 60, 60, 0, 1, 17, 30, 61, 90, 600, 1900, 10**6, -20, -3540, -(10**5)]


@pytest.fixture(scope="module", params=LAGS)
def model(request):
    plain = full_model(3, lags=True, leaves=25)
    terms = tuple(
        DatedLag(lag.column, *lengths, lag.low, lag.high, 60.0)
        for lag, lengths in zip(plain.columns.lags, LAGS[request.param], strict=True)
    )
    columns = replace(plain.columns, terms=terms, clock=Clock("time", False, None, 60.0))
    return replace(plain, columns=columns, term_memory=columns.empty_memory())


@seeds(3)
def test_onnx(model, seed):
    proto = to_onnx(model, status=True)
    check_export(model, proto)
    table, rng = hard_table(model, seed), np.random.default_rng(seed)
    chances = np.where(np.array(STEPS) < 0, 0.05, 1.0)
    times = 1.7e9 + rng.choice(STEPS, len(table), p=chances / chances.sum()).cumsum()
    table["time"] = np.where(rng.random(len(table)) < 0.05, np.nan, times)
    for rows in (table, table.drop(columns="time")):
        assert_agrees(model, rows, ExportedGraph(proto).run(rows))


@pytest.mark.skipif(not shutil.which("cc"), reason="Install a C compiler.")
@pytest.mark.parametrize("undated", [False, True])
def test_the_c_file(model, undated, tmp_path):
    test_c.assert_parity(model, tmp_path, 0.9, status=True, undated=undated)
