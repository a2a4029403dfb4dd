"""Whether the inputs of some rows mark them as a state of the plant, or go on as usual."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints

_CONDITIONS = 3  # the most in a rule
_FEWEST_ROWS = 3  # under a rule; fewer could be picked out by chance
_COMPARED_ROWS = 1_500  # of the group, and of the others
_UNUSUAL = 0.1  # of a column's range, beyond that range


class Inputs(NamedTuple):
    rows: Floats  # encoded
    n_numeric: int  # the other features are categories
    timetable: Ints | None = None  # each row's hour of the week or holiday, if rows are dated

    def at(self, chosen: Flags) -> "Inputs":
        timetable = None if self.timetable is None else self.timetable[chosen]
        return Inputs(self.rows[chosen], self.n_numeric, timetable)

    def with_timetable(self) -> "Inputs":
        """With the timetable as one more category: what comes every week is no fault."""
        if self.timetable is None:
            return self
        return Inputs(np.column_stack([self.rows, self.timetable]), self.n_numeric)

    @property
    def numbers(self) -> Floats:
        return self.rows[:, : self.n_numeric]


def marked(inputs: Inputs, group: Flags, purity: float) -> Flags:
    """For each row of a group: whether it is under a short rule whose rows are mostly the group's.

    The rules are a classification tree's, and `purity` is the share that counts as mostly.
    """
    if group.sum() < _FEWEST_ROWS or group.all():
        return np.zeros(group.sum(), dtype=bool)
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and seldom needed

    inside, others = _thinned(group), _thinned(~group)
    compared = np.union1d(inside, others)
    weight = np.where(group[compared], group.sum() / len(inside), (~group).sum() / len(others))
    ranks = _ranks(inputs, group, compared, np.append(compared, np.flatnonzero(group)))
    learned, asked = np.split(ranks, [len(compared)])
    tree = DecisionTreeClassifier(
        max_depth=_CONDITIONS, min_samples_leaf=_FEWEST_ROWS, random_state=0
    ).fit(learned, group[compared], weight)
    leaves, under = tree.apply(asked), tree.predict_proba(asked)[:, 1] >= purity
    return np.asarray(under & (np.bincount(leaves)[leaves] >= _FEWEST_ROWS))


def has_unusual_input(inputs: Inputs, group: Flags, ordinary: Flags) -> Flags:
    """For each row of a group: whether some number is well outside its range in ordinary rows."""
    usual, own = inputs.numbers[ordinary], inputs.numbers[group]
    low, high = np.fmin.reduce(usual), np.fmax.reduce(usual)
    margin = _UNUSUAL * (high - low)
    return np.asarray(((own < low - margin) | (own > high + margin)).any(axis=1))


def _ranks(inputs: Inputs, group: Flags, compared: Ints, wanted: Ints) -> Floats:
    """The `wanted` rows as ranks among the `compared` ones, which the tree's float32 can hold."""
    ranks = np.zeros((len(wanted), inputs.rows.shape[1]))
    for feature, values in enumerate(inputs.rows.T):
        if feature >= inputs.n_numeric:  # in order of the group's share, so that one cut is enough
            codes = np.nan_to_num(values + 1).astype(np.int64)
            values = (np.bincount(codes, group) / np.maximum(np.bincount(codes), 1))[codes]
        steps = np.diff(values[compared])
        # A column that counts the rows would mark any stretch of them.
        if not ((steps > 0).all() or (steps < 0).all()):
            ranks[:, feature] = np.searchsorted(np.sort(values[compared]), values[wanted])
    return ranks


def _thinned(flags: Flags) -> Ints:
    """Some of the flagged rows, at random, since a fixed stride could keep to one hour."""
    rows = np.flatnonzero(flags)
    if len(rows) <= _COMPARED_ROWS:
        return rows
    return np.random.default_rng(0).choice(rows, _COMPARED_ROWS, replace=False)
