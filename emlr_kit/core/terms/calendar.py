"""Calendar terms: numbers that follow from a row's time alone, by the plant's own clock."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline, row_kernel
from emlr_kit.core.dates.calendar import (
    EARLY,
    FIRST_WEEKDAY,
    HOLIDAY,
    KINDS_OF_DAY,
    MONTH,
    MONTHS,
    YEAR,
    Calendar,
)
from emlr_kit.core.dates.zones import DAY, HOUR, start_of
from emlr_kit.core.terms.calendar_text import (
    MONTH_NAMES,
    calendar_text,
    days_text,
    profile_lines,
    table_lines,
    time_of_day,
    week_text,
)
from emlr_kit.core.terms.expressions import (
    MISSING,
    Expression,
    floor,
    look_up,
    modulo,
    present,
    step_function,
    where,
)
from emlr_kit.core.terms.formulas import TIME, Formula, Symbols
from emlr_kit.core.terms.protocol import SavedFields, Term

SLOTS = (1, 24, 48, 96)  # of a day, in a profile
_DIGITS = 4  # of a table's largest value; so the summary can show the table exactly, and in brief
_WEEKDAY, _HOUR, _PROFILE, _SEASON, _OUTSIDE = range(5)
_HEAD = 3  # the step's first numbers: which kind it is, and how many changes and holidays follow


def calendar_terms(
    calendar: Calendar,
    *,
    weekday: bool = False,
    hour: bool = False,
    profile: Any = None,
    season: Any = None,
) -> tuple[Term, ...]:
    """The terms that are asked for, and with them the check of the calendar's years.

    `profile` has shape (8, slots) and `season` (12,). Both are rounded.
    """
    terms: list[Term] = []
    if weekday:
        terms.append(Weekday(calendar))
    if hour:
        terms.append(Hour(calendar))
    if profile is not None:
        if np.shape(profile) not in [(KINDS_OF_DAY, slots) for slots in SLOTS]:
            raise ValueError(f"A profile cannot have shape {np.shape(profile)}.")
        terms.append(Profile(calendar, _rounded(profile)))
    if season is not None:
        terms.append(Season(calendar, _rounded(np.reshape(season, MONTHS))))
    if terms and calendar.years:
        terms.append(OutsideYears(calendar))
    return tuple(terms)


def _rounded(values: Any) -> tuple[float, ...]:
    largest = float(np.abs(values).max()) or 1.0
    decimals = _DIGITS - 1 - math.floor(math.log10(largest))
    return tuple(round(value, decimals) + 0.0 for value in np.ravel(values).tolist())


@inline
def _count_at_most(numbers: Floats, start: int, count: int, value: float) -> int:
    """Bisect the rising numbers from `start`."""
    low = 0
    while low < count:
        middle = (low + count) >> 1
        if numbers[start + middle] <= value:
            low = middle + 1
        else:
            count = middle
    return low


@inline
def _position(value: float, last: float) -> int:
    """A place in a table, which is valid however absurd the time."""
    return int(value if 0 <= value <= last else last if value > last else 0.0)


@dataclass(frozen=True)
class CalendarTerm(Term):
    """The kinds share one step, so that a model with all of them compiles it once."""

    code: ClassVar[int]

    calendar: Calendar

    @property
    def name(self) -> str:
        return f"{self.kind}({self.calendar.time})"

    @property
    def short_name(self) -> str:
        return self.kind

    @property
    def sources(self) -> tuple[str, ...]:
        return ()

    @property
    def needs_time(self) -> bool:
        return True

    @property
    def own_parameters(self) -> Sequence[float]:
        return ()

    @property
    def parameters(self) -> Sequence[float]:
        zone, days = self.calendar.zone, self.calendar.holiday_days
        changes, offsets = (zone.changes, zone.offsets) if zone else ((), (0.0,))
        return self.code, len(changes), len(days), *changes, *offsets, *days, *self.own_parameters

    @staticmethod
    @row_kernel
    def step(numbers: Floats, memory: Floats, row: Floats, time: float) -> float:
        if time != time:
            return math.nan
        code, n_changes, n_holidays = numbers[0], int(numbers[1]), int(numbers[2])
        time += EARLY
        offsets = _HEAD + n_changes
        holidays = offsets + n_changes + 1
        own = holidays + n_holidays
        wall = time + numbers[offsets + _count_at_most(numbers, _HEAD, n_changes, time)]
        if code == _OUTSIDE:
            return 0.0 if numbers[own] <= wall < numbers[own + 1] else 1.0
        if code == _SEASON:
            place = (wall - np.floor(wall / YEAR) * YEAR) / MONTH + 0.5
            before = np.floor(place)
            at = own + _position(before, MONTHS)
            return numbers[at] + (place - before) * (numbers[at + 1] - numbers[at])  # type: ignore[no-any-return]
        day = np.floor(wall / DAY)
        if code == _HOUR:
            return np.floor((wall - day * DAY) / numbers[own]) * numbers[own] / HOUR  # type: ignore[no-any-return]
        kind = day + FIRST_WEEKDAY - np.floor((day + FIRST_WEEKDAY) / 7) * 7
        past = _count_at_most(numbers, holidays, n_holidays, day)
        if past and numbers[holidays + past - 1] == day:
            kind = HOLIDAY
        if code == _WEEKDAY:
            return kind  # type: ignore[no-any-return]
        slots = numbers[own]
        place = kind * slots + np.floor((wall - day * DAY) / (DAY / slots))
        return numbers[own + 1 + _position(place, KINDS_OF_DAY * slots - 1)]  # type: ignore[no-any-return]

    @classmethod
    def formula(cls, terms: Sequence[Self], symbols: Symbols) -> Formula:
        (term,) = terms  # their names would be the same
        value = term.expression(_local(term.calendar))
        return Formula(where(present(TIME), value, MISSING))

    @abstractmethod
    def expression(self, local: "LocalTime") -> Expression:
        """Its value, for a row that has a time."""

    def fields(self) -> dict[str, Any]:
        return {"calendar": self.calendar.fields()}

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        return cls(Calendar.read(saved.section("calendar")))

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        return []  # a rule has it in words

    def remark(self, slopes: Floats) -> str:
        return (
            f"The calendar is read from {self.calendar.time!r}, which every row needs. It follows "
            f"{calendar_text(self.calendar)}."
        )


class LocalTime:
    """The steps that the kinds' formulas share. A missing time counts as zero in them."""

    def __init__(self, calendar: Calendar) -> None:
        self.wall = where(present(TIME), TIME + EARLY, 0).called("calendar_time")
        if zone := calendar.zone:
            offset = step_function("utc_offset", zone.changes, zone.offsets, self.wall)
            self.wall = (self.wall + offset).called("local_time")
        day = floor(self.wall / DAY).called("local_day")
        self.second_of_day = (self.wall - day * DAY).called("second_of_day")
        kind = modulo(day + FIRST_WEEKDAY, 7)
        if days := calendar.holiday_days:
            # The latest holiday so far takes one break for each, where a flag would take two.
            latest = step_function("latest_holiday", days, (days[0], *days), day)
            kind = where(latest.equals(day), HOLIDAY, kind)
        self.kind_of_day = kind.called("kind_of_day")


