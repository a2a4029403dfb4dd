import numpy as np
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import regimes


def reports(model, X, y):
    online = OnlineEMLR(model)
    for start in range(0, len(y), 200):
        online.learn_many(X[start : start + 200], y[start : start + 200])
        yield online.health()


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_steady_stream_stays_quiet(regime_model, seed):
    for health in reports(regime_model, *regimes(20_000, seed)):
        assert not health.drift_detected
        assert not health.refit_due
    assert health.traffic_shift < 0.05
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
