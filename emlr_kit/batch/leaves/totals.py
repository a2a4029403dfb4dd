"""Making the predictions add up to the targets, as those of plain least squares do."""

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.model import Model

_NEWTON_STEPS = 4  # one is exact unless a bound holds some predictions


def balance(model: Model, free: Floats, leaves: Ints, y: Floats, weight: Floats) -> Floats:
    """What to add to each leaf's level, given its rows' predictions before any limit.

    Shrinkage and the target's bounds each move the total a little. Leaves share the correction in
    proportion to their errors, so that an exact leaf, such as a stop, stays exact.
    """
    noise = model.noise / (model.noise.max() or 1.0)
    shares, wanted, amount = noise[leaves], np.clip(y, *model.target_bounds), 0.0
    for _ in range(_NEWTON_STEPS):
        moved = free + amount * shares
        held = np.clip(moved, *model.target_bounds)
        unheld = moved == held
        amount += float(weight @ (wanted - held) / (weight @ (shares * unheld) or np.inf))
        if unheld.all():
            break
    return np.asarray(amount * noise)
