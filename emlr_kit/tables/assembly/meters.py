"""Cumulative meters, and the use from each of their readings to the next."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.dates.durations import duration_text
from emlr_kit.core.quality.recognition import find_codes
from emlr_kit.tables.assembly.readings import NEARER_TWO
from emlr_kit.tables.assembly.stamps import (
    NO_TIME,
    SECOND,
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
_UNBROKEN = 0.25  # of the gaps between readings; the others may span readings that were lost
_REMEMBERED = 200  # readings of a pipe, which may go back to the level before a drop-out


def looks_cumulative(values: Floats) -> bool:
    """Whether readings, oldest first, hardly ever fall."""
    steps = np.diff(values[np.isfinite(values)])
    rises = (steps > 0).sum()
    return bool(rises >= _FEWEST_RISES and (steps < 0).sum() <= max(_MOST_FALLS * rises, 1))


def use_between(readings: Floats) -> Floats:
    """Each reading less the one before; NaN at a reset and in a drop-out."""
    now = pd.Series(readings)
    before = now.shift()
    has_fallen = now < before
    level = before.where(has_fallen).ffill()  # from which it last fell
    is_out = (now <= 0) & (now < level)
    is_back = (before < level) & (now >= level)
    return np.array((now - before).mask(has_fallen | is_out | is_back))


class Meters:
    """Puts use per row in place of each meter's readings, in one block after another."""

    def __init__(
        self, source: Source, names: list[str], options: ReadOptions, is_feed: bool
    ) -> None:
        self.steps = dict(options.recipe.use_steps)  # in seconds, by meter
        self._source = source
        self._names = names
        self._options = options
        self._numbers = Numbers(names, options, source.delimiter)
        self._earlier: dict[str, tuple[Floats, Ints]] = {}
        self._is_feed = is_feed
        self._has_complained = False

    def convert(self, block: Block) -> Block:
        cells, options = block.cells, self._options
        if not len(cells):
            return block
        found = find_times(self._source, options, block, [], varying=False)
        ticks = np.zeros(len(cells), np.int64) if found is None else ticks_of(found.times)
        if found and (both := set(self._names) & set(found.columns)):
            raise ValueError(f"The column {both.pop()!r} cannot be both the time and a meter.")
        self._numbers.settle(cells)
        for name in set(self._names) & set(cells.column_names):
            values = self._numbers.read(name, cells[name])
            codes = [c for c in map(code_value, options.codes_of(name)) if isinstance(c, float)]
            codes += find_codes({name: values})
            rows: Ints = np.flatnonzero(
                np.isfinite(values) & ~np.isin(values, codes) & (ticks != NO_TIME)
            )
            if found is not None and self._source.is_made:
                rows = _in_order(name, rows, ticks[rows], options)
            use = np.full(len(cells), np.nan)
            use[rows] = self._use(name, values[rows], ticks[rows])
            column = pa.array(use, from_pandas=True)
            cells = cells.set_column(cells.column_names.index(name), name, column)
        return replace(block, cells=cells)

    def _use(self, name: str, new: Floats, new_ticks: Ints) -> Floats:
        """NaN also where two readings are not about one step apart."""
        readings, ticks = self._earlier.get(name, (new[:0], new_ticks[:0]))
        readings, ticks = np.append(readings, new), np.append(ticks, new_ticks)
        self._earlier[name] = readings[-_REMEMBERED:], ticks[-_REMEMBERED:]
        use = use_between(readings)
        if ((gaps := np.diff(ticks) / SECOND) > 0).any():
            usual = float(np.quantile(gaps[gaps > 0], _UNBROKEN, method="lower"))
            step = self._options.recipe.use_steps.get(name, usual)
            use[1:][~_is_about(gaps, step)] = np.nan
            self.steps[name] = step
            if len(gaps) >= _FEWEST_RISES and not _is_about(usual, step):
                self._complain(name, usual, step)
        return use[len(use) - len(new) :]

    def _complain(self, name: str, usual: float, step: float) -> None:
        complaint = (
            f"The model takes the use of {name!r} per {duration_text(step)}, but these readings "
            f"are {duration_text(usual)} apart. Give it a row every {duration_text(step)}."
        )
        if not self._is_feed:
            raise ValueError(complaint)
        self._source.notes += [complaint] * (not self._has_complained)
        self._has_complained = True


def _is_about(gaps: Floats | float, step: float) -> Flags:
    return np.asarray((step / NEARER_TWO <= gaps) & (gaps <= step * NEARER_TWO))


def _in_order(name: str, rows: Ints, ticks: Ints, options: ReadOptions) -> Ints:
    """Sorted, unless they run forward already, as several units' do when put end to end."""
    is_forward = direction_of(ticks) > 0
    order = np.arange(len(rows)) if is_forward else np.argsort(ticks, kind="stable")
    if are_of_units(1 + int(np.count_nonzero(np.diff(ticks[order]))), len(rows)):
        raise ValueError(
            f"The meter {name!r} has several readings for each time.{advice_on_units(options)}"
        )
    return rows[order]
