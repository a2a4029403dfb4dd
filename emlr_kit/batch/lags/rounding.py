"""From the terms that fit best to those that a model can hold and an engineer can read."""

import math
from itertools import pairwise

from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.lags.refinement import refine
from emlr_kit.batch.lags.regression import Regression

_LEAST_RATIO = 1.4  # between the inertias of terms with one delay
_LEAST_INERTIA = 0.1  # rows; a quicker lag holds under a hundredth of any row but the last two


def in_whole_rows(regression: Regression, terms: list[Term]) -> list[Term]:
    """Give each term a whole delay, in whichever form the criterion prefers."""
    nearest = [term._replace(delay=round(term.delay)) for term in terms]
    whole: list[Term] = []
    for at, term in enumerate(terms):
        later = terms[at + 1 :]
        best = regression.best(whole + form + later for form in _forms(term))
        whole = best[: len(best) - len(later)]
    options = (_retuned(regression, each) for each in (nearest, whole))
    return _spread_apart([_plainer(regression, term) for term in regression.best(options)])


def between_rows(regression: Regression, terms: list[Term]) -> list[Term]:
    """Let one term replace two that share a delay between neighbouring rows, if it does as well."""
    for early, late in pairwise(terms):
        if early in terms and (late.source, late.delay) == (early.source, early.delay + 1):
            others = [term for term in terms if term not in (early, late)]
            inertia = (early.inertia + late.inertia) / 2
            middle = early._replace(delay=early.delay + 0.5, inertia=inertia)
            one = refine(regression, [middle], others)[-1]
            pure = one._replace(delay=one.delay + one.inertia, inertia=0.0)
            terms = regression.best([terms, [*others, pure], [*others, one]])
    return sorted(terms)


def _retuned(regression: Regression, terms: list[Term]) -> list[Term]:
    """With time constants that suit the delays. A pure delay stays one."""
    pure = [term for term in terms if not term.inertia]
    return refine(regression, [term for term in terms if term.inertia], pure, delays=False)


def _plainer(regression: Regression, term: Term) -> Term:
    """Beside its column, a very quick lag only brings in the row before, with gains that cancel."""
    is_quick = term.delay == 0 and 0 < term.inertia < _LEAST_INERTIA
    if is_quick and regression.baseline.has(term.source):
        return term._replace(delay=1, inertia=0.0)
    return term


def _forms(term: Term) -> list[list[Term]]:
    """A pure delay or a lag, at the row before or after, or shared between the two."""
    trail = term.delay + term.inertia  # the rows by which it trails a ramp
    rows = sorted({math.floor(term.delay), math.ceil(term.delay)})
    pure = [term._replace(delay=row, inertia=0.0) for row in {math.floor(trail), math.ceil(trail)}]
    shared = [term._replace(delay=row) for row in rows]
    as_late = [term._replace(delay=row, inertia=max(trail - row, 0.0)) for row in rows]
    at_once = [term._replace(delay=0)] if term.delay < 2 else []
    alone = [[each] for each in pure + shared + as_late + at_once]
    # A second curved term would win by following more of the curve, whatever the delay.
    return alone + [[each._replace(curved=False) for each in pair] for pair in (pure, shared)]


def _spread_apart(terms: list[Term]) -> list[Term]:
    """Nearly equal terms need huge gains that cancel. Further apart, they do the same without."""
    terms = sorted(terms)
    step = math.sqrt(_LEAST_RATIO)
    for k, (quick, slow) in enumerate(pairwise(terms)):
        same_delay = (quick.source, quick.delay) == (slow.source, slow.delay)
        if same_delay and slow.inertia < _LEAST_RATIO * quick.inertia:
            middle = math.sqrt(quick.inertia * slow.inertia)
            terms[k] = quick._replace(inertia=middle / step)
            terms[k + 1] = slow._replace(inertia=middle * step)
    return terms
