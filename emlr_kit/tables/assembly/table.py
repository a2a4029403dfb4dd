"""Choosing a table's rows, and giving each of the files' columns its cells on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from emlr_kit.core.dates.clock import usual_step
from emlr_kit.core.dates.durations import duration_text
from emlr_kit.core.dates.zones import find_zone
from emlr_kit.core.tables import unused_name
from emlr_kit.tables.assembly import joining
from emlr_kit.tables.assembly.files import Files, without_repeated_hour
from emlr_kit.tables.assembly.grid import choose_step, grid, require_room, span_of
from emlr_kit.tables.assembly.readings import Readings, without_nan
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.assembly.stamps import NO_TIME, SECOND, Stamps, advice_on_units, are_of_units
from emlr_kit.tables.assembly.wide import Log
from emlr_kit.tables.options import ReadOptions


class MadeTable(NamedTuple):
    cells: pa.Table
    time: tuple[str, ...]  # the name of its first column, if the rows are dated
    recipe: Recipe
    results: tuple[str, ...]  # the columns from a file of labels


def make_table(files: Files, asked: Asked, options: ReadOptions) -> MadeTable:
    recipe = files.read()
    notes = files.notes
    base = _base(files, asked, recipe)
    own = {} if base is None else base.cells
    others = [log for log in files.logs if log is not base]
    if others or files.labels or files.long or base is None:
        _require_dates([*files.logs, *files.labels], options)
    samples = [each for log in files.labels for each in _columns(log, asked, options, notes, True)]
    samples += [tag for tag in files.tags if tag.name in files.labelled_tags]
    results = tuple(each.name for each in samples)
    held = [tag for tag in files.tags if tag.name not in results]
    held += [each for log in others for each in _columns(log, asked, options, notes, False)]
    held = _without_twins(held, base, asked, options)
    if base is None:
        rows, clock, recipe = _grid(files, held, asked, replace(options, recipe=recipe))
        step = round(recipe.step * SECOND)
    else:
        rows, clock = base.stamps, base.stamps.clock_changes()
        times = np.unique(rows.ticks[rows.ticks != NO_TIME])
        step = round(usual_step(np.diff(times)))
        if samples and are_of_units(len(times), (rows.ticks != NO_TIME).sum()):
            raise ValueError(
                f"{base.name} has several rows for each time, so no result has a row of its own."
                + advice_on_units(options)
            )
        _say_joined(base, held, notes)
    if asked.wants_all:
        recipe = replace(
            recipe,
            sampled=(
                *recipe.sampled,
                *_slow_meters(held, step, asked, replace(options, recipe=recipe)),
            ),
        )
    samples += [each for each in held if each.name in recipe.sampled]
    held = [each for each in held if each.name not in recipe.sampled]
    recipe = replace(
        joining.with_holds(recipe, held),
        sampled=tuple(each.name for each in samples if each.name == asked.target),
        is_joined=bool(others or files.labels or files.long),
    )
    silent = joining.silent_rows((each for each in held if each.is_tag), rows.ticks, recipe)
    held = [each for each in held if asked.wants(each.name)]
    _say_clashes(held, notes)
    cells = {name: without_nan(values) for name, values in own.items()}
    cells |= joining.hold_on_rows(held, rows.ticks, silent, replace(options, recipe=recipe), notes)
    _require_overlap(held, cells, rows)
    for each in samples:
        said = notes if asked.target in (None, each.name) else []
        cells[each.name] = joining.place_on_rows(each, rows, step, clock, said)
    if not (time := _time_name(files, base)):
        return MadeTable(pa.table(cells), (), recipe, results)
    time = unused_name(time, cells)
    return MadeTable(pa.table({time: rows.cells()} | cells), (time,), recipe, results)


def _slow_meters(
    columns: list[Readings], step: int, asked: Asked, options: ReadOptions
) -> list[str]:
    """If held, these would show no use in one row, and that of several in the next."""
    meters = (each for each in columns if each.name in options.recipe.cumulative)
    slow = [each for each in meters if joining.skips_rows(each, step)]
    for each in slow:
        if asked.target not in (None, each.name) and each.name not in asked.ignore:
            raise ValueError(
                f"The meter {each.name!r} is read less often than the rows come, so its use in a "
                f"row is unknown. Make a row every {duration_text(choose_step([each]) / SECOND)} "
                f"with {options.setting('every')}."
            )
    return [each.name for each in slow]


def _base(files: Files, asked: Asked, recipe: Recipe) -> Log | None:
    """The log whose rows are the table's: the target's, or else the first. None for a grid."""
    tags = [tag.name for tag in files.tags if tag.name not in files.labelled_tags]
    if not (files.logs or tags):
        raise ValueError("The data has no readings.")
    if recipe.step and (tags or not recipe.tags):
        return None
    with_target = next((log for log in files.logs if asked.target in log.cells), None)
    is_long_first = any(file.name == files.names[0] for file in files.long)
    if with_target is None and (asked.target in tags or is_long_first or not files.logs):
        return None
    return with_target or files.logs[0]


def _require_dates(logs: Sequence[Log], options: ReadOptions) -> None:
    for log in logs:
        if len(log.stamps.ticks) and not log.time:
            raise ValueError(
                f"{log.name} has no dates, so its rows cannot be placed in time. Name their column "
                f"with {options.setting('time')}, or their spelling with "
                f"{options.setting('date_format')}."
            )


def _columns(
    log: Log, asked: Asked, options: ReadOptions, notes: list[str], are_samples: bool
) -> list[Readings]:
    """Those of a log that is not the table's own."""
    columns = []
    for name in filter(asked.wants, log.cells):
        each = log.readings(name, are_samples)
        if not (log.stamps.is_zoned or are_samples):
            each = without_repeated_hour(each, options, notes)
        each = Readings.in_order([each], options.decimal)
        if not (are_samples or name in asked.ignore) and are_of_units(
            len(each.ticks) - each.clashes(), len(each.ticks)
        ):
            raise ValueError(
                f"{log.name} has several values of {name!r} for each time, so it cannot be joined "
                f"on time.{advice_on_units(options)}"
            )
        columns.append(each)
    return columns


