"""Fitting and predicting on a Dask DataFrame, which may be far larger than memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import dask
import numpy as np
import pandas as pd

from emlr_kit.batch.appraisal.fitted import appraise
from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.lags.choices import make_lags, read_lags
from emlr_kit.batch.lags.fitting import Fitter, choices_of, fit_with_lags, without_calendar
from emlr_kit.batch.lags.partitions import Edge, Reader, edges, memory_before, read
from emlr_kit.batch.lags.settling import settling_limit, unsettled_ages
from emlr_kit.batch.refitting import Measured, measure_rows, refit
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import ROUNDING_MARGIN
from emlr_kit.batch.terms import add_terms
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model

SAMPLE_ROWS = 400_000  # a tree grown on more is hardly better
_FAN_IN = 8  # statistics merged in one task, and so held in memory at once
_TARGET, _WEIGHT = "(emlr target)", "(emlr weight)"

Output = Callable[[Any, pd.DataFrame], Any]


def as_parts(X: Any, y: Any, weight: Any) -> list[Any]:
    """Delayed (X, y, weight) for each partition."""
    extras = {_TARGET: y} if weight is None else {_TARGET: y, _WEIGHT: weight}
    if any(getattr(each, "npartitions", None) != X.npartitions for each in extras.values()):
        raise ValueError(
            "With a Dask X, y and sample_weight must be Dask Series of the same table."
        )
    # As one table, since Dask may merge the partitions of a narrow one, and rows would not pair up.
    return [_delayed(_take_apart, part, y.name) for part in X.assign(**extras).to_delayed()]


def read_sample(parts: list[Any], sizes: Ints, fitter: Fitter, seed: int) -> TrainingSet:
    """At most SAMPLE_ROWS rows, in their order, each as likely as any other."""
    chosen = _choose(sizes, seed)
    positions = [first + rows for first, rows in zip(_firsts(sizes), chosen, strict=True)]
    return fitter.read(*_draw(parts, chosen), np.concatenate(positions))


def fit_parts(parts: list[Any], fitter: Fitter, seed: int) -> Model:
    """Fit a sample, and then the leaves again on every row, in one pass."""
    sizes = _sizes(parts)
    data = read_sample(parts, sizes, fitter, seed)
    if fitter.lags is not None or any(term.memory_size for term in data.proposed):
        return _fit_with_memory(parts, sizes, data, fitter, seed)
    fit = appraise(fitter.fit(add_terms(data, [])[0]), data)
    shared = _shared(fit)
    placed = zip(parts, _firsts(sizes), strict=True)
    measured = [_delayed(_measure, shared, *each) for each in placed]
    return refit(fit, _compute([_merged(measured)])[0])


def _fit_with_memory(
    parts: list[Any], sizes: Ints, data: TrainingSet, fitter: Fitter, seed: int
) -> Model:
    """Find any lags on the latest rows, then fit as usual, with the terms made over every row."""
    if sizes.sum() <= SAMPLE_ROWS:
        return appraise(fit_with_lags(data, fitter), data).model
    choice = read_lags({} if fitter.lags is None else fitter.lags, data)
    idle: list[int] = []
    if choice.searched:
        found = fit_with_lags(fitter.read(*_latest(parts, sizes)), fitter).model
        choice, idle = choices_of(found, data.columns)
    lags, chosen = make_lags(data, choice), _choose(sizes, seed)

    def with_terms(data: TrainingSet) -> tuple[TrainingSet, list[Any], list[Any]]:
        """The sample with its terms, the edges, and the parts without their unsettled labels."""
        columns = _shared(replace(data.columns, terms=(*data.proposed, *lags)))
        chain = edges([part[0] for part in parts], columns, _delayed)
        placed = list(zip(parts, chain, strict=False))
        values, ages, _ = _draw([_delayed(_terms, *each, columns) for each in placed], chosen)
        limit = settling_limit(ages.to_numpy()[data.weight > 0])
        data = replace(data, weight=np.where(ages < limit, 0.0, data.weight))
        settled = [_delayed(_settled, *each, columns, limit) for each in placed]
        return add_terms(data, lags, idle, values.to_numpy())[0], chain, settled

    if lags and data.columns.clock is not None:  # the calendar is chosen beside the lags
        calendar = fitter.with_calendar(with_terms(without_calendar(data))[0])
        data = replace(data, proposed=calendar.proposed)
    data, chain, parts = with_terms(data)
    fit = appraise(fitter.fit(data), data)
    shared = _shared(fit)
    memories = [_delayed(_memory, shared, _shared(data.columns), edge) for edge in chain]
    placed = zip(parts, _firsts(sizes), memories, strict=False)
    measured = [_delayed(_measure, shared, *each) for each in placed]
    total, end = _compute([_merged(measured), memories[-1]])
    return replace(refit(fit, total), term_memory=end)


def by_partition(X: Any, reader: Reader, output: Output, meta: Any) -> Any:
    """Apply `output(what is read, table)` lazily, giving a collection aligned with X."""
    columns = reader.columns if isinstance(reader, Model) else reader
    columns.encode(X._meta)  # so that wrong columns are refused now, and not on a worker
    known = None
    if len(reader.empty_memory()) and (columns.has_memory or columns.clock is not None):
        tables = X.to_delayed(optimize_graph=False)  # which might join partitions
        known = _delayed(list, edges(tables, _shared(reader), _delayed))
    return X.map_partitions(_apply, partial(_output, reader, output, meta), known, meta=meta)


def _sizes(parts: list[Any]) -> Ints:
    return np.array(_compute([_delayed(_length, part) for part in parts]))


def _firsts(sizes: Ints) -> list[int]:
    """The position in the table of each partition's first row."""
    return list(map(int, np.cumsum(sizes) - sizes))


