"""Moving an equation to the nearest one that keeps its signs, as `core.signs` does.

The tableau has a row for each signed gain, then a row of values and a row of flags. A value is the
gain, or the force on it if its flag says that the gain is held at zero.
"""

import numpy as np

from emlr_kit.core.arrays import Ints
from emlr_kit.core.terms.expressions import Expression, constant, where
from emlr_kit.export.onnx.graph import indices
from emlr_kit.export.onnx.learning.operators import ONE, add_outer, any_of, inner, product
from emlr_kit.export.onnx.printer import branch, operator, repeat

_MOST_PIVOTS = 100  # for each sign; Murty's rule cannot cycle, so only rounding can use them up


def signed_sums(signs: Ints) -> Expression:
    """From `pack_signs`, the matrix A whose rows sum an equation's slopes to its signed gains."""
    numbers = np.arange(1, np.abs(signs).max() + 1)
    return constant(np.sign(signs) * (np.abs(signs) == numbers[:, None]))


def obey(sums: Expression, solution: Expression, gram: Expression, moves: Expression) -> Expression:
    """For the solution's covariance C, `gram` is A C A' and `moves` is A C."""
    count = len(sums.values)
    gains = inner(solution, sums)
    tableau = repeat(
        _stack(gram, gains, constant(np.zeros((1, count)))),
        lambda tableau: _pivot(tableau, count),
        lambda tableau: any_of(_rows(tableau, count) < 0),
        _MOST_PIVOTS * count,
    )
    forces = _rows(tableau, count) * _rows(tableau, count + 1)
    moved = solution + product(forces, moves)
    # An If cannot hand back its graph's own value as it is.
    return branch(any_of(gains < 0), moved, operator("Identity", solution))


def _pivot(tableau: Expression, count: int) -> Expression:
    """Hold the first gain that is negative, or let it go if the force on it is."""
    matrix = _rows(tableau, *range(count))
    values = _rows(tableau, count)
    negative = where(values < 0, ONE, 0)
    first = product(negative, constant(np.triu(np.ones((count, count))))).equals(1)
    chosen = where(first, negative, 0)
    others = ONE - chosen
    row = product(chosen, matrix)
    pivot = inner(row, chosen)
    shares = inner(chosen, matrix) * others + chosen
    untouched = matrix * operator("Gemm", others, others, transA=1)
    return _stack(
        add_outer(untouched, shares, (chosen - row * others) / pivot),
        values * others - shares * (inner(values, chosen) / pivot),
        abs(_rows(tableau, count + 1) - chosen),
    )


def _rows(matrix: Expression, *positions: int) -> Expression:
    return operator("Gather", matrix, settings=[indices(*positions)])


def _stack(*matrices: Expression) -> Expression:
    return operator("Concat", *matrices, axis=0)
