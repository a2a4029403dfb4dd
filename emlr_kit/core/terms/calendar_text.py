"""Days, times of day and tables of them, in words."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from emlr_kit.core.arrays import exact
from emlr_kit.core.calendar import DAY_NAMES, HOLIDAY, Calendar

MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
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


def calendar_text(calendar: Calendar) -> str:
    """Which clock and which holidays a calendar follows."""
    clock = (
        f"the clock of {calendar.zone.name}" if calendar.zone else "the times as they are written"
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
    starts = [time_of_day(slot * 24 * 60 // slots) for slot in range(slots)]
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
