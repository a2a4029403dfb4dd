"""Choosing the shrinkage, the pruning and the regressors on rows held out from each tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.leaves.guard import output_limits
from emlr_kit.batch.leaves.shrinkage import NodeEquations
from emlr_kit.batch.rows.order import drift_share
from emlr_kit.batch.rows.sample import ROUNDING_MARGIN
from emlr_kit.batch.selection.folds import Fold, HeldOut
from emlr_kit.batch.selection.pruning import noise_scale, prune
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import cut_back
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import LARGEST, Flags, Floats, Ints, Records
from emlr_kit.core.compiler import kernel
from emlr_kit.core.evaluation import Cells, Equations, cell, evaluate, predict
from emlr_kit.core.model import UNBOUNDED, no_limits
from emlr_kit.core.tree import Tree, descend

_STRENGTHS = (1.0, 8.0, 20.0, 45.0, 100.0, 220.0, 550.0, 1500.0)
# Neighbours in time say much the same, so many of them count for little.
_STRENGTHS_IN_TIME = (*_STRENGTHS, 4_000.0, 10_000.0)
_NEAR_STRENGTHS = 2  # on each side of a first guess
# What a split must gain, in noise variances.
_PENALTIES = np.concatenate([2.0 ** np.arange(0, 7, 0.5), 2.0 ** np.arange(7, 24), [np.inf]])
# Tried in turn. A few stretches of time cannot show that the last is not worth having.
_NEGLIGIBLE_SHARES = (1e-4, 1e-3, 1e-2)  # of the terms' variation
_TIE = 0.001  # errors tie if they differ by this share,
_STANDARD_ERRORS = 0.5  # or, in time, by this much of how their difference varies between folds
# A tree with more leaves can look better by chance. It is charged this many rows' error for the
# root of their number.
_OPTIMISM = 6.0
_QUIET_FOLD = 0.02  # of the mean error: added, so that a stretch at a standstill cannot decide
# Where the error is all drift, a history holds only a few independent tests, and any split at all
# can look better than a line by this share of the error.
_DRIFT_OPTIMISM = 0.3
_ROUNDING = 1e-14  # of the target's scatter: smaller errors are all alike
_TINY = 1e-300  # so that a constant target's error has a logarithm


@dataclass(frozen=True, eq=False)
class Recipe:
    strength: float
    penalty: float  # for a split; minus infinity keeps them all
    active: Flags  # the regressors that get slopes
    n_leaves: float = 1  # that it leaves in the folds, on average

    def apply(self, fold: Fold) -> tuple[Tree, Ints, NodeEquations]:
        """The pruned tree, the fold's number for each of its nodes, and the fold's equations."""
        tree, moments = fold.tree, fold.moments
        equations = fold.shrinker(self.active).equations(self.strength)
        noise = noise_scale(tree, moments, equations)
        kept, _ = prune(tree.left, equations.squared_error, noise, np.array([self.penalty]), noise)
        return *cut_back(tree, kept.ravel()), equations


class _Trial(NamedTuple):
    recipe: Recipe
    error: float  # the logarithm of the least at any penalty, whatever penalty the recipe has


def tune(
    folds: Sequence[Fold], settings: Settings, workers: Workers, near: Recipe | None = None
) -> Recipe:
    """Given a recipe from `first_guess`, only the strengths near its own are tried."""
    strengths, active = _strengths(settings), _all_regressors(folds[0])
    if not settings.prune and settings.shrinkage is not None:
        return untuned(len(active), settings)
    if near is not None:
        at = strengths.index(near.strength)
        strengths = strengths[max(at - _NEAR_STRENGTHS, 0) : at + _NEAR_STRENGTHS + 1]
    best = _try(folds, settings, active, strengths, workers)
    if not settings.prune or settings.shrinkage == 0:
        return best.recipe

    # A column that only adds noise to the equations is left out of all of them.
    shares = _shares(folds, best.recipe)
    at = strengths.index(best.recipe.strength)
    for negligible in _NEGLIGIBLE_SHARES[: None if settings.cv == "shuffled" else -1]:
        if (shares >= negligible).sum() < active.sum():
            active = shares >= negligible
            trial = _try(folds, settings, active, strengths[max(at - 1, 0) : at + 1], workers)
            if trial.error > best.error + ROUNDING_MARGIN:
                break
            best = trial
    return best.recipe


def first_guess(fold: Fold, settings: Settings, workers: Workers) -> Recipe:
    return _try([fold], settings, _all_regressors(fold), _strengths(settings), workers).recipe


def untuned(n_regressors: int, settings: Settings) -> Recipe:
    """For too few rows to hold any out."""
    return Recipe(_strengths(settings)[0], -np.inf, np.ones(n_regressors, dtype=bool))


def _strengths(settings: Settings) -> Sequence[float]:
    if settings.shrinkage is not None:
        return (settings.shrinkage,)
    return _STRENGTHS if settings.cv == "shuffled" else _STRENGTHS_IN_TIME


def _all_regressors(fold: Fold) -> Flags:
    return np.ones(fold.moments.mean.shape[1] - 1, dtype=bool)


def limits_of(fold: Fold, outputs: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """The input and output limits that a model would enforce, given the guard's `outputs`."""
    inputs = fold.input_limits
    if not settings.guard:
        inputs, outputs = no_limits(inputs.shape[1]), no_limits(outputs.shape[1])
    return inputs, np.clip(outputs, *settings.target_bounds or UNBOUNDED)


