"""A model as a workbook: its rules and equations to read, and formulas that predict.

No formula holds a user's text. Names and categories are in cells, which formulas refer to.
"""

import io
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from emlr_kit.core.arrays import exact
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.dates.zones import DAY
from emlr_kit.core.description import describe_leaf, input_provisos, leaf_provisos
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.tables import is_missing
from emlr_kit.core.terms.expressions import Expression, given, parts_of
from emlr_kit.core.terms.formulas import time_from_wall_clock
from emlr_kit.export.arithmetic import (
    Arithmetic,
    all_sides,
    missing_code,
    numeric_features,
    spellings,
    unseen_code,
)
from emlr_kit.export.probes import table_of, typical_row, typical_time
from emlr_kit.export.source.cells import Sheet, check_size, within_range
from emlr_kit.export.source.printer import INFIX_FORMS, Printer, provenance
from emlr_kit.export.timing import clock_of, years_notes

LIVE_ROWS = 100  # rows that have formulas from the start
_SHEETS = "Predict", "Leaves", "About", "Inputs", "Categories", "Tree", "Working"
_SHOWN_DIGITS = 6
_ROW = "{row}"  # in a formula, until it is written to a row
_DAYS_TO_1970 = 25_569  # a date cell counts days from the end of 1899
_ANCHOR_SHARE = 0.999  # of the threshold: near enough that subtracting it is exact

_INSTRUCTIONS = (
    "Type or paste inputs into the shaded cells of Predict. A blank cell is a missing value.",
    "For more rows, fill the last row down on both Predict and Working.",
    "Leaves has each leaf's rule and equation, rounded for reading, then the exact numbers.",
    "The equation is level + the sum of slope * (input - centre). Working shows each step.",
    "A spreadsheet compares numbers to 15 digits only, so Tree holds each threshold as "
    "anchor + remainder, and a number goes left if number - anchor <= remainder.",
)


class _Formulas(Printer):
    """Prints formulas for a row of Working, and keeps track of where each value is."""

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

    def __init__(self, working: Sheet, n_rows: int) -> None:
        self.places: dict[str, list[str]] = {}  # by name, one for each column
        self._working = working
        self._n_rows = n_rows

    def number(self, value: float) -> str:
        return exact(within_range(value)).upper()

    def reference(self, expression: Expression, column: int) -> str:
        place = self.places[expression.name][column if expression.columns else 0]
        if expression.operation == "table":
            return f"INDEX({place}, {self.places['leaf'][0]} + 1)"
        return place

    def total(self, terms: Expression) -> str:
        cells = self.places[terms.name]
        return f"SUM({cells[0]}:{cells[-1]})"

    def add(self, name: str, formula: str, column: str | None = None) -> str:
        """Add a column to Working, and return a reference to its cell in the same row."""
        cell = f"${xl_col_to_name(self._working.width)}{_ROW}"
        self._working.add_formulas(_heading(name, column), _down(formula, self._n_rows))
        self.places.setdefault(name, []).append(cell)
        return cell

    def add_step(self, step: Expression) -> None:
        for j, column in enumerate(step.columns or [None]):
            self.add(step.name, self.text(step.operands[0], j), column)


