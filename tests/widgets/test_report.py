"""The page that `emlr report` writes, and the departures in its timeline."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from emlr_kit import EMLRRegressor, compare, departures
from emlr_kit.cli import main
from emlr_kit.widgets import page as pages
from emlr_kit.widgets.report import describe_report
from emlr_kit.widgets.scene import Scene
from tests.plants import odd_tables, regimes
from tests.widgets.test_timeline import ERROR, expect, place, summary

MARKUP = "<img src=x onerror=alert(1)></script>"
TRAINED, START, END = 1000, 1200, 1300  # rows: the history, and a loss after it


@pytest.fixture(scope="module")
def plant():
    X, y = regimes(1500)
    X = X.rename(columns={"air": MARKUP}).assign(idle=np.random.default_rng(1).normal(size=len(X)))
    X.insert(0, "time", pd.date_range("2024-01-01", periods=len(X), freq="h"))
    y[77] = 9999
    y[START:END] -= 3
    return EMLRRegressor(calendar=None, max_inputs=3).fit(X[:TRAINED], y[:TRAINED]), X, y


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def test_the_first_page_says_what_python_does_and_prints_on_one_sheet(page, plant, tmp_path):
    model, X, y = plant
    saved, data, report = (tmp_path / name for name in ("m.emlr", "log.csv", "report.html"))
    model.save(saved)
    X.join(y).to_csv(data, index=False)
    arguments = ["report", str(saved), str(data), "--since", "2024-01-21", "-o", str(report)]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    page.goto(report.as_uri())
    sheet, scores = page.locator(".emlr-sheet"), model.model_.held_out
    for text in (
        model.model_.fingerprint,
        "3 of 4 columns",
        MARKUP,
        f"this modelMAE {scores.mae:.3g}RMSE",
        f"plain lineMAE {scores.line_mae:.3g}RMSE",
        f"CV(RMSE) is {100 * scores.rmse / y[:TRAINED].drop(77).mean():.2g}%",
        "1 row whose target was not a reading, at position 77",
        "New rows, 2024-02-11 16:00 to",
    ):
        expect(sheet).to_contain_text(text)
    expect(sheet.locator("figure")).to_have_count(3)
    expect(sheet.locator(".emlr-whisker")).to_have_count(3 * model.n_leaves_)
    assert page.locator("img").count() == 0

    total = compare(model, X[TRAINED:], y[TRAINED:]).iloc[0]
    words = r"difference is (\S+), or \S+%. Its 90% interval is (\S+) to (\S+)\.$"
    shown = re.search(words, sheet.get_by_text("adds up to").text_content()).groups()
    assert list(map(number, shown)) == pytest.approx(
        [total.difference, total.lower, total.upper], rel=0.005
    )
    loss = departures(model, X[TRAINED:], y[TRAINED:]).sort_values("total").iloc[0]
    ends = [f"{each:%Y-%m-%d %H:%M}" for each in (loss.start, loss.end)]
    expect(sheet.locator(".emlr-departures")).to_contain_text("".join(ends))
    assert loss.total == pytest.approx(-3 * (END - START), rel=0.1)

    first = 20 * 24  # the row at --since
    line = page.locator(".emlr-training").bounding_box()
    across, _ = place(page, (TRAINED - first) / (len(X) - first))
    assert line["x"] + line["width"] / 2 == pytest.approx(across, abs=1)
    page.locator(".emlr-timeline").scroll_into_view_if_needed()
    page.mouse.click(*place(page, (START + 50 - first) / (len(X) - first), ERROR))
    expect(summary(page)).to_contain_text(" to ".join(ends))
    expect(page.locator(".emlr-row h3")).to_contain_text(f"Row {(X.time < loss.start).sum()}2024")

    page.locator(".emlr-sheet > .emlr-hint").evaluate("(line) => line.append(' word'.repeat(900))")
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth === 390")
    page.wait_for_function("document.querySelector('.emlr-gains').scrollWidth < 390")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def test_only_rows_after_training_are_new_if_the_model_can_tell(plant, regime_model):
    model, X, y = plant
    assert describe_report(Scene(model.model_, X[:TRAINED], y[:TRAINED]))["newRows"] is None
    assert describe_report(Scene(model.model_, X, None))["newRows"] is None
    forward, backward = (describe_report(Scene(model.model_, X[::k], y[::k])) for k in (1, -1))
    assert forward["newRows"]["sentence"] == backward["newRows"]["sentence"]
    undated = describe_report(Scene(regime_model.model_, *regimes(50)))["newRows"]
    assert "cannot tell" in undated["sentence"]


def test_a_large_report_samples_the_explorers_rows_but_not_the_total(plant, monkeypatch, tmp_path):
    model, X, y = plant
    monkeypatch.setattr(pages, "REPORT_BYTES", 80_000)
    pages.write_report(scene := Scene(model.model_, X, y), tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert len(scene.shown) < len(X)
    assert len(re.search(r'"_data": "([^"]*)', text)[1]) <= 80_000
    assert f"Over {len(X) - TRAINED} rows" in text


def test_degenerate_tables_have_a_report(page, tmp_path):
    for X, y in odd_tables().values():
        model = EMLRRegressor().fit(X, y).model_
        pages.write_report(Scene(model, X, y), tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector(".emlr-scatter .emlr-axes")
        assert "NaN" not in page.locator(".emlr-sheet").inner_html()
