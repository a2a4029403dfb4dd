"""The rows that are held out suit the table, and a refit gives much the same equations."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import toeplitz
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_val_score

from emlr_kit import EMLRRegressor
from emlr_kit.batch.rows.order import correlation_time
from emlr_kit.batch.selection.regimes import autocovariances, innovation_variance
from tests.plants import covered, lagging, regimes, rmse, wandering
from tests.seeds import seeds

DATES = {
    "none": None,
    "restarting": np.tile(pd.date_range("2024", periods=300, freq="h"), 10),
    "running on": pd.date_range("2024", periods=3000, freq="h"),
}


def own_error(X, y, **params):
    return np.abs(EMLRRegressor(**params).fit(X, y).predict(X) - y).mean()


@seeds(2)
@pytest.mark.parametrize("dates", DATES)
@pytest.mark.parametrize("memory", [0, 0.9])
def test_units_end_to_end(memory, dates, seed):
    rng, unit = np.random.default_rng(seed), np.repeat(np.arange(10), 300)
    X = pd.DataFrame({"unit": [f"u{each}" for each in unit], "a": wandering(rng, 3000, 0.95)})
    y = rng.normal(0, 10, 10)[unit] + 3 * X.a + wandering(rng, 3000, memory)
    X = X if DATES[dates] is None else X.assign(time=DATES[dates])
    assert own_error(X, y) < (1.0 if memory else 0.87)


@seeds(2)
@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("jitter", [0, 1])
def test_a_load_test_that_visits_each_regime_once(jitter, dated, seed):
    rng = np.random.default_rng(seed)
    load = np.repeat(np.arange(10.0, 101, 10), 200) + jitter * rng.normal(size=2000)
    X = pd.DataFrame({"load": load, "ambient": wandering(rng, 2000, 0.99)})
    y = np.interp(load, [0, 40, 80, 110], [0, 20, 120, 60]) + rng.normal(size=2000)
    X = X.set_axis(pd.date_range("2024", periods=2000, freq="min")) if dated else X
    assert own_error(X, y) < 0.87


@seeds(3)
def test_an_experiment_in_the_order_it_was_run(seed):
    """Each run sweeps one factor, at settings of the others that are not on a grid."""
    rng = np.random.default_rng(seed)
    settings = np.repeat(rng.uniform(size=(100, 3)), 15, axis=0)
    X = np.column_stack([settings, np.tile(np.linspace(0, 1, 15), 100)])
    y = 20 * np.sin(5 * X[:, 3] * X[:, 0]) + 20 * abs(X[:, 1] - 0.5) * X[:, 2]
    y, test = y + rng.normal(size=1500), rng.random(1500) < 0.2
    in_order, shuffled = (
        rmse(EMLRRegressor(cv=cv).fit(X[~test], y[~test]).predict(X[test]), y[test])
        for cv in ("auto", "shuffled")
    )
    assert in_order < 1.1 * shuffled


@seeds(1)
def test_a_refit_with_more_rows_or_another_seed_is_much_the_same(seed):
    rng, ratios = np.random.default_rng(seed), []
    for _ in range(3):
        X = wandering(rng, (9000, 4), 0.9)
        y = 3 * np.abs(X[:, 0]) + X[:, 1] * X[:, 2] + wandering(rng, 9000, 0.995)
        y += 0.5 * rng.normal(size=9000)
        sizes = 7600, 7750, 7900, 7900
        models = [EMLRRegressor(random_state=k).fit(X[:n], y[:n]) for k, n in enumerate(sizes)]
        leaves = [model.n_leaves_ for model in models]
        predicted = np.array([model.predict(X[8000:]) for model in models])
        assert min(leaves) > 1
        assert np.sqrt(predicted.var(axis=0).mean()) < 0.4 * rmse(predicted, y[8000:])
        ratios.append(max(leaves) / min(leaves))
    assert np.median(ratios) <= 1.6


@seeds(4)
@pytest.mark.parametrize("form", ["weights", "a row for each day"])
def test_twelve_bills_are_twelve_rows(form, seed):
    rng = np.random.default_rng(seed)
    temp, days = rng.uniform(0, 20, (12, 1)), np.full(12, 30)
    y = 200 - 5 * temp[:, 0] + 3 * rng.normal(size=12)
    held = np.repeat(np.arange(12), days)
    plain = EMLRRegressor(cv="shuffled").fit(temp, y)
    arguments = (temp, y, days) if form == "weights" else (temp[held], y[held])
    model = EMLRRegressor().fit(*arguments)
    assert model.n_leaves_ == 1
    assert model.predict(temp) == pytest.approx(plain.predict(temp), abs=0.1)
    assert model.leaves()[0].error > 1
    assert covered(model.predict_interval(temp), y) > 0.7


@pytest.mark.parametrize("order", ["mixed", "sorted"])
def test_a_state_that_is_seen_often_is_evidence(order):
    X = pd.DataFrame({"mode": list("abcdefghijkl") * 50})
    X = X.sort_values("mode") if order == "sorted" else X
    y = X["mode"].map(ord) % 5 * 10.0
    assert own_error(X, y) < 0.01


@seeds(3)
def test_one_long_stop_of_equal_rows(seed):
    X, y = regimes(1500, seed)
    X.iloc[600:900], y.iloc[600:900] = 0.0, -30.0
    model = EMLRRegressor().fit(X, y)
    assert model.predict(X[600:601]) == pytest.approx(-30, abs=0.2)


def test_rows_without_a_label_are_not_scored():
    X, y = lagging(3000)
    rare = y.where(y.index % 10 == 0)
    estimator = EMLRRegressor(lags={"flow": (7, 12)})
    assert np.median(cross_val_score(estimator, X, rare, cv=TimeSeriesSplit(3))) > 0.9
    model, known = estimator.fit(X, rare), rare.notna()
    errors = (model.predict(X) - rare)[known]
    assert model.score(X, rare) == pytest.approx(1 - np.mean(errors**2) / rare.var(ddof=0))
    with pytest.raises(ValueError, match="No row has both a target"):
        model.score(X, np.full(len(X), np.nan))


@seeds(2)
def test_groups_reach_the_splitter(seed):
    rng, batch = np.random.default_rng(seed), np.arange(1200) % 20
    X = np.column_stack([rng.normal(size=20)[batch], rng.normal(size=1200)])
    y = X[:, 1] + rng.normal(0, 3, 20)[batch] + 0.1 * rng.normal(size=1200)
    model = EMLRRegressor(cv=GroupKFold()).fit(X, y, groups=batch)
    listed = EMLRRegressor(cv=list(GroupKFold().split(X, y, batch))).fit(X, y)
    assert model.summary() == listed.summary()
    assert model.leaves()[0].error > 1
    with pytest.raises(ValueError, match="groups needs a splitter"):
        EMLRRegressor().fit(X, y, groups=batch)


@seeds(3)
def test_the_autoregression_is_a_regression_on_earlier_errors(seed):
    errors = wandering(np.random.default_rng(seed), 20_000, 0.8)
    covariances = autocovariances(errors, 5)
    centred = errors - errors.mean()
    assert covariances == pytest.approx(
        np.correlate(centred, centred, "full")[19_999:][:6] / 20_000
    )
    weights = np.linalg.solve(toeplitz(covariances[:-1]), covariances[1:])
    assert innovation_variance(covariances) == pytest.approx(
        covariances[0] - weights @ covariances[1:]
    )
    assert innovation_variance(covariances) == pytest.approx(1 - 0.8**2, rel=0.05)
    means = errors.reshape(20, -1).mean(axis=1)
    assert correlation_time(errors) == pytest.approx(1000 * means.var() / errors.var())


@seeds(1)
def test_with_white_noise_the_slopes_of_a_seasonal_kink_are_not_shrunk_together(seed):
    rng, slopes = np.random.default_rng(seed), []
    for _ in range(7):
        weather = 3 * wandering(rng, 8760, 0.986)
        temp = 11 - 9 * np.cos(2 * np.pi * np.arange(8760) / 8760) + weather
        y = 50 + 4 * np.maximum(15 - temp, 0) + rng.normal(0, 5, 8760)
        leaves = EMLRRegressor(continuous=[]).fit(temp[:, None], y).leaves()
        slopes.append([leaves[at].coefficients["x0"] for at in (0, -1)])
    assert np.median(slopes, axis=0) == pytest.approx([-4, 0], abs=0.12)
