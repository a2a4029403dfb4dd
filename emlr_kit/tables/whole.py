"""A whole file as one DataFrame, with the kind of each column worked out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Ints
from emlr_kit.core.columns import suggestion
from emlr_kit.core.quality.codes import Code, FoundCodes
from emlr_kit.core.quality.recognition import find_codes
from emlr_kit.tables.blocks import Block, Source, joined
from emlr_kit.tables.cells import Numbers, code_value, trimmed
from emlr_kit.tables.dating import RowTimes, choose_times, find_times, note_unread, time_columns
from emlr_kit.tables.kinds import below_units, kind_of
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.times import read_times, row_direction


@dataclass
class Contents:
    values: pd.DataFrame  # numbers, categories and times, in the file's order
    block: Block
    kinds: dict[str, str]
    na_values: list[Code] | FoundCodes  # those given and those found; see `_all_codes`
    dated: RowTimes | None


def read_all(
    source: Source,
    options: ReadOptions,
    categories: Collection[str],
    numbers: Collection[str],
    ignore: Collection[str],
    target: str | None = None,
) -> Contents:
    block = all_blocks(source)
    names = block.cells.column_names
    targets = [target] if target else []
    roles = {"target": targets, "ignore": ignore, "categories": categories, "numbers": numbers}
    for keyword, named in (
        roles | {"na_values": options.na_by_column, "time": options.time}
    ).items():
        require_columns(named, names, options.setting(keyword), options.setting("delimiter"))
    declared = dict.fromkeys(categories, "categories")
    declared |= dict.fromkeys([*numbers, *targets], "numbers")
    if both := [name for name in options.time if name in declared]:
        raise ValueError(f"The column {both[0]!r} cannot be both the time and {declared[both[0]]}.")
    declared |= dict.fromkeys(options.time, "dates or times")
    body = below_units(block.cells)
    kinds = {name: declared.get(name) or kind_of(name, body[name], options) for name in names}
    dated = [name for name, kind in kinds.items() if kind == "dates or times"]
    kinds = {name: kind for name, kind in kinds.items() if name not in ignore or name == target}
    numeric = [name for name, kind in kinds.items() if kind in ("numbers", "empty")]
    labelled = {name: None for name, kind in kinds.items() if kind == "categories"}
    reader = Reader(source, options, numeric, labelled, categories)
    values, block = reader.read(block, last=True)
    source.notes += describe_words(reader.words)
    remedy = f" If it is a real value, name its column with {options.setting('numbers')}."
    codes = mask_codes(values, [*numbers, *categories], source.notes, remedy)
    kinds |= {n: "numbers" if n in declared or values[n].count() else "empty" for n in numeric}
    times = time_columns(source, options, block, dated, source.notes)
    note_unread(times, options, block, source.notes)
    if (found := choose_times(times, options.time, block)) and found.has_dates:
        times[found.columns[0]] = found.times
    values = pd.DataFrame(dict(values) | times, copy=False)
    na_values = _all_codes(options, codes, [*numeric, *labelled])
    return Contents(values, block, kinds, na_values, found)


def _all_codes(
    options: ReadOptions, found: dict[str, list[float]], names: list[str]
) -> list[Code] | FoundCodes:
    """A list if every code was given for all columns, and else each column's codes."""
    if not (found or options.na_by_column):
        return [code_value(code.strip()) for code in options.na]
    codes = {n: [*map(code_value, options.codes_of(n)), *found.get(n, ())] for n in names}
    return FoundCodes({name: each for name, each in codes.items() if each})


def all_blocks(source: Source) -> Block:
    """The whole file; or, so that it is refused quickly, up to its first unreadable line."""
    blocks = []
    for block in source.blocks:
        blocks.append(block)
        if block.problems:
            break
    return joined(blocks)


def oldest_first(reader: Reader, sort: bool) -> Iterator[Rows]:
    """Blocks as they come; or, from a log saved newest first, one that is turned round.

    With `sort`, rows that are dated but in no order are also read whole, and sorted.
    """
    source = reader.source
    first = next(source.blocks)
    source.blocks = chain([first], source.blocks)
    found = find_times(source, reader.options, first, [])
    if found is None or row_direction(found.times) >= int(sort):
        return iter(reader)
    return iter([read_dated(reader)[0]])


