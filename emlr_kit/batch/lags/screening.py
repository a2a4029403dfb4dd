"""Every delay and time constant of every column at once, roughly, from cross-correlations.

A lagged term is a weighted sum of its column's past, so its product with the residuals is the same
sum of their cross-correlation, and its variance follows from the column's autocorrelation.
"""

import numpy as np
from scipy import fft

from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import kernel

_INERTIA_STEP = 1.5  # a ratio; refinement finds what lies between
_COARSE = 3  # of those steps
_TAIL = 4  # time constants, after which a response has died away
_MOST_NOMINEES = 24  # each is then scored exactly, at the cost of a pass over the baseline
_ROUNDING = 1e-5  # of a variance that came through transforms in float32


class Screen:
    """The spectra of the columns that are searched, and of their bends."""

    def __init__(self, history: History, sources: list[int]) -> None:
        self._history = history
        self.sources = sources
        n = history.inputs.shape[1]
        self._reach = (_TAIL + 1) * history.longest + 1
        self._size = fft.next_fast_len(n + self._reach, real=True)
        padded = np.empty((2, len(sources), self._size), dtype=np.float32)
        padded[0, :, :n] = history.inputs[sources]
        padded[1, :, :n] = np.abs(padded[0, :, :n])
        # The transform is circular. A jump from the last row to the first would pass for a signal.
        bridge = np.clip(np.linspace(0, 2, self._size - n, dtype=np.float32), 0, 1)
        last, first = padded[:, :, n - 1 : n], padded[:, :, :1]
        padded[:, :, n:] = last + bridge * (first - last)
        self._spectra = fft.rfft(padded.reshape(-1, self._size))
        self._spectra[:, 0] = 0
        steps = np.log(2 * history.longest) / np.log(_INERTIA_STEP)
        self._inertias = np.append(0, 0.5 * _INERTIA_STEP ** np.arange(steps))

    def nominees(self, residuals: Floats, noise: Noise) -> list[Term]:
        """The most promising terms for whitened residuals: a few for each column, best first."""
        at = self._history.at
        size = self._size
        count = len(self.sources)
        pulled = noise.pull_back(residuals / (residuals.std() or 1.0))
        spacing = round((at[-1] - at[0]) / (len(at) - 1))
        kept = noise.power(2 * np.pi * spacing * fft.rfftfreq(size)).astype(np.float32)
        power = (self._spectra.real**2 + self._spectra.imag**2) * kept
        auto = fft.irfft(power, size)[:, : self._reach].astype(np.float64)

        spread = np.zeros(size, dtype=np.float32)
        spread[at] = pulled
        crosses = fft.irfft(fft.rfft(spread) * self._spectra.conj(), size)[:, : self._reach]
        # In residual variances, the best of k useless delays gains about 2 log k.
        chance = 2 * np.log1p(np.arange(self._history.longest + 1)) * len(at) / size
        found: dict[Term, float] = {}
        for signal, cross in enumerate(crosses.astype(np.float64)):
            scores = _scores(cross, auto[signal], self._inertias, self._history.longest)
            if signal >= count:
                scores[:, 0] = 0  # a bend with no delay is too like the column's own to be admitted
            # With no delay, too, since the scores are rough and that is the commonest case.
            for part in (scores, scores[:, :1]) if signal < count else (scores,):
                net = part - chance[: part.shape[1]]
                step, delay = np.unravel_index(net.argmax(), net.shape)
                source = self.sources[signal % count]
                inertia = float(self._inertias[step])
                if part[step, delay] > 0:
                    found[Term(source, float(delay), inertia, signal >= count)] = net[step, delay]
        best = sorted(found, key=found.__getitem__, reverse=True)[:_MOST_NOMINEES]
        # The scores tell a delay better than an inertia, so the best one comes with several.
        ladder = self._inertias[::_COARSE].tolist()
        return best + [term._replace(inertia=inertia) for term in best[:1] for inertia in ladder]


@kernel
def _scores(cross: Floats, auto: Floats, inertias: Floats, longest: int) -> Floats:
    """The squared error that each term would explain beside its unlagged column, in proportion."""
    scores = np.zeros((len(inertias), longest + 1))
    if not auto[0] > 0:
        return scores
    for i, inertia in enumerate(inertias):
        rate = 1 / (1 + inertia)
        last = min(longest + int(_TAIL * inertia), len(cross) - 1)
        product, overlap = cross[last], auto[last]
        products, overlaps = np.empty(longest + 1), np.empty(longest + 1)
        for delay in range(last, -1, -1):
            product = (1 - rate) * product + rate * cross[delay]
            overlap = (1 - rate) * overlap + rate * auto[delay]
            if delay <= longest:
                products[delay], overlaps[delay] = product, overlap
        variance = (2 * overlap - rate * auto[0]) / (2 - rate)
        for delay in range(longest + 1):
            share = overlaps[delay] / auto[0]
            new = max(variance - share * overlaps[delay], 0.0) + _ROUNDING * auto[0]
            scores[i, delay] = (products[delay] - share * cross[0]) ** 2 / new
    scores[0, 0] = 0.0
    return scores
