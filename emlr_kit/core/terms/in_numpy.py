"""The operations of an expression, as NumPy works them out."""

from collections.abc import Callable
from typing import Any

import numpy as np

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "less": np.less,
    "at_most": np.less_equal,
    "equals": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "exp": np.exp,
    "sin": np.sin,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "where": np.where,
    "clamp": np.clip,
    "present": lambda value: ~np.isnan(value),
    "finite": np.isfinite,
    "missing": lambda: np.nan,
    "sum": np.sum,
    "entry": lambda values, position: values[np.asarray(position, int)],
    "step_function": lambda breaks, values, at: values[np.searchsorted(breaks, at, "right")],
}
