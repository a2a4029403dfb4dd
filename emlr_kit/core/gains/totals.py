"""Which slopes add up to each gain, and the uncertainty that the equations alone imply."""

import math
from typing import NamedTuple, Self

import numpy as np

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.columns import Columns
from emlr_kit.core.gains.records import GainErrors
from emlr_kit.core.model import Model
from emlr_kit.core.terms.segments import stretches

_RIDGE = 1e-10  # of a column's own square: far above rounding, so that collinear columns solve
DEVIATION_PER_MAE = math.sqrt(math.pi / 2)  # of a normal distribution


class Gains(NamedTuple):
    """Each of a leaf's G gains. An input has one, or one for each stretch between its bends."""

    inputs: list[str]
    spans: Floats  # (G, 2): the input's lowest and highest value in the stretch
    weights: Floats  # (G, d): the gains are `slopes @ weights.T`


def list_gains(columns: Columns) -> Gains:
    found = [(name, each) for name in columns.inputs for each in stretches(columns, name)]
    spans = np.reshape([(each.low, each.high) for _, each in found], (len(found), 2))
    weights = np.reshape([each.weights for _, each in found], (len(found), len(columns.numeric)))
    return Gains([name for name, _ in found], spans, weights)


def lagged_inputs(columns: Columns) -> list[str]:
    return list(dict.fromkeys(lag.column for lag in columns.lags))


def with_ridge(grams: Floats) -> Floats:
    """Gram matrices, shape (..., p, p), that can be solved. Their columns must be of unit size."""
    return grams + _RIDGE * np.eye(grams.shape[-1])


def column_sizes(grams: Floats) -> Floats:
    """The root of each diagonal, or one for a column of zeros."""
    sizes = np.sqrt(np.einsum("...ii->...i", grams))
    return np.where(sizes > 0, sizes, 1.0)


class Solved(NamedTuple):
    """G contrasts of p slopes in each of several regressions, whose columns have unit size."""

    contrasts: Floats  # (..., p, G): scaled so that no product of them overflows
    scales: Floats  # (..., G): which turn them back
    solutions: Floats  # (..., p, G): the Gram matrices' for `contrasts`

    @classmethod
    def of(cls, grams: Floats, sizes: Floats, contrasts: Floats) -> Self:
        """`contrasts`, shape (G, p), are for the columns as they were, with these `sizes`."""
        scaled = contrasts.T / sizes[..., None]
        scales = np.abs(scaled).max(axis=-2)
        scaled /= np.where(scales > 0, scales, 1.0)[..., None, :]
        return cls(scaled, scales, np.asarray(np.linalg.solve(with_ridge(grams), scaled)))

    @property
    def variances(self) -> Floats:
        return np.asarray(np.abs((self.contrasts * self.solutions).sum(axis=-2)))

    @property
    def is_determined(self) -> Flags:
        """Whether it is the rows, and not the ridge, that bound each variance."""
        return np.asarray(2 * _RIDGE * (self.solutions**2).sum(axis=-2) <= self.variances)


def unit_errors(information: Floats, weights: Floats) -> Floats:
    """The gains' standard errors for independent noise of unit variance, shape (L, G)."""
    grams = information.swapaxes(1, 2) @ information
    sizes = column_sizes(grams)
    grams /= sizes[:, :, None] * sizes[:, None]
    solved = Solved.of(grams, sizes, np.insert(weights, 0, 0.0, axis=1))
    return np.where(solved.is_determined, solved.scales * np.sqrt(solved.variances), np.inf)


def gain_errors(model: Model) -> GainErrors | None:
    """Those that the fit measured.

    A file of an earlier version has none. For independent rows, the precision of its equations
    serves. For a history it would be far too confident, and the file does not say by how much.
    """
    if model.gain_errors is not None or model.validation != "shuffled" or model.columns.lags:
        return model.gain_errors
    weights = list_gains(model.columns).weights * model.in_equations
    errors = unit_errors(model.information, weights)
    np.multiply(errors, DEVIATION_PER_MAE * model.noise[:, None], errors, where=errors < np.inf)
    freedom = np.maximum(model.n_rows - model.in_equations.sum() - 1, 1)
    untimed = np.zeros((0, 2)), np.zeros((0, 2, 2))
    return GainErrors(model.slopes @ weights.T, errors, freedom, *untimed, 1.0)
