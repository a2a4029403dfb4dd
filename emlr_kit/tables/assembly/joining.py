"""Putting readings onto a table's rows, never from a later time, and saying what came of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.core.arrays import Flags, Ints
from emlr_kit.core.dates.durations import duration_text, round_duration
from emlr_kit.tables.assembly.readings import NEARER_TWO, Readings
from emlr_kit.tables.assembly.recipe import FOR_EVER, Recipe
from emlr_kit.tables.assembly.stamps import DAY, NO_TIME, SECOND, Stamps
from emlr_kit.tables.options import ReadOptions

# A reading holds for so many times its column's longest usual gap. At a fixed rate that bridges two
# lost readings. A tag that is logged on change may just be at rest, and so is given much longer.
_HOLD_AT_A_FIXED_RATE, _HOLD_ON_CHANGE = 3, 10
# A tag with fewer readings than this, and than this share of the busiest tag's, is a setting.
_FEW_READINGS, _FEW_SHARE = 20, 0.1
_SPARSE = 5  # times the inputs' step; a target that usually comes so seldom is a laboratory's
_NAMED = 5


def with_holds(recipe: Recipe, columns: Collection[Readings]) -> Recipe:
    """With how long each column's readings hold, where that is not known yet."""
    if recipe.hold:
        return recipe
    tags = [each for each in columns if each.is_tag]
    few = min(_FEW_READINGS, _FEW_SHARE * max((len(each.ticks) for each in tags), default=0))

    def longest(each: Readings) -> float:
        if not len(each.gaps) or (each.is_tag and len(each.ticks) < few):
            return FOR_EVER
        factor = _HOLD_ON_CHANGE if each.is_tag else _HOLD_AT_A_FIXED_RATE
        return min(round_duration(factor * each.longest_usual_gap() / SECOND), FOR_EVER)

    holds = {each.name: recipe.holds.get(each.name) or longest(each) for each in columns}
    of_tags = sorted(holds[each.name] for each in tags)
    silence = recipe.silence or (of_tags[len(of_tags) // 2] if tags else 0.0)
    return replace(recipe, holds={**recipe.holds, **holds}, silence=silence)


def longest_hold(recipe: Recipe, found: float) -> int:
    """In ticks. A reading always reaches the next row of a grid, however long the step."""
    return round(SECOND * (recipe.hold or max(found, recipe.step)))


def is_sampled(target: Readings, step: int, inputs_step: int) -> bool:
    """Whether a target's readings are too far apart to stand for the rows between them."""
    if not len(target.gaps) or target.gap(0.5) < step:
        return False
    return target.skips_rows(inputs_step) or target.gap(0.5) >= _SPARSE * inputs_step


def is_logged_on_change(meter: Readings) -> bool:
    """Whether a meter rests in its long gaps. If they were lost readings, it would rise more."""
    if not (meter.is_tag and len(meter.gaps) and pa.types.is_floating(meter.values.type)):
        return False
    rises = pd.Series(np.diff(meter.values))
    is_long = np.diff(meter.ticks) > NEARER_TWO * meter.gap(0.5)
    return bool(rises[is_long].dropna().median() < NEARER_TWO * rises[~is_long].dropna().median())


def silent_rows(tags: Iterable[Readings], rows: Ints, recipe: Recipe) -> Flags:
    """Where no tag at all has been logged for so long that the historian must have been down."""
    limit = longest_hold(recipe, recipe.silence)
    silent = np.arange(len(rows))
    for each in tags:
        at, age = each.latest(rows[silent])
        silent = silent[(at < 0) | (age > limit)]
    return np.bincount(silent, minlength=len(rows)) > 0


def hold_on_rows(
    columns: Sequence[Readings],
    rows: Ints,
    silent: Flags,
    options: ReadOptions,
    notes: list[str],
    target: str | None = None,
) -> dict[str, pa.Array]:
    """Each column's latest reading for each row, unless that is too old."""
    recipe = options.recipe
    cells = {}
    stale: dict[str, int] = defaultdict(int)  # rows, by tag or by file
    early: dict[str, int] = defaultdict(int)
    for each in columns:
        limit = longest_hold(recipe, recipe.holds.get(each.name, FOR_EVER))
        at, age = each.latest(rows)
        is_stale = (at >= 0) & ((age > limit) | (silent & each.is_tag))
        is_unused = is_stale.copy()
        if each.name in recipe.cumulative and each.name not in recipe.on_change:
            is_unused |= _is_out_of_step(rows, at, age)
        if each.name == target and not each.is_tag:  # a wide file's label serves only one row
            is_unused[1:] |= at[1:] == at[:-1]
        cells[each.name] = each.cells(np.where(is_unused, -1, at))
        if count := int(is_stale.sum()):
            after = limit if age[is_stale].min() > limit else longest_hold(recipe, recipe.silence)
            what = each.name if each.is_tag else each.file
            what += f" (after {duration_text(after / SECOND)})"
            stale[what] = max(stale[what], count)
        if not each.is_tag:
            early[each.file] = max(early[each.file], int(((at < 0) & (rows != NO_TIME)).sum()))
    notes += [f"Rows before the readings of {file} begin: {n:,}." for file, n in early.items() if n]
    if stale:
        worst = (f"{count:,} of {what}" for what, count in Counter(stale).most_common())
        notes.append(
            f"A reading does not hold through a long silence, so some rows lack one: "
            f"{_some(worst, len(stale))}. To set the limit, give {options.setting('hold')}."
        )
    return cells


def _is_out_of_step(rows: Ints, at: Ints, age: Ints) -> Flags:
    """Where a row's reading does not follow the last row's by about the time between the rows.

    A meter would seem to show no use there, or the use of two rows.
    """
    slips = 2 * np.abs(np.diff(age)) > np.abs(np.diff(rows))
    return np.append(False, slips & (at[:-1] >= 0))[: len(rows)]


def lacks_time_of_day(readings: Readings, step: int, clock: Stamps) -> bool:
    """Whether readings have only dates, though the rows come more often than daily."""
    if step >= DAY or not len(readings.gaps) or readings.gaps[0] < DAY / NEARER_TWO:
        return False
    stamps = clock.at(readings.ticks)
    return not ((stamps.ticks + stamps.offsets) % DAY).any()


def place_on_rows(
    samples: Readings, rows: Stamps, step: int, clock: Stamps, notes: list[str]
) -> pa.Array:
    """Each result on the row of its sample's time. Of several, a row takes the nearest."""
    samples = samples.without_faults()
    row_of = samples.rows_of_samples(rows.ticks, step)
    taken, first = np.unique(row_of, return_index=True)
    at = np.full(len(rows.ticks), -1)
    at[taken[taken >= 0]] = first[taken >= 0]
    note = f"Results for {samples.name!r} put on the rows of their times: {(at >= 0).sum():,}."
    stamps = clock.at(samples.ticks)
    is_spare = (row_of >= 0) & ~np.isin(np.arange(len(row_of)), first)
    for lost, why in (row_of < 0, "found no row"), (is_spare, "found theirs taken"):
        if lost.any():
            times = (stamps.text(int(at)) for at in np.flatnonzero(lost))
            note += f" {lost.sum():,} {why}: {_some(times, lost.sum())}."
    if lacks_time_of_day(samples, step, clock):
        note += " They have no time of day, and so are taken for midnight's."
    notes.append(note)
    return samples.cells(at)


def _some(texts: Iterable[str], count: int) -> str:
    return ", ".join(islice(texts, _NAMED)) + f" and {count - _NAMED:,} more" * int(count > _NAMED)
