"""python -m benchmarks.explorer: the explorer in JupyterLab, on 100,000 rows and 1,000 leaves."""

import tempfile
import time
from pathlib import Path

from benchmarks.shared import report
from tests.lab import open_lab

SET_UP = """
from benchmarks.shared import friedman
from emlr_kit import EMLRRegressor
from emlr_kit.widgets import explore
X, y = friedman(100_000, 10)
model = EMLRRegressor(max_leaf_nodes=1000, prune=False).fit(X, y)
assert model.n_leaves_ == 1000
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

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        open_lab(Path(folder), [SET_UP], viewport={"width": 1400, "height": 2400}) as lab,
    ):
        page = lab.page
        page.wait_for_selector(".emlr-axes")
        lab.command("notebook:insert-cell-below")
        lab.command("notebook:replace-selection", {"text": "explore(model, X, y)"})
        start = time.perf_counter()
        lab.command("notebook:run-cell")
        page.wait_for_function("document.querySelectorAll('.emlr-axes').length === 2")
        page.evaluate(f"async () => {{ {PAINTED} }}")
        drawn = time.perf_counter() - start
        clicks = []
        for leaf in range(0, 1000, 50):
            page.wait_for_timeout(300)
            clicks.append(page.evaluate(CLICK, leaf))
    report(
        [
            ("seconds from running the cell to a drawn explorer", drawn, 2),
            ("slowest of 20 clicks, in seconds", max(clicks), 0.1),
        ]
    )
