"""Each batch kernel against a slow and obvious reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from emlr_kit import EMLRRegressor
from emlr_kit.batch import buckets, node_fit, sample, screening, shrinkage, sweep, tuning
from emlr_kit.batch.leaves import gather_statistics, group_by_leaf
from emlr_kit.batch.workers import Workers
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
    return gather_statistics(tree, data, group_by_leaf(tree, data[0]), centre, plain, Workers())


@given(seeds)
def test_ranks_and_sorting(seed):
    values = np.random.default_rng(seed).integers(0, 20, seed % 70 + 1).astype(float)
    assert np.array_equal(buckets.sort_order(values), np.argsort(values, kind="stable"))
    values[::5] = np.nan
    ranks = sample._rank(values, np.empty(len(values), dtype=np.uint32))
    expected = 2 * rankdata(values, nan_policy="omit") - 1
    assert np.array_equal(ranks, np.where(np.isnan(values), sample.MISSING, expected))


@given(seeds)
def test_bucket_numbers(seed):
    ranks = np.random.default_rng(seed).integers(100, 228, 300).astype(np.uint32)
    ranks[:3] = 100, 227, sample.MISSING
    found = np.empty(300, dtype=np.uint8)
    buckets.bucket_numbers(ranks, 32, found)
    assert np.array_equal(found, np.where(ranks == sample.MISSING, 0, 1 + (ranks - 100) // 4))


@given(seeds)
def test_categories_are_ordered_by_mean_residual(seed):
    rng = np.random.default_rng(seed)
    codes, design = rng.integers(1, 6, 200).astype(np.uint32), np.ones((200, 2))
    design[:, 1] = rng.normal(size=200)
    table = np.empty(6, dtype=np.uint8)
    assert buckets.bucket_categories(codes, design, np.ones(200), False, 32, table) == 5
    means = [design[codes == code, 1].sum() / ((codes == code).sum() + 1) for code in range(1, 6)]
    assert table[0] == 0
    assert np.array_equal(np.argsort(table[1:]), np.argsort(means))


@given(seeds)
def test_node_fit_is_a_ridge_toward_the_parent(seed):
    rng = np.random.default_rng(seed)
    X, y, w, parent = (
        rng.normal(9, 3, (50, 4)),
        rng.normal(size=50),
        rng.uniform(1, 2, 50),
        rng.normal(size=4),
    )
    slopes = parent.copy()
    design, scaling, noise = node_fit.fit_node(X, y, w, np.arange(50, dtype=np.uint32), slopes)
    centred, target = X - np.average(X, 0, w), y - np.average(y, 0, w)
    penalty = np.diag(node_fit._PENALTY * np.average(centred**2, 0, w))
    expected = np.linalg.solve(
        centred.T * w @ centred + penalty, centred.T * w @ target + penalty @ parent
    )
    np.testing.assert_allclose(slopes, expected)
    np.testing.assert_allclose(
        design[:, -1] / scaling[1, -1], target - centred @ expected, atol=1e-10
    )
    assert noise == pytest.approx(np.average(design[:, -1] ** 2, 0, w))


@given(seeds, st.booleans())
def test_sweep_equals_fitting_each_side(seed, missing_left):
    rng = np.random.default_rng(seed)
    n, p = 120, 2 + seed % 5
    design, w = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))]), rng.uniform(0.5, 2, n)
    bucket = rng.integers(0, sweep.BUCKETS + 1, (1, n)).astype(np.uint8)
    sums = np.zeros((1, sweep.BUCKETS + 1, sweep.sums_length(p)))
    sweep.sum_buckets(design, w, np.ones(n), bucket, sums)
    sides = np.empty((sums.shape[2], 2 * sweep.BUCKETS))
    last, _, gain = sweep.sweep(sums[0], p, missing_left, 10.0, 0.0, sides)

    def fitted(side):
        Z, r = design[side, :-1], design[side, -1]
        penalty = np.diag([sweep._LEVEL_PENALTY] + [sweep._SLOPE_PENALTY] * (p - 2))
        equation = np.linalg.solve(Z.T * w[side] @ Z + penalty, Z.T * w[side] @ r)
        return equation, equation @ (Z.T * w[side] @ r)

    lefts = {
        b: np.where(bucket[0] == 0, missing_left, bucket[0] <= b) for b in set(bucket[0]) - {0}
    }
    gains = {
        b: fitted(left)[1] + fitted(~left)[1]
        for b, left in lefts.items()
        if 10 <= left.sum() <= n - 10
    }
    assert (last, gain) == (max(gains, key=gains.get), pytest.approx(max(gains.values())))
    equation = np.empty(p - 1)
    sweep.side_equation(sides, last - 1, equation)
    np.testing.assert_allclose(equation, fitted(lefts[last])[0], atol=1e-10)


@given(seeds)
def test_screening_evidence(seed):
    rng = np.random.default_rng(seed)
    design, ranks = rng.normal(size=(80, 5)), rng.permutation(80).astype(np.uint32)[None]
    first = np.zeros(1, dtype=np.int64)
    found = screening._evidence(design, np.ones(80), ranks, first, first, np.arange(3), 2.0)
    scores = np.column_stack([design[:, 1:4], np.ones(80)]) * design[:, 4:]
    expected = [
        (scores[ranks[0] < 80 * share].sum(0) - share * scores.sum(0)) ** 2
        / (share * (1 - share) * 160)
        for share in (0.25, 0.5, 0.75)
    ]
    np.testing.assert_allclose(found[0], np.max(expected, axis=0))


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
    for found, expected in zip(merged.moments.arrays, whole.moments.arrays, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(merged.factors, whole.factors, atol=1e-9)


@given(seeds)
def test_shrinkage_moves_part_of_the_way_from_the_parent(seed):
    tree, (X, y, w), inside = grown(np.random.default_rng(seed))
    shrinker = shrinkage.Shrinker(tree, statistics(tree, (X, y, w)).moments, np.ones(3, dtype=bool))
    equations = shrinker.equations(30.0)

    def predict(node, rows):
        return equations.level[node] + (X[rows] - shrinker.mean[node, :3]) @ equations.slopes[node]

    for node, rows in list(enumerate(inside))[1:]:
        parent, trust = tree.parent[node], equations.trust[node]
        centred, residual = X[rows] - shrinker.mean[node, :3], y[rows] - predict(parent, rows)
        step = np.linalg.solve(
            shrinker.lower[node] @ shrinker.lower[node].T, centred.T * w[rows] @ residual
        )
        expected = predict(parent, rows) + trust * (
            np.average(residual, 0, w[rows]) + centred @ step
        )
        assert 0 < trust < 1
        np.testing.assert_allclose(predict(node, rows), expected, atol=1e-9)
        assert equations.squared_error[node] == pytest.approx(w[rows] @ (y[rows] - expected) ** 2)

    errors, everyone = np.zeros(len(inside)), np.arange(len(y))
    tuning._add_errors(
        *(tree.nodes, tree.category_left, X, y, w, everyone, equations.level, shrinker.mean),
        *(equations.slopes, no_limits(3), no_limits(len(inside)), errors),
    )
    np.testing.assert_allclose(errors, equations.squared_error)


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
    _, totals = tuning._prune_at(tree.left, errors, np.ones(len(errors)), np.array([0.3]), errors)
    assert totals[:, 0] == pytest.approx([errors[best].sum(), len(best)])


@given(seeds)
def test_a_jump_is_cut_exactly(seed):
    x = np.random.default_rng(seed).uniform(size=(1500, 1))
    above = x[:, 0] > 0.1 + seed % 800 / 1000
    leaves = EMLRRegressor(max_leaf_nodes=2).fit(x, 10.0 * above + x[:, 0]).apply(x)
    assert np.array_equal(leaves, above)
