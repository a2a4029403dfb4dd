"""The errors of a fitted model's gains, and of its lags."""

import numpy as np

from emlr_kit.batch.appraisal import controls
from emlr_kit.batch.appraisal.jackknife import BLOCKS, jackknife
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.selection.calibration import Evidence
from emlr_kit.core.arrays import Flags, Floats, Ints, standardised
from emlr_kit.core.columns import Columns
from emlr_kit.core.gains.records import GainErrors
from emlr_kit.core.gains.totals import list_gains
from emlr_kit.core.model import Model

# A long table is thinned to so many rows, or to this share, which at worst doubles an interval.
_THINNED_ROWS, _THINNED_SHARE = 10_000, 0.25
_ROWS_FOR_A_TERM = 20  # that thinning leaves in a leaf
_ROWS_FOR_A_CONTROL = 4  # of a leaf's spare rows; a small leaf does without the later controls


def measure_gain_errors(
    model: Model, evidence: Evidence, offered: TrainingSet, routed: Ints
) -> GainErrors:
    """`offered` has the same rows as `evidence.data`, with the columns that are unused too.

    `routed` has the leaf of each.
    """
    data, features = evidence.data, np.flatnonzero(model.in_equations)
    members, leaves = _by_leaf(model, evidence, routed, 1 + len(features))
    at, counts = evidence.source[members], np.bincount(leaves, minlength=model.n_leaves)
    rows, roots = data.rows[at], np.sqrt(evidence.weight[members])[:, None]
    offsets = rows[:, features] - model.centre[:, features][leaves]
    offsets[np.isnan(offsets)] = 0
    terms = np.column_stack([np.ones(len(at)), offsets])
    y = data.y[at] - model.level[leaves]

    timing = controls.timing_controls(model, data, at, leaves)
    others = [
        *controls.bend_controls(model, rows),
        *timing,
        *controls.calendar_controls(model, data, at),
        *controls.neighbour_controls(model, offered, at),
    ]
    extra = standardised(np.reshape(others, (len(others), len(at))).T)
    room = (counts - terms.shape[1]) // _ROWS_FOR_A_CONTROL
    extra *= np.arange(len(others)) < room[leaves, None]
    weights = list_gains(model.columns).weights[:, features]
    contrasts = np.pad(weights, [(0, 0), (1, len(others))])
    found = jackknife(np.column_stack([terms, extra, y]) * roots, counts, contrasts)
    errors = np.where(found.is_determined, np.hypot.reduce(found.deviations, axis=1), np.inf)

    changes, covariance_roots = np.zeros((0, 2)), np.zeros((0, 2, 2))
    if timing:
        effects = offsets * model.slopes[:, features][leaves]
        residuals = y - effects.sum(axis=1)
        # One column for each input, since the balance between its lags is a part of its timing.
        by_input = effects @ _grouping(model.columns, features)
        table = np.column_stack([*timing, terms[:, 0], by_input, residuals]) * roots
        changes, covariance_roots = _timing_errors(table[np.argsort(at)], len(timing))
    freedom = float(np.clip(len(at) - len(timing) - terms.shape[1], 1, BLOCKS - 1))
    return GainErrors(found.estimates, errors, found.freedom, changes, covariance_roots, freedom)


def _by_leaf(model: Model, evidence: Evidence, routed: Ints, n_terms: int) -> tuple[Ints, Ints]:
    """Positions in the sample, leaf by leaf and in time order if there is one; and their leaves."""
    data, source = evidence.data, evidence.source
    members = np.arange(len(source))
    if model.validation != "shuffled":
        members = np.argsort(source)
        members = members[np.argsort(data.clock[source[members]], kind="stable")]
    leaves = routed[source[members]]
    order = np.argsort(leaves.astype(np.min_scalar_type(model.n_leaves)), kind="stable")
    counts = np.bincount(leaves, minlength=model.n_leaves)
    share = max(_THINNED_ROWS / len(source), _THINNED_SHARE)
    kept = np.minimum(np.maximum(share * counts, _ROWS_FOR_A_TERM * n_terms), counts).astype(int)
    leaves = np.repeat(np.arange(model.n_leaves), kept)
    within = np.arange(len(leaves)) - (np.cumsum(kept) - kept)[leaves]
    # Unevenly, or the rows could all fall at one time of day.
    places = (within + np.random.default_rng(0).random(len(within))) * (counts / kept.clip(1))[
        leaves
    ]
    return members[order[(np.cumsum(counts) - counts)[leaves] + places.astype(int)]], leaves


def _grouping(columns: Columns, features: Ints) -> Flags:
    """Which of the features belong to each input, or to a term that is no input's."""
    owners = np.array([*columns.inputs, *(term.gain_of or term.name for term in columns.terms)])
    return np.asarray(owners[features, None] == np.unique(owners[features]))


def _timing_errors(table: Floats, n_timings: int) -> tuple[Floats, Floats]:
    """Regress the residuals, in the last column, on the rest; the first are `timing_controls`.

    All leaves share a lag, so all rows are used together. They are prewhitened, as in the search
    for lags, since timing shows in quick changes and slow errors would hide it.
    """
    residuals = table[:, -1]
    persistence = max(float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or np.inf)), 0)
    white = table[1:] - persistence * table[:-1]
    found = jackknife(white, np.array([len(white)]), np.eye(n_timings, table.shape[1] - 1))
    deviations = found.deviations[0].reshape(BLOCKS, -1, 2).swapaxes(0, 1)
    roots = np.asarray(np.linalg.qr(deviations, mode="r")).swapaxes(1, 2)
    is_known = found.is_determined[0].reshape(-1, 2).all(axis=1)
    return found.estimates[0].reshape(-1, 2), np.where(is_known[:, None, None], roots, np.nan)
