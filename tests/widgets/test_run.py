"""The live view, as Python sees it."""

import itertools
import json
import queue
import threading
import time

import numpy as np
import pytest
from traitlets import TraitError

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.widgets import watch
from emlr_kit.widgets.live import history
from tests.plants import lagging, messy, regimes, replay


def pairs(X, y):
    return list(zip(X.to_dict("records"), y, strict=True))


def run_through(online, stream):
    watcher = watch(online, stream, rows_per_second=None)
    watcher.wait()
    return watcher


def test_rows_are_scored_before_learning_in_a_bounded_history(messy_model):
    X, y = messy(3000, seed=1)
    y[1500:] += 2
    y[7] = np.nan
    watcher = run_through(OnlineEMLR(messy_model, robust=False), pairs(X, y))
    view = json.loads(json.dumps(watcher._view, allow_nan=False))
    frozen = (y - messy_model.predict(X)).abs().mean()
    updated = np.nanmean(replay(OnlineEMLR(messy_model, robust=False), X, y))
    assert view["overall"] == pytest.approx((frozen, updated), rel=1e-4)
    assert (view["rows"], view["ends"][-1], watcher.finished) == (3000, 3000, True)
    assert str(watcher.online.health().alarm) in view["verdict"]
    assert len(view["frozen"]) <= history.PERIODS
    assert 1500 < view["ends"][view["flags"].index(history.DRIFT_NOTICED) + 1] < 1900


def test_frozen_is_the_batch_model_whatever_has_been_learned(regime_model):
    X, y = regimes(1000, seed=1)
    online = OnlineEMLR(regime_model)
    online.learn_many(X[:700], y[:700] + 4)
    view = run_through(online, pairs(X[700:], y[700:] + 4))._view
    frozen = (y + 4 - regime_model.predict(X))[700:].abs().mean()
    assert view["overall"][0] == pytest.approx(frozen, rel=1e-4)
    assert view["overall"][1] < 1
    assert "already learned 700 rows" in view["notes"][0]


def test_the_frozen_model_sees_the_lagged_terms_that_the_stream_sees():
    X, y = lagging(1200)
    model = EMLRRegressor(lags={"flow": (7, 12)}).fit(X[:900], y[:900])
    view = run_through(OnlineEMLR(model), pairs(X[900:], y[900:]))._view
    assert view["overall"][0] == pytest.approx((y - model.predict(X))[900:].abs().mean(), rel=1e-4)
    assert "lag(flow, delay=7, time_constant=12)" in view["columns"]


def test_the_slopes_are_the_lasting_ones_for_any_column(regime_model):
    X, y = regimes(600, seed=1)
    watcher = run_through(OnlineEMLR(regime_model), pairs(X, y + 2 * X.feed))
    watcher.selected_leaf, watcher.selected_column = 2, "feed"
    (slope,) = watcher._view["slopes"]
    models = regime_model, watcher.online.snapshot(long_term=True)
    expected = [each.leaves()[2].coefficients["feed"] for each in models]
    assert [slope["batch"], slope["values"][-1]] == pytest.approx(expected, rel=1e-4)
    assert watcher._view["rule"] == ["load > 0.70001"]
    with pytest.raises(TraitError, match="'feed'"):
        watcher.selected_column = "fed"


def test_the_charted_leaf_does_not_follow_the_traffic(regime_model):
    X, y = regimes(600, seed=1)
    watcher = watch(OnlineEMLR(regime_model), [], playing=False)
    leaf = watcher._view["leaf"]
    watcher.close()
    elsewhere = regime_model.apply(X) != leaf
    watcher = run_through(OnlineEMLR(regime_model), pairs(X[elsewhere], y[elsewhere]))
    assert watcher._view["leaf"] == leaf


def test_steps_and_pauses(regime_model):
    online = OnlineEMLR(regime_model)
    watcher = watch(online, itertools.cycle(pairs(*regimes(100))), playing=False)
    watcher.step(3)
    watcher.wait()
    assert online.health().rows_seen == watcher._view["rows"] == 3
    watcher.playing = True
    while watcher.rows_seen < 10:
        time.sleep(0.01)
    watcher.pause()
    seen = online.health().rows_seen
    watcher.step(2)
    watcher.wait()
    assert online.health().rows_seen == seen + 2 == watcher.rows_seen
    watcher.close()


def waiting_stream():
    """A stream that waits for a queue, and an event that is set once it is asked for a row."""
    source, asked = queue.Queue(), threading.Event()
    return iter(lambda: asked.set() or source.get(), None), source, asked


def test_a_waiting_stream_blocks_nothing_and_loses_no_row(regime_model):
    stream, source, asked = waiting_stream()
    watcher = watch(OnlineEMLR(regime_model), stream)
    asked.wait()
    watcher.pause()
    for item in (*pairs(*regimes(2)), None):
        source.put(item)
    while source.qsize() == 3:
        time.sleep(0.01)
    assert watcher.rows_seen == 0
    watcher.play()
    watcher.wait()
    assert watcher.rows_seen == 2


