"""A long file that comes through a pipe, oldest first, as rows that leave once they are whole."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from emlr_kit.core.arrays import Ints
from emlr_kit.tables.assembly import joining
from emlr_kit.tables.assembly.files import sound_lines
from emlr_kit.tables.assembly.grid import grid
from emlr_kit.tables.assembly.long import LongFile, describe_long
from emlr_kit.tables.assembly.readings import Readings, spelt
from emlr_kit.tables.assembly.stamps import NO_TIME, SECOND, Stamps
from emlr_kit.tables.blocks import Block, block_of
from emlr_kit.tables.options import ReadOptions

_FEW_STEPS = 10  # of silence that are bridged, if the model does not know its historian's habits


class Feed:
    """A row is whole once a line with a later time has come. A silence has no rows.

    `names` are the table's columns, with the time first.
    """

    def __init__(self, file: LongFile, names: list[str], options: ReadOptions) -> None:
        recipe = options.recipe
        if not recipe.step:
            raise ValueError("A pipe cannot show the step of its rows, and the model knows none.")
        recipe = replace(recipe, silence=recipe.silence or _FEW_STEPS * recipe.step)
        self._options = replace(options, recipe=recipe)
        self._file = file
        self._names = names
        self._step = round(recipe.step * SECOND)
        self._held: dict[str, Readings] = {}  # from the one that the last row holds
        self._done = NO_TIME  # the last row's time
        self._count = 0
        self._is_late_said = False

    def __iter__(self) -> Iterator[Block]:
        file = self._file
        for block in sound_lines(file.source.blocks, file.source.notes):
            file.add(block)
            yield self._rows(before=file.newest) if len(block.lines) else self._nothing()
        yield self._rows(before=file.newest + 1)
        file.source.notes += describe_long([file])

    def _nothing(self) -> Block:
        return block_of(self._names, {}, [])

    def _rows(self, before: int) -> Block:
        recipe, decimal = self._options.recipe, self._options.decimal
        for new in self._file.readings():
            if new.name not in recipe.sampled and new.ticks.min() <= self._done:
                self._say_late()
            old = self._held.get(new.name)
            self._held[new.name] = Readings.in_order([old, new] if old else [new], decimal)
        tags = [each for each in self._held.values() if each.name not in recipe.sampled]
        if not tags:
            return self._nothing()
        clock = Stamps.end_to_end(self._file.clocks).clock_changes()
        self._file.clocks[:] = [clock]
        ticks = self._next_rows(tags, before, clock)
        wanted = [each for each in tags if each.name in self._names]
        rows = np.r_[self._done, ticks]  # a meter's reading is judged beside the last row's
        cells = joining.hold_on_rows(wanted, rows, np.zeros(len(rows), bool), self._options, [])
        tables = [self._table(clock.at(ticks), {name: each[1:] for name, each in cells.items()})]
        self._done = int(ticks.max(initial=self._done))
        for each in tags:
            (last,), _ = each.latest(np.array([self._done]))
            self._held[each.name] = each.take(np.arange(max(last, 0), len(each.ticks)))
        for name in recipe.sampled & self._held.keys():
            tables.append(self._labels(name, clock))
        table = pa.concat_tables(tables)
        self._count += len(table)
        return Block(table, 1 + np.arange(self._count - len(table), self._count))

    def _next_rows(self, tags: list[Readings], before: int, clock: Stamps) -> Ints:
        recipe = self._options.recipe
        silence = joining.longest_hold(recipe, recipe.silence)
        ticks = np.unique(np.concatenate([each.ticks for each in tags]))
        spans = []
        for run in np.split(ticks, np.flatnonzero(np.diff(ticks) > silence) + 1):
            first, last = max(int(run[0]), self._done + 1), min(int(run[-1]), before - 1)
            spans.append(grid(first, last, self._step, clock).ticks if first <= last else run[:0])
        return np.concatenate(spans)

    def _labels(self, name: str, clock: Stamps) -> pa.Table:
        """Each result whose row has left, as a late label: a line with only that row's time."""
        samples = self._held[name]
        is_due = samples.ticks < self._done + self._step
        self._held[name] = samples.take(np.flatnonzero(~is_due))
        due = samples.take(np.flatnonzero(is_due)).without_faults()
        rows = [grid(at - self._step + 1, at, self._step, clock).ticks[-1:] for at in due.ticks]
        found = np.flatnonzero(list(map(len, rows)))
        return self._table(
            clock.at(np.concatenate([*rows, due.ticks[:0]])), {name: due.cells(found)}
        )

    def _table(self, rows: Stamps, cells: dict[str, pa.Array]) -> pa.Table:
        """As text, since a tag may give a number now and a word later."""
        time, *others = self._names
        absent = pa.nulls(len(rows.ticks), pa.string())
        texts = {name: spelt(cells.get(name, absent), self._options.decimal) for name in others}
        return pa.table({time: rows.cells()} | texts)

    def _say_late(self) -> None:
        if not self._is_late_said:
            self._is_late_said = True
            self._file.source.notes.append(
                "Some readings come after the rows of their time have been written, and count only "
                "for later rows. A pipe must bring its lines oldest first."
            )
