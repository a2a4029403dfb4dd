"""The whole fit: grow, tune on held-out rows, prune, solve the leaves and calibrate."""

import math
from dataclasses import dataclass, replace

import numpy as np

from emlr_kit.batch.assembly import assemble
from emlr_kit.batch.leaves.moments import measure
from emlr_kit.batch.leaves.solving import fit_leaves, gather_statistics, group_by_leaf
from emlr_kit.batch.rows.bounds import infer_bounds
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import Sample, prepare
from emlr_kit.batch.selection.calibration import calibrate
from emlr_kit.batch.selection.tuning import Fold, tune
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import grow
from emlr_kit.batch.splits.thresholds import tidy_thresholds
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Ints
from emlr_kit.core.model import Model

_FOLDS = 5
_ENOUGH_HELD_OUT = 15_000  # rows: more would hardly change the choices made on them
_LARGE = 40_000  # rows: from here one tree, grown on most of them, is both tuned and kept


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what is needed to fit its leaves again on more rows."""

    model: Model
    strength: float
    regressors: Ints  # the model's features, in the order of `active`
    active: Flags
    unit: float


def fit(data: TrainingSet, settings: Settings, workers: Workers) -> Fit:
    sample = prepare(data, settings.seed, workers)
    held_out = _held_out_rows(len(sample.y))
    regrow = len(sample.y) < _LARGE or not settings.prune
    workers.expect(len(held_out) + regrow)
    folds = [_grow_fold(sample, rows, settings, workers) for rows in held_out]
    recipe = tune(sample, folds, settings, workers)
    noise_scale, quantiles = calibrate(sample, folds, recipe, settings.guard, workers)
    if regrow:
        folds.clear()
        folds.append(_grow_fold(sample, np.arange(0), settings, workers))

    tree = recipe.apply(folds.pop())[0]
    if settings.criterion == "linear":
        tree = tidy_thresholds(tree, sample, workers)
    grouped = group_by_leaf(tree, sample.rows, sample.y, sample.weight)
    plain = recipe.strength == 0
    statistics = gather_statistics(tree, grouped, sample.n_regressors, plain, workers)
    leaves = fit_leaves(tree, statistics, recipe.strength, recipe.active, sample.unit)
    leaves = replace(leaves, noise=leaves.noise * noise_scale)
    model = assemble(data, sample, tree, statistics.moments, leaves, quantiles, settings.guard)
    bounds = settings.target_bounds or infer_bounds(data.y, data.weight)
    model = replace(model, target_bounds=bounds, outliers=data.outliers)
    regressors = sample.features[: sample.n_regressors]
    return Fit(model, recipe.strength, regressors, recipe.active, sample.unit)


def _held_out_rows(n: int) -> list[Ints]:
    if n >= _LARGE:
        return [np.arange(0, n, max(8, n // (2 * _ENOUGH_HELD_OUT)))]
    folds = min(_FOLDS, n, math.ceil(_ENOUGH_HELD_OUT * _FOLDS / n)) if n > 1 else 0
    return [np.arange(fold, n, _FOLDS) for fold in range(folds)]


def _grow_fold(sample: Sample, held_out: Ints, settings: Settings, workers: Workers) -> Fold:
    members = np.delete(np.arange(len(sample.y), dtype=np.uint32), held_out)
    grown = grow(sample, members, settings, workers)
    tree = grown.tree
    fill = np.full((tree.n_leaves, sample.n_regressors), np.nan)
    moments = measure(tree, grown.grouped(sample, tree.leaf_nodes), fill, workers)
    return Fold(grown, moments, held_out)
