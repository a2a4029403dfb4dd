"""The calendar's kinds of term, against pandas and the `holidays` package."""

import datetime
import warnings
from dataclasses import replace
from zoneinfo import ZoneInfo

import holidays
import numpy as np
import pandas as pd
import pytest

from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.calendar import Calendar
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.dates.zones import Zone
from emlr_kit.core.terms.calendar import Hour, Profile, Season, Weekday, calendar_terms
from emlr_kit.storage.document import Section, as_json
from tests.seeds import seeds

BERLIN = "Europe/Berlin"
CLOCK = Clock("at", False, Zone.of(ZoneInfo(BERLIN), (2018, 2048)), 900.0)
TRAINED = np.array([pd.Timestamp("2023-06-01").timestamp()])
CALENDAR = Calendar.of(CLOCK, TRAINED, "DE-BY")
PROFILE = np.arange(8 * 24).reshape(8, 24)
SEASON = np.arange(12) ** 2


def derive(terms, times, clock=CLOCK):
    columns = Columns(("x", "at"), ("x",), {}, {}, True, terms=tuple(terms), clock=clock)
    return columns.encode(pd.DataFrame({"x": 0.0, "at": times}))[:, 1:]


def all_terms(calendar=CALENDAR, profile=PROFILE):
    return calendar_terms(calendar, weekday=True, hour=True, profile=profile, season=SEASON)


