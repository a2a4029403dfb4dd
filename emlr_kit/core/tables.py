"""Reading NumPy, pandas and Polars input as named columns."""

import datetime
import numbers
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, Literal, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from emlr_kit.core.arrays import Floats, Ints

Stored = Literal["number", "category", "text", "time"]
Dates: TypeAlias = pd.DatetimeIndex | NDArray[Any]  # or cells that should each hold one
TABLE_RECIPE = "table in files"  # in a model's notes: how its table was made from its files
CLOCK_CHANGE = np.timedelta64(1, "h")
_STEPS_AGAINST = 0.1  # the share of steps that may go the other way, as each new unit's does
_TIMES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
    pd.Period,
)


def is_missing(value: Any) -> bool:
    return value is None or (pd.api.types.is_scalar(value) and bool(pd.isna(value)))


def is_time(value: Any) -> bool:
    return isinstance(value, _TIMES)


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name, in as many brackets as set it apart from those `taken`."""
    return unused_name(f"({name})", taken) if name in taken else name


def label_of(value: Any) -> str:
    """Spell a category, so that 3, 3.0 and "3" are one value whichever reader made them."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def number_of(value: Any, name: str, na_labels: Collection[str] = ()) -> float:
    """Read one cell of the numeric column `name`. A missing cell, or such a word, is NaN."""
    if is_missing(value) or (isinstance(value, str) and value in na_labels):
        return np.nan
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"Column {name!r} must hold numbers, but has {value!r}.") from None
    except (TypeError, OverflowError) as error:
        raise TypeError(f"Column {name!r} must hold numbers: {error}") from None


def as_numbers(cells: NDArray[Any], name: str, na_labels: Collection[str] = ()) -> Floats:
    """Read the numeric column `name` as float64, with NaN where a cell is missing."""
    if cells.dtype.kind in "biuf":
        return np.asarray(cells, dtype=np.float64)
    if cells.dtype.kind in "cmM":
        raise ValueError(f"Column {name!r} must hold real numbers, but holds {cells.dtype}.")
    return np.array([number_of(cell, name, na_labels) for cell in cells.tolist()], dtype=np.float64)


def direction(dates: Any) -> int:
    """1 if a Series or index of dates runs forward, -1 if newest first, and 0 if neither.

    The dates may start again now and then, as they do when several units are put end to end.
    """
    steps = np.diff(dates.dropna().to_numpy(dates.dtype.base))  # in UTC, if they have a zone
    steps = steps[steps != np.timedelta64(0, "s")]
    forward = steps > np.timedelta64(0, "s")
    way = 1 if 2 * forward.sum() >= len(steps) else -1
    against = steps[~forward if way > 0 else forward]
    # However few the rows, the clocks may have gone back once among them.
    n_against = len(against) - (np.abs(against) <= CLOCK_CHANGE).any()
    return way if len(steps) and n_against <= _STEPS_AGAINST * len(steps) else 0


