"""What rules and equations leave unsaid: derived terms, limits, and what missing values do."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from emlr_kit.core.arrays import exact
from emlr_kit.core.description.layout import WIDTH, Block, Table, spell
from emlr_kit.core.model import Model
from emlr_kit.core.quality.codes import Code
from emlr_kit.core.quality.wording import freeze_lines, zero_lines
from emlr_kit.core.rules import Range, bounds_of

_FEWEST_ACROSS = 4  # leaves in a table, however long the names beside them


def limit_blocks(model: Model, leaves: Sequence[int], digits: int | None) -> list[Block]:
    """The end of the summary, for these leaves."""
    blocks: list[Block] = [*input_provisos(model, digits)]
    passing = defaultdict(list)
    for leaf in leaves:
        for name in _passing_if_missing(model, leaf):
            passing[name].append(str(leaf))
    for name, own in passing.items():
        which = "leaves" if len(own) > 1 else "leaf"
        blocks.append(f"A missing {name} passes its test in {which} {', '.join(own)}.")
    if len(table := _by_leaf(model, leaves, digits)) > 1:
        blocks.append("Each leaf's limits, and what its equation takes for a missing value:")
        blocks += [block for part in _side_by_side(table) for block in ("", part)][1:]
    return blocks


def leaf_provisos(model: Model, leaf: int, digits: int | None = None) -> list[str]:
    """One leaf's limits, and what missing values do there."""
    lines = []
    if limits := _span(model.enforced_limits[1][:, leaf].tolist(), digits, model.target_spread):
        lines.append(f"held {limits}")
    if fills := [
        f"{model.columns.numeric[j]} = {spell(model.centre[leaf, j], digits, model.spread[j])}"
        for j in np.flatnonzero(model.slopes[leaf])
    ]:
        lines.append(f"where missing, {', '.join(fills)}")
    if passing := _passing_if_missing(model, leaf):
        lines.append(f"a missing {' or '.join(passing)} also passes this rule")
    return lines


def input_provisos(model: Model, digits: int | None = None) -> list[str]:
    """What happens to the inputs on their way into any leaf's equation."""
    columns = model.columns
    lines = []
    for kind in dict.fromkeys(type(term) for term in columns.terms):
        lines += kind.definition([term for term in columns.terms if type(term) is kind])
    if columns.na_values:
        lines.append(f"These values mean missing: {_codes_text(columns.na_values)}.")
    sharing = defaultdict(list)
    for name, codes in columns.na_values_by_column.items():
        if name not in columns.unused:
            sharing[_codes_text(codes)].append(name)
    for text, names in sharing.items():
        lines.append(f"In {', '.join(names)}, these values mean missing: {text}.")
    lines += [*zero_lines(model), *freeze_lines(model)]
    if model.guarded and model.slopes.any():
        lines.append("In equations, though not in rules, each input is held:")
        for j in np.flatnonzero(model.slopes.any(axis=0)):
            limits = _span(model.input_limits[:, j].tolist(), digits, model.spread[j])
            lines.append(f"  {columns.numeric[j]} {limits}")
    return lines


def _by_leaf(model: Model, leaves: Sequence[int], digits: int | None) -> Table:
    table = [["leaf", *map(str, leaves)]]
    for side, limits in zip(
        ("lowest", "highest"), model.enforced_limits[1][:, leaves], strict=True
    ):
        if np.isfinite(limits).any():
            cells = (spell(limit, digits, model.target_spread) for limit in limits)
            table.append([f"{side} prediction", *cells])
    for j in np.flatnonzero(model.slopes[leaves].any(axis=0)):
        cells = (spell(fill, digits, model.spread[j]) for fill in model.centre[leaves, j])
        table.append([model.columns.numeric[j], *cells])
    return table


def _side_by_side(table: Table) -> list[Table]:
    """A wide table in parts that fit a page, each with the first column."""
    margin = max(len(row[0]) for row in table) + 2
    width = max(len(cell) for row in table for cell in row[1:]) + 3
    across = max((WIDTH - margin) // width, _FEWEST_ACROSS)
    starts = range(1, len(table[0]), across)
    return [[[row[0], *row[start : start + across]] for row in table] for start in starts]


def _passing_if_missing(model: Model, leaf: int) -> list[str]:
    """The columns whose absence passes a leaf's rule, though the rule does not say so."""
    columns = model.columns
    timed = {term.name for term in columns.terms if term.needs_time}
    names = [
        "time" if name in timed else name
        for name, bound in bounds_of(model, leaf).items()
        if isinstance(bound, Range)
        and bound.missing
        and not model.had_missing[columns.numeric.index(name)]
    ]
    return list(dict.fromkeys(names))


def _codes_text(codes: tuple[Code, ...]) -> str:
    return ", ".join(repr(code) if isinstance(code, str) else exact(code) for code in codes)


def _span(limits: list[float], digits: int | None, scale: float) -> str:
    """A pair of limits in words, or "" if both are infinite."""
    low, high = (spell(each, digits, scale) if math.isfinite(each) else "" for each in limits)
    if low and high:
        return f"within {low} and {high}"
    return f"at {low} or more" if low else f"at {high} or less" if high else ""
