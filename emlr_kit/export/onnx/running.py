"""Running an exported graph in onnxruntime, knowing only what its file says."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from emlr_kit.core.columns import Columns, require_oldest_first
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.tables import Table
from emlr_kit.storage.document import Section
from emlr_kit.storage.files import PathLike

_ERRORS_ONLY = 3  # onnxruntime would warn of every input that has a default


def open_session(proto: onnx.ModelProto | bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    content = proto if isinstance(proto, bytes) else proto.SerializeToString()
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


@dataclass(frozen=True)
class _GraphColumns(Columns):
    """A graph works out its own terms, so only its metadata tells whether they read the time."""

    needs_time: bool = False
    uses_time: bool = False


class ExportedGraph:
    """An ONNX file from `to_onnx`, ready to run on tables.

    Attributes
    ----------
    columns, target, coverage
        What it reads and predicts, and its intervals' coverage, or None.
    fingerprint
        The model's, or None for a file from before there were any.
    time_spelling
        How the file of the fit wrote its time, or None.
    table_recipe
        How the fit made its table from files, or None.
    learning, has_lags
        Whether it takes labels, and whether it remembers earlier rows' inputs.
    state
        What the next `run` starts from. It is empty at first, which means "as exported".
    """

    def __init__(self, source: PathLike | onnx.ModelProto) -> None:
        content = source if isinstance(source, onnx.ModelProto) else Path(source).read_bytes()
        try:
            self._session = open_session(content)
            metadata = self._session.get_modelmeta().custom_metadata_map
            inputs, categories = (
                json.loads(metadata[k]) for k in ("numeric_columns", "categories")
            )
            clock = None
            if "clock" in metadata:
                clock = Clock.read(Section(json.loads(metadata["clock"])))
        except Exception as error:  # onnxruntime's errors share no narrower class
            name = "This" if content is source else str(source)
            raise ValueError(
                f"{name} is not an ONNX graph from emlr_kit that onnxruntime can run: {error!r}"
            ) from error
        unused = json.loads(metadata.get("unused_columns", "[]"))
        self._numeric_columns: list[str] = inputs
        self._category_columns = list(categories)
        self.columns: Columns = _GraphColumns(
            names=(*inputs, *categories),
            inputs=tuple(name for name in inputs if name not in unused),
            categories={name: tuple(categories[name]) for name in categories if name not in unused},
            left_out={},
            named=True,
            na_values=tuple(json.loads(metadata.get("na_values", "[]"))),
            na_values_by_column={
                name: tuple(codes)
                for name, codes in json.loads(metadata.get("na_values_by_column", "{}")).items()
            },
            clock=clock,
            needs_time=metadata.get("time") == "required",
            uses_time=clock is not None,
        )
        self.target: str = metadata["target"]
        self.fingerprint: str | None = metadata.get("fingerprint")
        self.coverage = float(metadata["coverage"]) if "coverage" in metadata else None
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.learning = "y" in self._inputs
        self._n_terms = int(metadata.get("late_terms", 0))
        self.state = np.zeros(0)
        self.dtype = np.dtype(metadata["dtype"]).type
        self.has_lags = metadata.get("lags", "[]") != "[]"
        self.time_spelling = json.loads(metadata.get("time_in_files", "null"))
        self.table_recipe = json.loads(metadata.get("table_in_files", "null"))
        self._missing = metadata["missing_category"]

    def run(self, X: Any, y: Any = None) -> dict[str, Any]:
        """The outputs by name, for rows that follow those of the last call.

        The time is found in X, and read, as the model would. A graph that learns takes each row's
        label from `y` once it has predicted the row.
        """
        return self.call(self.feeds(X, y))

    def feeds(self, X: Any, y: Any = None) -> dict[str, Any]:
        """A table as the graph's inputs, by name."""
        table = Table(X)
        columns = self.columns
        columns.require(table.names)
        seconds = columns.seconds(table)
        if self.has_lags:
            require_oldest_first(table, seconds)
        numbers = np.full((table.n_rows, len(self._numeric_columns)), np.nan, self.dtype)
        texts = np.full((table.n_rows, len(self._category_columns)), self._missing, object)
        labels = np.full(table.n_rows, np.nan) if y is None else y
        with np.errstate(over="ignore"):
            for name in columns.inputs:
                j = self._numeric_columns.index(name)
                words = columns.missing_codes(name).labels
                numbers[:, j] = table.numbers(table.names.index(name), words)
            labels = np.asarray(labels, self.dtype) if self.learning else None
        if labels is not None and labels.shape != (table.n_rows,):
            raise ValueError(f"X has {table.n_rows} rows, but y has shape {labels.shape}.")
        for name in columns.categories:
            k = self._category_columns.index(name)
            codes, known = table.labels(table.names.index(name))
            texts[:, k] = np.array([*known, self._missing], dtype=object)[codes]
        feeds = {"X": numbers, "categories": texts, "y": labels, "time": seconds}
        return {name: feed for name, feed in feeds.items() if feed is not None}

    def learn(self, terms: Any, y: Any) -> None:
        """Learn late labels, in order. `terms` is what `run` gave for their rows."""
        if not self._n_terms:
            raise ValueError("This graph takes no late labels. Export it with late_labels=True.")
        terms = np.array(terms, np.float64, ndmin=2)
        labels = np.array(y, self.dtype, ndmin=1)
        if terms.shape != (len(labels), self._n_terms) or labels.ndim != 1:
            raise ValueError(
                f"Each label needs the {self._n_terms} terms of its row, but terms has shape "
                f"{terms.shape} and y has shape {labels.shape}."
            )
        self.call({"late_terms": terms, "late_y": labels})

    def call(self, given: dict[str, Any]) -> dict[str, Any]:
        """The outputs by name, for inputs by name. An input that is not given has no rows."""
        defaults = {
            "X": np.zeros((0, len(self._numeric_columns)), self.dtype),
            "categories": np.zeros((0, len(self._category_columns)), object),
            "time": np.zeros(0),
            "y": np.zeros(0, self.dtype),
            "late_terms": np.zeros((0, self._n_terms)),
            "late_y": np.zeros(0, self.dtype),
            "state": self.state,
        }
        # An optional time is not among the inputs that onnxruntime lists.
        needed = [*self._inputs, *given.keys() & {"time"}]
        feeds = {name: given.get(name, defaults[name]) for name in needed}
        names = [each.name for each in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, feeds), strict=True))
        self.state = outputs.pop("next_state", self.state)
        return outputs
