"""A time zone as a table of its clock changes, which no later release of tzdata can alter."""

import datetime
import math
import re
from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms.protocol import SavedFields

HOUR = 3_600
DAY = 24 * HOUR
WEEK = 7 * DAY
# Years beyond a history, for which clock changes and holidays are kept. They outlast a plant's
# model, and still make tables that an export can print.
_YEARS_BEFORE, _YEARS_AFTER = 5, 25
FIRST_YEAR, LAST_YEAR = datetime.MINYEAR + 1, datetime.MAXYEAR - 1


def start_of(year: int) -> int:
    """Seconds from 1970 to a year's first midnight."""
    return (datetime.date(year, 1, 1) - datetime.date(1970, 1, 1)).days * DAY


def year_of(seconds: float) -> int:
    return 1970 + int(np.datetime64(math.floor(seconds), "s").astype("M8[Y]").astype(int))


def years_around(seconds: Floats) -> tuple[int, int]:
    """The first and last year that a model of these times should cover."""
    first = year_of(np.nanmin(seconds)) - _YEARS_BEFORE
    last = year_of(np.nanmax(seconds)) + _YEARS_AFTER
    return max(first, FIRST_YEAR), min(last, LAST_YEAR)


def find_zone(name: Any) -> datetime.tzinfo:
    """The zone that the parameter `timezone` names."""
    found: datetime.tzinfo | None = None
    if isinstance(name, str | datetime.tzinfo):
        with suppress(LookupError, ValueError, OSError):
            found = cast(datetime.tzinfo, pd.Timestamp(0, tz=name).tzinfo)
    if found is None:
        raise ValueError(f'timezone must name a zone, such as "Europe/Berlin", but is {name!r}.')
    return found


def standard_zone(zone: Any) -> Any:
    """The standard library's zone in place of one from pytz, which pandas 2 uses, or dateutil.

    Theirs can lack clock changes after 2037, and pytz has another object for each season.
    """
    from_file = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", str(zone))
    name = from_file[1] if from_file else getattr(zone, "zone", None)
    if name:
        with suppress(LookupError, ValueError):  # a file such as /etc/localtime names no zone
            return ZoneInfo(name)
    return zone


@dataclass(frozen=True)
class Zone:
    """Outside its years, the clock stays as it was at the nearer end of them."""

    name: str
    years: tuple[int, int]  # the first and the last
    changes: tuple[float, ...]  # when the clocks change, in seconds since 1970 UTC
    offsets: tuple[float, ...]  # seconds ahead of UTC: before each change, and after the last

    @classmethod
    def of(cls, zone: datetime.tzinfo, years: tuple[int, int]) -> Self:
        zone = standard_zone(zone)

        def offset(moment: int) -> float:
            ahead = datetime.datetime.fromtimestamp(moment, zone).utcoffset()
            return ahead.total_seconds() if ahead else 0.0

        weeks = range(start_of(years[0]) - WEEK, start_of(years[1] + 1) + WEEK, WEEK)
        changes = []
        offsets = [offset(weeks[0])]
        for end in weeks:
            if (later := offset(end)) != offsets[-1]:
                week = range(end - WEEK, end + 1)
                first = bisect_left(week, True, key=lambda moment: offset(moment) != offsets[-1])
                changes.append(float(week[first]))
                offsets.append(later)
        return cls(str(zone), years, tuple(changes), tuple(offsets))

    def to_wall(self, utc: Floats) -> Floats:
        passed = np.searchsorted(self.changes, utc, side="right")
        return np.asarray(utc + np.array(self.offsets)[passed])

    def to_utc(self, wall: float, previous: float, step: float) -> float:
        """When the clocks go back, an hour comes twice.

        A time in it is in the second pass if the `previous` row, in UTC, is already past the first.
        """
        k = bisect_right(self.wall_changes, wall)
        first = wall - self.offsets[k]
        if k == len(self.changes) or (second := wall - self.offsets[k + 1]) < self.changes[k]:
            return first
        has_passed = first < previous or (first == previous and step >= second - first)
        return second if has_passed and previous <= second else first

    def all_to_utc(self, wall: Floats, step: float) -> Floats:
        """`to_utc` for consecutive rows."""
        k = np.searchsorted(self.wall_changes, wall, side="right")
        utc: Floats = wall - np.array(self.offsets)[k]
        repeats_from = np.append(np.add(self.changes, self.offsets[1:]), np.inf)
        for row in np.flatnonzero(wall >= repeats_from[k]):
            utc[row] = self.to_utc(wall[row], utc[row - 1] if row else math.nan, step)
        return utc

    @cached_property
    def wall_changes(self) -> list[float]:
        """The wall clock's first reading that can only be after each change."""
        return [at + max(self.offsets[k : k + 2]) for k, at in enumerate(self.changes)]

    def fields(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "first_year": self.years[0],
            "last_year": self.years[1],
            "changes": list(self.changes),
            "offsets": list(self.offsets),
        }

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        changes = saved.numbers("changes", rising=True)
        offsets = saved.numbers("offsets", low=-DAY, high=DAY)
        if len(offsets) != len(changes) + 1:
            raise saved.refuse("offsets", "should have one more entry than the changes")
        return cls(saved.get("name", str), read_years(saved), changes, offsets)


def read_years(saved: SavedFields) -> tuple[int, int]:
    first = saved.integer("first_year", FIRST_YEAR, LAST_YEAR)
    return first, saved.integer("last_year", first, LAST_YEAR)