def read_dated(reader: Reader) -> tuple[Rows, pd.Series | None]:
    """All the rows, oldest first, and their times if the file has any."""
    rows = reader.read(joined(list(reader.source.blocks)), last=True)
    notes = reader.source.notes
    if (found := find_times(reader.source, reader.options, rows.block, notes)) is None:
        return rows, None
    if row_direction(time := found.times) > 0:
        return rows, time
    order = time_order(time, notes)
    return rows.take(order), time.iloc[order].reset_index(drop=True)


def read_column(block: Block, name: str, options: ReadOptions) -> pd.Series:
    """One column, as what it seems to hold."""
    if (kind := kind_of(name, block.cells[name], options)) == "dates or times":
        return read_times(name, block.cells[name], options, [])
    cells = trimmed(block.cells[name])
    numbers = Numbers([name], options, "")
    numbers.settle(block.cells)
    return pd.Series(numbers.read(name, cells)) if kind == "numbers" else cells.to_pandas()


def time_order(time: pd.Series, notes: list[str]) -> Ints:
    """The rows' positions, oldest first."""
    rows = np.arange(len(time))
    way = row_direction(time)
    if way <= 0:
        found = "newest first" if way else "not in time order"
        notes.append(f"The rows are {found}, and are taken oldest first.")
    return rows[::way] if way else np.asarray(time.ffill().bfill().argsort(kind="stable"))


def mask_codes(
    values: pd.DataFrame, trusted: Collection[str], notes: list[str], remedy: str
) -> dict[str, list[float]]:
    """Make fault codes missing, in place, and return them by column. Skip `trusted` columns."""
    numbers = {n: values[n].to_numpy() for n in values.select_dtypes(float) if n not in trusted}
    labelled = [name for name in values.select_dtypes("category") if name not in trusted]
    by_column = defaultdict(list)
    for code, names in find_codes(numbers).items():
        coded = {name: numbers[name] == code for name in names}
        for name in labelled:
            labels = values[name].cat.categories
            spelt = [label for label in labels if code_value(label) == code]
            # Among categories, it is a code only beside words: 999 beside 101 is one more product.
            if spelt and not any(map(str.isdecimal, labels.drop(spelt))):
                coded[name] = values[name].isin(spelt)
        for name, cells in coded.items():
            column = values[name].mask(cells)
            values[name] = column.cat.remove_unused_categories() if name in labelled else column
            by_column[name].append(code)
        counts = {name: int(cells.sum()) for name, cells in coded.items()}
        notes.append(
            f"{code:.10g} is taken for a code that means missing: {_cells(counts)}.{remedy}"
        )
    return by_column


def describe_words(words: dict[str, Counter[str]]) -> list[str]:
    commonest = sum(words.values(), Counter[str]()).most_common()
    where = {w: {name: n[w] for name, n in words.items() if n[w]} for w, _ in commonest[:10]}
    notes = [f"{word!r} among numbers counts as missing: {_cells(where[word])}." for word in where]
    return notes + [f"So do {len(commonest) - 10:,} rarer words."] * (len(commonest) > 10)


def _cells(counts: dict[str, int]) -> str:
    total, more = sum(counts.values()), f" and {len(counts) - 3} more" * (len(counts) > 3)
    return f"{total:,} cell{'s' * (total != 1)} in {', '.join(islice(counts, 3))}{more}"


def require_columns(
    names: Iterable[str], present: Collection[str], role: str, delimiter: str = "--delimiter"
) -> None:
    for name in names:
        if name not in present:
            listed = ", ".join(map(repr, islice(present, 30)))
            hint = suggestion(name, present) or f". Its columns are: {listed}"
            hint += f". If that is several, set {delimiter}" if len(present) == 1 else ""
            raise ValueError(f"The data has no column {name!r} for {role}{hint}.")
