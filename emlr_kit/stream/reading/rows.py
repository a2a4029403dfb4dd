"""Turning River's dictionaries and users' tables into encoded rows, keys and times, quickly."""

import math
import struct
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.columns import Columns, require_oldest_first, suggestion
from emlr_kit.core.tables import Table, label_of
from emlr_kit.stream.health.categories import NewCategories
from emlr_kit.stream.health.monitor import TRAFFIC_ROWS
from emlr_kit.stream.ledger import searching
from emlr_kit.stream.ledger.entries import NO_KEY
from emlr_kit.stream.reading.keys import is_time_key, key_number, key_numbers
from emlr_kit.stream.reading.times import TimeReader
from emlr_kit.stream.state import State, newest_time

_FEW_ROWS = 10  # fewer may run backwards by chance, as when some only bring late labels
_ABSENT_ROWS = 50  # a key may well be absent for a while, so only a longer run is warned of


def label_number(y: Any) -> float:
    """A label as a float, or NaN if it is not usable."""
    try:
        return float(y)
    except (TypeError, ValueError, OverflowError):
        return math.nan


class Encoded(NamedTuple):
    """A table's rows, whose derived terms are left to the kernels."""

    rows: Floats
    keys: Ints  # empty unless the stream has a key
    times: Floats  # in seconds; empty if the rows are undated


