"""Taking slow disturbances out of a regression, since any slow term would seem to explain them.

This is prewhitening by an ARMA(1, 1) model of the residuals, with less weight for wild ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emlr_kit.batch.lags.history import History
from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import kernel

_RATES = (1.0, 0.5, 0.25, 0.1, 0.03, 0.01)  # at which a disturbance may be followed, by label
_WILD = 4.0  # times the residuals' upper decile; a larger one loses weight


@dataclass(frozen=True, eq=False)
class Noise:
    """A residual is expected to repeat `persistence` of a running mean of those before it."""

    persistence: float
    rate: float
    scale: Floats  # (m,): the root of each label's weight

    @classmethod
    def independent(cls, history: History) -> Self:
        return cls(0.0, 1.0, np.sqrt(history.weight))

    @classmethod
    def of(cls, residuals: Floats, history: History) -> Self:
        reach = _WILD * np.quantile(np.abs(residuals), 0.9)
        tame = np.clip(residuals, -reach, reach)
        ones = np.ones(len(residuals))
        # By the Bayesian information criterion, the model's two numbers must earn their place.
        fits = [(tame @ tame / len(tame) ** (2 / len(tame)), 0.0, 1.0)]
        for rate in _RATES:
            expected = tame - cls(1.0, rate, ones).whiten(tame)
            persistence = float(np.clip(expected @ tame / (expected @ expected or np.inf), 0, 1))
            fits.append((np.sum((tame - persistence * expected) ** 2), persistence, rate))
        _, persistence, rate = min(fits)
        sizes = np.abs(cls(persistence, rate, ones).whiten(residuals))
        reach = _WILD * np.quantile(sizes, 0.9)
        trust = reach / np.maximum(sizes, reach) if reach else ones
        # The first label has none before it to tell the disturbance by.
        trust[0] *= np.sqrt(1 - persistence**2)
        return cls(persistence, rate, np.sqrt(history.weight) * trust)

    def whiten(self, columns: Floats) -> Floats:
        """Take from each value of (..., m) what those before it foretold, and weigh it."""
        flat = np.ascontiguousarray(columns).reshape(-1, len(self.scale))
        return _whiten(flat, self.persistence, self.rate, self.scale).reshape(columns.shape)

    def pull_back(self, white: Floats) -> Floats:
        """The vector whose product with any column is that of `white` with the whitened column."""
        unweighted = type(self)(self.persistence, self.rate, np.ones(len(white)))
        return unweighted.whiten((white * self.scale)[::-1])[::-1]

    def power(self, angles: Floats) -> Floats:
        """The share of a wave's power that whitening leaves, by its radians for each label."""
        keep = 1 - self.rate
        cosine = np.cos(angles)
        zero = keep + self.persistence * self.rate
        return (1 + zero**2 - 2 * zero * cosine) / (1 + keep**2 - 2 * keep * cosine)


@kernel
def _whiten(columns: Floats, persistence: float, rate: float, scale: Floats) -> Floats:
    white = np.empty(columns.shape)
    for column in range(len(columns)):
        mean = 0.0
        for label in range(len(scale)):
            value = columns[column, label]
            white[column, label] = scale[label] * (value - persistence * mean)
            mean = (1 - rate) * mean + rate * value
    return white
