"""Kernels that route rows and evaluate leaf equations."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from emlr_kit.core.arrays import Flags, Floats, Ints, Records, read_only
from emlr_kit.core.compiler import inline, kernel, lean_kernel, specialised
from emlr_kit.core.tree import Tree, descend

_CACHE_LINE = 8  # values
_BLOCK = 128  # rows that descend together, so that each one's wait for memory hides the others'


class Cells(NamedTuple):
    """C- or Fortran-ordered rows as one flat view, so that one kernel serves both."""

    values: NDArray[Any]
    row_step: int
    step: int  # between features


class Equations(NamedTuple):
    """Linear equations and their limits. The shapes are those in `Model`."""

    level: Floats
    centre: Floats
    slopes: Floats
    input_limits: Floats
    output_limits: Floats
    terms: Ints  # the features that have a slope in any of the equations

    @classmethod
    def of(
        cls, level: Floats, centre: Floats, slopes: Floats, inputs: Floats, outputs: Floats
    ) -> Self:
        """Lay the arrays out as the kernels are compiled for."""
        given = level, centre, slopes, inputs, outputs
        arrays = [np.array(each, np.float64, order="C") for each in given]
        return cls._make([*arrays, np.flatnonzero(slopes.any(axis=0)).astype(np.uint64)])


def flatten(rows: Floats) -> Cells:
    if rows.flags.f_contiguous:
        return Cells(read_only(rows.ravel("F")), 1, len(rows))
    return Cells(read_only(rows.ravel("C")), rows.shape[1], 1)


def route(tree: Tree, rows: Floats) -> Ints:
    """The leaf of each encoded row, shape (n,)."""
    leaves = np.empty(len(rows), dtype=np.int64)
    _route(tree.nodes, tree.category_left, tree.depth, tree.split_features, flatten(rows), leaves)
    return leaves


def predict(equations: Equations, rows: Floats, leaves: Ints) -> Floats:
    """Each row's prediction by its leaf's equation, shape (n,)."""
    predictions = np.empty(len(rows))
    _predict(equations, flatten(rows), np.ascontiguousarray(leaves, np.int64), predictions)
    return predictions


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


@inline
def cell(cells: Cells, row: int, feature: int) -> float:
    # Unsigned, so that no check for a negative index is compiled.
    at = np.uint64(row * cells.row_step) + np.uint64(feature) * np.uint64(cells.step)
    return cells.values[at]  # type: ignore[no-any-return]


@inline
def evaluate(equations: Equations, leaf: int, cells: Cells, row: int) -> float:
    """One equation's prediction for one row."""
    at = np.uint64(leaf)
    inputs = equations.input_limits
    outputs = equations.output_limits
    total = 0.0
    for j in equations.terms:
        distance = offset(cell(cells, row, j), equations.centre[at, j], inputs[0, j], inputs[1, j])
        total += equations.slopes[at, j] * distance
    return clamp(equations.level[at] + total, outputs[0, at], outputs[1, at])


@specialised
@kernel
def _route(
    nodes: Records, category_left: Flags, depth: int, features: Ints, cells: Cells, leaves: Ints
) -> float:
    """The result means nothing. It keeps the reads that fill the cache from being dropped."""
    at = np.empty(_BLOCK, dtype=np.uint32)
    touched = 0.0
    for start in range(0, len(leaves), _BLOCK):
        size = min(_BLOCK, len(leaves) - start)
        for feature in features:  # a column that few rows reach would miss the cache for each
            for row in range(0, size, _CACHE_LINE):
                touched += cell(cells, start + row, feature)
        for row in range(size):
            at[row] = 0
        for _ in range(depth):
            moved = False
            for row in range(size):
                index = at[row]
                value = cell(cells, start + row, nodes[index].feature)
                at[row] = descend(nodes, category_left, index, value)
                moved |= at[row] != index
            if not moved:
                break
        for row in range(size):
            leaves[start + row] = nodes[at[row]].leaf
    return touched


@specialised
@lean_kernel
def _predict(equations: Equations, cells: Cells, leaves: Ints, predictions: Floats) -> None:
    for row in range(len(leaves)):
        predictions[row] = evaluate(equations, leaves[row], cells, row)
