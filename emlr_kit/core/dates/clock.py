"""Where a model finds a row's time, and how that becomes a number.

The number is float64 seconds since 1970: in UTC if the model has a zone, and otherwise by the wall
clock. A time without a zone is read on the model's clock. A model without one reads a zoned time by
that time's own wall clock.
"""

import datetime
import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.dates.zones import FIRST_YEAR, LAST_YEAR, Zone, find_zone, start_of, years_around
from emlr_kit.core.tables import Dates, Table, is_missing
from emlr_kit.core.terms.protocol import SavedFields

EARLIEST, LATEST = start_of(FIRST_YEAR), start_of(LAST_YEAR + 1)
SHORTEST_STEP = 1e-6  # seconds; float64 holds today's time no more finely
# In a model's notes: the time's "columns" in a file, their "format", and the "order" of day and
# month.
TIME_SPELLING = "time in files"
_EPOCH = datetime.datetime(1970, 1, 1)
_NANOSECONDS = 10**9
LEAST_SECONDS = 10**8  # in 1973, and more than a date such as 20240131


@dataclass(frozen=True)
class Clock:
    name: str  # of the time's column, and of its cell in a row. An unnamed index is called "time".
    in_index: bool  # whether training had it in the index
    zone: Zone | None
    step: float  # the usual seconds from one row to the next
    has_repeats: bool = False  # whether training rows often shared a time, as several units' do

    def seconds(self, dates: Dates) -> Floats:
        """The times of consecutive rows, shape (n,), with NaN for a missing one."""
        if not isinstance(dates, pd.DatetimeIndex):
            seconds = np.empty(len(dates))
            previous = math.nan
            for row, cell in enumerate(dates):
                seconds[row] = previous = self.seconds_of(cell, previous)
            return seconds
        if dates.tz is None:
            wall = _since_1970(dates)
            return wall if self.zone is None else self.zone.all_to_utc(wall, self.step)
        return _since_1970(dates.tz_localize(None) if self.zone is None else dates.tz_convert(None))

    def seconds_of(self, cell: Any, previous: float = math.nan) -> float:
        """One Timestamp, datetime, date, NumPy datetime or ISO text. A number is seconds already.

        The `previous` row's seconds tell apart the two passes of an hour that the clocks repeat.
        """
        if type(cell) is pd.Timestamp:
            try:
                seconds = cell.value / _NANOSECONDS
            except OverflowError:  # before 1678 or after 2261
                return self._seconds_of_other(cell, previous)
            is_zoned = cell.tzinfo is not None
            if is_zoned == (self.zone is not None):
                return seconds  # type: ignore[no-any-return]
        elif type(cell) is datetime.datetime:
            is_zoned = cell.tzinfo is not None
            seconds = cell.timestamp() if is_zoned else (cell - _EPOCH).total_seconds()
        else:
            return self._seconds_of_other(cell, previous)
        if self.zone is None:
            return seconds + cell.utcoffset().total_seconds() if is_zoned else seconds  # type: ignore[no-any-return]
        return seconds if is_zoned else self.zone.to_utc(seconds, previous, self.step)

    def _seconds_of_other(self, cell: Any, previous: float) -> float:
        if (moment := as_datetime(cell)) is not None:
            return self.seconds_of(moment, previous)
        if is_missing(cell) or (isinstance(cell, str) and not cell.strip()):
            return math.nan
        is_number = isinstance(cell, numbers.Real) and not isinstance(cell, np.timedelta64)
        if is_number and EARLIEST <= float(cell) < LATEST:
            return float(cell)
        raise ValueError(
            f"The time, {self.name!r}, must be a date, or text such as '2024-01-31 07:00', but is "
            f"{cell!r}. emlr_kit.read_table reads dates that are written in other ways."
        )

    def wall(self, seconds: Floats) -> Floats:
        """The same times by the plant's clock."""
        return seconds if self.zone is None else self.zone.to_wall(seconds)

    def find(self, table: Table, trained: Sequence[str]) -> Dates | None:
        """A table's times, if it has them. `trained` are the names of the training columns."""
        names = table.names if table.named or len(table.names) != len(trained) else list(trained)
        if self.name in names:
            return table.dates(names.index(self.name))
        if (index := table.index_dates(self.name)) is not None or not self.in_index:
            return index
        # Polars has no index, and `reset_index` makes up a name.
        new = [at for at, name in enumerate(names) if name not in trained]
        dated = [at for at in new if table.kind(at) == "time"]
        return table.dates(dated[0]) if len(dated) == 1 else None

    def refuse_counts(self, cells: Any) -> None:
        """Small numbers are hours, row numbers, a spreadsheet's days or a date's digits."""
        values = np.asarray(cells)
        if values.dtype.kind in "iuf" and (small := values[np.abs(values) < LEAST_SECONDS]).size:
            raise ValueError(
                f"The time, {self.name!r}, must be a date, but is the number {small[0]}. "
                "Convert it with pandas.to_datetime."
            )

    def warn_of_others(self, names: Sequence[Any]) -> None:
        """Rows that lack the model's time have times under these names, which are not read."""
        if names:
            warnings.warn(
                f"The rows have no {self.name!r}, so the lags take them at the usual step. If "
                f"{names[0]!r} is their time, rename it.",
                stacklevel=2,
            )

    def refusal(self) -> ValueError:
        return ValueError(
            "This model follows the calendar, so it needs each row's time. Pass it under the name "
            f"{self.name!r}, or as a DataFrame's index of dates. For a model that needs no time, "
            "fit with calendar=None."
        )

    def fields(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "in_index": self.in_index,
            "zone": self.zone and self.zone.fields(),
            "step": self.step,
            "has_repeats": self.has_repeats,
        }

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        return cls(
            name=saved.get("name", str),
            in_index=saved.get("in_index", bool),
            zone=Zone.read(saved.section("zone")) if "zone" in saved else None,
            step=saved.number("step", low=SHORTEST_STEP),
            has_repeats=saved.get("has_repeats", bool),
        )


