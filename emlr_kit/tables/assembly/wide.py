"""Files with a column for each quantity, and such files put end to end."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, pairwise
from pathlib import PurePath
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Ints
from emlr_kit.tables.assembly.long import VALUE_NAME
from emlr_kit.tables.assembly.readings import Readings, end_to_end
from emlr_kit.tables.assembly.recipe import Asked
from emlr_kit.tables.assembly.stamps import (
    NO_TIME,
    Stamps,
    direction_of,
    in_timezone,
    read_stamps,
    to_utc,
)
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.kinds import below_units, kind_of
from emlr_kit.tables.layout import UNNAMED_VALUE
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader

_SAMPLE_TIME = re.compile(r"(?i).*(sampl|collect|taken|probe).*")
_LATER_TIME = re.compile(r"(?i).*(report|receiv|analy[sz]|result|enter|approv|releas|complet).*")


@dataclass(frozen=True)
class Log:
    """One or more files' rows, oldest first if they run one way."""

    name: str
    cells: dict[str, pa.Array]  # floats, or else as the file has them; without the time
    time: tuple[str, ...]  # the columns that the stamps were read from
    stamps: Stamps  # all NO_TIME if there are no such columns
    known_at: Ints  # the ticks, but in a repeated hour the later pass if it may be either

    def take(self, rows: Ints) -> Self:
        cells = {name: each.take(rows) for name, each in self.cells.items()}
        return replace(
            self, cells=cells, stamps=self.stamps.take(rows), known_at=self.known_at[rows]
        )

    def in_zone(self, timezone: str | None) -> Self:
        if self.stamps.is_zoned or not timezone or not self.time:
            return self
        wall = self.stamps.ticks
        stamps = in_timezone(to_utc(wall, timezone), timezone)
        return replace(self, stamps=stamps, known_at=to_utc(wall, timezone, late=True))

    def readings(self, name: str, are_samples: bool) -> Readings:
        """A column, without its empty cells, which say nothing."""
        ticks = self.stamps.ticks if are_samples else self.known_at
        is_there = (ticks != NO_TIME) & np.asarray(self.cells[name].is_valid())
        whole = Readings(name, self.name, ticks, self.cells[name], is_sample=are_samples)
        return whole.take(np.flatnonzero(is_there))

    @cached_property
    def span(self) -> tuple[int, int]:
        ticks = self.stamps.ticks[self.stamps.ticks != NO_TIME]
        return (int(ticks.min()), int(ticks.max())) if len(ticks) else (0, 0)


