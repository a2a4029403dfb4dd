"""Rows below the header that are no data: blanks, units and totals."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.kinds import FORMULA_ERROR, STATUS, TIME, TOTAL, fits, means_missing
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.kinds import kind_of
from emlr_kit.tables.layout import HEADER_ROWS, is_blank
from emlr_kit.tables.options import ReadOptions

_STATISTIC = r"(?i:(min|max|minimum|maximum|count|median|std|st\.? ?dev)\.?:?)"
_LABEL_COLUMNS = 3  # a report writes "Total" in one of its first columns
_FOOTER_ROWS = 8
_MOST_TOTALS = 0.1  # of the rows; a label that is commoner names a series, such as a main meter
_ROUNDING = 1e-3  # of a total, as a report prints it


class SkippedRows:
    """Finds them in one block after another."""

    def __init__(
        self, source: Source, options: ReadOptions, categories: Mapping[str, Collection[str] | None]
    ) -> None:
        self._options = options
        self._categories = categories
        self._notes = source.notes
        self._begun = source.header is None  # whether the rows of units are past
        self._units: list[dict[str, str]] = []
        self._sums: dict[str, Floats] = {}  # of each column so far: sum, count, largest size

    def find(self, block: Block, numbers: Mapping[str, Floats], last: bool) -> Flags:
        skipped = np.zeros(len(block.lines), bool)
        top = np.arange(len(skipped)) < HEADER_ROWS * (not self._begun)
        empty = np.ones_like(skipped)
        for values in numbers.values():
            empty &= np.isnan(values) | (top & (values == 1))  # which is the unit of a ratio
        # Only rows without a number need be looked at cell by cell.
        for at, row in zip(
            np.flatnonzero(empty), block.cells.filter(empty).to_pylist(), strict=True
        ):
            row = {name: "" if cell is None else str(cell).strip() for name, cell in row.items()}
            # A formula that was filled down past the data gives only errors there.
            blank = all(is_blank(c) or re.fullmatch(FORMULA_ERROR, c) for c in row.values())
            if blank or row in self._units:
                skipped[at] = True
            elif not self._begun and skipped[:at].all() and self._is_units(row, numbers):
                skipped[at] = True
                self._units.append(row)
                self._notes.append(
                    f"Line {block.lines[at]} holds units or labels, and is left out."
                )
        self._begun |= not skipped.all()
        totals = self._totals(block, numbers, ~skipped, last)
        if totals.any():
            more = f", and so are {totals.sum() - 1:,} more" if totals.sum() > 1 else ""
            self._notes.append(
                f"Line {block.lines[totals][0]} holds totals, and is left out{more}."
            )
        return skipped | totals

    def _is_units(self, row: dict[str, str], numbers: Mapping[str, Floats]) -> bool:
        texts = [cell for name in numbers if not means_missing(cell := row.get(name, ""))]
        dated = fits(pa.array(row.values()), TIME).any()
        quantities = fits(pa.array(texts, pa.string()), rf"{STATUS}|[-+<>]?[\d.,]+( .*)?")
        dashes = set("".join(row.values())) == {"-"}  # for "no unit", or as an underline
        return len(self._units) + 1 < HEADER_ROWS and not dated and (dashes or not quantities.all())

    def _totals(
        self, block: Block, numbers: Mapping[str, Floats], data: Flags, last: bool
    ) -> Flags:
        rows = np.flatnonzero(data)
        footer = rows[-_FOOTER_ROWS:] if last else rows[:0]
        totals, named, statistic = (np.zeros_like(data) for _ in range(3))
        for name in block.cells.column_names[:_LABEL_COLUMNS]:
            if (column := block.cells[name]).type != pa.string():
                continue
            if len(footer):
                statistic[footer] |= fits(trimmed(column.take(footer)), _STATISTIC)
            if not (said := fits(column, rf" *{TOTAL} *")).any():
                continue
            words = trimmed(column.filter(said)).to_pylist()
            if set(words) <= set(self._categories.get(name) or ()):
                continue  # the model knows them as categories
            if self._holds_values(name, column) or _are_subtotals(said, numbers, data):
                totals |= said
            elif name in self._options.unused_categories:
                continue  # the word may be one of them
            elif len(set(words)) == said.sum() == said[footer].sum():  # a category would recur
                named |= said
        body = data & ~totals
        body[footer] = False
        self._add(numbers, body)
        run: list[int] = []  # the last rows, from one that is surely a total
        for at in footer:
            is_sum, is_mean = self._sums_up({name: values[at] for name, values in numbers.items()})
            if totals[at] or named[at] or is_sum or is_mean or statistic[at]:
                named[at] |= is_sum
                run.append(at)
            else:
                self._add(numbers, [*(each for each in run if not totals[each]), at])
                run = []
        totals[run] |= (totals | named)[run].any()
        return totals

    def _holds_values(self, name: str, column: Any) -> bool:
        """Whether a column has numbers or dates, among which a word can be no category."""
        kind = "categories" if name in self._categories else kind_of(name, column, self._options)
        return kind in ("numbers", "dates or times")

    def _add(self, numbers: Mapping[str, Floats], rows: Flags | list[int]) -> None:
        for name, values in numbers.items():
            values = values[rows][np.isfinite(values[rows])]
            total, count, largest = self._sums.get(name, np.zeros(3))
            largest = np.abs(values).max(initial=largest)
            self._sums[name] = np.array([total + values.sum(), count + len(values), largest])

    def _sums_up(self, row: Mapping[str, float]) -> tuple[bool, bool]:
        """Whether a row holds the sums of those above, and whether it holds their means."""
        values = np.array(list(row.values()))
        total, count, largest = np.reshape([self._sums[name] for name in row], (-1, 3)).T
        sums = np.isclose(values, total, _ROUNDING, 0) & (np.abs(total) > 3 * largest)
        means = np.abs(values - total / np.maximum(count, 1)) <= 10 * _ROUNDING * largest
        filled = np.isfinite(values)
        is_sum = sums.any() and 2 * (sums | means).sum() >= filled.sum()
        return bool(is_sum), bool(filled.any() and means[filled].all())


def _are_subtotals(labelled: Flags, numbers: Mapping[str, Floats], data: Flags) -> bool:
    """Whether most runs of labelled rows have, in some column, the sum of the rows above."""
    if labelled.sum() > max(_FOOTER_ROWS, _MOST_TOTALS * len(labelled)):
        return False
    values = pd.DataFrame(numbers, index=range(len(data)))[data]
    labelled = labelled[data]
    section = np.cumsum(~labelled & np.r_[False, labelled[:-1]])
    # Two readings at least, and no zero: a row that repeats the one above is no sum.
    parts = values.replace(0, np.nan)[~labelled].groupby(section[~labelled]).sum(min_count=2)
    is_sum = np.isclose(values[labelled], parts.reindex(section[labelled]), _ROUNDING, 0)
    return bool(pd.Series(is_sum.any(axis=1)).groupby(section[labelled]).any().mean() > 0.5)
