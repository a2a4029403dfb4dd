"""A model as one SQL query, in the SQL that SQLite, DuckDB and PostgreSQL share.

The query is a chain of stages, each of which adds columns to a row. It has no join and no sort, so
the rows keep their order. Numbering them would not do: SQL Server demands an order for that, and
DuckDB shuffles the rows that tie in it.
"""

import json
import math
import sys
import zlib
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar

from emlr_kit.core.arrays import exact
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.terms.expressions import Expression
from emlr_kit.core.terms.formulas import TIME
from emlr_kit.export.arithmetic import missing_code, spellings, unseen_code
from emlr_kit.export.source.printer import (
    INFIX_FORMS,
    RulePrinter,
    machine_spellings,
    provenance,
    refuse_nul,
)
from emlr_kit.export.source.program import Program
from emlr_kit.export.timing import clock_of, seconds_note, years_notes

MAX_COLUMNS = 2_000  # SQLite's limit for any one SELECT
_EXACT_INTEGERS = 2**53  # a larger integer may differ from its nearest float
_SAFELY_NEAR = 0.45  # of the gap between floats; SQLite can misread a decimal that is near halfway
_FEW_VALUES = 32  # in a table that is read through from its start
_BRANCHES = 3  # of a table of numbers, on one line
_LARGEST = sys.float_info.max  # stands for infinity, which PostgreSQL cannot write as a number
_LONGEST_NAME = 63  # bytes; PostgreSQL ignores the rest
# Without this a database merges the stages, and works a value out again wherever it is used.
_UNMERGED = f"LIMIT {10**18} OFFSET 0"
# No one expression reads both a boolean in PostgreSQL and every digit of a float in SQLite.
_BYPASS = """\
  -- PostgreSQL casts a boolean to a number only through text, where SQLite would lose digits.
  -- SQLite and DuckDB ignore a name's case, so they read this in place of the stage above.
  WITH "EMLR_NUMBERS" AS (SELECT * FROM emlr_cells)
"""