class WideFile:
    def __init__(
        self, name: str, source: Source, block: Block, asked: Asked, options: ReadOptions
    ) -> None:
        self.name = name
        self.source = source
        self.words: dict[str, Counter[str]] = {}  # among numbers, by column
        self._block = block
        self._asked = asked
        self._options = options
        body = below_units(block.cells)
        self.kinds = {name: kind_of(name, body[name], options) for name in body.column_names}
        self.kinds |= dict.fromkeys(options.time, "dates or times")

    @property
    def dates(self) -> pa.ChunkedArray | None:
        """The first column of them."""
        return next((self._block.cells[name] for name in self.dated), None)

    @property
    def dated(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind == "dates or times"]

    @property
    def quantities(self) -> set[str]:
        numeric = {name for name, kind in self.kinds.items() if kind in ("numbers", "empty")}
        return (numeric or self.kinds.keys() - self.dated) - set(self._options.recipe.ignored)

    def is_like(self, other: "WideFile") -> bool:
        """Whether two files are parts of one log, which may have gained or lost some columns."""
        ours, theirs = self.quantities, other.quantities
        return (
            self.kinds.keys() == other.kinds.keys()
            or self._asked.target in ours & theirs
            or 2 * len(ours & theirs) >= max(len(ours | theirs), 1)
        )

    def rename(self, old: str, new: str) -> None:
        names = [new if name == old else name for name in self._block.cells.column_names]
        self._block = replace(self._block, cells=self._block.cells.rename_columns(names))
        self.kinds = dict(zip(names, self.kinds.values(), strict=True))

    def read(self, has_samples: bool, is_live: bool) -> Log:
        """If `is_live`, a bad cell costs only its row."""
        asked, options, source = self._asked, self._options, self.source
        judged = [name for name, kind in self.kinds.items() if kind in ("numbers", "empty")]
        if has_samples and asked.target:  # the other results are not used
            judged = []
        numeric = {*asked.numbers, *([asked.target, *judged] if asked.wants_all else ())}
        numeric -= {*asked.categories, *asked.ignore} - {asked.target}
        names = [name for name in self.kinds if name in numeric]
        texts = {name: None for name in self.kinds if name in asked.categories}
        label = asked.target if is_live else None
        reader = Reader(source, options, names, texts, texts, label)
        values, block = reader.read(self._block, last=True)
        self.words = reader.words
        source.notes += [f"Line {line} cannot be read: {why}." for line, why in block.problems]
        time = self._time_columns(block, has_samples)
        stamps = Stamps(np.full(len(values), NO_TIME), np.zeros(len(values), np.int64))
        if time:
            stamps = read_stamps(source, replace(options, time=time), block)
        cells = {n: block.cells[n].combine_chunks() for n in self.kinds if n not in time}
        for name in names:  # an empty cell is null, and a fault is NaN
            cells[name] = pa.array(values[name].to_numpy(), mask=np.asarray(cells[name].is_null()))
        log = Log(self.name, cells, time, stamps, stamps.ticks)
        if direction_of(stamps.ticks) >= 0:
            return log
        source.notes.append("The rows are newest first, and are taken oldest first.")
        return log.take(np.arange(len(values))[::-1])

    def _time_columns(self, block: Block, has_samples: bool) -> tuple[str, ...]:
        """Labels go by when their samples were taken, though a laboratory notes other times too."""
        options, notes = self._options, self.source.notes
        # A model's own column of times is that of the process, unless the user named it.
        is_named = options.time and (options.time == options.recipe.time or not has_samples)
        if (has_samples or self._asked.target in self.kinds) and not is_named:
            early = list(filterfalse(_LATER_TIME.match, self.dated)) or self.dated
            block = replace(block, cells=block.cells.select(early))
            options = replace(options, time=tuple(filter(_SAMPLE_TIME.match, early))[:2])
        found = find_times(self.source, options, block, notes, varying=False)
        time = found.columns if found and found.has_dates else ()
        if time and len(self.dated) > len(time) and not is_named:
            notes.append(
                f"The rows are dated by {' and '.join(map(repr, time))}. For another column, give "
                f"{options.setting('time')}."
            )
        return time


def name_by_files(files: Sequence[WideFile], asked: Asked, known: Sequence[str]) -> list[str]:
    """Name each column that has no name of its own after its file, and return those names.

    Later exports have other names, so the files are matched to the names that are `known`.
    """
    stems = {file: _stem(file.name) for file in files}
    # A header that says only "Value" names nothing, if columns are asked for by their files' names.
    is_by_file = bool(known) or not set(stems.values()).isdisjoint(asked.names)
    unnamed = {}
    for file in files:
        name, *more = file.kinds.keys() - file.dated or [""]
        is_vague = is_by_file and VALUE_NAME.fullmatch(name) and name not in asked.names
        if not more and (name == UNNAMED_VALUE or is_vague):
            unnamed[file] = name
    taken = {name for file in files for name in file.kinds}
    names = _matched([stems[file] for file in unnamed], [n for n in known if n not in taken], asked)
    for file, old in unnamed.items():
        name = names[stems[file]]
        file.rename(old, f"({name})" if name in file.dated else name)
        file.source.notes.append(f"Its values have no name, and are taken for {name!r}.")
    return list(dict.fromkeys(names.values()))


def _stem(path: str) -> str:
    return "value" if path == "-" else PurePath(path.removesuffix(".gz")).stem


def _matched(stems: list[str], known: list[str], asked: Asked) -> dict[str, str]:
    """Each file's column: by the words that their names share, and else in the order given."""

    def shared(pair: tuple[str, str]) -> tuple[bool, int]:
        ours, theirs = (set(re.findall(r"[^\W\d_]+|\d+", each.lower())) for each in pair)
        return pair[0] == pair[1], len(ours & theirs)

    left = list(dict.fromkeys(stems))
    free = list(known)
    if len(left) < len(free):  # it is the labels that one can do without
        free.sort(key=lambda name: (name == asked.target, name not in asked.names))
    names = {stem: stem for stem in left}
    while left and free:
        stem, name = max(((stem, name) for stem in left for name in free), key=shared)
        names[stem] = name
        left.remove(stem)
        free.remove(name)
    for stem in left if known else ():  # further parts of a log
        best = max(((stem, name) for name in known), key=shared)
        names[stem] = best[1] if shared(best)[1] else stem
    return names


