"""Least squares on a broken line in each of some features.

The rows are in G groups, which share the bends and have their own slopes, as leaves do. Each group
is padded to m rows with rows of no weight, so a set of k columns has shape (G, k, m).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints

_FEWEST_ROWS, _LEAST_SHARE = 2, 0.01  # that a segment has to itself
_ROUNDING = 1e-18  # of the target's variance: smaller errors are all alike
_JITTER = 1e-12  # for each row, on columns that span one, so that collinear ones can be solved


class Observations(NamedTuple):
    """n labelled rows."""

    features: dict[int, Floats]  # those that may bend, by number; NaN where missing
    readings: dict[int, Floats]  # of each one's column, which have fewer digits than its lags
    signs: dict[int, int]  # that each one's slopes must have, or zero
    others: Floats  # (columns, n), each spanning one: whatever else explains the target
    y: Floats  # standardised
    weight: Floats
    groups: Ints  # numbered from zero
    in_order: bool  # whether the rows run in time, so that neighbours' errors may be alike
    narrowest: float = 0.0  # the share of its feature's range that a segment must cover


class Curve(NamedTuple):
    """A broken line in one feature."""

    bends: tuple[float, ...] = ()
    flat: frozenset[int] = frozenset()  # the segments that have no slope, counted from zero

    @property
    def edges(self) -> Floats:
        return np.array([-math.inf, *self.bends, math.inf])

    @property
    def sloped(self) -> list[int]:
        return [k for k in range(len(self.bends) + 1) if k not in self.flat]


Curves = dict[int, Curve]  # by feature


class Solution(NamedTuple):
    curves: Curves
    slopes: dict[int, Floats]  # (G, segments) for each curve, over its feature's whole range
    design: Floats  # the sloped segments, less what the other columns explain of them
    residuals: Floats  # (G, 1, m), times the root of the weight
    error: float  # their mean square


class Regression:
    """Fits curves beside the other columns, and beside a line in each `straight` feature."""

    def __init__(self, rows: Observations, straight: Sequence[int]) -> None:
        self.n, self._narrowest = len(rows.y), rows.narrowest
        sizes = np.bincount(rows.groups)
        self._is_real = np.arange(sizes.max()) < sizes[:, None, None]
        self._members = np.zeros(self._is_real.shape, dtype=np.int64)
        self._members[self._is_real] = np.argsort(rows.groups, kind="stable")
        self._root = np.sqrt(rows.weight / rows.weight.mean())[self._members] * self._is_real
        self._features = {j: values[self._members] for j, values in rows.features.items()}
        self.ascending = {j: np.sort(each[~np.isnan(each)]) for j, each in rows.features.items()}

        others = rows.others[:, self._members[:, 0]].swapaxes(0, 1) * self._root
        lines = [self._segments(j, Curve()) for j in straight]
        base = np.concatenate([self._root, others, *lines], axis=1)
        sizes, directions = np.linalg.eigh(_products(base, base))
        is_kept = sizes > _JITTER * sizes[:, -1:]
        lengths = np.sqrt(np.where(is_kept, sizes, np.inf))
        self._basis = (directions / lengths[:, None]).swapaxes(1, 2) @ base
        self.n_others = int(is_kept.sum())
        self._y = self._unexplained(rows.y[self._members] * self._root)

    def solve(self, curves: Curves) -> Solution:
        parts = (self._segments(j, curve)[:, curve.sloped] for j, curve in curves.items())
        design = self._unexplained(np.concatenate([self._y[:, :0], *parts], axis=1))
        coefficients, residuals = regress(self._y, design)
        slopes, at = {}, 0
        for j, curve in curves.items():
            slopes[j] = np.zeros((len(design), len(curve.bends) + 1))
            slopes[j][:, curve.sloped] = coefficients[:, 0, at : at + len(curve.sloped)]
            at += len(curve.sloped)
        error = float(np.vdot(residuals, residuals)) / self.n + _ROUNDING
        return Solution(curves, slopes, design, residuals, error)

    def in_row_order(self, residuals: Floats) -> Floats:
        return residuals[self._is_real][np.argsort(self._members[self._is_real])]

    def hinges(self, places: dict[int, Floats]) -> Floats:
        """What a bend at each of these places would add to the other columns."""
        parts = (self._clipped(j, at, at + np.inf) for j, at in places.items())
        return self._unexplained(np.concatenate([self._y[:, :0], *parts], axis=1))

    def savings(self, hinges: Floats, solution: Solution) -> Floats:
        """The squared error that each hinge would save if it were added alone."""
        sizes = np.square(regress(hinges, solution.design)[1]).sum(axis=2) + _JITTER * self.n
        return np.asarray((_products(hinges, solution.residuals)[:, :, 0] ** 2 / sizes).sum(axis=0))

    def moves(self, solution: Solution) -> Floats:
        """The Gauss-Newton step for each bend. To move one is, at first, to add a step there."""
        steps = [self._y[:, :0]]
        for j, curve in solution.curves.items():
            is_above = self._features[j] > np.array(curve.bends)[:, None]
            steps.append(self._weighted(is_above, j) * -np.diff(solution.slopes[j])[:, :, None])
        own = regress(self._unexplained(np.concatenate(steps, axis=1)), solution.design)[1]
        shares = regress(solution.residuals.reshape(1, 1, -1), np.hstack(list(own))[None])[0]
        widths = [self.width(j) for j, curve in solution.curves.items() for _ in curve.bends]
        return np.asarray(shares.ravel() * widths)

    def has_room(self, j: int, low: Floats, high: Floats) -> Flags:
        """Whether each pair of values is far enough apart, with enough rows strictly between."""
        values = self.ascending[j]
        counts = np.searchsorted(values, high) - np.searchsorted(values, low, side="right")
        widths = np.minimum(high, values[-1]) - np.maximum(low, values[0])
        is_wide = widths >= self._narrowest * self.width(j)
        return np.asarray(is_wide & (counts >= max(_FEWEST_ROWS, _LEAST_SHARE * len(values))))

    def width(self, j: int) -> float:
        return float(self.ascending[j][-1] - self.ascending[j][0])

    def _segments(self, j: int, curve: Curve) -> Floats:
        edges = curve.edges
        return self._clipped(j, edges[:-1], edges[1:])

    def _clipped(self, j: int, low: Floats, high: Floats) -> Floats:
        held = np.minimum(np.maximum(self._features[j], low[:, None]), high[:, None])
        return self._weighted((held - self.ascending[j][0]) / self.width(j), j)

    def _weighted(self, columns: Floats | Flags, j: int) -> Floats:
        """Columns made from feature j. As in a leaf, a missing value counts as the mean."""
        if len(self.ascending[j]) < self.n:
            is_known = self._is_real & ~np.isnan(self._features[j])
            totals = np.where(is_known, columns, 0).sum(axis=2, keepdims=True)
            means = totals / np.maximum(is_known.sum(axis=2, keepdims=True), 1)
            columns = np.where(is_known, columns, means)
        return np.asarray(columns * self._root)

    def _unexplained(self, columns: Floats) -> Floats:
        return np.asarray(columns - _products(columns, self._basis) @ self._basis)


def regress(targets: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """In each group, each target's coefficients on the columns, and what they leave of it."""
    jitter = _JITTER * columns.shape[2] * np.eye(columns.shape[1])
    solved = np.linalg.solve(_products(columns, columns) + jitter, _products(columns, targets))
    coefficients = np.asarray(solved.swapaxes(1, 2), dtype=np.float64)
    return coefficients, targets - coefficients @ columns


def _products(first: Floats, second: Floats) -> Floats:
    return first @ second.swapaxes(1, 2)
