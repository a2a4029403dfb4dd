"""Stepwise selection of regressors for given leaves, by the extended Bayesian criterion.

A regressor earns its place with a slope that all leaves share, or with one for each leaf.
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.inputs.sweeping import Regressions
from emlr_kit.core.arrays import Flags, Floats

_ROWS_A_SLOPE = 3  # with fewer, a line in every regressor says too little to start from
_STEPS_A_REGRESSOR = 4  # two tests share the choice, so the steps could otherwise cycle
_USUAL_ROWS = 10  # the weight of the usual noise in a leaf's own
_TIE = 1e-4  # of the squared error; rounding must not choose between columns that say the same


class Evidence(NamedTuple):
    """What the savings of d regressors are judged by."""

    rows: Floats  # (leaves,)
    correlation_times: Floats  # (d,): so many rows say as much of a slope as one independent row
    least_shares: Floats  # (d,): of the squared error, which each must save however sure that is


def select(lines: Regressions, evidence: Evidence, required: Flags) -> Flags:
    """The regressors to keep, of which `lines` must have none yet."""
    d, start = len(required), required.copy()
    if evidence.rows.sum() >= _ROWS_A_SLOPE * d * len(evidence.rows):
        # Two readings whose difference matters can each look useless without the other.
        full = copy.deepcopy(lines)
        full.toggle(*range(d))
        start |= worth(full, evidence) > 1
    lines.toggle(*np.flatnonzero(start))
    for _ in range(_STEPS_A_REGRESSOR * d):
        ratios = worth(lines, evidence)
        optional = np.where(lines.is_in & ~required, ratios, np.inf)
        outside = np.where(lines.is_in, 0, ratios)
        if optional.min() < 1:
            lines.toggle(int(optional.argmin()))
        elif outside.max() > 1 + _TIE:
            lines.toggle(first_of_best(outside))
        elif not _swap(lines, required):
            break
    return lines.is_in


def worth(lines: Regressions, evidence: Evidence) -> Floats:
    """What each regressor saves beside the others, over what it must save to have a place."""
    rows, times, least_shares = evidence
    error = lines.error_with_each()
    numbers = 1 + lines.is_in.sum() + ~lines.is_in
    spare_rows = np.maximum(rows[:, None] - numbers, 0).sum(axis=0)
    by_leaf = _precisions(lines, rows) @ lines.savings()
    # In noise variances: the criterion's charge, and what the best regressor would save by chance.
    chance = 2 * math.log(len(by_leaf))
    charge = math.log(max(rows.sum(), 1))
    more = by_chance(len(rows), charge + chance) - charge

    def least(needed: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray((np.expm1(needed / spare_rows) + least_shares) * error)

    shared = lines.shared_savings() / least(charge + times * chance)
    return np.asarray(np.maximum(shared, by_leaf / least(charge + times * more)))


def by_chance(numbers: int, charge: float) -> float:
    """What so many numbers save as seldom as one saves `charge`: the Laurent-Massart bound."""
    return numbers + math.sqrt(2 * numbers * charge) + charge


def _precisions(lines: Regressions, rows: Floats) -> Floats:
    """The usual noise over each leaf's own. A noisy leaf's slope saves more by chance."""
    spare_rows = np.maximum(rows - 1 - lines.is_in.sum(), 0)
    usual = lines.errors.sum() / max(spare_rows.sum(), 1)
    return np.asarray((spare_rows + _USUAL_ROWS) / (lines.errors / usual + _USUAL_ROWS))


def first_of_best(values: Floats) -> int:
    return int(np.argmax(values >= values.max() * (1 - _TIE)))


def _swap(lines: Regressions, required: Flags) -> bool:
    """Replace a regressor by a better one, if there is any."""
    for regressor in np.flatnonzero(lines.is_in & ~required).tolist():
        savings = lines.swap_savings(regressor)
        if savings.max() > _TIE * lines.errors.sum():
            lines.toggle(regressor, first_of_best(savings))
            return True
    return False