@pytest.mark.parametrize("slots", [1, 24, 48, 96])
@seeds(1)
def test_the_terms_follow_the_local_clock_and_the_holidays(seed, slots):
    around = np.add.outer(CLOCK.zone.changes, [-3606, -6, -5, 0, 3594, 3595]).ravel()
    seconds = np.append(np.random.default_rng(seed).integers(1.52e9, 2.49e9, 5_000), around)
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(ZoneInfo(BERLIN))
    closed = holidays.country_holidays("DE", subdiv="BY")
    meant = times + pd.Timedelta("5s")
    kind = np.array([7 if day in closed else day.weekday() for day in meant.date])
    minute = np.asarray(60 * meant.hour + meant.minute)
    table = np.arange(8 * slots).reshape(8, slots)

    weekday, hour, profile, season, outside = derive(all_terms(profile=table), times).T
    assert np.array_equal(weekday, kind)
    assert np.array_equal(hour, minute // 15 / 4)
    assert np.array_equal(profile, table[kind, minute * slots // 1440])
    assert not outside.any()
    assert np.array_equal(CALENDAR.kind_of_day(seconds), weekday)
    assert np.array_equal(CALENDAR.hour(seconds), hour)
    assert CALENDAR.season_weights(seconds) @ SEASON == pytest.approx(season)
    month = CALENDAR.month(seconds)
    assert season == pytest.approx(np.interp(month, np.arange(12) + 0.5, SEASON, period=12))
    days_off = (month / 12 * 365 - times.day_of_year + 100) % 365 - 100
    assert np.abs(days_off).max() < 3


def test_a_row_with_no_time_has_no_terms():
    assert np.isnan(derive(all_terms(), pd.to_datetime([None, None]))).all()


def test_the_years_end_at_local_midnight():
    times = ["2017-12-31 23:59", "2018-01-01 00:00", "2048-12-31 23:59", "2049-01-01 00:00"]
    assert derive(all_terms(), pd.to_datetime(times))[:, -1].tolist() == [1, 0, 0, 1]
    assert (
        all_terms()[-1]
        .definition(all_terms()[-1:])[0]
        .startswith("The clock changes and holidays cover 2018 to 2048.")
    )


def test_a_places_years_end_where_its_holidays_are_no_longer_known():
    late = np.array([pd.Timestamp("2090-06-01").timestamp()])
    last = holidays.country_holidays("DE").end_year
    calendar = Calendar.of(replace(CLOCK, zone=None), late, "DE")
    assert calendar.years == (2085, min(last, 2115))
    with warnings.catch_warnings(action="error"):  # the package warns of years that it lacks
        first, last = Calendar.of(CLOCK, TRAINED, "IN").years
        assert holidays.country_holidays("IN", years=range(first, last + 1))


def test_listed_holidays_cover_their_own_years_and_a_plain_clock_covers_all():
    clock = replace(CLOCK, zone=None)
    listed = ["2023-12-25", datetime.date(2024, 12, 25), pd.Timestamp("2024-12-26 09:00")]
    calendar = Calendar.of(clock, TRAINED, listed)
    times = pd.to_datetime(["2023-12-25 00:00", "2024-12-26 23:59", "2024-12-27 00:00"])
    assert calendar.years == (2023, 2024)
    assert derive([Weekday(calendar)], times, clock).ravel().tolist() == [7, 7, 4]
    assert len(all_terms(Calendar.of(clock, TRAINED))) == 4


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("XX", "No holidays are known for 'XX'"),
        ("GB-England!", "regions of GB are ENG"),
        (["25/12/2023"], "must be dates"),
        (holidays.country_holidays("DE"), "a place such as"),
        (3, "a place such as"),
    ],
)
def test_wrong_holidays_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Calendar.of(CLOCK, TRAINED, given)


@pytest.mark.parametrize(
    ("term", "low", "high", "words"),
    [
        (Weekday(CALENDAR), -np.inf, 4.5, "Monday to Friday"),
        (Weekday(CALENDAR), 4, np.inf, "Saturday, Sunday or a holiday"),
        (Weekday(replace(CALENDAR, holidays=None)), 4, np.inf, "Saturday or Sunday"),
        (Weekday(CALENDAR), 6.5, np.inf, "a holiday"),
        (Weekday(CALENDAR), 1, 2, "Wednesday"),
        (Hour(CALENDAR), 6.9, 18.75, "07:00 to 19:00"),
        (Hour(CALENDAR), -np.inf, 6.5, "00:00 to 06:45"),
        (Hour(replace(CALENDAR, minutes=60)), 18.5, np.inf, "19:00 to 24:00"),
    ],
)
def test_a_range_is_put_in_words(term, low, high, words):
    assert term.words(low, high) == words


def week(*blocks):
    table = np.zeros((8, 24))
    for days, start, end in blocks:
        table[days, start:end] = 1
    return calendar_terms(CALENDAR, profile=table)[0]


@pytest.mark.parametrize(
    ("profile", "high", "low"),
    [
        (week((range(5), 7, 19)), "Monday to Friday, 07:00 to 19:00", None),
        (week((range(8), 6, 22)), "06:00 to 22:00", None),
        (week((range(5), 0, 24)), "Monday to Friday", "Saturday, Sunday or a holiday"),
        (
            week((range(5), 7, 19), ([5], 8, 13)),
            "(Monday to Friday, 07:00 to 19:00; or Saturday, 08:00 to 13:00)",
            None,
        ),
        (week(*[([day], day + 1, 20) for day in range(5)]), "", ""),
    ],
)
def test_a_range_of_the_profile_is_put_in_words_if_that_is_brief(profile, high, low):
    assert profile.words(0.5, np.inf) == high
    assert profile.words(-np.inf, 0.5) == (f"outside {high}" if low is None else low)


def test_tables_are_shown_exactly_with_equal_days_together():
    table = np.outer([1, 1, 1, 1, 1, 0, 0, 0], np.arange(24) / 7)
    profile, season, _ = calendar_terms(CALENDAR, profile=table, season=SEASON / 7)
    lines = [line.split() for line in Profile.definition([profile])[1:]]
    assert len(lines) == 6
    assert lines[3][:2] == ["12:00", "13:00"]
    assert lines[1][:3] == ["Mon", "to", "Fri"]
    assert lines[2][:3] == ["Sat,", "Sun,", "holiday"]
    assert tuple(map(float, lines[1][3:] + lines[4][3:])) == profile.values[:24]
    assert tuple(map(float, Season.definition([season])[2].split())) == season.values
    assert profile.values == pytest.approx(table.ravel(), abs=5e-4)


@pytest.mark.parametrize("term", all_terms(), ids=lambda term: term.kind)
def test_a_term_is_read_as_it_was_saved(term):
    assert term.read(Section(as_json(term.fields()))) == term


@pytest.mark.parametrize(
    "damage",
    [
        lambda fields: fields["values"].pop(),
        lambda fields: fields["calendar"]["zone"]["offsets"].pop(),
        lambda fields: fields["calendar"]["zone"]["changes"].reverse(),
        lambda fields: fields["calendar"]["holidays"]["days"].append("x"),
        lambda fields: fields["calendar"].update(minutes=0),
    ],
)
def test_damaged_fields_are_refused(damage):
    damage(fields := as_json(all_terms()[2].fields()))
    with pytest.raises(ValueError, match=r"should|cannot"):
        Profile.read(Section(fields))