def workbook(model: Model, coverage: float | None, rows: pd.DataFrame | None = None) -> bytes:
    """An .xlsx file whose first rows of inputs are `rows`, or else one typical row."""
    columns = model.columns
    results = Arithmetic(model).results(coverage, status=True)
    check_size("Leaves", model.n_leaves + 1, 2 * len(columns.numeric))
    rows = _example(model) if rows is None else rows
    n_rows = max(LIVE_ROWS, len(rows))
    book = xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True})
    book.set_properties({"comments": provenance(model)})
    predict, leaves, about, inputs, categories, tree, working = (
        Sheet(book, name) for name in _SHEETS
    )
    formulas = _Formulas(working, n_rows)

    notes = [f"Predicts {model.target}.", provenance(model), *_INSTRUCTIONS]
    notes += [] if coverage is None else [f"The interval's coverage is {coverage}."]
    if clock := clock_of(columns):
        zone = "" if clock.zone is None else f" ({clock.zone.name})"
        notes.append(f"{clock.name} is a date and time by the plant's clock{zone}, and not text.")
    notes += years_notes(columns)
    if columns.unused:
        notes.append(f"The model does not use {', '.join(columns.unused)}, so Predict lacks them.")
    # A calendar's tables are set out with spaces, which takes letters of one width.
    aligned = {"font_name": "Consolas", "font_size": 9, "text_wrap": True, "valign": "top"}
    style = book.add_format(aligned) if clock else None
    about.add("About this model", notes + input_provisos(model, _SHOWN_DIGITS), 110, style)
    _write_leaves(leaves, model)
    for table in parts_of(results.values(), "table"):
        by_column = table.values.reshape(model.n_leaves, -1).T.tolist()
        formulas.places[table.name] = [
            leaves.add(_heading(table.name, column), values)
            for column, values in zip(table.columns or [None], by_column, strict=True)
        ]
    inputs.add("column", columns.features, 24)
    features, _ = numeric_features(columns)
    constants = parts_of([*features, *results.values()], "constant")
    for constant in (part for part in constants if part.columns):
        first = columns.features.index(constant.columns[0])
        letter = xl_col_to_name(inputs.width)
        inputs.add(_heading(constant.name), [None] * first + constant.values.tolist())
        formulas.places[constant.name] = [
            f"Inputs!${letter}${first + j + 2}" for j in range(len(constant.columns))
        ]

    typed = _write_inputs(book, predict, model, rows, n_rows)
    time_steps = [_read_time(formulas, clock, typed[clock.name])] if clock else []
    if every_series := parts_of([*time_steps, *features], "series"):
        sheet = Sheet(book, "Tables")
        for each in every_series:
            formulas.places[each.name] = [sheet.add(_heading(each.name), each.values.tolist())]
    for step in time_steps:
        formulas.add_step(step)
    _read_inputs(formulas, categories, model, typed, features)
    _route(formulas, tree, model)
    for step in parts_of(results.values(), "step"):
        formulas.add_step(step)
    shown = {
        name: f"Working!{formulas.places[name][0]}" for name in ("prediction", "leaf", *results)
    }
    words = ", ".join(f'"{word}"' for word in STATUSES)
    shown["status"] = f"CHOOSE({shown['status']} + 1, {words})"
    blank = f"COUNTA($A{_ROW}:${xl_col_to_name(len(typed) - 1)}{_ROW}) = 0"
    for name, formula in shown.items():
        # An empty cell would show as a prediction of zero.
        worked_out = f'IF(ISBLANK({shown["leaf"]}), "fill Working down", {formula})'
        predict.add_formulas(name, _down(f'IF({blank}, "", {worked_out})', n_rows))
    book.close()
    return file.getvalue()


def _example(model: Model) -> pd.DataFrame:
    rounded = [float(f"{value:.{_SHOWN_DIGITS}g}") for value in typical_row(model).tolist()]
    table = table_of(model, np.array([rounded]))
    if clock := clock_of(model.columns):
        table[clock.name] = typical_time(model.columns)
    return table


def _heading(name: str, column: str | None = None) -> str:
    return name.replace("_", " ") + ("" if column is None else f": {column}")


def _down(formula: str, n_rows: int) -> list[str]:
    return ["=" + formula.replace(_ROW, str(row + 2)) for row in range(n_rows)]


def _write_leaves(sheet: Sheet, model: Model) -> None:
    leaves = [describe_leaf(model, leaf, _SHOWN_DIGITS) for leaf in range(model.n_leaves)]
    sheet.add("leaf", [leaf.id for leaf in leaves], 6)
    sheet.add("rule", [leaf.rule for leaf in leaves], 45)
    sheet.add("equation", [leaf.equation for leaf in leaves], 60)
    provisos = ["\n".join(leaf_provisos(model, leaf.id, _SHOWN_DIGITS)) for leaf in leaves]
    sheet.add("limits and missing values", provisos, 45)
    sheet.add("rows", [leaf.n_rows for leaf in leaves], 10)
    sheet.add("typical error", [float(f"{leaf.error:.3g}") for leaf in leaves], 10)


def _write_inputs(
    book: Any, sheet: Sheet, model: Model, rows: pd.DataFrame, n_rows: int
) -> dict[str, str]:
    """Add the cells to type in, and return a reference to each column's."""
    shaded = {"bg_color": "#FFF8DC", "border": 1, "border_color": "#D9D9D9", "align": "left"}
    cells = {}
    number = book.add_format(shaded)
    # As text, so that a category such as 01 or 1-2 stays as it is typed.
    text = book.add_format(shaded | {"num_format": "@"})
    if clock := clock_of(model.columns):
        cells[clock.name] = f"Predict!$A{_ROW}"
        seconds = clock.seconds(rows[clock.name].to_numpy(object))
        days = (clock.wall(seconds) / DAY + _DAYS_TO_1970).tolist()
        dates = [None if is_missing(day) else day for day in days] + [None] * (n_rows - len(days))
        date = book.add_format(shaded | {"num_format": "yyyy-mm-dd hh:mm"})
        sheet.add(clock.name, dates, style=date)
    for name in (name for name in model.columns.names if name in model.columns.required):
        cells[name] = f"Predict!${xl_col_to_name(sheet.width)}{_ROW}"
        values = [None if is_missing(value) else value for value in rows[name].tolist()]
        values += [None] * (n_rows - len(values))
        sheet.add(name, values, style=text if name in model.columns.categories else number)
    return cells


