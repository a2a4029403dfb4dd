"""Many rows at a time: the arrays for `steps.run_rows`, and the results in users' own types."""

from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.evaluation import flatten
from emlr_kit.storage import Document, Section
from emlr_kit.stream import steps
from emlr_kit.stream.forecaster import LOWER, PREDICTION, UPPER
from emlr_kit.stream.kernels import NO_ROWS, Kernels
from emlr_kit.stream.ledger.entries import NO_KEY
from emlr_kit.stream.rows import label_number
from emlr_kit.stream.state import State

MAX_DELAY = 2**20  # rows; they wait in memory and in the file
_ANSWERS = {"prediction": PREDICTION, "lower": LOWER, "upper": UPPER}


class Replayed(NamedTuple):
    """What `OnlineEMLR.replay` said of each row, in arrays of shape (n,)."""

    prediction: Floats
    leaf: Ints
    lower: Floats
    upper: Floats
    rows: Floats  # (n, features): as they were encoded, with their lagged terms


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


def predict(kernels: Kernels, rows: Floats, keys: Ints) -> Floats:
    """Each row's prediction and interval, shape (n, 3)."""
    block = _with_room(kernels.state, rows, keys)
    kernels.run_rows(block, steps.Plan(steps.PREDICT, len(rows), 0, 1))
    return block.answers


def learn(kernels: Kernels, rows: Floats, keys: Ints, labels: Floats, weights: Floats) -> None:
    block = NO_ROWS._replace(cells=flatten(rows), keys=keys, labels=labels, weights=weights)
    kernels.run_rows(block, steps.Plan(steps.LEARN, len(rows), 0, 1))


def replay(
    kernels: Kernels, waiting: Backlog, rows: Floats, keys: Ints, labels: Floats, delay: int
) -> tuple[Replayed, Backlog]:
    state = kernels.state
    first, lags = len(waiting.labels), slice(state.frozen.n_inputs, len(state.frozen.mean))
    rows, labels = np.concatenate([waiting.rows, rows]), np.append(waiting.labels, labels)
    block = _with_room(state, rows, np.append(np.full(first * state.ledger.keyed, NO_KEY), keys))
    block = block._replace(labels=labels, weights=np.ones(len(rows)))
    block.numbers[:first], block.lagged[:first] = waiting.numbers, waiting.rows[:, lags]
    kernels.run_rows(block, steps.Plan(steps.REPLAY, len(rows), first, delay))
    rows[:, lags] = block.lagged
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


def _with_room(state: State, rows: Floats, keys: Ints) -> steps.Block:
    return NO_ROWS._replace(
        cells=flatten(rows),
        keys=keys,
        numbers=np.empty(len(rows), dtype=np.int64),
        lagged=np.empty((len(rows), len(state.ledger.filters))),
        leaves=np.empty(len(rows), dtype=np.int64),
        answers=np.empty((len(rows), len(_ANSWERS))),
    )
