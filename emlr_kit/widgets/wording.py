"""The words that the explorer shows for a model's branches and leaves."""

import math
from typing import Any

from emlr_kit.core.description import equation_text, input_provisos, leaf_provisos
from emlr_kit.core.model import Model
from emlr_kit.core.rules import Range, bounds_of, condition_of, condition_texts

DIGITS = 4  # on the page; a copy has them all
_LONGEST_BRANCH = 300  # letters; a split may list thousands of categories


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
            cut = _rounded(float(tree.threshold[parent]), float(model.spread[feature]))
            condition = Range(
                *((-math.inf, cut) if branch[1] else (cut, math.inf)), condition.missing
            )
        text = condition.text(name, bool(model.had_missing[feature]))
        if text.startswith("(") and text.endswith((" or missing)", " or unseen)")):
            text = text[1:-1]
        texts.append(text if len(text) <= _LONGEST_BRANCH else f"{text[:_LONGEST_BRANCH]}…")
    return texts


def leaf_texts(model: Model, leaf: int) -> dict[str, list[str]]:
    """A leaf's rule, and its equation and provisos, both `rounded` and `exact`."""
    conditions = condition_texts(model, bounds_of(model, leaf))
    rounded, exact = (
        [equation_text(model, leaf, digits), *leaf_provisos(model, leaf, digits)]
        for digits in (DIGITS, None)
    )
    if conditions:
        exact.insert(1, f"if {' and '.join(conditions)}")
    return {"conditions": conditions, "rounded": rounded, "exact": exact}


def model_texts(model: Model) -> dict[str, Any]:
    columns = model.columns
    return {
        "target": model.target,
        "features": columns.features,
        "shortNames": [*columns.inputs, *(term.short_name for term in columns.terms)],
        "branches": branch_texts(model),
        "leaves": [leaf_texts(model, leaf) for leaf in range(model.n_leaves)],
        "provisos": {"rounded": input_provisos(model, DIGITS), "exact": input_provisos(model)},
    }


def _rounded(threshold: float, spread: float) -> float:
    """Short enough for a bar, yet fine enough for a column with a large offset."""
    offset = abs(threshold) / spread if spread else math.inf
    return float(f"{threshold:.{DIGITS + math.ceil(math.log10(min(max(offset, 1), 1e13)))}g}")
