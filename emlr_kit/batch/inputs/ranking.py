"""The order of a model's columns, from the one that it could least do without."""

import numpy as np

from emlr_kit.batch.inputs.sweeping import Regressions
from emlr_kit.batch.leaves.moments import Moments
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.splits.growth import cut_back
from emlr_kit.core.columns import Columns
from emlr_kit.core.tree import Tree

_SMALLEST_SPLIT = 1 / 16  # of the rows; the splits of smaller nodes hardly change the order
_DIGITS = 9  # of the target's scatter: the rest is rounding


def rank_columns(columns: Columns, sample: Sample, tree: Tree, moments: Moments) -> list[str]:
    """By backward elimination. A feature that goes takes its slopes with it, and its splits."""
    if len(columns.required) == 1:
        return list(columns.required)
    tree, nodes = cut_back(tree, moments.weight >= _SMALLEST_SPLIT * moments.weight[0])
    d, count = sample.n_regressors, len(sample.features)
    lines = Regressions(moments, nodes)
    lines.toggle(*range(d))
    splits_on = tree.feature[:, None] == np.arange(count)  # (nodes, features)
    lies_under = np.zeros_like(splits_on)
    for level in tree.levels[1:]:
        lies_under[level] = (lies_under | splits_on)[tree.parent[level]]
    sources = [columns.sources[feature] for feature in sample.features]
    is_gone = np.zeros(count, dtype=bool)
    order: list[str] = []
    left = [feature for feature in range(count) if sources[feature]]
    while left:
        errors = lines.errors[:, None] + np.pad(lines.savings(), [(0, 0), (0, count - d)])
        is_reached = ~lies_under[:, is_gone].any(axis=1)
        is_leaf = ~splits_on[:, ~is_gone].any(axis=1)
        # For each feature, the nodes that would be leaves without it.
        leaves = is_reached[:, None] & ~lies_under & (is_leaf[:, None] | splits_on)
        without = ((errors * leaves).sum(axis=0) / moments.weight[0]).round(_DIGITS)
        feature = left.pop(int(without[left].argmin()))
        is_gone[feature] = True
        order += sources[feature]
        if feature < d:
            lines.toggle(feature)
    return list(dict.fromkeys(reversed(order)))
