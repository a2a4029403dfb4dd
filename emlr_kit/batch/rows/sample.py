"""The training rows in a form that does not depend on how the user laid them out.

Equal rows are merged, and rows and columns are put in an order drawn from their ranks. So the
fit is the same for weights as for repeated rows, and for any order, scale or shift of columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, read_only
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import Cells, cell, flatten
from emlr_kit.core.signs import pack_signs

# Sums that differ by less than this share are equal, so that rounding never decides anything.
ROUNDING_MARGIN = 1e-9
MISSING = np.uint32(2**32 - 1)  # the rank of a missing value

# A row's copy in another fold would reward memorising, so equal rows are merged. But a row that is
# seen this often is a state that the plant returns to, and up to so many of its copies stay apart.
_STATE_ROWS, _MOST_COPIES = 5, 10
_LEAST_SPREAD = 0.01  # of the interquartile range, which fault codes do not stretch
_QUARTILE_ROWS = 500
_SHAPE_DIGITS = 5  # few enough that a change of units rounds to the same


class Prior(NamedTuple):
    """What holds slopes back, apart from a node's parent."""

    least_variance: Floats  # (d,): any less in a node is no evidence of a slope
    has_slope: Flags  # (d,): False for a regressor that is known to be flat
    root_ridge: float = 0.0  # in rows, beyond the ridge that every node has


@dataclass(frozen=True, eq=False)
class Sample:
    """n shuffled rows. The first `n_regressors` columns may appear in equations."""

    rows: Floats  # (n, columns)
    ranks: Ints  # (n, columns): twice a number's mid-rank, a category's code, or MISSING
    y: Floats  # (n,)
    weight: Floats  # (n,): averages one
    unit: float  # the user's weight that counts as one row
    source: Ints  # (n,): the position of each row among the user's
    clock: Ints  # (n,): as in `TrainingSet`
    features: Ints  # (columns,): the model's number for each column
    holds_out_fifths: bool  # as in `TrainingSet`
    n_regressors: int
    prior: Prior
    signs: Ints  # (n_regressors + 1,): as from `pack_signs`
    splitters: Ints  # the columns that may appear in rules
    n_categories: Ints  # (columns,): zero for a numeric column

    @cached_property
    def as_given(self) -> Ints:
        """The rows in the order of the user's table."""
        return np.argsort(self.source)

    @cached_property
    def in_time(self) -> Ints:
        """The rows from the oldest on."""
        return self.as_given[np.argsort(self.clock[self.as_given], kind="stable")]


def prepare(data: TrainingSet, sides: Sequence[Flags], seed: int, workers: Workers) -> Sample:
    """Equal rows are merged only if they are on the same `sides` of every fold."""
    rows, in_equations, columns = data.rows, data.in_equations, data.columns
    n_categories = np.array([len(columns.categories.get(name, ())) for name in columns.features])
    source, weight = _merge_equal_rows(data, sides)
    y = data.y[source]
    y_ranks = _rank(y, np.empty(len(y), dtype=np.uint32))
    ranks = np.empty((rows.shape[1], len(y)), dtype=np.uint32)

    def rank_column(feature: int) -> tuple[bool, int, float]:
        values = rows[source, feature]
        if n_categories[feature]:
            ranks[feature] = np.where(np.isnan(values), MISSING, values)
        else:
            _rank(values, ranks[feature])
        return not in_equations[feature], _signature(ranks[feature], y_ranks), _shape(values)

    keys = workers.map(rank_column, range(rows.shape[1]))
    features = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    shuffle_keys = np.full(len(y), seed, dtype=np.uint64)
    for column in (y_ranks, *(ranks[feature] for feature in features)):
        _hash_in(shuffle_keys, column)
    order = np.argsort(shuffle_keys if data.draw is None else data.draw[source])
    del shuffle_keys

    y, weight, source = y[order], weight[order], source[order]

    shuffled_ranks = np.empty((len(y), len(features)), dtype=np.uint32)
    workers.map(
        lambda part: _gather(
            Cells(ranks.ravel(), 1, ranks.shape[1]), order[part], features, shuffled_ranks[part]
        ),
        workers.slices(len(y)),
    )
    ranks = shuffled_ranks  # frees the first copy before the rows are copied
    shuffled = np.empty(ranks.shape)
    cells = flatten(rows)
    workers.map(
        lambda part: _gather(cells, source[part], features, shuffled[part]), workers.slices(len(y))
    )
    unit, regressors = float(weight.mean()), features[: in_equations.sum()]
    signs = pack_signs(data.slope_signs, columns, in_equations[: len(columns.numeric)])
    return Sample(
        rows=shuffled,
        ranks=ranks,
        y=y,
        weight=weight / unit,
        unit=unit,
        source=source,
        clock=data.clock[source],
        features=features,
        holds_out_fifths=data.holds_out_fifths,
        n_regressors=len(regressors),
        prior=Prior(
            _least_variance(shuffled[:_QUARTILE_ROWS, : len(regressors)]),
            np.array([columns.features[each] not in data.flat for each in regressors], dtype=bool),
        ),
        signs=signs[np.append(0, regressors + 1)],
        splitters=np.flatnonzero(data.in_rules[features]),
        n_categories=n_categories[features],
    )


