"""The steps of recursive least squares in covariance form, each O(p²)."""

import math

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
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    """Add a multiple of `source`, over the length of `target`."""
    for j in range(len(target)):
        target[j] += factor * source[j]


@inline
def copy_rows(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@inline
def project(covariance: Floats, inputs: Floats, gain: Floats, size: int) -> float:
    """Write covariance @ inputs to `gain`, and return the variance of the prediction.

    The covariance's `size` is an argument so that, where it is a constant, the loops are unrolled.
    """
    variance = 0.0
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += covariance[i, j] * inputs[j]
        gain[i] = total
        variance += total * inputs[i]
    return max(variance, 0.0)


@inline
def shrink(covariance: Floats, gain: Floats, variance: float, fade: float, size: int) -> None:
    """Take off what an innovation of this total variance teaches, then scale by 1 - fade.

    The caller adds `fade` times a bounded matrix. Unlike division by a forgetting factor, that
    cannot wind the covariance up while an input stands still. `gain` is spoilt.
    """
    # By a root, since the compiler would move a plain division into the inner loop.
    keep, root = 1 - fade, math.sqrt((1 - fade) / variance)
    for i in range(size):
        gain[i] *= root
    for i in range(size):
        own = gain[i]
        for j in range(size):
            covariance[i, j] = keep * covariance[i, j] - own * gain[j]


@inline
def follow(mean: float, value: float, rate: float, least: float) -> float:
    """Move a running mean of errors toward a new one."""
    return max(mean + rate * (value - mean), least)
