"""Cutting data files by unit, so that each unit's rows are read as a file of their own would be."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from emlr_kit.cli.console import say
from emlr_kit.cli.output import kept
from emlr_kit.cli.units.folder import in_order
from emlr_kit.tables.assembly.files import naming
from emlr_kit.tables.blocks import Block, Problem, Source, joined
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.sources import Held, Live, open_source
from emlr_kit.tables.whole import require_columns

NO_UNIT = ""  # of a row whose cell is blank


class Piece(NamedTuple):
    """What a command is given for one unit, in place of DATA and the options for reading it."""

    data: Any
    reading: ReadOptions


class Pieces:
    """All of a command's files. One without the units' column, such as the weather, is shared.

    With `live`, as for a service, lines that cannot be read are listed in `problems`.
    """

    def __init__(
        self,
        data: str,
        column: str,
        wanted: Collection[str],
        reading: ReadOptions,
        live: Live | None = None,
    ) -> None:
        self._reading = reading
        self._column = column
        wanted = [*wanted, *reading.time, *filter(None, [reading.recipe.tags])]
        paths = [data, *reading.more_files, *filter(None, [reading.labels])]
        files = []
        for path in paths:
            with naming(path, is_alone=len(paths) == 1):
                files.append(_File(path, column, wanted, reading, live))
                if live is None and files[-1].problems:
                    raise ValueError("Line {}: {}.".format(*files[-1].problems[0]))
        self.problems = [problem for file in files for problem in file.problems]
        self._labels = files.pop() if reading.labels else None
        self._files = files
        if not any(file.has_units for file in files):
            require_columns([column], files[0].source.names, "the units")
        self.units = in_order({unit for file in files for unit in file.blocks if file.has_units})

    def of(self, unit: str) -> Piece:
        files = [file for file in self._files if unit in file.blocks or not file.has_units]
        data, *more = (file.held(unit) for file in files)
        labels = None if self._labels is None else self._labels.held(unit)
        reading = replace(self._reading, more_files=tuple(more), labels=labels)
        return Piece(data, replace(reading, unit={self._column: unit}))


class _File:
    def __init__(
        self,
        path: str,
        column: str,
        wanted: Collection[str],
        reading: ReadOptions,
        live: Live | None,
    ) -> None:
        self._path = path
        # Each piece is given the period, since lags need the rows before it.
        whole_period = replace(reading, since=None, before=None, must_fit_format=False)
        self.source = open_source(path, [column, *wanted], whole_period, live)
        read = list(self.source.blocks)
        whole = joined([block for block in read if block.whole] or read[:1])
        blocks = [whole, *(block for block in read[1:] if not block.whole)]
        self.problems: list[Problem] = whole.problems
        self.has_units = column in whole.cells.column_names
        _settle_date_order(self.source, whole, reading)
        for note in dict.fromkeys(self.source.notes):
            say(note)
        self.blocks: dict[str, list[Block]] = {}
        for block in blocks:
            for unit, part in by_unit(block, column) if self.has_units else [(NO_UNIT, block)]:
                self.blocks.setdefault(unit, []).append(part)
        self._column = column
        self._empty = without(whole, column).take(np.zeros(0, np.int64))

    def held(self, unit: str) -> Any:
        blocks = self.blocks.get(unit if self.has_units else NO_UNIT, [self._empty])
        return held(self._path, self.source, self._column, blocks)


def held(path: str, source: Source, column: str, blocks: Iterable[Block]) -> Held:
    names = [name for name in source.names if name != column]
    return Held(path, replace(source, names=names, blocks=iter(()), notes=[]), blocks)


def by_unit(block: Block, column: str) -> Iterator[tuple[str, Block]]:
    """Each unit's rows, without the column. Names are text, so 007 is not 7."""
    names = pc.fill_null(trimmed(*kept(block, [column])), NO_UNIT)
    codes, units = pd.factorize(names.to_pandas())
    rest = without(block, column)
    rest = replace(rest, cells=rest.cells.combine_chunks())
    order = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes, minlength=len(units)))
    for unit, rows in zip(units, np.split(order, ends[:-1]), strict=False):
        yield unit, rest.take(rows)


def without(block: Block, column: str) -> Block:
    others = [name for name in block.cells.column_names if name != column]
    return replace(block, cells=block.cells.select(others), problems=[])


def _settle_date_order(source: Source, block: Block, reading: ReadOptions) -> None:
    """One unit's few dates may not tell the day from the month, where all the file's do."""
    if source.header is not None or source.keyed:
        find_times(source, reading, block, [])
