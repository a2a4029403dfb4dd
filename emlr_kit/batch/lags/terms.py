"""Adding lagged terms to a training set."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emlr_kit.batch.lags.choices import Named
from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats
from emlr_kit.core.lags import Lag, advance_rows, empty_memory
from emlr_kit.core.quality.ranges import good_range

# Time constants, after which the unknown start has faded. A slow lag of a noisy column varies far
# less than the column does, so three would not do.
_SETTLING = 5
MOST_SETTLING = 0.2  # the largest share of the labels that is given up for that


def make_lags(data: TrainingSet, named: list[Named]) -> list[Lag]:
    return [
        Lag(data.columns.inputs[source], delay, time_constant, *good_range(data.rows[:, source]))
        for source, delay, time_constant in sorted(set(named))
    ]


def add_lags(
    data: TrainingSet, lags: list[Lag], idle: Sequence[int] = (), terms: Floats | None = None
) -> tuple[TrainingSet, Floats]:
    """The training set with lagged terms, and their memory after its last row.

    A term may be used wherever its column may. The `idle` inputs leave the equations. If the rows
    are a sample, and so not consecutive, the `terms` must be given, shape (n, lags).
    """
    if not lags:
        return data, empty_memory(lags)
    columns = replace(data.columns, lags=tuple(lags))
    if len(set(columns.features)) < len(columns.features):
        taken = next(lag.name for lag in lags if columns.features.count(lag.name) > 1)
        raise ValueError(f"A column or another lag is already named {taken!r}.")
    lagged = slice(len(columns.inputs), len(columns.numeric))
    origin = np.insert(np.arange(data.rows.shape[1]), lagged.start, columns.filters["source"])
    rows, memory = np.ascontiguousarray(data.rows.take(origin, axis=1)), empty_memory(lags)
    weight = data.weight.copy()
    if terms is None:
        advance_rows(columns.filters, memory, rows)
        labelled = np.flatnonzero(weight)
        weight[: min(settling_rows(lags), labelled[int(MOST_SETTLING * len(labelled))])] = 0
    else:
        rows[:, lagged] = terms
    in_equations, had_missing = data.in_equations[origin], data.had_missing[origin]
    in_equations[list(idle)] = False
    had_missing[lagged] = np.isnan(rows[:, lagged]).any(axis=0)
    return replace(
        data,
        columns=columns,
        rows=rows,
        weight=weight,
        in_equations=in_equations,
        in_rules=data.in_rules[origin],
        had_missing=had_missing,
    ), memory


def settling_rows(lags: Sequence[Lag | Term]) -> int:
    """How many of the first labels follow from inputs that were not recorded."""
    return math.ceil(max((lag.delay + _SETTLING * lag.time_constant for lag in lags), default=0))
