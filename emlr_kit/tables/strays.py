"""Rows below the header that are no data: blanks, repeated headers, units and totals."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import fits, is_missing, trimmed
from emlr_kit.tables.kinds import STATUS, TOTAL
from emlr_kit.tables.layout import HEADER_ROWS, is_blank
from emlr_kit.tables.times import TIME

_STATISTIC = r"(?i:(min|max|minimum|maximum|count|median|std|st\.? ?dev)\.?:?)"
_FOOTER_ROWS = 8
_MOST_TOTALS = 0.1  # of the rows
_ROUNDING = 1e-3  # of a total, as a report prints it


class Strays:
    """Finds them in one block after another."""

    def __init__(self, source: Source, categories: Mapping[str, Collection[str] | None]) -> None:
        self._categories = categories
        self._notes, self._begun = source.notes, source.header is None
        self._headers = [dict(zip(source.names, source.names, strict=True))]
        self._sums: dict[str, Floats] = {}  # of each column so far: sum, count, largest size

    def find(self, block: Block, numbers: Mapping[str, Floats], last: bool) -> Flags:
        stray = np.zeros(len(block.lines), bool)
        empty, top = np.ones_like(stray), np.arange(len(stray)) < HEADER_ROWS * (not self._begun)
        for values in numbers.values():
            empty &= np.isnan(values) | (top & (values == 1))  # which is the unit of a ratio
        # Only rows without a number need be looked at cell by cell.
        for at, row in zip(
            np.flatnonzero(empty), block.cells.filter(empty).to_pylist(), strict=True
        ):
            row = {name: "" if cell is None else str(cell).strip() for name, cell in row.items()}
            stray[at] = all(map(is_blank, row.values())) or row in self._headers
            if not (stray[at] or self._begun) and stray[:at].all() and self._is_units(row, numbers):
                stray[at] = True
                self._headers.append(row)
                self._notes.append(
                    f"Line {block.lines[at]} holds units or labels, and is left out."
                )
        self._begun |= not stray.all()
        totals = self._totals(block, numbers, ~stray, last)
        if totals.any():
            more = f", and so are {totals.sum() - 1:,} more" if totals.sum() > 1 else ""
            self._notes.append(
                f"Line {block.lines[totals][0]} holds totals, and is left out{more}."
            )
        return stray | totals

    def _is_units(self, row: dict[str, str], numbers: Mapping[str, Floats]) -> bool:
        texts = [cell for name in numbers if not is_missing(cell := row.get(name, ""), ())]
        dated = fits(pa.array(row.values()), TIME).any()
        quantities = fits(pa.array(texts, pa.string()), rf"{STATUS}|[-+<>]?[\d.,]+( .*)?")
        dashes = set("".join(row.values())) == {"-"}  # for "no unit", or as an underline
        return len(self._headers) < HEADER_ROWS and not dated and (dashes or not quantities.all())

    def _totals(
        self, block: Block, numbers: Mapping[str, Floats], data: Flags, last: bool
    ) -> Flags:
        rows = np.flatnonzero(data)
        footer = rows[-_FOOTER_ROWS:] if last else rows[:0]
        totals, named, statistic = (np.zeros_like(data) for _ in range(3))
        for name, column in zip(block.cells.column_names[:3], block.cells.columns, strict=False):
            if column.type == pa.string() and (said := fits(column, rf" *{TOTAL} *")).any():
                if self._is_category(name, trimmed(column.filter(said)).to_pylist(), len(said)):
                    continue
                if fits(column, r".*\d.*").mean() > 0.5:  # among dates or numbers: a subtotal
                    totals |= said
                elif said.sum() == said[footer].sum():  # and else it is a category
                    named |= said
            if column.type == pa.string() and len(footer):
                statistic[footer] |= fits(trimmed(column.take(footer)), _STATISTIC)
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

    def _is_category(self, name: str, words: list[str], n_rows: int) -> bool:
        """Whether words such as "Average" are among a column's own categories."""
        if (known := self._categories.get(name, ())) is not None:
            return set(words) <= set(known)
        return len(words) > max(_FOOTER_ROWS, _MOST_TOTALS * n_rows)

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
