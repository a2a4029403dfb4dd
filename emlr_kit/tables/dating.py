"""Finding each row's time among a block's cells."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from emlr_kit.core.kinds import fits, means_missing
from emlr_kit.core.tables import direction
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.kinds import dated_columns
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.times import read_times, row_direction

_DAY = pd.Timedelta(days=1)
_WHOLE_HOUR = r"[01]?\d|2[0-4]"


class RowTimes(NamedTuple):
    columns: tuple[str, ...]  # the dates' column, and then any separate one for the time of day
    times: pd.Series
    has_dates: bool = True  # False for times of day alone, which are put on 1 January 1970


def find_times(
    source: Source, options: ReadOptions, block: Block, notes: list[str], varying: bool = True
) -> RowTimes | None:
    """Each row's time, if the cells have one. Unless it must be `varying`, one date will do."""
    names = dated_columns(block.cells, options) if len(options.time) < 2 else []
    columns = time_columns(source, options, block, names, notes)
    note_unread(columns, options, block, notes)
    return choose_times(columns, options.time, block, varying)


def time_columns(
    source: Source, options: ReadOptions, block: Block, names: Sequence[str], notes: list[str]
) -> dict[str, pd.Series]:
    """These columns and those of `options.time` as times."""
    columns = {}
    named = [name for name in options.time if name in block.cells.column_names]
    for name in dict.fromkeys([*names, *named]):
        cells = block.cells[name]
        if name in source.times:
            times = source.times[name].loc[block.lines].reset_index(drop=True)
        elif name in options.time[1:] and fits(trimmed(cells), _WHOLE_HOUR).any():
            hours = pd.to_numeric(trimmed(cells).to_pandas(), errors="coerce")
            times = pd.to_timedelta(hours.where(hours.between(0, 24)), unit="h")
        else:
            times = read_times(name, cells, options, notes, source.date_orders)
        columns[name] = times
    return columns


def note_unread(
    columns: dict[str, pd.Series], options: ReadOptions, block: Block, notes: list[str]
) -> None:
    for name, times in columns.items():
        if times.hasnans:
            texts = (
                trimmed(block.cells[name].filter(times.isna().to_numpy())).drop_null().to_pylist()
            )
            na = options.codes_of(name)
            if unread := [text for text in texts if not means_missing(text, na)]:
                notes.append(
                    f"Text such as {unread[0]!r} among times counts as missing: "
                    f"{len(unread):,} cell{'s' * (len(unread) > 1)} in {name}. "
                    f"If it is a time, set {options.setting('date_format')}."
                )


def choose_times(
    columns: dict[str, pd.Series], named: Sequence[str], block: Block, varying: bool = True
) -> RowTimes | None:
    """The `named` dates, or else those that run one way, with any separate time of day added."""
    clocks = {n: c for n, c in columns.items() if c.dtype.kind == "m" and c.max() <= _DAY}
    dates = {n: c for n, c in columns.items() if c.dtype.kind == "M"}
    if named and named[0] in dates:
        return _named_times(named, columns, clocks, block)
    found = [_with_clock(n, c, clocks) for n, c in dates.items() if c.count() > len(c) / 2]
    usable = [each for each in found if each.times.nunique() > 1] or ([] if varying else found)
    usable = usable or [
        RowTimes((name,), pd.Timestamp(0) + clock, has_dates=False)
        for name, clock in clocks.items()
        if row_direction(clock)
    ]
    return max(usable, key=lambda each: abs(row_direction(each.times)), default=None)


def _named_times(
    named: Sequence[str], columns: dict[str, pd.Series], clocks: dict[str, pd.Series], block: Block
) -> RowTimes:
    name = named[0]
    dates = columns[name]
    if len(named) == 1 and not clocks:
        return RowTimes((name,), dates)
    spells_time = fits(trimmed(block.cells[name]), ".*:.*").any()
    if len(named) == 1:
        # A block may be one row, at midnight. Another column's duration is not its time of day.
        is_whole = spells_time and not dates.dropna().duplicated().any()
        return _with_clock(name, dates, {} if is_whole else clocks)
    if named[1] in columns and columns[named[1]].dtype.kind == "m":
        return _with_clock(name, dates, {named[1]: columns[named[1]]})
    if spells_time or not dates.count():
        return RowTimes((name,), dates)
    if named[1] in columns and block.cells[named[1]].null_count == len(dates):
        return RowTimes(tuple(named), dates.where(dates.isna()))
    raise ValueError(
        f"The dates in {name!r} have no time of day, and no column {named[1]!r} gives one. "
        "Name the columns with --time."
    )


def _with_clock(name: str, dates: pd.Series, clocks: dict[str, pd.Series]) -> RowTimes:
    if not (clocks and dates.equals(dates.dt.normalize())):
        return RowTimes((name,), dates)
    clock = max(clocks, key=lambda each: abs(direction(clocks[each])))
    return RowTimes((name, clock), dates.dt.tz_localize(None) + clocks[clock])
