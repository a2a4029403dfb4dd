"""The fitted model: one immutable value that prediction, export, storage and widgets read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.evaluation import predict, route
from emlr_kit.core.tree import Tree

# The coverages at which `Model.error_quantiles` is tabulated.
COVERAGES = np.concatenate([np.arange(100) / 100, [0.995, 0.998, 0.999, 1.0]])


@dataclass(frozen=True, eq=False)
class Model:
    """A tree with L leaves, and equations in d numeric features.

    A row is routed by its raw values. Its leaf then predicts

        level + sum(slopes * (x - centre))

    where a missing x adds nothing. If `guarded`, each x is first held within `input_limits`, and
    the result within `output_limits`. If not, an infinite x adds nothing either.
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
    error_quantiles: Floats  # absolute error over `noise`, at each of COVERAGES
    spread: Floats  # (d,): standard deviations in training
    target_spread: float
    in_equations: Flags  # (d,): False where a slope must stay zero
    had_missing: Flags  # (features,): whether training had missing values there
    importances: Floats  # (features,): sums to one, unless all are zero

    @property
    def n_leaves(self) -> int:
        return self.tree.n_leaves

    @cached_property
    def intercepts(self) -> Floats:
        """Each equation's value where every x is zero, shape (L,)."""
        return np.asarray(self.level - (self.slopes * self.centre).sum(axis=1))

    @cached_property
    def enforced_limits(self) -> tuple[Floats, Floats]:
        """The input and output limits that predictions obey: infinite unless `guarded`."""
        if self.guarded:
            return self.input_limits, self.output_limits
        return no_limits(len(self.spread)), no_limits(self.n_leaves)

    def route(self, rows: Floats) -> Ints:
        """The leaf of each row from `columns.encode`, shape (n,)."""
        return route(self.tree, rows)

    def predict(self, rows: Floats, leaves: Ints | None = None) -> Floats:
        """The prediction for each row from `columns.encode`, shape (n,)."""
        leaves = self.route(rows) if leaves is None else leaves
        return predict(rows, leaves, self.level, self.centre, self.slopes, *self.enforced_limits)

    def half_widths(self, coverage: float) -> Floats:
        """Half the width of each leaf's prediction interval, shape (L,)."""
        check_coverage(coverage)
        return self.noise * float(np.interp(coverage, COVERAGES, self.error_quantiles))


def no_limits(count: int) -> Floats:
    return np.repeat([[-np.inf], [np.inf]], count, axis=1)


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, but is {coverage!r}.")


def model_of(estimator: Any) -> Model:
    """The present state of a fitted EMLRRegressor or an OnlineEMLR, or a Model as it is."""
    if isinstance(estimator, Model):
        return estimator
    if not hasattr(estimator, "_current_model"):
        raise TypeError(
            f"Expected an EMLRRegressor or an OnlineEMLR, but got {type(estimator).__name__}."
        )
    model: Model = estimator._current_model()
    return model
