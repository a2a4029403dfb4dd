"""Printing expressions as operators. A value is a tensor of shape (n,), or (n, columns)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emlr_kit.core.terms.expressions import Expression, Operand, apply, given
from emlr_kit.export.onnx.graph import Graph, any_shape, indices, tensor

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


@dataclass(frozen=True, eq=False)
class Operator(Expression):
    """Any ONNX operator. Its `settings` are further inputs, constants of any type."""

    settings: Sequence[Any] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


def operator(
    name: str, *operands: Operand, settings: Sequence[Any] = (), **attributes: Any
) -> Expression:
    return Operator(name, apply(name, *operands).operands, settings=settings, attributes=attributes)


def branch(flag: Expression, then: Expression, otherwise: Expression) -> Expression:
    """As `where` with one flag, but only the side that is taken is worked out."""
    return apply("branch", flag, then, otherwise)


def repeat(
    start: Expression,
    step: Callable[[Expression], Expression],
    goes_on: Callable[[Expression], Expression],
    most: int,
) -> Expression:
    """Apply `step` for as long as `goes_on` holds of the value, but `most` times at most."""
    before = given("repeated")
    after = step(before)
    begins, continues = (operator("Squeeze", goes_on(each)) for each in (start, after))
    operands = start, begins, before, after, continues
    return Expression("repeat", operands, values=np.array(most))


class Printer:
    """`tensors` holds what is given, by name, and `leaf`. It overrides any other named value."""

    def __init__(self, graph: Graph, tensors: Mapping[str, str], dtype: Any = np.float64) -> None:
        self.graph = graph
        self.tensors = dict(tensors)
        self._dtype = dtype
        self._printed: dict[Expression, str] = {}

    def __call__(self, expression: Expression) -> str:
        """The tensor that holds an expression. Only what it needs is added, and only once."""
        if expression not in self._printed:
            self._printed[expression] = self.tensors.get(expression.name) or self._print(expression)
        return self._printed[expression]

    def assign(self, expression: Expression, tensor: str) -> None:
        """Take an expression to be held by a tensor that was made elsewhere."""
        self._printed[expression] = tensor

    def _print(self, expression: Expression) -> str:
        if expression.operation == "branch":
            return self._branch(*expression.operands)
        if expression.operation == "repeat":
            return self._repeat(expression)
        graph = self.graph
        operands = [self(operand) for operand in expression.operands]
        if isinstance(expression, Operator):
            inputs = *operands, *expression.settings
            return graph.add(expression.operation, *inputs, **expression.attributes)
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
            case "select":
                return graph.add("Gather", operands[0], expression.values.astype(np.int64), axis=-1)
            case "sum":
                return graph.add("ReduceSum", operands[0], indices(1), keepdims=0)
            case "clamp":
                return graph.add("Min", graph.add("Max", *operands[:2]), operands[2])
            case "present":  # tract has no IsNaN for every type
                return graph.add("Equal", operands[0], operands[0])
            case "finite":
                return graph.add("Less", graph.add("Abs", operands[0]), self._dtype(np.inf))
        return graph.add(_OPERATORS[expression.operation], *operands)

    def _nested(self, role: str) -> "Printer":
        """A printer for a graph inside this one, which reuses what this one has already."""
        printer = Printer(self.graph.nested(role), self.tensors, self._dtype)
        printer._printed = dict(self._printed)
        return printer

    def _branch(self, flag: Expression, then: Expression, otherwise: Expression) -> str:
        chosen = self(flag)
        first = self._nested("then")
        second = self._nested("else")
        sides = (first.graph, [first(then)]), (second.graph, [second(otherwise)])
        return self.graph.choose(chosen, *sides)[0]

    def _repeat(self, loop: Expression) -> str:
        start, begins, before, after, goes_on = loop.operands
        inputs = np.int64(loop.values), self(begins), self(start)
        body = self._nested("repeat")
        count, going, body.tensors[before.name] = map(body.graph.own, ("count", "going", "value"))
        graph = body.graph.finish(
            [tensor(count, np.int64), tensor(going, bool), any_shape(body(before))],
            [tensor(body(goes_on), bool), any_shape(body(after))],
        )
        return self.graph.add("Loop", *inputs, body=graph)
