"""Judging what a column of text cells holds."""

import re
from collections.abc import Callable
from typing import Any, Literal

from emlr_kit.cli.cells import CellReader, readings

Kind = Literal["numbers", "categories", "dates or times", "an identifier", "empty"]

JUDGED_CELLS = 5_000  # drawn from the whole column
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(\b|T)|\d\d?:\d\d|\d{{4}}-\d\d$"
    rf"|(\w+,? )?(\d\d?[- /]{_MONTH}[- /,]+\d\d|{_MONTH} \d\d?,? \d{{4}})",
    re.IGNORECASE,
)
_TIME_NAME = re.compile(r"date|datetime|time ?stamp", re.IGNORECASE)
_SERIAL_TIME = re.compile(r"\d{5,}([.,]\d+)?")  # days as spreadsheets count them, or Unix time
_QUANTITY = re.compile(r"[-+(]?[$€£¥<>]? ?-?\d[\d.,]* ?[^\d_-]{0,8}")  # such as 12 kg, 5% or <0.1
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|index|idx|row|key|serial|record|sample)\W*$|^#$|^unnamed)"
    r"|[a-z]I[dD]$"
)


def judge(name: str, cells: Any, reader: CellReader) -> Kind:
    cells = cells[cells != ""]
    counts = cells.sample(min(len(cells), JUDGED_CELLS), random_state=0).value_counts()
    counts = counts[[not reader.is_no_number(cell) for cell in counts.index]]
    if counts.empty:
        return "empty"

    def share(test: Callable[[str], object]) -> tuple[float, int]:
        """The share of cells that pass, and how many distinct ones do."""
        passed = counts[[bool(test(cell.strip())) for cell in counts.index]]
        return passed.sum() / counts.sum(), len(passed)

    numbers, distinct_numbers = share(readings)
    quantities, distinct_quantities = share(_QUANTITY.fullmatch)
    if len(counts) == counts.sum() > 1 and _ID_NAME.search(name) and share(str.isdecimal)[0] == 1:
        return "an identifier"
    if numbers <= 0.5 and share(_TIME.match)[0] > 0.5:
        return "dates or times"
    if _TIME_NAME.fullmatch(name) and share(_SERIAL_TIME.fullmatch)[0] == 1:
        return "dates or times"
    if len(counts) > max(20, 0.9 * counts.sum()) and max(numbers, quantities) < 0.5:
        return "an identifier"
    # Anything that looks like a measurement is one, so that an odd cell is reported.
    if numbers > 0.5 or distinct_numbers > 10 or (quantities > 0.9 and distinct_quantities > 20):
        return "numbers"
    return "categories"
