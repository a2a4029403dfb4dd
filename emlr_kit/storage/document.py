"""What a model file holds, however it is stored: nested objects of JSON values and arrays."""

import datetime
import json
import math
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Document = dict[str, Any]
Value = TypeVar("Value")
# Which floats an array may hold: finite ones, those from zero up, infinities too, or NaN too.
Allowed = Literal["finite", "not negative", "infinite", "any"]
_MOST_EXPANSION = 64  # several times what a run of consecutive integers reaches


@dataclass(frozen=True)
class StoredArray:
    """An array that is read only once its shape and type have been found right."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], NDArray[Any]]
    expansion: float  # its size over the room that it takes in the file


class Section:
    """One object of a document. Each getter raises a ValueError that names what is wrong."""

    def __init__(self, fields: Document, path: str = "") -> None:
        self.fields = fields
        self.path = path

    def __contains__(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def refuse(self, key: str, reason: str) -> ValueError:
        return ValueError(f"{self.path}{key} {reason}")

    def get(self, key: str, kind: type[Value]) -> Value:
        """A JSON value of this type."""
        if key not in self.fields:
            raise self.refuse(key, "is absent")
        if type(value := self.fields[key]) is not kind:
            raise self.refuse(key, f"should be of type {kind.__name__}")
        return value

    def section(self, key: str) -> "Section":
        return Section(self.get(key, dict), f"{self.path}{key}/")

    def sections(self, key: str) -> list["Section"]:
        items = Section({str(at): each for at, each in enumerate(self.get(key, list))}, key + "/")
        return [items.section(at) for at in items.fields]

    def choice(self, key: str, choices: Collection[str]) -> Any:
        if (value := self.get(key, str)) not in choices:
            raise self.refuse(key, f"should be one of {', '.join(choices)}")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """A list of strings that all differ."""
        values = self.get(key, list)
        if not all(type(each) is str for each in values) or len(set(values)) < len(values):
            raise self.refuse(key, "should be a list of different strings")
        return tuple(values)

    def integer(self, key: str, low: int = 0, high: int = 2**63 - 1) -> int:
        if not low <= (value := self.get(key, int)) <= high:
            raise self.refuse(key, f"should be from {low} to {high}")
        return value

    def number(self, key: str, low: float = -math.inf, high: float = math.inf) -> float:
        """A finite number."""
        value = self.get(key, int if type(self.fields.get(key)) is int else float)
        if not (low <= value <= high and math.isfinite(value)):
            raise self.refuse(key, f"should be a finite number from {low} to {high}")
        return float(value)

    def numbers(
        self, key: str, low: float = -math.inf, high: float = math.inf, rising: bool = False
    ) -> tuple[float, ...]:
        """A list of finite numbers."""
        items = Section({str(at): each for at, each in enumerate(self.get(key, list))}, key + "/")
        values = tuple(items.number(at, low, high) for at in items.fields)
        if rising and (np.diff(values) <= 0).any():
            raise self.refuse(key, "should be in rising order")
        return values

    def length(self, key: str, most: int) -> int:
        """The first dimension of an array, without reading it."""
        shape = self._stored(key).shape
        if not shape or shape[0] > most:
            raise self.refuse(key, f"has shape {shape}, and at most {most:,} rows are possible")
        return shape[0]

    def free_length(self, key: str) -> int:
        """The same, for an array of any length whose values all differ, and so compress little."""
        inflated = getattr(self._stored(key), "expansion", 1) > _MOST_EXPANSION
        return self.length(key, most=0 if inflated else sys.maxsize)

    def array(
        self,
        key: str,
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float64,
        allowed: Allowed = "finite",
    ) -> NDArray[Any]:
        """A new array in C order."""
        stored = self._stored(key)
        wanted = np.dtype(dtype)
        if stored.shape != shape:
            raise self.refuse(key, f"has shape {stored.shape}, not {shape}")
        if stored.dtype.kind != wanted.kind or not np.can_cast(stored.dtype, wanted):
            raise self.refuse(key, f"holds {stored.dtype}, not {wanted}")
        values = stored.read() if isinstance(stored, StoredArray) else stored
        values = np.array(values, dtype=wanted, order="C")
        if wanted.kind == "f" and allowed != "any":
            sound = ~np.isnan(values) if allowed == "infinite" else np.isfinite(values)
            if not sound.all():
                raise self.refuse(key, f"holds {values[~sound][0]}")
        if allowed == "not negative" and (values < 0).any():
            raise self.refuse(key, "holds a negative number")
        return values

    def _stored(self, key: str) -> StoredArray | NDArray[Any]:
        if not isinstance(stored := self.fields.get(key), StoredArray | np.ndarray):
            raise self.refuse(key, "is absent, or is no array")
        return stored


def as_json(value: Any) -> Any:
    """A copy in JSON's types, of the NumPy, pandas and set values that users pass."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.timedelta | datetime.tzinfo):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value)
