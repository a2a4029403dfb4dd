"""Reading one text cell as a number or a category."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

_MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT"])
# These could be the names of categories, so they are missing only among numbers.
_NO_NUMBER = frozenset([*map(str.lower, _MISSING), "none", "-", "--", "–", "\u2014", "?", "."])
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "-inf": -math.inf}


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}' \u2019\xa0\u202f]\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_GROUPING = {
    mark: str.maketrans(mark, ".", other + "' \u2019\xa0\u202f") for mark, other in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = cell.strip().replace("−", "-")
    if text.lower() in _WORDS:
        return dict.fromkeys(_PATTERNS, _WORDS[text.lower()])
    return {
        mark: float(text.translate(_GROUPING[mark]))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell is a number with, and without which it is none."""
    found = (readings(cell) for cell in cells if "." in cell or "," in cell)
    return {mark for each in found if len(each) == 1 for mark in each}


def agreed_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if the cells that show one agree."""
    marks = marks_shown(cells)
    return marks.pop() if len(marks) == 1 else None


def fold(label: str) -> str:
    """What a category's name comes to without its case, character widths or a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


class Spellings:
    """Known categories, and the one that each folded name can only mean."""

    def __init__(self, labels: Collection[str]) -> None:
        self.exact = set(labels)
        times = Counter(map(fold, labels))
        self.folded = {fold(label): label for label in labels if times[fold(label)] == 1}


class CellReader:
    def __init__(self, na: Collection[str], usual_marks: str) -> None:
        self._na = {code.strip() for code in na}
        self._usual_marks = usual_marks
        self.na_numbers = [
            values[min(values, key=".,".index)] for values in map(readings, na) if values
        ]

    def is_no_number(self, cell: str) -> bool:
        return cell.strip() in self._na or cell.strip().lower() in _NO_NUMBER

    def number(self, cell: str, mark: str | None) -> float:
        """Read a cell by the decimal mark, if that is known. Raises ValueError with the remedy."""
        if self.is_no_number(cell):
            return math.nan
        values = readings(cell)
        if not values:
            raise ValueError(
                f"{cell!r} is not a number. If it means missing, add --na {cell.strip()!r}"
            )
        if mark is not None and mark not in values:
            raise ValueError(
                f"{cell!r} does not have the decimal mark {mark!r} that others have. "
                "Mend it, or set --decimal"
            )
        if mark is None and len(set(values.values())) > 1:
            if self._usual_marks != "." or "," in cell:
                raise ValueError(
                    f"{cell!r} could be {values['.']:g} or {values[',']:g}. "
                    "Add --decimal . or --decimal ,"
                )
            mark = "."
        value = values[mark or next(iter(values))]
        return math.nan if value in self.na_numbers else value

    def label(self, cell: str, known: Spellings) -> str | None:
        """Read a category, or None if it is missing. One that is known is taken as it is."""
        text = cell.strip()
        if not text or text in self._na:
            return None
        if cell in known.exact or text in known.exact:
            return cell if cell in known.exact else text
        if text in _MISSING or (
            self.na_numbers and set(readings(text).values()) & {*self.na_numbers}
        ):
            return None
        text = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", text))
        return text if text in known.exact else known.folded.get(fold(text), text)
