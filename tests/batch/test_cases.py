"""Small inputs that break model trees, with default settings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.plants import messy, regimes, rmse
from tests.seeds import seeds


def fit(X, y, **params):
    return EMLRRegressor(**params).fit(X, y)


@seeds(10)
@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_a_line_is_one_leaf_that_extends(noise, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, (500, 1))
    model = fit(x, 3 * x[:, 0] + noise * rng.normal(size=500))
    assert model.n_leaves_ == 1
    assert model.predict([[-1], [11]]) == pytest.approx([-3, 33], abs=1e-6 + 0.4 * noise)


def test_a_handful_of_exact_points_gives_the_exact_line():
    (leaf,) = fit(np.arange(6)[:, None], 2 * np.arange(6) + 1).leaves()
    assert (leaf.intercept, leaf.coefficients["x0"]) == pytest.approx((1, 2), abs=1e-4)


@seeds(10)
def test_a_kink_is_two_leaves(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (500, 1))
    left, right = fit(x, abs(x[:, 0]) + 0.01 * rng.normal(size=500), continuous=[]).leaves()
    assert left.bounds["x0"].high == pytest.approx(0, abs=0.03)
    assert [left.coefficients["x0"], right.coefficients["x0"]] == pytest.approx([-1, 1], abs=0.02)


@seeds(5)
def test_three_regimes(seed):
    model = fit(*regimes(seed=seed))
    X, y = regimes(20_000, seed=99)
    # Between two training rows, nothing says on which side of a jump a new row lies.
    clear = (abs(X.load - 0.35) > 0.002) & (abs(X.load - 0.7) > 0.002)
    assert model.n_leaves_ <= 4
    assert rmse(model.predict(X[clear]), y[clear]) <= 0.52


@seeds(5)
def test_three_regimes_that_meet(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 9, (6000, 2))
    y = np.interp(X[:, 0], [0, 3, 6, 9], [0, 9, 3, 15]) + X[:, 1] + 0.5 * rng.normal(size=6000)
    model = fit(X[:3000], y[:3000])
    assert model.n_leaves_ <= 6
    assert rmse(model.predict(X[3000:]), y[3000:]) <= 0.55


def test_badly_scaled_columns():
    rng = np.random.default_rng(0)
    X = rng.normal([10, 3e7, 1e9], [1, 1e6, 1], (500, 3))
    slopes = [2, 3e-6, -4]
    (leaf,) = fit(X, (X - [10, 3e7, 1e9]) @ slopes).leaves()
    assert list(leaf.coefficients.values()) == pytest.approx(slopes, rel=1e-5)


@pytest.mark.parametrize("decimals", [1, 12])
def test_one_temperature_in_two_units(decimals):
    rng = np.random.default_rng(0)
    celsius = rng.normal(20, 8, 2000)
    X = pd.DataFrame({"c": celsius, "f": (1.8 * celsius + 32).round(decimals)})
    y = 0.5 * celsius + rng.normal(size=2000)
    model = fit(X, y)
    assert np.abs(model.model_.slopes).max() < 0.6
    assert rmse(model.predict(X.assign(f=X.f + 1)), y) < 1.1 * rmse(model.predict(X), y)


def test_degenerate_tables(odd_table):
    X, y = odd_table
    model = fit(X, y)
    assert rmse(model.predict(X), y) <= 0.5 * y.std(ddof=0) + 1e-9
    assert np.isfinite(model.predict_interval(X)).all()
    assert sum(model.explain(X.iloc[0]).terms.values()) == pytest.approx(model.predict(X)[0])
    assert "Leaf 0" in model.summary()


@pytest.mark.parametrize("reading", [9999, -9999, np.inf, 1e300])
def test_a_wild_reading_is_bounded_and_named(regime_model, reading):
    X, y = regimes()
    row = X[:1].assign(load=0.5, air=reading)
    spread = y.max() - y.min()
    assert y.min() - spread < regime_model.predict(row)[0] < y.max() + spread
    assert regime_model.explain(row).out_of_range == ["air"]
    assert regime_model.explain(X[:1]).out_of_range == []


@pytest.mark.parametrize("reading", [9999, 1e12])
def test_a_wild_reading_in_training_spoils_little(reading):
    (X, y), (new, actual) = regimes(), regimes(seed=1)
    X.loc[5, "air"] = reading
    assert np.abs(fit(X, y).predict(new) - actual).mean() < 0.44


def test_a_heavy_tailed_linear_column_extends_far():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, (2000, 1))
    model = fit(x, 2 * x[:, 0] + rng.normal(size=2000))
    assert model.predict([[2 * x.max()]])[0] == pytest.approx(4 * x.max(), rel=0.01)


@pytest.mark.parametrize("count", [3, 12, 60])
def test_a_category_with_its_own_slope(count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "unit": rng.integers(count, size=4000)})
    X["unit"] = "u" + X.unit.astype(str)
    model = fit(X, np.where(X.unit == "u1", -3, 1) * X.x + 0.1 * rng.normal(size=4000))
    probe = pd.DataFrame({"x": 1.0, "unit": ["u1", "u0", "new", None]})
    assert model.n_leaves_ <= 3
    # Training had no missing value, so these two take the side with more rows.
    assert model.predict(probe) == pytest.approx([-3, 1, 1, 1], abs=0.1)
    assert model.explain(probe[2:3]).out_of_range == ["unit"]


def test_a_tally_of_few_distinct_rows_is_fitted():
    X = pd.DataFrame({"mode": ["a", "b", "c"] * 200})
    y = X["mode"].map({"a": 1.0, "b": 7.0, "c": -2.0})
    assert fit(X, y).predict(X[:3]) == pytest.approx([1, 7, -2])


@pytest.mark.parametrize("like", [-0.5, 0.5, None])
def test_missing_values_take_a_learned_side(like):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    y = 10.0 * (x > 0) + 0.1 * rng.normal(size=1000)
    expected = 30 if like is None else 10 * (like > 0)
    x[:100], y[:100] = np.nan, expected + 0.1 * rng.normal(size=100)
    assert fit(x[:, None], y).predict([[np.nan]])[0] == pytest.approx(expected, abs=0.1)


def test_dates_are_left_out_and_the_summary_says_so(messy_model):
    X, _ = messy()
    assert "Left out: time (dates or times)" in messy_model.summary()
    assert np.array_equal(messy_model.predict(X.drop(columns="time")), messy_model.predict(X))


def test_columns_are_matched_by_name(regime_model):
    X, _ = regimes(50)
    assert np.array_equal(regime_model.predict(X.iloc[:, ::-1]), regime_model.predict(X))
    with pytest.raises(ValueError, match=r"'air' .*'Air'"):
        regime_model.predict(X.rename(columns={"air": "Air"}))


@pytest.mark.parametrize("noise", [0.01, 100])
def test_intervals_cover_at_any_scale(noise):
    (X, y), (new, actual) = regimes(noise=noise), regimes(10_000, seed=1, noise=noise)
    low, high = fit(X, y).predict_interval(new).T
    assert 0.87 <= np.mean((low <= actual) & (actual <= high)) <= 0.93
    np.testing.assert_allclose(
        np.diff(fit(X, 1000 * y).predict_interval(new))[:, 0], 1000 * (high - low), rtol=1e-6
    )


def test_intervals_are_wider_in_a_noisy_leaf():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4000, 1))
    y = np.where(x[:, 0] < 0, 0.1 * rng.normal(size=4000), 10 + rng.normal(size=4000))
    quiet, noisy = np.diff(fit(x, y).predict_interval([[-0.5], [0.5]]))[:, 0]
    assert [quiet, noisy] == pytest.approx([0.33, 3.3], rel=0.2)


def test_an_interaction_is_found_among_many_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    model = fit(X, 2 * np.sign(X[:, 31]) * X[:, 17] + 0.3 * rng.normal(size=3000))
    assert model.n_leaves_ == 2
    for leaf in model.leaves():
        assert [name for name, slope in leaf.coefficients.items() if slope] == ["x17"]
    assert set(np.argsort(model.feature_importances_)[-2:]) == {17, 31}


def test_a_large_table_takes_the_single_tree_path():
    model = fit(*regimes(45_000))
    X, y = regimes(10_000, seed=1)
    low, high = model.predict_interval(X).T
    assert model.n_leaves_ == 3
    assert rmse(model.predict(X), y) < 0.51
    assert 0.88 <= np.mean((low <= y) & (y <= high)) <= 0.92


@seeds(2)
def test_a_rare_category_in_a_large_table(seed):
    rng = np.random.default_rng(seed)
    X, y = regimes(400_000, seed, noise=0.3)
    rare = rng.permutation(len(y)) < 300
    X["mode"] = pd.Categorical.from_codes(
        np.where(rare, 3, rng.integers(3, size=len(y))), list("abcd")
    )
    model = fit(X, y + 20 * rare)
    assert rmse(model.predict(X[rare]), y[rare] + 20) <= 2.5


@seeds(8)
@pytest.mark.parametrize("slopes", [(1, -1, 1), (0.5, 2, 4), (2, 0, -2)])
def test_three_segments_have_two_cuts(slopes, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 30, 3000)
    y = np.interp(x, [0, 10, 20, 30], 10 * np.cumsum([0, *slopes])) + 0.3 * rng.normal(size=3000)
    cuts = [leaf.bounds["x0"].high for leaf in fit(x[:, None], y, continuous=[]).leaves()[:-1]]
    assert cuts == pytest.approx([10, 20], abs=0.4)


@seeds(8)
@pytest.mark.parametrize("rows", [1000, 3000])
def test_kinks_with_no_noise_leave_no_slivers(rows, seed):
    x = np.random.default_rng(seed).uniform(0, 30, rows)
    model = fit(x[:, None], np.interp(x, [0, 10, 20, 30], [0, 10, -10, 20]))
    cuts = [leaf.bounds["x0"].high for leaf in model.leaves()[:-1]]
    assert cuts == pytest.approx([10, 20], abs=120 / rows)  # four times the space between rows


@seeds(8)
def test_a_narrow_regime_is_no_sliver(seed):
    x, noise = np.random.default_rng(seed).uniform(0, 30, (2, 3000))
    model = fit(x[:, None], np.abs(x - 10) + 5 * (np.abs(x - 10) < 0.2) + noise / 300)
    assert model.predict([[9.5], [10.1], [10.5]]) == pytest.approx([0.55, 5.15, 0.55], abs=0.2)


@seeds(8)
def test_a_row_far_out_in_a_skewed_column_stays_near_what_was_seen(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.lognormal(0, 1.2, 22_000), rng.normal(size=(22_000, 2))])
    y = 10 * np.log1p(X[:, 0]) * (1 + 0.3 * X[:, 1]) + rng.normal(size=len(X))
    model, new = fit(X[:2000], y[:2000]), X[2000:]
    new[::2, 0] *= 30
    assert model.predict(new).max() < 1.35 * y[:2000].max()


def test_numbers_among_mostly_one_word():
    X, y = regimes(600)
    for values in (X.air, X.air.round(1), X.air.astype(str)):
        worded = X.assign(air=values.astype(object).mask(X.index % 3 > 0, "Bad"))
        with pytest.raises(ValueError, match="'air' holds numbers and also 'Bad'"):
            fit(worded, y)
        assert "air" in fit(worded, y, na_values=["Bad"]).model_.columns.numeric


def test_nulls_in_an_arrow_dictionary_are_missing(messy_model):
    X, y = messy()
    table = pa.Table.from_pandas(X.astype({"fuel": "category"}))
    for form in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert np.array_equal(messy_model.predict(form), messy_model.predict(X))
        assert fit(form, y).leaves() == messy_model.leaves()


@pytest.mark.parametrize("trained", [np.float32, np.float64])
def test_float32_category_codes(trained):
    X = pd.DataFrame({"grade": [0.1, 0.2, 0.7] * 50})
    y = X.grade.map({0.1: 1.0, 0.2: 9.0, 0.7: 4.0})
    model = fit(X.astype(trained), y, categorical_features=["grade"])
    for table in (X, X.astype(np.float32), X.astype(np.float32).astype(float)):
        by_row = [OnlineEMLR(model).predict_one(row) for row in table[:3].to_dict("records")]
        assert [*model.predict(table[:3]), *by_row] == pytest.approx([1, 9, 4] * 2)


def test_text_that_never_repeats_is_left_out():
    X, y = regimes(200)
    model = fit(X.assign(stamp=[f"shift {i}" for i in range(200)]), y)
    assert "Left out: stamp (an identifier)" in model.summary()
    assert set(model.status(X.assign(stamp="later"))) == {"ok"}
