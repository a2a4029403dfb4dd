"""Turning a source's blocks of cells into rows of numbers and categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.kinds import WORD, means_missing
from emlr_kit.tables.blocks import Block, Problem, Source, block_of, joined
from emlr_kit.tables.cells import Numbers, code_value, labels, trimmed
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.skipped import SkippedRows

_SHORT_BLOCK = 100  # rows; joined to the block before, so that a file's footer is seen whole


class Rows(NamedTuple):
    values: pd.DataFrame
    block: Block  # the same rows' cells, and the lines that could not be read

    def take(self, rows: Ints) -> "Rows":
        return Rows(self.values.iloc[rows].reset_index(drop=True), self.block.take(rows))


class WantedTime(NamedTuple):
    name: str
    is_needed: bool
    is_spare: bool = False  # if so, rows whose times cannot be read get no such column


class Reader:
    """Reads the columns `numeric` and `categories`; those in `exact` keep their spelling.

    A category's known labels are None if the file is to show them. If `label` names a numeric
    column, a bad cell elsewhere costs its row, and one there only the label. With None, any bad
    cell or line is a ValueError. With `time`, the rows' times are one more column, of that name.
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        numeric: Collection[str],
        categories: Mapping[str, Collection[str] | None],
        exact: Collection[str] = (),
        label: str | None = None,
        time: WantedTime | None = None,
    ) -> None:
        self.source = source
        self.words: dict[str, Counter[str]] = defaultdict(Counter)  # among numbers, by column
        self.options = options
        self._numeric = numeric
        self._categories = categories
        self._exact = exact
        self._label = label
        self._time = time
        self._codes = {
            name: set(map(code_value, options.codes_of(name))) for name in [*numeric, *categories]
        }
        self._numbers = Numbers(numeric, options, source.delimiter)
        self._skipped = SkippedRows(source, options, categories)

    def __iter__(self) -> Iterator[Rows]:
        held = next(self.source.blocks)
        for block in self.source.blocks:
            if block.whole and len(block.lines) < _SHORT_BLOCK:
                held = joined([held, block]) if len(block.lines) or block.problems else held
            else:
                yield self.read(held, last=not block.whole)
                held = block
        yield self.read(held, last=True)

    def as_they_come(self) -> Iterator[Rows]:
        """With no block held back, as a live pipe needs."""
        pause = Rows(pd.DataFrame(), block_of([], {}, []))
        for block in self.source.blocks:
            yield self.read(block, not block.whole) if len(block.lines) or block.problems else pause

    def read(self, block: Block, last: bool) -> Rows:
        cells = dict(zip(block.cells.column_names, block.cells.columns, strict=True))
        absent = pa.chunked_array([pa.nulls(len(block.lines), pa.float64())])
        self._numbers.settle(block.cells)
        numbers = {
            name: self._numbers.read(name, cells.get(name, absent)) for name in self._numeric
        }
        keep = np.ones(len(block.lines), bool)
        if not self.source.is_made:
            keep = ~self._skipped.find(block, numbers, last)
        problems = list(block.problems)
        if self.source.period is not None:
            keep &= np.isin(block.lines, self.source.period)
        for name, values in numbers.items():
            if name in cells:
                problems += self._unread(name, block, values, keep)
            codes = [code for code in self._codes[name] if isinstance(code, float)]
            values[np.isin(values, codes)] = np.nan
        if problems and self._label is None:
            line, problem = min(problems)
            comma = ", " if problem.startswith("column") else ": "
            raise ValueError(f"{self.source.place(line)}{comma}{problem}.")
        kept = slice(None) if keep.all() else keep  # a slice makes no copy
        columns: dict[str, object] = {name: values[kept] for name, values in numbers.items()}
        for name, known in self._categories.items():
            column = cells.get(name, absent).filter(keep)
            columns[name], respelt = labels(column, known, name in self._exact, self._codes[name])
            for rare, usual in respelt.items() if known is None else ():
                self.source.notes.append(f"In column {name!r}, {rare!r} is read as {usual!r}.")
        block = block if keep.all() else block.take(np.flatnonzero(keep))
        if self._time is not None and not self._time.is_spare:
            columns[self._time.name] = self._times(block, self._time.is_needed)
        elif self._time is not None:
            with suppress(ValueError):
                if (times := self._times(block, is_needed=False)).count():
                    columns[self._time.name] = times
        values = pd.DataFrame(columns, index=pd.RangeIndex(len(block.lines)), copy=False)
        return Rows(values, replace(block, problems=sorted(dict(problems[::-1]).items())))

    def _times(self, block: Block, is_needed: bool) -> pd.Series:
        named = self.options.time
        found = None
        if len(block.lines) and (not named or named[0] in block.cells.column_names):
            found = find_times(self.source, self.options, block, self.source.notes, varying=False)
        if found and found.has_dates and found.times.count():
            self.options = replace(self.options, time=named or found.columns)  # for later blocks
            return found.times
        if is_needed and len(block.lines) > 1 and self._label is None:
            raise ValueError(
                f"The model follows the calendar, but the rows from line {block.lines[0]} have no "
                "dates. Name their column with --time, or their spelling with --date-format."
            )
        return pd.Series(pd.NaT, index=range(len(block.lines)), dtype="M8[us]")

    def _unread(self, name: str, block: Block, values: Floats, keep: Flags) -> list[Problem]:
        """Count a column's words, and object to its other cells that gave no number."""
        rows = np.flatnonzero(np.isnan(values) & keep)
        na = self.options.codes_of(name)
        if any(code.lower().lstrip("-") in ("inf", "infinity") for code in na):
            values[np.isinf(values)] = np.nan
        if len(rows) <= block.cells[name].null_count and keep.all():
            return []
        codes, distinct = pd.factorize(trimmed(block.cells[name].take(rows)).to_pandas())
        counts = np.bincount(codes[codes >= 0])
        problems = []
        for code, cell in enumerate(distinct):
            if means_missing(cell, na):
                continue
            if re.fullmatch(WORD, cell):
                self.words[name][cell] += int(counts[code])
                continue
            objection = self._numbers.objection(name, cell)
            bad = rows[codes == code]
            problems += [(line, f"column {name!r}: {objection}") for line in block.lines[bad]]
            if self._label is None:
                break
            keep[bad] = name == self._label
        return problems
