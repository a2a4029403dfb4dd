"""A model's leaves as records."""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from emlr_kit.core.description.layout import spell
from emlr_kit.core.model import Model
from emlr_kit.core.rules import Condition, Range, bounds_of, condition_texts

_UNUSED = [0.0, 0.0, -math.inf, math.inf]  # the slope, fill and limits of a column that is not read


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
    columns = model.columns
    numbers = np.vstack([model.slopes[leaf], model.centre[leaf], model.enforced_limits[0]]).T
    features = dict.fromkeys(columns.numeric_columns, _UNUSED)
    features |= dict(zip(columns.numeric, numbers.tolist(), strict=True))
    for name in compress(columns.numeric, ~model.in_equations):
        del features[name]
    low, high = model.enforced_limits[1][:, leaf].tolist()
    n_rows = round(float(model.n_rows[leaf]), 9)
    return Leaf(
        id=leaf,
        rule=" and ".join(condition_texts(model, bounds)) or "always",
        bounds=bounds,
        intercept=float(model.intercepts[leaf]),
        coefficients={name: each[0] for name, each in features.items()},
        n_rows=int(n_rows) if n_rows.is_integer() else n_rows,
        equation=equation_text(model, leaf, digits),
        fill={name: each[1] for name, each in features.items()},
        limits=(low, high),
        error=float(model.noise[leaf]),
        input_limits={name: (each[2], each[3]) for name, each in features.items()},
    )


def short_rule(model: Model, leaf: int, digits: int) -> str:
    """A leaf's rule at a glance. A row that is very near a threshold may be on its other side."""
    bounds = bounds_of(model, leaf)
    for name, bound in bounds.items():
        if isinstance(bound, Range):
            spread = model.spread[model.columns.numeric.index(name)]
            low, high = (float(spell(end, digits, spread)) for end in (bound.low, bound.high))
            bounds[name] = replace(bound, low=low, high=high) if low < high else bound
    return " and ".join(condition_texts(model, bounds)) or "always"


def equation_text(model: Model, leaf: int, digits: int | None = None) -> str:
    return " ".join(equation_parts(model, leaf, digits))


def equation_parts(model: Model, leaf: int, digits: int | None = None) -> list[str]:
    """A leaf's equation, term by term. Its numbers are exact, or have `digits` digits or more."""
    scale = model.target_spread
    parts = [f"{model.target} = {spell(model.intercepts[leaf], digits, scale)}"]
    reach = (np.abs(model.centre[leaf]) + model.spread).tolist()
    for j in np.flatnonzero(slopes := model.slopes[leaf]):
        size = spell(abs(slopes[j]), digits, scale / reach[j] if reach[j] else 0)
        parts.append(f"{'-' if slopes[j] < 0 else '+'} {size} * {model.columns.numeric[j]}")
    return parts
