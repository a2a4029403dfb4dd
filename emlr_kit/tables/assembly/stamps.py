"""Times from several files, on one clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Ints
from emlr_kit.core.dates.clock import usual_step
from emlr_kit.core.dates.zones import Zone, find_zone, years_around
from emlr_kit.core.kinds import fits
from emlr_kit.core.tables import direction
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.dating import choose_times, time_columns
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.times import read_times

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NO_TIME = np.iinfo(np.int64).min  # which is NaT
_PLAIN = r"\d{4}-\d\d-\d\d[ T][\d:.]+"
_ROWS_PER_TIME = 1.5  # half-way from one unit to two
_SAMPLE = 200  # of a block's cells; enough to show how its times are written


@dataclass(frozen=True)
class Stamps:
    ticks: Ints
    offsets: Ints  # of the clock as it was written, ahead of the ticks
    is_zoned: bool = False  # whether the ticks are in UTC
    zone: Any = None  # offsets such as +02:00 name none

    @classmethod
    def of(cls, times: pd.Series) -> Self:
        ticks = ticks_of(times)
        if times.dt.tz is None:
            return cls(ticks, np.zeros_like(ticks))
        return cls(ticks, ticks_of(times.dt.tz_localize(None)) - ticks, True, times.dt.tz)

    @classmethod
    def end_to_end(cls, parts: Sequence["Stamps"]) -> Self:
        zone = parts[0].zone if len({str(part.zone) for part in parts}) == 1 else None
        ticks = np.concatenate([part.ticks for part in parts])
        return cls(ticks, np.concatenate([part.offsets for part in parts]), parts[0].is_zoned, zone)

    def take(self, rows: Any) -> Self:
        return replace(self, ticks=self.ticks[rows], offsets=self.offsets[rows])

    def clock_changes(self) -> Self:
        """The first stamp, and each one at which the offset changes."""
        rows = np.flatnonzero(self.ticks != NO_TIME)
        known = self.take(rows[np.argsort(self.ticks[rows])] if self.offsets.any() else rows[:1])
        return known.take(np.diff(known.offsets, prepend=known.offsets[:1] - 1) != 0)

    def at(self, ticks: Ints) -> "Stamps":
        """Other instants on the same clock. These stamps must be its `clock_changes`."""
        if self.zone is not None:
            return in_timezone(ticks, self.zone)
        if not self.offsets.any():
            return Stamps(ticks, np.zeros_like(ticks), self.is_zoned)
        changes = np.maximum(np.searchsorted(self.ticks, ticks, side="right") - 1, 0)
        return Stamps(ticks, self.offsets[changes], self.is_zoned)

    def cells(self) -> pa.Array:
        """As the user is to see them."""
        ticks = self.ticks if self.zone is not None else self.ticks + self.offsets
        times = pd.Series(ticks.view("M8[us]"))
        if self.zone is not None:
            times = times.dt.tz_localize("UTC").dt.tz_convert(self.zone)
        return pa.array(times)

    def text(self, row: int) -> str:
        return str(pd.Timestamp(self.ticks[row] + self.offsets[row], unit="us"))


def ticks_of(times: pd.Series) -> Ints:
    return np.asarray(times.to_numpy("M8[us]").view(np.int64))


def direction_of(ticks: Ints) -> int:
    """1 if they run forward, -1 if newest first, and 0 if neither."""
    if len(ticks) > 1 and ticks[0] < ticks[-1] and (ticks[1:] >= ticks[:-1]).all():
        return 1
    return direction(pd.DatetimeIndex(ticks.view("M8[us]")))


def read_stamps(source: Source, options: ReadOptions, block: Block) -> Stamps:
    """The times in the columns of `options.time`, with the instants that any offsets give."""
    cells = block.cells[options.time[0]]
    is_plain = _are_plain(cells)
    if len(options.time) == 1 and cells.type == pa.string() and not is_plain:
        top = cells[:_SAMPLE]
        if 2 * len(top.unique()) < len(top):  # as where many tags are logged at once
            coded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
            distinct = pa.table({options.time[0]: coded.dictionary})
            stamps = read_stamps(source, options, Block(distinct, np.arange(len(distinct))))
            return stamps.take(coded.indices.to_numpy())

    def read(block: Block, options: ReadOptions, notes: list[str]) -> Stamps:
        columns = time_columns(source, options, block, [], notes)
        if (found := choose_times(columns, options.time, block, varying=False)) and found.has_dates:
            return Stamps.of(found.times)
        return Stamps(np.full(len(block.lines), NO_TIME), np.zeros(len(block.lines), np.int64))

    written = read(block, options, source.notes)
    if is_plain or written.is_zoned or options.timezone:
        return written
    in_utc = replace(options, timezone="UTC")
    if not read(block.take(np.flatnonzero(written.ticks != NO_TIME)[:1]), in_utc, []).is_zoned:
        return written
    ticks = read(block, in_utc, []).ticks
    return Stamps(ticks, written.ticks - ticks, is_zoned=True)


def _are_plain(cells: pa.ChunkedArray) -> bool:
    """Whether times begin in ISO form with no offset, which is quick to read and never in doubt."""
    return cells.type == pa.string() and bool(fits(cells[:_SAMPLE], _PLAIN).all())


def are_of_units(times: int, rows: int) -> bool:
    """Whether so many rows share so few times that they must be of two units or more."""
    return bool(rows > _ROWS_PER_TIME * times)


def advice_on_units(options: ReadOptions) -> str:
    how = "add --each with their column" if options.command_line else "read each unit on its own"
    return f" If they are of several units, {how}."


def require_one_clock(is_zoned: Mapping[str, bool], options: ReadOptions) -> None:
    """Refuse files of which only some have a zone, unless the plant's clock is known."""
    files = {flag: name for name, flag in is_zoned.items()}
    if len(files) > 1 and not options.timezone:
        where = " when you fit" if options.command_line else ""
        raise ValueError(
            f"The times in {files[True]} have a zone, and those in {files[False]} have none, so "
            f"they cannot be matched. Name the plant's clock with {options.setting('timezone')}"
            f"{where}, such as Europe/Berlin or UTC."
        )


