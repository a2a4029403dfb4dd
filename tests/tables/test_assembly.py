"""Long files, several files and laboratory results. Above all, no cell holds a later reading."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import read_table
from emlr_kit.tables import sources
from tests.seeds import seeds

START = pd.Timestamp("2024-03-05")
BERLIN = "Europe/Berlin"
NAN = np.nan


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 4_000)


def write(name, content, **options):
    if isinstance(content, str):
        with open(name, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(content)
    elif name.endswith(".parquet"):
        content.to_parquet(name)
    else:
        (content.to_excel if name.endswith(".xlsx") else content.to_csv)(
            name, index=False, **options
        )
    return name


def minutes(*counts):
    return START + pd.to_timedelta(np.ravel(counts), unit="min")


def lines(tag, times, values, **more):
    return pd.DataFrame({"Tag": tag, "Time": times, "Value": values, **more})


def read_long(*parts, every="1min", **options):
    return read_table(write("long.csv", pd.concat(parts)), tags="Tag", every=every, **options)


def notes(table):
    return "\n".join(table.attrs["notes"])


def same(column, expected):
    np.testing.assert_array_equal(column.to_numpy(float), np.array(expected, float))


def age_of(times, start):
    """Seconds from the start, to be logged as values: a cell then shows when it was read."""
    return np.asarray((pd.DatetimeIndex(times) - start).total_seconds())


def latest(readings, rows):
    """The slow and obvious way."""
    return [max((each for each in readings if each <= row), default=NAN) for row in rows]


@seeds(2)
@pytest.mark.parametrize("order", ["by tag", "by time", "newest first", "shuffled"])
def test_a_long_files_cell_is_the_latest_reading_by_its_row(seed, order, small_blocks):
    random = np.random.default_rng(seed)
    seconds = {tag: np.unique(random.integers(0, 7_200, n)) for tag, n in (("a", 400), ("b", 90))}
    table = pd.concat(
        lines(k, START + pd.to_timedelta(v, "s"), v + 0.5) for k, v in seconds.items()
    )
    if order != "by tag":
        table = table.sort_values("Time", ascending=order == "by time")
    if order == "shuffled":
        table = table.sample(frac=1, random_state=seed)
    step = random.choice([7, 60, 300, 1_800])
    made = read_long(table, every=f"{step}s", hold="1d")
    rows = age_of(made.Time, START)
    assert set(np.diff(rows)) == {step}
    assert 0 <= rows[0] - table.Value.min() + 0.5 < step
    assert 0 <= table.Value.max() - 0.5 - rows[-1] < step
    for tag, readings in seconds.items():
        same(made[tag] - 0.5, latest(readings, rows))


@seeds(2)
@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx", "long"])
def test_a_joined_cell_is_the_latest_reading_by_its_row(seed, kind):
    random = np.random.default_rng(seed)
    rows, readings = (np.unique(random.integers(0, 5_000, n)) for n in (80, 60))
    write("plant.csv", pd.DataFrame({"when": minutes(rows), "y": 1.5}))
    other = pd.DataFrame({"stamp": minutes(readings), "x": readings + 0.5})[
        :: random.choice([1, -1])
    ]
    if kind == "long":
        path, tags = write("x.csv", lines("x", other.stamp, other.x)), "Tag"
    else:
        path, tags = write(f"x.{kind}", other), None
    made = read_table("plant.csv", path, tags=tags, hold="30d")
    assert list(made) == ["when", "y", "x"]
    same(made.x - 0.5, latest(readings, rows))


@seeds(2)
@pytest.mark.parametrize("timezone", [None, BERLIN])
@pytest.mark.parametrize("step", ["10min", "1h", "random"])
@pytest.mark.parametrize("is_long", [False, True])
def test_nothing_later_is_read_in_the_hour_that_comes_twice(seed, timezone, step, is_long):
    start = pd.Timestamp("2024-10-26 20:00", tz=BERLIN)
    rows = pd.date_range(start, periods=60, freq="15min")
    if step == "random":  # only in the second pass, so that the order cannot show which it is
        offsets = np.sort(np.random.default_rng(seed).choice(900, 40, replace=False))
        readings = start + pd.to_timedelta(offsets[(offsets < 360) | (offsets >= 420)], "min")
        if timezone is None:
            readings = readings[(readings.hour != 2)]
    else:
        readings = pd.date_range(start, rows[-1], freq=step)
    write("plant.csv", pd.DataFrame({"t": rows.tz_localize(None), "y": age_of(rows, start)}))
    other = lines("x", readings.tz_localize(None), age_of(readings, start))
    write("x.csv", other if is_long else other.drop(columns="Tag").rename(columns={"Value": "x"}))
    made = read_table("plant.csv", "x.csv", timezone=timezone, tags="Tag" if is_long else None)
    assert not (made.x > made.y).any()
    assert made.x.count() > 40
    if timezone:
        same(made.x, latest(age_of(readings, start), made.y))


@pytest.mark.parametrize("every", ["20min", "1h", "8h"])
@pytest.mark.parametrize("written", ["wall clock", "offsets"])
def test_a_grid_keeps_to_the_plants_clock_as_it_changes(every, written, small_blocks):
    start = pd.Timestamp("2024-10-26 00:01", tz=BERLIN)
    times = pd.date_range(start, periods=600, freq="7min")
    stamps = times if written == "offsets" else times.tz_localize(None)
    table = lines("x", stamps, age_of(times, start))
    made = read_long(table, every=every, timezone=BERLIN)
    same(made.x, latest(table.Value, age_of(made.Time, start)))
    wall = made.Time.dt.tz_localize(None)
    assert (wall == wall.dt.floor(every)).all()
    if written == "offsets":
        as_written = read_long(table, every=every)
        assert (as_written.Time != wall).sum() <= 1  # until a reading shows the new offset
        same(as_written.x, made.x)


def test_zones_are_reconciled_or_the_doubt_is_named():
    times = pd.date_range("2024-07-01", periods=6, freq="h", tz=BERLIN)
    write("local.csv", pd.DataFrame({"t": times.tz_localize(None), "y": 1.5}))
    write("offset.csv", pd.DataFrame({"t": times, "y": 1.5}))
    write("utc.csv", pd.DataFrame({"t": times.tz_convert("UTC"), "x": np.arange(6) + 0.5}))
    with pytest.raises(ValueError, match=r"utc.csv have a zone, and those in local.csv.*timezone="):
        read_table("local.csv", "utc.csv")
    same(read_table("local.csv", "utc.csv", timezone=BERLIN).x, np.arange(6) + 0.5)
    made = read_table("offset.csv", "utc.csv")
    same(made.x, np.arange(6) + 0.5)
    assert made.t.tolist() == times.tz_localize(None).tolist()


def test_a_value_holds_while_its_tag_rests_but_not_through_a_silence():
    steady = np.r_[0:300, 600:900]
    made = read_long(
        lines("flow", minutes(steady), 1.5),
        lines("level", minutes(range(900)), 2.5),
        lines("set-point", minutes(0, 1, 2), [7, 8, 9]),
    )
    same(made.flow, np.where((made.index > 309) & (made.index < 600), NAN, 1.5))
    assert made.level.count() == 900
    same(made["set-point"][2:], [9] * 898)
    assert "290 of flow (after 10min)" in notes(made)


def test_nothing_holds_while_the_historian_is_down():
    up = minutes(np.r_[0:300, 600:900])
    parts = lines("a", up, 1.5), lines("b", up, 2.5), lines("set-point", minutes(0), 9)
    assert read_long(*parts)[310:600].drop(columns="Time").isna().all(axis=None)
    assert read_long(*parts, hold="1d").notna().all(axis=None)


def test_a_joined_reading_holds_for_three_of_its_steps():
    write("meter.csv", pd.DataFrame({"t": minutes(range(0, 1200, 30)), "kw": 1.5}))
    write("weather.csv", pd.DataFrame({"t": minutes(range(60, 660, 60)), "temp": 2.5}))
    made = read_table("meter.csv", "weather.csv")
    same(made.temp, [NAN] * 2 + [2.5] * 25 + [NAN] * 13)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "Good", "Bad"),
        ("Quality", "Good: local override", "Uncertain"),
        ("OPCQuality", 192, 0),
        ("Status", 0, 2150891520),
        ("Quality", 100, 0),
        ("Questionable", False, True),
        ("IsGood", True, False),
        ("Flag", None, "E"),
    ],
)
def test_a_bad_flag_ends_a_hold(name, good, bad):
    flags = {name: [good, bad, good, good]}
    made = read_long(lines("a", minutes(0, 2, 4, 5), [1.5, 2.5, 3.5, 4.5], **flags))
    same(made.a, [1.5, 1.5, NAN, NAN, 3.5, 4.5])
    assert "and so missing: 1." in notes(made)


def test_a_tags_words_are_faults_or_states():
    made = read_long(
        lines("flow", minutes(0, 1, 3, 4), ["1.5", "I/O Timeout", "2.5", "3.5"]),
        lines("pump", minutes(0, 2, 4), ["On", "Off", "Bad"]),
    )
    same(made.flow, [1.5, NAN, NAN, 2.5, 3.5])
    assert made.pump[:4].tolist() == ["On", "On", "Off", "Off"]
    assert made.pump.isna()[4]
    assert "'I/O Timeout' among numbers counts as missing: 1 cell in flow" in notes(made)


def test_a_long_file_with_a_title_decimal_commas_and_the_date_apart():
    text = "Boiler 2\nDatum;Uhrzeit;Name;Wert;Einheit\n"
    text += "13.03.2024;12:00:00; a ;1,5;t/h\n13.03.2024;12:00:30;b;1.002,5;K\n"
    made = read_table(write("de.csv", text + "13.03.2024;12:01:00;a;2,5;t/h\n"), every="1min")
    assert made.Datum.tolist() == [
        pd.Timestamp("2024-03-13 12:00"),
        pd.Timestamp("2024-03-13 12:01"),
    ]
    same(made.a, [1.5, 2.5])
    same(made.b, [NAN, 1002.5])
    assert "Not used: Einheit" in notes(made)


def test_the_month_may_show_itself_late(small_blocks):
    times = pd.date_range("2024-09-01", periods=600, freq="5min")
    table = lines("a", times.strftime("%m/%d/%Y %H:%M"), 1.5)
    assert read_long(table, every="5min").Time.tolist() == times.tolist()
    days = [write(f"{day}.csv", rows) for day, rows in table.groupby(times.day)]
    assert read_table(*days, tags="Tag").Time.tolist() == times.tolist()
    assert read_table(*days[::-1]).Time.tolist() == times.tolist()


def test_a_step_too_small_for_memory_is_refused_from_the_first_lines(small_blocks):
    table = lines("a", minutes(range(0, 50_000, 100)), 1.5).to_csv(index=False)
    with pytest.raises(ValueError, match=r"every 1e-06s .* rows.*longer step with every="):
        read_table(write("a.csv", table + "a line that, cannot, be, read\n"), every="1us")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tags": "tag"}, "no column 'tag' for tags="),
        ({"tags": "Time"}, "both the time and the tags"),
        ({"cumulative": "Time"}, "both the time and a meter"),
        ({"tags": "Tag", "every": 5}, "every= needs a duration"),
        ({"tags": "Tag", "every": "-1min"}, "every= needs a duration"),
        ({"tags": "Tag", "every": "1h"}, "no whole step of 1h"),
        ({"tags": "Tag", "cumulative": "c"}, "no column 'c' for cumulative="),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        read_table(write("long.csv", lines("a", minutes(1, 2, 3), 1.5)), **options)


def test_files_of_one_kind_go_end_to_end():
    table = pd.DataFrame({"t": minutes(range(9)), "a": np.arange(9) + 0.5, "b": 7.5, "c": "x"})
    write("1.csv", table[:4][::-1])
    write("2.csv", table[["b", "t", "c", "a"]][3:6], sep=";", decimal=",")
    write("3.xlsx", table[6:].drop(columns="c"))
    made = read_table("3.xlsx", "1.csv", "2.csv")
    assert made.t.tolist() == table.t.tolist()
    same(made.a, table.a)
    assert made.c.count() == 6
    assert "Missing from some: c. Left out 1 row" in notes(made)


def test_undated_files_go_end_to_end_but_cannot_be_joined():
    write("1.csv", "a,b\n1.5,2\n")
    write("2.csv", "a,b\n0.5,3\n")
    same(read_table("1.csv", "2.csv").a, [1.5, 0.5])
    with pytest.raises(ValueError, match=r"1\.csv has no dates"):
        read_table("1.csv", write("3.csv", "t,c\n2024-01-01,1\n"))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"t": minutes(-900, -899), "x": 1.5}, "x.csv has no reading for any row. It runs from"),
        ({"t": minutes(0, 0, 1, 1), "x": [1, 2, 3, 4]}, "several values of 'x' for each time"),
        ({"t": minutes(0), "y": 1, "x": 1, "z": 1}, "Both y.csv and x.csv have a column 'y'"),
        ({"t": minutes(0, 1, 2), "x": ["1.5", "2.5", "3 kg"]}, "x.csv: Line 4, column 'x'"),
    ],
)
def test_files_that_cannot_be_joined(other, message):
    write("y.csv", pd.DataFrame({"t": minutes(0, 1), "y": 1.5}))
    with pytest.raises(ValueError, match=message):
        read_table("y.csv", write("x.csv", pd.DataFrame(other)))


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05 00:00,1.5\n2024-03-05 00:01,2\n",
        "Main meter\n\n05.03.2024 00:00;1,5\r\n05.03.2024 00:01;2",
        "2024-03-05\t00:00:00\t1.5\n2024-03-05\t00:01:00\t2\n",
        "1709596800,1.5\n1709596860,2\n",
    ],
)
def test_times_and_values_need_no_header(text):
    made = read_table(write("main meter.csv", text))
    assert made.to_dict("list") == {"time": list(minutes(0, 1)), "main meter": [1.5, 2]}


def test_a_workbook_of_times_and_values_needs_no_header():
    path = write("kw.xlsx", pd.DataFrame({"t": minutes(1, 2), "v": [1.5, 2]}), header=False)
    assert read_table(path).to_dict("list") == {"time": list(minutes(1, 2)), "kw": [1.5, 2]}


@pytest.mark.parametrize("is_long", [False, True])
def test_each_result_goes_on_the_row_of_its_sample(is_long):
    write("plant.csv", pd.DataFrame({"t": minutes(0, 10, 20, 30, 200, 210), "x": 1.5}))
    sampled = minutes(-5, 10, 29, 31, 32, 100)
    lab = pd.DataFrame({"Reported": minutes(range(500, 506)), "Sampled": sampled})
    lab = lines("y", sampled, np.arange(6) + 0.5) if is_long else lab.assign(y=np.arange(6) + 0.5)
    made = read_table("plant.csv", labels=write("lab.xlsx", lab), tags="Tag" if is_long else None)
    same(made.y, [NAN, 1.5, 2.5, 3.5, NAN, NAN])
    assert "2 found no row: 2024-03-04 23:55:00, 2024-03-05 01:40:00." in notes(made)
    assert "1 found theirs taken: 2024-03-05 00:32:00." in notes(made)


def test_a_meter_becomes_use_per_row():
    readings = [100, 101, 103, 0, 0, 110, 112, NAN, 118, 119, 2, 5, 9]
    table = pd.DataFrame({"t": minutes(range(13)), "kwh": readings})
    use = [NAN, 1, 2, NAN, NAN, NAN, 2, NAN, NAN, 1, NAN, 3, 4]
    for rows in table, table[::-1]:
        same(read_table(write("meter.csv", rows), cumulative="kwh").kwh, use)
    coded = pd.DataFrame({"t": minutes(range(40)), "kwh": 2.0 * np.arange(40)})
    coded.loc[10:12, "kwh"] = 999_999
    assert set(read_table(write("coded.csv", coded), cumulative="kwh").kwh.dropna()) == {2}
    with pytest.raises(ValueError, match="several readings for each time"):
        read_table(write("two.csv", pd.concat([table] * 2).sort_values("t")), cumulative="kwh")


def test_parts_of_a_log_may_be_empty_or_headed_in_capitals():
    table = pd.DataFrame({"time": minutes(range(4)), "flow": [1.5, 2.5, 3.5, 4.5]})
    parts = table[:2], table[:0], table[2:].rename(columns=str.upper)
    made = read_table(*(write(f"{at}.csv", part) for at, part in enumerate(parts)))
    assert made.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize(("first", "value"), [("", NAN), ("Bad", NAN), ("inf", np.inf)])
def test_a_first_line_with_no_reading_is_no_header(first, value):
    made = read_table(write("kw.csv", f"2024-03-05 00:00,{first}\n2024-03-05 00:01,2.5\n"))
    same(made.kw, [value, 2.5])


@pytest.mark.parametrize("kind", ["parquet", "xlsx", "jsonl"])
def test_a_long_file_may_be_of_any_format(kind):
    table = lines(
        [7, 8, 7, 7], minutes(0, 0, 1, 2), [1.5, 2.5, 3.5, 4.5], Quality=[192, 192, 0, 192]
    )
    text = table.to_json(orient="records", lines=True, date_format="iso")
    made = read_table(write(f"long.{kind}", text if kind == "jsonl" else table), tags="Tag")
    same(made["7"], [1.5, NAN, 4.5])
    same(made["8"], [2.5] * 3)


def test_results_are_not_put_on_one_of_several_units_rows():
    write("farm.csv", pd.DataFrame({"t": minutes(0, 0, 1, 1), "x": [1.5, 2.5, 3.5, 4.5]}))
    with pytest.raises(ValueError, match="several rows for each time"):
        read_table("farm.csv", labels=write("lab.csv", pd.DataFrame({"t": minutes(1), "y": 1.5})))


def test_stray_stamps_do_not_stretch_the_table(small_blocks):
    long_ago = pd.to_datetime(["1970-01-01", "2015-06-01"])
    made = read_long(
        lines("set-point", long_ago[1:], 9),
        lines("flow", long_ago[:1].append(minutes(range(400))), 1.5),
        every="1s",
    )
    assert made.Time.iloc[[0, -1]].tolist() == list(minutes(0, 399))
    assert made.notna().all(axis=None)


def test_results_find_their_rows_where_a_log_slows_down():
    write("plant.csv", pd.DataFrame({"t": minutes(np.r_[0:20, 20:60:10]), "x": 1.5}))
    made = read_table(
        "plant.csv", labels=write("y.csv", pd.DataFrame({"t": minutes(37), "y": 2.5}))
    )
    assert made.t[made.y.notna()].tolist() == list(minutes(30))


@pytest.mark.parametrize(
    ("later", "sampled"), [("Reported", "Time"), ("Sample received", "Sample taken")]
)
def test_a_result_does_not_go_by_when_it_was_reported(later, sampled):
    write("plant.csv", pd.DataFrame({"t": minutes(range(6)), "x": 1.5}))
    lab = pd.DataFrame({later: minutes(3, 5), sampled: minutes(0, 2), "y": [1.5, 2.5]})
    made = read_table("plant.csv", labels=write("lab.csv", lab))
    same(made.y, [1.5, NAN, 2.5, NAN, NAN, NAN])
    assert f"dated by {sampled!r}" in notes(made)
    same(read_table("plant.csv", labels="lab.csv", time=later).y, [NAN] * 3 + [1.5, NAN, 2.5])


@pytest.mark.parametrize("is_long", [False, True])
def test_a_result_neither_replaces_nor_joins_a_reading_of_its_name(is_long):
    for name, times in ("plant.csv", minutes(range(6))), ("lab.csv", minutes(1, 4)):
        write(name, lines("y", times, 1.5) if is_long else pd.DataFrame({"t": times, "y": 1.5}))
    with pytest.raises(ValueError, match=r"Both plant\.csv and lab\.csv have a column 'y'"):
        read_table("plant.csv", labels="lab.csv", tags="Tag" if is_long else None)


def test_a_later_export_fills_in_the_results_that_have_come_since():
    table = pd.DataFrame({"t": minutes(range(6)), "x": np.arange(6) + 0.5, "y": 2.5, "c": "a"})
    early = table[:4].assign(y=[2.5, NAN, NAN, NAN])
    made = read_table(write("1.csv", early), write("2.csv", table[1:].drop(index=2)))
    same(made.x, table.x)
    same(made.y, [2.5, 2.5, NAN, 2.5, 2.5, 2.5])


def test_files_of_one_period_that_share_some_columns_are_not_put_end_to_end():
    shared = {"t": minutes(range(6)), "hour": 0, "day": 5}
    files = [write(f"{name}.csv", pd.DataFrame({**shared, name: 1.5})) for name in ("kw", "temp")]
    with pytest.raises(ValueError, match="have a column 'hour'"):
        read_table(*files)
    assert read_table(*files, ignore=["hour", "day"]).count().tolist() == [6, 6, 6]


def test_readings_with_only_dates_are_pointed_out():
    write("plant.csv", pd.DataFrame({"t": minutes(range(0, 3000, 60)), "y": 1.5}))
    write("daily.csv", "date,mean\n2024-03-05,1.5\n2024-03-06,2.5\n")
    assert "the rows see their future" in notes(read_table("plant.csv", "daily.csv"))
    assert "future" not in notes(read_table("daily.csv", "plant.csv"))


def test_a_long_file_may_be_empty_among_others():
    files = (
        write("a.csv", "Tag,Time,Value\n"),
        write("b.csv", lines("x", minutes(0, 1), [1.5, 2.5])),
    )
    same(read_table(*files, tags="Tag").x, [1.5, 2.5])
    assert "own column with tags='Tag'" in notes(read_table("b.csv"))
    assert list(read_table("b.csv", ignore="Tag")) == ["Time", "Value"]


@pytest.mark.parametrize(("name", "good"), [("IsGood", True), ("Questionable", False)])
def test_a_flags_name_says_which_are_good_even_if_most_are_bad(name, good):
    flags = {name: [not good, good, not good]}
    same(read_long(lines("a", minutes(0, 1, 2), [1.5, 2.5, 3.5], **flags)).a, [NAN, 2.5, NAN])


def test_the_tags_of_two_sites_are_not_mixed():
    sites = [lines("a", minutes(0, 1, 2), value, Site=f"at {value}") for value in (1.5, 2.5)]
    with pytest.raises(ValueError, match=r"several values for each time.*ignore='Site'"):
        read_long(*sites)
    same(read_long(*sites, ignore="Site").a, [2.5] * 3)