def _merge_equal_rows(data: TrainingSet, sides: Sequence[Flags]) -> tuple[Ints, Floats]:
    """One position for each distinct row that has any weight, and the row's total weight."""
    hashes = np.zeros(len(data.y), dtype=np.uint64)
    for column in (data.y, *data.rows.T, *sides):
        _hash_in(hashes, (column + 0.0).view(np.uint64))  # adding zero turns -0.0 into 0.0
    used = np.flatnonzero(data.weight)
    group = pd.factorize(hashes[used])[0]
    counts = np.bincount(group)
    if counts.max() >= _STATE_ROWS:
        seen = counts // _rows_a_reading(data, group)
        copies = np.where(seen >= _STATE_ROWS, np.minimum(seen, _MOST_COPIES), 1)
        earlier = pd.Series(group).groupby(group).cumcount().to_numpy()
        group = pd.factorize(group * _MOST_COPIES + earlier * copies[group] // counts[group])[0]
    weight = np.asarray(np.bincount(group, data.weight[used]), dtype=np.float64)
    source = np.empty(len(weight), dtype=np.int64)
    source[group] = used
    return source, weight


def _rows_a_reading(data: TrainingSet, group: Ints) -> int:
    """How many rows a reading is usually held for, as a monthly bill is in a table of days.

    In a table of categories and flags alone, consecutive rows are equal by nature.
    """
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    usual = int(np.median(np.diff(starts, append=len(group))))
    numbers = data.rows[:, : len(data.columns.numeric)].T
    return usual if usual > 1 and any(len(pd.unique(each)) > 2 for each in numbers) else 1


def _least_variance(regressors: Floats) -> Floats:
    last = np.maximum((~np.isnan(regressors)).sum(axis=0) - 1, 0)
    places = np.outer([0.25, 0.75], last).round().astype(np.int64)
    lower, upper = np.take_along_axis(np.sort(regressors, axis=0), places, axis=0)
    return np.asarray(np.nan_to_num(_LEAST_SPREAD * (upper - lower)) ** 2)


def _rank(values: Floats, ranks: Ints) -> Ints:
    # NaN would put NumPy's sort on a far slower path.
    _assign_ranks(read_only(values), np.argsort(np.fmin(values, np.inf)), ranks)
    return ranks


def _shape(values: Floats) -> float:
    """Where the mean lies in the range, which tells apart columns with equal ranks."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not low < high:
        return 0.0
    return round(float((np.fmax(values, low).mean() - low) / (high - low)), _SHAPE_DIGITS)


@inline
def _mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's scrambling of 64 bits."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@lean_kernel
def _hash_in(hashes: Ints, values: Ints) -> None:
    for i in range(len(hashes)):
        hashes[i] = _mix(_mix(hashes[i] + np.uint64(1)) + np.uint64(values[i]))


@lean_kernel
def _signature(ranks: Ints, y_ranks: Ints) -> int:
    total = np.uint64(0)
    for i in range(len(ranks)):
        total += _mix((np.uint64(ranks[i]) << np.uint64(32)) | np.uint64(y_ranks[i]))
    return int(total >> np.uint64(1))


@lean_kernel
def _assign_ranks(values: Floats, order: Ints, ranks: Ints) -> None:
    start = 0
    while start < len(order):
        value, end = values[order[start]], start + 1
        while end < len(order) and values[order[end]] == value:
            end += 1
        for i in range(start, end):
            ranks[order[i]] = start + end if value == value else MISSING
        start = end


@lean_kernel
def _gather(cells: Cells, source: Ints, features: Ints, out: Floats | Ints) -> None:
    for i in range(len(source)):
        for j in range(len(features)):
            out[i, j] = cell(cells, source[i], features[j])
