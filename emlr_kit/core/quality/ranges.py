"""The range of a column's real values, which has room for excursions but not for fault codes."""

import numpy as np

from emlr_kit.core.arrays import LARGEST, Flags, Floats
from emlr_kit.core.quality.recognition import is_code_like

_MOST_CODES = 4  # on each side. More distinct values than this are a state of the plant
_MANY_VALUES = 20  # distinct ones; with fewer, a wide gap between two of them is no surprise
# A code lies this far beyond the other values, in units of their range once it includes zero.
_GAP = 5.0
_GAP_AMONG_FEW = 30.0
_MARGIN = 3.0  # in ranges of the training values: the widest margin that the guard gives


def good_range(values: Floats) -> tuple[float, float]:
    """Limits well beyond the column's real values, and short of any code among them.

    Zero is always within them, since a plant can stop.
    """
    distinct = np.unique(values[~np.isnan(values)])
    real = distinct
    for _ in range(2):  # a code on one side can hide a smaller one on the other
        real = -_without_high_codes(-_without_high_codes(real)[::-1])[::-1]
    if len(real) < 2:
        return -LARGEST, LARGEST
    return 0.0 - _upper_limit(-real[::-1], -distinct[::-1]), _upper_limit(real, distinct)


def is_wild(values: Floats) -> Flags:
    """Whether each of a column's values lies outside the column's `good_range`."""
    low, high = good_range(values)
    return (values < low) | (values > high)


def _without_high_codes(ascending: Floats) -> Floats:
    for count in range(min(_MOST_CODES, len(ascending) - 2), 0, -1):
        rest, suspect = ascending[:-count], ascending[-count]
        if suspect > 0 and _is_code(suspect, rest):
            return rest
    return ascending


def _is_code(value: float, rest: Floats) -> bool:
    gap = value - rest[-1]
    width = rest[-1] - rest[0]
    reach = max(rest[-1], 0) - min(rest[0], 0)
    if is_code_like(value):
        return bool(gap > width)
    if len(rest) < _MANY_VALUES:
        return bool(gap > _GAP_AMONG_FEW * reach)
    of_other_sign = rest[-1] <= 0 and gap > width / 4
    return bool(of_other_sign or gap > _GAP * reach)


def _upper_limit(real: Floats, distinct: Floats) -> float:
    highest = real[-1]
    width = real[-1] - real[0]
    limit = max(highest + _MARGIN * width, 0.0)
    if highest <= 0:  # most quantities cannot change sign, and most codes do
        limit = min(limit, width)
    if len(codes := distinct[distinct > highest]):
        limit = min(limit, (max(highest, 0.0) + codes[0]) / 2)
    short = float(f"{limit:.3g}")
    return short if abs(short - limit) < (limit - highest) / 10 else float(limit)
