"""Lags: a column some rows late, through a first-order lag."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emlr_kit.core.arrays import Floats, exact
from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.terms.expressions import present, where
from emlr_kit.core.terms.formulas import Formula, Push, Symbols
from emlr_kit.core.terms.protocol import SavedFields, Term

MAX_DELAY = 10_000  # rows; the memory holds one value for each
# Time constants, after which the unknown start has faded. A slow lag of a noisy column varies far
# less than the column does, so three would not do.
_SETTLING = 5
_TERM_LINE, _READINGS_LINE = range(2)


def rows_to_settle(delay: float, time_constant: float) -> float:
    return delay + _SETTLING * time_constant


@dataclass(frozen=True)
class Lag(Term):
    """At each row the term moves `rate` of the way to the column's value `delay` rows earlier.

    A value that is missing, or outside [low, high], counts as a repeat of the last good one.
    Before the first good value the term is missing; the plant is then taken to have rested there.

    It proposes no terms, since `batch.lags` searches for them by comparing whole fits.
    """

    kind = "lag"

    column: str
    delay: int
    time_constant: float  # in rows; zero for a pure delay
    low: float
    high: float

    @property
    def name(self) -> str:
        return f"lag({self.column}, delay={self.delay}, time_constant={self.time_constant:g})"

    @property
    def short_name(self) -> str:
        space = "\N{NO-BREAK SPACE}"
        return f"{self.column} delay{space}{self.delay} τ{space}{self.time_constant:g}"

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
        return 1, self.delay + 1

    @property
    def settling_rows(self) -> float:
        return rows_to_settle(self.delay, self.time_constant)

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
        delays, rates, lows, highs = np.array([lag.parameters for lag in terms]).T
        reading = symbols.source("source")
        low, high = symbols.constant("low", lows), symbols.constant("high", highs)
        is_good = present(reading) & (reading >= low) & (reading <= high)
        last_good = symbols.recall("last_good", _READINGS_LINE)
        entering = symbols.step("entering", where(is_good, reading, last_good))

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
    def read(cls, saved: SavedFields) -> Self:
        low = saved.number("low")
        return cls(
            column=saved.get("column", str),
            delay=saved.integer("delay", high=MAX_DELAY),
            time_constant=saved.number("time_constant", low=0),
            low=low,
            high=saved.number("high", low=low),
        )

    @classmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        ranges = {lag.column: f"within {exact(lag.low)} and {exact(lag.high)}" for lag in terms}
        return [
            "At each row, lag(x, delay, time_constant) moves 1 - exp(-1 / time_constant) of the "
            "way to what x was delay rows earlier. Its coefficient is a gain. The last good "
            "value stands in for an x that is missing, or that is not:",
            *(f"  {column} {limits}" for column, limits in ranges.items()),
        ]

    def remark(self, slopes: Floats) -> str:
        low, high = f"{slopes.min():.3g}", f"{slopes.max():.3g}"
        gain = low if low == high else f"from {low} to {high} by leaf"
        return (
            f"Lag of {self.column}: delay {self.delay}, time constant {self.time_constant:g} "
            f"(in rows), gain {gain}."
        )
