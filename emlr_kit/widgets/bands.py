"""The band around an input's curve. Its variance has three parts.

The equations are uncertain, the curve is a mean over only some rows, and straight pieces cannot
follow a plant that is smooth.
"""

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.comparing.leverage import Leverage
from emlr_kit.core.comparing.noise import leaf_scales
from emlr_kit.core.gains.totals import list_gains, unit_errors
from emlr_kit.core.intervals import normal_quantile
from emlr_kit.core.model import Model
from emlr_kit.widgets.scene import Scene

_MOST_GROUPS, _FEWEST_IN_GROUP = 24, 30  # of rows, by the input's value, for the lack of fit
_LARGEST_ERROR = 4.0  # typical errors, so that a fault code is no lack of fit


def from_origin(steps: Floats, origin: int) -> Floats:
    """The running sums of each bin's steps at the bins' edges, less that at the edge `origin`."""
    sums = np.insert(np.cumsum(steps, axis=0), 0, 0.0, axis=0)
    return np.asarray(sums - sums[origin])


def steps_in(model: Model, name: str) -> Floats:
    """The thresholds of the rules in an input or its lags, where its curve may step."""
    columns, tree = model.columns, model.tree
    own = [name, *(lag.name for lag in columns.lags if lag.column == name)]
    return np.unique(tree.threshold[np.isin(tree.feature, list(map(columns.numeric.index, own)))])


class Bands:
    def __init__(self, scene: Scene) -> None:
        model = scene.model
        self._scene = scene
        self._leverage = Leverage(model, model.in_equations)
        self._scales = leaf_scales(model)
        self._normal = normal_quantile(scene.coverage)
        # For each row of `scene.gains`, its interval's reach in units of the textbook's.
        weights = list_gains(model.columns).weights * model.in_equations
        textbook = unit_errors(model.information, weights) * self._scales[:, None]
        reaches = (scene.gains.upper - scene.gains.lower) / 2
        self._quantiles = (reaches / textbook.ravel()).replace([0, np.inf], np.nan).dropna()
        self._fitted, self._errors = np.zeros(0, dtype=np.int64), np.zeros(0)
        if scene.y is not None:
            is_new = np.zeros(len(scene.y), bool) if scene.is_new is None else scene.is_new
            self._fitted = at = np.flatnonzero(np.isfinite(scene.y) & ~is_new)
            largest = _LARGEST_ERROR * self._scales[scene.leaves[at]]
            self._errors = np.clip(scene.y[at] - scene.predictions[at], -largest, largest)

    def reach(
        self, name: str, edges: Floats, origin: int, moved: Floats, changes: Floats
    ) -> Floats | None:
        """At each edge; or None if the input's gains have no intervals.

        `moved` has each bin's rows at its lower edge and at its upper, shape (2, bins, rows,
        features). `changes` has the differences of their predictions, shape (bins, rows).
        """
        gains = self._scene.gains.loc[self._quantiles.index].query("input == @name")
        if gains.empty:
            return None
        # The gains' intervals allow for correlated errors, so the band takes its size from them.
        shares = self._scene.model.n_rows[gains.leaf]
        quantile = np.exp(np.average(np.log(self._quantiles[gains.index]), weights=shares))
        sampling = np.abs(from_origin(changes.var(axis=1) / changes.shape[1], origin))
        equations = self._of_equations(moved, origin, quantile / self._normal)
        return np.asarray(self._normal * np.sqrt(equations + sampling + self._lack_of_fit(name)))

    def _of_equations(self, moved: Floats, origin: int, inflation: float) -> Floats:
        """The curve is a sum of predictions, so its steps between leaves are uncertain too."""
        _, n_bins, n_rows, width = moved.shape
        rows = moved.reshape(-1, width)
        leaves = self._scene.model.route(rows)
        vectors = self._leverage.vectors(rows, leaves, inflation * self._scales[leaves])
        vectors *= np.repeat([-1, 1], n_bins * n_rows)[:, None] / n_rows
        places, visited = pd.factorize(leaves)
        steps = np.zeros((n_bins, len(visited), vectors.shape[1]))
        np.add.at(steps, (np.arange(len(rows)) // n_rows % n_bins, places), vectors)
        return np.asarray((from_origin(steps, origin) ** 2).sum(axis=(1, 2)))

    def _lack_of_fit(self, name: str) -> float:
        """The variance of the fitted rows' mean error, from one value of the input to another.

        It is zero for a straight line, since the fit looked for a bend and found none.
        """
        model = self._scene.model
        gains = self._scene.gains.input == name
        is_straight = gains.sum() == model.n_leaves and not len(steps_in(model, name))
        values = self._scene.rows[self._fitted, model.columns.inputs.index(name)]
        values, errors = (each[np.isfinite(values)] for each in (values, self._errors))
        count = min(_MOST_GROUPS, len(values) // _FEWEST_IN_GROUP)
        if is_straight or count < 2:
            return 0.0
        groups = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
        return float(pd.Series(errors).groupby(groups).transform("mean").var())
