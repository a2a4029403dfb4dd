"""Moving a split from the edge of a bucket to its exact place."""

from typing import NamedTuple

import numpy as np

from emlr_kit.batch.rows.sample import MISSING
from emlr_kit.batch.splits.buckets import sort_order
from emlr_kit.batch.splits.node_fit import NodeFit, standardised
from emlr_kit.batch.splits.records import LEFT, Rows
from emlr_kit.batch.splits.sweep import SIDE_PENALTY, beats, packed
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel
from emlr_kit.core.factors import solve_cholesky

_NEAR_BUCKETS, _NEAR_ROWS = 4, 15  # the least that a fit beside the cut takes; rows for each term
_CLEAR_ROWS = 10  # for each term: the least that it keeps when it leaves out the cut's own bucket
# A narrow band holds little information on the slope, which the usual ridge would flatten.
_NARROW_PENALTY = SIDE_PENALTY / 100
_WORTH_MOVING = 12.0  # noise variances that an exact threshold must gain over a bucket's edge


class Window(NamedTuple):
    """The two buckets beside a cut, as ranks of one column."""

    column: int
    low: int  # where the left one starts
    cut: int  # and ends
    high: int  # where the right one ends
    missing: int  # the side for missing values


@kernel
def fit_near(sums: Floats, last: int, p: int) -> tuple[Floats, float]:
    """Fit each side to the buckets nearest the cut. Returns the equations and their noise.

    Further off, a side may hold other regimes, which would blur where this one ends. `sums` is
    one candidate's, from `sum_buckets`.
    """
    count, enough = len(sums) - 1, _NEAR_ROWS * p
    first, end = max(last - _NEAR_BUCKETS, 0), min(last + _NEAR_BUCKETS, count)
    while first > 0 and sums[last, 0] - sums[first, 0] < enough:
        first -= 1
    while end < count and sums[end, 0] - sums[last, 0] < enough:
        end += 1
    # The true edge lies in one of the two buckets at the cut, so they are used only if needed.
    inner, outer = last - 1, min(last + 1, count)
    if inner <= first or sums[inner, 0] - (sums[first, 0] if first else 0.0) < _CLEAR_ROWS * p:
        inner = last
    if sums[end, 0] - sums[outer, 0] < _CLEAR_ROWS * p:
        outer = last
    weight = sums[end, 0] - sums[outer, 0] + sums[inner, 0] - (sums[first, 0] if first else 0.0)
    penalty = _NARROW_PENALTY if weight >= enough else SIDE_PENALTY

    equations, gram, error = np.empty((2, p - 1)), np.empty((p - 1, p - 1)), 0.0
    for side, (start, stop) in enumerate(((first, inner), (outer, end))):
        band = np.empty(packed(p, 0))
        for k in range(len(band)):
            band[k] = sums[stop, k] - (sums[start, k] if start else 0.0)
        for i in range(p - 1):
            equations[side, i] = band[packed(p - 1, i)]
            for j in range(i + 1):
                gram[i, j] = gram[j, i] = band[packed(i, j)] + penalty * (i == j)
        solve_cholesky(np.linalg.cholesky(gram), equations[side])
        error += band[packed(p - 1, p - 1)]
        for i in range(p - 1):
            error -= equations[side, i] * band[packed(p - 1, i)]
    return equations, error / weight


@kernel
def find_window(ranks: Ints, buckets: Ints, last: int, column: int, missing: int) -> Window:
    none = np.int64(MISSING)
    following = none
    for bucket in buckets:
        following = min(following, bucket if bucket > last else none)
    if following == none:  # the split only sets missing values apart
        return Window(column, none, none, 0, missing)  # type: ignore[arg-type]
    low, cut, high = none, 0, 0
    for i in range(len(ranks)):
        if buckets[i] == last:
            low, cut = min(low, ranks[i]), max(cut, ranks[i])
        elif buckets[i] == following:
            high = max(high, ranks[i])
    return Window(column, low, cut, high, missing)  # type: ignore[arg-type]


@kernel
def weigh_sides(
    rows: Rows, members: Ints, window: Window, fit: NodeFit, regressors: Ints, equations: Floats
) -> Floats:
    """For each member in the window: its rank, its size, and the error it adds by going left."""
    values, ranks, mean, scale, d = rows.values, rows.ranks, fit.mean, fit.scale, len(fit.slopes)
    inside, count = np.empty(len(members) + 1, dtype=members.dtype), 0
    for row in members:
        inside[count], rank = row, ranks[row, window.column]
        count += (window.low <= rank) & (rank <= window.high)
    changes = np.empty((3, count))
    for i in range(count):
        row = inside[i]
        residual = (rows.y[row] - mean[d]) * scale[d]
        for j in range(d):
            residual -= fit.slopes[j] * standardised(values[row, j], mean[j], scale[j])
        left, right = residual - equations[0, 0], residual - equations[1, 0]
        for k, j in enumerate(regressors):
            value = standardised(values[row, j], mean[j], scale[j])
            left, right = left - equations[0, k + 1] * value, right - equations[1, k + 1] * value
        changes[0, i], changes[1, i] = ranks[row, window.column], rows.size[row]
        changes[2, i] = rows.weight[row] * (left * left - right * right)
    return changes


@kernel
def exact_cut(rows: Rows, members: Ints, window: Window, changes: Floats, noise: float) -> int:
    """Move the cut to where the two fits part best, since a jump is rarely on a bucket's edge."""
    ranks, size = rows.ranks, rows.size
    left_size = total_size = 0.0
    for row in members:
        rank = ranks[row, window.column]
        total_size += size[row]
        left_size += size[row] * (rank < window.low if rank != MISSING else window.missing == LEFT)
    order = sort_order(changes[0])
    cut, lowest, error = window.cut, np.inf, 0.0
    for at in range(len(order)):
        rank = changes[0, order[at]]
        left_size += changes[1, order[at]]
        error += changes[2, order[at]]
        if at + 1 < len(order) and rank == changes[0, order[at + 1]]:
            continue
        cost = error - _WORTH_MOVING * noise * (rank == window.cut)
        if min(left_size, total_size - left_size) >= rows.least and beats(-cost, -lowest, noise):
            cut, lowest = int(rank), cost
    return cut
