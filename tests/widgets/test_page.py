"""The explorer's views, on the saved page, in Chromium with no network."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.widgets import explore, scene
from tests.browser import open_page
from tests.plants import messy, odd_tables, regimes

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect


@pytest.fixture
def show(tmp_path):
    with open_page(offline=True) as page:

        def show(model, X, y=None, rows=()):
            explorer = explore(model, X, y)
            explorer.selected_rows = rows
            explorer.save_html(tmp_path / "page.html")
            page.goto((tmp_path / "page.html").as_uri())
            page.wait_for_selector(".emlr-leaf")
            page.wait_for_selector(".emlr-axes")
            return page

        yield show


def heading(page, panel):
    return page.locator(f".emlr-{panel} h3").first


def test_views_share_one_selection(show, regime_model):
    X, y = regimes(600)
    page = show(regime_model, X, y)
    expect(page.locator("footer")).to_contain_text("600 rows of data")
    page.click('[data-leaf="1"]')
    expect(heading(page, "detail")).to_have_text("Leaf 1")
    expect(page.locator(".emlr-line.emlr-on .emlr-name")).to_have_text("1")
    expect(page.locator(".emlr-rule").first).to_have_text(regime_model.leaves()[1].rule)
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

    box = page.locator(".emlr-chart").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + box["height"] - 1)
    page.mouse.up()
    expect(page.locator(".emlr-row header")).to_contain_text("1 of 600")


def test_an_edited_row_gets_pythons_prediction(show, messy_model):
    X, y = messy(100)
    page, row = show(messy_model, X, y, rows=[4]), X.iloc[4].to_dict()
    for name, value in [
        ("temp", 31.5),
        ("fuel", "oil"),
        ("pressure", 1e9),
        ("temp", None),
        ("fuel", None),
    ]:
        control = page.locator(".emlr-row").get_by_label(name)
        if name == "fuel":
            control.select_option(label=value or "(missing)")
        else:
            control.fill(str(value or ""))
        row[name] = value
        expected = messy_model.explain(row)
        expect(page.locator(".emlr-verdict")).to_contain_text(f"leaf {expected.leaf},")
        exact = page.locator(".emlr-total .emlr-term").get_attribute("title")
        assert float(exact) == pytest.approx(expected.prediction, rel=1e-12)
        *terms, total = (
            float(t.replace("−", "-") or 0) for t in page.locator(".emlr-term").all_text_contents()
        )
        assert sum(terms) == pytest.approx(total, abs=0.01)
    expect(page.locator(".emlr-verdict")).to_contain_text("Out of range: pressure")


def test_lines_are_drawn_only_where_true(show, regime_model):
    page = show(regime_model, *regimes(300))
    expect(page.locator(".emlr-boundary")).to_have_count(2)
    expect(page.locator(".emlr-fitted")).to_have_count(0)
    page.get_by_label("x", exact=True).select_option(label="air")
    expect(page.locator(".emlr-boundary")).to_have_count(0)
    x = np.linspace(-1, 1, 200)[:, None]
    page = show(EMLRRegressor().fit(x, abs(x[:, 0])), x)
    expect(page.locator(".emlr-fitted")).to_have_count(2)


def test_degenerate_tables_draw(show):
    for X, y in odd_tables().values():
        model = EMLRRegressor().fit(X, y)
        expect(heading(show(model, X, y, rows=[0]), "row")).to_have_text("Row 0")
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
    page = show(EMLRRegressor().fit(X, y.rename(closing)), X, y, rows=[0])
    page.locator(".emlr-chart").hover()
    expect(page.locator("code")).to_contain_text(markup)
    expect(page.locator("h2")).to_contain_text(closing)
    expect(page.locator(".emlr-terms")).to_contain_text("温度 (°C)")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
