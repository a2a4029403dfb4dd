"""Setting aside rows whose target is a fault, and keeping those of a rare regime.

Only targets beyond a gap are suspect. They are kept if the inputs account for them: a line
through the other rows points their way, a short rule picks them out, or a tree predicts them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.sample import merge_equal_rows
from emlr_kit.batch.settings import Settings
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.model import UNBOUNDED, Model

Fitter = Callable[[TrainingSet, Settings], Model]

# Gaps are measured in ranges of the targets inside them. A long tail seldom leaves one of:
_WILD_GAP = 3.0
# Less is enough past a sharp edge, for a few stray rows or for one value that repeats, as a code
# does and a measurement does not. Zero needs more than another code, being often a true reading.
_EDGE_GAP, _ZERO_GAP = 0.1, 0.25
_EDGE_VALUES = 20  # an edge is sharp if its gap is wider than the nearest so many values span,
_STRAY_EDGE, _STRAY_SHARE = 5.0, 0.01  # or so many times wider, before so small a share of rows
_CODE_ROWS = 3
_RUN_VALUES = 12  # beyond a gap: enough to show how far apart they lie themselves
_FEW_VALUES = 10.0  # gaps must be wider by this over the values inside, as chance leaves them so
_MOST_GROUPS = 8  # beyond each end of the bulk

_RULE_ROWS, _RULE_DEPTH = 3, 3  # the fewest rows that a rule identifies; its most conditions
# A regime has this share of its rows in leaves that it fills to this share. One repeated value is
# more likely a code, whose rows may be alike only for being close in time.
_REGIME_SHARE, _CODE_SHARE = 0.5, 0.9
_PREDICTED_ROWS = 30  # the fewest that a whole tree could learn to predict,
_PREDICTED_ERROR = 0.6  # which it does if it has under this share of a guess's squared error
_STRETCHES = 6  # of the table: every other one is learned from
_COMPARED_ROWS = 20_000  # of a group, and of the bulk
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


def find_wild_targets(data: TrainingSet, settings: Settings, fit: Fitter) -> WildTargets:
    y = data.y[data.weight > 0]
    wild = _wild_values(data, settings, fit) if _suspect_ranges(y) else np.zeros(0)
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


def _wild_values(data: TrainingSet, settings: Settings, fit: Fitter) -> Floats:
    source, weight = merge_equal_rows(data)  # so that a repeated row is judged as a weighted one
    data = replace(data, rows=data.rows[source], y=data.y[source], weight=weight)
    groups = [(low <= data.y) & (data.y <= high) for low, high in _suspect_ranges(data.y)]
    wild = np.zeros(len(source), dtype=bool)
    bulk = ~np.any([wild, *groups], axis=0)
    for group in groups:
        if _is_bookkeeping(data, group) or not (
            _line_points_to(data, group, bulk) or _is_regime(data, group, bulk, settings, fit)
        ):
            wild |= group
    return np.unique(data.y[wild])


def _suspect_ranges(y: Floats) -> list[tuple[float, float]]:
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
    edge = values[at] - values[np.maximum(at - _EDGE_VALUES, 0)]
    edge[at < _EDGE_VALUES] = np.inf  # a few levels have no edge
    is_code = (counts[at + 1] >= _CODE_ROWS) & (gap > edge)
    few = counts.sum() - np.cumsum(counts)[at] <= max(_STRAY_SHARE * counts.sum(), 1)
    near = np.where(values[at + 1] == 0, _ZERO_GAP, _EDGE_GAP)
    needed = np.where(is_code | (few & (gap > _STRAY_EDGE * edge)), near, _WILD_GAP)
    # A target that is mostly one value has few others inside, and chance gaps among the rest.
    ahead = values[np.minimum(at + _RUN_VALUES, len(values) - 1)] - values[at + 1]
    runs_on = (len(values) - at > np.maximum(at, _RUN_VALUES)) & (gap < ahead)
    parted = at[(gap > needed * inside) & (inside > 0) & ~runs_on][:_MOST_GROUPS]
    return list(zip(values[parted + 1], values[np.append(parted[1:], -1)], strict=False))


def _is_bookkeeping(data: TrainingSet, group: Flags) -> bool:
    """Whether the rows are totals or subtotals, or have one code in inputs and target alike."""
    y = data.y[group]
    is_total = np.abs(2 * y - data.weight @ data.y) <= _TOTAL * np.abs(y)
    since_last = np.diff(np.cumsum(data.weight * data.y * ~group)[group], prepend=0)
    is_total |= np.mean(np.abs(y - since_last) <= _TOTAL * np.abs(y)) > _REGIME_SHARE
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


def _is_regime(
    data: TrainingSet, group: Flags, bulk: Flags, settings: Settings, fit: Fitter
) -> bool:
    if group.sum() < _RULE_ROWS:
        return False
    inside, others = _thinned(group), _thinned(bulk)
    rows = np.union1d(inside, others)
    flags = replace(
        data,
        rows=data.rows[rows],
        y=group[rows].astype(float),
        weight=np.where(group[rows], group.sum() / len(inside), bulk.sum() / len(others)),
        slope_signs=0 * data.slope_signs,
    )
    tree = Settings(cv="shuffled", robust=False, target_bounds=UNBOUNDED, seed=settings.seed)
    rule = replace(
        tree,
        criterion="squared_error",
        min_samples_leaf=_RULE_ROWS,
        max_depth=_RULE_DEPTH,
        shrinkage=0.0,
        prune=False,
    )
    leaves = fit(replace(flags, in_equations=np.zeros_like(data.in_equations)), rule)
    share = _REGIME_SHARE if np.ptp(data.y[group]) else _CODE_SHARE
    suspect = leaves.level * leaves.n_rows
    filled = (leaves.level >= share) & (suspect.round() >= _RULE_ROWS)
    if suspect[filled].sum() >= share * suspect.sum():
        return True
    if group.sum() < _PREDICTED_ROWS:
        return False
    # Tested on other stretches of the table, so that a run of codes cannot pass for a regime.
    tested = np.arange(len(rows)) * _STRETCHES // len(rows) % 2 == 1
    model = fit(replace(flags, weight=flags.weight * ~tested), tree)
    guess = np.average(flags.y[~tested], weights=flags.weight[~tested])
    ours, guessed = (
        flags.weight[tested] @ (flags.y[tested] - each) ** 2
        for each in (model.predict(flags.rows[tested]), guess)
    )
    return bool(ours < _PREDICTED_ERROR * guessed and flags.y[tested].any())


def _thinned(flags: Flags) -> Ints:
    rows = np.flatnonzero(flags)
    return rows[:: -(-len(rows) // _COMPARED_ROWS)]
