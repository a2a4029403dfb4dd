"""What it takes for a float32 graph to give Python's answer, and when it cannot."""

import warnings
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.core.rules import Range, bounds_of

TOLERANCE = 1e-5  # of the target's spread
_ROUNDING = 2.0**-24
_COARSE = 0.25  # a gap between neighbouring floats of this many spreads loses the column


def round_down(thresholds: Floats, dtype: Any) -> Floats:
    """Thresholds that send every value of this type the same way as the exact ones do."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
    return np.where(nearest > thresholds, np.nextafter(nearest, dtype(-np.inf)), nearest)


def origins(model: Model, dtype: Any) -> Floats:
    """What to subtract from each column first. It is exact for a column far from zero."""
    low, high = model.input_limits
    far = (np.abs(low + high) > 4 * (high - low)) & (dtype == np.float32)
    return np.where(far, (low + high) / 2, 0).astype(dtype).astype(np.float64)


def arithmetic_type(model: Model, dtype: Any) -> Any:
    """float32 where asked for and enough; float64 where large terms cancel."""
    if dtype == np.float64:
        return np.float64
    largest = np.abs(model.input_limits - origins(model, dtype)).max(axis=0)
    terms = np.linalg.norm(model.slopes * largest, axis=1)
    enough = 2 * _ROUNDING * (terms + np.abs(model.level)).max() <= TOLERANCE * target_scale(model)
    return np.float32 if enough else np.float64


def target_scale(model: Model) -> float:
    return model.target_spread or float(np.abs(model.level).max())


def check_float32(model: Model) -> None:
    """Refuse a model whose thresholds or target float32 cannot resolve."""
    columns = model.columns
    tree = model.tree
    size = np.abs(model.input_limits.mean(axis=0))
    lost = (2 * _ROUNDING * size > _COARSE * model.spread) & (model.spread > 0)
    lost |= np.abs(model.input_limits).max(axis=0) > np.finfo(np.float32).max
    unresolved = {columns.numeric[j] for j in np.flatnonzero(lost) if j in tree.feature}
    for leaf in range(model.n_leaves):
        for name, bound in bounds_of(model, leaf).items():
            if isinstance(bound, Range) and bound.low < bound.high:
                low, high = round_down(np.array([bound.low, bound.high]), np.float32)
                unresolved |= {name} if low == high else set()
    advice = "Export with float64, or subtract its offset before fitting."
    if unresolved:
        names = ", ".join(map(repr, sorted(unresolved)))
        raise ValueError(f"float32 cannot resolve the thresholds on column {names}. {advice}")
    level = np.average(model.level, weights=model.n_rows)
    if _ROUNDING * abs(level) > TOLERANCE * target_scale(model):
        raise ValueError(f"float32 cannot resolve the target {model.target!r}. {advice}")
    for j in np.flatnonzero(lost & model.slopes.any(axis=0)):
        warnings.warn(
            f"float32 loses most of the variation in column {columns.numeric[j]!r}. {advice}",
            stacklevel=3,
        )
