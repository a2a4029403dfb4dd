"""A row in a few numbers, by which it is known again and compared with others.

Each column is standardised, and column j is added to place j modulo `SIZE`.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model
from emlr_kit.stream.frozen import mean_of

SIZE = 8
_MISSING = 1 / np.pi  # near the mean, and no value that a column is likely to have
_FURTHEST = 1e6  # standard deviations: so that one wild value does not drown the rest
_GOLDEN = (5**0.5 - 1) / 2
_UNEVEN = 0.125  # scales differ by up to this share, so that two switches do not cancel


class Sketcher(NamedTuple):
    features: Ints  # those that are columns, and not derived terms
    mean: Floats
    scale: Floats
    sketch: Floats  # (SIZE,): of the present row


def start(model: Model) -> Sketcher:
    columns = model.columns
    inputs = len(columns.inputs)
    categorical = len(columns.categories)
    features = np.r_[:inputs, len(columns.numeric) : len(columns.features)].astype(np.int64)
    spread = np.append(model.spread[:inputs], np.ones(categorical))
    uneven = 1 + _UNEVEN * (np.arange(len(features)) * _GOLDEN % 1)
    mean = np.append(mean_of(model)[:inputs], np.zeros(categorical))
    scale = uneven / np.where(spread > np.finfo(float).tiny, spread, 1.0)
    return Sketcher(features, mean, scale, np.zeros(SIZE))


@inline
def draw(sketcher: Sketcher, row: Floats) -> None:
    for k in range(SIZE):
        sketcher.sketch[k] = 0.0
    for j in range(len(sketcher.features)):
        value = (row[sketcher.features[j]] - sketcher.mean[j]) * sketcher.scale[j]
        value = clamp(value, -_FURTHEST, _FURTHEST) if value == value else _MISSING
        sketcher.sketch[j % SIZE] += value


@inline
def distance(sketcher: Sketcher, other: Floats) -> float:
    """About the mean square difference between the present row's columns and another's."""
    total = 0.0
    for k in range(SIZE):
        total += (sketcher.sketch[k] - other[k]) ** 2
    return total / len(sketcher.features)


@inline
def digest(sketch: Floats, time: float) -> int:
    """A hash of a row and any time that it has. It is never negative."""
    bits = np.float64(time if time == time else 0.0).view(np.uint64) >> np.uint64(1)
    for k in range(SIZE):
        bits = (bits ^ np.float64(sketch[k]).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return np.int64(bits >> np.uint64(1))  # type: ignore[return-value]
