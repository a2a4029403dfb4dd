"""A quick stand-in for the model, on which many lags can be tried: generalised least squares."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from emlr_kit.batch.lags.baseline import Baseline
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.core.arrays import Floats

_RIDGE = 1e-9  # of a column's own square, so that collinear columns can be solved for
_LEAST_SQUARE = 1e-3  # that a column is taken to have; the inputs are standardised
_EXACT = 1e-8  # of the target's variance: a smaller error comes from rounding the lags
# Labels. The regression is never exactly right, so with enough of them any term would seem to help.
_MOST_EVIDENCE = 3_000


class Regression:
    """The target on lagged terms, with what the baseline explains taken out of both."""

    def __init__(self, history: History, baseline: Baseline, noise: Noise) -> None:
        self.history = history
        self.baseline = baseline
        self.noise = noise
        self._white = noise.whiten(baseline.columns)
        self._inverse = np.linalg.inv(_with_ridge(self._white @ self._white.T))
        self._columns: dict[Term, Floats] = {}
        self._errors: dict[frozenset[Term], float] = {}
        self.y = self.reduce(history.y)

    def reduce(self, columns: Floats) -> Floats:
        """Whiten columns of shape (..., m), and take the baseline out of them."""
        white = self.noise.whiten(columns)
        white -= white @ self._white.T @ self._inverse @ self._white
        return white

    def columns(self, terms: Sequence[Term]) -> Floats:
        """The terms' reduced columns, shape (k, m). A curved term has two."""
        if new := [term for term in dict.fromkeys(terms) if term not in self._columns]:
            reduced = self.reduce(np.concatenate([self._shapes(term) for term in new]))
            self._columns.update(zip(new, self._by_term(reduced, new), strict=True))
        return np.concatenate([np.empty((0, len(self.y))), *map(self._columns.__getitem__, terms)])

    def solve(self, terms: Sequence[Term]) -> tuple[list[Floats], Floats]:
        """Each term's slopes, and the whitened residuals."""
        columns = self.columns(terms)
        slopes = _slopes(columns, self.y)
        return self._by_term(slopes, terms), self.y - slopes @ columns

    def error(self, terms: Sequence[Term]) -> float:
        if (key := frozenset(terms)) not in self._errors:
            residuals = self.solve(terms)[1]
            self._errors[key] = float(residuals @ residuals + _EXACT * len(residuals))
        return self._errors[key]

    def criterion(self, terms: Sequence[Term]) -> float:
        """The extended Bayesian information criterion. Lower is better.

        Each number costs the logarithm of the labels. A delay counts as one number for each time
        that it doubles, since long ones are many, and a daily cycle can make one look good. Each
        term also costs what the best of the inputs would gain by chance.
        """
        numbers: float = len(set(self.baseline.sources.tolist()))  # a spline counts as one
        for term in terms:
            numbers += term.n_slopes + math.log2(1 + term.delay) + (term.inertia > 0)
        choices = 2 * len(terms) * math.log(len(self.history.inputs))
        # Generalised cross-validation allows for what the baseline's columns fit by chance.
        variance = self.error(terms) / max(len(self.y) - len(self.baseline.columns), 1) ** 2
        labels = min(self.baseline.freedom, _MOST_EVIDENCE)
        return labels * math.log(variance) + numbers * math.log(labels) + choices

    def best(self, options: Iterable[list[Term]]) -> list[Term]:
        """The list of terms with the lowest criterion; the first, if they tie."""
        options = list(options)
        self.columns(list({term: None for terms in options for term in terms}))  # in one pass
        return min(options, key=self.criterion)

    def with_noise_of(self, terms: Sequence[Term]) -> "Regression":
        """The same regression, whitened for the residuals that these terms leave."""
        left = self.history.y.copy()
        for term, slopes in zip(terms, self.solve(terms)[0], strict=True):
            left -= slopes @ self._shapes(term)
        left -= self._white @ self.noise.whiten(left) @ self._inverse @ self.baseline.columns
        noise = Noise.of(left - np.median(left), self.history)
        return Regression(self.history, self.baseline, noise)

    def jacobian(self, terms: Sequence[Term], moving: int) -> Floats:
        """The residuals' derivatives by the delay and inertia of each of the first `moving` terms.

        The slopes follow, as in Kaufman's form of variable projection. Shape (2 * moving, m).
        """
        derivatives = []
        for term, slopes in zip(terms[:moving], self.solve(terms)[0], strict=False):
            response = self.history.response(term)
            gain = slopes[0] + slopes[1] * np.sign(response[0]) if term.n_slopes > 1 else slopes[0]
            derivatives.append(gain * response[1:])
        reduced = self.reduce(np.concatenate(derivatives))
        columns = self.columns(terms)
        return np.asarray(_slopes(columns, reduced.T).T @ columns - reduced)

    def _shapes(self, term: Term) -> Floats:
        """A curved term's gain may differ on the two sides of its mean."""
        values = self.history.response(term)[0]
        return np.array([values, np.abs(values)]) if term.n_slopes > 1 else values[None]

    def _by_term(self, joined: Floats, terms: Sequence[Term]) -> list[Floats]:
        edges = accumulate((term.n_slopes for term in terms), initial=0)
        return [joined[start:end] for start, end in pairwise(edges)]


def _slopes(columns: Floats, targets: Floats) -> Floats:
    return np.asarray(np.linalg.solve(_with_ridge(columns @ columns.T), columns @ targets))


def _with_ridge(gram: Floats) -> Floats:
    return gram + np.diag(_RIDGE * (np.diag(gram) + _LEAST_SQUARE))
