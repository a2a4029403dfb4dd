"""Small sums that the stream's parts share."""

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline

SLOW_RATE = 0.005  # of a running mean that looks back some 200 labels
MOST_ERROR = 8.0  # one error counts as at most this many usual ones


@inline
def dot(first: Floats, second: Floats) -> float:
    """The sum of the products over the length of `first`."""
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@inline
def follow(mean: float, value: float, rate: float, least: float) -> float:
    """Move a running mean of errors toward a new one."""
    return max(mean + rate * (value - mean), least)
