"""Lengths of time, as users write them and as the model shows them."""

import datetime
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.dates.zones import DAY, HOUR

_UNITS = {"d": DAY, "h": HOUR, "min": 60, "s": 1, "ms": 1e-3}
_FEW_DIGITS = 3
_MORE_DIGITS = 6


def is_duration(value: Any) -> bool:
    """Whether a value is meant as a duration, and not as a plain number."""
    return isinstance(value, str | datetime.timedelta | np.timedelta64)


def read_duration(value: Any) -> float:
    """The seconds in a timedelta or in text such as "7min", or NaN if it is neither."""
    if isinstance(value, str):
        if not re.search(r"[a-zA-Z:]", value):  # pandas would read a bare number as nanoseconds
            return math.nan
        value = re.sub(r"(?<=[\d ])d\b", "D", value)
    try:
        return float(pd.Timedelta(value) / pd.Timedelta(seconds=1))
    except (ValueError, OverflowError, TypeError):
        return math.nan


def duration_text(seconds: float) -> str:
    """In the largest unit that gives a short number, as in "1.5h" or "100min"."""
    counts = {unit: seconds / size for unit, size in _UNITS.items() if seconds >= size}
    for digits in (_FEW_DIGITS, _MORE_DIGITS):
        for unit, count in counts.items():
            if math.isclose(count, float(f"{count:.{digits}g}")):
                return f"{count:g}{unit}"
    return f"{seconds:.9g}s"


def round_duration(seconds: float) -> float:
    """To three digits, in the largest unit of which it has two."""
    size = next((size for size in _UNITS.values() if seconds >= 2 * size), 1)
    return float(f"{seconds / size:.{_FEW_DIGITS}g}") * size
