"""Which unused columns say the same as one that the model uses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import standardised
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model

_ALIKE = 0.9  # a correlation
_MOST_ROWS = 2_000


def with_stand_ins(model: Model, offered: TrainingSet) -> Model:
    if not model.columns.unused:
        return model
    found, choice = _stand_ins(offered, model.columns), model.input_choice
    inputs = tuple(each._replace(stand_ins=found[each.name]) for each in choice.inputs)
    return replace(model, input_choice=choice._replace(inputs=inputs))


def _stand_ins(offered: TrainingSet, kept: Columns) -> dict[str, tuple[str, ...]]:
    """For each column that is kept, the unused ones that are most like it, the closest first."""
    columns, found = offered.columns, dict.fromkeys(kept.required, tuple[str, ...]())
    labelled = np.flatnonzero(offered.weight)
    rows = offered.rows[labelled[:: -(-len(labelled) // _MOST_ROWS)]]
    is_used = np.isin(columns.inputs, kept.inputs)
    if is_used.any():
        table = standardised(rows[:, : len(is_used)])
        alike = np.abs(table[:, is_used].T @ table) / len(table)
        for other in np.argsort(-alike.max(axis=0), kind="stable"):
            if not is_used[other] and alike[:, other].max() >= _ALIKE:
                found[kept.inputs[alike[:, other].argmax()]] += (columns.inputs[other],)
    codes = dict(zip(columns.categories, rows.T[len(columns.numeric) :], strict=True))
    groups = {name: pd.factorize(each)[0].tobytes() for name, each in codes.items()}
    unused = [name for name in groups if name in kept.unused]
    for name in kept.categories:  # other names for the same groups
        found[name] = tuple(other for other in unused if groups[other] == groups[name])
    return found
