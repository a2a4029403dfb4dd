"""Training rows laid out at even steps of time, which the search needs."""

from typing import NamedTuple, Self

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.terms.lags import DatedLag


class Grid(NamedTuple):
    """A *run* is the rows from one start from rest to the next. Empty steps lie between runs."""

    rows: Ints  # (k,): the training rows that stand for a step, in order
    steps: Ints  # (k,): rising from zero
    is_first: Flags  # (k,): whether a run starts there

    @classmethod
    def of(cls, data: TrainingSet, row_seconds: float | None, longest: int) -> Self:
        """Runs end at gaps that a delay of `longest` steps does not reach across."""
        rows = np.arange(len(data.y))
        if row_seconds is None or data.seconds is None:
            return cls(rows, rows, rows == 0)
        ages = DatedLag("", longest, 0.0, 0.0, 0.0, row_seconds).ages(data.seconds)
        is_first = (ages == 0) & (np.diff(data.seconds, prepend=np.nan) != 0)
        nearest = np.floor(ages + 0.5)
        moves = np.where(is_first, longest + 1, np.diff(nearest, prepend=0)).astype(np.int64)
        steps = np.cumsum(moves) - moves[0]
        if not moves.all():  # of rows that share a step, take a labelled one, and then the nearest
            order = np.lexsort([np.abs(ages - nearest) + (data.weight == 0), steps])
            rows = order[moves > 0]
            steps, is_first = steps[rows], is_first[moves > 0]
        return cls(rows, steps, is_first)

    @property
    def starts(self) -> Ints:
        return self.steps[self.is_first]

    def between(self, first: int, end: int) -> Self:
        """The part from one step up to another, as if there were no more."""
        part = slice(*np.searchsorted(self.steps, [first, end]))
        steps = self.steps[part] - self.steps[part][0]
        return type(self)(self.rows[part], steps, self.is_first[part] | (steps == 0))

    def place_in_run(self) -> tuple[Ints, Ints]:
        """For each row, the steps since its run began, and the steps in that run."""
        run = np.cumsum(self.is_first) - 1
        ages = self.steps - self.starts[run]
        return ages, ages[np.roll(self.is_first, -1)][run] + 1

    def fill(self, values: Floats) -> Floats:
        """A value for every step, from the rows'. Before a run the plant rests at its first."""
        if len(values) > self.steps[-1]:
            return values
        later = np.flatnonzero(self.is_first)[1:]
        steps = np.insert(self.steps.astype(np.float64), later, self.steps[later - 1] + 0.5)
        return np.interp(np.arange(steps[-1] + 1), steps, np.insert(values, later, values[later]))
