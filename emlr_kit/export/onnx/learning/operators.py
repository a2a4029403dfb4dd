"""What learning needs beyond `expressions`. Only ONNX can print these."""

from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.terms.expressions import Expression, constant, given
from emlr_kit.export.onnx.graph import element_type, indices
from emlr_kit.export.onnx.printer import Operator, operator

Variables = dict[str, Expression]
Order = tuple[Expression, Expression]  # the first must be at most the second
X, Y = given("x"), given("y")  # the row's numeric features, and its label
ZERO, ONE = constant([[0.0]]), constant([[1.0]])
FALSE = ZERO > 0
NOTHING = constant([[]])


class Forecast(NamedTuple):
    value: Expression  # before the guard and the bounds
    rivals: Expression  # those that it is a weighted mean of; none for least squares


class Example(NamedTuple):
    """What a learner is given, beside the label."""

    terms: Expression  # [1, x - the leaf's centre]
    now: Forecast  # by the present equations
    made: Forecast  # when the row was predicted: the very same, unless its label is late
    usual_error: Expression
    is_unsound: Expression | None  # the label repeats the last, or an input is held at a limit


def not_(flag: Expression) -> Expression:
    return operator("Not", flag)


def any_of(flags: Expression) -> Expression:
    return _reduce_flags("ReduceSum", flags)  # a maximum of no flags would be -inf, which is true


def all_of(flags: Expression) -> Expression:
    return _reduce_flags("ReduceMin", flags)


def join(*rows: Expression) -> Expression:
    return operator("Concat", *rows, axis=1)


def pick(row: Expression, *positions: int) -> Expression:
    if isinstance(row, Operator) and row.operation == "Gather" and row.attributes == {"axis": 1}:
        return pick(row.operands[0], *row.settings[0][list(positions)])  # one operator for both
    return operator("Gather", row, settings=[indices(*positions)], axis=1)


def reshape(matrix: Expression, *shape: int) -> Expression:
    return operator("Reshape", matrix, settings=[indices(*shape)])


def product(left: Expression, right: Expression) -> Expression:
    return operator("MatMul", left, right)


def inner(left: Expression, right: Expression, *plus: Expression, **factors: Any) -> Expression:
    """left @ right.T, plus any third term. The factors `alpha` and `beta` scale the two."""
    return operator("Gemm", left, right, *plus, transB=1, **factors)


def add_outer(
    matrix: Expression, left: Expression, right: Expression, alpha: float = 1.0, beta: float = 1.0
) -> Expression:
    """beta * matrix + alpha * left.T @ right"""
    return operator("Gemm", left, right, matrix, transA=1, alpha=alpha, beta=beta)


def _reduce_flags(name: str, flags: Expression) -> Expression:
    reduced = operator(name, operator("Cast", flags, to=element_type(np.float32)))
    return operator("Cast", reduced, to=element_type(bool))
