"""Fitted on the past, and used on the future."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit

from emlr_kit import EMLRRegressor, load
from tests.plants import covered, regimes, rmse, slow_line, wandering
from tests.seeds import seeds


def validation(X, y, **params):
    return EMLRRegressor(**params).fit(X, y).model_.validation


def test_slow_noise_is_not_memorised():
    leaves, ratios, coverages = [], [], []
    for seed in range(12):
        X, y = slow_line(seed=seed)
        model, line = (
            each.fit(X[:2000], y[:2000]) for each in (EMLRRegressor(), LinearRegression())
        )
        ours, best = (rmse(each.predict(X[2000:]), y[2000:]) for each in (model, line))
        leaves.append(model.n_leaves_)
        ratios.append(ours / best)
        coverages.append(covered(model.predict_interval(X[2000:]), y[2000:]))
    assert "time order" in model.summary()
    assert np.median(leaves) == 1
    assert np.mean(ratios) < 1.02
    assert max(ratios) < 1.1
    assert min(coverages) >= 0.83


@seeds(4)
def test_true_regimes_are_still_found_in_a_history(seed):
    rng = np.random.default_rng(seed)
    X = wandering(rng, (6000, 3), 0.95)
    y = np.where(X[:, 0] < 0, 4 * X[:, 1], 3 - 2 * X[:, 2]) + 0.3 * wandering(rng, 6000, 0.9)
    model = EMLRRegressor().fit(X[:4000], y[:4000])
    assert model.model_.validation == "ordered"
    assert model.n_leaves_ <= 4
    assert np.abs(model.predict(X[4000:]) - y[4000:]).mean() < 0.3


def test_dates_cost_a_finely_curved_plant_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(24_000, 2)), pd.date_range("2024", periods=24_000, freq="h"))
    y = np.sin(12 * X[0]) * np.cos(12 * X[1]) + 0.05 * rng.normal(size=len(X))
    dated, shuffled = (
        rmse(EMLRRegressor(cv=cv).fit(X[:20_000], y[:20_000]).predict(X[20_000:]), y[20_000:])
        for cv in ("auto", "shuffled")
    )
    assert dated < 1.05 * shuffled


@seeds(4)
def test_what_counts_as_time_order(seed):
    X, y = slow_line(1000, seed)
    steady, noisy = regimes(1000, seed)
    drift = 2 * wandering(np.random.default_rng(seed), 1000, 0.99)
    for history in (
        (X, y),
        (X[::-1], y[::-1]),
        (X.assign(hours=np.arange(1000) / 6), y),
        (X.assign(a=X.a.mask(X.index % 7 == 0)), y.mask(y.index == 5, 9999)),
        (steady, noisy + drift),
        (steady.assign(row=np.arange(1000)), noisy + drift),
    ):
        assert validation(*history) == "ordered"

    mixed = np.random.default_rng(seed).permutation(1000)
    X, y = X.iloc[mixed], y.iloc[mixed]
    for order in (np.arange(1000), np.argsort(y), np.argsort(X.a), np.arange(1000).repeat(3)):
        assert validation(X.iloc[order], y.iloc[order]) == "shuffled"


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_curve_on_a_grid_is_no_history(noise):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 900)
    assert validation(x[:, None], np.sin(x) + noise * rng.normal(size=900)) == "shuffled"
    x = np.sort(rng.uniform(0, 10, 900))
    assert validation(x[:, None], np.sin(x) + noise * rng.normal(size=900)) == "shuffled"
    x = np.linspace(0, 10, 900)
    grid = np.stack(np.meshgrid(x[::30], x[::30]), axis=-1).reshape(-1, 2)
    assert validation(grid, grid.prod(axis=1) + noise * rng.normal(size=900)) == "shuffled"


@seeds(3)
def test_a_history_whose_errors_forget_quickly_is_no_experiment(seed):
    rng = np.random.default_rng(seed)
    X = wandering(rng, (1500, 2), 0.97)
    assert validation(X, 5 * np.abs(X[:, 0]) + wandering(rng, 1500, 0.3)) == "ordered"


def test_sorted_dates_settle_it():
    X, y = regimes(300)
    dates = pd.date_range("2024-03-30", periods=300, freq="h", tz="Europe/Oslo")
    for table in (
        X.set_axis(dates),
        X.set_axis(dates.tz_localize(None).to_period("h")),
        X.assign(time=dates),
        X.assign(time=dates[::-1]),
        X.assign(day=dates.date),
        X.assign(
            time=pd.date_range("2024-10-26", periods=300, freq="10min", tz="CET").tz_localize(None)
        ),
    ):
        assert validation(table, y) == "ordered"
    assert (
        validation(X.assign(time=dates.to_series().sample(frac=1, random_state=0).array), y)
        == "shuffled"
    )
    assert validation(X.assign(time=dates), y, cv="shuffled") == "shuffled"
    assert validation(X, y, cv="ordered") == "ordered"


@pytest.mark.parametrize("cv", [TimeSeriesSplit(4, gap=50), KFold(5), 5, "list"], ids=str)
def test_the_users_splits_are_used(cv, tmp_path):
    X, y = slow_line(2000)
    model = EMLRRegressor(cv=list(KFold(4).split(X)) if cv == "list" else cv).fit(X, y)
    assert "rows that cv held out" in model.summary()
    assert (
        model.n_leaves_
        < 10
        < EMLRRegressor(cv=KFold(5, shuffle=True, random_state=0)).fit(X, y).n_leaves_
    )
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").summary() == model.summary()


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ("blocks", "cv must be"),
        (0.2, "cv must be"),
        ([([0, 1], [500])], "positions among the 40 rows"),
        ([([0, 1], [1, 2])], "tests on rows that it trains on"),
        ([], "no split"),
    ],
)
def test_bad_splits(cv, message):
    with pytest.raises(ValueError, match=message):
        EMLRRegressor(cv=cv).fit(*regimes(40))
