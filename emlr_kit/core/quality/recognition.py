"""Recognising the numbers that a logger writes when it has no reading."""

import re
from collections.abc import Mapping

import numpy as np

from emlr_kit.core.arrays import Floats

# Rows of nines or eights, the ends of 16- and 32-bit integers, and the end of float32.
_CODE_LIKE = re.compile(r"-?(9\.?){3,}|-?(8\.?){3,}|-99|-?3276[78]|65535|-?214748364[78]|.*e\+3\d")
_FLOAT32_DIGITS = 6  # that survive in a float32 column, which holds 999.9 as 999.900024
_ROUND = re.compile(r"-[1-9]00+")  # such as -200, which may also be a real state
_FEWEST = 3  # cells; a single wild value is an outlier, which the fit sets aside
_MEASURED = 10  # distinct values; fewer may be set-points, which do lie far apart
_FAR = 5.0  # the gap to the nearest reading, over the readings' 10% to 90% range
# A code is so many times the largest reading of its sign. Up to 100 it must be more, since
# percentages saturate at 99.9 and prices end in 9.99.
_TIMES_LARGEST = 1.5
_TIMES_LARGEST_UP_TO_100 = 3.0
_SETTINGS = 888, 999  # code-like, but also values at which a set-point may rest


def is_code_like(value: float) -> bool:
    """Whether a number is spelt as fault codes are. That alone does not make it one."""
    return any(_CODE_LIKE.fullmatch(f"{value:.{digits}g}") for digits in (10, _FLOAT32_DIGITS))


def find_codes(columns: Mapping[str, Floats]) -> dict[float, list[str]]:
    """Each fault code, and the columns in which it is one.

    A value is a code in the columns where it cannot be a reading. A round number may be a real
    state, such as full reverse flow, and so must lie far out or show in several columns.
    """
    columns = {name: values[np.isfinite(values)] for name, values in columns.items()}
    extremes = {value for values in columns.values() for value in _extremes(values)}
    suspects = sorted(v for v in extremes if is_code_like(v) or _ROUND.fullmatch(f"{v:.10g}"))
    found = {}
    for code in suspects:
        gaps = {
            name: _gap(code, values[~np.isin(values, suspects)])
            for name, values in columns.items()
            if (values == code).any()
        }
        names = [name for name, gap in gaps.items() if gap != 0]
        known = [gap for gap in gaps.values() if gap > 0]
        is_clear = len(known) >= (1 if is_code_like(code) else 2) or max(known, default=0) >= _FAR
        if is_clear and sum((columns[name] == code).sum() for name in names) >= _FEWEST:
            found[code] = names
    return found


def _extremes(values: Floats) -> list[float]:
    """The two lowest values and the two highest, since one code may lie beyond another."""
    if not len(values):
        return []
    low, high = values.min(), values.max()
    inner = values[(values > low) & (values < high)]
    return [float(each) for each in (low, inner.min(initial=high), inner.max(initial=low), high)]


def _gap(code: float, readings: Floats) -> float:
    """How far a code lies from a column's readings: 0 if it may be one, NaN if they cannot tell."""
    is_small = 0 < code <= 100
    if not len(readings):  # an absent sensor, unless the value could be a setting
        return np.inf if is_code_like(code) and not (is_small or code in _SETTINGS) else np.nan
    largest = (np.sign(code) * readings).max()
    if abs(code) < largest * (_TIMES_LARGEST_UP_TO_100 if is_small else _TIMES_LARGEST):
        return 0.0
    gap = abs(code) - largest
    low, high = np.quantile(readings, [0.1, 0.9])
    if len(np.unique(readings[:100_000])) < _MEASURED or low == high:
        return np.nan if gap > _FAR * np.abs(readings).max() else 0.0
    return float(gap / (high - low))
