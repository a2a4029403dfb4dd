"""Noticing, with no dates to go by, that rows are in time order.

In a time series a row's inputs, or its residual, are closer to its neighbour's than to those of
a far row. That is also so in a table that was merely sorted by some column, but there the other
columns are a smooth function of that one plus independent noise. So in a sorted table only
differences of the second order count, over a few rows, in which a smooth function cancels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emlr_kit.core.arrays import LARGEST, Flags, Floats

_PLACES = 1_024  # in the table at which neighbours are compared
_STEPS = np.array([0, 1, -1, 2, -2, 8, -8])  # the neighbours
_FEWEST_ROWS = 24
# Neighbours must be closer than far rows by the first share, and by the second over the root of
# the places, which chance does not reach. It reaches far for a rare flag, and not for ranks.
_INPUT_CLOSER, _RANK_CLOSER, _SORTED_CLOSER = (0.2, 6.0), (0.05, 2.3), (0.1, 4.5)
_STRETCHES = 20  # of time, whose means show a slow drift that neighbours are too noisy to show
_LEAST_DRIFT = 0.02  # of the residuals' variance
_CHANCE_DRIFT = 45.0  # over the places: a share that chance reaches once in 100,000 tables
_DIGITS = 9  # of a value from 0 to 1: the rest is rounding, which has patterns of its own
# Second differences over one row and over two are as 1 : 4 on a curve, 1 : 2 on a sawtooth or a
# staircase, and 1 : 1.4 or less on anything that wanders.
_DESIGNED = 0.58
_SHARE_OF_INPUTS = 1 / 3
_WANDERING = 0.9  # the correlation between neighbours of a slow measurement
_TAIL = 0.01  # values are held within these quantiles, so that a fault code cannot decide
_MOST_REGRESSORS = 100  # on a wider table the target stands in for the residual


def runs_in_time(rows: Floats, y: Floats | None, errors: Floats | None = None) -> bool:
    """Whether encoded rows, shape (n, features), follow their neighbours as a history's do.

    A model's `errors` may be given, to be judged in place of a line's.
    """
    if len(rows) < _FEWEST_ROWS:
        return False
    margin = _STEPS.max()
    places = np.unique(np.linspace(margin, len(rows) - 1 - margin, _PLACES).astype(int))
    at = places + _STEPS[:, None]
    targets = np.zeros(at.shape) if y is None else y[at]
    values = np.dstack([rows[at], targets]).clip(-LARGEST, LARGEST)  # (steps, places, columns)
    # A row that is repeated stands for a weight, and says nothing of order.
    differs = ((values[0] != values[1]) & ~np.isnan(values[:2]).any(axis=0)).any(axis=1)
    if differs.sum() < _FEWEST_ROWS:
        return False
    values = values[:, differs]
    keys = values[:, :, _sorted_by(values, places[differs])]
    if errors is not None:
        if keys.size:  # a tree's errors have patterns of their own along a sorted column
            return False
        values[:, :, -1] = errors[at[:, differs]]
    values = _held_and_filled(values)
    if errors is None:
        values[:, :, -1] = _residuals(values)
    if keys.size:
        follows = _wanders(
            values, keys[:, :, np.argmax((np.diff(keys[0], axis=0) != 0).sum(axis=0))]
        )
    else:
        ranks = np.searchsorted(np.sort(values[0, :, -1]), values[:2, :, -1:])
        follows = np.append(_near(values[:, :, :-1], _INPUT_CLOSER), _near(ranks, _RANK_CLOSER))
        follows[-1] |= drift_share(ranks[0, :, 0]) > max(
            _LEAST_DRIFT, _CHANCE_DRIFT / len(ranks[0])
        )
    varies = np.ptp(values[0, :, :-1], axis=0) > 0
    return bool(follows[-1] or follows[:-1].sum() >= max(_SHARE_OF_INPUTS * varies.sum(), 1))


def has_wandering_input(rows: Floats) -> bool:
    """Whether some input moves as a measurement in time does: a little, in most rows.

    The factors of an experiment are held, or jump.
    """
    at = np.unique(np.linspace(0, len(rows) - 2, _PLACES).astype(int))
    values = _held_and_filled(rows[[at, at + 1]].clip(-LARGEST, LARGEST))
    steps = values[1] - values[0]
    is_small = (steps**2).mean(axis=0) < 2 * (1 - _WANDERING) * values[0].var(axis=0)
    return bool((is_small & ((steps != 0).mean(axis=0) > 0.5)).any())


def is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def correlation_time(errors: NDArray[Any]) -> float:
    """How many errors in time order say as much as one independent error, by batch means."""
    if len(errors) < 2 * _STRETCHES or not (variance := errors.var()):
        return 1.0
    starts = np.arange(_STRETCHES) * len(errors) // _STRETCHES
    means = np.add.reduceat(errors, starts) / np.diff(starts, append=len(errors))
    return float(means.var() / variance * len(errors) / _STRETCHES)


def drift_share(errors: NDArray[Any]) -> float:
    """The share of the variance of errors in time order that lies between stretches of time."""
    beyond_chance = (correlation_time(errors) - 1) / max(len(errors) / _STRETCHES - 1, 1)
    return float(np.clip(beyond_chance, 0, 1))


def _sorted_by(values: Floats, places: Floats) -> Flags:
    """The columns that never fall or never rise, but for a clock that counts the rows."""
    steps = np.vstack([np.diff(values[0], axis=0), values[1] - values[0]])
    one_way = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
    tick = values[1, 0] - values[0, 0]
    counts = (np.diff(values[0], axis=0) == np.diff(places)[:, None] * tick).all(axis=0)
    is_clock = counts & (tick == tick.round()) & (values.shape[2] > 2)
    return np.asarray(one_way & ~is_clock)


def _held_and_filled(values: Floats) -> Floats:
    """Each column scaled to run from 0 to 1, with its median for a missing value."""
    ordered, last = (
        np.sort(values[0], axis=0),
        np.maximum(np.isfinite(values[0]).sum(axis=0) - 1, 0),
    )
    positions = np.outer([_TAIL, 0.5, 1 - _TAIL], last).round().astype(int)
    low, median, high = np.nan_to_num(np.take_along_axis(ordered, positions, axis=0))
    held = np.clip(np.where(np.isnan(values), median, values), low, high)
    return np.asarray((held - low) / np.where(high > low, high - low, 1))


def _residuals(values: Floats) -> Floats:
    places, d = values.shape[1], values.shape[2] - 1
    if d > min(_MOST_REGRESSORS, places // 3):
        return values[:, :, -1]
    centred = values[0] - values[0].mean(axis=0)
    gram = centred.T @ centred
    slopes = np.linalg.lstsq(gram[:d, :d], gram[:d, d])[0]
    residuals: Floats = values[:, :, -1] - values[:, :, :-1] @ slopes
    return residuals.round(_DIGITS)


def _near(values: NDArray[Any], closer: tuple[float, float]) -> Flags:
    places = values.shape[1]
    near = np.abs(values[1] - values[0]).mean(axis=0)
    # The mean distance between any two rows, from their order.
    far = (2 * np.arange(places) - places + 1) @ np.sort(values[0], axis=0) / (places**2 / 2)
    return np.asarray(near < _ratio(places, closer) * far)


def _wanders(values: Floats, key: Floats) -> Flags:
    """Compare each row with the line, along the sorted column, between rows on either side."""
    with np.errstate(all="ignore"):
        along = np.nan_to_num((key[0] - key[2::2]) / (key[1::2] - key[2::2]), nan=0.5)
    between = values[2::2] + np.clip(along, 0, 1)[:, :, None] * (values[1::2] - values[2::2])
    one, two, far = np.abs(values[0] - between).round(_DIGITS).mean(axis=1)
    return np.asarray((one < _ratio(len(key[0]), _SORTED_CLOSER) * far) & (one > _DESIGNED * two))


def _ratio(places: int, closer: tuple[float, float]) -> float:
    return float(1 - max(closer[0], closer[1] / np.sqrt(places)))
