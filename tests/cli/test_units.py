"""`emlr fit --each`, and the commands that take its folder."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import load
from emlr_kit.cli.units.folder import stems_of

UNITS = ["007", "7", "../x", "CON", "t1", "T1"]
LAGS = "--lags", "wind=2h"


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def farm(units, hours=150):
    """Rows that take turns. Each unit's power follows its wind, two hours late, in its own way."""
    rng = np.random.default_rng(0)
    tables = []
    for slope, unit in enumerate(units, 1):
        table = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=hours, freq="h")})
        table = table.assign(turbine=unit, wind=rng.uniform(3, 12, hours).round(2))
        power = 100 + slope * table.wind.shift(2).bfill() + 0.1 * rng.normal(size=hours)
        tables.append(table.assign(power=power.round(2)))
    return pd.concat(tables).sort_values("time", kind="stable").reset_index(drop=True)


def text_table(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"unit": str, "turbine": str})


@pytest.fixture
def fit(emlr):
    def fit(table, *options, code=0):
        table.to_csv("farm.csv", index=False)
        arguments = "farm.csv", "--target", "power", "--each", "turbine", "-o", "farm"
        return emlr("fit", *arguments, *options, code=code)

    return fit


@pytest.fixture
def two(fit):
    table = farm(["A", "B"])
    fit(table, *LAGS)
    return table


def test_each_unit_gets_the_model_of_its_own_file(emlr, fit):
    table = farm(UNITS)
    results = text_table(fit(table, *LAGS)).set_index("unit")
    assert sorted(results.index) == sorted(UNITS)
    assert (results.rmse < 0.2).all()
    assert sorted(path.name for path in Path().iterdir()) == ["farm", "farm.csv"]
    assert results.file[["007", "7"]].tolist() == ["007.emlr", "7.emlr"]

    found = text_table(emlr("predict", "farm", "farm.csv"))
    assert found.turbine.tolist() == table.turbine.tolist()
    for unit in "../x", "T1":
        table[table.turbine == unit].drop(columns="turbine").to_csv("own.csv", index=False)
        emlr("fit", "own.csv", "--target", "power", *LAGS, "-o", "own.emlr")
        ours = load(Path("farm", results.file[unit]))
        assert ours.model_.fingerprint == load("own.emlr").model_.fingerprint
        expected = text_table(emlr("predict", "own.emlr", "own.csv")).prediction
        assert found.prediction[table.turbine == unit].tolist() == expected.tolist()


def test_other_processes_fit_the_same_models(fit, monkeypatch):
    table = farm(["A", "B", "C"])
    expected = fit(table).stdout
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    assert fit(table).stdout == expected


def test_file_names_are_safe_everywhere():
    hostile = [*UNITS, "..", ".", "/etc/x", "a\\b", "C:x", "nul.txt", "com1", "a.", "a ", "-o", "a"]
    hostile += ["x" * 400, "x" * 401, "風" * 200, "é", "e\u0301", "ß", "SS", "a\nb", "a\0", "*"]
    hostile.append(stems_of(["CON"])["CON"])
    stems = stems_of(hostile)
    assert len({stem.casefold() for stem in stems.values()}) == len(hostile)
    for stem in stems.values():
        assert not set(stem) & set('/\\:*?"<>| \n\0')
        assert stem[0] not in ".-"
        assert stem.partition(".")[0].upper() not in ("CON", "NUL", "COM1")
        assert len(stem.encode()) < 200


def test_a_unit_that_fails_does_not_stop_the_rest(emlr, fit):
    table = farm(["A", "dead", "B"])
    table.loc[table.turbine == "dead", "power"] = np.nan
    table.loc[0, "turbine"] = None
    result = fit(table, *LAGS, code=3)
    assert "no rows with a value" in text_table(result).set_index("unit").problem["dead"]
    assert "== dead ==" in Path("farm/fit.log").read_text()

    result = emlr("predict", "farm", "farm.csv", "--status", "--keep", "turbine", "--keep", "wind")
    found = text_table(result)
    assert list(found) == ["prediction", "leaf", "status", "turbine", "wind"]
    assert found.wind.tolist() == table.wind.tolist()
    unknown = ~table.turbine.isin(["A", "B"])
    assert (found.status == "no model").tolist() == unknown.tolist()
    assert found.prediction.isna().tolist() == unknown.tolist()
    assert "Left 151 rows blank" in result.stderr
    assert "dead" in emlr("score", "farm", "farm.csv").stderr
    assert len(text_table(emlr("stream", "farm", "farm.csv"))) == (~unknown).sum()


