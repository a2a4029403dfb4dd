"""Many rows at a time: the arrays for `tables.run_rows`, and the results in users' own types."""

from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.evaluation import flatten
from emlr_kit.storage import Document, Section
from emlr_kit.stream.forecaster import LOWER, PREDICTION, UPPER
from emlr_kit.stream.ledger.entries import NO_KEY
from emlr_kit.stream.rows import label_number
from emlr_kit.stream.state import State
from emlr_kit.stream.steps import tables
from emlr_kit.stream.steps.kernels import Kernels

MAX_DELAY = 2**20  # rows; they wait in memory and in the file
_ANSWERS = {"prediction": PREDICTION, "lower": LOWER, "upper": UPPER}


class Replayed(NamedTuple):
    """What `OnlineEMLR.replay` said of each row, in arrays of shape (n,)."""

    prediction: Floats
    leaf: Ints
    lower: Floats
    upper: Floats
    rows: Floats  # (n, features): as they were encoded, with their derived terms


class Backlog(NamedTuple):
    """Rows that `replay` has predicted, and whose labels are not yet due."""

    rows: Floats
    labels: Floats
    numbers: Ints

    @classmethod
    def empty(cls, n_features: int) -> Self:
        return cls(np.zeros((0, n_features)), np.zeros(0), np.zeros(0, dtype=np.int64))

    @classmethod
    def from_document(cls, saved: Section, state: State) -> Self:
        n = saved.length("labels", MAX_DELAY)
        numbers = saved.array("numbers", (n,), np.int64, "not negative")
        if (numbers >= state.ledger.scalars[0]["count"]).any():
            raise saved.refuse("numbers", "should be those of rows that have come")
        rows = saved.array("rows", (n, len(state.scratch.row)), allowed="any")
        return cls(rows, saved.array("labels", (n,), allowed="any"), numbers)

    def to_document(self) -> Document:
        return {"rows": self.rows, "labels": self.labels, "numbers": self.numbers}


def predict(kernels: Kernels, rows: Floats, keys: Ints, asked: int) -> Floats:
    """Each row's prediction and interval, shape (n, 3)."""
    block = _block(kernels.state, rows, keys, n_answers=len(rows))._replace(asked=asked)
    kernels.run_rows(block, tables.PREDICT)
    return block.answers


def learn(kernels: Kernels, rows: Floats, keys: Ints, labels: Floats, weights: Floats) -> None:
    block = _block(kernels.state, rows, keys, n_answers=0)
    kernels.run_rows(block._replace(labels=labels, weights=weights), tables.LEARN)


def replay(
    kernels: Kernels, waiting: Backlog, rows: Floats, keys: Ints, labels: Floats, delay: int
) -> tuple[Replayed, Backlog]:
    state = kernels.state
    first = len(waiting.labels)
    terms = slice(state.frozen.n_inputs, len(state.frozen.mean))
    rows = np.concatenate([waiting.rows, rows])
    labels = np.append(waiting.labels, labels)
    keys = np.append(np.full(first * state.ledger.keyed, NO_KEY), keys)
    block = _block(state, rows, keys, n_answers=len(rows))
    block.numbers[:first] = waiting.numbers
    block.terms[:first] = waiting.rows[:, terms]
    kernels.run_rows(block._replace(labels=labels, n_predicted=first, delay=delay), tables.REPLAY)
    rows[:, terms] = block.terms
    prediction, lower, upper = block.answers[first:, list(_ANSWERS.values())].T
    left = slice(max(len(rows) + 1 - delay, 0), None)
    return (
        Replayed(prediction, block.leaves[first:], lower, upper, rows[first:]),
        Backlog(rows[left].copy(), labels[left].copy(), block.numbers[left].copy()),
    )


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


def _block(state: State, rows: Floats, keys: Ints, n_answers: int) -> tables.Block:
    return tables.Block(
        n_rows=len(rows),
        cells=flatten(rows),
        keys=keys,
        labels=np.zeros(0),
        weights=np.zeros(0),
        numbers=np.empty(n_answers, dtype=np.int64),
        terms=np.empty((n_answers, len(state.terms.layout))),
        leaves=np.empty(n_answers, dtype=np.int64),
        answers=np.empty((n_answers, len(_ANSWERS))),
        asked=0,
        n_predicted=0,
        delay=1,
    )
