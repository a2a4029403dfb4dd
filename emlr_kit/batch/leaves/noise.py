"""How noisy each leaf is, judged from its own rows and steadied by its neighbours'."""

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.leaves.shrinkage import ROUNDING_VARIANCE, NodeEquations
from emlr_kit.core.arrays import Floats
from emlr_kit.core.tree import Tree

_PARENT_ROWS = 12.0  # the weight of its parent's noise in a node's
_LEAST_SPARE = 0.1  # the share of a leaf's rows that count as spare, however many terms it has


def leaf_noise(tree: Tree, moments: Moments, equations: NodeEquations) -> Floats:
    """Each leaf's residual standard deviation, shape (leaves,)."""
    fitted = equations.moved * (1 + np.count_nonzero(equations.slopes, axis=1))
    errors = tree.sum_up(equations.squared_error)
    spare_rows = tree.sum_up(np.maximum(moments.weight - fitted, _LEAST_SPARE * moments.weight))

    least = ROUNDING_VARIANCE * moments.target_variance
    variance = np.full(len(errors), max(errors[0] / spare_rows[0], least))
    for level in tree.levels[1:]:
        prior, rows = variance[tree.parent[level]], spare_rows[level]
        own = (errors[level] + prior) / (rows + 1)
        # A geometric mean, so that a noisy neighbour cannot swamp a quiet leaf.
        share = rows / (rows + _PARENT_ROWS)
        variance[level] = own**share * prior ** (1 - share)
    return np.asarray(np.sqrt(variance[tree.leaf_nodes]))
