"""Exponential weights for rival forecasts, by how much each has lately missed by.

The batch equations are always among the rivals, so learning is never much worse than not learning.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners.blend import ERROR_RATE, MOST_MISS
from emlr_kit.stream.learners.contract import PacedLabel
from emlr_kit.stream.learners.filters import Lesson
from emlr_kit.stream.learners.rls import dot, follow

BATCH, SLOW, FAST, LINE, BLEND, LATEST, RIVALS = range(7)

MOST_REGRET = 50.0  # a weight too small to matter, from which a rival can still soon come back
LEAST_LOOKS = 4.0  # regrets are remembered for at least this many independent errors
MOST_INDEPENDENT = 1 / 3  # that one error counts for: rivals that are close do best mixed
DISTRUST = 6.0  # a regret that leaves a rival a four-hundredth of its weight
RARE_GAP = 20.0  # rows. Labels further apart say so little that the batch starts ahead
LONG_DELAY = 250.0  # rows. Beyond this, evidence is so slow to come that the batch starts ahead


class Rule(NamedTuple):
    priors: tuple[float, float, float, float, float, float]
    sharpness: float  # the regret for an independent error larger than the best by the usual error
    discount: float  # of the regrets, at each label
    overlap: float  # errors fewer rows apart than this, or than the delay, are not independent


# The blend and the latest label have no part in the equations that must last.
NEXT_ROW = Rule(priors=(0.3, 0.3, 0.3, 0.3, 1.0, 0.1), sharpness=1.0, discount=0.03, overlap=1.0)
LASTING = Rule(priors=(1.0, 1.0, 0.3, 0.75, 0.0, 0.0), sharpness=4.0, discount=0.003, overlap=400.0)


class Mixture(NamedTuple):
    weights: Floats  # (RIVALS,): they sum to one
    regrets: Floats  # (RIVALS,): zero for the best
    error: Floats  # (1,): the running mean of the mixture's absolute errors


def start_mixture(noise: float, line_regret: float) -> Mixture:
    """Until a label comes, it is the batch equations alone."""
    weights, regrets = np.zeros(RIVALS), np.zeros(RIVALS)
    weights[BATCH], regrets[LINE] = 1.0, min(line_regret, MOST_REGRET)
    return Mixture(weights, regrets, np.array([noise]))


@inline
def distrust(own: Mixture, rival: int) -> None:
    """A rival has learned something that may be false. It shows at the next `judge`."""
    own.regrets[rival] = max(own.regrets[rival], min(own.regrets[rival] + 1, DISTRUST))


@inline
def judge(
    own: Mixture, rule: Rule, forecasts: Floats, lesson: Lesson, label: PacedLabel, trust: float
) -> None:
    """Reweigh the rivals by their forecasts of a label. It counts as `trust` labels."""
    miss = min(abs(label.y - dot(own.weights, forecasts)), MOST_MISS * own.error[0])
    rate = trust * max(ERROR_RATE, 1 / (lesson.labels + 1))
    own.error[0] = follow(own.error[0], miss, rate, lesson.least_error)
    independent = min(label.gap / max(rule.overlap, label.delay), MOST_INDEPENDENT)
    keep = 1 - trust * min(rule.discount, independent / LEAST_LOOKS)

    best, lowest, per_error = math.inf, math.inf, 1 / own.error[0]
    for k in range(RIVALS):
        best = min(best, abs(label.y - forecasts[k])) if rule.priors[k] else best
    for k in range(RIVALS):
        if rule.priors[k]:
            excess = min((abs(label.y - forecasts[k]) - best) * per_error, MOST_MISS)
            own.regrets[k] = keep * own.regrets[k] + trust * independent * rule.sharpness * excess
            lowest = min(lowest, own.regrets[k])

    for k in range(RIVALS):
        if rule.priors[k]:
            own.regrets[k] = min(own.regrets[k] - lowest, MOST_REGRET)
            own.weights[k] = rule.priors[k] * math.exp(-own.regrets[k])
        else:
            own.weights[k] = 0.0
    own.weights[BATCH] *= max(label.delay / LONG_DELAY, 1.0) ** 2 * max(label.gap / RARE_GAP, 1.0)
    for k in range(LINE, RIVALS):  # these could fit the labelled leaves at the others' cost
        own.weights[k] *= label.fairness
    total = 0.0
    for k in range(RIVALS):
        total += own.weights[k]
    for k in range(RIVALS):
        own.weights[k] *= 1 / total
