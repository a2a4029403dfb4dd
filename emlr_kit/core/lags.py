"""Lagged terms: a column some rows late, through a first-order lag."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline, lean_kernel

MAX_DELAY = 10_000  # rows; the memory holds one value for each

FILTER = np.dtype(
    [
        ("source", "i8"),  # the feature that it reads
        ("feature", "i8"),  # and the one that it writes
        ("start", "i8"),  # of its part of the memory
        ("delay", "i8"),
        ("rate", "f8"),
        ("low", "f8"),
        ("high", "f8"),
    ]
)


@dataclass(frozen=True)
class Lag:
    """At each row the term moves `rate` of the way to the column's value `delay` rows earlier.

    A value that is missing, or outside [low, high], counts as a repeat of the last good one.
    Before the first good value the term is missing; the plant is then taken to have rested there.
    """

    column: str
    delay: int
    time_constant: float  # in rows; zero for a pure delay
    low: float
    high: float

    @property
    def name(self) -> str:
        return f"lag({self.column}, delay={self.delay}, time_constant={self.time_constant:g})"

    @property
    def rate(self) -> float:
        return -math.expm1(-1 / self.time_constant) if self.time_constant else 1.0

    @property
    def memory_size(self) -> int:
        """The term's value, then the column's from this row back to `delay` rows earlier."""
        return self.delay + 2


def pack_filters(lags: Sequence[Lag], inputs: Sequence[str]) -> Records:
    """The lags for kernels. Their terms follow the raw numeric `inputs` in an encoded row."""
    filters, start = np.zeros(len(lags), FILTER), 0
    for k, lag in enumerate(lags):
        source = inputs.index(lag.column)
        filters[k] = source, len(inputs) + k, start, lag.delay, lag.rate, lag.low, lag.high
        start += lag.memory_size
    return filters


def empty_memory(lags: Sequence[Lag]) -> Floats:
    return np.full(sum(lag.memory_size for lag in lags), np.nan)


@inline
def advance(filters: Records, memory: Floats, row: Floats) -> None:
    """Take an encoded row into the memory, and write its lagged terms into it."""
    for each in filters:
        term, newest, oldest = each.start, each.start + 1, each.start + 1 + each.delay
        value = row[each.source]
        value = value if each.low <= value <= each.high else memory[newest]
        if memory[term] != memory[term]:
            for at in range(term, oldest + 1):
                memory[at] = value
        for at in range(oldest, newest, -1):
            memory[at] = memory[at - 1]
        memory[newest] = value
        memory[term] += each.rate * (memory[oldest] - memory[term])
        row[each.feature] = memory[term]


@lean_kernel
def advance_rows(filters: Records, memory: Floats, rows: Floats) -> None:
    """`advance` through consecutive rows, shape (n, features), in C order."""
    for row in rows:
        advance(filters, memory, row)
