"""Which targets cannot be readings: totals, a fault code, a dead meter and isolated wild values.

Everything else is the plant. So are rows of the last three kinds, if their inputs mark them as a
state of its own, as a `running` flag marks a stop.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.quality.gaps import groups_beyond_gaps, values_that_stand_alone
from emlr_kit.core.quality.marks import Inputs, has_unusual_input, marked

_FEWEST_ROWS = 3  # that a total sums, or that repeat a code
_TOTAL_ROUNDING = 1e-3  # as a report prints a total
_FEW_SHARE = 0.03  # of the rows are a few, up to the square root of their number
_LONGEST_BURST = 10  # consecutive rows; a longer run is not isolated, but a stretch
_NEAR_ZERO, _FLAT = 0.05, 0.005  # of the running level: a dead meter's offset, and its jitter
_SUDDEN = 4.0  # usual steps from row to row: a meter dies at once, and a plant runs down
_FOLLOWS = 0.5  # a correlation with an input that a dead meter would not have
_MOST_DEAD_STRETCHES, _MOST_DEAD_SHARE = 3, 0.25  # more are weekends, or a seasonal shutdown
# The share of its rows that the inputs must mark. A run of one value needs more than rows that
# vary, since slow inputs are alike for a while in any case.
_MARKS_A_REGIME, _MARKS_A_STATE = 0.5, 0.85
_UNSEEN_REACH = 3.0  # ranges of the sound targets: a target further out in other rows is wild


@dataclass(frozen=True, eq=False)
class Faults:
    """What was found in some rows of a table, in a form that can judge all of its rows."""

    low: float = -math.inf
    high: float = math.inf
    values: Floats = field(default_factory=lambda: np.zeros(0))  # faults between those limits
    dead_stretches: tuple[tuple[int, int], ...] = ()  # the first and last position of each
    near_zero: float = 0.0
    step: int = 1  # the most between two rows that were seen, and so beside a stretch

    def flag(self, y: Floats, positions: Ints) -> Flags:
        """Whether each of the targets, at these positions in the table, is no reading."""
        flags = (y < self.low) | (y > self.high) | np.isin(y, self.values)
        for first, last in self.dead_stretches:
            within = (first - self.step < positions) & (positions < last + self.step)
            flags |= within & (np.abs(y) <= self.near_zero)
        return flags


def find_faults(inputs: Inputs, y: Floats, positions: Ints, in_order: bool) -> Faults:
    """Judge some rows' targets. If `in_order`, neighbours may be neighbours in time."""
    apart = groups_beyond_gaps(y, wild=False)
    wild = _totals(y, apart) | _codes(inputs, y, apart, in_order)
    level = _running_level(y[~wild])
    dead = _dead_stretches(inputs, y, ~wild, level) if in_order else []
    sound = ~wild
    for first, last in dead:
        sound[first : last + 1] = False
    if apart:
        wild[sound] = _isolated_values(inputs.at(sound), y[sound], in_order)

    readings, faults = y[sound & ~wild], np.unique(y[wild])
    low, high = float(readings.min()), float(readings.max())
    reach = _UNSEEN_REACH * (high - low) or math.inf
    return Faults(
        low=float(np.max((faults[faults < low] + low) / 2, initial=low - reach)),
        high=float(np.min((faults[faults > high] + high) / 2, initial=high + reach)),
        values=faults[(low < faults) & (faults < high)],
        dead_stretches=tuple((int(positions[first]), int(positions[last])) for first, last in dead),
        step=int(np.diff(positions).max(initial=1)),
        near_zero=_NEAR_ZERO * level,
    )


def _totals(y: Floats, apart: list[Flags]) -> Flags:
    """Groups whose targets are the sum of all the ordinary rows, or of those since the last."""
    totals = np.zeros(len(y), dtype=bool)
    if not apart:
        return totals
    ordinary = ~np.any(apart, axis=0)
    running_sum, running_count = np.cumsum(y * ordinary), np.cumsum(ordinary)
    for group in apart:
        tolerance = _TOTAL_ROUNDING * np.abs(y[group])
        is_subtotal = np.abs(y[group] - np.diff(running_sum[group], prepend=0)) < tolerance
        is_subtotal &= np.diff(running_count[group], prepend=0) >= _FEWEST_ROWS
        is_total = np.abs(y[group] - running_sum[-1]) < tolerance
        if (is_total | is_subtotal).mean() > 0.5:
            totals |= group
    return totals


