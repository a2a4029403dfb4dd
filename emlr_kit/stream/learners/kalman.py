"""A Kalman filter for the coefficients of a regression, with stabilised forgetting.

A filter of n coefficients is one array of shape (n + 1, n): the coefficients, and then their
covariance. The covariance relaxes toward a bounded prior. Division by a forgetting factor would
instead wind it up while an input stands still.

Two filters whose predictions add up are updated by calling `project` on each, and then `correct`
on each with the sum of the variances. That leaves out the covariance between them.
"""

import math

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline

COEFFICIENTS, COVARIANCE = range(2)  # the first row of each


def start(coefficients: Floats, covariance: Floats) -> Floats:
    """One filter or a stack of them, from shapes (..., n) and (..., n, n)."""
    covariance = np.broadcast_to(covariance, (*coefficients.shape, coefficients.shape[-1]))
    return np.ascontiguousarray(np.concatenate([coefficients[..., None, :], covariance], axis=-2))


@inline
def predict(state: Floats, inputs: Floats) -> float:
    """Any inputs beyond the filter's n are ignored, here and below."""
    total = 0.0
    for j in range(state.shape[1]):
        total += state[COEFFICIENTS, j] * inputs[j]
    return total


@inline
def project(state: Floats, inputs: Floats, gain: Floats) -> float:
    """Write covariance @ inputs to `gain`, and return the variance of the prediction."""
    variance = 0.0
    for i in range(state.shape[1]):
        total = 0.0
        for j in range(state.shape[1]):
            total += state[COVARIANCE + i, j] * inputs[j]
        gain[i] = total
        variance += total * inputs[i]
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
    """Learn from an innovation of this total variance. `gain`, from `project`, is overwritten.

    The covariance then moves the share `forgotten` of its way to `prior_size` * diag(`prior`).
    """
    n = state.shape[1]
    kept = 1 - forgotten
    step = innovation / variance
    root = math.sqrt(kept / variance)  # the compiler would move a division into the inner loop
    for j in range(n):
        state[COEFFICIENTS, j] += step * gain[j]
        gain[j] *= root
    for i in range(n):
        row_gain = gain[i]
        for j in range(n):
            state[COVARIANCE + i, j] = kept * state[COVARIANCE + i, j] - row_gain * gain[j]
    for i in range(n):
        # An input that has only now begun to vary gets its whole prior at once.
        share = forgotten if state[COVARIANCE + i, i] else 1.0
        state[COVARIANCE + i, i] += share * prior_size * prior[i]
