"""A fit with curves: in the `continuous` columns, or else wherever they beat its splits.

Either way a first fit may suggest other curves. They get a second fit, on the same held-out rows,
and the better of the two is kept.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from emlr_kit.batch.curves.features import bendable_features, observe, plainly_bent, with_curves
from emlr_kit.batch.curves.regression import Observations, Solution
from emlr_kit.batch.curves.search import find_curves, least_error
from emlr_kit.batch.inputs.ridge import is_clearly_lower
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.order import runs_in_time
from emlr_kit.batch.rows.sample import prepare
from emlr_kit.batch.selection.calibration import Evidence
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.model import Model
from emlr_kit.core.terms.segments import segments_of

if TYPE_CHECKING:
    from emlr_kit.batch.fitting import Fitted

FitOnce = Callable[[TrainingSet, Settings], "Fitted"]

_MOST_ROWS = 10_000  # on which the bends of a continuous column are found
_LEAST_SAVING = 0.01  # of the held-out squared error, by which a second fit must beat the first
_GROUP_DEPTH = 3  # the nodes down to here have their own slopes while bends are sought
# Every other fit asks whether curves would do better, so that must cost little.
_SCREENED_ROWS, _TRIAL_ROWS = 500, 2_000
_TRIAL_FEATURES, _TRIAL_BENDS = 3, 8  # more would be no easier to read than the tree
_WORTH_A_FIT = 1.1  # curves may leave so many times the tree's squared error on its own rows
# A step must stay a split, so each segment must cover this share of its feature's range.
_NARROWEST = 0.03
_RAMP_SHARE, _RAMP_ROWS = 0.1, 5  # and among few rows, the steepest between two bends needs these
_EXACT = 1e-4  # of the target's variance: a tree that leaves less has found the kinks themselves


def fit_with_curves(
    data: TrainingSet, settings: Settings, workers: Workers, fit: FitOnce
) -> "Fitted":
    if isinstance(settings.cv, Iterator):  # each fit goes through it
        settings = replace(settings, cv=list(settings.cv))
    if data.columns.continuous:
        return _fit_continuous(data, settings, workers, fit)
    splits = fit(data, settings)
    return _or_curves(splits, data, settings, fit) if settings.tries_curves else splits


def _fit_continuous(
    data: TrainingSet, settings: Settings, workers: Workers, fit: FitOnce
) -> "Fitted":
    """The bends are found as if for one leaf, and then again for the leaves that there are."""
    names = data.columns.continuous
    features = [j for j, column in bendable_features(data).items() if column in names]
    in_rules = data.in_rules.copy()
    in_rules[features] = False
    data = replace(data, in_rules=in_rules)
    evidence = Evidence.of(data, prepare(data, [], settings.seed, workers), folds=[])
    in_order = settings.cv != "shuffled" and runs_in_time(data.rows[data.used], data.y[data.used])
    found = find_curves(observe(evidence, features, _MOST_ROWS, in_order), short=True)
    first = fit(with_curves(data, found), settings)
    if first.fit.model.n_leaves == 1:
        return first
    groups = _groups(first.fit.model, _evidence(first).data.rows)
    again = find_curves(observe(evidence, features, _MOST_ROWS, in_order, groups), short=True)
    if again.curves == found.curves:
        return first
    return _better(first, with_curves(data, again), settings, fit)


def _groups(model: Model, rows: Floats) -> Ints:
    """The node on each row's path that is at `_GROUP_DEPTH`, or its leaf if that comes first."""
    tree = model.tree
    above = np.arange(len(tree.feature))
    for level in tree.levels[_GROUP_DEPTH + 1 :]:
        above[level] = above[tree.parent[level]]
    return above[tree.leaf_nodes[model.route(rows)]]


def _or_curves(splits: "Fitted", data: TrainingSet, settings: Settings, fit: FitOnce) -> "Fitted":
    model, evidence = splits.fit.model, _evidence(splits)
    tried = evidence.source[:_TRIAL_ROWS]
    errors = (data.y[tried] - splits.predictions[tried]) / (model.target_spread or 1.0)
    if np.mean(errors**2) <= _EXACT:
        return splits
    if len(tried) < _SCREENED_ROWS:
        curved = _curves_for_few_rows(model, evidence._replace(data=data), errors)
    elif curved := _curves_as_good_as(model, evidence, errors):
        settings = replace(settings, chooses_inputs=False)
        if model.tree.split_features.max() < len(model.spread):  # no category needs a split
            settings = replace(settings, max_leaf_nodes=1, shrinkage=splits.fit.solver.strength)
    if curved is None or not segments_of(curved.columns):
        return splits
    return _better(splits, curved, settings, fit)


