"""From the terms that fit best to those that a model can hold and an engineer can read."""

import math
from itertools import pairwise

from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.lags.refinement import WORTH_A_TERM, is_ambiguous, refine
from emlr_kit.batch.lags.regression import Regression

_CHANCE = 6.0  # residual variances that one needless parameter gains, once in seventy times
_STEPS = 3  # of refinement: rounding moves the inertias only a little
_SLIGHT = 2.0  # rows; a smaller inertia may be only a delay
_LEAST_RATIO = 1.4  # between the inertias of terms with one delay


def settle(regression: Regression, fixed: list[Term], terms: list[Term]) -> list[Term]:
    """Whole delays, and no first-order lag where a pure delay does as well."""
    terms = _round_delays(regression, fixed, terms)
    for k, term in enumerate(terms):
        if 0 < term.inertia < _SLIGHT:
            pure = term._replace(delay=round(term.delay + term.inertia), inertia=0.0)
            trial = [*terms[:k], pure, *terms[k + 1 :]]
            allowed = regression.error(terms + fixed) * (1 + _CHANCE / regression.freedom)
            if regression.error(trial + fixed) < allowed:
                terms = trial
    # Where a delay of one cannot be told from none, none is claimed.
    return [
        term._replace(delay=0)
        if term.delay == 1 and term.inertia and is_ambiguous(regression, term)
        else term
        for term in _spread_twins(terms)
    ]


def _round_delays(regression: Regression, fixed: list[Term], terms: list[Term]) -> list[Term]:
    """Each to the nearest row; or, if that is clearly worse, one at a time to the best."""
    nearest = [_with_delay(term, round(term.delay)) for term in terms]
    nearest = refine(regression, fixed, nearest, _STEPS, delays=False)
    if not _is_clearly_worse(regression, nearest + fixed, terms + fixed):
        return nearest
    whole: list[Term] = []
    for k, term in enumerate(terms):
        whole += _in_whole_rows(regression, whole + terms[k + 1 :] + fixed, term)
    return refine(regression, fixed, whole, _STEPS, delays=False)


def _in_whole_rows(regression: Regression, others: list[Term], term: Term) -> list[Term]:
    """One term with a whole delay; or, if the delay clearly lies between two rows, one for each."""
    both = [term._replace(delay=end) for end in {math.floor(term.delay), math.ceil(term.delay)}]
    starts = [_with_delay(term, each.delay) for each in both] + both
    start = min(starts, key=lambda each: regression.error([each, *others]))
    one = refine(regression, others, [start], _STEPS, delays=False)
    return both if _is_clearly_worse(regression, one + others, both + others) else one


def _with_delay(term: Term, delay: float) -> Term:
    """It trails a ramp by as many rows as before."""
    return term._replace(delay=delay, inertia=max(term.inertia + term.delay - delay, 0.0))


def _is_clearly_worse(regression: Regression, terms: list[Term], others: list[Term]) -> bool:
    margin = max(WORTH_A_TERM, 2 * _CHANCE / regression.freedom)
    return regression.error(terms) > regression.error(others) * (1 + margin)


def _spread_twins(terms: list[Term]) -> list[Term]:
    """Nearly equal terms need huge gains that cancel. Further apart, they do the same without."""
    terms, step = sorted(terms), math.sqrt(_LEAST_RATIO)
    for k, (quick, slow) in enumerate(pairwise(terms)):
        same_delay = (quick.source, quick.delay) == (slow.source, slow.delay)
        if same_delay and slow.inertia < _LEAST_RATIO * quick.inertia:
            middle = math.sqrt(quick.inertia * slow.inertia)
            terms[k] = quick._replace(inertia=middle / step)
            terms[k + 1] = slow._replace(inertia=middle * step)
    return terms
