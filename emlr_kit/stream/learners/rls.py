"""The steps of recursive least squares in covariance form, each O(p²)."""

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline


@inline
def dot(first: Floats, second: Floats) -> float:
    """The sum of the products over the length of `first`."""
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@inline
def project(covariance: Floats, inputs: Floats, gain: Floats) -> float:
    """Write covariance @ inputs to `gain`, and return the variance of the prediction."""
    variance = 0.0
    for i in range(len(covariance)):
        gain[i] = dot(covariance[i], inputs)
        variance += gain[i] * inputs[i]
    return max(variance, 0.0)


@inline
def correct(
    equation: Floats,
    covariance: Floats,
    gain: Floats,
    innovation: float,
    variance: float,
    fade: float,
) -> None:
    """Learn from an innovation of this total variance, then scale the covariance by 1 - fade.

    The caller adds `fade` times a bounded matrix. Unlike division by a forgetting factor, that
    cannot wind the covariance up while an input stands still.
    """
    step, keep, shrink = innovation / variance, 1 - fade, (fade - 1) / variance
    for i in range(len(equation)):
        equation[i] += step * gain[i]
        scaled = shrink * gain[i]
        for j in range(len(equation)):
            covariance[i, j] = keep * covariance[i, j] + scaled * gain[j]


@inline
def follow(mean: float, value: float, rate: float, least: float) -> float:
    """Move a running mean of errors toward a new one."""
    return max(mean + rate * (value - mean), least)