def test_a_model_has_one_run(regime_model):
    online, rows = OnlineEMLR(regime_model), pairs(*regimes(50))
    first = watch(online, itertools.cycle(rows))
    while first.rows_seen < 5:
        time.sleep(0.01)
    with pytest.warns(UserWarning, match="already learned"):
        run_through(online, rows)
    first.play()
    assert (first.finished, first.playing, first._view["state"]) == (True, False, "stopped")
    assert online.health().rows_seen == first.rows_seen + 50


def test_a_new_run_takes_over_the_row_that_the_old_one_awaited(regime_model):
    stream, source, asked = waiting_stream()
    first = watch(OnlineEMLR(regime_model), stream)
    asked.wait()
    second = watch(OnlineEMLR(regime_model), stream, rows_per_second=None)
    for item in (*pairs(*regimes(20)), None):
        source.put(item)
    second.wait()
    assert (first.rows_seen, second.rows_seen) == (0, 20)


@pytest.mark.parametrize("is_same_model", [True, False])
def test_the_note_on_a_partly_used_iterator_is_true(regime_model, is_same_model, recwarn):
    online, stream = OnlineEMLR(regime_model), iter(pairs(*regimes(50)))
    first = watch(online, stream, playing=False)
    first.step(20)
    first.wait()
    second = run_through(online if is_same_model else OnlineEMLR(regime_model), stream)
    notes = " ".join(second._view["notes"])
    assert "took the first 20 rows" in notes
    assert ("has not seen" in notes) != is_same_model
    assert "again" not in notes
    assert UserWarning not in {each.category for each in recwarn}
    assert (second.rows_seen, second._view["ends"][0], second._view["ends"][-1]) == (30, 20, 50)


def test_skipping_a_row_does_not_start_a_run_that_was_stepping(regime_model):
    watcher = watch(OnlineEMLR(regime_model), [None, *pairs(*regimes(9))], playing=False)
    watcher.step()
    with pytest.raises(TypeError):
        watcher.wait()
    watcher.skip()
    watcher.wait()
    assert (watcher.playing, watcher.rows_seen, watcher.error) == (False, 0, None)
    watcher.close()


def test_bad_rows_are_named_and_can_be_skipped(regime_model):
    good = pairs(*regimes(3))
    stream = [*good, ({"air": "wet"}, 1), *good, None, *good, {"a": 1, "b": 2}, ("air", 1), *good]
    watcher = watch(online := OnlineEMLR(regime_model), stream, rows_per_second=None)
    with pytest.raises(ValueError, match=r"(?s)wet.*row 3 of the stream"):
        watcher.wait()
    watcher.play()
    assert (watcher.rows_seen, watcher.playing, watcher.finished) == (3, False, False)
    watcher.skip()
    with pytest.raises(TypeError, match=r"(?s)got None.*row 7 of the stream"):
        watcher.wait()
    watcher.skip(always=True)
    watcher.wait()
    assert (online.health().rows_seen, watcher._view["rows"], watcher.finished) == (12, 16, True)
    assert watcher._view["unused"][-1]["total"] == 4


def test_a_source_that_fails_ends_the_run(regime_model):
    rows = map(json.loads, ['{"air": 1}', '{"air": 0}', "{", '{"air": 1}'])
    watcher = watch(OnlineEMLR(regime_model), zip(rows, range(4), strict=True))
    with pytest.raises(json.JSONDecodeError, match="failed at row 2"):
        watcher.wait()
    watcher.skip()  # would pair each later row with the label before its own
    assert (watcher.finished, watcher.rows_seen, watcher._view["state"]) == (True, 2, "failed")


def test_it_says_what_to_pass(regime_model):
    X, y = regimes(5)
    for stream in (X, X.to_numpy(), y, None):
        with pytest.raises(TypeError, match=r"zip\(X.to_dict"):
            watch(OnlineEMLR(regime_model), stream)
    for stream in (X.to_dict("records"), X.iterrows(), zip(X, y, strict=False)):
        with pytest.raises(TypeError, match=r"zip\(X.to_dict"):
            run_through(OnlineEMLR(regime_model), stream)
    with pytest.raises(TypeError, match="OnlineEMLR"):
        watch(regime_model, [])


def test_through_a_warm_up():
    watcher = run_through(OnlineEMLR(warm_up=300), pairs(*regimes(500)))
    assert (watcher._view["ends"][0], watcher._view["ends"][-1]) == (0, 500)
    assert watcher._view["frozen"].index(next(filter(None, watcher._view["frozen"]))) == 30
    assert watcher._view["nLeaves"] == watcher.online.n_leaves > 1
