"""Each node's equation: its parent's, moved part of the way toward its own least-squares fit."""

from dataclasses import dataclass

import numpy as np

from emlr_kit.batch.moments import Moments
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.compiler import kernel, lean_kernel
from emlr_kit.core.tree import Tree

_RIDGE = 5.0  # in rows, for a node whose fit explains nothing; it falls to zero with the noise
_JITTER = 1e-10
_NOISE_ROWS = 10.0  # how many rows' worth of trust a node's noise level puts in its parent's


@dataclass(frozen=True, eq=False)
class Equations:
    """For each node: the prediction at its mean, and how it changes from there."""

    level: Floats  # (nodes,)
    slopes: Floats  # (nodes, d)
    squared_error: Floats  # (nodes,): on the node's own rows
    variance: Floats  # (nodes,): of the residuals, steadied by the parent's
    trust: Floats  # (nodes,): the part of the way that the node moved


class Shrinker:
    """Factors every node's ridge problem once, so that each strength costs only O(d²) a node."""

    def __init__(self, tree: Tree, moments: Moments, active: Flags) -> None:
        """Only the `active` regressors get slopes."""
        self._parent, self._weight, self._active = tree.parent, moments.weight, active
        self.mean = moments.known_means(tree)
        columns = np.flatnonzero(np.append(active, True))
        self._mean = np.ascontiguousarray(self.mean[:, columns])
        self._scatter = moments.scatter
        if not active.all():
            self._scatter = np.ascontiguousarray(moments.scatter[:, columns[:, None], columns])
        d, weight = len(columns) - 1, np.maximum(moments.weight, 1e-9)[:, None]
        variance = np.einsum("nii->ni", self._scatter) / weight
        total = variance[:, d].copy()
        _steady(tree.parent, variance)

        # The last pivot of [regressors, target] is the error that plain least squares leaves.
        jitter = _JITTER * weight * variance
        left = _factor(self._scatter, jitter)[:, d, d] ** 2 - jitter[:, d]
        spare_rows = np.maximum(moments.weight - d - 1, 0)
        # Few spare rows say little about the noise, unless they fit almost exactly.
        inexact = np.clip(1e4 * left / np.where(total > 0, total * weight[:, 0], np.inf), 0, 1)
        doubt = 2 * (inexact / np.e) ** (spare_rows / 4)
        self._noise = (np.maximum(left, 0) + doubt * total) / (spare_rows + doubt)
        unexplained = np.minimum(self._noise / np.where(total > 0, total, np.inf), 1)
        penalty = _RIDGE * unexplained[:, None] * variance + jitter
        self.lower = _factor(self._scatter[:, :d, :d], penalty[:, :d])

    def equations(self, strength: float) -> Equations:
        nodes = len(self._parent)
        level, squared_error, variance, trust = np.empty((4, nodes))
        slopes = np.zeros((nodes, self.lower.shape[1]))
        _shrink(
            *(self._parent, self._weight, self._mean, self._scatter, self.lower, self._noise),
            *(strength, level, slopes, squared_error, variance, trust),
        )
        all_slopes = np.zeros((nodes, len(self._active)))
        all_slopes[:, self._active] = slopes
        return Equations(level, all_slopes, squared_error, variance, trust)


def _factor(scatter: Floats, penalty: Floats) -> Floats:
    matrices = scatter.copy()
    np.einsum("nii->ni", matrices)[:] += penalty
    return np.linalg.cholesky(matrices)  # type: ignore[return-value]


@lean_kernel
def _steady(parent: Ints, variance: Floats) -> None:
    """Mix in a little of the parent's variance, so that a nearly constant column gets less slope.

    Only up to a point, or one wild value in the parent would flatten every node below it.
    """
    for node in range(len(parent)):
        for j in range(variance.shape[1]):
            own, above = variance[node, j], variance[parent[node], j] if node else 0.0
            variance[node, j] = own + min(0.05 * above, 100 * own) if own > 0 else above or 1.0


@kernel
def _shrink(
    parent: Ints,
    weight: Floats,
    mean: Floats,
    scatter: Floats,
    lower: Floats,
    noise: Floats,
    strength: float,
    level: Floats,
    slopes: Floats,
    squared_error: Floats,
    variance: Floats,
    trust: Floats,
) -> None:
    d = slopes.shape[1]
    step = np.empty(d)
    for node in range(len(parent)):
        above, n, products = max(parent[node], 0), weight[node], scatter[node]
        inherited = level[above] if node else mean[0, d]
        before = products[d, d]
        for j in range(d):
            inherited += slopes[above, j] * (mean[node, j] - mean[above, j])
            pull = products[j, d]
            for k in range(d):
                pull -= products[j, k] * slopes[above, k]
            before -= slopes[above, j] * (products[j, d] + pull)
            for k in range(j):
                pull -= lower[node, j, k] * step[k]
            step[j] = pull / lower[node, j, j]
        for j in range(d - 1, -1, -1):
            step[j] /= lower[node, j, j]
            for k in range(j):
                step[k] -= lower[node, j, k] * step[j]
        before += n * (mean[node, d] - inherited) ** 2

        # The more of its parent's error a node can explain, the less it is held back. The hold
        # grows with the root of the rows, since the split was chosen for looking good on them.
        luck = min(n * noise[node] / before, 1.0) if before > 0 else 1.0
        held = strength * luck**0.7 * np.sqrt(n / 50) if node else 0.0
        trust[node] = n / (n + held) if n else 0.0
        level[node] = inherited + trust[node] * (mean[node, d] - inherited)
        for j in range(d):
            slopes[node, j] = slopes[above, j] + trust[node] * step[j]

        after = products[d, d] + n * (mean[node, d] - level[node]) ** 2
        for j in range(d):
            pull = -2 * products[j, d]
            for k in range(d):
                pull += products[j, k] * slopes[node, k]
            after += slopes[node, j] * pull
        squared_error[node] = max(after, 0.0)
        prior = variance[above] if node else max(noise[0], 1e-24 * products[d, d] / n)
        variance[node] = (squared_error[node] + _NOISE_ROWS * prior) / (n + _NOISE_ROWS)
