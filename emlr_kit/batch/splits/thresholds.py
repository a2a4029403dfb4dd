"""Moving each threshold to a steadier and shorter number that splits the rows the same way."""

from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.workers import Workers
from emlr_kit.core.tree import Tree

_DIGITS = 6, 9, 12, 15, 17  # tried in turn, up to all that a float has
_NEAR_MIDDLE = 1e-6  # of the gap: how far a shorter number may be from its middle


def tidy_thresholds(tree: Tree, sample: Sample, workers: Workers) -> Tree:
    """Centre each threshold between two neighbouring values of its whole column.

    The middle of a node's own gap is often a value that other rows have, as 2 is between 1 and 3,
    and then a change of units could round new rows to the other side.
    """
    thresholds = tree.threshold.copy()
    movable = (tree.feature >= 0) & (tree.category_start < 0) & np.isfinite(thresholds)

    def tidy(column: int) -> None:
        nodes = np.flatnonzero(movable & (tree.feature == column))
        values = np.sort(sample.rows[:, column])
        at = np.searchsorted(values, thresholds[nodes], side="right")
        thresholds[nodes] = list(map(_middle, values[at - 1].tolist(), values[at].tolist()))

    workers.map(tidy, np.unique(tree.feature[movable]).tolist())
    return replace(tree, threshold=thresholds)


def _middle(below: float, above: float) -> float:
    middle = below / 2 + above / 2
    for short in (0.0, *(float(f"{middle:.{digits}g}") for digits in _DIGITS)):
        if abs(short - middle) <= _NEAR_MIDDLE * (above - below) and short < above:
            return short
    return below
