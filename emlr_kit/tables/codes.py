"""Recognising the numbers that a logger writes when it has no reading."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from emlr_kit.core.arrays import Floats

# Rows of nines or eights, the ends of 16- and 32-bit integers, and the end of float32.
_TYPICAL = re.compile(r"-?(9\.?){3,}|-?(8\.?){3,}|-99|-?3276[78]|65535|-?214748364[78]|.*e\+3\d")
_ROUND = re.compile(r"-[1-9]00+")
_FEWEST = 3  # cells; a single wild value is an outlier, which the fit sets aside
_MEASURED = 10  # distinct values; fewer may be set-points, which do lie far apart
_APART, _FAR = 0.25, 5.0  # gaps to the nearest reading, over the readings' 10% to 90% range


def find_codes(columns: Mapping[str, Floats], trusted: Collection[str]) -> list[float]:
    """Code-like values that lie apart from the readings in every column that has them.

    A model's codes hold for all of its columns, so one ordinary use, or any in a `trusted`
    column, rules a value out. A round number may be a real state, such as full reverse flow,
    and so must lie far out or show in several columns.
    """
    suspects = set()
    for values in columns.values():
        if len(values := values[np.isfinite(values)]):
            low, high = values.min(), values.max()
            inner = values[(values > low) & (values < high)]
            suspects |= {low, high, inner.min(initial=high), inner.max(initial=low)}
    typical = {each for each in suspects if _TYPICAL.fullmatch(f"{each:.10g}")}
    suspects = typical | {each for each in suspects if _ROUND.fullmatch(f"{each:.10g}")}
    codes = []
    for code in sorted(suspects):
        having = {name: values for name, values in columns.items() if (values == code).any()}
        gaps = np.array([_gap(code, values, suspects) for values in having.values()])
        if (gaps < _APART).any() or not having.keys().isdisjoint(trusted):
            continue
        apart, far = (gaps >= _APART).sum(), (gaps >= _FAR).any()
        often = sum((values == code).sum() for values in having.values()) >= _FEWEST
        if often and (far or apart > (code not in typical)):
            codes.append(float(code))
    return codes


def _gap(code: float, values: Floats, suspects: Collection[float]) -> float:
    """How far a code lies outside a column's readings; NaN if the column cannot tell."""
    readings = values[np.isfinite(values) & ~np.isin(values, list(suspects))]
    if not len(readings):  # an absent sensor, unless the value could be a setting
        return np.inf if _TYPICAL.fullmatch(f"{code:.10g}") and code not in (888, 999) else np.nan
    gap = max(readings.min() - code, code - readings.max(), 0)
    low, high = np.quantile(readings, [0.1, 0.9])
    if len(np.unique(readings[:100_000])) < _MEASURED or low == high:
        return np.nan if gap > _FAR * np.abs(readings).max() else 0.0
    return float(gap / (high - low))
