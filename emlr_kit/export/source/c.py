"""A model as one C99 file: constant tables, and functions that allocate nothing."""

import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.terms.expressions import Expression
from emlr_kit.core.terms.formulas import LineUpdate
from emlr_kit.export.arithmetic import all_sides, missing_code, spellings
from emlr_kit.export.source.printer import INFIX_FORMS, Printer, provenance, refuse_nul
from emlr_kit.export.source.program import Program
from emlr_kit.export.timing import clock_of, seconds_note, years_notes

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
    "minimum": """\
static double minimum(double first, double second)
{
    return first < second ? first : second;
}""",
    "maximum": """\
static double maximum(double first, double second)
{
    return first > second ? first : second;
}""",
    "step_function": """\
/* How many of the rising breaks are at most the value. */
static long breaks_passed(const double *breaks, long count, double value)
{
    long low = 0, high = count;
    while (low < high) {
        const long middle = (low + high) / 2;
        if (breaks[middle] <= value) low = middle + 1;
        else high = middle;
    }
    return low;
}""",
    "product": """\
static double dot(const double *first, const double *second, long count)
{
    double total = 0.0;
    for (long j = 0; j < count; j++) total += first[j] * second[j];
    return total;
}""",
    "sum": """\
static double sum(const double *terms, long count)
{
    double total = 0.0;
    for (long j = 0; j < count; j++) total += terms[j];
    return total;
}""",
}

_PUSH = """\
/* Move a delay line on by some places, and fill those that this leaves free. */
static void push(double *line, long length, double value, long places)
{
    long at = length - 1;
    for (; at >= places; at--) line[at] = line[at - places];
    for (; at >= 0; at--) line[at] = value;
}"""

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
        "floor": "floor({0})",
        "exp": "exp({0})",
        "sin": "sin({0})",
        "minimum": "minimum({0}, {1})",
        "maximum": "maximum({0}, {1})",
        "entry": "{0}[(long){1}]",
        "step_function": "{1}[breaks_passed({0}, sizeof {0} / sizeof *{0}, {2})]",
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

    def selection(self, expression: Expression, column: int) -> str:
        return f"{expression.operands[0].name}[{expression.name}[j]]"

    def product(self, expression: Expression, column: int) -> str:
        return (
            f"dot({expression.name}[j], {expression.operands[0].name}, {len(expression.columns)})"
        )

    def total(self, terms: Expression) -> str:
        return f"sum({terms.name}, {len(terms.columns)})"

    def statements(self, step: Expression) -> list[str]:
        value = self.text(step.operands[0])
        count = len(step.columns)
        if not count:
            return [f"const double {step.name} = {value};"]
        return [f"double {step.name}[{count}];", _loop(count), f"    {step.name}[j] = {value};"]


_C99 = _C()


