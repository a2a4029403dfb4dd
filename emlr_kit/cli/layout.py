"""Finding the delimiter and the header among a file's first rows."""

import csv
from collections import Counter
from collections.abc import Collection, Sequence

HEAD_ROWS = 100
_DELIMITERS = "\t;|,"  # in order of preference: a comma may also be a decimal mark

Row = Sequence[str]


def is_blank(cell: str) -> bool:
    """Empty, or only the separators that saving a file twice leaves at the ends of lines."""
    return not cell.strip().strip(",;")


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def find_delimiter(lines: Sequence[str], wanted: Collection[str]) -> str:
    """The one that reveals the wanted column names, and else the one that gives even rows."""

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [split(line, delimiter) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        header = rows[find_header(rows, wanted)] if rows else []
        return matches(header, wanted), widths[len(header)]

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[1] else ";" if any("," in line for line in lines[1:]) else ","


def is_header(line: str, wanted: Collection[str], delimiter: str | None) -> bool:
    """Judge one line alone, for a pipe whose next line may be long in coming."""
    most = max(matches(split(line, each), wanted) for each in delimiter or _DELIMITERS)
    return 2 * most >= len(set(wanted)) or most >= 2


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The position of the row with the column names. Any above it are a title."""
    found = [matches(row, wanted) for row in rows]
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    if any(found):
        return max(range(len(rows)), key=lambda at: (found[at], filled[at]))
    return next((at for at in range(len(rows)) if 2 * filled[at] > max(filled)), 0)


def matches(row: Row, wanted: Collection[str]) -> int:
    return len({cell.strip() for cell in row} & {name.strip() for name in wanted})


def column_names(header: Row, wanted: Collection[str]) -> list[str]:
    """The header's names, with "" for a column that has none."""
    spelling = {name.strip(): name for name in wanted}
    names = ["" if is_blank(cell) else spelling.get(cell.strip(), cell.strip()) for cell in header]
    for name, times in Counter(filter(None, names)).items():
        if times > 1:
            raise ValueError(f"The header has {times} columns named {name!r}. Rename all but one.")
    return names
