"""Measuring how the inputs behaved in the history, for `core.quality.checks` to go by."""

import math
from typing import Any

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import LARGEST, Flags, Floats, Ints, spread_out
from emlr_kit.core.gains.rest import derive_at_rest
from emlr_kit.core.model import Model
from emlr_kit.core.quality.checks import HABITS, STRIDES, Checks
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.terms.lags import DatedLag

_FEWEST_ROWS = 50  # a shorter history shows no habits
_SAMPLE_ROWS = 4_000  # enough for the quantile of the distances
_PAIRS = 500  # of rows, to measure a correlation or an error on
_FEWEST_PAIRS = 20
_LATEST_ROWS = 20_000  # from which coarser ones are drawn

# An input with few values, or one that seldom changes, is a set-point, and may rest for ever.
_FEWEST_VALUES, _FEWEST_CHANGES = 10, 0.1
_FAR_LONGER = 5.0  # times the longest rest in the history
_SHORTEST_FREEZE = 10.0  # usual steps; a rounded reading can repeat by chance
_USUAL_GAP = 0.9  # the quantile, over all rows, of the time since an input's last reading
_NO_MEMORY = 50.0  # a rate at which nothing is left after one step
_LEAST_CORRELATION = 0.05

_MOST_COMBINED = 20  # inputs, since the cost of a row goes as their square
_ROWS_AN_INPUT = 10  # fewer leave the correlations to chance
_MOST_MISSING = 0.2  # of the rows; a row that lacks a combined input is not checked
_RIDGE = 1e-3  # so that inputs which never parted may still differ by 3% of their spread
_USUAL_DISTANCE, _FAR_DISTANCE = 0.995, 2.0  # a quantile of the squared distance, and a multiple


