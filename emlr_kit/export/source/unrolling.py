"""A row's expressions with one value each, and without what their constants already decide."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.terms.expressions import Expression, constant, given
from emlr_kit.core.terms.formulas import LineUpdate
from emlr_kit.core.terms.in_numpy import FUNCTIONS
from emlr_kit.export.source.program import Program, reads_memory

Namer = Callable[[str, str | None], str]  # a new name for a quantity, and its column if it has one


class Unrolled:
    """Gives each column of each part a name of its own. A "sum" has its terms as operands.

    What is given to a row, a table's entry, and a delay line all become parts that are "given".
    """

    def __init__(self, program: Program, new_name: Namer) -> None:
        self._program = program
        self._new_name = new_name
        self.tables: dict[Expression, Floats] = {}  # each one's value in each leaf
        self.lines: dict[Expression, int] = {}  # each one's length
        self._early_steps = {step.name: step for step in program.early_steps}
        self._x = [(part, j) for part in program.features for j in range(len(part.columns))]
        self._unroll = cache(self._unroll_once)
        self.given = cache(lambda name, column: given(new_name(name, column)))
        self.line = cache(self._new_line)

    def __call__(self, part: Expression, column: int = 0) -> Expression:
        return self._unroll(part, column if part.columns else 0)

    def feature(self, position: int) -> Expression:
        return self(*self._x[position])

    def line_of(self, update: LineUpdate, column: int) -> Expression:
        title = update.value.columns[column]
        return self.line(update.name, title, int(update.lengths[column]))

    def _new_line(self, name: str, column: str, length: int) -> Expression:
        line = self.given(name, column)
        self.lines[line] = length
        return line

    def _unroll_once(self, part: Expression, column: int) -> Expression:
        title = part.columns[column] if part.columns else None
        if reads_memory(part):
            update, line, back = self._program.recalled(part, column)
            place = constant(back) if isinstance(back, int) else self(back, column)
            return Expression("entry", (self.line_of(update, line), place))
        match part.operation:
            case "constant":
                return constant(part.values[column] if part.columns else part.values)
            case "series":
                return Expression("series", (), (), self._new_name(part.name, None), part.values)
            case "given" if part.name == "x":
                return self.feature(column)
            case "given" if part.name in self._early_steps:
                return self(self._early_steps[part.name], column)
            case "given":
                return self.given(part.name, title)
            case "table":
                return self._table(
                    part.name, title, part.values.reshape(len(part.values), -1)[:, column]
                )
            case "select":
                return self(part.operands[0], int(part.values[column]))
            case "less" if flags := self._counted_flags(part):
                return _any(flags)
            case "sum":
                (terms,) = part.operands
                return folded("sum", [self(terms, j) for j in range(len(terms.columns))])
            case "product":
                weights = enumerate(map(constant, part.values[column].tolist()))
                pairs = ([weight, self(part.operands[0], j)] for j, weight in weights)
                return folded("sum", [folded("multiply", pair) for pair in pairs])
        operands = [self(operand, column) for operand in part.operands]
        if part.operation == "step" or (part, column) in self._x:
            value = operands[0] if part.operation == "step" else folded(part.operation, operands)
            name = "x" if (part, column) in self._x else part.name
            return value if is_plain(value) else value.called(self._new_name(name, title))
        return folded(part.operation, operands)

    def _counted_flags(self, less: Expression) -> list[Expression]:
        """The flags in `total(where(flag, 1, 0)) > 0`, which is how a vector says "any"."""
        zero, count = less.operands
        if _known(zero) != 0 or count.operation != "sum":
            return []
        (ones,) = count.operands[0].operands
        if ones.operation != "where" or {*map(_known, ones.operands[1:])} != {0, 1}:
            return []
        flags = [self(ones.operands[0], j) for j in range(len(ones.columns))]
        return flags if _known(ones.operands[1]) else [folded("not", [flag]) for flag in flags]

    def _table(self, name: str, column: str | None, values: Floats) -> Expression:
        if (values == values[0]).all():
            return constant(values[0])
        self.tables[self.given(name, column)] = values
        return self.given(name, column)


def is_plain(part: Expression) -> bool:
    """Whether it takes no work to find its value."""
    return part.operation in ("constant", "given", "step", "missing")


def _any(flags: list[Expression]) -> Expression:
    """By halves, since a chain of hundreds would be too deep to print."""
    half = len(flags) // 2
    return folded("or", [_any(flags[:half]), _any(flags[half:])]) if half else flags[0]


def _known(part: Expression) -> float | None:
    return float(part.values) if part.operation == "constant" and not part.columns else None


def folded(operation: str, operands: Sequence[Expression]) -> Expression:
    """The operation, or something simpler that has the same value for any number within LARGEST."""
    known = list(map(_known, operands))
    if operands and None not in known:
        with np.errstate(all="ignore"):  # in a branch that is not taken
            return constant(FUNCTIONS[operation](*([known] if operation == "sum" else known)))
    others = [each for each, value in zip(operands, known, strict=True) if value is None]
    match operation, known:
        case "where", [flag, _, _] if flag is not None:
            return operands[1 if flag else 2]
        case "where", [_, then, otherwise] if operands[1] is operands[2] or (
            then is not None and then == otherwise
        ):
            return operands[1]
        case (("multiply" | "and"), _) if 0 in known:
            return constant(0)
        case "or", _ if 1 in known:
            return constant(1)
        case (("multiply" | "and"), _) if 1 in known:
            return others[0]
        case (("add" | "or"), [0, _] | [_, 0]) | ("subtract", [_, 0]):
            return others[0]
        case (("present" | "finite"), _) if not _can_be_missing(operands[0]):
            return constant(1)
        case "not", _ if operands[0].operation == "present":
            return Expression("absent", operands[0].operands)
        case "sum", _ if 0 in known:
            return folded("sum", [each for each, k in zip(operands, known, strict=True) if k != 0])
        case "sum", [_]:
            return operands[0]
        case "clamp", [_, float(low), _] if low <= -LARGEST:
            return folded("minimum", operands[::2])
        case "clamp", [_, _, float(high)] if high >= LARGEST:
            return folded("maximum", operands[:2])
        case "minimum", [_, float(high)] if high >= LARGEST:
            return operands[0]
        case "less", [float(low), _] if low >= LARGEST:
            return constant(0)
        case "equals", [_, float(far)] if abs(far) >= LARGEST:
            return constant(0)
    return Expression(operation, tuple(operands))


def _can_be_missing(part: Expression) -> bool:
    """No arithmetic is done on a missing value, so only what passes one on can be missing."""
    match part.operation:
        case "step" | "entry":
            return _can_be_missing(part.operands[0])
        case "where":
            return any(map(_can_be_missing, part.operands[1:]))
    return part.operation in ("given", "missing")


def replaced(whole: Expression, old: Expression, new: Expression) -> Expression:
    """With `new` wherever `old` is, but for within steps."""
    if whole is old:
        return new
    if is_plain(whole) or not whole.operands:
        return whole
    operands = tuple(replaced(each, old, new) for each in whole.operands)
    return whole if operands == whole.operands else folded(whole.operation, operands)
