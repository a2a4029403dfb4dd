"""The fitted model: one immutable value that prediction, export, storage and widgets read."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.evaluation import Equations, flatten, predict, route
from emlr_kit.core.gains.records import GainErrors, HeldOutScores
from emlr_kit.core.input_choice import InputChoice
from emlr_kit.core.intervals import COVERAGES, check_coverage, normal_quantile, widen
from emlr_kit.core.quality.checks import Checks, Doubts, find_doubts, zero_variances
from emlr_kit.core.quality.codes import MissingCodes
from emlr_kit.core.tables import Table
from emlr_kit.core.tree import Tree

# On which rows the errors were measured: blocks held out in time, rows held out at random, the
# user's splits, or a stream's own forecasts.
Validation = Literal["ordered", "shuffled", "custom", "stream"]

# What `Model.status` says of a row. Exports give the position, so a new one goes at the end.
STATUSES = (
    "ok",
    "missing input",
    "unseen category",
    "out of range",
    "frozen input",
    "unusual combination",
)
OK, MISSING_INPUT, UNSEEN_CATEGORY, OUT_OF_RANGE, FROZEN_INPUT, UNUSUAL_COMBINATION = range(6)

UNBOUNDED = (-math.inf, math.inf)
_FINGERPRINT_DIGITS = 12  # short enough to read out, and two models share it once in 10¹⁴


@dataclass(frozen=True, eq=False)
class Model:
    """A tree with L leaves, and equations in d numeric features.

    A row is routed by its raw values. Its leaf then predicts

        level + sum(slopes * (x - centre))

    where a missing x adds nothing. If `guarded`, each x is first held within `input_limits`, and
    the result within `output_limits`. If not, an infinite x adds nothing either. Last, the result
    is held within `target_bounds`.
    """

    columns: Columns
    target: str
    tree: Tree
    level: Floats  # (L,)
    centre: Floats  # (L, d)
    slopes: Floats  # (L, d)
    guarded: bool
    input_limits: Floats  # (2, d): lowest and highest
    output_limits: Floats  # (2, L)
    n_rows: Floats  # (L,): the weight of the rows that each leaf was fitted to
    information: Floats  # (L, d + 1, d + 1): a matrix R with R'R the precision of (level, slopes)
    noise: Floats  # (L,): each leaf's mean absolute error on new rows
    error_quantiles: Floats  # (2, COVERAGES): an interval's reach below and above, over `noise`
    missing_error: Floats  # (features,): the standard deviation that a missing value adds
    spread: Floats  # (d,): standard deviations in training
    target_spread: float
    in_equations: Flags  # (d,): False where a slope must stay zero
    slope_signs: Ints  # (inputs,): the sign that a column's slopes must sum to, or zero for any
    had_missing: Flags  # (features,): whether training had missing values there
    importances: Floats  # (features,): sums to one, unless all are zero
    target_bounds: tuple[float, float] = UNBOUNDED
    validation: Validation = "shuffled"
    # The positions of training rows that were set aside for a wild target.
    outliers: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    # Sentences for the summary, on what the fit noticed in the history or decided for the user.
    findings: tuple[str, ...] = ()
    input_choice: InputChoice = field(default_factory=InputChoice)
    # Files of earlier versions have neither of these.
    gain_errors: GainErrors | None = None
    held_out: HeldOutScores | None = None
    checks: Checks = field(default_factory=Checks.none)
    # What the terms remembered at the end of training.
    term_memory: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def n_leaves(self) -> int:
        return self.tree.n_leaves

    @property
    def target_codes(self) -> MissingCodes:
        return self.columns.missing_codes(self.target)

    @cached_property
    def intercepts(self) -> Floats:
        """Each equation's value where every x is zero, shape (L,)."""
        return np.asarray(self.level - (self.slopes * self.centre).sum(axis=1))

    @cached_property
    def enforced_limits(self) -> tuple[Floats, Floats]:
        """The input and output limits that predictions obey: the guard's, and the bounds."""
        inputs = self.input_limits if self.guarded else no_limits(len(self.spread))
        outputs = self.output_limits if self.guarded else no_limits(self.n_leaves)
        return inputs, np.clip(outputs, *self.target_bounds)

    @cached_property
    def equations(self) -> Equations:
        return Equations.of(self.level, self.centre, self.slopes, *self.enforced_limits)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides a prediction, its interval and its status."""
        columns = self.columns
        words: list[Any] = [self.target, columns.numeric, columns.categories, columns.na_values]
        words.append([list(term.fields().values()) for term in columns.terms])
        if columns.na_values_by_column:  # so that a model from before them keeps its fingerprint
            words.append(columns.na_values_by_column)
        if columns.clock is not None and columns.uses_time:
            words.append([columns.clock.name, columns.clock.zone and columns.clock.zone.fields()])
        if columns.gauges:
            words.append(columns.gauges)
        digest = hashlib.sha256(json.dumps(words).encode())
        tree = self.tree
        for numbers in (
            *(tree.feature, tree.threshold, tree.left, tree.right, tree.missing_left),
            *(tree.category_start, tree.category_left),
            *(self.level, self.centre, self.slopes, self.input_limits, self.output_limits),
            *(self.guarded, self.target_bounds),
            *(self.noise, self.error_quantiles, self.missing_error),
            *self.checks.numbers(),
        ):
            digest.update(np.asarray(numbers, dtype="<f8").tobytes())
        return digest.hexdigest()[:_FINGERPRINT_DIGITS]

    def empty_memory(self) -> Floats:
        """What `examine` remembers before any row: the terms' memory, and then the checks'."""
        return np.append(self.columns.empty_memory(), self.checks.empty_memory())

    def examine(self, X: Any, memory: Floats | None = None) -> tuple[Floats, Doubts]:
        """A table's encoded rows, and the doubts about them. Any `memory` moves on.

        The rows count as consecutive if they are dated, or if the model has lags.
        """
        columns = self.columns
        table = X if isinstance(X, Table) else Table(X)
        memory = self.empty_memory() if memory is None else memory
        rows = columns.encode(table, memory=memory[: columns.memory_size])
        seconds = None
        if len(self.checks.habits):
            with suppress(ValueError):  # a model that needs no time refuses none
                seconds = columns.seconds(table, warn=False)
        in_order = seconds is not None or columns.has_memory
        own_memory = memory[columns.memory_size :] if in_order else None
        return rows, self.doubts(rows, seconds, own_memory, table)

    def doubts(
        self,
        rows: Floats,
        seconds: Floats | None = None,
        memory: Floats | None = None,
        X: Any = None,
    ) -> Doubts:
        """With the checks' `memory` the encoded rows are consecutive. Without, each is alone.

        Only their table, X, can show which missing values were zeros.
        """
        doubts = find_doubts(self.checks, rows, seconds, memory)
        at = np.flatnonzero(self.zero_variances)
        if X is not None and (is_missing := np.isnan(rows[:, at])).any():
            as_read = replace(self.columns, gauges=(), terms=()).encode(X)[:, at]
            doubts.variance[:] += (is_missing & (as_read == 0)) @ self.zero_variances[at]
        return doubts

    @cached_property
    def zero_variances(self) -> Floats:
        """What each input's dead zero adds, since it may be a stop after all. Shape (inputs,)."""
        return zero_variances(self.checks, self.columns.packed_gauges, self.columns.input_codes)

    def route(self, rows: Floats) -> Ints:
        """The leaf of each row from `columns.encode`, shape (n,)."""
        return route(self.tree, rows)

    def predict(self, rows: Floats, leaves: Ints | None = None) -> Floats:
        """The prediction for each row from `columns.encode`, shape (n,)."""
        return predict(self.equations, rows, self.route(rows) if leaves is None else leaves)

    def predict_freely(self, rows: Floats, leaves: Ints) -> Floats:
        """The predictions before the guard's output limits. The target's bounds still hold."""
        bounds = np.clip(no_limits(self.n_leaves), *self.target_bounds)
        return predict(self.equations._replace(output_limits=bounds), rows, leaves)

    def reaches(self, coverage: float) -> Floats:
        """How far each leaf's interval reaches below and above for a sound row, shape (L, 2)."""
        check_coverage(coverage)
        sides = [np.interp(coverage, COVERAGES, side) for side in self.error_quantiles]
        return np.outer(self.noise, sides)

    def intervals(
        self,
        rows: Floats,
        coverage: float,
        leaves: Ints | None = None,
        doubts: Doubts | None = None,
    ) -> Floats:
        """Each row's lower and upper bound, shape (n, 2). See `core.intervals`."""
        leaves = self.route(rows) if leaves is None else leaves
        reaches = self.reaches(coverage)[leaves]
        normal = normal_quantile(coverage)
        variance = (doubts or self.doubts(rows)).variance
        doubted = np.flatnonzero(variance)
        reaches[doubted] = np.hypot(reaches[doubted], normal * np.sqrt(variance[doubted, None]))
        widen(self.equations, self.missing_error, flatten(rows), leaves, normal, reaches)
        predictions = self.predict(rows, leaves)
        reaches += np.abs(self.predict_freely(rows, leaves) - predictions)[:, None]
        return np.clip(predictions[:, None] + reaches * [-1.0, 1.0], *self.target_bounds)

    def status(
        self, rows: Floats, unseen: Flags, leaves: Ints | None = None, doubts: Doubts | None = None
    ) -> Ints:
        """Each row's position in `STATUSES`. `unseen` is from `columns.unseen`."""
        leaves = self.route(rows) if leaves is None else leaves
        numbers = rows[:, : len(self.spread)]
        low, high = self.input_limits
        beyond = ((numbers < low) | (numbers > high)).any(axis=1)
        beyond |= self.predict_freely(rows, leaves) != self.predict(rows, leaves)
        frozen, unusual, _ = doubts or self.doubts(rows)
        cases = {  # where several apply, the first is given
            OUT_OF_RANGE: beyond,
            UNSEEN_CATEGORY: unseen,
            FROZEN_INPUT: frozen,
            MISSING_INPUT: np.isnan(rows).any(axis=1),
            UNUSUAL_COMBINATION: unusual,
        }
        return np.select(list(cases.values()), list(cases), OK)


def no_limits(count: int) -> Floats:
    return np.repeat([[-np.inf], [np.inf]], count, axis=1)


def model_of(estimator: Any) -> Model:
    """A fitted EMLRRegressor's model, an OnlineEMLR's default snapshot, or a Model as it is."""
    if isinstance(estimator, Model):
        return estimator
    if hasattr(estimator, "snapshot"):
        estimator = estimator.snapshot()
    if not hasattr(estimator, "fitted_model"):
        raise TypeError(
            f"Expected an EMLRRegressor or an OnlineEMLR, but got {type(estimator).__name__}."
        )
    model: Model = estimator.fitted_model()
    return model
