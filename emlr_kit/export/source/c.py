"""A model as one C99 file: constant tables, and functions that allocate nothing."""

import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.export.arithmetic import (
    Arithmetic,
    all_sides,
    lag_step,
    missing_code,
    spellings,
    without_codes,
)
from emlr_kit.export.expressions import Expression, parts_of
from emlr_kit.export.source.printer import INFIX_FORMS, Printer, provenance, refuse_nul

_LINE_WIDTH = 100
_PLAIN = re.compile(r"[\w !#$%&'()+,\-.:;<=>@\[\]^{|}~/]", re.ASCII)  # no quote, \, * or ?

_REQUIREMENTS = """\
#include <float.h>
#include <math.h>

#if DBL_MANT_DIG < 53
#error "This model needs a 64-bit double."
#endif
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Compile this file without -ffast-math, under which a missing value (NaN) goes unnoticed."
#endif"""

# By the operation that calls them, since an unused function draws a warning.
_HELPERS = {
    "clamp": """\
static double clamp(double value, double low, double high)
{
    return value < low ? low : value > high ? high : value;
}""",
    "sum": """\
static double sum(const double *terms, long count)
{
    double total = 0.0;
    for (long j = 0; j < count; j++) total += terms[j];
    return total;
}""",
}

_LOOK_UP = """\
struct spelling { const char *text; long code; };

static long look_up(const char *text, const struct spelling *known, long missing)
{
    if (!text) return missing;
    for (; known->text; known++) {
        const char *a = text, *b = known->text;
        while (*a && *a == *b) a++, b++;
        if (*a == *b) return known->code;
    }
    return missing + 1; /* unseen */
}"""

_NODE = """\
/* A number goes left if it is at most the threshold, and a category if goes_left[sides + code]. */
struct node { long feature; double threshold; long left, right, missing, sides, leaf; };"""


class _C(Printer):
    """A value for each column is an array, which a loop over `j` fills."""

    forms: ClassVar[dict[str, str]] = INFIX_FORMS | {
        "equals": "({0} == {1})",
        "and": "({0} && {1})",
        "or": "({0} || {1})",
        "abs": "fabs({0})",
        "sqrt": "sqrt({0})",
        "where": "({0} ? {1} : {2})",
        "clamp": "clamp({0}, {1}, {2})",
        "present": "!isnan({0})",
        "finite": "isfinite({0})",
        "missing": "(double)NAN",
    }

    def number(self, value: float) -> str:
        return repr(value) if math.isfinite(value) else "HUGE_VAL" if value > 0 else "-HUGE_VAL"

    def reference(self, expression: Expression, column: int) -> str:
        by_leaf = "[leaf]" if expression.operation == "table" else ""
        return expression.name + by_leaf + ("[j]" if expression.columns else "")

    def total(self, terms: Expression) -> str:
        return f"sum({terms.name}, {len(terms.columns)})"

    def statements(self, step: Expression) -> list[str]:
        value, count = self.text(step.operands[0]), len(step.columns)
        if not count:
            return [f"const double {step.name} = {value};"]
        return [f"double {step.name}[{count}];", _loop(count), f"    {step.name}[j] = {value};"]


_C99 = _C()


