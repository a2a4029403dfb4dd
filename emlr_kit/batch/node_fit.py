"""A node's rows as a standardised design, with the residuals of a quick fit to them."""

import math

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline, kernel, lean_kernel

_PENALTY = 10.0  # in rows, toward the parent's slopes: a small node must keep some residual


@inline
def standardised(value: float, mean: float, scale: float) -> float:
    return (value - mean) * scale if value == value else 0.0


@kernel
def fit_node(
    rows: Floats, y: Floats, weight: Floats, members: Ints, slopes: Floats
) -> tuple[Floats, Floats, float]:
    """Move `slopes`, shape (d,), from the parent's toward this node's own.

    `weight` is that of each member. Returns the design, with rows [1, regressors, residual]; the
    means, reciprocal spreads and standardised slopes that made it, shape (3, d + 1) with the
    target last; and the residuals' variance.
    """
    n, d = len(members), len(slopes)
    design, scaling = np.empty((n, d + 2)), np.zeros((3, d + 1))
    for i in range(n):
        design[i, 0], design[i, d + 1] = 1.0, y[members[i]]
        for j in range(d):
            design[i, j + 1] = rows[members[i], j]
    mean, scale, fitted = scaling[0], scaling[1], scaling[2]
    _standardise(design, weight, mean, scale)
    if scale[d] == 0:
        return design, scaling, 0.0

    weighted = np.empty((n, d + 2))
    for i in range(n):
        for j in range(d + 2):
            weighted[i, j] = weight[i] * design[i, j]
    gram = np.dot(weighted.T, design)
    for j in range(d):
        gram[j + 1, j + 1] += _PENALTY
        inherited = slopes[j] * scale[d] / scale[j] if scale[j] else 0.0
        fitted[j] = gram[j + 1, d + 1] + _PENALTY * inherited
    _solve(gram, fitted[:d])
    for j in range(d):
        slopes[j] = fitted[j] * scale[j] / scale[d] if scale[j] else slopes[j]

    squares = 0.0
    for i in range(n):
        residual = design[i, d + 1]
        for j in range(d):
            residual -= fitted[j] * design[i, j + 1]
        design[i, d + 1] = residual
        squares += weight[i] * residual**2
    return design, scaling, squares / gram[0, 0]


@kernel
def _standardise(design: Floats, weight: Floats, mean: Floats, scale: Floats) -> None:
    """Centre and scale all columns but the first. Missing and constant values become zero."""
    n, count = len(design), len(mean)
    origin, seen, total = np.zeros(count), np.zeros(count), 0.0
    for j in range(count):  # measuring from one of its values keeps a constant column exact
        for i in range(n):
            if design[i, j + 1] == design[i, j + 1]:
                origin[j] = design[i, j + 1]
                break
    for i in range(n):
        total += weight[i]
        for j in range(count):
            shifted = design[i, j + 1] - origin[j]
            present = shifted == shifted
            shifted = shifted if present else 0.0
            seen[j] += weight[i] if present else 0.0
            mean[j] += weight[i] * shifted
            scale[j] += weight[i] * shifted * shifted
    for j in range(count):
        shift = mean[j] / seen[j] if seen[j] else 0.0
        scatter = scale[j] - shift * mean[j]
        mean[j], scale[j] = origin[j] + shift, math.sqrt(total / scatter) if scatter > 0 else 0.0
    for i in range(n):
        for j in range(count):
            design[i, j + 1] = standardised(design[i, j + 1], mean[j], scale[j])


@lean_kernel
def _solve(gram: Floats, vector: Floats) -> None:
    """Solve gram[1:-1, 1:-1] @ x = vector in place, by Cholesky's method."""
    d = len(vector)
    for i in range(1, d + 1):
        for j in range(1, i + 1):
            total = gram[i, j]
            for k in range(j - 1):
                total -= gram[i, k + 1] * gram[j, k + 1]
            gram[i, j] = total * gram[j, j] if j < i else 1 / math.sqrt(total)
        total = vector[i - 1]
        for k in range(i - 1):
            total -= gram[i, k + 1] * vector[k]
        vector[i - 1] = total * gram[i, i]
    for i in range(d, 0, -1):
        vector[i - 1] *= gram[i, i]
        for k in range(i - 1):
            vector[k] -= gram[i, k + 1] * vector[i - 1]
