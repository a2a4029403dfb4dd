"""The hooks by which skl2onnx converts a pipeline that ends in `EMLRRegressor`."""

from typing import Any

import numpy as np
import pandas as pd
from onnx import helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

from emlr_kit.core.model import Model, model_of
from emlr_kit.export.compile import ML_OPSET, OPSET
from emlr_kit.export.equations import evaluate
from emlr_kit.export.graph import ML, Graph, indices
from emlr_kit.export.precision import check_float32
from emlr_kit.export.routing import first_match, look_up, route, split_categories


def declare_outputs(operator: Any) -> None:
    """One output of shape (n, 1), as skl2onnx gives every regressor."""
    kind = DoubleTensorType if _dtype(operator) == np.float64 else FloatTensorType
    operator.outputs[0].type = kind([operator.inputs[0].get_first_dimension(), 1])


def convert(scope: Any, operator: Any, container: Any) -> None:
    model, dtype = model_of(operator.raw_operator), _dtype(operator)
    if dtype == np.float32:
        check_float32(model)
    graph = Graph(scope.get_unique_variable_name("emlr") + "_")
    numbers, codes = _read_inputs(graph, model, operator.inputs, dtype)
    leaf = route(graph, model, numbers, codes, dtype, portable=False)
    prediction = evaluate(graph, model, numbers, leaf, dtype)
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


def _read_inputs(graph: Graph, model: Model, inputs: Any, dtype: Any) -> tuple[str, dict[str, str]]:
    """Pick the features out of one matrix, or out of one input for each column."""
    columns = model.columns
    places = [(each, j) for each in inputs for j in range(each.type.shape[1] or len(columns.names))]
    if len(places) != len(columns.names):
        raise ValueError(
            f"The model has {len(columns.names)} columns, but its input has {len(places)}."
        )
    place = dict(zip(columns.names, places, strict=True))
    by_name = {each.raw_name: (each, 0) for each in inputs}
    if len(inputs) > 1 and by_name.keys() == place.keys():
        place = by_name

    codes = {}
    for name in split_categories(model):
        (source, j), labels = place[name], columns.categories[name]
        column = graph.add("Gather", source.full_name, np.int64(j), axis=1)
        if isinstance(source.type, StringTensorType):
            codes[name] = look_up(graph, column, labels, portable=False)
        else:
            keys = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(dtype)
            codes[name] = first_match(graph, graph.cast(column, dtype), keys)

    if len(inputs) == 1 and not isinstance(inputs[0].type, StringTensorType):
        chosen = indices(*(place[name][1] for name in columns.numeric))
        return graph.cast(graph.add("Gather", inputs[0].full_name, chosen, axis=1), dtype), codes
    parts = [
        graph.cast(graph.add("Gather", source.full_name, indices(j), axis=1), dtype)
        for source, j in (place[name] for name in columns.numeric)
    ]
    # With no numeric column, any input serves to count the rows.
    return graph.add("Concat", *parts, axis=1) if parts else inputs[0].full_name, codes