def test_a_refit_leaves_no_old_model_in_use(emlr, fit, two):
    Path("farm/notes.txt").write_text("mine")
    assert "files for B are still there, but are not used" in fit(farm(["A", "C"])).stderr
    assert list(json.loads(Path("farm/units.json").read_text())["units"]) == ["A", "C"]
    two.to_csv("old.csv", index=False)
    assert text_table(emlr("predict", "farm", "old.csv")).prediction[1::2].isna().all()
    before = {path: path.read_bytes() for path in Path("farm").iterdir()}
    assert "No unit could be fitted" in fit(two.assign(power=np.nan), code=1).stderr
    assert {path: path.read_bytes() for path in Path("farm").iterdir()} == before
    assert before[Path("farm/notes.txt")] == b"mine"


def test_score_show_and_export(emlr, two):
    period = "farm.csv", "--since", "2024-01-03"
    scores = text_table(emlr("score", "farm", *period))
    assert scores.turbine.tolist() == ["all", "A", "B"]
    assert scores.rows.tolist() == [204, 102, 102]
    assert (scores.rmse < 0.15).all()  # so the lags had the rows before the period
    assert text_table(emlr("score", "farm", *period, "--by", "day")).rows[1] == 48
    assert text_table(emlr("score", "farm", *period, "--by", "leaf")).leaf[1] == "A: 0"

    shown = emlr("show", "farm").stdout
    assert all(emlr("show", f"farm/{unit}.emlr").stdout in shown for unit in "AB")
    emlr("export", "farm", "-o", "graphs")
    assert text_table(emlr("score", "graphs", *period)).rmse.tolist() == scores.rmse.tolist()
    emlr("export", "farm", "-o", "code", "--format", "c")
    assert sorted(path.name for path in Path("code").iterdir()) == ["A.c", "B.c", "units.json"]


def test_one_log_feeds_a_stream_for_each_unit(emlr, two):
    later = farm(["A", "B"], 260)[300:].reset_index(drop=True)
    parts = []
    for rows in later[:101], later[40:]:
        rows.to_csv("log.csv", index=False)
        options = "--checkpoint", "live", "--keep", "time", "--every", 70
        parts.append(text_table(emlr("stream", "farm", "log.csv", *options)))
    found = pd.concat(parts, ignore_index=True)
    assert found.turbine.tolist() == later.turbine.tolist()
    later[later.turbine == "B"].to_csv("own.csv", index=False)
    expected = text_table(emlr("stream", "farm/B.emlr", "own.csv")).prediction
    assert found.prediction[1::2].tolist() == expected.tolist()
    assert [load(f"live/{unit}.emlr").health().rows_seen for unit in "AB"] == [110, 110]
    assert emlr("show", "live").stdout.count("Steady") == 2

    pd.testing.assert_frame_equal(piped(later, "--keep", "time"), found)


def piped(table, *options):
    command = [sys.executable, "-m", "emlr_kit", "stream", "farm", "-", *options]
    text = table.to_csv(index=False)
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=True)
    return text_table(done)


