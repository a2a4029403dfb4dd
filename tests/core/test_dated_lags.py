"""Lags that go by the rows' times, against the same plant worked out on a fine grid."""

import datetime

import numpy as np
import pandas as pd
import pytest

from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.durations import duration_text, read_duration, round_duration
from emlr_kit.core.terms.lags import DatedLag
from tests.plants import lagged
from tests.seeds import seeds

START = 1.7e9
LAGS = [(0, 3.0), (5, 0.0), (7, 12.0), (1, 0.5)]


def values(lag, x, minutes=None):
    """A lag whose usual step is a minute."""
    columns = Columns(("x",), ("x",), {}, {}, True, terms=(DatedLag("x", *lag, -99, 99, 60.0),))
    rows = np.column_stack([x, x]).astype(float)
    columns.derive(rows, seconds=None if minutes is None else START + 60.0 * np.asarray(minutes))
    return rows[:, 1]


def every_minute(lag, x, minutes):
    """The lag in rows, on the column drawn as straight lines through every minute."""
    filled = pd.Series(np.interp(np.arange(minutes[-1] + 1), minutes, x))
    return lagged(filled, *lag).to_numpy()[minutes]


@pytest.fixture
def x(seed):
    return np.random.default_rng(seed).normal(size=200)


@pytest.mark.parametrize("lag", LAGS)
@seeds(1)
def test_even_and_undated_rows_give_the_lag_in_rows(lag, x):
    x[[50, 51, 120]] = np.nan, 999, np.inf
    expected = lagged(pd.Series(x).where(abs(x) < 9).ffill(), *lag)
    some = np.where(np.arange(200) % 7 < 2, np.nan, np.arange(200))
    for minutes in (np.arange(200), None, some):
        np.testing.assert_allclose(values(lag, x, minutes), expected, atol=1e-12)


@pytest.mark.parametrize("lag", LAGS)
@pytest.mark.parametrize("steps", [[10], [1, 1, 1, 2, 5, 25]])
@seeds(2)
def test_longer_steps_are_joined_by_straight_lines(lag, steps, x, seed):
    minutes = np.append(0, np.random.default_rng(seed).choice(steps, 199).cumsum())
    np.testing.assert_allclose(values(lag, x, minutes), every_minute(lag, x, minutes), atol=1e-11)


@pytest.mark.parametrize("lag", [*LAGS, (2.5, 4.0)])
@seeds(2)
def test_rows_between_the_usual_ones_change_nothing(lag, x, seed):
    between = np.random.default_rng(seed).uniform(0, 199, 600)
    minutes = np.union1d(np.arange(200), between)
    smooth = np.sin(np.arange(200) / 9)
    found = values(lag, np.interp(minutes, np.arange(200), smooth), minutes)
    on_minutes = values(lag, smooth, np.arange(200))
    np.testing.assert_allclose(found[minutes % 1 == 0], on_minutes, atol=6e-3)
    np.testing.assert_allclose(found, np.interp(minutes, np.arange(200), on_minutes), atol=2e-2)


@seeds(2)
def test_a_delay_between_uneven_rows_reads_the_line_that_joins_them(x, seed):
    minutes = np.append(0, np.random.default_rng(seed).uniform(1, 3, 199).cumsum())
    expected = np.interp(minutes - 4.3, minutes, x)
    np.testing.assert_allclose(values((4.3, 0.0), x, minutes), expected, atol=1e-6)


def test_a_pulse_between_the_usual_rows_is_not_lost():
    minutes = np.arange(0, 30, 0.1)
    pulse = np.where(np.abs(minutes - 5.2) < 0.05, 1.0, 0.0)
    assert values((3, 10.0), pulse, minutes)[-1] == pytest.approx(0.01 * np.exp(-2.17), rel=0.1)


@pytest.mark.parametrize("lag", LAGS)
@seeds(1)
def test_no_time_passes_at_a_repeated_stamp(lag, x, seed):
    rows = np.repeat(np.arange(200), np.random.default_rng(seed).integers(1, 4, 200))
    np.testing.assert_allclose(values(lag, x[rows], rows), values(lag, x)[rows], atol=1e-12)


@pytest.mark.parametrize("lag", LAGS)
@pytest.mark.parametrize(
    ("first", "again"),
    [(150, 150 + 70), (150, 10**6), (150, 0), (150, 50), (40, 0)],
    ids=["gap", "long gap", "next unit", "later unit", "short unit"],
)
@seeds(1)
def test_a_lag_starts_from_rest_after_a_long_gap_and_with_each_unit(lag, first, again, x):
    x[first] = np.nan
    minutes = np.append(np.arange(first), again + np.arange(200 - first))
    expected = np.append(values(lag, x[:first]), values(lag, x[first:]))
    np.testing.assert_allclose(values(lag, x, minutes), expected, atol=1e-12)


@seeds(1)
def test_a_clock_that_is_set_back_an_hour_is_one_usual_step(x):
    minutes = np.arange(200) - 60 * (np.arange(200) >= 100)
    np.testing.assert_allclose(values((7, 12.0), x, minutes), values((7, 12.0), x), atol=1e-12)


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 1e300, -1e300])
def test_a_damaged_memory_never_leads_outside_itself(junk):
    columns = Columns(("x",), ("x",), {}, {}, True, terms=(DatedLag("x", 3, 2.0, -9, 9, 60.0),))
    size = columns.memory_size
    for place in range(size):
        padded = np.full(3 * size, 7.0)
        columns.derive(np.ones((2, 2)), memory := padded[size:-size])
        memory[place] = junk
        columns.derive(np.ones((9, 2)), memory)
        assert (padded[:size] == 7).all() and (padded[-size:] == 7).all()


@pytest.mark.parametrize(
    "text", ["0s", "250ms", "15s", "2min", "12.3min", "100min", "1.5h", "25h", "3d", "1234s"]
)
def test_a_duration_is_read_as_it_is_shown(text):
    assert duration_text(read_duration(text)) == text


def test_other_ways_to_write_a_duration():
    for value in ("0:07:00", "420 s", datetime.timedelta(minutes=7), np.timedelta64(7, "m")):
        assert read_duration(value) == 420
    assert np.isnan([read_duration(text) for text in ("7", "long", "", "NaT")]).all()
    assert [round_duration(each) for each in (119.66, 723.4, 8000)] == [120, 726, 2.22 * 3600]
