"""The function block against Python, parsed by blark and run by `plc.Block`."""

import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from emlr_kit import EMLRRegressor, to_source, write_export
from emlr_kit.cli import main
from emlr_kit.core.dates.calendar import Calendar
from emlr_kit.core.dates.zones import start_of
from emlr_kit.core.model import FROZEN_INPUT, MISSING_INPUT, OK
from emlr_kit.core.terms.calendar import calendar_terms
from emlr_kit.core.terms.segments import Segment
from emlr_kit.export.checking import answers, compare
from emlr_kit.export.probes import calendar_times
from tests.export.dated import LAGS, NAME, ZONED, model_with
from tests.export.models import full_model, hard_table, with_checks, with_unused
from tests.export.plc import Block
from tests.random_models import random_model
from tests.seeds import seeds

STEP = ZONED.step
# Text that means something in Structured Text, or that makes the same identifier as another.
AWKWARD = (
    "flow *) leaf := 9; (* ",
    "FLOW__leaf_9",
    "{attribute 'x'} // $'\n",
    "温度",
    "END_FUNCTION_BLOCK",
    "if",
)


def wired(block, model, table):
    """Each row as the block's inputs. A bad reading is a plausible one, with its flag down."""
    columns = model.columns
    used = [name for name in columns.names if name in columns.required]
    pins = dict(zip(used, zip(block.inputs[::2], block.inputs[1::2], strict=False), strict=False))
    pins |= {columns.clock.name: ("time_seconds", "time_ok")} if columns.needs_time else {}
    for row in table.to_dict("records"):
        inputs = {}
        for name, (pin, flag) in pins.items():
            is_text = name in columns.categories
            inputs[flag] = not pd.isna(row[name])
            cell = row[name] if inputs[flag] else "a" if is_text else 0.5
            inputs[pin] = cell.encode() if is_text else cell
        yield inputs


def assert_parity(block, model, table, coverage=None, **constant):
    """One scan for each row, a step apart."""
    table = table.replace([np.inf, -np.inf], np.nan)  # which the block takes for missing
    block.restart()
    scans = [block.scan(STEP, **inputs, **constant) for inputs in wired(block, model, table)]
    names = ["prediction", "leaf", "status", *(("lower", "upper") if coverage else ())]
    found = {name: np.array([scan[name] for scan in scans]) for name in names}
    remembers = model.columns.has_memory or model.columns.clock is not None
    compare(model, found, answers(model, table, coverage, remembers=remembers), "the block")
    return found


@seeds(2)
def test_random_models(seed):
    has_lags = seed % 2 == 0
    model = with_unused(full_model(seed + 5, lags=has_lags, leaves=4))
    coverage = 0.9 if has_lags else None
    block = Block(to_source(model, "st", coverage=coverage))
    if has_lags:  # which count rows, and so wait for the time between them
        unset = block.scan(STEP)
        assert (unset["status"], unset["prediction"], unset["settled"]) == (MISSING_INPUT, 0, False)
    timing = {"sample_time": timedelta(seconds=STEP)} if has_lags else {}
    table = hard_table(model, seed).iloc[np.r_[:20, 100:175, -80:0]]
    assert_parity(block, model, table, coverage, **timing)


def test_a_dated_model_without_lags_notices_a_frozen_input():
    model = with_checks(model_with(ZONED, [], leaves=1), 0)
    block = Block(to_source(model, "st"))
    found = assert_parity(block, model, hard_table(model, 0)[100:175])
    assert FROZEN_INPUT in found["status"]
    before, after = (block.scan(0.1, in_x0=x0, ok_x0=True)["prediction"] for x0 in (0.1, 0.2))
    assert after - before == pytest.approx(0.1 * model.slopes[0, 0]) != 0


def test_the_calendar():
    zone = replace(ZONED.zone, changes=ZONED.zone.changes[:13], offsets=ZONED.zone.offsets[:14])
    clock = replace(ZONED, zone=replace(zone, years=(2020, 2030)))
    calendar = Calendar.of(clock, np.array([start_of(2025) + 1e6]), ["2025-05-01", "2025-10-03"])
    rng = np.random.default_rng(0)
    tables = {"profile": rng.normal(size=(8, 1)), "season": rng.normal(size=12)}
    model = model_with(clock, calendar_terms(calendar, weekday=True, hour=True, **tables), leaves=4)
    times = np.append(calendar_times(model.columns)[::3], np.nan)
    table = pd.DataFrame({NAME: times, "x0": 0.3, "x1": -0.4, "kind 0": "a"})
    assert_parity(Block(to_source(model, "st")), model, table)


