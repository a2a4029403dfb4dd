"""The words that the explorer shows for a model's branches and leaves."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.description import equation_text, input_provisos, leaf_provisos
from emlr_kit.core.model import Model
from emlr_kit.core.rules import Range, bounds_of, condition_of, condition_texts
from emlr_kit.widgets.scene import Scene

DIGITS = 4  # on the page; a copy has them all
_SHORT = 6  # digits: a threshold with no more is shown as it is
_ALL = 17  # that a float has
_LONGEST_BRANCH = 300  # letters; a split may list thousands of categories


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def branch_texts(model: Model) -> list[str]:
    """For each node, the condition that leads to it from its parent."""
    tree = model.tree
    texts = ["all rows"]
    paths = [list[tuple[int, bool]]()]
    for node, parent in enumerate(tree.parent.tolist()[1:], 1):
        branch = (parent, bool(tree.left[parent] == node))
        feature = tree.feature[parent]
        paths.append([*paths[parent], branch])
        name = model.columns.features[feature]
        # Earlier splits on the column decide which categories, and whether gaps, get this far.
        branches = [each for each in paths[node] if tree.feature[each[0]] == feature]
        condition = condition_of(model, name, branches)
        if isinstance(condition, Range) and not condition.words:
            cut = float(tree.threshold[parent])
            condition = Range(
                *((-math.inf, cut) if branch[1] else (cut, math.inf)), condition.missing
            )
        text = condition.text(name, bool(model.had_missing[feature]))
        if text.startswith("(") and text.endswith((" or missing)", " or unseen)")):
            text = text[1:-1]
        texts.append(text if len(text) <= _LONGEST_BRANCH else f"{text[:_LONGEST_BRANCH]}…")
    return texts


def leaf_texts(model: Model, short: Model, leaf: int) -> dict[str, list[str]]:
    """A leaf's rule, and its equation and provisos, both `rounded` and `exact`."""
    conditions = rule_of(short, leaf)
    rounded, exact = (
        [equation_text(model, leaf, digits), *leaf_provisos(model, leaf, digits)]
        for digits in (DIGITS, None)
    )
    if conditions:
        exact.insert(1, f"if {' and '.join(rule_of(model, leaf))}")
    return {"conditions": conditions, "rounded": rounded, "exact": exact}


def rule_of(model: Model, leaf: int) -> list[str]:
    return condition_texts(model, bounds_of(model, leaf))


def model_texts(scene: Scene) -> dict[str, Any]:
    model = scene.model
    columns = model.columns
    short = with_short_thresholds(model, scene.rows, scene.leaves)
    return {
        "target": model.target,
        "features": columns.features,
        "shortNames": [*columns.inputs, *(term.short_name for term in columns.terms)],
        "branches": branch_texts(short),
        "leaves": [leaf_texts(model, short, leaf) for leaf in range(model.n_leaves)],
        "provisos": {"rounded": input_provisos(model, DIGITS), "exact": input_provisos(model)},
    }


def with_short_thresholds(model: Model, rows: Floats, leaves: Ints) -> Model:
    """A model to put into words. Its thresholds have fewer digits, but part the rows as before."""
    tree = model.tree
    thresholds = tree.threshold.copy()
    first_leaf = tree.leaf.copy()
    counts = tree.sum_up(np.ones(len(thresholds))).astype(int)
    for node in np.flatnonzero(tree.feature >= 0)[::-1].tolist():
        first_leaf[node] = first_leaf[tree.left[node]]
    order = np.argsort(leaves)
    starts, ends = np.searchsorted(leaves[order], [first_leaf, first_leaf + counts])
    for node in np.flatnonzero((tree.feature >= 0) & (tree.category_start < 0)).tolist():
        feature = tree.feature[node]
        values = rows[order[starts[node] : ends[node]], feature]
        thresholds[node] = _shortened(float(thresholds[node]), float(model.spread[feature]), values)
    return replace(model, tree=replace(tree, threshold=thresholds))


def _shortened(threshold: float, spread: float, values: Floats) -> float:
    """A column with a large offset keeps as many more digits."""
    offset = abs(threshold) / spread if spread else math.inf
    extra = math.ceil(math.log10(min(max(offset, 1), 1e13)))
    if float(f"{threshold:.{_SHORT}g}") != threshold:
        below = np.count_nonzero(values <= threshold)
        for digits in range(DIGITS + extra, _ALL):
            if np.count_nonzero(values <= (short := float(f"{threshold:.{digits}g}"))) == below:
                return short
    return threshold
