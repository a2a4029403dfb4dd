"""Long files, which have a line for each tag and time, read a block at a time."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, filterfalse
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.columns import MAX_COLUMNS
from emlr_kit.core.kinds import STATUS, fits, means_missing
from emlr_kit.tables.assembly.grid import require_room
from emlr_kit.tables.assembly.readings import Readings, spelt
from emlr_kit.tables.assembly.recipe import Asked
from emlr_kit.tables.assembly.stamps import MINUTE, NO_TIME, SECOND, DateOrder, Stamps, read_stamps
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.cells import Numbers, trimmed
from emlr_kit.tables.dating import find_times
from emlr_kit.tables.kinds import below_units, kind_of
from emlr_kit.tables.options import ReadOptions

_TAGS = re.compile(
    r"(?i)(tag|point|variable|signal|sensor|item|parameter|channel|metric)[ _]?(name|id)?|name"
)
VALUE_NAME = re.compile(r"(?i)[\W_]*(tag)?[ _]?(value|val|reading|result|wert|messwert)")
_QUALITY = re.compile(r"(?i).*(quality|qualität|questionable).*|(is)?[ _]?good|status|flags?|q")
# With OPC's codes for a good reading, and for one that was overridden by hand.
_GOOD = re.compile(r"(?i)good.*|ok|valid|19[2-5]|21[6-9]|")
_BAD = re.compile(rf"(?i:(bad|uncertain|questionable|suspect).*)|{STATUS}")
_CLOCK_UNIT = 15 * MINUTE  # every zone's offset, and every change of it, is a multiple
_JUDGED_ROWS = 2_000
_INNER = 0.25, 0.75  # of a block's times; those beyond may be strays, which get no rows
_LARGE = 20_000  # lines in the first block, which then need not be all
_MOST_COLUMNS = 8  # that a long file has, with its units, quality and the like


def find_tags(
    source: Source, asked: Asked, options: ReadOptions, may_wait: bool, is_alone: bool
) -> str | None:
    """The column of tags, if this is a long file. Unless it `may_wait`, only the header is read."""
    if options.recipe.tags in source.names:
        return options.recipe.tags
    if not (asked.target or options.recipe.step) or set(asked.columns) & set(source.names):
        return None
    named = tags_by_name(source.names)
    if may_wait:
        first = next(source.blocks)
        source.blocks = chain([first], source.blocks)
        names = pa.array(asked.columns, pa.string())
        for name in first.cells.column_names:
            if pc.any(pc.is_in(trimmed(first.cells[name]), names)).as_py():
                return str(name)
        # A large file may have one tag after another, and the target's far down.
        if is_alone and len(first.lines) > _LARGE and len(source.names) <= _MOST_COLUMNS:
            top = below_units(first.cells)[:_JUDGED_ROWS]
            texts = (n for n in top.column_names if kind_of(n, top[n], options) == "categories")
            named = named or next(filterfalse(_QUALITY.fullmatch, texts), None)
    return named


def tags_by_name(names: Sequence[str]) -> str | None:
    """The column of tags, if the header is like a long file's."""
    has_values = any(map(VALUE_NAME.fullmatch, names))
    return next(filter(_TAGS.fullmatch, names), None) if has_values else None


class _Lines(NamedTuple):
    """A block's readings, tag by tag, and for each tag in the file's order."""

    starts: Ints  # of each tag that was known by then, and the end
    ticks: Ints
    values: Floats
    words: Ints  # the position among the file's words, or -1


