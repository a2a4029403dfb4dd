"""Fitting the leaves of a given tree."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from emlr_kit.batch.leaves.guard import output_limits
from emlr_kit.batch.leaves.least_squares import factor_leaves, merge_factors, solve_leaves
from emlr_kit.batch.leaves.moments import Grouped, Moments, measure
from emlr_kit.batch.leaves.noise import leaf_noise
from emlr_kit.batch.leaves.shrinkage import Shrinker
from emlr_kit.batch.rows.sample import Prior
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.evaluation import route
from emlr_kit.core.signs import constrain_leaves
from emlr_kit.core.tree import Tree

# A leaf that moved little holds its parent's information too: up to a thousand times its own.
_LEAST_MOVED = 1e-3


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that fitting the leaves needs from a set of rows. Two sets merge exactly."""

    moments: Moments  # of every node
    centre: Floats  # (leaves, d): what stood in for missing values
    factors: Floats | None  # for plain least squares

    def merged(self, other: Self) -> Self:
        factors = None
        if self.factors is not None and other.factors is not None:
            factors = merge_factors(self.factors, other.factors, self.centre)
        return type(self)(self.moments.merged(other.moments), self.centre, factors)


@dataclass(frozen=True, eq=False)
class Leaves:
    """The fields of `Model` that go by these names, over the regressors alone."""

    level: Floats
    centre: Floats
    slopes: Floats
    output_limits: Floats
    n_rows: Floats
    information: Floats
    noise: Floats  # in proportion to the true noise, until it is calibrated
    node_errors: Floats  # (nodes,): the squared error if the node were a leaf
    node_slopes: Floats  # (nodes, d)


def group_by_leaf(
    tree: Tree, rows: Floats, y: Floats, weight: Floats, among: Ints | None = None
) -> Grouped:
    """Group all the rows, or those at the positions `among`."""
    leaves = route(tree, rows) if among is None else route(tree, rows)[among]
    counts = np.bincount(leaves, minlength=tree.n_leaves)
    ends = np.cumsum(counts)
    narrow = leaves.astype(np.min_scalar_type(tree.n_leaves))  # so that NumPy sorts by radix
    order = np.argsort(narrow, kind="stable")
    members = (order if among is None else among[order]).astype(np.uint32)
    return Grouped(rows, y, weight, members, np.column_stack([ends - counts, ends]))


def gather_statistics(
    tree: Tree, grouped: Grouped, centre: Floats | int, plain: bool, workers: Workers
) -> Statistics:
    """`centre` is each leaf's, or the number of regressors if the leaves' own means are to be."""
    fill = np.full((tree.n_leaves, centre), np.nan) if isinstance(centre, int) else centre
    moments = measure(tree, grouped, fill, workers)
    if isinstance(centre, int):
        centre = moments.leaf_centres(tree)
    return Statistics(moments, centre, factor_leaves(grouped, centre) if plain else None)


class Solver(NamedTuple):
    """How leaves are solved. The fields are as in `Recipe` and `Sample`."""

    strength: float
    active: Flags
    signs: Ints
    prior: Prior
    unit: float  # the user's weight that the statistics count as one row


def fit_leaves(tree: Tree, statistics: Statistics, solver: Solver) -> Leaves:
    strength, active, signs, prior, unit = solver
    moments, centre, nodes = statistics.moments, statistics.centre, tree.leaf_nodes
    shrinker = Shrinker(tree, moments, np.flatnonzero(active), prior)
    equations = shrinker.equations(strength)
    weight = moments.weight[nodes]
    if statistics.factors is not None:
        solutions = solve_leaves(statistics.factors)
        level, slopes = solutions[:, 0].copy(), solutions[:, 1:].copy()
        information = statistics.factors[:, :, :-1]
    else:
        shift = shrinker.mean[nodes, :-1] - centre
        slopes = equations.slopes[nodes]
        level = equations.level[nodes] - (slopes * shift).sum(axis=1)
        # A stream may yet learn a slope for a regressor that was left out here.
        complete = shrinker
        if not active.all():
            complete = Shrinker(tree, moments, np.arange(len(active)), prior)
        information = np.zeros((len(nodes), len(active) + 1, len(active) + 1))
        information[:, 0] = np.sqrt(weight)[:, None] * np.insert(shift, 0, 1.0, axis=1)
        information[:, 1:, 1:] = complete.lower[nodes].transpose(0, 2, 1)
        information /= np.sqrt(np.maximum(equations.moved[nodes], _LEAST_MOVED))[:, None, None]
    if signs.any():
        level, slopes = constrain_leaves(level, slopes, information, signs, active)
    return Leaves(
        level=level,
        centre=centre,
        slopes=slopes,
        output_limits=np.ascontiguousarray(output_limits(moments, equations)[:, nodes]),
        n_rows=weight * unit,
        information=information * np.sqrt(unit),
        noise=leaf_noise(tree, moments, equations),
        node_errors=equations.squared_error,
        node_slopes=equations.slopes,
    )
