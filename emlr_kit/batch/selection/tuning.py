"""Choosing the shrinkage, the pruning and the regressors on rows held out from each tree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from emlr_kit.batch.leaves.shrinkage import NodeEquations
from emlr_kit.batch.leaves.solving import Solver
from emlr_kit.batch.rows.sample import ROUNDING_MARGIN, Sample
from emlr_kit.batch.selection.folds import Fold, HeldOut
from emlr_kit.batch.selection.pruning import noise_scale, prune
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import cut_back
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, Records
from emlr_kit.core.compiler import kernel
from emlr_kit.core.evaluation import Cells, Equations, cell, evaluate
from emlr_kit.core.tree import Tree, descend

_STRENGTHS = (1.0, 8.0, 20.0, 45.0, 100.0, 220.0, 550.0, 1500.0)
# Neighbours in time say much the same, so many of them count for little.
_STRENGTHS_IN_TIME = (1.0, 20.0, 100.0, 300.0, 1_000.0, 3_000.0, 10_000.0)
_NEAR_STRENGTHS = 2  # on each side of a first guess
# What a split must gain, in noise variances.
_PENALTIES = np.concatenate([2.0 ** np.arange(0, 7, 0.5), 2.0 ** np.arange(7, 24), [np.inf]])
# Tried in turn. A few stretches of time cannot show that the last is not worth having.
_NEGLIGIBLE_SHARES = (1e-4, 1e-3, 1e-2)  # of the terms' variation
_TIE = 0.001  # errors tie if they differ by this share and one standard error
_PARTS = 20  # of independent held-out rows, whose errors give the standard error
_ROUNDING = 1e-14  # of the target's scatter: smaller errors are all alike
_TINY = 1e-300  # so that a constant target's errors can be divided by


@dataclass(frozen=True, eq=False)
class Recipe:
    strength: float
    penalty: float  # for a split; minus infinity keeps them all
    active: Flags  # the regressors that get slopes
    n_leaves: float = 1  # that it leaves in the folds, on average

    def solver(self, sample: Sample) -> Solver:
        return Solver(self.strength, self.active, sample.signs, sample.prior, sample.unit)

    def apply(self, fold: Fold) -> tuple[Tree, Ints, NodeEquations]:
        """The pruned tree, the fold's number for each of its nodes, and the fold's equations."""
        if (key := (self.strength, self.penalty, self.active.tobytes())) not in fold.pruned:
            tree, equations = fold.tree, fold.shrinker(self.active).equations(self.strength)
            noise = noise_scale(tree, fold.moments, equations)
            kept, _ = prune(tree.left, equations.squared_error, noise, np.array([self.penalty]))
            fold.pruned[key] = *cut_back(tree, kept.ravel()), equations
        return cast(tuple[Tree, Ints, NodeEquations], fold.pruned[key])


class _Trial(NamedTuple):
    recipe: Recipe
    error: float  # the least of all that were tried, with which the recipe's own ties
    strength: float  # that gave it


def tune(
    folds: Sequence[Fold],
    settings: Settings,
    workers: Workers,
    near: Recipe | None = None,
    penalty: float | None = None,
) -> Recipe:
    """Given a recipe from `first_guess`, only the strengths `near` its own are tried.

    Given a `penalty`, no other is tried.
    """
    strengths, active = _strengths(settings), folds[0].prior.has_slope
    if not settings.prune and settings.shrinkage is not None:
        return untuned(active, settings)
    if near is not None:
        at = strengths.index(near.strength)
        strengths = strengths[max(at - _NEAR_STRENGTHS, 0) : at + _NEAR_STRENGTHS + 1]
    penalties = _PENALTIES if penalty is None else np.array([penalty])
    penalties = penalties if settings.prune else np.array([-np.inf])
    best = _try(folds, settings, active, strengths, penalties, workers)
    if not settings.prune or settings.shrinkage == 0:
        return best.recipe

    # A column that only adds noise to the equations is left out of all of them.
    shares = _shares(folds, best.recipe)
    strengths = sorted({best.strength, best.recipe.strength})
    for negligible in _NEGLIGIBLE_SHARES[: None if settings.cv == "shuffled" else -1]:
        if (shares >= negligible).sum() < active.sum():
            active = shares >= negligible
            trial = _try(folds, settings, active, strengths, penalties, workers)
            if trial.error > best.error * (1 + _TIE):
                break
            best = trial
    return best.recipe


def first_guess(fold: Fold, settings: Settings, workers: Workers) -> Recipe:
    active = fold.prior.has_slope
    return _try([fold], settings, active, _strengths(settings), _PENALTIES, workers).recipe


def untuned(active: Flags, settings: Settings) -> Recipe:
    """For too few rows to hold any out."""
    return Recipe(_strengths(settings)[0], -np.inf, active)


def _strengths(settings: Settings) -> Sequence[float]:
    if settings.shrinkage is not None:
        return (settings.shrinkage,)
    return _STRENGTHS if settings.cv == "shuffled" else _STRENGTHS_IN_TIME


def _try(
    folds: Sequence[Fold],
    settings: Settings,
    active: Flags,
    strengths: Sequence[float],
    penalties: Floats,
    workers: Workers,
) -> _Trial:
    """Score each strength at each penalty, and choose by the one-standard-error rule.

    Of the models that tie with the best, that takes the one with the largest penalty. A history has
    only one penalty, and gets the most shrinkage if it may drift, or else the least biased gains.
    """
    # The rows of one stretch of time, or of one of the user's folds, may all err together.
    parts = math.ceil(_PARTS / len(folds)) if settings.cv == "shuffled" or len(folds) == 1 else 1
    scores = [
        _score(fold, settings, active, strengths, penalties, parts, workers) for fold in folds
    ]
    by_part = np.concatenate([each.errors for each in scores], axis=2)
    by_part = np.maximum(by_part, _ROUNDING * folds[0].moments.scatter[0, -1, -1] + _TINY)
    errors, leaves = by_part.mean(axis=2), np.mean([each.n_leaves for each in scores], axis=0)
    best = np.unravel_index(np.argmax(errors <= errors.min() * (1 + ROUNDING_MARGIN)), errors.shape)
    # All are tested on the same rows, so it is the differences whose standard error counts.
    scale = np.maximum(by_part, by_part[best]).max(axis=2)  # so that no square overflows
    spreads = scale * ((by_part - by_part[best]) / scale[:, :, None]).std(axis=2)
    standard_errors = spreads / math.sqrt(max(by_part.shape[2] - 1, 1))
    ties = errors <= errors[best] * (1 + _TIE) + standard_errors

    penalty = np.flatnonzero(ties.any(axis=0))[-1]
    strength = np.argmax(errors[:, penalty] <= errors[:, penalty].min() * (1 + ROUNDING_MARGIN))
    if len(penalties) == 1 and settings.cv == "ordered":
        strength = np.flatnonzero(ties)[-1 if settings.fears_drift else 0]
    # A range of penalties gives these trees, and its middle is likeliest to suit the next tree too.
    same = penalties[leaves[strength] == leaves[strength, penalty]]
    middle = np.sqrt(same[0] * same[-1]) if np.isfinite(same).all() else same[-1]
    recipe = Recipe(strengths[int(strength)], middle, active, leaves[strength, penalty])
    return _Trial(recipe, errors[best], strengths[int(best[0])])


class _Scores(NamedTuple):
    errors: Floats  # (strengths, penalties, parts): squared, and summed over each part of the rows
    n_leaves: Floats  # (strengths, penalties)


def _score(
    fold: Fold,
    settings: Settings,
    active: Flags,
    strengths: Sequence[float],
    penalties: Floats,
    parts: int,
    workers: Workers,
) -> _Scores:
    tree, moments, shrinker = fold.tree, fold.moments, fold.shrinker(active)

    def score_at(strength: float) -> tuple[Floats, Floats]:
        found = shrinker.equations(strength)
        errors = node_errors(tree, fold.equations(found, active, settings), fold.held_out, parts)
        noise = noise_scale(tree, moments, found)
        is_leaf = prune(tree.left, found.squared_error, noise, penalties)[1]
        return is_leaf @ errors, is_leaf.sum(axis=1)

    errors, n_leaves = zip(*workers.map(score_at, strengths), strict=True)
    return _Scores(np.array(errors), np.array(n_leaves))


def node_errors(tree: Tree, equations: Equations, held_out: HeldOut, parts: int = 1) -> Floats:
    """Each node's squared error if it were a leaf, on each of so many parts of the rows."""
    errors = np.zeros((len(tree.feature), parts))
    _add_errors(tree.nodes, tree.category_left, equations, held_out, errors)
    return errors


