"""Equations whose slopes keep their signs.

If an equation e minimises a squared error with precision H, the best one that obeys the signs is
the nearest to e in the metric H. With the signed gains A e and the covariance C = 1/H, it is
e + C A' f, for forces f >= 0 that act only on gains that are held at zero. Principal pivoting on
the small matrix A C A' finds which those are.

The kernels take `signs` from `pack_signs`, and scratch space from `sign_workspace`. An equation
is [level, slopes], and may go on with further terms, which have no sign.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.columns import Columns, column_named, suggestion
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.terms.segments import segments_of

# Added to the precision's diagonal, as a share of it, so that a singular one has an inverse. It is
# small enough to leave the squared error as it is, and large enough to leave six digits.
_RIDGE = 1e-10
_GREEDY_PIVOTS = 3  # for each sign. After these, Murty's slower rule, which cannot cycle
_MOST_PIVOTS = 100  # for each sign; only rounding can use them up
_GRID_BITS = 48  # of a double's 53, so that up to 32 slopes on the grid add up exactly


def read_signs(given: Any, columns: Columns) -> Ints:
    """The `slope_signs` parameter as +1, -1 or 0 for each of `columns.inputs`."""
    signs = np.zeros(len(columns.inputs), dtype=np.int64)
    if given is None:
        return signs
    if not isinstance(given, Mapping):
        raise ValueError(
            'slope_signs must give +1 or -1 for columns, as in {"inlet_temp": +1, "ambient_temp": '
            f"-1}}, but is {given!r}."
        )
    for key, sign in given.items():
        name = numeric_column("slope_signs", key, columns)
        number = {"+": 1, "-": -1}.get(sign) if isinstance(sign, str) else sign
        if isinstance(number, bool) or not isinstance(number, Real) or number not in (-1, 0, 1):
            raise ValueError(f"slope_signs must be +1, -1 or 0 for {name!r}, but is {sign!r}.")
        signs[columns.inputs.index(name)] = float(number)
    return signs


def numeric_column(parameter: str, key: Any, columns: Columns) -> str:
    """The numeric input that a parameter gives by name or position."""
    names = columns.names
    if (name := column_named(key, names)) is None:
        hint = suggestion(str(key), names)
        raise ValueError(f"{parameter} names {key!r}, which is not a column of X{hint}.")
    if name not in columns.inputs:
        holds = columns.left_out.get(name, "categories")
        raise ValueError(f"{parameter} needs numeric columns, but {name!r} holds {holds}.")
    return name


def pack_signs(slope_signs: Ints, columns: Columns, movable: Flags) -> Ints:
    """For each of [level, slopes], ±k if it is part of the k-th signed gain, or else zero.

    A column's gain is the sum of its own slope and those of its terms, such as lags. But in a curve
    each slope has the sign by itself, or the sum could reverse where one term is held and another
    is not. `movable`, shape (d,), is False for the slopes that must stay zero.
    """
    sign_of = dict(zip(columns.inputs, slope_signs.tolist(), strict=True))
    curved = {*columns.continuous, *(each.column for each in segments_of(columns).values())}
    gains = [(name, 1) for name in columns.inputs]
    gains += [(term.gain_of or "", term.gain_factor) for term in columns.terms]
    numbers: dict[str, int] = {}
    packed = np.zeros(1 + len(gains), dtype=np.int64)
    for j, (column, factor) in enumerate(gains):
        if movable[j] and sign_of.get(column):
            gain = columns.numeric[j] if column in curved else column
            packed[1 + j] = factor * sign_of[column] * numbers.setdefault(gain, len(numbers) + 1)
    return packed


def sign_workspace(signs: Ints, n_terms: int) -> Floats:
    """Scratch space for equations of up to `n_terms` terms, the level included."""
    count = int(np.abs(signs).max())
    return np.zeros((2 * count + n_terms, max(count, n_terms) + 2) if count else (0, 0))


def constrain_leaves(
    level: Floats, slopes: Floats, information: Floats, signs: Ints, movable: Flags
) -> tuple[Floats, Floats]:
    """The levels and slopes of the best equations that obey the signs. Shapes are as in `Model`."""
    equations = np.column_stack([level, slopes])
    terms = np.flatnonzero(np.append(True, movable))
    work = sign_workspace(signs, len(terms))
    signs = signs[terms]
    for equation, factor in zip(equations, information, strict=True):
        moved = equation[terms]
        obey_by_factor(signs, np.ascontiguousarray(factor[:, terms]), moved, work)
        equation[terms] = moved
    return equations[:, 0].copy(), equations[:, 1:].copy()


@lean_kernel
def obey_by_covariance(signs: Ints, covariance: Floats, equation: Floats, work: Floats) -> bool:
    """Move `equation` to the nearest that obeys the signs, and return whether it had to move."""
    count = _count_if_violated(signs, equation, work)
    if count == 0:
        return False
    for k in range(count):
        for j in range(len(equation)):
            work[count + k, j] = 0.0
    for i in range(len(signs)):
        if signs[i] != 0:
            for j in range(len(equation)):
                work[count + abs(signs[i]) - 1, j] += np.sign(signs[i]) * covariance[i, j]
    _move(signs, count, equation, work)
    return True


@lean_kernel
def obey_by_factor(signs: Ints, factor: Floats, equation: Floats, work: Floats) -> bool:
    """The same, given any matrix R with R'R the precision. Further columns of R are ignored."""
    count = _count_if_violated(signs, equation, work)
    p = len(equation)
    if count == 0:
        return False
    lower = work[2 * count :]
    _factorise(factor, p, lower)
    for k in range(count):
        direction = work[count + k]
        for i in range(p):
            total = float(np.sign(signs[i])) if i < len(signs) and abs(signs[i]) == k + 1 else 0.0
            for j in range(i):
                total -= lower[i, j] * direction[j]
            direction[i] = total / lower[i, i]
        for i in range(p - 1, -1, -1):
            for j in range(i + 1, p):
                direction[i] -= lower[j, i] * direction[j]
            direction[i] /= lower[i, i]
    _move(signs, count, equation, work)
    return True


