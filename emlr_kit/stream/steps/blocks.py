"""Many rows at a time: the arrays for `tables.run_rows`, and the results in users' own types."""

from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.evaluation import flatten
from emlr_kit.core.quality.zeros import without_dead_zeros
from emlr_kit.storage import Document, Section
from emlr_kit.stream.forecaster import LOWER, PREDICTION, UPPER
from emlr_kit.stream.ledger.entries import NO_KEY
from emlr_kit.stream.reading.rows import Encoded, label_number
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import schedule, tables
from emlr_kit.stream.steps.kernels import Kernels
from emlr_kit.stream.steps.schedule import MAX_DELAY

_ANSWERS = {"prediction": PREDICTION, "lower": LOWER, "upper": UPPER}


class Replayed(NamedTuple):
    """What `OnlineEMLR.replay` said of each row, in arrays of shape (n,)."""

    prediction: Floats
    leaf: Ints
    lower: Floats
    upper: Floats
    rows: Floats  # (n, features): as they were encoded, with their derived terms
    status: Ints  # positions in `STATUSES`


class Backlog(NamedTuple):
    """Rows that `replay` has predicted, and whose labels are not yet due."""

    rows: Floats
    labels: Floats
    known: Floats  # the time at which each falls due; NaN if it is due after so many rows
    numbers: Ints
    ticks: Ints

    @classmethod
    def empty(cls, n_features: int) -> Self:
        numbers = np.zeros(0, dtype=np.int64)
        return cls(np.zeros((0, n_features)), np.zeros(0), np.zeros(0), numbers, numbers.copy())

    @classmethod
    def from_document(cls, saved: Section, state: State) -> Self:
        n = saved.length("labels", MAX_DELAY)
        numbers = saved.array("numbers", (n,), np.int64, "not negative")
        if (numbers >= state.ledger.scalars[0]["count"]).any():
            raise saved.refuse("numbers", "should be those of rows that have come")
        return cls(
            rows=saved.array("rows", (n, len(state.scratch.row)), allowed="any"),
            labels=saved.array("labels", (n,), allowed="any"),
            known=saved.array("known", (n,), allowed="any"),
            numbers=numbers,
            ticks=saved.array("ticks", (n,), np.int64, "not negative"),
        )

    def to_document(self) -> Document:
        return self._asdict()


def predict(kernels: Kernels, table: Encoded, asked: int) -> Floats:
    """Each row's prediction and interval, shape (n, 3)."""
    block = _block(kernels.state, table, n_answers=len(table.rows))._replace(asked=asked)
    kernels.run_rows(block, tables.PREDICT)
    return block.answers


def learn(kernels: Kernels, table: Encoded, labels: Floats, weights: Floats) -> None:
    block = _block(kernels.state, table, n_answers=0)
    kernels.run_rows(block._replace(labels=labels, weights=weights), tables.LEARN)


def replay(
    kernels: Kernels, waiting: Backlog, table: Encoded, labels: Floats, due: int | Floats
) -> tuple[Replayed, Backlog]:
    """`due` is the labels' delay in rows, or the time at which each becomes known."""
    state = kernels.state
    first = len(waiting.labels)
    rows = np.concatenate([waiting.rows, table.rows])
    labels = np.append(waiting.labels, labels)
    if isinstance(due, int):
        known = np.append(waiting.known, np.full(len(table.rows), np.nan))
        order = schedule.by_rows(len(rows), first, due)
    else:
        known = np.append(waiting.known, due)
        order = schedule.by_time(known, table.times)
    left = np.ones(len(rows), dtype=bool)
    left[order.rows] = False
    if left.sum() > MAX_DELAY:
        raise ValueError(f"At most {MAX_DELAY:,} labels can wait to become known.")

    keys = np.append(np.full(first * state.ledger.keyed, NO_KEY), table.keys)
    times = np.append(np.full(first * bool(len(table.times)), np.nan), table.times)
    block = _block(state, Encoded(rows, keys, times), n_answers=len(rows))
    terms = slice(state.frozen.n_inputs, len(state.frozen.mean))
    block.numbers[:first] = waiting.numbers
    block.ticks[:first] = waiting.ticks
    block.terms[:first] = waiting.rows[:, terms]
    kernels.run_rows(
        block._replace(labels=labels, n_predicted=first, schedule=order), tables.REPLAY
    )
    rows[:, terms] = block.terms
    prediction, lower, upper = block.answers[first:, list(_ANSWERS.values())].T
    checked = without_dead_zeros(state.doubts.gauges, rows[first:])
    return (
        Replayed(prediction, block.leaves[first:], lower, upper, checked, block.statuses[first:]),
        Backlog(rows[left], labels[left], known[left], block.numbers[left], block.ticks[left]),
    )


def learn_waiting(kernels: Kernels, waiting: Backlog) -> Backlog:
    no_rows = Encoded(waiting.rows[:0], waiting.numbers[:0], np.zeros(0))
    return replay(kernels, waiting, no_rows, np.zeros(0), due=1)[1]


def like(X: Any, answers: Floats, with_interval: bool) -> Any:
    """A Series or a DataFrame of the same library as X, or of pandas for an array."""
    named = {name: answers[:, at] for name, at in _ANSWERS.items()}
    if isinstance(X, pd.DataFrame) or not nw.dependencies.is_into_dataframe(X):
        index = X.index if isinstance(X, pd.DataFrame) else None
        return (
            pd.DataFrame(named, index) if with_interval else pd.Series(named["prediction"], index)
        )
    frame = nw.from_dict(named, backend=nw.get_native_namespace(X))
    return (frame if with_interval else frame.get_column("prediction")).to_native()


def labels_and_weights(y: Any, w: Any, n_rows: int) -> tuple[Floats, Floats]:
    labels = np.asarray(y)
    weights = np.asarray(w, dtype=np.float64)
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


def _block(state: State, table: Encoded, n_answers: int) -> tables.Block:
    return tables.Block(
        n_rows=len(table.rows),
        cells=flatten(table.rows),
        keys=table.keys,
        times=table.times,
        labels=np.zeros(0),
        weights=np.zeros(0),
        numbers=np.empty(n_answers, dtype=np.int64),
        ticks=np.empty(n_answers, dtype=np.int64),
        terms=np.empty((n_answers, len(state.terms.layout))),
        leaves=np.empty(n_answers, dtype=np.int64),
        statuses=np.empty(n_answers, dtype=np.int64),
        answers=np.empty((n_answers, len(_ANSWERS))),
        asked=0,
        n_predicted=0,
        schedule=schedule.by_rows(0, 0, 1),
    )
