"""One delay and time constant for all of an input's terms, and their intervals. All are in rows."""

import math

import numpy as np

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.model import Model
from emlr_kit.core.terms.lags import Lag

_MINOR = 0.1  # of the largest term: other terms that add up to less leave the timing to it
# Smith's two points: a first-order lag covers these shares in a third of its time constant, and in
# all of it.
_SHARES = -np.expm1([-1 / 3, -1.0])
# In time constants, at which a step response is worked out. By the last it has settled.
_TIMES = np.append(np.linspace(0, 5, 151), 40)
_JUST_BEFORE = 1e-9  # rows, so that the jump of a pure delay is seen as one
_CIRCLE = np.array([f(np.linspace(0, 2 * math.pi, 64, endpoint=False)) for f in (np.cos, np.sin)])


def response_of(model: Model, weights: Floats) -> Floats:
    """The delay, time constant and peak, shape (L, 3), of the gain that `weights` adds up."""
    columns = model.columns
    lags = {lag.name: lag for lag in columns.lags}
    reads = [(name,) for name in columns.inputs] + [term.reads for term in columns.terms]
    features = np.flatnonzero(weights)
    own = [lags.get(columns.numeric[j]) or lags.get(reads[j][0]) for j in features]
    parts = (model.slopes * weights)[:, features]
    totals, sizes = parts.sum(axis=1), np.abs(parts)
    if not any(own):
        return np.column_stack([np.zeros((len(totals), 2)), totals])
    lengths = np.array([(lag.delay, lag.time_constant) if lag else (0, 0) for lag in own], float)
    times, responses = _step_responses(parts, *lengths.T)
    peaks = responses[np.arange(len(totals)), np.abs(responses).argmax(axis=1)]
    timing = np.select(
        [
            (sizes.sum(axis=1) <= (1 + _MINOR) * sizes.max(axis=1))[:, None],
            mostly_fades(peaks, totals)[:, None],
        ],
        [lengths[sizes.argmax(axis=1)], lengths[(sizes * lengths.any(axis=1)).argmax(axis=1)]],
        _by_two_points(times, responses, totals),
    )
    return np.column_stack([timing, peaks])


def mostly_fades(peaks: Floats, gains: Floats) -> Flags:
    """Whether a response goes so much further than it ends that no one lag describes it."""
    return np.abs(peaks) > 2 * np.abs(gains)


def _step_responses(parts: Floats, delays: Floats, time_constants: Floats) -> tuple[Floats, Floats]:
    """Some times, and the response at each of terms with these slopes, shape (L, times)."""
    times = np.unique(np.append(delays + np.outer(_TIMES, time_constants), delays - _JUST_BEFORE))
    since = times - delays[:, None]
    ages = np.full(since.shape, np.inf)
    np.divide(np.abs(since), time_constants[:, None], ages, where=time_constants[:, None] > 0)
    return times, parts @ ((since >= 0) * -np.expm1(-ages))


def _by_two_points(times: Floats, responses: Floats, totals: Floats) -> Floats:
    """The one lag whose step response passes through two points of each of these."""
    covered = np.maximum.accumulate(responses / np.where(totals, totals, np.inf)[:, None], axis=1)
    early, late = np.array([_first_times(times, each) for each in covered]).T
    time_constant = np.minimum(1.5 * (late - early), late)
    return np.column_stack([late - time_constant, time_constant])


def _first_times(times: Floats, covered: Floats) -> Floats:
    after = np.searchsorted(covered, _SHARES).clip(1, len(times) - 1)
    pairs = zip(_SHARES, after[:, None] + [-1, 0], strict=True)
    return np.array([np.interp(share, covered[at], times[at]) for share, at in pairs]).clip(0)


def inertia_of(time_constant: float) -> float:
    """The rows by which a first-order lag trails a ramp."""
    return 1 / Lag("", 0, time_constant, 0, 0).rate - 1


def timing_bounds(timing: Floats, change: Floats, reach: Floats) -> Floats:
    """The lowest and highest delay, and then time constant, shape (L, 4).

    They are the extremes over a confidence ellipse of the mean and variance in `GainErrors`, which
    is the profile likelihood where the squared error is quadratic in those two. `change` is the
    ellipse's centre, and `reach` maps the unit circle onto it.
    """
    inertia = np.array([[inertia_of(each)] for each in timing[:, 1]])
    later, wider = change[:, None] + reach @ _CIRCLE
    mean = np.maximum(timing[:, :1] + inertia + later, 0)
    variance = np.maximum(inertia * (1 + inertia) + wider, 0)
    inertias = np.minimum(np.sqrt(variance + 0.25) - 0.5, mean)
    with np.errstate(divide="ignore"):
        found = mean - inertias, 1 / np.log1p(1 / inertias)
    held = [np.column_stack(each) for each in zip(found, timing.T, strict=True)]
    return np.column_stack([end(each, axis=1) for each in held for end in (np.min, np.max)])
