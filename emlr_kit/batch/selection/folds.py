"""The trees that are grown without some of the rows, and the rows that test them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.batch.leaves.guard import output_limits, regressor_limits
from emlr_kit.batch.leaves.moments import Moments, measure
from emlr_kit.batch.leaves.shrinkage import NodeEquations, Shrinker
from emlr_kit.batch.leaves.solving import group_by_leaf
from emlr_kit.batch.rows.sample import Prior, Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import cut_back, grow
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.evaluation import Equations
from emlr_kit.core.model import UNBOUNDED, no_limits
from emlr_kit.core.tree import Tree

# Neighbours in time say much the same, so a small tree needs only so many, or this share of them.
_THINNED_ROWS, _THINNED_SHARE = 2_000, 1 / 8
_ALL = slice(None)


class HeldOut(NamedTuple):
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
    prior: Prior  # the sample's
    _shrinkers: dict[bytes, Shrinker] = field(default_factory=dict)
    pruned: dict[Any, Any] = field(default_factory=dict)  # what each recipe has made of it

    @cached_property
    def input_limits(self) -> Floats:
        return regressor_limits(self.moments)

    def limited_to(self, leaves: int) -> "Fold":
        """Roughly the fold that would have been grown with this many `usual_leaves`."""
        weight = self.moments.weight
        tree, nodes = cut_back(self.tree, weight * leaves >= 2 * weight[0])
        return Fold(tree, self.moments.at(nodes), self.members, self.held_out, self.prior)

    def shrinker(self, active: Flags) -> Shrinker:
        """Factoring is the larger part of scoring a fold, so it is done once."""
        if (key := active.tobytes()) not in self._shrinkers:
            regressors = np.flatnonzero(active)
            self._shrinkers[key] = Shrinker(self.tree, self.moments, regressors, self.prior)
        return self._shrinkers[key]

    def limits(self, outputs: Floats, settings: Settings) -> tuple[Floats, Floats]:
        """The input and output limits that a model would enforce, given the guard's `outputs`."""
        inputs = self.input_limits
        if not settings.guard:
            inputs, outputs = no_limits(inputs.shape[1]), no_limits(outputs.shape[1])
        return inputs, np.clip(outputs, *settings.target_bounds or UNBOUNDED)

    def equations(
        self, found: NodeEquations, active: Flags, settings: Settings, nodes: Ints | slice = _ALL
    ) -> Equations:
        """What some `nodes` would predict as leaves, with the equations of `shrinker(active)`."""
        limits = self.limits(output_limits(self.moments, found)[:, nodes], settings)
        centre = self.shrinker(active).mean[nodes]
        return Equations.of(found.level[nodes], centre, found.slopes[nodes], *limits)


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
    held_out = HeldOut(sample.rows[test], sample.y[test], sample.weight[test], test)
    return Fold(tree, moments, train, held_out, sample.prior)
