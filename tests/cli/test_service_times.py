"""`emlr stream` on a dated log."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR, load
from tests.plants import wandering

HOUR = pd.Timedelta("1h")


@pytest.fixture
def log(emlr):
    """The rows that follow those of model.emlr, an office's, with gaps and each label's time."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=1800, freq="h")
    table = pd.DataFrame({"time": times, "air": rng.normal(size=len(times)).round(3)})
    occupied = (times.hour >= 7) & (times.hour < 19)
    table["power"] = (50 + 30 * occupied + 3 * table.air + wandering(rng, len(times), 0.9)).round(3)
    table[:1400].to_csv("history.csv", index=False, date_format="%d/%m/%Y %H:%M")
    emlr("fit", "history.csv", "--target", "power", "-o", "model.emlr")
    assert load("model.emlr").model_.columns.needs_time
    later = table[1400:].sample(frac=0.8, random_state=0).sort_index().reset_index(drop=True)
    later["result"] = later.time + rng.integers(1, 12, len(later)) * HOUR
    later.to_csv("log.csv", index=False, date_format="%d/%m/%Y %H:%M")
    return later


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ([], {}),
        (["--key", "time"], {}),
        (["--delay", "8h"], {"delay": "8h"}),
        (["--known", "result"], {"known": "result"}),
        (["--known", "result", "--every", 7, "--checkpoint", "c"], {"known": "result"}),
    ],
)
def test_it_gives_pythons_answers(csv_of, log, arguments, options):
    expected = OnlineEMLR(load("model.emlr")).replay(log, log.power, **options).prediction
    found = csv_of("stream", "model.emlr", "log.csv", *arguments).prediction
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert np.abs(found - log.power).mean() < 1.2


def test_a_later_line_brings_a_label_by_its_time(csv_of, log):
    rows = log[["time", "air"]].assign(at=log.index)
    labels = log[["time", "power"]].assign(at=log.index + 4.5)
    lines = pd.concat([rows, labels]).sort_values("at").drop(columns="at")
    texts = (line.dropna().to_json(date_format="iso") for _, line in lines.iterrows())
    Path("log.jsonl").write_text("\n".join(texts) + "\n")
    found = csv_of("stream", "model.emlr", "log.jsonl").prediction
    expected = OnlineEMLR(load("model.emlr")).replay(log, log.power, delay=5).prediction
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_what_cannot_be_late_by_a_time_is_refused(emlr, log):
    log.assign(result="soon").to_csv("words.csv", index=False)
    log.drop(columns=["time", "result"]).to_csv("undated.csv", index=False)
    emlr("fit", "undated.csv", "--target", "power", "-o", "undated.emlr")
    emlr("fit", "history.csv", "--target", "power", "--calendar", "none", "-o", "plain.emlr")
    for arguments, message in [
        (["model.emlr", "log.csv", "--delay", "soon"], "duration such as"),
        (["model.emlr", "log.csv", "--delay", 3, "--known", "result"], "not both"),
        (["model.emlr", "log.csv", "--known", "reslt"], "'result'"),
        (["model.emlr", "words.csv", "--known", "result"], "must hold dates"),
        (["model.emlr", "undated.csv"], "--time"),
        (["plain.emlr", "undated.csv", "--delay", "2h"], "--time"),
        (["undated.emlr", "log.csv", "--delay", "2h"], "fitted on dated rows"),
    ]:
        assert message in emlr("stream", *arguments, code=1).stderr


@pytest.mark.parametrize(("days_behind", "is_learned"), [(10, True), (45, False)])
def test_a_label_that_is_filled_in_long_after_is_learned_or_reported(
    emlr, log, days_behind, is_learned
):
    times = pd.date_range("2024-04-01", periods=60 * 24, freq="h")
    rows = log.sample(len(times), replace=True, random_state=0).assign(time=times)
    rows = rows.assign(power=rows.power.where(times.hour == 8)).reset_index(drop=True)
    held_up = rows.index == (59 - days_behind) * 24 + 8
    reports = []
    for table in rows.assign(power=rows.power.mask(held_up)), rows, rows[24:]:
        table.to_csv("log.csv", index=False, date_format="%d/%m/%Y %H:%M")
        reports.append(emlr("stream", "model.emlr", "log.csv", "--checkpoint", "c").stderr)
    assert f"has seen 1,440 rows and {59 + is_learned} labels" in reports[2]
    assert ["Learned 1 label" in each for each in reports] == [False, is_learned, False]
    assert ["Skipped 1 label" in each for each in reports] == [False, not is_learned, False]
