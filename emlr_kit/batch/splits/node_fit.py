"""A node's rows as a standardised design, with the residuals of a quick fit to them."""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline, kernel
from emlr_kit.core.factors import solve_cholesky

_PENALTY = 10.0  # in rows, toward the parent's slopes: a small node must keep some residual
_LEAST_SCATTER = 1e-250  # below this, squares underflow and lose their digits: it is a constant


class NodeFit(NamedTuple):
    design: Floats  # (n, d + 2): rows of [1, regressors, residual], standardised
    mean: Floats  # (d + 1,): of the regressors, then of the target
    scale: Floats  # (d + 1,): their reciprocal spreads, or zero for a constant
    slopes: Floats  # (d,): standardised
    noise: float  # the residuals' variance


@inline
def standardised(value: float, mean: float, scale: float) -> float:
    return (value - mean) * scale if value == value else 0.0


@kernel
def fit_node(rows: Floats, y: Floats, weight: Floats, members: Ints, slopes: Floats) -> NodeFit:
    """Move `slopes`, shape (d,), from the parent's toward this node's own.

    `weight` is that of each member.
    """
    n, d = len(members), len(slopes)
    design = np.empty((n, d + 2))
    for i in range(n):
        design[i, 0], design[i, d + 1] = 1.0, y[members[i]]
        for j in range(d):
            design[i, j + 1] = rows[members[i], j]
    mean, scale, fitted = np.zeros(d + 1), np.zeros(d + 1), np.zeros(d)
    _standardise(design, weight, mean, scale)
    if scale[d] == 0:
        return NodeFit(design, mean, scale, fitted, 0.0)

    weighted = np.empty((n, d + 2))
    for i in range(n):
        for j in range(d + 2):
            weighted[i, j] = weight[i] * design[i, j]
    gram = np.dot(weighted.T, design)
    for j in range(d):
        gram[j + 1, j + 1] += _PENALTY
        inherited = slopes[j] * scale[d] / scale[j] if scale[j] else 0.0
        fitted[j] = gram[j + 1, d + 1] + _PENALTY * inherited
    if d:
        solve_cholesky(np.linalg.cholesky(gram[1:-1, 1:-1].copy()), fitted)
    for j in range(d):
        slopes[j] = fitted[j] * scale[j] / scale[d] if scale[j] else slopes[j]

    squares = 0.0
    for i in range(n):
        residual = design[i, d + 1]
        for j in range(d):
            residual -= fitted[j] * design[i, j + 1]
        design[i, d + 1] = residual
        squares += weight[i] * residual**2
    return NodeFit(design, mean, scale, fitted, squares / gram[0, 0])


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
        mean[j] = origin[j] + shift
        scale[j] = math.sqrt(total / scatter) if scatter > _LEAST_SCATTER else 0.0
    for i in range(n):
        for j in range(count):
            design[i, j + 1] = standardised(design[i, j + 1], mean[j], scale[j])