def twins_error(first: str, second: str, name: str, options: ReadOptions) -> ValueError:
    return ValueError(
        f"Both {first} and {second} have a column {name!r}. Rename one, or leave both out with "
        f"{options.setting('ignore')}."
    )


def one_log(
    parts: Sequence[Log], target: str | None, options: ReadOptions, notes: list[str]
) -> Log:
    """Files of one kind end to end, oldest first, and without the rows that a later one repeats."""
    if len(parts) == 1:
        return parts[0]
    count = len(parts)
    parts = [part for part in parts if len(part.stamps.ticks)] or parts
    if len({bool(part.time) for part in parts}) > 1:
        undated = next(part.name for part in parts if not part.time)
        raise ValueError(f"{undated} has no dates, though the files that are like it have.")
    parts = sorted(parts, key=lambda part: part.span[0])
    for first, second in pairwise(parts):
        _require_sequel(first, second, target, options)
    names = dict.fromkeys(name for part in parts for name in part.cells)
    cells = {name: end_to_end(list(_columns(parts, name)), options.decimal) for name in names}
    stamps = Stamps.end_to_end([part.stamps for part in parts])
    known_at = np.concatenate([part.known_at for part in parts])
    log = Log(
        f"{parts[0].name} and {len(parts) - 1:,} more", cells, parts[0].time, stamps, known_at
    )
    note = f"Put {count:,} files end to end, from {parts[0].name} to {parts[-1].name}."
    if lacking := [name for name in names if any(name not in part.cells for part in parts)]:
        note += f" Missing from some: {', '.join(lacking)}."
    ends = np.maximum.accumulate([part.span[1] for part in parts])
    if log.time and (ends[:-1] >= [part.span[0] for part in parts[1:]]).any():
        log, overlap = _without_repeats(log, [len(part.stamps.ticks) for part in parts])
        note += overlap
    notes.append(note)
    return log


def _require_sequel(first: Log, second: Log, target: str | None, options: ReadOptions) -> None:
    """Files with other columns that cover the same period were meant to be joined."""
    shared = [name for name in first.cells if name in second.cells]
    if first.cells.keys() == second.cells.keys() or target in shared:
        return
    overlap = min(first.span[1], second.span[1]) - second.span[0]
    if 2 * overlap > min(np.ptp(first.span), np.ptp(second.span)):
        name = min(shared, key=options.recipe.ignored.__contains__, default="")
        raise twins_error(first.name, second.name, name, options)


def _columns(parts: Sequence[Log], name: str) -> Iterator[pa.Array]:
    kind = next(part.cells[name].type for part in parts if name in part.cells)
    for part in parts:
        yield part.cells[name] if name in part.cells else pa.nulls(len(part.stamps.ticks), kind)


def _without_repeats(log: Log, sizes: list[int]) -> tuple[Log, str]:
    """A row is a repeat if an earlier file has one with the same time and no other values.

    It fills that row's empty cells, since a later export has the results that have come since.
    """
    part = pd.Series(np.repeat(np.arange(len(sizes)), sizes))
    ticks = log.stamps.ticks
    table = pa.table(log.cells).to_pandas()
    agrees = table.groupby(ticks).transform("nunique").le(1).all(axis=1) & (ticks != NO_TIME)
    contents = np.where(agrees, 0, pd.util.hash_pandas_object(table, index=False))
    is_new = (part.groupby([ticks, contents]).transform("min") == part).to_numpy()
    rows = np.arange(len(ticks))[:, None]
    filled = pd.DataFrame(np.where(table.notna(), rows, np.nan)).groupby([ticks, contents])
    first = filled.transform("first").to_numpy()  # for each cell, a like row that has it
    sources = np.where(np.isnan(first), rows, first).astype(np.int64).T
    cells = {name: log.cells[name].take(at) for name, at in zip(log.cells, sources, strict=True)}
    log = replace(log, cells=cells)
    part, ticks = part[is_new], ticks[is_new]
    differing = ((part.groupby(ticks).transform("min") != part) & (ticks != NO_TIME)).sum()
    repeats = int((~is_new).sum())
    note = f" Left out {repeats:,} row{'s' * (repeats > 1)} that two of them have." * bool(repeats)
    if differing:
        note += (
            f" {differing:,} rows have the time of an earlier file's row but other values, and "
            "are kept, as another unit's would be."
        )
    return log.take(np.flatnonzero(is_new)), note
