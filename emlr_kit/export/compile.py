"""A whole model as one ONNX file."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import helper

from emlr_kit import __version__
from emlr_kit.core.model import Model, model_of
from emlr_kit.export.equations import evaluate
from emlr_kit.export.graph import ML, Graph, element_type
from emlr_kit.export.precision import check_float32
from emlr_kit.export.routing import look_up, route, split_categories

# The onnx package's own defaults are newer than most runtimes accept.
IR_VERSION, OPSET, ML_OPSET = 8, 13, 3
_STRING_IR_VERSION, _STRING_OPSET = 9, 19  # the first whose Equal takes strings


def to_onnx(
    model: Any, dtype: Any = np.float64, portable: bool = False, *, coverage: float | None = None
) -> onnx.ModelProto:
    """Compile a fitted `EMLRRegressor`, or an `OnlineEMLR` as it is now.

    The graph takes `X`, the numeric columns in training order, shape (n, d), and, if the model has
    categories, `categories`, strings of shape (n, k). It returns `prediction` and `leaf`, each of
    shape (n,). Its metadata names the columns.

    Parameters
    ----------
    dtype : float64 or float32
        The type of `X` and `prediction`.
    portable : bool
        Use core operators only, for runtimes that lack the tree operator. It is slower.
    coverage : float or None
        Add the outputs `lower` and `upper`, the bounds of `predict_interval` at this coverage.
    """
    model, dtype = model_of(model), np.dtype(dtype).type
    if dtype not in (np.float64, np.float32):
        raise ValueError(f"dtype must be float64 or float32, but is {dtype.__name__}.")
    if dtype == np.float32:
        check_float32(model)
    graph, columns = Graph(), model.columns
    codes = {}
    for name in split_categories(model):
        column = graph.add(
            "Gather", "categories", np.int64(list(columns.categories).index(name)), axis=1
        )
        codes[name] = look_up(graph, column, columns.categories[name], portable)
    leaf = graph.add("Identity", route(graph, model, "X", codes, dtype, portable), output="leaf")
    graph.add("Identity", evaluate(graph, model, "X", leaf, dtype), output="prediction")

    inputs = [_tensor("X", dtype, len(columns.numeric))]
    inputs += [_tensor("categories", object, len(columns.categories))] if columns.categories else []
    outputs = [_tensor("prediction", dtype), _tensor("leaf", np.int64)]
    if coverage is not None:
        for operator, name, side in zip(
            ("Sub", "Add"), ("lower", "upper"), model.reaches(coverage).T, strict=True
        ):
            half_width = graph.add("Gather", side.astype(dtype), leaf)
            outputs.append(
                _tensor(graph.add(operator, "prediction", half_width, output=name), dtype)
            )

    compares_strings = portable and bool(codes)
    opsets = [helper.make_opsetid("", _STRING_OPSET if compares_strings else OPSET)]
    if any(node.domain == ML for node in graph.nodes):
        opsets.append(helper.make_opsetid(ML, ML_OPSET))
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "emlr", inputs, outputs, graph.constants),
        ir_version=_STRING_IR_VERSION if compares_strings else IR_VERSION,
        opset_imports=opsets,
        producer_name="emlr_kit",
        producer_version=__version__,
    )
    helper.set_model_props(proto, _metadata(model, dtype, coverage))
    return proto


def missing_category(model: Model) -> str:
    """A string that is no category, and so takes the route of a missing value."""
    text = ""
    while any(text in codes for codes in model.columns.codes.values()):
        text += "?"
    return text


def _tensor(name: str, dtype: Any, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["n", *shape])


def _metadata(model: Model, dtype: Any, coverage: float | None) -> dict[str, str]:
    columns = model.columns
    lists = {
        "numeric_columns": columns.numeric,
        "category_columns": list(columns.categories),
        "categories": columns.categories,
    }
    return {
        **{key: json.dumps(value, ensure_ascii=False) for key, value in lists.items()},
        "missing_category": missing_category(model),
        "target": model.target,
        "dtype": dtype.__name__,
        "emlr_kit_version": __version__,
        **({} if coverage is None else {"coverage": str(coverage)}),
    }
