"""Taking away the labels of the rows that a condition names. The rows stay, to feed the lags."""

from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Flags
from emlr_kit.tables.assembly.exclusion import Exclusion
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import code_value
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.whole import mask_codes, read_column


def excluded_rows(exclusion: Exclusion, rows: Rows, source: Source, options: ReadOptions) -> Flags:
    """The condition may also name columns that the model does not read."""

    def column(name: str) -> pd.Series:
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

    def read(self, block: Block, last: bool) -> Rows:
        rows = super().read(block, last)
        labels = rows.values[self._target]
        excluded = excluded_rows(self.exclusion, rows, self.source, self.options)
        self.excluded += int(labels[excluded].count())
        rows.values[self._target] = labels.mask(excluded)
        return rows