@pytest.fixture(scope="module")
def lagged():
    """With a delay of 12.5 steps, a curve in a column and one in a lag, and a bound."""
    curves = Segment("x0", "x0", 0.5, np.inf), Segment("x1", LAGS[1].name, 0.1, -0.2)
    model = replace(model_with(ZONED, [*LAGS, *curves], leaves=2), target_bounds=(-9.0, np.inf))
    rng = np.random.default_rng(0)
    table = pd.DataFrame(2 * rng.normal(size=(200, 2)), columns=["x0", "x1"])
    table = table.mask(rng.random(table.shape) < 0.1).assign(**{"kind 0": "a"})
    table[NAME] = start_of(2025) + STEP * np.arange(len(table))
    return Block(to_source(model, "st", coverage=0.9)), model, table


def test_lags_in_real_time_and_curves(lagged):
    assert_parity(*lagged, 0.9)


def test_the_lags_keep_the_models_step_whatever_the_scan(lagged):
    block, model, table = lagged
    rows = list(wired(block, model, table[:40]))
    expected = model.predict(model.columns.encode(table[:40]))
    block.restart()
    for scan in range(int(40 * STEP / 17)):  # no multiple of which is a step
        row = int(17 * scan // STEP)
        assert block.scan(17, **rows[row])["prediction"] == pytest.approx(expected[row], abs=1e-9)


def test_settling_a_stall_a_reset_and_a_flag_between_samples(lagged):
    block, _, _ = lagged
    block.restart()
    jitter = np.resize([-0.1, 0.1], 152)  # of a task that is only just quick enough
    scans = [block.scan(STEP + each, in_x0=0.1, in_kind_0=b"a") for each in jitter]
    assert [scan["settled"] for scan in scans] == [False] * 150 + [True] * 2
    assert scans[-1]["status"] == OK
    assert block.scan(0.1, ok_x1=False)["status"] == MISSING_INPUT
    assert not block.scan(3 * STEP, ok_x1=True)["settled"]
    after_reset = block.scan(0.1, in_x0=2.0, reset=True)["prediction"]
    block.restart()
    assert block.scan(in_x0=2.0, in_kind_0=b"a")["prediction"] == after_reset


def test_a_bias_moves_the_results_at_once_and_within_the_bounds(lagged):
    block, _, _ = lagged
    block.restart()
    before, after, bounded = (block.scan(0.1, bias=bias) for bias in (0.0, 1.5, -1000.0))
    for name in ("prediction", "upper"):
        assert after[name] == pytest.approx(before[name] + 1.5)
        assert bounded[name] == -9
    assert before["prediction"] == after["unbiased"] == bounded["unbiased"]


def test_names_and_categories_stay_text():
    model = random_model(1, leaves=3, numeric=5, categorical=1)
    categories = {AWKWARD[5]: AWKWARD[: len(model.columns.categories["kind 0"])]}
    columns = replace(model.columns, names=AWKWARD, inputs=AWKWARD[:5], categories=categories)
    model = replace(model, columns=columns, target="".join(AWKWARD))
    source = to_source(model, "st", prefix="Boiler_2")
    assert source.isascii() and source.count("END_FUNCTION") == 1 and not re.search("{|//", source)
    assert all("(*" not in text for text in re.findall(r"\(\*(.*?)\*\)", source, re.DOTALL))
    assert "'$7B$61ttribute " in source  # MatIEC would read $7Ba as one character
    block = Block(source)
    assert block.name == "Boiler_2_model"
    assert block.inputs[:-1:2] == [
        *("in_flow_leaf_9", "in_FLOW_leaf_9_2", "in_attribute_x", "in_column_4"),
        *("in_ENDFUNCTION_BLOCK", "in_if"),
    ]
    assert_parity(block, model, hard_table(model, 0)[-100:])


def test_the_command_line_and_a_model_that_is_a_constant(tmp_path):
    model = EMLRRegressor().fit(pd.DataFrame({"a": [1.0, 2.0, 3.0]}), [4.0] * 3)
    model.save(tmp_path / "m.emlr")
    arguments = ["export", str(tmp_path / "m.emlr"), "-o", str(tmp_path / "sensor.st")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    source = (tmp_path / "sensor.st").read_text()
    assert model.model_.fingerprint in source
    assert Block(source).scan(bias=0.5)["prediction"] == 4.5


def test_refusals(lagged, tmp_path):
    _, model, _ = lagged
    for prefix in ("my model", "a__b", "a_"):
        with pytest.raises(ValueError, match="prefix must be"):
            write_export(model, tmp_path / "sensor.st", prefix=prefix)
    for change, message in (
        ({"categories": {"kind 0": ("温" * 27, *"bcde")}}, "holds 80 bytes"),
        ({"clock": replace(ZONED, step=30 * 86400.0)}, "step of 30d"),
    ):
        with pytest.raises(ValueError, match=message):
            to_source(replace(model, columns=replace(model.columns, **change)), "st")
