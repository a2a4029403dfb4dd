"""The part of the graph that turns a row's features into its leaf and its results."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emlr_kit.core.model import Model
from emlr_kit.export.arithmetic import Arithmetic, without_codes
from emlr_kit.export.doubts import IS_FROZEN
from emlr_kit.export.onnx.graph import Graph, indices
from emlr_kit.export.onnx.precision import arithmetic_type, origins
from emlr_kit.export.onnx.printer import Printer


def read_numbers(graph: Graph, model: Model, readings: str, dtype: Any) -> str:
    if not model.columns.inputs:
        return readings
    return Printer(graph, {"reading": readings}, dtype)(without_codes(model.columns))


def stack_codes(graph: Graph, codes: Mapping[str, str]) -> str:
    """The codes as float64, shape (n, k)."""
    columns = [graph.add("Unsqueeze", code, indices(1)) for code in codes.values()]
    return graph.cast(graph.concat(columns, axis=1), np.float64)


def evaluate(
    graph: Graph,
    model: Model,
    numbers: str,
    codes: Mapping[str, str],
    leaf: str,
    dtype: Any,
    coverage: float | None = None,
    status: bool = False,
    learned: Mapping[str, str] | None = None,
) -> tuple[dict[str, str], Any]:
    """The results by name, each of shape (n,), and their type. `numbers` has type `dtype`.

    In a graph that learns, `learned` has the values that take the place of the model's own.
    It also has what any `remembered_checks` have found.
    """
    # An interval and a status jump at a limit, so they need the limit to every digit.
    judges_rows = status or coverage is not None
    inner = np.float64 if judges_rows else arithmetic_type(model, dtype)
    tensors = {"leaf": leaf, "x": numbers if inner == dtype else graph.cast(numbers, inner)}
    if judges_rows and codes:
        tensors["code"] = stack_codes(graph, codes)
    printer = Printer(graph, {**tensors, **(learned or {})}, inner)
    remembers = IS_FROZEN in printer.tensors
    results = Arithmetic(model, origins(model, inner), remembers).results(coverage, status)
    return {name: printer(result) for name, result in results.items()}, inner
