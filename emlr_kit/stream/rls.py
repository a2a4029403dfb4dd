"""The steps of recursive least squares in covariance form, each O(p²)."""

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.vectors import combine, dot


@inline
def project(covariance: Floats, inputs: Floats, gain: Floats) -> float:
    """Write covariance @ inputs to `gain`, and return the variance of the prediction."""
    variance = 0.0
    for i in range(len(covariance)):
        gain[i] = dot(covariance[i], inputs)
        variance += gain[i] * inputs[i]
    for i in range(len(covariance), covariance.shape[1]):
        gain[i] = 0.0
    return max(variance, 0.0)


@inline
def update(
    equation: Floats, covariance: Floats, gain: Floats, error: float, variance: float, fade: float
) -> None:
    """Learn from an error of this total variance, then scale the covariance by 1 - fade.

    The caller adds `fade` times a bounded matrix. Unlike division by a forgetting factor, that
    cannot wind the covariance up while an input stands still.
    """
    combine(equation, 1.0, gain, error / variance)
    shrink = (1 - fade) / variance
    for i in range(len(covariance)):
        combine(covariance[i], 1 - fade, gain, -shrink * gain[i])


@inline
def follow(mean: float, value: float, rate: float, least: float) -> float:
    """Move a running mean of errors toward a new one."""
    return max(mean + rate * (value - mean), least)
