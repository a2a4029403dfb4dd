"""A model's leaves as records and as text."""

import html
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from emlr_kit.core.arrays import exact
from emlr_kit.core.model import Model
from emlr_kit.core.quality.codes import Code
from emlr_kit.core.rules import Condition, Range, bounds_of, condition_texts

_LEAVES_IN_A_REPR = 20
_POSITIONS_NAMED = 10
_ERRORS_MEASURED = {
    "ordered": "The rows are in time order. Typical error is the mean absolute error on stretches "
    "of time that were held out.",
    "shuffled": "The rows are taken to be in no order. Typical error is the mean absolute error "
    "on rows that were held out at random.",
    "custom": "Typical error is the mean absolute error on the rows that cv held out.",
    "stream": "Typical error is the mean absolute error that the stream has measured.",
}


@dataclass(frozen=True)
class Leaf:
    """Within `bounds`, the model predicts `intercept + sum(coefficients[name] * row[name])`.

    Each value is first replaced by `fill` if it is missing, and held within `input_limits`. The
    result is held within `limits`.
    """

    id: int
    rule: str
    bounds: dict[str, Condition]
    intercept: float
    coefficients: dict[str, float]
    n_rows: float
    equation: str
    fill: dict[str, float]  # what stands in for a missing value in the equation
    limits: tuple[float, float]  # the lowest and highest prediction
    error: float  # mean absolute error on new rows
    input_limits: dict[str, tuple[float, float]]


def describe_leaf(model: Model, leaf: int, digits: int | None = None) -> Leaf:
    bounds = bounds_of(model, leaf)
    used = [(j, name) for j, name in enumerate(model.columns.numeric) if model.in_equations[j]]
    low, high = model.enforced_limits[1][:, leaf].tolist()
    lowest, highest = model.enforced_limits[0].tolist()
    n_rows = round(float(model.n_rows[leaf]), 9)
    return Leaf(
        id=leaf,
        rule=" and ".join(condition_texts(model, bounds)) or "always",
        bounds=bounds,
        intercept=float(model.intercepts[leaf]),
        coefficients={name: float(model.slopes[leaf, j]) for j, name in used},
        n_rows=int(n_rows) if n_rows.is_integer() else n_rows,
        equation=equation_text(model, leaf, digits),
        fill={name: float(model.centre[leaf, j]) for j, name in used},
        limits=(low, high),
        error=float(model.noise[leaf]),
        input_limits={name: (lowest[j], highest[j]) for j, name in used},
    )


def equation_text(model: Model, leaf: int, digits: int | None = None) -> str:
    """A leaf's equation. Its numbers are exact, or have `digits` significant digits or more."""
    intercept = model.intercepts[leaf]
    scale = model.target_spread
    text = f"{model.target} = {_spell(intercept, digits, scale)}"
    reach = (np.abs(model.centre[leaf]) + model.spread).tolist()
    for j in np.flatnonzero(model.slopes[leaf]):
        size = _spell(abs(model.slopes[leaf, j]), digits, scale / reach[j] if reach[j] else 0)
        text += f" {'-' if model.slopes[leaf, j] < 0 else '+'} {size} * {model.columns.numeric[j]}"
    return text


def leaf_provisos(model: Model, leaf: int, digits: int | None = None) -> list[str]:
    """What a leaf's rule and equation leave unsaid: its limits, and what missing values do."""
    lines = []
    names = model.columns.numeric
    if limits := _span(model.enforced_limits[1][:, leaf].tolist(), digits, model.target_spread):
        lines.append(f"held {limits}")
    if fills := [
        f"{names[j]} = {_spell(model.centre[leaf, j], digits, model.spread[j])}"
        for j in np.flatnonzero(model.slopes[leaf])
    ]:
        lines.append(f"where missing, {', '.join(fills)}")
    if unmentioned := [
        name
        for name, bound in bounds_of(model, leaf).items()
        if isinstance(bound, Range) and bound.missing and not model.had_missing[names.index(name)]
    ]:
        timed = {term.name for term in model.columns.terms if term.needs_time}
        causes = dict.fromkeys("time" if name in timed else name for name in unmentioned)
        lines.append(f"a missing {' or '.join(causes)} also passes this rule")
    return lines


def input_provisos(model: Model, digits: int | None = None) -> list[str]:
    """What happens to the inputs on their way into any leaf's equation."""
    columns = model.columns
    lines = []
    if columns.na_values:
        lines.append(f"These values mean missing: {_codes_text(columns.na_values)}.")
    sharing = defaultdict(list)
    for name, codes in columns.na_values_by_column.items():
        sharing[_codes_text(codes)].append(name)
    for text, names in sharing.items():
        lines.append(f"In {', '.join(names)}, these values mean missing: {text}.")
    for kind in dict.fromkeys(type(term) for term in columns.terms):
        lines += kind.definition([term for term in columns.terms if type(term) is kind])
    if model.guarded and model.slopes.any():
        lines.append("In equations, though not in rules, each input is held:")
        for j in np.flatnonzero(model.slopes.any(axis=0)):
            limits = _span(model.input_limits[:, j].tolist(), digits, model.spread[j])
            lines.append(f"  {columns.numeric[j]} {limits}")
    return lines


