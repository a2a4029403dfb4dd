"""Each kernel of the split search against a slow and obvious reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from emlr_kit import EMLRRegressor
from emlr_kit.batch.rows import sample
from emlr_kit.batch.splits import buckets, exact_cut, node_fit, screening, sweep
from emlr_kit.batch.splits.records import LEFT, RIGHT, Rows

seeds = st.integers(0, 2**32 - 1)


def as_rows(X, y, weight, least=5.0):
    n, d = X.shape
    ranks = (rankdata(X, "dense", axis=0) - 1).astype(np.uint32, order="C")
    return Rows(X, ranks, y, weight, np.arange(d), np.zeros(d, dtype=int), np.ones(n), least, n, 8)


def fitted_node(rows):
    everyone, slopes = np.arange(len(rows.y), dtype=np.uint32), np.zeros(rows.values.shape[1])
    return everyone, node_fit.fit_node(rows.values, rows.y, rows.weight, everyone, slopes)


def ridge(design, weight, penalty):
    """The equation of the last column in the others, and the penalised error that it leaves."""
    Z, r = design[:, :-1], design[:, -1]
    equation = np.linalg.solve(Z.T * weight @ Z + penalty * np.eye(Z.shape[1]), Z.T * weight @ r)
    return equation, weight @ (r - Z @ equation) ** 2 + penalty * equation @ equation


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
    design, _, scale, _, noise = node_fit.fit_node(X, y, w, np.arange(50, dtype=np.uint32), slopes)
    centred, target = X - np.average(X, 0, w), y - np.average(y, 0, w)
    penalty = np.diag(10 * np.average(centred**2, 0, w))
    expected = np.linalg.solve(
        centred.T * w @ centred + penalty, centred.T * w @ target + penalty @ parent
    )
    np.testing.assert_allclose(slopes, expected)
    np.testing.assert_allclose(design[:, -1] / scale[-1], target - centred @ expected, atol=1e-10)
    assert noise == pytest.approx(np.average(design[:, -1] ** 2, 0, w))


@given(seeds, st.sampled_from([4, 32]))
def test_sweep_equals_fitting_each_side(seed, count):
    rng = np.random.default_rng(seed)
    n, p, noise, bias = 120, 2 + seed % 5, 0.2, rng.uniform(0, 3, 3)
    design, w = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))]), rng.uniform(0.5, 2, n)
    bucket = rng.integers(0, count + 1, (3, n)).astype(np.uint8)
    found = sweep.sweep(
        sweep.sum_buckets(design, w, np.ones(n), bucket, count), p, 10.0, noise, bias
    )

    scored = []
    for candidate, own in enumerate(bucket):
        for last, missing in ((b, side) for b in set(own) - {0} for side in (LEFT, RIGHT)):
            left = np.where(own == 0, missing == LEFT, own <= last)
            if 10 <= left.sum() <= n - 10:
                errors = (ridge(design[side], w[side], 0.3)[1] for side in (left, ~left))
                gain = w @ design[:, -1] ** 2 - sum(errors)
                balance = 4 * np.log((w[left].sum() + 0.3) * (w[~left].sum() + 0.3))
                scored.append((gain + noise * (balance - bias[candidate]), candidate, left, gain))
    _, candidate, left, gain = max(scored, key=lambda each: each[0])
    own = bucket[found.candidate]
    assert (found.candidate, found.gain) == (candidate, pytest.approx(gain))
    assert np.array_equal(np.where(own == 0, found.missing == LEFT, own <= found.last), left)


@given(seeds, st.sampled_from([70, 2000]))
def test_the_fits_beside_a_cut_take_the_nearest_buckets(seed, n):
    rng = np.random.default_rng(seed)
    design, last = np.column_stack([np.ones(n), rng.normal(size=(n, 2))]), rng.integers(1, 32)
    bucket = rng.integers(0, 33, (1, n)).astype(np.uint8)
    sums = sweep.sum_buckets(design, np.ones(n), np.ones(n), bucket, 32)
    equations, noise = exact_cut.fit_near(sums[0], last, 3)

    sides = []
    for outward in (range(last, 0, -1), range(last + 1, 33)):
        taken = []
        for each in outward:
            if len(taken) < 4 or np.isin(bucket[0], taken).sum() < 45:
                taken.append(each)
        if np.isin(bucket[0], taken[1:]).sum() >= 30:
            del taken[0]
        sides.append(design[np.isin(bucket[0], taken)])
    rows = sum(map(len, sides))
    fits = [ridge(side, np.ones(len(side)), 0.003 if rows >= 45 else 0.3) for side in sides]
    np.testing.assert_allclose(equations, [fit[0] for fit in fits], atol=1e-9)
    assert noise == pytest.approx(sum(fit[1] for fit in fits) / rows)


@given(seeds, st.sampled_from([0.0, 0.05]))
def test_the_exact_cut_is_the_best_of_every_threshold_in_the_window(seed, noise):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 2)).round(1)
    rows = as_rows(X, rng.normal(size=200), rng.uniform(0.5, 2, 200), least=60.0)
    (everyone, fit), ranks, equations = fitted_node(rows), rows.ranks[:, 1], rng.normal(size=(2, 3))
    bucket = (1 + np.searchsorted(np.quantile(ranks, [0.1, 0.5, 0.8]), ranks)).astype(np.uint8)
    window = exact_cut.find_window(ranks.copy(), bucket, 2, 1, RIGHT)
    changes = exact_cut.weigh_sides(rows, everyone, window, fit, np.arange(2), equations)

    errors = rows.weight * (fit.design[:, -1] - equations @ fit.design[:, :-1].T) ** 2
    edge = ranks[bucket == 2].max()
    costs = {
        cut: np.where(ranks <= cut, *errors).sum() - 12 * noise * (cut == edge)
        for cut in np.unique(ranks[(bucket == 2) | (bucket == 3)])
        if 60 <= (ranks <= cut).sum() <= 140
    }
    assert exact_cut.exact_cut(rows, everyone, window, changes, noise) == min(costs, key=costs.get)


@given(seeds)
def test_the_shortlist_has_the_columns_with_most_evidence_of_a_change(seed):
    rng = np.random.default_rng(seed)
    n, d = 400, 20
    X = rng.normal(size=(n, d))
    rows = as_rows(X, np.sign(X[:, 0]) * X[:, 1] + np.abs(X) @ rng.normal(size=d), np.ones(n))
    fit = fitted_node(rows)[1]
    kept, regressors = screening.shortlist(rows, fit, rows.weight, rows.ranks.T.copy())

    products = fit.design[:, :-1] * fit.design[:, -1:]  # the level's first, then each slope's
    evidence = np.array(
        [
            [
                (products[ranks < n * share].sum(0) - share * products.sum(0)) ** 2
                / (share * (1 - share) * n * fit.noise)
                for share in (0.25, 0.5, 0.75)
            ]
            for ranks in rows.ranks.T
        ]
    ).max(axis=1)
    level, slopes = evidence[:, 0], evidence[:, 1:]
    others = np.maximum(slopes - 4, 0) * ~np.eye(d, dtype=bool)
    score = 2 * (level + np.diag(slopes)) + others.sum(axis=1)
    assert kept.tolist() == np.argsort(-score)[:10].tolist()
    need = slopes[kept].max(axis=0)
    need[kept] = np.maximum(need[kept], score[kept] / np.arange(1, 11))
    assert regressors.tolist() == np.argsort(-need)[:10].tolist()


@given(seeds)
def test_a_jump_is_cut_exactly(seed):
    x = np.random.default_rng(seed).uniform(size=(1500, 1))
    above = x[:, 0] > 0.1 + seed % 800 / 1000
    leaves = EMLRRegressor(max_leaf_nodes=2).fit(x, 10.0 * above + x[:, 0]).apply(x)
    assert np.array_equal(leaves, above)
