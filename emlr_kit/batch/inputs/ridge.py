"""Ridge regression for the root, where there are few labels for each regressor."""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.rows.sample import Sample
from emlr_kit.batch.selection.splitting import shuffled_splits, stretch_splits
from emlr_kit.batch.settings import Settings
from emlr_kit.core.arrays import Flags, Floats, standardised

_LABELS_A_REGRESSOR = 10  # with more, least squares needs no help
FEWEST_LABELS = 10  # two for each fold. Fewer are no evidence against any column
_RIDGES = np.append(1e-6, 2.0 ** np.arange(-1, 11))  # in rows; the first stands for none


class Line(NamedTuple):
    ridge: float
    squares: Floats  # (n,): each row's weighted squared error while it was held out


def has_few_labels(sample: Sample) -> bool:
    n_slopes = np.count_nonzero(sample.prior.has_slope)
    return bool(FEWEST_LABELS <= len(sample.y) < _LABELS_A_REGRESSOR * n_slopes)


def best_line(sample: Sample, regressors: Flags, settings: Settings) -> Line:
    """With the ridge that errs least on held-out rows, or none unless that is clearly better."""
    x = standardised(sample.rows[:, : sample.n_regressors][:, regressors])
    y = standardised(sample.y[:, None])[:, 0]
    squares = np.zeros((len(_RIDGES), len(y)))
    splits = shuffled_splits if settings.cv == "shuffled" else stretch_splits
    for train, test in splits(sample):
        weight = sample.weight[train]
        centre, level = (np.average(each[train], 0, weight) for each in (x, y))
        root = np.sqrt(weight)
        left, singular, right = np.linalg.svd(root[:, None] * (x[train] - centre), False)
        along = singular * ((root * (y[train] - level)) @ left) / (singular**2 + _RIDGES[:, None])
        predictions = level + along @ right @ (x[test] - centre).T
        squares[:, test] = sample.weight[test] * (y[test] - predictions) ** 2
    best = int(squares.sum(axis=1).argmin())
    if is_clearly_lower(squares[best], squares[0]):
        return Line(float(_RIDGES[best]), squares[best])
    return Line(0.0, squares[0])


def is_clearly_lower(trial: Floats, squares: Floats) -> bool:
    """By the one-standard-error rule."""
    savings = squares - trial
    return bool(savings.sum() > savings.std(ddof=1) * math.sqrt(len(savings)))
