"""The live view's charts, drawn on a page from what a finished run sent last."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR
from emlr_kit.widgets import watch
from tests.plants import regimes

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect

RENDER = """async ([source, state]) => {
    const view = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
    view.default.render({ model: { get: (name) => state[name], on() {} }, el: document.body });
}"""


@pytest.fixture
def show_run(page, regime_model):
    def show_run(X, y, online=None):
        stream = zip(X.to_dict("records"), y, strict=True)
        watcher = watch(online or OnlineEMLR(regime_model), stream, rows_per_second=None)
        watcher.wait()
        page.set_content(f"<style>{watcher._css}</style>")
        page.evaluate(RENDER, [watcher._esm, {"_view": watcher._view}])
        page.wait_for_selector(".emlr-errors .emlr-axes")
        return watcher._view

    return show_run


def test_gaps_and_wild_labels_are_shown_and_spoil_nothing(page, show_run, regime_model):
    X, y = regimes(1000, seed=1)
    y[300:500], y[700] = np.nan, 9999
    view, chart = show_run(X, y), page.locator(".emlr-errors")
    expect(chart).to_contain_text("no label: 200 rows")
    expect(chart).to_contain_text("wild label: 1 row")
    expect(chart.locator(".emlr-unused")).to_have_text(["no label", "wild label"])
    sound = (y - regime_model.predict(X)).abs().drop(700).mean()
    expect(chart).to_contain_text(f"frozen (the batch model): {sound:.3g} overall")
    assert view["overall"][1] < 0.6
    for curve in (chart.locator(".emlr-curve").nth(k) for k in range(2)):
        assert curve.get_attribute("d").count("M") == 2
        assert curve.bounding_box()["height"] > 50
    expect(page.locator(".emlr-refit")).to_have_count(0)


def test_a_fault_code_that_lasts_is_a_warning(page, show_run):
    X, y = regimes(400, seed=1)
    y[300:] = -200
    assert max(show_run(X, y)["overall"]) < 0.6
    expect(page.locator(".emlr-warning")).to_contain_text("fault code")


def test_stops_and_bad_labels_are_marked_by_the_time_and_counted_as_in_health(page, show_run):
    X, y = regimes(900)
    X["time"] = pd.date_range("2024-03-01", periods=len(X), freq="h")
    y = (y + 100).astype(object)
    y[50], y[60:70], y[500:560], y[700:705] = 9999, "81,95", 0.0, "81,95"
    view = show_run(X, y, online := OnlineEMLR(warm_up=300))
    chart, health = page.locator(".emlr-errors"), online.health()
    expect(chart).to_contain_text(f"no label: {health.rows_skipped} rows")
    expect(chart).to_contain_text(f"wild label: {health.wild_labels} rows")
    expect(chart).to_contain_text("stopped: 59 rows")  # the first zero may be a lost reading
    expect(page.locator(".emlr-notice:visible")).to_contain_text("such as '81,95'")
    expect(chart.locator(".emlr-axes")).to_contain_text("2024-03-18")
    assert view["overall"][0] < 1


def test_an_alarm_stands_out_though_the_leaves_follow(page, show_run):
    X, y = regimes(600, seed=1)
    y[300:] += 1
    assert show_run(X, y)["health"] == "drifting"
    expect(page.locator(".emlr-warning")).to_contain_text("Alarm at row 3")


def test_a_due_refit_stands_out(page, show_run):
    X, y = regimes(3000, seed=1, boundary=0.1)
    show_run(X, y)
    expect(page.locator(".emlr-refit")).to_contain_text("Refit due")
    expect(page.locator(".emlr-refit")).to_have_css("color", "rgb(255, 255, 255)")
    expect(page.locator(".emlr-due").last).to_be_visible()
