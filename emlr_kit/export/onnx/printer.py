"""Printing expressions as operators. A value is a tensor of shape (n,), or (n, columns)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emlr_kit.core.terms.expressions import Expression, Operand, apply, given
from emlr_kit.core.terms.formulas import TIME
from emlr_kit.export.onnx.graph import Graph, any_shape, indices, tensor

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "less": "Less",
    "at_most": "LessOrEqual",
    "equals": "Equal",
    "and": "And",
    "or": "Or",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "floor": "Floor",
    "exp": "Exp",
    "sin": "Sin",
    "minimum": "Min",
    "maximum": "Max",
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


def _is_flag_as_number(part: Expression) -> bool:
    """Whether it is `where(flag, 1, 0)`."""
    choices = [each.values.tolist() for each in part.operands[1:] if each.operation == "constant"]
    return part.operation == "where" and choices == [1, 0]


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
        if expression.operation == "step_function":
            return self._step_function(*expression.operands)
        graph = self.graph
        if _is_flag_as_number(expression):  # a Cast costs less than a Where
            return graph.cast(self(expression.operands[0]), self._dtype)
        operands = [self(operand) for operand in expression.operands]
        if isinstance(expression, Operator):
            inputs = *operands, *expression.settings
            return graph.add(expression.operation, *inputs, **expression.attributes)
        match expression.operation:
            case "step" if expression.operands == (TIME,) and len(expression.columns) == 1:
                return operands[0]  # onnxruntime would warn that it cannot remove an Expand
            case "step" if expression.columns != expression.operands[0].columns:
                return graph.add("Expand", operands[0], indices(len(expression.columns)))
            case "step":
                return operands[0]
            case "constant" | "series":
                with np.errstate(over="ignore"):
                    return graph.constant(expression.values.astype(self._dtype))
            case "missing":
                return graph.constant(self._dtype(np.nan))
            case "table":
                table = expression.values.astype(self._dtype)
                return graph.add("Gather", table, self.tensors["leaf"])
            case "select":
                return graph.add("Gather", operands[0], expression.values.astype(np.int64), axis=-1)
            case "entry":
                return graph.add("Gather", operands[0], graph.cast(operands[1], np.int64))
            case "product":
                return graph.add("MatMul", operands[0], expression.values.T.astype(self._dtype))
            case "sum":
                return graph.add("ReduceSum", operands[0], indices(1), keepdims=0)
            case "clamp":
                return graph.add("Min", graph.add("Max", *operands[:2]), operands[2])
            case "present":  # tract has no IsNaN for every type
                return graph.add("Equal", operands[0], operands[0])
            case "finite":
                return graph.add("Less", graph.add("Abs", operands[0]), self._dtype(np.inf))
        return graph.add(_OPERATORS[expression.operation], *operands)

    def _step_function(self, breaks: Expression, values: Expression, at: Expression) -> str:
        """A binary search, unrolled, for the number of breaks that a value has passed."""
        graph = self.graph
        levels = len(breaks.values).bit_length()
        padded = np.full(2**levels, np.nan)  # no value passes NaN
        padded[1 : len(breaks.values) + 1] = breaks.values
        table = graph.constant(padded)
        passed = graph.constant(np.int64(0))
        for level in reversed(range(levels)):
            tried = graph.add("Add", passed, np.int64(2**level))
            passes = graph.add("LessOrEqual", graph.add("Gather", table, tried), self(at))
            passed = graph.add("Where", passes, tried, passed)
        return graph.add("Gather", self(values), passed)

    def nested(self, role: str) -> "Printer":
        """A printer for a graph inside this one, which reuses what this one has already."""
        printer = Printer(self.graph.nested(role), self.tensors, self._dtype)
        printer._printed = dict(self._printed)
        return printer

    def _branch(self, flag: Expression, then: Expression, otherwise: Expression) -> str:
        chosen = self(flag)
        first = self.nested("then")
        second = self.nested("else")
        sides = (first.graph, [first(then)]), (second.graph, [second(otherwise)])
        return self.graph.choose(chosen, *sides)[0]

    def _repeat(self, loop: Expression) -> str:
        start, begins, before, after, goes_on = loop.operands
        inputs = np.int64(loop.values), self(begins), self(start)
        body = self.nested("repeat")
        count, going, body.tensors[before.name] = map(body.graph.own, ("count", "going", "value"))
        graph = body.graph.finish(
            [tensor(count, np.int64), tensor(going, bool), any_shape(body(before))],
            [tensor(body(goes_on), bool), any_shape(body(after))],
        )
        return self.graph.add("Loop", *inputs, body=graph)
