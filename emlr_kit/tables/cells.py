"""Reading a column of cells as numbers or categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.arrays import Floats
from emlr_kit.core.kinds import FORMULA_ERROR, MISSING, NUMBER, THOUSANDS_MARKS, fits
from emlr_kit.tables.blocks import as_text
from emlr_kit.tables.options import ReadOptions

_CODE_DECIMALS = 2
_EVIDENCE_ROWS = 20_000
_RARE = 0.1  # a spelling this much rarer than another of the same word is a typing mistake


def trimmed(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(as_text(cells))


class Numbers:
    """Reads numbers, and remembers each column's decimal mark from block to block."""

    def __init__(self, names: Collection[str], options: ReadOptions, delimiter: str) -> None:
        self._marks: dict[str, str | None] = dict.fromkeys(names, options.decimal)
        self._usual = options.recipe.decimal
        self._setting = options.setting
        self._delimiter = delimiter

    def settle(self, table: pa.Table) -> None:
        """Take each column's mark from its own cells, or else from all the other columns."""
        for name, mark in self._marks.items():
            if mark is None and name in table.schema.names and table[name].type == pa.string():
                cells = trimmed(table[name][:_EVIDENCE_ROWS])
                point, comma = (fits(cells, NUMBER[each]).sum() for each in ".,")
                self._marks[name] = "." if point > comma else "," if comma > point else None
        # A format with types of its own says nothing of one column by another.
        if self._delimiter and len(shown := set(self._marks.values()) - {None}) == 1:
            self._marks = dict.fromkeys(self._marks, *shown)

    def read(self, name: str, cells: Any) -> Floats:
        """NaN for each cell that is not certainly a number."""
        mark = self._marks[name]
        if cells.type != pa.string() or mark == ".":
            try:
                return _floats(cells)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                pass  # some cells need the care below
        cells = trimmed(cells)
        if mark is not None:
            return _parse(cells, mark)
        point, comma = _parse(cells, "."), _parse(cells, ",")
        ambiguous = np.abs(point - comma) > 0
        # Beside 998, the point in 1.774 may well separate thousands.
        beside_hundreds = self._delimiter not in "," and fits(cells, r"-?\d{3}").any()
        if self._delimiter != ";" and not beside_hundreds:
            ambiguous &= fits(cells, ".*,.*")
        settled = {".": point, ",": comma}.get(self._usual, np.nan)
        return np.where(ambiguous, settled, np.where(np.isnan(point), comma, point))

    def objection(self, name: str, cell: str) -> str:
        """Why a cell that is neither missing nor a word was not read, with the remedy."""
        point, comma = (_parse(pa.array([cell]), mark)[0] for mark in ".,")
        if np.isnan([point, comma]).all():
            remedy = self._setting("na_values", cell)
            return f"{cell!r} is not a number. If it means missing, add {remedy}"
        if mark := self._marks[name]:
            others = f"the decimal mark {mark!r} that others have"
            return f"{cell!r} does not have {others}. Mend it, or set {self._setting('decimal')}"
        either = " or ".join(self._setting("decimal", mark) for mark in ".,")
        return f"{cell!r} could be {point:g} or {comma:g}. Add {either}"


def _parse(cells: Any, mark: str) -> Floats:
    cells = pc.if_else(fits(cells, NUMBER[mark]), cells, None)
    if not fits(cells.drop_null(), rf"[-+\d{mark}e]*[\d{mark}]").all():
        cells = pc.replace_substring_regex(
            pc.utf8_lower(cells), f"[{'.,'.strip(mark)}{THOUSANDS_MARKS}]", ""
        )
        cells = pc.replace_substring_regex(cells, "^(.*)-$", r"-\1")
        for old, new in ("−", "-"), ("true", "1"), ("false", "0"):
            cells = pc.replace_substring(cells, old, new)
    return _floats(pc.replace_substring(cells, mark, "."))


def _floats(cells: Any) -> Floats:
    values = np.asarray(cells.cast(pa.float64(), safe=False)).copy()
    if cells.type == pa.float32():  # so that a code such as -999.9 is known again
        short = values.round(_CODE_DECIMALS)
        values = np.where(short.astype(np.float32) == values, short, values)
    return values


def code_value(code: str) -> float | str:
    """A missing-value code as a number, if it is one."""
    is_number = re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", code)
    return float(code.replace(",", ".")) if is_number else code


def labels(
    cells: Any, known: Collection[str] | None, exact: bool, na: Collection[float | str]
) -> tuple[pd.Categorical, Mapping[str, str]]:
    """Categories, spelt as in `known` or else as most cells are; and the spellings changed."""
    codes, distinct = pd.factorize(trimmed(cells).to_pandas())
    names: list[str | None] = []
    for cell in distinct:
        if code_value(cell) in na:
            names.append(None)
        elif cell in (known or ()) or (exact and known is None and cell):
            names.append(cell)
        elif cell in MISSING or re.fullmatch(FORMULA_ERROR, cell):
            names.append(None)
        else:
            names.append(re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", cell)))
    # A known label counts as so common that any other spelling of it is rare.
    counts = Counter(dict.fromkeys(known or (), len(codes) / _RARE + 1))
    for name, count in zip(names, np.bincount(codes[codes >= 0]), strict=True):
        counts[name or ""] += count * (known is None)
    usual = {_fold(name): name for name, _ in reversed(counts.most_common())}
    rare = [] if exact else [n for n in counts if counts[n] < _RARE * counts[usual[_fold(n)]]]
    respelt = {name: usual[_fold(name)] for name in rare}
    found = pd.Categorical([name and respelt.get(name, name) for name in names] + [None])
    return found.take(codes), respelt


def _fold(label: str) -> str:
    """A word without its case or final full stop. In a symbol, such as Co or mW, case matters."""
    word = unicodedata.normalize("NFKC", label).rstrip(".")
    is_word = len(word) > 2 and word in (
        word.lower(),
        word.upper(),
        word.title(),
        word.capitalize(),
    )
    return word.casefold() if is_word else word
