"""Choosing the shrinkage, the pruning and the regressors on rows held out from each tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emlr_kit.batch.growth import Grown, cut_back
from emlr_kit.batch.guard import output_limits, regressor_limits
from emlr_kit.batch.moments import Moments
from emlr_kit.batch.sample import Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.shrinkage import Equations, Shrinker
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, Records
from emlr_kit.core.compiler import kernel, lean_kernel
from emlr_kit.core.evaluation import clamp, offset
from emlr_kit.core.model import no_limits
from emlr_kit.core.tree import Tree, descend

_STRENGTHS = (1.0, 8.0, 25.0, 70.0, 200.0, 500.0, 1500.0)
# What a split must gain, in noise variances.
_PRICES = np.concatenate([2.0 ** np.arange(0, 7, 0.5), 2.0 ** np.arange(7, 24), [np.inf]])
_NEGLIGIBLE_SHARES = (1e-4, 1e-3, 1e-2)
_TIE = 0.003  # errors tie if they differ by this share
# A tree with more leaves can look better by luck. It is charged this many rows' error for the
# root of their number.
_LUCK = 6.0


@dataclass(frozen=True, eq=False)
class Fold:
    """A tree, the moments of the rows that grew it, and the rows that did not."""

    grown: Grown
    moments: Moments
    held_out: Ints


@dataclass(frozen=True, eq=False)
class Recipe:
    strength: float
    price: float  # of a split; minus infinity keeps them all
    active: Flags  # the regressors that get slopes

    def apply(self, fold: Fold) -> tuple[Tree, Ints, Equations]:
        """The pruned tree, the fold's number for each of its nodes, and the fold's equations."""
        tree, moments = fold.grown.tree, fold.moments
        equations = Shrinker(tree, moments, self.active).equations(self.strength)
        kept, _ = _prune(tree, moments, equations, np.array([self.price]), equations.variance)
        return *cut_back(tree, kept.ravel()), equations


@dataclass(frozen=True, eq=False)
class _Trial:
    recipe: Recipe
    error: float  # the least at any price, whatever price the recipe has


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
            if trial.error > best.error * (1 + 1e-9):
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
    """Score each strength at each price, and take the smallest tree that ties with the best."""
    prices = _PRICES if settings.prune else np.array([-np.inf])
    errors, leaves = np.mean(
        [
            _score(sample, fold, settings.guard, active, strengths, prices, workers)
            for fold in folds
        ],
        axis=0,
    ).transpose(1, 0, 2)
    errors *= 1 + _LUCK * np.sqrt(leaves - 1) / sum(len(fold.held_out) for fold in folds)
    rounding = 1e-14 * folds[0].moments.scatter[0, -1, -1]
    tied = errors.min(axis=0) <= errors.min() * (1 + _TIE) + rounding
    price = np.flatnonzero(tied)[-1]
    strength = np.flatnonzero(errors[:, price] <= errors[:, price].min() * (1 + 1e-9) + rounding)[0]
    return _Trial(Recipe(strengths[strength], prices[price], active), errors.min() + rounding)


def _score(
    sample: Sample,
    fold: Fold,
    guard: bool,
    active: Flags,
    strengths: Sequence[float],
    prices: Floats,
    workers: Workers,
) -> Floats:
    """The held-out error and the number of leaves, shape (strengths, 2, prices)."""
    tree, moments = fold.grown.tree, fold.moments
    shrinker = Shrinker(tree, moments, active)
    inputs = regressor_limits(moments) if guard else no_limits(len(active))

    def errors_at(strength: float) -> Floats:
        equations = shrinker.equations(strength)
        outputs = output_limits(moments, equations) if guard else no_limits(len(tree.feature))
        errors = np.zeros(len(tree.feature))
        _add_errors(
            *(tree.nodes, tree.category_left, sample.rows, sample.y, sample.weight, fold.held_out),
            *(equations.level, shrinker.mean, equations.slopes, inputs, outputs, errors),
        )
        return _prune(tree, moments, equations, prices, errors)[1]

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


def _prune(
    tree: Tree, moments: Moments, equations: Equations, prices: Floats, errors: Floats
) -> tuple[Flags, Floats]:
    """At each price, the splits that pay it; and the leaves' sum of `errors`, and their number."""
    total = moments.scatter[0, -1, -1] / moments.weight[0]
    overall = equations.squared_error[tree.leaf_nodes].sum() / moments.weight[0]
    # A gain must stand out from the node's own noise, and matter beside the whole tree's.
    noise = np.sqrt(equations.variance) * np.sqrt(overall) + 1e-13 * total + 1e-300
    return _prune_at(tree.left, equations.squared_error, noise, prices, errors)


@kernel
def _prune_at(
    left: Ints, squared_error: Floats, noise: Floats, prices: Floats, errors: Floats
) -> tuple[Flags, Floats]:
    nodes = len(left)
    kept, totals = np.zeros((len(prices), nodes), dtype=np.bool_), np.empty((2, len(prices)))
    cost, error, leaves = np.empty(nodes), np.empty(nodes), np.empty(nodes)
    for at, price in enumerate(prices):
        for node in range(nodes - 1, -1, -1):
            cost[node], error[node], leaves[node] = squared_error[node], errors[node], 1.0
            child = left[node]
            if child >= 0 and cost[child] + cost[child + 1] + price * noise[node] < cost[node]:
                cost[node] = cost[child] + cost[child + 1] + price * noise[node]
                error[node], kept[at, node] = error[child] + error[child + 1], True
                leaves[node] = leaves[child] + leaves[child + 1]
        totals[0, at], totals[1, at] = error[0], leaves[0]
    return kept, totals


@lean_kernel
def _add_errors(
    nodes: Records,
    category_left: Flags,
    rows: Floats,
    y: Floats,
    weight: Floats,
    held_out: Ints,
    level: Floats,
    mean: Floats,
    slopes: Floats,
    inputs: Floats,
    outputs: Floats,
    errors: Floats,
) -> None:
    """Add each row's squared error to every node on its path, as if that node were a leaf."""
    for row in held_out:
        node = 0
        while True:
            prediction = level[node]
            for j in range(slopes.shape[1]):
                distance = offset(rows[row, j], mean[node, j], inputs[0, j], inputs[1, j])
                prediction += slopes[node, j] * distance
            prediction = clamp(prediction, outputs[0, node], outputs[1, node])
            errors[node] += weight[row] * (y[row] - prediction) ** 2
            if nodes[node].leaf >= 0:
                break
            node = descend(nodes, category_left, node, rows[row, nodes[node].feature])
