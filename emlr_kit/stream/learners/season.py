"""The cycle that a stream repeats, such as a day or a week, found from its residuals."""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline

ROWS = 384  # that are kept: more than a day of five minutes, or a week of half hours
SHORTEST = 6  # the blend's other inputs already cover the last few labels
RATE = 2.5e-4  # the correlations look back some 4,000 labels
SMOOTHING = 0.3  # as in Holt and Winters' method: a profile is a mean over some three seasons
CHOICE_ROWS = 64  # the season is chosen again after this many


class Season(NamedTuple):
    """The rings run backward in time: row n is at -n modulo `ROWS`."""

    labels: Floats  # (ROWS,): their seasonal profile; NaN where a row had none
    residuals: Floats  # (ROWS,): the slow filter's; likewise
    changes: Floats  # (ROWS,): signed roots of their changes, so that no spike rules
    correlations: Floats  # (ROWS,): of those, by lag
    last_residual: Floats  # (1,)
    length: Ints  # (1,): in rows; zero for none


def start_season() -> Season:
    labels, residuals = np.full(ROWS, np.nan), np.full(ROWS, np.nan)
    changes, correlations = np.zeros(ROWS), np.zeros(ROWS)
    return Season(labels, residuals, changes, correlations, np.zeros(1), np.zeros(1, np.int64))


@inline
def one_season_ago(season: Season, newest: int, row: int) -> tuple[float, float]:
    """The label's change then, from the newest labelled row to this one, and this one's residual.

    Each is zero if it is not known.
    """
    length = season.length[0]
    if not newest < row <= newest + length:
        return 0.0, 0.0
    at = (length - row) % ROWS
    change = season.labels[at] - season.labels[(length - newest) % ROWS]
    return _or_zero(change), _or_zero(season.residuals[at])


@inline
def note_label(
    season: Season, newest: int, row: int, y: float, residual: float, delay: float, turn: float
) -> None:
    """Keep the label of a row after `newest`. `delay` and `turn` are as in `Label`."""
    for skipped in range(max(newest + 1, row - ROWS), row):
        at = -skipped % ROWS
        season.labels[at], season.residuals[at], season.changes[at] = np.nan, np.nan, 0.0
    change = residual - season.last_residual[0] if 0 < row == newest + 1 else 0.0
    at, root = -row % ROWS, math.copysign(math.sqrt(abs(change)), change)
    season.changes[at], season.last_residual[0] = root, residual
    _smooth(season.labels, at, season.length[0], y)
    _smooth(season.residuals, at, season.length[0], residual)
    if turn and root:
        rate, wrap = RATE * turn, ROWS - at
        _correlate(season.correlations[:wrap], root, season.changes[at:], rate)
        _correlate(season.correlations[wrap:], root, season.changes[:at], rate)
    if row // CHOICE_ROWS > newest // CHOICE_ROWS:
        # A season shorter than the delay would need labels that have not come.
        season.length[0], strongest = 0, 0.0
        for lag in range(max(SHORTEST, round(delay)), ROWS):
            if season.correlations[lag] > strongest:
                season.length[0], strongest = lag, season.correlations[lag]


@inline
def _smooth(profile: Floats, at: int, length: int, value: float) -> None:
    earlier = profile[(at + length) % ROWS] if length else value
    profile[at] = value + (1 - SMOOTHING) * _or_zero(earlier - value)


@inline
def _or_zero(value: float) -> float:
    return value if abs(value) < math.inf else 0.0


@inline
def _correlate(correlations: Floats, root: float, earlier: Floats, rate: float) -> None:
    for k in range(len(correlations)):
        correlations[k] += rate * (root * earlier[k] - correlations[k])
