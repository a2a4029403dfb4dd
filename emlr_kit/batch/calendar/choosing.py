"""Offering a fit the calendar terms that it was asked for, or that clearly help."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from emlr_kit.batch.calendar.effects import Effects, Observations, find_effects
from emlr_kit.batch.calendar.readings import reading_columns
from emlr_kit.batch.rows.faults import set_aside_faults
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.settings import Settings
from emlr_kit.core.arrays import Ints, spread_out
from emlr_kit.core.dates.calendar import YEAR, Calendar
from emlr_kit.core.dates.zones import DAY, HOUR, WEEK
from emlr_kit.core.terms import Term
from emlr_kit.core.terms.calendar import calendar_terms

# For each part of the calendar: the shortest history in which its cycle repeats enough to be
# tested, and the step between rows that is too long to see it.
_CYCLES = {
    "hour": (3 * DAY, 20 * HOUR),
    "weekday": (13 * DAY, WEEK),
    "season": (1.5 * YEAR, YEAR),
}
_FEWEST_ROWS = 20  # four for each stretch that is held out
_MOST_ROWS = 10_000  # some sixty for each hour of the week


def with_calendar(data: TrainingSet, params: Mapping[str, Any]) -> TrainingSet:
    """The training set with calendar terms among those proposed. `params` are the estimator's."""
    clock, seconds = data.columns.clock, data.seconds
    if clock is None or seconds is None:
        return data
    settings = Settings.from_params(params, total_weight=1)
    span = np.nanmax(seconds) - np.nanmin(seconds)
    testable = [
        part for part, (least, step) in _CYCLES.items() if span >= least and clock.step < step
    ]
    required = settings.calendar or ()
    # A user who lists the only columns that equations may have does not want more by default.
    optional = testable if settings.calendar is None and params["linear_features"] is None else []
    if not (required or optional):
        return data
    sound = set_aside_faults(data, settings)[0]
    rows = np.flatnonzero((sound.weight > 0) & ~np.isnan(seconds))
    if len(rows) < (1 if required else _FEWEST_ROWS):
        return data
    calendar = Calendar.of(clock, seconds, settings.holidays)
    effects = find_effects(_observations(data, calendar, rows), required, optional)
    terms = _terms(calendar, effects, in_rules=params["split_features"] is None)
    return replace(data, proposed=(*data.proposed, *terms))


def _observations(data: TrainingSet, calendar: Calendar, rows: Ints) -> Observations:
    assert data.seconds is not None
    rows = rows[np.argsort(data.seconds[rows], kind="stable")]
    rows = spread_out(rows, _MOST_ROWS)
    seconds, y = data.seconds[rows], data.y[rows]
    return Observations(
        hour=calendar.hour(seconds).astype(np.int64),
        day=calendar.kind_of_day(seconds).astype(np.int64),
        months=calendar.season_weights(seconds).T,
        readings=reading_columns(data.rows[rows], len(data.columns.numeric), y),
        y=y,
        weight=data.weight[rows],
        rows_an_hour=len(rows) / (1 + np.count_nonzero(np.diff(seconds // HOUR))),
    )


def _terms(calendar: Calendar, effects: Effects, in_rules: bool) -> tuple[Term, ...]:
    has_hour, has_weekday = "hour" in effects.parts, "weekday" in effects.parts
    profile = effects.profile if has_hour else effects.profile[:, :1]
    return calendar_terms(
        calendar if has_weekday else replace(calendar, holidays=None),
        weekday=has_weekday and in_rules,
        hour=has_hour and in_rules,
        profile=profile if has_hour or has_weekday else None,
        season=effects.season if "season" in effects.parts else None,
    )
