"""Setting aside the rows whose target is no reading. `core.quality.targets` says which they are."""

from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.order import is_sorted
from emlr_kit.core.quality.marks import Inputs
from emlr_kit.core.quality.targets import Faults, find_faults


def set_aside_faults(data: TrainingSet, in_order: bool) -> tuple[TrainingSet, Faults]:
    """`in_order` is False if the user has said that the order of the rows means nothing."""
    used = data.used
    inputs, y = Inputs(data.rows[used], len(data.columns.numeric)), data.y[used]
    faults = find_faults(inputs, y, data.positions[used], in_order and not is_sorted(y))
    flagged = faults.flag(data.y, data.positions) & (data.weight > 0)
    if not flagged.any():
        return data, faults
    dead = [np.searchsorted(data.positions, stretch) for stretch in faults.dead_stretches]
    findings = [
        f"The meter of {data.target} was dead from {data.moment(first)} to {data.moment(last)}: it "
        "stayed at zero while the inputs went on as usual. Those rows are among the ones set aside."
        for first, last in dead
    ]
    return replace(
        data,
        y=np.where(flagged, 0.0, data.y),
        weight=np.where(flagged, 0.0, data.weight),
        outliers=np.union1d(data.outliers, np.flatnonzero(flagged)),
        findings=(*data.findings, *findings),
    ), faults
