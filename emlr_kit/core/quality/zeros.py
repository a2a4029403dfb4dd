"""Telling a transmitter that has dropped to zero from a plant that has stopped.

A *gauge* is an input whose history never came near zero. Gauges that move together are in one
group. A gauge that reads exactly zero is dead if all the other gauges go on, or if one in its own
group does. Otherwise the plant has stopped, and the zero is a reading. But a gauge that often
dropped out in the history is dead whenever it reads zero, as it was in the fit.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints, Records, spread_out, standardised
from emlr_kit.core.compiler import inline, lean_kernel

_SAMPLE_ROWS = 2_000  # enough for a quantile of 1%
_FEWEST_VALUES = 20  # distinct ones; with fewer, an input is a setting, and zero may be another
_USUAL = 0.01, 0.9  # the quantiles that bound a gauge's usual readings
# Near zero is within this share of the highest of those, or so many steps of a rounded reading.
_NEAR_ZERO, _NEAR_INCREMENTS = 0.1, 5.0
_FALLEN = 0.5  # of its lowest usual reading: below this a gauge no longer goes on
_TOGETHER = 0.5  # the correlation, of either sign, that joins two gauges in a group
_MOST_DEAD = 0.5  # of the history; an input that is zero for longer runs only now and then
_CLEARLY_DEAD = 0.9  # the share of a gauge's zeros in the history that must look dead
_CLEARLY_NEARER = 1.5  # times
_RARE = 0.01  # of the history
_RIDGE = 0.01  # for the line that tests them, whose inputs may say much the same

_PACKED = np.dtype([("floor", "f8"), ("group", "i8"), ("drops_out", "?")], align=True)


class Gauge(NamedTuple):
    name: str
    floor: float  # it goes on while it is at least this far from zero
    group: int
    drops_out: bool = False


def pack_gauges(gauges: Sequence[Gauge], inputs: Sequence[str]) -> Records:
    """A record for each input, with a floor of zero if it is no gauge."""
    packed = np.zeros(len(inputs), _PACKED)
    for name, floor, group, drops_out in gauges:
        if name in inputs and (drops_out or len(inputs) > 1):  # nothing goes on beside a lone input
            packed[inputs.index(name)] = floor, group, drops_out
    return packed


@inline
def drop_dead_zeros(gauges: Records, row: Floats) -> bool:
    """Make a row's dead zeros missing. Returns whether it had any."""
    found = False
    for j in range(len(gauges)):
        if row[j] == 0 and gauges[j].floor > 0:
            all_go_on = True
            neighbour_goes_on = False
            for k in range(len(gauges)):
                if k != j and gauges[k].floor > 0:
                    goes_on = abs(row[k]) >= gauges[k].floor
                    all_go_on &= goes_on
                    neighbour_goes_on |= goes_on and gauges[k].group == gauges[j].group
            if all_go_on or neighbour_goes_on or gauges[j].drops_out:
                row[j] = np.nan
                found = True
    return found


def without_dead_zeros(gauges: Records, rows: Floats) -> Floats:
    """Rows that begin with the inputs. They are copied if any has a gauge at zero."""
    is_zero = rows[:, : len(gauges)] == 0
    if not (is_zero.any() and is_zero[:, gauges["floor"] > 0].any()):
        return rows
    rows = np.array(rows, np.float64, order="C")
    _drop_from_rows(gauges, rows)
    return rows


@lean_kernel
def _drop_from_rows(gauges: Records, rows: Floats) -> None:
    for i in range(len(rows)):
        drop_dead_zeros(gauges, rows[i])


