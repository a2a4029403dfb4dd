"""Columns for what a fit chose and its equations take as known.

Fitted beside the model's own terms, they widen each gain's interval by as much as that choice could
have moved the gain. For a lag or a bend they are the prediction's derivatives, as in Gauss-Newton.
"""

import math
from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats, Ints, standardised
from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.zones import DAY
from emlr_kit.core.gains.timing import inertia_of
from emlr_kit.core.gains.totals import lagged_inputs
from emlr_kit.core.model import Model
from emlr_kit.core.terms.calendar import Profile, Season
from emlr_kit.core.terms.lags import DatedLag, Lag
from emlr_kit.core.terms.segments import segments_of

_QUICKEST = 0.2  # rows: so quick a lag trails its column by a multiple of its last change
_PERIODS: dict[type, float] = {Profile: DAY, Season: 365.25 * DAY}
_MOST_NEIGHBOURS = 8
_LEAST_CORRELATION = 0.5  # an unused column with less would widen an interval by under a sixth
# A column of which the others leave less than this share of the variance is the same reading again,
# as in other units. It cannot move on its own, so it has no gain of its own.
_SAME_READING = 0.002
_COMPARED_ROWS = 500


def bend_controls(model: Model, rows: Floats) -> list[Floats]:
    """Whether each row lies above each bend."""
    numeric = model.columns.numeric
    bends = {
        (numeric.index(segment.feature), end)
        for segment in segments_of(model.columns).values()
        for end in filter(math.isfinite, segment.gain_span)
    }
    return [(rows[:, feature] > end).astype(np.float64) for feature, end in sorted(bends)]


def timing_controls(model: Model, data: TrainingSet, at: Ints, leaves: Ints) -> list[Floats]:
    """The derivatives of the rows `at` by each lagged input's timing, as `GainErrors` has it."""
    columns = model.columns
    found = {name: np.zeros((2, len(at))) for name in lagged_inputs(columns)}
    before, after = np.maximum(at - 1, 0), np.minimum(at + 1, len(data.y) - 1)
    for lag in columns.lags:
        feature = columns.numeric.index(lag.name)
        values, slopes = data.rows[:, feature], model.slopes[leaves, feature]
        for j, segment in segments_of(columns).items():
            if segment.feature == lag.name:
                is_inside = np.clip(values[at], *segment.gain_span) == values[at]
                slopes += is_inside * segment.gain_factor * model.slopes[leaves, j]
        steps = _steps(lag, data)
        passed = steps[after] - steps[before]
        rise = (values[after] - values[before]) / np.where(passed > 0, passed, np.inf)
        # One time constant for all of an input's terms, or the answer would depend on their form.
        slowest = max(each.time_constant for each in columns.lags if each.column == lag.column)
        again = replace(lag, delay=0, time_constant=max(slowest, _QUICKEST))
        inertia = inertia_of(again.time_constant)
        smoothed_rise = (values[at] - _through(again, values, data)[at]) / inertia
        by_variance = (rise - smoothed_rise) / (1 + 2 * inertia)
        found[lag.column] += np.nan_to_num(slopes * [-rise, by_variance])
    return [each for pair in found.values() for each in pair]


def calendar_controls(model: Model, data: TrainingSet, at: Ints) -> list[Floats]:
    """A daily wave beside a profile, and a yearly one beside a season.

    Their tables were fitted to these rows too, and an input that follows the sun trades with them.
    """
    periods = [_PERIODS[type(term)] for term in model.columns.terms if type(term) in _PERIODS]
    if data.seconds is None:
        return []
    angles = [2 * math.pi * (data.seconds[at] / period % 1) for period in periods]
    return [wave(each) for each in angles for wave in (np.sin, np.cos)]


def neighbour_controls(model: Model, offered: TrainingSet, at: Ints) -> list[Floats]:
    """The unused columns that move most closely with an input, each through that input's lag.

    The input's slope has taken over whatever effect they have. This is the second selection in
    Belloni, Chernozhukov and Hansen's post-double-selection.
    """
    columns, names = model.columns, offered.columns.inputs
    unused = [j for j, name in enumerate(names) if name in columns.unused]
    if not unused or not columns.inputs:
        return []
    used = list(map(names.index, columns.inputs))
    some = offered.rows[at[:: -(-len(at) // _COMPARED_ROWS)]]
    inputs, others = standardised(some[:, used]), standardised(some[:, unused])
    correlations = np.abs(inputs.T @ others) / len(some)
    closest = correlations.max(axis=0)
    left = others - inputs @ np.linalg.lstsq(inputs, others)[0]
    controls: list[Floats] = []
    for k in np.argsort(-closest, kind="stable"):
        if closest[k] < _LEAST_CORRELATION or len(controls) == _MOST_NEIGHBOURS:
            break
        own = left[:, k].copy()
        if own @ own > _SAME_READING * len(some):
            left -= np.outer(own, own @ left / (own @ own))
            values, partner = (
                offered.rows[:, unused[k]],
                columns.inputs[correlations[:, k].argmax()],
            )
            lag = next((lag for lag in columns.lags if lag.column == partner), None)
            controls.append((values if lag is None else _through(lag, values, offered))[at])
    return controls


def _steps(lag: Lag, data: TrainingSet) -> Floats:
    """Each row's time, in the lag's usual steps."""
    if isinstance(lag, DatedLag) and data.seconds is not None:
        return data.seconds / lag.row_seconds
    return data.positions.astype(np.float64)


def _through(lag: Lag, values: Floats, data: TrainingSet) -> Floats:
    """Any column of the training rows, after this lag's delay and time constant."""
    lengths = "x", lag.delay, lag.time_constant, -math.inf, math.inf
    # The rows of a Dask sample are not consecutive, so their positions serve as their times.
    counts_rows = not isinstance(lag, DatedLag) and data.positions[-1] < len(values)
    term = Lag(*lengths) if counts_rows else DatedLag(*lengths, row_seconds=1.0)
    rows = np.column_stack([values, values])
    Columns(("x",), ("x",), {}, {}, True, terms=(term,)).derive(rows, seconds=_steps(lag, data))
    return rows[:, 1]
