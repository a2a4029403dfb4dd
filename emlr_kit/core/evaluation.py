"""Kernels that route rows and evaluate leaf equations."""

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints, Records, read_only
from emlr_kit.core.compiler import inline, kernel, lean_kernel
from emlr_kit.core.tree import Tree, descend

_BLOCK = 128


@inline
def clamp(value: float, low: float, high: float) -> float:
    """Hold a value within limits. NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@inline
def offset(value: float, centre: float, low: float, high: float) -> float:
    """What a leaf's slope multiplies: zero if the value is missing, or infinite and unguarded."""
    distance = clamp(value, low, high) - centre
    return distance if abs(distance) < np.inf else 0.0


def flatten(rows: Floats) -> tuple[Floats, int, int]:
    """A flat view of C- or Fortran-ordered rows, and its steps between rows and features."""
    if rows.flags.f_contiguous:
        return read_only(rows.ravel("F")), 1, len(rows)
    return read_only(rows.ravel("C")), rows.shape[1], 1


def route(tree: Tree, rows: Floats) -> Ints:
    """The leaf of each encoded row, shape (n,)."""
    leaves = np.empty(len(rows), dtype=np.int64)
    _route(tree.nodes, tree.category_left, tree.depth, *flatten(rows), leaves)
    return leaves


def predict(
    rows: Floats,
    leaves: Ints,
    level: Floats,
    centre: Floats,
    slopes: Floats,
    input_limits: Floats,
    output_limits: Floats,
) -> Floats:
    """Each row's prediction by its leaf's equation, shape (n,). Other shapes are as in `Model`."""
    predictions, terms = np.empty(len(rows)), np.flatnonzero(slopes.any(axis=0)).astype(np.uint64)
    _evaluate(
        *flatten(rows),
        leaves,
        terms,
        level,
        centre,
        slopes,
        input_limits,
        output_limits,
        predictions,
    )
    return predictions


@kernel
def _route(
    nodes: Records,
    category_left: Flags,
    depth: int,
    cells: Floats,
    row_step: int,
    step: int,
    leaves: Ints,
) -> None:
    # A block of rows descends together, so that each one's wait for memory hides the others'.
    at = np.empty(_BLOCK, dtype=np.uint32)
    for start in range(0, len(leaves), _BLOCK):
        size = min(_BLOCK, len(leaves) - start)
        for row in range(size):
            at[row] = 0
        for _ in range(depth):
            moved = False
            for row in range(size):
                index = at[row]
                value = cells[np.uint64((start + row) * row_step + nodes[index].feature * step)]
                at[row] = descend(nodes, category_left, index, value)
                moved |= at[row] != index
            if not moved:
                break
        for row in range(size):
            leaves[start + row] = nodes[at[row]].leaf


@lean_kernel
def _evaluate(
    cells: Floats,
    row_step: int,
    step: int,
    leaves: Ints,
    terms: Ints,
    level: Floats,
    centre: Floats,
    slopes: Floats,
    input_limits: Floats,
    output_limits: Floats,
    predictions: Floats,
) -> None:
    for row in range(len(leaves)):
        leaf = np.uint64(leaves[row])
        total = 0.0
        for j in terms:
            value = cells[np.uint64(row * row_step) + j * np.uint64(step)]
            distance = offset(value, centre[leaf, j], input_limits[0, j], input_limits[1, j])
            total += slopes[leaf, j] * distance
        predictions[row] = clamp(
            level[leaf] + total, output_limits[0, leaf], output_limits[1, leaf]
        )
