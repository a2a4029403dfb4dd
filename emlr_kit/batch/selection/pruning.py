"""Cost-complexity pruning: a split stays if it lowers the error by more than a penalty."""

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.leaves.shrinkage import NodeEquations
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.compiler import kernel
from emlr_kit.core.tree import Tree

ROUNDING_GAIN = 1e-13  # of the target's variance: a smaller gain is no evidence, even with no noise
_TINY = 1e-300  # so that an infinite penalty on a constant target is not 0 × ∞


def noise_scale(tree: Tree, moments: Moments, equations: NodeEquations) -> Floats:
    """The variance in which each node's penalty is counted, shape (nodes,).

    A gain must stand out from the node's own noise, and matter beside the whole tree's.
    """
    overall = equations.squared_error[tree.leaf_nodes].sum() / moments.weight[0]
    floor = ROUNDING_GAIN * moments.target_variance + _TINY
    return np.asarray(np.sqrt(equations.variance) * np.sqrt(overall) + floor)


@kernel
def prune(
    left: Ints, squared_error: Floats, noise: Floats, penalties: Floats
) -> tuple[Flags, Flags]:
    """The splits that stay, and the nodes that are then leaves, each (penalties, nodes)."""
    nodes = len(left)
    kept = np.zeros((len(penalties), nodes), dtype=np.bool_)
    is_leaf, cost = np.zeros((len(penalties), nodes), dtype=np.bool_), np.empty(nodes)
    for at, penalty in enumerate(penalties):
        for node in range(nodes - 1, -1, -1):
            cost[node], child = squared_error[node], left[node]
            if child >= 0 and cost[child] + cost[child + 1] + penalty * noise[node] < cost[node]:
                cost[node] = cost[child] + cost[child + 1] + penalty * noise[node]
                kept[at, node] = True
        is_leaf[at, 0] = True
        for node in range(nodes):
            if is_leaf[at, node] and kept[at, node]:
                is_leaf[at, node] = False
                is_leaf[at, left[node]] = is_leaf[at, left[node] + 1] = True
    return kept, is_leaf
