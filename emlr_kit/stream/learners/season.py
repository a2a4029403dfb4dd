"""Seasonal inputs for `arx`: profiles that are smoothed as in Holt and Winters' method.

Any stream has a season, whose period is the lag at which the changes of its residuals have the
highest autocorrelation. The labels and the residuals each have a profile over it. A dated stream
also has a profile of its residuals over the week.
"""

import math
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.model import Model

ROWS = 384  # that are kept: more than a day of five minutes, or a week of half hours
SHORTEST = 6  # the other inputs of the ARX model already cover the last few labels
RATE = 2.5e-4  # the autocorrelations look back some 4,000 labels
SMOOTHING = 0.3  # a profile is a mean over some three periods
CHOICE_ROWS = 64  # the period is chosen again after this many
WEEK_SECONDS = 7 * 24 * 3600
MOST_WEEK_ROWS = 7 * 24 * 60  # rows that are under a minute apart get no weekly profile

# The rings run backward in time: row n is at -n modulo `ROWS`.
SEASON = np.dtype(
    [
        ("labels", "f8", ROWS),  # their profile; NaN where a row had no label
        ("residuals", "f8", ROWS),  # likewise
        ("changes", "f8", ROWS),  # signed roots of the residuals' changes, so that no spike rules
        ("correlations", "f8", ROWS),  # of those, by lag
        ("last_residual", "f8"),
        ("period", "i8"),  # in rows; zero for none
    ],
    align=True,
)


def clear(season: Any) -> None:
    season["labels"] = season["residuals"] = np.nan


def start_week(model: Model) -> Floats:
    """A profile with a place for each row of a week. It is empty if the model has no clock."""
    clock = model.columns.clock
    rows = round(WEEK_SECONDS / clock.step) if clock else 0
    return np.zeros(rows if SHORTEST <= rows <= MOST_WEEK_ROWS else 0)


@inline
def update_week(week: Floats, row: int, residual: float) -> None:
    if len(week):
        week[row % len(week)] += SMOOTHING * (residual - week[row % len(week)])


@inline
def one_period_ago(season: Any, newest: int, row: int) -> tuple[float, float]:
    """The label's change then, from the newest labelled row to this one, and this row's residual.

    Each is zero if it is not known.
    """
    if not newest < row <= newest + season.period:
        return 0.0, 0.0
    place = (season.period - row) % ROWS
    change = season.labels[place] - season.labels[(season.period - newest) % ROWS]
    return _or_zero(change), _or_zero(season.residuals[place])


@inline
def update(season: Any, newest: int, row: int, y: float, residual: float, delay: float) -> None:
    """Take the label of a row after `newest`. Labels are usually `delay` rows late."""
    for skipped in range(max(newest + 1, row - ROWS), row):
        place = -skipped % ROWS
        season.labels[place] = season.residuals[place] = np.nan
        season.changes[place] = 0.0

    place = -row % ROWS
    before = (place + season.period) % ROWS
    kept = 1 - SMOOTHING if season.period else 0.0
    season.labels[place] = y + kept * _or_zero(season.labels[before] - y)
    season.residuals[place] = residual + kept * _or_zero(season.residuals[before] - residual)

    change = residual - season.last_residual if 0 < row == newest + 1 else 0.0
    season.last_residual = residual
    season.changes[place] = root = math.copysign(math.sqrt(abs(change)), change)
    if root:
        _correlate(season.correlations[: ROWS - place], root, season.changes[place:])
        _correlate(season.correlations[ROWS - place :], root, season.changes[:place])

    if row // CHOICE_ROWS > newest // CHOICE_ROWS:
        season.period = 0
        highest = 0.0
        # A period shorter than the delay would need labels that have not come.
        for lag in range(max(SHORTEST, round(delay)), ROWS):
            if season.correlations[lag] > highest:
                season.period = lag
                highest = season.correlations[lag]


@inline
def _or_zero(value: float) -> float:
    return value if abs(value) < math.inf else 0.0


@inline
def _correlate(correlations: Floats, root: float, earlier: Floats) -> None:
    for lag in range(len(correlations)):
        correlations[lag] += RATE * (root * earlier[lag] - correlations[lag])
