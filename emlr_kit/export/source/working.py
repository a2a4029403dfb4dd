"""A workbook's sheet Working, which has a column of formulas for each step of a row."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from emlr_kit.core.arrays import Floats, exact
from emlr_kit.core.terms.expressions import Expression
from emlr_kit.core.terms.formulas import LineUpdate
from emlr_kit.export.source.cells import Sheet, within_range
from emlr_kit.export.source.printer import INFIX_FORMS, Printer
from emlr_kit.export.source.program import Program, reads_memory

# In a formula, until it is written to a row.
ROW = "{row}"
_ROW_ABOVE = "{row above}"
# A function is called once all the columns are there, so it may read one further to the right.
Formula = str | Callable[[], str]


class Working(Printer):
    """Prints formulas for a row of Working, and keeps track of where each value is.

    A delay line takes two columns, however long it is: what each row pushed, and how many places
    the line has moved so far. A row finds an earlier entry by that count, in the rows above it.
    """

    forms: ClassVar[dict[str, str]] = INFIX_FORMS | {
        "equals": "({0} = {1})",
        "and": "AND({0}, {1})",
        "or": "OR({0}, {1})",
        "abs": "ABS({0})",
        "sqrt": "SQRT({0})",
        "floor": "INT({0})",
        "exp": "EXP({0})",
        "sin": "SIN({0})",
        "minimum": "MIN({0}, {1})",
        "maximum": "MAX({0}, {1})",
        "entry": "INDEX({0}, {1} + 1)",
        "step_function": "INDEX({1}, IFERROR(MATCH({2}, {0}, 1), 0) + 1)",
        "where": "IF({0}, {1}, {2})",
        "clamp": "MIN(MAX({0}, {1}), {2})",
        "present": "ISNUMBER({0})",
        "finite": "ISNUMBER({0})",
        "missing": '""',
    }

    def __init__(self, program: Program, worked: dict[str, list[Floats]]) -> None:
        self.places: dict[str, list[str]] = {}  # by name, one for each column
        self.worked = worked
        self._program = program
        self._columns: list[tuple[str, Formula, Sequence[Any]]] = []  # with the values to store

    def number(self, value: float) -> str:
        return exact(within_range(value)).upper()

    def reference(self, expression: Expression, column: int) -> str:
        place = self.places[expression.name][column if expression.columns else 0]
        if expression.operation == "table":
            return f"INDEX({place}, {self.places['leaf'][0]} + 1)"
        return place

    def selection(self, expression: Expression, column: int) -> str:
        if reads_memory(expression):
            return self.reference(expression, column)
        return super().selection(expression, column)

    def looked_up(self, expression: Expression, column: int) -> str:
        if reads_memory(expression):
            return self._recall(expression, column)
        return super().looked_up(expression, column)

    def total(self, terms: Expression) -> str:
        cells = self.places[terms.name]
        return f"SUM({cells[0]}:{cells[-1]})"

    def add(
        self,
        name: str,
        formula: Formula,
        column: str | None = None,
        values: Sequence[Any] | None = None,
    ) -> str:
        """Add a column, and return a reference to its cell in the same row."""
        places = self.places.setdefault(name, [])
        values = [row[len(places)] for row in self.worked[name]] if values is None else values
        places.append(self._next_cell())
        self._columns.append((heading(name, column), formula, values))
        return places[-1]

    def add_step(self, step: Expression) -> None:
        for j, column in enumerate(step.columns or [None]):
            self.add(step.name, partial(self.text, step.operands[0], j), column)

    def add_recalled(self, part: Expression) -> None:
        for j, column in enumerate(part.columns):
            self.add(part.name, partial(self._recall, part, j), column)

    def add_above(self, name: str, source: str) -> None:
        self.add(name, lambda: _number_above(self.places[source][0]))

    def add_count(self, update: LineUpdate) -> None:
        counts = np.cumsum(self.worked[update.places.name], axis=0)
        for j, column in enumerate(update.value.columns):
            if not _holds_only_the_last_row(update, j):
                formula = f"N({_above(self._next_cell())}) + {self.text(update.places, j)}"
                self.add(f"{update.name}_count_{j + 1}", formula, column, counts[:, j].tolist())

    def write(self, sheet: Sheet, n_rows: int) -> None:
        for title, formula, values in self._columns:
            text = formula if isinstance(formula, str) else formula()
            sheet.add_formulas(title, filled_down(text, n_rows), values)

    def _next_cell(self) -> str:
        return f"${xl_col_to_name(len(self._columns))}{ROW}"

    def _recall(self, part: Expression, column: int) -> str:
        """Above the first row are the headings, which are text, and so count as nothing."""
        update, line, back = self._program.recalled(part, column)
        if _holds_only_the_last_row(update, line):
            return _number_above(self.text(update.value, line))
        pushed = _above(self.text(update.value, line))
        count = _above(self.places[f"{update.name}_count_{line + 1}"][0])
        places = str(back) if isinstance(back, int) else self.text(back, column)
        last_before = f"IFERROR(MATCH({count} - {places} - 1, {_from_top(count)}, 1), 1)"
        return f'IF(N({count}) > {places}, INDEX({_from_top(pushed)}, {last_before} + 1), "")'


def heading(name: str, column: str | None = None) -> str:
    return name.replace("_", " ") + ("" if column is None else f": {column}")


def filled_down(formula: str, n_rows: int) -> list[str]:
    return [
        "=" + formula.replace(ROW, str(row + 2)).replace(_ROW_ABOVE, str(row + 1))
        for row in range(n_rows)
    ]


def _holds_only_the_last_row(update: LineUpdate, line: int) -> bool:
    is_steady = update.places.operation == "constant" and update.places.values[line] > 0
    return bool(is_steady and update.lengths[line] == 1)


def _above(cell: str) -> str:
    return cell.replace(ROW, _ROW_ABOVE)


def _number_above(cell: str) -> str:
    return f'IF(ISNUMBER({_above(cell)}), {_above(cell)}, "")'


def _from_top(cell: str) -> str:
    return f"{cell.replace(_ROW_ABOVE, '$1')}:{cell}"
