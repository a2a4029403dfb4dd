"""The fit keeps the columns that earn their place, and no others."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV

import emlr_kit
from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.batch.inputs.sweeping import Regressions
from emlr_kit.batch.leaves.moments import Moments
from tests.seeds import seeds


def wander(rng, n, rows):
    keep = np.exp(-1 / rows)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=n + 2000))[2000:]


def table(rng, n, names):
    return pd.DataFrame(rng.normal(size=(n, len(names))), columns=list(names))


def used(model):
    return set(model.inputs().input)


def rmse(predicted, actual):
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


@seeds(3)
def test_sweeping_agrees_with_least_squares(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.normal(size=(n, 5)) @ rng.normal(size=(5, 5)) for n in (30, 50)]
    groups = [each - each.mean(axis=0) for each in groups]

    def error(regressors, shared=None):
        """With slopes for each group, and one more regressor whose slope they share."""
        blocks = [[(own is each) * each[:, regressors] for own in groups] for each in groups]
        rows = np.vstack(groups)
        design = np.column_stack([np.block(blocks), rows[:, [] if shared is None else [shared]]])
        return np.sum((rows[:, -1] - design @ np.linalg.lstsq(design, rows[:, -1])[0]) ** 2)

    moments = Moments.empty(3, 4)  # the root's spreads are one
    moments.weight[:], moments.scatter[:] = [1, 30, 50], [np.eye(5), *(g.T @ g for g in groups)]
    lines = Regressions(moments, np.array([1, 2]))
    lines.toggle(0, 3, 1, 3)
    near = {"rel": 1e-5, "abs": 1e-3}
    assert lines.errors.sum() == pytest.approx(error([0, 1]), **near)
    without, beside = [error([1]), error([0])], [error([0, 1, 2]), error([0, 1, 3])]
    savings = np.abs(np.array(without + beside) - error([0, 1]))
    assert lines.savings().sum(axis=0) == pytest.approx(savings, **near)
    shared = [error([1]) - error([1], 0), error([0, 1]) - error([0, 1], 2)]
    assert lines.shared_savings()[[0, 2]] == pytest.approx(shared, **near)
    assert lines.swap_savings(0)[3] == pytest.approx(error([0, 1]) - error([1, 3]), **near)


@seeds(4)
def test_noise_goes_and_every_way_of_mattering_stays(seed):
    rng = np.random.default_rng(seed)
    true = ["straight", "bent", "regime", "flipped"]
    X = table(rng, 3000, true + [f"noise{k}" for k in range(14)])
    X["grade"], X["shift"] = rng.choice(list("abc"), (2, 3000))
    y = X.straight + 2 * X.bent.abs() + 2 * np.sign(X.regime) * X.flipped
    y += 2 * (X.grade == "b") + 0.3 * rng.normal(size=3000)
    kept = used(EMLRRegressor().fit(X, y))
    assert {*true, "grade"} <= kept and len(kept) <= len(true) + 2


@seeds(2)
def test_a_rare_category_that_matters_stays_in_a_large_table(seed):
    rng = np.random.default_rng(seed)
    X = table(rng, 20_000, ["load", "noise"]).assign(mode="run")
    X.loc[rng.choice(len(X), 32, replace=False), "mode"] = "purge"
    y = X.load + 20 * (X["mode"] == "purge") + rng.normal(size=len(X))
    assert used(EMLRRegressor().fit(X, y)) == {"load", "mode"}


@seeds(4)
def test_two_readings_of_which_only_the_difference_matters_both_stay(seed):
    rng = np.random.default_rng(seed)
    X = table(rng, 500, ["inlet", "outlet", "noise"])
    X["outlet"] = X.inlet + 0.02 * X.outlet
    model = EMLRRegressor().fit(X, 50 * (X.outlet - X.inlet) + 0.1 * rng.normal(size=500))
    assert {"inlet", "outlet"} <= used(model)


@seeds(4)
def test_slow_columns_that_only_follow_a_drift_go(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"slow{k}": wander(rng, 6000, 30 * (k + 1)) for k in range(12)})
    X["load"], X["ambient"] = wander(rng, 6000, 10), wander(rng, 6000, 100)
    y = 3 * X.load.abs() + 0.5 * X.ambient + wander(rng, 6000, 200)
    kept = used(EMLRRegressor().fit(X, y))
    assert {"load", "ambient"} <= kept and len(kept) <= 5


@seeds(4)
@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("shape", [lambda t: 0.5 * t, lambda t: 2 * np.maximum(15 - t, 0)])
def test_one_temperature_in_two_units_is_one_term(seed, decimals, shape):
    rng = np.random.default_rng(seed)
    celsius = rng.normal(15, 8, 1000)
    X = pd.DataFrame({"c": celsius, "f": (1.8 * celsius + 32).round(decimals)})
    model = EMLRRegressor().fit(X, shape(celsius) + rng.normal(size=1000))
    ((name, _, stand_ins),) = model.inputs().to_numpy()
    assert {name, *stand_ins} == {"c", "f"}
    assert rmse(model.predict(X[[name]]), shape(celsius)) < 0.25


@seeds(6)
@pytest.mark.parametrize("params", [{"slope_signs": {"c": -1}}, {"continuous": ["c"]}])
def test_a_named_column_is_not_replaced_by_itself_in_finer_units(seed, params):
    rng = np.random.default_rng(seed)
    celsius = rng.normal(15, 8, 500)
    X = pd.DataFrame({"c": celsius.round(1), "f": (1.8 * celsius + 32).round(1)})
    assert used(EMLRRegressor(**params).fit(X, rng.normal(size=500) - 6 * celsius)) == {"c"}


def test_two_names_for_the_same_groups_are_one_input():
    rng = np.random.default_rng(0)
    unit = rng.integers(0, 4, 600)
    X = pd.DataFrame({"unit": [f"T{k}" for k in unit], "serial": [f"S{9 - k}" for k in unit]})
    model = EMLRRegressor().fit(X, 5.0 * unit + rng.normal(size=600))
    ((name, _, stand_ins),) = model.inputs().to_numpy()
    assert {name, *stand_ins} == {"unit", "serial"}


@pytest.fixture(scope="module")
def ranked():
    rng = np.random.default_rng(0)
    X = table(rng, 3000, ["weak", "noise", "strong", "middle"]).assign(shift=["a", "b"] * 1500)
    y = 4 * X.strong + 3 * np.sign(X.middle) + X.weak + 0.5 * rng.normal(size=3000)
    return X, y, EMLRRegressor().fit(X, y)


def test_the_error_falls_with_each_input_as_it_does_in_fits_to_them_alone(ranked):
    X, y, model = ranked
    inputs = model.inputs()
    assert inputs.input.tolist() == ["strong", "middle", "weak"]
    for count, error in enumerate(inputs.error, 1):
        few = X[inputs.input[:count]]
        alone = EMLRRegressor().fit(few[:2000], y[:2000]).predict(few[2000:])
        assert error == pytest.approx(np.abs(alone - y[2000:]).mean(), rel=0.1)


def test_an_unused_column_may_be_absent_or_wild(ranked, tmp_path):
    X, _, model = ranked
    model.save(tmp_path / "m.emlr")
    loaded, few = emlr_kit.load(tmp_path / "m.emlr"), X[:50].drop(columns=["noise", "shift"])
    pd.testing.assert_frame_equal(loaded.inputs(), model.inputs())
    for rows in (few, few.assign(noise=1e9, shift="new"), few.assign(noise="Bad", shift=None)):
        assert np.array_equal(loaded.predict(rows), model.predict(X[:50]))
        assert np.array_equal(loaded.predict_interval(rows), model.predict_interval(X[:50]))
        assert np.array_equal(loaded.status(rows), model.status(X[:50]))
        assert OnlineEMLR(loaded).predict_one(rows.iloc[0].to_dict()) == pytest.approx(
            model.predict(X[:1])[0]
        )
    assert model.feature_importances_[[1, 4]].tolist() == [0, 0]
    assert {leaf.coefficients["noise"] for leaf in model.leaves()} == {0}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"max_inputs": 1}, {"strong"}),
        ({"max_inputs": 2}, {"strong", "middle"}),
        ({"max_inputs": 2, "prune": False, "max_depth": 3}, {"strong", "middle"}),
        ({"max_inputs": 9}, {"strong", "middle", "weak"}),
        ({"max_inputs": "all"}, {"strong", "middle", "weak", "noise", "shift"}),
        ({"slope_signs": {"noise": +1}}, {"strong", "middle", "weak", "noise"}),
        ({"slope_signs": {"weak": +1}, "max_inputs": 2}, {"strong", "weak"}),
        ({"lags": {"noise": 3}, "max_inputs": 2}, {"strong", "noise"}),
    ],
)
def test_a_limit_and_the_columns_that_the_user_has_spoken_of(ranked, params, expected):
    X, y, _ = ranked
    assert used(EMLRRegressor(**params).fit(X, y)) == expected


@pytest.mark.parametrize("limit", [0, 1.5, "few"])
def test_a_limit_that_is_no_count_is_refused(ranked, limit):
    with pytest.raises(ValueError, match='max_inputs must be "all", None or a whole number'):
        EMLRRegressor(max_inputs=limit).fit(*ranked[:2])


@seeds(4)
def test_many_weak_columns_and_few_labels_do_as_well_as_a_ridge(seed):
    rng = np.random.default_rng(seed)
    quality = rng.normal(size=1080)
    X, y = quality[:, None] + 3 * rng.normal(size=(1080, 50)), quality + rng.normal(0, 0.2, 1080)
    ours, ridge = (
        rmse(each.fit(X[:80], y[:80]).predict(X[80:]), y[80:])
        for each in (EMLRRegressor(), RidgeCV(np.logspace(-1, 4, 20)))
    )
    assert ours < 1.15 * ridge


@seeds(3)
def test_inputs_are_chosen_with_their_lags_from_rare_labels(seed):
    rng, n = np.random.default_rng(seed), 12_000
    lags = {"feed": (5, 8), "reflux": (2, 4), "preheat": (9, 12)}
    X = pd.DataFrame({name: wander(rng, n, 25) for name in lags})
    truth = np.zeros(n)
    for name, (delay, time_constant) in lags.items():
        keep = np.exp(-1 / time_constant)
        truth += lfilter([0] * delay + [1 - keep], [1, -keep], X[name])
        for k in range(6):
            X[f"near_{name}_{k}"] = X[name].shift(k % 3).bfill() + 0.4 * wander(rng, n, 40)
    y = pd.Series(truth + rng.normal(0, 0.1, n)).where(np.arange(n) % 50 == 49)
    model = EMLRRegressor(lags="auto").fit(X[:10_000], y[:10_000])
    assert set(lags) <= used(model) and len(used(model)) <= 5
    assert rmse(model.predict(X[list(used(model))])[10_000:], truth[10_000:]) < 0.12
