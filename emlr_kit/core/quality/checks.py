"""Inputs that are in range and still cannot be believed, and the variance that each doubt adds.

`follow` goes from row to row, and notices an input that is frozen, a lagged one whose last value
is being held, and rows too far apart for the lags. `combine` judges one row alone, by its
Mahalanobis distance. Neither changes a prediction. docs/method.md has the formulas, and
`export.doubts` has them as expressions.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from emlr_kit.core.arrays import LARGEST, Flags, Floats, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import Cells, cell, clamp, flatten

# What the history showed of an input. Times are in usual steps, and effects in the target's units.
HABITS = np.dtype(
    [
        ("position", "i8"),  # among the inputs
        ("mean", "f8"),
        ("spread", "f8"),
        ("low", "f8"),  # its range in the history
        ("high", "f8"),
        ("good_low", "f8"),  # beyond these, its lags hold the last good value
        ("good_high", "f8"),
        ("rest_low", "f8"),  # at these two it may rest, as a valve does at the end of travel
        ("rest_high", "f8"),
        ("longest_rest", "f8"),  # it is frozen if it keeps any other value for longer
        ("usual_gap", "f8"),  # the intervals already allow for being missing so long
        ("wander_rate", "f8"),  # its autocorrelation falls as exp(-rate * steps)
        ("lag_rate", "f8"),  # likewise what its lags remember of an error
        ("effect", "f8"),  # of an error of one spread, at once
        ("lagged_effect", "f8"),  # and in the end, through its lags
    ]
)

# The usual steps between rows at which `Checks.coarse_errors` is tabulated, and the breaks between.
STRIDES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256], dtype=np.float64)
STRIDE_BREAKS = np.sqrt(STRIDES[:-1] * STRIDES[1:])
FULL_SCALE = 100.0  # per cent: a valve may rest fully open, even if it never did in the history
FADED = 0.01  # an error that has fallen to this share of its full size counts as none
MOST_SPREADS = 4.0  # by which an input is taken to be wrong, however odd the combination
_LONG_GAP = 10.0  # usual steps; an input that is missing for fewer is not yet named as a suspect

# The memory has two numbers, and then four for each input. All are NaN before the first row.
STAMP, COARSE_ERROR, FIRST_INPUT = range(3)
READING, REST, GAP, LAG_ERROR, INPUT_SIZE = range(5)


class Checks(NamedTuple):
    """For m inputs, of which the first k are checked in combination."""

    habits: Records  # (m,)
    precision: Floats  # (k, k): the inverse of their correlations
    limit: float  # a row with a larger squared distance is unusual
    coarse_errors: Floats  # (STRIDES,): the standard deviation that rows so far apart add
    step: float  # the usual seconds between rows; NaN if the history was undated

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, HABITS), np.zeros((0, 0)), 1.0, np.zeros(len(STRIDES)), math.nan)

    @property
    def memory_size(self) -> int:
        return FIRST_INPUT + INPUT_SIZE * len(self.habits) if len(self.habits) else 0

    def empty_memory(self) -> Floats:
        return np.full(self.memory_size, np.nan)

    def numbers(self) -> list[Any]:
        """All that decides a result, for a fingerprint. Nothing if no input is checked."""
        if not len(self.habits):
            return []
        step = np.nan_to_num(self.step)
        return [self.habits.tolist(), self.precision, self.limit, self.coarse_errors, step]


class Doubts(NamedTuple):
    """What the checks say of each row, in arrays of shape (n,)."""

    frozen: Flags
    unusual: Flags
    variance: Floats  # that they add to the prediction's


def find_doubts(
    checks: Checks, rows: Floats, seconds: Floats | None, memory: Floats | None
) -> Doubts:
    """Check encoded rows. With a `memory`, which moves on, they are consecutive."""
    doubts = Doubts(np.zeros(len(rows), bool), np.zeros(len(rows), bool), np.zeros(len(rows)))
    if len(checks.habits):
        if memory is not None and memory.shape != (checks.memory_size,):
            raise ValueError(f"memory must be an array of {checks.memory_size} float64s.")
        times = np.zeros(0) if seconds is None else np.require(seconds, np.float64, ["C", "W"])
        row = np.zeros(checks.habits["position"].max() + 1)
        memory = np.zeros(0) if memory is None else memory
        _check_rows(checks, flatten(rows), times, memory, row, room_for_scores(checks), doubts)
    return doubts


def zero_variances(checks: Checks, gauges: Records, codes: Floats) -> Floats:
    """For each input: the square of what a true zero would do, if no neighbour can rule that out.

    `codes` is the inputs' `code_table`. A zero that is a code is missing for certain.
    """
    own = checks.habits
    shifts = np.zeros(len(gauges))
    shifts[own["position"]] = (own["effect"] + own["lagged_effect"]) * own["mean"] / own["spread"]
    is_gauge = gauges["floor"] > 0
    in_group = (gauges["group"][:, None] == gauges["group"][is_gauge]).sum(axis=1)
    is_unsure = is_gauge & (in_group == 1) & ~gauges["drops_out"] & (codes != 0).all(axis=1)
    return np.where(is_unsure, np.minimum(np.abs(shifts), LARGEST) ** 2, 0.0)


def room_for_scores(checks: Checks) -> Floats:
    """For `combine`: the standard scores of a row's inputs, and the precision times those."""
    return np.zeros((2, len(checks.precision)))


