"""Scoring every candidate threshold of a column by the linear fits on its two sides.

A row is a vector [1, regressors, residual] of length p. Its products with itself are kept as a
packed lower triangle, and summed into one of a column's buckets. Bucket 0 holds missing values.
"""

import math

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline, kernel, lean_kernel

BUCKETS = 32
_SLOPE_PENALTY = 0.3  # in rows: keeps a side with few rows from fitting them perfectly
_LEVEL_PENALTY = 0.3
# A lopsided split wins by luck more easily, so an even one gets this many noise variances for
# each factor of e in the product of the sides' weights.
_BALANCE = 4.0


@inline
def packed(i: int, j: int) -> int:
    return i * (i + 1) // 2 + j


@inline
def sums_length(p: int) -> int:
    """The triangle, then the rows' size, then padding so that loops have no remainder."""
    return (packed(p, 0) + 16) // 16 * 16


@kernel
def sum_buckets(design: Floats, weight: Floats, size: Floats, buckets: Ints, sums: Floats) -> None:
    """Add `design` (n, p) into `sums` (columns, BUCKETS + 1, length) by `buckets` (columns, n)."""
    p = design.shape[1]
    products = np.zeros(sums.shape[2])
    for row in range(len(design)):
        at = 0
        for i in range(p):
            weighted = weight[row] * design[row, i]
            for j in range(i + 1):
                products[at] = weighted * design[row, j]
                at += 1
        products[at] = size[row]
        for column in range(len(buckets)):
            bucket = buckets[column, row]
            for k in range(len(products)):
                sums[column, bucket, k] += products[k]


@lean_kernel
def sweep(
    sums: Floats, p: int, missing_left: bool, least: float, noise: float, sides: Floats
) -> tuple[int, float, float]:
    """Find the last bucket of the best left side. Returns it (or 0), its score and its gain.

    `sums` is one column's, from `sum_buckets`. `sides`, of shape (length, 2 * BUCKETS), is left
    holding the factored sums of each candidate's left side, then of each one's right side.
    """
    size = packed(p, 0)
    for k in range(size + 1):
        running = sums[0, k] if missing_left else 0.0
        for bucket in range(BUCKETS):
            running += sums[bucket + 1, k]
            sides[k, bucket] = running
        total = running if missing_left else running + sums[0, k]
        for bucket in range(BUCKETS):
            sides[k, BUCKETS + bucket] = total - sides[k, bucket]
    squares = packed(p - 1, p - 1)
    before = sides[squares, 0] + sides[squares, BUCKETS]
    _factor(sides, p)

    best, best_score, best_gain = 0, -np.inf, 0.0
    for left in range(BUCKETS):
        right = BUCKETS + left
        if sums[left + 1, size] > 0 and min(sides[size, left], sides[size, right]) >= least:
            gain = before - sides[squares, left] - sides[squares, right]
            # After factoring, entry 0 is one over the root of a side's weight.
            score = gain - 2 * _BALANCE * noise * math.log(sides[0, left] * sides[0, right])
            if beats(score, best_score, noise):
                best, best_score, best_gain = left + 1, score, gain
    return best, best_score, best_gain


@inline
def beats(score: float, best: float, noise: float) -> bool:
    """Compare with a margin, so that rounding never decides between equal splits."""
    return score - 1e-6 * noise > best


@lean_kernel
def _factor(sides: Floats, p: int) -> None:
    """Cholesky-factor every side at once, one in each lane.

    The diagonal is left as reciprocals, but for its last entry: the squared error that remains.
    """
    for i in range(p):
        for j in range(i + 1):
            entry = packed(i, j)
            for k in range(j):
                first, second = packed(i, k), packed(j, k)
                for lane in range(2 * BUCKETS):
                    sides[entry, lane] -= sides[first, lane] * sides[second, lane]
            if j < i:
                pivot = packed(j, j)
                for lane in range(2 * BUCKETS):
                    sides[entry, lane] *= sides[pivot, lane]
            elif i < p - 1:
                penalty = _SLOPE_PENALTY if i else _LEVEL_PENALTY
                for lane in range(2 * BUCKETS):
                    sides[entry, lane] = 1 / math.sqrt(abs(sides[entry, lane]) + penalty)


@lean_kernel
def side_equation(sides: Floats, lane: int, equation: Floats) -> None:
    """Write the coefficients of [1, regressors] that one lane of a sweep has fitted."""
    last = len(equation)
    for j in range(last - 1, -1, -1):
        total = sides[packed(last, j), lane]
        for i in range(j + 1, last):
            total -= sides[packed(i, j), lane] * equation[i]
        equation[j] = total * sides[packed(j, j), lane]
