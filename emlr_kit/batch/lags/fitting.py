"""A fit with lags: fit without, search, fit with what was found, and keep the better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.lags.advice import advise_lags
from emlr_kit.batch.lags.baseline import Baseline
from emlr_kit.batch.lags.choices import Choice, Named, make_lags, read_lags
from emlr_kit.batch.lags.comparison import CLEAR_GAIN, improvement
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.search import Findings, search
from emlr_kit.batch.lags.settling import without_unsettled
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.terms import add_terms
from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.durations import round_duration
from emlr_kit.core.model import Model
from emlr_kit.core.terms.calendar import CalendarTerm
from emlr_kit.core.terms.lags import DatedLag, Lag
from emlr_kit.core.terms.segments import segments_of

_FEWEST_LABELS = 20  # two for each stretch that is held out
_DIGITS = 3  # of a time constant that was found


class Fitter(NamedTuple):
    """The stages of a fit in memory, and the `lags` parameter."""

    read: Callable[..., TrainingSet]  # of X, y, the weights and, for a sample, its positions
    with_calendar: Callable[[TrainingSet], TrainingSet]
    fit: Callable[[TrainingSet], Fit]  # of the features that it is given
    lags: Any


def fit_with_lags(data: TrainingSet, fitter: Fitter) -> Fit:
    choice = read_lags({} if fitter.lags is None else fitter.lags, data)
    with_named, memory = _with_lags(data, choice, fitter)
    without = _fit(with_named, memory, fitter)
    if fitter.lags is None:
        return _amended(without, findings=without.model.findings + advise_lags(data, without))
    findings = find_lags(with_named, without.model, choice)
    if not findings.terms:
        return without
    terms = [_fit_to_bend(term, data.columns, findings) for term in findings.terms]
    found = choice._replace(named=choice.named + as_named(terms, choice.row_seconds))
    with_found, memory = _with_lags(data, found, fitter, findings.idle)
    # A slow lag can serve a tree as a clock, and pass drift off as regimes. Those would be tested
    # on short stretches, which are far easier than the fifths that tested the model without lags.
    with_found = replace(with_found, holds_out_fifths=not without.has_short_stretches)
    lagged = _fit(with_found, memory, fitter)
    # The one-standard-error rule: a tie goes to the simpler model. But drift can hide even a large
    # gain from held-out errors, so lags that are plain to see once it is taken out win a tie.
    needed = -1 if findings.whitened_gain >= CLEAR_GAIN else 1
    helps = improvement(without.held_out, lagged.held_out) > needed
    return lagged if helps and _used(lagged.model) - _used(without.model) else without


def find_lags(data: TrainingSet, plain: Model, choice: Choice) -> Findings:
    """Search for further lags, given a model of `data`, which has only the named ones."""
    weight = data.weight.copy()
    weight[plain.outliers] = 0
    searched = [each for each in choice.searched if data.in_equations[each] or data.in_rules[each]]
    if not searched or np.count_nonzero(weight) < _FEWEST_LABELS:
        return Findings()
    history = History.of(replace(data, weight=weight), choice.row_seconds)
    if 2 * len(history.at) < _FEWEST_LABELS:  # the rest shared their times
        return Findings()
    baseline = Baseline.of(history, plain, data)
    findings = search(history, baseline, searched)
    limit = history.longest_beside_drift
    if findings.drifts and any(max(term.delay, term.inertia) > limit for term in findings.terms):
        return search(replace(history, longest=limit), baseline, searched)
    return findings


def _fit_to_bend(term: Term, columns: Columns, findings: Findings) -> Term:
    """A column and its lag with a delay of one add up to the lag with none, unless they bend."""
    is_continuous = columns.inputs[term.source] in columns.continuous
    is_in_two = term.delay == 1 and term.inertia > 0 and term.source not in findings.idle
    return term._replace(delay=0) if is_continuous and is_in_two else term


def as_named(terms: Sequence[Term], row_seconds: float | None) -> list[Named]:
    def short(rows: float) -> float:
        if row_seconds is None:
            return float(f"{rows:.{_DIGITS}g}")
        return round_duration(rows * row_seconds) / row_seconds

    return [
        Named(
            term.source,
            short(term.delay) if term.delay % 1 else term.delay,
            short(term.time_constant),
        )
        for term in terms
    ]


def choices_of(model: Model, columns: Columns) -> tuple[Choice, list[int]]:
    """A model's lags, and the inputs that act through them alone, among those of `columns`."""
    source = {name: at for at, name in enumerate(columns.inputs)}
    in_equations = dict(zip(model.columns.numeric, model.in_equations, strict=True))
    in_equations |= {each.feature: True for each in segments_of(model.columns).values()}
    lags = [lag for lag in model.columns.lags if lag.column in source]
    idle = [source[lag.column] for lag in lags if in_equations[lag.name] > in_equations[lag.column]]
    named = [Named(source[lag.column], lag.delay, lag.time_constant) for lag in lags]
    step = next((lag.row_seconds for lag in lags if isinstance(lag, DatedLag)), None)
    return Choice(named, [], step), idle


def without_calendar(data: TrainingSet) -> TrainingSet:
    others = tuple(term for term in data.proposed if not isinstance(term, CalendarTerm))
    return replace(data, proposed=others)


def _with_lags(
    data: TrainingSet, choice: Choice, fitter: Fitter, idle: Sequence[int] = ()
) -> tuple[TrainingSet, Floats]:
    """The training set with all its terms, and their memory after it."""

    def settled(data: TrainingSet) -> tuple[TrainingSet, Floats]:
        lagged, memory = add_terms(data, lags, idle)
        return without_unsettled(lagged), memory

    lags = make_lags(data, choice)
    if not lags or data.columns.clock is None:
        return settled(data)
    # The calendar is chosen again, since it had the credit for the daily swing of a lagged input.
    lagged, memory = settled(without_calendar(data))
    proposed = fitter.with_calendar(lagged).proposed
    if proposed == lagged.proposed:
        return lagged, memory
    with_both = add_terms(replace(data, proposed=proposed), lags, idle)[0]
    return replace(with_both, weight=lagged.weight), memory


def _fit(data: TrainingSet, memory: Floats, fitter: Fitter) -> Fit:
    result = fitter.fit(data)
    return _amended(result, term_memory=result.model.columns.memory_from(data.columns, memory))


def _amended(result: Fit, **fields: Any) -> Fit:
    return replace(result, model=replace(result.model, **fields))


def _used(model: Model) -> set[Lag]:
    """The lags that are in some rule or equation."""
    features = np.union1d(model.tree.split_features, np.flatnonzero(model.slopes.any(axis=0)))
    names = {model.columns.features[j] for j in features}
    names |= {each.feature for each in segments_of(model.columns).values() if each.name in names}
    return {lag for lag in model.columns.lags if lag.name in names}
