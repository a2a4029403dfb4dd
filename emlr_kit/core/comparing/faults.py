"""Rows that a comparison cannot go by, since one of them could outweigh a year of sound ones."""

import numpy as np

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.model import Model
from emlr_kit.core.quality.checks import Doubts
from emlr_kit.core.quality.live import AGREEMENT, CODE_WIDTHS


def guessed_variances(model: Model, rows: Floats, doubts: Doubts | None) -> Floats:
    """What each row's missing, frozen and far-off inputs add to the variance of its error."""
    is_missing = np.isnan(rows)
    low, high = model.enforced_limits[0]
    numbers, reach = rows[:, : len(low)], np.where(high > low, CODE_WIDTHS * (high - low), np.inf)
    is_missing[:, : len(low)] |= (numbers < low - reach) | (numbers > high + reach)
    variances = is_missing @ model.missing_error**2
    if doubts is not None:
        variances += np.where(doubts.frozen | is_missing.any(axis=1), doubts.variance, 0)
    return np.asarray(variances)


def wild_labels(model: Model, y: Floats, errors: Floats) -> Flags:
    """Which of some labels, in time order, are spikes or fault codes.

    Such a label is off by more than the whole range of the predictions and zero, so a stop is never
    one. As in a stream, it is a measurement after all if a neighbour is near it but not equal.
    """
    steps = np.abs(np.diff(y, prepend=np.nan, append=np.nan))
    is_confirmed = [
        (each > 0) & (each <= AGREEMENT * np.abs(errors)) for each in (steps[:-1], steps[1:])
    ]
    is_far = np.abs(errors) > np.ptp(np.append(model.output_limits, 0.0))
    return np.asarray(is_far & ~np.any(is_confirmed, axis=0))