class _Sql(RulePrinter):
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
        "absent": "({0} IS NULL)",
        "finite": f"(abs({{0}}) < {_LARGEST})",
        "missing": "NULL",
    }

    def number(self, value: float) -> str:
        """With an exponent, since DuckDB reads a plain decimal as a fixed-point number."""
        value = min(max(value, -_LARGEST), _LARGEST)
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
        values = tables[-1].values.tolist()
        breaks = tables[0].values.tolist() if expression.operation == "step_function" else None
        return self.search(self.text(argument, column), values, breaks)

    def search(self, at: str, values: list[float], breaks: list[float] | None = None) -> str:
        """`values[k]`, where k of the `breaks` are at most `at`. Without breaks, k is `at`."""
        found = list(map(self.number, values))
        if len(set(found)) == 1:
            return found[0]
        if breaks is None and len(found) <= _FEW_VALUES:
            return _case([f"WHEN {k} THEN {value}" for k, value in enumerate(found)], at)
        # In two levels, which is quick enough. A binary search would overflow SQLite's parser.
        edges = range(1, len(found)) if breaks is None else map(self.number, breaks)
        tests = [*(f"WHEN {at} < {edge} THEN" for edge in edges), "ELSE"]
        size = math.isqrt(len(found) - 1) + 1
        outer = []
        for first in range(0, len(found), size):
            last = min(first + size, len(found)) - 1
            inner = [f"{tests[k]} {found[k]}" for k in range(first, last)]
            nearest = _case([*inner, f"ELSE {found[last]}"]) if inner else found[last]
            outer.append(f"{tests[last]} {nearest}")
        return _case(outer) if len(outer) > 1 else nearest

    def feature(self, quantity: str, name: str) -> str:
        return _of(quantity, name)

    def among(self, code: str, codes: list[int]) -> str:
        return f"{code} IN ({', '.join(map(str, codes or [-1]))})"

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
    program = Program(model, coverage, status)
    if columns.has_memory:
        raise ValueError(
            "This model has lags, which need a memory of earlier rows, and a SQL query takes each "
            "row alone. Export it to ONNX or C, or fit it without lags."
        )
    labels = [text for name in columns.categories for text in spellings(columns, name)]
    time = [clock.name] if (clock := clock_of(columns)) else []
    refuse_nul([*columns.required, *time, *keep, *path, *labels], "SQL")
    _refuse_same_names([*columns.features, *time])
    _refuse_same_names([*keep, "leaf", *program.results])

    cells = {name: _of("cell", name) for name in [*columns.required, *time]}
    kept = {name: _of("kept", name) for name in keep}
    stages = _input_stages(program, list(kept.values())) | {
        "leaf": [f"{_routing(model)} AS leaf"],
        "equation_of_leaf": _leaf_numbers(model, program.parts("table")),
        **{step.name: _SQL.definitions(step) for step in program.late_steps},
    }
    width = sum(map(len, stages.values()))
    if width > MAX_COLUMNS:
        raise ValueError(
            f"This model's query needs {width:,} columns, and SQLite's limit is "
            f"{MAX_COLUMNS:,}. Export it to ONNX or C, or fit it on fewer columns."
        )

    # Columns are qualified, as SQLite takes a bare quoted name that it lacks for a string.
    taken = [f"source.{quoted(name)} AS {alias}" for name, alias in [*kept.items(), *cells.items()]]
    clauses = [
        _stage("emlr_cells", taken, f"{'.'.join(map(quoted, path))} AS source"),
        _stage('"emlr_numbers"', _through_text(columns, list(kept.values())), "emlr_cells"),
        _stage("emlr_read", stages.pop("read"), '"emlr_numbers"', _BYPASS),
    ]
    source = "emlr_read"
    for name, items in stages.items():
        clauses.append(_stage(f"emlr_{name}", ["*", *items], source))
        source = f"emlr_{name}"
    outputs = [f"{alias} AS {quoted(name)}" for name, alias in kept.items()]
    outputs += ["prediction", "leaf"]
    outputs += [] if coverage is None else ['"lower"', '"upper"']
    if status:
        words = " ".join(f"WHEN {code} THEN {_text(word)}" for code, word in enumerate(STATUSES))
        outputs.append(f"CASE status {words} END AS status")
    return "\n".join(
        [
            f"-- Predicts {json.dumps(model.target)} for each row, in order. NULL is missing.",
            *([] if coverage is None else [f"-- The interval's coverage is {coverage}."]),
            *(f"-- {json.dumps(name)} is in {seconds_note(clock)}." for name in time if clock),
            *(f"-- {note}" for note in [*years_notes(columns), *program.notes]),
            f"-- {provenance(model)}",
            "WITH " + ",\n".join(clauses),
            f"SELECT {', '.join(outputs)} FROM {source}\n",
        ]
    )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _stage(name: str, items: list[str], source: str, first: str = "") -> str:
    selected = ",\n    ".join(items)
    return f"{name} AS (\n{first}  SELECT\n    {selected}\n  FROM {source} {_UNMERGED}\n)"


def _case(branches: list[str], subject: str = "") -> str:
    lines = [" ".join(branches[k : k + _BRANCHES]) for k in range(0, len(branches), _BRANCHES)]
    return _case_in_lines(lines, subject)


def _case_in_lines(lines: list[str], subject: str = "") -> str:
    return "\n      ".join([f"CASE {subject}".rstrip(), *lines]) + " END"


def _of(quantity: str, column: str) -> str:
    name = f"{quantity}({column})".encode()
    if len(name) > _LONGEST_NAME:
        ending = b"~%08x" % zlib.crc32(name)
        name = name[: _LONGEST_NAME - len(ending)] + ending
    return quoted(name.decode(errors="ignore"))


