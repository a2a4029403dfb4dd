"""Fitting and predicting on a Dask DataFrame, which may be far larger than memory."""

from functools import reduce
from typing import Any

import dask
import numpy as np
import pandas as pd

from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.refitting import Measured, measure_rows, refit
from emlr_kit.batch.rows.sample import ROUNDING_MARGIN
from emlr_kit.core.model import Model

SAMPLE_ROWS = 400_000  # a tree grown on more is hardly better
_FAN_IN = 8  # statistics merged in one task, and so held in memory at once
_TARGET, _WEIGHT = "(emlr target)", "(emlr weight)"


def as_parts(X: Any, y: Any, weight: Any) -> list[Any]:
    """Delayed (X, y, weight) for each partition."""
    extras = {_TARGET: y} if weight is None else {_TARGET: y, _WEIGHT: weight}
    if any(getattr(each, "npartitions", None) != X.npartitions for each in extras.values()):
        raise ValueError(
            "With a Dask X, y and sample_weight must be Dask Series of the same table."
        )
    # As one table, since Dask may merge the partitions of a narrow one, and rows would not pair up.
    return [_delayed(_take_apart, part, y.name) for part in X.assign(**extras).to_delayed()]


def draw_sample(parts: list[Any], seed: int) -> tuple[pd.DataFrame, pd.Series, Any]:
    """At most SAMPLE_ROWS rows, in their order, each as likely as any other."""
    sizes = np.array(_compute([_delayed(_length, part) for part in parts]))
    share = min(1.0, SAMPLE_ROWS / max(sizes.sum(), 1))
    counts = (
        np.diff(np.floor(np.append(0, np.cumsum(sizes)) * share + ROUNDING_MARGIN))
        .astype(int)
        .tolist()
    )
    drawn = _compute(
        [_delayed(_draw, part, counts[at], (seed, at)) for at, part in enumerate(parts)]
    )
    X, y, weight = zip(*(each for each in drawn if len(each[0]) or not sizes.any()), strict=True)
    return pd.concat(X), pd.concat(y), np.concatenate(weight)


def fit_leaves_on_all(fit: Fit, parts: list[Any]) -> Model:
    """Fit the leaves again on every row, in one pass."""
    shared = dask.delayed(fit, traverse=False)  # type: ignore[attr-defined]
    pending = [_delayed(_measure, shared, part) for part in parts]
    while len(pending) > 1:
        groups = (pending[start : start + _FAN_IN] for start in range(0, len(pending), _FAN_IN))
        pending = [_delayed(_merge, group) for group in groups]
    return refit(fit, _compute(pending)[0])


def by_partition(X: Any, method: Any, meta: Any) -> Any:
    """Apply a method of the estimator lazily, giving a collection aligned with X."""
    method(X._meta)  # so that wrong columns are refused now, and not on a worker
    return X.map_partitions(_apply, method, meta, meta=meta)


def _delayed(function: Any, *arguments: Any) -> Any:
    return dask.delayed(function)(*arguments)  # type: ignore[attr-defined]


def _compute(tasks: list[Any]) -> Any:
    return dask.compute(*tasks)  # type: ignore[attr-defined, no-untyped-call]


def _take_apart(part: pd.DataFrame, target: Any) -> tuple[Any, Any, Any]:
    X = part.drop(columns=[_TARGET, _WEIGHT], errors="ignore")
    return X, part[_TARGET].rename(target), part.get(_WEIGHT)


def _length(part: Any) -> int:
    return len(part[0])


def _draw(part: Any, count: int, seed: tuple[int, int]) -> tuple[Any, Any, Any]:
    X, y, weight = part
    chosen = np.sort(np.random.default_rng(seed).choice(len(X), count, replace=False))
    return X.iloc[chosen], y.iloc[chosen], np.ones(count) if weight is None else weight.iloc[chosen]


def _measure(fit: Fit, part: Any) -> Any:
    return measure_rows(fit, *part)


def _merge(measured: list[Measured]) -> Measured:
    return reduce(Measured.followed_by, measured)


def _apply(part: pd.DataFrame, method: Any, meta: Any) -> Any:
    if isinstance(meta, pd.DataFrame):
        return pd.DataFrame(method(part), index=part.index, columns=meta.columns)
    return pd.Series(method(part), index=part.index, name=meta.name)
