"""Setting aside the rows whose target is no reading. `core.quality.targets` says which they are."""

from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.order import is_sorted
from emlr_kit.batch.settings import Settings
from emlr_kit.core.arrays import Ints
from emlr_kit.core.dates.calendar import HOLIDAY, Calendar
from emlr_kit.core.dates.zones import WEEK
from emlr_kit.core.quality.marks import Inputs
from emlr_kit.core.quality.targets import Faults, find_faults

_FEWEST_WEEKS = 4  # in which something can be seen to come every week


def set_aside_faults(data: TrainingSet, settings: Settings) -> tuple[TrainingSet, Faults]:
    if not settings.robust:
        return data, Faults()
    used = data.used
    y, timetable = data.y[used], _timetable(data, settings)
    inputs = Inputs(
        data.rows[used], len(data.columns.numeric), None if timetable is None else timetable[used]
    )
    is_shuffled = isinstance(settings.cv, str) and settings.cv == "shuffled"
    faults = find_faults(inputs, y, data.positions[used], not (is_shuffled or is_sorted(y)))
    flagged = faults.flag(data.y, data.positions) & (data.weight > 0)
    if not flagged.any():
        return data, faults
    dead = [np.searchsorted(data.positions, stretch) for stretch in faults.dead_stretches]
    findings = [
        f"The meter of {data.target} was dead from {data.moment(first)} to {data.moment(last)}: it "
        "stayed at zero while the inputs went on as usual. Those rows are among the ones set aside."
        for first, last in dead
    ]
    return replace(
        data,
        y=np.where(flagged, 0.0, data.y),
        weight=np.where(flagged, 0.0, data.weight),
        outliers=np.union1d(data.outliers, np.flatnonzero(flagged)),
        findings=(*data.findings, *findings),
    ), faults


def _timetable(data: TrainingSet, settings: Settings) -> Ints | None:
    """A number for each hour of each kind of day. A short history tells only holidays apart."""
    clock, seconds = data.columns.clock, data.seconds
    if clock is None or seconds is None:
        return None
    calendar = Calendar.of(clock, seconds, settings.holidays)
    day = np.nan_to_num(calendar.kind_of_day(seconds)).astype(np.int64)
    if np.nanmax(seconds) - np.nanmin(seconds) < _FEWEST_WEEKS * WEEK:
        return np.asarray(day == HOLIDAY, dtype=np.int64)
    return 24 * day + np.nan_to_num(calendar.hour(seconds)).astype(np.int64)
