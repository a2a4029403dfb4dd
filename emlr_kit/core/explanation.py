"""Why one row gets its prediction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.evaluation import offset
from emlr_kit.core.model import Model
from emlr_kit.core.quality.checks import odd_inputs
from emlr_kit.core.rules import bounds_of
from emlr_kit.core.tables import unused_name


@dataclass(frozen=True)
class Explanation:
    """One prediction, taken apart.

    `terms` adds up to `prediction`: "intercept", then coefficient × value for each column, then
    "guard" if a limit or a bound changed the result. `values` has what each coefficient multiplied,
    after a missing value was filled in or a wild one was held to its limit.
    """

    leaf: int
    path: list[str]
    terms: dict[str, float]
    prediction: float
    out_of_range: list[str]  # columns far outside the data or the leaf, and unseen categories
    values: dict[str, float]
    # Inputs that cannot be believed, each with the reason. One row cannot show a frozen one.
    suspects: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        width = max(map(len, [*self.terms, "prediction"]))
        lines = [f"Leaf {self.leaf}", *(f"  {step}" for step in self.path)]
        for name, term in self.terms.items():
            value = f"  (at {self.values[name]:.6g})" if name in self.values else ""
            lines.append(f"{name:<{width}}  {term:>+16.10g}{value}")
        lines.append(f"{'prediction':<{width}}  {self.prediction:>16.10g}")
        if self.out_of_range:
            lines.append(f"Out of range: {', '.join(self.out_of_range)}")
        lines += [f"Suspect: {name} {reason}" for name, reason in self.suspects.items()]
        return "\n".join(lines)


def explain(model: Model, cells: Mapping[str, Any], encoded: Floats | None = None) -> Explanation:
    """Explain one row, given as from `Columns.cells`, and as `encoded` if its past is known."""
    columns = model.columns
    row = np.array([columns.encode_cells(cells) if encoded is None else encoded])
    leaves = model.route(row)
    leaf = int(leaves[0])
    prediction = float(model.predict(row, leaves)[0])
    absent = dict(zip(columns.features, np.isnan(row[0]).tolist(), strict=True))
    numbers = row[0, : len(columns.numeric)]
    centre = model.centre[leaf]
    input_limits, output_limits = model.enforced_limits
    offsets = np.array(list(map(offset, numbers, centre, *input_limits)))
    # Adding the offset back could lose the last digit of a value that was used as it came.
    held = np.where(offsets == numbers - centre, numbers, centre + offsets)

    values = {}
    terms = {unused_name("intercept", columns.names): float(model.intercepts[leaf])}
    for j in np.flatnonzero(model.in_equations):
        values[columns.numeric[j]] = float(held[j])
        terms[columns.numeric[j]] = float(model.slopes[leaf, j] * held[j])
    wild = (numbers < model.input_limits[0]) | (numbers > model.input_limits[1])
    pushes = model.slopes[leaf] * offsets
    if prediction in output_limits[:, leaf] and (pushes.any() or prediction != model.level[leaf]):
        terms[unused_name("guard", columns.names)] = prediction - math.fsum(terms.values())
    if prediction != model.predict_freely(row, leaves)[0] and pushes.any():
        wild[np.argmax(pushes * np.sign(pushes.sum()))] |= not wild.any()
    unseen = [name for name in columns.categories if columns.is_unseen(name, cells.get(name))]
    return Explanation(
        leaf=leaf,
        path=[each.text(name, absent[name]) for name, each in bounds_of(model, leaf).items()],
        terms=terms,
        prediction=prediction,
        out_of_range=[columns.numeric[j] for j in np.flatnonzero(wild)] + unseen,
        values=values,
        suspects=_suspects(model, cells, row[0]),
    )


def _suspects(model: Model, cells: Mapping[str, Any], row: Floats) -> dict[str, str]:
    columns = model.columns
    found = {
        columns.inputs[j]: "does not fit the other inputs" for j in odd_inputs(model.checks, row)
    }
    if columns.gauges:
        as_read = replace(columns, gauges=(), terms=()).encode_cells(cells)
        for j, name in enumerate(columns.inputs):
            if as_read[j] == 0 and math.isnan(row[j]):
                found[name] = "has dropped to zero, and counts as missing"
    return found