def _read_time(formulas: _Formulas, clock: Clock, cell: str) -> Expression:
    """Add the wall clock's seconds to Working, and return the step from there to `TIME`.

    They are rounded to milliseconds, since days as a float fall just short of many whole hours.
    """
    wall = given("wall_clock_seconds")
    seconds = f"ROUND(({cell} - {_DAYS_TO_1970}) * {DAY}, 3)"
    formulas.add(wall.name, f'IF(ISNUMBER({cell}), {seconds}, "")')
    return time_from_wall_clock(clock.zone, wall)


def _read_inputs(
    formulas: _Formulas,
    sheet: Sheet,
    model: Model,
    typed: dict[str, str],
    features: list[Expression],
) -> None:
    """Add `x`, which is made up of `features`, and then `code` to Working."""
    columns = model.columns
    for name in columns.inputs:
        cell = typed[name]
        formulas.add(
            "reading", f'IF(OR(ISNUMBER({cell}), ISLOGICAL({cell})), {cell} * 1, "")', name
        )
    for step in (*parts_of(features, "step"), *(part.called("x") for part in features)):
        formulas.add_step(step)
    for name in columns.categories:
        codes = spellings(columns, name)
        cell = typed[name]
        for digit, label in enumerate(("False", "True")):  # as spreadsheets spell them
            for spelling in (label.upper(), str(digit)) if label in codes else ():
                codes.setdefault(spelling, codes[label])
        texts = sheet.add(name, list(codes), 24)
        numbers = sheet.add("code", list(codes.values()), 8)
        unseen = unseen_code(columns, name)
        # MATCH and VLOOKUP ignore case, and take * and ? for wildcards.
        code = f"{unseen} + SUMPRODUCT(EXACT({texts}, {cell}) * ({numbers} - {unseen}))"
        absent = f"OR(ISBLANK({cell}), ISERROR({cell}))"
        formulas.add("code", f"IF({absent}, {missing_code(columns, name)}, {code})", name)


def _route(formulas: _Formulas, sheet: Sheet, model: Model) -> None:
    """Add the descent to Working, a level at a time. Nodes count from one, as INDEX does."""
    tree = model.tree
    starts, sides = all_sides(model)
    numeric = (tree.feature >= 0) & (starts < 0)
    threshold = np.where(numeric & np.isfinite(tree.threshold), tree.threshold, 0.0)
    anchor = np.array([float(f"{_ANCHOR_SHARE * each:.6g}") for each in threshold.tolist()])
    # Halfway to the next float, so that rounding the remainder moves no number across it.
    remainder = threshold - anchor + (np.nextafter(threshold, np.inf) - threshold) / 2
    remainder = np.where(np.isinf(tree.threshold), tree.threshold, remainder)
    left, right, missing = tree.nodes["children"].T + 1

    def only(flags: Any, values: Any) -> list[Any]:
        return [value if flag else None for flag, value in zip(flags, values, strict=True)]

    sheet.add("node", range(1, len(starts) + 1), 8)
    sheet.add("column", only(tree.feature >= 0, np.take(model.columns.features, tree.feature)), 24)
    sheet.add("threshold", only(numeric, tree.threshold))
    table = {
        "leaf": only(tree.leaf >= 0, tree.leaf),
        "left": left,
        "right": right,
        "missing": missing,
        "feature": np.maximum(tree.feature, 0) + 1,
        "anchor": anchor,
        "remainder": remainder,
        "first_side": starts + 1,
        "goes_left": sides.astype(int),
    }
    at = {name: sheet.add(_heading(name), list(values)) for name, values in table.items()}

    features = [*formulas.places.get("x", ()), *formulas.places.get("code", ())]
    node = "1"
    for depth in range(1, tree.depth + 1):
        own = {name: f"INDEX({column}, {node})" for name, column in at.items()}
        chosen = f"INDEX({features[0]}:{features[-1]}, 1, {own['feature']})"
        value = formulas.add(f"value at split {depth}", chosen)
        goes_left = f"{value} - {own['anchor']} <= {own['remainder']}"
        if len(sides):
            side = f"INDEX({at['goes_left']}, {own['first_side']} + {value}) = 1"
            goes_left = f"IF({own['first_side']} > 0, {side}, {goes_left})"
        child = f"IF({goes_left}, {own['left']}, {own['right']})"
        node = formulas.add(
            f"node after split {depth}", f"IF(ISNUMBER({value}), {child}, {own['missing']})"
        )
    formulas.add("leaf", f"INDEX({at['leaf']}, {node})")