def _refuse_same_names(names: Sequence[str]) -> None:
    counts = Counter(name.encode().lower() for name in names)  # only ASCII letters are folded
    if alike := [name for name in names if counts[name.encode().lower()] > 1]:
        raise ValueError(
            f"SQL cannot tell the columns {' and '.join(map(repr, alike))} apart. Rename one."
        )


def _through_text(columns: Columns, kept: list[str]) -> list[str]:
    """The cells, with each number read from its text. See `_BYPASS`."""
    items = [*kept, *(_of("cell", name) for name in columns.categories)]
    time = [clock.name] if (clock := clock_of(columns)) else []
    for name in (*columns.inputs, *time):
        cell = _of("cell", name)
        cases = [
            f"WHEN {_text(word)} THEN NULL" for word in ("", *columns.missing_codes(name).words)
        ]
        cases += ["WHEN 'true' THEN 1", "WHEN 'false' THEN 0"]
        cases.append(f"ELSE CAST(CAST({cell} AS TEXT) AS DOUBLE PRECISION)")
        items.append(f"{_case(cases, f'CAST({cell} AS TEXT)')} AS {cell}")
    return items


def _input_stages(program: Program, kept: list[str]) -> dict[str, list[str]]:
    columns = program.model.columns
    read = [*kept]
    read += [f"{_read_code(columns, name)} AS {_of('code', name)}" for name in columns.categories]
    read += [f"{_read_number(columns, name)} AS {_of('reading', name)}" for name in columns.inputs]
    if clock := clock_of(columns):
        read.append(f"{_read_time(clock.name)} AS {quoted(TIME.name)}")
    stages = {"read": read} | {step.name: _SQL.definitions(step) for step in program.early_steps}
    x = [
        definition for part in program.features for definition in _SQL.definitions(part.called("x"))
    ]
    return stages | ({"x": x} if x else {})


def _read_number(columns: Columns, name: str) -> str:
    """NULL for a word, which SQLite would cast to zero, and for NaN, which others rank highest."""
    cell = _of("cell", name)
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
    cell = _of("cell", name)
    number = f"CAST({cell} AS DOUBLE PRECISION)"
    complaint = f"json('{{}}') ->> ('$The time must be seconds since 1970, but is ' || {cell})"
    return _case_in_lines(
        [
            f"WHEN coalesce(CAST({cell} AS TEXT), '') = '' THEN NULL",
            f"WHEN {number} <> {cell} THEN CAST({complaint} AS DOUBLE PRECISION)",
            f"WHEN {_SQL.forms['finite'].format(number)} THEN {number}",
        ]
    )


def _read_code(columns: Columns, name: str) -> str:
    codes = {"nan": missing_code(columns, name), "NaN": missing_code(columns, name)}
    codes |= machine_spellings(columns, name)
    cell = _of("cell", name)
    cases = "".join(f"\n      WHEN {_text(label)} THEN {code}" for label, code in codes.items())
    return (
        f"CASE WHEN {cell} IS NULL THEN {missing_code(columns, name)} "
        f"ELSE CASE CAST({cell} AS TEXT){cases}\n      ELSE {unseen_code(columns, name)} END END"
    )


def _routing(model: Model) -> str:
    """Each leaf's whole rule. Nested splits would overflow SQLite's parser in a deep tree."""
    if model.n_leaves == 1:
        return "0"
    rules = (" AND ".join(_SQL.rule(model, leaf)) for leaf in range(model.n_leaves))
    return _case_in_lines([f"WHEN {rule} THEN {leaf}" for leaf, rule in enumerate(rules)])


def _leaf_numbers(model: Model, tables: list[Expression]) -> list[str]:
    return [
        f"CAST({_SQL.search('leaf', values)} AS DOUBLE PRECISION) AS {name}"
        for table in tables
        for name, values in zip(
            _SQL.references(table), table.values.reshape(model.n_leaves, -1).T.tolist(), strict=True
        )
    ]
