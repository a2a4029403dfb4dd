"""The search: nominate lags, keep those that help on held-out stretches of time, and refine."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.batch.lags.baseline import Baseline
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.batch.lags.refinement import in_series, refine
from emlr_kit.batch.lags.regression import HeldOut, Regression
from emlr_kit.batch.lags.rounding import settle
from emlr_kit.batch.lags.screening import Screen
from emlr_kit.batch.lags.terms import settling_rows
from emlr_kit.batch.terms import MOST_SETTLING
from emlr_kit.core.arrays import Floats

_ROUNDS = 7  # each can add a term for every column
_MOST_FOR_A_COLUMN = 4
_MOST_UNWHITENED = 3  # terms in one round, since drift would favour any number
# A term must take this share off the held-out squared error. Long delays are many, and a daily
# cycle can make one look good, so the bar rises with the delay.
_LEAST_GAIN, _DOUBLING_DELAY, _HIGHEST_BAR = 0.005, 15, 0.1
_CHANCE = 20.0  # residual variances; the best of a few thousand useless terms gains about 15
_STEADY = 1.5  # standard errors between stretches, by which the mean gain must be above zero
_EXACT = 1e-12  # of the target's variance: what is left below this is rounding
_STEPS = 4  # of refinement at a time


class Findings(NamedTuple):
    """The gains are shares of the held-out squared error that the terms take away."""

    terms: tuple[Term, ...] = ()
    idle: tuple[int, ...] = ()  # the inputs that act through their lagged terms alone
    gain: float = 0.0
    whitened_gain: float = 0.0  # of the error that is not a slow disturbance


def search(history: History, baseline: Baseline, sources: list[int], fixed: list[Term]) -> Findings:
    """Find the lags of the inputs in `sources`, beside the `fixed` ones that the user named."""
    screen, terms = Screen(history, sources), list[Term]()
    regression = unwhitened = Regression(history, baseline, Noise.independent(history))
    for _ in range(_ROUNDS):
        regression = regression.with_noise_of(terms + fixed)
        if added := _nominate(regression, screen, terms + fixed):
            terms = _extend(regression, fixed, terms, added)
        elif retrial := _retry(regression, unwhitened, screen, fixed, terms):
            regression, terms = retrial
        else:
            break
    if not terms:
        return Findings()
    start = min(settling_rows(terms + fixed), MOST_SETTLING * history.at[-1])
    noise = replace(regression.noise, scale=regression.noise.scale * (history.at >= start))
    regression = Regression(history, baseline, noise)
    terms = refine(regression, fixed, terms, _STEPS)
    for source in sorted({term.source for term in terms}):
        regression, terms = _simplify(regression, fixed, terms, source)
    terms = _prune(regression, fixed, refine(regression, fixed, terms, _STEPS + 1))
    terms = settle(regression, fixed, terms)
    terms = [term for term in terms if term.delay or term.inertia]
    idle = {term.source for term in terms} - set(regression.baseline.sources.tolist())
    gains = []
    for each in (unwhitened, Regression(history, baseline, regression.noise)):
        held_out = HeldOut(each, terms + fixed)
        gains.append(_gain(held_out.errors(fixed), held_out.errors(terms + fixed), each))
    return Findings(tuple(terms), tuple(sorted(idle)), *gains)


def _nominate(regression: Regression, screen: Screen, present: list[Term]) -> list[Term]:
    residuals, regimes = regression.solve(present)[1], regression.baseline.regimes
    return _admit(regression, present, screen.nominees(residuals, regression.noise, regimes))


def _extend(
    regression: Regression, fixed: list[Term], terms: list[Term], added: list[Term]
) -> list[Term]:
    again = {term.source for term in terms} & {term.source for term in added}
    terms = refine(regression, fixed, terms + added, _STEPS)
    for source in sorted(again):
        terms = in_series(regression, fixed, terms, source)
    return _prune(regression, fixed, terms)


def _retry(
    regression: Regression,
    unwhitened: Regression,
    screen: Screen,
    fixed: list[Term],
    terms: list[Term],
) -> tuple[Regression, list[Term]] | None:
    """A slow response that is missing looks like drift, and is whitened away with it.

    So look without whitening, and keep what is found if it does better with whitening of its own.
    """
    added = _nominate(unwhitened, screen, terms + fixed)[:_MOST_UNWHITENED]
    if (trial := refine(unwhitened, fixed, terms + added, _STEPS + 1)) == terms:
        return None
    retrial = unwhitened.with_noise_of(trial + fixed)
    trial = _prune(retrial, fixed, refine(retrial, fixed, trial, _STEPS))
    retrial = retrial.with_noise_of(trial + fixed)
    allowed = regression.error(terms + fixed) * (1 - max(_LEAST_GAIN, _CHANCE / regression.freedom))
    return (retrial, trial) if retrial.error(trial + fixed) < allowed else None


def _admit(regression: Regression, present: list[Term], nominees: list[Term]) -> list[Term]:
    """The nominees that earn a place, best first, and at most one for each column."""
    counts = Counter(term.source for term in present)
    # A column's second term could mimic more of a curve that the first has; it must be straight.
    nominees = [
        term
        for term in nominees
        if counts[term.source] < _MOST_FOR_A_COLUMN and not (term.curved and counts[term.source])
    ]
    held_out, added = HeldOut(regression, present + nominees), list[Term]()
    while nominees:
        before = held_out.errors(present + added)
        merits = {
            term: _merit(term, before, held_out.errors([*present, *added, term]), regression)
            for term in nominees
        }
        best = max(merits, key=merits.__getitem__)
        if merits[best] <= 0:
            break
        added.append(best)
        nominees = [term for term in nominees if term.source != best.source]
    return added


def _prune(regression: Regression, fixed: list[Term], terms: list[Term]) -> list[Term]:
    """Let each column's first term be curved if that helps, and drop terms that no longer do."""
    # One that has run up to the limit is following drift.
    terms = [term for term in terms if term.inertia < regression.history.longest]
    firsts = {term.source: term for term in reversed(terms)}.values()
    others = {term: term._replace(curved=not term.curved) for term in firsts}
    held_out = HeldOut(regression, [*terms, *others.values(), *fixed])
    terms = list(dict.fromkeys(terms))
    for term, other in others.items():
        rest, at = [each for each in terms if each != term] + fixed, terms.index(term)
        straight, curved = sorted([term, other])
        errors = held_out.errors([*rest, straight]), held_out.errors([*rest, curved])
        terms[at] = curved if _merit(term, *errors, regression) > 0 else straight
    while terms:
        after = held_out.errors(terms + fixed)
        # Steadiness is not asked again: where two terms share the work, neither's part need be.
        merits = [
            _margin(term, held_out.errors(terms[:k] + terms[k + 1 :] + fixed), after, regression)
            for k, term in enumerate(terms)
        ]
        if min(merits) > 0:
            break
        del terms[int(np.argmin(merits))]
    return terms


