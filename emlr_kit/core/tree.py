"""The frozen tree, and the routing of a row to its leaf."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints, Records
from emlr_kit.core.compiler import inline

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("feature", "u4"),
        ("children", "u4", 3),  # left, right, and for a missing value
        ("category_start", "i4"),
        ("leaf", "i4"),
    ]
)


@dataclass(frozen=True, eq=False)
class Tree:
    """A binary tree as arrays of shape (nodes,). Node 0 is the root; parents precede children.

    A missing value (NaN) goes left if `missing_left`. A number goes left if it is at most
    `threshold`, which is infinity where a split only sets missing values apart. A category goes
    left if `category_left[category_start + code]`.
    """

    feature: Ints  # -1 at a leaf
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Flags
    category_start: Ints  # -1 unless the node splits on categories
    category_left: Flags  # one run for each such node, as long as its feature has categories

    @cached_property
    def leaf(self) -> Ints:
        """The leaf number of each node, or -1."""
        leaf = np.full(len(self.feature), -1)
        leaf[self.leaf_nodes] = np.arange(self.n_leaves)
        return leaf

    @cached_property
    def leaf_nodes(self) -> Ints:
        """The node of each leaf. Leaves are numbered from left to right."""
        feature, left, right = self.feature.tolist(), self.left.tolist(), self.right.tolist()
        leaves, waiting = [], [0]
        while waiting:
            if feature[node := waiting.pop()] < 0:
                leaves.append(node)
            else:
                waiting += right[node], left[node]
        return np.array(leaves)

    @property
    def n_leaves(self) -> int:
        return (len(self.feature) + 1) // 2

    @cached_property
    def parent(self) -> Ints:
        """The parent of each node, or -1."""
        parent = np.full(len(self.feature), -1)
        splits = np.flatnonzero(self.feature >= 0)
        parent[self.left[splits]] = parent[self.right[splits]] = splits
        return parent

    @cached_property
    def levels(self) -> list[Ints]:
        """The nodes at each depth, from the root down."""
        return np.split(
            np.argsort(self._depths, kind="stable"), np.bincount(self._depths)[:-1].cumsum()
        )

    @cached_property
    def depth(self) -> int:
        """The most splits between the root and a leaf."""
        return max(self._depths)

    @cached_property
    def _depths(self) -> list[int]:
        depths = [0]
        for parent in self.parent[1:].tolist():
            depths.append(depths[parent] + 1)
        return depths

    @cached_property
    def split_features(self) -> Ints:
        return np.unique(self.feature[self.feature >= 0]).astype(np.int64)

    @cached_property
    def nodes(self) -> Records:
        """The nodes packed for kernels. A leaf leads to itself, so a descent may overrun."""
        nodes = np.zeros(len(self.feature), NODE)
        own = np.arange(len(nodes))
        is_leaf = self.feature < 0
        nodes["threshold"] = self.threshold
        nodes["feature"] = np.maximum(self.feature, 0)
        children = self.left, self.right, np.where(self.missing_left, self.left, self.right)
        nodes["children"] = np.where(is_leaf, own, children).T
        nodes["category_start"] = self.category_start
        nodes["leaf"] = self.leaf
        return nodes

    def sum_up(self, values: Floats) -> Floats:
        """For each node, the sum of `values`, shape (nodes,), over the leaves below it."""
        sums, parent = np.where(self.feature < 0, values, 0).tolist(), self.parent.tolist()
        for node in range(len(sums) - 1, 0, -1):
            sums[parent[node]] += sums[node]
        return np.array(sums)

    def path(self, leaf: int) -> list[tuple[int, bool]]:
        """The splits from the root to a leaf, each as (node, whether the path goes left)."""
        return list(self._climb(int(self.leaf_nodes[leaf])))[::-1]

    def _climb(self, node: int) -> Iterator[tuple[int, bool]]:
        while (parent := int(self.parent[node])) >= 0:
            yield parent, bool(self.left[parent] == node)
            node = parent


@inline
def descend(nodes: Records, category_left: Flags, index: int, value: float) -> int:
    """The child of node `index` for a row whose split feature has this value."""
    node = nodes[index]
    # Arithmetic in place of branches, which no processor could predict here.
    side = np.uint32(not value <= node.threshold) + np.uint32(value != value)
    if len(category_left) and node.category_start >= 0 and value == value:
        side = np.uint32(not category_left[node.category_start + int(value)])
    return node.children[side]  # type: ignore[no-any-return]


@inline
def find_leaf(nodes: Records, category_left: Flags, row: Floats) -> int:
    index = np.uint32(0)
    while nodes[index].leaf < 0:
        index = descend(nodes, category_left, index, row[nodes[index].feature])  # type: ignore[assignment, arg-type]
    return nodes[index].leaf  # type: ignore[no-any-return]
