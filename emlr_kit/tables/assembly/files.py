"""A command's files, read and sorted into logs, tags and labels, all on one clock."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from emlr_kit.tables.assembly.long import LongFile, describe_long
from emlr_kit.tables.assembly.readings import Readings
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.assembly.stamps import DateOrder, require_one_clock, to_utc
from emlr_kit.tables.assembly.wide import Log, WideFile, name_by_files, one_log
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.whole import all_blocks, describe_words, require_columns


@contextmanager
def naming(file: str, is_alone: bool = False) -> Iterator[None]:
    """Say which of several files an error is in."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error) if is_alone else f"{file}: {error}") from None


class Files:
    """Add each file, and then `read` them."""

    def __init__(self, asked: Asked, options: ReadOptions, is_live: bool) -> None:
        self.names: list[str] = []
        self.headers: dict[str, None] = {}  # the names in all of them
        self.long: list[LongFile] = []
        self.logs: list[Log] = []  # one for each kind of wide file
        self.labels: list[Log] = []
        self.tags: list[Readings] = []  # sorted
        self.notes: list[str] = []
        self._asked = asked
        self._options = options
        self._is_alone = not (options.more_files or options.labels)
        self._is_live = is_live
        self._wide: list[WideFile] = []
        self._of_labels: LongFile | WideFile | None = None
        self._long_orders: dict[str, DateOrder] = {}

    def add(self, name: str, source: Source, tags: str | None, has_labels: bool) -> None:
        self.names.append(name)
        self.headers |= dict.fromkeys(source.names)
        options = self._options
        named = (each for each in (options.recipe.time, options.time) if each)
        own = next((each for each in named if set(each) <= set(source.names)), ())
        options = replace(options, time=own)
        if self._is_live:
            source.blocks = sound_lines(source.blocks, source.notes)
        file: LongFile | WideFile
        if tags is None:
            with naming(name, self._is_alone):
                file = WideFile(name, source, all_blocks(source), self._asked, options)
            self._wide.append(file)
        else:
            if has_labels:  # every result counts, however close to another
                options = replace(options, recipe=replace(options.recipe, step=0.0))
            file = LongFile(name, source, tags, self._asked, options, self._long_orders)
            self.long.append(file)
            with naming(name, self._is_alone):
                _read_long(file)
        if has_labels:
            self._of_labels = file

    def read(self) -> Recipe:
        """Returns the recipe, with what the files have shown."""
        options, recipe = self._options, self._options.recipe
        if self._asked.wants_all:
            require_columns(options.time, self.headers, options.setting("time"))
        unnamed = name_by_files(self._wide, self._asked, recipe.unnamed)
        kinds = [(kind, self._read_kind(kind)) for kind in self._kinds()]
        parts: dict[tuple[str, bool], list[Readings]] = defaultdict(list)
        for file in self.long:
            with naming(file.name, self._is_alone):
                for each in file.readings():
                    each = replace(each, is_sample=file is self._of_labels)
                    parts[each.name, each.is_sample].append(self._on_one_clock(each, file))
        is_zoned = {log.name: log.stamps.is_zoned for _, logs in kinds for log in logs if log.time}
        is_zoned |= {file.name: file.clocks[0].is_zoned for file in self.long if file.clocks}
        require_one_clock(is_zoned, options)
        self._gather_notes()
        self.tags = [Readings.in_order(parts.pop(key), options.decimal) for key in list(parts)]
        for kind, logs in kinds:
            logs = [log.in_zone(options.timezone) for log in logs]
            into = self.labels if self._has_labels(kind) else self.logs
            into.append(one_log(logs, self._asked.target, options, self.notes))
        return self._found(replace(recipe, unnamed=tuple(unnamed)))

    def _kinds(self) -> list[list[WideFile]]:
        kinds: list[list[WideFile]] = []
        for file in self._wide:
            like = (kind for kind in kinds if kind[0].is_like(file))
            if file is not self._of_labels and (kind := next(like, None)):
                kind.append(file)
            else:
                kinds.append([file])
        return kinds

    def _has_labels(self, kind: list[WideFile]) -> bool:
        """Whether files were given as labels: now, or when the model was fitted."""
        names = kind[0].kinds.keys()
        was_given = self._asked.target in names & self._options.recipe.sampled
        is_apart = len(kind) < len(self.names) and names.isdisjoint(self._asked.inputs)
        return kind[0] is self._of_labels or (was_given and is_apart)

    def _read_kind(self, kind: list[WideFile]) -> list[Log]:
        """A file for each day cannot tell the day from the month, but several together can."""
        dated = [file for file in kind if file.dated]
        order = DateOrder(dated[0].dated[0] if dated else "", self._options)
        for file in dated:
            order.is_settled_by(file.dates)
        logs = []
        for file in kind:
            for column in file.dated:
                order.teach(file.source, column)
            with naming(file.name, self._is_alone):
                logs.append(file.read(self._has_labels(kind), self._is_live))
        return logs

    def _on_one_clock(self, readings: Readings, file: LongFile) -> Readings:
        readings = readings.oldest_first()
        if file.clocks[0].is_zoned:
            return readings
        if timezone := self._options.timezone:
            return replace(readings, ticks=to_utc(readings.ticks, timezone, not readings.is_sample))
        return without_repeated_hour(readings, self._options, file.source.notes)

    def _gather_notes(self) -> None:
        """What is true of many files is said once."""
        files: list[LongFile | WideFile] = [*self.long, *self._wide]
        where = defaultdict(list)
        words: dict[str, Counter[str]] = defaultdict(Counter)
        for file in files:
            for note in dict.fromkeys(file.source.notes):
                where[note].append(file.name)
            for name, counts in file.words.items():
                words[name] += counts
        for note, (name, *more) in where.items():
            others = f" and {len(more):,} more" * bool(more)
            self.notes.append(note if self._is_alone else f"{name}{others}: {note}")
        self.notes += describe_long(self.long) + describe_words(words)

    def _found(self, recipe: Recipe) -> Recipe:
        files: list[LongFile | WideFile] = [*self.long, *self._wide]
        orders = {pair for file in files for pair in file.source.date_orders.items()}
        names = Counter(name for name, _ in orders)
        recipe = replace(
            recipe,
            date_orders={name: order for name, order in sorted(orders) if names[name] == 1},
            timezone=self._options.timezone or "",
            date_format=self._options.date_format or "",
        )
        if (first := next((file for file in self.long if file.count), None)) is None:
            return recipe
        return replace(recipe, tags=first.tags, value=first.value, good_flags=first.good_flags)


def without_repeated_hour(readings: Readings, options: ReadOptions, notes: list[str]) -> Readings:
    if not (repeated := readings.repeated_hour()).any():
        return readings
    notes.append(
        "The clock goes back by an hour, and the readings of its second pass are left out. To keep "
        f"them, name the plant's clock with {options.setting('timezone')}."
    )
    return readings.take(np.flatnonzero(~repeated))


def _read_long(file: LongFile) -> None:
    for block in _read_ahead(file.source.blocks):
        if block.problems:
            raise ValueError("Line {}: {}.".format(*block.problems[0]))
        if len(block.lines):
            file.require_room()
            file.add(block)


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Arrow cuts the next block into cells on another core, while this one is sorted by tag."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = thread.submit(next, blocks, None)
            yield block


def sound_lines(blocks: Iterator[Block], notes: list[str]) -> Iterator[Block]:
    """For a service, which a bad line must not stop, and whose files may still be being written."""
    for block in blocks:
        if not block.whole:
            notes += [f"Line {line} has no line end yet, and is left out." for line in block.lines]
            block = block.take(np.arange(0))
        else:
            notes += [f"Skipped line {line}: {problem}." for line, problem in block.problems]
        yield replace(block, problems=[], whole=True)
