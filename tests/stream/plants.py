"""Streams with the troubles that the tests are about."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from emlr_kit import EMLRRegressor
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.quality.checks import Checks
from tests.plants import regimes

NOISE = 0.4  # the mean absolute error of a perfect model of `regimes`
OFFSET = 40  # lifts `regimes` to a target that is never near zero


def smooth(n, rng, correlation, columns=()):
    """Noise with a standard deviation of one, in which each row follows the one before."""
    shocks = rng.normal(size=(n, *columns)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks, axis=0)


def running(n, seed, correlation=0.0):
    """`regimes` at a target of about 35 to 60, with noise of this correlation."""
    X, y = regimes(n, seed, noise=0)
    return X, y + OFFSET + 0.5 * smooth(n, np.random.default_rng([seed, 1]), correlation)


def slow_plant(n, seed):
    """One line, whose inputs and noise all change slowly."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(smooth(n, rng, 0.95, (3,)), columns=["load", "air", "feed"])
    return X, pd.Series(OFFSET + X @ [3, -2, 1] + smooth(n, rng, 0.9), name="yield")


def altered(estimator, **changes):
    """The estimator with these fields of its model replaced."""
    return estimator.with_model(replace(estimator.model_, **changes))


def unchecked(estimator):
    """The estimator with no checks on its inputs, for a reference that knows nothing of them."""
    columns = replace(estimator.model_.columns, gauges=())
    return altered(estimator, columns=columns, checks=Checks.none())


def dated(estimator, step, **more):
    """The estimator as if its rows had had times, `step` seconds apart, in a column "time"."""
    clock = replace(Clock("time", in_index=False, zone=None, step=step), **more)
    return altered(estimator, columns=replace(estimator.model_.columns, clock=clock))


def with_lag(X, y, lag, term):
    """A one-leaf model with a lag, and the same model with that lag's `term` as a column."""
    plain = unchecked(EMLRRegressor(max_leaf_nodes=1, max_inputs="all").fit(X.assign(term=term), y))
    inputs = tuple(X)
    columns = replace(plain.model_.columns, names=inputs, inputs=inputs, terms=(lag,))
    columns.encode(X, memory=(memory := columns.empty_memory()))
    signs = np.zeros(len(inputs), dtype=np.int64)
    changes = {"term_memory": memory, "slope_signs": signs, "gain_errors": None}
    return altered(plain, columns=columns, **changes), plain


def run_late(online, X, y, delay, every=1, label_row=None, between=None):
    """Returns the absolute errors, and whether each interval held its label.

    `label_row` turns a row into the one that comes with its label. `between` is called at each row.
    """
    rows, labels, errors, covered = X.to_dict("records"), y.tolist(), [], []
    for now, row in enumerate(rows):
        if (due := now - delay) >= 0 and due % every == 0:
            online.learn_one(label_row(rows[due]) if label_row else rows[due], labels[due])
        errors.append(abs(online.predict_one(row) - labels[now]))
        covered.append(labels[now] in online.predict_one(row, with_interval=True))
        if between:
            between(row)
    return np.array(errors), np.array(covered)
