"""Rows that are chosen to expose any difference between an exported model and Python."""

from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.export.onnx.precision import round_down


def typical_row(model: Model) -> Floats:
    """An encoded row in the middle of the training data, with each column's last category."""
    middle = np.average(model.centre, axis=0, weights=model.n_rows)
    middle = np.where(model.in_equations, middle, model.input_limits.mean(axis=0))
    return np.append(
        middle, [len(each) - 1 if each else np.nan for each in model.columns.categories.values()]
    )


def table_of(model: Model, rows: Floats) -> pd.DataFrame:
    """Encoded rows as the columns that a user would pass, which leaves terms out."""
    columns = model.columns
    cells: dict[str, Any] = dict(zip(columns.inputs, rows.T, strict=False))
    for feature, (name, labels) in enumerate(columns.categories.items(), len(columns.numeric)):
        codes = np.nan_to_num(rows[:, feature], nan=-1).astype(int)
        cells[name] = pd.Series(np.array([*labels, None], dtype=object)[codes], dtype=object)
    return pd.DataFrame(cells)


def probe_table(model: Model, dtype: Any = np.float64) -> pd.DataFrame:
    """`probe_rows`, then missing-value codes, values at and past each limit, and new categories."""
    columns = model.columns
    typical = typical_row(model)
    low, high = model.input_limits[:, : len(columns.inputs)]
    count = len(columns.inputs)
    blocks = [probe_rows(model, dtype)]
    with np.errstate(over="ignore"):
        # Each code goes into every column, since it must be a reading in those that lack it.
        codes = np.unique(columns.input_codes[~np.isnan(columns.input_codes)])
        for values in (*codes, low, high, 2 * low - high, 2 * high - low):
            rows = np.tile(typical, (count, 1))
            rows[range(count), range(count)] = values
            blocks.append(rows)
        # The last of these must have time to pass through the longest delay line.
        longest = max((length for term in columns.terms for length in term.lines), default=1)
        blocks.append(np.tile(typical, (longest, 1)))
        rows = np.vstack([*blocks, np.tile(typical, (len(columns.categories), 1))])
        rows[:, :count] = rows[:, :count].astype(dtype)
    table = table_of(model, rows)
    for back, (name, labels) in enumerate(columns.categories.items(), 1):
        table.loc[len(table) - back, name] = max(labels, key=len, default="") + " (unseen)"
    return table


def probe_rows(model: Model, dtype: Any) -> Floats:
    """Rows that reach each split on its threshold, a float to either side, NaN and infinities."""
    tree = model.tree
    columns = model.columns
    d = len(model.columns.numeric)
    middle = typical_row(model)[:d]
    reaching = {0: np.append(middle.astype(dtype), np.full(len(columns.categories), np.nan))}
    probes = [np.full((1, len(columns.features)), np.nan), reaching[0][None]]
    thresholds = round_down(tree.threshold, dtype)
    for node in np.flatnonzero(tree.feature >= 0).tolist():
        feature = tree.feature[node]
        threshold = thresholds[node]
        if feature < d:
            beside = np.nextafter(threshold, np.array([-np.inf, np.inf], dtype))
            values = np.array(
                [threshold, *beside] if np.isfinite(threshold) else [middle[feature]], dtype
            )
            left = values <= threshold
        else:
            count = len(columns.categories[columns.features[feature]])
            sides = tree.category_left[tree.category_start[node] :][:count]
            left, values = np.unique(sides, return_index=True)
        rows = np.tile(reaching.pop(node), (len(values) + 1, 1))
        rows[:, feature] = [*values, np.nan]
        left = np.append(left, tree.missing_left[node])
        reaching[tree.left[node]] = rows[left.argmax()]
        reaching[tree.right[node]] = rows[left.argmin()]
        probes.append(rows)
    for value in (np.nan, np.inf, -np.inf):
        rows = np.tile(probes[1], (d, 1))
        np.fill_diagonal(rows, value)
        probes.append(rows)
    return np.vstack(probes)
