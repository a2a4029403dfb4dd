"""A model as a workbook: its rules and equations to read, and formulas that predict.

No formula holds a user's text. Names and categories are in cells, which formulas refer to.
"""

import io
import math
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.dates.zones import DAY
from emlr_kit.core.description import describe_leaf, input_provisos, leaf_provisos
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.tables import is_missing
from emlr_kit.core.terms.expressions import (
    MISSING,
    Expression,
    given,
    parts_of,
    present,
    step_function,
    where,
)
from emlr_kit.core.terms.formulas import TIME, time_from_wall_clock
from emlr_kit.export.arithmetic import all_sides, missing_code, unseen_code
from emlr_kit.export.probes import table_of, typical_row, typical_time
from emlr_kit.export.source.cells import Sheet, check_size
from emlr_kit.export.source.printer import machine_spellings, provenance
from emlr_kit.export.source.program import Program, reads_memory
from emlr_kit.export.source.values import work_out
from emlr_kit.export.source.working import ROW, Working, filled_down, heading
from emlr_kit.export.timing import clock_of, years_notes

LIVE_ROWS = 100  # rows that have formulas from the start
_SHEETS = "Predict", "Leaves", "About", "Inputs", "Categories", "Tree", "Working"
_SHOWN_DIGITS = 6
_WALL = given("wall_clock_seconds")
_TIME_ABOVE = given("seconds_in_row_above")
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


def workbook(model: Model, coverage: float | None, rows: pd.DataFrame | None = None) -> bytes:
    """An .xlsx file whose first rows of inputs are `rows`, or else one typical row."""
    columns = model.columns
    program = Program(model, coverage, status=True)
    check_size("Leaves", model.n_leaves + 1, 2 * len(columns.numeric))
    rows = _example(model) if rows is None else rows
    n_rows = max(LIVE_ROWS, len(rows))
    book = xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True})
    book.set_properties({"comments": provenance(model)})
    predict, leaves, about, inputs, categories, tree, working = (
        Sheet(book, name) for name in _SHEETS
    )
    clock = clock_of(columns)
    time_steps = parts_of([_time(clock, columns.has_memory)], "step") if clock else []
    formulas = Working(program, work_out(program, _given(model, rows), time_steps))

    # A calendar's tables are set out with spaces, which takes letters of one width.
    aligned = {"font_name": "Consolas", "font_size": 9, "text_wrap": True, "valign": "top"}
    style = book.add_format(aligned) if clock else None
    about.add("About this model", _notes(program, coverage), 110, style)
    _write_leaves(leaves, model)
    for table in program.parts("table"):
        by_column = table.values.reshape(model.n_leaves, -1).T.tolist()
        formulas.places[table.name] = [
            leaves.add(heading(table.name, column), values)
            for column, values in zip(table.columns or [None], by_column, strict=True)
        ]
    _write_constants(formulas, inputs, program)
    if every_series := [*parts_of(time_steps, "series"), *program.parts("series")]:
        sheet = Sheet(book, "Tables")
        for each in every_series:
            formulas.places[each.name] = [sheet.add(heading(each.name), each.values.tolist())]

    typed = _write_inputs(book, predict, model, rows, n_rows)
    _read_numbers(formulas, model, typed)
    if _TIME_ABOVE in parts_of(time_steps, "given"):
        formulas.add_above(_TIME_ABOVE.name, TIME.name)
    for part in filter(reads_memory, program.parts("select")):
        formulas.add_recalled(part)
    for step in (*time_steps, *program.early_steps):
        formulas.add_step(step)
    for update in program.updates:
        formulas.add_count(update)
    for part in program.features:
        formulas.add_step(part.called("x"))
    _read_categories(formulas, categories, model, typed)
    _route(formulas, tree, model)
    for step in program.late_steps:
        formulas.add_step(step)
    formulas.write(working, n_rows)
    _show(formulas, predict, ["prediction", "leaf", *list(program.results)[1:]], n_rows)
    book.close()
    return file.getvalue()


