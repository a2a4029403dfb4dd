"""What the page needs to give an edited row the status and the interval that Python would."""

from typing import Any

import numpy as np

from emlr_kit.core.quality.checks import FIRST_INPUT, INPUT_SIZE, MOST_SPREADS, find_doubts
from emlr_kit.widgets.scene import Cells, Scene


def describe_doubts(scene: Scene, cells: Cells) -> dict[str, Any]:
    """The page judges a row's combination and its zeros afresh. What takes a past is in `cells`."""
    checks = scene.model.checks
    combined = checks.habits[: len(checks.precision)]
    return {
        "gauges": _gauges(scene, cells),
        "combined": [
            {
                "input": int(own["position"]),
                "effect": float(own["effect"] + own["lagged_effect"]),
                **{name: float(own[name]) for name in ("mean", "spread", "low", "high")},
            }
            for own in combined
        ],
        "precision": checks.precision.tolist(),
        "usualDistance": checks.limit,
        "mostSpreads": MOST_SPREADS,
        **_remembered(scene, cells),
    }


def _gauges(scene: Scene, cells: Cells) -> list[dict[str, Any]]:
    """Each has a `deadCell`, which flags its dead zeros, if it has any in these rows."""
    dead = {j: cells.add(flags.astype(float)) for j, flags in scene.dead_zeros.items()}
    packed = scene.model.columns.packed_gauges
    return [
        {
            "input": j,
            "floor": float(packed["floor"][j]),
            "group": int(packed["group"][j]),
            "dropsOut": bool(packed["drops_out"][j]),
            "deadCell": dead.get(j),
        }
        for j in np.flatnonzero(packed["floor"]).tolist()
    ]


def _remembered(scene: Scene, cells: Cells) -> dict[str, Any]:
    """`heldCell` has the variance that each row's past adds, and `frozen` each input's part.

    A part is NaN in the rows where its input is not frozen. An edit of the input takes it away,
    unless the input is lagged, since its lags still remember the frozen value.
    """
    model = scene.model
    memory = scene.memory[model.columns.memory_size :]
    is_doubted = scene.doubts.frozen.any() or scene.doubts.variance.any()
    if not is_doubted or (scene.seconds is None and not model.columns.has_memory):
        return {"heldCell": None, "frozen": []}
    checks = model.checks._replace(precision=np.zeros((0, 0)))
    held = find_doubts(checks, scene.rows, scene.seconds, memory.copy()).variance
    frozen = []
    for k, own in enumerate(checks.habits if scene.doubts.frozen.any() else ()):
        alone = checks._replace(
            habits=checks.habits[k : k + 1], coarse_errors=0 * checks.coarse_errors
        )
        start = FIRST_INPUT + INPUT_SIZE * k
        own_memory = np.append(memory[:FIRST_INPUT], memory[start : start + INPUT_SIZE])
        doubts = find_doubts(alone, scene.rows, scene.seconds, own_memory)
        if doubts.frozen.any():
            part = np.where(doubts.frozen, doubts.variance * (own["lagged_effect"] == 0), np.nan)
            frozen.append({"input": int(own["position"]), "cell": cells.add(part)})
    return {"heldCell": cells.add(held) if held.any() else None, "frozen": frozen}