def _choose(sizes: Ints, seed: int) -> list[Ints]:
    """The rows of each partition that are in the sample."""
    share = min(1.0, SAMPLE_ROWS / max(sizes.sum(), 1))
    ends = np.floor(np.append(0, np.cumsum(sizes)) * share + ROUNDING_MARGIN)
    return [
        np.sort(np.random.default_rng((seed, at)).choice(sizes[at], count, replace=False))
        for at, count in enumerate(np.diff(ends).astype(int))
    ]


def _draw(parts: list[Any], chosen: list[Ints]) -> tuple[pd.DataFrame, pd.Series, Any]:
    return _join(_compute([_delayed(_rows, *each) for each in zip(parts, chosen, strict=True)]))


def _latest(parts: list[Any], sizes: Ints) -> tuple[pd.DataFrame, pd.Series, Any]:
    """SAMPLE_ROWS consecutive rows, up to the end of the last partition that has a label."""
    end = np.flatnonzero(_compute([_delayed(_has_label, part) for part in parts]))[-1] + 1
    later = sizes[:end].sum() - np.cumsum(sizes[:end])
    wanted = [(at, int(SAMPLE_ROWS - later[at])) for at in np.flatnonzero(later < SAMPLE_ROWS)]
    return _join(_compute([_delayed(_tail, parts[at], count) for at, count in wanted]))


def _join(drawn: Any) -> tuple[pd.DataFrame, pd.Series, Any]:
    X, y, weight = zip(*([each for each in drawn if len(each[0])] or drawn), strict=True)
    return pd.concat(X), pd.concat(y), np.concatenate(weight)


def _merged(pending: list[Any]) -> Any:
    while len(pending) > 1:
        groups = (pending[start : start + _FAN_IN] for start in range(0, len(pending), _FAN_IN))
        pending = [_delayed(_merge, group) for group in groups]
    return pending[0]


def _shared(value: Any) -> Any:
    return dask.delayed(value, traverse=False)  # type: ignore[attr-defined]


def _delayed(function: Any, *arguments: Any) -> Any:
    return dask.delayed(function)(*arguments)  # type: ignore[attr-defined]


def _compute(tasks: list[Any]) -> Any:
    return dask.compute(*tasks)  # type: ignore[attr-defined, no-untyped-call]


def _take_apart(part: pd.DataFrame, target: Any) -> tuple[Any, Any, Any]:
    X = part.drop(columns=[_TARGET, _WEIGHT], errors="ignore")
    return X, part[_TARGET].rename(target), np.asarray(part.get(_WEIGHT, np.ones(len(X))))


def _length(part: Any) -> int:
    return len(part[0])


def _tail(part: Any, count: int) -> tuple[Any, Any, Any]:
    return _rows(part, slice(-count, None))


def _rows(part: Any, chosen: Any) -> tuple[Any, Any, Any]:
    X, y, weight = part
    return X.iloc[chosen], y.iloc[chosen], weight[chosen]


def _has_label(part: Any) -> bool:
    return bool((part[1].notna() & (part[2] > 0)).any())


def _ages(X: pd.DataFrame, edge: Edge, columns: Columns) -> Floats:
    return unsettled_ages(columns, len(X), columns.seconds(X), edge.memory, edge.n_rows)


def _settled(part: Any, edge: Edge, columns: Columns, limit: float) -> tuple[Any, Any, Any]:
    X, y, weight = part
    return X, y, np.where(_ages(X, edge, columns) < limit, 0, weight)


def _terms(part: Any, edge: Edge, columns: Columns) -> tuple[Any, Any, Any]:
    """A part with the terms in place of X, and their `unsettled_ages` in place of y."""
    X, _, weight = part
    rows = columns.encode(X, memory=edge.memory.copy())
    terms = pd.DataFrame(rows[:, len(columns.inputs) : len(columns.numeric)])
    return terms, pd.Series(_ages(X, edge, columns)), weight


def _memory(fit: Fit, offered: Columns, edge: Edge) -> Floats:
    return fit.model.columns.memory_from(offered, edge.memory)


def _measure(fit: Fit, part: Any, first: int, memory: Floats | None = None) -> Any:
    X, y, weight = part
    return measure_rows(fit, X, y, weight, first, None if memory is None else memory.copy())


def _merge(measured: list[Measured]) -> Measured:
    return reduce(Measured.followed_by, measured)


def _apply(
    part: pd.DataFrame, method: Any, known: list[Edge] | None, partition_info: Any = None
) -> Any:
    return method(part, memory_before(part, partition_info["number"], known) if known else None)


def _output(
    reader: Reader, output: Output, meta: Any, part: pd.DataFrame, memory: Floats | None
) -> Any:
    values = output(read(reader, part, memory), part)
    if isinstance(meta, pd.DataFrame):
        return pd.DataFrame(values, index=part.index, columns=meta.columns)
    return pd.Series(values, index=part.index, name=meta.name)
