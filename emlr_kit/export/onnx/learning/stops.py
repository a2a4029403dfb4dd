"""A plant that has stopped, as in `stream.standstill`, for a graph's variables.

A stop's labels teach nothing. While it lasts, rows like those in it are predicted as the meter
reads.
"""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import Expression, clamp, constant, maximum, present, where
from emlr_kit.export.onnx.learning.operators import ONE, ZERO, Variables, X, Y, inner
from emlr_kit.stream import standstill as rules
from emlr_kit.stream.frozen import mean_of

FURTHEST = 1e6  # standard deviations: so that a wild value leaves the distances finite


class Stops:
    def __init__(self, model: Model, nil: float) -> None:
        """A label within `nil` of zero counts as zero."""
        self.nil = nil
        self._size = len(model.spread)
        # Terms go on moving in a stop, and at its edge the prediction steps.
        columns = model.columns
        compared = [
            name in columns.inputs and name not in columns.continuous for name in columns.numeric
        ]
        scale = compared / np.where(model.spread > np.finfo(float).tiny, model.spread, 1.0)
        # onnxruntime 1.20 cannot load a graph that subtracts an empty constant from its input.
        self._standard = (X - constant([mean_of(model)])) * constant([scale]) if compared else X
        is_gauge = np.isin(range(self._size), np.flatnonzero(columns.packed_gauges["floor"]))
        self._zero = constant([np.clip(-mean_of(model) * scale * is_gauge, -FURTHEST, FURTHEST)])

    def variables(self) -> dict[str, list[Floats]]:
        """As `GateRules.variables`."""
        scalars = "zeros", "stop_rows", "stop_until", "stop_reading", "stop_scatter"
        return {name: [np.zeros(1)] for name in scalars} | {"stop_centre": [np.zeros(self._size)]}

    def holds(self, own: Variables, dead: Expression) -> Expression:
        """Whether the row is in a stop. `dead` is one if it had a dead zero."""
        lasts = (own["zeros"] >= rules.ZEROS) & (own["stop_rows"] <= own["stop_until"])
        return lasts & (_distance(own, self._point(dead)) <= own["stop_scatter"] * rules.LIKE)

    def count_row(self, own: Variables) -> Variables:
        return {"stop_rows": where(own["zeros"] > 0, own["stop_rows"] + 1, 0)}

    def note_zero(self, own: Variables, dead: Expression) -> Variables:
        """After a label that begins a stop, or carries one on."""
        zeros = own["zeros"]
        scatter, centre = own["stop_scatter"], own["stop_centre"]
        point = self._point(dead)
        scatter += (_distance(own, point) - scatter) * maximum(ONE / zeros, rules.RATE)
        return {
            "zeros": zeros + 1,
            "stop_until": own["stop_rows"] + maximum(own["stop_rows"], 1) * 2,
            "stop_reading": Y,
            "stop_scatter": where(zeros > 0, scatter, ZERO),
            "stop_centre": centre + (point - centre) * maximum(ONE / (zeros + 1), rules.RATE),
        }

    def _point(self, dead: Expression) -> Expression:
        """The row in standard scores. A zero that looked dead counts, as it may mark the stop."""
        standard = self._standard
        return where(present(standard), clamp(standard, -FURTHEST, FURTHEST), dead * self._zero)


def _distance(own: Variables, point: Expression) -> Expression:
    apart = point - own["stop_centre"]
    return inner(apart, apart)
