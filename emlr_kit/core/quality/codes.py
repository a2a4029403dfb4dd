"""The values that are declared to mean missing, in every column or in some."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.tables import label_of

Code = float | str
CodesByColumn = dict[str, tuple[Code, ...]]

_FRACTION = re.compile(r"-?\d+(\.\d+(e-\d+)?|e-\d+)")  # as `label_of` spells one


class FoundCodes(dict[str, list[Code]]):
    """Codes by column that were found in a file. A fit may use only some of those columns."""


@dataclass(frozen=True)
class MissingCodes:
    """The codes of one column."""

    values: tuple[Code, ...] = ()

    @cached_property
    def numbers(self) -> Floats:
        """The codes that are numbers, each also as a float32 column would hold it."""
        numbers = np.array([code for code in self.values if not isinstance(code, str)], np.float64)
        with np.errstate(over="ignore"):
            return np.union1d(numbers, numbers.astype(np.float32))

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(code for code in self.values if isinstance(code, str))

    @cached_property
    def labels(self) -> frozenset[str]:
        """The codes as they would be spelt among categories."""
        labels = list(map(label_of, self.values))
        return frozenset([*labels, *(alias for each in labels for alias in float32_labels(each))])

    def as_missing(self, readings: Floats) -> Floats:
        """The readings, with NaN for each code."""
        if not len(self.numbers):
            return readings
        return np.where(np.isin(readings, self.numbers), np.nan, readings)


def code_table(codes: Sequence[MissingCodes]) -> Floats:
    """Each column's numeric codes in a row, padded with NaN, which equals no reading."""
    table = np.full((len(codes), max((len(each.numbers) for each in codes), default=0)), np.nan)
    for row, each in zip(table, codes, strict=True):
        row[: len(each.numbers)] = each.numbers
    return table


def without_codes(table: Floats, readings: Floats) -> Floats:
    """Readings of shape (n, columns), with NaN where one is in its column's row of `table`."""
    for codes in table.T:
        readings = np.where(readings == codes, np.nan, readings)
    return readings


@inline
def unless_code(table: Floats, column: int, reading: float) -> float:
    """One reading, or NaN if it is in its column's row of a `code_table`."""
    for k in range(table.shape[1]):
        reading = np.nan if reading == table[column, k] else reading
    return reading


def read_na_values(given: Any) -> tuple[Code, ...] | dict[Any, tuple[Code, ...]]:
    """The parameter `na_values`: a code, a list of codes, or a dictionary of either by column."""
    if isinstance(given, Mapping):
        return {column: _distinct_codes(codes, given) for column, codes in given.items()}
    return _distinct_codes(given, given)


def share_out(
    by_column: Mapping[str, Sequence[Code]], names: Collection[str]
) -> tuple[tuple[Code, ...], CodesByColumn]:
    """The codes that all the named columns have, and each one's others.

    A dictionary that says the same of every column thus gives the same model as a list.
    """
    listed = {name: by_column.get(name, ()) for name in names}
    first = next(iter(listed.values()))
    shared = tuple(code for code in first if all(code in codes for codes in listed.values()))
    own = {name: tuple(c for c in codes if c not in shared) for name, codes in listed.items()}
    return shared, {name: codes for name, codes in own.items() if codes}


def float32_labels(label: str) -> tuple[str, ...]:
    """How a fraction is spelt as a float32, and once that has been turned into a Python float."""
    if not _FRACTION.fullmatch(label):
        return ()
    single = np.float32(label)
    return label_of(single), label_of(float(single))


def _distinct_codes(codes: Any, parameter: Any) -> tuple[Code, ...]:
    """NaN and None are left out, since they are missing in any case."""
    is_list = isinstance(codes, Iterable) and not isinstance(codes, str | Mapping)
    listed = list(codes) if is_list else [codes]
    if not all(isinstance(code, str | Real | None) for code in listed):
        raise ValueError(
            "na_values must be a list of numbers and strings, or a dictionary of such lists by "
            f"column, but is {parameter!r}."
        )
    known = [code for code in listed if code is not None and code == code]
    return tuple(dict.fromkeys(str(c) if isinstance(c, str) else float(c) for c in known))
