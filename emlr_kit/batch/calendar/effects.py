"""The calendar's effects on the target, by ridge regression beside the inputs.

This is a time-of-week regression, as in energy baselines. An hour of the week has its hour's
effect, its day's, an effect for that hour on any day off, and a strongly shrunk one of its own. So
a few weeks are enough, and an hour that was never seen is like its neighbours. Each part of the
calendar is kept only if it clearly lowers the error on stretches of time that are held out.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.dates.calendar import HOLIDAY, KINDS_OF_DAY, MONTHS

_HOURS = 24
_SATURDAY, _SUNDAY = 5, 6
_CELLS = KINDS_OF_DAY * _HOURS
_STRETCHES = 5
# A part must save this share of the squared error, and so many standard errors of the saving.
_LEAST_SAVING, _CLEAR = 0.02, 1.5
# The ridges are also tried at this share, which suits a plant that keeps strictly to a timetable.
_STRICT = 0.02
_INPUT_RIDGE, _NO_RIDGE = 1.0, 1e-6  # in rows
_BOTH = frozenset(["hour", "weekday"])
_OWN_RIDGE = 8.0  # in hours of rows, for each cell's own effect, which needs both parts


class _Effect(NamedTuple):
    parts: frozenset[str]  # of the calendar, all of which it needs
    of_cells: Floats  # (cells, its numbers): which of them each hour of each kind of day has
    ridge: float  # in hours of rows


def _weekly_effects() -> list[_Effect]:
    day, hour = np.divmod(np.arange(_CELLS), _HOURS)
    hours, days = np.eye(_HOURS)[hour], np.eye(KINDS_OF_DAY)[day]
    days[day == HOLIDAY, _SUNDAY] = 1  # a holiday is a Sunday until the history says otherwise
    return [
        _Effect(frozenset(["hour"]), hours, 0.1),
        _Effect(frozenset(["weekday"]), days, 0.1),
        _Effect(_BOTH, hours * (day >= _SATURDAY)[:, None], 1.0),
    ]


_WEEKLY = _weekly_effects()
_OF_CELLS = np.hstack([effect.of_cells for effect in _WEEKLY])
_SEASON = _Effect(frozenset(["season"]), np.zeros((0, MONTHS)), 1.0)


class Observations(NamedTuple):
    """n labelled rows, oldest first."""

    hour: Ints
    day: Ints  # its kind
    months: Floats  # (12, n): each month's share in the row's season
    readings: Floats  # (columns, n)
    y: Floats
    weight: Floats
    rows_an_hour: float  # one at least. Rows so close together say much the same


class Effects(NamedTuple):
    parts: frozenset[str]
    profile: Floats  # (kinds of day, hours)
    season: Floats  # (months,)


class _Sums(NamedTuple):
    """Weighted sums over some rows, of the columns [weekly effects, months, 1, readings, y]."""

    products: Floats  # (columns, columns)
    by_cell: Floats  # (cells, columns)
    weights: Floats  # (cells, 1)


class _Regression:
    """A regression on [weekly effects, months, 1, readings], and an effect of each cell's own.

    The cells' own effects share no rows, so they are eliminated first, by a Schur complement.
    """

    def __init__(self, rows: Observations) -> None:
        dense = np.vstack([rows.months, np.ones(len(rows.y)), rows.readings, rows.y])
        cells, weight = rows.day * _HOURS + rows.hour, rows.weight / rows.weight.mean()
        edges = np.linspace(0, len(rows.y), _STRETCHES + 1).astype(int)
        parts = map(slice, edges[:-1], edges[1:])
        sums = [_sum_up(cells[part], dense[:, part], weight[part]) for part in parts]
        self._stretches = _Sums._make(map(np.array, zip(*sums, strict=True)))
        self._whole = _Sums._make(each.sum(axis=0, keepdims=True) for each in self._stretches)
        self._others = _Sums._make(map(np.subtract, self._whole, self._stretches))
        self._rows_an_hour, self._n_readings = rows.rows_an_hour, len(rows.readings)

    def held_out_errors(self, parts: frozenset[str], share: float) -> Floats:
        """The squared error on each stretch, after a fit to the others."""
        shared, own = self._solve(self._others, parts, share)
        products, by_cell, weights = self._stretches
        squares = (shared * (products @ shared)).sum(axis=(1, 2))
        return np.asarray(squares + (own * (2 * by_cell @ shared + weights * own)).sum(axis=(1, 2)))

    def effects(self, parts: frozenset[str], share: float) -> Effects:
        shared, own = (each.ravel() for each in self._solve(self._whole, parts, share))
        weekly, rest = np.split(shared, [_OF_CELLS.shape[1]])
        profile = (_OF_CELLS @ weekly + own).reshape(KINDS_OF_DAY, _HOURS)
        return Effects(parts, profile, rest[:MONTHS])

    def _solve(self, sums: _Sums, parts: frozenset[str], share: float) -> tuple[Floats, Floats]:
        """For each set of sums: the shared coefficients, and the cells' own effects.

        The effects of other parts get zero, and the target gets -1.
        """
        ridges = [
            np.full(effect.of_cells.shape[1], effect.ridge if effect.parts <= parts else np.inf)
            for effect in (*_WEEKLY, _SEASON)
        ]
        unit = share * self._rows_an_hour
        ridge = np.concatenate(
            [unit * np.concatenate(ridges), [_NO_RIDGE], np.full(self._n_readings, _INPUT_RIDGE)]
        )
        used = np.flatnonzero(np.isfinite(ridge))
        columns = np.append(used, -1)
        products = sums.products.take(columns, 1).take(columns, 2)
        damped = sums.weights + (unit * _OWN_RIDGE if parts >= _BOTH else np.inf)
        if parts >= _BOTH:
            by_cell = sums.by_cell.take(columns, 2)
            products -= by_cell.swapaxes(1, 2) @ (by_cell / damped)
        shared = np.zeros((len(products), len(ridge) + 1, 1))
        matrices = products[:, :-1, :-1] + np.diag(ridge[used])
        shared[:, used], shared[:, -1] = np.linalg.solve(matrices, products[:, :-1, -1:]), -1.0
        return shared, -sums.by_cell @ shared / damped


def find_effects(rows: Observations, required: Collection[str], optional: Sequence[str]) -> Effects:
    """Fit the `required` parts, and each of the `optional` ones in turn if it clearly helps."""
    scale = float(rows.y.std()) or 1.0
    regression = _Regression(rows._replace(y=(rows.y - rows.y.mean()) / scale))
    parts = frozenset(required)
    errors = regression.held_out_errors(parts, 1.0)
    for part in optional:
        trial = regression.held_out_errors(parts | {part}, 1.0)
        if _is_clearly_lower(trial, errors):
            parts, errors = parts | {part}, trial
    is_strict = bool(parts) and _is_clearly_lower(
        regression.held_out_errors(parts, _STRICT), errors
    )
    found = regression.effects(parts, _STRICT if is_strict else 1.0)
    return Effects(parts, scale * found.profile, scale * found.season)


def _is_clearly_lower(trial: Floats, errors: Floats) -> bool:
    savings = errors - trial
    standard_error = savings.std(ddof=1) / math.sqrt(len(savings))
    return bool(savings.mean() > max(_LEAST_SAVING * errors.mean(), _CLEAR * standard_error))


def _sum_up(cells: Ints, dense: Floats, weight: Floats) -> _Sums:
    weighted = dense * weight
    weights = np.bincount(cells, weight, _CELLS).astype(np.float64)[:, None]
    of_dense = np.array([np.bincount(cells, column, _CELLS) for column in weighted]).T
    by_cell = np.hstack([weights * _OF_CELLS, of_dense])
    upper = _OF_CELLS.T @ by_cell
    lower = np.hstack([upper[:, len(upper) :].T, weighted @ dense.T])
    return _Sums(np.vstack([upper, lower]), by_cell, weights)