def _without_twins(
    columns: list[Readings], base: Log | None, asked: Asked, options: ReadOptions
) -> list[Readings]:
    """Of columns that share a name, the first will do only for text, such as remarks."""
    files = {} if base is None else dict.fromkeys(base.cells, base.name)
    kept = []
    for each in columns:
        if each.name not in files:
            files[each.name] = each.file
            kept.append(each)
        elif each.name not in asked.ignore and each.values.type != pa.string():
            raise ValueError(
                f"Both {files[each.name]} and {each.file} have a column {each.name!r}. Rename one, "
                f"or leave both out with {options.setting('ignore')}."
            )
    return kept


def _grid(
    files: Files, columns: list[Readings], asked: Asked, options: ReadOptions
) -> tuple[Stamps, Stamps, Recipe]:
    """The rows, the clock that they are on, and the recipe with their step."""
    recipe = options.recipe
    columns = [each for each in columns if len(each.ticks)]
    inputs = [each for each in columns if each.name != asked.target] or columns
    if not inputs:
        raise ValueError("The data has no readings.")
    target = next((each for each in columns if each.name == asked.target), None)
    usual = choose_step(inputs)
    step = round(recipe.step * SECOND) or usual
    if not recipe.step and target is not None and len(target.gaps):
        step = min(step, choose_step([target]))
    if target is not None and asked.wants_all and joining.is_sampled(target, step, usual):
        recipe = replace(recipe, sampled=(target.name,))
    # Other files, such as the weather's, may cover years more than the plant's own.
    own = [each for each in columns if each.is_tag or each.file == (target or columns[0]).file]
    own = [each for each in own if each.name not in recipe.sampled] or columns
    first, last = span_of(own)
    require_room(first, last, step, sum(asked.wants(each.name) for each in columns), options)
    clocks = [clock for file in files.long for clock in file.clocks] or [files.logs[0].stamps]
    clock = Stamps.end_to_end(clocks).clock_changes()
    if options.timezone:
        clock = replace(clock, is_zoned=True, zone=find_zone(options.timezone))
    rows = grid(first, last, step, clock)
    length = duration_text(step / SECOND)
    if not len(rows.ticks):
        setting = options.setting("every")
        raise ValueError(f"The readings span no whole step of {length}. Shorten it with {setting}.")
    advice = "" if recipe.step else f" For another step, give {options.setting('every')}."
    files.notes.append(
        f"Made a row every {length} from {rows.text(0)} to {rows.text(-1)}, with the latest "
        f"reading of each column by then.{advice}"
    )
    return rows, clock, replace(recipe, step=step / SECOND)


def _say_joined(base: Log, columns: list[Readings], notes: list[str]) -> None:
    if files := ", ".join(dict.fromkeys(each.file for each in columns)):
        notes.append(
            f"Each of the {len(base.stamps.ticks):,} rows of {base.name} has the latest readings "
            f"by its time from {files}."
        )


def _say_clashes(columns: list[Readings], notes: list[str]) -> None:
    if clashes := {each.name: count for each in columns if (count := each.clashes())}:
        notes.append(
            f"Where readings share a time but differ, the last is used: {sum(clashes.values()):,}, "
            f"most of them in {max(clashes, key=clashes.__getitem__)}."
        )


def _require_overlap(columns: list[Readings], cells: dict[str, pa.Array], rows: Stamps) -> None:
    """A file that gives no row anything is of another time, or its dates were misread."""
    given = {each.file for each in columns if cells[each.name].null_count < len(rows.ticks)}
    known = rows.take(rows.ticks != NO_TIME)
    for each in columns:
        if each.file not in given and len(each.ticks) and len(known.ticks):
            theirs = known.clock_changes().at(each.ticks[[0, -1]])
            raise ValueError(
                f"{each.file} has no reading for any row. It runs from {theirs.text(0)} to "
                f"{theirs.text(1)}, and the rows from {known.text(0)} to {known.text(-1)}."
            )


def _time_name(files: Files, base: Log | None) -> str:
    if base is None and files.long:
        return files.long[0].options.time[0]
    return next(iter((base or files.logs[0]).time), "")
