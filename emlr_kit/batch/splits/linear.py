"""The default split: the one that leaves the least error after a linear fit on each side."""

from typing import NamedTuple

import numpy as np

from emlr_kit.batch.rows.sample import MISSING
from emlr_kit.batch.splits.buckets import bucket_categories, bucket_numbers
from emlr_kit.batch.splits.exact_cut import exact_cut, find_window, fit_near, weigh_sides
from emlr_kit.batch.splits.node_fit import fit_node
from emlr_kit.batch.splits.records import LEFT, RIGHT, UNKNOWN, Nodes, Rows, is_too_small
from emlr_kit.batch.splits.screening import SWEPT_IN_FULL, shortlist
from emlr_kit.batch.splits.sweep import sum_buckets, sweep
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel, specialised

_FEWEST_BUCKETS, _MOST_BUCKETS = 4, 32  # powers of two, so that the median is always an edge
_EXACT_FIT = 1e-20  # of the target's variance: what is left is rounding
# Sorting categories by their residuals gains about this many noise variances for each, by chance,
# beyond the few whose order is worth no more than a numeric column's choice of cuts.
_SORTING_BIAS, _FREE_CATEGORIES = 0.7, 4


class Searched(NamedTuple):
    """The rows of a node from which its split is chosen."""

    weight: Floats
    size: Floats  # scaled up to the whole node's
    ranks: Ints  # (splitters, rows)


class Candidates(NamedTuple):
    """Ways to put a node's rows in order: one for a numeric column, two for a categorical one."""

    splitter: Ints  # the position in `splitters`
    buckets: Ints  # (candidates, rows)
    category_buckets: Ints  # (candidates, most categories)
    bias: Floats  # what the order gains by chance, in noise variances


@specialised
@kernel
def find_linear_splits(rows: Rows, nodes: Nodes) -> None:
    """Fill in each node's best split, and turn its `slopes` from its parent's to its own."""
    d, splitters = nodes.slopes.shape[1], rows.splitters
    for node in range(len(nodes.splits)):
        split = nodes.splits[node]
        if is_too_small(rows, split):
            continue
        members = nodes.members[split.start : split.end]
        first = members[: rows.searched]  # they are shuffled
        searched = _gather(rows, first, len(members))
        fit = fit_node(rows.values, rows.y, searched.weight, first, nodes.slopes[node])
        if fit.noise < _EXACT_FIT:
            continue
        kept: Ints = np.arange(len(splitters))
        regressors: Ints = np.arange(d)
        design = fit.design
        if max(d, len(splitters)) > SWEPT_IN_FULL:
            kept, regressors = shortlist(rows, fit, searched.weight, searched.ranks)
            design = _narrow(design, regressors)
        count, p = _FEWEST_BUCKETS, design.shape[1]
        while count < _MOST_BUCKETS and count * rows.rows_a_bucket < len(first):
            count *= 2
        candidates = _candidates(rows, design, searched, kept, count)
        sums = sum_buckets(design, searched.weight, searched.size, candidates.buckets, count)
        best, last, missing, gain = sweep(sums, p, rows.least, fit.noise, candidates.bias)
        if best < 0:
            continue
        column = splitters[candidates.splitter[best]]
        split.column, split.missing = column, missing
        split.gain = gain / fit.scale[d] ** 2 * len(members) / len(first)
        for code in range(rows.n_categories[column]):
            bucket = candidates.category_buckets[best, code]
            side = LEFT if bucket <= last else RIGHT
            nodes.category_sides[node, code] = side if bucket else UNKNOWN
        if not rows.n_categories[column]:
            ranks = searched.ranks[candidates.splitter[best]]
            window = find_window(ranks, candidates.buckets[best], last, column, missing)
            equations, noise = fit_near(sums[best], last, p)
            changes = weigh_sides(rows, members, window, fit, regressors, equations)
            split.cut = exact_cut(rows, members, window, changes, noise)


@kernel
def _gather(rows: Rows, chosen: Ints, n_members: int) -> Searched:
    n, ranks, splitters = len(chosen), rows.ranks, rows.splitters
    weights, sizes = np.empty(n), np.empty(n)
    node_ranks = np.empty((len(splitters), n), dtype=np.uint32)
    for i, row in enumerate(chosen):
        weights[i], sizes[i] = rows.weight[row], rows.size[row] * (n_members / n)
        for s in range(len(splitters)):
            node_ranks[s, i] = ranks[row, splitters[s]]
    return Searched(weights, sizes, node_ranks)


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
    rows: Rows, design: Floats, searched: Searched, kept: Ints, n_buckets: int
) -> Candidates:
    count = most = 0
    for s in kept:
        count += 2 if rows.n_categories[rows.splitters[s]] else 1
        most = max(most, rows.n_categories[rows.splitters[s]])
    splitter, bias = np.empty(count, dtype=np.int64), np.zeros(count)
    buckets = np.empty((count, len(design)), dtype=np.uint8)
    category_buckets = np.empty((count, most), dtype=np.uint8)
    at = 0
    for s in kept:
        categories, ranks = rows.n_categories[rows.splitters[s]], searched.ranks[s]
        for order in range(2 if categories else 1):
            splitter[at] = s
            if categories:
                table, by_slope = category_buckets[at, :categories], order == 1
                present = bucket_categories(
                    ranks, design, searched.weight, by_slope, n_buckets, table
                )
                bias[at] = _SORTING_BIAS * max(present - _FREE_CATEGORIES, 0)
                for i in range(len(design)):
                    buckets[at, i] = table[ranks[i]] if ranks[i] != MISSING else 0
            else:
                bucket_numbers(ranks, n_buckets, buckets[at])
            at += 1
    return Candidates(splitter, buckets, category_buckets, bias)
