"""The part of the graph that evaluates each row's leaf equation."""

from typing import Any

import numpy as np

from emlr_kit.core.model import Model
from emlr_kit.export.graph import Graph, indices
from emlr_kit.export.precision import arithmetic_type, origins


def evaluate(graph: Graph, model: Model, numbers: str, leaf: str, dtype: Any) -> str:
    """Predictions of shape (n,), from numbers (n, d) and leaves (n,)."""
    inner = arithmetic_type(model, dtype)

    def of_leaf(table: Any) -> str:
        return graph.add("Gather", table.astype(inner), leaf)

    prediction = of_leaf(model.level)
    if model.slopes.any():
        x = numbers if inner == dtype else graph.cast(numbers, inner)
        origin = origins(model, inner)
        if origin.any():
            x = graph.add("Sub", x, origin.astype(inner))
        # The mask comes first, since runtimes disagree on what Max and Min make of NaN.
        if model.guarded:
            usable = graph.add("Equal", x, x)
            low, high = (model.input_limits - origin).astype(inner)
            x = graph.add("Min", graph.add("Max", x, low), high)
        else:
            usable = graph.add("Less", graph.add("Abs", x), inner(np.inf))
        offsets = graph.add("Sub", x, of_leaf(model.centre - origin))
        terms = graph.add(
            "Mul", graph.add("Where", usable, offsets, inner(0)), of_leaf(model.slopes)
        )
        total = graph.add("ReduceSum", terms, indices(1), keepdims=0)
        prediction = graph.add("Add", prediction, total)
    if model.guarded:
        lowest, highest = map(of_leaf, model.output_limits)
        prediction = graph.add("Min", graph.add("Max", prediction, lowest), highest)
    return prediction if inner == dtype else graph.cast(prediction, dtype)
