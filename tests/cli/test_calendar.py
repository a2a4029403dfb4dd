"""The time and the calendar on the command line."""

from pathlib import Path

import holidays
import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, load, read_table
from emlr_kit.cli.options import parse_lags
from emlr_kit.tables import sources

BERLIN = "Europe/Berlin"
TIMES = pd.date_range("2023-08-01", "2024-05-12", freq="h", tz=BERLIN, inclusive="left")
SINCE = pd.Timestamp("2024-03-01", tz=BERLIN)
FIT = "fit", "log.csv", "--target", "kw", "--before", "2024-03-01", "-o", "model"
LATER = "model", "log.csv", "--since", "2024-03-01"

ISO = {"time": [time.isoformat() for time in TIMES]}
UTC = {"time": TIMES.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ")}
AMERICAN = {"Date": TIMES.strftime("%m/%d/%Y"), "Time": TIMES.strftime("%I:%M %p")}
SPELLINGS = {
    "offsets": (ISO, ()),
    "offsets, not ISO": ({"time": TIMES.strftime("%d/%m/%Y %H:%M %z")}, ()),
    "UTC": (UTC, ("--timezone", BERLIN)),
    "Unix": ({"timestamp": TIMES.as_unit("s").asi8}, ("--timezone", BERLIN)),
    "two columns": (AMERICAN, ()),
    "two columns and a zone": (AMERICAN, ("--timezone", BERLIN)),
    "whole hours": ({"d": TIMES.date, "h": TIMES.hour}, ("--time", "d", "--time", "h")),
    "a format": ({"at": TIMES.strftime("%Y/%j %Hh")}, ("--date-format", "%Y/%j %Hh")),
    "the second dates": (
        {"sent": pd.date_range("2024-06-01", periods=len(TIMES), freq="min")} | ISO,
        ("--time", "time"),
    ),
}


def office(closed=()):
    """Occupied from 7 to 19 on working days, and heated below 14 degrees, with a noise of 1."""
    rng = np.random.default_rng(0)
    temp = np.round(rng.normal(11, 6, len(TIMES)), 2)
    works = (TIMES.day_of_week < 5) & np.array([day not in closed for day in TIMES.date])
    is_open = works & (TIMES.hour >= 7) & (TIMES.hour < 19)
    kw = 20 + 30 * is_open + 2 * np.maximum(14 - temp, 0) + rng.normal(size=len(TIMES))
    return pd.DataFrame({"temp": temp, "kw": kw.round(3)})


def write(times, table):
    pd.DataFrame(times).join(table).to_csv("log.csv", index=False)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_later_commands_read_the_time_as_the_fit_did(emlr, csv_of, spelling):
    times, options = SPELLINGS[spelling]
    write(times, table := office())
    emlr(*FIT, *options)
    later = table.kw[TIMES >= SINCE].to_numpy()  # from local midnight, and through a clock change
    errors = csv_of("predict", *LATER).prediction - later
    assert (rmse := np.sqrt(np.mean(errors**2))) < 1.2
    scored = csv_of("score", *LATER)
    assert (scored.rows[0], scored.rmse[0]) == (len(later), pytest.approx(rmse, rel=1e-4))


def test_holidays_are_closed_days_whether_named_or_listed(emlr, csv_of):
    closed = holidays.country_holidays("DE", years=[2023, 2024])
    write(ISO, office(closed))
    Path("closed.txt").write_text("\n".join(map(str, closed)))
    for given in "DE", "closed.txt", ",".join(map(str, closed)):
        emlr(*FIT, "--holidays", given)
        assert csv_of("score", *LATER, "--by", "day").rmse.max() < 3
    emlr("report", *LATER, "-o", "page.html")


def test_the_order_of_day_and_month_is_remembered(emlr, csv_of, monkeypatch):
    write(AMERICAN, office())
    emlr(*FIT)
    expected = load("model").predict(read_table("log.csv"))
    monkeypatch.setattr(sources, "BLOCK_BYTES", 20_000)
    assert csv_of("predict", "model", "log.csv").prediction.tolist() == pytest.approx(expected)
    # A Friday, where the other order would give a Saturday
    row = TIMES.get_loc(pd.Timestamp("2023-12-08 12:00", tz=BERLIN))
    pd.read_csv("log.csv")[row : row + 1].to_csv("one.csv", index=False)
    assert csv_of("predict", "model", "one.csv").prediction[0] == pytest.approx(expected[row])


@pytest.mark.parametrize("index_name", [None, "stamp"])
def test_a_model_from_python_finds_the_time_in_a_file(emlr, csv_of, index_name):
    table = office().set_axis(TIMES.rename(index_name))
    model = EMLRRegressor().fit(table[["temp"]], table.kw)
    model.save("model")
    for times in UTC, AMERICAN:
        write(times, office())
        found = csv_of("predict", "model", "log.csv").prediction
        assert found.tolist() == pytest.approx(model.predict(table))


def test_an_unnamed_index_is_called_time_and_a_clock_in_utc_is_pointed_out(emlr, csv_of):
    office().set_axis(TIMES.tz_convert("UTC")).to_parquet("log.parquet")
    said = emlr("fit", "log.parquet", "--target", "kw", "-o", "model").stderr
    assert "Calendar: weekday, hour, profile, by the clock of UTC" in said
    assert "--timezone" in said
    assert "profile(time)" in emlr("show", "model").stdout
    write(ISO, office())
    assert csv_of("predict", "model", "log.csv").equals(csv_of("predict", "model", "log.parquet"))


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S%z", "%d/%m/%Y %H:%M %z"])
@pytest.mark.parametrize("zone", [(), ("--timezone", "Australia/Melbourne")])
def test_since_means_midnight_on_the_plants_clock(emlr, form, zone):
    times = pd.date_range("2013-12-25", periods=400, freq="h", tz="Australia/Melbourne")
    write({"time": times.strftime(form)}, office())
    emlr("fit", "log.csv", "--target", "kw", "-o", "model", *zone)
    rows = emlr("predict", "model", "log.csv", "--since", "2014-01-01", "--keep", "time").stdout
    assert times[7 * 24].strftime(form) in rows.splitlines()[1]


def test_a_file_without_the_time_is_refused_and_a_row_without_it_is_flagged(emlr, csv_of):
    write(AMERICAN, office())
    assert "Time: Date, Time" in emlr(*FIT).stderr
    log = pd.read_csv("log.csv")[:30]
    log.rename(columns={"Date": "Day"}).to_csv("day.csv", index=False)
    assert "no column 'Date'" in emlr("predict", "model", "day.csv", code=1).stderr
    assert len(csv_of("predict", "model", "day.csv", "--time", "Day")) == 30
    log.drop(columns="Time").to_csv("dates.csv", index=False)
    assert "no time of day" in emlr("predict", "model", "dates.csv", code=1).stderr
    log.assign(Time=log.Time.mask(log.index == 3)).to_csv("gap.csv", index=False)
    status = csv_of("predict", "model", "gap.csv", "--status").status
    assert np.flatnonzero(status == "missing input").tolist() == [3]


@pytest.mark.parametrize(
    "options", [("--calendar", "none"), ("--ignore", "time"), ("--classic", 999)]
)
def test_a_model_without_the_calendar_needs_no_time(emlr, csv_of, options):
    write(ISO, table := office())
    emlr(*FIT, *options)
    table.to_csv("undated.csv", index=False)
    assert len(csv_of("predict", "model", "undated.csv")) == len(table)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (("--time", "tme"), 1, "nearest name is 'time'"),
        (("--time", "kw"), 1, "both the time and numbers"),
        (("--time", "unit"), 1, "no dates could be read"),
        (("--timezone", "Berlin"), 1, "must name a zone"),
        (("--calendar", "month"), 2, "hour,weekday,season"),
        (("--holidays", "XX"), 1, "No holidays are known"),
        (("--holidays", "25.12.2023"), 2, "no date such as"),
        (("--holidays", "DE", "--ignore", "time"), 1, "--ignore leaves the dates out"),
    ],
)
def test_a_wrong_option_is_named(emlr, options, code, message):
    write(ISO, office().assign(unit="a"))
    assert message in emlr(*FIT, *options, code=code).stderr


def test_lags_may_be_durations():
    found = parse_lags(None, None, ("flow=7min,1h30min", "temp=90s", "load=7,1.5"))
    assert found == {"flow": [("7min", "1h30min")], "temp": [("90s", 0)], "load": [(7, 1.5)]}
