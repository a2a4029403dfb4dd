"""The published split: over every threshold, the least squared error around the sides' means."""

import numpy as np

from emlr_kit.batch.rows.sample import MISSING
from emlr_kit.batch.splits.buckets import sort_order
from emlr_kit.batch.splits.records import LEFT, RIGHT, UNKNOWN, Nodes, Rows, is_too_small
from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import kernel, specialised

_TIE = 1e-13  # of a node's sum of squares: columns whose gains are closer tie, and the first wins
_CUT_TIE = 1e-12  # likewise among one column's cuts, as a share of the gain


@specialised
@kernel
def find_mean_splits(rows: Rows, nodes: Nodes) -> None:
    """Fill in the best split of each node."""
    ranks, y, weight, size = rows.ranks, rows.y, rows.weight, rows.size
    for node in range(len(nodes.splits)):
        split = nodes.splits[node]
        if is_too_small(rows, split):
            continue
        members = nodes.members[split.start : split.end]
        # Each row's weight, weighted target and size. The target is shifted to keep its digits.
        terms, total = np.empty((len(members), 3)), np.zeros(3)
        squares = 0.0
        for i, row in enumerate(members):
            shifted = y[row] - y[members[0]]
            terms[i, 0], terms[i, 1], terms[i, 2] = weight[row], weight[row] * shifted, size[row]
            squares += weight[row] * shifted**2
            for k in range(3):
                total[k] += terms[i, k]
        if squares == 0:
            continue
        split.gain = -1.0
        for column in rows.splitters:
            keys = np.empty(len(members))
            for i, row in enumerate(members):
                keys[i] = ranks[row, column] if ranks[row, column] != MISSING else np.inf
            means = _replace_codes_by_means(keys, terms, rows.n_categories[column])
            gain, cut, missing = _scan(keys, terms, total, rows.least)
            if gain >= 0 and gain > split.gain + _TIE * squares:
                split.column, split.gain, split.missing = column, gain, missing
                split.cut = 0 if len(means) else int(cut)
                for code, mean in enumerate(means):
                    side = LEFT if mean <= cut else RIGHT
                    nodes.category_sides[node, code] = side if mean == mean else UNKNOWN


@kernel
def _replace_codes_by_means(keys: Floats, terms: Floats, n_categories: int) -> Floats:
    """The best set of categories is a run of them in order of their means."""
    means, weights = np.zeros(n_categories), np.zeros(n_categories)
    for i in range(len(keys) if n_categories else 0):
        if keys[i] < np.inf:
            means[int(keys[i])] += terms[i, 1]
            weights[int(keys[i])] += terms[i, 0]
    for code in range(n_categories):
        means[code] /= weights[code]
    for i in range(len(keys) if n_categories else 0):
        if keys[i] < np.inf:
            keys[i] = means[int(keys[i])]
    return means


@kernel
def _scan(keys: Floats, terms: Floats, total: Floats, least: float) -> tuple[float, float, int]:
    """The best gain (or -1), the highest key on its left, and its side for missing values."""
    order = sort_order(keys)
    present, absent = len(keys), np.zeros(3)
    while present and keys[order[present - 1]] == np.inf:
        present -= 1
        for k in range(3):
            absent[k] += terms[order[present], k]
    best, cut, missing = -1.0, 0.0, UNKNOWN
    for with_missing in range(2 if present < len(keys) else 1):
        weight, target = with_missing * absent[0], with_missing * absent[1]
        size = with_missing * absent[2]
        for at in range(min(present, len(keys) - 1) - with_missing):
            i = order[at]
            weight, target, size = weight + terms[i, 0], target + terms[i, 1], size + terms[i, 2]
            if keys[i] == keys[order[at + 1]] or min(size, total[2] - size) < least:
                continue
            excess = target - weight * total[1] / total[0]
            gain = excess**2 * total[0] / (weight * (total[0] - weight))
            if best * (1 + _CUT_TIE) < gain < np.inf:
                best, cut = gain, keys[i]
                missing = UNKNOWN if present == len(keys) else LEFT if with_missing else RIGHT
    return best, cut, missing
