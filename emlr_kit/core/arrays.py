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
    columns = np.array(table.T, np.float64, order="C")  # NumPy sums along rows far faster
    is_missing = np.isnan(columns)
    counts = np.maximum(len(table) - is_missing.sum(axis=-1, keepdims=True), 1)
    columns[is_missing] = 0
    columns -= columns.sum(axis=-1, keepdims=True) / counts
    columns[is_missing] = 0
    spreads = np.sqrt(np.vecdot(columns, columns)[..., None] / counts)
    columns /= np.where(spreads > 0, spreads, np.inf)
    return columns.T


def spread_out(rows: Ints, most: int) -> Ints:
    """Some of the rows, in order, at random: a fixed stride could keep to one time of day."""
    if len(rows) <= most:
        return rows
    edges = np.linspace(0, len(rows), most + 1).astype(np.int64)
    return np.asarray(rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])])