def find_gauges(
    inputs: Sequence[str], readings: Floats, y: Floats, labelled: Flags, exempt: Collection[str]
) -> tuple[Gauge, ...]:
    """The gauges of a history. They may have zeros in it, if its labels show those to be dead."""
    sample = readings[spread_out(np.arange(len(readings)), _SAMPLE_ROWS)]
    floors = [0.0 if name in exempt else _floor(sample[:, j]) for j, name in enumerate(inputs)]
    chosen = np.flatnonzero(floors).tolist()
    if not chosen or len(inputs) < 2:
        return ()
    groups = _groups(np.where(sample == 0, np.nan, sample)[:, chosen])
    gauges = [
        Gauge(inputs[j], floors[j], int(group)) for j, group in zip(chosen, groups, strict=True)
    ]
    is_real = _has_real_zeros(pack_gauges(gauges, inputs), readings, y, labelled)
    is_often = (sample == 0).mean(axis=0) > _RARE
    return tuple(
        gauge._replace(drops_out=bool(is_often[j]))
        for j, gauge in zip(chosen, gauges, strict=True)
        if not is_real[j]
    )


def _floor(values: Floats) -> float:
    """Zero for an input that is no gauge."""
    known = values[~np.isnan(values)]
    running = np.sort(known[known != 0])
    if len(running) <= _MOST_DEAD * len(known):
        return 0.0
    sizes = running if running[len(running) // 2] > 0 else -running[::-1]
    lowest, highest = (sizes[int(share * len(sizes))] for share in _USUAL)
    increments = np.diff(sizes)
    increments = increments[increments > 0]
    if len(increments) < _FEWEST_VALUES:
        return 0.0
    near_zero = max(_NEAR_ZERO * highest, _NEAR_INCREMENTS * np.median(increments))
    return float(f"{_FALLEN * lowest:.3g}") if lowest > near_zero else 0.0


def _groups(values: Floats) -> Ints:
    """For each column, the first of those that correlations join it to."""
    scores = standardised(values)
    products = scores.T @ scores
    sizes = np.sqrt(np.diag(products))
    joined = np.abs(products) >= _TOGETHER * np.outer(sizes, sizes)
    groups = np.arange(len(joined))
    while ((lowest := np.where(joined, groups, len(groups)).min(axis=1)) < groups).any():
        groups = lowest
    return groups


def _has_real_zeros(gauges: Records, readings: Floats, y: Floats, labelled: Flags) -> Flags:
    """For each input, whether zero is a state of the plant in this history."""
    is_zero = (readings == 0) & (gauges["floor"] > 0)
    is_real = np.zeros(len(gauges), dtype=bool)
    if not is_zero.any():
        return is_real
    clean = spread_out(np.flatnonzero(labelled & ~is_zero.any(axis=1)), _SAMPLE_ROWS)
    for j in np.flatnonzero(is_zero.any(axis=0)):
        zeros = np.flatnonzero(is_zero[:, j])
        looks_dead = np.isnan(without_dead_zeros(gauges, readings[zeros])[:, j])
        tested = spread_out(zeros[labelled[zeros]], _SAMPLE_ROWS)
        if looks_dead.mean() < _CLEARLY_DEAD or len(clean) < _FEWEST_VALUES:
            is_real[j] = True
        elif len(tested):
            is_real[j] = _labels_follow(readings, y, is_zero, clean, tested)
        else:  # nobody takes a sample while the plant is down
            is_real[j] = len(zeros) > _RARE * len(readings)
    return is_real


def _labels_follow(readings: Floats, y: Floats, is_zero: Flags, clean: Ints, tested: Ints) -> bool:
    """Whether the labels beside zeros are unlike what a line through the clean rows expects.

    They are as expected if clearly nearer the line with the zeros missing than with them read.
    """
    known = np.ma.masked_invalid(readings[clean])
    mean, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)

    def scores(rows: Ints) -> Floats:
        offsets: Floats = readings[rows] - mean
        return np.nan_to_num(offsets / np.where(spread > 0, spread, np.inf))

    design, level = scores(clean), y[clean].mean()
    ridge = _RIDGE * len(clean) * np.eye(len(mean))
    slopes = np.linalg.solve(design.T @ design + ridge, design.T @ (y[clean] - level))
    as_read = scores(tested)
    as_missing = np.where(is_zero[tested], 0.0, as_read)
    read, missing = (
        np.median(np.abs(y[tested] - level - x @ slopes)) for x in (as_read, as_missing)
    )
    return bool(missing >= min(read / _CLEARLY_NEARER, 2 * y[clean].std()))
