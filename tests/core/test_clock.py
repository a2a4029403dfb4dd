"""A row's time, however it is written and wherever it is put."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from emlr_kit import EMLRRegressor, load
from emlr_kit.batch.rows.inputs import read_training_set
from emlr_kit.core.dates.zones import Zone
from emlr_kit.core.tables import Table

BERLIN = "Europe/Berlin"
# Through the night on which the clocks go back
TIMES = pd.date_range("2023-10-28", periods=200, freq="20min", tz=BERLIN)
UTC = np.array([time.timestamp() for time in TIMES])
WALL = np.array([time.replace(tzinfo=datetime.UTC).timestamp() for time in TIMES.to_pydatetime()])
X = pd.DataFrame({"x": np.sin(np.arange(200.0))})


def read(table, **params):
    params = EMLRRegressor(**params).get_params()
    return read_training_set(Table(table), X.x.to_numpy(), None, params)


ZONED = {
    "column": X.assign(at=TIMES),
    "index": X.set_axis(TIMES),
    "level": X.assign(unit="a", at=TIMES).set_index(["unit", "at"]),
    "polars": pl.from_pandas(X.assign(at=TIMES)),
    "objects": X.assign(at=pd.Series(TIMES.to_pydatetime(), dtype=object)),
}
UNZONED = {
    "column": X.assign(at=TIMES.tz_localize(None)),
    "nanoseconds": X.assign(at=TIMES.tz_localize(None).as_unit("ns")),
    "polars": pl.from_pandas(X.assign(at=TIMES.tz_localize(None))),
    "text": X.assign(at=TIMES.strftime("%Y-%m-%d %H:%M")),
    "text with offsets": X.assign(at=[time.isoformat() for time in TIMES]),
}


@pytest.mark.parametrize("form", ZONED)
def test_zoned_times_count_in_utc(form):
    data = read(ZONED[form])
    assert (data.columns.clock.zone.name, data.columns.clock.step) == (BERLIN, 1200)
    assert np.array_equal(data.seconds, UTC)
    assert np.array_equal(data.columns.clock.wall(data.seconds), WALL)


@pytest.mark.parametrize("form", UNZONED)
def test_other_times_count_by_the_wall_clock_unless_a_zone_is_named(form):
    assert np.array_equal(read(UNZONED[form]).seconds, WALL)
    assert np.array_equal(read(UNZONED[form], timezone=BERLIN).seconds, UTC)


def test_an_hourly_log_has_the_repeated_hour_twice():
    clock = read(X.set_axis(hours := pd.date_range(TIMES[0], periods=200, freq="h"))).columns.clock
    assert (np.diff(clock.seconds(hours.tz_localize(None))) == 3600).all()


@pytest.mark.parametrize(
    "cell",
    [
        pd.Timestamp("2023-07-01 12:00"),
        pd.Timestamp("2023-07-01 12:00", tz=BERLIN),
        datetime.datetime(2023, 7, 1, 12),
        datetime.datetime(2023, 7, 1, 12, tzinfo=ZoneInfo(BERLIN)),
        np.datetime64("2023-07-01T12:00:00.000000000"),
        pd.Period("2023-07-01 12:00", "h"),
        "2023-07-01 12:00",
        "2023-07-01T12:00:00+02:00",
    ],
)
def test_one_cell_gives_the_same_seconds_in_any_form(cell):
    noon = pd.Timestamp("2023-07-01 12:00").timestamp()
    assert read(ZONED["column"]).columns.seconds_of({"at": cell}) == noon - 7200
    assert read(UNZONED["column"]).columns.seconds_of({"at": cell}) == noon


@pytest.mark.parametrize("cell", [None, np.nan, pd.NaT, pd.NA, np.datetime64("NaT", "s"), ""])
def test_a_missing_time_is_nan(cell):
    assert np.isnan(read(ZONED["column"]).columns.seconds_of({"at": cell}))


@pytest.mark.parametrize(
    "cell", ["01/02/2023", 1.7e18, np.inf, datetime.time(7), np.timedelta64(1, "h")]
)
def test_a_cell_that_is_no_date_is_refused(cell):
    with pytest.raises(ValueError, match="'at', must be a date"):
        read(ZONED["column"]).columns.seconds_of({"at": cell})


def test_a_timestamp_may_be_beyond_the_reach_of_nanoseconds():
    far = pd.Timestamp("2500-01-01")
    assert read(UNZONED["column"]).columns.seconds_of({"at": far}) == far.timestamp()


def test_dates_that_cannot_be_read_are_pointed_out():
    table = X.assign(at=TIMES.strftime("%d.%m.%Y %H:%M"))
    assert "'at' is text that could not be read" in read(table).findings[0]
    assert not read(table, calendar=None).findings
    assert not read(UNZONED["text"]).findings
    apart = X.assign(day=TIMES.date, at=TIMES.time)
    assert "If 'at' is the time of day" in read(apart).findings[0]


def test_the_clocks_still_change_after_2037():
    clock = read(ZONED["column"]).columns.clock
    summer = np.array([datetime.datetime(2040, 7, 1, tzinfo=datetime.UTC).timestamp()])
    assert clock.wall(summer) - summer == 2 * 3600


def test_a_zone_from_dateutil_has_its_usual_name():
    table = X.assign(at=TIMES.tz_convert(f"dateutil/{BERLIN}"))
    try:
        list(table["at"])
    except AttributeError:
        pytest.skip("This pandas cannot read the zones of this dateutil.")
    assert read(table).columns.clock == read(ZONED["column"]).columns.clock


def test_the_time_may_move_between_the_index_and_a_column():
    by_index, by_column = read(ZONED["index"]).columns, read(ZONED["column"]).columns
    assert np.array_equal(by_column.seconds(ZONED["index"]), UTC)
    assert np.array_equal(by_index.seconds(ZONED["index"].reset_index()), UTC)
    for columns in (by_index, by_column):
        assert columns.seconds(X) is None
        for row in (ZONED["index"].iloc[3], ZONED["index"].iloc[[3]]):
            assert columns.seconds_of(columns.cells(row)) == UTC[3]


def test_dates_that_run_one_way_are_preferred_to_earlier_ones_that_do_not():
    table = X.assign(built=TIMES[np.random.default_rng(0).permutation(200)], at=TIMES)
    assert read(table).columns.clock.name == "at"
    assert read(table, time="built").columns.clock.step == 1200
    assert read(table, time=None).columns.clock is None


@pytest.mark.parametrize("name", [BERLIN, "Australia/Lord_Howe", "America/St_Johns", "UTC"])
def test_a_zones_table_agrees_with_the_zone(name):
    zone = Zone.of(ZoneInfo(name), (2009, 2013))
    around = np.add.outer(zone.changes, [-1, 0]).ravel()
    utc = np.append(np.linspace(1.24e9, 1.38e9, 500).round(), around)
    dates = pd.to_datetime(utc, unit="s", utc=True).tz_convert(name).tz_localize(None)
    assert np.array_equal(zone.to_wall(utc), dates.as_unit("s").asi8)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"time": "At"}, "nearest name is 'at'"),
        ({"time": "x"}, "holds no dates"),
        ({"time": ["at"]}, "time must be"),
        ({"timezone": "Berlin"}, "timezone must name a zone"),
        ({"calendar": "hour"}, "calendar must be"),
        ({"calendar": ["month"]}, "calendar must be"),
        ({"calendar": ["hour"], "time": None}, "calendar needs the rows' time"),
        ({"holidays": "DE", "time": None}, "holidays needs the rows' time"),
    ],
)
def test_wrong_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        EMLRRegressor(**params).fit(X.assign(z=1.0, at=TIMES), X.x)


def test_an_unused_clock_is_saved_and_changes_nothing(tmp_path):
    params = {"cv": "ordered", "calendar": None, "robust": False}  # whose checks use the clock
    dated = EMLRRegressor(timezone=ZoneInfo(BERLIN), **params).fit(ZONED["column"], 2 * X.x)
    dated.save(tmp_path / "model")
    assert load(tmp_path / "model").model_.columns.clock == dated.model_.columns.clock
    undated = EMLRRegressor(**params).fit(X, 2 * X.x)
    assert dated.model_.fingerprint == undated.model_.fingerprint
    assert np.array_equal(dated.predict(X), undated.predict(X))
