"""What a plant does to an online model, with default settings unless a test says otherwise."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import messy, regimes, replay
from tests.seeds import seeds

NOISE = 0.4  # the mean absolute error of a perfect model of `regimes`
either = pytest.mark.parametrize("forgetting", ["auto", 0.99])


@seeds(2)
def test_a_steady_stream_loses_next_to_nothing(regime_model, seed):
    X, y = regimes(5000, seed)
    assert (
        replay(OnlineEMLR(regime_model), X, y).mean()
        < 1.04 * (y - regime_model.predict(X)).abs().mean()
    )


def test_units_change_nothing():
    (X, y), (new, actual) = regimes(), regimes(1000, seed=1)
    errors = []
    for unit in (1, 1e-5):
        model = EMLRRegressor().fit(X.assign(air=(X.air + 1) * 1e5 * unit), y)
        errors.append(
            replay(OnlineEMLR(model), new.assign(air=(new.air + 1) * 1e5 * unit), actual + new.air)
        )
    np.testing.assert_allclose(*errors, atol=1e-7)


@seeds(2)
@either
@pytest.mark.parametrize("at", [0, 500])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("yield", 9999),
        ("yield", np.nan),
        ("yield", 15 + 20),
        ("air", np.nan),
        ("air", np.inf),
        ("air", 1e12),
        ("load", -1e300),
    ],
)
def test_one_wild_value_does_no_lasting_harm(regime_model, forgetting, at, column, value, seed):
    X, y = regimes(at + 501, seed)
    y += 0.002 * np.arange(len(y))
    clean = replay(OnlineEMLR(regime_model, forgetting), X, y)[at + 1 :].mean()
    (y if column == "yield" else X).loc[at if column == "yield" else (at, column)] = value
    assert replay(OnlineEMLR(regime_model, forgetting), X, y)[at + 1 :].mean() < 1.1 * clean


@seeds(2)
@pytest.mark.parametrize("column", ["yield", "air"])
@pytest.mark.parametrize("rows", [3, 100])
def test_a_fault_code_that_lasts_is_recovered_from(regime_model, column, rows, seed):
    X, y = regimes(2500, seed)
    table = X.join(y)
    table.loc[500 : 499 + rows, column] = 9999
    errors = replay(OnlineEMLR(regime_model), table[X.columns], table["yield"])
    assert errors[1100:1600].mean() < 1.3 * NOISE


@seeds(2)
@pytest.mark.parametrize("delay", [1, 24])
@pytest.mark.parametrize("before", [0, 20_000])
@pytest.mark.parametrize("step", [25, -25, 5000])
def test_a_real_step_is_followed(regime_model, step, before, delay, seed):
    online = OnlineEMLR(regime_model)
    online.learn_many(*regimes(before, seed + 100))
    X, y = regimes(400, seed)
    assert replay(online, X, y + step, delay)[200:].mean() < (1.3 if abs(step) < 100 else 2) * NOISE


@seeds(2)
def test_an_input_that_leaves_the_training_range_is_followed(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(0, 1, 2000), "z": 5.0})
    X.loc[1000:] += np.column_stack([np.full(1000, 10), rng.normal(size=1000)])
    y = 3 * X.x + 2 * X.z + 0.1 * rng.normal(size=2000)
    online = OnlineEMLR(EMLRRegressor(max_inputs="all").fit(X[:1000], y[:1000]))
    # The median, since the guard still holds the odd value in the tails. The noise gives 0.067.
    assert np.median(replay(online, X[1000:], y[1000:])[300:]) < 0.095


@seeds(2)
@either
@pytest.mark.parametrize("stuck", ["identical", "zero", "inputs only"])
def test_a_stuck_sensor(regime_model, forgetting, stuck, seed):
    online = OnlineEMLR(regime_model, forgetting)
    X, y = regimes(50_000, seed + 100)
    X[:] = 0.0 if stuck == "zero" else X.iloc[0].to_numpy()
    y[:] = y if stuck == "inputs only" else 0.0 if stuck == "zero" else y[0]
    online.learn_many(X, y)
    recovery = 500 if forgetting == "auto" else 1500  # 0.99 forgets by a leaf's own rows
    errors = replay(online, *regimes(recovery + 500, seed))
    assert errors.max() < 30
    assert errors[recovery:].mean() < 1.15 * NOISE


@seeds(2)
def test_a_deep_tree_adapts_quickly(seed):
    X, y = make_friedman1(15_000, 6, noise=0.3, random_state=seed)
    X = pd.DataFrame(X).add_prefix("x")
    model = EMLRRegressor().fit(X[:14_000], y[:14_000])
    assert model.n_leaves_ > 60
    errors = replay(OnlineEMLR(model), X[14_000:], (y + 5 + 10 * X.x3)[14_000:])
    assert errors[200:].mean() < 0.55  # the frozen model is off by 10


def wandering(n, seed):
    X, y = regimes(n, seed, noise=0.1)
    level = pd.Series(np.random.default_rng(seed).normal(size=n)).ewm(alpha=0.1).mean()
    return X, y + 8 * level


@seeds(2)
def test_late_labels_are_not_mistaken_for_prompt_ones(regime_model, seed):
    X, y = wandering(6000, seed)
    frozen = (y - regime_model.predict(X)).abs().mean()
    assert replay(OnlineEMLR(regime_model), X, y).mean() < 0.55 * frozen
    # Forty rows on, the last label says nothing, and trusting it would cost 40%.
    assert replay(OnlineEMLR(regime_model), X, y, delay=40).mean() < 1.12 * frozen


@seeds(2)
def test_a_long_term_snapshot_leaves_out_the_latest_labels(regime_model, seed):
    X, y = wandering(6000, seed)
    y[-10:] += 8
    online = OnlineEMLR(regime_model)
    online.learn_many(X, y + 10)
    X, y = regimes(1000, seed + 100, noise=0)
    now, lasting = (
        np.abs(online.snapshot(flag).predict(X) - y - 10).mean() for flag in (False, True)
    )
    assert lasting < now / 2


@seeds(2)
def test_labels_out_of_order_or_never(regime_model, seed):
    X, y = regimes(8000, seed)
    y += np.arange(8000) / 500
    rng, online, rows = np.random.default_rng(seed), OnlineEMLR(regime_model), X.to_dict("records")
    due, errors, covered = {}, [], []
    for i, row in enumerate(rows):
        for earlier in due.pop(i, []):
            online.learn_one(rows[earlier], y[earlier])
        interval = online.predict_one(row, with_interval=True)
        errors.append(abs(interval.center - y[i]))
        covered.append(y[i] in interval)
        if rng.random() < 0.3:
            due.setdefault(i + rng.integers(1, 100), []).append(i)
    assert np.mean(errors[1000:]) < 1.25 * NOISE
    assert 0.87 <= np.mean(covered) <= 0.93


@seeds(2)
@pytest.mark.parametrize("delay", [1, 24])
@pytest.mark.parametrize("noise", [0.01, 100])
def test_intervals_cover_as_the_noise_changes(noise, delay, seed):
    online = OnlineEMLR(EMLRRegressor().fit(*regimes(noise=noise)))
    X, y = regimes(4000, seed, noise=noise * np.repeat([1, 4], 2000))
    rows, covered = X.to_dict("records"), []
    for i, row in enumerate(rows):
        if i >= delay:
            online.learn_one(rows[i - delay], y[i - delay])
        covered.append(y[i] in online.predict_one(row, with_interval=True))
    assert 0.87 <= np.mean(covered[:2000]) <= 0.93
    assert 0.87 <= np.mean(covered[2000:]) <= 0.93


def test_intervals_scale_with_the_target():
    widths = []
    for scale in (1, 1000):
        (X, y), (new, actual) = regimes(), regimes(300, seed=1)
        online = OnlineEMLR(EMLRRegressor().fit(X, scale * y))
        online.learn_many(new, scale * actual)
        widths.append(online.predict_one(new.iloc[0].to_dict(), with_interval=True).width)
    assert widths[1] == pytest.approx(1000 * widths[0])


@pytest.mark.parametrize("key", ["fed", "q"])
def test_a_misspelt_key_warns_once(regime_model, key):
    X, y = regimes(200, seed=1)
    with pytest.warns(UserWarning, match="'feed'") as caught:
        replay(OnlineEMLR(regime_model), X.rename(columns={"feed": key}), y)
    assert len(caught) == 1
    assert caught[0].filename.endswith("plants.py")


def test_missing_unseen_and_extra_are_harmless(messy_model):
    online, row = OnlineEMLR(messy_model), messy(1)[0].iloc[0].to_dict()
    absent = {key: value for key, value in row.items() if key not in ("temp", "fuel")}
    forms = [
        absent,
        row | {"temp": None, "fuel": "peat"},
        row | {"temp": np.nan, "fuel": pd.NA, 7: []},
    ]
    with warnings.catch_warnings(action="error"):
        assert len({online.predict_one(form) for form in forms}) == 1
    for label in (None, np.nan, np.inf, "n/a"):
        online.learn_one(row, label)
    assert (online.health().rows_skipped, online.health().rows_seen) == (4, 0)


@either
def test_degenerate_models_learn(odd_table, forgetting):
    X, y = odd_table
    online = OnlineEMLR(EMLRRegressor().fit(X, y), forgetting)
    rows = np.random.default_rng(0).integers(len(X), size=2000)
    online.learn_many(X.iloc[rows], y.iloc[rows] + 10)
    assert np.abs(online.predict_many(X) - (y + 10)).mean() < 0.5
    assert online.health().rows_seen == 2000


@seeds(2)
def test_a_noiseless_model_still_adapts(seed):
    X, _ = regimes()
    online = OnlineEMLR(EMLRRegressor().fit(X, 2 * X.air))
    X, _ = regimes(800, seed)
    assert replay(online, X, 5 * X.air + 1)[200:].mean() < 0.01
