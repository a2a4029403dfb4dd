"""How the error depends on a forecast's *horizon*: its rows after the newest labelled one.

A forecast for the whole of tomorrow has horizons from 12 to 36 hours, and each needs an interval of
its own. Horizons are grouped in bands. A band's factor is the mean of its errors over the mean of
all, so where every forecast has the same horizon, the factor is one.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.storage.state import Field

BANDS_PER_DOUBLING = 8  # so a band is some two hours wide at a day ahead
BANDS = 96  # the last has every horizon from some 4,000 rows up
PRIOR_LABELS = 5.0  # a band starts as if it had had this many errors of the usual size
MEMORY = 2_000.0  # labels: at this many, the sums are halved
MOST_WIDTHS = 2.0  # one error counts as no more, since wild labels are scored too
_ALL = BANDS  # the place of the sums over all bands

SCHEMA = {name: Field(name, "not negative") for name in ("errors", "labels")}


class Horizons(NamedTuple):
    errors: Floats  # (BANDS + 1,): sums of absolute errors, each over its interval's width
    labels: Floats  # (BANDS + 1,): and how many


def start() -> Horizons:
    return Horizons(np.zeros(BANDS + 1), np.zeros(BANDS + 1))


@inline
def factor(horizons: Horizons, horizon: float) -> float:
    """What to multiply an interval's reach by."""
    if horizons.errors[_ALL] == 0:
        return 1.0
    band = _band(horizon)
    relative_errors = horizons.errors[band] * horizons.labels[_ALL] / horizons.errors[_ALL]
    return (relative_errors + PRIOR_LABELS) / (horizons.labels[band] + PRIOR_LABELS)  # type: ignore[no-any-return]


@inline
def score(horizons: Horizons, horizon: float, error: float) -> None:
    """`error` is absolute, and over the width of its interval before the factor."""
    for band in (_band(horizon), _ALL):
        horizons.errors[band] += min(error, MOST_WIDTHS)
        horizons.labels[band] += 1
    if horizons.labels[_ALL] >= MEMORY:
        for band in range(BANDS + 1):
            horizons.errors[band] /= 2
            horizons.labels[band] /= 2


@inline
def _band(horizon: float) -> int:
    return min(int(BANDS_PER_DOUBLING * math.log2(horizon)), BANDS - 1) if horizon > 1 else 0
