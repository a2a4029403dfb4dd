"""The record of a chosen split, and the partition of a node's rows by it."""

import numpy as np

from emlr_kit.batch.sample import MISSING
from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import kernel

# A side of a split. UNKNOWN, for a value that the node has not seen, becomes the heavier side.
UNKNOWN, LEFT, RIGHT = 0, 1, 2

SPLIT = np.dtype(
    [
        ("start", "i8"),  # the node's rows are members[start:end]
        ("end", "i8"),
        ("column", "i8"),  # -1 if the node is not split
        ("cut", "i8"),  # the highest rank that goes left
        ("missing", "i8"),  # the side for missing values
        ("gain", "f8"),
        ("middle", "i8"),  # where the right side's rows start, after `partition`
        ("below", "f8"),  # the values on either side of the cut
        ("above", "f8"),
        ("left_weight", "f8"),
        ("right_weight", "f8"),
    ]
)


@kernel
def partition(
    rows: Floats,
    ranks: Ints,
    weight: Floats,
    size: Floats,
    n_categories: Ints,
    least: float,
    members: Ints,
    splits: Records,
    category_sides: Ints,
) -> None:
    """Move each node's left rows before its right rows, keeping their shuffled order.

    A split that was chosen from part of the rows is dropped if a side turns out too small.
    """
    for node in range(len(splits)):
        split, sides = splits[node], category_sides[node]
        column = split.column
        if column < 0:
            continue
        spare = np.empty(split.end - split.start, dtype=members.dtype)
        n_left = n_right = 0
        left_size = right_size = left_weight = right_weight = 0.0
        below, above = -np.inf, np.inf
        for at in range(split.start, split.end):
            row = members[at]
            rank, value = ranks[row, column], rows[row, column]
            if rank == MISSING:
                split.missing = split.missing or RIGHT
                left = split.missing == LEFT
            elif n_categories[column]:
                sides[rank] = sides[rank] or RIGHT
                left = sides[rank] == LEFT
            else:
                left = rank <= split.cut
                below = max(below, value if left else -np.inf)
                above = min(above, np.inf if left else value)
            # Writing to both sides avoids a branch that could not be predicted.
            members[split.start + n_left] = spare[n_right] = row
            n_left, n_right = n_left + left, n_right + 1 - left
            left_size, right_size = (
                left_size + left * size[row],
                right_size + (1 - left) * size[row],
            )
            left_weight += left * weight[row]
            right_weight += (1 - left) * weight[row]
        split.middle = split.start + n_left
        for at in range(n_right):
            members[split.middle + at] = spare[at]
        split.below, split.above = below, above
        split.left_weight, split.right_weight = left_weight, right_weight
        if min(left_size, right_size) < least:
            split.column = -1
        heavier = LEFT if left_weight >= right_weight * (1 - 1e-9) else RIGHT
        split.missing = split.missing or heavier
        for code in range(n_categories[column]):
            sides[code] = sides[code] or heavier
