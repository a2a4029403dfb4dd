"""Finding the columns that do not earn their place."""

from itertools import compress

import numpy as np

from emlr_kit.batch.inputs.probe import Probe, grow_probe
from emlr_kit.batch.inputs.ridge import FEWEST_LABELS, best_line, has_few_labels, is_clearly_lower
from emlr_kit.batch.inputs.stepwise import Evidence, first_of_best, select
from emlr_kit.batch.inputs.sweeping import Regressions
from emlr_kit.batch.leaves.moments import Moments, measure
from emlr_kit.batch.leaves.solving import group_by_leaf
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.evaluation import route
from emlr_kit.core.model import Model
from emlr_kit.core.tree import Tree

# Of the squared error, which a column must save however sure that is. A history's future differs
# from its past, and each column is one more sensor that can fail or drift by then.
_LEAST_SHARE, _LEAST_SHARE_IN_TIME = 0.001, 0.005
# The twin of a column that the user has named would void its sign or its curve by taking over its
# slope. So a twin must save far more than finer rounding can, as a true difference does.
_TWINS_CORRELATION, _TWINS_SHARE = 0.999, 0.2
_MOST_PAIRS = 4_000  # of neighbouring rows, whose changes are compared
_JOINT_SHARE = 0.2  # which the other regressors must save together, to be kept all the same


def useless_columns(
    data: TrainingSet, sample: Sample, settings: Settings, workers: Workers
) -> set[str]:
    """At least one column is always left."""
    columns, d = data.columns, sample.n_regressors
    has_choice = len(columns.required) > 1 and not data.favoured.issuperset(columns.required)
    if not has_choice or len(sample.y) < FEWEST_LABELS:
        return set()
    sources = [columns.sources[feature] for feature in sample.features]
    is_kept = np.array([data.favoured.issuperset(each) for each in sources])  # the calendar, too
    probe = grow_probe(sample, is_kept, settings, workers)
    is_twin = _twins(probe.moments, is_kept[:d])
    least_share = _LEAST_SHARE if settings.cv == "shuffled" else _LEAST_SHARE_IN_TIME
    shares = np.where(is_twin, _TWINS_SHARE, least_share)
    is_kept |= probe.is_split
    is_kept[:d] &= ~is_twin
    if not is_kept[:d].all():
        times = probe.correlation_times[:d]
        is_kept[:d] = _select(probe.tree, probe.moments, times, shares, is_kept[:d])
    if not is_kept[:d].all() and probe.persistence > 0:
        is_kept[:d] = _select_whitened(sample, probe, is_kept[:d], workers, shares)
    if not is_kept[:d].all() and has_few_labels(sample):
        is_kept[:d] |= _help_together(sample, is_kept[:d], settings)
    kept = data.favoured.union(*compress(sources, is_kept))
    return set(columns.required) - (kept or set(_closest(sources, probe.moments)))


def columns_to_keep(model: Model, data: TrainingSet, settings: Settings) -> list[str]:
    """Of a fitted model's columns: at most `max_inputs`, and none that its tuning left idle."""
    order = [each.name for each in model.input_choice.inputs]
    if settings.chooses_inputs:
        features = np.union1d(model.tree.split_features, np.flatnonzero(model.slopes.any(axis=0)))
        busy = data.favoured.union(*(model.columns.sources[each] for each in features))
        order = [name for name in order if name in busy] or order[:1]
    return sorted(order, key=lambda name: name not in data.favoured)[: settings.max_inputs]


def _closest(sources: list[tuple[str, ...]], moments: Moments) -> tuple[str, ...]:
    """The column that does most alone, for a model that would otherwise have none."""
    savings = np.ones(len(sources))
    alone = Regressions(moments, np.arange(1)).shared_savings()
    savings[: len(alone)] += alone
    return sources[first_of_best(savings * list(map(bool, sources)))]


def _twins(moments: Moments, is_named: Flags) -> Flags:
    """The other regressors that all but repeat a named one, as it would in other units."""
    d, spreads = len(is_named), moments.spreads[:-1]
    covariances = np.abs(moments.scatter[0, :d, :d][is_named]) / moments.weight[0]
    is_alike = covariances > _TWINS_CORRELATION * np.outer(spreads[is_named], spreads)
    return np.asarray(is_alike.any(axis=0) & ~is_named)


def _select_whitened(
    sample: Sample, probe: Probe, is_kept: Flags, workers: Workers, shares: Floats
) -> Flags:
    """Slow noise hides a slope that the changes from row to row can show (Cochrane-Orcutt)."""
    order, d = sample.in_time, len(is_kept)
    at = np.arange(1, len(order), -(-len(order) // _MOST_PAIRS))
    now, before = order[at], order[at - 1]
    rows, earlier = sample.rows[now], sample.rows[before]
    within_a_leaf = np.flatnonzero(route(probe.tree, rows) == route(probe.tree, earlier))
    if len(within_a_leaf) < FEWEST_LABELS:
        return is_kept
    y = sample.y[now] - probe.persistence * sample.y[before]
    pairs = group_by_leaf(probe.tree, rows, y, np.ones(len(y)), within_a_leaf)
    pairs = pairs._replace(rows=rows - probe.persistence * earlier)
    moments = measure(probe.tree, pairs, np.full((probe.tree.n_leaves, d), np.nan), workers)
    return _select(probe.tree, moments, np.ones(d), shares, is_kept)


def _select(tree: Tree, moments: Moments, times: Floats, shares: Floats, required: Flags) -> Flags:
    leaves = np.flatnonzero((tree.feature < 0) & (moments.weight > 0))
    evidence = Evidence(moments.weight[leaves], times, shares)
    return select(Regressions(moments, leaves), evidence, required)


def _help_together(sample: Sample, is_kept: Flags, settings: Settings) -> bool:
    """Few labels cannot single out any of many weak regressors, which a ridge can still use."""
    few, every = (
        best_line(sample, each, settings).squares for each in (is_kept, sample.prior.has_slope)
    )
    return is_clearly_lower(every, few) and every.sum() < (1 - _JOINT_SHARE) * few.sum()
