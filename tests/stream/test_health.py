import re

import numpy as np
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import messy, regimes, replay
from tests.seeds import seeds
from tests.stream.plants import running


def reports(model, X, y):
    online = OnlineEMLR(model)
    for start in range(0, len(y), 200):
        online.learn_many(X[start : start + 200], y[start : start + 200])
        yield online.health()


@seeds(3)
def test_a_steady_stream_stays_quiet(regime_model, seed):
    seen = list(reports(regime_model, *regimes(20_000, seed)))
    for health in seen:
        assert not health.drift_detected
        assert not health.refit_due
    assert np.mean([each.traffic_shift for each in seen]) < 0.05
    assert all(leaf.recent_error == pytest.approx(0.4, rel=0.4) for leaf in health.leaves)
    assert str(health).startswith("Steady")


@pytest.mark.parametrize("boundary", [0.25, 0.42, 0.55])
def test_a_moved_boundary_calls_for_a_refit_which_mends_it(regime_model, boundary):
    X, y = regimes(4000, seed=1, boundary=boundary)
    seen = list(reports(regime_model, X[:2000], y[:2000]))
    assert seen[-1].refit_due
    assert str(seen[-1]).startswith("Refit due")
    refitted = EMLRRegressor().fit(X[:2000], y[:2000])
    assert not any(health.refit_due for health in reports(refitted, X[2000:], y[2000:]))


def test_drift_that_the_leaves_follow_is_no_reason_to_refit(regime_model):
    X, y = regimes(4000, seed=1)
    y[1000:] += 3.0
    seen = list(reports(regime_model, X, y))
    assert not any(health.refit_due for health in seen)
    assert 1000 < seen[-1].drift_rows[0] < 1200
    assert [leaf.drift for leaf in seen[-1].leaves] == pytest.approx(
        [3] * regime_model.n_leaves_, abs=0.2
    )


def test_traffic(regime_model):
    X, y = regimes(4000, seed=1)
    X, y = X[X.load < 0.3], y[X.load < 0.3]
    health = list(reports(regime_model, X, y))[-1]
    counts = np.bincount(regime_model.apply(X), minlength=regime_model.n_leaves_)
    assert [leaf.rows_seen for leaf in health.leaves] == counts.tolist()
    assert health.traffic_shift == pytest.approx(0.65, abs=0.03)
    assert not health.refit_due


@seeds(2)
def test_no_verdict_without_evidence(running_model, seed):
    X, y = running(1500, seed)
    online = OnlineEMLR(running_model)
    assert str(online.health()).startswith("Too few labels to tell")
    online.replay(X[:300], y[:300].where(y.index[:300] < 10))
    assert online.health().verdict == "too few labels"
    online.replay(X[300:600], y[300:600])
    assert online.health().verdict == "steady"
    online.replay(X[600:], y[600:] * np.nan)
    assert str(online.health()).startswith("Too few labels to tell: none in the last 900 rows")
    online.learn_many(X[:10] + 0.001, np.full(10, 9999.0))
    assert online.health().verdict == "faulty labels"


@seeds(2)
@pytest.mark.parametrize("before", [0, 2000])
def test_forty_bad_labels_are_warned_of(running_model, before, seed):
    online, (X, y) = OnlineEMLR(running_model), running(before + 40, seed)
    y[before:] += 15 * 0.5 * np.random.default_rng(seed).normal(size=40)
    online.replay(X, y)
    assert str(online.health()).startswith("Warning: recent errors")


@seeds(2)
def test_one_label_in_thirty_rows(regime_model, seed):
    def verdicts(X, y):
        online, rare = OnlineEMLR(regime_model), y.where(y.index % 30 == 0)
        for at in np.split(X.index, len(X) // 300):
            online.replay(X.loc[at], rare[at], delay=24)
            yield online.health().verdict

    X, y = regimes(9000, seed)
    assert set(list(verdicts(X, y))[3:]) == {"steady"}
    assert list(verdicts(X, y + y.index / 3000))[-1] == "drifting"
    assert "refit due" in verdicts(*regimes(6000, seed, boundary=0.55))


@pytest.mark.parametrize("way", ["rows", "tables", "no labels"])
def test_a_new_category_is_named(messy_model, way):
    X, y = messy(1000, seed=1)
    X.loc[np.random.default_rng(0).random(1000) < 0.3, "fuel"] = "hydrogen"
    X.loc[5, "fuel"] = "gsa"
    online = OnlineEMLR(messy_model)
    if way == "rows":
        replay(online, X, y)
    else:
        online.replay(X, y if way == "tables" else y * np.nan)
    health = online.health()
    assert health.new_categories == {("fuel", "hydrogen"): pytest.approx(0.3, abs=0.05)}
    assert health.refit_due
    assert str(health).startswith("Refit due: training did not have fuel = 'hydrogen'")
    online.learn_many(*messy(5000, seed=2))
    assert online.health().new_categories == {}


def test_the_notebook_view(messy_model):
    X, y = messy(300, seed=1)
    online = OnlineEMLR(messy_model)
    online.learn_many(X.assign(fuel="<script>"), y)
    page = online._repr_html_()
    assert "Refit due" in page
    assert "power = " in page
    assert "<script>" not in page
    assert not re.search("color|background", page)  # so that either theme's own apply
    assert "Warming up" in OnlineEMLR()._repr_html_()
