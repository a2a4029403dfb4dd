"""When a replay learns each label: so many rows after its own, or once it has become known."""

import heapq
import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.dates.durations import is_duration, read_duration

MAX_DELAY = 2**20  # rows; they wait in memory and in the file
_ROUNDING = 1e-6  # seconds by which a time plus a delay may miss the time of a row


class Schedule(NamedTuple):
    """The labels that fall due, in the order in which they are learned."""

    rows: Ints
    before: Ints  # the row before whose prediction each is learned; it may be one past the last


def read_delay(delay: Any) -> int | float:
    """The parameter `delay`: an int of rows, or a float of seconds."""
    if is_duration(delay):
        if (seconds := read_duration(delay)) >= 0:
            return seconds
    elif isinstance(delay, Integral) and 1 <= int(delay) <= MAX_DELAY:
        return int(delay)
    raise ValueError(
        f'delay must be from 1 to {MAX_DELAY:,} rows, or a duration such as "2h", but is {delay!r}.'
    )


def by_rows(n_rows: int, first_new: int, delay: int) -> Schedule:
    """The rows before `first_new` were predicted by an earlier call."""
    rows = np.arange(max(n_rows + 1 - delay, 0))
    return Schedule(rows, np.maximum(rows + delay, first_new))


def by_time(known: Floats, times: Floats) -> Schedule:
    """Each label is learned before the first later row whose time has reached its `known`.

    `times` are those of the new rows, which are the last. A label whose `known` is NaN is due at
    once. The times need not rise, so a heap holds the labels that are on their way.
    """
    moments = np.where(np.isnan(known), -np.inf, known - _ROUNDING).tolist()
    first_new = len(known) - len(times)
    waiting = sorted(zip(moments[:first_new], range(first_new), strict=True))
    due = []

    def release(now: float, before: int) -> None:
        while waiting and waiting[0][0] <= now:
            due.append((heapq.heappop(waiting)[1], before))

    now = -math.inf
    for row, time in enumerate(times.tolist(), first_new):
        now = now if math.isnan(time) else time
        release(now, row)
        heapq.heappush(waiting, (moments[row], row))
    release(now, len(known))
    return Schedule(*np.array(due, dtype=np.int64).reshape(-1, 2).T.copy())
