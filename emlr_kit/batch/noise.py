"""How noisy each leaf is, judged from its own rows and steadied by its neighbours'."""

import numpy as np

from emlr_kit.batch.moments import Moments
from emlr_kit.batch.shrinkage import Equations
from emlr_kit.core.arrays import Floats
from emlr_kit.core.tree import Tree

_PARENT_ROWS = 12.0  # how many rows' worth of trust a node puts in its parent's noise


def leaf_noise(tree: Tree, moments: Moments, equations: Equations) -> Floats:
    """Each leaf's residual standard deviation, shape (leaves,)."""
    fitted = equations.trust * (1 + np.count_nonzero(equations.slopes, axis=1))
    errors = tree.sum_up(equations.squared_error)
    spare_rows = tree.sum_up(np.maximum(moments.weight - fitted, 0.1 * moments.weight))

    total = moments.scatter[0, -1, -1] / moments.weight[0]
    variance = np.full(len(errors), max(errors[0] / spare_rows[0], 1e-24 * total))
    for level in tree.levels[1:]:
        prior, rows = variance[tree.parent[level]], spare_rows[level]
        own = (errors[level] + prior) / (rows + 1)
        # A geometric mean, so that a noisy neighbour cannot swamp a quiet leaf.
        share = rows / (rows + _PARENT_ROWS)
        variance[level] = own**share * prior ** (1 - share)
    return np.asarray(np.sqrt(variance[tree.leaf_nodes]))
