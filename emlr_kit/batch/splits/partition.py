"""Sending a node's rows to the two sides of its split."""

import numpy as np

from emlr_kit.batch.rows.sample import MISSING, ROUNDING_MARGIN
from emlr_kit.batch.splits.records import LEFT, RIGHT, Nodes, Rows
from emlr_kit.core.arrays import Records
from emlr_kit.core.compiler import kernel, lean_kernel, specialised


@specialised
@kernel
def partition(rows: Rows, nodes: Nodes) -> None:
    """Move each node's left rows before its right rows, keeping their shuffled order.

    A split that was chosen from part of the rows is dropped if a side turns out too small.
    """
    values, ranks, weight, size, members = (
        rows.values,
        rows.ranks,
        rows.weight,
        rows.size,
        nodes.members,
    )
    for node in range(len(nodes.splits)):
        split, sides = nodes.splits[node], nodes.category_sides[node]
        column = split.column
        if column < 0:
            continue
        n_categories = rows.n_categories[column]
        spare = np.empty(split.end - split.start, dtype=members.dtype)
        n_left = n_right = 0
        left_size = right_size = left_weight = right_weight = 0.0
        below, above = -np.inf, np.inf
        for at in range(split.start, split.end):
            row = members[at]
            rank, value = ranks[row, column], values[row, column]
            if rank == MISSING:
                split.missing = split.missing or RIGHT
                left = split.missing == LEFT
            elif n_categories:
                sides[rank] = sides[rank] or RIGHT
                left = sides[rank] == LEFT
            else:
                left = rank <= split.cut
                below = max(below, value if left else -np.inf)
                above = min(above, np.inf if left else value)
            # Writing to both sides avoids a branch that could not be predicted.
            members[split.start + n_left] = spare[n_right] = row
            n_left, n_right = n_left + left, n_right + 1 - left
            left_size += left * size[row]
            right_size += (1 - left) * size[row]
            left_weight += left * weight[row]
            right_weight += (1 - left) * weight[row]
        split.middle = split.start + n_left
        for at in range(n_right):
            members[split.middle + at] = spare[at]
        split.below, split.above = below, above
        split.left_weight = left_weight
        if min(left_size, right_size) < rows.least:
            split.column = -1
        heavier = LEFT if left_weight >= right_weight * (1 - ROUNDING_MARGIN) else RIGHT
        split.missing = split.missing or heavier
        for code in range(n_categories):
            sides[code] = sides[code] or heavier


@specialised
@lean_kernel
def write_children(level: Records, children: Records) -> None:
    """Fill in the two sides of each node that was split, in order."""
    at = 0
    for split in level:
        if split.column >= 0:
            left, right = children[at], children[at + 1]
            left.start, left.end, left.weight = split.start, split.middle, split.left_weight
            right.start, right.end = split.middle, split.end
            right.weight = split.weight - split.left_weight
            left.column = right.column = -1
            at += 2