_local = lru_cache(maxsize=8)(LocalTime)  # a target works out the same object only once


@dataclass(frozen=True)
class Weekday(CalendarTerm):
    """0 for Monday to 6 for Sunday, and 7 for a holiday."""

    kind = "weekday"
    code = _WEEKDAY
    in_equations = False

    def expression(self, local: LocalTime) -> Expression:
        return local.kind_of_day

    def words(self, low: float, high: float) -> str:
        kinds = range(KINDS_OF_DAY if self.calendar.holiday_days else HOLIDAY)
        return days_text([kind for kind in kinds if low < kind <= high])


@dataclass(frozen=True)
class Hour(CalendarTerm):
    """The time of day in hours, rounded down to the calendar's `minutes`."""

    kind = "hour"
    code = _HOUR
    in_equations = False

    @property
    def own_parameters(self) -> Sequence[float]:
        return (60 * self.calendar.minutes,)

    def expression(self, local: LocalTime) -> Expression:
        (tick,) = self.own_parameters
        return floor(local.second_of_day / tick) * tick / HOUR

    def words(self, low: float, high: float) -> str:
        minutes = self.calendar.minutes
        hours = np.arange(0, DAY, 60 * minutes) / HOUR
        start, end = (minutes * np.searchsorted(hours, [low, high], side="right")).tolist()
        return f"{time_of_day(start)} to {time_of_day(end)}" if start < end else ""


