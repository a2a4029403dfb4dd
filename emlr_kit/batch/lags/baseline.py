"""What the target owes to the present inputs, so that no lag is taken for a curve in them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emlr_kit.batch.lags.history import History
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.model import Model

_LABELS_FOR_AN_INPUT = 4  # with fewer, only the inputs that matter most to the plain model are kept
_LABELS_FOR_A_COLUMN = 30  # of the extra ones
_MOST_EXTRA = 60  # columns, beyond one for each input; every trial of a lag costs a pass over them
_MOST_KNOTS = 7
_REGIME_DEPTH = 2  # levels of the plain tree, whose branches may differ in gain
_START_UP = (0.05, 0.2, 0.6)  # time constants, in shares of the longest that is searched
_DIED_AWAY = 50  # time constants; further on, the decay would only make slow denormals
_SHARED = -1


@dataclass(frozen=True, eq=False)
class Baseline:
    """Columns on the m labelled rows: each input, with bends, and what a plain model has found."""

    columns: Floats  # (p, m)
    sources: Ints  # (p,): the input that each is made from, or -1
    regimes: Floats  # (k, m): one on the left of each of the first splits of the plain tree

    @classmethod
    def of(cls, history: History, plain: Model, rows: Floats) -> Self:
        """`plain` was fitted, with no lags, to the encoded `rows`."""
        raw, rows = history.inputs[:, history.at], rows[history.first + history.at]
        leaves, spare = plain.route(rows), min(len(rows) // _LABELS_FOR_A_COLUMN, _MOST_EXTRA)
        regimes = _regimes(plain, leaves)
        ranked = np.argsort(-plain.importances[: len(raw)], kind="stable")
        kept = sorted(ranked[: len(rows) // _LABELS_FOR_AN_INPUT].tolist())
        parts = [(_SHARED, np.ones(len(rows))), *((source, raw[source]) for source in kept)]
        if plain.n_leaves > 1:
            linear = np.array([column for _, column in parts])
            # Only what is not linear in it, or it could stand in for an input that is left out.
            curve = (plain.predict(rows, leaves) - plain.level.mean()) / (plain.target_spread or 1)
            curve -= np.linalg.lstsq(linear @ linear.T, linear @ curve)[0] @ linear
            parts += [(_SHARED, column) for column in (curve, *regimes)]
        for source in np.flatnonzero(history.held.any(axis=1))[:spare]:
            # Or a lag would be found only to take back the value that stands in for a bad one.
            parts.append((source, raw[source] * history.held[source]))
        if spare > len(_START_UP):  # for a plant that was not at rest on the first row
            ages = (history.at - history.at[0]) / history.longest
            parts += [(_SHARED, np.exp(-np.minimum(ages / each, _DIED_AWAY))) for each in _START_UP]
        for regime in regimes[: spare // 2 // len(raw)]:
            parts += enumerate(raw * regime)
            spare -= len(raw)
        count = min(spare // len(raw), _MOST_KNOTS)
        knots = np.quantile(raw, np.linspace(0, 1, count + 2), axis=1).T
        for source, (values, bends) in enumerate(zip(raw, knots, strict=True)):
            inside = np.unique(bends[(values.min() < bends) & (bends < values.max())])
            parts += [(source, np.maximum(values - knot, 0)) for knot in inside]
        sources, columns = zip(*parts, strict=True)
        return cls(np.array(columns), np.array(sources), regimes)

    def without(self, sources: list[int]) -> Self:
        kept = ~np.isin(self.sources, sources)
        return type(self)(self.columns[kept], self.sources[kept], self.regimes)


def _regimes(plain: Model, leaves: Ints) -> Floats:
    """The rows that go left at each of the tree's first splits, where both sides have enough."""
    tree, regimes = plain.tree, []
    paths = [dict(tree.path(leaf)[:_REGIME_DEPTH]) for leaf in range(tree.n_leaves)]
    for node in np.concatenate(tree.levels[:_REGIME_DEPTH]).tolist():
        left, right = (
            np.array([path.get(node) is side for path in paths])[leaves] for side in (True, False)
        )
        if min(left.sum(), right.sum()) >= _LABELS_FOR_A_COLUMN:
            regimes.append(left)
    return np.array(regimes, dtype=np.float64).reshape(-1, len(leaves))