def suspects(checks: Checks, memory: Floats) -> tuple[list[int], list[int], list[int]]:
    """At a memory's last row: the positions of the frozen, the long missing and the odd inputs."""
    own = checks.habits
    reading, rest, gap, _ = memory[FIRST_INPUT:].reshape(-1, INPUT_SIZE).T
    frozen = (gap == 0) & (rest > own["longest_rest"]) & _may_freeze.py_func(own, reading)  # type: ignore[attr-defined]
    missing = gap > np.maximum(own["usual_gap"], _LONG_GAP)
    row = np.full(own["position"].max(initial=0) + 1, np.nan)
    row[own["position"]] = np.where(gap == 0, reading, np.nan)
    odd = [] if frozen.any() else odd_inputs(checks, row)
    return own["position"][frozen].tolist(), own["position"][missing].tolist(), odd


def odd_inputs(checks: Checks, row: Floats) -> list[int]:
    """If a row is unusual, the inputs that the others account for least, the worst first."""
    own = checks.habits[: len(checks.precision)]
    scores = (np.clip(row[own["position"]], own["low"], own["high"]) - own["mean"]) / own["spread"]
    pull = checks.precision @ scores
    if not pull @ scores > checks.limit:
        return []
    blame = pull**2 / np.diag(checks.precision)
    order = np.argsort(-blame)
    return own["position"][order[blame[order] >= blame.max() / 2]].tolist()  # type: ignore[no-any-return]


@inline
def _may_freeze(own: Any, reading: Any) -> Any:
    """Whether a reading is other than zero or an end of travel."""
    is_off_ends = (reading != own["rest_low"]) & (reading != own["rest_high"])
    return is_off_ends & (reading != 0) & (reading != FULL_SCALE)


