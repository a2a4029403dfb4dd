"""Whether the inputs of some rows mark them as a state of the plant, or go on as usual."""

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints

_CONDITIONS = 3  # the most in a rule
_FEWEST_ROWS = 3  # under a rule; fewer could be picked out by chance
_COMPARED_ROWS = 1_500  # of the group, and of the others
_UNUSUAL = 0.1  # of a column's range, beyond that range


def marked(rows: Floats, group: Flags, purity: float) -> Flags:
    """For each row of a group: whether it is under a short rule whose rows are mostly the group's.

    The rules are a classification tree's, and `purity` is the share that counts as mostly.
    """
    if group.sum() < _FEWEST_ROWS or group.all():
        return np.zeros(group.sum(), dtype=bool)
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and seldom needed

    inside, others = _thinned(group), _thinned(~group)
    compared = np.union1d(inside, others)
    weight = np.where(group[compared], group.sum() / len(inside), (~group).sum() / len(others))
    learned, asked = _ranks(rows[compared], rows[group])
    tree = DecisionTreeClassifier(
        max_depth=_CONDITIONS, min_samples_leaf=_FEWEST_ROWS, random_state=0
    ).fit(learned, group[compared], weight)
    leaves, under = tree.apply(asked), tree.predict_proba(asked)[:, 1] >= purity
    return np.asarray(under & (np.bincount(leaves)[leaves] >= _FEWEST_ROWS))


def has_unusual_input(rows: Floats, group: Flags) -> Flags:
    """For each row of a group: whether some input is well outside its range in the other rows."""
    low, high = np.fmin.reduce(rows[~group]), np.fmax.reduce(rows[~group])
    margin, own = _UNUSUAL * (high - low), rows[group]
    return np.asarray(((own < low - margin) | (own > high + margin)).any(axis=1))


def _ranks(learned: Floats, asked: Floats) -> tuple[Floats, Floats]:
    """Both sets of rows as ranks among the first, which the tree's float32 can hold."""
    learned_ranks, asked_ranks = np.zeros(learned.shape), np.zeros(asked.shape)
    for column, values in enumerate(learned.T):
        steps = np.diff(values)
        # A column that counts the rows would mark any stretch of them.
        if not ((steps > 0).all() or (steps < 0).all()):
            ascending = np.sort(values)
            learned_ranks[:, column] = np.searchsorted(ascending, values)
            asked_ranks[:, column] = np.searchsorted(ascending, asked[:, column])
    return learned_ranks, asked_ranks


def _thinned(flags: Flags) -> Ints:
    """Some of the flagged rows, at random, since a fixed stride could keep to one hour."""
    rows = np.flatnonzero(flags)
    if len(rows) <= _COMPARED_ROWS:
        return rows
    return np.random.default_rng(0).choice(rows, _COMPARED_ROWS, replace=False)
