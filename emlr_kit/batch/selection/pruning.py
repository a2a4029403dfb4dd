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
    left: Ints, squared_error: Floats, noise: Floats, penalties: Floats, errors: Floats
) -> tuple[Flags, Floats]:
    """At each penalty: the splits that stay; and the leaves' sum of `errors`, and their number."""
    nodes = len(left)
    kept, totals = np.zeros((len(penalties), nodes), dtype=np.bool_), np.empty((2, len(penalties)))
    cost, error, leaves = np.empty(nodes), np.empty(nodes), np.empty(nodes)
    for at, penalty in enumerate(penalties):
        for node in range(nodes - 1, -1, -1):
            cost[node], error[node], leaves[node] = squared_error[node], errors[node], 1.0
            child = left[node]
            if child >= 0 and cost[child] + cost[child + 1] + penalty * noise[node] < cost[node]:
                cost[node] = cost[child] + cost[child + 1] + penalty * noise[node]
                error[node], kept[at, node] = error[child] + error[child + 1], True
                leaves[node] = leaves[child] + leaves[child + 1]
        totals[0, at], totals[1, at] = error[0], leaves[0]
    return kept, totals