def _show(formulas: Working, sheet: Sheet, names: list[str], n_rows: int) -> None:
    """Add the results to the right of the cells to type in."""
    blank = f"COUNTA($A{ROW}:${xl_col_to_name(sheet.width - 1)}{ROW}) = 0"
    for name in names:
        formula = f"Working!{formulas.places[name][0]}"
        values = [value for (value,) in formulas.worked[name]]
        if name == "status":
            words = ", ".join(f'"{word}"' for word in STATUSES)
            formula = f"CHOOSE({formula} + 1, {words})"
            values = [STATUSES[int(value)] for value in values]
        # An empty cell would show as a prediction of zero.
        found = f'IF(ISBLANK(Working!{formulas.places["leaf"][0]}), "fill Working down", {formula})'
        sheet.add_formulas(name, filled_down(f'IF({blank}, "", {found})', n_rows), values)


def _write_constants(formulas: Working, sheet: Sheet, program: Program) -> None:
    constants = [part for part in program.parts("constant") if part.columns]
    named = [name for constant in constants for name in constant.columns]
    features = list(dict.fromkeys([*program.model.columns.features, *named]))
    sheet.add("column", features, 24)
    for constant in constants:
        letter = xl_col_to_name(sheet.width)
        values = dict(zip(constant.columns, constant.values.tolist(), strict=True))
        sheet.add(heading(constant.name), [values.get(name) for name in features])
        formulas.places[constant.name] = [
            f"Inputs!${letter}${features.index(name) + 2}" for name in constant.columns
        ]


def _example(model: Model) -> pd.DataFrame:
    rounded = [float(f"{value:.{_SHOWN_DIGITS}g}") for value in typical_row(model).tolist()]
    table = table_of(model, np.array([rounded]))
    if clock := clock_of(model.columns):
        table[clock.name] = typical_time(model.columns)
    return table


def _given(model: Model, rows: pd.DataFrame) -> list[dict[str, Any]]:
    """What the formulas read from each row's cells."""
    columns = model.columns
    codes = np.zeros((len(rows), len(columns.categories)))
    for k, name in enumerate(columns.categories):
        known, unseen = machine_spellings(columns, name), unseen_code(columns, name)
        codes[:, k] = [
            missing_code(columns, name) if is_missing(cell) else known.get(str(cell), unseen)
            for cell in rows[name]
        ]
    cells = {"reading": rows[list(columns.inputs)].to_numpy(float), "code": codes}
    if clock := clock_of(columns):
        seconds = clock.seconds(rows[clock.name].to_numpy(object))
        cells |= {_WALL.name: clock.wall(seconds), _TIME_ABOVE.name: np.append(np.nan, seconds)}
    return [{name: values[row] for name, values in cells.items()} for row in range(len(rows))]


def _time(clock: Clock, is_consecutive: bool) -> Expression:
    """The step for `TIME`. Consecutive rows tell a repeated hour's passes apart, as in `Zone`."""
    time = time_from_wall_clock(zone := clock.zone, _WALL)
    if zone is None or not is_consecutive:
        return time
    first = time.operands[0].called("first_pass")
    starts = np.add(zone.changes, zone.offsets[1:])
    offset = step_function("second_pass_offset", starts, zone.offsets, _WALL)
    second = where(present(_WALL), _WALL - offset, MISSING).called("second_pass")
    has_passed = (first < _TIME_ABOVE) | first.equals(_TIME_ABOVE) & (second - first <= clock.step)
    chosen = where(has_passed & (second >= _TIME_ABOVE), second, first)
    return where(present(first) & present(_TIME_ABOVE), chosen, first).called(TIME.name)


def _notes(program: Program, coverage: float | None) -> list[str]:
    model = program.model
    columns = model.columns
    notes = [f"Predicts {model.target}.", provenance(model), *_INSTRUCTIONS]
    notes += [] if coverage is None else [f"The interval's coverage is {coverage}."]
    if clock := clock_of(columns):
        zone = "" if clock.zone is None else f" ({clock.zone.name})"
        notes.append(f"{clock.name} is a date and time by the plant's clock{zone}, and not text.")
    if columns.has_memory:
        settling = math.ceil(max(term.settling_rows for term in columns.terms))
        notes.append(
            "The rows are consecutive, oldest first, so do not sort, insert or delete any. "
            f"The lags start from rest in the first row, and settle in about {settling:,} rows."
        )
    notes += [*years_notes(columns), *program.notes]
    if columns.unused:
        notes.append(f"The model does not use {', '.join(columns.unused)}, so Predict lacks them.")
    return notes + input_provisos(model, _SHOWN_DIGITS)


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
        cells[clock.name] = f"Predict!$A{ROW}"
        seconds = clock.seconds(rows[clock.name].to_numpy(object))
        days = (clock.wall(seconds) / DAY + _DAYS_TO_1970).tolist()
        dates = [None if is_missing(day) else day for day in days] + [None] * (n_rows - len(days))
        date = book.add_format(shaded | {"num_format": "yyyy-mm-dd hh:mm"})
        sheet.add(clock.name, dates, style=date)
    for name in (name for name in model.columns.names if name in model.columns.required):
        cells[name] = f"Predict!${xl_col_to_name(sheet.width)}{ROW}"
        values = [None if is_missing(value) else value for value in rows[name].tolist()]
        values += [None] * (n_rows - len(values))
        sheet.add(name, values, style=text if name in model.columns.categories else number)
    return cells


