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
        """The leaf number of each node, or -1. Leaves are numbered from left to right."""
        counts = self.sum_up(np.where(self.feature < 0, 1.0, 0.0)).astype(np.int64)
        first = np.zeros_like(counts)
        for level in self.levels[1:]:
            lefts, rights = level[::2], level[1::2]
            first[lefts] = first[self.parent[lefts]]
            first[rights] = first[lefts] + counts[lefts]
        return np.where(self.feature < 0, first, -1)

    @cached_property
    def leaf_nodes(self) -> Ints:
        """The node of each leaf."""
        nodes = np.flatnonzero(self.feature < 0)
        return nodes[np.argsort(self.leaf[nodes])]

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
        return self.levels_under(self.feature >= 0)

    @cached_property
    def depth(self) -> int:
        """The most splits between the root and a leaf."""
        return len(self.levels) - 1

    @cached_property
    def split_features(self) -> Ints:
        return np.unique(self.feature[self.feature >= 0]).astype(np.int64)

    def levels_under(self, splits: Flags) -> list[Ints]:
        """The nodes at each depth that can be reached through the flagged splits alone."""
        levels: list[Ints] = [np.zeros(1, dtype=np.int64)]
        while len(parents := levels[-1][splits[levels[-1]]]):
            levels.append(np.column_stack([self.left[parents], self.right[parents]]).ravel())
        return levels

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
        sums = values.copy()
        for level in reversed(self.levels[1:]):
            sums[self.parent[level[::2]]] = sums[level[::2]] + sums[level[1::2]]
        return sums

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