def to_utc(wall: Ints, timezone: str, late: bool = False) -> Ints:
    """Consecutive times on the plant's clock, whose order tells the passes of a repeated hour.

    Times that pass through such an hour only once are taken for the first pass; or, if `late`, for
    the second, so that no reading is used before it can have been made.
    """
    if not (known := wall != NO_TIME).any():
        return wall
    seconds = wall[known] / SECOND
    zone = _zone(timezone, years_around(seconds))
    utc = zone.all_to_utc(seconds, usual_step(np.diff(seconds)))
    first, last = utc.min(), utc.max()
    for change, back in zip(zone.changes, -np.diff(zone.offsets), strict=True) if late else ():
        if back > 0 and first < change <= last + back:
            repeated = (utc >= change - back) & (utc < change + back)
            utc[repeated] += back * (utc[repeated] < change).all()
    ticks = wall.copy()
    ticks[known] += np.rint(utc - seconds).astype(np.int64) * SECOND
    return ticks


def in_timezone(ticks: Ints, zone: Any) -> Stamps:
    return Stamps.of(pd.Series(ticks.view("M8[us]")).dt.tz_localize("UTC").dt.tz_convert(zone))


@cache
def _zone(name: str, years: tuple[int, int]) -> Zone:
    return Zone.of(find_zone(name), years)


class DateOrder:
    """The order of day and month in files of one kind, which one block alone may not show."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name = name
        self._options = options
        known = options.recipe.date_orders.get(name)
        self.orders = {name: known} if known else {}  # as in `Source`
        self._samples: list[Any] = []

    def is_settled_by(self, cells: pa.ChunkedArray) -> bool:
        """Whether these dates, with those before, can be read in only one way."""
        if self.orders or cells.type != pa.string() or _are_plain(cells):
            return True
        self._samples += cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE + 1)).chunks
        doubts: list[str] = []
        sample = pa.chunked_array(self._samples, pa.string())
        read_times(self._name, sample, self._options, doubts, self.orders)
        if not doubts:
            del self._samples[:-1]
        return bool(self.orders or not doubts)

    def teach(self, source: Source, column: str) -> None:
        if self.orders:
            source.date_orders.setdefault(column, self.orders[self._name])
