"""Finding the delimiter and the header among a file's first rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence

from emlr_kit.core.columns import MAX_COLUMNS
from emlr_kit.core.kinds import STATUS, TIME, means_missing

HEAD_ROWS = 100  # in which the header must be
HEADER_ROWS = 5  # of names, units and the like
PARQUET_INDEXES = "__index_level_", "__null_dask_index__"  # how pandas and Dask name an unnamed one
UNNAMED_TIME = "(time)"  # a name for the first column, where pandas has saved a time index
UNNAMED_VALUE = "(value)"  # in a file with no header, until it takes the file's name
_UNIX_TIME = r"1\d{9}(\d{3})?$"
_STAMP = re.compile(rf"{TIME}|{_UNIX_TIME}|[2-5]\d{{4}}[.,]\d+$")  # or a spreadsheet's days
_DELIMITERS = "\t;|, "  # in order of preference: a comma may be a decimal mark, a space anything
VALUE = re.compile(rf"[-+]?[\d.,]*\d([eE][-+]?\d+)?$|{TIME}")

Row = Sequence[str]


def is_blank(cell: str) -> bool:
    """Empty, or only the separators that saving twice leaves at the ends of lines, or DOS's EOF."""
    return not cell.strip().strip(",;\x1a")


def split(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line.rstrip("\n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def find_delimiter(lines: Sequence[str], wanted: Collection[str]) -> str:
    """The one that reveals the wanted column names, and else the one that gives even rows."""

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [split(line, delimiter) for line in lines]
        header = rows[find_header(rows, wanted)]
        even = sum(len(row) - len(header) in (0, 1) for row in rows) if len(header) > 1 else 0
        return matches(header, wanted), even // (2 if delimiter == " " else 1)

    text = "".join(lines)
    merits = {each: merit(each) for each in _DELIMITERS if each in text} or {",": (0, 0)}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][1] else ";" if any("," in line for line in lines[1:]) else ","


def is_header(line: str, wanted: Collection[str], delimiter: str | None) -> bool:
    """Judge one line alone, for a pipe whose next line may be long in coming."""
    most = max(matches(split(line, each), wanted) for each in delimiter or _DELIMITERS[:-1])
    everything = matches(line.split(), wanted) >= max(len(set(wanted)) - 1, len(line.split()) / 2)
    return 2 * most >= len(set(wanted)) or most >= 2 or everything


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The full row with most of the wanted names, and else with the most different words."""
    found = [matches(row, wanted) for row in rows]
    if found.count(most := max(found)) == 1:
        return found.index(most)
    filled = [[cell.strip() for cell in row if not is_blank(cell)] for row in rows]
    widest = max(map(len, filled[len(filled) // 2 :])) or max(map(len, filled))

    def merit(at: int) -> tuple[int, bool, int]:
        words = {cell for cell in filled[at] if not VALUE.match(cell)}
        is_full = 2 * len(filled[at]) > widest and filled[at][0] != "TOA5"  # Campbell's first line
        return found[at], is_full, len(words) - (len(words) < len(filled[at]))

    return max(range(len(rows)), key=merit)


def without_header(rows: Sequence[Row]) -> tuple[int, list[str]] | None:
    """In a file of only times and values: the first of those rows, and names for the columns."""
    widths = {}
    for at, row in enumerate(rows):
        width = max((k + 1 for k, cell in enumerate(row) if not is_blank(cell)), default=0)
        if width > 1 or (len(row) > 1 and re.match(TIME, row[0])):  # and else it is a title
            widths[at] = max(width, 2)
    if not widths or (width := max(widths.values())) > 3:
        return None
    for at in list(widths)[:2]:
        *times, value = (cell.strip() for cell in [*rows[at], ""][:width])
        is_name = re.fullmatch(r"[^\W\d]\D*", value) and not means_missing(value, ["inf"])
        is_dated = all(re.match(f"{_UNIX_TIME}|{TIME}", each) for each in times)
        if not is_dated or (is_name and not re.fullmatch(STATUS, value)):
            return None
    return min(widths), [*["time", "time of day"][: width - 1], UNNAMED_VALUE]


def matches(row: Row, wanted: Collection[str]) -> int:
    cells, names = ({*map(str.lower, map(str.strip, each))} for each in (row, wanted))
    if len(found := cells & names) == 1 and any(map(_STAMP.match, cells - found)):
        return 0  # a line of a long file, on which a wanted name is the tag
    return len(found)


def column_names(header: Row, wanted: Collection[str], below: Sequence[Row] = ()) -> list[str]:
    """The header's names, spelt as they are wanted, with "" for a column that has none."""
    if len(header) > 2 * MAX_COLUMNS:
        limit = f"a file's limit is {2 * MAX_COLUMNS:,}"
        raise ValueError(f"The data has {len(header):,} columns, and {limit}.")
    names = ["" if is_blank(cell) else cell.strip() for cell in header]
    if not matches(names, wanted) and all(map(VALUE.match, names)) and "." in "".join(names):
        raise ValueError("The data has no header. Add a first row that names the columns.")
    spelling = {name.strip(): name for name in wanted}
    recased = {name.lower(): spelling[name] for name in spelling.keys() - set(names)}
    if matches(names, recased) < 2:  # a single name in another case may be another quantity
        recased = {}
    names = [spelling.get(name) or recased.get(name.lower(), name) for name in names]
    for name, times in Counter(filter(None, names)).items():
        if times > 1:
            raise ValueError(f"The header has {times} columns named {name!r}. Rename all but one.")
    if names[:1] == [""] and any(row and re.match(TIME, row[0]) for row in below):
        names[0] = UNNAMED_TIME
    return names
