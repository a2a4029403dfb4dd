"""The default split: the one that leaves the least error after a linear fit on each side."""

import numpy as np

from emlr_kit.batch.buckets import bucket_categories, bucket_numbers, sort_order
from emlr_kit.batch.node_fit import fit_node, standardised
from emlr_kit.batch.sample import MISSING
from emlr_kit.batch.screening import SWEPT_IN_FULL, shortlist
from emlr_kit.batch.splits import LEFT, RIGHT, UNKNOWN
from emlr_kit.batch.sweep import (
    BUCKETS,
    beats,
    packed,
    side_equation,
    sum_buckets,
    sums_length,
    sweep,
)
from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import kernel

_SEARCH_ROWS = 8_192  # a larger node picks its bucket from its first rows, which are shuffled
_NEAR_BUCKETS, _NEAR_ROWS = 4, 15  # the least that a fit beside the cut takes; rows for each term
_WORTH_MOVING = 12.0  # noise variances that an exact threshold must gain over a bucket's edge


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
            equations, noise = _fit_near(sums[best], last, design.shape[1])
            window = _window(node_ranks[tried[best]], buckets[best], last)
            changes = _changes(
                rows, ranks, y, weight, everyone, column, window, scaling, regressors, equations
            )
            split.cut = _exact_cut(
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


@kernel
def _fit_near(sums: Floats, last: int, p: int) -> tuple[Floats, float]:
    """Fit each side to the buckets nearest the cut. Returns the equations and their noise.

    Further off, a side may hold other regimes, which would blur where this one ends.
    """
    weight = 0.0
    for first, stop, step in ((last, 0, -1), (last + 1, BUCKETS + 1, 1)):
        taken = 0.0
        for bucket in range(first, stop, step):
            if abs(bucket - first) < _NEAR_BUCKETS or taken < _NEAR_ROWS * p:
                taken += sums[bucket, 0]
            else:
                sums[bucket] = 0.0
        weight += taken
    # So narrow a band holds little information on the slope, so the sweep's penalty is diluted.
    dilution = 100.0 if weight >= 2 * _NEAR_ROWS * p else 1.0
    for bucket in range(BUCKETS + 1):
        for k in range(sums.shape[1]):
            sums[bucket, k] *= dilution if bucket else 0.0
    sides, equations = np.empty((sums.shape[1], 2 * BUCKETS)), np.zeros((2, p - 1))
    sweep(sums, p, False, np.inf, 0.0, sides)
    side_equation(sides, last - 1, equations[0])
    side_equation(sides, last - 1 + BUCKETS, equations[1])
    errors = sides[packed(p - 1, p - 1)]
    return equations, (errors[last - 1] + errors[last - 1 + BUCKETS]) / (weight * dilution)


@kernel
def _window(ranks: Ints, buckets: Ints, last: int) -> tuple[int, int, int]:
    """The ranks where the last left bucket starts and ends, and where the next one ends."""
    following = BUCKETS + 1
    for bucket in buckets:
        following = min(following, bucket if bucket > last else BUCKETS + 1)
    low, cut, high = np.int64(MISSING), 0, 0
    for i in range(len(ranks)):
        if buckets[i] == last:
            low, cut = min(low, ranks[i]), max(cut, ranks[i])
        elif buckets[i] == following:
            high = max(high, ranks[i])
    if following > BUCKETS:  # the split only sets missing values apart
        return np.int64(MISSING), np.int64(MISSING), 0  # type: ignore[return-value]
    return low, cut, high  # type: ignore[return-value]


@kernel
def _changes(
    rows: Floats,
    ranks: Ints,
    y: Floats,
    weight: Floats,
    members: Ints,
    column: int,
    window: tuple[int, int, int],
    scaling: Floats,
    regressors: Ints,
    equations: Floats,
) -> Floats:
    """For each member in the window: its rank, its row, and the error it adds by going left."""
    mean, scale, fitted = scaling[0], scaling[1], scaling[2]
    d = len(mean) - 1
    inside, count = np.empty(len(members) + 1, dtype=members.dtype), 0
    for row in members:
        inside[count] = row
        count += (window[0] <= ranks[row, column]) & (ranks[row, column] <= window[2])
    changes = np.empty((3, count))
    for i in range(count):
        row = inside[i]
        residual = (y[row] - mean[d]) * scale[d]
        for j in range(d):
            residual -= fitted[j] * standardised(rows[row, j], mean[j], scale[j])
        left, right = residual - equations[0, 0], residual - equations[1, 0]
        for k, j in enumerate(regressors):
            value = standardised(rows[row, j], mean[j], scale[j])
            left, right = left - equations[0, k + 1] * value, right - equations[1, k + 1] * value
        changes[0, i], changes[1, i] = ranks[row, column], row
        changes[2, i] = weight[row] * (left * left - right * right)
    return changes


@kernel
def _exact_cut(
    ranks: Ints,
    size: Floats,
    members: Ints,
    column: int,
    missing: int,
    window: tuple[int, int, int],
    changes: Floats,
    least: float,
    noise: float,
) -> int:
    """Move the cut to where the two fits part best, since a jump is rarely on a bucket's edge."""
    left_size = total_size = 0.0
    for row in members:
        rank = ranks[row, column]
        total_size += size[row]
        left_size += size[row] * (rank < window[0] if rank != MISSING else missing == LEFT)
    order = sort_order(changes[0])
    cut, lowest, error = window[1], np.inf, 0.0
    for at in range(len(order)):
        rank = changes[0, order[at]]
        left_size += size[int(changes[1, order[at]])]
        error += changes[2, order[at]]
        if at + 1 < len(order) and rank == changes[0, order[at + 1]]:
            continue
        cost = error - _WORTH_MOVING * noise * (rank == window[1])
        if min(left_size, total_size - left_size) >= least and beats(-cost, -lowest, noise):
            cut, lowest = int(rank), cost
    return cut
