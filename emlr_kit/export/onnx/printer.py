"""Printing expressions as operators. A value is a tensor of shape (n,), or (n, columns)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emlr_kit.export.expressions import Expression
from emlr_kit.export.onnx.graph import Graph, indices

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "less": "Less",
    "at_most": "LessOrEqual",
    "equals": "Equal",
    "and": "And",
    "or": "Or",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "where": "Where",
}


class Printer:
    """`tensors` holds what is given, by name, and `leaf`. It overrides any other named value."""

    def __init__(self, graph: Graph, tensors: Mapping[str, str], dtype: Any = np.float64) -> None:
        self.graph, self.tensors, self._dtype = graph, dict(tensors), dtype
        self._printed: dict[Expression, str] = {}

    def __call__(self, expression: Expression) -> str:
        """The tensor that holds an expression. Only what it needs is added, and only once."""
        if expression not in self._printed:
            self._printed[expression] = self.tensors.get(expression.name) or self._print(expression)
        return self._printed[expression]

    def _print(self, expression: Expression) -> str:
        graph, operands = self.graph, [self(operand) for operand in expression.operands]
        match expression.operation:
            case "step":
                return operands[0]
            case "constant":
                with np.errstate(over="ignore"):
                    return graph.constant(expression.values.astype(self._dtype))
            case "missing":
                return graph.constant(self._dtype(np.nan))
            case "table":
                table = expression.values.astype(self._dtype)
                return graph.add("Gather", table, self.tensors["leaf"])
            case "sum":
                return graph.add("ReduceSum", operands[0], indices(1), keepdims=0)
            case "clamp":
                return graph.add("Min", graph.add("Max", *operands[:2]), operands[2])
            case "present":  # tract has no IsNaN for every type
                return graph.add("Equal", operands[0], operands[0])
            case "finite":
                return graph.add("Less", graph.add("Abs", operands[0]), self._dtype(np.inf))
        return graph.add(_OPERATORS[expression.operation], *operands)
