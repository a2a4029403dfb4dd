"""`emlr fit` on rows in time order, and its options."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from emlr_kit import load

FIT = "fit", "log.csv", "--target", "y", "-o", "m"


def log(delay=0, seed=0, n=800):
    rng = np.random.default_rng(seed)
    flow, temp = lfilter([0.6], [1, -0.8], rng.normal(size=(2, n))).round(3)
    y = 3 * np.roll(flow, delay) + temp + rng.normal(0, 0.1, n)
    time = pd.date_range("2024-01-01", periods=n, freq="h")
    return pd.DataFrame({"time": time, "flow": flow, "temp": temp, "y": y.round(3)})


def errors(said):
    return [float(each) for each in re.findall(r"RMSE (\S+)", said)]


@pytest.mark.parametrize("saved", ["in order", "newest first", "shuffled", "undated"])
def test_the_reported_error_is_that_of_later_rows(emlr, saved):
    table = log()
    table.loc[640:, "y"] += 1  # which a fit to the rows before cannot know
    forms = {"newest first": table[::-1], "shuffled": table.sample(frac=1, random_state=0)}
    (forms | {"undated": table.drop(columns="time")}).get(saved, table).to_csv(
        "log.csv", index=False
    )
    said = emlr(*FIT).stderr
    assert "Error on the last 160 rows" in said
    assert errors(said) == pytest.approx([1, 1], abs=0.1)
    assert load("m").model_.validation == "ordered"


def test_cv_may_be_chosen(emlr):
    log().to_csv("log.csv", index=False)
    assert "held out at random" in emlr(*FIT, "--cv", "shuffled").stderr
    assert load("m").model_.validation == "shuffled"


def test_rows_set_aside_are_named_by_line_and_not_scored(emlr):
    table = log()
    table.loc[:9, "y"], table.loc[700, "y"] = np.nan, 5000
    table[::-1].to_csv("log.csv", index=False)
    said = emlr(*FIT).stderr
    assert "Set aside 1 row whose target is not a reading: line 101." in said
    assert max(errors(said)) < 0.15


def test_bounds_signs_and_features(emlr, csv_of):
    log().to_csv("log.csv", index=False)
    emlr(*FIT, "--bounds", "-1,", "--sign", "temp=-", "--split-features", "temp")
    assert csv_of("predict", "m", "log.csv").prediction.min() == -1
    assert all(
        leaf.coefficients["temp"] <= 0 and "flow" not in leaf.rule for leaf in load("m").leaves()
    )
    emlr(*FIT, "--linear-features", "flow", "--bounds", "none")
    assert all(list(leaf.coefficients) == ["flow"] for leaf in load("m").leaves())


@pytest.mark.parametrize("option", ["--bounds 5", "--sign flow", "--lags flow=-1", "--lags 7"])
def test_a_malformed_option_shows_the_form(emlr, option):
    log(n=10).to_csv("log.csv", index=False)
    assert re.search("LOW,HIGH|COLUMN=", emlr(*FIT, *option.split(), code=2).stderr)


def test_lags_are_suggested_only_where_they_help(emlr):
    log().to_csv("log.csv", index=False)
    assert "--lags" not in emlr(*FIT).stderr
    log(delay=7).to_csv("log.csv", index=False)
    assert "--lags auto" in emlr(*FIT).stderr
    assert errors(emlr(*FIT, "--lags", "auto").stderr)[0] < 0.2


def test_lags_see_every_row_oldest_first(emlr, csv_of, monkeypatch):
    table = log(delay=7)
    table.loc[table.index % 4 > 0, "y"] = np.nan
    table.to_csv("log.csv", index=False)
    assert errors(emlr(*FIT, "--lags", "flow=7").stderr)[0] < 0.2
    expected = load("m").predict(table).tolist()
    table[::-1].to_csv("reversed.csv", index=False)
    monkeypatch.setattr("emlr_kit.tables.sources.BLOCK_BYTES", 6000)
    assert csv_of("predict", "m", "log.csv").prediction.tolist() == expected
    assert csv_of("predict", "m", "reversed.csv").prediction.tolist() == expected[::-1]
    assert csv_of("score", "m", "reversed.csv").equals(csv_of("score", "m", "log.csv"))


def test_a_restarted_service_remembers_its_lags(emlr, csv_of):
    (table := log(delay=7)).to_csv("log.csv", index=False)
    emlr(*FIT, "--lags", "flow=7,0.5")
    expected = csv_of("stream", "m", "log.csv").prediction
    table[:300].to_csv("log.csv", index=False)
    emlr("stream", "m", "log.csv", "--checkpoint", "c")
    table.to_csv("log.csv", index=False)
    assert (
        csv_of("stream", "m", "log.csv", "--checkpoint", "c").prediction.tolist()
        == expected[300:].tolist()
    )


def test_one_date_splits_a_log_into_past_and_future(emlr, csv_of):
    log().to_csv("log.csv", index=False, date_format="%d/%m/%Y %H:%M")
    assert "Read 744 rows" in emlr(*FIT, "--before", "2024-02-01").stderr
    assert csv_of("score", "m", "log.csv", "--since", "2024-02-01").rows[0] == 56
    for command in ("predict", "stream"):
        assert (
            len(csv_of(command, "m", "log.csv", "--since", "2024-02-01", "--before", "2024-02-02"))
            == 24
        )
    log().drop(columns="time").to_csv("log.csv", index=False)
    assert "no column of dates" in emlr(*FIT, "--before", "2024-02-01", code=1).stderr


def test_every_row_can_be_kept(emlr):
    table = log()
    table.loc[[100, 300, 700], "y"] = 9999
    table.to_csv("log.csv", index=False)
    assert "Set aside" not in emlr(*FIT, "--keep-all-rows").stderr
    assert load("m").model_.n_rows.sum() == pytest.approx(len(table))


def test_the_error_after_a_step_is_reported_with_the_step(emlr):
    table = log()
    table.loc[480:, "y"] += 40
    table.to_csv("log.csv", index=False)
    said = emlr(*FIT).stderr
    assert f"changed at {table.time[480]:%Y-%m-%d}" in said
    assert "Error on the last 160 rows" in said
    assert min(errors(said)) > 10


def test_the_error_is_not_called_that_of_rows_that_were_set_aside(emlr):
    table = log()
    table["y"] = (table.y + 100).mask(table.index >= 680, 0)
    table.to_csv("log.csv", index=False)
    said = emlr(*FIT).stderr
    assert "The meter of y was dead" in said
    assert "Error on the last" not in said
    assert "It says nothing of the 120 rows set aside" in said
