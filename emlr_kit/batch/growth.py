"""Growing a tree level by level, and cutting it back."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from emlr_kit.batch.linear_split import find_linear_splits
from emlr_kit.batch.mean_split import find_mean_splits
from emlr_kit.batch.sample import Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits import LEFT, SPLIT, partition
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, Records
from emlr_kit.core.tree import Tree

_FEWEST_ROWS = 5
_MOST_LEAVES = 4_096
_MOST_CELLS = 4_000_000  # leaves × regressors², which bounds memory and the time spent solving


@dataclass(frozen=True, eq=False)
class Grown:
    """A tree over the sample's columns, and the sample's rows in each of its nodes."""

    tree: Tree
    members: Ints  # node i holds members[spans[i, 0] : spans[i, 1]]
    spans: Ints  # (nodes, 2)

    def keep(self, splits: Flags) -> "Grown":
        """Keep the flagged splits that can still be reached from the root."""
        tree, nodes = cut_back(self.tree, splits)
        return Grown(tree, self.members, self.spans[nodes])


def grow(sample: Sample, members: Ints, settings: Settings, workers: Workers) -> Grown:
    """Grow on the sample's rows at `members`, which is reordered in place."""
    size, least = _leaf_size(sample, settings)
    deepest = min(settings.max_depth or np.inf, (settings.max_leaf_nodes or np.inf) - 1)
    level = np.zeros(1, SPLIT)
    level["end"] = len(members)
    weights = sample.weight[members].sum(keepdims=True)
    slopes = np.zeros((1, sample.n_regressors))
    levels: list[Records] = []
    category_runs: list[Flags] = []
    shown = 0
    while len(level):
        level["column"] = -1
        large = weights * sample.unit >= (settings.min_samples_split or 0) * (1 - 1e-9)
        if settings.min_samples_leaf is None:
            large &= level["end"] - level["start"] >= 2 * least
        searched = np.flatnonzero(large & (len(levels) < deepest))
        splits, slopes = level[searched], slopes[searched]
        sides = _split(sample, size, least, members, splits, slopes, settings, workers)
        level[searched] = splits
        levels.append(level)

        made = splits["column"] >= 0
        splits, slopes = splits[made], np.repeat(slopes[made], 2, axis=0)
        counts = sample.n_categories[splits["column"]]
        category_runs.append(sides[made][np.arange(sides.shape[1]) < counts[:, None]] == LEFT)
        level = np.zeros(2 * len(splits), SPLIT)
        level["start"] = np.column_stack([splits["start"], splits["middle"]]).ravel()
        level["end"] = np.column_stack([splits["middle"], splits["end"]]).ravel()
        weights = np.column_stack([splits["left_weight"], splits["right_weight"]]).ravel()
        step = (100 - shown) // 8 if len(level) else 100 - shown  # the depth is not known ahead
        workers.advance(step)
        shown += step

    nodes = np.concatenate(levels)
    # Held-out rows often lie on a midpoint, and rounding must not choose their side.
    nudge = 1e-4 if settings.criterion == "linear" else 0.0
    tree = _as_tree(nodes, np.concatenate(category_runs), sample.n_categories, nudge)
    grown = Grown(tree, members, np.column_stack([nodes["start"], nodes["end"]]))
    if settings.max_leaf_nodes is None:
        return grown
    return grown.keep(_best_first(tree, nodes["gain"], settings.max_leaf_nodes))


def cut_back(tree: Tree, splits: Flags) -> tuple[Tree, Ints]:
    """The tree with only the flagged splits, and the old number of each of its nodes."""
    splits = splits & (tree.feature >= 0)
    nodes = np.concatenate(tree.levels_under(splits))
    is_split = splits[nodes]
    left = _first_children(is_split)
    return replace(
        tree,
        feature=np.where(is_split, tree.feature[nodes], -1),
        threshold=np.where(is_split, tree.threshold[nodes], 0.0),
        left=left,
        right=left + is_split,
        missing_left=is_split & tree.missing_left[nodes],
        category_start=np.where(is_split, tree.category_start[nodes], -1),
    ), nodes


def _leaf_size(sample: Sample, settings: Settings) -> tuple[Floats, float]:
    """What each row counts toward a leaf's size, and the least size of a leaf."""
    if settings.min_samples_leaf is not None:
        return sample.weight, settings.min_samples_leaf / sample.unit * (1 - 1e-9)
    most = np.clip(_MOST_CELLS // (sample.n_regressors + 1) ** 2, 8, _MOST_LEAVES)
    most = max(most, settings.max_leaf_nodes or 0)
    return np.ones(len(sample.y)), float(
        max(_FEWEST_ROWS, len(sample.y) // most, sample.n_regressors // 16) - 1e-6
    )


def _split(
    sample: Sample,
    size: Floats,
    least: float,
    members: Ints,
    splits: Records,
    slopes: Floats,
    settings: Settings,
    workers: Workers,
) -> Ints:
    """Split one level's nodes in place. Returns the side of each category in each node."""
    sides = np.zeros((len(splits), sample.n_categories.max()), dtype=np.uint8)
    data = sample.ranks, sample.y, sample.weight, size, sample.splitters

    def split_group(group: slice) -> None:
        nodes = sample.n_categories, least, members, splits[group], sides[group]
        if settings.criterion == "linear":
            find_linear_splits(sample.rows, *data, *nodes, slopes[group])
        else:
            find_mean_splits(*data, *nodes)
        partition(sample.rows, sample.ranks, sample.weight, size, *nodes)

    workers.map(split_group, workers.groups(splits["end"] - splits["start"]))
    return sides


def _first_children(is_split: Flags) -> Ints:
    """Nodes are stored level by level, so the children of the k-th split are 2k + 1 and 2k + 2."""
    return np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)


def _as_tree(nodes: Records, category_left: Flags, n_categories: Ints, nudge: float) -> Tree:
    is_split = nodes["column"] >= 0
    counts = np.where(is_split, n_categories[nodes["column"]], 0)
    below, above = nodes["below"], nodes["above"]
    with np.errstate(invalid="ignore"):
        middle = below * (0.5 - nudge) + above * (0.5 + nudge)
    # Between neighbouring floats the middle can round up to the value that must go right.
    middle = np.where((middle < above) | np.isinf(above), np.fmax(middle, below), below)
    left = _first_children(is_split)
    return Tree(
        feature=nodes["column"].copy(),
        threshold=np.where(is_split & (counts == 0), middle, 0.0),
        left=left,
        right=left + is_split,
        missing_left=is_split & (nodes["missing"] == LEFT),
        category_start=np.where(counts > 0, np.cumsum(counts) - counts, -1),
        category_left=category_left,
    )


def _best_first(tree: Tree, gains: Floats, max_leaves: int) -> Flags:
    """The splits that growth would make if it always took the largest gain on offer."""
    chosen = np.zeros(len(gains), dtype=bool)
    offers = [(0.0, 0)] if tree.feature[0] >= 0 else []
    for _ in range(max_leaves - 1):
        if not offers:
            break
        node = heapq.heappop(offers)[1]
        chosen[node] = True
        for child in (int(tree.left[node]), int(tree.right[node])):
            if tree.feature[child] >= 0:
                heapq.heappush(offers, (-gains[child], child))
    return chosen