def _try(
    folds: Sequence[Fold],
    settings: Settings,
    active: Flags,
    strengths: Sequence[float],
    workers: Workers,
) -> _Trial:
    """Score each strength at each penalty, and take the smallest tree that ties with the best."""
    penalties = _PENALTIES if settings.prune else np.array([-np.inf])
    scores = np.array(
        [_score(fold, settings, active, strengths, penalties, workers) for fold in folds]
    )
    tested, leaves = sum(len(fold.held_out.y) for fold in folds), scores[:, :, 1].mean(axis=0)
    by_fold = scores[:, :, 0] * (1 + _OPTIMISM * np.sqrt(leaves - 1) / tested)
    by_fold = np.maximum(by_fold, _ROUNDING * folds[0].moments.scatter[0, -1, -1] + _TINY)
    errors, margin = np.log(by_fold.mean(axis=0)), np.log1p(_TIE)
    if settings.cv != "shuffled" and len(folds) > 1:
        # Each stretch of time counts alike, so that one with a regime of its own, which no tree
        # could foresee, does not flatten the regimes that all the others confirm.
        logs = np.log(by_fold + _QUIET_FOLD * by_fold.mean(axis=0).min())
        errors = logs.mean(axis=0) + _DRIFT_OPTIMISM * _drift(folds, active) * (1 - 1 / leaves)
        behind = logs - logs.reshape(len(folds), -1)[:, errors.argmin(), None, None]
        margin += _STANDARD_ERRORS * behind.std(axis=0, ddof=1) / np.sqrt(len(folds))
    penalty = np.flatnonzero((errors <= errors.min() + margin).any(axis=0))[-1]
    strength = np.flatnonzero(errors[:, penalty] <= errors[:, penalty].min() + ROUNDING_MARGIN)[0]
    # A range of penalties gives these trees, and its middle is likeliest to suit the next tree too.
    same = penalties[leaves[strength] == leaves[strength, penalty]]
    middle = np.sqrt(same[0] * same[-1]) if np.isfinite(same).all() else same[-1]
    recipe = Recipe(strengths[strength], middle, active, leaves[strength, penalty])
    return _Trial(recipe, errors.min())


def _score(
    fold: Fold,
    settings: Settings,
    active: Flags,
    strengths: Sequence[float],
    penalties: Floats,
    workers: Workers,
) -> Floats:
    """The held-out error and the number of leaves, shape (strengths, 2, penalties)."""
    tree, moments, shrinker = fold.tree, fold.moments, fold.shrinker(active)

    def errors_at(strength: float) -> Floats:
        found = shrinker.equations(strength)
        limits = limits_of(fold, output_limits(moments, found), settings)
        equations = Equations.of(found.level, shrinker.mean, found.slopes, *limits)
        errors, noise = np.zeros(len(tree.feature)), noise_scale(tree, moments, found)
        _add_errors(tree.nodes, tree.category_left, equations, fold.held_out, errors)
        return prune(tree.left, found.squared_error, noise, penalties, errors)[1]

    return np.array(workers.map(errors_at, strengths))


def _drift(folds: Sequence[Fold], active: Flags) -> float:
    """The share of a line's held-out error that is slow drift."""
    errors = []
    for fold in folds:
        shrinker, (rows, y, _, _) = fold.shrinker(active), fold.held_out
        line = shrinker.equations(1.0)
        limits = fold.input_limits, no_limits(1)
        root = Equations.of(line.level[:1], shrinker.mean[:1], line.slopes[:1], *limits)
        errors.append(y - predict(root, rows, np.zeros(len(y), dtype=np.int64)))
    return drift_share(np.clip(np.concatenate(errors), -LARGEST, LARGEST))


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
    """Add each row's squared error to every node on its path, as if that node were a leaf."""
    rows, y, weight, _ = held_out
    cells = Cells(rows.reshape(rows.size), rows.shape[1], 1)
    for row in range(len(y)):
        node = 0
        while True:
            errors[node] += weight[row] * (y[row] - evaluate(equations, node, cells, row)) ** 2
            if nodes[node].leaf >= 0:
                break
            node = descend(nodes, category_left, node, cell(cells, row, nodes[node].feature))
