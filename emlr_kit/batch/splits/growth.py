"""Growing a tree level by level, and cutting it back."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from emlr_kit.batch.leaves.moments import Grouped
from emlr_kit.batch.rows.sample import ROUNDING_MARGIN, Sample
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.linear import find_linear_splits
from emlr_kit.batch.splits.mean import find_mean_splits
from emlr_kit.batch.splits.partition import partition, write_children
from emlr_kit.batch.splits.records import LEFT, SPLIT, Nodes, Rows
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Flags, Floats, Ints, Records
from emlr_kit.core.tree import Tree

_FEWEST_ROWS = 5  # in a leaf; with shrinkage, smaller ones add time and no accuracy
_REGRESSORS_A_ROW = 16  # on a very wide table a leaf needs a row for each so many columns
_LEAVES_ON_ANY_TABLE = 8
_SMALLEST_PART = 16_384  # of the rows, in a leaf: peeling off fewer only makes the tree deeper
# The rows from which a node's cut is chosen, and the most in a bucket of a small node, where finer
# cuts only find noise. Neighbours in time add little to each other, so a history is searched less.
_SEARCH, _SEARCH_IN_TIME = (8_192, 8), (2_048, 16)
# Held-out rows often lie on a midpoint, and rounding must not choose their side.
_NUDGE = 1e-4
_TYPICAL_DEPTH = 8  # the progress bar covers this part of what is left at each level
_MOST_CELLS = 4_000_000  # leaves × regressors², which bounds memory and the time spent solving


@dataclass(frozen=True, eq=False)
class Grown:
    """A tree over the sample's columns, and the sample's rows in each of its nodes."""

    tree: Tree
    members: Ints  # node i holds members[spans[i, 0] : spans[i, 1]]
    spans: Ints  # (nodes, 2)

    def grouped(self, sample: Sample) -> Grouped:
        nodes = self.tree.leaf_nodes
        return Grouped(sample.rows, sample.y, sample.weight, self.members, self.spans[nodes])

    def keep(self, splits: Flags) -> "Grown":
        """Keep the flagged splits that can still be reached from the root."""
        tree, nodes = cut_back(self.tree, splits)
        return Grown(tree, self.members, self.spans[nodes])


def grow(sample: Sample, members: Ints, settings: Settings, workers: Workers) -> Grown:
    """Grow on the sample's rows at `members`, which is reordered in place."""
    rows = _rows_to_split(sample, len(members), settings)
    deepest = min(settings.max_depth or np.inf, (settings.max_leaf_nodes or np.inf) - 1)
    level, slopes = np.zeros(1, SPLIT), np.zeros((1, sample.n_regressors))
    level["end"], level["column"], level["weight"] = len(members), -1, sample.weight[members].sum()
    most_categories = sample.n_categories.max()
    levels: list[Records] = []
    category_runs = [np.zeros(0, dtype=bool)]
    shown = 0
    while len(level):
        sides = np.zeros((len(level), most_categories), dtype=np.uint8)
        if len(levels) < deepest:
            _split(rows, Nodes(members, level, sides, slopes), settings.criterion, workers)
        levels.append(level)
        made = (level["column"] >= 0).nonzero()[0]
        if most_categories:
            counts = sample.n_categories[level["column"][made]]
            category_runs.append(sides[made][np.arange(most_categories) < counts[:, None]] == LEFT)
        level, slopes = np.zeros(2 * len(made), SPLIT), slopes[made.repeat(2)]
        write_children(levels[-1], level)
        step = (100 - shown) // _TYPICAL_DEPTH if len(level) else 100 - shown
        workers.advance(step)
        shown += step

    nodes = np.concatenate(levels, dtype=SPLIT)
    nudge = _NUDGE if settings.criterion == "linear" else 0.0
    tree = _as_tree(nodes, np.concatenate(category_runs), sample.n_categories, nudge)
    grown = Grown(tree, members, np.column_stack([nodes["start"], nodes["end"]]))
    if settings.max_leaf_nodes is None:
        return grown
    return grown.keep(_best_first(tree, nodes["gain"], settings.max_leaf_nodes))


def cut_back(tree: Tree, splits: Flags) -> tuple[Tree, Ints]:
    """The tree with only the flagged splits, and the old number of each of its nodes."""
    splits = splits & (tree.feature >= 0)
    is_kept, lefts, rights = splits.tolist(), tree.left.tolist(), tree.right.tolist()
    reached = [0]
    for node in reached:  # which grows, level by level
        if is_kept[node]:
            reached += lefts[node], rights[node]
    nodes = np.array(reached)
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


def _rows_to_split(sample: Sample, n_members: int, settings: Settings) -> Rows:
    if settings.min_samples_leaf is not None:
        size, least, usual = sample.weight, settings.min_samples_leaf / sample.unit, 0
    else:
        most = max(_MOST_CELLS // (sample.n_regressors + 1) ** 2, _LEAVES_ON_ANY_TABLE)
        share = len(sample.y) // max(min(most, _SMALLEST_PART), settings.max_leaf_nodes or 0)
        size = np.ones(len(sample.y))
        least = max(_FEWEST_ROWS, share, sample.n_regressors // _REGRESSORS_A_ROW)
        usual = max(least, n_members // max(settings.usual_leaves, settings.max_leaf_nodes or 0))
    searched, rows_a_bucket = _SEARCH_IN_TIME if settings.cv == "ordered" else _SEARCH
    return Rows(
        values=sample.rows,
        ranks=sample.ranks,
        y=sample.y,
        weight=sample.weight,
        splitters=sample.splitters,
        n_categories=sample.n_categories,
        size=size,
        least=float(least * (1 - ROUNDING_MARGIN)),
        searched=searched,
        rows_a_bucket=rows_a_bucket,
        fewest_to_split=2 * usual,
        lightest_to_split=(settings.min_samples_split or 0) / sample.unit * (1 - ROUNDING_MARGIN),
    )


def _split(rows: Rows, nodes: Nodes, criterion: str, workers: Workers) -> None:
    """Split one level's nodes in place."""
    find_splits = find_linear_splits if criterion == "linear" else find_mean_splits
    members, splits, sides, slopes = nodes

    def split_group(group: slice) -> None:
        some = Nodes(members, splits[group], sides[group], slopes[group])
        find_splits(rows, some)
        partition(rows, some)

    workers.map(split_group, workers.groups(splits["end"] - splits["start"]))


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
