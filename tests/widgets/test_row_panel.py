"""What the page shows, works out and copies for a row is what Python gives."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.core.terms.lags import Lag
from emlr_kit.widgets import assets
from emlr_kit.widgets.packing import Package
from emlr_kit.widgets.scene import Scene
from tests.plants import lagged, lagging, messy, regimes
from tests.random_models import probe_rows, random_model
from tests.seeds import seeds
from tests.toy_terms import Product, Rise

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect

CODE = -200.0
EDIT = """([description, bytes, edits]) => {
    const scene = unpack(description, Uint8Array.from(bytes));
    return edits.map(([position, feature, value]) => {
        const values = range(scene.width).map((j) => scene.column(j)[position]);
        const result = explain(scene, withValue(scene, { values, position }, feature, value));
        return [result.leaf, result.status, result.prediction, result.lower, result.upper];
    });
}"""


def awkward_plant(seed, toys=False):
    """A model with a code, bounds and two terms, and a table with every kind of bad value."""
    model = random_model(seed, leaves=12, numeric=5, categorical=1)
    inputs, (kind,) = model.columns.inputs[:3], model.columns.categories
    lags = Lag(inputs[0], 0, 4.0, -3.0, 3.0), Lag(inputs[1], 2, 1.5, -5.0, 3.0)
    terms = (Rise(inputs[0], 2), Product(*inputs[1:])) if toys else lags
    names = (*inputs, kind)
    columns = replace(model.columns, names=names, inputs=inputs, terms=terms, na_values=(CODE,))
    columns = replace(columns, na_values_by_column={inputs[1]: (2.0,)})
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(probe_rows(model, seed)[-60:, :3], columns=inputs)
    X[kind] = rng.choice([*columns.categories[kind], "peat", None], len(X))
    X.iloc[:2, :2] = np.nan
    X.iloc[rng.choice(len(X), 4), 2] = CODE
    return replace(model, columns=columns, target_bounds=(-2.0, np.inf), guarded=seed > 0), X


@seeds(3)
@pytest.mark.parametrize("toys", [False, True])
def test_the_pages_arithmetic_is_pythons(page, seed, toys):
    model, X = awkward_plant(seed, toys)
    values, rng = [np.nan, CODE, 1e6, -4.0, 0.3, -1.2, 2.0], np.random.default_rng(seed)
    edits = [[row, j, float(rng.choice(values))] for row in range(len(X)) for j in range(3)]
    expected = []
    for row, j, value in edits:
        edited = X.copy()
        edited.iloc[row, j] = value
        rows = model.columns.encode(edited)
        status = model.status(rows, model.columns.unseen(edited))
        results = model.route(rows), status, model.predict(rows), *model.intervals(rows, 0.8).T
        expected.append([each[row] for each in results])
    assert (
        len({status for _, status, *_ in expected}) == 4
    )  # the rest need checks, as in test_doubts

    package = Package(Scene(model, X, None, coverage=0.8))
    script = assets.module("explorer.js").replace("export default", "").replace("export ", "")
    page.add_script_tag(content=script)
    found = page.evaluate(EDIT, [package.description, list(package.data), edits])
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


def shown_prediction(page):
    return float(page.locator(".emlr-total .emlr-term").get_attribute("title"))


def test_an_edited_row_gets_pythons_prediction(show, messy_model):
    X, y = messy(100)
    page = show(messy_model, X, y, rows=[4])
    edits = [("temp", 31.5), ("fuel", "oil"), ("temp", None), ("fuel", None), ("pressure", 1e9)]
    for name, value in edits:
        control = page.locator(".emlr-row").get_by_label(name)
        if name == "fuel":
            control.select_option(label=value or "(missing)")
        else:
            control.fill(str(value or ""))
        X.loc[4, name] = value
        expect(page.locator(".emlr-verdict")).to_contain_text(f"leaf {messy_model.apply(X)[4]},")
        expect(page.locator(".emlr-status")).to_contain_text(messy_model.status(X)[4])
        assert shown_prediction(page) == pytest.approx(messy_model.predict(X)[4], rel=1e-12)
        texts = page.locator(".emlr-term").all_text_contents()
        *terms, total = (float(text.replace("−", "-") or 0) for text in texts)
        assert sum(terms) == pytest.approx(total, abs=0.01)
    expect(page.locator(".emlr-status")).to_have_text("Status: out of range (pressure).")


def test_an_edit_takes_the_panels_along_and_keeps_the_original(show, regime_model):
    X = pd.DataFrame({"load": [0.125, 0.5, 0.9], "air": 0.5, "feed": 0.5})
    page = show(regime_model, X, [14, 1, 14], rows=[0])
    page.locator(".emlr-row").get_by_label("load").fill("0.5")
    expect(page.locator(".emlr-detail h3").first).to_contain_text("Leaf 1")
    expect(page.locator(".emlr-leaf.emlr-on")).to_have_attribute("data-leaf", "1")
    expect(page.locator(".emlr-line.emlr-on .emlr-name")).to_have_text("1")
    expect(page.locator(".emlr-edited")).to_have_count(1)
    expect(page.locator(".emlr-terms")).to_contain_text("was 0.125")
    expect(page.locator(".emlr-verdict")).to_contain_text(re.compile("Was: leaf 0, .* actual 14"))
    page.get_by_role("button", name="Undo edits").click()
    expect(page.locator(".emlr-leaf.emlr-on")).to_have_attribute("data-leaf", "0")
    expect(page.locator(".emlr-row").get_by_label("load")).to_have_value("0.125")


def test_an_unseen_category_is_named(show, messy_model):
    X, y = messy(20)
    X.loc[3, "fuel"] = "peat"
    page = show(messy_model, X, y, rows=[3])
    expect(page.locator(".emlr-row option:checked")).to_have_text("peat (unseen)")
    expect(page.locator(".emlr-status")).to_have_text("Status: unseen category (fuel).")
    assert shown_prediction(page) == pytest.approx(messy_model.predict(X)[3], rel=1e-12)


def test_lagged_terms_are_shown_and_follow_their_column(show):
    model, X = awkward_plant(1)
    X.iloc[10:30, :2] = np.linspace(-1, 1, 40).reshape(20, 2)
    page, columns = show(model, X, rows=[25]), model.columns
    expect(page.get_by_role("columnheader", name="delay 2")).to_have_count(1)
    expect(page.locator(".emlr-timeline")).to_be_visible()
    page.locator(".emlr-row").get_by_label(columns.inputs[0], exact=True).fill("2.5")
    X.iloc[25, 0] = 2.5
    rows = columns.encode(X)
    for lag, term in zip(columns.lags, rows[25, 3:5], strict=True):
        shown = page.locator(".emlr-row").get_by_label(lag.name).get_attribute("title")
        assert float(shown) == pytest.approx(term, rel=1e-12)
    assert shown_prediction(page) == pytest.approx(model.predict(rows)[25], rel=1e-12)


def test_typing_in_a_lagged_models_row(show):
    X, y = lagging(600)
    model = EMLRRegressor(lags={"flow": (7, 12)}, max_leaf_nodes=1).fit(X[["temp", "flow"]], y)
    row = int(lagged(X.flow, 7, 12).sub(X.flow.mean()).abs().argmax())
    page = show(model, X, y, rows=[row])
    names = page.locator(".emlr-terms tbody th").all_text_contents()
    assert [name[:10] for name in names[1:]] == ["flow", "flow delay", "temp"]

    field = page.locator(".emlr-row").get_by_label("flow", exact=True)
    field.fill("")
    field.press_sequentially("50,5")
    field.hover()
    page.mouse.wheel(0, 120)
    expect(field).to_have_value("50,5")
    before, after = model.steady_state(X.iloc[[row, row]].assign(flow=[X.flow[row], 50.5]))
    shown = page.locator(".emlr-settled").text_content().replace("−", "-")
    numbers = list(map(float, re.findall(r"[+-]?\d+\.\d+", shown)))
    assert numbers == pytest.approx([after, after - before], abs=0.001)
    assert abs(after - before) > 0.5

    field.fill("5o")
    expect(field).to_have_attribute("aria-invalid", "true")
    page.get_by_role("button", name="Undo edits").click()
    expect(field).to_be_focused()
    expect(page.locator(".emlr-settled")).to_have_count(0)


def follow_by_hand(text, row):
    """Work a prediction out from an equation's text alone."""
    equation, *rest = text.split("\n")
    rest = "\n".join(rest)
    total = float(equation.split()[2])
    for sign, slope, name in re.findall(r"([+-]) (\S+) \* (\w+)", equation):
        fill = re.search(rf"where missing, .*?\b{name} = ([^,\s]+)", rest)[1]
        limits = re.search(rf"\b{name} within (\S+) and ([^;\s]+)", rest).groups()
        value = float(fill) if np.isnan(row[name]) else np.clip(row[name], *map(float, limits))
        total += float(sign + slope) * value
    return np.clip(total, *map(float, re.search(r"held within (\S+) and (\S+)", rest).groups()))


def test_what_is_shown_and_copied_gives_the_prediction(show, regime_model):
    X, y = regimes(4)
    X.iloc[:] = [[0.5, np.nan, 0.5], [0.5, 1.2, 0.5], [0.5, 1e3, -1e3], [1e3, 0.2, np.nan]]
    for row, prediction in enumerate(regime_model.predict(X)):
        page = show(regime_model, X, y, rows=[row])
        page.get_by_role("button", name="Copy equation").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        copied = page.evaluate("navigator.clipboard.readText()")
        shown = "\n".join(page.locator("code > div").all_text_contents())
        assert follow_by_hand(copied, X.iloc[row]) == pytest.approx(prediction, rel=1e-12)
        assert follow_by_hand(shown, X.iloc[row]) == pytest.approx(prediction, abs=0.02)


def test_the_guards_term_stays_in_sight(show):
    model = replace(random_model(1, leaves=1, numeric=30, categorical=0), guarded=True)
    X = pd.DataFrame(1e3 * np.sign(model.slopes), columns=model.columns.names)
    guard = show(model, X, rows=[0]).get_by_role("row", name="guard")
    expect(guard).to_contain_text("held at its highest")
    expect(guard).to_be_in_viewport(ratio=0.9)
