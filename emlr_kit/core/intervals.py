"""Prediction intervals, and how they widen for a row that the equations cannot take as it is.

On each side of the prediction an interval reaches

    hypot(noise * quantile, normal_quantile * sqrt(variance)) + stretch

where `variance` sums the squared `missing_error` of each feature that is missing or held at a
limit, and `stretch` is all that the guard kept out of the prediction, or may have put into it.
"""

import math
from statistics import NormalDist

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import Cells, Equations, cell, clamp

# The coverages at which `Model.error_quantiles` is tabulated.
COVERAGES = np.concatenate([np.arange(100) / 100, [0.995, 0.998, 0.999, 1.0]])


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, but is {coverage!r}.")


def normal_quantile(coverage: float) -> float:
    """How many standard deviations on each side hold this share of a normal distribution."""
    return -NormalDist().inv_cdf((1 - coverage) / 2)


@inline
def reach(usual: float, normal: float, variance: float, stretch: float) -> float:
    """How far an interval reaches on one side, where a sound row's would reach `usual`."""
    return (math.hypot(usual, normal * math.sqrt(variance)) if variance else usual) + stretch


@inline
def input_widening(
    value: float, slope: float, centre: float, low: float, high: float, missing_error: float
) -> tuple[float, float]:
    """One numeric feature's part of the variance and of the stretch.

    A held value may be a fault or may be true, so its interval allows for both.
    """
    if low <= value <= high and abs(value) < np.inf:
        return 0.0, 0.0
    held = value < low or value > high
    stretch = abs(slope * (clamp(value, -LARGEST, LARGEST) - centre)) if held else 0.0
    return missing_error**2, stretch


@lean_kernel
def widen(
    equations: Equations,
    missing_error: Floats,
    cells: Cells,
    leaves: Ints,
    normal: float,
    reaches: Floats,
) -> None:
    """Turn `reaches`, shape (n, 2), from those of sound rows into those of these rows."""
    limits = equations.input_limits
    for row, leaf in enumerate(leaves):
        variance = stretch = 0.0
        for j in range(len(missing_error)):
            value = cell(cells, row, j)
            if j < limits.shape[1]:
                slope = equations.slopes[leaf, j]
                centre = equations.centre[leaf, j]
                more, further = input_widening(
                    value, slope, centre, limits[0, j], limits[1, j], missing_error[j]
                )
                variance, stretch = variance + more, stretch + further
            elif value != value:
                variance += missing_error[j] ** 2
        for side in range(2):
            reaches[row, side] = reach(reaches[row, side], normal, variance, stretch)
