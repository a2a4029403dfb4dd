"""Adaptive conformal intervals, as in `stream.intervals`, for a graph's variables.

Each side reaches a multiple of what it did at export. That multiple follows the errors. Labels
that are rare may be no fair sample, and those that have stopped say nothing. So a multiple below
one holds only for the share of rows that lately had a label.
"""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import (
    Expression,
    clamp,
    maximum,
    minimum,
    of_leaf,
    sqrt,
    where,
)
from emlr_kit.export.onnx.learning.gates import OUTWARD
from emlr_kit.export.onnx.learning.operators import (
    ONE,
    ZERO,
    Variables,
    pick,
)
from emlr_kit.stream.intervals import ERROR_RATE, MOST_RATIO, WIDTH_STEP
from emlr_kit.stream.learners.rls import MOST_ERROR


class Widths:
    def __init__(self, model: Model, coverage: float, least_error: float) -> None:
        self._allowed = (1 - coverage) / 2
        self._reaches = of_leaf(model.reaches(coverage), "exported_reaches")
        self._noise = of_leaf(model.noise[:, None], "exported_noise")
        self._least_ratio = least_error / model.noise.mean()

    def variables(self) -> dict[str, list[Floats]]:
        """As `GateRules.variables`."""
        sizes = {"error_ratio": 1, "widths": 2, "label_gap": 1}
        return {name: [np.ones(size)] for name, size in sizes.items()} | {
            "label_age": [np.zeros(1)]
        }

    def reaches(self, own: Variables) -> Variables:
        """By their names in `Arithmetic`."""
        unlabelled = 1 - ONE / maximum(own["label_age"] + 1, own["label_gap"])
        fresh = own["error_ratio"] * own["widths"]
        reaches = self._reaches * sqrt(fresh * fresh + unlabelled * maximum(1 - fresh * fresh, 0))
        return {"reach_below": pick(reaches, 0), "reach_above": pick(reaches, 1)}

    def count_row(self, own: Variables) -> Variables:
        return {"label_age": own["label_age"] + 1}

    def score(self, own: Variables, error: Expression) -> Variables:
        """`error` is the label less the prediction as it was made."""
        ratio, widths = own["error_ratio"], own["widths"]
        missed = where(error * OUTWARD > self._reaches * ratio * widths, ONE, 0)
        widths *= (missed - self._allowed) * WIDTH_STEP + 1
        seen = minimum(abs(error) / self._noise, ratio * MOST_ERROR)
        return {
            "error_ratio": maximum(ratio + (seen - ratio) * ERROR_RATE, self._least_ratio),
            "widths": clamp(widths, 1 / MOST_RATIO, MOST_RATIO),
            "label_gap": where(own["label_age"] > 0, own["label_age"], own["label_gap"]),
            "label_age": ZERO,
        }
