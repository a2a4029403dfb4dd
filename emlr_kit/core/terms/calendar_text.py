"""Days, times of day and tables of them, in words."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from emlr_kit.core.arrays import Flags, exact
from emlr_kit.core.dates.calendar import DAY_NAMES, HOLIDAY, Calendar

MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DAY_MINUTES = 24 * 60
_MOST_BLOCKS = 3  # of days and hours in a rule; more are harder to read than the table
_ACROSS = 12  # values in a line of a table


def time_of_day(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"


def days_text(kinds: Sequence[int], letters: int | None = None) -> str:
    """Rising kinds of day, such as "Monday to Friday or a holiday". Names may be cut short."""
    parts = []
    weekdays = [kind for kind in kinds if kind != HOLIDAY]
    for _, run in groupby(enumerate(weekdays), lambda each: each[1] - each[0]):
        names = [DAY_NAMES[kind][:letters] for _, kind in run]
        parts += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
    if HOLIDAY in kinds:
        parts.append("holiday" if letters else "a holiday")
    if letters or len(parts) < 2:
        return ", ".join(parts)
    return f"{', '.join(parts[:-1])} or {parts[-1]}"


def week_text(chosen: Flags) -> str:
    """Some of a table's kinds of day and slots of the day, or "" if that cannot be said briefly."""
    inside, outside = _blocks(chosen), _blocks(~chosen)
    blocks = min(inside, outside, key=len)
    if not 0 < len(blocks) <= _MOST_BLOCKS:
        return ""
    text = blocks[0] if len(blocks) == 1 else f"({'; or '.join(blocks)})"
    return text if blocks is inside else f"outside {text}"


def _blocks(chosen: Flags) -> list[str]:
    """Each stretch of a day that is chosen, with the kinds of day that have it."""
    kinds, slots = chosen.shape
    days_with = defaultdict(list)
    for kind, row in enumerate(chosen):
        edges = np.flatnonzero(np.diff(row, prepend=False, append=False)) * _DAY_MINUTES // slots
        for start, end in edges.reshape(-1, 2).tolist():
            days_with[start, end].append(kind)
    blocks = []
    for (start, end), days in days_with.items():
        parts = [days_text(days)] if len(days) < kinds else []
        if end - start < _DAY_MINUTES:
            parts.append(f"{time_of_day(start)} to {time_of_day(end)}")
        blocks.append(", ".join(parts))
    return blocks


def calendar_text(calendar: Calendar) -> str:
    """Which clock and which holidays a calendar follows."""
    clock = (
        f"the clock of {calendar.zone.name}" if calendar.zone else "the clock that the times show"
    )
    if calendar.holidays is None:
        return clock
    if calendar.holidays.name:
        return f"{clock}, with the holidays of {calendar.holidays.name}"
    return f"{clock}, with the holidays that were listed"


def profile_lines(table: Sequence[Sequence[float]]) -> list[str]:
    """A table of kinds of day by slots of the day, with equal days in one line."""
    alike = defaultdict(list)
    for kind, values in enumerate(table):
        alike[tuple(values)].append(kind)
    if (slots := len(table[0])) == 1:
        days = [days_text(kinds, 3) for kinds in alike.values()]
        return table_lines(days, {"": [values[0] for values in alike]})
    starts = [time_of_day(slot * _DAY_MINUTES // slots) for slot in range(slots)]
    rows = {days_text(kinds, 3) if len(alike) > 1 else "": row for row, kinds in alike.items()}
    return table_lines(starts, dict(rows))


def table_lines(heads: Sequence[str], rows: dict[str, Sequence[float]]) -> list[str]:
    texts = [("", list(heads)), *((name, list(map(exact, row))) for name, row in rows.items())]
    margin = max(map(len, rows)) + 1
    width = max(len(cell) for _, cells in texts for cell in cells) + 1
    return [
        f" {name:>{margin}}" + "".join(cell.rjust(width) for cell in cells[at : at + _ACROSS])
        for at in range(0, len(heads), _ACROSS)
        for name, cells in texts
    ]
