"""The summary: the answer first, then the leaves, and last what it takes to reproduce `predict`."""

import html

import numpy as np

from emlr_kit.core.description.answer import answer_blocks
from emlr_kit.core.description.layout import WIDTH, as_html, as_text, count, rounded
from emlr_kit.core.description.leaves import describe_leaf, equation_parts, short_rule
from emlr_kit.core.description.limits import limit_blocks
from emlr_kit.core.model import Model

_LAST_HEADING = "Terms, limits and missing values"
_TERMS_IN_ONE_LINE = 4  # an equation with no more is never broken
_LEAVES_IN_A_REPR = 20
_LEAVES_UNFOLDED = 5  # a notebook folds a longer table away
_DIGITS_IN_A_REPR = 4


def summary(model: Model, digits: int | None = 6) -> str:
    blocks = answer_blocks(model)
    for leaf in range(model.n_leaves):
        blocks += ["", *_leaf_lines(model, leaf, digits)]
    limits = limit_blocks(model, range(model.n_leaves), digits)
    return as_text([*blocks, "", _LAST_HEADING, *limits] if limits else blocks)


def summary_html(model: Model) -> str:
    """The same for a notebook, with only the largest leaves."""
    largest = np.sort(np.argsort(-model.n_rows, kind="stable")[:_LEAVES_IN_A_REPR]).tolist()
    table = [["leaf", "rows", "typical error", "rule", "equation"]]
    for leaf in (describe_leaf(model, index, _DIGITS_IN_A_REPR) for index in largest):
        numbers = str(leaf.id), f"{leaf.n_rows:,.0f}", rounded(leaf.error)
        table.append([*numbers, short_rule(model, leaf.id, _DIGITS_IN_A_REPR), leaf.equation])
    heading = "Leaves"
    if len(largest) < model.n_leaves:
        heading = f"The {len(largest)} largest leaves; summary() has them all"
    limits = html.escape(as_text(limit_blocks(model, largest, _DIGITS_IN_A_REPR)))
    # The classes stop Jupyter from typesetting dollar signs in column names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{as_html([*answer_blocks(model), ""])}'
        f"<details{' open' * (model.n_leaves <= _LEAVES_UNFOLDED)}><summary>{heading}</summary>"
        f"{as_html([table])}</details>"
        + f"<details><summary>{_LAST_HEADING}</summary><pre>{limits}</pre></details>" * bool(limits)
        + "</div>"
    )


def _leaf_lines(model: Model, index: int, digits: int | None) -> list[str]:
    leaf = describe_leaf(model, index, digits)
    lines = [
        f"Leaf {index} ({count(leaf.n_rows, 'row', 'rows')}, typical error {rounded(leaf.error)})"
    ]
    first, *terms = equation_parts(model, index, digits)
    lines += [f"  if   {leaf.rule}", f"  then {first}"] if leaf.bounds else [f"  {first}"]
    for term in terms:
        if len(terms) > _TERMS_IN_ONE_LINE and len(lines[-1]) + len(term) >= WIDTH:
            lines.append(" " * len("  then"))
        lines[-1] += f" {term}"
    return lines