def measure_habits(model: Model, data: TrainingSet) -> Checks:
    """The checks on the inputs that move a model's predictions, those that move them most first.

    `data` may also have columns that the model does not use.
    """
    columns = model.columns
    if len(data.rows) < _FEWEST_ROWS:
        return Checks.none()
    is_dated = data.times is not None
    step = np.nan if columns.clock is None else float(columns.clock.step)
    passed = np.diff(data.positions, prepend=-1).astype(np.float64)  # over one in a Dask sample
    if is_dated and data.seconds is not None:
        passed = np.fmin(passed, np.abs(np.diff(data.seconds, prepend=np.nan)) / step)
    is_ordered = is_dated or columns.has_memory or model.validation == "ordered"
    sampled = spread_out(np.arange(len(data.rows)), _SAMPLE_ROWS)

    features = np.array(list(map(data.columns.inputs.index, columns.inputs)), dtype=np.int64)
    habits = np.zeros(len(columns.inputs), HABITS)
    habits["position"] = range(len(habits))
    _measure_effects(habits, model, data)
    ticks = np.cumsum(passed) if is_ordered else None
    for own in habits:
        if own["effect"] + own["lagged_effect"] > 0:
            values = np.ascontiguousarray(data.rows[:, features[own["position"]]])
            _measure_input(own, values, sampled, ticks)
    habits = habits[habits["spread"] > 0]
    sample = data.rows[sampled][:, features[habits["position"]]]
    is_sparse = np.isnan(sample).mean(axis=0) > _MOST_MISSING
    order = np.lexsort([-(habits["effect"] + habits["lagged_effect"]), is_sparse])
    count = min(int((~is_sparse).sum()), _MOST_COMBINED, len(sample) // _ROWS_AN_INPUT)
    habits = habits[order]
    precision, limit = _combination(habits[:count], sample[:, order[:count]])
    return Checks(habits, precision, limit, _coarse_errors(model, data), step)


def _encoded(model: Model, data: TrainingSet, chosen: Ints) -> Floats:
    """Some training rows as the model has them, with room for its terms."""
    columns = model.columns
    rows = np.zeros((len(chosen), len(columns.features)))
    at = np.array(list(map(data.columns.features.index, columns.required)))
    rows[:, list(map(columns.features.index, columns.required))] = data.rows[chosen[:, None], at]
    return rows


def _measure_effects(habits: Any, model: Model, data: TrainingSet) -> None:
    """How far a wrong value moves the prediction, by giving each row another row's value."""
    columns = model.columns
    chosen = np.random.default_rng(0).permutation(spread_out(np.arange(len(data.rows)), _PAIRS))
    rows = _encoded(model, data, chosen)
    seconds = np.full(len(rows), np.nan) if data.seconds is None else data.seconds[chosen]
    if columns.has_memory:
        derive_at_rest(columns, rows, seconds)
    elif columns.terms:
        columns.derive(rows, seconds=seconds)
    predictions = model.predict(rows)

    def effect(names: set[str]) -> float:
        derived = (t.name for t in columns.terms if not t.memory_size and names & {*t.reads})
        at = list(map(columns.features.index, {*names, *derived}))
        values = rows[:, at]
        rows[:, at] = np.roll(values, 1, axis=0)
        shifts, rows[:, at] = model.predict(rows) - predictions, values
        return _root_mean_square(shifts) / math.sqrt(2)  # two rows differ by that many spreads

    for own, name in zip(habits, columns.inputs, strict=True):
        own["effect"] = effect({name})
        own["good_low"], own["good_high"], own["lag_rate"] = -LARGEST, LARGEST, _NO_MEMORY
        if lags := [lag for lag in columns.lags if lag.column == name]:
            own["lagged_effect"] = effect({lag.name for lag in lags})
            own["good_low"], own["good_high"] = lags[0].low, lags[0].high
            slowest = max(lag.delay + lag.time_constant for lag in lags)
            own["lag_rate"] = 1 / max(slowest, 1 / _NO_MEMORY)


def _root_mean_square(shifts: Floats) -> float:
    return float(np.sqrt(np.mean(np.minimum(np.abs(shifts), LARGEST) ** 2)))


def _measure_input(own: Any, values: Floats, sampled: Ints, ticks: Floats | None) -> None:
    """`ticks` counts the usual steps, if the rows are in order. A constant gets no spread."""
    low, high = good_range(values[sampled])
    is_good = (low <= values) & (values <= high)
    good = values[is_good]
    if not len(good) or good.min() == good.max() or not good.std():  # which may underflow
        return
    own["mean"], own["spread"] = good.mean(), good.std()
    own["low"], own["high"] = low, high = good.min(), good.max()
    own["rest_low"] = low if np.count_nonzero(good == low) > 1 else -LARGEST
    own["rest_high"] = high if np.count_nonzero(good == high) > 1 else LARGEST
    may_freeze = (good != 0) & (own["rest_low"] < good) & (good < own["rest_high"])
    own["longest_rest"] = LARGEST
    if len(np.unique(values[sampled][is_good[sampled]])) >= _FEWEST_VALUES:
        longest = _longest_rest(good, may_freeze, None if ticks is None else ticks[is_good])
        own["longest_rest"] = min(max(_FAR_LONGER * longest, _SHORTEST_FREEZE), LARGEST)
    own["wander_rate"] = _NO_MEMORY
    if ticks is not None:
        if len(good) < len(values):
            gaps = ticks - np.maximum.accumulate(np.where(is_good, ticks, 0))
            own["usual_gap"] = np.quantile(gaps, _USUAL_GAP)
        own["wander_rate"] = _wander_rate(good, ticks[is_good], own["spread"])


def _longest_rest(good: Floats, may_freeze: Flags, ticks: Floats | None) -> float:
    """The most steps for which an input kept one value, or infinity for a set-point."""
    if not may_freeze.any():
        return np.inf
    if ticks is None:  # in their true order, all the rows with one value may have come together
        return float(np.unique(good[may_freeze], return_counts=True)[1].max())
    starts = np.flatnonzero(np.diff(good, prepend=np.nan) != 0)
    counted = may_freeze[starts]
    if counted.sum() < _FEWEST_CHANGES * may_freeze.sum():
        return np.inf
    ends = np.append(starts[1:], len(good)) - 1
    return float((ticks[ends] - ticks[starts])[counted].max() + ticks[-1] / len(ticks))


def _wander_rate(good: Floats, ticks: Floats, spread: float) -> float:
    """From the first of 1, 2, 4, ... rows at which the autocorrelation is down to a half."""
    starts = spread_out(np.arange(len(good) // 2), _PAIRS)
    apart = 2 ** np.arange((len(good) // 2).bit_length())
    later = starts + apart[:, None]
    correlations = 1 - np.mean(((good[later] - good[starts]) / spread) ** 2, axis=1) / 2
    k = np.argmax(np.append(correlations[:-1] <= 0.5, True))
    steps = max(np.mean(ticks[later[k]] - ticks[starts]), 1.0)
    return float(-np.log(np.clip(correlations[k], _LEAST_CORRELATION, 0.5)) / steps)


def _combination(habits: Any, sample: Floats) -> tuple[Floats, float]:
    """The precision of these inputs, and the squared distance beyond which a row is unusual."""
    complete = sample[((habits["low"] <= sample) & (sample <= habits["high"])).all(axis=1)]
    if len(habits) < 2 or len(complete) < max(_FEWEST_ROWS, _ROWS_AN_INPUT * len(habits)):
        return np.zeros((0, 0)), 1.0
    scores = (complete - habits["mean"]) / habits["spread"]
    precision = np.linalg.inv(scores.T @ scores / len(scores) + _RIDGE * np.eye(len(habits)))
    precision = np.ascontiguousarray((precision + precision.T) / 2)
    distances = ((scores @ precision) * scores).sum(axis=1)
    return precision, max(_FAR_DISTANCE * float(np.quantile(distances, _USUAL_DISTANCE)), 1.0)


def _coarse_errors(model: Model, data: TrainingSet) -> Floats:
    """How far predictions move when the lags are given only rows that are `STRIDES` apart."""
    errors = np.zeros(len(STRIDES))
    lags = [lag for lag in model.columns.lags if isinstance(lag, DatedLag)]
    if not lags or data.seconds is None:
        return errors
    columns = model.columns
    dated = np.flatnonzero(~np.isnan(data.seconds))[-_LATEST_ROWS:]
    seconds = data.seconds[dated]
    every_row = _encoded(model, data, dated)
    columns.derive(every_row, seconds=seconds)
    predictions = model.predict(every_row)
    ticks = np.rint((seconds - seconds[0]) / lags[0].row_seconds)
    settling = max(lag.settling_rows for lag in lags)
    for k, stride in enumerate(STRIDES[1:], 1):
        lead = int(settling / stride) + 1  # rows that only fill the lags' memory
        kept = np.flatnonzero(np.diff(ticks // stride, prepend=-1))[-(_PAIRS + lead) :]
        lead = min(lead, len(kept) // 2)
        if len(kept) - lead >= _FEWEST_PAIRS:
            columns.derive(rows := every_row[kept], seconds=seconds[kept])
            errors[k] = _root_mean_square((model.predict(rows) - predictions[kept])[lead:])
    return np.maximum.accumulate(errors)
