"""Scoring every candidate cut of a node by the linear fits on its two sides.

A row is a vector [1, regressors, residual] of length p. Its products with itself are kept as a
packed lower triangle, and summed into one of a column's buckets. Bucket 0 holds missing values.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.splits.records import LEFT, RIGHT, UNKNOWN
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline, kernel, lean_kernel

SIDE_PENALTY = 0.3  # a ridge, in rows: keeps a side with few rows from fitting them perfectly
# A lopsided split wins by chance more easily, so an even one gets this many noise variances for
# each factor of e in the product of the sides' weights.
_BALANCE = 4.0
_TIE = 1e-6  # noise variances: scores closer than this differ by rounding
_CUTS_AT_ONCE = 32  # enough to fill the processor's vectors, and few enough to stay in its cache
_LANES = 2 * _CUTS_AT_ONCE  # the left sides, then the right sides
_STAGGER = 8  # rows a power of two apart would all compete for a few lines of the cache
_PADDING = 16  # a multiple of this many sums leaves a vectorised loop no remainder


class Cut(NamedTuple):
    candidate: int  # -1 if no cut is allowed
    last: int  # the last bucket on the left
    missing: int  # the side for missing values
    gain: float


@inline
def packed(i: int, j: int) -> int:
    return i * (i + 1) // 2 + j


@inline
def beats(score: float, best: float, noise: float) -> bool:
    """Compare with a margin, so that rounding never decides between equal splits."""
    return score - _TIE * noise > best


@kernel
def sum_buckets(design: Floats, weight: Floats, size: Floats, buckets: Ints, count: int) -> Floats:
    """Sum `design` (n, p) by `buckets` (candidates, n), into shape (candidates, count + 1, sums).

    The triangle is followed by the rows' size. Buckets from 1 up are summed cumulatively.
    """
    p = design.shape[1]
    products = np.zeros((packed(p, 0) + _PADDING) // _PADDING * _PADDING)
    sums = np.zeros((len(buckets), count + 1, len(products)))
    for row in range(len(design)):
        at = 0
        for i in range(p):
            weighted = weight[row] * design[row, i]
            for j in range(i + 1):
                products[at] = weighted * design[row, j]
                at += 1
        products[at] = size[row]
        for candidate in range(len(buckets)):
            bucket = buckets[candidate, row]
            for k in range(len(products)):
                sums[candidate, bucket, k] += products[k]
    for candidate in range(len(buckets)):
        for bucket in range(2, count + 1):
            for k in range(len(products)):
                sums[candidate, bucket, k] += sums[candidate, bucket - 1, k]
    return sums


@kernel
def sweep(sums: Floats, p: int, least: float, noise: float, bias: Floats) -> Cut:
    """The best cut between buckets. Each candidate's score is lowered by its `bias` in noises."""
    cuts = _allowed_cuts(sums, packed(p, 0), least)
    sides, squares = np.empty((packed(p, 0), _LANES + _STAGGER)), packed(p - 1, p - 1)
    before = sums[0, 0, squares] + sums[0, -1, squares] if len(sums) else 0.0
    best, best_score = Cut(-1, 0, UNKNOWN, 0.0), -np.inf
    for start in range(0, len(cuts), _CUTS_AT_ONCE):
        some = cuts[start : start + _CUTS_AT_ONCE]
        _load_sides(sums, some, sides)
        _factor(sides, p)
        for left in range(len(some)):
            candidate, right = some[left, 0], left + _CUTS_AT_ONCE
            gain = before - sides[squares, left] - sides[squares, right]
            # After factoring, entry 0 is one over the root of a side's weight.
            balance = -2 * _BALANCE * math.log(sides[0, left] * sides[0, right])
            score = gain + (balance - bias[candidate]) * noise
            if beats(score, best_score, noise):
                best, best_score = Cut(candidate, some[left, 1], some[left, 2], gain), score
    return best


@kernel
def _allowed_cuts(sums: Floats, size: int, least: float) -> Ints:
    """Rows of (candidate, last bucket on the left, side for missing values)."""
    cuts, count = np.empty((2 * len(sums) * sums.shape[1], 3), dtype=np.int64), 0
    for candidate in range(len(sums)):
        absent, present = sums[candidate, 0, size], sums[candidate, -1, size]
        for missing in (RIGHT, LEFT):
            so_far = 0.0
            for last in range(1, sums.shape[1] if absent or missing == RIGHT else 0):
                filled, so_far = sums[candidate, last, size] > so_far, sums[candidate, last, size]
                left = so_far + absent * (missing == LEFT)
                if filled and min(left, present + absent - left) >= least:
                    cuts[count, 0], cuts[count, 1] = candidate, last
                    cuts[count, 2] = missing if absent else UNKNOWN
                    count += 1
    return cuts[:count]


@lean_kernel
def _load_sides(sums: Floats, cuts: Ints, sides: Floats) -> None:
    for lane in range(_CUTS_AT_ONCE):
        at = min(lane, len(cuts) - 1)  # spare lanes repeat a cut, so that they stay finite
        own, to_left = sums[cuts[at, 0]], 1.0 if cuts[at, 2] == LEFT else 0.0
        absent, below, present = own[0], own[cuts[at, 1]], own[-1]
        for k in range(len(sides)):
            sides[k, lane] = below[k] + to_left * absent[k]
            sides[k, lane + _CUTS_AT_ONCE] = present[k] - below[k] + (1 - to_left) * absent[k]


@lean_kernel
def _factor(sides: Floats, p: int) -> None:
    """Cholesky-factor every side at once, one in each lane, which no library call can do.

    The diagonal is left as reciprocals, but for its last entry: the squared error that remains.
    """
    for i in range(p):
        for j in range(i + 1):
            entry = packed(i, j)
            for k in range(j):
                first, second = packed(i, k), packed(j, k)
                for lane in range(_LANES):
                    sides[entry, lane] -= sides[first, lane] * sides[second, lane]
            if j < i:
                pivot = packed(j, j)
                for lane in range(_LANES):
                    sides[entry, lane] *= sides[pivot, lane]
            elif i < p - 1:
                for lane in range(_LANES):
                    sides[entry, lane] = 1 / math.sqrt(abs(sides[entry, lane]) + SIDE_PENALTY)
