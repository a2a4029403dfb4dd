"""Reading NumPy, pandas and Polars input as named columns."""

import datetime
import numbers
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from emlr_kit.core.arrays import Floats, Ints

Kind = Literal["number", "category", "text", "time"]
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


def label_of(value: Any) -> str:
    """Spell a category, so that 3, 3.0 and "3" are one value whichever reader made them."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def number_of(value: Any, name: str) -> float:
    """Read one cell of the numeric column `name`. A missing cell is NaN."""
    if is_missing(value):
        return np.nan
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"Column {name!r} must hold numbers, but has {value!r}.") from None
    except (TypeError, OverflowError) as error:
        raise TypeError(f"Column {name!r} must hold numbers: {error}") from None


def as_numbers(cells: NDArray[Any], name: str) -> Floats:
    """Read the numeric column `name` as float64, with NaN where a cell is missing."""
    if cells.dtype.kind in "biuf":
        return np.asarray(cells, dtype=np.float64)
    if cells.dtype.kind in "cmM":
        raise ValueError(f"Column {name!r} must hold real numbers, but holds {cells.dtype}.")
    return np.array([number_of(cell, name) for cell in cells.tolist()], dtype=np.float64)


class Table:
    """A DataFrame or a two-dimensional array. An array's columns are named x0, x1, ..."""

    def __init__(self, X: Any) -> None:
        self._frame: Any = None
        self._array: Any = None
        if isinstance(X, pd.DataFrame):
            _refuse_repeats([str(name) for name in X.columns])
        if nw.dependencies.is_into_dataframe(X):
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

    def kind(self, position: int) -> Kind:
        if self.named:
            dtype = self._frame.get_column(self.keys[position]).dtype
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
        present = [cell for cell in self._cells(position) if not is_missing(cell)]
        types = set(map(type, present))
        if types and all(issubclass(each, _TIMES) for each in types):
            return "time"
        if any(issubclass(each, str | bytes) for each in types):
            return "text"
        return "number"

    def numbers(self, position: int) -> Floats:
        return as_numbers(self._cells(position), self.names[position])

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

    def _cells(self, position: int) -> NDArray[Any]:
        if self.named:
            return np.asarray(self._frame.get_column(self.keys[position]).to_numpy())
        return np.asarray(self._array[:, position])


def _as_matrix(X: Any) -> Any:
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would turn the numbers beside text into text
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X")


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Column names must differ, but {repeated[0]!r} appears more than once.")
