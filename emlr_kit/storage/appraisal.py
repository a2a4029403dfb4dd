"""The schema of a model's `gain_errors` and `held_out`. A model may lack either."""

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.gains.records import GainErrors, HeldOutScores
from emlr_kit.core.gains.totals import lagged_inputs, list_gains
from emlr_kit.storage.document import Document, Section


def gain_errors_document(errors: GainErrors) -> Document:
    return {
        "estimates": errors.estimates,
        "standard_errors": errors.standard_errors,
        "freedom": errors.freedom,
        "timing_changes": errors.timing_changes,
        "timing_roots": errors.timing_roots,
        "timing_freedom": errors.timing_freedom,
    }


def read_gain_errors(saved: Section, columns: Columns, n_leaves: int) -> GainErrors:
    shape, n_lagged = (n_leaves, len(list_gains(columns).inputs)), len(lagged_inputs(columns))
    errors = saved.array("standard_errors", shape, allowed="infinite")
    if np.any(errors < 0):
        raise saved.refuse("standard_errors", "holds a negative number")
    return GainErrors(
        estimates=saved.array("estimates", shape),
        standard_errors=errors,
        freedom=saved.array("freedom", (n_leaves,), allowed="not negative"),
        timing_changes=saved.array("timing_changes", (n_lagged, 2)),
        timing_roots=saved.array("timing_roots", (n_lagged, 2, 2), allowed="any"),
        timing_freedom=saved.number("timing_freedom", low=1),
    )


def held_out_document(scores: HeldOutScores) -> Document:
    return {
        "n_rows": scores.n_rows,
        "mae": scores.mae,
        "rmse": scores.rmse,
        "line_mae": scores.line_mae,
        "line_rmse": scores.line_rmse,
    }


def read_held_out(saved: Section) -> HeldOutScores:
    errors = (saved.number(key, low=0) for key in ("mae", "rmse", "line_mae", "line_rmse"))
    return HeldOutScores(saved.integer("n_rows"), *errors)
