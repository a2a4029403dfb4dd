"""Finding the time of the training rows, and the plant's clock."""

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.columns import Columns, column_named, suggestion
from emlr_kit.core.dates.clock import Clock, as_dates, as_datetime, usual_step
from emlr_kit.core.dates.holidays import holidays_of
from emlr_kit.core.dates.zones import DAY, Zone, find_zone, standard_zone, years_around
from emlr_kit.core.tables import Dates, Table, direction, is_missing, unused_name

_STRAY_REPEATS = 0.01  # of the rows may repeat a time by accident, as when the clocks go back


class RowTimes(NamedTuple):
    clock: Clock
    seconds: Floats  # (n,)
    direction: int  # as in `tables.direction`


def time_column(table: Table, time: Any) -> str | None:
    """The column that the parameter `time` names, if it names one."""
    return None if time is None or time == "auto" else column_named(time, table.names)


def read_times(
    table: Table, left_out: Mapping[str, str], params: Mapping[str, Any], positions: Ints
) -> RowTimes | None:
    """The rows' times by the estimator's parameters. The rest are as in `TrainingSet`."""
    time, timezone = params["time"], params["timezone"]
    zone = None if timezone is None else find_zone(timezone)
    if isinstance(params["holidays"], str):
        holidays_of(params["holidays"])  # to refuse an unknown place, whether or not it is used
    if time is None:
        found = None
    elif time == "auto":
        found = _choose(table, left_out, zone, in_order=params["lags"] is not None)
    else:
        found = _named(table, time, zone)
    wanted = [name for name in ("timezone", "holidays") if params[name] is not None]
    if params["calendar"] is not None and not isinstance(params["calendar"], str):
        wanted += ["calendar"] * bool(len(params["calendar"]))
    if found is None and wanted:
        cause = "time is None" if time is None else "X has no index or column of dates"
        raise ValueError(f"{wanted[0]} needs the rows' time, but {cause}.")
    return found and found._replace(clock=_with_spacing(found, positions))


def unread_dates(table: Table, columns: Columns, params: Mapping[str, Any]) -> tuple[str, ...]:
    """A finding, if a column that was left out may well have had the time or the time of day."""
    if params["time"] is None or params["calendar"] is None:
        return ()
    clock = columns.clock
    for position, name in enumerate(table.names):
        if columns.left_out.get(name) != "dates or times":
            continue
        if clock and name != clock.name and clock.has_repeats and clock.step >= DAY:
            return (
                f"The hour was not considered, since {clock.name!r} has only dates. If {name!r} is "
                "the time of day, join the two into one column, as emlr_kit.read_table does.",
            )
        if clock is None and table.kind(position) == "text":
            return (
                f"The calendar was not considered, since {name!r} is text that could not be read "
                "as ISO dates. Convert it with pandas.to_datetime, or use emlr_kit.read_table.",
            )
    return ()


def _with_spacing(found: RowTimes, positions: Ints) -> Clock:
    """The clock, with the usual step and the repeats of the table that the rows were drawn from."""
    seconds = found.seconds
    ordered = np.sort(seconds)
    share = len(positions) / (positions[-1] + 1)
    repeats = np.count_nonzero(np.diff(ordered) == 0)
    clock = replace(found.clock, has_repeats=bool(repeats > _STRAY_REPEATS * share * len(seconds)))
    if share == 1:
        return clock
    steps = np.diff(seconds if found.direction else ordered)
    # A sample has some rows that were neighbours, and its shortest steps are theirs.
    were_neighbours = np.diff(positions) == 1
    if found.direction and (np.abs(steps[were_neighbours]) > 0).any():
        return replace(clock, step=usual_step(steps[were_neighbours]))
    return replace(clock, step=float(steps[steps > 0].min(initial=clock.step)))


def _choose(
    table: Table, left_out: Mapping[str, str], timezone: datetime.tzinfo | None, in_order: bool
) -> RowTimes | None:
    """The first dates that run one way, or failing those the first that vary.

    A column of bare days gives way to one that has those days with their times.
    """
    shuffled = days = None
    for name, in_index, dates in _candidates(table, left_out):
        try:
            found = _read(name, in_index, dates, timezone)
        except ValueError:  # durations, times of day, or text that is not ISO 8601
            continue
        if found is not None and found.direction:
            wall = found.clock.wall(found.seconds)
            if days is None and not np.any(wall % DAY > 0):
                days = found
            elif days is None or np.array_equal(
                wall // DAY * DAY, days.clock.wall(days.seconds), equal_nan=True
            ):
                return found
        if found is not None and np.nanmin(found.seconds) < np.nanmax(found.seconds):
            shuffled = shuffled or found
    # Lags take the rows as they come, so dates in no order are not the time of those rows.
    return days or (None if in_order else shuffled)


def _candidates(table: Table, left_out: Mapping[str, str]) -> Iterator[tuple[str, bool, Dates]]:
    if (index := table.index_dates()) is not None:
        name = "time" if index.name is None else str(index.name)
        yield unused_name(name, table.names), True, index
    for position, name in enumerate(table.names):
        if left_out.get(name) == "dates or times":
            yield name, False, table.dates(position)


def _named(table: Table, time: Any, timezone: datetime.tzinfo | None) -> RowTimes:
    dates: Dates | None
    if (name := time_column(table, time)) is not None:
        position = table.names.index(name)
        if table.kind(position) == "number":
            raise ValueError(
                f"time names {name!r}, which holds no dates. Convert it with pandas.to_datetime."
            )
        dates = table.dates(position)
    elif (dates := table.index_dates(time)) is None or dates.name != time:
        raise ValueError(
            f"time names {time!r}, which is neither a column of X nor its index of dates"
            f"{suggestion(str(time), table.names)}."
        )
    if (found := _read(name or str(time), name is None, dates, timezone)) is None:
        raise ValueError(f"time names {time!r}, but no row has a date there.")
    return found


def _read(
    name: str, in_index: bool, dates: Dates, timezone: datetime.tzinfo | None
) -> RowTimes | None:
    clock = Clock(name, in_index, zone=None, step=1.0)
    seconds = clock.seconds(dates)
    if np.isnan(seconds).all():
        return None
    way = direction(as_dates(seconds))
    clock = replace(clock, step=usual_step(np.diff(seconds if way else np.sort(seconds))))
    zone = _own_zone(dates) if timezone is None else timezone
    if zone is not None:
        clock = replace(clock, zone=Zone.of(zone, years_around(seconds)))
        seconds = clock.seconds(dates)
    return RowTimes(clock, seconds, way)


def _own_zone(dates: Dates) -> datetime.tzinfo | None:
    """An offset in a cell, such as +01:00, names no zone: it will be another in summer."""
    if isinstance(dates, pd.DatetimeIndex):
        return dates.tz  # type: ignore[no-any-return]
    moments = (as_datetime(cell) for cell in dates if not is_missing(cell))
    zones = (standard_zone(getattr(moment, "tzinfo", None)) for moment in moments)
    first = next(zones)
    if first is None or (isinstance(first, datetime.timezone) and first != datetime.UTC):
        return None
    return first if all(zone == first for zone in zones) else None
