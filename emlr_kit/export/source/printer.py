"""Printing expressions as text. A language gives its forms, and says where values are kept."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from emlr_kit import __version__
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model
from emlr_kit.core.rules import Condition, Range, bounds_of
from emlr_kit.core.terms.expressions import Expression
from emlr_kit.export.arithmetic import missing_code, spellings, unseen_code

INFIX_FORMS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "less": "({0} < {1})",
    "at_most": "({0} <= {1})",
}
_BOOLEANS = {"True": ("true", "TRUE", "1"), "False": ("false", "FALSE", "0")}


class Printer(ABC):
    forms: ClassVar[dict[str, str]]  # by operation, with the operands as {0}, {1}, ...

    def text(self, expression: Expression, column: int = 0) -> str:
        """The expression, or its value for one of its columns."""
        if expression.operation == "constant" and not expression.columns:
            return self.number(float(expression.values))
        if expression.operation == "select":
            return self.selection(expression, column)
        if expression.operation == "product":
            return self.product(expression, column)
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

    def total(self, terms: Expression) -> str:
        """The sum of a step over its columns."""
        return f"({' + '.join(self.text(terms, j) for j in range(len(terms.columns)))})"

    def product(self, expression: Expression, column: int) -> str:
        """One row of a matrix times a vector, written out but for its zeros."""
        terms = [
            self.forms["multiply"].format(self.number(weight), self.text(expression.operands[0], j))
            for j, weight in enumerate(expression.values[column].tolist())
            if weight
        ]
        return f"({' + '.join(terms)})" if terms else self.number(0.0)

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def reference(self, expression: Expression, column: int) -> str:
        """Where to find a given value, a step, a series, a table's entry or a column's constant."""


class RulePrinter(Printer):
    """For a language that tests each leaf's whole rule. It also needs the form "absent"."""

    def rule(self, model: Model, leaf: int) -> list[str]:
        """The tests that a row must all pass to reach a leaf."""
        return [self._test(model.columns, *each) for each in bounds_of(model, leaf).items()]

    def _test(self, columns: Columns, name: str, condition: Condition) -> str:
        if not isinstance(condition, Range):
            codes = [columns.codes[name][label] for label in condition.values]
            codes += [missing_code(columns, name), unseen_code(columns, name)] * condition.missing
            return self.among(self.feature("code", name), codes)
        x = self.feature("x", name)
        low, high = condition.low, condition.high
        is_present, is_absent = (self.forms[form].format(x) for form in ("present", "absent"))
        if low >= high:
            return is_absent if condition.missing else f"{is_present} AND {is_absent}"
        tests = [f"{x} > {self.number(low)}" if low > -math.inf else is_present]
        tests += [f"{x} <= {self.number(high)}"] * (high < math.inf)
        test = " AND ".join(tests)
        return f"({test} OR {is_absent})" if condition.missing else test

    @abstractmethod
    def feature(self, quantity: str, name: str) -> str:
        """Where to find a column's "x" or "code". A missing x must exceed no number."""

    @abstractmethod
    def among(self, code: str, codes: list[int]) -> str: ...


def provenance(model: Model) -> str:
    return f"Written by emlr_kit {__version__}. Model fingerprint: {model.fingerprint}"


def machine_spellings(columns: Columns, name: str) -> dict[str, int]:
    """`spellings`, and how other programs spell a boolean, or a whole number held as a float."""
    codes = spellings(columns, name)
    for label, code in list(codes.items()):
        whole = (f"{label}.0",) if label.removeprefix("-").isdecimal() else ()
        for alias in _BOOLEANS.get(label, whole):
            codes.setdefault(alias, code)
    return codes


def refuse_nul(texts: list[str], language: str) -> None:
    for text in texts:
        if "\0" in text:
            raise ValueError(f"{language} cannot hold the NUL character in {text!r}. Rename it.")
