import time

import pytest

from tests.lab import open_lab

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect
expect.set_options(timeout=60_000)

SET_UP = """
import itertools
from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.widgets import explore, watch
from tests.plants import regimes
X, y = regimes(1000)
model = EMLRRegressor().fit(X, y)
"""
EXPLORE = "explorer = explore(model, X, y); explorer"
WATCH = "watcher = watch(OnlineEMLR(model), itertools.cycle(zip(X.to_dict('records'), y))); watcher"
FAIL = "watch(OnlineEMLR(model), (1 / 0 for _ in X))"


def test_both_widgets_in_jupyterlab(tmp_path):
    with open_lab(
        tmp_path, [SET_UP, EXPLORE, WATCH, FAIL], viewport={"width": 1400, "height": 3000}
    ) as lab:
        page = lab.page
        page.click('.emlr-icicle [data-leaf="1"]')
        check = "print(explorer.selected_leaf, *set(model.apply(X)[explorer.selected_rows]))"
        lab.await_python(check, "1 1")
        page.keyboard.press("ArrowLeft")
        lab.await_python(check, "0 0")
        lab.python("explorer.selected_leaf = 2")
        expect(page.locator(".emlr-leaf.emlr-on")).to_have_attribute("data-leaf", "2")
        lab.python("explorer.selected_rows = [17]")
        expect(page.locator(".emlr-row h3")).to_have_text("Row 17")

        light = page.locator(".emlr").first.evaluate("e => getComputedStyle(e).backgroundColor")
        lab.command("apputils:change-theme", {"theme": "JupyterLab Dark"})
        expect(page.locator(".emlr").first).not_to_have_css("background-color", light)

        page.get_by_role("button", name="Pause", exact=True).click()
        lab.await_python("print(watcher.playing)", "False")
        rows = int(lab.python("watcher.wait(); print(watcher.rows_seen)"))
        time.sleep(0.5)
        assert rows > 0
        assert lab.python("print(watcher.rows_seen, watcher.playing)") == f"{rows} False"
        page.get_by_role("button", name="Step", exact=True).first.click()
        expect(page.locator(".emlr h2").nth(1)).to_contain_text(f"{rows + 1:,} rows")
        page.click('.emlr-bands [data-leaf="2"]')
        expect(page.locator(".emlr-slopes h3").first).to_have_text("Slopes in leaf 2")
        expect(page.locator(".emlr-failure").last).to_contain_text("ZeroDivisionError")
