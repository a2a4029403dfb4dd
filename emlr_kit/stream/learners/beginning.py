"""What the adaptive learner works out from a batch model, since it never sees the history."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.stream.frozen import equations_of, mean_of, unit_variance_of

LEAF_RIDGE = 1e-2  # rows. It bounds the covariance in directions that a leaf never varied in
LINE_RIDGE = 1e-3  # of the inputs' variances, so that collinear ones have a line
LINE_VARIANCE = 0.03  # the line's covariance starts as if it had seen one over this many rows


class Line(NamedTuple):
    """The one equation that is nearest to the tree, over the rows that it was fitted to."""

    equation: Floats  # (p,): from the centre of all the data
    covariance: Floats  # (p, p)
    distance: float  # the root mean square of its differences from the tree


def shifts_of(model: Model) -> Floats:
    """From the centre of all the data to each leaf's, shape (L, d)."""
    return np.ascontiguousarray((model.centre - mean_of(model)) * model.in_equations)


def leaf_covariances(model: Model) -> Floats:
    """Of each leaf's [level, slopes], in noise variances, shape (L, p, p)."""
    scale, precisions = _standardised(model)
    return _inverse(precisions, LEAF_RIDGE, scale)


def nearest_line(model: Model) -> Line:
    scale, precisions = _standardised(model)
    # A leaf's precision is in proportion to the mean squares and products of its terms.
    share, rows = model.n_rows / model.n_rows.sum(), precisions[:, 0, 0]
    moments = precisions * (share / np.where(rows > 0, rows, np.inf))[:, None, None]
    # These take an equation from the centre of all the data to each leaf's.
    moves = np.tile(np.eye(len(scale)), (model.n_leaves, 1, 1))
    moves[:, 0, 1:] = shifts_of(model) * scale[1:]
    weighted = moves.transpose(0, 2, 1) @ moments
    pooled = (weighted @ moves).sum(axis=0)

    level = share @ model.level  # taken off first, so that the ridge leaves it alone
    equations = equations_of(model) / np.where(scale > 0, scale, np.inf)
    equations[:, 0] -= level
    products = np.einsum("lij,lj->i", weighted, equations)
    line = np.linalg.solve(pooled + LINE_RIDGE * np.eye(len(scale)), products)
    differences = equations - moves @ line
    square = np.einsum("li,lij,lj->", differences, moments, differences)
    line[0] += level
    covariance = LINE_VARIANCE * _inverse(pooled, LINE_VARIANCE, scale)
    return Line(line * scale, covariance, float(np.sqrt(max(square, 0.0))))


def _standardised(model: Model) -> tuple[Floats, Floats]:
    """One over each term's spread, or zero; and the leaves' precisions in those units."""
    scale = np.sqrt(np.append(1.0, unit_variance_of(model)))
    root = model.information * scale
    return scale, root.transpose(0, 2, 1) @ root


def _inverse(precision: Floats, ridge: float, scale: Floats) -> Floats:
    inverse = np.linalg.inv(precision + ridge * np.eye(len(scale)))
    return np.asarray((inverse + inverse.swapaxes(-1, -2)) / 2 * np.outer(scale, scale))
