"""The inputs as a broken line in each, so that the calendar gets no credit for what they say."""

import numpy as np

from emlr_kit.core.arrays import Floats

_MOST_SEGMENTS = 3  # of a line: enough for a plant that both heats and cools
_ROWS_FOR_A_COLUMN = 30
_MOST_INPUTS = 30  # those that follow the target most closely
_MOST_CATEGORIES = 30  # of a column, the commonest
_TAIL = 0.002  # a line is level beyond these quantiles, so that a wild value has no leverage
_PLACING_ROWS = 2_000  # from which the quantiles are taken


def reading_columns(
    rows: Floats, n_numeric: int, y: Floats, most_segments: int = _MOST_SEGMENTS
) -> Floats:
    """Columns from 0 to 1 for encoded rows, shape (columns, n). A missing value is the median."""
    step = -(-len(rows) // _PLACING_ROWS)
    features = _closest_inputs(rows[::step, :n_numeric], y[::step])
    affordable = len(rows) // _ROWS_FOR_A_COLUMN // max(len(features), 1)
    segments = int(np.clip(affordable, 1, most_segments))
    columns = [np.zeros((0, len(rows)))]
    columns += [_segments(rows[:, feature], segments, step) for feature in features]
    columns += [_indicators(codes) for codes in rows.T[n_numeric:][:_MOST_INPUTS]]
    return np.vstack(columns)


def _closest_inputs(numbers: Floats, y: Floats) -> list[int]:
    if numbers.shape[1] <= _MOST_INPUTS:
        return list(range(numbers.shape[1]))
    ranks = np.argsort(np.argsort(numbers, axis=0), axis=0)
    return list(map(int, np.argsort(-np.abs((y - y.mean()) @ ranks))[:_MOST_INPUTS]))


def _segments(values: Floats, count: int, step: int) -> Floats:
    known = np.sort(values[::step][~np.isnan(values[::step])])
    if not len(known):
        return np.zeros((0, len(values)))
    places = np.linspace(_TAIL, 1 - _TAIL, count + 1) * (len(known) - 1)
    knots = np.unique(known[places.round().astype(int)])[:, None]
    filled = np.where(np.isnan(values), known[len(known) // 2], values)
    return np.asarray(
        (np.clip(filled, knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots, axis=0)
    )


def _indicators(codes: Floats) -> Floats:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return np.asarray(codes == commonest[:, None], dtype=np.float64)
