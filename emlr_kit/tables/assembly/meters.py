"""Cumulative meters, and the use from each of their readings to the next."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.dates.clock import usual_step
from emlr_kit.core.quality.recognition import find_codes
from emlr_kit.tables.assembly.stamps import (
    NO_TIME,
    advice_on_units,
    are_of_units,
    direction_of,
    ticks_of,
)
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import Numbers, code_value
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.options import ReadOptions

_FEWEST_RISES = 10
_MOST_FALLS = 0.02  # for each rise; a meter is reset, rolls over or drops out now and then
_LONGEST_STEP = 1.5  # usual steps; a longer one holds the use of more than a row
_REMEMBERED = 200  # readings of a pipe, from which the usual step is known


def looks_cumulative(values: Floats) -> bool:
    """Whether readings, oldest first, hardly ever fall."""
    steps = np.diff(values[np.isfinite(values)])
    rises = (steps > 0).sum()
    return bool(rises >= _FEWEST_RISES and (steps < 0).sum() <= max(_MOST_FALLS * rises, 1))


def use_between(readings: Floats, ticks: Ints) -> Floats:
    """Each reading less the one before; NaN at a reset, in a drop-out, and after a gap."""
    now = pd.Series(readings)
    before = now.shift()
    has_fallen = now < before
    level = before.where(has_fallen).ffill()  # from which it last fell
    is_out = (now <= 0) & (now < level)
    is_back = (before < level) & (now >= level)
    steps = np.diff(ticks, prepend=ticks[:1])
    is_late = (steps < 0) | (steps > _LONGEST_STEP * usual_step(steps))
    return np.asarray((now - before).mask(has_fallen | is_out | is_back | is_late))


def as_use(source: Source, names: list[str], options: ReadOptions) -> Iterator[Block]:
    """The source's blocks, with use per row in place of each meter's readings."""
    numbers = Numbers(names, options, source.delimiter)
    earlier: dict[str, tuple[Floats, Ints]] = {}

    def converted(block: Block) -> Block:
        cells = block.cells
        if not len(cells):
            return block
        found = find_times(source, options, block, [], varying=False)
        ticks = np.zeros(len(cells), np.int64) if found is None else ticks_of(found.times)
        numbers.settle(cells)
        for name in set(names) & set(cells.column_names):
            values = numbers.read(name, cells[name])
            codes = [c for c in map(code_value, options.codes_of(name)) if isinstance(c, float)]
            codes += find_codes({name: values})
            rows: Ints = np.flatnonzero(
                np.isfinite(values) & ~np.isin(values, codes) & (ticks != NO_TIME)
            )
            if found is not None and source.is_made:
                rows = _in_order(name, rows, ticks[rows], options)
            readings, times = earlier.get(name, (values[:0], ticks[:0]))
            readings, times = np.append(readings, values[rows]), np.append(times, ticks[rows])
            use = np.full(len(cells), np.nan)
            use[rows] = use_between(readings, times)[len(readings) - len(rows) :]
            earlier[name] = readings[-_REMEMBERED:], times[-_REMEMBERED:]
            column = pa.array(use, from_pandas=True)
            cells = cells.set_column(cells.column_names.index(name), name, column)
        return replace(block, cells=cells)

    return map(converted, source.blocks)


def _in_order(name: str, rows: Ints, ticks: Ints, options: ReadOptions) -> Ints:
    """Sorted, unless they run forward already, as several units' do when put end to end."""
    is_forward = direction_of(ticks) > 0
    order = np.arange(len(rows)) if is_forward else np.argsort(ticks, kind="stable")
    if are_of_units(1 + int(np.count_nonzero(np.diff(ticks[order]))), len(rows)):
        raise ValueError(
            f"The meter {name!r} has several readings for each time.{advice_on_units(options)}"
        )
    return rows[order]
