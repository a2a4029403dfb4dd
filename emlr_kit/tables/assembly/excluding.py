"""Taking away the labels of the rows that a condition names. The rows stay, to feed the lags."""

from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Flags
from emlr_kit.tables.assembly.exclusion import Exclusion
from emlr_kit.tables.assembly.stamps import ticks_of
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import code_value
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.whole import mask_codes, read_column

_REMEMBERED = 20_000  # rows, for labels that come late: two weeks of minutes


def excluded_rows(exclusion: Exclusion, rows: Rows, source: Source, options: ReadOptions) -> Flags:
    """The condition may also name columns that the model does not read."""

    def column(name: str) -> pd.Series:
        if name in options.unit:
            return pd.Series(options.unit[name], rows.values.index)
        if name in rows.values:
            return rows.values[name]
        if name not in rows.block.cells.column_names:  # a key that these JSON objects lack
            return pd.Series(np.nan, rows.values.index)
        values = read_column(rows.block, name, options)
        if values.dtype.kind == "M":
            found = find_times(source, options, rows.block, [], varying=False)
            return found.times if found and found.columns[0] == name else values
        values = values.mask(values.isin(list(map(code_value, options.codes_of(name))))).to_frame()
        mask_codes(values, (), [], "")
        return values.iloc[:, 0]

    return exclusion.rows(column)


class ExcludingReader(Reader):
    def __init__(self, exclusion: Exclusion, target: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.exclusion = exclusion
        self.excluded = 0  # labels, so far
        self._target = target
        self._earlier: pd.Series | None = None  # by time, whether each recent row was excluded

    def read(self, block: Block, last: bool) -> Rows:
        rows = super().read(block, last)
        labels = rows.values[self._target]
        excluded = excluded_rows(self.exclusion, rows, self.source, self.options)
        if self._time is not None and self._label is not None:  # as in a stream
            excluded = self._with_late_labels(rows.values, self._time.name, excluded)
        self.excluded += int(labels[excluded].count())
        rows.values[self._target] = labels.mask(excluded)
        return rows

    def _with_late_labels(self, values: pd.DataFrame, time: str, excluded: Flags) -> Flags:
        """A line with only a time and a label goes the way of the nearest row."""
        is_dated = values[time].notna().to_numpy()
        has_inputs = values.drop(columns=[time, self._target]).notna().any(axis=1).to_numpy()
        ticks = ticks_of(values[time])
        rows = is_dated & has_inputs
        known = pd.concat([self._earlier, pd.Series(excluded[rows], ticks[rows])])
        known = known[~known.index.duplicated(keep="last")].sort_index()
        self._earlier = known.tail(_REMEMBERED)
        if not (len(known) and (is_late := is_dated & ~has_inputs).any()):
            return excluded
        excluded = excluded.copy()
        excluded[is_late] |= known.reindex(ticks[is_late], method="nearest").to_numpy(bool)
        return excluded
