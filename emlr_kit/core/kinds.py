"""Judging what a column holds, whether it comes from a DataFrame or from a file's text."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.arrays import Flags, Ints
from emlr_kit.core.tables import Table

Kind = Literal["numbers", "categories", "dates or times", "an identifier"]

MAX_CATEGORIES = 10_000
JUDGED_CELLS = 5_000  # a sample of this size shows a column's kind
# Up to this many strings of digits are codes, such as "01" and "02". More are a measurement.
_MOST_CODES = 20
_FEW = 10  # so many whole numbers beside other words are codes, such as gears 1 to 5, N and R
_DISTINCT_SHARE = 0.9  # an identifier may repeat now and then, as a time does when clocks go back

MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT"])
# These could be the names of categories, so they are missing only among numbers.
_NO_NUMBER = {*map(str.lower, MISSING), "-nan", "none", "-", "--", "–", "\u2014", "?", "."}
FORMULA_ERROR = r"#[A-Z/0]+[!?]"  # such as #DIV/0!
# No digit; or an error as spreadsheets, old C libraries and the PI historian write one.
WORD = r"\D*|#.*|-?1[.,]#.*|Err:\d+|\[-\d+\] \D+"
# What historians and loggers write in place of a reading.
STATUS = (
    r"(?i:(bad|no|calc|comm|i/o|scan|under|over|not|out of|pt|arc|intf) ?"
    r"(input|data|result|sample|fail(ed)?|timeout|off|range|connect(ed)?|serv(ice)?|created|shut"
    r"|off-line|value|quality)?|err(or)?|fault|fail(ed)?|invalid|missing|offline|shutdown"
    r"|configure|timeout|#.*)"
)
TOTAL = r"(?i:(grand |sub)?(totals?|sum|average|avg|mean|summe|gesamt|mittelwert):?)"

_SPACES = " \xa0\u202f"
THOUSANDS_MARKS = f"'\u2019{_SPACES}"  # and the point or comma that is not the decimal mark
_QUANTITY = r"[-+(]?[$€£¥<>]? ?-?\d[\d.,]* ?[^\d_-]{0,8}"  # such as 12 kg, 5% or <0.1

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"\d{4}[-/. ]\d\d?[-/. ]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d?)|\d\d? \d\d? \d{4}"
    rf"|\d{{4}}-\d\d$|\d\d?[- /]{_MONTH}[- /,]+(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
# A date and a time with no separators. A T or a zone tells it from a number.
_COMPACT_TIME = r"(?:19|20)\d{6}(?:T\d{4}|\d{4}(?:\d\d)? ?(?:z|[a-z]{3}|[-+]\d\d)).*"
_CLOCK = rf"\d\d?:\d\d(?:(?:[:.{_SPACES}]|[ap]\.?[{_SPACES}]?m).*)?"
_DURATION = r"(?:-?\d{1,5} days?,? \+?)?\d{1,6}:\d\d:\d\d(?:[.,]\d+)?"
TIME = rf"(?i:(?:[a-z]+,? )?(?:{DATE})(?:[T_,{_SPACES}].*)?|{_COMPACT_TIME}|{_CLOCK}|{_DURATION})$"
_SURELY_TIME = r".*(\d{4}|[A-Za-z]{3}|:\d\d:|[ T]\d\d?:).*"  # unlike 10-1-2 or 1:10
_TIME_NAME = re.compile(r"date|datum|time|zeit|clock|hour|day", re.IGNORECASE)
_SERIAL_NAME = re.compile(r"date|datum|(date.?)?time|time.?stamp", re.IGNORECASE)
# Days as spreadsheets count them, digits such as 20240131, or Unix time.
_SERIAL_TIME = r"([2-5]\d{4}|(19|20)\d{6}|[12]?\d{9,})([.,]\d+)?|1\.\d+e\+\d+"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|index|idx|row|key|serial|record|sample)\W*$|^#$|^unnamed)"
    r"|[a-z]I[dD]$"
)


def _number(mark: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{THOUSANDS_MARKS}]\d{{3}})+)"
    unsigned = rf"({whole}(\{mark}\d*)?|\{mark}\d+)"
    # Accounting systems put the minus last.
    return rf"(?i:[-+−]?({unsigned}(e[+-]?\d+)?|inf|infinity)|{unsigned}-|true|false)"


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}  # by decimal mark


def fits(cells: Any, pattern: str) -> Flags:
    """Whether the whole of each text in an Arrow array matches."""
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False))


def means_missing(cell: str, na: Collection[str] = ()) -> bool:
    """Whether a cell among numbers stands for a gap, by custom or as one of the codes `na`."""
    return cell in na or cell.lower() in _NO_NUMBER


def has_telling_name(name: str) -> bool:
    """Whether numbers under this name may be identifiers or dates."""
    return bool(_ID_NAME.search(name) or _SERIAL_NAME.fullmatch(name))


def judge_text(
    name: str, texts: Any, counts: Ints, na: Collection[str] = ()
) -> Kind | Literal["empty"]:
    """The kind of a column, from an Arrow array of its distinct texts and the count of each."""
    present = np.array([not means_missing(text, na) for text in texts.to_pylist()], bool)
    present &= ~fits(texts, f"{TOTAL}|{FORMULA_ERROR}")
    status = present & fits(texts, STATUS)
    texts, counts = texts.filter(present & ~status), counts[present & ~status]
    if not len(texts):
        return "empty" if status.sum() < 2 else "categories"

    def share(pattern: str) -> float:
        return float(counts[fits(texts, pattern)].sum() / counts.sum())

    numbers = fits(texts, "|".join(NUMBER.values()))
    if fits(texts, r"\d\+").any():  # beside 2+, the text 2- is a grade
        numbers = numbers & ~fits(texts, r"\d-")
    whole = fits(texts, r"\d+")
    if whole.all() and len(texts) == counts.sum() > 1 and _ID_NAME.search(name):
        return "an identifier"
    if _SERIAL_NAME.fullmatch(name) and share(_SERIAL_TIME) == 1:
        return "dates or times"
    if share(TIME) > 0.5 and (
        len(texts) > _FEW or _TIME_NAME.search(name) or share(_SURELY_TIME) > 0.5
    ):
        return "dates or times"
    words = fits(texts, WORD) & ~numbers
    if whole.sum() == numbers.sum() > 0:  # as numbers, 01 and 1 would merge, and so would N and R
        merging = len({float(each) for each in texts.filter(whole).to_pylist()}) < whole.sum()
        if merging or (numbers.sum() <= _FEW and words.sum() >= min(2, numbers.sum())):
            return _kind_of_labels(counts)
    # Anything that looks like a measurement is one, so that an odd cell is reported.
    if counts[numbers].sum() > counts[~words].sum() / 2 and 2 * numbers.sum() >= words.sum():
        return "numbers"
    if share(_QUANTITY) > 0.9 and fits(texts, _QUANTITY).sum() > _MOST_CODES:
        return "numbers"
    return _kind_of_labels(counts)


def judge(table: Table, position: int, na_labels: Collection[str] = ()) -> Kind:
    """The kind of a table's column, leaving its missing-value codes aside.

    A table has types, unlike a file, so its text is not converted: text that repeats is taken for
    categories, and a measurement that is stored as text, or mixed with it, is a ValueError.
    """
    stored = table.kind(position)
    if stored in ("number", "time"):
        return "numbers" if stored == "number" else "dates or times"
    name = table.names[position]
    codes, all_labels = table.labels(position)
    known = [at for at, label in enumerate(all_labels) if label not in na_labels]
    labels = [all_labels[at] for at in known]
    counts = np.bincount(codes[codes >= 0], minlength=len(all_labels))[known]
    if stored == "category" or not labels:
        check_categories(name, labels)
        return "categories"
    is_number = pd.to_numeric(pd.Series(labels), errors="coerce").notna().to_numpy()
    if len(labels) < len(all_labels) and is_number.all():  # only the codes made it text
        return "numbers"
    texts = pa.array([each.encode(errors="replace") for each in labels[:JUDGED_CELLS]], pa.string())
    kind = judge_text(name, pc.utf8_trim_whitespace(texts), counts[:JUDGED_CELLS])
    if kind == "numbers" and (
        is_number.sum() > _MOST_CODES or (is_number.any() and table.has_number_cells(position))
    ):
        odd = "as text" if is_number.all() else f"and also {labels[is_number.argmin()]!r}"
        raise ValueError(
            f"Column {name!r} holds numbers {odd}. Convert it with pandas.to_numeric, "
            "name the odd values in na_values, or name the column in categorical_features."
        )
    repeats = _kind_of_labels(counts) == "categories"
    # Several units share their stamps, and those are times however often they repeat.
    are_stamps = len(labels) > _MOST_CODES and fits(texts, r"\d{4}-\d\d-\d\d.*").mean() > 0.5
    if kind == "dates or times" and (are_stamps or not repeats):
        return kind
    check_categories(name, labels)
    return "categories" if repeats else "an identifier"


def _kind_of_labels(counts: Ints) -> Kind:
    """Text that hardly ever repeats is an identifier."""
    distinct = len(counts) > max(_MOST_CODES, _DISTINCT_SHARE * counts.sum())
    return "an identifier" if distinct else "categories"


def check_categories(name: str, labels: Sequence[str]) -> None:
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(labels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Drop it if it is an identifier, or group its rare values."
        )
