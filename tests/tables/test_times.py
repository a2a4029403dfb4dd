"""The spellings of times, and the direction in which they run."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit.core.tables import Table
from tests.seeds import seeds

TIMES = pd.date_range("2024-03-29 20:00:07.25", periods=60, freq="67min")
ZONED = TIMES.tz_localize("UTC").tz_convert("Europe/Berlin")  # across a change of the clocks
ISO = [time.isoformat() for time in ZONED]


def log(stamps):
    return pd.DataFrame({"at": stamps, "x": np.arange(len(stamps)) / 4})


def csv(stamps):
    return log(stamps).to_csv(index=False)


@pytest.mark.parametrize("space", ["", " ", "  ", "\xa0", "\u202f"])
@pytest.mark.parametrize("halves", [("AM", "PM"), ("a.m.", "p.m."), ("a. m.", "p.\xa0m.")])
def test_a_twelve_hour_clock(read, space, halves):
    clocks = [f"{t.hour % 12 or 12}:{t:%M}{space}{halves[t.hour // 12]}" for t in TIMES]
    dates = TIMES.strftime("%m/%d/%Y")
    apart = log(dates).assign(clock=clocks).to_csv(index=False)
    for table in read(csv(dates + " " + clocks)), read(apart):
        assert table["at"].tolist() == TIMES.floor("min").tolist()
        assert not table.attrs["notes"]


@pytest.mark.parametrize(
    ("form", "precision"),
    [
        ("%d/%m/%Y %I:%M:%S %p", "s"),
        ("%Y-%m-%d %H:%M:%S,250", "ms"),
        ("%d.%m.%Y %H:%M:%S:250", "ms"),
        ("%d.%m.%Y %I:%M:%S,25 %p", "ms"),
        ("%d %m %Y %H:%M", "min"),
        ("%Y%m%dT%H%M", "min"),
        ("%Y%m%dT%H%M%S.25", "ms"),
    ],
)
def test_spellings(read, form, precision):
    table = read(csv(TIMES.strftime(form)))
    assert table["at"].tolist() == TIMES.floor(precision).tolist()
    assert not table.attrs["notes"]


@pytest.mark.parametrize("parquet", [False, True])
@pytest.mark.parametrize(
    "stamps",
    [
        ISO,
        [text.replace("0000+", "00000+") for text in ISO],
        [text.replace("+", " +") for text in ISO],
        ZONED.strftime("%d/%m/%Y %I:%M:%S.%f %p %z"),
        ZONED.strftime("%Y%m%dT%H%M%S.%f%z"),
        ZONED.strftime("%a %b %d %Y %H:%M:%S.%f GMT%z (%Z)"),
        ZONED.tz_convert("America/St_Johns").strftime("%m/%d/%Y %H:%M:%S.%f%z"),
        TIMES.strftime("%Y-%m-%d %H:%M:%S.%f UTC"),
        TIMES.strftime("%Y-%m-%dT%H:%M:%S.%f0Z"),
    ],
    ids=lambda stamps: stamps[0],
)
def test_offsets_give_the_same_instants_even_beside_a_bad_cell(read, stamps, parquet):
    clean = read(csv(ISO), timezone="Europe/Berlin")["at"]
    assert clean.tolist() == ZONED.tolist()
    for bad in [], [7]:
        saved = log(stamps)
        saved.loc[bad, "at"] = "Bad"
        table = read(
            saved.to_parquet() if parquet else saved.to_csv(index=False), timezone="Europe/Berlin"
        )
        pd.testing.assert_series_equal(table["at"], clean.mask(clean.index.isin(bad)))
        assert len(table.attrs["notes"]) == len(bad)
    assert "'Bad' among times counts as missing: 1 cell in at" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("form", "is_given"),
    [("%Y-%m-%dT%H:%M%z", False), ("%d/%m/%Y %H:%M %z", False), ("%z %Y/%j %H%M", True)],
)
def test_offsets_show_the_wall_clock_unless_a_zone_is_named(read, form, is_given):
    times = pd.date_range("2023-10-28 20:00", periods=40, freq="20min", tz="Europe/Berlin")
    options = {"date_format": form} if is_given else {}
    saved = csv(times.strftime(form))
    assert read(saved, **options)["at"].tolist() == times.tz_localize(None).tolist()
    assert read(saved, timezone="UTC", **options)["at"].tolist() == times.tolist()
    in_utc = read(csv(times.tz_convert("UTC").strftime(form)), **options)["at"]
    assert in_utc.tolist() == times.tolist()


def test_a_named_zone_is_that_of_plain_times_and_unix_time_is_converted_to_it(read):
    times = pd.date_range("2023-10-28 20:00", periods=40, freq="20min", tz="Europe/Berlin")
    plain = csv(times.strftime("%d.%m.%Y %H:%M"))
    unix = log(times.as_unit("s").asi8).rename(columns={"at": "timestamp"}).to_csv(index=False)
    for saved, name in (plain, "at"), (unix, "timestamp"):
        found = read(saved, timezone="Europe/Berlin")[name]
        assert (found.tolist(), str(found.dt.tz)) == (times.tolist(), "Europe/Berlin")
    with pytest.raises(ValueError, match="timezone must name a zone"):
        read(plain, timezone="Berlin")


@pytest.mark.parametrize("form", ["%d.%m.%Y %H:%M", "%Y-%m-%d %H:%M"])
def test_the_end_of_a_span_is_no_offset(read, form):
    starts = pd.date_range("2024-01-13", periods=48, freq="h")
    spans = [f"{t:{form}}-{(t.hour + 1) % 24:02}:00" for t in starts]
    assert read(csv(spans))["at"].tolist() == starts.tolist()


@pytest.mark.parametrize("date_format", [None, "%Y%m%d%H%M%S%Z"])
def test_a_zones_abbreviation_leaves_times_on_the_local_clock(read, date_format):
    times = pd.date_range("2024-11-02 20:00", periods=40, freq="20min", tz="America/Halifax")
    table = read(csv(times.strftime("%Y%m%d%H%M%S%Z")), date_format=date_format)
    assert table["at"].tolist() == times.tz_localize(None).tolist()
    assert date_format or table.attrs["notes"] == [
        "In column 'at', endings such as 'ADT' are ignored."
    ]


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%y/%m/%d", "%Y%m%d", "%Y-%j", "day %d of %m, %Y"])
def test_a_given_format_settles_the_dates(read, form):
    dates = pd.to_datetime(["2012-01-02", "2012-01-02", "2012-02-02", "2012-03-02"])
    table = read(log(dates.strftime(form)).assign(kwh=10_131).to_csv(), date_format=form)
    assert table["at"].tolist() == dates.tolist()
    assert table.attrs["kinds"]["kwh"] == "numbers"
    assert not table.attrs["notes"]


@pytest.mark.parametrize("spell", [str, lambda each: f"{each // pd.Timedelta('1h')}:00:00"])
def test_durations_past_a_day(read, spell):
    durations = pd.to_timedelta(range(0, 300, 5), unit="h")
    assert read(csv(list(map(spell, durations))))["at"].tolist() == durations.tolist()


def as_tables(dates):
    return Table(log(dates)), Table(log(dates).set_index("at"))


@pytest.mark.parametrize("n_rows", [10, 24, 300])
def test_units_end_to_end_have_dates_and_stay_in_their_order(read, n_rows):
    dates = pd.DatetimeIndex(np.tile(pd.date_range("2024", periods=n_rows, freq="h"), 10))
    for table in as_tables(dates):
        assert table.times().equals(dates)
        assert not table.runs_backwards()
    for table in as_tables(dates[::-1]):
        assert table.runs_backwards()
    assert read(csv(dates))["at"].tolist() == dates.tolist()
    assert read(csv(dates[::-1]))["at"].tolist() == dates.tolist()


@seeds(3)
def test_shuffled_dates_are_not_the_rows_times(seed):
    column, index = as_tables(TIMES[np.random.default_rng(seed).permutation(len(TIMES))])
    assert (column.times(), index.times()) == (None, None)
    assert (column.runs_backwards(), index.runs_backwards()) == (False, True)


def test_the_clocks_may_go_back_among_a_few_rows():
    for table in as_tables(pd.to_datetime([f"2024-10-27 02:{m}0" for m in (5, 0, 1)])):
        assert table.times() is not None
        assert not table.runs_backwards()
