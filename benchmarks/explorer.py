"""python -m benchmarks.explorer: the explorer in JupyterLab, on 100,000 rows and 1,000 leaves."""

import tempfile
import time
from pathlib import Path

from benchmarks.shared import report
from tests.browser import drag
from tests.lab import open_lab

SET_UP = """
import pandas as pd
from benchmarks.shared import friedman
from emlr_kit import EMLRRegressor
from emlr_kit.widgets import explore
X, y = friedman(100_000, 10)
model = EMLRRegressor(max_leaf_nodes=1000, prune=False).fit(X, y)
assert model.n_leaves_ == 1000
X.index = pd.date_range("2024", periods=len(X), freq="10min")  # so that it has a timeline
explore(model, X[:10], y[:10])  # so that imports are not timed
"""
# A timeout set in an animation frame runs just after that frame is painted.
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
CLICK = f"""async (leaf) => {{
    const box = [...document.querySelectorAll(`.emlr-leaf[data-leaf="${{leaf}}"]`)].at(-1);
    const start = performance.now();
    box.click();
    {PAINTED}
    return box.classList.contains("emlr-on") ? (performance.now() - start) / 1000 : Infinity;
}}"""
# Times what the page does about the next event of a kind, up to the frame that shows it.
TIME_NEXT = f"""(kind) => {{
    window.timed = new Promise((report) => addEventListener(kind, async () => {{
        const start = performance.now();
        {PAINTED}
        report((performance.now() - start) / 1000);
    }}, {{ capture: true, once: true }}));
}}"""


def seconds_for(page, kind, action, *arguments):
    page.wait_for_timeout(300)
    page.evaluate(TIME_NEXT, kind)
    action(*arguments)
    return page.evaluate("timed")


def use_timeline(page):
    """The times of drags over more and more of the history, and of zooming to each and back."""
    timeline, drags, zooms = page.locator(".emlr-timeline").last, [], []
    chart = timeline.locator(".emlr-chart")
    for share in (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8):
        chart.scroll_into_view_if_needed()
        box = chart.bounding_box()
        ends = [(box["x"] + box["width"] * (0.1 + each), box["y"] + 50) for each in (0, share)]
        drags.append(seconds_for(page, "pointerup", drag, page, *ends))
        for name in ("Zoom to selection", "Show all"):
            zooms.append(
                seconds_for(page, "click", timeline.get_by_role("button", name=name).click)
            )
    return drags, zooms


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        open_lab(Path(folder), [SET_UP], viewport={"width": 1400, "height": 3200}) as lab,
    ):
        page = lab.page
        page.wait_for_selector(".emlr-axes")
        start = time.perf_counter()
        lab.start("explore(model, X, y)")
        page.wait_for_function("document.querySelectorAll('.emlr-chart .emlr-axes').length === 4")
        page.evaluate(f"async () => {{ {PAINTED} }}")
        drawn = time.perf_counter() - start
        clicks = []
        for leaf in range(0, 1000, 50):
            page.wait_for_timeout(300)
            clicks.append(page.evaluate(CLICK, leaf))
        drags, zooms = use_timeline(page)
    report(
        [
            ("seconds from running the cell to a drawn explorer", drawn, 2),
            ("slowest of 20 clicks, in seconds", max(clicks), 0.1),
            ("slowest of 10 drags in the timeline, in seconds", max(drags), 0.1),
            ("slowest of 20 zooms of the timeline, in seconds", max(zooms), 0.1),
        ]
    )
