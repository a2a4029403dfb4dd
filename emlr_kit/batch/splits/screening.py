"""Shortlisting the columns of a wide table, since a sweep costs the cube of their number."""

import numpy as np

from emlr_kit.batch.rows.sample import MISSING, ROUNDING_MARGIN
from emlr_kit.batch.splits.buckets import bucket_numbers, sort_order
from emlr_kit.batch.splits.node_fit import NodeFit
from emlr_kit.batch.splits.records import Rows
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel

SWEPT_IN_FULL = 14  # up to this many columns need no shortlist
_SHORTLIST = 10
_ROWS = 2_048  # enough to rank the columns; the sweep then places the cut
_TERMS = 96  # the strongest slopes, among which a change is looked for
_PARTS = 4  # of a column's range
# The node's own fit has absorbed most of a bend or step along the column itself.
_OWN_WEIGHT = 2.0
_CHANCE = 4.0  # a chi-square that one of a few cuts often reaches with nothing there
_CERTAIN = 1e30  # a score above any evidence, that float32 still holds
_PADDING = 16  # a multiple of this many sums leaves a vectorised loop no remainder


@kernel
def _largest(scores: Floats, count: int) -> Ints:
    keys = np.empty(len(scores))
    for i in range(len(scores)):
        keys[i] = -np.float32(scores[i])  # rounded, so that equal columns tie
    return sort_order(keys)[:count]


@kernel
def shortlist(rows: Rows, fit: NodeFit, weight: Floats, ranks: Ints) -> tuple[Ints, Ints]:
    """Choose columns to split on (as positions in `splitters`), and regressors for the sweep.

    If a column's split would change a slope, then residual × regressor sums to something other
    than zero on part of that column's range. Categorical columns have no order, so all are kept.
    """
    d, splitters = len(fit.slopes), rows.splitters
    strength = np.empty(d)
    for j in range(d):
        strength[j] = abs(fit.slopes[j])
    terms = _largest(strength, _TERMS)
    evidence = _evidence(rows, fit, weight, ranks, terms)

    score = np.zeros(len(splitters))
    count = _SHORTLIST if len(splitters) > SWEPT_IN_FULL else len(splitters)
    for s in range(len(splitters)):
        for k in range(len(terms) + 1):
            own = k == len(terms) or terms[k] == splitters[s]
            score[s] += _OWN_WEIGHT * evidence[s, k] if own else max(evidence[s, k] - _CHANCE, 0.0)
        if rows.n_categories[splitters[s]]:
            score[s], count = _CERTAIN, count + 1
    kept = _largest(score, count)

    need = np.zeros(d)
    for place, s in enumerate(kept):
        for k in range(len(terms)):
            need[terms[k]] = max(need[terms[k]], evidence[s, k])
        if splitters[s] < d:
            need[splitters[s]] = max(need[splitters[s]], score[s] / (1 + place))
    return kept, _largest(need, _SHORTLIST if d > SWEPT_IN_FULL else d)


@kernel
def _evidence(rows: Rows, fit: NodeFit, weight: Floats, ranks: Ints, terms: Ints) -> Floats:
    """For each splitter and term (the level last), the largest chi-square over a few cuts."""
    design, splitters = fit.design, rows.splitters
    n, level = min(len(design), _ROWS), len(terms)
    parts = np.empty((len(splitters), n), dtype=np.uint8)
    for s in range(len(splitters)):
        if rows.n_categories[splitters[s]]:
            for row in range(n):
                parts[s, row] = 0 if ranks[s, row] == MISSING else 1 + ranks[s, row] % _PARTS
        else:
            bucket_numbers(ranks[s, :n], _PARTS, parts[s])

    length = (level + 1 + _PADDING) // _PADDING * _PADDING
    scores, total = np.zeros((n, length)), np.zeros(length)
    for row in range(n):
        weighted = weight[row] * design[row, design.shape[1] - 1]
        for k in range(level):
            scores[row, k] = weighted * design[row, 1 + terms[k]]
        scores[row, level], scores[row, level + 1] = weighted, weight[row]
        for k in range(length):
            total[k] += scores[row, k]

    evidence, sums = np.zeros((len(splitters), level + 1)), np.zeros((_PARTS + 1, length))
    for s in range(len(splitters)):
        for part in range(_PARTS + 1):
            for k in range(length):
                sums[part, k] = 0.0
        for row in range(n):
            part = parts[s, row]
            for k in range(length):
                sums[part, k] += scores[row, k]
        for part in range(_PARTS):
            for k in range(length if part else 0):
                sums[part, k] += sums[part - 1, k]
            share = sums[part, level + 1] / total[level + 1]
            if 0 < share < 1 - ROUNDING_MARGIN:
                scale = 1 / (share * (1 - share) * total[level + 1] * fit.noise)
                for k in range(level + 1):
                    excess = sums[part, k] - share * total[k]
                    evidence[s, k] = max(evidence[s, k], excess * excess * scale)
    return evidence
