"""Turning River's dictionaries into encoded rows, quickly."""

import struct
import warnings
from collections.abc import Collection, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from emlr_kit.core.columns import Columns, suggestion

_ABSENT_ROWS = 50  # a key may well be absent for a while, so only a longer run is warned of


class RowReader:
    """Writes each row into `self.row`, which is reused."""

    def __init__(self, columns: Columns, quiet: bool) -> None:
        self.quiet = quiet  # about absent keys
        self.row = np.zeros(len(columns.features))
        self._columns = columns
        self._buffer = self.row.data
        self._pack = struct.Struct(f"{len(columns.numeric)}d").pack_into
        self._categorical = list(enumerate(columns.categories, len(columns.numeric)))
        self._numbers = _getter(columns.numeric)
        self._absences: dict[str, int] = {}
        self._warned: set[str] = set()

    def read(self, x: Mapping[Any, Any]) -> None:
        try:
            self._pack(self._buffer, 0, *self._numbers(x))
            for feature, name in self._categorical:
                self.row[feature] = self._columns.code_of(name, x[name])
        except (LookupError, TypeError, OverflowError, struct.error):
            self._read_slowly(x)
        else:
            if self._absences:
                self._absences.clear()

    def note_absent(self, names: Collection[str], rows: int) -> None:
        """Warn, once for each feature, if it is misspelt or has long been absent."""
        absent = [name for name in self._columns.features if name not in names]
        self._absences = {name: self._absences.get(name, 0) + rows for name in absent}
        strangers = [name for name in names if name not in self._columns.names]
        for name, count in self._absences.items():
            if name in self._warned:
                continue
            hint = suggestion(name, strangers) if strangers and count == rows else ""
            if hint or count >= _ABSENT_ROWS:
                message = f"Rows have no key {name!r}{hint}, so that feature counts as missing."
                warnings.warn(message, stacklevel=5)
                self._warned.add(name)

    def _read_slowly(self, x: Mapping[Any, Any]) -> None:
        cells = self._columns.cells(x)
        self.row[:] = self._columns.encode_cells(cells)
        if not self.quiet:
            self.note_absent(cells, 1)


def _getter(keys: tuple[str, ...]) -> Any:
    return itemgetter(*keys) if len(keys) > 1 else lambda x: [x[key] for key in keys]
