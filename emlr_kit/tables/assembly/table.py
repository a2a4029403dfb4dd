"""Choosing a table's rows, and giving each of the files' columns its cells on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from emlr_kit.core.dates.clock import usual_step
from emlr_kit.core.dates.durations import duration_text, round_duration
from emlr_kit.core.dates.zones import find_zone
from emlr_kit.core.tables import unused_name
from emlr_kit.tables.assembly import joining
from emlr_kit.tables.assembly.files import Files, without_repeated_hour
from emlr_kit.tables.assembly.grid import choose_step, grid, require_room, span_of
from emlr_kit.tables.assembly.readings import Readings, without_nan
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.assembly.stamps import NO_TIME, SECOND, Stamps, advice_on_units, are_of_units
from emlr_kit.tables.assembly.wide import Log, twins_error
from emlr_kit.tables.options import ReadOptions


class MadeTable(NamedTuple):
    cells: pa.Table
    time: tuple[str, ...]  # the name of its first column, if the rows are dated
    recipe: Recipe
    results: tuple[str, ...]  # the columns from a file of labels


def make_table(files: Files, asked: Asked, options: ReadOptions) -> MadeTable:
    recipe = files.read()
    options, notes = replace(options, recipe=recipe), files.notes
    base = _base(files, asked, recipe)
    others = [log for log in files.logs if log is not base]
    is_joined = bool(others or files.labels or files.long)
    if is_joined or base is None:
        _require_dates([*files.logs, *files.labels], options)
    _require_one_unit(files, options)
    columns = files.tags + [
        each
        for logs, are_samples in ((others, False), (files.labels, True))
        for log in logs
        for each in _columns(log, asked, options, notes, are_samples)
    ]
    columns = _without_twins(columns, base, asked, options, notes)
    results = tuple(each.name for each in columns if each.is_sample)
    meters = [each for each in columns if each.name in recipe.cumulative and not each.is_sample]
    on_change = [each.name for each in meters if joining.is_logged_on_change(each)]
    recipe = replace(recipe, on_change=recipe.on_change or tuple(on_change), is_joined=is_joined)
    meters = [
        each for each in meters if asked.wants(each.name) and each.name not in recipe.on_change
    ]
    if base is None:
        rows, clock, recipe = _grid(files, columns, meters, asked, replace(options, recipe=recipe))
        step = round(recipe.step * SECOND)
    else:
        rows, clock = base.stamps, base.stamps.clock_changes()
        step = _step_of(base, options, has_samples=bool(results))
    _require_prompt_meters(meters, step, options)

    samples = [each for each in columns if each.is_sample or each.name in recipe.sampled]
    held = [each for each in columns if not (each.is_sample or each.name in recipe.sampled)]
    sampled = tuple(each.name for each in samples if each.name == asked.target)
    recipe = replace(joining.with_holds(recipe, held), sampled=sampled)
    silent = joining.silent_rows((each for each in held if each.is_tag), rows.ticks, recipe)
    held = [each for each in held if asked.wants(each.name)]
    _say_joined(base, held, step, clock, notes)
    cells = {name: without_nan(values) for name, values in (base.cells if base else {}).items()}
    cells |= joining.hold_on_rows(held, rows.ticks, silent, replace(options, recipe=recipe), notes)
    _require_overlap(held, cells, rows)
    for each in held:
        if each.name == asked.target and not each.is_tag:  # an empty cell is no label
            at, age = each.latest(rows.ticks)
            cells[each.name] = each.cells(np.where(age < step, at, -1))
    for each in samples:
        is_result = each.is_tag or pa.types.is_floating(each.values.type)
        said = notes if each.name == asked.target or (is_result and not asked.target) else []
        cells[each.name] = joining.place_on_rows(each, rows, step, clock, said)
    if not (time := _time_name(files, base)):
        return MadeTable(pa.table(cells), (), recipe, results)
    time = unused_name(time, cells)
    return MadeTable(pa.table({time: rows.cells()} | cells), (time,), recipe, results)


def _base(files: Files, asked: Asked, recipe: Recipe) -> Log | None:
    """The log whose rows are the table's: the target's, or else the first. None for a grid."""
    tags = [tag.name for tag in files.tags if not tag.is_sample]
    if not (files.logs or tags):
        raise ValueError("The data has no readings.")
    if recipe.step and (tags or not recipe.tags):
        return None
    with_target = next((log for log in files.logs if asked.target in log.cells), None)
    is_long_first = any(file.name == files.names[0] for file in files.long)
    if with_target is None and (asked.target in tags or is_long_first or not files.logs):
        return None
    return with_target or files.logs[0]


def _step_of(base: Log, options: ReadOptions, has_samples: bool) -> int:
    ticks = base.stamps.ticks[base.stamps.ticks != NO_TIME]
    times = np.unique(ticks)
    if has_samples and are_of_units(len(times), len(ticks)):
        raise ValueError(
            f"{base.name} has several rows for each time, so no result has a row of its own."
            + advice_on_units(options)
        )
    return round(usual_step(np.diff(times)))


def _require_prompt_meters(meters: list[Readings], step: int, options: ReadOptions) -> None:
    for each in meters:
        if each.skips_rows(step) and each.name not in options.recipe.ignored:
            usual = duration_text(round_duration(each.gap(0.5) / SECOND))
            raise ValueError(
                f"The meter {each.name!r} is read less often than the rows come, so its use in a "
                f"row is unknown. Make a row every {usual} with {options.setting('every')}."
            )


def _require_dates(logs: Sequence[Log], options: ReadOptions) -> None:
    for log in logs:
        if len(log.stamps.ticks) and not log.time:
            raise ValueError(
                f"{log.name} has no dates, so its rows cannot be placed in time. Name their column "
                f"with {options.setting('time')}, or their spelling with "
                f"{options.setting('date_format')}."
            )


def _require_one_unit(files: Files, options: ReadOptions) -> None:
    """Tags may come several times at once for a reason that a column gives, such as a site."""
    unused = (name for file in files.long if file.count for name in file.unused)
    if name := next((name for name in unused if name not in options.recipe.ignored), None):
        for tag in filter(Readings.are_of_units, files.tags):
            raise ValueError(
                f"The tag {tag.name!r} has several values for each time.{advice_on_units(options)}"
                f" If {name!r} does not tell them apart, add {options.setting('ignore', name)}."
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
        if not (are_samples or name in options.recipe.ignored) and each.are_of_units():
            raise ValueError(
                f"{log.name} has several values of {name!r} for each time, so it cannot be joined "
                f"on time.{advice_on_units(options)}"
            )
        columns.append(each)
    return columns


def _without_twins(
    columns: list[Readings], base: Log | None, asked: Asked, options: ReadOptions, notes: list[str]
) -> list[Readings]:
    """Of columns that share a name, the first will do only for text, such as remarks.

    With a target, a file of labels gives that column, and yields to the other files in the rest.
    """
    files = {} if base is None else dict.fromkeys(base.cells, base.name)
    kept: dict[str, Readings] = {}
    for each in sorted(columns, key=lambda each: each.is_sample):
        if each.name not in files:
            files[each.name], kept[each.name] = each.file, each
        elif each.is_sample and each.name == asked.target:
            kept[each.name] = each
            notes.append(f"{each.name!r} is taken from {each.file}, not from {files[each.name]}.")
        elif not (
            each.name in options.recipe.ignored
            or each.values.type == pa.string()
            or (each.is_sample and asked.target)
        ):
            raise twins_error(files[each.name], each.file, each.name, options)
    return list(kept.values())


def _grid(
    files: Files,
    columns: list[Readings],
    meters: list[Readings],
    asked: Asked,
    options: ReadOptions,
) -> tuple[Stamps, Stamps, Recipe]:
    """The rows, the clock that they are on, and the recipe with their step."""
    recipe = options.recipe
    columns = [each for each in columns if len(each.ticks) and not each.is_sample]
    inputs = [each for each in columns if each.name != asked.target] or columns
    if not inputs:
        raise ValueError("The data has no readings.")
    target = next((each for each in columns if each.name == asked.target), None)
    usual = choose_step(inputs)
    if not (step := round(recipe.step * SECOND)):
        step = min(usual, choose_step([target])) if target and len(target.gaps) else usual
        step = max([step, *(choose_step([each]) for each in meters if each.skips_rows(step))])
    may_be_sampled = asked.wants_all and asked.target not in recipe.cumulative
    if target and may_be_sampled and joining.is_sampled(target, step, usual):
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


def _say_joined(
    base: Log | None, columns: list[Readings], step: int, clock: Stamps, notes: list[str]
) -> None:
    if base and (files := ", ".join(dict.fromkeys(each.file for each in columns))):
        notes.append(
            f"Each of the {len(base.stamps.ticks):,} rows of {base.name} has the latest readings "
            f"by its time from {files}."
        )
    daily = (each for each in columns if not each.is_tag)
    notes += [
        f"{each.file} has no times of day, so its readings count from midnight. If they are "
        "whole days' means or totals, the rows see their future."
        for each in daily
        if joining.lacks_time_of_day(each, step, clock)
    ]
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
                f"{theirs.text(1)}, and the rows from {known.text(0)} to {known.text(-1)}. "
                "If it continues another file, give the two the same header."
            )


def _time_name(files: Files, base: Log | None) -> str:
    if base is None and (long := [file for file in files.long if file.count]):
        return long[0].options.time[0]
    return next(iter((base or files.logs[0]).time), "")
