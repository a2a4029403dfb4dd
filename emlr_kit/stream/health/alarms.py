"""Departures of the labels from the batch equations, which learning would otherwise hide.

The charts and their limits are those of `emlr_kit.departures`. A *spell* is one chart's run, from
the label at which it left zero to that of its peak.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.comparing import cusum
from emlr_kit.core.comparing.noise import MOST_GUESSED, leaf_scales
from emlr_kit.core.compiler import inline
from emlr_kit.core.dates.clock import Clock, as_dates
from emlr_kit.core.description.layout import count
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model, no_limits
from emlr_kit.core.quality.live import is_far_input
from emlr_kit.storage.state import Field

_KEPT = 32  # spells that have ended
_START, _ALARM, _END, _TOTAL, _LABELS, _SPELL_SIZE = range(6)
_TICK, _TIME = range(2)

SCHEMA = {
    **{name: Field(f"charts.{name}") for name in ("sum", "peak", "start", "end", "total", "rows")},
    "raised": Field("charts.alarm", "any"),
    "spells": Field("spells", "any"),
    "ended": Field("scalars.ended", "not negative"),
    "latest": Field("latest", "any"),
}


@dataclass(frozen=True)
class Departure:
    """Its times are by the plant's clock; or, if the rows have none, their numbers from zero."""

    start: Any
    end: Any  # None while it lasts
    alarm: Any  # the row whose label showed it
    labels: int
    mean: float  # of the label less the batch equations' prediction
    total: float

    def __str__(self) -> str:
        start, end, alarm = map(_moment_text, (self.start, self.end, self.alarm))
        when = f"since {start}" if self.end is None else f"from {start} to {end}"
        verb = "have been" if self.end is None else "were"
        size = f"{_size_text(self.mean)} {'above' if self.mean > 0 else 'below'}"
        return (
            f"Alarm at {alarm}: {when}, the labels {verb} {size} the batch equations on average, "
            f"or {_size_text(self.total)} in total over {count(self.labels, 'label', 'labels')}."
        )


class Alarms(NamedTuple):
    charts: Records  # none, if the fit recorded no held-out errors
    spells: Floats  # each chart's own, and then a ring of those that have ended
    scalars: Records  # (1,)
    latest: Floats  # the latest label's tick and time
    # The rest is fixed by the batch model.
    input_limits: Floats  # (2, features), infinite for a category
    output_limits: Floats  # (2, L)
    missing_error: Floats  # (features,)
    leaf_scales: Floats  # (L,)
    levels: Floats  # as in `ErrorPattern`
    scales: Floats
    spacing_rows: float  # between the history's labels
    spacing_seconds: float  # likewise; NaN if it was not dated


def start(model: Model) -> Alarms:
    pattern = None if model.held_out is None else model.held_out.pattern
    charts = cusum.start(pattern.limits) if pattern else np.zeros(0, cusum.CHART)
    rows, seconds = pattern.spacing if pattern else 1.0, np.nan
    if pattern and pattern.period and model.columns.clock:
        rows, seconds = pattern.spacing / model.columns.clock.step, pattern.spacing
    return Alarms(
        charts=charts,
        spells=np.zeros((len(charts) + _KEPT, _SPELL_SIZE)),
        scalars=np.zeros(1, [("ended", "i8")]),
        latest=np.array([-np.inf, np.nan]),
        input_limits=np.hstack(
            [model.enforced_limits[0], no_limits(len(model.columns.categories))]
        ),
        output_limits=np.array(model.equations.output_limits),
        missing_error=np.array(model.missing_error),
        leaf_scales=leaf_scales(model),
        levels=np.array(pattern.levels if pattern else (), float),
        scales=np.array(pattern.scales if pattern else (), float),
        spacing_rows=float(rows),
        spacing_seconds=float(seconds),
    )


