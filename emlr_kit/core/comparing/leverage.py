"""How far the uncertainty of the leaves' equations moves a sum of predictions."""

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.gains.totals import column_sizes, with_ridge
from emlr_kit.core.model import Model


class Leverage:
    """If g is a weighted sum of a leaf's rows, least squares gives it the variance g'(X'X)⁻¹g.

    That is times the noise's variance, and is the squared length of the same sum of `vectors`.
    """

    def __init__(self, model: Model, has_slope: Flags) -> None:
        self._model = model
        self._features = np.flatnonzero(has_slope)
        roots = model.information[:, :, np.append(0, self._features + 1)]
        grams = roots.swapaxes(1, 2) @ roots
        sizes = column_sizes(grams)
        lower = np.linalg.cholesky(with_ridge(grams / sizes[:, :, None] / sizes[:, None]))
        self._whitening = np.linalg.inv(lower) / sizes[:, None]
        self.effective_rows: Floats = grams[:, 0, 0]  # a shrunk leaf's count some of its parent's

    def vectors(self, rows: Floats, leaves: Ints, noise: Floats) -> Floats:
        """One for each encoded row, as long as the standard error of its prediction.

        `noise` has, for each row, the standard deviation of independent errors that would leave its
        leaf's equation as uncertain as it is.
        """
        model, features = self._model, self._features
        held = np.clip(rows[:, features], *model.input_limits[:, features])
        terms = np.insert(np.nan_to_num(held - model.centre[:, features][leaves]), 0, 1.0, axis=1)
        for leaf, own in pd.Series(leaves).groupby(leaves).indices.items():
            terms[own] = terms[own] @ self._whitening[leaf].T
        # Far from a small leaf's rows its equation could be anything, but the guard still holds the
        # prediction. It is then no more uncertain than a uniform one between the leaf's limits.
        most = np.ptp(model.enforced_limits[1], axis=0)[leaves] / np.sqrt(12)
        return np.asarray(terms * np.minimum(noise, most / np.linalg.norm(terms, axis=1))[:, None])
