"""How to read a data file, and what the user calls each setting.

`emlr --help` imports this module, so it must not import NumPy or pandas.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from emlr_kit.tables.assembly.recipe import Recipe

Codes = Iterable[float | str] | float | str
# The options whose names are not those of `read_table`'s keywords.
_OPTIONS = {"na_values": "na", "categories": "category", "numbers": "number"}


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file is to show it."""

    na: tuple[str, ...] = ()  # codes that mean missing in every column
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    must_fit_format: bool = True  # False for a format that a model remembers from its fit
    date_orders: Mapping[str, str] = field(default_factory=dict)  # as in `Source`, if known
    time: tuple[str, ...] = ()  # the column that dates the rows, and any other for the time of day
    timezone: str | None = None  # to which times with an offset are converted
    since: datetime | None = None  # keep only the rows from this time on
    before: datetime | None = None
    na_by_column: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unused_categories: tuple[str, ...] = ()  # columns whose labels a model has not kept
    more_files: tuple[str, ...] = ()  # after the first
    labels: str | None = None  # a file of results, to go on the rows of their samples' times
    unit: Mapping[str, str] = field(default_factory=dict)  # its column and name, if cut from others
    recipe: Recipe = field(default_factory=Recipe)
    command_line: bool = False  # whether messages speak of options, or of Python's keywords

    def with_codes(self, na_values: Codes | Mapping[str, Codes]) -> Self:
        """Add codes that mean missing: in every column, or by column for a mapping."""
        if not isinstance(na_values, Mapping):
            return replace(self, na=self.na + _spelt(na_values))
        by_column = dict(self.na_by_column)
        for name, codes in na_values.items():
            by_column[name] = by_column.get(name, ()) + _spelt(codes)
        return replace(self, na_by_column=by_column)

    def codes_of(self, column: str) -> list[str]:
        return [code.strip() for code in self.na + self.na_by_column.get(column, ())]

    def setting(self, keyword: str, value: str | None = None) -> str:
        """One of `read_table`'s keywords, with any value, as this user would write it."""
        if not self.command_line:
            return f"{keyword}=" if value is None else f"{keyword}={value!r}"
        option = "--" + _OPTIONS.get(keyword, keyword).replace("_", "-")
        return option if value is None else f"{option} {value!r}"


def _spelt(codes: Codes) -> tuple[str, ...]:
    """As a file would have them: -200.0 is "-200"."""
    if isinstance(codes, str):
        return (codes,)
    if isinstance(codes, Iterable):
        return tuple(text for code in codes for text in _spelt(code))
    return (str(codes).removesuffix(".0"),)
