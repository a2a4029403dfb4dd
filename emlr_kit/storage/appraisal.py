"""The schema of a model's `gain_errors` and `held_out`. A model may lack either."""

import math
import sys
from collections.abc import Container

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.comparing.cusum import ALLOWANCES
from emlr_kit.core.gains.records import ErrorPattern, GainErrors, HeldOutScores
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
    pattern = scores.pattern
    return {
        "n_rows": scores.n_rows,
        "mae": scores.mae,
        "rmse": scores.rmse,
        "line_mae": scores.line_mae,
        "line_rmse": scores.line_rmse,
        "pattern": {
            "n_rows": pattern.n_rows,
            "n_fitted": pattern.n_fitted,
            "period": list(pattern.period or ()),
            "spacing": pattern.spacing,
            "levels": list(pattern.levels),
            "scales": list(pattern.scales),
            "mean_square": pattern.mean_square,
            "wavelet_variances": list(pattern.wavelet_variances),
            "limits": list(pattern.limits),
        },
    }


def read_held_out(saved: Section) -> HeldOutScores:
    mae, rmse, line_mae, line_rmse = (
        saved.number(key, low=0) for key in ("mae", "rmse", "line_mae", "line_rmse")
    )
    pattern = _read_pattern(saved.section("pattern"))
    return HeldOutScores(saved.integer("n_rows"), mae, rmse, line_mae, line_rmse, pattern)


def _read_pattern(saved: Section) -> ErrorPattern:
    def numbers(key: str, lengths: Container[int], low: float = -math.inf) -> tuple[float, ...]:
        if len(values := saved.numbers(key, low)) not in lengths:
            raise saved.refuse(key, "has the wrong length")
        return values

    n_rows, least = saved.integer("n_rows", low=1), sys.float_info.min
    period, levels = numbers("period", (0, 2)), numbers("levels", range(1, n_rows + 1))
    return ErrorPattern(
        n_rows=n_rows,
        n_fitted=saved.integer("n_fitted", low=1),
        period=(period[0], period[1]) if period else None,
        spacing=saved.number("spacing", low=least),
        levels=levels,
        scales=numbers("scales", [len(levels)], low=least),
        mean_square=saved.number("mean_square", low=0),
        wavelet_variances=numbers("wavelet_variances", range(n_rows.bit_length()), low=0),
        limits=numbers("limits", [len(ALLOWANCES)], low=least),
    )
