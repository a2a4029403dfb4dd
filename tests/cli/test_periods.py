"""Dated rows: their order, and --since and --before."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit.tables import sources
from tests.plants import lagged

SINCE = "--since", "2024-03-15"


@pytest.fixture
def log(emlr):
    """Twelve days of a lagging plant, saved as log.csv and fitted as lags.emlr."""
    flow = pd.Series(np.random.default_rng(0).uniform(10, 90, 288).round(2))
    time = pd.date_range("2024-03-04", periods=len(flow), freq="h")
    table = pd.DataFrame({"time": time, "flow": flow, "y": 3 * lagged(flow, 2, 4)})
    table.to_csv("log.csv", index=False)
    emlr("fit", "log.csv", "--target", "y", "--lags", "flow=2,4", "-o", "lags.emlr")
    return table


def test_the_day_is_told_from_the_month_by_the_whole_file(csv_of, log, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 500)
    log.assign(time=log.time.dt.strftime("%m/%d/%Y %H:%M")).to_csv("us.csv", index=False)
    for command in ("predict", "stream"):
        assert len(csv_of(command, "lags.emlr", "us.csv", "--since", "2024-03-07")) == 9 * 24


def test_a_period_needs_neither_a_last_line_end_nor_a_second_date(csv_of, log):
    Path("live.csv").write_text(log.to_csv(index=False).rstrip())
    assert len(csv_of("stream", "lags.emlr", "live.csv", "--since", "2024-03-15")) == 24
    log[:1].to_csv("one.csv", index=False)
    assert len(csv_of("predict", "lags.emlr", "one.csv", "--since", "2024-03-01")) == 1


def test_the_rows_before_a_period_fill_the_lags(emlr, csv_of, log):
    emlr("export", "lags.emlr", "-o", "lags.onnx")
    for model in ("lags.emlr", "lags.onnx"):
        assert csv_of("score", model, "log.csv", "--since", "2024-03-15").mae[0] < 1e-3
    found = csv_of("predict", "lags.emlr", "log.csv", "--since", "2024-03-15")
    np.testing.assert_allclose(found.prediction, log.y[-24:], atol=1e-3)


def test_an_empty_period_is_named(emlr, log):
    for command in (["score"], ["report", "-o", "page.html"]):
        failed = emlr(*command, "lags.emlr", "log.csv", "--since", "2030-01-01", code=1)
        assert "no rows in the period" in failed.stderr


def test_days_that_were_joined_in_the_wrong_order_are_sorted(csv_of, log):
    days = [day for _, day in log.groupby(log.time.dt.date)]
    for order in (days[::-1], days[6:] + days[:6]):
        pd.concat(order).to_csv("joined.csv", index=False)
        assert csv_of("score", "lags.emlr", "joined.csv").mae[0] < 1e-3


def test_lags_run_forward_whatever_rows_are_held_out(emlr, csv_of, log):
    log[::-1].to_csv("back.csv", index=False)
    emlr("fit", "back.csv", "--target", "y", "--lags", "flow=2,4", "--cv", "shuffled", "-o", "m")
    assert csv_of("score", "m", "log.csv").mae[0] < 1e-3


def test_a_format_for_dates_serves_every_command(emlr, csv_of, log):
    log.assign(time=log.time.dt.strftime("%Y/%j %Hh"))[::-1].to_csv("odd.csv", index=False)
    assert "--date-format" in emlr("predict", "lags.emlr", "odd.csv", *SINCE, code=1).stderr
    given = "odd.csv", "--date-format", "%Y/%j %Hh"
    emlr("fit", *given, "--target", "y", "--lags", "flow=2,4", "-o", "again")
    assert csv_of("score", "again", *given, *SINCE).mae[0] < 1e-3
    for command in ("predict", "stream"):
        assert len(csv_of(command, "again", *given, *SINCE)) == 24
    failed = emlr("predict", "again", "odd.csv", "--date-format", "%d.%m.%Y", code=1)
    assert "No column's dates fit --date-format '%d.%m.%Y'" in failed.stderr


def test_a_periods_dates_are_those_of_the_whole_file(csv_of, log):
    """Taken alone, 03/05/2024 would be the third of May."""
    log.assign(time=log.time.dt.strftime("%m/%d/%Y %H:%M")).to_csv("us.csv", index=False)
    period = "--since", "2024-03-05", "--before", "2024-03-06"
    assert (
        str(csv_of("score", "lags.emlr", "us.csv", *period, "--by", "day").day[1]) == "2024-03-05"
    )