def as_datetime(cell: Any) -> datetime.datetime | None:
    """A cell as a plain datetime or a Timestamp, or None if it is no date."""
    if isinstance(cell, str):
        try:
            return datetime.datetime.fromisoformat(cell.strip())
        except ValueError:
            return None
    if isinstance(cell, np.datetime64):
        moment = cell.astype("M8[us]").item()
        return moment if isinstance(moment, datetime.datetime) else None
    if cell is pd.NaT:
        return None
    if isinstance(cell, datetime.datetime):
        return datetime.datetime.combine(cell.date(), cell.timetz())
    if isinstance(cell, datetime.date):
        return datetime.datetime.combine(cell, datetime.time())
    return cell.start_time if isinstance(cell, pd.Period) else None


def as_dates(seconds: Floats) -> pd.DatetimeIndex:
    """Seconds since 1970 as dates without a zone, to the microsecond."""
    known = ~np.isnan(seconds)
    ticks = np.rint(np.where(known, seconds, 0) * 1e6).astype(np.int64).view("M8[us]")
    return pd.DatetimeIndex(np.where(known, ticks, np.datetime64("NaT", "us")))


def usual_step(steps: Floats) -> float:
    """The median size of the steps between rows that differ in time, or one second if none do."""
    steps = np.abs(steps[np.abs(steps) >= SHORTEST_STEP])
    return round(float(np.quantile(steps, 0.5, method="lower")), 6) if len(steps) else 1.0


def in_zone(dates: pd.DatetimeIndex, name: Any) -> pd.DatetimeIndex:
    """Consecutive rows' wall-clock dates, with the zone that they are in."""
    zone = find_zone(name)
    if not len(dates.dropna()):
        return dates.tz_localize(zone)
    wall = _since_1970(dates)
    utc = Zone.of(zone, years_around(wall)).all_to_utc(wall, usual_step(np.diff(wall)))
    return as_dates(utc).tz_localize("UTC").tz_convert(zone)


def _since_1970(dates: pd.DatetimeIndex) -> Floats:
    return np.asarray((dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