class RowReader:
    """Writes each row and its time into the stream's scratch."""

    def __init__(self, columns: Columns, state: State, key: str | None, quiet: bool) -> None:
        self.quiet = quiet  # about absent keys
        self.new_categories = NewCategories()
        self.digests: frozenset[int] = frozenset()  # as in `key_number`
        self._row = row = state.scratch.row
        self._time: Any = state.scratch.time.data
        self._columns = columns
        self._readings = replace(columns, terms=(), gauges=())  # which the kernels see to
        self._key = key
        self._ledger = state.ledger
        self._frozen = state.frozen
        self._identifiers = {key, columns.clock and columns.clock.name}
        self._times = None
        if columns.clock is not None:
            self._times = TimeReader(columns, columns.clock, partial(newest_time, state))
        self._pack = partial(struct.Struct(f"{len(columns.inputs)}d").pack_into, row.data, 0)
        self._categorical = list(enumerate(columns.categories, len(columns.numeric)))
        self._numbers: Any = None
        self._absences: dict[str, int] = {}
        self._warned: set[str] = set()

    def read(self, x: Mapping[Any, Any], counted: bool = True, is_label: bool = False) -> int:
        """Returns the row's key. A row that is `counted` is traffic, and no mere question."""
        if self._numbers is None:
            self._numbers = _getter(self._columns.inputs, x)
        try:
            self._pack(*self._numbers(x))
            for feature, name in self._categorical:
                self._row[feature] = self._columns.code_of(name, x[name])
        except (LookupError, TypeError, OverflowError, struct.error):
            x = self._read_slowly(x)
            if is_label and x and self._identifiers.issuperset(x):
                return self._read_label_alone(x)
        else:
            if self._absences:
                self._absences.clear()
        key = NO_KEY if self._key is None else key_number(x.get(self._key), self.digests)
        if self._times is not None:
            self._time[0] = self._times.of_row(x, is_label, is_label and key != NO_KEY)
        if self._categorical and counted:
            self._count_categories(x)
        return key

    def read_table(self, X: Any, table: Table, are_labels: bool = False) -> Encoded:
        columns = self._columns
        keys = self.read_keys(X, table.n_rows)
        times = np.zeros(0)
        if self._times is not None:
            times = self._times.of_table(table, may_lack=are_labels and (keys != NO_KEY).any())
        if self.quiet:  # the columns of a warm-up may all be absent
            cells = [self._readings.encode_cells(x) for x in table.records()]
            readings = np.array(cells).reshape(table.n_rows, len(self._readings.features))
        elif are_labels and table.named and self._identifiers.issuperset(table.names):
            readings = np.full((table.n_rows, len(self._readings.features)), np.nan)
            keys, times = self._to_nearest(keys, times, self._key_cells(X))
        else:
            readings = self._readings.encode(table, absent_is_missing=True)
            if columns.has_memory and table.n_rows >= _FEW_ROWS:
                require_oldest_first(table)
            if table.named and columns.named:
                self._note_absent(table.names, table.n_rows)
        return Encoded(self._with_room_for_terms(readings), keys, times)

    def count_traffic(self, table: Table, rows: Floats) -> None:
        """Note the new categories in a table whose rows are real."""
        if not self._categorical:
            return
        self.new_categories.rows += len(rows)
        names = table.names if table.named else self._columns.names
        for feature, name in self._categorical:
            if name in names and np.isnan(rows[:, feature]).any():
                codes, labels = table.labels(names.index(name))
                faded = np.exp(np.arange(1 - len(rows), 1) / TRAFFIC_ROWS)
                counts = np.bincount(codes + 1, faded, len(labels) + 1)[1:].tolist()
                for label, count in zip(labels, counts, strict=True):
                    if count >= 1 / math.e and self._columns.is_unseen(name, label):
                        self.new_categories.note(name, label, count)

    def read_keys(self, X: Any, n_rows: int) -> Ints:
        if (values := self._key_cells(X)) is None:
            return np.full(n_rows if self._key is not None else 0, NO_KEY)
        return key_numbers(values, self.digests)

    def warn_of_no_key(self, names: Collection[Any]) -> None:
        if self._key is not None and self._key not in self._warned:
            hint = suggestion(self._key, [str(name) for name in names if name != self._key])
            message = f"A label has no {self._key!r}{hint}, so its forecast cannot be found."
            warnings.warn(message, stacklevel=3)
            self._warned.add(self._key)

    def cells(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """River's scikit-learn wrapper numbers a table's columns, and drops their names."""
        columns = self._columns
        cells = columns.cells(x)
        numbered = cells and all(key == str(position) for position, key in enumerate(cells))
        if numbered and not self.quiet and cells.keys().isdisjoint(columns.required):
            return columns.cells(list(cells.values()))
        return cells

    def _key_cells(self, X: Any) -> Any:
        """From a column of X, or from its index; or None."""
        if self._key is None or not nw.dependencies.is_into_dataframe(X):
            return None
        if isinstance(X, pd.DataFrame) and self._key in set(X.index.names) - set(X.columns):
            X = X.index.to_frame(index=False)
        frame = nw.from_native(X, eager_only=True)
        return frame.get_column(self._key).to_numpy() if self._key in frame.columns else None

    def _read_label_alone(self, x: Mapping[Any, Any]) -> int:
        cell = x.get(self._key)
        key = key_number(cell, self.digests)
        time = math.nan if self._times is None else self._times.of_row(x, True, key != NO_KEY)
        keys, times = self._to_nearest(np.array([key]), np.array([time]), [cell])
        self._time[0] = times[0]
        return int(keys[0])

    def _to_nearest(self, keys: Ints, times: Floats, key_cells: Any) -> tuple[Ints, Floats]:
        """A label that comes with only a time is for the nearest row: samples keep to no grid."""
        step = self._frozen.step
        if self._key is None and self._frozen.time_is_key:
            own = searching.time_keys(times)
            own = searching.to_nearest(self._ledger, own, step * searching.MICROSECONDS)
            return keys, searching.key_seconds(own)
        if key_cells is not None and any(map(is_time_key, key_cells)) and not self.digests:
            return searching.to_nearest(self._ledger, keys, step * searching.NANOSECONDS), times
        return keys, times

    def _read_slowly(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        cells = self.cells(x)
        self._row[:] = self._with_room_for_terms(np.array(self._readings.encode_cells(cells)))
        # A label may come with its key or its time alone.
        if not (self.quiet or (cells and self._identifiers.issuperset(cells))):
            self._note_absent(cells, 1, depth=5)
        return cells

    def _note_absent(self, names: Collection[str], rows: int, depth: int = 4) -> None:
        """Warn, once for each feature, if it is misspelt or has long been absent."""
        absent = [name for name in self._columns.required if name not in names]
        self._absences = {name: self._absences.get(name, 0) + rows for name in absent}
        strangers = [name for name in names if name not in (*self._columns.names, self._key)]
        for name, count in self._absences.items():
            if name in self._warned:
                continue
            hint = suggestion(name, strangers) if strangers and count == rows else ""
            if hint or count >= _ABSENT_ROWS:
                message = f"Rows have no key {name!r}{hint}, so that feature counts as missing."
                warnings.warn(message, stacklevel=depth)
                self._warned.add(name)

    def _count_categories(self, x: Mapping[Any, Any]) -> None:
        self.new_categories.rows += 1
        for feature, name in self._categorical:
            if math.isnan(self._row[feature]) and self._columns.is_unseen(name, x.get(name)):
                self.new_categories.note(name, label_of(x[name]))

    def _with_room_for_terms(self, readings: Floats) -> Floats:
        places = [len(self._columns.inputs)] * len(self._columns.terms)
        return np.insert(readings, places, np.nan, axis=-1) if places else readings


def _getter(names: tuple[str, ...], row: Any) -> Any:
    """Rows mostly share their keys' strings, and a dictionary finds its own string fastest."""
    own = {key: key for key in row} if isinstance(row, dict) else {}
    keys = [own.get(name, name) for name in names]
    return itemgetter(*keys) if len(keys) > 1 else lambda x: [x[key] for key in keys]
