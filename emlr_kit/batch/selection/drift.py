"""Carrying a history's drift into its future: the forecaster's intercept correction.

Least squares centres each equation on the whole history. If the errors have wandered and stayed
where they went, the future starts nearer to where they ended.
"""

from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model

_STRETCHES = 40
# Stretches apart, over which a drift must last. Neighbours are alike under any slow noise.
_APART = range(2, 6)
_FEWEST_ROWS = 5 * _STRETCHES
_MOST_ERROR = 8.0  # times its leaf's usual one, so that a spike is no drift


def lasting_drift(model: Model, data: TrainingSet) -> Floats:
    """What to add to each leaf's level. It is in step with the leaf's error, as drift mostly is."""
    used = np.flatnonzero(data.weight)
    if len(used) < _FEWEST_ROWS:
        return np.zeros(model.n_leaves)
    leaves = model.route(data.rows)
    errors, noise = (data.y - model.predict(data.rows, leaves))[used], model.noise[leaves[used]]
    ratios = np.clip(errors, -_MOST_ERROR * noise, _MOST_ERROR * noise) / np.where(noise, noise, 1)
    starts, weight = np.arange(_STRETCHES) * len(used) // _STRETCHES, data.weight[used]
    means = np.add.reduceat(weight * ratios, starts) / np.add.reduceat(weight, starts)
    kept = [means[k:] @ means[:-k] / (means[:-k] @ means[:-k] or np.inf) for k in _APART]
    return np.asarray(np.clip(np.mean(kept), 0, 1) * means[-1] * model.noise)


def shifted(model: Model, drift: Floats) -> Model:
    return replace(model, level=model.level + drift, output_limits=model.output_limits + drift)
