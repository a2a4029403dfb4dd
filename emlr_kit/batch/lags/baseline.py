"""What the target owes to the present inputs, so that no lag is taken for a curve in them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emlr_kit.batch.curves.features import rows_for
from emlr_kit.batch.lags.history import History
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats, Ints, standardised
from emlr_kit.core.dates.zones import DAY
from emlr_kit.core.model import Model
from emlr_kit.core.terms.calendar import Hour
from emlr_kit.core.terms.segments import segments_of

_LABELS_FOR_A_COLUMN = 30  # that the plain model does not have
_MOST_EXTRA = 60  # columns, beyond one for each input; every trial of a lag costs a pass over them
_MOST_KNOTS = 7
_START_UP = (0.05, 0.2, 0.6)  # time constants, in shares of the longest that differs from drift
_DIED_AWAY = 50  # time constants; further on, the decay would only make slow denormals
_HARMONICS = 3  # of a day; a lag smooths the higher ones away
_SHARED = -1


@dataclass(frozen=True, eq=False)
class Baseline:
    """Columns on the m labelled rows: a linear spline in each input, and what a model has found."""

    columns: Floats  # (p, m)
    sources: Ints  # (p,): the input that each is made from, or -1
    freedom: int  # m - p, before any input was left out

    @classmethod
    def of(cls, history: History, plain: Model, data: TrainingSet) -> Self:
        """`plain` was fitted to `data`, with the calendar and any named lags."""
        m = len(history.at)
        inputs = history.inputs[:, history.at]
        # The inputs that the plain model kept, and as many more as the labels can afford.
        n_kept = max(len(plain.columns.inputs), m // _LABELS_FOR_A_COLUMN)
        kept = sorted(by_importance(data, plain)[:n_kept].tolist())
        parts = [(_SHARED, np.ones(m)), *((source, inputs[source]) for source in kept)]
        rows = data.rows[history.rows]
        derived = enumerate(data.columns.terms, len(inputs))
        terms = [j for j, term in derived if data.in_equations[j] and term in plain.columns.terms]
        parts += [(_SHARED, values) for values in standardised(rows[:, terms]).T]
        if plain.n_leaves > 1 or segments_of(plain.columns):
            rows = rows_for(plain.columns, data.columns, rows)
            parts.append((_SHARED, _curve(plain, rows, np.array([each for _, each in parts]))))
        spare = min(m // _LABELS_FOR_A_COLUMN, _MOST_EXTRA)
        if spare > 2 * _HARMONICS:
            parts += [(_SHARED, wave) for wave in _daily_waves(data, history.rows)]
        if spare > len(_START_UP):  # for a plant that was not at rest on the first row
            ages = (history.at - history.at[0]) / history.longest_beside_drift
            parts += [(_SHARED, np.exp(-np.minimum(ages / each, _DIED_AWAY))) for each in _START_UP]
        count = min(spare // max(len(kept), 1), _MOST_KNOTS)
        quantiles = np.quantile(inputs[kept], np.linspace(0, 1, count + 2), axis=1).T
        for source, values, knots in zip(kept, inputs[kept], quantiles, strict=True):
            inside = np.unique(knots[(values.min() < knots) & (knots < values.max())])
            parts += [(source, np.maximum(values - knot, 0)) for knot in inside]
        sources, columns = zip(*parts, strict=True)
        return cls(np.array(columns), np.array(sources), max(m - len(parts), 1))

    def has(self, source: int) -> bool:
        return source in self.sources

    def without(self, source: int) -> Self:
        kept = self.sources != source
        return replace(self, columns=self.columns[kept], sources=self.sources[kept])


def by_importance(data: TrainingSet, model: Model) -> Ints:
    """The inputs of `data`, from the one that the model uses most to those that it has not kept."""
    shares = dict(zip(model.columns.inputs, model.importances, strict=False))
    for j, segment in segments_of(model.columns).items():
        shares[segment.column] += model.importances[j]
    return np.argsort([-shares.get(name, -1) for name in data.columns.inputs], kind="stable")


def _curve(plain: Model, rows: Floats, linear: Floats) -> Floats:
    """What is not linear in the predictions. The rest could stand in for an idle input."""
    curve = (plain.predict(rows, plain.route(rows)) - plain.level.mean()) / (
        plain.target_spread or 1
    )
    return np.asarray(curve - np.linalg.lstsq(linear @ linear.T, linear @ curve)[0] @ linear)


def _daily_waves(data: TrainingSet, rows: Ints) -> Floats:
    """Sines and cosines of the time of day, if the calendar has it.

    The profile was fitted without lags, so it holds their daily swing, which these can take back.
    """
    clock, seconds = data.columns.clock, data.seconds
    if clock is None or seconds is None or not any(isinstance(t, Hour) for t in data.proposed):
        return np.empty((0, len(rows)))
    angles = np.outer(
        np.arange(1, _HARMONICS + 1), 2 * np.pi * (clock.wall(seconds[rows]) / DAY % 1)
    )
    return np.asarray(np.nan_to_num([*np.sin(angles), *np.cos(angles)]))
