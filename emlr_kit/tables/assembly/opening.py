"""Opening a command's data: a plain file as it is, and anything else as a table that is made."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.tables.assembly.feed import Feed
from emlr_kit.tables.assembly.files import Files, naming
from emlr_kit.tables.assembly.long import LongFile, find_tags
from emlr_kit.tables.assembly.meters import as_use
from emlr_kit.tables.assembly.recipe import Asked
from emlr_kit.tables.assembly.table import make_table
from emlr_kit.tables.blocks import Block, Source
from emlr_kit.tables.layout import UNNAMED_VALUE
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.sources import Live, choose_period, is_pipe, open_source
from emlr_kit.tables.whole import require_columns


class Opened(NamedTuple):
    source: Source
    options: ReadOptions  # for reading the source, with the recipe that was followed
    ignore: tuple[str, ...]  # those that were asked for and are still there
    results: tuple[str, ...] = ()  # the columns that came from a file of labels


def open_table(
    data: str, asked: Asked, options: ReadOptions, live: Live | None = None, step: float = 0.0
) -> Opened:
    """`live` is as in `open_source`. `step` is for a long file, if the recipe has none."""
    recipe = options.recipe
    is_feed = live is not None and is_pipe(data)
    paths = [data, *options.more_files, *filter(None, [options.labels])]
    if len(paths) > 1 and is_feed:
        raise ValueError("A pipe cannot be joined with other files as it flows. Save it first.")
    wanted = [*asked.names, *recipe.cumulative, *options.time, *filter(None, [recipe.tags])]
    whole = replace(options, since=None, before=None)
    whole = replace(whole, must_fit_format=options.must_fit_format and len(paths) == 1)
    files = Files(asked, whole, len(paths), is_live=live is not None)
    for at, path in enumerate(paths):
        with naming(str(path), len(paths)):
            source = open_source(path, [*wanted, *files.headers], whole, live)
            tags = find_tags(source, asked, options, not is_feed, len(paths) == 1)
            # A step that was chosen for a long file is not for one that is wide already.
            has_step = recipe.step and not recipe.tags
            is_plain = not (tags or has_step or recipe.cumulative or UNNAMED_VALUE in source.names)
            if tags and step and not recipe.step:
                recipe = replace(recipe, tags=tags, step=step)
                files.options = whole = replace(whole, recipe=recipe)
                options = replace(options, recipe=recipe)
            if is_feed and tags:
                file = LongFile(str(path), source, tags, asked, whole, {})
                opened = _fed(file, asked, options)
            elif is_feed or (len(paths) == 1 and is_plain):
                opened = Opened(source, options, tuple(asked.ignore))
            else:
                files.add(str(path), source, tags, at > len(options.more_files))
    if files.names:
        opened = _made(files, asked, options)
    source, options = opened.source, opened.options
    if asked.wants_all:
        require_columns(recipe.cumulative, source.names, options.setting("cumulative"))
    if meters := [name for name in recipe.cumulative if name in source.names]:
        source.blocks = as_use(replace(source), options)
        source.notes.append(
            f"Each reading of {', '.join(meters)} is turned into the use since the one before. "
            "That is missing after a gap or a reset."
        )
    if asked.wants_all and recipe.tags and not any(file.tags == recipe.tags for file in files.long):
        present = source.names if not files.names else files.headers
        require_columns([recipe.tags], present, options.setting("tags"))
    if options.since or options.before:
        choose_period(source, options)
    return opened


def _made(files: Files, asked: Asked, options: ReadOptions) -> Opened:
    table = make_table(files, asked, options)
    block = Block(table.cells, 1 + np.arange(len(table.cells)))
    source = Source(table.cells.column_names, iter([block]), notes=files.notes, is_made=True)
    options = replace(options, time=table.time, recipe=table.recipe)
    ignore = tuple(n for n in asked.ignore if n in source.names or n not in files.headers)
    return Opened(source, options, ignore, table.results)


def _fed(file: LongFile, asked: Asked, options: ReadOptions) -> Opened:
    time = options.time[:1] or ("time",)
    names = list(dict.fromkeys([*time, *asked.columns, *asked.others]))
    blocks = iter(Feed(file, names, options))
    source = Source(names, blocks, notes=file.source.notes, is_made=True)
    return Opened(source, replace(options, time=time), ())
