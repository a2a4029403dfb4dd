"""A least-squares line in each of several groups of rows, with regressors that come and go.

This is Goodnight's sweep operator, on a stack of scatter matrices.
"""

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.core.arrays import Flags, Floats, Ints

# Of a regressor's variance, added to it: a column that others repeat then has nothing left to give.
_RIDGE = 1e-10
_EXACT = 1e-6  # of the target's variance: no error is taken to be less, so the ridge never shows


class Regressions:
    """Lines in G groups, over d regressors. The target is the last column of each matrix."""

    def __init__(self, moments: Moments, nodes: Ints) -> None:
        """The groups are some of a tree's `nodes`. Each column's unit is its spread at the root."""
        scatter, weight = moments.scatter[nodes], moments.positive_weight[nodes]
        variance = moments.spreads**2
        scale = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
        self._swept = scatter * scale[:, None] * scale
        added = np.append(np.full(len(variance) - 1, _RIDGE), _EXACT)
        np.einsum("gii->gi", self._swept)[:] += np.outer(weight, added)
        self._least_errors = _EXACT * weight
        self.is_in: Flags = np.zeros(len(variance) - 1, dtype=bool)

    @property
    def errors(self) -> Floats:
        """Each group's squared error, shape (G,)."""
        return np.maximum(self._swept[:, -1, -1], self._least_errors)

    def error_with_each(self) -> Floats:
        """The squared error of all groups with each regressor in, beside those that are. (d,)."""
        errors = self.errors.sum() - self.savings().sum(axis=0) * ~self.is_in
        return np.asarray(np.maximum(errors, self._least_errors.sum()))

    def toggle(self, *regressors: int) -> None:
        """Put each regressor into every line, or take it out."""
        swept = self._swept
        for regressor in regressors:
            column = swept[:, regressor].copy()
            slopes = column / column[:, regressor, None]
            swept -= column[:, :, None] * slopes[:, None]
            slopes *= -1 if self.is_in[regressor] else 1
            swept[:, regressor] = swept[:, :, regressor] = slopes
            swept[:, regressor, regressor] = -1 / column[:, regressor]
            self.is_in[regressor] ^= True

    def savings(self) -> Floats:
        """The error that each regressor saves in each group, or would save, shape (G, d)."""
        return np.asarray(self._products**2 / np.abs(self._pivots))

    def shared_savings(self) -> Floats:
        """The same for all groups together if they share one slope for it, shape (d,)."""
        products, pivots = self._products, np.abs(self._pivots)
        # For a regressor that is in, the sweep holds its slope and the inverse of its scatter.
        products = np.where(self.is_in, products / pivots, products)
        scatter = np.where(self.is_in, 1 / pivots, pivots)
        return np.asarray(products.sum(axis=0) ** 2 / scatter.sum(axis=0))

    def swap_savings(self, regressor: int) -> Floats:
        """The error that each regressor outside would save in the place of this one, shape (d,)."""
        column, pivot = self._swept[:, regressor, :-1], self._pivots[:, [regressor]]
        products = self._products - column * self._products[:, [regressor]] / pivot
        pivots = np.where(self.is_in, np.inf, self._pivots - column**2 / pivot)
        return np.asarray((products**2 / pivots).sum(axis=0) - self.savings()[:, regressor].sum())

    @property
    def _products(self) -> Floats:
        return self._swept[:, -1, :-1]

    @property
    def _pivots(self) -> Floats:
        return np.einsum("gii->gi", self._swept)[:, :-1]  # type: ignore[no-any-return]
