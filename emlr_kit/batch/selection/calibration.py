"""Sizing prediction intervals on rows that the leaves were not fitted to."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from emlr_kit.batch.leaves.solving import Statistics, fit_leaves, gather_statistics, group_by_leaf
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.order import drift_share
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.folds import Fold
from emlr_kit.batch.selection.splitting import Splits
from emlr_kit.batch.selection.tuning import Recipe
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.evaluation import Equations, predict, route
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.tree import Tree

_LAST_TAIL = 1e-4  # what the table leaves out on each side at a coverage of one
_TAILS = np.maximum((1 - COVERAGES) / 2, _LAST_TAIL)
_FEW_BEYOND = 2  # a quantile with fewer errors beyond it is taken to be at least Student's
_TYPICAL_SHARE = 0.999  # larger errors count as this one in the typical error
_AT_REST = 0.1  # of its leaf's noise: a row on a bound with a smaller error is resting there
_ENOUGH_ROWS = 30  # to measure an error on
# The future drifts further than a stretch with training rows on both sides of it does. Intervals
# widen by this share if all of the error is drift.
_DRIFT_ALLOWANCE = 0.5


class FoldModel(NamedTuple):
    """What was fitted without a fold's held-out rows."""

    tree: Tree
    equations: Equations
    features: Ints  # as in `Sample`

    def predict(self, rows: Floats) -> Floats:
        """For rows of the training set."""
        rows = rows.take(self.features, axis=1)
        return np.clip(predict(self.equations, rows, route(self.tree, rows)), -LARGEST, LARGEST)


class HeldOutErrors(NamedTuple):
    rows: Ints  # positions in the training set
    errors: Floats
    folds: Sequence[FoldModel] = ()


class Evidence(NamedTuple):
    """The rows behind a fit. All but `data` follow the order of its `Sample`."""

    data: TrainingSet
    source: Ints
    weight: Floats
    splits: Splits

    @classmethod
    def of(cls, data: TrainingSet, sample: Sample, folds: Sequence[Fold]) -> Self:
        splits = [(fold.members, fold.held_out.members) for fold in folds]
        return cls(data, sample.source, sample.weight, splits)


class Calibration(NamedTuple):
    noise_scale: float  # turns `Leaves.noise` into a mean absolute error
    error_quantiles: Floats
    held_out: HeldOutErrors


def calibrate(
    sample: Sample, folds: Sequence[Fold], recipe: Recipe, settings: Settings, workers: Workers
) -> Calibration:
    if not folds:
        untested = HeldOutErrors(np.arange(0), np.zeros(0))
        return Calibration(1.0, np.zeros((2, len(COVERAGES))), untested)
    tests = [_test(sample, fold, recipe, settings, workers) for fold in folds]
    errors, noise = np.hstack([each for _, each in tests])
    tested = np.concatenate([fold.held_out.members for fold in folds])
    # Rows with a missing value get wider intervals, so the others' are sized without them.
    sound = ~np.concatenate([np.isnan(fold.held_out.rows).any(axis=1) for fold in folds])
    errors = np.clip(errors, -LARGEST, LARGEST)
    held_out = HeldOutErrors(sample.source[tested], errors, [model for model, _ in tests])
    ratios = errors / np.where(noise > 0, np.maximum(noise, np.abs(errors) / LARGEST), np.inf)
    # Rows that rest on a bound, as solar power does at night, would make all the others look quiet.
    resting = np.isin(sample.y[tested], settings.target_bounds or ()) & (np.abs(ratios) < _AT_REST)
    moving = ~resting | ((~resting).sum() < _ENOUGH_ROWS)
    ratios, tested, sound = ratios[moving], tested[moving], sound[moving]
    sound |= sound.sum() < _ENOUGH_ROWS
    weight = sample.weight[tested]
    quantiles = np.stack([_quantiles(side * ratios[sound], weight[sound]) for side in (-1, 1)])
    largest = np.quantile(np.abs(ratios), _TYPICAL_SHARE)
    scale = float(np.average(np.minimum(np.abs(ratios), largest), weights=weight))
    if settings.cv == "ordered":
        drift = drift_share(ratios[sound][np.argsort(sample.clock[tested[sound]])])
        # Which way the plant happened to drift says nothing of which way it will.
        quantiles += drift * (quantiles.mean(axis=0) - quantiles)
        quantiles *= 1 + _DRIFT_ALLOWANCE * np.sqrt(drift)
    return Calibration(scale, quantiles / (scale or 1.0), held_out)


def _test(
    sample: Sample, fold: Fold, recipe: Recipe, settings: Settings, workers: Workers
) -> tuple[FoldModel, Floats]:
    """The fold's model; and each held-out row's error and its leaf's noise, shape (2, rows)."""
    tree, nodes, _ = recipe.apply(fold)
    if recipe.strength == 0:
        grouped = group_by_leaf(tree, sample.rows, sample.y, sample.weight, fold.members)
        statistics = gather_statistics(tree, grouped, sample.n_regressors, True, workers)
    else:
        moments = fold.moments.at(nodes)
        statistics = Statistics(moments, moments.leaf_centres(tree), None)
    fitted = fit_leaves(tree, statistics, recipe.solver(sample))
    limits = fold.limits(fitted.output_limits, settings)
    equations = Equations.of(fitted.level, fitted.centre, fitted.slopes, *limits)
    leaves = route(tree, rows := fold.held_out.rows)
    errors = fold.held_out.y - predict(equations, rows, leaves)
    return FoldModel(tree, equations, sample.features), np.stack([errors, fitted.noise[leaves]])


def _quantiles(errors: Floats, weight: Floats) -> Floats:
    """What a new error exceeds with each chance in `_TAILS`."""
    order, n = np.argsort(-errors), len(errors)
    # A new row is as likely to fall in any of the n + 1 gaps between the held-out ones.
    beyond = np.cumsum(weight[order]) / (weight.sum() + weight.mean())
    seen = np.interp(_TAILS, beyond, errors[order])
    # Past the largest errors, Student's distribution carries on from them, or from their spread.
    student, at_largest = (-stdtrit(max(n - 1, 1), tail) for tail in (_TAILS, 1 / (n + 2)))
    spread = np.sqrt(np.average(errors**2, weights=weight))
    extended = np.maximum(seen * np.maximum(student / at_largest, 1), spread * student)
    return np.maximum.accumulate(np.maximum(np.where(n * _TAILS < _FEW_BEYOND, extended, seen), 0))
