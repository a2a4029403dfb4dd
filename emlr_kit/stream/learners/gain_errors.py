"""How well a stream knows its gains.

A learner's own covariance takes the errors to be independent. So it only says how the batch fit's
standard errors, which allow for more, have shrunk or grown since.
"""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.gains.records import GainErrors
from emlr_kit.core.gains.totals import gain_errors, list_gains, unit_errors
from emlr_kit.core.model import Model
from emlr_kit.stream.learners import Learner, kalman
from emlr_kit.stream.learners.adaptive import Adaptive
from emlr_kit.stream.learners.fixed import Fixed
from emlr_kit.stream.learners.hedge import BATCH, FAST, SLOW
from emlr_kit.stream.learners.kalman import COEFFICIENTS, COVARIANCE


def learned_gain_errors(learner: Learner, batch: Model, present: Model) -> GainErrors | None:
    """`present` has the learner's equations and noise."""
    if (fitted := gain_errors(batch)) is None:
        return None
    weights = list_gains(batch.columns).weights * batch.in_equations
    with np.errstate(all="ignore"):
        noisier = np.nan_to_num(present.noise / batch.noise, nan=1.0, posinf=1.0)[:, None]
        scale = noisier * fitted.standard_errors / unit_errors(batch.information, weights)
        if isinstance(learner, Fixed):
            estimates = _without_shrinkage(learner, batch, present, fitted, weights)
            errors = scale * unit_errors(present.information, weights)
        else:
            estimates, errors = _over_rivals(learner, fitted, weights, scale)
    errors[np.isnan(errors)] = np.inf
    # The lags are not learned, so more labels do not take away what is uncertain in them.
    if batch.columns.lags:
        errors = np.maximum(errors, fitted.standard_errors)
    return fitted._replace(estimates=estimates, standard_errors=errors)


def _without_shrinkage(
    learner: Fixed, batch: Model, present: Model, fitted: GainErrors, weights: Floats
) -> Floats:
    """The batch fit's bias fades with its share of the rows that are remembered."""
    before, now = ((each.information[:, :, 0] ** 2).sum(axis=1) for each in (batch, present))
    share = np.nan_to_num(learner.forgetting**learner.updates * before / now)
    bias = batch.slopes @ weights.T - fitted.estimates
    return np.asarray(present.slopes @ weights.T - share[:, None] * bias)


def _over_rivals(
    learner: Adaptive, fitted: GainErrors, weights: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """The lasting mean of the rivals' gains. Its error has their own, and their disagreement."""

    def gains_of(*filters: Floats) -> tuple[Floats, Floats]:
        state = sum(kalman.unpadded(each)[..., 1:] for each in filters)
        assert isinstance(state, np.ndarray)
        variances = ((weights @ state[:, COVARIANCE + 1 :]) * weights).sum(axis=2)
        return state[:, COEFFICIENTS] @ weights.T, scale * np.sqrt(variances)

    rivals = {
        BATCH: (fitted.estimates, fitted.standard_errors),
        SLOW: gains_of(learner.slow),
        FAST: gains_of(learner.fast, learner.common),
    }
    shares = learner.scalars[0]["lasting"]["weights"]
    mixed = [(shares[rival], *found) for rival, found in rivals.items() if shares[rival] > 0]
    mean = np.sum([share * gains for share, gains, _ in mixed], axis=0)
    parts = [np.hypot(share * own, share**0.5 * (gains - mean)) for share, gains, own in mixed]
    return mean, np.hypot.reduce(parts, axis=0)
