"""From a training set's features to the rows of a segmented regression, and back to terms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from emlr_kit.batch.calendar.readings import reading_columns
from emlr_kit.batch.curves.regression import Curve, Observations, Solution, regress
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.selection.calibration import Evidence
from emlr_kit.core.arrays import Floats, Ints, standardised
from emlr_kit.core.columns import Columns
from emlr_kit.core.quality.ranges import is_wild
from emlr_kit.core.terms.segments import Segment, segments_of

_FEWEST_VALUES = 3  # that a feature must have, to show a bend
_ROWS_FOR_A_COLUMN = 20  # with fewer, each other input must earn its place beside the curves
_EXPLAINED = 1e-9  # a sum of squares so small is what rounding left of a column


def bendable_features(data: TrainingSet) -> dict[int, str]:
    """For each feature that is a numeric column or one of its lags, that column."""
    names = [*data.columns.inputs, *(term.gain_of for term in data.columns.terms)]
    return {j: name for j, name in enumerate(names) if name is not None}


def observe(
    evidence: Evidence,
    features: Sequence[int],
    most: int,
    in_order: bool,
    groups: Ints | None = None,
) -> Observations:
    """The first rows of the evidence, which is shuffled. `groups` is for every row of its data."""
    data, source, weight = evidence.data, evidence.source[:most], evidence.weight[:most]
    if in_order:
        order = np.argsort(data.clock[source], kind="stable")
        source, weight = source[order], weight[order]
    rows, d = data.rows[source], len(data.columns.numeric)
    y = standardised(data.y[source, None])[:, 0]
    bendable = {}
    for j in features:
        values = np.where(is_wild(rows[:, j]), np.nan, rows[:, j])
        if data.in_equations[j] and len(np.unique(values[~np.isnan(values)])) >= _FEWEST_VALUES:
            bendable[j] = values
    straight = [j for j in range(d) if data.in_equations[j] and j not in bendable]
    beside = np.hstack([rows[:, straight], rows[:, d:]])
    others = reading_columns(beside, len(straight), y, most_segments=1)
    if len(others) * _ROWS_FOR_A_COLUMN > len(y):
        others = others[_forward_selection(others, list(bendable.values()), y)]
    column_of = {j: data.columns.inputs.index(name) for j, name in bendable_features(data).items()}
    readings = {j: rows[:, column_of[j]] for j in bendable}
    signs = {j: int(data.slope_signs[column_of[j]]) for j in bendable}
    own_groups = np.zeros_like(source) if groups is None else groups[source]
    numbered = np.unique(own_groups, return_inverse=True)[1]
    return Observations(bendable, readings, signs, others, y, weight, numbered, in_order)


def _forward_selection(others: Floats, bendable: Sequence[Floats], y: Floats) -> list[int]:
    """The other columns that help, beside lines that bend in the middle."""
    lines = standardised(np.reshape(bendable, (-1, len(y))).T).T
    rough = np.vstack([np.ones(len(y)), lines, np.abs(lines)])
    left = regress(np.vstack([others, y])[None], rough[None])[1][0]
    kept: list[int] = []
    while (spare := len(y) - len(rough) - len(kept) - 1) > 1:
        sizes = np.square(left).sum(axis=1) + _EXPLAINED
        savings = (left[:-1] @ left[-1]) ** 2 / sizes[:-1]
        if savings.max() <= _chance_share(len(y), spare, len(others)) * sizes[-1]:
            break
        kept.append(best := int(savings.argmax()))
        left -= np.outer(left @ left[best] / sizes[best], left[best])
    return kept


def plainly_bent(evidence: Evidence, errors: Floats) -> list[int]:
    """The features in which the target, or else a fit's errors, make a V. The plainest is first."""
    data, source, n = evidence.data, evidence.source, len(errors)
    features = list(bendable_features(data))
    lines = standardised(data.rows[source][:, features]).T[:, None]  # each in a group of its own
    targets = standardised(np.column_stack([data.y[source], errors])).T
    both = np.concatenate([np.abs(lines), np.tile(targets, (len(lines), 1, 1))], axis=1)
    left = regress(both, np.concatenate([np.ones_like(lines), lines], axis=1))[1]
    left /= np.sqrt(np.square(left).sum(axis=2, keepdims=True) + _EXPLAINED)
    shares = np.square((left[:, 1:] * left[:, :1]).sum(axis=2)).max(axis=1)
    least = _chance_share(n, n, len(features))
    return [features[at] for at in np.argsort(-shares, kind="stable") if shares[at] > least]


def _chance_share(n: int, spare: int, candidates: int) -> float:
    """Of the squared error, which the best of some candidates must save by the extended BIC."""
    return -math.expm1(-(math.log(n) + 2 * math.log(candidates)) / spare)


def with_curves(data: TrainingSet, found: Solution) -> TrainingSet:
    """With the segments of each curve in place of its feature, which leaves the rules too.

    A flat segment is a term as well, so that a stream can learn a slope there.
    """
    columns, names = bendable_features(data), data.columns.numeric
    is_flat = {
        Segment(columns[j], names[j], start, end): k in curve.flat
        for j, curve in sorted(found.curves.items())
        if curve.bends
        for k, (start, end) in enumerate(_outward(curve, found.slopes[j].mean(axis=0)))
    }
    segments = list(is_flat)
    if taken := [each.name for each in segments if each.name in data.columns.features]:
        raise ValueError(f"A column or another term is already named {taken[0]!r}.")
    bent = [names.index(each.feature) for each in segments]
    values = [each.at(data.rows[:, j]) for each, j in zip(segments, bent, strict=True)]
    in_equations, in_rules = data.in_equations.copy(), data.in_rules.copy()
    in_equations[bent] = in_rules[bent] = False
    places = np.full(len(segments), len(names))
    return replace(
        data,
        columns=replace(data.columns, terms=(*data.columns.terms, *segments)),
        rows=np.column_stack([data.rows[:, : len(names)], *values, data.rows[:, len(names) :]]),
        in_equations=np.insert(in_equations, places, True),
        in_rules=np.insert(in_rules, places, False),
        favoured=data.favoured | {each.column for each in segments},
        flat=frozenset(each.name for each in segments if is_flat[each]),
        had_missing=np.insert(data.had_missing, places, data.had_missing[bent]),
    )


def rows_for(curved: Columns, columns: Columns, rows: Floats) -> Floats:
    """Rows that `columns` encoded, for a model that has some of those features, and segments."""
    segments = segments_of(curved)
    read = [
        segments[j].feature if j in segments else name for j, name in enumerate(curved.features)
    ]
    rows = rows.take(list(map(columns.features.index, read)), axis=1)
    for j, segment in segments.items():
        rows[:, j] = segment.at(rows[:, j])
    return rows


def _outward(curve: Curve, slopes: Floats) -> list[tuple[float, float]]:
    """The ends of each segment, as seen from the curve's base: its lowest bend."""
    base = np.argmin(np.cumsum([0, *(slopes[1:-1] * np.diff(curve.bends))]))
    edges = curve.edges.tolist()
    return [ends[::-1] if k <= base else ends for k, ends in enumerate(pairwise(edges))]
