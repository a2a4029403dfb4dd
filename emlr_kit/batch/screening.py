"""Shortlisting the columns of a wide table, since a sweep costs the cube of their number."""

import numpy as np

from emlr_kit.batch.buckets import bucket_numbers, sort_order
from emlr_kit.batch.sample import MISSING
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import kernel

SWEPT_IN_FULL = 14  # up to this many columns need no shortlist
_SHORTLIST = 10
_ROWS = 2_048
_TERMS = 96
_PARTS = 4


@kernel
def _largest(scores: Floats, count: int) -> Ints:
    keys = np.empty(len(scores))
    for i in range(len(scores)):
        keys[i] = -np.float32(scores[i])  # rounded, so that equal columns tie
    return sort_order(keys)[:count]


@kernel
def shortlist(
    design: Floats,
    weight: Floats,
    ranks: Ints,
    splitters: Ints,
    n_categories: Ints,
    slopes: Floats,
    noise: float,
) -> tuple[Ints, Ints]:
    """Choose columns to split on (as positions in `splitters`), and regressors for the sweep.

    If a column's split would change a slope, then residual × regressor sums to something other
    than zero on part of that column's range. Categorical columns have no order, so all are kept.
    """
    d, n = len(slopes), min(len(design), _ROWS)
    strength = np.empty(d)
    for j in range(d):
        strength[j] = abs(slopes[j])
    terms = _largest(strength, _TERMS)
    evidence = _evidence(design[:n], weight, ranks, splitters, n_categories, terms, noise)

    promise = np.zeros(len(splitters))
    count = _SHORTLIST if len(splitters) > SWEPT_IN_FULL else len(splitters)
    for s in range(len(splitters)):
        for k in range(len(terms) + 1):
            # The node's own fit has absorbed most of a bend or step along the column itself.
            own = k == len(terms) or terms[k] == splitters[s]
            promise[s] += 2 * evidence[s, k] if own else max(evidence[s, k] - 4, 0.0)
        if n_categories[splitters[s]]:
            promise[s], count = 1e30, count + 1
    kept = _largest(promise, count)

    need = np.zeros(d)
    for place, s in enumerate(kept):
        for k in range(len(terms)):
            need[terms[k]] = max(need[terms[k]], evidence[s, k])
        if splitters[s] < d:
            need[splitters[s]] = max(need[splitters[s]], promise[s] / (1 + place))
    return kept, _largest(need, _SHORTLIST if d > SWEPT_IN_FULL else d)


@kernel
def _evidence(
    design: Floats,
    weight: Floats,
    ranks: Ints,
    splitters: Ints,
    n_categories: Ints,
    terms: Ints,
    noise: float,
) -> Floats:
    """For each splitter and term (the level last), the largest chi-square over a few cuts."""
    n, level = len(design), len(terms)
    parts = np.empty((len(splitters), n), dtype=np.uint8)
    for s in range(len(splitters)):
        if n_categories[splitters[s]]:
            for row in range(n):
                parts[s, row] = 0 if ranks[s, row] == MISSING else 1 + ranks[s, row] % _PARTS
        else:
            bucket_numbers(ranks[s, :n], _PARTS, parts[s])

    length = (level + 17) // 16 * 16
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
            if 0 < share < 1 - 1e-9:
                scale = 1 / (share * (1 - share) * total[level + 1] * noise)
                for k in range(level + 1):
                    excess = sums[part, k] - share * total[k]
                    evidence[s, k] = max(evidence[s, k], excess * excess * scale)
    return evidence
