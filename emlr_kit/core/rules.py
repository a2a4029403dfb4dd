"""The conditions that lead to a leaf, in the user's column names and units."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from emlr_kit.core.arrays import exact
from emlr_kit.core.model import Model


@dataclass(frozen=True)
class Range:
    """The numbers with `low < x <= high`, and missing values too if `missing`."""

    low: float
    high: float
    missing: bool
    words: str = field(default="", compare=False)  # a term's own, such as "07:00 to 19:00"

    def text(self, name: str, mention_missing: bool) -> str:
        if self.low >= self.high:
            return f"{name} is missing"
        if self.low == -math.inf and self.high == math.inf:
            return f"{name} is not missing"
        if self.words:
            text = self.words
        elif self.low == -math.inf:
            text = f"{name} <= {exact(self.high)}"
        elif self.high == math.inf:
            text = f"{name} > {exact(self.low)}"
        else:
            text = f"{exact(self.low)} < {name} <= {exact(self.high)}"
        return f"({text} or missing)" if self.missing and mention_missing else text


@dataclass(frozen=True)
class Among:
    """The categories in `values`, and missing or unseen ones too if `missing`."""

    values: tuple[str, ...]
    others: tuple[str, ...]  # the training categories that are not in `values`
    missing: bool

    def text(self, name: str, mention_missing: bool) -> str:
        if self.missing and not self.values:
            return f"{name} is missing or unseen"
        by_exclusion = self.missing and len(self.others) <= 3 * len(self.values)
        relation, listed = ("not in", self.others) if by_exclusion else ("in", self.values)
        text = f"{name} {relation} {{{', '.join(map(repr, listed))}}}"
        return f"({text} or missing or unseen)" if self.missing and not by_exclusion else text


Condition = Range | Among


def bounds_of(model: Model, leaf: int) -> dict[str, Condition]:
    """One merged condition for each column on the path to a leaf, from the root down."""
    steps = defaultdict(list)
    for node, left in model.tree.path(leaf):
        steps[model.columns.features[model.tree.feature[node]]].append((node, left))
    return {name: condition_of(model, name, branches) for name, branches in steps.items()}


def condition_of(model: Model, name: str, branches: list[tuple[int, bool]]) -> Condition:
    """What passes some splits on one column, each given as (node, whether it goes left)."""
    tree = model.tree
    missing = all(tree.missing_left[node] == left for node, left in branches)
    if (labels := model.columns.categories.get(name)) is None:
        lows = [float(tree.threshold[node]) for node, left in branches if not left]
        highs = [float(tree.threshold[node]) for node, left in branches if left]
        low, high = max(lows, default=-math.inf), min(highs, default=math.inf)
        term = next((term for term in model.columns.terms if term.name == name), None)
        is_bounded = math.isfinite(low) or math.isfinite(high)
        return Range(low, high, missing, term.words(low, high) if term and is_bounded else "")
    passes = np.ones(len(labels), dtype=bool)
    for node, left in branches:
        passes &= tree.category_left[tree.category_start[node] :][: len(labels)] == left
    values, others = (tuple(compress(labels, each.tolist())) for each in (passes, ~passes))
    return Among(values, others, missing)


def condition_texts(model: Model, bounds: dict[str, Condition]) -> list[str]:
    """Missing values are mentioned for the columns where training had some.

    Conditions in a term's own words come first. Those of terms that are only for rules are
    phrases, which are run together: "Monday to Friday, 07:00 to 19:00".
    """
    had_missing = dict(zip(model.columns.features, model.had_missing.tolist(), strict=True))
    texts = {name: condition.text(name, had_missing[name]) for name, condition in bounds.items()}
    worded = [
        term
        for term in model.columns.terms
        if isinstance(bound := bounds.get(term.name), Range) and bound.words
    ]
    phrases = ", ".join(texts.pop(term.name) for term in worded if not term.in_equations)
    first = [texts.pop(term.name) for term in worded if term.in_equations]
    return list(filter(None, [phrases, *first, *texts.values()]))
