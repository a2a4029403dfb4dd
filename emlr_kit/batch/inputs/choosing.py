"""Finding the columns that do not earn their place."""

import numpy as np

from emlr_kit.batch.inputs.probe import grow_probe
from emlr_kit.batch.inputs.ridge import FEWEST_LABELS, best_line, has_few_labels, is_clearly_lower
from emlr_kit.batch.inputs.stepwise import Evidence, first_of_best, select
from emlr_kit.batch.inputs.sweeping import Regressions
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, standardised

# Of the squared error, which a column must save however sure that is. A history's future differs
# from its past, and each column is one more sensor that can fail or drift by then.
_LEAST_SHARE, _LEAST_SHARE_IN_TIME = 0.001, 0.005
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
    least_share = _LEAST_SHARE if settings.cv == "shuffled" else _LEAST_SHARE_IN_TIME
    probe = grow_probe(sample, is_kept, least_share, settings, workers)
    is_kept |= probe.is_split
    savings = np.zeros(len(is_kept))
    if d:
        lines = Regressions(probe.leaves.scatter, probe.leaves.positive_weight, probe.variance)
        evidence = Evidence(probe.leaves.weight, probe.correlation_times[:d], least_share)
        is_kept[:d] = select(lines, evidence, is_kept[:d])
        if probe.persistence > 0 and not is_kept[:d].all():
            is_kept[:d] = _select_whitened(sample, probe.persistence, is_kept[:d])
        is_kept[:d] |= _help_together(sample, is_kept[:d], settings)
        savings[:d] = lines.shared_savings()
    kept = {name for feature in np.flatnonzero(is_kept) for name in sources[feature]}
    best = first_of_best((1 + savings) * [bool(each) for each in sources])
    return set(columns.required) - (kept | data.favoured or set(sources[best]))


def _select_whitened(sample: Sample, persistence: float, is_kept: Flags) -> Flags:
    """Slow noise hides a slope that the changes from row to row can show (Cochrane-Orcutt)."""
    order, d = np.argsort(sample.clock, kind="stable"), len(is_kept)
    at = np.arange(1, len(order), -(-len(order) // _MOST_PAIRS))
    now, before = (np.column_stack([sample.rows[k, :d], sample.y[k]]) for k in order[[at, at - 1]])
    white = standardised(now - persistence * before)
    rows = np.array([len(white)], dtype=np.float64)
    lines = Regressions((white.T @ white)[None], rows, np.ones(d + 1))
    return select(lines, Evidence(rows, np.ones(d), _LEAST_SHARE_IN_TIME), is_kept)


def _help_together(sample: Sample, is_kept: Flags, settings: Settings) -> bool:
    """Few labels cannot single out any of many weak regressors, which a ridge can still use."""
    if is_kept.all() or not has_few_labels(sample):
        return False
    few, every = (best_line(sample, each, settings).squares for each in (is_kept, slice(None)))
    return is_clearly_lower(every, few) and every.sum() < (1 - _JOINT_SHARE) * few.sum()
