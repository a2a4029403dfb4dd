"""Comparing two fits by their errors on the same held-out rows."""

import math

import numpy as np

from emlr_kit.batch.selection.calibration import HeldOutErrors

CLEAR_GAIN = 0.2  # of the squared error, which is a tenth of its root
_STRETCHES = 10  # of time; neighbouring errors are alike, so each stretch counts as one test


def improvement(before: HeldOutErrors, after: HeldOutErrors) -> float:
    """The fall in mean absolute error, in standard errors: a paired t statistic by batch means."""
    _, in_before, in_after = np.intersect1d(before.rows, after.rows, return_indices=True)
    falls = np.abs(before.errors[in_before]) - np.abs(after.errors[in_after])
    if len(falls) < _STRETCHES or not falls.any():
        return 0.0
    falls /= np.abs(falls).max()  # so that no square overflows
    means = np.array([stretch.mean() for stretch in np.array_split(falls, _STRETCHES)])
    standard_error = means.std(ddof=1) / math.sqrt(_STRETCHES)
    return float(means.mean() / max(standard_error, np.finfo(float).eps))
