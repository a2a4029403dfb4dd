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
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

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


class _Effect(NamedTuple):
    parts: frozenset[str]  # of the calendar, all of which it needs
    of_cells: Floats  # (cells, its numbers): which of them each hour of each kind of day has
    ridge: float  # in hours of rows


def _weekly_effects() -> list[_Effect]:
    day, hour = np.divmod(np.arange(_CELLS), _HOURS)
    hours, days = np.eye(_HOURS)[hour], np.eye(KINDS_OF_DAY)[day]
    days[day == HOLIDAY, _SUNDAY] = 1  # a holiday is a Sunday until the history says otherwise
    both = frozenset(["hour", "weekday"])
    return [
        _Effect(frozenset(["hour"]), hours, 0.1),
        _Effect(frozenset(["weekday"]), days, 0.1),
        _Effect(both, hours * (day >= _SATURDAY)[:, None], 1.0),
        _Effect(both, np.eye(_CELLS), 8.0),
    ]


_WEEKLY = _weekly_effects()
_OF_CELLS = np.hstack([effect.of_cells for effect in _WEEKLY])
_SPARSE_EFFECTS = csr_array(_OF_CELLS.T)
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


class _Regression:
    """Sums of products of [weekly effects, months, 1, readings, y], for each stretch of time."""

    def __init__(self, rows: Observations) -> None:
        dense = np.vstack([rows.months, np.ones(len(rows.y)), rows.readings, rows.y])
        cells, weight = rows.day * _HOURS + rows.hour, rows.weight / rows.weight.mean()
        edges = np.linspace(0, len(rows.y), _STRETCHES + 1).astype(int)
        self._stretches = [
            _products(cells[part], dense[:, part], weight[part])
            for part in map(slice, edges[:-1], edges[1:])
        ]
        self._whole = np.sum(self._stretches, axis=0)
        self._rows_an_hour, self._n_readings = rows.rows_an_hour, len(rows.readings)

    def held_out_errors(self, parts: frozenset[str], share: float) -> Floats:
        """The squared error on each stretch, after a fit to the others."""
        solutions = [self._solve(self._whole - own, parts, share) for own in self._stretches]
        return np.array([b @ own @ b for b, own in zip(solutions, self._stretches, strict=True)])

    def effects(self, parts: frozenset[str], share: float) -> Effects:
        weekly, rest = np.split(self._solve(self._whole, parts, share), [_OF_CELLS.shape[1]])
        return Effects(parts, (_OF_CELLS @ weekly).reshape(KINDS_OF_DAY, _HOURS), rest[:MONTHS])

    def _solve(self, products: Floats, parts: frozenset[str], share: float) -> Floats:
        """The coefficients, with zero for the effects of other parts and -1 for the target."""
        ridges = [
            np.full(effect.of_cells.shape[1], effect.ridge if effect.parts <= parts else np.inf)
            for effect in (*_WEEKLY, _SEASON)
        ]
        of_calendar = share * self._rows_an_hour * np.concatenate(ridges)
        ridge = np.concatenate([of_calendar, [_NO_RIDGE], np.full(self._n_readings, _INPUT_RIDGE)])
        used = np.flatnonzero(np.isfinite(ridge) & (np.diag(products)[:-1] > _NO_RIDGE))
        matrix = products[used][:, used] + np.diag(ridge[used])
        solution = np.append(np.zeros(len(ridge)), -1.0)
        factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
        solution[used] = cho_solve(factor, products[used, -1], check_finite=False)
        return solution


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


def _products(cells: Ints, dense: Floats, weight: Floats) -> Floats:
    by_cell = csr_array((weight, (cells, np.arange(len(cells)))), shape=(_CELLS, len(cells)))
    counted = _SPARSE_EFFECTS @ (by_cell.sum(axis=1)[:, None] * _OF_CELLS)
    crossed = _SPARSE_EFFECTS @ (by_cell @ dense.T)
    return np.block([[counted, crossed], [crossed.T, dense * weight @ dense.T]])
