"""Segmented regression: how many bends there are, where they lie, and which segments are flat.

Each new bend starts at the best place on a grid, and all bends then move by Muggeo's Gauss-Newton
steps. The Bayesian information criterion chooses among the fits.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from emlr_kit.batch.curves.regression import (
    Curve,
    Curves,
    Observations,
    Regression,
    Solution,
    regress,
)
from emlr_kit.batch.rows.order import correlation_time
from emlr_kit.core.arrays import Flags, Floats

MOST_BENDS = 6  # in one feature; more would be hard to read
_GRID = 16  # places in each feature where a bend may start
_INTO_THE_GAP = 0.4  # not half, or rounding errors would decide which reading is the nearest
_PATIENCE = 2  # bends that do not help, before the search ends: an S needs two at once
_STEPS, _SHARES_OF_A_STEP = 8, (1, 1 / 2, 1 / 4)
_SETTLED = 0.1  # noise variances: a smaller change of the squared error is no change
_LEAST_CHARGE = 2.0  # for a number, as in Akaike's criterion
_DIGITS = 14  # of a double; the rest are rounding errors


def find_curves(rows: Observations, most_bends: int | None = None, short: bool = False) -> Solution:
    """The curves of the features that bend, with `most_bends` in all.

    If `short`, each bend is a short decimal. If not, the curves are the same in any units.
    """
    beside_lines = Regression(rows, straight=list(rows.features))
    line = beside_lines.solve({})
    if not (fits := list(islice(_add_bends(beside_lines, line), most_bends))):
        return line
    count = float(len(rows.y))
    if rows.in_order:  # neighbours say the same of the bends if their scores are alike
        scores = fits[-1].residuals * (line.residuals - fits[-1].residuals)
        count /= max(correlation_time(beside_lines.in_row_order(scores)), 1)
    bent = min(fits, key=lambda each: _criterion(beside_lines, each, count)).curves

    regression = Regression(rows, straight=[j for j in rows.features if j not in bent])
    best = regression.solve({j: Curve(curve.bends) for j, curve in bent.items()})
    best = _flattened(regression, best, rows.signs, count)
    if _criterion(regression, best, count) >= _criterion(beside_lines, line, count):
        return line
    return _rounded(regression, best, {} if short else rows.readings, count)


def least_error(rows: Observations) -> float:
    """The noise's variance beside curves that bend at every place on the grid. It is cheap."""
    regression = Regression(rows, straight=list(rows.features))
    hinges = regression.hinges(_grid(regression))
    left = regress(regression.solve({}).residuals, hinges)[1]
    return float(np.vdot(left, left) / max(regression.n - regression.n_others - hinges.shape[1], 1))


def _criterion(regression: Regression, fit: Solution, count: float) -> float:
    """For `count` independent rows, with the usual correction where there are few to spare."""
    n, (groups, slopes, _) = regression.n, fit.design.shape
    numbers = regression.n_others + groups * slopes + sum(len(c.bends) for c in fit.curves.values())
    if numbers >= n - 1:
        return math.inf
    charge = max(math.log(count), _LEAST_CHARGE) * n / (n - numbers - 1)
    return float(count * math.log(fit.error) + charge * numbers)


def _grid(regression: Regression) -> dict[int, Floats]:
    """Places between neighbouring values, with about as many rows from each to the next."""
    places = {}
    for j, values in regression.ascending.items():
        at = np.linspace(0, len(values) - 1, _GRID + 2)[1:-1].astype(np.int64)
        places[j] = np.unique(values[at] + _INTO_THE_GAP * (values[at + 1] - values[at]))
    return places


def _add_bends(regression: Regression, fit: Solution) -> Iterator[Solution]:
    """The best fit with one more bend, and so on while that helps.

    The regression has a line in every feature already, so a curve's first segment is left flat.
    """
    grid = _grid(regression)
    hinges, places = regression.hinges(grid), [(j, float(at)) for j in grid for at in grid[j]]
    least, failures = _criterion(regression, fit, regression.n), 0
    while failures < _PATIENCE:
        is_free = [_may_bend(regression, j, fit.curves.get(j, Curve()), grid[j]) for j in grid]
        savings = regression.savings(hinges, fit) * np.concatenate([[], *is_free])
        if not savings.any():
            return
        j, place = places[savings.argmax()]
        bends = tuple(sorted([*fit.curves.get(j, Curve()).bends, place]))
        fit = _refined(regression, regression.solve(fit.curves | {j: Curve(bends, frozenset([0]))}))
        yield fit
        score = _criterion(regression, fit, regression.n)
        failures = 0 if score < least else failures + 1
        least = min(least, score)