def _curves_for_few_rows(model: Model, offered: Evidence, errors: Floats) -> TrainingSet | None:
    """A tree of few rows can miss a bend, and even drop the column that has it."""
    features = list(bendable_features(offered.data))
    if len(features) > _TRIAL_FEATURES:
        likely = [*plainly_bent(offered, errors), *_first_splits(model, offered.data)]
        features = list(dict.fromkeys(likely))[:_TRIAL_FEATURES]
    if not features:
        return None
    rows = observe(offered, features, _TRIAL_ROWS, in_order=model.validation != "shuffled")
    found = _gentle_curves(rows)
    return None if _hides_a_step(found, rows) else with_curves(offered.data, found)


def _gentle_curves(rows: Observations) -> Solution:
    return find_curves(rows._replace(narrowest=_NARROWEST), _TRIAL_BENDS)


def _hides_a_step(found: Solution, rows: Observations) -> bool:
    """Such a ramp would win unfairly, since it was placed with the held-out rows in view."""
    for j, curve in found.curves.items():
        values, steepest = rows.features[j], np.abs(found.slopes[j]).argmax()
        low, high = curve.edges[steepest : steepest + 2]
        share = (high - low) / (np.nanmax(values) - np.nanmin(values))
        count = np.count_nonzero((low < values) & (values < high))
        if share < _RAMP_SHARE or (share < np.inf and count < _RAMP_ROWS):
            return True
    return False


def _curves_as_good_as(model: Model, evidence: Evidence, errors: Floats) -> TrainingSet | None:
    """With curves in the features that the tree first splits on, if one equation then rivals it."""
    if not (features := _first_splits(model, evidence.data)[:_TRIAL_FEATURES]):
        return None

    def most_error(count: int) -> float:
        """As a share of the target's variance on the first rows, as the search counts it."""
        variance = np.var(evidence.data.y[evidence.source[:count]] / model.target_spread)
        error = np.average(errors[:count] ** 2, weights=evidence.weight[:count])
        return float(_WORTH_A_FIT * error / (variance or np.inf))

    in_order = model.validation != "shuffled"
    screened = observe(evidence, features, _SCREENED_ROWS, in_order)
    if least_error(screened) >= most_error(_SCREENED_ROWS):
        return None
    found = _gentle_curves(observe(evidence, features, _TRIAL_ROWS, in_order))
    return with_curves(evidence.data, found) if found.error < most_error(_TRIAL_ROWS) else None


def _first_splits(model: Model, data: TrainingSet) -> list[int]:
    """The features of `data` in which curves might replace splits, from the root down."""
    from_the_root = model.tree.feature[np.concatenate(model.tree.levels)]
    numeric = model.columns.numeric
    names = dict.fromkeys(numeric[j] for j in from_the_root if 0 <= j < len(numeric))
    split, bendable = list(map(data.columns.numeric.index, names)), bendable_features(data)
    if split and split[0] not in bendable:  # the calendar matters most, and it has no curve
        return []
    return [j for j in split if j in bendable]


def _better(first: "Fitted", data: TrainingSet, settings: Settings, fit: FitOnce) -> "Fitted":
    """The first fit, or one to `data` if that errs clearly less on the same held-out rows."""
    if (validation := first.fit.model.validation) != "custom":
        settings = replace(settings, cv=validation)
    evidence, n = _evidence(first), len(data.y)
    draw, weight = np.full(n, n), np.zeros(n)
    draw[evidence.source] = np.arange(len(evidence.source))
    weight[evidence.source] = evidence.weight
    second = fit(replace(data, draw=draw), settings)
    before, after = first.fit.held_out, second.fit.held_out
    rows, in_before, in_after = np.intersect1d(before.rows, after.rows, return_indices=True)
    errors = np.array([before.errors[in_before], after.errors[in_after]])
    old, new = weight[rows] * (errors / (first.fit.model.target_spread or 1.0)) ** 2
    is_better = new.sum() < (1 - _LEAST_SAVING) * old.sum() and is_clearly_lower(new, old)
    return second if is_better else first


def _evidence(fitted: "Fitted") -> Evidence:
    assert fitted.fit.evidence is not None  # only an appraisal lets go of it
    return fitted.fit.evidence
