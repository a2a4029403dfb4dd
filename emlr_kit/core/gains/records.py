"""What a fit records of how far its model can be trusted."""

from typing import NamedTuple

from emlr_kit.core.arrays import Floats


class GainErrors(NamedTuple):
    """For L leaves, and the G gains that `totals.list_gains` gives for each.

    A lagged input's timing is two numbers, in rows: the mean and the variance of the time that its
    effect takes to arrive. Unlike a delay and a time constant, the data tells them apart even where
    the time constant is near zero.
    """

    estimates: Floats  # (L, G): by least squares, free of shrinkage and signs
    standard_errors: Floats  # (L, G): infinite where the rows cannot show the gain
    freedom: Floats  # (L,): the degrees of freedom of Student's distribution
    timing_changes: Floats  # (lagged inputs, 2): from the model's timing to the best one
    timing_roots: Floats  # (lagged inputs, 2, 2): R, where R R' is their covariance
    timing_freedom: float


class ErrorPattern(NamedTuple):
    """The held-out errors' size and course in time. `core.comparing.noise` explains its terms."""

    n_rows: int  # that it was measured on
    n_fitted: int  # the labelled rows of the fit
    period: tuple[float, float] | None  # the history's first and last seconds, if it was dated
    spacing: float  # the usual time between its labels: in seconds if dated, and else in rows
    levels: tuple[float, ...]  # some predictions, in rising order
    scales: tuple[float, ...]  # at each, a row's scale over its leaf's
    mean_square: float  # of the standardised errors
    wavelet_variances: tuple[float, ...]  # of the same
    limits: tuple[float, ...]  # of the cumulative sums in `core.comparing.cusum`


class HeldOutScores(NamedTuple):
    """The errors on rows that the equations were not fitted to, and a plain line's on those rows.

    The line is least squares in the model's columns as they come, with no rules or derived terms.
    """

    n_rows: int
    mae: float
    rmse: float
    line_mae: float
    line_rmse: float
    pattern: ErrorPattern
