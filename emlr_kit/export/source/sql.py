"""A model as one SQL query, in the SQL that SQLite and DuckDB share."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar

from emlr_kit.core.arrays import exact
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.rules import Condition, Range, bounds_of
from emlr_kit.core.terms.expressions import Expression, parts_of
from emlr_kit.core.terms.formulas import TIME
from emlr_kit.export.arithmetic import (
    Arithmetic,
    missing_code,
    numeric_features,
    spellings,
    unseen_code,
)
from emlr_kit.export.source.printer import (
    INFIX_FORMS,
    Printer,
    provenance,
    refuse_memory,
    refuse_nul,
)
from emlr_kit.export.timing import clock_of, seconds_note, years_notes

MAX_COLUMNS = 2_000  # SQLite's limit for any one SELECT
_EXACT_INTEGERS = 2**53  # a larger integer may differ from its nearest float
_SAFELY_NEAR = 0.45  # of the gap between floats; SQLite can misread a decimal that is near halfway
_BRANCHES = 3  # of a table of numbers, on one line
_BOOLEANS = {"True": ("true", "1"), "False": ("false", "0")}


class _Sql(Printer):
    forms: ClassVar[dict[str, str]] = INFIX_FORMS | {
        "equals": "({0} = {1})",
        "and": "({0} AND {1})",
        "or": "({0} OR {1})",
        "abs": "abs({0})",
        "sqrt": "sqrt({0})",
        "floor": "floor({0})",
        "exp": "exp({0})",
        "sin": "sin({0})",
        "minimum": "CASE WHEN {0} < {1} THEN {0} ELSE {1} END",
        "maximum": "CASE WHEN {0} > {1} THEN {0} ELSE {1} END",
        "where": "CASE WHEN {0} THEN {1} ELSE {2} END",
        "clamp": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END",
        "present": "({0} IS NOT NULL)",
        "finite": "(abs({0}) < 1e999)",
        "missing": "NULL",
    }

    def number(self, value: float) -> str:
        """With an exponent, since DuckDB reads a plain decimal as a fixed-point number."""
        if math.isinf(value):
            return "1e999" if value > 0 else "-1e999"
        text = exact(value)
        if abs(Fraction(text) - Fraction(value)) / Fraction(math.ulp(value)) > _SAFELY_NEAR:
            text = f"{value:.18g}"
        return text if "e" in text else f"{text}e0"

    def reference(self, expression: Expression, column: int) -> str:
        if expression.operation == "constant":
            return self.number(float(expression.values[column]))
        if not expression.columns:
            return quoted(expression.name)
        return _of(expression.name, expression.columns[column])

    def looked_up(self, expression: Expression, column: int) -> str:
        *tables, argument = expression.operands
        at = self.text(argument, column)
        values = list(map(self.number, tables[-1].values.tolist()))
        if expression.operation == "entry":
            return _case([f"WHEN {k} THEN {value}" for k, value in enumerate(values)], at)
        # In two levels, which is quick enough. A binary search would overflow SQLite's parser.
        tests = [f"WHEN {at} < {self.number(each)} THEN" for each in tables[0].values.tolist()]
        tests.append("ELSE")
        size = math.isqrt(len(values) - 1) + 1
        outer = []
        for first in range(0, len(values), size):
            last = min(first + size, len(values)) - 1
            inner = [f"{tests[k]} {values[k]}" for k in range(first, last)]
            found = _case([*inner, f"ELSE {values[last]}"]) if inner else values[last]
            outer.append(f"{tests[last]} {found}")
        return _case(outer) if len(outer) > 1 else found

    def total(self, terms: Expression) -> str:
        return f"({' + '.join(self.references(terms))})"

    def references(self, expression: Expression) -> list[str]:
        return [self.reference(expression, j) for j in range(len(expression.columns) or 1)]

    def definitions(self, step: Expression) -> list[str]:
        names = enumerate(self.references(step))
        return [f"{self.text(step.operands[0], j)} AS {name}" for j, name in names]


_SQL = _Sql()


def sql_query(
    model: Model,
    coverage: float | None,
    status: bool,
    table: str | Sequence[str],
    keep: Sequence[str],
) -> str:
    columns = model.columns
    path = [table] if isinstance(table, str) else list(table)
    results = Arithmetic(model).results(coverage, status)
    refuse_memory(model, "a SQL query")
    labels = [text for name in columns.categories for text in spellings(columns, name)]
    time = [clock.name] if (clock := clock_of(columns)) else []
    refuse_nul([*columns.required, *time, *keep, *path, *labels], "SQL")
    _refuse_same_names([*columns.features, *time])
    _refuse_same_names([*keep, "leaf", *results])

    tables = parts_of(results.values(), "table")
    stages = _input_stages(columns, keep) | {"routed": [f"{_routing(model)} AS routed_leaf"]}
    steps = {step.name: _SQL.definitions(step) for step in parts_of(results.values(), "step")}
    width = sum(map(len, [*stages.values(), *steps.values(), *map(_SQL.references, tables)]))
    if width >= MAX_COLUMNS:
        raise ValueError(
            f"This model's query needs {width + 1:,} columns, and SQLite's limit is "
            f"{MAX_COLUMNS:,}. Export it to ONNX or C, or fit it on fewer columns."
        )

    clauses = [_leaves(model, tables)]
    source = f"{'.'.join(map(quoted, path))} AS source"
    for name, items in (stages | steps).items():
        selected = ",\n    ".join(items if name == "read" else ["*", *items])
        # SQLite would otherwise search the calendar's tables again wherever a value is used.
        hint = "MATERIALIZED " if clock and name in stages else ""
        clauses.append(f"emlr_{name} AS {hint}(\n  SELECT\n    {selected}\n  FROM {source}\n)")
        source = f"emlr_{name}"
        source += " JOIN emlr_leaves ON leaf = routed_leaf" if name == "routed" else ""
    outputs = [f"{_of('kept', name)} AS {quoted(name)}" for name in keep] + ["prediction", "leaf"]
    outputs += [] if coverage is None else ['"lower"', '"upper"']
    if status:
        words = " ".join(f"WHEN {code} THEN {_text(word)}" for code, word in enumerate(STATUSES))
        outputs.append(f"CASE status {words} END AS status")
    return "\n".join(
        [
            f"-- Predicts {json.dumps(model.target)} for each row, in order. NULL is missing.",
            *([] if coverage is None else [f"-- The interval's coverage is {coverage}."]),
            *(f"-- {json.dumps(name)} is in {seconds_note(clock)}." for name in time if clock),
            *(f"-- {note}" for note in years_notes(columns)),
            f"-- {provenance(model)}",
            "WITH " + ",\n".join(clauses),
            f"SELECT {', '.join(outputs)} FROM {source} ORDER BY emlr_row\n",
        ]
    )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _case(branches: list[str], subject: str = "") -> str:
    lines = [" ".join(branches[k : k + _BRANCHES]) for k in range(0, len(branches), _BRANCHES)]
    return _case_in_lines(lines, subject)


def _case_in_lines(lines: list[str], subject: str = "") -> str:
    return "\n      ".join([f"CASE {subject}".rstrip(), *lines]) + " END"


def _of(quantity: str, column: str) -> str:
    return quoted(f"{quantity}({column})")


def _refuse_same_names(names: Sequence[str]) -> None:
    counts = Counter(name.encode().lower() for name in names)  # only ASCII letters are folded
    if alike := [name for name in names if counts[name.encode().lower()] > 1]:
        raise ValueError(
            f"SQL cannot tell the columns {' and '.join(map(repr, alike))} apart. Rename one."
        )


def _input_stages(columns: Columns, keep: Sequence[str]) -> dict[str, list[str]]:
    """Columns are qualified, as SQLite takes a bare quoted name that it lacks for a string."""
    read = ["row_number() OVER () AS emlr_row"]
    read += [f"source.{quoted(name)} AS {_of('kept', name)}" for name in keep]
    read += [f"{_read_code(columns, name)} AS {_of('code', name)}" for name in columns.categories]
    read += [f"{_read_number(columns, name)} AS {_of('reading', name)}" for name in columns.inputs]
    if clock := clock_of(columns):
        read.append(f"{_read_time(clock.name)} AS {quoted(TIME.name)}")
    parts, _ = numeric_features(columns)
    stages = {"read": read} | {
        step.name: _SQL.definitions(step) for step in parts_of(parts, "step")
    }
    x = [definition for part in parts for definition in _SQL.definitions(part.called("x"))]
    return stages | ({"x": x} if x else {})


def _read_number(columns: Columns, name: str) -> str:
    """NULL for a word, which SQLite would cast to zero, and for NaN, which DuckDB ranks highest."""
    cell = f"source.{quoted(name)}"
    number = f"CAST({cell} AS DOUBLE PRECISION)"
    cases = [
        f"WHEN {number} > 0 AND -{number} > 0 THEN NULL",
        f"WHEN {number} = {cell} OR abs({number}) > {_EXACT_INTEGERS} THEN {number}",
    ]
    if words := list(map(_text, columns.missing_codes(name).words)):
        cases.insert(0, f"WHEN CAST({cell} AS TEXT) IN ({', '.join(words)}) THEN NULL")
    return _case_in_lines(cases)


def _read_time(name: str) -> str:
    """SQLite casts a date in text to its year, and can raise only a function's error."""
    cell = f"source.{quoted(name)}"
    number = f"CAST({cell} AS DOUBLE PRECISION)"
    complaint = f"json_extract('{{}}', 'The time must be seconds since 1970, but is ' || {cell})"
    return _case_in_lines(
        [
            f"WHEN coalesce(CAST({cell} AS TEXT), '') = '' THEN NULL",
            f"WHEN {number} <> {cell} THEN CAST({complaint} AS DOUBLE PRECISION)",
            f"WHEN abs({number}) < 1e999 THEN {number}",
        ]
    )