def _may_bend(regression: Regression, j: int, curve: Curve, places: Floats) -> Flags:
    edges, after = curve.edges, np.searchsorted(curve.edges, places)
    has_room = regression.has_room(j, edges[after - 1], places)
    return has_room & regression.has_room(j, places, edges[after]) & (len(curve.bends) < MOST_BENDS)


def _refined(regression: Regression, fit: Solution) -> Solution:
    """With its bends moved to where the error is least."""
    for _ in range(_STEPS):
        bends, moves = _bends_of(fit), regression.moves(fit)
        trials = (_with_bends(regression, fit, bends + s * moves) for s in _SHARES_OF_A_STEP)
        before, fit = fit, next((each for each in trials if each and each.error < fit.error), fit)
        if _ties(before, fit, regression.n):
            break
    return fit


def _flattened(
    regression: Regression, fit: Solution, signs: dict[int, int], count: float
) -> Solution:
    """With no slope in the segments that do not earn one, or that go against their sign."""
    while segments := [(j, k) for j, curve in fit.curves.items() for k in curve.sloped]:
        wrong = [(j, k) for j, k in segments if (signs[j] * fit.slopes[j][:, k] < 0).all()]
        trials = [
            regression.solve(fit.curves | {j: _with_flat(fit.curves[j], k)})
            for j, k in wrong or segments
        ]
        best = _refined(regression, min(trials, key=lambda each: each.error))
        if not wrong and _criterion(regression, best, count) >= _criterion(regression, fit, count):
            break
        fit = best
    return fit


def _with_flat(curve: Curve, k: int) -> Curve:
    """With no slope in one more segment, and no bend between two that have none."""
    flat = curve.flat | {k}
    kept = [at for at in range(len(curve.bends)) if not {at, at + 1} <= flat]
    firsts = [0, *(at + 1 for at in kept)]  # the old segment with which each new one begins
    bends = tuple(curve.bends[at] for at in kept)
    return Curve(bends, frozenset(new for new, old in enumerate(firsts) if old in flat))


def _rounded(
    regression: Regression, fit: Solution, readings: dict[int, Floats], count: float
) -> Solution:
    """With each bend at the roundest place that fits as well.

    Given its column's readings, that is a reading, or some tenths of the way to the next.
    """
    for k, j in enumerate([j for j, curve in fit.curves.items() for _ in curve.bends]):
        bends, values = _bends_of(fit), readings.get(j, np.zeros(0))
        origin, unit = 0.0, 10.0 ** math.floor(math.log10(regression.width(j)))
        below, above = values[values < bends[k]], values[values >= bends[k]]
        if len(below) and len(above):
            low, high = below.max(), above.min()
            origin, unit = low if bends[k] - low < high - bends[k] else high, high - low
        place = float((bends[k] - origin) / unit)
        for decimals in range(_DIGITS):
            shift = unit * round(place, decimals)
            bends[k] = float(f"{origin + shift:.{_DIGITS}g}") if shift else origin
            if (trial := _with_bends(regression, fit, bends)) and _ties(trial, fit, count):
                fit = trial
                break
    return fit


def _bends_of(fit: Solution) -> Floats:
    return np.array([bend for curve in fit.curves.values() for bend in curve.bends])


def _with_bends(regression: Regression, fit: Solution, bends: Floats) -> Solution | None:
    """The fit with its bends at these places, or None if a segment would have too few rows."""
    given = iter(bends.tolist())
    curves: Curves = {}
    for j, curve in fit.curves.items():
        curves[j] = curve._replace(bends=tuple(islice(given, len(curve.bends))))
        if not regression.has_room(j, curves[j].edges[:-1], curves[j].edges[1:]).all():
            return None
    return regression.solve(curves)


def _ties(worse: Solution, better: Solution, count: float) -> bool:
    return worse.error <= better.error * (1 + _SETTLED / count)
