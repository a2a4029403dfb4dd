"""A saved model, and a data file read as that model needs it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from emlr_kit import storage
from emlr_kit.cli.console import say
from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns, suggestion
from emlr_kit.core.dates.clock import TIME_SPELLING
from emlr_kit.core.dates.zones import find_zone
from emlr_kit.core.model import Model
from emlr_kit.core.tables import TABLE_RECIPE
from emlr_kit.tables.assembly.excluding import ExcludingReader
from emlr_kit.tables.assembly.exclusion import Exclusion
from emlr_kit.tables.assembly.opening import open_table
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, WantedTime
from emlr_kit.tables.sources import Live, is_pipe
from emlr_kit.tables.whole import describe_words, read_dated, require_columns

EXACT_CATEGORIES = "exact categories"  # in a model's notes: the columns named with --category


class Needs(NamedTuple):
    """What a model asks of a data file."""

    columns: Columns
    target: str
    exact: Collection[str] = ()
    spelling: Any = None  # as under TIME_SPELLING
    recipe: Any = None  # as under TABLE_RECIPE
    is_watchful: bool = False  # whether it looks for frozen inputs among rows that have times

    @classmethod
    def of(cls, model: Model, notes: dict[str, Any]) -> "Needs":
        exact = notes.get(EXACT_CATEGORIES)
        exact = exact if isinstance(exact, list) else ()
        remembered = notes.get(TIME_SPELLING), notes.get(TABLE_RECIPE)
        return cls(model.columns, model.target, exact, *remembered, len(model.checks.habits) > 0)

    def labelled_by(self, target: str) -> "Needs":
        """The same with the labels in another column, which takes on the target's codes."""
        codes = self.columns.na_values_by_column
        codes = {target: codes.get(self.target, ())} | codes
        columns = replace(self.columns, na_values_by_column=codes)
        return self._replace(columns=columns, target=target)

    def with_recipe(self, reading: ReadOptions) -> ReadOptions:
        """The options, and where they are silent, the way that the fit made its table."""
        recipe = Recipe.read(self.recipe)
        if recipe.timezone:
            reading = replace(reading, timezone=_known_zone(recipe.timezone))
        if recipe.date_format and reading.date_format is None:
            reading = replace(reading, date_format=recipe.date_format, must_fit_format=False)
        orders = {**reading.date_orders, **recipe.date_orders}
        return replace(reading, recipe=recipe.overridden_by(reading.recipe), date_orders=orders)

    def with_time(self, reading: ReadOptions) -> ReadOptions:
        """The options, and where they are silent, the way that the fit read the time."""
        if (clock := self.columns.clock) is None:
            return reading
        spelling = self.spelling if isinstance(self.spelling, dict) else {}
        names = spelling.get("columns")
        if not (isinstance(names, list) and names):
            # An index has a made-up name, which in a file may be that of the time of day.
            names = [] if clock.in_index and clock.name.strip("()") == "time" else [clock.name]
        names = list(map(str, names))
        orders = {names[0]: str(spelling.get("order"))} if names else {}
        reading = replace(reading, time=reading.time or tuple(names), date_orders=orders)
        if reading.date_format is None and isinstance(form := spelling.get("format"), str):
            reading = replace(reading, date_format=form, must_fit_format=False)
        return replace(reading, timezone=_known_zone(clock.zone.name) if clock.zone else None)


def _known_zone(name: str) -> str:
    """The model has its own clock changes, so any zone gives it the right instants."""
    try:
        find_zone(name)
    except ValueError:
        return "UTC"
    return name


def open_model(path: Path, next_row: bool = False) -> tuple[Model, Needs]:
    """A batch model, or a stream's lasting equations, without importing what fits or learns."""
    with storage.read_archive(path) as saved:
        if not (next_row and saved.get("kind", str) == "stream"):
            model = storage.read_model(saved.section("model"))
            return model, Needs.of(model, saved.get("notes", dict))
    from emlr_kit.loading import load

    snapshot = load(path).snapshot(long_term=False)
    return snapshot.model_, Needs.of(snapshot.model_, snapshot.notes_)


