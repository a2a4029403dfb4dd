"""Least squares through a triangular factor that takes in one row at a time.

For a design [1, x - centre] with target y, the factor R has shape (p, p + 1): R[:, :p] is upper
triangular with R'R the Gram matrix, and R[:, p] is the rotated target. A direction in which no
row has varied leaves a row of zeros. Rotations lose half as many digits as a Gram matrix would.
"""

import math
from typing import Any

from numpy.typing import NDArray

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline, lean_kernel

_COLLINEAR = 1e-11  # a remainder this small beside its column is rounding, not a new direction
_ROUNDING = 1e-14  # the same, beside the centre that was subtracted


@lean_kernel
def absorb(factor: Floats, row: Floats, centre: Floats) -> bool:
    """Rotate a weighted row [1, x - centre, y] into `factor`, in O(p²). Overwrites `row`.

    Returns whether the row varied in a new direction.
    """
    p = len(factor)
    root_weight = abs(row[0])
    for j in range(p):
        value = row[j]
        pivot = factor[j, j]
        if value == 0:
            continue
        if pivot == 0 and j > 0:
            noise = _ROUNDING * abs(centre[j - 1]) * root_weight
            for i in range(j):
                noise = max(noise, _COLLINEAR * abs(factor[i, j]))
            if abs(value) <= noise:
                continue
        length = math.sqrt(pivot * pivot + value * value)
        if length == 0:
            continue
        cos, sin = pivot / length, value / length
        for k in range(j, p + 1):
            above, below = factor[j, k], row[k]
            factor[j, k] = cos * above + sin * below
            row[k] = cos * below - sin * above
        if pivot == 0:
            return True
    return False


@inline
def back_substitute(upper: Floats, vector: Floats) -> None:
    """Solve upper @ x = vector in place. An unknown whose pivot is zero is taken as zero."""
    p = len(vector)
    for j in range(p - 1, -1, -1):
        total = vector[j]
        for k in range(j + 1, p):
            total -= upper[j, k] * vector[k]
        vector[j] = total / upper[j, j] if upper[j, j] != 0 else 0.0


@lean_kernel
def solve_cholesky(lower: NDArray[Any], vector: Floats) -> None:
    """Solve lower @ lower.T @ x = vector in place."""
    back_substitute(lower[::-1, ::-1], vector[::-1])  # reversed, a lower triangle is an upper one
    back_substitute(lower.T, vector)


@lean_kernel
def _solve_column(factor: Floats, column: int, solution: Floats) -> None:
    for j in range(len(factor)):
        solution[j] = factor[j, column]
    back_substitute(factor, solution[: len(factor)])


@lean_kernel
def _remove_components(vector: Floats, free: Floats, count: int) -> None:
    for i in range(count):
        if free[i, i] != 0:
            overlap = 0.0
            for k in range(1, len(vector)):  # the level is no part of the norm
                overlap += free[i, k] * vector[k]
            for k in range(len(vector)):
                vector[k] -= overlap * free[i, k]


@lean_kernel
def find_free_directions(factor: Floats, free: Floats) -> None:
    """Fill `free`, shape (p, p), with orthonormal changes to the slopes that change no fit.

    It costs O(p³), and needs repeating only when `absorb` reports a new direction.
    """
    p = len(factor)
    for j in range(p):
        direction = free[j]
        for k in range(p):
            direction[k] = 0.0
        if j == 0 or factor[j, j] != 0:
            continue
        _solve_column(factor, j, direction)
        direction[j] = -1.0
        for _ in range(2):  # once is not enough where columns differ greatly in scale
            _remove_components(direction, free, j)
        length = 0.0
        for k in range(1, p):
            length += direction[k] ** 2
        for k in range(p):
            direction[k] /= math.sqrt(length)


@lean_kernel
def solve(factor: Floats, free: Floats, solution: Floats) -> None:
    """Write the least-squares [level, slopes] whose slopes have the least norm, in O(p²)."""
    _solve_column(factor, len(factor), solution)
    _remove_components(solution, free, len(factor))