def c_source(model: Model, coverage: float | None, status: bool, prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise ValueError(f"prefix must be a C name, such as 'boiler', but is {prefix!r}.")
    columns = model.columns
    program = Program(model, coverage, status)
    results, updates = program.results, program.updates
    parameters = {"state": f"{prefix}_state *"} if columns.has_memory else {}
    parameters |= {"seconds": "double "} if columns.uses_time else {}
    parameters |= {"numbers": "const double *"} if columns.numeric_columns else {}
    parameters |= {"categories": "const char *const *"} if columns.category_columns else {}

    values = ["prediction", "leaf", *list(results)[1:]]
    returned = ", ".join(f"({prefix}_status)(int)status" if v == "status" else v for v in values)
    body = [*_open_memory(program.memory_size), *_pick_used(columns)]
    body += ["if (!isfinite(seconds)) seconds = (double)NAN;"] * columns.uses_time
    body += [line for step in program.early_steps for line in _C99.statements(step)]
    body += [*_move_lines(updates), *_read_row(columns, program.features), *_route(model)]
    body += [line for step in program.late_steps for line in _C99.statements(step)]
    body += [f"const {prefix}_result result = {{{returned}}};", "return result;"]
    functions = _functions(columns, prefix, parameters, body)
    macro = prefix.upper()
    sections = [
        _heading(program, prefix),
        _once(f"{macro}_DECLARED"),
        f'#define {macro}_FINGERPRINT "{model.fingerprint}"',
        *_types(program, coverage, status, prefix),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        "\n".join(f"{signature};" for signature in functions),
        "#ifdef __cplusplus\n}\n#endif",
        "#endif",
        f"#ifndef {macro}_DECLARATIONS_ONLY",
        _once(f"{macro}_DEFINED"),
        _REQUIREMENTS,
        *_tree(model),
        *_categories(columns),
        *(
            _array("double", part.name, part.values)
            for part in program.parts("table", "constant", "series", "product")
            if part.values.ndim
        ),
        *(_array("long", part.name, part.values.astype(int)) for part in program.parts("select")),
        *(_array("long", f"{update.name}_start", update.starts) for update in updates),
        *(_array("long", f"{update.name}_length", update.lengths) for update in updates),
        *([_PUSH] if updates else []),
        *(code for operation, code in _HELPERS.items() if program.parts(operation)),
        *(_function(*each) for each in functions.items()),
        "#endif\n#endif\n",
    ]
    return "\n\n".join(sections)


def _functions(
    columns: Columns, prefix: str, parameters: dict[str, str], body: list[str]
) -> dict[str, list[str]]:
    """The public functions' bodies, by signature.

    Those that take the time have names of their own, so that a program which passes none either
    still works or fails to link.
    """
    main = f"{prefix}_evaluate" + "_at" * columns.uses_time
    endings = {"_at" * columns.uses_time: parameters}
    if not columns.needs_time:
        endings[""] = {name: kind for name, kind in parameters.items() if name != "seconds"}
    functions = {}
    for ending, taken in endings.items():
        declared = ", ".join(kind + name for name, kind in taken.items())
        passed = ", ".join(name if name in taken else "(double)NAN" for name in parameters)
        evaluate = f"{prefix}_evaluate{ending}"
        call = f"return {main}({passed})"
        functions[f"{prefix}_result {evaluate}({declared})"] = (
            body if evaluate == main else [f"{call};"]
        )
        functions[f"double {prefix}_predict{ending}({declared})"] = [f"{call}.prediction;"]
    return functions


def _string(text: str) -> str:
    """A UTF-8 literal in ASCII, which is safe in a comment too, and forms no trigraph."""
    characters = map(chr, text.encode())
    return '"' + "".join(c if _PLAIN.match(c) else f"\\{ord(c):03o}" for c in characters) + '"'


def _once(guard: str) -> str:
    return f"#ifndef {guard}\n#define {guard}"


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


def _heading(program: Program, prefix: str) -> str:
    model = program.model
    columns = model.columns
    lines = [f"Predicts {_string(model.target)}.", provenance(model), ""]
    for parameter, names, missing in (
        ("numbers", columns.numeric_columns, "readings, with NAN"),
        ("categories", columns.category_columns, "UTF-8 strings, with NULL"),
    ):
        if names:
            lines.append(f"{parameter} holds {missing} for a missing one:")
            for j, name in enumerate(names):
                remark = " is ignored, and may hold anything" * (name in columns.unused)
                lines.append(f"  {parameter}[{j}]  {_string(name)}{remark}")
    if clock := clock_of(columns):
        lines.append(f"seconds is the row's time, {_string(clock.name)}, in {seconds_note(clock)}.")
        if not columns.needs_time:
            lines.append("The functions that take no time take the rows at the usual step.")
        lines += [*years_notes(columns), "Link with -lm."]
    if columns.has_memory:
        lines.append(
            f"Start from `{prefix}_state state = {{0}};` and pass each row once, in order."
        )
    lines += program.notes
    lines += ["", f"To use this file as a header, define {prefix.upper()}_DECLARATIONS_ONLY first."]
    comment = "\n".join(f" * {line}".rstrip() for line in lines)
    return f"/*\n{comment}\n */"


def _types(program: Program, coverage: float | None, status: bool, prefix: str) -> list[str]:
    types = []
    fields = ["double prediction;", "long leaf;"]
    if coverage is not None:
        fields.append(f"double lower, upper; /* coverage {coverage}; link with -lm */")
    if status:
        names = ", ".join(f"{prefix}_{word}".upper().replace(" ", "_") for word in STATUSES)
        types.append(f"typedef enum {{ {names} }} {prefix}_status;")
        fields.append(f"{prefix}_status status;")
    structs = {"result": fields}
    if program.memory_size:
        structs["state"] = [f"double memory[{program.memory_size}];", "int started;"]
    return types + [
        "\n    ".join(["typedef struct {", *members]) + f"\n}} {prefix}_{name};"
        for name, members in structs.items()
    ]


def _tree(model: Model) -> list[str]:
    tree = model.tree
    starts, sides = all_sides(model)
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


def _open_memory(size: int) -> list[str]:
    """A state of zeros, which is all that C gives for nothing, stands for an empty memory."""
    if not size:
        return []
    return [
        "double *const memory = state->memory;",
        "if (!state->started)",
        f"    {_loop(size)} memory[j] = (double)NAN;",
        "state->started = 1;",
    ]


def _pick_used(columns: Columns) -> list[str]:
    """The arrays have a place for every training column, so a refit changes no caller."""
    places = [f"numbers[{columns.numeric_columns.index(name)}]" for name in columns.inputs]
    lines = textwrap.wrap(
        f"const double reading[] = {{{', '.join(places)}}};" if places else "",
        _LINE_WIDTH - 4,
        subsequent_indent="    ",
    )
    if columns.numeric_columns and not columns.inputs:
        lines.append("(void)numbers;")
    if columns.category_columns and not columns.categories:
        lines.append("(void)categories;")
    return lines


def _move_lines(updates: list[LineUpdate]) -> list[str]:
    lines = []
    for update in updates:
        line = f"memory + {update.name}_start[j], {update.name}_length[j]"
        pushed = f"{_C99.text(update.value)}, (long){_C99.text(update.places)}"
        lines += [_loop(len(update.starts)), f"    push({line}, {pushed});"]
    return lines


def _read_row(columns: Columns, features: list[Expression]) -> list[str]:
    """Fill `x` with the row's features. Its last entries, the categories' codes, are `code`."""
    lines = [f"double x[{len(columns.features)}];"]
    for part in features:
        first = columns.features.index(part.columns[0])
        place = f"{first} + j" if first else "j"
        lines += [_loop(len(part.columns)), f"    x[{place}] = {_C99.text(part)};"]
    if columns.categories:
        lines.append(f"double *const code = x + {len(columns.numeric)};")
    for k, name in enumerate(columns.categories):
        at = columns.category_columns.index(name)
        arguments = f"categories[{at}], spellings_{k}, {missing_code(columns, name)}"
        lines.append(f"code[{k}] = (double)look_up({arguments});")
    return lines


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
