"""A model's curves in words, as a change-point model reads: a base, then so much for each unit."""

import math
from typing import TYPE_CHECKING

import numpy as np

from emlr_kit.core.arrays import Floats, exact
from emlr_kit.core.terms.segments import Segment, segments_of

if TYPE_CHECKING:
    from emlr_kit.core.model import Model

_DIGITS = 4  # the equations have the rest


def curve_lines(model: "Model") -> list[str]:
    """Lines for the head of the summary. There are none if the model has no curve."""
    segments = {j: s for j, s in segments_of(model.columns).items() if model.slopes[:, j].any()}
    lines = []
    if segments:
        at = list(segments)
        base = model.level - (model.slopes[:, at] * model.centre[:, at]).sum(axis=1)
        has_others = np.delete(model.slopes, at, axis=1).any()
        others = ", with the other terms at their means" if has_others else ""
        lines.append(f"{model.target} has a base of {_by_leaf(base)}{others}. To that it adds:")
        for j, segment in segments.items():
            lines.append(f"  {_by_leaf(model.slopes[:, j])} {_words(segment, model)}")
    chosen = [s.column for s in segments.values() if s.column not in model.columns.continuous]
    if names := " and ".join(dict.fromkeys(chosen)):
        lines.append(f"A curve in {names} predicted held-out rows better than splits did.")
    return lines + _promises(model)


def _words(segment: Segment, model: "Model") -> str:
    spread = model.spread[model.columns.numeric.index(segment.feature)] or 1.0
    decimals = _DIGITS - 1 - math.floor(math.log10(spread))
    start, end = (exact(round(each, decimals)) for each in (segment.start, segment.end))
    side, limit = ("above", "up to") if segment.gain_factor > 0 else ("below", "down to")
    words = f"for each unit of {segment.feature} {side} {start}"
    return f"{words}, {limit} {end}" if math.isfinite(segment.end) else words


def _promises(model: "Model") -> list[str]:
    columns = model.columns
    signs = dict(zip(columns.inputs, model.slope_signs.tolist(), strict=True))
    trends = {0: "", 1: ", and never falls as it rises", -1: ", and never rises with it"}
    return [
        f"The prediction never steps in {name}{trends[signs[name]]}." for name in columns.continuous
    ]


def _by_leaf(values: Floats) -> str:
    low, high = (exact(float(f"{each:.{_DIGITS}g}") + 0.0) for each in (min(values), max(values)))
    return low if low == high else f"{low} to {high} (by leaf)"
