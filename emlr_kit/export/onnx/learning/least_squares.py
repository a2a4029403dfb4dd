"""The update of `stream.learners.fixed`, in a few matrix products.

The stream rotates each row into a triangular factor R, which takes a step for each column. The
graph keeps the inverse of R instead, a square root of the covariance, and updates it by Potter's
formula. Both give the same equations, and neither squares the condition number.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.terms.expressions import Expression, constant, of_leaf, sqrt, where
from emlr_kit.export.onnx.learning.operators import (
    NOTHING,
    ONE,
    ZERO,
    Example,
    Forecast,
    Variables,
    Y,
    add_outer,
    inner,
    join,
    pick,
    product,
    reshape,
)
from emlr_kit.export.onnx.learning.signs import obey, signed_sums
from emlr_kit.stream.learners.fixed import LEAST_ROWS, Fixed

# A change below these shares of a column's size, and of its centre, is taken for rounding and not
# for a new direction. See `core.factors`.
_COLLINEAR = 1e-11
_ROUNDING = 1e-14


class Covariance(NamedTuple):
    root: Expression  # (p, p)
    free: Expression | None  # (p, p): the directions in which no row has varied, as columns


class LeastSquares:
    n_rivals = 0

    def __init__(self, learner: Fixed, spread: Floats, in_equations: Flags) -> None:
        self._learner = learner
        self._spread = spread
        self._size = learner.equations.shape[1]
        self._refreshes = learner.forgetting < 1 and self._size > 1
        self._weight = math.sqrt((1 - learner.forgetting) * (self._size - 1) * LEAST_ROWS)
        # A column that is in no equation never varies, so its direction need not be watched.
        self._free = learner.free.transpose(0, 2, 1) * np.append(True, in_equations)
        if learner.signs.any() and self._free.any():
            raise ValueError(
                "A graph cannot keep slope_signs in a leaf whose rows do not determine its slopes. "
                "Fit with shrinkage, as is the default, or export without learning."
            )

    def variables(self) -> dict[str, list[Floats]]:
        """As `GateRules.variables`."""
        learner = self._learner
        size = self._size
        leaves = len(self._learner.equations)
        variables = {"equation": [learner.equations], "root": [self._roots().reshape(leaves, -1)]}
        if learner.signs.any():
            variables["solution"] = [learner.solutions]
        if self._free.any():
            variables["free"] = [self._free.reshape(leaves, -1)]
        if self._refreshes:
            variables["refreshed_slope"] = [np.eye(size)[1 + (learner.updates + 1) % (size - 1)]]
            scales = np.where(self._spread > 0, self._spread, 1.0)
            variables["refresh"] = [np.append(0.0, self._weight * scales)]
        return variables

    def rescale(self, spread: Expression) -> Variables:
        """Follow a change in the inputs' spreads."""
        if not self._refreshes:
            return {}
        return {"refresh": join(ZERO, where(spread > 0, spread, 1) * self._weight)}

    def forecast(self, own: Variables, terms: Expression) -> Forecast:
        return Forecast(inner(terms, own["equation"]), NOTHING)

    def learn(self, own: Variables, example: Example) -> Variables:
        terms = example.terms
        size = self._size
        forgetting = self._learner.forgetting
        changes = {}
        root = reshape(own["root"], size, size)
        covariance = Covariance(
            root * (1 / math.sqrt(forgetting)) if forgetting < 1 else root,
            reshape(own["free"], size, size) if "free" in own else None,
        )
        if self._refreshes:  # observe one slope at its own value, to bound its variance
            covariance = self._observe(covariance, own["refreshed_slope"] * own["refresh"])[0]
            changes["refreshed_slope"] = pick(
                own["refreshed_slope"], 0, size - 1, *range(1, size - 1)
            )
        covariance, gain = self._observe(covariance, terms)
        if "solution" in own:  # it learns with no regard to signs, and is then moved to keep them
            solution = add_outer(own["solution"], Y - inner(terms, own["solution"]), gain)
            changes["solution"] = solution
            sums = signed_sums(self._learner.signs)
            whitened = product(sums, covariance.root)
            gram, moves = inner(whitened, whitened), inner(whitened, covariance.root)
            changes["equation"] = obey(sums, solution, gram, moves)
        else:
            changes["equation"] = add_outer(own["equation"], Y - example.now.value, gain)
        changes["root"] = reshape(covariance.root, 1, -1)
        if covariance.free is not None:
            changes["free"] = reshape(covariance.free, 1, -1)
        return changes

    def _observe(self, covariance: Covariance, terms: Expression) -> tuple[Covariance, Expression]:
        """The covariance after a row, and the gain for that row's error."""
        root, free = covariance
        whitened = product(terms, root)
        variance = inner(whitened, whitened, ONE)
        direction = inner(whitened, root)
        step = direction / (variance + sqrt(variance))
        gain = direction / variance
        if free is None:
            return Covariance(add_outer(root, step, whitened, -1.0), None), gain
        # A row that varies in a new direction is fitted exactly, by the least change in slopes.
        novelty = product(terms, free)
        square = inner(novelty, novelty)
        is_new = sqrt(square) > self._rounding(terms)
        exact = where(is_new, inner(novelty, free) / square, 0)
        along = where(is_new, whitened - novelty / sqrt(square), whitened)
        root = add_outer(root, where(is_new, exact, step), along, -1.0)
        return Covariance(root, add_outer(free, exact, novelty, -1.0)), where(is_new, exact, gain)

    def _rounding(self, terms: Expression) -> Expression:
        """The most that a row can seem to vary in a free direction by rounding alone."""
        learner = self._learner
        shares = np.abs(self._free).max(axis=2)
        of_columns = _COLLINEAR * np.abs(learner.factors[:, :, :-1]).max(axis=1)
        of_columns[:, 1:] = np.maximum(of_columns[:, 1:], _ROUNDING * np.abs(learner.centre))
        fixed = of_leaf((shares * of_columns).sum(axis=1, keepdims=True), "rounding")
        return inner(abs(terms) * constant(_COLLINEAR), of_leaf(shares, "free_shares"), fixed)

    def _roots(self) -> Floats:
        """Each leaf's inverse factor, with no part along a free direction, shape (L, p, p)."""
        factors = self._learner.factors[:, :, :-1]
        free = self._learner.free
        empty = np.diagonal(factors, axis1=1, axis2=2) == 0
        roots = np.linalg.inv(factors + empty[:, :, None] * np.eye(self._size)) * ~empty[:, None, :]
        # The level is no part of the norm, as in `core.factors`.
        return np.asarray(roots - free.transpose(0, 2, 1) @ (free[:, :, 1:] @ roots[:, 1:]))
