"""Delays and time constants to the least squared error, by Levenberg and Marquardt's method."""

import numpy as np

from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.lags.regression import Regression, with_ridge
from emlr_kit.core.arrays import Floats

# Dampings, and whether delays move, tried in turn until a step lowers the error. The error has a
# kink at each whole delay, where only a step that leaves the delay alone may be downhill.
_ATTEMPTS = ((0.0, True), (0.1, True), (0.0, False), (1.0, False))
_SETTLED = 1e-3  # a step that gains less than this share of the error is the last
WORTH_A_TERM = 0.03  # of the error: for less, the shorter equation is the better one
# Starts for two lags in series. One term that stands in for them is too late and too slow, so these
# are rows before its delay, and shares of its inertia.
_EARLIER, _SHARES = (0, 1, 2, 4, 8), ((1 / 2, 1 / 4), (1 / 2, 1 / 12))
_SERIES_STEPS = 6


def refine(
    regression: Regression, fixed: list[Term], terms: list[Term], steps: int, delays: bool = True
) -> list[Term]:
    """Move all of `terms` together, since one column's lag can stand in for another's."""
    if not terms:
        return terms
    lowest = np.array([[delays and is_ambiguous(regression, term), 0.0] for term in terms])
    terms = [
        term._replace(delay=max(term.delay, least))
        for term, least in zip(terms, lowest[:, 0].tolist(), strict=True)
    ]
    slopes, residuals = regression.solve(terms + fixed)
    for _ in range(steps):
        error, now = residuals @ residuals, np.array([term[1:3] for term in terms])
        curvature, descent = _linearise(regression, terms, fixed, slopes, residuals)
        reach = (1 + now[:, 1:] + now / 2).ravel()  # as far as the linearisation may hold
        curvature += np.diag(_SETTLED * error / reach**2)
        for damping, with_delays in _ATTEMPTS:
            free = (now > lowest).ravel() | (descent > 0)
            free[::2] &= delays and with_delays
            damped = (curvature + damping * np.diag(np.diag(curvature)))[np.ix_(free, free)]
            step, moved = np.linalg.solve(with_ridge(damped), descent[free]), now.flatten()
            moved[free] += step / np.max(np.abs(step) / reach[free], initial=1)
            pairs = np.clip(moved.reshape(-1, 2), lowest, regression.history.longest).tolist()
            trial = [
                term._replace(delay=delay, inertia=inertia)
                for term, (delay, inertia) in zip(terms, pairs, strict=True)
            ]
            trial_slopes, left = regression.solve(trial + fixed)
            if left @ left < error:
                terms, slopes, residuals = trial, trial_slopes, left
                break
        if residuals @ residuals >= (1 - _SETTLED) * error:
            break
    return terms


def in_series(
    regression: Regression, fixed: list[Term], terms: list[Term], source: int
) -> list[Term]:
    """Let two lags in series replace a column's terms, if they do better.

    They come to the difference of two terms with one delay. Found one term at a time, they would
    be a staircase of longer and longer delays.
    """
    own = [term for term in terms if term.source == source]
    others = [term for term in terms if term.source != source]
    first, slowest = min(own), max(term.inertia for term in own)
    pairs = [
        [first._replace(delay=delay, inertia=share * slowest) for share in shares]
        for delay in sorted({max(round(first.delay) - rows, 0) for rows in _EARLIER})
        for shares in _SHARES
    ]
    regression.columns([term for pair in pairs for term in pair])  # in one pass
    pair = min(pairs, key=lambda pair: regression.error(pair + others + fixed))
    trial = others + refine(regression, others + fixed, pair, _SERIES_STEPS, delays=False)
    # It is the best of many starts, so it counts as one term more than it is.
    allowed = regression.error(terms + fixed) * (1 + WORTH_A_TERM) ** (len(own) - len(pair) - 1)
    return trial if regression.error(trial + fixed) < allowed else terms


def is_ambiguous(regression: Regression, term: Term) -> bool:
    """Beside its unlagged column, a straight term does the same with any delay up to one."""
    return not term.curved and term.source in regression.baseline.sources


def _linearise(
    regression: Regression,
    terms: list[Term],
    fixed: list[Term],
    slopes: list[Floats],
    residuals: Floats,
) -> tuple[Floats, Floats]:
    """The normal equations for a step in each delay and inertia, with the slopes free to follow."""
    jacobian = regression.reduce(np.concatenate(list(map(regression.derivatives, terms, slopes))))
    columns = np.concatenate(regression.columns(terms + fixed))
    overlap = columns @ jacobian.T
    taken = overlap.T @ np.linalg.solve(with_ridge(columns @ columns.T), overlap)
    return jacobian @ jacobian.T - taken, jacobian @ residuals
