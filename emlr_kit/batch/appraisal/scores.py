"""A fit's held-out errors, beside those of a plain line on the same folds."""

import numpy as np

from emlr_kit.batch.appraisal.pattern import measure_pattern
from emlr_kit.batch.selection.calibration import Evidence, HeldOutErrors
from emlr_kit.core.arrays import Floats, Ints, standardised
from emlr_kit.core.gains.records import HeldOutScores
from emlr_kit.core.gains.totals import column_sizes, with_ridge
from emlr_kit.core.model import Model

_ROWS_FOR_A_SLOPE, _FEWEST_ROWS = 200, 2_000  # with more, a line is under 0.5% better
_MOST_CATEGORIES = 50  # of each column, the commonest, which get a level of their own


def score_held_out(
    model: Model, evidence: Evidence, held_out: HeldOutErrors, leaves: Ints
) -> HeldOutScores | None:
    """None if there were too few rows to hold any out."""
    if not evidence.splits:
        return None
    columns = evidence.data.columns
    width = len(columns.inputs) + sum(
        min(len(c), _MOST_CATEGORIES) for c in columns.categories.values()
    )
    # The sample is shuffled, so its first rows are as good as any.
    splits = [(a[: max(_ROWS_FOR_A_SLOPE * width, _FEWEST_ROWS)], b) for a, b in evidence.splits]
    is_needed = np.zeros(len(evidence.source), dtype=bool)
    is_needed[np.concatenate([side for split in splits for side in split])] = True
    table, place = _plain_table(evidence, evidence.source[is_needed]), np.cumsum(is_needed) - 1
    weighted = table * np.sqrt(evidence.weight[is_needed])[:, None]
    by_line = []
    for train, test in splits:
        rows = weighted[place[train]]
        gram = rows.T @ rows
        sizes = column_sizes(gram)[:-1]
        scaled = with_ridge(gram[:-1, :-1] / np.outer(sizes, sizes))
        slopes = np.linalg.solve(scaled, gram[:-1, -1] / sizes) / sizes
        by_line.append(table[place[test]] @ np.append(-slopes, 1))
    weight = evidence.weight[np.concatenate([test for _, test in splits])]
    ours, line = (_sizes(errors, weight) for errors in (held_out.errors, np.concatenate(by_line)))
    return HeldOutScores(
        len(weight), *ours, *line, measure_pattern(model, evidence, held_out, leaves)
    )


def _plain_table(evidence: Evidence, at: Ints) -> Floats:
    """A constant, the numeric columns, a flag for each common category, and the target."""
    columns, rows, y = evidence.data.columns, evidence.data.rows[at], evidence.data.y[at]
    parts = [np.ones(len(at)), standardised(rows[:, : len(columns.inputs)])]
    for codes in rows[:, len(columns.numeric) :].T:
        values, counts = np.unique(codes, return_counts=True)
        parts.append(
            codes[:, None] == values[np.argsort(-counts, kind="stable")[1:_MOST_CATEGORIES]]
        )
    return np.column_stack([*parts, y - y.mean()])


def _sizes(errors: Floats, weight: Floats) -> tuple[float, float]:
    """The mean absolute error, and the root mean squared error."""
    mae, mse = np.average([np.abs(errors), errors**2], axis=1, weights=weight)
    return float(mae), float(np.sqrt(mse))
