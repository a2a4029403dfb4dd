"""Which of the sample's rows each fold holds out."""

import math
from typing import Any

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.core.arrays import Flags, Ints

FOLDS = 5
LARGE = 40_000  # independent rows: from here one tree, grown on most of them, is tuned and kept
_LARGE_SHARE, _LARGE_HELD_OUT = 8, 30_000  # it is denied one row in eight, up to about so many
_ENOUGH_HELD_OUT = 2_000  # independent rows: more would hardly change the choices made on them

Splits = list[tuple[Ints, Ints]]  # for each fold: the rows to grow on, and those to test on
UsersSplits = list[tuple[Flags, Flags]]  # the same, among the user's rows


def shuffled_splits(sample: Sample) -> Splits:
    n = len(sample.y)
    step, count = FOLDS, min(FOLDS, math.ceil(_ENOUGH_HELD_OUT * FOLDS / n))
    if n >= LARGE:
        step = max(_LARGE_SHARE, n // _LARGE_HELD_OUT)
    return _holding_out(np.arange(n) % step, count)


def stretch_splits(sample: Sample, longest: float = math.inf) -> Splits:
    """Cut the history into equal stretches of up to so many rows, and deal them to the folds."""
    return _holding_out(stretches(sample, FOLDS, longest), FOLDS)


def stretches(sample: Sample, groups: int, longest: float) -> Ints:
    """Each row's group, when equal stretches of up to so many rows are dealt out in turn."""
    n, order = len(sample.y), sample.in_time
    longest = math.inf if sample.holds_out_fifths else longest
    count, weight = groups * max(math.ceil(n / groups / longest), 1), sample.weight[order]
    stretch = np.empty(n, dtype=np.int64)
    stretch[order] = count * (np.cumsum(weight) - weight / 2) / weight.sum()
    return np.minimum(stretch, count - 1) % groups


def users_splits(data: TrainingSet, cv: Any) -> UsersSplits:
    from sklearn.model_selection import check_cv  # slow to import

    n, splits = len(data.y), []
    for sides in check_cv(cv).split(data.rows, data.y, data.groups):
        train, test = np.zeros((2, n), dtype=bool)
        try:
            train[sides[0]] = test[sides[1]] = True
        except IndexError as error:
            raise ValueError(f"cv must give positions among the {n} rows of X: {error}") from None
        if (train & test).any():
            raise ValueError("cv gives a split that tests on rows that it trains on.")
        splits.append((train, test))
    if not any(data.weight[train].any() and data.weight[test].any() for train, test in splits):
        raise ValueError("cv gives no split with rows to train on and rows to test on.")
    return splits


def given_splits(sample: Sample, given: UsersSplits) -> Splits:
    return _as_positions([(train[sample.source], test[sample.source]) for train, test in given])


def _holding_out(folds: Ints, count: int) -> Splits:
    return _as_positions([(folds != fold, folds == fold) for fold in range(count)])


def _as_positions(pairs: list[tuple[Flags, Flags]]) -> Splits:
    return [
        (np.flatnonzero(train), np.flatnonzero(test))
        for train, test in pairs
        if train.any() and test.any()
    ]
