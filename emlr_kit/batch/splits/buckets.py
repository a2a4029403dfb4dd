"""Putting a node's rows into ordered buckets, whose edges are the candidate splits."""

import numpy as np

from emlr_kit.batch.rows.sample import MISSING, ROUNDING_MARGIN
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel, lean_kernel


@lean_kernel
def bucket_numbers(ranks: Ints, count: int, buckets: Ints) -> None:
    """Number the buckets 1 to `count`, each an equal share of the ranks. Missing values get 0."""
    low, high = MISSING, np.uint32(0)
    for i in range(len(ranks)):
        low = min(low, ranks[i])
        high = max(high, ranks[i] if ranks[i] != MISSING else np.uint32(0))
    scale = count / (float(high) - float(low) + 1)
    for i in range(len(ranks)):
        bucket = 1 + np.int32((float(ranks[i]) - float(low)) * scale)
        buckets[i] = bucket if ranks[i] != MISSING else 0


@kernel
def bucket_categories(
    codes: Ints, design: Floats, weight: Floats, by_slope: bool, count: int, bucket_of: Ints
) -> int:
    """Order categories by their residuals' mean, or by the slope on which they differ most.

    `design` has rows [1, regressors, residual]. Writes each category's bucket, 0 for one that is
    not in the node, and returns how many are in it.
    """
    slot = np.zeros(len(bucket_of), dtype=np.int64)
    present = 0
    for code in codes:
        if code != MISSING and slot[code] == 0:
            present += 1
            slot[code] = present
    terms = design.shape[1] - 1
    cross, squares = np.zeros((terms, present)), np.zeros((terms, present))
    for row in range(len(codes)):
        if codes[row] != MISSING:
            at = slot[codes[row]] - 1
            for k in range(terms):
                cross[k, at] += weight[row] * design[row, k] * design[row, terms]
                squares[k, at] += weight[row] * design[row, k] ** 2

    chosen, most = 0, -1.0
    for k in range(1, terms if by_slope else 0):
        explained = 0.0
        for at in range(present):
            explained += cross[k, at] ** 2 / (squares[k, at] + 1)
        if explained > most * (1 + ROUNDING_MARGIN):
            chosen, most = k, explained
    effect = np.empty(present)
    for at in range(present):
        effect[at] = cross[chosen, at] / (squares[chosen, at] + 1)
    place = np.empty(present, dtype=np.int64)
    for position, at in enumerate(sort_order(effect)):
        place[at] = position
    for code in range(len(slot)):
        bucket_of[code] = 1 + place[slot[code] - 1] * count // present if slot[code] else 0
    return present


@kernel
def sort_order(keys: Floats) -> Ints:
    """A stable argsort: a merge sort, which compiles several times faster than numba's own."""
    n = len(keys)
    order, merged = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64)
    for i in range(n):
        order[i] = i
    width = 1
    while width < n:
        for start in range(0, n, 2 * width):
            middle, end = min(start + width, n), min(start + 2 * width, n)
            left, right = start, middle
            for at in range(start, end):
                if right == end or (left < middle and keys[order[left]] <= keys[order[right]]):
                    merged[at], left = order[left], left + 1
                else:
                    merged[at], right = order[right], right + 1
        order, merged, width = merged, order, 2 * width
    return order
