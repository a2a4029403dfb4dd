"""The nodes' moments, equations and pruning against slow and obvious references."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emlr_kit import EMLRRegressor
from emlr_kit.batch.leaves.shrinkage import Shrinker
from emlr_kit.batch.leaves.solving import gather_statistics, group_by_leaf
from emlr_kit.batch.rows.sample import Prior
from emlr_kit.batch.selection import pruning, tuning
from emlr_kit.batch.selection.folds import HeldOut
from emlr_kit.batch.workers import Workers
from emlr_kit.core.evaluation import Equations
from emlr_kit.core.model import no_limits

seeds = st.integers(0, 2**32 - 1)


def grown(rng, n=200, leaves=5):
    """A tree with weighted rows, and the rows that reach each node."""
    X = rng.normal(5, 2, (n, 3))
    y, weight = np.sin(X[:, 0]) * X[:, 1] + rng.normal(size=n), rng.uniform(0.5, 2, n)
    tree = (
        EMLRRegressor.classic(2, min_samples_leaf=15, max_leaf_nodes=leaves).fit(X, y).model_.tree
    )
    inside = [np.ones(n, dtype=bool)] * len(tree.feature)
    for node in np.flatnonzero(tree.feature >= 0):
        left = X[:, tree.feature[node]] <= tree.threshold[node]
        inside[tree.left[node]], inside[tree.right[node]] = (
            inside[node] & left,
            inside[node] & ~left,
        )
    return tree, (X, y, weight), inside


def statistics(tree, data, centre=3, plain=False):
    return gather_statistics(tree, group_by_leaf(tree, *data), centre, plain, Workers())


@given(seeds)
def test_moments_of_every_node(seed):
    tree, (X, y, w), inside = grown(np.random.default_rng(seed))
    moments = statistics(tree, (X, y, w)).moments
    for node, rows in enumerate(inside):
        values = np.column_stack([X, y])[rows]
        np.testing.assert_allclose(moments.mean[node], np.average(values, 0, w[rows]))
        scatter = np.cov(values.T, aweights=w[rows], bias=True) * w[rows].sum()
        np.testing.assert_allclose(moments.scatter[node], scatter, atol=1e-9)
        assert np.array_equal(moments.extremes[node], [values.min(0), values.max(0)])


@given(seeds)
def test_statistics_merge_exactly(seed):
    rng = np.random.default_rng(seed)
    tree, data, _ = grown(rng)
    data[0][rng.random((200, 3)) < 0.05] = np.nan
    centre = statistics(tree, data).centre
    whole = statistics(tree, data, centre, plain=True)
    cut = rng.integers(0, 200)  # a short part leaves some leaves empty
    first, second = (
        statistics(tree, tuple(a[part] for a in data), centre, True)
        for part in (slice(cut), slice(cut, None))
    )
    merged = first.merged(second)
    for found, expected in zip(merged.moments, whole.moments, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(merged.factors, whole.factors, atol=1e-9)


def shrunk(tree, X, y, w, inside, strength):
    """Each node's predictions for every row, worked out from its rows."""
    d, variances, predictions = X.shape[1], {}, {-1: np.zeros(len(y))}
    for node, rows in enumerate(inside):
        parent, weight, n = tree.parent[node], w[rows], w[rows].sum()
        centred, target = (
            X - np.average(X[rows], 0, weight),
            y[rows] - np.average(y[rows], 0, weight),
        )
        own, root = centred[rows], np.sqrt(weight)
        left = np.linalg.lstsq(own * root[:, None], target * root)[1][0]
        total, spare = weight @ target**2 / n, n - d - 1
        prior_rows = 2 * np.exp(-spare / 4)
        noise = (left + prior_rows * total) / (spare + prior_rows)
        variance = weight @ own**2 / n
        variances[node] = variance + np.minimum(0.05 * variances.get(parent, 0), 100 * variance)
        ridge = np.diag(5 * min(noise / total, 1) * variances[node])

        residual = y[rows] - predictions[parent][rows]
        step = np.linalg.solve(own.T * weight @ own + ridge, own.T * weight @ residual)
        hold = strength * min(n * noise / (weight @ residual**2), 1) ** 0.7 * np.sqrt(n / 50)
        share = n / (n + hold) if node else 1
        change = np.average(residual, 0, weight) + centred @ step
        predictions[node] = predictions[parent] + share * change
    return predictions


@given(seeds, st.sampled_from([1.0, 30.0, 3000.0]))
def test_shrinkage_moves_part_of_the_way_from_the_parent(seed, strength):
    tree, (X, y, w), inside = grown(np.random.default_rng(seed))
    shrinker = Shrinker(
        tree,
        statistics(tree, (X, y, w)).moments,
        np.arange(3),
        Prior(np.zeros(3), np.ones(3, dtype=bool)),
    )
    found, expected = shrinker.equations(strength), shrunk(tree, X, y, w, inside, strength)
    errors = [w[rows] @ (y - expected[node])[rows] ** 2 for node, rows in enumerate(inside)]
    for node, mean in enumerate(shrinker.mean):
        predictions = found.level[node] + (X - mean[:3]) @ found.slopes[node]
        np.testing.assert_allclose(predictions, expected[node], atol=1e-6)
    np.testing.assert_allclose(found.squared_error, errors, rtol=1e-6)

    limits = no_limits(3), no_limits(len(inside))
    equations, summed = (
        Equations.of(found.level, shrinker.mean, found.slopes, *limits),
        np.zeros((len(inside), 3)),
    )
    held_out = HeldOut(X, y, w, np.arange(len(y)))
    tuning._add_errors(tree.nodes, tree.category_left, equations, held_out, summed)
    np.testing.assert_allclose(summed.sum(axis=1), errors, rtol=1e-6)
    assert summed[0, 1] == pytest.approx(w[1::3] @ (y - expected[0])[1::3] ** 2)


@given(seeds)
def test_pruning_finds_the_cheapest_subtree(seed):
    rng = np.random.default_rng(seed)
    tree = grown(rng, leaves=7)[0]
    errors = rng.uniform(0, 10, len(tree.left))

    def subtrees(node):
        yield [node]
        if tree.left[node] >= 0:
            for left, right in itertools.product(
                subtrees(tree.left[node]), subtrees(tree.right[node])
            ):
                yield left + right

    errors /= 2.0 ** np.log2(np.arange(len(errors)) + 1)
    best = min(subtrees(0), key=lambda leaves: errors[leaves].sum() + 0.3 * len(leaves))
    _, is_leaf = pruning.prune(tree.left, errors, np.ones(len(errors)), np.array([0.3]))
    assert np.flatnonzero(is_leaf[0]).tolist() == sorted(best)
