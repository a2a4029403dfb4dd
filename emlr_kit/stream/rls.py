"""The steps of recursive least squares in covariance form, each O(p²)."""

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.vectors import add_outer, add_scaled, dot, weigh_rows


@inline
def project(covariance: Floats, inputs: Floats, gain: Floats) -> float:
    """Write covariance @ inputs to `gain`, and return the variance of the prediction."""
    weigh_rows(covariance, inputs, gain)
    return max(dot(gain[: covariance.shape[1]], inputs), 0.0)


@inline
def update(
    equation: Floats, covariance: Floats, gain: Floats, error: float, variance: float, fade: float
) -> None:
    """Learn from an error of this total variance, then scale the covariance by 1 - fade.

    The caller adds `fade` times a bounded matrix. Unlike division by a forgetting factor, that
    cannot wind the covariance up while an input stands still.
    """
    add_scaled(equation, error / variance, gain)
    add_outer(covariance, 1 - fade, (fade - 1) / variance, gain)


@inline
def follow(mean: float, value: float, rate: float, least: float) -> float:
    """Move a running mean of errors toward a new one."""
    return max(mean + rate * (value - mean), least)