@inline
def follow(checks: Checks, memory: Floats, row: Floats, time: float) -> tuple[bool, float, float]:
    """Move the memory on by a row.

    Returns whether an input is frozen, the variance from values that are frozen or held, and that
    from the time since the last row.
    """
    steps = (time - memory[STAMP]) / checks.step
    steps = steps if steps >= 0 else 1.0  # as for a row without a time
    memory[STAMP] = time
    any_frozen = False
    variance = 0.0
    for k in range(len(checks.habits)):
        own = checks.habits[k]
        at = FIRST_INPUT + INPUT_SIZE * k
        reading, last = row[own.position], memory[at + READING]
        age = gap = 0.0
        frozen = False
        if not own.good_low <= reading <= own.good_high:
            gap = (memory[at + GAP] if memory[at + GAP] > 0 else 0.0) + steps
            age = gap if gap > own.usual_gap else 0.0
        elif reading == last:
            memory[at + REST] += min(steps, 1.0)  # a value may recur by chance after a gap
            frozen = memory[at + REST] > own.longest_rest and _may_freeze(own, reading)
            age = memory[at + REST] if frozen else 0.0
        else:
            memory[at + READING] = reading
            memory[at + REST] = 0.0
        memory[at + GAP] = gap

        lag_error = memory[at + LAG_ERROR] if memory[at + LAG_ERROR] > 0 else 0.0
        if age > 0 or lag_error > 0:
            error = _held_error(own, last, age) if age > 0 else 0.0
            lag_error = error + (lag_error - error) * math.exp(-own.lag_rate * steps)
            lag_error = lag_error if age > 0 or lag_error > FADED else 0.0
            variance += (frozen * own.effect * error + own.lagged_effect * lag_error) ** 2
        memory[at + LAG_ERROR] = lag_error
        any_frozen |= frozen

    coarse = 0.0
    if memory[COARSE_ERROR] > FADED * checks.coarse_errors[-1]:
        slowest = np.inf
        for own in checks.habits:
            slowest = min(slowest, own.lag_rate)
        coarse = memory[COARSE_ERROR] * math.exp(-slowest * steps)
    for k in range(len(STRIDE_BREAKS)):
        if steps < STRIDE_BREAKS[k]:
            break
        coarse = max(coarse, checks.coarse_errors[k + 1])
    memory[COARSE_ERROR] = coarse
    return any_frozen, variance, coarse**2


@inline
def _held_error(own: Any, held: float, age: float) -> float:
    """How far an AR(1) process has gone from a value in this time: the RMS, in spreads.

    A value from before the first row is not known, and counts as one spread from the mean.
    """
    kept = math.exp(-own.wander_rate * age)
    score = (clamp(held, own.low, own.high) - own.mean) / own.spread if held == held else 1.0
    return math.sqrt(((1 - kept) * score) ** 2 + (1 - kept * kept))


@inline
def combine(checks: Checks, row: Floats, room: Floats) -> tuple[float, float]:
    """A row's squared distance, or NaN if it lacks an input; and the variance that this adds.

    Each input is first held within its range, so that one which only drifts is no new combination.
    In an unusual row any input may be the wrong one, by as far as it is from what the others imply.
    """
    count = len(checks.precision)
    for k in range(count):
        own = checks.habits[k]
        room[0, k] = (clamp(row[own.position], own.low, own.high) - own.mean) / own.spread
    distance = 0.0
    for k in range(count):
        pull = 0.0
        for j in range(count):
            pull += checks.precision[k, j] * room[0, j]
        room[1, k] = pull
        distance += pull * room[0, k]
    variance = 0.0
    if distance > checks.limit:
        for k in range(count):
            own = checks.habits[k]
            error = min(abs(room[1, k]) / checks.precision[k, k], MOST_SPREADS)
            variance += ((own.effect + own.lagged_effect) * error) ** 2
    return distance, variance


@lean_kernel
def _check_rows(
    checks: Checks,
    cells: Cells,
    times: Floats,
    memory: Floats,
    row: Floats,
    room: Floats,
    doubts: Doubts,
) -> None:
    for i in range(len(doubts.variance)):
        for j in range(len(row)):
            row[j] = cell(cells, i, j)
        if len(memory):
            frozen, held, coarse = follow(checks, memory, row, times[i] if len(times) else np.nan)
            doubts.frozen[i] = frozen
            doubts.variance[i] = held + coarse
        if not doubts.frozen[i]:
            distance, variance = combine(checks, row, room)
            doubts.unusual[i] = distance > checks.limit
            doubts.variance[i] += variance
