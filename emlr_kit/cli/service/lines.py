"""What is wrong with a log's lines, said as they come."""

import numpy as np
import pandas as pd

from emlr_kit.cli.console import say
from emlr_kit.cli.inputs import Needs, say_notes
from emlr_kit.cli.output import kept
from emlr_kit.core.arrays import Flags
from emlr_kit.core.columns import suggestion
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.dating import note_unread
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.times import read_times

_ABSENT_ROWS = 50  # a JSON key may well be absent for a while


class Checker:
    def __init__(self, reader: Reader, needs: Needs, key: str | None) -> None:
        self.malformed = 0
        self._reader = reader
        self._needs = needs
        self._key = key
        self._absences: dict[str, float] = {}

    def complain(self, rows: Rows) -> None:
        say_notes(self._reader, words=False)
        for line, problem in rows.block.problems:
            if line in rows.block.lines:
                say(f"Line {line} is not learned: {problem}.")
            elif rows.block.whole:
                self._skip(line, problem)

    def with_content(self, rows: Rows) -> Flags:
        """All but the JSON objects that have nothing for the model."""
        if not self._reader.source.keyed or self._key is not None:
            return np.ones(len(rows.values), dtype=bool)
        columns = self._needs.columns
        self._warn_of_absent_keys(rows)
        filled = np.any([np.asarray(c.is_valid()) for c in kept(rows.block, columns.required)], 0)
        if columns.clock is not None and not columns.clock.has_repeats:  # a late label will do
            late = rows.values[[columns.clock.name, self._needs.target]].notna()
            filled |= late.all(axis=1).to_numpy()
        for line in rows.block.lines[~filled]:
            self._skip(line, "it has none of the model's columns")
        return np.asarray(filled)

    def require_times(self, rows: Rows, is_first: bool) -> None:
        clock = self._needs.columns.clock
        if is_first and clock is not None and not rows.values[clock.name].count():
            raise ValueError(
                "Labels can be late by a time only if the rows have theirs. Name their column "
                "with --time, or their spelling with --date-format."
            )

    def known_times(self, rows: Rows, name: str, is_first: bool) -> pd.Series:
        """The column of --known."""
        (cells,) = kept(rows.block, [name])
        if not len(trimmed(cells).drop_null()):
            return pd.Series(pd.NaT, index=rows.values.index)
        options = self._reader.options
        source = self._reader.source
        # The day and the month are in the same order as in the rows' own times.
        orders = dict.fromkeys([name], next(iter(source.date_orders.values()), ""))
        times = read_times(name, cells, options, source.notes, orders)
        if times.dtype.kind != "M" or (is_first and not times.count()):
            raise ValueError(f"The column {name!r} of --known must hold dates and times.")
        note_unread({name: times}, options, rows.block, source.notes)
        return times

    def _warn_of_absent_keys(self, rows: Rows) -> None:
        columns = self._needs.columns
        names = rows.block.cells.column_names
        for name in columns.required:
            before = self._absences.get(name, 0)
            self._absences[name] = min(before, 0) if name in names else before + len(rows.values)
            hint = (
                "" if name in names or before else suggestion(name, set(names) - {*columns.names})
            )
            if hint or self._absences[name] >= _ABSENT_ROWS:
                say(f"Warning: Rows have no key {name!r}{hint}, so that feature counts as missing.")
                self._absences[name] = -np.inf  # once is enough

    def _skip(self, line: int, problem: str) -> None:
        self.malformed += 1
        say(f"Skipped line {line}: {problem}.")
