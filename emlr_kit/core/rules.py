"""The conditions that lead to a leaf, in the user's column names and units."""

import math
from dataclasses import dataclass

from emlr_kit.core.model import Model


def exact(number: float) -> str:
    """The shortest text that reads back as this very number."""
    return repr(float(number)).removesuffix(".0")


@dataclass(frozen=True)
class Range:
    """The numbers with `low < x <= high`, and missing values too if `missing`."""

    low: float
    high: float
    missing: bool

    def __and__(self, other: "Range") -> "Range":
        return Range(
            max(self.low, other.low), min(self.high, other.high), self.missing and other.missing
        )

    def text(self, name: str, mention_missing: bool) -> str:
        if self.low >= self.high:
            return f"{name} is missing"
        if self.low == -math.inf and self.high == math.inf:
            return f"{name} is not missing"
        if self.low == -math.inf:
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

    def __and__(self, other: "Among") -> "Among":
        others = {*self.others, *other.others}
        values = tuple(value for value in self.values if value not in others)
        return Among(values, tuple(sorted(others)), self.missing and other.missing)

    def text(self, name: str, mention_missing: bool) -> str:
        if self.missing and not self.values:
            return f"{name} is missing or unseen"
        relation, listed = ("not in", self.others) if self.missing else ("in", self.values)
        return f"{name} {relation} {{{', '.join(map(repr, listed))}}}"


Condition = Range | Among


def branch(model: Model, node: int, left: bool) -> tuple[str, Condition]:
    """The column that a node splits on, and what one of its two sides admits."""
    tree = model.tree
    name = model.columns.features[tree.feature[node]]
    missing = bool(tree.missing_left[node]) == left
    if (start := tree.category_start[node]) < 0:
        threshold = float(tree.threshold[node])
        low, high = (-math.inf, threshold) if left else (threshold, math.inf)
        return name, Range(low, high, missing)
    labels = model.columns.categories[name]
    sides = list(zip(labels, tree.category_left[start : start + len(labels)], strict=True))
    values = tuple(label for label, side in sides if side == left)
    others = tuple(label for label, side in sides if side != left)
    return name, Among(values, others, missing)


def bounds_of(model: Model, leaf: int) -> dict[str, Condition]:
    """One merged condition for each column on the path to a leaf, from the root down."""
    bounds: dict[str, Condition] = {}
    for node, left in model.tree.path(leaf):
        name, condition = branch(model, node, left)
        bounds[name] = bounds[name] & condition if name in bounds else condition  # type: ignore[operator]
    return bounds


def condition_texts(model: Model, bounds: dict[str, Condition]) -> list[str]:
    """Missing values are mentioned for the columns where training had some."""
    had_missing = dict(zip(model.columns.features, model.had_missing.tolist(), strict=True))
    return [condition.text(name, had_missing[name]) for name, condition in bounds.items()]
