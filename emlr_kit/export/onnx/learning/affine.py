"""Many small sums as one matrix product, since an operator costs more to start than to run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms.expressions import Expression, constant, maximum
from emlr_kit.export.onnx.learning.operators import join
from emlr_kit.export.onnx.printer import Operator, operator


class Affine:
    """Works out expressions that are affine in the `sources`, whose widths are given.

    If any source is not finite, neither is any result.
    """

    def __init__(self, sources: Mapping[Expression, int]) -> None:
        self._joined = join(*sources)
        # An expression is a matrix, with a row for each source's number and last one for constants.
        self._size = sum(sources.values()) + 1
        columns = np.split(np.eye(self._size), np.cumsum(list(sources.values())), axis=1)
        self._sources = dict(zip(sources, columns, strict=False))

    def __call__(self, *expressions: Expression) -> Expression:
        """The expressions, end to end."""
        return self._product([self._matrix(each) for each in expressions])

    def maxima(self, *expressions: Expression) -> Expression:
        """The same for expressions that may each be the larger of two affine ones."""
        sides = [e.operands if e.operation == "maximum" else (e, e) for e in expressions]
        pairs = [np.broadcast_arrays(*map(self._matrix, each)) for each in sides]
        return maximum(*map(self._product, zip(*pairs, strict=True)))

    def _product(self, matrices: Any) -> Expression:
        matrix = np.hstack(matrices)
        return operator("Gemm", self._joined, constant(matrix[:-1]), constant(matrix[-1:]))

    def _matrix(self, expression: Expression) -> Floats:
        if expression in self._sources:
            return self._sources[expression]
        match expression.operation, expression.operands:
            case "constant", ():
                return np.outer(np.eye(self._size)[-1], expression.values)
            case "add", (first, second):
                return self._matrix(first) + self._matrix(second)
            case "subtract", (first, second):
                return self._matrix(first) - self._matrix(second)
            case "multiply", (first, Expression(operation="constant", values=factor)):
                return self._matrix(first) * factor
            case "Gather", (row,) if isinstance(expression, Operator):
                return self._matrix(row)[:, expression.settings[0]]
        raise ValueError(f"The operation {expression.operation!r} is not affine in the sources.")
