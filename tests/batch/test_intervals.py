import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from tests.plants import covered, messy, plant
from tests.seeds import seeds


@seeds(4)
def test_skewed_noise_is_missed_equally_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(13_000, 2))
    y = X @ [2, -1] + rng.exponential(size=len(X))
    low, high = EMLRRegressor().fit(X[:3000], y[:3000]).predict_interval(X[3000:]).T
    assert [np.mean(y[3000:] < low), np.mean(y[3000:] > high)] == pytest.approx(
        [0.05] * 2, abs=0.02
    )


@pytest.mark.parametrize(("rows", "coverage"), [(15, 0.99), (15, 0.9), (8, 0.9), (60, 0.99)])
def test_few_rows_hold_their_level(rows, coverage):
    rng, shares = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.normal(size=(500, 2))
        y = X @ [2, -1] + rng.normal(size=500)
        bounds = EMLRRegressor().fit(X[:rows], y[:rows]).predict_interval(X[rows:], coverage)
        shares.append(covered(bounds, y[rows:]))
    assert coverage - (1 - coverage) / 5 <= np.mean(shares) <= coverage + 1 / rows


@seeds(4)
@pytest.mark.parametrize("noise", [0, 1])
def test_a_trend_past_the_guard_is_inside_the_interval(noise, seed):
    t = np.arange(120.0)[:, None]
    y = 100 + 2 * t[:, 0] + noise * np.random.default_rng(seed).normal(size=120)
    model = EMLRRegressor().fit(t, y)
    assert covered(model.predict_interval([[240], [-500]]), [580, -900]) == 1
    assert model.status([[240], [130]]).tolist() == ["out of range", "ok"]


@seeds(4)
@pytest.mark.parametrize("column", ["load", "air", "feed"])
def test_a_missing_or_wild_input_widens_the_interval(column, seed):
    model, (new, actual) = EMLRRegressor().fit(*plant(seed=seed)), plant(seed=9)
    assert 0.87 <= covered(model.predict_interval(new), actual) <= 0.93
    for value, status in [
        (np.nan, "missing input"),
        (9999, "out of range"),
        (-np.inf, "out of range"),
    ]:
        faulty = new.assign(**{column: value})
        bounds = model.predict_interval(faulty)
        assert np.isfinite(bounds).all()
        assert covered(bounds, actual) >= 0.87
        assert set(model.status(faulty)) == {status}
    assert np.diff(model.predict_interval(new.assign(**{column: np.nan}))).max() < 2 * np.ptp(
        actual
    )


@seeds(4)
def test_values_that_were_missing_in_training_too(seed):
    (X, y), (new, actual) = plant(seed=seed), plant(6000, seed=9)
    model = EMLRRegressor().fit(X.assign(air=X.air.mask(X.index % 4 == 0)), y)
    assert covered(model.predict_interval(new), actual) == pytest.approx(0.9, abs=0.045)
    assert 0.85 <= covered(model.predict_interval(new.assign(air=np.nan)), actual) <= 0.98


def test_status_names_the_gravest_fault(messy_model):
    X = pd.concat([messy(1)[0].assign(temp=20.0, fuel="gas")] * 6, ignore_index=True)
    X.loc[[1, 4, 5], "temp"] = np.nan
    X.loc[[2, 3, 4, 5], "fuel"] = None, "peat", "peat", "peat"
    X.loc[5, "pressure"] = 0
    assert messy_model.status(X).tolist() == [
        *("ok", "missing input", "missing input"),
        *("unseen category", "unseen category", "out of range"),
    ]
    assert messy_model.status(X[:0]).shape == (0,)
    widths = np.diff(messy_model.predict_interval(X))[:, 0]
    assert widths[3] > 2 * widths[0]
