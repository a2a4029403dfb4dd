"""How a fit's held-out errors ran in time, which `compare` and `departures` go by."""

import numpy as np

from emlr_kit.batch.selection.calibration import Evidence, HeldOutErrors
from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.comparing.cusum import limits_for
from emlr_kit.core.comparing.noise import (
    LEAST_SCALE,
    filled,
    leaf_scales,
    spacings,
    wavelet_variances,
)
from emlr_kit.core.gains.records import ErrorPattern
from emlr_kit.core.gains.totals import DEVIATION_PER_MAE
from emlr_kit.core.model import Model

_MOST_LEVELS, _ROWS_FOR_A_LEVEL = 8, 200  # of the prediction, at which the errors' size is measured
_SIZED_ROWS = 4_000
_LONGEST_GAP = 0.99  # the quantile at which a gap between labels is cut, since a stop is no spacing


def measure_pattern(
    model: Model, evidence: Evidence, held_out: HeldOutErrors, leaves: Ints
) -> ErrorPattern:
    """`leaves` has the leaf of each row of the training set."""
    data = evidence.data
    at, errors = held_out.rows, held_out.errors
    if model.validation == "ordered":
        at, errors = _for_every_row(evidence, held_out)
    times, period = np.arange(len(at), dtype=np.float64), None
    if data.times is not None or model.validation != "shuffled":
        clock = data.positions.astype(np.float64)
        if data.times is not None and data.seconds is not None:
            clock = filled(data.seconds)
            period = float(clock.min()), float(clock.max())
        order = np.argsort(clock[at], kind="stable")
        at, errors, times = at[order], errors[order], clock[at[order]]

    predicted, by_leaf = data.y[at] - errors, leaf_scales(model)[leaves[at]]
    ratios = errors / np.maximum(by_leaf, np.abs(errors) / LARGEST)
    levels, scales = _scales_by_level(predicted, ratios)
    standardised = ratios / np.interp(predicted, levels, scales)
    spacing = _spacing(times)
    return ErrorPattern(
        n_rows=len(at),
        n_fitted=int(np.count_nonzero(data.weight)),
        period=period,
        spacing=spacing,
        levels=tuple(levels.tolist()),
        scales=tuple(scales.tolist()),
        mean_square=float(standardised @ standardised / len(at)),
        wavelet_variances=tuple(wavelet_variances(standardised).tolist()),
        limits=limits_for(standardised, spacings(times, spacing)),
    )


def _for_every_row(evidence: Evidence, held_out: HeldOutErrors) -> tuple[Ints, Floats]:
    """The folds were tested on only some of the rows of their stretches, and on no equal rows."""
    data = evidence.data
    at = np.flatnonzero(data.weight)
    at = at[np.argsort(data.clock[at], kind="stable")]
    fold_of = np.full(len(data.y), np.nan)
    for fold, (train, _) in enumerate(evidence.splits):
        fold_of[np.delete(evidence.source, train)] = fold
    folds, errors = filled(fold_of[at]), data.y[at]
    for fold, equations in enumerate(held_out.folds):
        own = np.flatnonzero(folds == fold)
        errors[own] -= equations.predict(data.rows.take(at[own], axis=0))
    return at, errors


def _scales_by_level(predicted: Floats, ratios: Floats) -> tuple[Floats, Floats]:
    """Some predictions, and the errors' size near each. Solar power errs little at night."""
    some = np.random.default_rng(0).random(len(ratios)) * len(ratios) < _SIZED_ROWS
    predicted, sizes = predicted[some], np.abs(ratios[some])
    count = int(np.clip(len(sizes) // _ROWS_FOR_A_LEVEL, 1, _MOST_LEVELS))
    edges = np.quantile(predicted, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    levels, means = (np.bincount(bins, each) / np.bincount(bins) for each in (predicted, sizes))
    scales = DEVIATION_PER_MAE * np.maximum(means, LEAST_SCALE * max(sizes.mean(), 1.0))
    return np.maximum.accumulate(levels), scales


def _spacing(times: Floats) -> float:
    if not (gaps := np.diff(times)).any():
        return 1.0
    longest = max(np.quantile(gaps, _LONGEST_GAP), gaps[gaps > 0].min())
    return float(np.minimum(gaps, longest).mean())