class LongFile:
    """With a step, it keeps only the readings that a row could hold, and so far fewer than all."""

    def __init__(
        self,
        name: str,
        source: Source,
        tags: str,
        asked: Asked,
        options: ReadOptions,
        orders: dict[str, DateOrder],
    ) -> None:
        self.name = name
        self.source = source
        self.tags = tags
        self.options = options  # whose `time` is known from the first rows on
        self.value = ""
        self.good_flags: dict[str, str] = {}
        self.clocks: list[Stamps] = []  # each block's `clock_changes`
        self.count = 0
        self.flagged = 0
        self.unplaced = 0  # readings with no tag or no time
        self.newest = NO_TIME  # the last line's time
        self.words: dict[str, Counter[str]] = defaultdict(Counter)  # that report faults, by tag
        self._asked = asked
        self._orders = orders  # by column, shared with the other files
        self._step = round(options.recipe.step * SECOND)
        self._tags: dict[str, int] = {}
        self._states: dict[str, int] = {}
        self._waiting: list[Block] = []  # for the order of day and month to show
        self._lines: list[_Lines] = []
        self._span: list[int] = []

    def add(self, block: Block) -> None:
        if not len(block.lines):
            return
        for name in self.source.names:
            if name not in block.cells.column_names:  # a key that these JSON objects lack
                absent = pa.nulls(len(block.lines), pa.string())
                block = replace(block, cells=block.cells.append_column(name, absent))
        if not self.value:
            self._find_columns(block)
        self._waiting.append(block)
        dates = self.options.time[0]
        order = self._orders.setdefault(dates, DateOrder(dates, self.options))
        if order.is_settled_by(block.cells[dates]):
            self._read_waiting()

    def readings(self) -> Iterator[Readings]:
        """Each tag's, in the file's order, since the last call."""
        self._read_waiting()
        blocks, self._lines = self._lines, []
        words = pa.array(list(self._states), pa.string())
        for name, tag in self._tags.items():
            spans = [
                (lines, slice(*lines.starts[tag : tag + 2]))
                for lines in blocks
                if tag + 1 < len(lines.starts) and lines.starts[tag] < lines.starts[tag + 1]
            ]
            if spans:
                ticks = np.concatenate([lines.ticks[span] for lines, span in spans])
                values = pa.array(np.concatenate([lines.values[span] for lines, span in spans]))
                word = np.concatenate([lines.words[span] for lines, span in spans])
                if (word >= 0).any():  # the reader will judge whether they are states or faults
                    texts = words.take(pa.array(word, mask=word < 0))
                    values = pc.coalesce(texts, spelt(values, self.options.decimal))
                yield Readings(name, self.name, ticks, values, is_tag=True)

    @property
    def unused(self) -> list[str]:
        used = {self.tags, self.value, *self.options.time, *self.good_flags}
        return [name for name in self.source.names if name not in used]

    def _find_columns(self, block: Block) -> None:
        options, recipe = self.options, self.options.recipe
        top = block.take(np.arange(min(len(block.lines), _JUDGED_ROWS)))
        found = find_times(replace(self.source, date_orders={}), options, top, [], varying=False)
        if found is None or not found.has_dates:
            raise ValueError(
                f"The tags in {self.tags!r} have no dates. Name their column with "
                f"{options.setting('time')}, or their spelling with "
                f"{options.setting('date_format')}."
            )
        if self.tags in found.columns:
            raise ValueError(f"The column {self.tags!r} cannot be both the time and the tags.")
        self.options = replace(options, time=found.columns)
        taken = (self.tags, *found.columns, *recipe.ignored)
        names = [name for name in top.cells.column_names if name not in taken]
        for name in filter(_QUALITY.fullmatch, names):
            self.good_flags[name] = recipe.good_flags.get(name, _good_flag(name, block.cells[name]))
        names = [name for name in names if name not in self.good_flags]
        body = below_units(top.cells)
        values = (
            [name for name in names if name == recipe.value]
            or list(filter(VALUE_NAME.fullmatch, names))
            or [name for name in names if kind_of(name, body[name], options) == "numbers"]
            or names
        )
        if len(values) != 1:
            raise ValueError(
                f"The tags in {self.tags!r} need one column of values, but have "
                f"{', '.join(map(repr, values)) or 'none'}. Leave out any others with "
                f"{options.setting('ignore')}."
            )
        self.value = values[0]
        self._numbers = Numbers(values, options, self.source.delimiter)

    def _read_waiting(self) -> None:
        for block in self._waiting:
            self._read(block)
        self._waiting.clear()

    def _read(self, block: Block) -> None:
        ticks = self._ticks(block)
        tags = _numbered(block.cells[self.tags], self._tags)
        if len(self._tags) > 2 * MAX_COLUMNS:
            raise ValueError(f"{self.tags!r} names over {2 * MAX_COLUMNS:,} tags, the limit.")
        self._numbers.settle(block.cells)
        cells = block.cells[self.value]
        values = self._numbers.read(self.value, cells)
        is_placed = (ticks != NO_TIME) & (tags >= 0)
        is_good = self._are_good(block)
        words = self._words_among(cells, np.isnan(values) & is_good & is_placed, tags)
        rows = np.flatnonzero(is_placed)
        self.unplaced += int((~is_placed & ~np.isnan(values)).sum())
        values[~is_good] = np.nan
        self.flagged += int((~is_good & is_placed).sum())
        self.count += len(rows)
        if not len(rows):
            return
        self.newest = int(ticks[rows[-1]])
        rows = rows[np.argsort(tags[rows], kind="stable")]
        tags, ticks = tags[rows], ticks[rows]
        if self._step:
            kept = _may_be_held(tags, ticks, math.gcd(self._step, _CLOCK_UNIT))
            rows, tags, ticks = rows[kept], tags[kept], ticks[kept]
        starts = np.searchsorted(tags, np.arange(len(self._tags) + 1))
        self._lines.append(_Lines(starts, ticks, values[rows], words[rows]))

    def require_room(self) -> None:
        """Refuse a step that is too short, as soon as the lines so far show it."""
        if self._step and self._lines:
            ticks = self._lines[-1].ticks
            sample = ticks[:: len(ticks) // _JUDGED_ROWS + 1]
            ends = [*self._span, *map(int, np.quantile(sample, _INNER, method="nearest"))]
            self._span = [min(ends), max(ends)]
            columns = sum(map(self._asked.wants, self._tags))
            require_room(min(ends), max(ends), self._step, columns, self.options)

    def _ticks(self, block: Block) -> Ints:
        dates = self.options.time[0]
        self._orders[dates].teach(self.source, dates)
        before = self.source.date_orders.get(dates)
        stamps = read_stamps(self.source, self.options, block)
        if len((changes := stamps.clock_changes()).ticks):
            is_mixed = self.clocks and self.clocks[0].is_zoned != stamps.is_zoned
            if is_mixed or (self.count and before and before != self.source.date_orders[dates]):
                raise ValueError(
                    f"From line {block.lines[0]} on, the times in {dates!r} seem to be written in "
                    f"another way than above. Say how with {self.options.setting('date_format')}."
                )
            if not self.clocks or changes.offsets.any() or self.clocks[-1].offsets.any():
                self.clocks.append(changes)
        return stamps.ticks

    def _are_good(self, block: Block) -> Flags:
        is_good = np.ones(len(block.lines), bool)
        for name, usual in self.good_flags.items():
            flags: dict[str, int] = {}
            positions = _numbered(block.cells[name], flags)
            good = [flag.lower() == usual.lower() or bool(_GOOD.fullmatch(flag)) for flag in flags]
            is_good &= np.array([*good, True])[positions]
        return is_good

    def _words_among(self, cells: Any, unread: Flags, tags: Ints) -> Ints:
        """Number the texts that may be a tag's states, and count those that report a fault."""
        words = np.full(len(unread), -1, np.int32)
        if not len(rows := np.flatnonzero(unread)):
            return words
        found: dict[str, int] = {}
        positions = _numbered(cells.take(rows), found)
        is_status = np.append(fits(pa.array(list(found), pa.string()), STATUS), False)
        numbers = [
            -1
            if status or means_missing(text)
            else self._states.setdefault(text, len(self._states))
            for text, status in zip(found, is_status, strict=False)
        ]
        words[rows] = np.array([*numbers, -1])[positions]
        faults = is_status[positions]
        texts, names = list(found), list(self._tags)
        pairs = Counter(zip(tags[rows[faults]].tolist(), positions[faults].tolist(), strict=True))
        for (tag, text), count in pairs.items():
            self.words[names[tag]][texts[text]] += count
        return words


def describe_long(files: Sequence[LongFile]) -> list[str]:
    if (first := next((file for file in files if file.value), None)) is None:
        return []
    count = sum(file.count for file in files)
    note = f"Found {count:,} readings in {first.value!r}, of the tags in {first.tags!r}."
    if first.unused:
        note += f" Not used: {', '.join(first.unused)}."
    if flagged := sum(file.flagged for file in files):
        flags = {name: good for file in files for name, good in file.good_flags.items()}
        where = (repr(n) + f" (where {g!r} is taken for good)" * bool(g) for n, g in flags.items())
        note += f" Flagged in {' or '.join(where)}, and so missing: {flagged:,}."
    if unplaced := sum(file.unplaced for file in files):
        note += f" Left out, with no tag or no time: {unplaced:,}."
    return [note]


def _numbered(cells: Any, numbers: dict[str, int]) -> Ints:
    """Each cell's number in `numbers`, which gains the new texts; or -1 for an empty cell."""
    coded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    texts = trimmed(coded.dictionary).to_pylist()
    found = [numbers.setdefault(text, len(numbers)) if text else -1 for text in texts]
    # NumPy sorts short integers by radix, which is several times quicker.
    short = np.array(found, np.min_scalar_type(-len(numbers) - 1))
    return np.asarray(short.take(coded.indices.to_numpy()))


def _good_flag(name: str, cells: Any) -> str:
    """The commonest flag, unless the flags or the column's name show which are good.

    Historians differ: a good reading has 0 in one, 100 in another, and true or false in others.
    """
    flags, counts = pc.value_counts(trimmed(cells).fill_null("")).flatten()
    flags = flags.to_pylist()
    usual = str(flags[np.argmax(counts)])
    if usual.lower() in ("true", "false") and re.search("(?i)good|questionable", name):
        return str("good" in name.lower())
    is_plain = any(_GOOD.fullmatch(flag) for flag in flags if flag) or _BAD.fullmatch(usual)
    return "" if is_plain else usual


def _may_be_held(tags: Ints, ticks: Ints, unit: int) -> Flags:
    """False for a reading whose neighbour replaces it before the next multiple of the unit."""
    slots = (ticks - 1) // unit
    together = (slots[1:] == slots[:-1]) & (tags[1:] == tags[:-1])
    kept = np.ones(len(ticks), bool)
    kept[:-1] = ~(together & (ticks[1:] > ticks[:-1]))
    kept[1:] &= ~(together & (ticks[1:] < ticks[:-1]))
    return kept