def open_reader(
    data: str,
    needs: Needs,
    reading: ReadOptions,
    named: Mapping[str, Collection[str]],
    labelled: bool,
    live: Live | None = None,
) -> Reader:
    """`named` has the further columns that options ask for. If `labelled`, the target is read."""
    columns = needs.columns
    target = needs.target
    named = {**named, "--time": reading.time}
    reading = replace(reading, recipe=replace(reading.recipe, time=reading.time))
    reading = (
        needs.with_recipe(needs.with_time(reading))
        .with_codes(columns.na_values)
        .with_codes(columns.na_values_by_column)
    )
    unused = tuple(name for name, kind in columns.unused.items() if kind == "categories")
    reading = replace(reading, unused_categories=unused)
    exclusion = Exclusion(reading.recipe.exclude if labelled else (), is_strict=not live)
    further = [name for names in (*named.values(), exclusion.columns) for name in names]
    numeric = [*columns.inputs, *[target] * labelled]
    asked = Asked(target, numeric, list(columns.categories), (), further, wants_all=False)
    step = columns.clock.step if columns.clock and not Recipe.read(needs.recipe).tags else 0.0
    source, reading, *_ = open_table(data, asked, reading, live, step)
    if source.is_made:
        del named["--time"]
    if not (source.keyed and live):  # whose later lines may bring more
        columns.require(source.names)
        if target in source.names:
            role = f'--exclude {exclusion.text!r}, which --exclude "" turns off'
            require_columns(exclusion.columns, [*source.names, *reading.unit], role)
        for option, names in named.items():
            require_columns(names, source.names, option)
        is_absent = reading.time and reading.time[0] not in source.names
        is_index = columns.clock is not None and columns.clock.in_index
        if is_absent and (is_index or reading.recipe.is_joined):
            reading = replace(reading, time=())  # an index, or another file's time, has any name
        elif is_absent and columns.needs_time:
            raise ValueError(
                "The model follows the calendar, but the data has no column "
                f"{reading.time[0]!r}{suggestion(reading.time[0], source.names)}. "
                "Name the column of times with --time."
            )
    time = None
    if columns.clock is not None and (columns.uses_time or live):  # a stream goes by the time
        time = WantedTime(columns.clock.name, columns.needs_time)
    elif columns.clock is not None and needs.is_watchful:
        time = WantedTime(columns.clock.name, is_needed=False, is_spare=True)
    arguments = source, reading, numeric, columns.categories, needs.exact, live and target, time
    if exclusion and (target in source.names or source.keyed):
        return ExcludingReader(exclusion, target, *arguments)
    return Reader(*arguments)


def rows_before(data: str, needs: Needs, reading: ReadOptions) -> pd.DataFrame | None:
    """A file's rows from before --since, for terms to remember."""
    if not reading.since or is_pipe(data):
        return None
    earlier = replace(reading, since=None, before=reading.since)
    values = read_dated(open_reader(data, needs, earlier, {}, labelled=False))[0].values
    return values if len(values) else None


def memory_before(model: Model, data: str, needs: Needs, reading: ReadOptions) -> Floats:
    """What the terms and the checks remember at the first row that is wanted."""
    memory = model.empty_memory()
    if len(memory) and (earlier := rows_before(data, needs, reading)) is not None:
        model.examine(earlier, memory)
    return memory


def with_time_kept(keep: tuple[str, ...], reader: Reader) -> tuple[str, ...]:
    """The rows of a table that was made are no file's lines, so only their time identifies them."""
    time = reader.options.time if reader.source.is_made else ()
    return tuple(dict.fromkeys((*time, *keep))) if time else keep


def require_period(reader: Reader) -> None:
    if (lines := reader.source.period) is not None and not len(lines):
        raise ValueError("The data has no rows in the period of --since and --before.")


def no_labels(target: str, names: Collection[str]) -> str:
    """The start of a sentence on why a file gives no labels."""
    if target in names:
        return f"The column {target!r} has no numbers"
    return f"There is no column {target!r}{suggestion(target, names)}"


def say_notes(reader: Reader, words: bool = True) -> None:
    """Pass on what the reader has had to say since the last call."""
    notes = reader.source.notes
    if words and isinstance(reader, ExcludingReader):
        notes.append(reader.exclusion.describe(reader.excluded))
    for note in dict.fromkeys(notes + describe_words(reader.words) if words else notes):
        say(note)
    notes.clear()
