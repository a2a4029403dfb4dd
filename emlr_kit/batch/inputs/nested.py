"""The held-out error of a model that has only its first few columns."""

from collections.abc import Sequence

import numpy as np

from emlr_kit.batch.leaves.shrinkage import Shrinker
from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.folds import Fold
from emlr_kit.batch.selection.sizing import Selection
from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.evaluation import predict, route


def nested_errors(
    columns: Columns, order: Sequence[str], sample: Sample, selection: Selection
) -> Floats:
    """The mean absolute error with none of the columns in `order`, with one, and on to all.

    The folds' trees are not grown again: they are cut back at any split on a column that is absent.
    """
    place = {name: at + 1 for at, name in enumerate(order)}
    sources = (columns.sources[feature] for feature in sample.features)
    needs = np.array([max(map(place.__getitem__, each), default=0) for each in sources])
    sums = [_summed_errors(fold, needs, selection) for fold in selection.folds]
    return np.asarray(np.sum(sums, 0) / sum(f.held_out.weight.sum() for f in selection.folds))


def _summed_errors(fold: Fold, needs: Ints, selection: Selection) -> Floats:
    """`needs` has, for each of the sample's columns, how many of the order it needs."""
    recipe, (rows, y, weight, _) = selection.recipe, fold.held_out
    tree, nodes, fitted = recipe.apply(fold)
    complete = fold.equations(fitted, recipe.active, selection.settings, nodes)
    active = np.flatnonzero(recipe.active)
    ordered = active[np.argsort(needs[active], kind="stable")]
    shrinker = Shrinker(tree, fold.moments.at(nodes), ordered, fold.prior)
    leaves = tree.leaf_nodes[route(tree, rows)]
    # With each number of columns, the node that stands for each node.
    counts = np.arange(needs.max() + 1)
    stops = np.zeros((len(nodes), len(counts)), dtype=np.int64)
    for level in tree.levels[1:]:
        above = tree.parent[level, None]
        goes_on = (stops[above[:, 0]] == above) & (needs[tree.feature[above]] <= counts)
        stops[level] = np.where(goes_on, level[:, None], stops[above[:, 0]])
    sums = []
    for count in counts:
        found = shrinker.equations(recipe.strength, int(np.sum(needs[active] <= count)))
        equations = complete._replace(level=found.level, slopes=found.slopes)
        errors = y - predict(equations, rows, stops[leaves, count])
        sums.append(np.minimum(np.abs(errors), LARGEST) @ weight)
    return np.array(sums)