def _shares(folds: Sequence[Fold], recipe: Recipe) -> Floats:
    """Each regressor's share of the variation that the leaves' terms produce."""
    variation = np.zeros(len(recipe.active))
    for fold in folds:
        tree, nodes, equations = recipe.apply(fold)
        leaves = nodes[tree.leaf_nodes]
        scatter = np.einsum("nii->ni", fold.moments.scatter)[leaves, :-1]
        variation += ((equations.slopes[leaves] * np.sqrt(scatter)) ** 2).sum(axis=0)
    return variation / (variation.sum() or 1.0)


@kernel
def _add_errors(
    nodes: Records, category_left: Flags, equations: Equations, held_out: HeldOut, errors: Floats
) -> None:
    """Add each row's squared error to every node on its path, as if that node were a leaf.

    `errors` has shape (nodes, parts), and the rows are dealt out to the parts in turn.
    """
    rows, y, weight, _ = held_out
    cells = Cells(rows.reshape(rows.size), rows.shape[1], 1)
    for row in range(len(y)):
        node, part = 0, row % errors.shape[1]
        while True:
            error = y[row] - evaluate(equations, node, cells, row)
            errors[node, part] += weight[row] * error**2
            if nodes[node].leaf >= 0:
                break
            node = descend(nodes, category_left, node, cell(cells, row, nodes[node].feature))
