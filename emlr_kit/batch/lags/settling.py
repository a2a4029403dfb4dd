"""The labels just after a start, which follow from inputs that were not recorded.

A term with memory takes the plant to have rested before the first row, and a dated lag also before
the first row after a long gap. Until that guess has faded, the labels are left out of the fit.
"""

from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Flags, Floats, Ints, standardised
from emlr_kit.core.columns import Columns
from emlr_kit.core.terms.lags import DatedLag
from emlr_kit.core.terms.stepping import memory_starts

_MOST_GIVEN_UP = 0.2  # of the labels
# A plant did start from rest if, over its first rows, each lagged column varies by less than this
# share of its spread, and if a straight line misses the first labels little more than it does all.
_FIRST_ROWS = 10
_STEADY = 0.1
_LITTLE_MORE = 2.0  # times the mean squared error
_LINE_LABELS = 2_000  # at most, to fit that line to


def without_unsettled(data: TrainingSet) -> TrainingSet:
    """Consecutive rows with their terms, less the labels that a wrong start would spoil."""
    if not data.columns.has_memory:
        return data
    ages = unsettled_ages(data.columns, len(data.y), data.seconds)
    is_dropped = ages < settling_limit(ages[data.weight > 0])
    if is_dropped.any():
        is_dropped &= ~_started_from_rest(data, ages, is_dropped)
    return replace(data, weight=np.where(is_dropped, 0.0, data.weight))


def unsettled_ages(
    columns: Columns,
    n_rows: int,
    seconds: Floats | None,
    memory: Floats | None = None,
    first: int = 0,
) -> Floats:
    """Each row's usual steps since the latest start that still shows in a term, or infinity.

    The rows follow `first` others, which left `memory`.
    """
    youngest = np.full(n_rows, np.inf)
    for term, start in zip(columns.terms, memory_starts(columns.terms), strict=True):
        if isinstance(term, DatedLag) and seconds is not None:
            ages = term.ages(seconds, None if memory is None else memory[start:])
        else:
            ages = np.arange(first, first + n_rows, dtype=np.float64)
        np.minimum(youngest, ages, out=youngest, where=ages < term.settling_rows)
    return youngest


def settling_limit(ages_of_labels: Floats) -> float:
    """The age below which labels are given up, so that most are always kept."""
    most = int(_MOST_GIVEN_UP * len(ages_of_labels))
    return float(np.partition(ages_of_labels, most)[most])


def _started_from_rest(data: TrainingSet, ages: Floats, is_early: Flags) -> Flags:
    """Whether each row's run did. In a step test those may be the only rows at rest."""
    is_start = (ages == 0) & (np.diff(ages == 0, prepend=False))
    run = np.cumsum(is_start) - 1
    first_rows = np.flatnonzero(is_start)[:, None] + np.arange(_FIRST_ROWS)
    is_at_rest = np.ones(len(first_rows), dtype=bool)
    names = {name for term in data.columns.terms if term.memory_size for name in term.sources}
    for source in map(data.columns.inputs.index, names):
        readings = data.rows[:, source]
        spread = np.ma.masked_invalid(readings).std() or 0.0
        is_at_rest &= readings.take(first_rows, mode="clip").std(axis=1) <= _STEADY * spread
    early = np.flatnonzero(is_early & is_at_rest[run] & (data.weight > 0))
    if len(early):
        excess = _relative_errors(data, early) - _LITTLE_MORE
        is_at_rest &= np.bincount(run[early], excess, len(is_at_rest)) <= 0
    return np.asarray(is_at_rest[run])


def _relative_errors(data: TrainingSet, rows: Ints) -> Floats:
    """The squared errors of a least-squares line on these rows, over its mean squared error."""
    labelled = np.flatnonzero(data.weight)
    fitted = labelled[:: -(-len(labelled) // _LINE_LABELS)]
    both = np.append(fitted, rows)
    table = standardised(np.column_stack([data.rows[both][:, data.in_equations], data.y[both]]))
    design = np.column_stack([np.ones(len(both)), table[:, :-1]])
    slopes = np.linalg.lstsq(design[: len(fitted)], table[: len(fitted), -1])[0]
    squares = (table[:, -1] - design @ slopes) ** 2 + np.finfo(float).eps
    return np.asarray(squares[len(fitted) :] / squares[: len(fitted)].mean())
