"""Histories as plants record them: wild targets, codes and bounds."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, load
from tests.plants import messy, plant, regimes, rmse, slow_line
from tests.seeds import seeds


def spoilt(kind, X, y, rng):
    """The table with a fault, and the positions of the rows that have it."""
    if kind == "totals":
        X.loc[len(y)], y.loc[len(y)] = X.sum().round(2), y.sum().round(2)
        return X, y, np.array([len(y) - 1])
    count = {"one": 1, "garbage": 30, "zero": 30}.get(kind, len(y) * 15 // 100)
    rows = np.arange(700, 700 + count) if kind == "run" else rng.choice(len(y), count, False)
    y[rows] = {
        "one": 9999,
        "garbage": rng.uniform(500, 9999, count),
        "two codes": rng.choice([-999, 3.4e38], count),
        "zero": 0,
    }.get(kind, -200)
    if kind == "whole rows":
        X.loc[rows] = -200.0
    return X, y, np.sort(rows)


@seeds(4)
@pytest.mark.parametrize(
    "kind", ["one", "code", "run", "zero", "two codes", "garbage", "whole rows", "totals"]
)
def test_wild_targets_give_the_clean_fit_and_are_named(kind, seed):
    X, y, rows = spoilt(kind, *plant(1500, seed), np.random.default_rng(seed))
    model, clean = EMLRRegressor().fit(X, y), EMLRRegressor().fit(X.drop(rows), y.drop(rows))
    new = plant(500, seed=9)[0]
    assert model.outliers_.tolist() == rows.tolist()
    np.testing.assert_allclose(model.predict_interval(new), clean.predict_interval(new))
    assert f"Set aside: {len(rows)} row" in model.summary()
    assert f" {rows[0]}" in model.summary().split("Set aside:")[1].splitlines()[0]


@seeds(4)
def test_a_run_of_codes_is_no_regime_of_slow_inputs(seed):
    X, y = slow_line(3000, seed)
    y[1000:1200] = -200
    assert EMLRRegressor().fit(X, y).outliers_.tolist() == list(range(1000, 1200))


@seeds(4)
@pytest.mark.parametrize("regime", ["hot", "corner", "category", "off"])
def test_a_rare_regime_that_the_inputs_identify_is_kept(regime, seed):
    def with_regime(X, y):
        X["mode"] = np.where(X.index % 100 == 3, "start", "run")
        rare = {"corner": X.air + X.feed > 1.8, "category": X["mode"] == "start"}.get(
            regime, X.air > 0.98
        )
        return X, y.mask(rare, 0 if regime == "off" else y + 500), rare

    X, y, _ = with_regime(*plant(seed=seed))
    y[7] = 9999
    model = EMLRRegressor().fit(X, y)
    new, actual, rare = with_regime(*plant(seed=9))
    assert model.outliers_.tolist() == [7]
    assert np.median(np.abs(model.predict(new) - actual)[rare]) < (
        250 if regime == "corner" else 50
    )


@seeds(4)
@pytest.mark.parametrize("off", [False, True])
def test_a_regime_that_no_short_rule_describes_is_kept(off, seed):
    X, y = plant(4000, seed)
    board = (X.air // 0.34 + X.feed // 0.34) % 2 == 1
    assert not len(EMLRRegressor().fit(X, y.mask(board, 0 if off else y + 900)).outliers_)


@seeds(4)
def test_a_stray_value_just_past_a_sharp_edge(seed):
    X, y = plant(seed=seed)
    assert EMLRRegressor().fit(X, y.mask(y.index == 5, 99)).outliers_.tolist() == [5]


@seeds(4)
def test_a_long_tail_is_no_fault(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, (2000, 1))
    x[0] = 20 * x.max()
    assert not len(EMLRRegressor().fit(x, x[:, 0] ** 1.5 + rng.normal(size=2000)).outliers_)
    assert not len(EMLRRegressor().fit(x, rng.poisson(rng.gamma(1, 5, 2000))).outliers_)


def test_the_published_method_takes_every_row_as_it_is():
    X, y = plant(400)
    y = y.clip(lower=y.median()).mask(y.index == 5, 9999)
    for model in (EMLRRegressor.classic(1000), EMLRRegressor(robust=False, target_bounds=None)):
        assert not len(model.fit(X, y).outliers_)
        assert model.model_.target_bounds == (-np.inf, np.inf)
        assert model.predict(X).mean() > 60


@pytest.mark.parametrize("dtype", [np.float64, np.float32, object])
def test_codes_mean_missing_wherever_the_model_meets_them(dtype, tmp_path):
    X, y = messy(600)
    X["temp"] = X.temp.astype(np.float32).astype(float)
    coded = X.fillna({"temp": -999.9, "fuel": "Bad"}).astype({"temp": dtype})
    if dtype is object:
        coded.loc[X.temp.isna() & (X.index % 2 == 0), "temp"] = "Bad"
    model = EMLRRegressor(na_values=[-999.9, "Bad"]).fit(coded, y.mask(y.index == 9, -999.9))
    clean = EMLRRegressor().fit(X, y, y.index != 9)
    model.save(tmp_path / "m")
    for each in (model, load(tmp_path / "m")):
        assert np.array_equal(each.predict_interval(coded), clean.predict_interval(X))
        assert np.array_equal(each.status(coded), clean.status(X))
        assert each.outliers_.tolist() == [9]
    for row in np.flatnonzero(X.isna().any(axis=1))[:10]:
        assert model.explain(coded.iloc[row]) == clean.explain(X.iloc[row])
    assert "These values mean missing: -999.9, 'Bad'." in model.summary()


def solar(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"hour": rng.uniform(0, 24, n), "cloud": rng.uniform(0, 1, n)})
    sun = np.maximum(np.sin((X.hour - 6) * np.pi / 12), 0)
    return X, np.maximum(100 * sun * (1 - 0.7 * X.cloud + 0.05 * rng.normal(size=n)), 0)


@seeds(4)
def test_a_bound_is_inferred_where_the_target_piles_up(seed):
    model, (new, actual) = EMLRRegressor().fit(*solar(3000, seed)), solar(3000, 9)
    assert model.model_.target_bounds == (0, np.inf)
    assert model.predict(new).min() == model.predict_interval(new).min() == 0
    assert rmse(model.predict(new), actual) < 3.5
    X, y = plant(seed=seed)
    assert EMLRRegressor().fit(X, y.clip(upper=52)).model_.target_bounds == (-np.inf, 52)
    for free in (y, y - y.min(), y.round(), (y > 45) + 1.0):
        assert EMLRRegressor().fit(X, free).model_.target_bounds == (-np.inf, np.inf)


@pytest.mark.parametrize("guard", [True, False])
def test_given_bounds_hold_predictions_and_intervals(guard):
    X, y = plant()
    model = EMLRRegressor(target_bounds=(40, None), guard=guard).fit(X, y)
    assert model.predict(X).min() == model.predict_interval(X).min() == 40
    assert model.predict(X).max() > 55
    held = model.explain(X.loc[y.idxmin()])
    assert (sum(held.terms.values()), held.out_of_range) == (pytest.approx(40), [])
    assert set(model.status(X)) == {"ok"}


@pytest.mark.parametrize(
    "params",
    [
        {"target_bounds": (5, 1)},
        {"target_bounds": 0},
        {"target_bounds": ("a", None)},
        {"na_values": {"air": [[-200]]}},
        {"robust": "yes"},
    ],
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        EMLRRegressor(**params).fit(*plant(40))


@seeds(3)
def test_the_events_of_a_target_that_is_mostly_zero_are_no_outliers(seed):
    rng = np.random.default_rng(seed)
    y = (0.05 + rng.exponential(5, 2000)) * (rng.random(2000) < 0.1)
    y[0] = 1e-4  # so that the gap above it is many times the range below
    assert len(EMLRRegressor().fit(rng.random((2000, 2)), y).outliers_) == 0


@seeds(3)
def test_subtotals_are_set_aside(seed):
    X, y = regimes(2000, seed)
    for at in (subtotals := range(199, 2000, 200)):
        X.loc[at], y[at] = X[at - 199 : at].sum(), y[at - 199 : at].sum()
    assert EMLRRegressor().fit(X, y).outliers_.tolist() == list(subtotals)


@seeds(4)
def test_nights_at_zero_do_not_make_the_days_look_quiet(seed):
    rng = np.random.default_rng(seed)
    sun = np.maximum(np.sin(np.arange(6000) / 8), 0)[:, None]
    power = sun[:, 0] * (1 + 0.05 * rng.normal(size=len(sun)))
    model, day = EMLRRegressor().fit(sun[:3000], power[:3000]), sun[:, 0] > 0.3
    low, high = model.predict_interval(sun[day]).T
    assert np.mean((low <= power[day]) & (power[day] <= high)) > 0.85
