"""Names for the array types that cross module boundaries, and the least that numbers need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Records = NDArray[Any]  # a structured dtype, whose fields kernels read by name

LARGEST = 1e100  # no larger value is learned from, so that sums of squares cannot overflow


def exact(number: float) -> str:
    """The shortest text that reads back as this very number."""
    return repr(float(number)).removesuffix(".0")


def read_only(values: Floats) -> Floats:
    """View users' data as read-only, so that numba compiles one variant for all of it."""
    view = values.view()
    view.flags.writeable = False
    return view
