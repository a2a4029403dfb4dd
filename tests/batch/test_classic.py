"""The published method, against scikit-learn's tree and linear regression."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from emlr_kit import EMLRRegressor
from tests.seeds import seeds


def data(n, d, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)).astype(np.float32).astype(float)  # scikit-learn's tree is float32
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.1 * rng.normal(size=n)


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@pytest.mark.parametrize(
    "params",
    [
        {"min_samples_split": 60},
        {"min_samples_split": 25},
        {"min_samples_split": 2, "min_samples_leaf": 40},
        {"min_samples_split": 30, "max_depth": 3},
        {"min_samples_split": 30, "max_leaf_nodes": 9},
    ],
)
@seeds(3)
def test_equals_a_tree_with_a_regression_in_each_leaf(params, seed):
    X, y = data(900, 5, seed)
    ours = EMLRRegressor.classic(params["min_samples_split"], **params).fit(X, y)
    tree = DecisionTreeRegressor(random_state=0, **params).fit(X, y)
    leaves = ours.apply(X)
    assert same_partition(leaves, tree.apply(X))

    new = 2 * data(500, 5, seed + 10)[0]
    new_leaves, predictions = ours.apply(new), ours.predict(new)
    for leaf in np.unique(new_leaves):
        line = LinearRegression().fit(X[leaves == leaf], y[leaves == leaf])
        expected = line.predict(new[new_leaves == leaf])
        np.testing.assert_allclose(predictions[new_leaves == leaf], expected, atol=1e-8, rtol=0)


def test_thresholds_are_midpoints():
    X, y = data(900, 5, 0)
    ours = EMLRRegressor.classic(2, min_samples_leaf=30).fit(X, y)
    tree = DecisionTreeRegressor(min_samples_leaf=30).fit(X, y)
    new = data(5000, 5, 1)[0]
    assert same_partition(ours.apply(new), tree.apply(new))


def test_collinear_and_constant_columns_get_the_least_norm():
    X, y = data(300, 2, 0)
    X = np.column_stack([X, 1.8 * X[:, 0] + 32, np.full(300, 0.1), X.sum(axis=1)])
    slopes = EMLRRegressor.classic(10_000).fit(X, y).model_.slopes[0]
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(slopes, expected, atol=1e-10)


def test_missing_values_split_as_in_scikit_learn():
    X, y = data(600, 3, 0)
    X[(y > 0.5) & (np.arange(600) % 2 == 0), 2] = np.nan
    X[::7, 0] = np.nan
    ours = EMLRRegressor.classic(80).fit(X, y)
    tree = DecisionTreeRegressor(min_samples_split=80, random_state=0).fit(X, y)
    assert same_partition(ours.apply(X), tree.apply(X))


def test_category_split_is_the_best_of_all_sets():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 6, 300)
    y = rng.normal(size=6)[codes] + rng.normal(size=300)
    model = EMLRRegressor.classic(2, max_depth=1, categorical_features=[0]).fit(codes[:, None], y)
    sides = [(chosen >> codes) & 1 == 1 for chosen in range(1, 32)]
    least = min(side.sum() * y[side].var() + (~side).sum() * y[~side].var() for side in sides)
    assert ((model.predict(codes[:, None]) - y) ** 2).sum() == pytest.approx(least)


def test_neighbouring_floats_are_told_apart():
    x = np.array([[1 - 2**-53], [1.0]])
    assert EMLRRegressor.classic(2).fit(x, [0, 1]).predict(x).tolist() == [0, 1]
