"""Writing a workbook's cells, so that text stays text and numbers keep every digit."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_range_abs

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384  # a sheet's, in Excel and in LibreOffice
MAX_CELLS = 2_000_000  # on one sheet; a larger workbook takes minutes to write and to open
LARGEST_NUMBER = 9e307  # stands for infinity, which a cell cannot hold
_MAX_TEXT = 32_767
_LINE_HEIGHT = 15  # points
_MAX_HEIGHT = 409  # points; Excel allows no taller row


class _EveryDigit(float):
    """XlsxWriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self))


def within_range(number: float) -> float:
    return float(np.clip(number, -LARGEST_NUMBER, LARGEST_NUMBER))


def check_size(sheet: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"This model is too large for a workbook: the sheet {sheet!r} needs {rows:,} rows by "
            f"{columns:,} columns, and the limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. Export it to ONNX or C, or fit a smaller model."
        )


class Sheet:
    """A table with a row of headings, to which columns are added from left to right."""

    def __init__(self, book: Any, name: str) -> None:
        self.page = book.add_worksheet(name)
        self.width = 0
        self._heading = book.add_format(
            {"bold": True, "bottom": 1, "text_wrap": True, "valign": "top", "align": "left"}
        )
        self._plain = book.add_format({"text_wrap": True, "valign": "top", "align": "left"})
        self._lines: dict[int, int] = {}  # by row, where its text needs more than one
        self.page.freeze_panes(1, 0)

    def add(
        self, heading: str, values: Sequence[Any] = (), width: int = 18, style: Any = None
    ) -> str:
        """Add a column of numbers or text, and return a reference to its values."""
        column = self.width
        self.width = self.width + 1
        check_size(self.page.name, len(values) + 1, self.width)
        self.page.set_column(column, column, width)
        for row, value in enumerate([heading, *values]):
            self._write(row, column, value, (style or self._plain) if row else self._heading)
            if isinstance(value, str):
                self._make_room(row, value, width)
        return f"{self.page.name}!{xl_range_abs(1, column, max(len(values), 1), column)}"

    def add_formulas(self, heading: str, formulas: Sequence[str], values: Sequence[Any]) -> None:
        """`values` are the first rows' results, for programs that do not calculate."""
        self.add(heading)
        check_size(self.page.name, len(formulas) + 1, self.width)
        for row, (formula, value) in enumerate(zip_longest(formulas, values, fillvalue=""), 1):
            if not isinstance(value, str):
                value = "" if np.isnan(value) else within_range(value)
            self.page.write_formula(row, self.width - 1, formula, self._plain, value)

    def _write(self, row: int, column: int, value: Any, style: Any) -> None:
        if value is None:
            self.page.write_blank(row, column, None, style)
        elif not isinstance(value, str):
            self.page.write_number(row, column, _EveryDigit(within_range(value)), style)
        elif value.startswith("<r>") and value.endswith("</r>"):
            # XlsxWriter would take the whole string for markup.
            self.page.write_rich_string(row, column, value[0], value[1], value[2:], style)
        else:
            text = value if len(value) <= _MAX_TEXT else value[: _MAX_TEXT - 1] + "…"
            self.page.write_string(row, column, text, style)

    def _make_room(self, row: int, text: str, width: int) -> None:
        """Not every program fits a row to its wrapped text."""
        lines = sum(len(textwrap.wrap(line, width)) for line in text[:_MAX_TEXT].splitlines())
        if lines > self._lines.get(row, 1):
            self._lines[row] = lines
            self.page.set_row(row, min(_LINE_HEIGHT * lines, _MAX_HEIGHT))
