"""Unrolled expressions as statements of Structured Text.

A PLC has no NaN, so a missing value is the constant MISSING. It works out every argument of SEL,
and may stop on an overflow or a division by zero, so arithmetic that depends on a flag is in an IF.
"""

from typing import ClassVar

from emlr_kit.core.terms.expressions import Expression, given
from emlr_kit.export.source.plc_text import Names, branches, indented, real, wrapped
from emlr_kit.export.source.printer import INFIX_FORMS, RulePrinter
from emlr_kit.export.source.unrolling import Unrolled, is_plain, replaced

# How tightly each operator binds, so that only the brackets that matter are printed.
_COMPARISONS = "less", "at_most", "equals", "present", "absent", "finite"
_BINDING = {"or": 1, "and": 2, **dict.fromkeys(_COMPARISONS, 3), "sum": 4, "add": 4, "subtract": 4}
_BINDING |= {"multiply": 5, "divide": 5}
_TURNED = {"less": ">", "at_most": ">="}


class Statements(RulePrinter):
    forms: ClassVar[dict[str, str]] = {name: form[1:-1] for name, form in INFIX_FORMS.items()} | {
        "equals": "{0} = {1}",
        "and": "{0} AND {1}",
        "or": "{0} OR {1}",
        "not": "NOT ({0})",
        "abs": "ABS({0})",
        "sqrt": "SQRT({0})",
        "exp": "EXP({0})",
        "sin": "SIN({0})",
        "minimum": "MIN({0}, {1})",
        "maximum": "MAX({0}, {1})",
        "where": "SEL({0}, {2}, {1})",
        "clamp": "LIMIT({1}, {0}, {2})",
        "present": "{0} <> MISSING",
        "finite": "{0} <> MISSING",
        "absent": "{0} = MISSING",
        "missing": "MISSING",
    }

    def __init__(self, unrolled: Unrolled, names: Names, numeric: tuple[str, ...]) -> None:
        self.scratch: dict[str, str] = {}  # the variables that the statements need, with types
        self._unrolled = unrolled
        self._names = names
        self._numeric = numeric

    def number(self, value: float) -> str:
        return real(value)

    def reference(self, expression: Expression, column: int) -> str:
        return expression.name

    def feature(self, quantity: str, name: str) -> str:
        if quantity == "x":
            return self.text(self._unrolled.feature(self._numeric.index(name)))
        return self._unrolled.given(quantity, name).name

    def among(self, code: str, codes: list[int]) -> str:
        tests = [f"{code} = {real(each)}" for each in codes] or ["FALSE"]
        return f"({' OR '.join(tests)})" if len(tests) > 1 else tests[0]

    def looked_up(self, expression: Expression, column: int) -> str:
        array, place = expression.operands
        if self._unrolled.lines.get(array) == 1:
            return array.name
        return f"{array.name}[{self.whole(place)}]"

    def whole(self, part: Expression) -> str:
        is_known = part.operation == "constant"
        return str(int(part.values)) if is_known else f"LREAL_TO_DINT({self.text(part)})"

    def text(self, expression: Expression, column: int = 0) -> str:
        operation = expression.operation
        if operation not in _BINDING:
            return super().text(expression)
        texts = []
        for k, operand in enumerate(expression.operands):
            # Floats do not associate, so a later operand keeps its brackets among its equals.
            needed = _BINDING[operation] + (k > 0 and operation not in ("and", "or"))
            text = self.text(operand)
            is_loose = _BINDING.get(operand.operation, needed) < needed
            is_mixed = (operation, operand.operation) == ("or", "and")
            follows_sign = k > 0 and needed > _BINDING["add"] and text.startswith("-")
            texts.append(f"({text})" if is_loose or is_mixed or follows_sign else text)
        if operation in _TURNED and expression.operands[0].operation == "constant":
            return f"{texts[1]} {_TURNED[operation]} {texts[0]}"
        return " + ".join(texts) if operation == "sum" else self.forms[operation].format(*texts)

    def assign(self, target: str, value: Expression) -> list[str]:
        part = _first_needing_statements(value)
        if part is None:
            return wrapped(f"{target} := {self.text(value)};")
        if part.operation != "where":
            lines, found = self._floor(part) if part.operation == "floor" else self._search(part)
            return [*lines, *self.assign(target, replaced(value, part, found))]
        cases: list[tuple[str | None, list[str]]] = []
        while part is not None and part.operation == "where":
            flag, then, otherwise = part.operands
            cases.append((self.text(flag), self.assign(target, replaced(value, part, then))))
            value = replaced(value, part, otherwise)
            part = _first_needing_statements(value) or (
                value if value.operation == "where" else None
            )
        return branches([*cases, (None, self.assign(target, value))])

    def push(self, line: Expression, value: Expression, places: Expression) -> list[str]:
        """Move a delay line on, and fill the places that this leaves free."""
        last = self._unrolled.lines[line] - 1
        name, entry, count = line.name, self.text(value), self.whole(places)
        if not last:
            moved = [f"{name} := {entry};"]
            return moved if count == "1" else branches([(f"{count} > 0", moved)])
        self.scratch |= {"k": "DINT", "places": "DINT"}
        shift, fill = [f"{name}[k] := {name}[k - places];"], [f"{name}[k] := {entry};"]
        body = indented(branches([("k >= places", shift), (None, fill)]))
        return [f"places := {count};", f"FOR k := {last} TO 0 BY -1 DO", *body, "END_FOR;"]

    def empty(self, line: Expression) -> list[str]:
        if not (last := self._unrolled.lines[line] - 1):
            return [f"{line.name} := MISSING;"]
        return [f"FOR k := 0 TO {last} DO", f"    {line.name}[k] := MISSING;", "END_FOR;"]

    def _floor(self, part: Expression) -> tuple[list[str], Expression]:
        """The standard has no FLOOR. Whichever way a conversion rounds, this is right."""
        value = self.text(part.operands[0])
        name = self._names.new("rounded_down")
        self.scratch[name] = "LREAL"
        lines = wrapped(f"{name} := DINT_TO_LREAL(LREAL_TO_DINT({value}));")
        return lines + branches([(f"{name} > {value}", [f"{name} := {name} - 1.0;"])]), given(name)

    def _search(self, part: Expression) -> tuple[list[str], Expression]:
        """Bisect a step function's breaks."""
        breaks, values, at = part.operands
        name = self._names.new(f"{values.name}_found")
        self.scratch |= dict.fromkeys(["first", "last", "middle"], "DINT") | {name: "LREAL"}
        count = len(breaks.values)
        is_passed = f"{breaks.name}[middle] <= {self.text(at)}"
        turn = [
            "middle := (first + last) / 2;",
            *branches([(is_passed, ["first := middle + 1;"]), (None, ["last := middle;"])]),
        ]
        lines = ["first := 0;", f"last := {count};", "WHILE first < last DO", *indented(turn)]
        return [*lines, "END_WHILE;", f"{name} := {values.name}[first];"], given(name)


def _first_needing_statements(value: Expression) -> Expression | None:
    """A part that is no single expression in Structured Text, and is sure to be worked out."""
    if is_plain(value):
        return None
    is_choice = value.operation == "where"
    for operand in value.operands[: 1 if is_choice else None]:
        if part := _first_needing_statements(operand):
            return part
    if is_choice and not all(map(is_plain, value.operands[1:])):
        return value
    return value if value.operation in ("floor", "step_function") else None
