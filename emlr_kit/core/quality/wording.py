"""The checks on a model's inputs, in words."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from emlr_kit.core.arrays import LARGEST, exact
from emlr_kit.core.dates.durations import duration_text, round_duration

if TYPE_CHECKING:
    from emlr_kit.core.model import Model


def zero_lines(model: "Model") -> list[str]:
    """When a zero counts as missing, exactly enough for a reader to work it out."""
    columns = model.columns
    groups = defaultdict(list)
    for name, (floor, group, _) in zip(columns.inputs, columns.packed_gauges.tolist(), strict=True):
        if floor:
            groups[group].append(f"{name} {exact(floor)}")
    count = sum(map(len, groups.values()))
    always = [gauge.name for gauge in columns.gauges if gauge.drops_out or count == 1]
    lines = [f"A reading of 0 counts as missing in {', '.join(always)}."] if always else []
    if count > len(always):
        lines.append(
            "In these inputs a reading of 0 counts as missing if all the others go on, or if one "
            "on its own line does. Each goes on while it is at least this far from 0:"
        )
        lines += [f"  {', '.join(group)}" for group in groups.values()]
    return lines if count else []


def freeze_lines(model: "Model") -> list[str]:
    """How long each input may keep one value. It changes no prediction."""
    checks = model.checks

    def span(steps: float) -> str:
        if np.isnan(checks.step):
            return f"{steps:,.0f} rows"
        return duration_text(round_duration(steps * checks.step))

    alike = defaultdict(list)
    for position, steps in np.sort(checks.habits[["position", "longest_rest"]]).tolist():
        if steps < LARGEST:
            alike[span(steps)].append(model.columns.inputs[position])
    limits = "; ".join(f"{', '.join(names)} for over {text}" for text, names in alike.items())
    return [f"An input is flagged as frozen if it keeps one value: {limits}."] if limits else []
