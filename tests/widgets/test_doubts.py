"""Frozen inputs, dead zeros and unusual combinations, on the page as in Python."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.core.model import STATUSES
from emlr_kit.widgets import assets
from emlr_kit.widgets.packing import Package
from emlr_kit.widgets.scene import Scene
from tests.plants import wandering
from tests.seeds import seeds
from tests.widgets.test_row_panel import EDIT, expect

FROZEN, DEAD, ODD = 150, 200, 250  # rows


def doubtful_plant(seed):
    """A model of three gauges that move together, and later rows with each kind of doubt."""
    rng = np.random.default_rng(seed)
    n = 2300
    readings = 50 + 3 * wandering(rng, (n, 1), 0.9) + wandering(rng, (n, 3), 0.5)
    X = pd.DataFrame(readings, pd.date_range("2024", periods=n, freq="h"), ["a", "b", "c"])
    X["idle"] = rng.normal(size=n)
    y = X.a + 2 * X.b - X.c + 0.1 * rng.normal(size=n)
    model = EMLRRegressor(calendar=None, max_inputs=3).fit(X[:2000], y[:2000])
    X = X[2000:].copy()
    X.iloc[50 : FROZEN + 1, 0] = 50.5
    X.iloc[DEAD, 1] = 0.0
    X.iloc[ODD, :3] = 56, 44, 50
    return model, X


@seeds(1)
def test_the_page_doubts_what_python_doubts(show, seed):
    model, X = doubtful_plant(seed)
    assert model.model_.columns.unused
    page = show(model, X, rows=[FROZEN, DEAD, ODD])
    status = page.locator(".emlr-status")
    for text in ("frozen input (a)", "missing input (b)", "unusual combination ("):
        expect(status).to_contain_text(text)
        if text.startswith("missing"):
            expect(page.locator(".emlr-row").get_by_label("b", exact=True)).to_have_value("0")
            expect(page.locator(".emlr-terms")).to_contain_text("dead zero")
        page.get_by_label("Next row").click()
    expect(page.locator(".emlr-timeline .emlr-keys")).to_contain_text("frozen input")
    expect(page.locator(".emlr-terms")).not_to_contain_text("idle")

    edits, expected = [], []
    for row in (20, FROZEN, DEAD, ODD):
        for j in range(3):
            for value in (0.0, 44.0, 51.0, np.nan, X.iloc[row, j]):
                edited = X[: row + 1].copy()
                edited.iloc[row, j] = value
                found = Scene(model.model_, edited, None, time=False)
                results = found.leaves, found.status, found.predictions, *found.intervals.T
                expected.append([each[row] for each in results])
                edits.append([row, j, value])
    assert {STATUSES[each[1]] for each in expected} >= {"ok", *STATUSES[4:]}
    package = Package(Scene(model.model_, X, None))
    page.goto("about:blank")
    script = assets.module("explorer.js").replace("export default", "").replace("export ", "")
    page.add_script_tag(content=script)
    found = page.evaluate(EDIT, [package.description, list(package.data), edits])
    assert np.array(found) == pytest.approx(np.array(expected), rel=1e-9)
