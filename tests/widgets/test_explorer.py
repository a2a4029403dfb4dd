"""The explorer, as Python sees it."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from traitlets import TraitError

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.widgets import explore, scene
from tests.plants import messy, regimes


def test_leaf_and_rows_follow_each_other(regime_model):
    X, y = regimes(200)
    leaves, explorer, seen = regime_model.apply(X), explore(regime_model, X, y), []
    explorer.observe(lambda change: seen.append(change["new"]), "selected_leaf")
    explorer.selected_leaf = leaves[0]
    assert explorer.selected_rows == np.flatnonzero(leaves == leaves[0]).tolist()
    other = int(np.argmax(leaves != leaves[0]))
    explorer.selected_rows = np.array([other])
    assert (explorer.selected_leaf, explorer.selected_rows) == (leaves[other], [other])
    explorer.selected_rows = np.isin(np.arange(200), [0, other])
    assert (explorer.selected_leaf, explorer.selected_rows) == (None, [0, other])
    assert seen == [leaves[0], leaves[other], None]
    for name, value in [("selected_leaf", 99), ("selected_rows", [200]), ("selected_rows", [0.5])]:
        with pytest.raises(TraitError, match=name):
            setattr(explorer, name, value)


def test_assigning_the_selected_leaf_again_selects_all_its_rows(regime_model):
    X, y = regimes(200)
    explorer, rows = (
        explore(regime_model, X, y),
        np.flatnonzero(regime_model.apply(X) == 2).tolist(),
    )
    explorer.set_state({"selected_rows": rows[:1], "selected_leaf": 2})
    assert explorer.selected_rows == rows[:1]
    explorer.selected_leaf = 2
    assert explorer.selected_rows == rows


def test_a_mask_of_the_wrong_length_is_refused(regime_model):
    with pytest.raises(TraitError, match=r"length 150.*length 200"):
        explore(regime_model, *regimes(200)).selected_rows = [True] * 150


def test_a_click_in_a_sample_selects_the_whole_leaf(regime_model, monkeypatch):
    monkeypatch.setattr(scene, "MAX_ROWS", 50)
    X, y = regimes(500)
    explorer, leaves = explore(regime_model, X, y), regime_model.apply(X)
    shown = explorer._source.shown
    explorer.set_state({"selected_rows": shown[leaves[shown] == 1].tolist(), "selected_leaf": 1})
    assert len(shown) == 50
    assert explorer.selected_rows == np.flatnonzero(leaves == 1).tolist()


def test_a_period_in_a_sample_selects_all_its_rows(regime_model, monkeypatch):
    monkeypatch.setattr(scene, "MAX_ROWS", 50)
    explorer = explore(regime_model, *regimes(500), time=True)
    explorer._handle_custom_msg([103, 211], [])
    assert explorer.selected_rows == list(range(103, 212))


def test_a_page_holds_nothing_of_rows_outside_its_sample(messy_model, monkeypatch, tmp_path):
    monkeypatch.setattr(scene, "MAX_ROWS", 10)
    X, y = messy(100)
    X["fuel"] = [f"batch-{row}-" for row in range(100)]
    (explorer := explore(messy_model, X, y)).save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert [row for row in range(100) if X.fuel[row] in page] == explorer._source.shown.tolist()


def test_only_rows_in_time_order_get_a_timeline(regime_model):
    X, y = regimes(300)
    dated = X.set_axis(pd.date_range("2024", periods=300, freq="h"))
    assert explore(regime_model, dated, y)._scene["ordered"]
    assert not explore(regime_model, dated, y, time=False)._scene["ordered"]
    assert not explore(regime_model, dated.sample(frac=1, random_state=0))._scene["ordered"]
    assert not explore(regime_model, X, y)._scene["ordered"]
    wandering = X.ewm(alpha=0.05).mean()
    for labels in (None, y, y.where(y.index % 24 == 0)):
        assert explore(regime_model, wandering, labels)._scene["ordered"]


def test_a_coded_target_is_missing(regime_model):
    X, y = regimes(300)
    model = regime_model.model_
    model = replace(model, columns=replace(model.columns, na_values=(-200.0,)))
    assert explore(model, X, y.mask(y.index < 30, -200))._source.leaf_errors().max() < 1


def test_a_stream_is_explored_by_its_lasting_equations(regime_model):
    X, y = regimes(300, seed=1)
    online = OnlineEMLR(regime_model)
    online.learn_many(X, y + 3 * np.sin(np.arange(300) / 20))
    shown = explore(online, X)._source.predictions
    np.testing.assert_allclose(shown, online.snapshot(long_term=True).predict(X))


def test_bad_input(regime_model):
    X, y = regimes(20)
    backwards = pd.date_range("2024", periods=20)[[*range(10, 20), *range(10)]]
    for arguments, options, message in [
        ((regime_model, X, y[:3]), {}, "20 rows"),
        ((EMLRRegressor(), X), {}, "not fitted"),
        ((regime_model, X), {"coverage": 90}, "coverage"),
        ((regime_model, X), {"time": "when"}, "a date for each"),
        ((regime_model, X), {"time": backwards}, "in order"),
    ]:
        with pytest.raises(ValueError, match=message):
            explore(*arguments, **options)


def test_the_still_picture_has_the_tree_the_history_and_the_selection():
    X, y = regimes()
    X = X.rename(columns={"load": "<b>&"}).set_axis(pd.date_range("2024", periods=len(X)))
    explorer = explore(EMLRRegressor().fit(X, y), X, y)
    explorer.selected_leaf = 1
    bundle, _ = explorer._repr_mimebundle_()
    text = " ".join(ElementTree.fromstring(bundle["image/svg+xml"]).itertext())
    for part in ("<b>& <=", "2024-01-01", "Leaf 1: ", "where missing", "Selected: ", "taken at 2"):
        assert part in text


def test_degenerate_tables_have_a_picture(odd_table):
    X, y = odd_table
    model = EMLRRegressor().fit(X, y)
    for rows in (X, X[:0]):
        picture = explore(model, rows, time=True)._picture()
        assert "nan" not in picture
        assert "leaf 0" in picture