def departures(alarms: Alarms, clock: Clock | None) -> list[Departure]:
    """The latest, in time order. Where spells overlap, the one most like a step speaks for all."""
    charts = alarms.charts
    lasting = alarms.spells[: len(charts)][(charts["peak"] > charts["limit"]) & (charts["sum"] > 0)]
    lasting[:, _END] = np.inf
    ended = alarms.spells[len(charts) :][: alarms.scalars[0]["ended"]]
    groups: list[Floats] = []
    spells = np.concatenate([ended, lasting])
    for side in spells[spells[:, _TOTAL] > 0], spells[spells[:, _TOTAL] < 0]:
        side = side[np.argsort(side[:, _START], kind="stable")]
        is_apart = side[1:, _START] > np.maximum.accumulate(side[:, _END])[:-1]
        groups += np.split(side, np.flatnonzero(is_apart) + 1) if len(side) else []
    clock = None if np.isnan(alarms.latest[_TIME]) else clock
    groups.sort(key=lambda group: group[0, _START])
    return [_departure(group, clock) for group in groups]


def _departure(spells: Floats, clock: Clock | None) -> Departure:
    def moment(when: float) -> Any:
        return int(when) if clock is None else as_dates(clock.wall(np.array([when])))[0]

    is_lasting = np.isinf(spells[:, _END])
    spells, alarm = spells[is_lasting] if is_lasting.any() else spells, spells[:, _ALARM].min()
    # Under a growing drift, a larger shift's spell starts late, and would describe only the end.
    if (began_by_alarm := spells[:, _START] <= alarm).any():
        spells = spells[began_by_alarm]
    best = spells[np.argmax(spells[:, _TOTAL] ** 2 / spells[:, _LABELS])]
    return Departure(
        start=moment(best[_START]),
        end=None if is_lasting.any() else moment(best[_END]),
        alarm=moment(alarm),
        labels=int(best[_LABELS]),
        mean=float(best[_TOTAL] / best[_LABELS]),
        total=float(best[_TOTAL]),
    )


def _moment_text(moment: Any) -> str:
    if not isinstance(moment, pd.Timestamp):
        return f"row {moment}"
    return f"{moment.round('s'):%Y-%m-%d %H:%M:%S}".removesuffix(":00")


def _size_text(number: float) -> str:
    return f"{abs(number):,.0f}" if abs(number) >= 1000 else f"{abs(number):.4g}"


@inline
def observe(
    alarms: Alarms, row: Floats, leaf: int, y: float, batch: float, tick: int, time: float
) -> None:
    """Take a label, and what its leaf's batch equation gives. `time` is NaN if the row has none."""
    guessed = 0.0
    for j in range(len(row)):
        low, high = alarms.input_limits[0, j], alarms.input_limits[1, j]
        if row[j] != row[j] or is_far_input(row[j], low, high):
            guessed += alarms.missing_error[j] ** 2
    if not len(alarms.charts) or guessed > (MOST_GUESSED * alarms.leaf_scales[leaf]) ** 2:
        return
    predicted = clamp(batch, alarms.output_limits[0, leaf], alarms.output_limits[1, leaf])
    scale = alarms.leaf_scales[leaf] * _scale_at(alarms, predicted)
    gap = (time - alarms.latest[_TIME]) / alarms.spacing_seconds
    gap = gap if gap == gap else (tick - alarms.latest[_TICK]) / alarms.spacing_rows
    alarms.latest[_TICK] = tick
    alarms.latest[_TIME] = time
    when = time if time == time else float(tick)
    for at in range(len(alarms.charts)):
        has_ended = cusum.follow(
            alarms.charts, at, y - predicted, scale, gap if gap > 0 else 1.0, when
        )
        chart = alarms.charts[at]
        spell = alarms.spells[at]
        if has_ended:
            own = alarms.scalars[0]
            for k in range(_SPELL_SIZE):
                alarms.spells[len(alarms.charts) + own.ended % _KEPT, k] = spell[k]
            own.ended += 1
        elif chart.limit < chart.peak == chart.sum:
            spell[_START] = chart.start
            spell[_ALARM] = chart.alarm
            spell[_END] = chart.end
            spell[_TOTAL] = chart.total
            spell[_LABELS] = chart.rows


@inline
def _scale_at(alarms: Alarms, predicted: float) -> float:
    """As `np.interp`, which would allocate."""
    levels, scales = alarms.levels, alarms.scales
    above = 0
    while above < len(levels) and levels[above] <= predicted:
        above += 1
    if above == 0 or above == len(levels):
        return scales[max(above - 1, 0)]  # type: ignore[no-any-return]
    share = (predicted - levels[above - 1]) / (levels[above] - levels[above - 1])
    return scales[above - 1] + share * (scales[above] - scales[above - 1])  # type: ignore[no-any-return]
