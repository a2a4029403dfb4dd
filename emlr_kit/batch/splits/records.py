"""What the kernels that split nodes are given, and what they fill in."""

from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline

# A side of a split. UNKNOWN, for a value that the node has not seen, becomes the heavier side.
UNKNOWN, LEFT, RIGHT = 0, 1, 2

SPLIT = np.dtype(
    [
        ("start", "i8"),  # the node's rows are members[start:end]
        ("end", "i8"),
        ("weight", "f8"),
        ("column", "i8"),  # -1 if the node is not split
        ("cut", "i8"),  # the highest rank that goes left
        ("missing", "i8"),  # the side for missing values
        ("gain", "f8"),
        ("middle", "i8"),  # where the right side's rows start, after `partition`
        ("below", "f8"),  # the values on either side of the cut
        ("above", "f8"),
        ("left_weight", "f8"),
    ]
)


class Rows(NamedTuple):
    """The fields of `Sample` by these names, and how large a leaf must be."""

    values: Floats
    ranks: Ints
    y: Floats
    weight: Floats
    splitters: Ints
    n_categories: Ints
    size: Floats  # (n,): what each row counts toward a leaf's size
    least: float
    searched: int  # a larger node picks its cut from this many rows, and places it on all
    rows_a_bucket: int
    fewest_to_split: int = 0  # rows
    lightest_to_split: float = 0.0


class Nodes(NamedTuple):
    """Some nodes of one level of the tree."""

    members: Ints  # the rows of the whole tree, grouped by node
    splits: Records  # (nodes,)
    category_sides: Ints  # (nodes, most categories)
    slopes: Floats  # (nodes, d): the parent's, until the node has been fitted


@inline
def is_too_small(rows: Rows, split: Any) -> bool:
    n_members, weight = int(split.end - split.start), float(split.weight)
    return n_members < rows.fewest_to_split or weight < rows.lightest_to_split