class Table:
    """A DataFrame or a two-dimensional array. An array's columns are named x0, x1, ..."""

    def __init__(self, X: Any) -> None:
        self._frame: Any = None
        self._array: Any = None
        self.attrs: dict[Any, Any] = {}  # where `read_table` records what it found in the files
        if isinstance(X, pd.DataFrame):
            self.attrs = X.attrs
            _refuse_repeats([str(name) for name in X.columns])
        if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
            self._frame = nw.from_native(X, eager_only=True)
            self.keys: list[Any] = self._frame.columns
            self.n_rows = len(self._frame)
        else:
            self._array = _as_matrix(X)
            self.keys = [f"x{position}" for position in range(self._array.shape[1])]
            self.n_rows = len(self._array)
        self.names = [str(key) for key in self.keys]

    @property
    def named(self) -> bool:
        return self._frame is not None

    def kind(self, position: int) -> Stored:
        """How a column is stored. `kinds.judge` says what it is taken for."""
        if self.named:
            dtype = self._schema[self.keys[position]]
            if dtype.is_numeric() or dtype == nw.Boolean:
                return "number"
            if dtype in (nw.Categorical, nw.Enum):
                return "category"
            if dtype.is_temporal():
                return "time"
        elif self._array.dtype.kind in "biuf":
            return "number"
        elif self._array.dtype.kind in "mM":
            return "time"
        cells = self._cells(position)
        types = set(map(type, cells[~pd.isna(cells)]))
        if types and all(issubclass(each, _TIMES) for each in types):
            return "time"
        if any(issubclass(each, str | bytes) for each in types):
            return "text"
        return "number"

    def numbers(self, position: int, na_labels: Collection[str] = ()) -> Floats:
        return as_numbers(self._cells(position), self.names[position], na_labels)

    def times(self) -> pd.DatetimeIndex | None:
        """The dates of the rows, from the index or a column, if they have a `direction`."""
        if (index := self._index_dates()) is not None and direction(index):
            return index
        columns = (self._dates(at) for at in range(len(self.names)) if self.kind(at) == "time")
        return next((dates for dates in columns if direction(dates)), None)

    def dates(self, position: int) -> Dates:
        """A column of dates in its own zone, or the cells of any other."""
        cells = self._cells(position)
        return self._dates(position) if cells.dtype.kind == "M" else cells

    def index_dates(self, name: Any = None) -> pd.DatetimeIndex | None:
        """An index of dates. Of several levels it is the one so named, or the first with dates."""
        index = nw.maybe_get_index(self._frame) if self.named else None
        if not isinstance(index, pd.MultiIndex):
            return self._index_dates()
        levels = sorted(range(index.nlevels), key=lambda level: index.names[level] != name)
        dated = (at for at in levels if isinstance(index.levels[at], pd.DatetimeIndex))
        return next(map(index.get_level_values, dated), None)

    def runs_backwards(self) -> bool:
        """Whether the rows' dates run newest first, or an index of dates has been shuffled."""
        if (dates := self.times()) is not None:
            return direction(dates) < 0
        # A column of dates in no order need not be the rows' time, but an index is.
        return (index := self._index_dates()) is not None and index.nunique() > 1

    def labels(self, position: int) -> tuple[Ints, list[str]]:
        """One column as codes (-1 where missing) and the label of each code."""
        codes, distinct = pd.factorize(self._cells(position))
        return codes, [label_of(value) for value in distinct]

    def has_number_cells(self, position: int) -> bool:
        cells = self._cells(position)
        return any(isinstance(cell, numbers.Real) and not is_missing(cell) for cell in cells)

    def records(self) -> Iterator[dict[str, Any]]:
        columns = [list(self._cells(position)) for position in range(len(self.names))]
        return (dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True))

    def matrix(self) -> Floats | None:
        """The whole table where it already is float64, so that it need not be copied."""
        if not self.named:
            return self._array if self._array.dtype == np.float64 else None
        native = self._frame.to_native()
        if isinstance(native, pd.DataFrame) and (native.dtypes == np.float64).all():
            return np.asarray(native.to_numpy())
        return None

    @cached_property
    def _schema(self) -> Any:
        return self._frame.schema

    def _index_dates(self) -> pd.DatetimeIndex | None:
        index = nw.maybe_get_index(self._frame) if self.named else None
        if isinstance(index, pd.PeriodIndex):
            return index.to_timestamp()
        return index if isinstance(index, pd.DatetimeIndex) else None

    def _dates(self, position: int) -> pd.DatetimeIndex:
        dates = _as_dates(self._cells(position))
        dtype = self._schema[self.keys[position]] if self.named else None
        zone = getattr(dtype, "time_zone", None)
        return dates.tz_localize("UTC").tz_convert(zone) if zone else dates

    def _cells(self, position: int) -> NDArray[Any]:
        if not self.named:
            return np.asarray(self._array[:, position])
        column = self._frame.get_column(self.keys[position])
        cells = np.asarray(column.to_numpy())
        if column.dtype == nw.Categorical and column.null_count():
            # Arrow turns the nulls of a dictionary column into one of its values.
            cells = np.where(column.is_null().to_numpy(), np.array(None), cells)
        return cells


def _as_dates(values: NDArray[Any]) -> pd.DatetimeIndex:
    """NaT where a value is no date, as a duration or a time of day is not."""
    if values.dtype.kind == "M":
        return pd.DatetimeIndex(values)
    dates = [each.start_time if isinstance(each, pd.Period) else each for each in values]
    dates = [each if isinstance(each, datetime.date | np.datetime64) else None for each in dates]
    return pd.to_datetime(dates, utc=True, errors="coerce").tz_localize(None)


def _as_matrix(X: Any) -> Any:
    if type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.shape[1]:
        return X  # scikit-learn's check would take longer than predicting a row
    from sklearn.utils import check_array  # slow to import, and a DataFrame does not need it

    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would turn the numbers beside text into text
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X")


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Column names must differ, but {repeated[0]!r} appears more than once.")