def _codes(inputs: Inputs, y: Floats, apart: list[Flags], in_order: bool) -> Flags:
    """Values that repeat exactly, far from any other. A measurement does not do both."""
    codes = np.zeros(len(y), dtype=bool)
    if not apart:
        return codes
    ordinary = ~np.any(apart, axis=0)
    near_zero = _NEAR_ZERO * _running_level(y[ordinary])
    for value in values_that_stand_alone(y, ordinary):
        coded = y == value
        # A meter may well rest near zero, though not at a whole number below it.
        may_rest = abs(value) <= near_zero and not (value < 0 and value.is_integer())
        if coded.sum() < _FEWEST_ROWS or (may_rest and not _is_isolated(coded, in_order)):
            continue
        # A code that the inputs have too marks nothing, unless it is only a flag's value.
        in_inputs = (inputs.numbers[coded] == value).any(axis=1)
        in_inputs_too = value not in (0, 1) and in_inputs.mean() > 0.5
        # A weekly stop is the plant, but an analyser's weekly calibration is still a code.
        evidence = inputs.with_timetable() if may_rest else inputs
        if in_inputs_too or marked(evidence, coded, _MARKS_A_STATE).mean() < _MARKS_A_STATE:
            codes |= coded
    return codes


def _dead_stretches(inputs: Inputs, y: Floats, sound: Flags, level: float) -> list[tuple[int, int]]:
    """The first and last row of each flat run near zero that the inputs know nothing of."""
    near_zero = sound & (np.abs(y) <= _NEAR_ZERO * level)
    runs = [slice(start, stop) for start, stop in _runs(near_zero) if stop - start > _LONGEST_BURST]
    if not runs or level == 0:
        return []
    usual_step = np.median(np.abs(np.diff(y[sound & ~near_zero])))
    sudden = min(_SUDDEN * float(usual_step), level / 2)
    if not (runs := [run for run in runs if _least_jump(y, run) > sudden]):
        return []
    unexplained = near_zero.copy()
    unexplained[near_zero] = ~marked(inputs.with_timetable(), near_zero, _MARKS_A_STATE)
    runs = [run for run in runs if 1 - unexplained[run].mean() < _MARKS_A_STATE]
    dead = [run for run in runs if _is_flat(inputs.numbers[run], y[run], level)]
    # A plant that is often near zero for no reason in the inputs is simply run that way.
    elsewhere = unexplained.sum() - sum(unexplained[run].sum() for run in dead)
    is_rare = len(dead) <= _MOST_DEAD_STRETCHES and elsewhere <= _few(len(y))
    if not is_rare or sum(run.stop - run.start for run in dead) > _MOST_DEAD_SHARE * len(y):
        return []
    return [(run.start, run.stop - 1) for run in dead]


def _isolated_values(inputs: Inputs, y: Floats, in_order: bool) -> Flags:
    """A few values far beyond all the others, in rows whose inputs are as usual."""
    wild = np.zeros(len(y), dtype=bool)
    groups = groups_beyond_gaps(y, wild=True)
    ordinary = ~np.any([wild, *groups], axis=0)
    for group in groups:
        if not _is_isolated(group, in_order):
            continue
        explained = has_unusual_input(inputs, group, ordinary)
        explained |= marked(inputs.with_timetable(), group, _MARKS_A_REGIME)
        if explained.mean() < _MARKS_A_REGIME:
            wild |= group
    return wild


def _is_isolated(group: Flags, in_order: bool) -> bool:
    longest = max(stop - start for start, stop in _runs(group))
    return bool(group.sum() <= _few(len(group)) and (longest <= _LONGEST_BURST or not in_order))


def _few(n_rows: int) -> float:
    return max(min(math.sqrt(n_rows), _FEW_SHARE * n_rows), _FEWEST_ROWS - 1)


def _running_level(y: Floats) -> float:
    return float(np.median(np.abs(y)))


def _least_jump(y: Floats, run: slice) -> float:
    """Into a run, or out of it."""
    edges = [at for at in (run.start, run.stop) if 0 < at < len(y)]
    return min((abs(float(y[at] - y[at - 1])) for at in edges), default=0.0)


def _is_flat(numbers: Floats, y: Floats, level: float) -> bool:
    """A small unit beside large ones hardly moves either, but what it does follows its inputs."""
    if np.abs(y - np.median(y)).mean() > _FLAT * level:
        return False
    with np.errstate(all="ignore"):  # what never varies has no correlation
        correlations = [np.corrcoef(values, y)[0, 1] for values in numbers.T]
    return not (np.abs(correlations) > _FOLLOWS).any()


def _runs(flags: Flags) -> list[list[int]]:
    """The start and stop of each run of flagged rows."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges.reshape(-1, 2).tolist()
