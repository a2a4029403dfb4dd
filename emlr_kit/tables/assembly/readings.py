"""One column's readings in time, and the two ways in which they go onto a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.arrays import Flags, Ints
from emlr_kit.tables.assembly.stamps import DAY, HOUR, MINUTE, NO_TIME, are_of_units, direction_of
from emlr_kit.tables.blocks import as_text

# The longest gaps may be the very outages that a hold must not span: this share of them, and in a
# short series up to this number.
_OUTAGES_SHARE, _OUTAGES = 0.01, 3
_NEARLY_AN_HOUR = 45 * MINUTE  # readings are not on time to the minute
_YEAR = 357 * DAY  # 51 weeks, since the date of a clock change moves
_REPEATS = 0.1  # the share of readings that may come early, as a repeated sample does
NEARER_TWO = 1.5  # steps; stamps wander, so any shorter gap counts as one step


@dataclass(frozen=True)
class Readings:
    name: str
    file: str
    ticks: Ints
    values: pa.Array  # floats or text. One that is missing ends the hold of the one before.
    is_tag: bool = False  # whether they are from a long file, and so may be logged on change
    is_sample: bool = False  # whether each stands only for its own time, as a laboratory's does

    def take(self, rows: Any) -> Self:
        return replace(self, ticks=self.ticks[rows], values=self.values.take(rows))

    def without_faults(self) -> Self:
        return self.take(np.flatnonzero(without_nan(self.values).is_valid()))

    def oldest_first(self) -> Self:
        """Turned round, if they were saved newest first."""
        if direction_of(self.ticks) >= 0:
            return self
        return self.take(np.arange(len(self.ticks))[::-1])

    def repeated_hour(self) -> Flags:
        """The readings of the second pass, if the wall clock went back by an hour.

        Sorted by their stamps, they would seem older than they are.
        """
        repeated = np.zeros(len(self.ticks), bool)
        steps = np.diff(self.ticks)
        if not (steps <= 0).any() or direction_of(self.ticks) <= 0:
            return repeated
        before = np.r_[0, steps[:-1]]
        fell = (steps <= 0) & (steps >= -HOUR) & (before <= HOUR)
        changes = np.flatnonzero(fell & (before - steps >= _NEARLY_AN_HOUR))
        is_yearly = len(changes) <= 1 + np.ptp(self.ticks) // _YEAR
        for at in changes if is_yearly else ():
            later = self.ticks[at + 1 :]
            repeated[at + 1 :] |= np.logical_and.accumulate(later <= self.ticks[at])
        return repeated

    @classmethod
    def in_order(cls, parts: Sequence[Self], decimal: str | None) -> Self:
        """One column's readings from all its files, sorted. Of equal stamps the last counts."""
        whole = parts[0]
        if len(parts) > 1:
            ticks = np.concatenate([part.ticks for part in parts])
            values = end_to_end([part.values for part in parts], decimal)
            whole = replace(whole, ticks=ticks, values=values)
        is_sorted = (np.diff(whole.ticks) >= 0).all()
        return whole if is_sorted else whole.take(np.argsort(whole.ticks, kind="stable"))

    def clashes(self) -> int:
        """How many readings are overridden by another value with the same stamp."""
        if not len(at := np.flatnonzero(np.diff(self.ticks) == 0)):
            return 0
        values = without_nan(self.values)
        return int(pc.sum(pc.not_equal(values.take(at), values.take(at + 1)), min_count=0).as_py())

    def are_of_units(self) -> bool:
        return are_of_units(len(self.ticks) - self.clashes(), len(self.ticks))

    @cached_property
    def gaps(self) -> Ints:
        """From each stamp to the next, shortest first."""
        gaps = np.diff(self.ticks)
        return np.sort(gaps[gaps > 0])

    def gap(self, share: float) -> int:
        """The gap that this share of them do not exceed."""
        return int(self.gaps[int(share * (len(self.gaps) - 1))])

    def longest_usual_gap(self) -> int:
        count = len(self.gaps)
        outages = max(int(_OUTAGES_SHARE * count), min(_OUTAGES, (count + 2) // 4))
        return int(self.gaps[-1 - outages])

    def skips_rows(self, step: int) -> bool:
        """Whether nearly all of them are nearer to two steps apart than to one."""
        return len(self.gaps) > 0 and self.gap(_REPEATS) >= NEARER_TWO * step

    def latest(self, rows: Ints) -> tuple[Ints, Ints]:
        """For each row, the last reading at or before it, or -1; and that reading's age."""
        at = np.searchsorted(self.ticks, rows, side="right") - 1
        return at, rows - self.ticks[at] if len(self.ticks) else np.zeros_like(rows)

    def rows_of_samples(self, rows: Ints, step: int) -> Ints:
        """For each reading, the last row at or before it, or -1 if there is none within reach."""
        order = np.argsort(rows, kind="stable")
        order = order[rows[order] != NO_TIME]
        if not len(order):
            return np.full(len(self.ticks), -1)
        at = np.searchsorted(rows[order], self.ticks, side="right") - 1
        gaps = np.diff(rows[order])
        slower = np.minimum(np.r_[0, gaps], np.r_[gaps, 0])  # where a log's rows come less often
        reach = NEARER_TWO * np.maximum(slower[at], step)
        is_near = (at >= 0) & (self.ticks - rows[order[at]] < reach)
        return np.where(is_near, order[at], -1)

    def cells(self, at: Ints) -> pa.Array:
        """The readings at these positions, with none for -1."""
        return without_nan(self.values.take(pa.array(at, mask=at < 0)))


def without_nan(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values
    return pa.array(values.to_numpy(zero_copy_only=False), from_pandas=True)


def spelt(values: pa.Array, decimal: str | None) -> pa.Array:
    """As text, with the decimal mark that the reader will expect."""
    if decimal == "," and pa.types.is_floating(values.type):
        return pc.replace_substring(as_text(values), ".", ",")
    return as_text(values)


def end_to_end(parts: Sequence[pa.Array], decimal: str | None) -> pa.Array:
    """As text, if some parts are text and others are not."""
    if len({part.type for part in parts}) > 1:
        parts = [spelt(part, decimal) for part in parts]
    return pa.concat_arrays(parts)
