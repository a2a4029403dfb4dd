"""Each input's curve."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.curves import PLANTS, misses
from emlr_kit import EMLRRegressor
from emlr_kit.widgets.effects import find_effects
from emlr_kit.widgets.scene import Scene
from tests.batch.test_calendar_choice import office
from tests.plants import lagging, messy
from tests.seeds import seeds
from tests.widgets.test_row_panel import shown_prediction


def effects_of(model, X):
    return {each["name"]: each for each in find_effects(Scene(model.model_, X, None))}


@seeds(1)
def test_a_curve_has_its_own_inputs_bend_and_step_and_not_a_neighbours(seed):
    rng = np.random.default_rng(seed)
    a = rng.uniform(-1, 1, 3000)
    X = pd.DataFrame({"a": a, "b": a + 0.3 * rng.normal(size=len(a))})

    def truth(a):
        return 4 * np.maximum(a, 0) + 2 * (a > 0)

    model = EMLRRegressor().fit(X, truth(a) - 3 * X.b + 0.05 * rng.normal(size=len(a)))
    effects = effects_of(model, X)
    x, y = (np.array(effects["a"][key]) for key in "xy")
    assert np.ptp((y - truth(x))[np.abs(x) > 0.02]) < 0.15
    assert np.diff(y)[np.diff(x) < 1e-9].max() == pytest.approx(2, abs=0.1)
    assert np.polyfit(effects["b"]["x"], effects["b"]["y"], 1)[0] == pytest.approx(-3, abs=0.05)


@seeds(1)
def test_a_lagged_inputs_curve_and_band_are_its_gain_and_interval(seed):
    X, y = lagging(800, seed)
    model = EMLRRegressor(lags={"flow": (7, 12)}, max_leaf_nodes=1).fit(X, y)
    effect, gain = effects_of(model, X)["flow"], model.gains().set_index("input").loc["flow"]
    median = effect["y"].index(0)  # at the ends, the guard may flatten the curve
    slopes = (np.diff([effect["y"], *effect["band"]]) / np.diff(effect["x"]))[:, median]
    assert slopes[0] == pytest.approx(gain.gain, rel=0.02)
    assert np.ptp(slopes[1:]) == pytest.approx(gain.upper - gain.lower, rel=0.02)
    assert slopes[0] == pytest.approx(3, abs=0.2)


@seeds(1)
@pytest.mark.parametrize("name", ["line in two regimes", "smooth"])
def test_the_band_holds_most_of_the_true_curve(name, seed):
    runs = (PLANTS[name](np.random.default_rng([seed, run]), rows=1_000) for run in range(16))
    found = np.array([misses(*run) for run in runs])
    assert np.mean(found <= 1) > 0.72
    assert np.median(found) > 0.15  # a normal 90% band has 0.41


def test_a_curve_of_segments_bends_where_they_do_and_follows_an_edit(show):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"temp": rng.uniform(0, 30, 200)})
    y = 10 + 5 * np.maximum(15 - X.temp, 0) + rng.normal(size=len(X))
    model = EMLRRegressor(continuous=["temp"]).fit(X, y)
    effect = effects_of(model, X)["temp"]
    assert model.model_.columns.terms[0].start in effect["x"]
    assert np.ptp(effect["y"] - model.predict(pd.DataFrame({"temp": effect["x"]}))) < 1e-9

    page = show(model, X, y, rows=[0])
    page.locator(".emlr-row").get_by_label("temp", exact=True).fill("5")
    assert shown_prediction(page) == pytest.approx(model.predict(pd.DataFrame({"temp": [5]}))[0])


def test_the_week_shows_an_offices_hours():
    X, y = office(0, heated_when_empty=False)
    week = effects_of(EMLRRegressor().fit(X, y), X)["the weekly profile"]
    hours = np.reshape(week["y"], (7, 24, -1))[..., 0]
    is_open = np.outer(np.arange(7) < 5, (np.arange(24) >= 7) & (np.arange(24) < 19))
    assert ((hours > 0) == is_open).all()


def test_the_explorer_draws_every_input_and_rings_the_open_row(show, messy_model):
    page = show(messy_model, *messy(300), rows=[4])
    names = page.locator(".emlr-effects figcaption").all_text_contents()
    assert sorted(names) == sorted(set(messy_model.model_.columns.required) - {"one"})
    ring = page.locator(".emlr-effects figure", has_text="pressure").locator("circle")
    field, places = page.locator(".emlr-row").get_by_label("pressure"), []
    for pressure in ("101000", "101600"):
        field.fill(pressure)
        places.append(float(ring.get_attribute("cx")))
    assert places[0] + 20 < places[1]
