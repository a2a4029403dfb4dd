"""The hooks by which skl2onnx converts `EMLRRegressor`, alone or inside other estimators."""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)

from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model, model_of
from emlr_kit.export.arithmetic import missing_code, unseen_code
from emlr_kit.export.onnx.graph import ML, ML_OPSET, OPSET, Graph, indices
from emlr_kit.export.onnx.precision import check_float32
from emlr_kit.export.onnx.prediction import evaluate, read_numbers
from emlr_kit.export.onnx.routing import look_up, match, route, split_categories
from emlr_kit.export.onnx.terms import append_terms, read_time

Place = tuple[Any, int]  # one of the operator's inputs, and a column in it


def declare_outputs(operator: Any) -> None:
    """One output of shape (n, 1), as skl2onnx gives every regressor."""
    kind = DoubleTensorType if _dtype(operator) == np.float64 else FloatTensorType
    operator.outputs[0].type = kind([operator.inputs[0].get_first_dimension(), 1])


def convert(scope: Any, operator: Any, container: Any) -> None:
    model = model_of(operator.raw_operator)
    output_type = _dtype(operator)
    if model.columns.has_memory:
        raise ValueError(
            "This model has lags, and a graph from skl2onnx has no state to remember earlier rows "
            "in. Export the estimator itself with emlr_kit.to_onnx."
        )
    places = _places(model.columns, operator.inputs)
    # float32 would round a large integer, which Python reads exactly.
    single = all(isinstance(places[name][0].type, FloatTensorType) for name in model.columns.inputs)
    dtype = output_type if single and not model.columns.terms else np.float64
    if dtype == np.float32:
        check_float32(model)
    graph = Graph(scope.get_unique_variable_name("emlr") + "_")
    codes = {
        name: _codes(graph, model.columns, name, places[name]) for name in split_categories(model)
    }
    numbers = read_numbers(graph, model, _readings(graph, model, places, dtype), dtype)
    if model.columns.terms:
        seconds = _seconds(graph, model.columns, places) if model.columns.uses_time else ""
        if not model.columns.inputs:  # the terms must follow a matrix, even one with no columns
            numbers = graph.add("Expand", graph.add("Unsqueeze", seconds, indices(1)), indices(0))
        numbers, _ = append_terms(graph, model.columns, numbers, seconds)
    leaf = route(graph, model, numbers, codes, dtype, portable=False)
    prediction = graph.cast(
        evaluate(graph, model, numbers, codes, leaf, dtype)[0]["prediction"], output_type
    )
    graph.add("Unsqueeze", prediction, indices(1), output=operator.outputs[0].full_name)

    for constant in graph.constants:
        container.add_initializer(constant.name, constant.data_type, None, constant)
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=ML_OPSET if node.domain == ML else OPSET,
            name=node.name,
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        )


def _dtype(operator: Any) -> Any:
    single = any(isinstance(each.type, FloatTensorType) for each in operator.inputs)
    double = any(isinstance(each.type, DoubleTensorType) for each in operator.inputs)
    return np.float32 if single and not double else np.float64


def _places(columns: Columns, inputs: Any) -> dict[str, Place]:
    """Find the columns in one matrix, or in one input for each."""
    places = [(each, j) for each in inputs for j in range(each.type.shape[1] or len(columns.names))]
    if len(places) != len(columns.names):
        raise ValueError(
            f"The model has {len(columns.names)} columns, but its input has {len(places)}."
        )
    by_name = {each.raw_name: (each, 0) for each in inputs}
    if len(inputs) > 1 and by_name.keys() == set(columns.names):
        return by_name
    return dict(zip(columns.names, places, strict=True))


def _readings(graph: Graph, model: Model, places: dict[str, Place], dtype: Any) -> str:
    chosen = [places[name] for name in model.columns.inputs]
    if not chosen:  # any input serves to count the rows
        return str(next(iter(places.values()))[0].full_name)
    if all(source is chosen[0][0] for source, _ in chosen):
        parts = [(chosen[0][0], indices(*(j for _, j in chosen)))]
    else:
        parts = [(source, indices(j)) for source, j in chosen]
    columns = [graph.add("Gather", source.full_name, at, axis=1) for source, at in parts]
    return graph.concat([graph.cast(column, dtype) for column in columns], axis=1)


def _seconds(graph: Graph, columns: Columns, places: dict[str, Place]) -> str:
    place = places.get(columns.clock.name) if columns.clock else None
    if place is None or not isinstance(place[0].type, DoubleTensorType):
        raise ValueError(
            "This model follows the calendar, so the graph needs the time among its columns, as "
            "seconds since 1970 in a DoubleTensorType. Or export the estimator itself with "
            "emlr_kit.to_onnx."
        )
    column = graph.add("Gather", place[0].full_name, np.int64(place[1]), axis=1)
    return read_time(graph, column, column)


def _codes(graph: Graph, columns: Columns, name: str, place: Place) -> str:
    """Look a categorical column up in the type that it comes in, so that no code is rounded."""
    source, j = place
    column = graph.add("Gather", source.full_name, np.int64(j), axis=1)
    if isinstance(source.type, StringTensorType):
        return look_up(graph, column, columns, name, portable=False)
    kinds = {FloatTensorType: np.float32, Int64TensorType: np.int64}
    kind = kinds.get(type(source.type), np.float64)
    codes: dict[Any, int] = {}
    for code, label in enumerate(columns.categories[name]):
        try:
            key = kind({"False": "0", "True": "1"}.get(label, label))
        except (ValueError, OverflowError):  # no value of this type is that category
            continue
        if codes.setdefault(key, code) != code:
            raise ValueError(
                f"As {kind.__name__}, the categories {columns.categories[name][codes[key]]!r} and "
                f"{label!r} of column {name!r} are one number. Pass it as int64 or as text."
            )
    if not codes and missing_code(columns, name):
        raise ValueError(
            f"The categories of column {name!r} are text, but its input holds numbers."
        )
    keys = np.array(list(codes), dtype=kind)
    return match(
        graph, graph.cast(column, kind), keys, list(codes.values()), unseen_code(columns, name)
    )
