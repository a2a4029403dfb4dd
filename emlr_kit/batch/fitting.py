"""The whole fit: clean, grow, tune on held-out rows, prune, solve the leaves and calibrate."""

from dataclasses import dataclass, replace

import numpy as np

from emlr_kit.batch.assembly import assemble
from emlr_kit.batch.leaves.solving import fit_leaves, gather_statistics, group_by_leaf
from emlr_kit.batch.rows.bounds import infer_bounds
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import Sample, prepare
from emlr_kit.batch.selection.calibration import calibrate
from emlr_kit.batch.selection.drift import lasting_drift, shifted
from emlr_kit.batch.selection.folds import Fold, grow_fold, plan_folds
from emlr_kit.batch.selection.neighbours import merge_neighbours
from emlr_kit.batch.selection.outliers import WildTargets, find_wild_targets, set_aside
from emlr_kit.batch.selection.sizing import select
from emlr_kit.batch.selection.tuning import Recipe
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.thresholds import tidy_thresholds
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.model import Model
from emlr_kit.core.tree import Tree

# A held-out stretch has history on both sides of it. The future is further off, and needs more.
_FUTURE_SHRINKAGE = 2.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what is needed to fit its leaves again on more rows."""

    model: Model
    strength: float
    regressors: Ints  # the model's features, in the order of `active`
    active: Flags
    signs: Ints
    unit: float
    wild_targets: WildTargets
    inferred_bounds: bool
    drift: Floats  # what was added to each leaf's level


def fit(data: TrainingSet, settings: Settings, workers: Workers) -> Fit:
    wild = WildTargets()
    if settings.robust:
        wild = find_wild_targets(data, settings, _fit_quietly)
    data, inferred = set_aside(data, wild), settings.target_bounds is None
    plan = plan_folds(data, settings.cv)
    bounds = settings.target_bounds or infer_bounds(data.y, data.weight)
    settings = replace(settings, cv=plan.validation, target_bounds=bounds)
    sample = prepare(data, plan.sides, settings.seed, workers)

    splits, regrow = plan.divide(sample), not (plan.keeps_its_tree(sample) and settings.prune)
    workers.expect(len(splits) + regrow)
    folds, recipe, settings = select(sample, splits, settings, workers)
    calibration = calibrate(sample, folds, recipe, settings, workers)
    if regrow:
        folds.clear()
        folds.append(grow_fold(sample, (np.arange(len(sample.y)), np.arange(0)), settings, workers))
    tree = _final_tree(sample, folds.pop(), recipe, settings, workers)

    grouped = group_by_leaf(tree, sample.rows, sample.y, sample.weight)
    for_the_future = settings.cv == "ordered" and settings.shrinkage is None
    strength = recipe.strength * (_FUTURE_SHRINKAGE if for_the_future else 1.0)
    statistics = gather_statistics(tree, grouped, sample.n_regressors, strength == 0, workers)
    leaves = fit_leaves(tree, statistics, strength, recipe.active, sample.signs, sample.unit)
    model = assemble(data, sample, tree, statistics.moments, leaves, calibration, settings)
    drift = lasting_drift(model, data) if for_the_future else np.zeros(model.n_leaves)
    return Fit(
        model=shifted(model, drift),
        strength=strength,
        regressors=sample.features[: sample.n_regressors],
        active=recipe.active,
        signs=sample.signs,
        unit=sample.unit,
        wild_targets=wild,
        inferred_bounds=inferred,
        drift=drift,
    )


def _fit_quietly(data: TrainingSet, settings: Settings) -> Model:
    return fit(data, settings, Workers()).model


def _final_tree(
    sample: Sample, fold: Fold, recipe: Recipe, settings: Settings, workers: Workers
) -> Tree:
    tree, nodes, _ = recipe.apply(fold)
    if settings.prune:
        tree = merge_neighbours(tree, fold.moments.at(nodes), sample, recipe.active, recipe.penalty)
    return tidy_thresholds(tree, sample, workers) if settings.criterion == "linear" else tree
