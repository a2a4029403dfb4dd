"""Lagged terms: a column some rows late, through a first-order lag."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.terms.lags import MAX_DELAY, Lag

__all__ = ["MAX_DELAY", "Lag", "advance", "advance_rows", "empty_memory", "pack_filters"]

Class = TypeVar("Class")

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
    for row in rows:
        advance(filters, memory, row)


def formerly(old: str, new: str) -> Callable[[Class], Class]:
    """Let a dataclass take a field by its former name too."""

    def decorate(cls: Any) -> Any:
        start = cls.__init__

        def __init__(self: Any, *values: Any, **fields: Any) -> None:
            if old in fields:
                fields[new] = fields.pop(old)
            start(self, *values, **fields)

        cls.__init__ = __init__
        return cls

    return decorate