# With K signs, the first K rows of the workspace are a tableau, each row ending in a value and a
# flag. The value is the gain, or the force on it if the flag says that the gain is held. The next
# K rows are the directions C A' in which the forces move the equation.
_VALUE, _HELD = -2, -1


@inline
def _count_if_violated(signs: Ints, equation: Floats, work: Floats) -> int:
    """Write the signed gains. Return how many there are, or zero if none is negative."""
    count = 0
    for sign in signs:
        count = max(count, abs(sign))
    for k in range(count):
        work[k, _VALUE] = 0.0
    for j in range(len(signs)):
        if signs[j] != 0:
            work[abs(signs[j]) - 1, _VALUE] += np.sign(signs[j]) * equation[j]
    for k in range(count):
        if work[k, _VALUE] < 0:
            return count
    return 0


@lean_kernel
def _factorise(factor: Floats, p: int, lower: Floats) -> None:
    """Write the Cholesky factor of R'R, with the ridge."""
    least = np.inf
    for i in range(p):
        for j in range(i + 1):
            total = 0.0
            for row in range(len(factor)):
                total += factor[row, i] * factor[row, j]
            lower[i, j] = total
        least = min(least, lower[i, i]) if lower[i, i] > 0 else least
    for i in range(p):
        ridge = _RIDGE * (lower[i, i] if lower[i, i] > 0 else min(least, 1.0))
        for j in range(i + 1):
            total = lower[i, j]
            for m in range(j):
                total -= lower[i, m] * lower[j, m]
            lower[i, j] = total / lower[j, j] if j < i else math.sqrt(max(total, 0.0) + ridge)


@lean_kernel
def _move(signs: Ints, count: int, equation: Floats, work: Floats) -> None:
    for k in range(count):
        work[k, _HELD] = 0.0
        for m in range(count):
            work[k, m] = 0.0
        for j in range(len(signs)):
            if signs[j] != 0:
                work[k, abs(signs[j]) - 1] += np.sign(signs[j]) * work[count + k, j]
        work[k, k] *= 1 + _RIDGE**1.5  # so that a singular covariance leaves a pivot
    for step in range(_MOST_PIVOTS * count):
        chosen, most = -1, -1.0
        for k in range(count):
            if work[k, _VALUE] < 0 and work[k, k] > 0:
                size = work[k, _VALUE] ** 2 / work[k, k] if step < _GREEDY_PIVOTS * count else 0.0
                if size > most:
                    chosen, most = k, size
        if chosen < 0:
            break
        _pivot(work, count, chosen)
    for k in range(count):
        if work[k, _HELD]:
            for j in range(len(equation)):
                equation[j] += work[k, _VALUE] * work[count + k, j]
    for k in range(count):
        _clean(signs, k + 1, work[k, _HELD] != 0, equation)


@inline
def _pivot(tableau: Floats, count: int, k: int) -> None:
    """Hold the k-th gain at zero if it is free, or let it go if it is held."""
    inverse = 1 / tableau[k, k]
    tableau[k, _HELD] = 1 - tableau[k, _HELD]
    tableau[k, _VALUE] *= -inverse
    for j in range(count):
        tableau[k, j] *= -inverse
    tableau[k, k] = inverse
    for i in range(count):
        if i != k:
            share = tableau[i, k]
            tableau[i, k] = 0.0
            tableau[i, _VALUE] += share * tableau[k, _VALUE]
            for j in range(count):
                tableau[i, j] += share * tableau[k, j]


@inline
def _clean(signs: Ints, number: int, held: bool, equation: Floats) -> None:
    """Make a gain that is held, or that rounding left negative, sum to exactly zero."""
    gain = 0.0
    largest = -1
    for j in range(len(signs)):
        if abs(signs[j]) == number:
            gain += np.sign(signs[j]) * equation[j]
            largest = j if largest < 0 or abs(equation[j]) > abs(equation[largest]) else largest
    if largest < 0 or not (held or gain < 0):
        return
    exponent = math.frexp(equation[largest])[1] - _GRID_BITS
    others = 0.0
    for j in range(len(signs)):
        if abs(signs[j]) == number and j != largest:
            equation[j] = math.ldexp(np.rint(math.ldexp(equation[j], -exponent)), exponent)
            others += equation[j]
    equation[largest] = 0.0
    if others != 0:
        equation[largest] = -others
