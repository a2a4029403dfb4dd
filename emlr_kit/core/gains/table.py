"""The table that `gains()` returns."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns
from emlr_kit.core.gains.timing import response_of, timing_bounds
from emlr_kit.core.gains.totals import gain_errors, lagged_inputs, list_gains
from emlr_kit.core.intervals import check_coverage
from emlr_kit.core.model import Model
from emlr_kit.core.terms.lags import DatedLag

_TIMING = (
    *("delay", "time_constant"),
    *("delay_lower", "delay_upper", "time_constant_lower", "time_constant_upper"),
)
_LONGEST = 9e9  # seconds, which is about all that a Timedelta holds


def gain_table(model: Model, coverage: float) -> pd.DataFrame:
    """A row for each leaf, input and stretch of it between bends. See docs/gains.md."""
    check_coverage(coverage)
    gains, errors = list_gains(model.columns), gain_errors(model)
    totals = model.slopes @ gains.weights.T
    lower, upper, peaks = np.full((3, *totals.shape), np.nan)
    timing = np.full((*totals.shape, len(_TIMING)), np.nan)
    for at, weights in enumerate(gains.weights):
        timing[:, at, 0], timing[:, at, 1], peaks[:, at] = response_of(model, weights).T
    if errors is not None:
        chance = (1 + coverage) / 2
        reach = stdtrit(errors.freedom, chance)[:, None] * errors.standard_errors
        reach[:, ~(gains.weights * model.in_equations).any(axis=1)] = np.nan  # zero by design
        lower = np.minimum(errors.estimates - reach, totals)
        upper = np.maximum(errors.estimates + reach, totals)
        reaches = stdtrit(errors.timing_freedom, chance) * errors.timing_roots
        timed = zip(lagged_inputs(model.columns), errors.timing_changes, reaches, strict=True)
        for name, *ellipse in timed:
            for at in np.flatnonzero(np.array(gains.inputs) == name).tolist():
                timing[:, at, 2:] = timing_bounds(timing[:, at, :2], *ellipse)
    step = row_seconds(model.columns)
    lengths = timing.reshape(-1, len(_TIMING)).T
    above, up_to = np.tile(gains.spans.T, model.n_leaves)
    return pd.DataFrame(
        {
            "leaf": np.repeat(np.arange(model.n_leaves), len(gains.inputs)),
            "input": gains.inputs * model.n_leaves,
            "gain": totals.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
            **{
                name: rows if step is None else _durations(rows * step)
                for name, rows in zip(_TIMING, lengths, strict=True)
            },
            "peak": peaks.ravel(),
            "above": above,
            "up_to": up_to,
        }
    )


def row_seconds(columns: Columns) -> float | None:
    """The usual step, or None if lengths of time are counted in rows."""
    for lag in columns.lags:
        return lag.row_seconds if isinstance(lag, DatedLag) else None
    return None if columns.clock is None else columns.clock.step


def _durations(seconds: Floats) -> pd.TimedeltaIndex:
    return pd.to_timedelta(np.minimum(seconds, _LONGEST), unit="s").round("us")
