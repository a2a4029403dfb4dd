"""The River regressor."""

import copy
import datetime
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from river import base
from river.conf.interval import Interval

from emlr_kit import storage
from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.core.arrays import LARGEST, Flags, Floats
from emlr_kit.core.explanation import explain
from emlr_kit.core.model import OUT_OF_RANGE, STATUSES, UNSEEN_CATEGORY, Model
from emlr_kit.core.tables import Table
from emlr_kit.storage.files import PathLike
from emlr_kit.stream import doubts, snapshot, standstill
from emlr_kit.stream import state as states
from emlr_kit.stream.forecaster import LOWER, UPPER
from emlr_kit.stream.health import alarms
from emlr_kit.stream.health.report import UNUSUAL, Health, Situation, assess
from emlr_kit.stream.health.view import stream_html
from emlr_kit.stream.learners.gain_errors import learned_gain_errors
from emlr_kit.stream.ledger import searching
from emlr_kit.stream.ledger.by_values import FOR_INTERVAL, FOR_PREDICTION
from emlr_kit.stream.ledger.entries import MOST_ENTRIES, NO_KEY
from emlr_kit.stream.parameters import Tunable, as_saved, check_clock, check_parameters
from emlr_kit.stream.ramp import still_to_enter
from emlr_kit.stream.reading.rows import Encoded, RowReader, label_number
from emlr_kit.stream.reading.times import known_seconds
from emlr_kit.stream.steps import blocks
from emlr_kit.stream.steps.kernels import Kernels
from emlr_kit.stream.steps.learning import NO_LABEL, OUTCOMES
from emlr_kit.stream.steps.predicting import WHAT_IF
from emlr_kit.stream.steps.schedule import read_delay
from emlr_kit.stream.warm_up import WarmUp

_PARAMETERS = ("forgetting", "robust", "coverage", "warm_up", "key")


