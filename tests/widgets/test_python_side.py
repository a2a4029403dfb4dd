import itertools
import json
import queue
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from traitlets import TraitError

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.widgets import explore, history, scene, watch
from tests.plants import messy, regimes, replay


def pairs(X, y):
    return list(zip(X.to_dict("records"), y, strict=True))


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


def test_a_click_in_a_sample_selects_the_whole_leaf(regime_model, monkeypatch):
    monkeypatch.setattr(scene, "MAX_ROWS", 50)
    X, y = regimes(500)
    explorer, leaves = explore(regime_model, X, y), regime_model.apply(X)
    shown = explorer._source.shown
    explorer.set_state({"selected_rows": shown[leaves[shown] == 1].tolist(), "selected_leaf": 1})
    assert len(shown) == 50
    assert explorer.selected_rows == np.flatnonzero(leaves == 1).tolist()


def test_bad_input(regime_model):
    X, y = regimes(20)
    for arguments, message in [
        ((regime_model, X, y[:3]), "20 rows"),
        ((EMLRRegressor(), X), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            explore(*arguments)
    with pytest.raises(TypeError, match="OnlineEMLR"):
        watch(regime_model, [])


def test_static_viewers_get_a_picture():
    X, y = regimes()
    model = EMLRRegressor().fit(X.rename(columns={"load": "<b>&"}), y)
    X = X.rename(columns={"load": "<b>&"})
    watcher = watch(OnlineEMLR(model), pairs(X, y)[:50], rows_per_second=None)
    watcher.wait()
    for widget, text in [(explore(OnlineEMLR(model), X), "<b>& <="), (watcher, "50 rows")]:
        bundle, _ = widget._repr_mimebundle_()
        assert text in "".join(ElementTree.fromstring(bundle["image/svg+xml"]).itertext())
        assert "0x" not in bundle["text/plain"]


def test_watch_scores_before_learning_in_bounded_history(messy_model):
    X, y = messy(3000, seed=1)
    y[1500:] += 5
    y[7] = np.nan
    watcher = watch(OnlineEMLR(messy_model), pairs(X, y), rows_per_second=None)
    watcher.wait()
    view = json.loads(json.dumps(watcher._view, allow_nan=False))
    expected = (
        (y - messy_model.predict(X)).abs().mean(),
        np.nanmean(replay(OnlineEMLR(messy_model), X, y)),
    )
    assert view["overall"] == pytest.approx(expected, rel=1e-4)
    assert (view["rows"], view["ends"][-1], watcher.finished) == (3000, 3000, True)
    assert len(view["frozen"]) <= history.PERIODS
    assert 1500 < view["ends"][view["flags"].index(1) + 1] < 1800


def test_watch_steps_and_pauses(regime_model):
    online = OnlineEMLR(regime_model)
    watcher = watch(online, itertools.cycle(pairs(*regimes(100))), playing=False)
    watcher.step(3)
    watcher.wait()
    assert online.health().rows_seen == 3
    watcher.play()
    while watcher.rows_seen < 10:
        time.sleep(0.01)
    watcher.pause()
    seen = online.health().rows_seen
    time.sleep(0.1)
    assert online.health().rows_seen == seen == watcher.rows_seen
    watcher.close()


def test_a_waiting_stream_blocks_nothing_and_loses_no_row(regime_model):
    source = queue.Queue()
    watcher = watch(OnlineEMLR(regime_model), iter(source.get, None))
    watcher.pause()
    for item in (*pairs(*regimes(2)), None):
        source.put(item)
    time.sleep(0.1)
    assert watcher.rows_seen == 0
    watcher.play()
    watcher.wait()
    assert watcher.rows_seen == 2


def test_watch_shows_an_error(regime_model):
    watcher = watch(OnlineEMLR(regime_model), [*pairs(*regimes(5)), ({"air": "wet"}, 1)])
    with pytest.raises(ValueError, match="wet"):
        watcher.wait()
    assert "'air' must hold numbers" in watcher._view["error"]
    assert (watcher.rows_seen, watcher.playing) == (5, False)


def test_watch_through_a_warm_up():
    watcher = watch(OnlineEMLR(warm_up=300), pairs(*regimes(500)), rows_per_second=None)
    watcher.wait()
    assert (watcher._view["ends"][0], watcher._view["ends"][-1]) == (300, 500)
    assert watcher._view["nLeaves"] == watcher.online.n_leaves > 1
