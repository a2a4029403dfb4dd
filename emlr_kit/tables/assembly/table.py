"""Choosing a table's rows, and giving each of the files' columns its cells on them."""

from dataclasses import replace
from typing import Any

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


class MadeTable:
    """Its rows are those of one log, the *base*, or else a grid at a fixed step.

    `options` are for reading its `cells`, and have the recipe that was followed. `results` names
    the columns that came from a file of labels.
    """

    def __init__(self, files: Files, asked: Asked, options: ReadOptions) -> None:
        self.options = replace(options, recipe=files.read())
        self._files, self._asked, self._notes = files, asked, files.notes
        base = self._base()
        others = [log for log in files.logs if log is not base]
        self._remember(is_joined=bool(others or files.labels or files.long))
        if self._recipe.is_joined or base is None:
            self._require_dates()
        self._require_one_unit()
        columns = files.tags + [each for log in others for each in self._columns(log, False)]
        columns += [each for log in files.labels for each in self._columns(log, True)]
        columns = self._without_twins(columns, base)
        self.results = tuple(each.name for each in columns if each.is_sample)
        meters = self._polled_meters(columns)
        rows, clock, step = self._rows_of(base) if base else self._grid(columns, meters)
        self._require_prompt(meters, step)
        cells = {name: without_nan(values) for name, values in (base.cells if base else {}).items()}
        cells |= self._on_rows(columns, base, rows, clock, step)
        time = tuple(unused_name(name, cells) for name in self._time_columns(base)[:1])
        self.cells = pa.table(dict.fromkeys(time, rows.cells()) | cells)
        self.options = replace(self.options, time=time)

    @property
    def _recipe(self) -> Recipe:
        return self.options.recipe

    def _remember(self, **found: Any) -> None:
        self.options = replace(self.options, recipe=replace(self._recipe, **found))

    def _base(self) -> Log | None:
        """The target's log, or else the first file's. None for a grid."""
        files, target = self._files, self._asked.target
        tags = [tag.name for tag in files.tags if not tag.is_sample]
        if not (files.logs or tags):
            raise ValueError("The data has no readings.")
        if self._recipe.step and (tags or not self._recipe.tags):
            return None
        with_target = next((log for log in files.logs if target in log.cells), None)
        is_long_first = any(file.name == files.names[0] for file in files.long)
        if with_target is None and (target in tags or is_long_first or not files.logs):
            return None
        return with_target or files.logs[0]

    def _time_columns(self, base: Log | None) -> tuple[str, ...]:
        if base is None and (long := [file for file in self._files.long if file.count]):
            return long[0].options.time
        return (base or self._files.logs[0]).time

    def _require_dates(self) -> None:
        setting = self.options.setting
        for log in *self._files.logs, *self._files.labels:
            if len(log.stamps.ticks) and not log.time:
                raise ValueError(
                    f"{log.name} has no dates, so its rows cannot be placed in time. Name their "
                    f"column with {setting('time')}, or their spelling with "
                    f"{setting('date_format')}."
                )

    def _require_one_unit(self) -> None:
        """Refuse tags that repeat at each time, if a column such as a site may say why."""
        unused = (name for file in self._files.long if file.count for name in file.unused)
        name = next((name for name in unused if name not in self._recipe.ignored), None)
        if name and (tag := next(filter(Readings.are_of_units, self._files.tags), None)):
            raise ValueError(
                f"The tag {tag.name!r} has several values for each time."
                f"{advice_on_units(self.options)} If {name!r} does not tell them apart, add "
                f"{self.options.setting('ignore', name)}."
            )

    def _columns(self, log: Log, are_samples: bool) -> list[Readings]:
        """Those of a log that is not the base."""
        columns = []
        for name in filter(self._asked.wants, log.cells):
            each = log.readings(name, are_samples)
            if not (log.stamps.is_zoned or are_samples):
                each = without_repeated_hour(each, self.options, self._notes)
            each = Readings.in_order([each], self.options.decimal)
            if not (are_samples or name in self._recipe.ignored) and each.are_of_units():
                raise ValueError(
                    f"{log.name} has several values of {name!r} for each time, so it cannot be "
                    f"joined on time.{advice_on_units(self.options)}"
                )
            columns.append(each)
        return columns

    def _without_twins(self, columns: list[Readings], base: Log | None) -> list[Readings]:
        """Of columns that share a name, the first will do only for text, such as remarks.

        If there is a target, a file of labels gives that column, and the other files the rest.
        """
        target = self._asked.target
        files = {} if base is None else dict.fromkeys(base.cells, base.name)
        kept: dict[str, Readings] = {}
        for each in sorted(columns, key=lambda each: each.is_sample):
            name = each.name
            is_spare = name in self._recipe.ignored or each.values.type == pa.string()
            if name not in files:
                files[name], kept[name] = each.file, each
            elif each.is_sample and name == target:
                kept[name] = each
                self._notes.append(f"{name!r} is taken from {each.file}, not from {files[name]}.")
            elif not (is_spare or (each.is_sample and target)):
                raise twins_error(files[name], each.file, name, self.options)
        return list(kept.values())

    def _polled_meters(self, columns: list[Readings]) -> list[Readings]:
        """The wanted meters that are read at a fixed rate. The recipe learns which are not."""
        meters = [c for c in columns if c.name in self._recipe.cumulative and not c.is_sample]
        found = [each.name for each in meters if joining.is_logged_on_change(each)]
        self._remember(on_change=tuple(dict.fromkeys([*self._recipe.on_change, *found])))
        spare = *self._recipe.on_change, *self._recipe.ignored
        return [each for each in meters if self._asked.wants(each.name) and each.name not in spare]

    def _require_prompt(self, meters: list[Readings], step: int) -> None:
        if slow := next((each for each in meters if each.skips_rows(step)), None):
            usual = duration_text(round_duration(slow.gap(0.5) / SECOND))
            raise ValueError(
                f"The meter {slow.name!r} is read less often than the rows come, so its use in a "
                f"row is unknown. Make a row every {usual} with {self.options.setting('every')}."
            )

    def _rows_of(self, base: Log) -> tuple[Stamps, Stamps, int]:
        """The rows, the clock that they are on, and their usual step."""
        ticks = base.stamps.ticks[base.stamps.ticks != NO_TIME]
        times = np.unique(ticks)
        if self.results and are_of_units(len(times), len(ticks)):
            raise ValueError(
                f"{base.name} has several rows for each time, so no result has a row of its own."
                + advice_on_units(self.options)
            )
        return base.stamps, base.stamps.clock_changes(), round(usual_step(np.diff(times)))

    def _grid(self, columns: list[Readings], meters: list[Readings]) -> tuple[Stamps, Stamps, int]:
        """As `_rows_of`, without a base."""
        asked, files, every = self._asked, self._files, self.options.setting("every")
        if not (columns := [each for each in columns if len(each.ticks) and not each.is_sample]):
            raise ValueError("The data has no readings.")
        target = next((each for each in columns if each.name == asked.target), None)
        usual = choose_step([each for each in columns if each is not target] or columns)
        advice = ""
        if not (step := round(self._recipe.step * SECOND)):
            step = min(usual, choose_step([target])) if target and len(target.gaps) else usual
            step = max([step, *(choose_step([each]) for each in meters if each.skips_rows(step))])
            advice = f" For another step, give {every}."
        self._remember(step=step / SECOND)
        may_be_sampled = asked.wants_all and asked.target not in self._recipe.cumulative
        if target and may_be_sampled and joining.is_sampled(target, step, usual):
            self._remember(sampled=(target.name,))
        # Other files, such as the weather's, may cover years more than the plant's own.
        own = [each for each in columns if each.is_tag or each.file == (target or columns[0]).file]
        own = [each for each in own if each.name not in self._recipe.sampled] or columns
        first, last = span_of(own)
        require_room(first, last, step, sum(asked.wants(c.name) for c in columns), self.options)
        clocks = [clock for file in files.long for clock in file.clocks] or [files.logs[0].stamps]
        clock = Stamps.end_to_end(clocks).clock_changes()
        if self.options.timezone:
            clock = replace(clock, is_zoned=True, zone=find_zone(self.options.timezone))
        rows, length = grid(first, last, step, clock), duration_text(step / SECOND)
        if not len(rows.ticks):
            raise ValueError(
                f"The readings span no whole step of {length}. Shorten it with {every}."
            )
        self._notes.append(
            f"Made a row every {length} from {rows.text(0)} to {rows.text(-1)}, with the latest "
            f"reading of each column by then.{advice}"
        )
        return rows, clock, step

    def _on_rows(
        self, columns: list[Readings], base: Log | None, rows: Stamps, clock: Stamps, step: int
    ) -> dict[str, pa.Array]:
        target, notes = self._asked.target, self._notes
        placed = *self.results, *self._recipe.sampled
        samples = [each for each in columns if each.name in placed]
        held = [each for each in columns if each.name not in placed]
        self.options = replace(self.options, recipe=joining.with_holds(self._recipe, held))
        self._remember(sampled=tuple(each.name for each in samples if each.name == target))
        silent = joining.silent_rows((c for c in held if c.is_tag), rows.ticks, self._recipe)
        held = [each for each in held if self._asked.wants(each.name)]
        notes += _describe_joined(base, held, step, clock)
        cells = joining.hold_on_rows(held, rows.ticks, silent, self.options, notes, target)
        _require_overlap(held, cells, rows, self._recipe)
        for each in samples:
            is_result = each.is_tag or pa.types.is_floating(each.values.type)
            said = notes if each.name == target or (is_result and not target) else []
            cells[each.name] = joining.place_on_rows(each, rows, step, clock, said)
        return cells


