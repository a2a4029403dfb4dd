"""Moving a split from the edge of a bucket to its exact place."""

import numpy as np

from emlr_kit.batch.buckets import sort_order
from emlr_kit.batch.node_fit import standardised
from emlr_kit.batch.sample import MISSING
from emlr_kit.batch.splits import LEFT
from emlr_kit.batch.sweep import (
    BUCKETS,
    beats,
    packed,
    side_equation,
    sweep,
)
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel

_NEAR_BUCKETS, _NEAR_ROWS = 4, 15  # the least that a fit beside the cut takes; rows for each term
_WORTH_MOVING = 12.0  # noise variances that an exact threshold must gain over a bucket's edge


@kernel
def fit_near(sums: Floats, last: int, p: int) -> tuple[Floats, float]:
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
def find_window(ranks: Ints, buckets: Ints, last: int) -> tuple[int, int, int]:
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
def weigh_sides(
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
def exact_cut(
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
