"""The plant's calendar: the time of day, the kind of day and the season of a row's time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.dates.holidays import Holidays, find_holidays
from emlr_kit.core.dates.zones import DAY, HOUR, Zone, read_years
from emlr_kit.core.terms.protocol import SavedFields

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
HOLIDAY = len(DAY_NAMES)  # the eighth kind of day
KINDS_OF_DAY = HOLIDAY + 1
FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
MONTHS = 12
YEAR = 31_556_952  # seconds in the mean Gregorian year, which strays from the dates by about a day
MONTH = YEAR // MONTHS
EARLY = 5.0  # seconds by which a stamp may fall short of the hour that it means, as loggers' do
_MINUTES = (1, 5, 10, 15, 30, 60)  # the round numbers on which a rule about the hour may fall


@dataclass(frozen=True)
class Calendar:
    """Its methods take seconds as `core.dates.clock` counts them, shape (n,), and keep NaN."""

    time: str  # the clock's name
    zone: Zone | None
    holidays: Holidays | None
    # The hour is rounded down to so many minutes, so that a rule says exactly when it starts.
    minutes: int

    @classmethod
    def of(cls, clock: Clock, seconds: Floats, holidays: Any = None) -> Self:
        """For training rows at these `seconds`. `holidays` is the estimator's parameter."""
        found = None if holidays is None else find_holidays(holidays, clock.wall(seconds))
        minutes = max(each for each in _MINUTES if each <= max(round(clock.step / 60), 1))
        return cls(clock.name, clock.zone, found, minutes)

    @property
    def years(self) -> tuple[int, int] | None:
        """The first and last year of its clock changes and holidays, or None if it has neither."""
        spans = [self.holidays.years] if self.holidays else []
        spans += [self.zone.years] if self.zone and self.zone.changes else []
        return (max(span[0] for span in spans), min(span[1] for span in spans)) if spans else None

    @property
    def holiday_days(self) -> tuple[float, ...]:
        return self.holidays.days if self.holidays else ()

    def wall(self, seconds: Floats) -> Floats:
        return seconds + EARLY if self.zone is None else self.zone.to_wall(seconds + EARLY)

    def hour(self, seconds: Floats) -> Floats:
        """From 0 up to 24."""
        wall, tick = self.wall(seconds), 60 * self.minutes
        return np.asarray(np.floor((wall - np.floor(wall / DAY) * DAY) / tick) * tick / HOUR)

    def kind_of_day(self, seconds: Floats) -> Floats:
        """0 for Monday to 6 for Sunday, or HOLIDAY."""
        day = np.floor(self.wall(seconds) / DAY)
        return np.where(np.isin(day, self.holiday_days), HOLIDAY, (day + FIRST_WEEKDAY) % 7)

    def month(self, seconds: Floats) -> Floats:
        """The position in the year, from 0 up to 12. The middle of January is 0.5."""
        return self.wall(seconds) % YEAR / MONTH

    def season_weights(self, seconds: Floats) -> Floats:
        """What each of a season's 12 values counts for in each row, shape (n, 12)."""
        place = self.month(seconds) - 0.5
        before = np.floor(np.nan_to_num(place)).astype(np.int64)
        rows = np.arange(len(place))
        weights = np.zeros((len(place), MONTHS))
        weights[rows, before] = 1 - (place - before)  # December's is at -1
        weights[rows, (before + 1) % MONTHS] = place - before
        return weights

    def fields(self) -> dict[str, Any]:
        holidays = self.holidays and {
            "name": self.holidays.name,
            "first_year": self.holidays.years[0],
            "last_year": self.holidays.years[1],
            "days": list(map(int, self.holidays.days)),
        }
        zone = self.zone and self.zone.fields()
        return {"time": self.time, "zone": zone, "holidays": holidays, "minutes": self.minutes}

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        if (minutes := saved.integer("minutes")) not in _MINUTES:
            raise saved.refuse("minutes", f"should be one of {_MINUTES}")
        return cls(
            time=saved.get("time", str),
            zone=Zone.read(saved.section("zone")) if "zone" in saved else None,
            holidays=_read_holidays(saved.section("holidays")) if "holidays" in saved else None,
            minutes=minutes,
        )


def _read_holidays(saved: SavedFields) -> Holidays:
    days = saved.numbers("days", low=-(2**31), high=2**31, rising=True)
    if not all(day.is_integer() for day in days):
        raise saved.refuse("days", "should be whole numbers")
    return Holidays(saved.get("name", str), days, read_years(saved))
