"""Each node's equation: its parent's, moved part of the way toward its own least-squares fit.

A node of weight n moves the share n / (n + h) of the way, where

    h = strength * u ** _UNEXPLAINED_POWER * sqrt(n / _TYPICAL_ROWS)

and u is the part of its parent's error, on its rows, that its own fit cannot explain. h grows with
the root of the rows since the split was chosen for looking good on them.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.rows.sample import Prior
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline, kernel, lean_kernel
from emlr_kit.core.factors import solve_cholesky
from emlr_kit.core.tree import Tree

_UNEXPLAINED_POWER = 0.7  # between a constant hold (0) and one in step with the noise (1)
_TYPICAL_ROWS = 50.0  # the node for which `strength` is the hold in rows
_RIDGE = 5.0  # in rows, for a node whose fit explains nothing; it falls to zero with the noise
# The root's ridge clearly spoils its fit if it adds this share to the squared error, beyond so many
# times what its slopes could save by chance.
_CLEARLY_SPOILT, _CHANCE_MARGIN = 0.1, 3.0
_JITTER = 1e-10  # of a column's scatter: far above its rounding, so that collinear columns factor
_LEAST_VARIANCE = 1e-250  # below this, products underflow and lose their digits: it is a constant
# A node's noise is estimated as if it had this many more rows, that its fit does not explain ...
_PRIOR_ROWS = 2.0
_PRIOR_DECAY_ROWS = 4.0  # ... which fall by a factor of e with each so many spare rows,
_NEARLY_EXACT = 1e-4  # ... and faster if its fit leaves less than this share of the variance.
_PARENT_ROWS = 10.0  # the weight of its parent's residual variance in a node's
# A column's ridge goes by its variance in the node plus this share of the parent's, so that a
# nearly constant column gets less slope.
_PARENT_SHARE = 0.05
_MOST_INHERITED = 100.0  # times its own, or a wild value above would flatten every node below
ROUNDING_VARIANCE = 1e-24  # of the target's variance: no residual variance is taken to be lower


class NodeEquations(NamedTuple):
    """For each node: the prediction at its mean, and how it changes from there."""

    level: Floats  # (nodes,)
    slopes: Floats  # (nodes, d)
    squared_error: Floats  # (nodes,): on the node's own rows
    variance: Floats  # (nodes,): of the residuals, steadied by the parent's
    moved: Floats  # (nodes,): the share of the way that the node moved


class Ridges(NamedTuple):
    """Every node's ridge regression, factored."""

    parent: Ints
    weight: Floats
    mean: Floats
    scatter: Floats
    lower: Floats  # (nodes, d, d): the Cholesky factor of the regressors' scatter plus the ridge
    noise: Floats  # (nodes,): the variance that the node's own fit leaves


class Shrinker:
    """Factors every node's ridge problem once, so that each strength costs only O(d²) a node."""

    def __init__(self, tree: Tree, moments: Moments, active: Ints, prior: Prior) -> None:
        """Only the regressors at the positions `active` get slopes."""
        self._active, self.mean = active, moments.known_means(tree)
        columns, scatter = np.append(active, -1), moments.scatter
        if not np.array_equal(active, np.arange(scatter.shape[1] - 1)):
            scatter = np.ascontiguousarray(scatter[:, columns[:, None], columns])
        d, weight = len(columns) - 1, moments.positive_weight[:, None]
        variance = np.einsum("nii->ni", scatter) / weight
        total = variance[:, d].copy()
        _steady(tree.parent, variance)
        # Or a lag that has all but died away in a node would get a gain of billions there.
        variance[:, :d] = np.maximum(variance[:, :d], prior.least_variance[active])

        # The last pivot of [regressors, target] is the error that plain least squares leaves.
        jitter = _JITTER * weight * variance
        left = np.maximum(_factor(scatter, jitter)[:, d, d] ** 2 - jitter[:, d], 0)
        noise = _noise(left, total, weight[:, 0], d)
        unexplained = np.minimum(noise, total) / np.where(total > 0, total, np.inf)
        penalty = _RIDGE * unexplained[:, None] * variance
        penalty[0] *= _root_ridge_share(
            scatter[0], penalty[0, :d], jitter[0, :d], noise[0], left[0]
        )
        penalty += jitter
        penalty[0] += prior.root_ridge * variance[0]
        self.lower = _factor(scatter[:, :d, :d], penalty[:, :d])
        mean = np.ascontiguousarray(self.mean[:, columns])
        self._ridges = Ridges(tree.parent, moments.weight, mean, scatter, self.lower, noise)

    def equations(self, strength: float, count: int | None = None) -> NodeEquations:
        """Given a `count`, only so many of the active regressors get slopes: the first."""
        ridges = self._ridges
        if count is not None:
            columns = np.append(np.arange(count), -1)
            ridges = ridges._replace(
                mean=ridges.mean.take(columns, 1),
                scatter=ridges.scatter.take(columns, 1).take(columns, 2),
                lower=ridges.lower[:, :count, :count].copy(),
            )
        found = _shrink(ridges, strength)
        slopes = np.zeros((len(found.level), self.mean.shape[1] - 1))
        slopes[:, self._active[:count]] = found.slopes
        return found._replace(slopes=slopes)