def _describe_joined(
    base: Log | None, columns: list[Readings], step: int, clock: Stamps
) -> list[str]:
    notes = []
    if base and (files := ", ".join(dict.fromkeys(each.file for each in columns))):
        notes.append(
            f"Each of the {len(base.stamps.ticks):,} rows of {base.name} has the latest readings "
            f"by its time from {files}."
        )
    notes += [
        f"{each.file} has no times of day, so its readings count from midnight. If they are "
        "whole days' means or totals, the rows see their future."
        for each in columns
        if not each.is_tag and joining.lacks_time_of_day(each, step, clock)
    ]
    if clashes := {each.name: count for each in columns if (count := each.clashes())}:
        notes.append(
            f"Where readings share a time but differ, the last is used: {sum(clashes.values()):,}, "
            f"most of them in {max(clashes, key=clashes.__getitem__)}."
        )
    return notes


def _require_overlap(
    columns: list[Readings], cells: dict[str, pa.Array], rows: Stamps, recipe: Recipe
) -> None:
    """A file that gives no row anything is of another time, or its dates were misread."""
    given = {each.file for each in columns if cells[each.name].null_count < len(rows.ticks)}
    known = rows.take(rows.ticks != NO_TIME)
    for each in columns:
        if each.file not in given and len(each.ticks) and len(known.ticks):
            theirs = known.clock_changes().at(each.ticks[[0, -1]])
            advice = " If it continues another file, give the two the same header."
            raise ValueError(
                f"{each.file} has no reading for any row. It runs from {theirs.text(0)} to "
                f"{theirs.text(1)}, and the rows from {known.text(0)} to {known.text(-1)}."
                + advice
                * (each.name in recipe.unnamed)
            )
