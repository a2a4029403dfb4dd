"""The River regressor."""

import threading
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal, Self, overload

import narwhals as nw
import numpy as np
import pandas as pd
from river import base
from river.conf.interval import Interval

from emlr_kit import storage
from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.compiler import specialised
from emlr_kit.core.evaluation import flatten
from emlr_kit.core.explanation import explain
from emlr_kit.core.files import PathLike
from emlr_kit.core.intervals import check_coverage
from emlr_kit.core.model import Model
from emlr_kit.core.tables import Table
from emlr_kit.stream import state as at
from emlr_kit.stream.health import Health, assess
from emlr_kit.stream.rows import RowReader
from emlr_kit.stream.snapshot import snapshot
from emlr_kit.stream.start import resume, start
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import apply_row, learn_row, learn_rows, predict_row, predict_rows
from emlr_kit.stream.warm_up import WarmUp, label_number

_apply_row = specialised(apply_row)
_predict_row = specialised(predict_row)
_learn_row = specialised(learn_row)


class OnlineEMLR(base.MiniBatchRegressor):
    """A model tree whose partition is frozen and whose leaves keep learning.

    It needs no scaler. Missing keys, None and NaN count as missing values. Labels may come late,
    out of order or never. Any thread may call any method; calls take turns.

    Parameters
    ----------
    model
        A fitted `EMLRRegressor`, which is never changed. With None, the tree is grown once,
        from the first `warm_up` rows.
    forgetting
        "auto" adapts to the stream. A number up to 1 is the weight that a leaf's past keeps at
        each of its rows; 1.0 with `robust=False` equals refitting the leaves on every row so far.
    robust
        Ignore a wild label or input, unless it persists.
    coverage
        The share of labels that intervals should hold.
    warm_up
        How many labelled rows to grow the tree from, if there is no `model`.

    Attributes
    ----------
    notes
        A dictionary of JSON values that is saved with the model, such as a position in a log.

    Examples
    --------
    >>> online = OnlineEMLR()
    >>> for step in range(1000):
    ...     load = step % 50
    ...     online.learn_one({"load": load}, 2.0 * abs(load - 20))
    >>> round(online.predict_one({"load": 30}), 1)
    20.0
    """

    def __init__(
        self,
        model: EMLRRegressor | None = None,
        forgetting: float | Literal["auto"] = "auto",
        robust: bool = True,
        coverage: float = 0.9,
        warm_up: int = 500,
    ) -> None:
        if model is not None and not isinstance(model, EMLRRegressor):
            raise TypeError(f"model must be a fitted EMLRRegressor, not {type(model).__name__}.")
        if forgetting != "auto" and not (isinstance(forgetting, Real) and 0 < forgetting <= 1):
            raise ValueError(f'forgetting must be "auto" or in (0, 1], but is {forgetting!r}.')
        if not (isinstance(warm_up, Integral) and warm_up >= 1):
            raise ValueError(f"warm_up must be a whole number from 1 up, but is {warm_up!r}.")
        check_coverage(coverage)
        self.model: EMLRRegressor | None = model
        self.forgetting: float | Literal["auto"] = forgetting
        self.robust: bool = robust
        self.coverage: float = coverage
        self.warm_up: int = warm_up
        self.notes: dict[str, Any] = {}
        self._lock: threading.RLock = threading.RLock()
        self._warming: WarmUp | None = WarmUp() if model is None else None
        self._begin(WarmUp.blank_model() if model is None else model)

    @property
    def n_leaves(self) -> int:
        return self._batch.n_leaves_

    @property
    def is_frozen(self) -> bool:
        """Whether the tree is grown: False only during the warm-up."""
        return self._warming is None

    @overload
    def predict_one(self, x: Mapping[Any, Any], with_interval: Literal[False] = False) -> float: ...
    @overload
    def predict_one(self, x: Mapping[Any, Any], with_interval: Literal[True]) -> Interval: ...
    def predict_one(self, x: Mapping[Any, Any], with_interval: bool = False) -> float | Interval:
        with self._lock:
            self._reader.read(x)
            prediction = _predict_row(self._state, self._reader.row)
            if not with_interval:
                return prediction
            half_width = float(self._state.scratch[at.NOW, at.HALF_WIDTH])
        return Interval(prediction - half_width, prediction + half_width)

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one row. If y is not a finite number, the row is skipped and counted."""
        if not 0 <= w <= LARGEST:
            raise ValueError(f"The weight w must be finite and not negative, but is {w!r}.")
        label = y if type(y) is float else label_number(y)
        with self._lock:
            self._reader.read(x)
            if self._warming is None:
                _learn_row(self._state, self._reader.row, label, float(w))
            else:
                self._warm(self._warming, x, label, float(w))

    def apply_one(self, x: Mapping[Any, Any]) -> int:
        """The leaf that a row falls in."""
        with self._lock:
            self._reader.read(x)
            return _apply_row(self._state, self._reader.row)

    def predict_many(self, X: Any) -> Any:
        """Predict a table's rows, as a Series of the same library (pandas for an array)."""
        with self._lock:
            rows = self._encode(Table(X))
            predictions = np.empty(len(rows))
            predict_rows(self._state, *flatten(rows), self._reader.row, predictions)
        if isinstance(X, pd.DataFrame) or not nw.dependencies.is_into_dataframe(X):
            return pd.Series(predictions, index=X.index if isinstance(X, pd.DataFrame) else None)
        backend = nw.get_native_namespace(X)
        return nw.new_series("prediction", predictions, backend=backend).to_native()

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn a table's rows in order, exactly as `learn_one` would."""
        table = Table(X)
        labels, weights = _labels_and_weights(y, w, table.n_rows)
        with self._lock:
            if self._warming is not None:
                self._warm_many(table, labels, weights)
            else:
                learn_rows(
                    self._state, *flatten(self._encode(table)), self._reader.row, labels, weights
                )

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        """The row's path, and terms that add up to its prediction."""
        model = self._present_model()
        return str(explain(model, model.columns.cells(x)))

    def health(self) -> Health:
        """Each leaf's traffic, error and drift, and whether a refit is due."""
        with self._lock:
            return assess(self._batch.model_, self._state)

    def snapshot(self, long_term: bool = False) -> EMLRRegressor:
        """A fitted estimator that predicts as the stream does now, and stays that way.

        The stream leans on its latest labels, and that goes stale. With `long_term` the equations
        leave them out, which suits reading them, or using them for long with no refresh.
        """
        with self._lock:
            return self._batch.with_model(self._current_model(long_term))

    def save(self, path: PathLike) -> None:
        """Write a file from which `emlr_kit.load` continues exactly."""
        storage.write_archive(path, self.to_document())

    def __getstate__(self) -> storage.Document:
        return self.to_document()

    def __setstate__(self, document: storage.Document) -> None:
        saved, batch = document["stream"], EMLRRegressor.from_document(storage.Section(document))
        OnlineEMLR.__init__(self, batch, **saved["params"])
        self.notes = saved["notes"]
        self.model = batch if saved["had_model"] else None
        self._resume(saved)

    def _resume(self, saved: storage.Document) -> None:
        """Take up a saved state, just after beginning with its batch model."""
        self._warming = None if saved["warm_up"] is None else WarmUp(saved["warm_up"])
        self._reader.quiet = self._warming is not None
        resume(self._state, storage.Section(saved))

    @classmethod
    def from_document(cls, saved: storage.Section) -> Self:
        online = cls.__new__(cls)
        online.__setstate__(saved.fields)
        return online

    def to_document(self) -> storage.Document:
        names = "forgetting", "robust", "coverage", "warm_up"
        with self._lock:
            stream = {
                "params": storage.as_json({name: getattr(self, name) for name in names}),
                "had_model": self.model is not None,
                "warm_up": None if self._warming is None else list(self._warming.examples),
                "notes": storage.as_json(self.notes),
                **{name: getattr(self._state, name).copy() for name in at.LEARNED},
            }
            return {"kind": "stream", **self._batch.to_document(), "stream": stream}

    def _begin(self, batch: EMLRRegressor) -> None:
        model = batch.fitted_model()
        forgetting = 0.0 if self.forgetting == "auto" else float(self.forgetting)
        self._state: State = start(model, forgetting, self.robust, self.coverage)
        self._batch = batch.with_model(model)  # the caller may fit theirs again
        self._reader = RowReader(model.columns, quiet=self._warming is not None)

    def _warm(self, warming: WarmUp, x: Mapping[Any, Any], label: float, weight: float) -> None:
        refitted = None
        if abs(label) <= LARGEST and weight > 0:
            refitted = warming.add(x, label, weight, self.warm_up, self.robust)
        _learn_row(self._state, self._reader.row, label, weight)
        if refitted is not None:
            self._warming = warming if len(warming.examples) < self.warm_up else None
            earlier = self._state.stream[0]
            self._begin(refitted)
            self._state.stream["skipped"] = earlier["skipped"]
            self._state.stream["warm_up_rows"] = len(warming.examples)

    def _warm_many(self, table: Table, labels: Floats, weights: Floats) -> None:
        batch, document = self._batch, self.to_document()
        try:
            for x, label, weight in zip(
                table.records(), labels.tolist(), weights.tolist(), strict=True
            ):
                self.learn_one(x, label, weight)
        except BaseException:
            self._begin(batch)
            self._resume(document["stream"])
            raise

    def _encode(self, table: Table) -> Floats:
        columns = self._batch.model_.columns
        if self._warming is not None:
            cells = [columns.encode_cells(x) for x in table.records()]
            return np.array(cells).reshape(table.n_rows, len(columns.features))
        rows = columns.encode(table, absent_is_missing=True)
        if table.named and columns.named:
            self._reader.note_absent(table.names, table.n_rows)
        return rows

    def _present_model(self, long_term: bool = False) -> Model:
        with self._lock:
            return snapshot(self._batch.model_, self._state, long_term)

    def _current_model(self, long_term: bool = False) -> Model:
        if self._warming is not None and not self._warming.examples:
            raise ValueError(
                "This OnlineEMLR is not fitted: it has no model and has learned no row."
            )
        return self._present_model(long_term)


def _labels_and_weights(y: Any, w: Any, n_rows: int) -> tuple[Floats, Floats]:
    labels, weights = np.asarray(y), np.asarray(w, dtype=np.float64)
    labels = labels[:, 0] if labels.shape == (n_rows, 1) else labels
    if labels.shape != (n_rows,) or weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"X has {n_rows} rows, but y has shape {labels.shape} and w has shape {weights.shape}."
        )
    if not ((weights >= 0) & (weights <= LARGEST)).all():
        raise ValueError("The weights w must be finite and not negative.")
    if labels.dtype.kind not in "biuf":
        labels = np.array([label_number(label) for label in labels.tolist()])
    return labels.astype(np.float64), np.full(n_rows, weights)
