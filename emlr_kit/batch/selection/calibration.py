"""Sizing prediction intervals on rows that the leaves were not fitted to."""

from collections.abc import Sequence

import numpy as np

from emlr_kit.batch.leaves.guard import regressor_limits
from emlr_kit.batch.leaves.solving import Statistics, fit_leaves, gather_statistics
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.tuning import Fold, Recipe
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Floats
from emlr_kit.core.evaluation import Equations, predict, route
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.model import no_limits


def calibrate(
    sample: Sample, folds: Sequence[Fold], recipe: Recipe, guard: bool, workers: Workers
) -> tuple[float, Floats]:
    """The factor that turns `Leaves.noise` into a mean absolute error, and the error quantiles."""
    if not folds:
        return 1.0, np.zeros(len(COVERAGES))
    ratios = np.concatenate([_error_ratios(sample, fold, recipe, guard, workers) for fold in folds])
    weight = np.concatenate([sample.weight[fold.held_out] for fold in folds])
    order = np.argsort(ratios)
    ratios, weight = ratios[order], weight[order]
    # A new row is as likely to fall in any of the n + 1 gaps between the held-out ones.
    covered = np.cumsum(weight) / (weight.sum() + weight.mean())
    quantiles = np.interp(COVERAGES, np.append(0, covered), np.append(0, ratios))
    scale = float(np.average(np.minimum(ratios, quantiles[-2]), weights=weight))
    return scale, quantiles / (scale or 1.0)


def _error_ratios(
    sample: Sample, fold: Fold, recipe: Recipe, guard: bool, workers: Workers
) -> Floats:
    tree, nodes, _ = recipe.apply(fold)
    if recipe.strength == 0:
        grouped = fold.grown.grouped(sample, nodes[tree.leaf_nodes])
        statistics = gather_statistics(tree, grouped, sample.n_regressors, True, workers)
    else:
        moments = fold.moments.at(nodes)
        statistics = Statistics(moments, moments.leaf_centres(tree), None)
    fitted = fit_leaves(tree, statistics, recipe.strength, recipe.active, 1.0)
    limits = regressor_limits(fold.moments), fitted.output_limits
    if not guard:
        limits = no_limits(sample.n_regressors), no_limits(tree.n_leaves)
    rows = sample.rows[fold.held_out]
    leaves = route(tree, rows)
    predictions = predict(
        Equations.of(fitted.level, fitted.centre, fitted.slopes, *limits), rows, leaves
    )
    noise = fitted.noise[leaves]
    errors: Floats = np.abs(sample.y[fold.held_out] - predictions)
    return errors / np.where(noise > 0, noise, np.inf)
