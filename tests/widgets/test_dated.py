"""The widgets with a model that reads the time."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.core.terms.calendar import Profile
from emlr_kit.widgets import assets, explore, watch
from emlr_kit.widgets.packing import Package
from emlr_kit.widgets.scene import Scene
from tests.batch.test_calendar_choice import office
from tests.export.dated import CASES, NAME, dated_model, log_around_clock_changes
from tests.widgets.test_row_panel import EDIT, expect, shown_prediction


@pytest.mark.parametrize("name", CASES)
def test_the_pages_arithmetic_is_pythons(page, name):
    model = dated_model(name)
    X = log_around_clock_changes(model, zoned=False)
    package = Package(Scene(model, X, None, coverage=0.8))
    time_cell = package.description["timeCell"]
    edits, expected = [], []
    for row in range(0, len(X), 3):
        changes = [(row % 2, model.columns.inputs[row % 2], 0.7, 0.7)]
        if not model.columns.has_memory:
            text = X[NAME].iloc[-1 - row]
            changes.append((time_cell, NAME, text, pd.Timestamp(text).timestamp()))
        for cell, column, value, typed in changes:
            edited = X.copy()
            edited.loc[row, column] = value
            rows = model.columns.encode(edited)
            # An edit of the time moves the calendar, and opens no gap in the log.
            doubts = model.doubts(rows, model.columns.seconds(X), model.checks.empty_memory())
            status = model.status(rows, model.columns.unseen(edited), doubts=doubts)
            bounds = model.intervals(rows, 0.8, doubts=doubts)
            results = model.route(rows), status, model.predict(rows), *bounds.T
            expected.append([each[row] for each in results])
            edits.append([row, cell, typed])
    script = assets.module("explorer.js").replace("export default", "").replace("export ", "")
    page.add_script_tag(content=script)
    found = page.evaluate(EDIT, [package.description, list(package.data), edits])
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


def test_the_row_panel_shows_and_edits_the_time_by_the_plants_clock(show):
    model = dated_model("calendar")
    X = log_around_clock_changes(model, zoned=True)
    X[NAME] = pd.to_datetime(X[NAME], utc=True)
    page = show(model, X, rows=[0])
    panel = page.locator(".emlr-row")
    time = panel.get_by_label(NAME, exact=True)
    expect(time).to_have_value("2025-03-29 23:00")
    expect(panel.locator("h3")).to_contain_text("2025-03-29 23:00")
    expect(panel.get_by_role("row", name="weekday")).to_contain_text("Saturday")
    expect(panel.get_by_role("row", name="outside_years")).to_have_count(0)

    table = page.locator(".emlr-aligned").first.text_content().splitlines()
    assert table == Profile.definition(model.columns.terms[2:3])

    time.fill("2025-12-25 09:30")
    X.loc[0, NAME] = pd.Timestamp("2025-12-25 08:30", tz="UTC")
    expect(panel.get_by_role("row", name="weekday")).to_contain_text("a holiday, was Saturday")
    assert shown_prediction(page) == pytest.approx(model.predict(model.columns.encode(X))[0])
    time.fill("2051-01-01")
    expect(panel.locator(".emlr-status")).to_contain_text("out of range (outside_years")


def test_both_widgets_say_an_offices_hours_in_words():
    X, y = office(0, heated_when_empty=False)
    past = X.time < "2024-10-20"  # a week before the clocks go back
    model = EMLRRegressor().fit(X[past], y[past])
    hours = "Monday to Friday, 07:00 to 19:00"
    assert hours in explore(model, X, y)._scene["branches"]

    X, y = X[~past][:300], y[~past][:300]
    watcher = watch(
        OnlineEMLR(model), zip(X.to_dict("records"), y, strict=True), rows_per_second=None
    )
    watcher.wait()
    watcher.selected_leaf = model.apply(X)[y.argmax()]
    assert hours in watcher._view["rule"]
    frozen = np.abs(y - model.predict(X)).mean()
    assert watcher._view["overall"][0] == pytest.approx(frozen, rel=1e-4)
