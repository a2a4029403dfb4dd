"""Choosing the shrinkage, the pruning and the regressors on rows held out from each tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.leaves.guard import output_limits, regressor_limits
from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.leaves.shrinkage import NodeEquations, Shrinker
from emlr_kit.batch.rows.sample import ROUNDING_MARGIN, Sample
from emlr_kit.batch.selection.pruning import noise_scale, prune
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import Grown, cut_back
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, Records
from emlr_kit.core.compiler import lean_kernel
from emlr_kit.core.evaluation import Cells, Equations, cell, evaluate, flatten
from emlr_kit.core.model import no_limits
from emlr_kit.core.tree import Tree, descend

_STRENGTHS = (1.0, 8.0, 25.0, 70.0, 200.0, 500.0, 1500.0)
# What a split must gain, in noise variances.
_PENALTIES = np.concatenate([2.0 ** np.arange(0, 7, 0.5), 2.0 ** np.arange(7, 24), [np.inf]])
_NEGLIGIBLE_SHARES = (1e-4, 1e-3, 1e-2)
_TIE = 0.003  # errors tie if they differ by this share
# A tree with more leaves can look better by chance. It is charged this many rows' error for the
# root of their number.
_OPTIMISM = 6.0


class HeldOut(NamedTuple):
    cells: Cells
    y: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Fold:
    """A tree, the moments of the rows that grew it, and the rows that did not."""

    grown: Grown
    moments: Moments
    held_out: Ints


@dataclass(frozen=True, eq=False)
class Recipe:
    strength: float
    penalty: float  # of a split; minus infinity keeps them all
    active: Flags  # the regressors that get slopes

    def apply(self, fold: Fold) -> tuple[Tree, Ints, NodeEquations]:
        """The pruned tree, the fold's number for each of its nodes, and the fold's equations."""
        tree, moments = fold.grown.tree, fold.moments
        equations = Shrinker(tree, moments, self.active).equations(self.strength)
        noise = noise_scale(tree, moments, equations)
        kept, _ = prune(tree.left, equations.squared_error, noise, np.array([self.penalty]), noise)
        return *cut_back(tree, kept.ravel()), equations


@dataclass(frozen=True, eq=False)
class _Trial:
    recipe: Recipe
    error: float  # the least at any penalty, whatever penalty the recipe has


def tune(sample: Sample, folds: Sequence[Fold], settings: Settings, workers: Workers) -> Recipe:
    strengths = _STRENGTHS if settings.shrinkage is None else (settings.shrinkage,)
    active = np.ones(sample.n_regressors, dtype=bool)
    if not folds or (not settings.prune and settings.shrinkage is not None):
        return Recipe(strengths[0], -np.inf, active)
    best = _try(sample, folds, settings, active, strengths, workers)
    if not settings.prune or settings.shrinkage == 0:
        return best.recipe

    # A column that only adds noise to the equations is left out of all of them.
    shares = _shares(folds, best.recipe)
    at = strengths.index(best.recipe.strength)
    for negligible in _NEGLIGIBLE_SHARES:
        if (shares >= negligible).sum() < active.sum():
            active = shares >= negligible
            trial = _try(
                sample, folds, settings, active, strengths[max(at - 1, 0) : at + 1], workers
            )
            if trial.error > best.error * (1 + ROUNDING_MARGIN):
                break
            best = trial
    return best.recipe


def _try(
    sample: Sample,
    folds: Sequence[Fold],
    settings: Settings,
    active: Flags,
    strengths: Sequence[float],
    workers: Workers,
) -> _Trial:
    """Score each strength at each penalty, and take the smallest tree that ties with the best."""
    penalties = _PENALTIES if settings.prune else np.array([-np.inf])
    errors, leaves = np.mean(
        [
            _score(sample, fold, settings.guard, active, strengths, penalties, workers)
            for fold in folds
        ],
        axis=0,
    ).transpose(1, 0, 2)
    errors *= 1 + _OPTIMISM * np.sqrt(leaves - 1) / sum(len(fold.held_out) for fold in folds)
    rounding = 1e-14 * folds[0].moments.scatter[0, -1, -1]
    tied = errors.min(axis=0) <= errors.min() * (1 + _TIE) + rounding
    penalty = np.flatnonzero(tied)[-1]
    strength = np.flatnonzero(
        errors[:, penalty] <= errors[:, penalty].min() * (1 + ROUNDING_MARGIN) + rounding
    )[0]
    return _Trial(Recipe(strengths[strength], penalties[penalty], active), errors.min() + rounding)


def _score(
    sample: Sample,
    fold: Fold,
    guard: bool,
    active: Flags,
    strengths: Sequence[float],
    penalties: Floats,
    workers: Workers,
) -> Floats:
    """The held-out error and the number of leaves, shape (strengths, 2, penalties)."""
    tree, moments = fold.grown.tree, fold.moments
    shrinker = Shrinker(tree, moments, active)
    inputs = regressor_limits(moments) if guard else no_limits(len(active))
    rows = fold.held_out
    held_out = HeldOut(flatten(sample.rows[rows]), sample.y[rows], sample.weight[rows])

    def errors_at(strength: float) -> Floats:
        equations = shrinker.equations(strength)
        outputs = output_limits(moments, equations) if guard else no_limits(len(tree.feature))
        guarded = Equations.of(equations.level, shrinker.mean, equations.slopes, inputs, outputs)
        errors, noise = np.zeros(len(tree.feature)), noise_scale(tree, moments, equations)
        _add_errors(tree.nodes, tree.category_left, guarded, held_out, errors)
        return prune(tree.left, equations.squared_error, noise, penalties, errors)[1]

    return np.array(workers.map(errors_at, strengths))


def _shares(folds: Sequence[Fold], recipe: Recipe) -> Floats:
    """Each regressor's share of the variation that the leaves' terms produce."""
    variation = np.zeros(len(recipe.active))
    for fold in folds:
        tree, nodes, equations = recipe.apply(fold)
        leaves = nodes[tree.leaf_nodes]
        scatter = np.einsum("nii->ni", fold.moments.scatter)[leaves, :-1]
        variation += ((equations.slopes[leaves] * np.sqrt(scatter)) ** 2).sum(axis=0)
    return variation / (variation.sum() or 1.0)


@lean_kernel
def _add_errors(
    nodes: Records, category_left: Flags, equations: Equations, held_out: HeldOut, errors: Floats
) -> None:
    """Add each row's squared error to every node on its path, as if that node were a leaf."""
    cells, y, weight = held_out
    for row in range(len(y)):
        node = 0
        while True:
            errors[node] += weight[row] * (y[row] - evaluate(equations, node, cells, row)) ** 2
            if nodes[node].leaf >= 0:
                break
            node = descend(nodes, category_left, node, cell(cells, row, nodes[node].feature))
