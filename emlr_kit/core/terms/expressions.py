"""A small language for one row's arithmetic, which every target can print.

An expression is one number or flag for the row, or one for each of several columns. Targets differ
in what they make of a missing value, so arithmetic on one must sit in a branch of `where` that is
not taken, and a comparison with one, other than `equals`, behind `present(x) &`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Expression:
    operation: str
    operands: tuple["Expression", ...] = ()
    columns: tuple[str, ...] = ()  # it has a value for each of these, or else one value
    name: str = ""
    values: Floats = field(default_factory=lambda: np.zeros(0))  # its numbers, or positions

    def __add__(self, other: "Operand") -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return apply("divide", self, other)

    def __radd__(self, other: float) -> "Expression":
        return apply("add", other, self)

    def __rsub__(self, other: float) -> "Expression":
        return apply("subtract", other, self)

    def __rmul__(self, other: float) -> "Expression":
        return apply("multiply", other, self)

    def __neg__(self) -> "Expression":
        return 0 - self

    def __lt__(self, other: "Operand") -> "Expression":
        return apply("less", self, other)

    def __gt__(self, other: "Operand") -> "Expression":
        return apply("less", other, self)

    def __le__(self, other: "Operand") -> "Expression":
        return apply("at_most", self, other)

    def __ge__(self, other: "Operand") -> "Expression":
        return apply("at_most", other, self)

    def __and__(self, other: "Expression") -> "Expression":
        return apply("and", self, other)

    def __or__(self, other: "Expression") -> "Expression":
        return apply("or", self, other)

    def __abs__(self) -> "Expression":
        return apply("abs", self)

    def equals(self, other: "Operand") -> "Expression":
        return apply("equals", self, other)

    def called(self, name: str) -> "Expression":
        """Make this number a step: a target works it out once, and shows it under this name."""
        return Expression("step", (self,), self.columns, name)


Operand = Expression | float
MISSING = Expression("missing")


def apply(operation: str, *operands: Operand) -> Expression:
    parts = tuple(each if isinstance(each, Expression) else constant(each) for each in operands)
    return Expression(operation, parts, max(part.columns for part in parts))


def given(name: str, columns: tuple[str, ...] = ()) -> Expression:
    """A value that the target supplies."""
    return Expression("given", (), columns, name)


def constant(values: Any, name: str = "", columns: tuple[str, ...] = ()) -> Expression:
    """One number, or one for each column. The latter needs a name."""
    return Expression("constant", (), columns, name, np.asarray(values, dtype=np.float64))


def of_leaf(values: Floats, name: str, columns: tuple[str, ...] = ()) -> Expression:
    """The row's leaf's entry in a table of shape (leaves,) or (leaves, columns)."""
    return Expression("table", (), columns, name, values)


def select(vector: Expression, positions: Any, name: str, columns: tuple[str, ...]) -> Expression:
    """For each column, the entry of a named vector at that column's position."""
    return Expression("select", (vector,), columns, name, np.asarray(positions, dtype=np.float64))


def where(flag: Expression, then: Operand, otherwise: Operand) -> Expression:
    return apply("where", flag, then, otherwise)


def clamp(value: Expression, low: Operand, high: Operand) -> Expression:
    return apply("clamp", value, low, high)


def present(value: Expression) -> Expression:
    return apply("present", value)


def finite(value: Expression) -> Expression:
    return apply("finite", value)


def sqrt(value: Expression) -> Expression:
    return apply("sqrt", value)


def floor(value: Expression) -> Expression:
    return apply("floor", value)


def exp(value: Expression) -> Expression:
    return apply("exp", value)


def sin(value: Expression) -> Expression:
    return apply("sin", value)


def minimum(first: Operand, second: Operand) -> Expression:
    return apply("minimum", first, second)


def maximum(first: Operand, second: Operand) -> Expression:
    return apply("maximum", first, second)


def modulo(value: Expression, period: Operand) -> Expression:
    """What is left of a value after whole periods. It is never negative, as with Python's `%`."""
    return value - floor(value / period) * period


def series(values: Any, name: str) -> Expression:
    """A list of numbers that belongs to no column, for `entry` and `step_function` to read."""
    return Expression("series", (), (), name, np.asarray(values, dtype=np.float64))


def entry(vector: Expression, position: Expression) -> Expression:
    """An entry of a `series` or of the memory. The position must be whole, and always valid."""
    return apply("entry", vector, position)


def valid_position(position: Expression, last: Operand) -> Expression:
    """A whole number, held between zero and `last`. A missing one becomes zero.

    ONNX works out both branches of `where`, so even a position that goes unused must be valid.
    """
    return where(present(position), clamp(position, 0, last), 0)


def look_up(name: str, values: Any, position: Expression) -> Expression:
    """`values[position]`, for a whole number. Beyond either end it is the nearest value."""
    return entry(series(values, name), valid_position(position, len(values) - 1))


def step_function(name: str, breaks: Any, values: Any, at: Expression) -> Expression:
    """`values[k]`, where k of the `breaks` are at most `at`. The breaks are finite, and rise."""
    if len(values) != len(breaks) + 1:
        raise ValueError(f"The step function {name} needs one more value than it has breaks.")
    if not len(breaks):
        return constant(values[0])
    return apply("step_function", series(breaks, f"{name}_breaks"), series(values, name), at)


def total(terms: Expression, name: str) -> Expression:
    """The sum over the columns. The terms are a step of this name."""
    return Expression("sum", (terms.called(name),))


def product(matrix: Floats, vector: Expression, name: str) -> Expression:
    """A square matrix, which has this name, times a step that has a value for each column."""
    return Expression("product", (vector,), vector.columns, name, np.asarray(matrix, np.float64))


def parts_of(results: Iterable[Expression], *operations: str) -> list[Expression]:
    """The parts that have one of these operations, each once and after those that it needs."""
    ordered: dict[Expression, None] = {}

    def visit(expression: Expression) -> None:
        if expression not in ordered:
            for operand in expression.operands:
                visit(operand)
            ordered[expression] = None

    for result in results:
        visit(result)
    return [part for part in ordered if part.operation in operations]
