"""Telling from a column's text what type it was before it was saved."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.kinds import never_repeats
from emlr_kit.tables.blocks import Block
from emlr_kit.tables.cells import NUMBER, WORD, fits, is_missing, trimmed
from emlr_kit.tables.layout import HEADER_ROWS, VALUE
from emlr_kit.tables.times import TIME, read_times, row_times

_JUDGED_CELLS = 5_000  # drawn from the whole column
_DATED_ROWS = 200  # enough to find the column of times
_FEW = 10  # so many whole numbers beside other words are codes, such as gears 1 to 5, N and R
# What historians and loggers write in place of a reading.
STATUS = (
    r"(?i:(bad|no|calc|comm|i/o|scan|under|over|not|out of|pt|arc|intf) ?"
    r"(input|data|result|sample|fail(ed)?|timeout|off|range|connect(ed)?|serv(ice)?|created|shut"
    r"|off-line|value|quality)?|err(or)?|fault|fail(ed)?|invalid|missing|offline|shutdown"
    r"|configure|timeout|#.*)"
)
TOTAL = r"(?i:(grand |sub)?(totals?|sum|average|avg|mean|summe|gesamt|mittelwert):?)"
_SURELY_TIME = r".*(\d{4}|[A-Za-z]{3}|:\d\d:|[ T]\d\d?:).*"  # unlike 10-1-2 or 1:10
_TIME_NAME = re.compile(r"date|datum|time|zeit|clock|hour|day", re.IGNORECASE)
_SERIAL_NAME = re.compile(r"date|datum|(date.?)?time|time.?stamp", re.IGNORECASE)
# Days as spreadsheets count them, digits such as 20240131, or Unix time.
_SERIAL_TIME = r"([2-5]\d{4}|(19|20)\d{6}|[12]?\d{9,})([.,]\d+)?|1\.\d+e\+\d+"
_QUANTITY = r"[-+(]?[$€£¥<>]? ?-?\d[\d.,]* ?[^\d_-]{0,8}"  # such as 12 kg, 5% or <0.1
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|index|idx|row|key|serial|record|sample)\W*$|^#$|^unnamed)"
    r"|[a-z]I[dD]$"
)


def below_units(cells: pa.Table) -> pa.Table:
    """From the first row that has a number or a time, if that is near the top."""
    rows = cells[:HEADER_ROWS].to_pylist()
    valued = [any(VALUE.match(str(cell).strip()) for cell in row.values()) for row in rows]
    return cells[valued.index(True) :] if any(valued) else cells


def kind_of(name: str, cells: Any, na: Collection[str] = ()) -> str:
    """One of `core.kinds.Kind`, or "empty"."""
    if pa.types.is_temporal(cells.type):
        return "dates or times"
    cells = cells.drop_null()
    drawn = np.random.default_rng(0).choice(len(cells), min(len(cells), _JUDGED_CELLS), False)
    values, counts = pc.value_counts(trimmed(cells.take(drawn))).flatten()
    present = np.array([not is_missing(cell, na) for cell in values.to_pylist()], bool)
    present &= ~fits(values, TOTAL) & (np.asarray(values) != name)  # as in files end to end
    status = fits(values, STATUS)
    values, counts = values.filter(present & ~status), np.asarray(counts)[present & ~status]
    if not len(values):
        return "empty" if (present & status).sum() < 2 or len(cells) < 2 else "categories"

    def share(pattern: str) -> float:
        return float(counts[fits(values, pattern)].sum() / counts.sum())

    numbers, whole = fits(values, "|".join(NUMBER.values())), fits(values, r"\d+")
    if whole.all() and len(values) == counts.sum() > 1 and _ID_NAME.search(name):
        return "an identifier"
    if _SERIAL_NAME.fullmatch(name) and share(_SERIAL_TIME) == 1:
        return "dates or times"
    if share(TIME) > 0.5 and (
        len(values) > _FEW or _TIME_NAME.search(name) or share(_SURELY_TIME) > 0.5
    ):
        return "dates or times"
    words = fits(values, WORD) & ~numbers
    if whole.sum() == numbers.sum() > 0:  # as numbers, 01 and 1 would merge, and so would N and R
        merging = len({float(each) for each in values.filter(whole).to_pylist()}) < whole.sum()
        if merging or (numbers.sum() <= _FEW and words.sum() >= min(2, numbers.sum())):
            return "an identifier" if never_repeats(counts) else "categories"
    # Anything that looks like a measurement is one, so that an odd cell is reported.
    if counts[numbers].sum() > counts[~words].sum() / 2 and 2 * numbers.sum() >= words.sum():
        return "numbers"
    if share(_QUANTITY) > 0.9 and fits(values, _QUANTITY).sum() > 2 * _FEW:
        return "numbers"
    return "an identifier" if never_repeats(counts) else "categories"


def find_time(block: Block, notes: list[str], varying: bool = True) -> pd.Series | None:
    """Each row's time, if the cells have one. Unless it must be `varying`, one date will do."""
    top = below_units(block.cells)[:_DATED_ROWS]
    dated = [name for name in top.column_names if kind_of(name, top[name]) == "dates or times"]
    found = row_times({name: read_times(name, block.cells[name], notes) for name in dated}, varying)
    return found and found[1]