def _merit(term: Term, before: Floats, after: Floats, regression: Regression) -> float:
    """The margin, or nothing if the fall in error is not steady from stretch to stretch."""
    shares = (before - after) / np.maximum(before + after, np.finfo(float).tiny)
    steady = shares.mean() * math.sqrt(len(shares)) > _STEADY * shares.std(ddof=1)
    return _margin(term, before, after, regression) if steady else 0.0


def _margin(term: Term, before: Floats, after: Floats, regression: Regression) -> float:
    """By how much a term's gain passes the bar."""
    bar = min(_LEAST_GAIN * (1 + term.delay / _DOUBLING_DELAY), _HIGHEST_BAR)
    return _gain(before, after, regression) - max(bar, -math.expm1(-_CHANCE / regression.freedom))


def _gain(before: Floats, after: Floats, regression: Regression) -> float:
    inexact = before.sum() > _EXACT * regression.freedom
    return float(1 - after.sum() / before.sum()) if inexact else 0.0


def _simplify(
    regression: Regression, fixed: list[Term], terms: list[Term], source: int
) -> tuple[Regression, list[Term]]:
    """Let one term do the work of all that a column has, its present value included, if it can."""
    own = [term for term in terms if term.source == source]
    others = [term for term in terms if term.source != source]
    error = regression.error(terms + fixed)
    bare = Regression(regression.history, regression.baseline.without([source]), regression.noise)
    best = min(own, key=lambda term: bare.error([term, *others, *fixed]))
    one = [best._replace(curved=any(term.curved for term in own))]
    options = [(bare, one), (regression, one), (bare, own)] if len(own) > 1 else [(bare, own)]
    for simpler, start in options:
        trial = others + refine(simpler, others + fixed, start, _STEPS + 1)
        saved = simpler.freedom - regression.freedom + 3 * (len(own) - len(start))
        chance = (_CHANCE / 2 + 2 * saved) / regression.freedom
        if simpler.error(trial + fixed) < error * (1 + max(_LEAST_GAIN, chance)):
            return simpler, trial
    return regression, terms
