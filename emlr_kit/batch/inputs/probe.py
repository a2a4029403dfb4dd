"""A small tree over all the columns, which shows where a straight line would miss one.

With independent errors, a split that saves more than chance would is real. But a tree can follow a
history's slow noise through any slow column, so there a column's splits must also save error on
stretches of time that the tree has not seen.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.folds import HeldOut, grow_fold
from emlr_kit.batch.selection.regimes import find_regimes
from emlr_kit.batch.selection.sizing import SMALL_TREE, grow_on_all
from emlr_kit.batch.selection.splitting import stretches
from emlr_kit.batch.selection.tuning import Recipe, node_errors
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import cut_back
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, standardised
from emlr_kit.core.tree import Tree

_STRENGTH = 1.0  # little shrinkage, so that a regime's equation is its own
_STRETCHES = 20  # whose sums give a slope's variance
_MOST_ROWS = 4_000  # in those sums
_FEWEST_ROWS = 2 * _STRETCHES  # from which errors can be seen to be alike
# The two trees that test each other's stretches: their size, their shrinkage, and the stretches.
_TEST_LEAVES, _TEST_STRENGTH, _TESTS = 24, 100.0, 10
_CLEAR = 1.5  # standard errors of the saving
_LEAST_SHARE = 0.01  # of the squared error, which a column's splits must save beyond chance
_PLAIN_SHARE = 0.25  # of the squared error, which chance does not save if errors are independent
_TINY = 1e-300  # so that a constant target's errors can be divided by


class Probe(NamedTuple):
    """The last arrays are by the sample's columns."""

    tree: Tree  # with the splits that earn their place
    moments: Moments
    is_split: Flags  # whether the column's splits earn it a place
    correlation_times: Floats  # so many rows say as much of its slope as one independent row
    persistence: float  # the correlation of each error with the one before


def grow_probe(sample: Sample, required: Flags, settings: Settings, workers: Workers) -> Probe:
    """The splits on the `required` columns stay, whatever they save."""
    n, times, regimes = len(sample.y), np.ones(len(required)), None
    persistence = 0.0
    small = replace(settings, usual_leaves=SMALL_TREE, cv="ordered")
    whole = grow_on_all(sample, small, workers)
    # Akaike's charge for one more equation, and what the best of all cuts would save by chance.
    penalty = 2 * (sample.n_regressors + 2) + 2 * math.log(n * len(required))
    recipe = Recipe(_STRENGTH, penalty, np.ones(sample.n_regressors, dtype=bool))
    if settings.cv != "shuffled" and n >= _FEWEST_ROWS:
        regimes = find_regimes(sample, whole)
        times, persistence = _likeness_in_time(sample, regimes.errors)
        penalty += 2 * regimes.correlation_time
    tree, nodes, equations = replace(recipe, penalty=penalty).apply(whole)
    errors = equations.squared_error[nodes]
    by_chance = penalty * equations.variance[nodes]
    shares = _savings(tree, errors, len(required), by_chance)
    shares /= errors[tree.feature < 0].sum() + _TINY
    is_split = shares > _LEAST_SHARE
    if regimes is not None:
        stretch = stretches(sample, _TESTS, regimes.longest_stretch)
        is_split = _help_when_held_out(sample, stretch, recipe, small, workers)
        # A regime that came only once cannot be held out.
        is_split |= regimes.leave_independent_errors & (shares > _PLAIN_SHARE)
    tree, kept = cut_back(tree, (is_split | required)[tree.feature])
    return Probe(tree, whole.moments.at(nodes[kept]), is_split, times, persistence)


def _help_when_held_out(
    sample: Sample,
    stretch: Ints,
    recipe: Recipe,
    settings: Settings,
    workers: Workers,
) -> Flags:
    """Grow a tree on every other stretch, test it on the rest, and then the other way round."""
    settings = replace(settings, usual_leaves=_TEST_LEAVES)
    recipe = replace(recipe, strength=_TEST_STRENGTH)
    savings, total = np.zeros((_TESTS, len(sample.features))), 0.0
    for half in (0, 1):
        split = np.flatnonzero(stretch % 2 != half), np.flatnonzero(stretch % 2 == half)
        if not len(split[0]):  # a few rows have all the weight
            continue
        fold = grow_fold(sample, split, settings, workers, thin=True)
        tree, nodes, fitted = recipe.apply(fold)
        equations = fold.equations(fitted, recipe.active, settings, nodes)
        for test in range(half, _TESTS, 2):
            inside = stretch[fold.held_out.members] == test
            rows = HeldOut._make(each[inside] for each in fold.held_out)
            errors = node_errors(tree, equations, rows)[:, 0]
            savings[test] = _savings(tree, errors, len(sample.features))
            total += min(errors[0], errors[tree.feature < 0].sum())
    savings /= total or 1.0
    standard_error = savings.std(axis=0, ddof=1) * math.sqrt(_TESTS)
    return np.asarray(savings.sum(axis=0) > np.maximum(_CLEAR * standard_error, _LEAST_SHARE))


def _savings(tree: Tree, errors: Floats, n_columns: int, by_chance: Floats | None = None) -> Floats:
    """What each column's splits save, given each node's squared error."""
    splits = np.flatnonzero(tree.feature >= 0)
    saved = errors[splits] - errors[tree.left[splits]] - errors[tree.right[splits]]
    if by_chance is not None:
        saved = np.maximum(saved - by_chance[splits], 0)
    return np.asarray(np.bincount(tree.feature[splits], saved, n_columns), dtype=np.float64)


def _likeness_in_time(sample: Sample, errors: Floats) -> tuple[Floats, float]:
    """A probe's `correlation_times`, by batch means, and its `persistence`."""
    n, order = len(errors), np.argsort(sample.clock, kind="stable")
    some = order[:: -(-n // _MOST_ROWS)]
    scores = standardised(sample.rows[some]) * standardised(errors[some, None])
    sums = np.add.reduceat(scores, np.arange(_STRETCHES) * len(some) // _STRETCHES)
    excess = np.maximum(sums.var(axis=0, ddof=1) * _STRETCHES / len(some) - 1, 0)
    in_time = standardised(errors[order, None])[:, 0]
    return 1 + excess * n / len(some), float(in_time[1:] @ in_time[:-1] / n)
