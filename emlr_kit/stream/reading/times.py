"""Reading the time of a stream's rows, in the seconds of the model's clock."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.clock import LEAST_SECONDS, Clock
from emlr_kit.core.tables import Table, is_time


class TimeReader:
    """A model whose terms do not use the time takes a row whose time it cannot read as undated."""

    def __init__(self, columns: Columns, clock: Clock, newest: Callable[[], float]) -> None:
        self._columns = columns
        self._clock = clock
        self._newest = newest  # the time of the stream's newest row
        self._may_warn = columns.uses_time
        self._last_cell: Any = None
        self._last_seconds = math.nan

    def of_row(self, x: Mapping[Any, Any], is_label: bool, may_lack: bool) -> float:
        """A label that has a key `may_lack` a time that the model needs, since its row had one."""
        cell = x.get(self._clock.name)
        if cell is None:
            cells = self._columns.cells(x) if isinstance(x, pd.Series) else x
            if self._clock.name not in cells and self._columns.needs_time and not may_lack:
                raise self._clock.refusal()
            if self._clock.name not in cells and self._may_warn and not is_label:
                self._may_warn = False
                new = [name for name in cells if name not in self._columns.names]
                self._clock.warn_of_others([name for name in new if is_time(cells[name])])
            cell = cells.get(self._clock.name)
        if is_label and cell is self._last_cell:  # as it is when a label comes at once
            return self._last_seconds
        previous = math.nan
        if self._clock.zone is not None and getattr(cell, "tzinfo", None) is None:
            # In an hour that the clocks repeat, a label is not for the row after the newest.
            previous = self._newest() - is_label * self._clock.step / 2
        try:
            seconds = math.nan if cell is None else self._clock.seconds_of(cell, previous)
        except ValueError:
            if self._columns.uses_time:
                raise
            seconds = math.nan
        if seconds < LEAST_SECONDS and self._columns.needs_time:
            self._clock.refuse_counts([cell])
        self._last_cell = cell
        self._last_seconds = seconds
        return seconds

    def of_table(self, table: Table, may_lack: bool) -> Floats:
        """Shape (n,), or empty if the table has no times."""
        if may_lack and self._clock.find(table, self._columns.names) is None:
            return np.zeros(0)
        try:
            seconds = self._columns.seconds(table)
        except ValueError:
            if self._columns.uses_time:
                raise
            seconds = None
        return np.zeros(0) if seconds is None else np.ascontiguousarray(seconds)


def known_seconds(clock: Clock, known: Any, table: Table) -> Floats:
    """The parameter `known` of a replay: times, or the name of the table's column of them."""
    if isinstance(known, str):
        if known not in table.names:
            raise ValueError(f"known names the column {known!r}, which X does not have.")
        dates = table.dates(table.names.index(known))
    elif np.ndim(known) == 1 and len(known) == table.n_rows:
        cells = pd.Series(known.to_pandas() if hasattr(known, "to_pandas") else known)
        dates = Table(cells.infer_objects().to_frame("known")).dates(0)
    else:
        raise ValueError(f"known must have one time for each of the {table.n_rows} rows of X.")
    try:
        return clock.seconds(dates)
    except ValueError as error:
        raise ValueError(f"known must hold times, as the rows do. {error}") from None
