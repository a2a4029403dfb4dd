"""Choosing the tree's size and shrinkage in the way that suits the table.

Independent rows make many tests, so held-out rows can choose both. A history with slow noise makes
few, and a size chosen on them would change with every refit. There the Bayesian information
criterion sets the penalty for a split, and held-out stretches of time choose only the shrinkage.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.folds import Fold, grow_fold
from emlr_kit.batch.selection.regimes import Regimes, find_regimes, split_penalty
from emlr_kit.batch.selection.splitting import (
    FOLDS,
    LARGE,
    Splits,
    UsersSplits,
    given_splits,
    shuffled_splits,
    stretch_splits,
)
from emlr_kit.batch.selection.tuning import Recipe, first_guess, tune, untuned
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import Workers

# A history seldom supports more than a few dozen leaves, so a large tree is grown only once a
# small one has kept over this share of its own.
_SMALL_TREE, _LARGE_TREE, _OUTGROWN = 96, 1_024, 2 / 3
_HEADROOM = 5  # times the leaves that the folds keep, since they are not all of one size
_PROBED_ROWS = 2_000  # one fold of fewer is too noisy a guide, and they are quick anyway
_WHITE = 0.05  # errors are white noise if earlier ones predict no more than this share of them


class Selection(NamedTuple):
    folds: list[Fold]
    whole: Fold  # the tree to prune and keep
    recipe: Recipe
    settings: Settings  # that the trees were grown with
    has_short_stretches: bool = False


def select(sample: Sample, given: UsersSplits, settings: Settings, workers: Workers) -> Selection:
    """With a `cv` of "auto", the rows follow their neighbours, but may be no history."""
    if settings.cv == "custom":
        return _cross_validate(sample, given_splits(sample, given), settings, workers)
    if settings.cv == "shuffled":
        return _select_for_independent_rows(sample, settings, workers)
    history = replace(settings, cv="ordered")
    if not settings.prune or len(sample.y) == 1:
        return _cross_validate(sample, stretch_splits(sample), history, workers)
    history = replace(history, usual_leaves=_SMALL_TREE)
    workers.expect(1 + FOLDS)
    whole = _grow_on_all(sample, history, workers)
    regimes = find_regimes(sample, whole)
    if settings.cv == "auto" and regimes.leave_independent_errors:  # as an experiment's do
        return _select_for_independent_rows(sample, replace(settings, cv="shuffled"), workers)
    return _select_for_history(sample, whole, regimes, history, workers)


def _select_for_history(
    sample: Sample, whole: Fold, regimes: Regimes, settings: Settings, workers: Workers
) -> Selection:
    splits = stretch_splits(sample, regimes.longest_stretch)
    # Slow noise alone gains each of a split's two levels about a correlation time. Shrinkage keeps
    # the rest of it out; if the user has fixed that, held-out rows must choose the penalty.
    penalty = None
    if settings.shrinkage is None:
        penalty = split_penalty(sample) + 2 * regimes.correlation_time
    # White noise shows no drift to guard against, and more shrinkage would only bias the gains.
    settings = replace(settings, fears_drift=regimes.predictable > _WHITE)
    folds = [grow_fold(sample, split, settings, workers, thin=True) for split in splits]
    recipe = tune(folds, settings, workers, penalty=penalty)
    selection = Selection(folds, whole, recipe, settings)
    if recipe.apply(whole)[0].n_leaves > _OUTGROWN * _SMALL_TREE:
        large = replace(settings, usual_leaves=_LARGE_TREE)
        selection = _cross_validate(sample, splits, large, workers, penalty)
    return selection._replace(has_short_stretches=regimes.longest_stretch < len(sample.y))


def _select_for_independent_rows(sample: Sample, settings: Settings, workers: Workers) -> Selection:
    n, splits = len(sample.y), shuffled_splits(sample)
    if not settings.prune or n < _PROBED_ROWS:
        return _cross_validate(sample, splits, settings, workers)
    workers.expect(len(splits) + (n < LARGE))
    folds = [grow_fold(sample, splits[0], settings, workers)]
    guess = None
    if len(splits) > 1:  # the first fold shows how large the other trees need be
        guess = first_guess(folds[0], settings, workers)
        settings = _with_room_for(guess, settings)
        folds = [folds[0].limited_to(settings.usual_leaves)]
        folds += [grow_fold(sample, split, settings, workers) for split in splits[1:]]
    recipe = tune(folds, settings, workers, near=guess)
    if n >= LARGE:
        return Selection(folds, folds[0], recipe, settings)
    whole = _grow_on_all(sample, _with_room_for(recipe, settings), workers)
    return Selection(folds, whole, recipe, settings)


def _with_room_for(recipe: Recipe, settings: Settings) -> Settings:
    leaves = np.clip(_HEADROOM * recipe.n_leaves, _SMALL_TREE, settings.usual_leaves)
    return replace(settings, usual_leaves=int(leaves))


def _cross_validate(
    sample: Sample,
    splits: Splits,
    settings: Settings,
    workers: Workers,
    penalty: float | None = None,
) -> Selection:
    workers.expect(len(splits) + 1)
    folds = [grow_fold(sample, split, settings, workers) for split in splits]
    recipe = untuned(sample.prior.has_slope, settings)
    if folds:
        recipe = tune(folds, settings, workers, penalty=penalty)
    return Selection(folds, _grow_on_all(sample, settings, workers), recipe, settings)


def _grow_on_all(sample: Sample, settings: Settings, workers: Workers) -> Fold:
    return grow_fold(sample, (np.arange(len(sample.y)), np.arange(0)), settings, workers)
