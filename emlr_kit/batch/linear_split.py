"""The default split: the one that leaves the least error after a linear fit on each side."""

import numpy as np

from emlr_kit.batch.buckets import bucket_categories, bucket_numbers
from emlr_kit.batch.exact_cut import exact_cut, find_window, fit_near, weigh_sides
from emlr_kit.batch.node_fit import fit_node
from emlr_kit.batch.sample import MISSING
from emlr_kit.batch.screening import SWEPT_IN_FULL, shortlist
from emlr_kit.batch.splits import LEFT, RIGHT, UNKNOWN
from emlr_kit.batch.sweep import (
    BUCKETS,
    beats,
    packed,
    sum_buckets,
    sums_length,
    sweep,
)
from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import kernel

_SEARCH_ROWS = 8_192  # a larger node picks its bucket from its first rows, which are shuffled


@kernel
def find_linear_splits(
    rows: Floats,
    ranks: Ints,
    y: Floats,
    weight: Floats,
    size: Floats,
    splitters: Ints,
    n_categories: Ints,
    least: float,
    members: Ints,
    splits: Records,
    category_sides: Ints,
    slopes: Floats,
) -> None:
    """Fill in each node's best split, and turn its `slopes` from its parent's to its own."""
    d = slopes.shape[1]
    for node in range(len(splits)):
        split = splits[node]
        everyone = members[split.start : split.end]
        searched = everyone[:_SEARCH_ROWS]
        weights, sizes, node_ranks = _gather(
            ranks, weight, size, splitters, searched, len(everyone)
        )
        design, scaling, noise = fit_node(rows, y, weights, searched, slopes[node])
        if noise < 1e-20:
            continue
        kept: Ints = np.arange(len(splitters))
        regressors: Ints = np.arange(d)
        if max(d, len(splitters)) > SWEPT_IN_FULL:
            kept, regressors = shortlist(
                design, weights, node_ranks, splitters, n_categories, scaling[2, :d], noise
            )
            design = _narrow(design, regressors)
        tried, buckets, bucket_of, handicap = _candidates(
            design, weights, node_ranks, splitters, n_categories, kept
        )
        best, last, missing, gain, sums = _best_candidate(
            design, weights, sizes, buckets, handicap, least, noise
        )
        if best < 0:
            continue
        column = splitters[tried[best]]
        split.column, split.missing = column, missing
        split.gain = gain / scaling[1, d] ** 2 * len(everyone) / len(searched)
        for code in range(n_categories[column]):
            bucket = bucket_of[best, code]
            category_sides[node, code] = (
                UNKNOWN if not bucket else LEFT if bucket <= last else RIGHT
            )
        if not n_categories[column]:
            equations, noise = fit_near(sums[best], last, design.shape[1])
            window = find_window(node_ranks[tried[best]], buckets[best], last)
            changes = weigh_sides(
                rows, ranks, y, weight, everyone, column, window, scaling, regressors, equations
            )
            split.cut = exact_cut(
                ranks, size, everyone, column, missing, window, changes, least, noise
            )


@kernel
def _gather(
    ranks: Ints, weight: Floats, size: Floats, splitters: Ints, searched: Ints, n_members: int
) -> tuple[Floats, Floats, Ints]:
    """The searched rows' weights, their sizes scaled up to the whole node's, and their ranks."""
    n = len(searched)
    weights, sizes = np.empty(n), np.empty(n)
    node_ranks = np.empty((len(splitters), n), dtype=np.uint32)
    for i, row in enumerate(searched):
        weights[i], sizes[i] = weight[row], size[row] * (n_members / n)
        for s in range(len(splitters)):
            node_ranks[s, i] = ranks[row, splitters[s]]
    return weights, sizes, node_ranks


@kernel
def _narrow(design: Floats, regressors: Ints) -> Floats:
    narrow = np.empty((len(design), len(regressors) + 2))
    for i in range(len(design)):
        narrow[i, 0], narrow[i, len(regressors) + 1] = 1.0, design[i, design.shape[1] - 1]
        for k in range(len(regressors)):
            narrow[i, k + 1] = design[i, regressors[k] + 1]
    return narrow


@kernel
def _candidates(
    design: Floats, weights: Floats, ranks: Ints, splitters: Ints, n_categories: Ints, kept: Ints
) -> tuple[Ints, Ints, Ints, Floats]:
    """Bucket each kept numeric column once, and each categorical one in two orders.

    Returns, for each of these: its position in `splitters`, each row's bucket, each category's
    bucket, and the gain that ordering its categories would bring by luck, in noise variances.
    """
    count = most = 0
    for s in kept:
        count += 2 if n_categories[splitters[s]] else 1
        most = max(most, n_categories[splitters[s]])
    tried, handicap = np.empty(count, dtype=np.int64), np.zeros(count)
    buckets = np.empty((count, len(design)), dtype=np.uint8)
    bucket_of = np.empty((count, most), dtype=np.uint8)
    at = 0
    for s in kept:
        categories = n_categories[splitters[s]]
        for order in range(2 if categories else 1):
            tried[at] = s
            if categories:
                table = bucket_of[at, :categories]
                present = bucket_categories(ranks[s], design, weights, order == 1, BUCKETS, table)
                handicap[at] = 0.7 * max(present - 4, 0)
                for i in range(len(design)):
                    buckets[at, i] = table[ranks[s, i]] if ranks[s, i] != MISSING else 0
            else:
                bucket_numbers(ranks[s], BUCKETS, buckets[at])
            at += 1
    return tried, buckets, bucket_of, handicap


@kernel
def _best_candidate(
    design: Floats,
    weights: Floats,
    sizes: Floats,
    buckets: Ints,
    handicap: Floats,
    least: float,
    noise: float,
) -> tuple[int, int, int, float, Floats]:
    """The candidate (or -1), its last left bucket, side for missing values, gain, and all sums."""
    p = design.shape[1]
    sums = np.zeros((len(buckets), BUCKETS + 1, sums_length(p)))
    sum_buckets(design, weights, sizes, buckets, sums)
    sides = np.empty((sums.shape[2], 2 * BUCKETS))
    best, best_last, missing, best_score, best_gain = -1, 0, UNKNOWN, -np.inf, 0.0
    for at in range(len(buckets)):
        any_missing = sums[at, 0, packed(p, 0)] > 0
        for attempt in range(1 + any_missing):
            last, score, gain = sweep(sums[at], p, attempt == 1, least, noise, sides)
            score -= handicap[at] * noise
            if last and beats(score, best_score, noise):
                best, best_last, best_score, best_gain = at, last, score, gain
                missing = UNKNOWN if not any_missing else LEFT if attempt else RIGHT
    return best, best_last, missing, best_gain, sums
