"""How large a model's errors are, and how long they last.

An error is its row's *scale* times a standardised error. Those are taken to be a sum of first-order
autoregressions, from very quick to very slow, so that any two rows have a known covariance however
far apart they are. The sum is matched to the Haar wavelet variances of the held-out errors, which
is the generalised method of wavelet moments.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.gains.records import ErrorPattern
from emlr_kit.core.model import Model

LEAST_SCALE = 0.1  # of the usual one, since even a quiet row may be put in the wrong leaf
# A row is left out if the lack of an input adds more than this share of its leaf's typical error.
# The prediction is then a guess, and guesses can all err one way.
MOST_GUESSED = 0.5
_TINY = 1e-12  # of the target's spread: the errors of an exact fit are rounding
_QUICKEST = 0.25  # spacings. It leaves neighbours independent, but not rows that are closer still
_RATIO = 3.0  # between the time constants
_SLOWEST = 0.5  # of the history
_PENALTY = 2.0  # in deviance, for each process, as in Akaike's criterion
_REWEIGHTINGS = 4
_OVERLAP = 4  # wavelets start this often in each block


class Memory(NamedTuple):
    """The autoregressions. Their time constants are in spacings."""

    variances: Floats
    time_constants: Floats
    freedom: Floats  # with which the history shows each variance

    def of_sums(self, n_rows: int) -> Floats:
        """Each one's part of the variance of a sum of evenly spaced rows."""
        return np.asarray(
            self.variances * _sum_variances(np.array([n_rows]), self.time_constants)[0]
        )


def leaf_scales(model: Model) -> Floats:
    usual = model.n_rows @ model.noise / model.n_rows.sum()
    least = max(LEAST_SCALE * usual, _TINY * (model.target_spread or 1.0), 1 / LARGEST)
    return np.maximum(model.noise, least)


def row_scales(model: Model, pattern: ErrorPattern, predicted: Floats, leaves: Ints) -> Floats:
    """About the standard deviation of each row's error, by its leaf and its prediction."""
    return np.asarray(
        leaf_scales(model)[leaves] * np.interp(predicted, pattern.levels, pattern.scales)
    )


def filled(values: Floats) -> Floats:
    """With its neighbour's value for each one that is missing."""
    return np.asarray(pd.Series(values).ffill().bfill()) if np.isnan(values).any() else values


def spacings(times: Floats, spacing: float) -> Floats:
    """The time from the row before to each row, in spacings. The first has none before it.

    Rows that share a time, as several units' do, count as consecutive.
    """
    gaps = np.diff(times, prepend=-np.inf) / spacing
    return np.where(gaps > 0, gaps, 1.0)


def wavelet_variances(errors: Floats) -> Floats:
    """Half the mean squared difference of the means of neighbouring blocks of 1, 2, 4, ... rows."""
    sums, found = np.append(0, np.cumsum(errors)), []
    for size in (2**power for power in range(len(errors).bit_length() - 1)):
        stride = max(size // _OVERLAP, 1)
        ends, step = sums[::stride], size // stride
        changes = ends[2 * step :] - 2 * ends[step:-step] + ends[: -2 * step]
        found.append(changes @ changes / (2 * len(changes) * size**2))
    return np.array(found)


def memory_of(pattern: ErrorPattern) -> Memory:
    """Slow processes are admitted only as far as the held-out errors call for them."""
    seen = np.array(pattern.wavelet_variances)
    n, sizes = pattern.n_rows, np.exp2(np.arange(len(seen), dtype=np.float64))
    slower = _RATIO ** np.arange(max(int(np.log(_SLOWEST * n) / np.log(_RATIO)), 0) + 1)
    time_constants = np.append(_QUICKEST, slower)
    once, twice = (
        _sum_variances(sizes, time_constants),
        _sum_variances(sizes + sizes, time_constants),
    )
    expected = (4 * once - twice) / (2 * sizes[:, None] ** 2)
    # Overlapping wavelets of independent errors are worth two thirds of a value for each block.
    freedom = np.maximum((n - 2 * sizes + 1) / (1.5 * sizes), 1)
    best, variances = np.inf, np.zeros(0)
    for count in range(1, len(time_constants) + 1) if seen.all() and len(seen) > 1 else ():
        deviance, trial = _match(expected[:, :count], seen, freedom)
        if (criterion := deviance + _PENALTY * np.count_nonzero(trial)) < best:
            best, variances = criterion, trial
    if len(variances) < 2:  # independent errors, whose mean square says more than any wavelet
        variances = np.array([pattern.mean_square])
    time_constants = time_constants[: len(variances)]
    return Memory(variances, time_constants, np.maximum(n / (1 + 4 * time_constants), 2.0))


def _match(expected: Floats, seen: Floats, freedom: Floats) -> tuple[float, Floats]:
    """The deviance and the likeliest variances, if each wavelet variance is a scaled chi-square."""
    fitted = seen
    for _ in range(_REWEIGHTINGS):
        weight = np.sqrt(freedom) / fitted
        variances = nnls(expected * weight[:, None], seen * weight)[0]
        fitted = expected @ variances
    return float(freedom @ (seen / fitted - 1 - np.log(seen / fitted))), variances


def _sum_variances(n_rows: Floats, time_constants: Floats) -> Floats:
    """Of sums of so many rows of each process, if its variance is one. Shape (sums, processes)."""
    n, rate = n_rows[:, None], -np.expm1(-1 / time_constants)
    return np.asarray(n + 2 * (1 - rate) * (n * rate + np.expm1(-n / time_constants)) / rate**2)
