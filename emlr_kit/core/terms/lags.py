"""Lags: a column after a delay, through a first-order lag. They count rows, or else time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emlr_kit.core.arrays import Floats, exact
from emlr_kit.core.compiler import inline, lean_kernel, row_kernel
from emlr_kit.core.dates.clock import SHORTEST_STEP
from emlr_kit.core.dates.durations import duration_text
from emlr_kit.core.dates.zones import HOUR
from emlr_kit.core.terms.expressions import (
    MISSING,
    Expression,
    exp,
    floor,
    maximum,
    minimum,
    present,
    where,
)
from emlr_kit.core.terms.formulas import TIME, Formula, Push, Symbols
from emlr_kit.core.terms.protocol import SavedFields, Term

MAX_DELAY = 10_000  # rows; the memory holds one value for each
# Time constants, after which the unknown start has faded. A slow lag of a noisy column varies far
# less than the column does, so three would not do.
_SETTLING = 5
# Usual steps. Rows this close are joined by a line however quick the lag, since they may simply
# come from a slower log.
_LONGEST_JOINED = 30
_SHORTEST_BENT = 1.5  # usual steps, for a piece of a dated lag's past; see `DatedLag`
_TERM_LINE, _READINGS_LINE = range(2)
# A dated lag's lines: six single numbers, and then the four numbers of each piece of its past.
_SMOOTHED, _READING, _STAMP, _AGE, _KNOT_AGE, _KNOT_VALUE, _STARTS, _LEVELS, _SLOPES, _BENDS = (
    range(10)
)


@dataclass(frozen=True)
class Lag(Term):
    """At each row the term moves `rate` of the way to the column's value `delay` rows earlier.

    A value that is missing, or outside [low, high], counts as a repeat of the last good one.
    Before the first good value the term is missing; the plant is then taken to have rested there.

    It proposes no terms, since `batch.lags` searches for them by comparing whole fits.
    """

    kind = "lag"

    column: str
    delay: float  # in rows, and whole unless the lag is dated
    time_constant: float  # in rows; zero for a pure delay
    low: float
    high: float

    @property
    def name(self) -> str:
        delay, time_constant = self._lengths
        return f"lag({self.column}, delay={delay}, time_constant={time_constant})"

    @property
    def short_name(self) -> str:
        space = "\N{NO-BREAK SPACE}"
        delay, time_constant = self._lengths
        return f"{self.column} delay{space}{delay} τ{space}{time_constant}"

    @property
    def _lengths(self) -> tuple[str, str]:
        """The delay and the time constant, as they are shown."""
        return f"{self.delay:g}", f"{self.time_constant:g}"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def gain_of(self) -> str:
        return self.column

    @property
    def rate(self) -> float:
        return -math.expm1(-1 / self.time_constant) if self.time_constant else 1.0

    @property
    def lines(self) -> tuple[int, ...]:
        """The term's value; and the column's, from this row back to `delay` rows earlier."""
        return 1, int(self.delay) + 1

    @property
    def settling_rows(self) -> float:
        return self.delay + _SETTLING * self.time_constant

    @property
    def responds_at_once(self) -> bool:
        return self.delay == 0

    @property
    def parameters(self) -> Sequence[float]:
        return self.delay, self.rate, self.low, self.high

    @staticmethod
    @row_kernel
    def step(numbers: Floats, memory: Floats, row: Floats, time: float) -> float:
        reading = row[int(numbers[0])]
        oldest = 1 + int(numbers[1])
        rate, low, high = numbers[2], numbers[3], numbers[4]
        entering = reading if low <= reading <= high else memory[1]
        if memory[0] != memory[0]:
            for at in range(oldest + 1):
                memory[at] = entering
        for at in range(oldest, 1, -1):
            memory[at] = memory[at - 1]
        memory[1] = entering
        memory[0] += rate * (memory[oldest] - memory[0])
        return memory[0]  # type: ignore[no-any-return]

    @classmethod
    def formula(cls, terms: Sequence[Self], symbols: Symbols) -> Formula:
        delays, rates = np.array([(lag.delay, lag.rate) for lag in terms]).T
        last_good = symbols.recall("last_good", _READINGS_LINE)
        entering = _entering(terms, symbols, last_good)

        delayed = entering
        if delays.any():
            delayed = symbols.recall("delayed", _READINGS_LINE, np.maximum(delays - 1, 0))
            if not delays.all():
                delayed = where(symbols.constant("delay", delays) > 0, delayed, entering)
        before = symbols.recall("before", _TERM_LINE)
        has_started = present(before)
        moved = before + symbols.constant("rate", rates) * (delayed - before)
        value = symbols.step("value", where(has_started, moved, entering))
        places = where(has_started, 1, symbols.constant("whole_line", delays + 1))
        return Formula(value, (Push(value), Push(entering, places)))

    def fields(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "delay": int(self.delay),
            "time_constant": float(self.time_constant),
            "low": float(self.low),
            "high": float(self.high),
        }

    @classmethod
    def read(cls, saved: SavedFields) -> "Lag":
        column, low = saved.get("column", str), saved.number("low")
        rest = saved.number("time_constant", low=0), low, saved.number("high", low=low)
        if "row_seconds" not in saved:
            return Lag(column, saved.integer("delay", high=MAX_DELAY), *rest)
        delay = saved.number("delay", low=0, high=MAX_DELAY)
        return DatedLag(column, delay, *rest, saved.number("row_seconds", low=SHORTEST_STEP))

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        ranges = {lag.column: f"within {exact(lag.low)} and {exact(lag.high)}" for lag in terms}
        return [
            f"{terms[0]._arithmetic} The last good value stands in for an x that is missing, or "
            "that is not:",
            *(f"  {column} {limits}" for column, limits in ranges.items()),
        ]

    @property
    def _arithmetic(self) -> str:
        return (
            "At each row, lag(x, delay, time_constant) moves 1 - exp(-1 / time_constant) of the "
            "way to what x was delay rows earlier."
        )


@dataclass(frozen=True)
class DatedLag(Lag):
    """A lag that goes by the rows' times. On rows that are `row_seconds` apart it equals `Lag`.

    The column is taken to run in a straight line from each row to the next, and is smoothed first
    and delayed afterwards. Over u usual steps in which the column changes by `change`,

        decay = exp(-u / time_constant)
        smoothed - column = (smoothed - column before) * decay - change * inertia * (1 - decay) / u

    where inertia is 1 / rate - 1. That is exact for any u, so rows need not be evenly spaced.

    To be delayed, the smoothed column is kept in pieces. The *age*, or time since the start from
    rest, is cut into cells of one usual step, and the first row in a cell is a *knot*. A piece
    joins two knots, and v seconds after the first it is

        level + slope * v + bend * (exp(-v / time_constant) - 1)

    Each cell holds the piece that ends at its knot, or that passes over it. A piece with further
    rows between its knots is straight. So is one of about a usual step, so that a delay between
    two steps is a weighted mean of the two.
    """

    row_seconds: float  # the usual step

    @property
    def _lengths(self) -> tuple[str, str]:
        step = self.row_seconds
        return duration_text(self.delay * step), duration_text(self.time_constant * step)

    @property
    def _arithmetic(self) -> str:
        step = duration_text(self.row_seconds)
        return (
            f"In each {step}, lag(x, delay, time_constant) moves 1 - exp(-{step} / time_constant) "
            "of the way to what x was delay earlier. Between two rows x runs in a straight line, "
            f"and rows without a time are {step} apart. After a long gap a lag starts from rest."
        )

    @property
    def uses_time(self) -> bool:
        return True

    @property
    def responds_at_once(self) -> bool:
        """A row that comes later than the delay is long does reach it."""
        return True

    @property
    def longest_gap(self) -> float:
        """In seconds. After a longer one the lag starts from rest."""
        return max(self.settling_rows, _LONGEST_JOINED) * self.row_seconds

    @property
    def lines(self) -> tuple[int, ...]:
        return (1,) * _STARTS + (math.ceil(self.delay) + 1,) * 4

    def ages(self, seconds: Floats, memory: Floats | None = None) -> Floats:
        """The usual steps from its latest start to each row. `memory` is its own, before them."""
        clock = np.full(_STARTS, np.nan) if memory is None else memory[:_STARTS].copy()
        times = np.require(seconds, np.float64, ["C", "W"])
        _count_ages(np.array([0, *self.parameters], float), clock, times, ages := times.copy())
        return np.asarray(ages / self.row_seconds)

    @property
    def parameters(self) -> Sequence[float]:
        step = self.row_seconds
        speed = 1 / (self.time_constant * step) if self.rate < 1 else 0.0  # of the decay
        trail = (1 / self.rate - 1) * step  # the seconds by which it trails a ramp
        # Time that goes back by less is a clock that was set back, or two rows that were swapped.
        longest_step_back = max(HOUR, 2 * step)
        limits = self.longest_gap, longest_step_back, self.lines[-1]
        return self.low, self.high, step, self.delay * step, speed, trail, *limits

    @staticmethod
    @row_kernel
    def step(numbers: Floats, memory: Floats, row: Floats, time: float) -> float:
        reading = row[int(numbers[0])]
        is_good = numbers[1] <= reading <= numbers[2]
        step, delay, speed, trail = numbers[3], numbers[4], numbers[5], numbers[6]
        cells = int(numbers[9])
        before, age_before = memory[_SMOOTHED], memory[_AGE]
        passed = _time_passed(numbers, memory, time)
        if before != before or passed != passed:
            rest = reading if is_good else np.nan
            memory[_SMOOTHED] = memory[_READING] = memory[_KNOT_VALUE] = rest
            memory[_AGE] = memory[_KNOT_AGE] = 0.0
            _push_piece(memory, cells, cells, (0.0, rest, 0.0, 0.0))
            return rest

        age = age_before + passed
        entering = reading if is_good else memory[_READING]
        change, behind = entering - memory[_READING], before - memory[_READING]
        decay = math.exp(-speed * passed)
        mean_speed = (1 - decay) / passed if passed > 0 else speed
        smoothed = entering + (behind * decay - change * trail * mean_speed)
        memory[_SMOOTHED], memory[_READING], memory[_AGE] = smoothed, entering, age

        start, level = memory[_KNOT_AGE], memory[_KNOT_VALUE]
        is_bent = start == age_before and passed > _SHORTEST_BENT * step
        bend = behind + change * trail / passed if is_bent else 0.0
        slope = (smoothed - level - bend * (decay - 1)) / (age - start) if age > start else 0.0
        knot_cell = _cell(start, step)
        newest = start, level, slope, bend
        value = smoothed
        if delay > 0:
            wanted = age - delay
            if wanted < start:
                at = _STARTS + _within(knot_cell - _cell(wanted, step), cells - 1)
                if at > _STARTS and memory[at - 1] <= wanted:
                    at -= 1
                start, level = memory[at], memory[at + cells]
                slope, bend = memory[at + 2 * cells], memory[at + 3 * cells]
            value = level
            if wanted > start:
                value += slope * (wanted - start) + bend * (math.exp(-speed * (wanted - start)) - 1)
        places = _within(_cell(age, step) - knot_cell, cells)
        if places:
            memory[_KNOT_AGE], memory[_KNOT_VALUE] = age, smoothed
            _push_piece(memory, cells, places, newest)
        return value  # type: ignore[no-any-return]

    @classmethod
    def formula(cls, terms: Sequence[Self], symbols: Symbols) -> Formula:
        named = symbols.step
        names = "step", "delay", "speed", "trail", "longest_gap", "longest_step_back", "cells"
        numbers = np.array([lag.parameters for lag in terms]).T[2:]
        step, delay, speed, trail, longest_gap, longest_back, cells = map(
            symbols.constant, names, numbers
        )

        def cell(age: Expression) -> Expression:
            return floor(age / step + 0.5)

        stamp = symbols.recall("stamp", _STAMP)
        elapsed = named("elapsed", where(present(TIME) & present(stamp), TIME - stamp, step))
        new_stamp = where(present(TIME), TIME, where(present(stamp), stamp + step, MISSING))
        before, last_age = symbols.recall("before", _SMOOTHED), symbols.recall("last_age", _AGE)
        is_near = (elapsed <= longest_gap) & (elapsed + minimum(longest_back, last_age) > 0)
        has_run = present(before) & (is_near | elapsed.equals(0))
        goes_on = named("goes_on", where(has_run, 1, 0)) > 0

        def running(name: str, value: Expression, at_rest: Expression | float) -> Expression:
            return named(name, where(goes_on, value, at_rest))

        last_good = running("last_good", symbols.recall("last_reading", _READING), MISSING)
        entering = _entering(terms, symbols, last_good)
        passed = named("passed", where(elapsed < 0, step, elapsed))
        age = running("age", last_age + passed, 0)
        change = running("change", entering - last_good, 0)
        behind = running("behind", before - last_good, 0)
        decay = named("decay", exp(-speed * passed))
        mean_speed = where(passed > 0, (1 - decay) / passed, speed)
        moved = entering + (behind * decay - change * trail * mean_speed)
        smoothed = running("smoothed", moved, entering)

        start = running("start", symbols.recall("knot_age", _KNOT_AGE), 0)
        level = running("level", symbols.recall("knot_value", _KNOT_VALUE), entering)
        is_bent = goes_on & start.equals(last_age) & (passed > _SHORTEST_BENT * step)
        bend = named("bend", where(is_bent, behind + change * trail / passed, 0))
        rise = smoothed - level - bend * (decay - 1)
        slope = named("slope", where(age > start, rise / (age - start), 0))
        knot_cell = named("knot_cell", cell(start))
        places = running("places", minimum(cell(age) - knot_cell, cells), cells)
        newest = {"start": start, "level": level, "slope": slope, "bend": bend}

        value = smoothed
        if any(lag.delay for lag in terms):
            wanted = named("wanted", age - delay)
            back = named("back", knot_cell - cell(wanted))
            next_start = symbols.recall_at("next_start", _STARTS, back - 1)
            back = named("piece", where(goes_on & (next_start <= wanted), back - 1, back))
            is_earlier = goes_on & (wanted < start)
            start, level, slope, bend = (
                named(
                    f"piece_{name}",
                    where(is_earlier, symbols.recall_at(f"old_{name}", line, back), own),
                )
                for line, (name, own) in enumerate(newest.items(), _STARTS)
            )
            into = named("into", maximum(wanted - start, 0))
            delayed = level + (slope * into + bend * (exp(-speed * into) - 1))
            value = where(goes_on & (delay > 0), delayed, smoothed)
        is_knot = named("is_knot", minimum(places, 1))
        singles = Push(smoothed), Push(entering), Push(new_stamp), Push(age)
        knot = Push(age, is_knot), Push(smoothed, is_knot)
        return Formula(value, (*singles, *knot, *(Push(each, places) for each in newest.values())))

    def fields(self) -> dict[str, Any]:
        dated = {"delay": float(self.delay), "row_seconds": float(self.row_seconds)}
        return super().fields() | dated


def _entering(terms: Sequence[Lag], symbols: Symbols, last_good: Expression) -> Expression:
    reading = symbols.source("source")
    low = symbols.constant("low", [lag.low for lag in terms])
    high = symbols.constant("high", [lag.high for lag in terms])
    is_good = present(reading) & (reading >= low) & (reading <= high)
    return symbols.step("entering", where(is_good, reading, last_good))


@inline
def _time_passed(numbers: Floats, memory: Floats, time: float) -> float:
    """The seconds since the last row, or NaN if this one starts from rest. It notes the time."""
    step, longest_gap, longest_back = numbers[3], numbers[7], numbers[8]
    elapsed = time - memory[_STAMP]
    elapsed = elapsed if elapsed == elapsed else step
    memory[_STAMP] = time if time == time else memory[_STAMP] + step
    if elapsed >= 0:
        return elapsed if elapsed <= longest_gap else np.nan
    return step if -elapsed < longest_back and -elapsed < memory[_AGE] else np.nan


@lean_kernel
def _count_ages(numbers: Floats, memory: Floats, times: Floats, ages: Floats) -> None:
    for row in range(len(times)):
        age = _time_passed(numbers, memory, times[row]) + memory[_AGE]
        ages[row] = memory[_AGE] = age if age == age else 0.0


@inline
def _cell(age: float, step: float) -> float:
    return np.floor(age / step + 0.5)  # type: ignore[no-any-return]


@inline
def _within(count: float, most: int) -> int:
    """From zero to `most`, even for the NaN that a damaged memory could give."""
    return most if count >= most else int(count) if count > 0 else 0


@inline
def _push_piece(memory: Floats, cells: int, places: int, piece: tuple[float, ...]) -> None:
    # One move shifts all four lines. What spills from one into the next is then overwritten.
    for at in range(_STARTS + 4 * cells - 1, _STARTS + places - 1, -1):
        memory[np.uint64(at)] = memory[np.uint64(at - places)]
    for line in range(4):
        for at in range(places):
            memory[_STARTS + line * cells + at] = piece[line]
