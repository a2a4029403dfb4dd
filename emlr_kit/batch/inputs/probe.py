"""A small tree over all the columns, which shows where a straight line would miss one.

With independent errors, a split that saves more than chance would is real. But a tree can follow a
history's slow noise through any slow column, so there a column's splits must also save error on
stretches of time that the tree has not seen.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from emlr_kit.batch.inputs.stepwise import by_chance
from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.rows.sample import MISSING, Sample
from emlr_kit.batch.selection.folds import HeldOut, grow_fold
from emlr_kit.batch.selection.regimes import find_regimes
from emlr_kit.batch.selection.splitting import stretches
from emlr_kit.batch.selection.tuning import Recipe, node_errors
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import cut_back
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, standardised
from emlr_kit.core.evaluation import predict, route
from emlr_kit.core.tree import Tree

_LEAVES = 32
_STRENGTH = 1.0  # little shrinkage, so that a regime's equation is its own
_LEAST_SHARE = 0.01  # of the squared error, which a column's splits must save beyond chance
_PLAIN_SHARE = 0.25  # which chance does not save if the errors are independent
_TINY = 1e-300  # so that a constant target's errors can be divided by
_STRETCHES = 20  # whose sums give a slope's variance
_FEWEST_ROWS, _MOST_ROWS = 2 * _STRETCHES, 4_000  # in those sums
# The two trees that test each other's stretches: their size, their shrinkage, and the stretches.
_TEST_LEAVES, _TEST_STRENGTH, _TESTS = 24, 100.0, 10


class Probe(NamedTuple):
    tree: Tree  # with the splits that earn their place
    moments: Moments
    is_split: Flags  # (columns,): whether its splits earn it a place
    correlation_times: Floats  # (columns,): so many rows say as much of a slope as one would alone
    persistence: float  # the correlation of each error with the one before


def grow_probe(sample: Sample, required: Flags, settings: Settings, workers: Workers) -> Probe:
    """The splits on the `required` columns stay, whatever they save."""
    n, count = len(sample.y), len(required)
    small = replace(settings, usual_leaves=_LEAVES, cv="ordered")  # which searches fewer cuts
    whole = grow_fold(sample, (np.arange(n), np.arange(0)), small, workers, thin=True)
    # Akaike's charge for one more equation, and what the best of all cuts would save by chance.
    penalty = 2 * (sample.n_regressors + 2) + 2 * math.log(n * count)
    recipe = Recipe(_STRENGTH, penalty, np.ones(sample.n_regressors, dtype=bool))
    regimes, times, persistence, memory = None, np.ones(count), 0.0, 0.0
    if settings.cv != "shuffled" and n >= _FEWEST_ROWS:
        regimes = find_regimes(sample, whole)
        times, persistence = _likeness_in_time(sample, regimes.errors)
        memory = regimes.correlation_time
    penalty += 2 * memory
    tree, nodes, fitted = replace(recipe, penalty=penalty).apply(whole)
    errors = fitted.squared_error[nodes]
    savings = _savings(tree, errors, count, penalty * fitted.variance[nodes])
    shares = savings / (errors[tree.feature < 0].sum() + _TINY)
    is_split = shares > _LEAST_SHARE
    if regimes is not None and (is_split & ~required).any():
        stretch = stretches(sample, _TESTS, regimes.longest_stretch)
        is_split &= _help_when_held_out(sample, stretch, recipe, small, workers)
        # A regime that came only once cannot be held out.
        is_split |= regimes.leave_independent_errors & (shares > _PLAIN_SHARE)
    # A tree that is grown on some of the rows can miss a rare category, which has no slope to show.
    if len(unseen := np.flatnonzero((sample.n_categories > 0) & ~is_split & ~required)):
        equations = whole.equations(fitted, recipe.active, small, nodes[tree.leaf_nodes])
        left = sample.y - predict(equations, sample.rows, route(tree, sample.rows))
        is_split[unseen] = [_differ(sample, each, left, max(memory, 1)) for each in unseen.tolist()]
    tree, kept = cut_back(tree, (is_split | required)[tree.feature])
    return Probe(tree, whole.moments.at(nodes[kept]), is_split, times, persistence)


def _help_when_held_out(
    sample: Sample, stretch: Ints, recipe: Recipe, settings: Settings, workers: Workers
) -> Flags:
    """Grow a tree on every other stretch, test it on the rest, and then the other way round."""
    settings = replace(settings, usual_leaves=_TEST_LEAVES)
    recipe = replace(recipe, strength=_TEST_STRENGTH)
    savings, total = np.zeros((_TESTS, len(sample.features))), _TINY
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
    savings /= total
    standard_error = savings.std(axis=0, ddof=1) * math.sqrt(_TESTS)
    # About what the best of so many useless columns would reach.
    chance = ndtri(1 - 1 / (len(sample.splitters) + 1)) * standard_error
    return np.asarray(savings.sum(axis=0) > np.maximum(chance, _LEAST_SHARE))


def _savings(tree: Tree, errors: Floats, n_columns: int, chance: Floats | None = None) -> Floats:
    """What each column's splits save, beyond `chance`, given each node's squared error."""
    splits = np.flatnonzero(tree.feature >= 0)
    saved = errors[splits] - errors[tree.left[splits]] - errors[tree.right[splits]]
    if chance is not None:
        saved = np.maximum(saved - chance[splits], 0)
    return np.asarray(np.bincount(tree.feature[splits], saved, n_columns), dtype=np.float64)


def _differ(sample: Sample, column: int, errors: Floats, correlation_time: float) -> bool:
    """Whether a column's categories differ in their mean error: an analysis of variance."""
    codes, n = sample.ranks[:, column], len(errors)
    codes = np.where(codes == MISSING, sample.n_categories[column], codes)
    weights = np.bincount(codes, sample.weight)
    sums = np.bincount(codes, sample.weight * standardised(errors[:, None])[:, 0])
    saving = np.sum(sums[weights > 0] ** 2 / weights[weights > 0])
    chance = by_chance(len(weights[weights > 0]), math.log(n * len(sample.features) ** 2))
    return bool(saving > (correlation_time * chance / n + _LEAST_SHARE) * max(n - saving, 0))


def _likeness_in_time(sample: Sample, errors: Floats) -> tuple[Floats, float]:
    """A probe's `correlation_times`, by batch means, and its `persistence`."""
    n, order = len(errors), sample.in_time
    some = order[:: -(-n // _MOST_ROWS)]
    scores = standardised(sample.rows[some]) * standardised(errors[some, None])
    sums = np.add.reduceat(scores, np.arange(_STRETCHES) * len(some) // _STRETCHES)
    excess = np.maximum(sums.var(axis=0, ddof=1) * _STRETCHES / len(some) - 1, 0)
    in_time = standardised(errors[order, None])[:, 0]
    return 1 + excess * n / len(some), float(in_time[1:] @ in_time[:-1] / n)
