"""What a node's rows say about its equation, in a form that merges exactly."""

from typing import NamedTuple, Self

import numpy as np

from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel, lean_kernel
from emlr_kit.core.tree import Tree

_BLOCK = 256  # rows multiplied at once, which stay in the cache
_NO_ROWS = 1e-9  # the weight by which an empty node is divided
_MOST_CELLS = 200_000_000  # of scatter matrices; a fit keeps several sets of this size


class Grouped(NamedTuple):
    """Rows by leaf: those of leaf i are at members[spans[i, 0] : spans[i, 1]]."""

    rows: Floats  # the regressors are its first columns
    y: Floats
    weight: Floats
    members: Ints
    spans: Ints


class Moments(NamedTuple):
    """For each node, moments of [regressors, target], with missing values filled in."""

    weight: Floats  # (nodes,)
    mean: Floats  # (nodes, d + 1)
    scatter: Floats  # (nodes, d + 1, d + 1): sums of products about the mean
    extremes: Floats  # (nodes, 2, d + 1): the lowest and highest values seen

    @classmethod
    def empty(cls, nodes: int, d: int) -> Self:
        extremes = np.empty((nodes, 2, d + 1))
        extremes[:, 0], extremes[:, 1] = np.inf, -np.inf
        return cls(
            np.zeros(nodes), np.zeros((nodes, d + 1)), np.zeros((nodes, d + 1, d + 1)), extremes
        )

    @property
    def positive_weight(self) -> Floats:
        return np.maximum(self.weight, _NO_ROWS)

    @property
    def spreads(self) -> Floats:
        """The standard deviations over all rows, shape (d + 1,)."""
        return np.asarray(np.sqrt(np.diag(self.scatter[0]) / self.weight[0]))

    @property
    def target_variance(self) -> float:
        return float(self.scatter[0, -1, -1] / self.weight[0])

    def at(self, nodes: Ints) -> Self:
        return type(self)(*(each[nodes] for each in self))

    def known_means(self, tree: Tree) -> Floats:
        """The means, with its parent's for a node that has seen no value of a column."""
        means = self.mean.copy()
        _inherit_means(tree.parent, means)
        return means

    def leaf_centres(self, tree: Tree) -> Floats:
        """Each leaf's means of the regressors, shape (leaves, d)."""
        return np.ascontiguousarray(self.known_means(tree)[tree.leaf_nodes, :-1])

    def merged(self, other: Self) -> Self:
        """The moments of both sets of rows, node by node."""
        count = len(self.weight)
        both = type(self)(*map(np.concatenate, zip(self, other, strict=True)))
        _merge(both, np.arange(count) + count, np.arange(count))
        return both.at(np.arange(count))


def measure(tree: Tree, grouped: Grouped, fill: Floats, workers: Workers) -> Moments:
    """The moments of every node.

    `fill`, shape (leaves, d), stands in for missing values; where it is NaN, the mean of the
    leaf's other values does.
    """
    if len(tree.feature) * (fill.shape[1] + 1) ** 2 > _MOST_CELLS:
        raise ValueError(
            f"{tree.n_leaves:,} leaves with {fill.shape[1]:,} columns each would take too much "
            "memory. Raise min_samples_leaf, set max_leaf_nodes, or name fewer linear_features."
        )
    moments = Moments.empty(len(tree.feature), fill.shape[1])
    leaves, spans = tree.leaf_nodes, grouped.spans

    def measure_some(part: slice) -> None:
        _measure(grouped._replace(spans=spans[part]), fill[part], leaves[part], moments)

    workers.map(measure_some, workers.groups(spans[:, 1] - spans[:, 0]))
    children = np.arange(len(tree.feature) - 1, 0, -1)
    _merge(moments, children, tree.parent[children])
    return moments


@kernel
def _measure(grouped: Grouped, fill: Floats, nodes: Ints, moments: Moments) -> None:
    rows, y, weight, members, spans = grouped
    weights, means, scatters, extremes = moments
    d = fill.shape[1]
    block, origin, seen = np.empty((_BLOCK, d + 1)), np.empty(d + 1), np.empty(d + 1)
    for leaf, node in enumerate(nodes):
        own = members[spans[leaf, 0] : spans[leaf, 1]]
        mean, low, high = means[node], extremes[node, 0], extremes[node, 1]
        for j in range(d + 1):
            origin[j], seen[j] = np.nan, 0.0
        for row in own:
            weights[node] += weight[row]
            for j in range(d + 1):
                value = rows[row, j] if j < d else y[row]
                if value == value:
                    low[j], high[j] = min(low[j], value), max(high[j], value)
                else:
                    value = fill[leaf, j]
                if value == value:
                    # Measuring from one of its values keeps a constant column exact.
                    origin[j] = value if seen[j] == 0 else origin[j]
                    mean[j] += weight[row] * (value - origin[j])
                    seen[j] += weight[row]
        for j in range(d + 1):
            mean[j] = origin[j] + mean[j] / seen[j]  # NaN if the leaf has no such value

        for start in range(0, len(own), _BLOCK):
            count = min(_BLOCK, len(own) - start)
            for i in range(count):
                row = own[start + i]
                root = np.sqrt(weight[row])
                for j in range(d):
                    distance = (
                        rows[row, j] if rows[row, j] == rows[row, j] else fill[leaf, j]
                    ) - mean[j]
                    block[i, j] = root * distance if distance == distance else 0.0
                block[i, d] = root * (y[row] - mean[d])
            products = np.dot(block[:count].T, block[:count])
            for j in range(d + 1):
                for k in range(d + 1):
                    scatters[node, j, k] += products[j, k]


@kernel
def _merge(moments: Moments, sources: Ints, targets: Ints) -> None:
    """Add each source node to its target, in turn. A mean of NaN takes the other's value."""
    weights, means, scatters, extremes = moments
    p = means.shape[1]
    gap = np.empty(p)
    for at in range(len(sources)):
        source, target = sources[at], targets[at]
        total = weights[source] + weights[target]
        share = weights[source] / total if total else 0.0
        for j in range(p):
            if weights[target] == 0 or means[target, j] != means[target, j]:
                means[target, j] = means[source, j]
            gap[j] = (
                means[source, j] - means[target, j] if means[source, j] == means[source, j] else 0.0
            )
            means[target, j] += share * gap[j]
            extremes[target, 0, j] = min(extremes[target, 0, j], extremes[source, 0, j])
            extremes[target, 1, j] = max(extremes[target, 1, j], extremes[source, 1, j])
        for j in range(p):
            for k in range(p):
                between = share * weights[target] * gap[j] * gap[k]
                scatters[target, j, k] += scatters[source, j, k] + between
        weights[target] = total


@lean_kernel
def _inherit_means(parent: Ints, means: Floats) -> None:
    for node in range(len(parent)):
        for j in range(means.shape[1]):
            if means[node, j] != means[node, j]:
                means[node, j] = means[parent[node], j] if node else 0.0
