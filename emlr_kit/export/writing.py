"""Writing any target to a file, chosen by the file's suffix."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emlr_kit.core.model import model_of
from emlr_kit.export.arithmetic import model_to_export
from emlr_kit.export.checking import check_export, check_sql
from emlr_kit.export.doubts import memory_notes
from emlr_kit.export.onnx.compile import to_onnx
from emlr_kit.export.source import to_source
from emlr_kit.export.timing import notes_of, years_notes
from emlr_kit.storage.files import PathLike, atomic_write

SUFFIXES = ".onnx", ".c", ".sql", ".xlsx", ".st"


def write_export(
    model: Any,
    path: PathLike,
    *,
    target: str | None = None,
    coverage: float | None = None,
    status: bool = False,
    long_term: bool = True,
    dtype: Any = np.float64,
    portable: bool = False,
    learning: bool = False,
    late_labels: bool = False,
    table: str | Sequence[str] = "inputs",
    keep: Sequence[str] = (),
    prefix: str = "emlr",
    notes: Mapping[str, Any] | None = None,
) -> str:
    """Write a model as .onnx, .c, .sql, .xlsx or .st, and say what was checked.

    A graph is first run in onnxruntime, and a query in SQLite, on rows that probe every split and
    limit. The file is replaced only if all is well. The options are those of `to_onnx` and
    `to_source`; `target` is a suffix to go by in place of the path's own.
    """
    target = target or Path(path).suffix.lower()
    if target not in SUFFIXES:
        raise ValueError(
            f"Cannot tell what to write to {path}. End its name with one of {', '.join(SUFFIXES)}."
        )
    for option, is_given, *owners in (
        ("float32", np.dtype(dtype) != np.float64, ".onnx"),
        ("portable", portable, ".onnx"),
        ("learning", learning, ".onnx"),
        ("late_labels", late_labels, ".onnx"),
        ("table", table != "inputs", ".sql"),
        ("keep", len(keep), ".sql"),
        ("prefix", prefix != "emlr", ".c", ".st"),
    ):
        if is_given and target not in owners:
            files = " and ".join(map(str, owners))
            raise ValueError(f"The option {option} applies to {files} files, not to {target}.")

    if learning and hasattr(model, "snapshot"):
        model = copy.deepcopy(model)  # so that no other thread moves it on before the check
    # A graph that learns gets the stream itself, and gives its own warnings.
    fixed = model_of(model) if learning else model_to_export(model, long_term)
    checked = ""
    shared: dict[str, Any] = {"coverage": coverage, "status": status}
    if target == ".onnx":
        shared["notes"] = notes_of(model) if notes is None else notes
        shared |= {"learning": learning, "late_labels": late_labels}
        proto = to_onnx(model if learning else fixed, dtype, portable, **shared)
        content = proto.SerializeToString()
        checked = _agrees("onnxruntime", check_export(fixed, proto))
        if (status or coverage) and not (learning or fixed.columns.has_memory):
            checked += "".join(f"{note} " for note in memory_notes(fixed))  # others say it inside
    elif target == ".sql":
        content = to_source(fixed, "sql", table=table, keep=keep, **shared).encode()
        checked = _agrees("SQLite", check_sql(fixed, coverage, status))
    elif target == ".c":
        content = to_source(fixed, "c", prefix=prefix, **shared).encode()
    elif target == ".st":
        content = to_source(fixed, "st", prefix=prefix, **shared).encode()
    else:
        from emlr_kit.export.source.workbook import workbook

        content = workbook(fixed, coverage)
    with atomic_write(path) as file:
        file.write(content)
    years = "".join(f"{note} " for note in years_notes(fixed.columns))
    return f"{checked}{years}The model's fingerprint is {fixed.fingerprint}."


def _agrees(runtime: str, probes: int) -> str:
    return f"{runtime} agrees with Python on {probes:,} probe rows. "
