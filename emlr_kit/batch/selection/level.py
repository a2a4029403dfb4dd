"""Noticing that the target's level changed during a history, for the same inputs.

The errors are fitted with one step, and with a steady drift. The better shape is tested on the
means of stretches of time, with a standard error that allows for their autocorrelation.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats, Ints

_STRETCHES = 40
_SHORTEST_SIDE = 0.03  # of the rows; a shorter departure is an episode, not a new level
_CLEAR = 7.0  # standard errors. The best of all steps in slow noise seldom reaches this
_LEAST_SIZE = 0.5  # standard deviations of the remaining errors; a smaller change matters little
_ROUNDING = 1e-6  # of the target's standard deviation
_COMPARED_ROWS = 4_000
_MOST_INPUTS = 0.1  # for each row; more could account for any shape
_REMEDY = (
    "The equations describe the whole history. To predict what comes next, fit only {rows}, or "
    "let a stream follow the plant (OnlineEMLR, or emlr stream)."
)


class _Change(NamedTuple):
    shape: Floats  # the part of it that the inputs cannot account for
    size: float
    remainder: Floats  # the errors without it


def describe_level_change(data: TrainingSet, predictions: Floats) -> tuple[str, ...]:
    """A finding for the summary, if there is one. `predictions` are for all of the rows."""
    rows = np.flatnonzero(data.weight)
    rows = rows[np.argsort(data.clock[rows], kind="stable")]
    if len(rows) < _STRETCHES or not (spread := data.y[rows].std()):
        return ()
    errors = (data.y - predictions)[rows] / spread
    start, places = _likeliest_step(errors), np.arange(len(rows))
    some = places[:: -(-len(rows) // _COMPARED_ROWS)]
    # The fit has put part of any change down to slow inputs, so they are fitted again beside it.
    series = np.column_stack([errors, places >= start, places / len(rows)])[some]
    errors, *shapes = _beyond_inputs(series, data, predictions, rows[some]).T
    step, drift = (_fit_shape(errors, shape) for shape in shapes)
    change = min(step, drift, key=lambda each: each.remainder.var())
    least = max(_CLEAR * _standard_error(change), _LEAST_SIZE * change.remainder.std(), _ROUNDING)
    if abs(change.size) < least:
        return ()
    size = float(f"{abs(change.size) * spread:.3g}")
    amount = f"{size:,g} {'higher' if change.size > 0 else 'lower'}"
    if change is step:
        when = data.moment(rows[start])
        finding = f"changed at {when}: since then it is {amount} for the same inputs"
        remedy = _REMEDY.format(rows="the rows since then")
    else:
        finding = f"drifted: for the same inputs it ends the history {amount} than it began"
        remedy = _REMEDY.format(rows="recent rows")
    return (f"The level of {data.target} {finding}. {remedy}",)


def _likeliest_step(errors: Floats) -> int:
    """The first row after the step that leaves the least squared error."""
    n = len(errors)
    shortest = max(int(_SHORTEST_SIDE * n), 2)
    before = np.arange(shortest, n - shortest + 1)
    sums = np.cumsum(errors - errors.mean())[before - 1]
    return int(before[np.argmax(sums**2 / (before * (n - before)))])


def _beyond_inputs(series: Floats, data: TrainingSet, predictions: Floats, rows: Ints) -> Floats:
    """What a regression on the predictions and the inputs leaves of each column of `series`."""
    inputs = data.rows[rows, : len(data.columns.numeric)]
    inputs = inputs[:, : int(_MOST_INPUTS * len(rows))]
    design = np.column_stack([predictions[rows], inputs])
    low, high = np.fmin.reduce(design), np.fmax.reduce(design)
    design = np.nan_to_num((design - (low + high) / 2) / np.where(high > low, high - low, np.inf))
    design, series = design - design.mean(axis=0), series - series.mean(axis=0)
    return np.asarray(series - design @ np.linalg.lstsq(design.T @ design, design.T @ series)[0])


def _fit_shape(errors: Floats, shape: Floats) -> _Change:
    size = float(shape @ errors / (shape @ shape)) if shape.std() > _ROUNDING else 0.0
    return _Change(shape, size, errors - size * shape)


def _standard_error(change: _Change) -> float:
    starts = np.arange(_STRETCHES) * len(change.shape) // _STRETCHES
    counts = np.diff(starts, append=len(change.shape))
    shape, means = (np.add.reduceat(x, starts) / counts for x in (change.shape, change.remainder))
    correlation = max(float(means[1:] @ means[:-1] / (means @ means or np.inf)), 0.0)
    long_run_variance = means.var() * (1 + correlation) / (1 - correlation)
    return float(np.sqrt(long_run_variance / (_STRETCHES * shape.var() or _ROUNDING)))
