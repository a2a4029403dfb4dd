"""A fit with lags: fit without, search, fit with what was found, and keep the better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.lags.baseline import Baseline
from emlr_kit.batch.lags.choices import Named, read_lags
from emlr_kit.batch.lags.comparison import improvement
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.search import Findings, search
from emlr_kit.batch.lags.terms import make_lags
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.terms import add_terms
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.terms.lags import Lag

CLEAR_GAIN = 0.2  # of the squared error, which is a tenth of its root
_FEWEST_LABELS = 20  # two for each stretch that is held out
_DIGITS = 3  # of a time constant that was found


def fit_with_lags(data: TrainingSet, choice: Any, fit: Callable[[TrainingSet], Fit]) -> Fit:
    """`choice` is the `lags` parameter, and `fit` fits the features that it is given."""
    if choice is None:
        return _fit_lagged(data, [], [], fit)
    named, searched = read_lags(choice, data.columns)
    without = _fit_lagged(data, named, [], fit)
    findings = find_lags(data, without.model, named, searched)
    if not findings.terms:
        return without
    lagged = _fit_lagged(data, named + as_named(findings.terms), findings.idle, fit)
    # The one-standard-error rule: a tie goes to the simpler model. But drift can hide even a large
    # gain from held-out errors, so lags that are plain to see once it is taken out win a tie.
    needed = -1 if findings.whitened_gain >= CLEAR_GAIN else 1
    helps = improvement(without.held_out, lagged.held_out) > needed
    return lagged if helps and _used(lagged.model) - _used(without.model) else without


def find_lags(data: TrainingSet, plain: Model, named: list[Named], searched: list[int]) -> Findings:
    """Search some inputs for further lags, given a model that has only the named ones."""
    with_named = add_terms(data, make_lags(data, named))[0]
    weight = with_named.weight.copy()
    weight[plain.outliers] = 0
    searched = [source for source in searched if data.in_equations[source] or data.in_rules[source]]
    if not searched or np.count_nonzero(weight) < _FEWEST_LABELS:
        return Findings()
    ranges = [good_range(data.rows[:, source]) for source in range(len(data.columns.inputs))]
    history = History.of(replace(data, weight=weight), ranges)
    return search(history, Baseline.of(history, plain, with_named.rows), searched)


def as_named(terms: Sequence[Term]) -> list[Named]:
    short = [float(f"{term.time_constant:.{_DIGITS}g}") for term in terms]
    return [Named(t.source, int(t.delay), each) for t, each in zip(terms, short, strict=True)]


def choices_of(model: Model, columns: Columns) -> tuple[list[Named], list[int]]:
    """A model's lags, and the inputs that act through them alone, among those of `columns`."""
    source = {name: at for at, name in enumerate(columns.inputs)}
    in_equations = dict(zip(model.columns.numeric, model.in_equations, strict=True))
    lags = [lag for lag in model.columns.lags if lag.column in source]
    idle = [source[lag.column] for lag in lags if in_equations[lag.name] > in_equations[lag.column]]
    return [Named(source[lag.column], lag.delay, lag.time_constant) for lag in lags], idle


def _fit_lagged(
    data: TrainingSet, named: list[Named], idle: Sequence[int], fit: Callable[[TrainingSet], Fit]
) -> Fit:
    lagged, memory = add_terms(data, make_lags(data, named), idle)
    result = fit(lagged)
    return replace(result, model=replace(result.model, term_memory=memory))


def _used(model: Model) -> set[Lag]:
    """The lags that are in some rule or equation."""
    features = np.union1d(model.tree.split_features, np.flatnonzero(model.slopes.any(axis=0)))
    return {lag for lag in model.columns.lags if model.columns.numeric.index(lag.name) in features}
