"""Rows at a fixed step, for readings that have no rows in common."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.dates.durations import duration_text, is_duration, read_duration
from emlr_kit.tables.assembly.readings import Readings
from emlr_kit.tables.assembly.recipe import FOR_EVER
from emlr_kit.tables.assembly.stamps import DAY, HOUR, MINUTE, SECOND, Stamps
from emlr_kit.tables.options import ReadOptions

_ROUND_STEPS = [
    count * unit
    for unit, in_next in ((SECOND // 1000, 1000), (SECOND, 60), (MINUTE, 60), (HOUR, 24))
    for count in range(1, in_next)
    if in_next % count == 0
]
_EARLY = 0.9  # of a gap that is a little over a round step, since stamps wander
_USUAL = 0.75  # of a tag's gaps; their median is that within a burst of changes
_FAST_TAGS = 0.25  # the share of the tags that a table's step may be too coarse for
_STRAYS = 3  # at most, at either end of a column
_STRAY_DISTANCE = 3  # from all the other readings, in lengths of their span or in days
_COPIES = 10  # of the table, that reading and fitting it hold at once


def seconds_in(duration: Any, setting: str) -> float:
    """A step or a hold as the user gave it, or zero for None."""
    if duration is None:
        return 0.0
    seconds = read_duration(duration) if is_duration(duration) else np.nan
    if not 1 / SECOND <= seconds <= FOR_EVER:
        raise ValueError(
            f"{setting} needs a duration of a microsecond or more, such as '1min' or '8h', "
            f"but is {duration!r}."
        )
    return seconds


def choose_step(columns: Collection[Readings]) -> int:
    """A round step that suits most of the columns. For weekly or monthly ones it is a day."""
    gaps = [each.gap(_USUAL) for each in columns if len(each.gaps)]
    if not gaps:
        return MINUTE
    gap = int(np.quantile(gaps, _FAST_TAGS, method="lower"))
    return next((step for step in _ROUND_STEPS if step >= _EARLY * gap), DAY)


def span_of(columns: Collection[Readings]) -> tuple[int, int]:
    """The first and the last stamp, but for strays.

    An export may begin with a set-point's last change, years before, or with a stamp from 1970.
    """
    busiest = max(len(each.ticks) for each in columns)
    strays = min(_STRAYS, busiest // 4)
    inner = [each.ticks[[strays, -1 - strays]] for each in columns if len(each.ticks) > 2 * strays]
    start, end = np.min(inner), np.max(inner)
    reach = _STRAY_DISTANCE * max(end - start, DAY)
    ends = np.concatenate(
        [np.r_[c.ticks[: 2 * strays + 1], c.ticks[-1 - strays :]] for c in columns]
    )
    ends = ends[(ends >= start - reach) & (ends <= end + reach)]
    return int(ends.min()), int(ends.max())


def require_room(first: int, last: int, step: int, columns: int, options: ReadOptions) -> None:
    rows = (last - first) // step + 1
    size = 8 * rows * (columns + 2)  # with the times and the rows' numbers
    if _COPIES * size > (memory := _memory()):
        start, end = (pd.Timestamp(each, unit="us").floor("s") for each in (first, last))
        raise ValueError(
            f"A row every {duration_text(step / SECOND)} from {start} to {end} makes {rows:,} "
            f"rows, or {size / 1e9:,.1f} GB, which is too much to work on in {memory / 1e9:.0f} GB "
            f"of memory. Give a longer step with {options.setting('every')}."
        )


@cache
def _memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def grid(first: int, last: int, step: int, clock: Stamps) -> Stamps:
    """The multiples of the step, by the plant's clock, from `first` to `last`."""
    offset = int(clock.at(np.array([first])).offsets[0])
    wall = np.arange((first + offset) // step * step, last + offset + 2 * step, step)
    ticks = wall - offset
    if step > HOUR:  # shifts and days keep to the wall clock when it changes
        ticks = np.unique(wall - clock.at(wall - clock.at(ticks).offsets).offsets)
    return clock.at(ticks[(ticks >= first) & (ticks <= last)])
