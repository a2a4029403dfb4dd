"""Segments: the straight pieces of a curve in a column, or in one of its lags.

An equation that is linear in segments bends where they meet, and cannot step. So the prediction is
continuous in a column that is in no rule, whatever slopes the leaves have or learn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from emlr_kit.core.arrays import Floats, exact
from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.terms.expressions import MISSING, clamp, present, where
from emlr_kit.core.terms.formulas import Formula, Symbols
from emlr_kit.core.terms.protocol import SavedFields, Term

if TYPE_CHECKING:
    from emlr_kit.core.columns import Columns


@dataclass(frozen=True)
class Segment(Term):
    """How far a feature has gone from `start` toward `end`, as heating degrees count down from 15.

    It proposes no terms, since `batch.curves` finds the bends once the lags are known.
    """

    kind = "segment"
    in_rules = False

    column: str
    feature: str  # the column itself, or the name of one of its lags
    start: float
    end: float  # on either side of `start`, and infinite for the outermost segment

    @property
    def name(self) -> str:
        side, limit = ("above", "up_to") if self.gain_factor > 0 else ("below", "down_to")
        end = f", {limit}={exact(self.end)}" if math.isfinite(self.end) else ""
        return f"{side}({self.feature}, {exact(self.start)}{end})"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.feature,)

    @property
    def gain_of(self) -> str:
        return self.column

    @property
    def gain_span(self) -> tuple[float, float]:
        return min(self.start, self.end), max(self.start, self.end)

    @property
    def gain_factor(self) -> int:
        return 1 if self.end > self.start else -1

    @property
    def parameters(self) -> Sequence[float]:
        return *self.gain_span, self.start

    def at(self, values: Floats) -> Floats:
        """What `step` gives for each of these values of the feature."""
        return np.abs(np.clip(values, *self.gain_span) - self.start)

    @staticmethod
    @row_kernel
    def step(numbers: Floats, memory: Floats, row: Floats, time: float) -> float:
        value, low, high = row[int(numbers[0])], numbers[1], numbers[2]
        return abs((low if value < low else high if value > high else value) - numbers[3])  # type: ignore[no-any-return]

    @classmethod
    def formula(cls, terms: Sequence[Self], symbols: Symbols) -> Formula:
        numbers = np.array([term.parameters for term in terms]).T
        low, high, start = map(symbols.constant, ("low", "high", "start"), numbers)
        value = symbols.source("source")
        return Formula(where(present(value), abs(clamp(value, low, high) - start), MISSING))

    def fields(self) -> dict[str, Any]:
        ends = zip(("low", "high"), self.gain_span, strict=True)
        return {
            "column": self.column,
            "feature": self.feature,
            "side": "above" if self.gain_factor > 0 else "below",
            **{key: float(end) for key, end in ends if math.isfinite(end)},
        }

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        if (side := saved.get("side", str)) not in ("above", "below"):
            raise saved.refuse("side", 'should be "above" or "below"')
        low = saved.number("low") if side == "above" or "low" in saved else -math.inf
        high = saved.number("high") if side == "below" or "high" in saved else math.inf
        if high <= low:
            raise saved.refuse("high", "should be above low")
        start, end = (low, high) if side == "above" else (high, low)
        return cls(saved.get("column", str), saved.get("feature", str), start, end)

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        text = "above(x, a) is max(x - a, 0), and below(x, a) is max(a - x, 0)."
        if any(math.isfinite(term.end) for term in terms):
            text += " With up_to or down_to, x is first held at that value."
        return [text]


class Stretch(NamedTuple):
    """The values of a column between two bends, where its gain is `slopes @ weights`."""

    low: float
    high: float
    weights: Floats  # (d,)


def stretches(columns: "Columns", name: str) -> list[Stretch]:
    """From the lowest to the highest. A column with no bend has one."""
    terms = {j: t for j, t in enumerate(columns.terms, len(columns.inputs)) if t.gain_of == name}
    bent = {term.feature for term in terms.values() if isinstance(term, Segment)}
    ends = {-math.inf, math.inf}.union(*(term.gain_span for term in terms.values()))
    found = []
    for low, high in pairwise(sorted(ends)):
        weights = np.zeros(len(columns.numeric))
        weights[columns.inputs.index(name)] = name not in bent
        for j, term in terms.items():
            if term.name not in bent and term.gain_span[0] <= low < term.gain_span[1]:
                weights[j] = term.gain_factor
        found.append(Stretch(low, high, weights))
    return found


def segments_of(columns: "Columns") -> dict[int, Segment]:
    """The segments, by their positions among the features."""
    numbered = enumerate(columns.terms, len(columns.inputs))
    return {j: term for j, term in numbered if isinstance(term, Segment)}


def with_room_for_segments(columns: "Columns", limits: Floats) -> Floats:
    """Input limits, shape (2, d), by which a segment is held only where its feature would be."""
    limits = limits.copy()
    for j, segment in segments_of(columns).items():
        furthest = segment.at(limits[:, columns.numeric.index(segment.feature)]).max()
        limits[1, j] = max(limits[1, j], furthest)
    return limits