def _noise(left: Floats, total: Floats, weight: Floats, d: int) -> Floats:
    """Few spare rows say little about the noise, unless they fit almost exactly."""
    spare_rows = np.maximum(weight - d - 1, 0)
    exact = _NEARLY_EXACT * total * weight
    inexact = np.minimum(left, exact) / np.where(exact > 0, exact, np.inf)
    prior_rows = _PRIOR_ROWS * (inexact / math.e) ** (spare_rows / _PRIOR_DECAY_ROWS)
    return np.asarray((left + prior_rows * total) / (spare_rows + prior_rows))


def _root_ridge_share(
    scatter: Floats, ridge: Floats, jitter: Floats, noise: float, left: float
) -> float:
    """The share of its ridge that the root keeps.

    The ridge expects no term to vary much more than the target. That is false of a difference, such
    as an outlet's temperature less the inlet's. If the ridge clearly spoils the fit, it is cut to
    the size that Hoerl, Kennard and Baldwin give from the plain slopes.
    """
    products, moments = scatter[:-1, :-1], scatter[:-1, -1]
    plain = np.linalg.solve(products + np.diag(jitter), moments)
    bias = plain - np.linalg.solve(products + np.diag(jitter + ridge), moments)
    by_chance = len(ridge) * noise
    if bias @ products @ bias <= _CLEARLY_SPOILT * left + _CHANCE_MARGIN * by_chance:
        return 1.0
    return min(float(by_chance / (ridge @ plain**2)), 1.0)


def _factor(scatter: Floats, penalty: Floats) -> Floats:
    matrices = scatter.copy()
    np.einsum("nii->ni", matrices)[:] += penalty
    return np.linalg.cholesky(matrices)  # type: ignore[return-value]


@lean_kernel
def _steady(parent: Ints, variance: Floats) -> None:
    for node in range(len(parent)):
        for j in range(variance.shape[1]):
            own, above = variance[node, j], variance[parent[node], j] if node else 0.0
            mixed = own + min(_PARENT_SHARE * above, _MOST_INHERITED * own)
            variance[node, j] = mixed if own > _LEAST_VARIANCE else above or 1.0


@kernel
def _shrink(ridges: Ridges, strength: float) -> NodeEquations:
    parent, weight, mean, scatter, lower, noise = ridges
    nodes, d = len(parent), lower.shape[1]
    slopes, step = np.zeros((nodes, d)), np.empty(d)
    level, squared_error = np.empty(nodes), np.empty(nodes)
    variance, moved = np.empty(nodes), np.empty(nodes)
    for node in range(nodes):
        above, n = max(parent[node], 0), weight[node]
        inherited = level[above] if node else mean[0, d]
        for j in range(d):
            inherited += slopes[above, j] * (mean[node, j] - mean[above, j])
        gap = mean[node, d] - inherited
        before = _scatter_left(scatter[node], slopes[above], step) + n * gap**2
        solve_cholesky(lower[node], step)

        unexplained = min(n * noise[node] / before, 1.0) if before > 0 else 1.0
        hold = strength * unexplained**_UNEXPLAINED_POWER * np.sqrt(n / _TYPICAL_ROWS)
        moved[node] = 1.0 if not node else n / (n + hold) if n else 0.0
        level[node] = inherited + moved[node] * gap
        for j in range(d):
            slopes[node, j] = slopes[above, j] + moved[node] * step[j]

        after = _scatter_left(scatter[node], slopes[node], step)
        squared_error[node] = max(after + n * (mean[node, d] - level[node]) ** 2, 0.0)
        prior = variance[above] if node else max(noise[0], ROUNDING_VARIANCE * scatter[0, d, d] / n)
        variance[node] = (squared_error[node] + _PARENT_ROWS * prior) / (n + _PARENT_ROWS)
    return NodeEquations(level, slopes, squared_error, variance, moved)


@inline
def _scatter_left(scatter: Floats, slopes: Floats, products: Floats) -> float:
    """The scatter of the residuals of these slopes. Writes their products with each regressor."""
    d = len(slopes)
    left = scatter[d, d]
    for j in range(d):
        product = scatter[j, d]
        for k in range(d):
            product -= scatter[j, k] * slopes[k]
        products[j] = product
        left -= slopes[j] * (scatter[j, d] + product)
    return left  # type: ignore[no-any-return]
