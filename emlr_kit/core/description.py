"""A model's leaves as records and as text."""

import html
import math
from dataclasses import dataclass

import numpy as np

from emlr_kit.core.model import Model
from emlr_kit.core.rules import Condition, bounds_of, condition_texts, exact

_LEAVES_IN_A_REPR = 20


@dataclass(frozen=True)
class Leaf:
    """Within `bounds`, the model predicts `intercept + sum(coefficients[name] * row[name])`."""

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


def describe_leaf(model: Model, leaf: int, digits: int | None = None) -> Leaf:
    bounds = bounds_of(model, leaf)
    used = [(j, name) for j, name in enumerate(model.columns.numeric) if model.in_equations[j]]
    low, high = model.enforced_limits[1][:, leaf].tolist()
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
    )


def equation_text(model: Model, leaf: int, digits: int | None = None) -> str:
    """A leaf's equation. Its numbers are exact, or have `digits` significant digits or more.

    Rounding would spoil a term that is large and nearly cancels, as with a column near 1e9, so
    each number keeps as many digits as its term needs to be right on the scale of the target.
    """

    def spell(number: float, term: float) -> str:
        if digits is None or model.target_spread == 0:
            return exact(number)
        extra = math.floor(math.log10(max(term / model.target_spread, 1.0)))
        return exact(float(f"{number:.{digits + extra}g}"))

    intercept = model.intercepts[leaf]
    text = f"{model.target} = {spell(intercept, abs(intercept))}"
    reach = np.abs(model.centre[leaf]) + model.spread
    for j in np.flatnonzero(model.slopes[leaf]):
        size = abs(model.slopes[leaf, j])
        sign = "-" if model.slopes[leaf, j] < 0 else "+"
        text += f" {sign} {spell(size, size * reach[j])} * {model.columns.numeric[j]}"
    return text


def summary(model: Model, digits: int | None = 6) -> str:
    lines = [_headline(model), *_notes(model)]
    for index in range(model.n_leaves):
        leaf = describe_leaf(model, index, digits)
        rows = _count(leaf.n_rows, "row", "rows")
        lines += ["", f"Leaf {index} ({rows}, typical error {leaf.error:.3g})"]
        lines += [f"  if   {leaf.rule}"] if leaf.bounds else []
        lines += [f"  {'then ' if leaf.bounds else ''}{leaf.equation}"]
        gaps = [name for j, name in enumerate(model.columns.numeric) if model.had_missing[j]]
        if fills := [f"{name} = {leaf.fill[name]:.8g}" for name in gaps if name in leaf.fill]:
            lines += [f"  where missing, {', '.join(fills)}"]
    return "\n".join(lines)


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
    return [f"Left out: {name} ({reason})." for name, reason in model.columns.left_out.items()]


def _count(number: float, one: str, many: str) -> str:
    shown = f"{number:,.0f}" if number >= 10 else f"{number:.3g}"
    return f"{shown} {one if shown == '1' else many}"
