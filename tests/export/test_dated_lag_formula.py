"""A dated lag's formula against its compiled step, in ONNX and C."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from emlr_kit import OnlineEMLR, to_onnx
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.terms.lags import DatedLag
from emlr_kit.export import ExportedGraph
from emlr_kit.export.checking import check_export
from tests.export import test_c
from tests.export.models import assert_agrees, full_model, hard_table
from tests.export.test_learning import assert_follows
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


def uneven_table(model, seed):
    table, rng = hard_table(model, seed), np.random.default_rng(seed)
    chances = np.where(np.array(STEPS) < 0, 0.05, 1.0)
    times = 1.7e9 + rng.choice(STEPS, len(table), p=chances / chances.sum()).cumsum()
    table["time"] = np.where(rng.random(len(table)) < 0.05, np.nan, times)
    return table


@seeds(3)
def test_onnx(model, seed):
    proto, table = to_onnx(model, status=True), uneven_table(model, seed)
    check_export(model, proto)
    for rows in (table, table.drop(columns="time")):
        assert_agrees(model, rows, ExportedGraph(proto).run(rows))


@seeds(2)
def test_the_learning_graph(model, regime_model, seed):
    table = uneven_table(model, seed).drop_duplicates("time")
    y = np.random.default_rng(seed).normal(size=len(table))
    online = OnlineEMLR(regime_model.with_model(model), 0.97)
    online.replay(table[:30], y[:30])
    assert_follows(online, table[30:], y[30:])


@pytest.mark.skipif(not shutil.which("cc"), reason="Install a C compiler.")
@pytest.mark.parametrize("undated", [False, True])
def test_the_c_file(model, undated, tmp_path):
    test_c.assert_parity(model, tmp_path, 0.9, status=True, undated=undated)
