"""Models of any shape, built without fitting, with rows that probe their edges."""

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.model import Model
from emlr_kit.core.tree import Tree


def random_model(seed, leaves=None, numeric=None, categorical=None, chain=False, offset=0.0):
    """With `chain`, each split is made in the newest leaf, so the depth is `leaves - 1`."""
    rng = np.random.default_rng(seed)
    leaves = rng.integers(1, 30) if leaves is None else leaves
    k = rng.integers(0, 3) if categorical is None else categorical
    d = rng.integers(k == 0, 5) if numeric is None else numeric
    labels = ("", "a", "b b", "温度", "z")
    categories = {f"kind {i}": labels[: rng.integers(2, 6)] for i in range(k)}
    names = tuple(f"x{j}" for j in range(d))
    centre = offset + rng.normal(size=(leaves, d))
    level = rng.normal(size=leaves)
    return Model(
        columns=Columns((*categories, *names), names, categories, {}, True),
        target="y",
        tree=_random_tree(
            rng, leaves, d, [len(each) for each in categories.values()], chain, offset
        ),
        level=level,
        centre=centre,
        slopes=rng.normal(size=(leaves, d)) * (rng.random((leaves, d)) < 0.8),
        guarded=bool(rng.random() < 0.7),
        input_limits=offset + np.outer([-1, 1], rng.uniform(3, 6, d)),
        output_limits=level + np.outer([-1, 1], rng.uniform(1, 9, leaves)),
        n_rows=np.full(leaves, 10.0),
        information=np.tile(np.eye(d + 1), (leaves, 1, 1)),
        noise=rng.uniform(0.1, 1, leaves),
        error_quantiles=np.outer([2, 3], COVERAGES),
        missing_error=np.linspace(0, 2, d + k),
        spread=np.ones(d),
        target_spread=3.0,
        in_equations=np.ones(d, dtype=bool),
        slope_signs=np.zeros(d, dtype=np.int64),
        had_missing=np.ones(d + k, dtype=bool),
        importances=np.full(d + k, 1 / (d + k)),
    )


def _random_tree(rng, leaves, d, sizes, chain, offset):
    nodes = 2 * leaves - 1
    feature, left, start = np.full((3, nodes), -1)
    threshold, sides, open_nodes = np.zeros(nodes), [], [0]
    for child in range(1, nodes, 2):
        node = open_nodes.pop(-1 if chain else rng.integers(len(open_nodes)))
        feature[node], left[node] = rng.integers(d + len(sizes)), child
        if feature[node] >= d:
            start[node] = len(sides)
            sides += list(rng.random(sizes[feature[node] - d]) < 0.5)
        elif chain:
            threshold[node] = offset - 3 + 6 * child / nodes
        else:
            threshold[node] = np.inf if rng.random() < 0.05 else offset + rng.normal()
        open_nodes += [child, child + 1]
    missing_left = (rng.random(nodes) < 0.5) & np.isfinite(threshold)
    right = np.where(left < 0, -1, left + 1)
    return Tree(feature, threshold, left, right, missing_left, start, np.array(sides, dtype=bool))


def probe_rows(model, seed, dtype=np.float64):
    """Encoded rows: ordinary, wild, missing, infinite, and on and beside each threshold."""
    rng, tree, d = np.random.default_rng(seed), model.tree, len(model.columns.numeric)
    splits = np.flatnonzero((tree.feature >= 0) & (tree.feature < d))
    n = 200 + 9 * len(splits)
    numbers = model.centre.mean(axis=0) + rng.normal(size=(n, d)) * rng.choice([1, 1, 5], (n, 1))
    numbers = numbers.astype(dtype)
    odd = rng.random((n, d)) < 0.04
    numbers[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    for i, node in enumerate(np.repeat(splits, 3)):
        value = dtype(tree.threshold[node])
        beside = np.nextafter(value, dtype(-np.inf)), value, np.nextafter(value, dtype(np.inf))
        numbers[3 * i : 3 * i + 3, tree.feature[node]] = beside if np.isfinite(value) else value
    codes = [
        rng.choice([np.nan, *range(len(each))], n) for each in model.columns.categories.values()
    ]
    return np.vstack([np.column_stack([numbers, *codes]), np.full(d + len(codes), np.nan)])


def slow_prediction(model, row):
    """The leaf and prediction of one encoded row, as the documentation words them."""
    tree, node = model.tree, 0
    while tree.feature[node] >= 0:
        value = row[tree.feature[node]]
        if np.isnan(value):
            left = tree.missing_left[node]
        elif tree.category_start[node] >= 0:
            left = tree.category_left[tree.category_start[node] + int(value)]
        else:
            left = value <= tree.threshold[node]
        node = tree.left[node] if left else tree.right[node]
    leaf, x = tree.leaf[node], row[: len(model.spread)]
    x = np.clip(x, *model.input_limits) if model.guarded else x
    x = np.where(np.isfinite(x), x, model.centre[leaf])
    prediction = model.level[leaf] + model.slopes[leaf] @ (x - model.centre[leaf])
    if model.guarded:
        prediction = np.clip(prediction, *model.output_limits[:, leaf])
    return leaf, np.clip(prediction, *model.target_bounds)
