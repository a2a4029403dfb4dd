"""Growing the folds' trees no larger than their pruning could want, and tuning on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.folds import Fold, grow_fold
from emlr_kit.batch.selection.tuning import Recipe, first_guess, tune, untuned
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Ints

Splits = list[tuple[Ints, Ints]]

# A history seldom supports more than a few dozen leaves, so a large tree is grown only once a
# small one has kept over this share of its own.
_SMALL_TREE, _LARGE_TREE, _OUTGROWN = 96, 1_024, 2 / 3
_HEADROOM = 5  # times the leaves that a first fold keeps, since they are not all of one size
_PROBED_ROWS = 2_000  # one fold of fewer is too noisy a guide, and they are quick anyway


class Selection(NamedTuple):
    folds: list[Fold]
    recipe: Recipe
    settings: Settings  # that the folds were grown with


def select(sample: Sample, splits: Splits, settings: Settings, workers: Workers) -> Selection:
    if not splits:
        return Selection([], untuned(sample.n_regressors, settings), settings)
    if settings.prune and settings.cv == "ordered":
        return _small_then_large(sample, splits, settings, workers)
    folds, guess = [grow_fold(sample, splits[0], settings, workers)], None
    many = len(splits) > 1 and len(sample.y) >= _PROBED_ROWS
    if settings.prune and settings.cv == "shuffled" and many:
        guess = first_guess(folds[0], settings, workers)
        leaves = int(np.clip(_HEADROOM * guess.n_leaves, _SMALL_TREE, settings.usual_leaves))
        settings, folds = replace(settings, usual_leaves=leaves), [folds[0].limited_to(leaves)]
    folds += [grow_fold(sample, split, settings, workers) for split in splits[1:]]
    return Selection(folds, tune(folds, settings, workers, guess), settings)


def _small_then_large(
    sample: Sample, splits: Splits, settings: Settings, workers: Workers
) -> Selection:
    small = replace(settings, usual_leaves=_SMALL_TREE)
    folds = [grow_fold(sample, split, small, workers, thin=True) for split in splits]
    recipe = tune(folds, small, workers)
    if recipe.n_leaves <= _OUTGROWN * _SMALL_TREE:
        return Selection(folds, recipe, small)
    workers.expect(len(splits) + 1)
    large = replace(settings, usual_leaves=_LARGE_TREE)
    folds = [grow_fold(sample, split, large, workers) for split in splits]
    return Selection(folds, tune(folds, large, workers), large)