@dataclass(frozen=True)
class TableTerm(CalendarTerm):
    """A shape that the fit found, and that each leaf scales."""

    sizes: ClassVar[Sequence[int]]

    values: tuple[float, ...]

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"values": list(self.values)}

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        if len(values := saved.numbers("values")) not in cls.sizes:
            raise saved.refuse("values", f"cannot have {len(values)} entries")
        return cls(Calendar.read(saved.section("calendar")), values)


@dataclass(frozen=True)
class Profile(TableTerm):
    """A value for each slot of each kind of day, with Monday's first."""

    kind = "profile"
    code = _PROFILE
    sizes = tuple(KINDS_OF_DAY * slots for slots in SLOTS)

    @property
    def slots(self) -> int:
        return len(self.values) // KINDS_OF_DAY

    @property
    def table(self) -> Floats:
        """Shape (kinds of day, slots), for the kinds that the calendar has."""
        table = np.reshape(self.values, (KINDS_OF_DAY, -1))
        return table if self.calendar.holiday_days else table[:HOLIDAY]

    @property
    def own_parameters(self) -> Sequence[float]:
        return self.slots, *self.values

    def expression(self, local: LocalTime) -> Expression:
        place = local.kind_of_day * self.slots + floor(local.second_of_day / (DAY / self.slots))
        return look_up("profile_table", self.values, place.called("profile_place"))

    def words(self, low: float, high: float) -> str:
        return week_text((low < self.table) & (self.table <= high))

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        (term,) = terms
        lines = profile_lines(term.table.tolist())
        when = "on each day" if term.slots == 1 else "from each of these times until the next"
        return [f"{term.name} is, {when}:", *lines]


@dataclass(frozen=True)
class Season(TableTerm):
    """A broken line around the year, through a value at the middle of each twelfth of it."""

    kind = "season"
    code = _SEASON
    sizes = (MONTHS,)
    in_rules = False

    @property
    def own_parameters(self) -> Sequence[float]:
        """From one December to the second January after it."""
        return self.values[-1], *self.values, self.values[0]

    def expression(self, local: LocalTime) -> Expression:
        place = (modulo(local.wall, YEAR) / MONTH + 0.5).called("season_place")
        before = floor(place).called("season_month")
        start = look_up("season_start", self.own_parameters[:-1], before)
        return start + (place - before) * look_up(
            "season_rise", np.diff(self.own_parameters), before
        )

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        (term,) = terms
        return [
            f"{term.name} runs in straight lines between these values, at the middle of each "
            "twelfth of the year:",
            *table_lines(MONTH_NAMES, {"": term.values}),
        ]


@dataclass(frozen=True)
class OutsideYears(CalendarTerm):
    """1 in a year for which the calendar has no clock changes or holidays, and otherwise 0.

    It is 0 in every training row. So the check of each feature's range flags such a year, in
    Python and in every export.
    """

    kind = "outside_years"
    code = _OUTSIDE
    in_rules = False
    in_equations = False

    @property
    def years(self) -> tuple[int, int]:
        assert self.calendar.years is not None
        return self.calendar.years

    @property
    def own_parameters(self) -> Sequence[float]:
        return start_of(self.years[0]), start_of(self.years[1] + 1)

    def expression(self, local: LocalTime) -> Expression:
        start, end = self.own_parameters
        return where((local.wall >= start) & (local.wall < end), 0, 1)

    @classmethod
    def read(cls, saved: SavedFields) -> Self:
        if (term := super().read(saved)).calendar.years is None:
            raise saved.refuse("calendar", "has no years")
        return term

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        (term,) = terms
        zone = term.calendar.zone
        known = ["clock changes"] if zone and zone.changes else []
        known += ["holidays"] if term.calendar.holidays else []
        return [
            f"The {' and '.join(known)} cover {term.years[0]} to {term.years[1]}. A row outside "
            f"those years is out of range, by {term.name}."
        ]