def test_meters_share_the_weather_and_keep_their_own_readings(emlr):
    table = farm(["A", "B"])
    weather = table[table.turbine == "A"][["time", "wind"]]
    table = table.drop(columns="wind").merge(weather)
    use = table.wind * table.turbine.map({"A": 1, "B": 3})
    table["power"] = use.groupby(table.turbine).cumsum()
    weather.to_csv("weather.csv", index=False)
    early = (table.index < 100) & (table.turbine == "A")
    for name, rows in ("early", table[early]), ("late", table[~early]):
        rows.drop(columns="wind").to_csv(f"{name}.csv", index=False)
    files = "weather.csv", "early.csv", "late.csv"
    options = "--target", "power", "--cumulative", "power", "--each", "turbine", "-o", "farm"
    assert text_table(emlr("fit", *files, *options)).rows.tolist() == [149, 149]
    for verb in "score", "stream":
        assert emlr(verb, "farm", *files).stderr.count("is turned into the use") == 1
    for found in (
        *(text_table(emlr(v, "farm", *files)) for v in ("predict", "stream")),
        piped(table, "--keep", "time"),
    ):
        assert list(found) == ["prediction", "leaf", "time", "turbine"]
        assert found.prediction.tolist() == pytest.approx(use.tolist(), rel=0.02)


def test_a_long_file_is_made_into_a_table_for_each_unit(emlr, fit):
    table = farm(["A", "B"])
    long = table.melt(["time", "turbine"], var_name="tag").sort_values("time", kind="stable")
    assert text_table(fit(long, *LAGS)).rows.tolist() == [148, 148]  # once the lag has filled
    for found in text_table(emlr("predict", "farm", "farm.csv")), piped(long):
        found = found.sort_values(["time", "turbine"], ignore_index=True)
        assert np.abs(found.prediction - table.power)[6:].max() < 0.5


def test_each_unit_gets_its_own_laboratory_results(fit):
    table = farm(["A", "B", "C"])
    table[table.turbine != "C"].drop(columns="wind")[::3].to_csv("lab.csv", index=False)
    results = text_table(fit(table.drop(columns="power"), "--labels", "lab.csv", *LAGS, code=3))
    assert results.rows[:2].tolist() == [49, 49]
    assert results.problem.notna().tolist() == [False, False, True]


def test_the_whole_file_tells_the_day_from_the_month(emlr, fit):
    table = farm(["A", "B"], 400)
    table = table[(table.turbine == "A") | (table.time.dt.day == 2)]
    fit(table.assign(time=table.time.dt.strftime("%d/%m/%Y %H:%M")))
    orders = [load(f"farm/{unit}.emlr").notes_ for unit in "AB"]
    assert orders[0] == orders[1]


def test_rows_of_one_unit_can_be_excluded(emlr, fit):
    table = farm(["A", "B"])
    fit(table, "--exclude", "turbine == 'B' and time < '2024-01-03'")
    assert text_table(emlr("score", "farm", "farm.csv")).rows.tolist() == [252, 150, 102]
    assert text_table(emlr("score", "farm/A.emlr", "farm.csv")).rows[0] == 252


def test_mistakes_are_named(emlr, two):
    Path("empty").mkdir()
    two.assign(turbine="Z").to_csv("other.csv", index=False)
    two.drop(columns="turbine").to_csv("bare.csv", index=False)
    fit = "fit", "farm.csv", "--target", "power"
    for arguments, message in [
        ([*fit, "--each", "turbin", "-o", "x"], "'turbine'"),
        ([*fit, "--each", "power", "-o", "x"], "both the target"),
        ([*fit, "--each", "turbine", "-o", "other.csv"], "is a file"),
        ([*fit, "-o", "farm"], "is a folder"),
        (["predict", "empty", "farm.csv"], "no units.json"),
        (["predict", "farm", "other.csv"], "no model for Z"),
        (["score", "farm", "other.csv"], "no model for Z"),
        (["stream", "farm", "other.csv"], "no model for Z"),
        (["predict", "farm", "bare.csv"], "no column 'turbine'"),
        (["export", "farm", "-o", "x", "--format", "doc"], "--format must be"),
    ]:
        assert message in emlr(*arguments, code=1).stderr
    Path("farm/units.json").write_text('{"column": "turbine", "units": {"A": "../A"}}')
    assert "damaged" in emlr("export", "farm", "-o", "x", code=1).stderr
    assert not Path("x").exists()
