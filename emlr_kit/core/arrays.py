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


def standardised(table: Floats) -> Floats:
    """Each column with a mean of zero and a spread of one. A missing value counts as the mean."""
    is_known = ~np.isnan(table)
    counts = np.maximum(is_known.sum(axis=0), 1)
    centred = np.where(is_known, table - np.nansum(table, axis=0) / counts, 0.0)
    spreads = np.sqrt((centred**2).sum(axis=0) / counts)
    return np.asarray(centred / np.where(spreads > 0, spreads, np.inf))


def spread_out(rows: Ints, most: int) -> Ints:
    """Some of the rows, in order, at random: a fixed stride could keep to one time of day."""
    if len(rows) <= most:
        return rows
    edges = np.linspace(0, len(rows), most + 1).astype(np.int64)
    return np.asarray(rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])])
