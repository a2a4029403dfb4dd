"""A whole model as one ONNX file."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from emlr_kit import __version__
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.quality.codes import Code
from emlr_kit.core.tables import TABLE_RECIPE
from emlr_kit.export.arithmetic import model_to_export
from emlr_kit.export.onnx.graph import IR_VERSION, ML, ML_OPSET, OPSET, Graph, indices, tensor
from emlr_kit.export.onnx.memory import read_state, write_state
from emlr_kit.export.onnx.precision import check_float32
from emlr_kit.export.onnx.prediction import evaluate, read_numbers
from emlr_kit.export.onnx.routing import look_up, missing_category, route, split_categories
from emlr_kit.export.onnx.terms import append_terms, check_inputs, read_time
from emlr_kit.export.timing import notes_of, time_metadata

if TYPE_CHECKING:
    from emlr_kit.export.onnx.learning.loop import Learning

_STRING_IR_VERSION, _STRING_OPSET = 9, 19  # the first whose Equal takes strings


def to_onnx(
    model: Any,
    dtype: Any = np.float64,
    portable: bool = False,
    *,
    coverage: float | None = None,
    status: bool = False,
    learning: bool = False,
    late_labels: bool = False,
    long_term: bool = True,
    notes: Mapping[str, Any] | None = None,
) -> onnx.ModelProto:
    """Compile a fitted `EMLRRegressor`, or an `OnlineEMLR`.

    The graph takes `X`, the numeric columns in training order, shape (n, d), and, if the model has
    categories, `categories`, strings of shape (n, c). It returns `prediction` and `leaf`, each of
    shape (n,). Its metadata names the columns. One that the model does not use keeps its place,
    and what is in that place is ignored.

    A graph that follows the calendar takes `time`, float64 of shape (n,): seconds since 1970, in
    UTC if the model has a zone, and otherwise by the wall clock. One whose only use of the time is
    its lags may be run without it, and then takes the rows at the usual step.

    A graph with lags, or one that learns, also takes `state` and returns `next_state`, a float64
    vector to pass to the next call. Pass an empty one to begin.

    Parameters
    ----------
    dtype : float64 or float32
        The type of `X`, `y` and `prediction`.
    portable : bool
        Use core operators only, for runtimes that lack the tree operator. It is slower.
    coverage : float or None
        Add the outputs `lower` and `upper`, the bounds of `predict_interval` at this coverage.
    status : bool
        Add the output `status`: 0 ok, 1 missing input, 2 unseen category, 3 out of range,
        4 frozen input, 5 unusual combination.
    learning : bool
        For an `OnlineEMLR`: add the input `y`, shape (n,), with NaN for no label. The graph
        predicts each row and then learns it. With `forgetting="auto"` it uses a simpler learner
        than the stream's.
    late_labels : bool
        With `learning`: add the output `terms`, shape (n, k). To give a label that comes later,
        pass its row's terms as `late_terms`, shape (m, k), and the label in `late_y`, shape (m,).
    long_term : bool
        For a stream that is not to learn: its lasting equations, or with False those for its next
        row.
    notes : dict or None
        In place of the estimator's `notes_`. The graph keeps only how `emlr fit` read its files.
    """
    notes = notes_of(model) if notes is None else notes
    if late_labels and not learning:
        raise ValueError("late_labels is for a graph that learns. Add learning=True.")
    learner = _learner(model, coverage) if learning else None
    dtype = np.dtype(dtype).type
    model = learner.model if learner else model_to_export(model, long_term)
    if dtype not in (np.float64, np.float32):
        raise ValueError(f"dtype must be float64 or float32, but is {dtype.__name__}.")
    if dtype == np.float32:
        check_float32(model)
    graph = Graph()
    columns = model.columns
    explained = status or coverage is not None
    codes = dict(_read_codes(graph, model, portable, every=explained))
    readings = _used_readings(graph, columns)
    numbers = read_numbers(graph, model, readings, dtype)
    inner = dtype

    exported = [model.term_memory if learner else columns.empty_memory()] * columns.has_memory
    remembers = explained and (columns.has_memory or learning) and model.checks.memory_size > 0
    exported += [model.checks.empty_memory()] * remembers
    exported += [learner.state] if learner else []
    state = [""] * len(exported)
    if len(exported) > learning or late_labels:  # a learner alone reads its own, which is faster
        state = read_state(graph, exported)
    if (state or columns.terms) and dtype != np.float64:
        numbers = graph.cast(numbers, np.float64)
        inner = np.float64
    is_optional = columns.uses_time and not columns.needs_time
    seconds = read_time(graph, "time", "X", is_optional) if columns.uses_time else ""
    if columns.has_memory:
        numbers, state[0] = append_terms(graph, columns, numbers, seconds, state[0])
    elif columns.terms:
        numbers, _ = append_terms(graph, columns, numbers, seconds)
    learned: dict[str, str] = {}
    if remembers:
        at = int(columns.has_memory)
        learned, state[at] = check_inputs(graph, model, numbers, seconds, state[at])
    leaf = route(graph, model, numbers, codes, inner, portable)
    if learner:
        if late_labels:
            labels = _as_float64(graph, "late_y", dtype)
            state[-1] = learner.add_late_labels(graph, "late_terms", labels, state[-1])
        rows = {"x": numbers, "y": _as_float64(graph, "y", dtype), "leaf": leaf}
        rows |= learner.further_inputs(graph, readings, seconds)
        values, state[-1] = learner.add_rows(graph, rows, state[-1], explained, late_labels)
        learned |= values
    terms = learned.pop("terms", "")
    if coverage is not None and model.zero_variances.any():
        learned["reading"] = _as_float64(graph, readings, dtype)
    results, inner = evaluate(graph, model, numbers, codes, leaf, inner, coverage, status, learned)

    inputs = _inputs(model, dtype, learning)
    outputs = _outputs(graph, {"prediction": "", "leaf": leaf} | results, inner, dtype)
    if learner and late_labels:
        inputs += [
            tensor("late_terms", np.float64, "m", learner.n_terms),
            tensor("late_y", dtype, "m"),
        ]
        graph.add("Identity", terms, output="terms")
        outputs.append(tensor("terms", np.float64, "n", learner.n_terms))
    if state:
        write_state(graph, state)
        inputs.append(tensor("state", np.float64, "state_size"))
        outputs.append(tensor("next_state", np.float64, sum(part.size for part in exported)))
    if is_optional:  # its default, which export/node expects to be the last initializer
        graph.constants.append(numpy_helper.from_array(np.zeros(0), "time"))
    proto = _as_model(graph.finish(inputs, outputs), compares_strings=portable and bool(codes))
    settings = time_metadata(columns, notes) | (learner.settings if learner else {})
    if learner and late_labels:
        settings["late_terms"] = str(learner.n_terms)
    if recipe := notes.get(TABLE_RECIPE):
        settings["table_in_files"] = json.dumps(recipe, ensure_ascii=False)
    helper.set_model_props(proto, _metadata(model, dtype, coverage, status) | settings)
    return proto


def _learner(online: Any, coverage: float | None) -> "Learning":
    from emlr_kit.export.onnx.learning.loop import Learning  # only this needs River

    return Learning(online, coverage)


def _as_float64(graph: Graph, name: str, dtype: Any) -> str:
    return name if dtype == np.float64 else graph.cast(name, np.float64)


def _inputs(model: Model, dtype: Any, learning: bool) -> list[onnx.ValueInfoProto]:
    inputs = [tensor("X", dtype, "n", len(model.columns.numeric_columns))]
    if count := len(model.columns.category_columns):
        inputs.append(tensor("categories", object, "n", count))
    if model.columns.uses_time:
        inputs.append(tensor("time", np.float64, "n" if model.columns.needs_time else "n_or_0"))
    return inputs + [tensor("y", dtype, "n")] * learning


def _outputs(
    graph: Graph, values: dict[str, str], inner: Any, dtype: Any
) -> list[onnx.ValueInfoProto]:
    """Give the values their public names and types. All but the leaf come as `inner`."""
    outputs = []
    for name, value in values.items():
        kind = np.int64 if name in ("leaf", "status") else dtype
        if name == "leaf" or kind == inner:
            graph.add("Identity", value, output=name)
        else:
            graph.cast(value, kind, output=name)
        outputs.append(tensor(name, kind, "n"))
    return outputs


def _used_readings(graph: Graph, columns: Columns) -> str:
    if columns.inputs == columns.numeric_columns:
        return "X"
    return graph.add(
        "Gather", "X", indices(*map(columns.numeric_columns.index, columns.inputs)), axis=1
    )


def _read_codes(
    graph: Graph, model: Model, portable: bool, every: bool
) -> Iterator[tuple[str, str]]:
    """The codes of every categorical column in use, or only of those that the tree splits on."""
    needed = model.columns.categories if every else split_categories(model)
    for position, name in enumerate(model.columns.category_columns):
        if name in needed:
            column = graph.add("Gather", "categories", np.int64(position), axis=1)
            yield name, look_up(graph, column, model.columns, name, portable)


def _as_model(graph: onnx.GraphProto, compares_strings: bool) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", _STRING_OPSET if compares_strings else OPSET)]
    if any(node.domain == ML for node in graph.node):
        opsets.append(helper.make_opsetid(ML, ML_OPSET))
    return helper.make_model(
        graph,
        ir_version=_STRING_IR_VERSION if compares_strings else IR_VERSION,
        opset_imports=opsets,
        producer_name="emlr_kit",
        producer_version=__version__,
    )


def _in_json(codes: tuple[Code, ...]) -> list[Code]:
    """The codes but for infinities, which JSON lacks. The graph itself knows them."""
    return [code for code in codes if isinstance(code, str) or np.isfinite(code)]


def _metadata(model: Model, dtype: Any, coverage: float | None, status: bool) -> dict[str, str]:
    columns = model.columns
    lists = {
        "numeric_columns": columns.numeric_columns,
        "category_columns": columns.category_columns,
        "unused_columns": list(columns.unused),
        "categories": dict.fromkeys(columns.category_columns, ()) | columns.categories,
        "na_values": _in_json(columns.na_values),
        "na_values_by_column": {
            name: _in_json(codes) for name, codes in columns.na_values_by_column.items()
        },
        "terms": [term.name for term in columns.terms],
        "lags": [term.name for term in columns.terms if term.memory_size],
        **({"statuses": STATUSES} if status else {}),
    }
    return {
        **{key: json.dumps(value, ensure_ascii=False) for key, value in lists.items()},
        "missing_category": missing_category(columns),
        "target": model.target,
        "dtype": dtype.__name__,
        "emlr_kit_version": __version__,
        "fingerprint": model.fingerprint,
        **({} if coverage is None else {"coverage": str(coverage)}),
    }
