"""The timeline, on the saved page."""

import re

import numpy as np
import pandas as pd
import pytest

from emlr_kit.widgets import explore, scene
from tests.browser import drag, page_in
from tests.plants import regimes

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect

LEFT, RIGHT = 68, 30  # the chart's margins
ERROR, BAND, STATUS, NAMES = 240, 306, 321, 338  # levels of the strips, and of the ticks' names


def history(n=300, freq="h", **dates):
    """The plant goes through its three regimes in turn, for a third of the rows each."""
    X, y = regimes(n)
    regime = np.digitize(X.load, [0.35, 0.7])
    rows = np.concatenate([np.resize(np.flatnonzero(regime == k), n // 3) for k in range(3)])
    index = pd.date_range("2024-03-01", periods=n, freq=freq, **dates)
    return X.iloc[rows].set_axis(index), y.iloc[rows].set_axis(index)


def place(page, share, level=60):
    box = page.locator(".emlr-timeline .emlr-chart").bounding_box()
    return box["x"] + LEFT + share * (box["width"] - LEFT - RIGHT), box["y"] + level


def band_at(page, share):
    """The red, green, blue and opacity of the leaf band, this far through the view."""
    return page.locator(".emlr-timeline canvas").evaluate(
        """(canvas, [share, left, right, y]) => {
            const x = left + share * (canvas.width - left - right);
            return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
        }""",
        [share, LEFT, RIGHT, BAND],
    )


def summary(page):
    return page.locator(".emlr-timeline > .emlr-hint")


def strokes(page, kind):
    return page.locator(f".emlr-timeline .emlr-{kind}").get_attribute("d").count("M")


def test_a_drag_selects_a_period_and_scores_it(show, regime_model):
    X, y = history()
    y.iloc[60:75] += 3
    page = show(regime_model, X, y, coverage=0.8)
    expect(page.locator(".emlr-timeline")).to_contain_text("80% interval")
    expect(page.locator(".emlr-timeline .emlr-axes")).to_contain_text("2024-03-05")
    drag(page, place(page, 0.2), place(page, 0.5))
    part, actual = X[60:150], y[60:150]
    error = (actual - regime_model.predict(part)).abs().mean()
    held = actual.between(*regime_model.predict_interval(part, 0.8).T).mean()
    expect(summary(page)).to_have_text(
        "2024-03-03 12:00 to 2024-03-07 05:00: 90 rows; "
        f"mean absolute error {error:.3g}, {held:.0%} within the interval."
    )
    expect(page.locator(".emlr-detail h3").first).to_have_text("90 rows in 2 leaves")
    expect(page.locator(".emlr-row h3")).to_have_text("Row 602024-03-03 12:00")

    page.keyboard.press("ArrowRight")
    expect(summary(page)).to_contain_text("2024-03-07 06:00 to 2024-03-10 23:00: 90 rows")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Escape")
    expect(summary(page)).to_contain_text(re.compile(r"^2024-03-07 .*: 9\d rows"))
    page.locator(".emlr-timeline").get_by_role("button", name="Show all").click()
    expect(summary(page)).to_contain_text("300 rows")


def test_a_leaf_lights_up_when_the_plant_was_in_it(show, regime_model):
    page, middles = show(regime_model, *history()), (0.17, 0.5, 0.83)
    colour = "(leaf) => getComputedStyle(leaf).backgroundColor.match(/\\d+/g).map(Number)"
    for leaf, share in enumerate(middles):
        assert band_at(page, share) == [
            *page.locator(f'[data-leaf="{leaf}"]').evaluate(colour),
            255,
        ]
    page.click('[data-leaf="1"]')
    expect(page.locator(".emlr-detail h3").first).to_have_text("Leaf 1")
    assert [band_at(page, share)[3] > 128 for share in middles] == [False, True, False]
    page.mouse.click(*place(page, 0.83, BAND))
    expect(page.locator(".emlr-detail h3").first).to_have_text("Leaf 2")
    assert [band_at(page, share)[3] > 128 for share in middles] == [False, False, True]


def test_no_line_crosses_a_gap_and_no_wild_label_flattens_the_chart(show, regime_model):
    X, y = history()
    y.iloc[200:220], y.iloc[250] = np.nan, 9999
    kept = np.r_[:100, 140:300]
    page = show(regime_model, X.iloc[kept], y.iloc[kept])
    assert (strokes(page, "predicted"), strokes(page, "actual")) == (2, 4)
    assert band_at(page, 0.4)[3] == 0
    assert strokes(page, "beyond") == 1
    assert page.locator(".emlr-predicted").bounding_box()["height"] > 120


def heights(page, kind):
    path = page.locator(f".emlr-timeline .emlr-{kind}").get_attribute("d")
    return np.array(re.findall(r"M[\d.]+,([\d.]+)", path), dtype=float)


def test_a_rare_label_is_a_dot_beside_its_own_prediction(show, regime_model):
    X, _ = regimes(9000)
    X.index = pd.date_range("2024-03-01", periods=len(X), freq="h")
    y = np.where(X.index.hour == 0, regime_model.predict(X) + 0.24, np.nan)
    page = show(regime_model, X, y)
    assert (strokes(page, "actual"), strokes(page, "labels")) == (0, 375)
    expect(summary(page)).to_contain_text("9,000 rows, 375 with a label")
    apart = heights(page, "expected") - heights(page, "labels")
    assert 0 < apart.min() <= apart.max() < 3
    page.mouse.move(*place(page, 0.5 / 9000))
    expect(page.locator(".emlr-timeline .emlr-tip")).to_contain_text("actual − predicted: 0.24")
    assert (strokes(page, "over"), strokes(page, "short")) == (375, 0)


def test_the_names_and_the_status_strip_select_what_they_say(show, regime_model):
    X, y = history(282, freq="D")
    y[:] = regime_model.predict(X)
    X.iloc[150, 1], X.iloc[240, 0], y.iloc[150] = np.nan, 1e6, np.nan
    y.iloc[7] += 5
    page = show(regime_model, X, y)
    expect(summary(page)).to_contain_text(">99% within")
    keys = page.locator(".emlr-timeline .emlr-keys")
    expect(keys).to_contain_text("missing inputout of range")
    page.mouse.move(*place(page, 150.5 / 282))
    expect(page.locator(".emlr-timeline .emlr-tip")).to_contain_text("missing input")
    page.mouse.click(*place(page, 0.1, STATUS))
    expect(summary(page)).to_contain_text('Any status but "ok": 2 rows')
    page.mouse.click(*place(page, 61 / 282, NAMES))
    expect(summary(page)).to_contain_text("2024-05-01 to 2024-05-31: 31 rows")


def test_any_row_can_be_found_at_once(show, regime_model):
    X, y = history()
    y.iloc[[200, 40]] += [30, -20]
    page = show(regime_model, X, y)
    title = page.locator(".emlr-row h3")
    page.get_by_role("button", name="Worst row").click()
    expect(title).to_contain_text("Row 200")
    page.get_by_role("button", name="Next worst").click()
    expect(title).to_contain_text("Row 40")
    for text, found in [("2024-03-02 7:10", "Row 312024-03-02 07:00"), ("250", "Row 250")]:
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(title).to_contain_text(found)


def test_on_a_phone_it_fits_scrolls_and_zooms(browser, regime_model, tmp_path):
    X, y = history(3000)
    y.iloc[::97] += 12  # large, but no fault
    explorer = explore(regime_model, X, y)
    explorer.selected_leaf = 1
    explorer.save_html(tmp_path / "page.html")
    size = {"width": 390, "height": 800}
    with page_in(browser, viewport=size, has_touch=True, is_mobile=True) as page:
        page.goto((tmp_path / "page.html").as_uri())
        expect(summary(page)).to_contain_text("1,000 rows")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert strokes(page, "beyond") == 0
        session, selected = page.context.new_cdp_session(page), summary(page).text_content()

        def touch(*paths):
            for step, fingers in enumerate(
                zip(*(np.linspace(*each, 6) for each in paths), strict=True)
            ):
                points = [{"x": x, "y": y, "id": at} for at, (x, y) in enumerate(fingers)]
                kind = "touchMove" if step else "touchStart"
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        _, level = place(page, 0, 150)
        touch([(190, level), (100, level)], [(230, level), (330, level)])
        expect(page.locator(".emlr-timeline").get_by_text("Show all")).to_be_enabled()
        ticks = page.locator(".emlr-timeline .emlr-axes")
        zoomed = ticks.text_content()
        touch([(330, level), (80, level)])
        expect(ticks).not_to_have_text(zoomed)
        touch([(200, level), (200, level - 140)])
        page.wait_for_function("scrollY > 50")
        expect(summary(page)).to_have_text(selected)


def test_the_dates_are_the_datas_own(show, regime_model):
    X, y = history(900, tz="America/New_York")  # through a change of the clocks
    span = "2024-03-01 00:00 to 2024-04-07 12:00: 900 rows"
    expect(summary(show(regime_model, X, y))).to_contain_text(span)
    expect(summary(show(regime_model, X.reset_index(names="when"), y))).to_contain_text(span)
    plain = X.reset_index(drop=True)
    expect(summary(show(regime_model, plain, y, time=X.index))).to_contain_text(span)
    expect(summary(show(regime_model, plain, y, time=True))).to_contain_text("Rows 0 to 899")


def test_newest_first_runs_forward_in_time(show, regime_model):
    X, y = history(freq="D")
    page = show(regime_model, X[::-1], y[::-1])
    drag(page, place(page, 0), place(page, 0.1))
    expect(summary(page)).to_contain_text("2024-03-01 to 2024-03-30: 30 rows")
    expect(page.locator(".emlr-detail h3").first).to_have_text("Leaf 0")
    expect(page.locator(".emlr-row h3")).to_have_text("Row 2702024-03-30")


def test_a_long_history_draws_no_more_than_its_width(show, regime_model, monkeypatch):
    monkeypatch.setattr(scene, "MAX_ROWS", 20_000)
    page = show(regime_model, *history(30_000, "min"))
    expect(page.locator(".emlr-timeline")).to_contain_text("each point is the mean of about")
    assert strokes(page, "predicted") == 1
    assert page.locator(".emlr-predicted").get_attribute("d").count("L") < 700
