"""What the target owes to the present inputs, so that no lag is taken for a curve in them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emlr_kit.batch.lags.history import History
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.model import Model

_LABELS_FOR_AN_INPUT = 4  # with fewer, only the inputs that matter most to the plain model are kept
_LABELS_FOR_A_COLUMN = 30  # of the extra ones
_MOST_EXTRA = 60  # columns, beyond one for each input; every trial of a lag costs a pass over them
_MOST_KNOTS = 7
_START_UP = (0.05, 0.2, 0.6)  # time constants, in shares of the longest that is searched
_DIED_AWAY = 50  # time constants; further on, the decay would only make slow denormals
_SHARED = -1


@dataclass(frozen=True, eq=False)
class Baseline:
    """Columns on the m labelled rows: a linear spline in each input, and what a model has found."""

    columns: Floats  # (p, m)
    sources: Ints  # (p,): the input that each is made from, or -1
    freedom: int  # m - p, before any input was left out

    @classmethod
    def of(cls, history: History, plain: Model, rows: Floats) -> Self:
        """`plain` was fitted to the encoded `rows`, with no lags but those that the user named."""
        m = len(history.at)
        inputs = history.inputs[:, history.at]
        ranked = np.argsort(-plain.importances[: len(inputs)], kind="stable")
        kept = sorted(ranked[: m // _LABELS_FOR_AN_INPUT].tolist())
        parts = [(_SHARED, np.ones(m)), *((source, inputs[source]) for source in kept)]
        rows = rows[history.first + history.at]
        terms = rows[:, len(inputs) : len(plain.columns.numeric)]
        parts += [(_SHARED, _standardised(values)) for values in terms.T]
        if plain.n_leaves > 1:
            parts.append((_SHARED, _curve(plain, rows, np.array([each for _, each in parts]))))
        spare = min(m // _LABELS_FOR_A_COLUMN, _MOST_EXTRA)
        if spare > len(_START_UP):  # for a plant that was not at rest on the first row
            ages = (history.at - history.at[0]) / history.longest
            parts += [(_SHARED, np.exp(-np.minimum(ages / each, _DIED_AWAY))) for each in _START_UP]
        count = min(spare // len(inputs), _MOST_KNOTS)
        quantiles = np.quantile(inputs, np.linspace(0, 1, count + 2), axis=1).T
        for source, (values, knots) in enumerate(zip(inputs, quantiles, strict=True)):
            inside = np.unique(knots[(values.min() < knots) & (knots < values.max())])
            parts += [(source, np.maximum(values - knot, 0)) for knot in inside]
        sources, columns = zip(*parts, strict=True)
        return cls(np.array(columns), np.array(sources), max(m - len(parts), 1))

    def has(self, source: int) -> bool:
        return source in self.sources

    def without(self, source: int) -> Self:
        kept = self.sources != source
        return replace(self, columns=self.columns[kept], sources=self.sources[kept])


def _curve(plain: Model, rows: Floats, linear: Floats) -> Floats:
    """What is not linear in the predictions. The rest could stand in for an idle input."""
    curve = (plain.predict(rows, plain.route(rows)) - plain.level.mean()) / (
        plain.target_spread or 1
    )
    return np.asarray(curve - np.linalg.lstsq(linear @ linear.T, linear @ curve)[0] @ linear)


def _standardised(values: Floats) -> Floats:
    """A missing value counts as the mean."""
    present = np.ma.masked_invalid(values)
    return np.asarray(np.ma.filled((present - present.mean()) / present.std(), 0.0))