def _read_numbers(formulas: Working, model: Model, typed: dict[str, str]) -> None:
    if clock := clock_of(model.columns):
        cell = typed[clock.name]
        # To milliseconds, since days as a float fall just short of many whole hours.
        seconds = f"ROUND(({cell} - {_DAYS_TO_1970}) * {DAY}, 3)"
        formulas.add(_WALL.name, f'IF(ISNUMBER({cell}), {seconds}, "")')
    for name in model.columns.inputs:
        cell = typed[name]
        formulas.add(
            "reading", f'IF(OR(ISNUMBER({cell}), ISLOGICAL({cell})), {cell} * 1, "")', name
        )


def _read_categories(formulas: Working, sheet: Sheet, model: Model, typed: dict[str, str]) -> None:
    columns = model.columns
    for name in columns.categories:
        codes = machine_spellings(columns, name)
        cell = typed[name]
        texts = sheet.add(name, list(codes), 24)
        numbers = sheet.add("code", list(codes.values()), 8)
        unseen = unseen_code(columns, name)
        # MATCH and VLOOKUP ignore case, and take * and ? for wildcards.
        code = f"{unseen} + SUMPRODUCT(EXACT({texts}, {cell}) * ({numbers} - {unseen}))"
        absent = f"OR(ISBLANK({cell}), ISERROR({cell}))"
        formulas.add("code", f"IF({absent}, {missing_code(columns, name)}, {code})", name)


def _route(formulas: Working, sheet: Sheet, model: Model) -> None:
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
    table: dict[str, Any] = {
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
    at = {name: sheet.add(heading(name), list(values)) for name, values in table.items()}

    features = [*formulas.places.get("x", ()), *formulas.places.get("code", ())]
    worked = formulas.worked
    rows = [np.append(*each) for each in zip(worked["x"], worked["code"], strict=True)]
    visited = np.array([_nodes_visited(model, leaf) for (leaf,) in worked["leaf"]])
    node = "1"
    for depth in range(1, tree.depth + 1):
        own = {name: f"INDEX({column}, {node})" for name, column in at.items()}
        chosen = f"INDEX({features[0]}:{features[-1]}, 1, {own['feature']})"
        tested = table["feature"][visited[:, depth - 1]] - 1
        found = [row[feature] for row, feature in zip(rows, tested, strict=True)]
        value = formulas.add(f"value at split {depth}", chosen, values=found)
        goes_left = f"{value} - {own['anchor']} <= {own['remainder']}"
        if len(sides):
            side = f"INDEX({at['goes_left']}, {own['first_side']} + {value}) = 1"
            goes_left = f"IF({own['first_side']} > 0, {side}, {goes_left})"
        child = f"IF({goes_left}, {own['left']}, {own['right']})"
        formula = f"IF(ISNUMBER({value}), {child}, {own['missing']})"
        reached = (visited[:, depth] + 1).tolist()
        node = formulas.add(f"node after split {depth}", formula, values=reached)
    formulas.add("leaf", f"INDEX({at['leaf']}, {node})")


def _nodes_visited(model: Model, leaf: int) -> list[int]:
    """The node at each depth on the way to a leaf, which then leads to itself."""
    tree = model.tree
    splits = [node for node, _ in tree.path(leaf)]
    return splits + [int(tree.leaf_nodes[leaf])] * (tree.depth + 1 - len(splits))
