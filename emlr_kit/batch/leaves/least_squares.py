"""Plain least squares in each leaf, for models without shrinkage."""

import numpy as np

from emlr_kit.batch.leaves.moments import Grouped
from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import kernel
from emlr_kit.core.factors import absorb, find_free_directions, solve


@kernel
def factor_leaves(grouped: Grouped, centre: Floats) -> Floats:
    """Each leaf's factor of [1, x - centre, y], shape (leaves, d + 1, d + 2)."""
    rows, y, weight, members, spans = grouped
    d = centre.shape[1]
    factors, vector = np.zeros((len(spans), d + 1, d + 2)), np.empty(d + 2)
    for leaf in range(len(spans)):
        for row in members[spans[leaf, 0] : spans[leaf, 1]]:
            root = np.sqrt(weight[row])
            vector[0], vector[d + 1] = root, root * y[row]
            for j in range(d):
                distance = rows[row, j] - centre[leaf, j]
                vector[j + 1] = root * distance if distance == distance else 0.0
            absorb(factors[leaf], vector, centre[leaf])
    return factors


@kernel
def merge_factors(first: Floats, second: Floats, centre: Floats) -> Floats:
    """The factors of both sets of rows, which were measured from the same centres."""
    merged = first.copy()
    for leaf in range(len(merged)):
        for row in second[leaf]:
            absorb(merged[leaf], row.copy(), centre[leaf])
    return merged


def solve_leaves(factors: Floats) -> Floats:
    """Each leaf's [level, slopes], with the least norm where its rows leave a choice."""
    p = factors.shape[1]
    solutions, free = np.empty((len(factors), p)), np.empty((p, p))
    for factor, solution in zip(factors, solutions, strict=True):
        find_free_directions(factor, free)
        solve(factor, free, solution)
    return solutions
