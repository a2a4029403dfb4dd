"""Opening a command's data: a plain file as it is, and anything else as a table that is made."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.tables.assembly.feed import Feed
from emlr_kit.tables.assembly.files import Files, naming
from emlr_kit.tables.assembly.long import LongFile, find_tags, tags_by_name
from emlr_kit.tables.assembly.meters import Meters
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.assembly.table import MadeTable
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.layout import UNNAMED_VALUE
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.sources import Live, choose_period, is_pipe, open_source
from emlr_kit.tables.whole import require_columns


class Opened(NamedTuple):
    source: Source
    options: ReadOptions  # for reading the source, with the recipe that was followed
    ignore: tuple[str, ...]  # the columns to ignore that the source still has
    results: tuple[str, ...] = ()  # the columns that came from a file of labels


def open_table(
    data: str, asked: Asked, options: ReadOptions, live: Live | None = None, step: float = 0.0
) -> Opened:
    """`live` is as in `open_source`. `step` is for a long file, if the recipe has none."""
    is_feed = live is not None and is_pipe(data)
    source, options, ignore, results = _open(data, asked, options, live, is_feed, step)
    if asked.wants_all:
        require_columns(options.recipe.cumulative, source.names, options.setting("cumulative"))
    if names := _meters(source, asked, options):
        meters = Meters(source, names, options, is_feed)
        blocks = map(meters.convert, source.blocks)
        source.blocks = blocks if is_feed else iter(list(blocks))
        options = replace(options, recipe=replace(options.recipe, use_steps=meters.steps))
        source.notes.append(
            f"Each reading of {', '.join(names)} is turned into the use since the one before. "
            "That is missing after a gap or a reset."
        )
    if options.since or options.before:
        choose_period(source, options)
    return Opened(source, options, ignore, results)


def _open(
    data: str, asked: Asked, options: ReadOptions, live: Live | None, is_feed: bool, step: float
) -> Opened:
    is_alone = not (options.more_files or options.labels)
    if is_feed and not is_alone:
        raise ValueError("A pipe cannot be joined with other files as it flows. Save it first.")
    with naming(str(data), is_alone):
        source = _open_whole(data, asked, options, live)
        tags = find_tags(source, asked, options, not is_feed, is_alone)
    recipe = options.recipe
    if tags and step and not recipe.step:
        options = replace(options, recipe=replace(recipe, tags=tags, step=step))
    if is_feed and tags:
        return _fed(LongFile(str(data), source, tags, asked, options, {}), asked, options)
    # A step that was chosen for a long file is not for one that is wide already.
    needs_rows = tags or (recipe.step and not recipe.tags)
    needs_columns = UNNAMED_VALUE in source.names or _meters(source, asked, options)
    if is_feed or (is_alone and not (needs_rows or needs_columns)):
        _require_tags(source.names, asked, options)
        if asked.wants_all and (likely := tags_by_name(source.names)):
            source.notes.append(
                f"If {likely!r} names different quantities, give each its own column with "
                f"{options.setting('tags', likely)}."
            )
        return Opened(source, options, tuple(asked.ignore))
    if asked.wants_all:
        given = Recipe(ignored=tuple(asked.ignore), time=options.time)
        options = replace(options, recipe=options.recipe.overridden_by(given))
    files = Files(asked, options, is_live=live is not None)
    files.add(str(data), source, tags, has_labels=False)
    for at, path in enumerate([*options.more_files, *filter(None, [options.labels])]):
        with naming(str(path)):
            source = _open_whole(path, asked, options, live, files.headers)
            tags = find_tags(source, asked, options, may_wait=True, is_alone=False)
        files.add(str(path), source, tags, has_labels=at == len(options.more_files))
    _require_tags(files.headers, asked, options)
    return _made(files, asked, options)


def _open_whole(
    path: str, asked: Asked, options: ReadOptions, live: Live | None, seen: Collection[str] = ()
) -> Source:
    """A period is chosen from the finished table, and a format may be for only some files."""
    recipe = options.recipe
    wanted = [*asked.names, *recipe.cumulative, *options.time, *filter(None, [recipe.tags]), *seen]
    must_fit = options.must_fit_format and not (options.more_files or options.labels)
    whole = replace(options, since=None, before=None, must_fit_format=must_fit)
    return open_source(path, wanted, whole, live)


def _meters(source: Source, asked: Asked, options: ReadOptions) -> list[str]:
    read = source.names if asked.wants_all else {*asked.numbers, *asked.others}
    return [name for name in options.recipe.cumulative if name in source.names and name in read]


def _require_tags(headers: Collection[str], asked: Asked, options: ReadOptions) -> None:
    """A model that remembers a long file also reads wide ones."""
    if asked.wants_all and options.recipe.tags:
        require_columns([options.recipe.tags], headers, options.setting("tags"))


def _made(files: Files, asked: Asked, options: ReadOptions) -> Opened:
    table = MadeTable(files, asked, options)
    block = Block(table.cells, 1 + np.arange(len(table.cells)))
    source = Source(table.cells.column_names, iter([block]), notes=files.notes, is_made=True)
    ignore = tuple(n for n in asked.ignore if n in source.names or n not in files.headers)
    return Opened(source, table.options, ignore, table.results)


def _fed(file: LongFile, asked: Asked, options: ReadOptions) -> Opened:
    time = options.time[:1] or ("time",)
    names = list(dict.fromkeys([*time, *asked.columns, *asked.others]))
    blocks = iter(Feed(file, names, options))
    source = Source(names, blocks, notes=file.source.notes, is_made=True)
    return Opened(source, replace(options, time=time), ())
