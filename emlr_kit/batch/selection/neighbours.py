"""Merging neighbouring leaves that have one equation.

A greedy cut often falls inside a regime. Later cuts find the regime's edges, but pruning cannot
remove the first, since they hang from it. One that falls just beside an edge leaves a sliver.
"""

from dataclasses import replace

import numpy as np

from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.pruning import ROUNDING_GAIN
from emlr_kit.batch.splits.growth import cut_back
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.evaluation import route
from emlr_kit.core.tree import Tree

_MOST_LEAVES = 32  # nobody reads a larger tree, so merging would only cost time
_LINE_NUMBERS = 3  # that a cut through the simplest equation adds: its place, a level and a slope
_COLLINEAR = 1e-10
_SLIVER = 0.15  # of the rows of the smaller leaf beside it; a wider leaf was pruned on its merits


def merge_neighbours(
    tree: Tree, moments: Moments, sample: Sample, active: Flags, penalty: float
) -> Tree:
    """`moments` are those of the tree's nodes. Only the `active` regressors have slopes."""
    if tree.n_leaves > _MOST_LEAVES:
        return tree
    columns, terms = np.flatnonzero(np.append(active, True)), active.sum() + 1
    # A cut is chance if it gains less than the Bayesian information criterion charges. Many weak
    # cuts can help once they are shrunk, so pruning may have asked less, down to a line's charge.
    charge = np.log(len(sample.y))
    chance = min((terms + 1) * charge, max(penalty, _LINE_NUMBERS * charge))

    def error(node: Moments) -> float:
        return _least_squares(node.scatter[0][np.ix_(columns, columns)])[1]

    for node in np.flatnonzero((tree.feature >= 0) & (tree.category_start < 0)).tolist():
        paths = _path_to_edge(tree, node, left=True), _path_to_edge(tree, node, left=False)
        ends = [path[-1] for path in paths]
        if (tree.feature[ends] >= 0).any():
            continue
        first, second = (moments.at(np.array([end])) for end in ends)
        both, apart = first.merged(second), error(first) + error(second)
        noise = apart / max(both.weight[0] - 2 * terms, 1) + ROUNDING_GAIN * moments.target_variance
        if error(both) - apart < chance * noise:
            left, siblings = len(paths[0]) > 1, max(map(len, paths)) == 1
            for own, merged in zip(moments, both, strict=True):
                own[node if siblings else ends[left]] = merged[0]
            if siblings:
                tree, nodes = cut_back(tree, np.arange(len(tree.feature)) != node)
            else:
                tree, nodes = _drop_leaf(tree, node, paths[not left], paths[left], left)
            return merge_neighbours(tree, moments.at(nodes), sample, active, penalty)
        for left in (True, False):
            to_leaf, to_heir = paths[not left], paths[left]
            if not (sides := _beside_sliver(tree, moments, to_leaf, to_heir[-1], left)):
                continue
            cut, shared = _share_out(tree, to_leaf[-1], sides, moments, sample, columns)
            if shared - error(moments.at(np.array(to_leaf[-1:]))) < chance * noise:
                threshold = tree.threshold.copy()
                threshold[to_leaf[-2]] = max(cut, min(threshold[[node, to_leaf[-2]]]))
                moved = replace(tree, threshold=threshold)
                tree, nodes = _drop_leaf(moved, node, to_leaf, to_heir, left)
                return merge_neighbours(tree, moments.at(nodes), sample, active, penalty)
    return tree


def _beside_sliver(
    tree: Tree, moments: Moments, to_leaf: list[int], heir: int, left: bool
) -> list[int]:
    """The leaves on the left and right of the one at the end of a path, if that is a sliver."""
    if len(to_leaf) == 1:
        return []
    beyond = _path_to_edge(tree, to_leaf[-2], left)[-1]
    sides = [beyond, heir] if left else [heir, beyond]
    thin = moments.weight[to_leaf[-1]] < _SLIVER * moments.weight[sides].min()
    return sides if thin and tree.feature[beyond] < 0 else []


def _least_squares(scatter: Floats) -> tuple[Floats, float]:
    """The slopes of the last column on the others, and the squared error that they leave."""
    spread = np.sqrt(np.diag(scatter))
    divisor = np.where(spread > 0, spread, np.inf)
    scaled = scatter / divisor / divisor[:, None]
    slopes = np.linalg.lstsq(scaled[:-1, :-1], scaled[:-1, -1], rcond=_COLLINEAR)[0]
    error = float(scatter[-1, -1] * max(1 - slopes @ scaled[:-1, -1], 0))
    return slopes * spread[-1] / divisor[:-1], error


def _share_out(
    tree: Tree, sliver: int, sides: list[int], moments: Moments, sample: Sample, columns: Ints
) -> tuple[float, float]:
    """The best cut of a leaf's rows between its left and right neighbours, and its error."""
    members = np.flatnonzero(route(tree, sample.rows) == tree.leaf[sliver])
    along = sample.rows[members, tree.feature[tree.parent[sliver]]]
    members, along = members[np.argsort(along)], np.sort(along)
    cells = np.column_stack([sample.rows[members][:, columns[:-1]], sample.y[members]])
    errors = []
    for side in sides:
        slopes = _least_squares(moments.scatter[side][np.ix_(columns, columns)])[0]
        misses = np.nan_to_num(cells - moments.mean[side, columns]) @ np.append(-slopes, 1)
        errors.append(np.append(0, np.cumsum(sample.weight[members] * misses**2)))
    totals, cuts = errors[0] + errors[1][-1] - errors[1], np.append(-np.inf, along)
    totals[~(cuts < np.append(along, np.inf))] = np.inf  # not between equal or missing values
    return float(cuts[totals.argmin()]), float(totals.min())


def _path_to_edge(tree: Tree, node: int, left: bool) -> list[int]:
    """The nodes on one side of a cut that touch it, as long as they split on its column."""
    path, inward = [(tree.left if left else tree.right)[node]], tree.right if left else tree.left
    while tree.feature[path[-1]] == tree.feature[node] and np.isfinite(tree.threshold[path[-1]]):
        path.append(inward[path[-1]])
    return path


def _drop_leaf(
    tree: Tree, node: int, to_leaf: list[int], to_heir: list[int], left: bool
) -> tuple[Tree, Ints]:
    """Move a cut past the leaf beside it, on its left or right, so that the heir gets its rows."""
    threshold, missing_left = tree.threshold.copy(), tree.missing_left.copy()
    children = np.stack([tree.right, tree.left])  # indexed by whether a row goes left
    parent = to_leaf[-2]
    if missing_left[node] == left and (missing_left[to_leaf[:-1]] != left).all():
        missing_left[node], missing_left[to_heir[:-1]] = not left, left
    threshold[node] = threshold[parent]
    children[children == parent] = children[int(left), parent]
    moved = replace(
        tree, threshold=threshold, missing_left=missing_left, left=children[1], right=children[0]
    )
    return cut_back(moved, tree.feature >= 0)
