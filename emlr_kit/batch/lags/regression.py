"""A quick stand-in for the model, on which many lags can be tried: whitened least squares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emlr_kit.batch.lags.baseline import Baseline
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.core.arrays import Floats

_RIDGE = 1e-9  # of a column's own square, so that collinear columns can be solved for
_LEAST_SQUARE = 1e-3  # that a column is taken to have; the inputs are standardised
_STRETCHES = 10


class Regression:
    """The target on lagged terms, with what the baseline explains taken out of both."""

    def __init__(self, history: History, baseline: Baseline, noise: Noise) -> None:
        self.history, self.baseline, self.noise = history, baseline, noise
        self._white = noise.whiten(baseline.columns)
        self._inverse = np.linalg.inv(with_ridge(self._white @ self._white.T))
        self._columns: dict[Term, Floats] = {}
        self.freedom = max(len(history.y) - len(baseline.columns), 1)
        self.y = self.reduce(history.y)

    def reduce(self, columns: Floats) -> Floats:
        """Whiten columns of shape (..., m), and take the baseline out of them."""
        white = self.noise.whiten(columns)
        white -= white @ self._white.T @ self._inverse @ self._white
        return white

    def columns(self, terms: list[Term]) -> list[Floats]:
        """Each term's reduced columns, shape (k, m)."""
        if new := [term for term in dict.fromkeys(terms) if term not in self._columns]:
            shapes = [self._shapes(term) for term in new]
            parts = _split(self.reduce(np.concatenate(shapes)), shapes)
            self._columns.update(zip(new, parts, strict=True))
        return [self._columns[term] for term in terms]

    def solve(self, terms: list[Term]) -> tuple[list[Floats], Floats]:
        """Each term's slopes, and the whitened residuals."""
        if not terms:
            return [], self.y
        columns = np.concatenate(parts := self.columns(terms))
        slopes = np.linalg.solve(with_ridge(columns @ columns.T), columns @ self.y)
        return _split(slopes, parts), self.y - slopes @ columns

    def error(self, terms: list[Term]) -> float:
        return float(np.sum(self.solve(terms)[1] ** 2))

    def with_noise_of(self, terms: list[Term]) -> "Regression":
        """The same regression, whitened for the residuals that these terms leave."""
        left = self.history.y.copy()
        for term, slopes in zip(terms, self.solve(terms)[0], strict=True):
            left -= slopes @ self._shapes(term)
        left -= self._white @ self.noise.whiten(left) @ self._inverse @ self.baseline.columns
        noise = Noise.of(left - np.median(left), self.history)
        return Regression(self.history, self.baseline, noise)

    def derivatives(self, term: Term, slopes: Floats) -> Floats:
        """Of the prediction, by the term's delay and by its inertia, shape (2, m)."""
        response = self.history.response(term)
        return np.asarray(slopes @ self._gains(term, response[0]) * response[1:])

    def _shapes(self, term: Term) -> Floats:
        values = self.history.response(term)[0]
        return np.asarray(self._gains(term, values) * values)

    def _gains(self, term: Term, values: Floats) -> Floats:
        """A curved term's gain may differ on the two sides of its mean, and between regimes."""
        varying = [np.sign(values), *self.baseline.regimes] if term.curved else []
        return np.array([np.ones(len(values)), *varying])


class HeldOut:
    """Scores any choice among some terms, on stretches of time that their slopes did not see."""

    def __init__(self, regression: Regression, terms: list[Term]) -> None:
        parts = regression.columns(terms)
        columns = np.vstack([*parts, regression.y])
        self._positions = dict(zip(terms, _split(np.arange(len(columns) - 1), parts), strict=False))
        stretches = np.array_split(columns, _STRETCHES, axis=1)
        self._grams = np.stack([stretch @ stretch.T for stretch in stretches])
        self._others = self._grams.sum(axis=0) - self._grams

    def errors(self, terms: list[Term]) -> Floats:
        """The squared error in each stretch."""
        index = np.array([at for term in terms for at in self._positions[term]], dtype=np.int64)
        others, own = self._others[:, index], self._grams[:, index]
        slopes = np.linalg.solve(with_ridge(others[:, :, index]), others[:, :, -1:])
        explained = slopes * (2 * own[:, :, -1:] - own[:, :, index] @ slopes)
        return np.asarray(np.maximum(self._grams[:, -1, -1] - explained.sum(axis=(1, 2)), 0))


def with_ridge(gram: Floats) -> Floats:
    """A Gram matrix, or a stack of them, made safe to solve."""
    ridge = _RIDGE * (np.einsum("...ii->...i", gram) + _LEAST_SQUARE)
    return np.asarray(gram + ridge[..., None] * np.eye(gram.shape[-1]))


def _split(joined: NDArray[Any], parts: list[Floats]) -> list[NDArray[Any]]:
    return np.split(joined, np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64))
