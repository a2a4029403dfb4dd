"""The explorer's views, on the saved page, in Chromium with no network."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from emlr_kit import EMLRRegressor
from emlr_kit.cli import main
from emlr_kit.widgets import scene
from tests.browser import drag
from tests.plants import odd_tables, regimes
from tests.random_models import probe_rows, random_model

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect


def heading(page, panel):
    return page.locator(f".emlr-{panel} h3").first


def select_all_points(page):
    box = page.locator(".emlr-scatter .emlr-chart").bounding_box()
    corner = box["x"] + box["width"] - 1, box["y"] + box["height"] - 1
    drag(page, (box["x"] + 1, box["y"] + 1), corner)


def many_leaves():
    model = random_model(0, leaves=40, numeric=14, categorical=0)
    rows = probe_rows(model, 0)[-200:]
    return model, pd.DataFrame(rows, columns=model.columns.names)


def test_views_share_one_selection(show, regime_model):
    X, y = regimes(600)
    page = show(regime_model, X, y)
    expect(page.locator("body > footer")).to_contain_text("600 rows of data")
    page.click('[data-leaf="1"]')
    expect(heading(page, "detail")).to_have_text("Leaf 1")
    expect(page.locator(".emlr-line.emlr-on .emlr-name")).to_have_text("1")
    expect(page.locator(".emlr-rule").first).to_have_text(re.compile(r"^0.3\d* < load <= 0.7\d*$"))
    page.keyboard.press("ArrowRight")
    expect(heading(page, "detail")).to_have_text("Leaf 2")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".emlr-leaf")).to_have_count(
        2 if regime_model.model_.tree.leaf[2] < 0 else 1
    )
    page.keyboard.press("Escape")
    expect(heading(page, "detail")).to_have_text("Leaf")

    page.get_by_role("columnheader", name="air").click()
    order = np.argsort(-regime_model.model_.slopes[:, 1])
    expect(page.locator(".emlr-name")).to_have_text(list(map(str, order)))

    select_all_points(page)
    expect(page.locator(".emlr-row header")).to_contain_text("1 of 600")


def test_tab_passes_through_the_whole_page(show, regime_model):
    page = show(regime_model, *regimes(300), rows=[0, 1], time=True)
    stops = ":is(button:enabled, select, input, [tabindex]):visible"
    count, reached = page.locator(stops).count(), set()
    page.locator(stops).evaluate_all("(all) => all.forEach((each, k) => (each.dataset.stop = k))")
    for _ in range(count + 3):
        page.keyboard.press("Tab")
        reached.add(page.evaluate("document.activeElement.dataset.stop"))
    assert reached - {None} == set(map(str, range(count)))
    page.get_by_role("columnheader", name="air").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("columnheader", name="air")).to_have_attribute(
        "aria-sort", "descending"
    )


def test_the_worst_leaf_can_be_found(show):
    X, y = regimes(1000)
    model = EMLRRegressor(max_leaf_nodes=30, prune=False).fit(X, y)
    leaves, predicted, worst = model.apply(X), model.predict(X), 17
    page = show(model, X, predicted + np.where(leaves == worst, 50, 1 + leaves / 100))
    page.get_by_role("columnheader", name="error").click()
    expect(page.locator(".emlr-name").first).to_have_text(str(worst))
    expect(page.locator(".emlr-line .emlr-bar").first).to_have_text("50")
    assert "mean absolute error 50" in page.locator(f'[data-leaf="{worst}"]').get_attribute("title")
    page.get_by_label("Colour").select_option("error")
    expect(page.locator(".emlr-tree .emlr-legend")).to_contain_text("≥ 1.")
    page = show(model, X, predicted)
    page.get_by_label("Colour").select_option("error")
    expect(page.locator(".emlr-tree .emlr-legend")).not_to_contain_text("≥")


def test_leaf_numbers_stay_in_view(show):
    page = show(*many_leaves())
    page.locator(".emlr-scroller").evaluate("(table) => (table.scrollLeft = 1e4)")
    assert page.locator(".emlr-scroller").evaluate("(table) => table.scrollLeft") > 100
    left = page.locator(".emlr-scroller").bounding_box()["x"]
    expect(page.locator(".emlr-name").first).to_be_in_viewport(ratio=0.9)
    page.locator(".emlr-name").nth(3).click()
    assert page.locator(".emlr-name").nth(3).bounding_box()["x"] == pytest.approx(left, abs=1)
    expect(page.locator(".emlr-marker")).to_have_text("3")
    for key, leaf in (("End", "39"), ("Home", "0")):
        page.keyboard.press(key)
        expect(page.locator(".emlr-line.emlr-on .emlr-name")).to_have_text(leaf)
        expect(page.locator(".emlr-line.emlr-on .emlr-name")).to_be_in_viewport(ratio=0.9)


def test_a_zoomed_tree_shows_its_path_and_the_way_back(show):
    page = show(*many_leaves())
    expect(page.locator(".emlr-path")).to_be_hidden()
    for _ in range(3):
        page.locator(".emlr-tree").get_by_role("button", name="Zoom in").click()
    expect(page.locator(".emlr-path > *")).to_have_count(4)
    assert page.locator(".emlr-leaf").count() < 40
    page.get_by_role("button", name="Whole tree").click()
    expect(page.locator(".emlr-leaf")).to_have_count(40)


def test_bars_say_where_missing_values_go(show, regime_model):
    X, y = regimes(200)
    expect(show(regime_model, X, y).locator(".emlr-icicle")).not_to_contain_text("missing")
    X.loc[0, "load"] = np.nan
    bars = show(regime_model, X, y, rows=[0]).locator(".emlr-branch")
    on_its_path = bars.evaluate_all("(all) => all.map((bar) => bar.matches('.emlr-on'))")
    assert ["or missing" in text for text in bars.all_text_contents()][1:] == on_its_path[1:]


def test_a_bars_label_is_short_and_true_of_its_rows(show, regime_model):
    model = regime_model.model_
    thresholds = model.tree.threshold.copy()
    thresholds[model.tree.feature >= 0] = 0.349996123456, 0.70125
    model = replace(model, tree=replace(model.tree, threshold=thresholds))
    X = pd.DataFrame({"load": [0.1, 0.349995, 0.349997, 0.5, 0.9], "air": 0.5, "feed": 0.5})
    page = show(model, X, rows=[3])
    expect(page.locator(".emlr-rule").first).to_have_text("0.349996 < load <= 0.70125")
    expect(page.locator(".emlr-icicle")).to_contain_text("load > 0.349996load <= 0.70125")

    page.set_viewport_size({"width": 300, "height": 800})
    expect(page.locator(".emlr-icicle")).to_contain_text("all rowsloadLeaf 0")
    page.wait_for_function(
        """[...document.querySelectorAll(".emlr-branch > b")].every((b) =>
            b.offsetLeft + b.offsetWidth <= b.parentNode.clientWidth)"""
    )


def test_a_selection_lists_its_leaves(show, regime_model):
    X, y = regimes(300)
    leaves = regime_model.apply(X)
    rows = [*np.flatnonzero(leaves == 0)[:3], *np.flatnonzero(leaves == 2)[:9]]
    page = show(regime_model, X, y, rows=rows)
    expect(heading(page, "detail")).to_have_text("12 rows in 2 leaves")
    expect(page.locator(".emlr-spanned tbody tr")).to_contain_text(["Leaf 2975%", "Leaf 0325%"])
    expect(page.locator(".emlr-faded")).to_have_attribute("data-leaf", "1")
    page.get_by_role("button", name="Leaf 0").click()
    expect(heading(page, "detail")).to_have_text("Leaf 0")
    expect(page.locator(".emlr-row header")).to_contain_text("1 of 3")


def test_a_click_prefers_a_highlighted_point(show, regime_model):
    X = pd.DataFrame({"load": [0, 0.5, 0.503, 1], "air": 0.5, "feed": 0.5})
    page = show(regime_model, X, [0, 5, 5, 10], rows=[2])
    faded = page.locator(".emlr-scatter circle").bounding_box()
    page = show(regime_model, X, [0, 5, 5, 10], rows=[0, 1])
    page.mouse.click(faded["x"] + faded["width"] / 2, faded["y"] + faded["height"] / 2)
    expect(heading(page, "row")).to_have_text("Row 1")


def test_the_scatter_zooms(show, regime_model):
    X, y = regimes(400)
    rows = np.flatnonzero(X.load.between(0.4, 0.6))
    scatter = (page := show(regime_model, X, y, rows=rows)).locator(".emlr-scatter")
    scatter.get_by_role("button", name="Zoom to selection").click()
    select_all_points(page)
    in_view = int(page.locator(".emlr-row header .emlr-hint").text_content().split()[-1])
    assert len(rows) <= in_view <= X.load.between(0.38, 0.62).sum()
    scatter.get_by_role("button", name="Show all").click()
    scatter.locator(".emlr-chart").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(scatter).to_contain_text("rows out of view")
    scatter.get_by_role("button", name="Show all").click()
    select_all_points(page)
    expect(page.locator(".emlr-row header")).to_contain_text("1 of 400")


def test_a_fault_code_does_not_squash_the_scatter(show, regime_model):
    X, y = regimes(400)
    y[7] = 9999
    scatter = show(regime_model, X, y).locator(".emlr-scatter")
    expect(scatter).to_contain_text("1 row out of view")
    scatter.get_by_role("button", name="Show all").click()
    expect(scatter.locator(".emlr-axes")).to_contain_text("10,000")


def test_an_empty_target_or_table_is_said(show, regime_model):
    X, y = regimes(50)
    page = show(regime_model, X, y * np.nan)
    expect(page.locator(".emlr-notice:visible")).to_contain_text("yield, is empty in every row")
    select_all_points(page)
    expect(page.locator(".emlr-row header")).to_contain_text("1 of 50")
    expect(show(regime_model, X[:0], y[:0]).locator(".emlr-notice:visible")).to_contain_text(
        "no rows"
    )


def test_a_report_says_that_its_target_is_misspelt_and_has_the_files_dates(
    page, regime_model, tmp_path
):
    X, y = regimes(50)
    model, data, report = (tmp_path / name for name in ("m.emlr", "log.csv", "report.html"))
    regime_model.save(model)
    X.assign(time=pd.date_range("2024-05-01", periods=50), yeild=y).to_csv(data, index=False)
    CliRunner().invoke(
        main, ["report", str(model), str(data), "-o", str(report)], catch_exceptions=False
    )
    page.goto(report.as_uri())
    expect(page.locator(".emlr-notice:visible").first).to_contain_text("'yeild'")
    expect(page.locator(".emlr-timeline")).to_contain_text("2024-05-01 to 2024-06-19: 50 rows")


def test_lines_are_drawn_only_where_true(show, regime_model):
    page = show(regime_model, *regimes(300))
    expect(page.locator(".emlr-boundary")).to_have_count(2)
    expect(page.locator(".emlr-fitted")).to_have_count(0)
    page.get_by_label("x", exact=True).select_option(label="air")
    expect(page.locator(".emlr-boundary")).to_have_count(0)
    x = np.linspace(-1, 1, 200)[:, None]
    page = show(EMLRRegressor(max_leaf_nodes=2).fit(x, abs(x[:, 0])), x)
    expect(page.locator(".emlr-fitted")).to_have_count(2)


def test_degenerate_tables_draw(show):
    for X, y in odd_tables().values():
        model = EMLRRegressor().fit(X, y)
        expect(heading(show(model, X, y, rows=[0], time=True), "row")).to_have_text("Row 0")
    expect(show(model, X[:0]).locator("h2")).to_contain_text("0 rows")


def test_a_sample_is_declared(show, regime_model, monkeypatch):
    monkeypatch.setattr(scene, "MAX_ROWS", 100)
    expect(show(regime_model, *regimes(500)).locator("h2")).to_contain_text("sample of 100 of 500")


def test_names_and_values_stay_text(show):
    markup, closing = "<img src=x onerror=alert(1)>", "</script><script>alert(2)</script>"
    X, y = regimes()
    X = pd.DataFrame(
        {
            markup: X.air,
            "温度 (°C)" + "x" * 200: X.feed,
            "kind": np.where(X.load > 0.35, closing, markup),
        }
    )
    page = show(EMLRRegressor(max_inputs="all").fit(X, y.rename(closing)), X, y, rows=[0])
    page.locator(".emlr-scatter .emlr-chart").hover()
    expect(page.locator("code")).to_contain_text(markup)
    expect(page.locator("h2")).to_contain_text(closing)
    expect(page.locator(".emlr-terms")).to_contain_text("温度 (°C)")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