def _read_code(columns: Columns, name: str) -> str:
    codes = spellings(columns, name)
    # A database spells a boolean, a whole number in a column of floats, and NaN in its own way.
    for label, code in list(codes.items()):
        whole = (f"{label}.0",) if label.removeprefix("-").isdecimal() else ()
        for alias in _BOOLEANS.get(label, whole):
            codes.setdefault(alias, code)
    codes.setdefault("nan", missing_code(columns, name))
    cell = f"source.{quoted(name)}"
    cases = "".join(f"\n      WHEN {_text(label)} THEN {code}" for label, code in codes.items())
    return (
        f"CASE WHEN {cell} IS NULL THEN {missing_code(columns, name)} "
        f"ELSE CASE CAST({cell} AS TEXT){cases}\n      ELSE {unseen_code(columns, name)} END END"
    )


def _routing(model: Model) -> str:
    """Each leaf's whole rule. Nested splits would overflow SQLite's parser in a deep tree."""
    if model.n_leaves == 1:
        return "0"
    lines = ["CASE"]
    for leaf in range(model.n_leaves):
        tests = (_test(model.columns, *each) for each in bounds_of(model, leaf).items())
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {leaf}")
    return "\n    ".join([*lines, "END"])


def _test(columns: Columns, name: str, condition: Condition) -> str:
    if not isinstance(condition, Range):
        codes = [columns.codes[name][label] for label in condition.values]
        codes += [missing_code(columns, name), unseen_code(columns, name)] * condition.missing
        return f"{_of('code', name)} IN ({', '.join(map(str, codes or [-1]))})"
    x = _of("x", name)
    tests = [f"{x} > {_SQL.number(condition.low)}"] * (condition.low > -math.inf)
    tests += [f"{x} <= {_SQL.number(condition.high)}"] * (condition.high < math.inf)
    test = " AND ".join(tests) or f"{x} IS NOT NULL"
    return f"({test} OR {x} IS NULL)" if condition.missing else test


def _leaves(model: Model, tables: list[Expression]) -> str:
    names = [name for table in tables for name in _SQL.references(table)]
    rows = []
    for leaf in range(model.n_leaves):
        numbers = [number for table in tables for number in table.values[leaf].ravel().tolist()]
        rows.append(f"  ({leaf}, {', '.join(map(_SQL.number, numbers))})")
    return f"emlr_leaves (leaf, {', '.join(names)}) AS (VALUES\n" + ",\n".join(rows) + "\n)"
