"""Printing expressions as text. A language gives its forms, and says where values are kept."""

from abc import ABC, abstractmethod
from typing import ClassVar

from emlr_kit import __version__
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import Expression

INFIX_FORMS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "less": "({0} < {1})",
    "at_most": "({0} <= {1})",
}


class Printer(ABC):
    forms: ClassVar[dict[str, str]]  # by operation, with the operands as {0}, {1}, ...

    def text(self, expression: Expression, column: int = 0) -> str:
        """The expression, or its value for one of its columns."""
        if expression.operation == "constant" and not expression.columns:
            return self.number(float(expression.values))
        if expression.operation == "select":
            return self.selection(expression, column)
        if expression.name:
            return self.reference(expression, column)
        if expression.operation == "sum":
            return self.total(expression.operands[0])
        if expression.operation in ("entry", "step_function"):
            return self.looked_up(expression, column)
        return self.by_form(expression, column)

    def by_form(self, expression: Expression, column: int) -> str:
        operands = (self.text(operand, column) for operand in expression.operands)
        return self.forms[expression.operation].format(*operands)

    def looked_up(self, expression: Expression, column: int) -> str:
        """An entry of a series, or the value of a step function."""
        return self.by_form(expression, column)

    def selection(self, expression: Expression, column: int) -> str:
        return self.text(expression.operands[0], int(expression.values[column]))

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def reference(self, expression: Expression, column: int) -> str:
        """Where to find a given value, a step, a series, a table's entry or a column's constant."""

    @abstractmethod
    def total(self, terms: Expression) -> str:
        """The sum of a step over its columns."""


def provenance(model: Model) -> str:
    return f"Written by emlr_kit {__version__}. Model fingerprint: {model.fingerprint}"


def refuse_memory(model: Model, target: str) -> None:
    if model.columns.has_memory:
        raise ValueError(
            f"This model has lags, which need a memory of earlier rows, and {target} takes each "
            "row alone. Export it to ONNX or C, or fit it without lags."
        )


def refuse_nul(texts: list[str], language: str) -> None:
    for text in texts:
        if "\0" in text:
            raise ValueError(f"{language} cannot hold the NUL character in {text!r}. Rename it.")
