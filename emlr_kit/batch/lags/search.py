"""The search: stepwise selection of lags, with one information criterion for every choice."""

from typing import NamedTuple

from emlr_kit.batch.lags.baseline import Baseline
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.batch.lags.refinement import refine
from emlr_kit.batch.lags.regression import Regression
from emlr_kit.batch.lags.rounding import between_rows, in_whole_rows
from emlr_kit.batch.lags.screening import Screen

_ROUNDS = 4  # each can add a term for every column
# Starts for two lags in series. One term that stands in for them is too late and too slow, so these
# are rows before its delay, and shares of its inertia.
_EARLIER = (0, 1, 2, 4, 8)
_SHARES = (1 / 2, 1 / 6)
_DRIFTING = 0.5  # residuals drift if whitening takes away more than this share of their squares


class Findings(NamedTuple):
    """The gains are the shares of the squared error that the terms take away."""

    terms: tuple[Term, ...] = ()
    idle: tuple[int, ...] = ()  # the inputs that act through their lagged terms alone
    gain: float = 0.0
    whitened_gain: float = 0.0  # of the error that is not a slow disturbance
    drifts: bool = False  # whether such a disturbance is left


def search(history: History, baseline: Baseline, sources: list[int]) -> Findings:
    """Find the lags of the inputs in `sources`."""
    screen = Screen(history, sources)
    regression = unwhitened = Regression(history, baseline, Noise.independent(history))
    terms: list[Term] = []
    for _ in range(_ROUNDS):
        regression = regression.with_noise_of(terms)
        added = _add(regression, screen, terms)
        if not added:
            break
        terms = refine(regression, terms + added, [])
        for source in sorted({term.source for term in added}):
            terms = _in_series(regression, terms, source)
        terms = _drop(regression, terms)
    if not terms:
        return Findings()
    regression = whitened = regression.with_noise_of(terms)
    terms = refine(regression, terms, [])
    for source in sorted({term.source for term in terms}):
        regression, terms = _simplify(regression, terms, source)
    terms = _drop(regression, refine(regression, terms, []))
    terms = in_whole_rows(regression, terms)
    if history.is_dated:
        terms = between_rows(regression, terms)
    lags = [term for term in terms if term.delay or term.inertia]
    present = [term for term in terms if term not in lags]
    idle = {lag.source for lag in lags if not regression.baseline.has(lag.source)}
    idle -= {term.source for term in present}
    gain, whitened_gain = (
        1 - each.error(terms) / each.error(present) for each in (unwhitened, whitened)
    )
    drifts = whitened.error(terms) < (1 - _DRIFTING) * unwhitened.error(terms)
    return Findings(tuple(lags), tuple(sorted(idle)), gain, whitened_gain, drifts)


def _add(regression: Regression, screen: Screen, terms: list[Term]) -> list[Term]:
    """The forward step: the nominees that lower the criterion, at most one for each column."""
    nominees = screen.nominees(regression.solve(terms)[1], regression.noise)
    # A column's second term could mimic more of a curve that the first has; it must be straight.
    lagged = {term.source for term in terms}
    nominees = [term for term in nominees if not (term.curved and term.source in lagged)]
    # With few labels the baseline lacks some inputs, whose present values may yet matter.
    lacking = [source for source in screen.sources if not regression.baseline.has(source)]
    nominees += [Term(source, 0, 0) for source in lacking]
    regression.columns(nominees)  # in one pass
    added: list[Term] = []
    while nominees:
        now = regression.criterion(terms + added)
        scores = {term: regression.criterion([*terms, *added, term]) for term in nominees}
        best = min(scores, key=scores.__getitem__)
        if scores[best] < now:
            added.append(best)
        nominees = [term for term in nominees if scores[term] < now and term.source != best.source]
    return added


def _drop(regression: Regression, terms: list[Term]) -> list[Term]:
    """The backward step, after each column's first term is made curved or straight."""
    # One that has run up to the limit is following drift.
    limit = regression.history.longest
    terms = [term for term in terms if term.inertia < limit and term.delay < limit - 0.5]
    for first in {term.source: term for term in reversed(terms)}.values():
        other = first._replace(curved=not first.curved)
        terms = regression.best([terms, [other if term == first else term for term in terms]])
    while True:
        shorter = [terms[:at] + terms[at + 1 :] for at in range(len(terms))]
        best = regression.best([terms, *shorter])
        if len(best) == len(terms):
            return terms
        terms = best


def _in_series(regression: Regression, terms: list[Term], source: int) -> list[Term]:
    """Let two lags in series replace a column's several terms, if they do better.

    They come to the difference of two terms with one delay. Found one term at a time, they would
    be a staircase of longer and longer delays.
    """
    own, others = _by_source(terms, source)
    if len(own) < 2:
        return terms
    first = min(own)
    slowest = max(term.inertia for term in own)
    starts = [
        [*others, *(first._replace(delay=delay, inertia=share * slowest) for share in _SHARES)]
        for delay in {max(round(first.delay) - rows, 0) for rows in _EARLIER}
    ]
    pair = regression.best(starts)[len(others) :]
    return regression.best([terms, refine(regression, pair, others, delays=False)])


def _simplify(
    regression: Regression, terms: list[Term], source: int
) -> tuple[Regression, list[Term]]:
    """Let one term do the work of all that a column has, its present value included, if it can."""
    own, others = _by_source(terms, source)
    bare = Regression(regression.history, regression.baseline.without(source), regression.noise)
    options = [(regression, terms), (bare, refine(bare, own, others))]
    if len(own) > 1:
        curved = any(term.curved for term in own)
        one = bare.best([*others, term._replace(curved=curved)] for term in own)[-1:]
        options += [(each, refine(each, one, others)) for each in (bare, regression)]
    return min(options, key=lambda option: option[0].criterion(option[1]))


def _by_source(terms: list[Term], source: int) -> tuple[list[Term], list[Term]]:
    """A column's own terms, and the others."""
    own = [term for term in terms if term.source == source]
    return own, [term for term in terms if term.source != source]