def summary(model: Model, digits: int | None = 6) -> str:
    lines = [_headline(model), *_notes(model)]
    for index in range(model.n_leaves):
        leaf = describe_leaf(model, index, digits)
        rows = _count(leaf.n_rows, "row", "rows")
        lines += ["", f"Leaf {index} ({rows}, typical error {leaf.error:.3g})"]
        lines += [f"  if   {leaf.rule}"] if leaf.bounds else []
        lines += [f"  {'then ' if leaf.bounds else ''}{leaf.equation}"]
        lines += [f"       {line}" for line in leaf_provisos(model, index, digits)]
    provisos = input_provisos(model, digits)
    return "\n".join([*lines, "", *provisos] if provisos else lines)


def summary_html(model: Model) -> str:
    """The largest leaves as a table, for a notebook."""
    largest = np.sort(np.argsort(-model.n_rows, kind="stable")[:_LEAVES_IN_A_REPR])
    table = [("th", ["leaf", "rows", "rule", "equation"])]
    for index in largest.tolist():
        leaf = describe_leaf(model, index, digits=4)
        table.append(("td", [str(index), f"{leaf.n_rows:,.0f}", leaf.rule, leaf.equation]))
    rows = "".join(
        "<tr>"
        + "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
        + "</tr>"
        for tag, cells in table
    )
    lines = [_headline(model), *_notes(model)]
    if len(largest) < model.n_leaves:
        lines.append(f"The {len(largest)} largest leaves are shown; summary() has them all.")
    # The classes stop Jupyter from typesetting dollar signs in column names.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p>{'<br>'.join(map(html.escape, lines))}</p><table>{rows}</table></div>"
    )


def _headline(model: Model) -> str:
    leaves = _count(model.n_leaves, "leaf", "leaves")
    return f"Model tree for {model.target}: {leaves}, {_count(model.n_rows.sum(), 'row', 'rows')}."


def _notes(model: Model) -> list[str]:
    notes = [_ERRORS_MEASURED[model.validation]]
    columns = model.columns
    time = columns.clock.name if columns.clock and columns.uses_time else None
    notes += [
        f"Left out: {name} ({why})." for name, why in columns.left_out.items() if name != time
    ]
    notes += _remarks(model)
    if count := len(model.outliers):
        named = ", ".join(map(str, model.outliers[:_POSITIONS_NAMED].tolist()))
        more = f" and {count - _POSITIONS_NAMED:,} more" if count > _POSITIONS_NAMED else ""
        notes.append(
            f"Set aside: {_count(count, 'row', 'rows')} whose target is not a reading, at "
            f"{'position' if count == 1 else 'positions'} {named}{more}."
        )
    return [*notes, *model.findings]


def _remarks(model: Model) -> list[str]:
    """What each term has to say of its slopes, and the signs that were imposed."""
    columns = model.columns
    numbered = enumerate(columns.terms, len(columns.inputs))
    remarks = (term.remark(model.slopes[:, j]) for j, term in numbered)
    lines = list(dict.fromkeys(filter(None, remarks)))
    for sign, never in ((1, "negative"), (-1, "positive")):
        if signed := [columns.inputs[j] for j in np.flatnonzero(model.slope_signs == sign)]:
            what = "total gain" if any(term.gain_of for term in columns.terms) else "slope"
            lines.append(f"In every leaf the {what} is never {never} for: {', '.join(signed)}.")
    return lines


def _codes_text(codes: tuple[Code, ...]) -> str:
    return ", ".join(repr(code) if isinstance(code, str) else exact(code) for code in codes)


def _spell(number: float, digits: int | None, scale: float) -> str:
    """Round a number, but keep it right to `digits` digits of `scale`.

    Plain rounding would spoil a term that is large and nearly cancels, as with a column near 1e9.
    """
    if digits is None or scale == 0:
        return exact(number)
    extra = math.floor(math.log10(min(max(abs(float(number)) / float(scale), 1.0), 1e17)))
    return exact(float(f"{number:.{digits + extra}g}"))


def _span(limits: list[float], digits: int | None, scale: float) -> str:
    """A pair of limits in words, or "" if both are infinite."""
    low, high = (_spell(each, digits, scale) if math.isfinite(each) else "" for each in limits)
    if low and high:
        return f"within {low} and {high}"
    return f"at {low} or more" if low else f"at {high} or less" if high else ""


def _count(number: float, one: str, many: str) -> str:
    shown = f"{number:,.0f}" if number >= 10 else f"{number:.3g}"
    return f"{shown} {one if shown == '1' else many}"
