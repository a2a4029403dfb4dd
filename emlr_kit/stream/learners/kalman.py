"""A Kalman filter for the coefficients of a regression, with stabilised forgetting.

A filter of n coefficients is one array of n + 1 rows: the coefficients, and then their covariance.
Zeros pad each row to a multiple of `LANES`. The covariance relaxes toward a bounded prior. Division
by a forgetting factor would instead wind it up while an input stands still.

Two filters whose predictions add up are updated by calling `project` on each, and then `correct`
on each with the sum of the variances. That leaves out the covariance between them.
"""

import math

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.lanes import LANES, add, load, store, times

COEFFICIENTS, COVARIANCE = range(2)  # the first row of each


def start(coefficients: Floats, covariance: Floats) -> Floats:
    """One filter or a stack of them, from shapes (..., n) and (..., n, n)."""
    *stack, n = coefficients.shape
    state = np.zeros((*stack, n + 1, _padded(n)))
    state[..., COEFFICIENTS, :n] = coefficients
    state[..., COVARIANCE:, :n] = covariance
    return state


def unpadded(state: Floats) -> Floats:
    """A view of shape (..., n + 1, n)."""
    return state[..., : state.shape[-2] - 1]


def room_for_gains(n: int) -> Floats:
    """For two filters of up to n coefficients."""
    return np.zeros((2, _padded(n)))


def _padded(n: int) -> int:
    return math.ceil(n / LANES) * LANES


@inline
def predict(state: Floats, inputs: Floats) -> float:
    """Any inputs beyond the filter's n are ignored, here and below."""
    total = 0.0
    for j in range(len(state) - 1):
        total += state[COEFFICIENTS, j] * inputs[j]
    return total


@inline
def project(state: Floats, inputs: Floats, gain: Floats) -> float:
    """Write covariance @ inputs to `gain`, and return the variance of the prediction."""
    n = len(state) - 1
    for j in range(0, n, LANES):
        total = times(inputs[0], load(state[COVARIANCE], j))
        for i in range(1, n):
            total = add(total, times(inputs[i], load(state[COVARIANCE + i], j)))
        store(gain, j, total)
    variance = 0.0
    for i in range(n):
        variance += gain[i] * inputs[i]
    return max(variance, 0.0)


@inline
def correct(
    state: Floats,
    gain: Floats,
    innovation: float,
    variance: float,
    forgotten: float,
    prior_size: float,
    prior: Floats,
) -> None:
    """Learn from an innovation of this total variance. `gain` is from `project`.

    The covariance then moves the share `forgotten` of its way to `prior_size` * diag(`prior`).
    """
    n = len(state) - 1
    kept = 1 - forgotten
    step = innovation / variance
    root = math.sqrt(kept / variance)  # on both factors, so that the covariance stays symmetric
    for j in range(0, n, LANES):
        gains = load(gain, j)
        store(state[COEFFICIENTS], j, add(load(state[COEFFICIENTS], j), times(step, gains)))
        scaled_gains = times(root, gains)
        for i in range(n):
            row = state[COVARIANCE + i]
            store(row, j, add(times(kept, load(row, j)), times(-root * gain[i], scaled_gains)))
    for i in range(n):
        # An input that has only now begun to vary gets its whole prior at once.
        share = forgotten if state[COVARIANCE + i, i] else 1.0
        state[COVARIANCE + i, i] += share * prior_size * prior[i]
