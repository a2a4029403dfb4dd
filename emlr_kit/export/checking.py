"""Running an exported graph in onnxruntime, on rows chosen to expose a difference from Python."""

import os
from typing import Any

import numpy as np
import onnx

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.export.compile import missing_category
from emlr_kit.export.precision import TOLERANCE, round_down, target_scale


class ExportMismatchError(ValueError):
    """onnxruntime does not give Python's answer."""


def open_session(proto: onnx.ModelProto) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def inputs_for(model: Model, rows: Floats, dtype: Any) -> dict[str, Any]:
    """The graph's inputs for encoded rows."""
    d, absent = len(model.columns.numeric), missing_category(model)
    inputs = {"X": np.ascontiguousarray(rows[:, :d], dtype=dtype)}
    if model.columns.categories:
        labels = [
            np.array([*each, absent], dtype=object) for each in model.columns.categories.values()
        ]
        codes = np.nan_to_num(rows[:, d:], nan=-1).astype(int)
        inputs["categories"] = np.column_stack([each[codes[:, k]] for k, each in enumerate(labels)])
    return inputs


def check_export(model: Model, proto: onnx.ModelProto) -> int:
    """Raise `ExportMismatchError` unless the graph agrees with the model. Counts the rows."""
    session = open_session(proto)
    dtype = np.float32 if session.get_inputs()[0].type == "tensor(float)" else np.float64
    rows = probe_rows(model, dtype)
    for part in (rows[:0], rows):
        predictions, leaves = session.run(["prediction", "leaf"], inputs_for(model, part, dtype))
        expected, scale = model.predict(part), target_scale(model)
        if not np.array_equal(leaves, model.route(part)):
            raise ExportMismatchError("onnxruntime sends a probe row to another leaf than Python.")
        relative, absolute = (
            (2e-7, TOLERANCE * scale) if dtype == np.float32 else (1e-9, 1e-9 * scale)
        )
        if not np.allclose(predictions, expected, relative, absolute):
            gap = np.abs(predictions - expected).max()
            raise ExportMismatchError(
                f"onnxruntime differs from Python by {gap:.3g} on a probe row."
            )
    return len(rows)


def probe_rows(model: Model, dtype: Any) -> Floats:
    """Rows that reach each split on its threshold, a float to either side, NaN and infinities."""
    tree, columns, d = model.tree, model.columns, len(model.columns.numeric)
    middle = np.average(model.centre, axis=0, weights=model.n_rows)
    middle = np.where(model.in_equations, middle, model.input_limits.mean(axis=0))
    reaching = {0: np.append(middle.astype(dtype), np.full(len(columns.categories), np.nan))}
    probes = [np.full((1, len(columns.features)), np.nan), reaching[0][None]]
    thresholds = round_down(tree.threshold, dtype)
    for node in np.flatnonzero(tree.feature >= 0).tolist():
        feature, threshold = tree.feature[node], thresholds[node]
        if feature < d:
            beside = np.nextafter(threshold, np.array([-np.inf, np.inf], dtype))
            values = np.array(
                [threshold, *beside] if np.isfinite(threshold) else [middle[feature]], dtype
            )
            left = values <= threshold
        else:
            count = len(columns.categories[columns.features[feature]])
            sides = tree.category_left[tree.category_start[node] :][:count]
            left, values = np.unique(sides, return_index=True)
        rows = np.tile(reaching.pop(node), (len(values) + 1, 1))
        rows[:, feature], left = [*values, np.nan], np.append(left, tree.missing_left[node])
        reaching[tree.left[node]], reaching[tree.right[node]] = (
            rows[left.argmax()],
            rows[left.argmin()],
        )
        probes.append(rows)
    for value in (np.nan, np.inf, -np.inf):
        rows = np.tile(probes[1], (d, 1))
        np.fill_diagonal(rows, value)
        probes.append(rows)
    return np.vstack(probes)