class OnlineEMLR(base.Regressor):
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
        Ignore a wild label or input unless it persists, and a fault code however long it lasts.
    coverage
        The share of labels that intervals should hold.
    warm_up
        How many labelled rows to grow the tree from, if there is no `model`.
    key
        The field that identifies a row. It is never a feature. With None, a label finds its row
        by the row's time, or by its values if it has no time of its own.
    ramp
        A duration such as "30min", or a number of rows, over which a step that comes from a new
        label or a change of leaf enters the predictions. The plant's own moves pass at once.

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

    forgetting = Tunable[float | Literal["auto"]]()
    robust = Tunable[bool]()
    coverage = Tunable[float]()
    ramp = Tunable[int | str | datetime.timedelta | None]()

    def __init__(
        self,
        model: EMLRRegressor | None = None,
        forgetting: float | Literal["auto"] = "auto",
        robust: bool = True,
        coverage: float = 0.9,
        warm_up: int = 500,
        key: str | None = None,
        ramp: int | str | datetime.timedelta | None = None,
    ) -> None:
        if model is not None and not isinstance(model, EMLRRegressor):
            raise TypeError(f"model must be a fitted EMLRRegressor, not {type(model).__name__}.")
        check_parameters(forgetting, robust, coverage, warm_up, key, ramp)
        batch = WarmUp.blank_model() if model is None else model
        check_clock(ramp, batch.fitted_model())
        if model is not None and key in model.fitted_model().columns.required:
            raise ValueError(f"The key {key!r} is one of the model's features. Fit it without.")
        self.model: EMLRRegressor | None = model
        self.warm_up: int = warm_up
        self.notes: dict[str, Any] = {}
        self._key = key
        self._tuning: dict[str, Any] = {
            "forgetting": forgetting,
            "robust": robust,
            "coverage": coverage,
            "ramp": ramp,
        }
        self._lock: threading.RLock = threading.RLock()
        self._warming: WarmUp | None = WarmUp() if model is None else None
        self._outcome = NO_LABEL
        self._question: Any = {}  # the latest single row, for its categories
        self._backlog: blocks.Backlog
        self._begin(batch)

    @property
    def key(self) -> str | None:
        return self._key

    @property
    def batch(self) -> EMLRRegressor:
        """The fit that the stream started from: `model`, or else the warm-up's."""
        return self._batch

    @property
    def n_leaves(self) -> int:
        return self._batch.n_leaves_

    @property
    def is_frozen(self) -> bool:
        """Whether the tree is grown: False only during the warm-up."""
        return self._warming is None

    @property
    def latest(self) -> tuple[Floats, str]:
        """The latest `learn_one`: its encoded row with the derived terms, and what became of it."""
        with self._lock:
            return self._state.scratch.learned_row.copy(), OUTCOMES[self._outcome]

    @property
    def status(self) -> str:
        """That of the row last predicted, in the words of `EMLRRegressor.status`."""
        with self._lock:
            columns, cells = self._batch.model_.columns, self._reader.cells(self._question)
            unseen = any(columns.is_unseen(name, cells.get(name)) for name in columns.categories)
            return STATUSES[int(_with_unseen(self._state.scratch.status[0], unseen))]

    @overload
    def predict_one(self, x: Mapping[Any, Any], with_interval: Literal[False] = False) -> float: ...
    @overload
    def predict_one(self, x: Mapping[Any, Any], with_interval: Literal[True]) -> Interval: ...
    def predict_one(self, x: Mapping[Any, Any], with_interval: bool = False) -> float | Interval:
        with self._lock:
            self._question = x
            if not with_interval:
                return self._kernels.predict_row(self._reader.read(x), FOR_PREDICTION)
            self._kernels.predict_row(self._reader.read(x), FOR_INTERVAL)
            return self._interval()

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one row. If y is not a finite number, the row is skipped and counted."""
        if not 0.0 <= w <= LARGEST:
            raise ValueError(f"The weight w must be finite and not negative, but is {w!r}.")
        label = y if type(y) is float else label_number(y)
        with self._lock:
            key = self._reader.read(x, True, True)
            if self._key is not None and key == NO_KEY:
                self._reader.warn_of_no_key(x.keys())
            if self._warming is None:
                self._outcome = self._kernels.learn_row(key, label, float(w))
            else:
                self._warm(self._warming, x, key, label, float(w))

    def apply_one(self, x: Mapping[Any, Any]) -> int:
        """The leaf that a row falls in."""
        with self._lock:
            return self._kernels.peek_row(self._reader.read(x, counted=False))[0]

    def predict_many(self, X: Any, with_interval: bool = False) -> Any:
        """Predict a table's rows, as a Series of the same library (pandas for an array).

        `with_interval` gives a DataFrame of "prediction", "lower" and "upper".
        """
        return self._predict_table(
            X, FOR_INTERVAL if with_interval else FOR_PREDICTION, with_interval
        )

    def what_if(self, X: Any, with_interval: bool = False) -> Any:
        """Predict a table's rows as if they came next, and leave no trace of them.

        The result is as in `predict_many`, or as in `predict_one` if X is a single row.
        """
        if not isinstance(X, Mapping | pd.Series):
            return self._predict_table(X, WHAT_IF, with_interval)
        with self._lock:
            self._question = X
            self._reader.read(self._reader.cells(X), counted=False)
            prediction = self._kernels.predict_row(NO_KEY, WHAT_IF)
            return self._interval() if with_interval else prediction

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn a table's rows in order, exactly as `learn_one` would."""
        table = Table(X)
        labels, weights = blocks.labels_and_weights(y, w, table.n_rows)
        with self._lock:
            if self._warming is not None:
                self._warm_many(X, table, labels.tolist(), weights.tolist())
                return
            encoded = self._reader.read_table(X, table, are_labels=True)
            if (encoded.keys == NO_KEY).any():
                self._reader.warn_of_no_key(table.names)
            self._reader.count_traffic(table, encoded.rows)
            blocks.learn(self._kernels, encoded, labels, weights)

    def learn_late(self, X: Any, y: Any) -> Flags:
        """Learn only those labels whose rows were predicted and still wait for them.

        The rows are found by their keys or times, so a log can be offered again and again. Returns
        whether each label was learned.
        """
        table = Table(X)
        labels, weights = blocks.labels_and_weights(y, 1.0, table.n_rows)
        with self._lock:
            if not (self.is_frozen and (self._key is not None or self._state.frozen.time_is_key)):
                raise ValueError(
                    "learn_late needs a tree, and rows that are known by a key or by their time."
                )
            encoded = self._reader.read_table(X, table, are_labels=True)
            keys = encoded.keys if self._key is not None else searching.time_keys(encoded.times)
            if len(keys) != table.n_rows:
                raise ValueError("learn_late finds each row by its time, but X has no times.")
            promised = self._backlog.numbers[np.isfinite(self._backlog.labels)]
            chosen = np.isfinite(labels)
            chosen[chosen] = searching.awaited(self._state.ledger, keys[chosen], promised)
            late = Encoded._make(each[chosen] if len(each) else each for each in encoded)
            blocks.learn(self._kernels, late, labels[chosen], weights[chosen])
        return chosen

    def replay(self, X: Any, y: Any, delay: Any = 1, known: Any = None) -> blocks.Replayed:
        """Predict each row of a table in turn, and learn its label when that becomes known.

        `delay` is a number of rows, or a duration such as "2h". Or else `known` gives the time at
        which each label becomes known, or names a column of X that does. Labels that are not yet
        due wait for the next call, or for `learn_waiting`.
        """
        lateness = read_delay(delay)
        by_rows = isinstance(lateness, int)
        if known is not None and not (by_rows and lateness == 1):
            raise ValueError("Give either delay or known, and not both.")
        table = Table(X)
        labels = blocks.labels_and_weights(y, 1.0, table.n_rows)[0]
        with self._lock:
            if self._warming is not None:
                raise ValueError("replay needs a tree, and this OnlineEMLR is still warming up.")
            encoded = self._reader.read_table(X, table)
            due: Any = lateness
            if known is not None or not by_rows:
                due = self._known(table, encoded, lateness, known)
                labels[np.isnan(due)] = np.nan  # it never becomes known
            result, self._backlog = blocks.replay(
                self._kernels, self._backlog, encoded, labels, due
            )
            self._reader.count_traffic(table, encoded.rows)
            self._question = {}
        if (columns := self._batch.model_.columns).categories:
            return result._replace(status=_with_unseen(result.status, columns.unseen(table)))
        return result

    def learn_waiting(self) -> None:
        """Learn the labels that `replay` is holding back."""
        with self._lock:
            self._backlog = blocks.learn_waiting(self._kernels, self._backlog)

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        """The row's path, and terms that add up to its prediction."""
        with self._lock:
            stopped = self._kernels.peek_row(self._reader.read(x, counted=False))[1]
            tick = int(self._state.scratch.tick[0])
            model = snapshot.snapshot(self._batch.model_, self._state, long_term=False, tick=tick)
            model = snapshot.at_rest(model, self._state) if stopped else model
            text = str(explain(model, self._reader.cells(x), self._state.scratch.row))
            if self._state.ramp is not None:
                held_back = still_to_enter(self._state.ramp, states.present(self._state)[0])
                text += f"\nThat is before the ramp, which last held back {held_back:+.4g}."
            return text

    def health(self) -> Health:
        """A verdict on the stream, and each leaf's traffic, error and drift."""
        with self._lock:
            clock = states.present(self._state)[0]
            new = self._reader.new_categories.shares()
            stopped = standstill.is_stopped(self._state.standstill, clock)
            repeats = int(self._state.standstill.scalars[0]["label_repeats"])
            model = self.present_model(long_term=False)
            situation = Situation(
                model,
                clock,
                stopped,
                repeats,
                not self.is_frozen,
                new,
                self.departures(),
                self._suspect_inputs(),
            )
            return assess(self._batch.model_, self._state.monitor, situation)

    def departures(self) -> list[alarms.Departure]:
        """The latest periods in which the labels left the batch equations, oldest first.

        Learning does not hide them. `health` has them too, but takes longer.
        """
        with self._lock:
            return alarms.departures(self._state.alarms, self._batch.model_.columns.clock)

    def snapshot(self, long_term: bool = True) -> EMLRRegressor:
        """A fitted estimator with the stream's lasting equations, for use without updates.

        `long_term=False` gives those for the next row. They lean on the latest labels, and soon
        go stale.
        """
        with self._lock:
            if self._warming is not None and not self._warming.examples:
                raise ValueError(
                    "This OnlineEMLR is not fitted: it has no model and has learned no row."
                )
            return self._batch.with_model(self.present_model(long_term))

    def present_model(self, long_term: bool = True) -> Model:
        """The model in `snapshot`. Before any row of a warm-up, it predicts zero."""
        with self._lock:
            batch, learner = self._batch.model_, self._state.forecaster.learner
            model = snapshot.snapshot(batch, self._state, long_term)
            return replace(model, gain_errors=learned_gain_errors(learner, batch, model))

    def learning_state(self) -> states.State:
        """A copy of all that the stream has learned, for compiling its updates into an export."""
        with self._lock:
            return copy.deepcopy(self._state)

    def save(self, path: PathLike) -> None:
        """Write a file from which `emlr_kit.load` continues exactly."""
        document = self.to_document()
        document["stream"]["notes"] = storage.as_json(document["stream"]["notes"])
        storage.write_archive(path, document)

    def to_document(self) -> storage.Document:
        with self._lock:
            document = {"kind": "stream", **self._batch.to_document()}
            parameters = {name: getattr(self, name) for name in _PARAMETERS}
            document["stream"] = {
                "parameters": storage.as_json(parameters | {"ramp": as_saved(self.ramp)}),
                "notes": dict(self.notes),
                "had_model": self.model is not None,
                "batch": document["model"],
                "warm_up": None if self._warming is None else self._warming.to_document(),
                "backlog": self._backlog.to_document(),
                "new_categories": self._reader.new_categories.to_document(),
                **states.document(self._state, self._batch.model_),
            }
            keys = document["stream"]["ledger"]["keys"]
            document["stream"]["digests"] = keys[np.isin(keys, list(self._reader.digests))]
            return document | {"model": storage.model_document(self.present_model())}

    @classmethod
    def from_document(cls, saved: storage.Section) -> Self:
        storage.read_model(saved.section("model"))  # other readers rely on it, so it must be sound
        online = cls.__new__(cls)
        online.__setstate__(saved.fields)
        return online

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A stream at its start, or with `include_attributes` a copy of this one."""
        if not include_attributes:
            return super().clone(new_params)
        copied = copy.deepcopy(self)
        copied.mutate(new_params or {})
        return copied

    def __getstate__(self) -> storage.Document:
        return self.to_document()

    def __setstate__(self, document: storage.Document) -> None:
        saved = storage.Section(document).section("stream")
        batch = storage.Section(document | {"model": saved.get("batch", dict)})
        OnlineEMLR.__init__(
            self, EMLRRegressor.from_document(batch), **saved.get("parameters", dict)
        )
        self.notes = saved.get("notes", dict)
        self.model = self.model if saved.get("had_model", bool) else None
        self._resume(saved)

    def _repr_html_(self) -> str:
        with self._lock:
            blank = self._warming is not None and not self._warming.examples
            warm_up = None if self.is_frozen else self.warm_up
            return stream_html(None if blank else self.present_model(), self.health(), warm_up)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._tuning)

    def _suspect_inputs(self) -> dict[str, str]:
        """One unusual row is no news, so a combination is named only once labels come with it."""
        suspects = states.suspect_inputs(self._state, self._batch.model_)
        is_lasting = doubts.has_spare(self._state.doubts)
        return {name: why for name, why in suspects.items() if is_lasting or why != UNUSUAL}

    def _interval(self) -> Interval:
        answer = self._state.scratch.answer.tolist()
        return Interval(answer[LOWER], answer[UPPER])

    def _predict_table(self, X: Any, asked: int, with_interval: bool) -> Any:
        table = Table(X)
        with self._lock:
            self._question = {}
            answers = blocks.predict(self._kernels, self._reader.read_table(X, table), asked)
        return blocks.like(X, answers, with_interval)

    def _known(self, table: Table, encoded: Encoded, delay: float, known: Any) -> Floats:
        """When each label of a replay becomes known: as given, or else `delay` seconds late."""
        clock = self._batch.model_.columns.clock
        if clock is None:
            raise ValueError(
                "Labels can be late by a time only if the model was fitted on dated rows. Fit it "
                "with the rows' times, or give delay as a number of rows."
            )
        if len(encoded.times) != table.n_rows:
            raise ValueError(
                "Labels can be late by a time only if the rows have theirs. Pass them under the "
                f"name {clock.name!r}, or as a DataFrame's index of dates."
            )
        return encoded.times + delay if known is None else known_seconds(clock, known, table)

    def _retune(self, **changes: Any) -> None:
        """Change `forgetting`, `robust`, `coverage` or `ramp`, as assigning to them does."""
        with self._lock:
            tuning = self._tuning | changes
            check_parameters(**tuning, warm_up=self.warm_up, key=self._key)
            check_clock(tuning["ramp"], self._batch.model_)
            self._tuning = tuning
            reader = self._reader
            self._hold(states.retuned(self._state, self._batch.model_, self._options()))
            self._reader.new_categories = reader.new_categories
            self._reader.digests = reader.digests

    def _options(self) -> states.Options:
        inferred = isinstance(self._batch.target_bounds, str)
        keyed = self._key is not None
        return states.Options(
            self.forgetting, self.robust, self.coverage, keyed, inferred, self.ramp
        )

    def _begin(self, batch: EMLRRegressor) -> None:
        self._batch = batch.with_model(batch.fitted_model())  # the caller may fit theirs again
        self._hold(states.start(self._batch.model_, self._options()))
        self._backlog = blocks.Backlog.empty(len(self._state.scratch.row))

    def _hold(self, state: states.State) -> None:
        self._state = state
        self._kernels = Kernels(state)
        columns = self._batch.model_.columns
        self._reader = RowReader(columns, state, self._key, quiet=not self.is_frozen)

    def _resume(self, saved: storage.Section) -> None:
        """Take up a saved state, just after beginning with its batch model."""
        self._reader.quiet = "warm_up" in saved
        self._warming = (
            WarmUp.from_document(saved.section("warm_up")) if "warm_up" in saved else None
        )
        states.restore(self._state, saved, self._batch.model_)
        self._backlog = blocks.Backlog.from_document(saved.section("backlog"), self._state)
        self._reader.new_categories.restore(saved.section("new_categories"))
        digests = saved.array("digests", (saved.length("digests", MOST_ENTRIES),), np.int64)
        self._reader.digests = frozenset(digests.tolist())

    def _warm(
        self, warming: WarmUp, x: Mapping[Any, Any], key: int, label: float, weight: float
    ) -> None:
        refitted = None
        if abs(label) <= LARGEST and weight > 0:
            refitted = warming.add(x, self._key, label, weight, self.warm_up, self.robust)
        self._outcome = self._kernels.learn_row(key, label, weight)
        if refitted is not None:
            self._warming = warming if len(warming.examples) < self.warm_up else None
            counts = self._state.monitor.scalars[["rows", "skipped"]]
            self._begin(refitted)
            self._state.monitor.scalars[["rows", "skipped"]] = counts
            self._state.monitor.scalars["wild_labels"] = len(refitted.model_.outliers)
            self._state.monitor.scalars["warm_up_rows"] = len(warming.examples)

    def _warm_many(self, X: Any, table: Table, labels: list[float], weights: list[float]) -> None:
        batch = self._batch
        saved = self.to_document()["stream"]
        keys = self._reader.read_keys(X, table.n_rows).tolist()
        dates: dict[str, Any] = {
            name: table.dates(at) for at, name in enumerate(table.names) if table.kind(at) == "time"
        }
        if not dates and (index := table.index_dates()) is not None:
            dates = {index.name or "time": index}
        try:
            for i, x in enumerate(table.records()):
                # A row's cells lack the table's index, and the zones of its dates.
                keyed = {self._key: None if keys[i] == NO_KEY else keys[i]} if keys else {}
                dated = {name: column[i] for name, column in dates.items()}
                self.learn_one(keyed | x | dated, labels[i], weights[i])
        except BaseException:
            self._begin(batch)
            self._resume(storage.Section(saved))
            raise


def _with_unseen(statuses: Any, unseen: Any) -> Any:
    """To the kernels, an unseen category is only a missing one."""
    return np.where(unseen & (statuses != OUT_OF_RANGE), UNSEEN_CATEGORY, statuses)
