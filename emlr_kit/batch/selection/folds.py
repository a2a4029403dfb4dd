"""Which rows are held out, and the trees that are grown without them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from emlr_kit.batch.leaves.guard import regressor_limits
from emlr_kit.batch.leaves.moments import Moments, measure
from emlr_kit.batch.leaves.shrinkage import Shrinker
from emlr_kit.batch.leaves.solving import group_by_leaf
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.order import runs_in_time
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import cut_back, grow
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.model import Validation
from emlr_kit.core.tree import Tree

FOLDS = 5
_ENOUGH_HELD_OUT = 6_000  # shuffled rows: more would hardly change the choices made on them
_LARGE = 40_000  # shuffled rows: from here one tree, grown on most of them, is tuned and kept
_LARGE_SHARE, _LARGE_HELD_OUT = 8, 30_000  # it is denied one row in eight, up to about so many
# Neighbours in time say much the same, so a small tree needs only so many, or this share of them.
_THINNED_ROWS, _THINNED_SHARE = 3_000, 1 / 8


class HeldOut(NamedTuple):
    """Unless they are shuffled, these rows are in the user's order."""

    rows: Floats
    y: Floats
    weight: Floats
    members: Ints  # their positions in the sample


@dataclass(frozen=True, eq=False)
class Fold:
    """A tree, the moments of the sample's rows that grew it, and the rows that test it."""

    tree: Tree
    moments: Moments
    members: Ints
    held_out: HeldOut
    _shrinkers: dict[bytes, Shrinker] = field(default_factory=dict)

    @cached_property
    def input_limits(self) -> Floats:
        return regressor_limits(self.moments)

    def limited_to(self, leaves: int) -> "Fold":
        """Roughly the fold that would have been grown with this many `usual_leaves`."""
        weight = self.moments.weight
        tree, nodes = cut_back(self.tree, weight * leaves >= 2 * weight[0])
        return Fold(tree, self.moments.at(nodes), self.members, self.held_out)

    def shrinker(self, active: Flags) -> Shrinker:
        """Factoring is the larger part of scoring a fold, so it is done once."""
        if (key := active.tobytes()) not in self._shrinkers:
            self._shrinkers[key] = Shrinker(self.tree, self.moments, active)
        return self._shrinkers[key]


@dataclass(frozen=True, eq=False)
class Plan:
    """How rows are held out. Unless they are shuffled, `splits` flags the user's rows."""

    validation: Validation
    splits: list[tuple[Flags, Flags]]  # for each fold: the rows to grow on, and those to test on

    @property
    def sides(self) -> list[Flags]:
        return [side for split in self.splits for side in split]

    def divide(self, sample: Sample) -> list[tuple[Ints, Ints]]:
        """The sample's rows to grow on and to test on, for each fold."""
        n = len(sample.y)
        if self.validation != "shuffled":
            pairs = [(train[sample.source], test[sample.source]) for train, test in self.splits]
        else:
            step, count = FOLDS, min(FOLDS, n, math.ceil(_ENOUGH_HELD_OUT * FOLDS / n))
            if n >= _LARGE:
                step = max(_LARGE_SHARE, n // _LARGE_HELD_OUT)
            tests = [np.arange(n) % step == fold for fold in range(count)]
            pairs = [(~test, test) for test in tests]
        return [
            (np.flatnonzero(train), np.flatnonzero(test))
            for train, test in pairs
            if train.any() and test.any()
        ]

    def keeps_its_tree(self, sample: Sample) -> bool:
        return self.validation == "shuffled" and len(sample.y) >= _LARGE


def plan_folds(data: TrainingSet, cv: Any) -> Plan:
    if not isinstance(cv, str):
        return Plan("custom", _users_splits(data, cv))
    if cv == "auto":
        used = np.flatnonzero(data.weight)
        rows, y = (each if len(used) == len(each) else each[used] for each in (data.rows, data.y))
        cv = "ordered" if data.dated or runs_in_time(rows, y) else "shuffled"
    if cv == "shuffled":
        return Plan("shuffled", [])
    middles = np.cumsum(data.weight) - data.weight / 2
    block = np.minimum(FOLDS * middles / data.weight.sum(), FOLDS - 1).astype(int)
    return Plan("ordered", [(block != fold, block == fold) for fold in range(FOLDS)])


def grow_fold(
    sample: Sample,
    split: tuple[Ints, Ints],
    settings: Settings,
    workers: Workers,
    thin: bool = False,
) -> Fold:
    """If `thin`, only some of the rows choose the splits, and as large a share test them."""
    (train, test), share = split, 1.0
    if thin:
        share = min(max(_THINNED_ROWS / len(train), _THINNED_SHARE), 1.0)
    # The sample is shuffled, so its first rows are as good as any.
    some, test = (rows[: math.ceil(share * len(rows))] for rows in split)
    grown = grow(sample, some.astype(np.uint32), settings, workers)
    tree, grouped = grown.tree, grown.grouped(sample)
    if len(some) < len(train):
        grouped = group_by_leaf(tree, sample.rows, sample.y, sample.weight, train)
    moments = measure(tree, grouped, np.full((tree.n_leaves, sample.n_regressors), np.nan), workers)
    if settings.cv != "shuffled":
        test = test[np.argsort(sample.source[test])]
    held_out = HeldOut(sample.rows[test], sample.y[test], sample.weight[test], test)
    return Fold(tree, moments, train, held_out)


def _users_splits(data: TrainingSet, cv: Any) -> list[tuple[Flags, Flags]]:
    n, splits = len(data.y), []
    for sides in check_cv(cv).split(data.rows, data.y):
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
