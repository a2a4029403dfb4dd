"""Setting aside rows whose target is a fault, and keeping those of a rare regime.

Only targets beyond a wide gap are in doubt. They are kept if the inputs account for them: a small
tree tells their rows from the others, or a line through the others points their way.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import merge_equal_rows, prepare
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.growth import grow
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.evaluation import route

# Gaps are measured in ranges of the targets inside them. A long tail seldom leaves one of:
_WILD_GAP = 3.0
# One value that repeats, as a code does and a measurement does not, needs less. Zero needs more
# than another value, since it is often a true reading.
_CODE_GAP, _ZERO_GAP = 0.1, 0.5
_CODE_ROWS = 3
_CODE_VALUES = 20  # but its gap must be wider than the nearest so many values span
_FEW_VALUES = 10.0  # gaps must be wider by this over the values inside, as chance leaves them so
_MOST_GROUPS = 8  # beyond each end of the bulk

_REGIME_ROWS, _REGIME_DEPTH = 3, 3  # the fewest rows that a rule identifies; its most conditions
# A regime has this share of its rows in leaves that it fills to this share. One repeated value is
# more likely a code, whose rows may be alike only for being close in time.
_REGIME_SHARE, _CODE_SHARE = 0.5, 0.9
_COMPARED_ROWS = 20_000  # of the bulk
_LEAD = 0.1  # how far past all the others, in their range, a line must put a lone row
_TOTAL = 1e-3  # how closely a row of totals, once rounded, is the sum of the others


@dataclass(frozen=True, eq=False)
class WildTargets:
    """What was learned of faults, in a form that can judge further rows."""

    low: float = -math.inf
    high: float = math.inf
    values: Floats = field(default_factory=lambda: np.zeros(0))

    def flag(self, y: Floats) -> Flags:
        return (y < self.low) | (y > self.high) | np.isin(y, self.values)


def find_wild_targets(data: TrainingSet, settings: Settings, workers: Workers) -> WildTargets:
    y = data.y[data.weight > 0]
    wild = _wild_values(data, settings, workers) if _doubtful_ranges(y) else np.zeros(0)
    sound = y[~np.isin(y, wild)]
    low, high = float(sound.min()), float(sound.max())
    reach = _WILD_GAP * (high - low) or math.inf
    # Further rows are cut off half-way to a fault that is nearer than that.
    below = np.max((wild[wild < low] + low) / 2, initial=low - reach)
    above = np.min((wild[wild > high] + high) / 2, initial=high + reach)
    return WildTargets(float(below), float(above), wild[(low < wild) & (wild < high)])


def set_aside(data: TrainingSet, wild: WildTargets) -> TrainingSet:
    flagged = wild.flag(data.y) & (data.weight > 0)
    if not flagged.any():
        return data
    return replace(
        data,
        y=np.where(flagged, 0.0, data.y),
        weight=np.where(flagged, 0.0, data.weight),
        outliers=np.union1d(data.outliers, np.flatnonzero(flagged)),
    )


def _wild_values(data: TrainingSet, settings: Settings, workers: Workers) -> Floats:
    source, weight = merge_equal_rows(data)  # so that a repeated row is judged as a weighted one
    data = replace(data, rows=data.rows[source], y=data.y[source], weight=weight)
    groups = [(low <= data.y) & (data.y <= high) for low, high in _doubtful_ranges(data.y)]
    wild = np.zeros(len(source), dtype=bool)
    bulk = ~np.any([wild, *groups], axis=0)
    for group in groups:
        if _is_bookkeeping(data, group) or not (
            _line_points_to(data, group, bulk)
            or _tree_identifies(data, group, bulk, settings, workers)
        ):
            wild |= group
    return np.unique(data.y[wild])


def _doubtful_ranges(y: Floats) -> list[tuple[float, float]]:
    """The lowest and highest target of each group that a gap parts from most of the rows."""
    values, counts = np.unique(y, return_counts=True)
    below = [(-high, -low) for low, high in _ranges_above(-values[::-1], counts[::-1])]
    return below + _ranges_above(values, counts)


def _ranges_above(values: Floats, counts: Ints) -> list[tuple[float, float]]:
    # The gap at k follows values[k].
    at = np.flatnonzero(2 * np.cumsum(counts)[:-1] > counts.sum())
    gap = (values[at + 1] - values[at]) / (1 + _FEW_VALUES / (at + 1))
    # From the middle of the distinct values, so that faults at the other end do not stretch it.
    inside = 2 * (values[at] - values[at // 2])
    is_code = (counts[at + 1] >= _CODE_ROWS) & (at >= _CODE_VALUES)
    is_code &= gap > values[at] - values[np.maximum(at - _CODE_VALUES, 0)]
    needed = np.where(is_code, np.where(values[at + 1] == 0, _ZERO_GAP, _CODE_GAP), _WILD_GAP)
    parted = at[(gap > needed * inside) & (inside > 0)][:_MOST_GROUPS]
    return list(zip(values[parted + 1], values[np.append(parted[1:], -1)], strict=False))


def _is_bookkeeping(data: TrainingSet, group: Flags) -> bool:
    """Whether the rows are totals, or have one code in inputs and target alike."""
    y = data.y[group]
    is_total = np.abs(2 * y - data.weight @ data.y) <= _TOTAL * np.abs(y)
    is_code = (data.rows[group, : len(data.columns.numeric)] == y[:, None]).any(axis=1) & (y != 0)
    return bool(is_total.any() or (is_code.mean() > _REGIME_SHARE and np.ptp(y) == 0))


def _line_points_to(data: TrainingSet, group: Flags, bulk: Flags) -> bool:
    compared, d = _thinned(bulk), len(data.columns.numeric)
    numbers, y = data.rows[:, :d], data.y[compared]
    low, high = (end.reduce(numbers[compared], initial=np.nan) for end in (np.fmin, np.fmax))
    width = np.where(high > low, high - low, np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        others, own = (
            np.nan_to_num((numbers[rows] - (low + high) / 2) / width) for rows in (compared, group)
        )
        slopes = np.linalg.lstsq(others - others.mean(axis=0), y - y.mean())[0]
        slopes *= np.sign(data.y[group][0] - y.mean())
        usual = others @ slopes
        return bool((own @ slopes > usual.max() + _LEAD * np.ptp(usual)).all())


def _tree_identifies(
    data: TrainingSet, group: Flags, bulk: Flags, settings: Settings, workers: Workers
) -> bool:
    if group.sum() < _REGIME_ROWS:
        return False
    inside, others = _thinned(group), _thinned(bulk)
    rows, counts = np.append(inside, others), [len(inside), len(others)]
    weight = np.repeat([group.sum() / len(inside), bulk.sum() / len(others)], counts)
    flags = replace(data, rows=data.rows[rows], y=np.repeat([1.0, 0.0], counts), weight=weight)
    sample = prepare(flags, (), settings.seed, workers)
    small = replace(
        settings,
        criterion="squared_error",
        min_samples_split=None,
        min_samples_leaf=_REGIME_ROWS,
        max_depth=_REGIME_DEPTH,
        max_leaf_nodes=None,
    )
    tree = grow(sample, np.arange(len(sample.y), dtype=np.uint32), small, Workers()).tree
    leaves, weight = route(tree, sample.rows), sample.weight * sample.unit
    doubtful, everyone = np.bincount(leaves, weight * sample.y), np.bincount(leaves, weight)
    share = _REGIME_SHARE if np.ptp(data.y[group]) else _CODE_SHARE
    filled = (doubtful >= share * everyone) & (doubtful.round() >= _REGIME_ROWS)
    return bool(doubtful[filled].sum() >= share * doubtful.sum())


def _thinned(flags: Flags) -> Ints:
    rows = np.flatnonzero(flags)
    return rows[:: -(-len(rows) // _COMPARED_ROWS)]