def c_source(model: Model, coverage: float | None, status: bool, prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise ValueError(f"prefix must be a C name, such as 'boiler', but is {prefix!r}.")
    columns, results = model.columns, Arithmetic(model).results(coverage, status)
    used = [*results.values(), *(lag_step(columns) if columns.lags else ())]
    used += [without_codes(columns)] if columns.inputs else []
    parameters = {"state": f"{prefix}_state *"} if columns.lags else {}
    parameters |= {"reading": "const double *"} if columns.inputs else {}
    parameters |= {"categories": "const char *const *"} if columns.categories else {}
    declared = ", ".join(kind + name for name, kind in parameters.items())
    predict = f"double {prefix}_predict({declared})"
    evaluate = f"{prefix}_result {prefix}_evaluate({declared})"

    values = ["prediction", "leaf", *list(results)[1:]]
    returned = ", ".join(f"({prefix}_status)(int)status" if v == "status" else v for v in values)
    body = [*_read_row(columns), *_route(model)]
    body += [line for step in parts_of(results.values(), "step") for line in _C99.statements(step)]
    body += [f"const {prefix}_result result = {{{returned}}};", "return result;"]
    sections = [
        _heading(model, prefix),
        *_types(model, coverage, status, prefix),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        f"{predict};\n{evaluate};",
        "#ifdef __cplusplus\n}\n#endif",
        f"#ifndef {prefix.upper()}_DECLARATIONS_ONLY",
        _REQUIREMENTS,
        *_tree(model),
        *_categories(columns),
        *(
            _array("double", part.name, part.values)
            for part in parts_of(used, "table", "constant")
            if part.values.ndim
        ),
        *(
            _array("long", f"lag_{name}", columns.filters[name])
            for name in ("source", "start", "delay")
            if columns.lags
        ),
        *(code for operation, code in _HELPERS.items() if parts_of(used, operation)),
        _function(evaluate, body),
        _function(predict, [f"return {prefix}_evaluate({', '.join(parameters)}).prediction;"]),
        "#endif\n",
    ]
    return "\n\n".join(sections)


def _string(text: str) -> str:
    """A UTF-8 literal in ASCII, which is safe in a comment too, and forms no trigraph."""
    characters = map(chr, text.encode())
    return '"' + "".join(c if _PLAIN.match(c) else f"\\{ord(c):03o}" for c in characters) + '"'


def _loop(count: int) -> str:
    return f"for (long j = 0; j < {count}; j++)"


def _function(signature: str, body: Iterable[str]) -> str:
    return "\n".join([signature, "{", *(f"    {line}" for line in body), "}"])


def _array(kind: str, name: str, values: Any) -> str:
    def listed(row: Any) -> str:
        return ", ".join(map(_C99.number if kind == "double" else str, row.tolist()))

    rows = [listed(values)] if values.ndim == 1 else [f"{{{listed(row)}}}," for row in values]
    lines = [
        line for row in rows for line in textwrap.wrap(row, _LINE_WIDTH - 4, break_on_hyphens=False)
    ]
    shape = "".join(f"[{size}]" for size in values.shape)
    return "\n    ".join([f"static const {kind} {name}{shape} = {{", *lines]) + "\n};"


def _heading(model: Model, prefix: str) -> str:
    columns = model.columns
    lines = [f"Predicts {_string(model.target)}.", provenance(model), ""]
    for parameter, names, missing in (
        ("reading", columns.inputs, "numbers, with NAN"),
        ("categories", tuple(columns.categories), "UTF-8 strings, with NULL"),
    ):
        if names:
            lines.append(f"{parameter} holds {missing} for a missing one:")
            lines += [f"  {parameter}[{j}]  {_string(name)}" for j, name in enumerate(names)]
    if columns.lags:
        lines.append(
            f"Start from `{prefix}_state state = {{0}};` and pass each row once, in order."
        )
    lines += ["", f"To use this file as a header, define {prefix.upper()}_DECLARATIONS_ONLY first."]
    comment = "\n".join(f" * {line}".rstrip() for line in lines)
    return f'/*\n{comment}\n */\n#define {prefix.upper()}_FINGERPRINT "{model.fingerprint}"'


def _types(model: Model, coverage: float | None, status: bool, prefix: str) -> list[str]:
    types, fields = [], ["double prediction;", "long leaf;"]
    if coverage is not None:
        fields.append(f"double lower, upper; /* coverage {coverage}; link with -lm */")
    if status:
        names = ", ".join(f"{prefix}_{word}".upper().replace(" ", "_") for word in STATUSES)
        types.append(f"typedef enum {{ {names} }} {prefix}_status;")
        fields.append(f"{prefix}_status status;")
    structs = {"result": fields}
    if lags := model.columns.lags:
        structs["state"] = [
            f"double memory[{sum(lag.memory_size for lag in lags)}];",
            f"int started[{len(lags)}];",
        ]
    return types + [
        "\n    ".join(["typedef struct {", *members]) + f"\n}} {prefix}_{name};"
        for name, members in structs.items()
    ]


def _tree(model: Model) -> list[str]:
    tree, (starts, sides) = model.tree, all_sides(model)
    thresholds = np.where((tree.feature < 0) | (starts >= 0), 0.0, tree.threshold)
    rest = np.column_stack([tree.nodes["children"].astype(int), starts, tree.leaf]).tolist()
    nodes = [
        f"    {{{feature}, {_C99.number(threshold)}, {', '.join(map(str, numbers))}}},"
        for feature, threshold, numbers in zip(tree.feature, thresholds.tolist(), rest, strict=True)
    ]
    sections = [_NODE, "\n".join(["static const struct node nodes[] = {", *nodes, "};"])]
    return sections + [_array("unsigned char", "goes_left", sides.astype(int))] * bool(len(sides))


def _categories(columns: Columns) -> list[str]:
    sections = [_LOOK_UP] if columns.categories else []
    for k, name in enumerate(columns.categories):
        codes = spellings(columns, name)
        refuse_nul(list(codes), "A C string")
        entries = [f"    {{{_string(text)}, {code}}}," for text, code in codes.items()]
        head = f"static const struct spelling spellings_{k}[] = {{ /* {_string(name)} */"
        sections.append("\n".join([head, *entries, "    {0, 0},", "};"]))
    return sections


def _read_row(columns: Columns) -> list[str]:
    """Fill `x` with the row's features. Its last entries, the categories' codes, are `code`."""
    lines, d = [f"double x[{len(columns.features)}];"], len(columns.numeric)
    if columns.inputs:
        lines += [_loop(len(columns.inputs)), f"    x[j] = {_C99.text(without_codes(columns))};"]
    if columns.lags:
        lines += _advance(columns)
    if columns.categories:
        lines.append(f"double *const code = x + {d};")
    for k, name in enumerate(columns.categories):
        arguments = f"categories[{k}], spellings_{k}, {missing_code(columns, name)}"
        lines.append(f"code[{k}] = (double)look_up({arguments});")
    return lines


def _advance(columns: Columns) -> list[str]:
    entering, term = map(_C99.text, lag_step(columns))
    count, first = len(columns.lags), len(columns.inputs)
    return f"""\
double source[{count}], last[{count}], term[{count}], delayed[{count}];
{_loop(count)} {{
    /* The term, then the column from this row back to the delay. */
    double *const memory = state->memory + lag_start[j], *const line = memory + 1;
    source[j] = x[lag_source[j]];
    last[j] = state->started[j] ? line[0] : (double)NAN;
    const double value = {entering};
    for (long at = lag_delay[j]; at > 0; at--) line[at] = state->started[j] ? line[at - 1] : value;
    line[0] = value;
    term[j] = state->started[j] ? memory[0] : value;
    delayed[j] = line[lag_delay[j]];
    x[{first} + j] = memory[0] = {term};
    state->started[j] = !isnan(value);
}}""".splitlines()


def _route(model: Model) -> list[str]:
    left = "value <= node->threshold"
    if (model.tree.category_start >= 0).any():
        left = f"node->sides < 0 ? {left} : goes_left[node->sides + (long)value]"
    return [
        "const struct node *node = nodes;",
        "while (node->leaf < 0) {",
        "    const double value = x[node->feature];",
        f"    const int left = {left};",
        "    node = nodes + (isnan(value) ? node->missing : left ? node->left : node->right);",
        "}",
        "const long leaf = node->leaf;",
    ]
