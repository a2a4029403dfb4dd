"""The running figures behind `health`. Errors here are in units of each leaf's batch error."""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import noise_of

TRAFFIC_ROWS = 1_000  # how far back the shares of traffic look
HIGH_ERROR = 1.5  # well beyond what chance gives over the spans below
PERSISTENT_ROWS = 250  # an error that stays high for this long is no passing disturbance
BLOCKS = 256  # the batch equations' recent error is kept as this many means
_BLOCK_ROWS, _BLOCK_LABELS = 32, 16  # each over at least this many rows and labels
_LASTING_RATE = 0.01  # a row: how fast the error that decides on a refit moves
_RECENT_RATE = 0.04  # a label: how fast the errors in the verdict do
_LEAF_RATE = 0.02  # likewise `LeafHealth.recent_error`
_GAP_RATE = 0.1  # likewise the usual gap between labels
_MOST_ROWS = 10  # one rare label speaks for at most this many rows
_MOST = 8.0  # one error counts as at most this much, since wild labels are counted too
_MOST_IN_LEAF = 60.0  # or, in `recent_error`, as this many times the larger of that and the batch's

_COUNTS = ("rows", "seen", "warm_up_rows", "skipped", "wild_labels", "wild_inputs", "unplaced")
_SCALARS = np.dtype(
    [
        *((name, "i8") for name in _COUNTS),
        ("judged", "i8"),  # labels whose errors were observed
        ("faults_in_a_row", "i8"),
        ("rows_at_label", "i8"),  # the stream's clock at the latest of those
        ("usual_gap", "f8"),  # rows between them
        ("forecast_error", "f8"),  # recent, of forecasts as they were made
        ("batch_error", "f8"),  # recent, of the batch equations
        ("lasting_error", "f8"),  # of the updated equations, as each label comes
        ("high_rows", "f8"),  # rows for which that was high, less those for which it was not
        ("blocks", "i8"),  # how many are finished
        ("block_sum", "f8"),  # and the present one
        ("block_labels", "i8"),
        ("block_rows", "i8"),
    ]
)
_LEAF = np.dtype(
    [
        ("seen", "i8"),
        ("weight", "f8"),  # of the rows that it has learned
        ("recent_error", "f8"),  # in the target's units
        ("lasting_error", "f8"),
        ("high_rows", "f8"),
        ("traffic", "f8"),  # a fading count of rows, as it stood at the last visit
        ("last_visit", "i8"),
    ]
)

SCHEMA = {
    name: Field(path, "not negative")
    for name, path in {
        "rows": "scalars.rows",
        "labels": "scalars.seen",
        "warm_up_labels": "scalars.warm_up_rows",
        "skipped": "scalars.skipped",
        "wild_labels": "scalars.wild_labels",
        "wild_inputs": "scalars.wild_inputs",
        "unplaced_labels": "scalars.unplaced",
        "judged_labels": "scalars.judged",
        "faults_in_a_row": "scalars.faults_in_a_row",
        "rows_at_label": "scalars.rows_at_label",
        "usual_gap": "scalars.usual_gap",
        "forecast_error": "scalars.forecast_error",
        "batch_error": "scalars.batch_error",
        "lasting_error": "scalars.lasting_error",
        "high_rows": "scalars.high_rows",
        "blocks": "scalars.blocks",
        "block_sum": "scalars.block_sum",
        "block_labels": "scalars.block_labels",
        "block_rows": "scalars.block_rows",
        "block_means": "block_means",
        "block_ends": "block_ends",
        "leaf_labels": "leaves.seen",
        "leaf_weights": "leaves.weight",
        "leaf_recent_errors": "leaves.recent_error",
        "leaf_lasting_errors": "leaves.lasting_error",
        "leaf_high_rows": "leaves.high_rows",
        "leaf_traffic": "leaves.traffic",
        "leaf_last_visits": "leaves.last_visit",
    }.items()
}


class Monitor(NamedTuple):
    scalars: Records  # (1,)
    leaves: Records  # (L,)
    block_means: Floats  # (BLOCKS,): a ring
    block_ends: Ints  # (BLOCKS,): how many labels had been seen when each was finished
    noise: Floats  # (L,): the batch errors


class Misses(NamedTuple):
    """One label's absolute errors, in the target's units."""

    forecast: float  # as it was made
    updated: float  # with all that is known when the label comes
    batch: float


def start(model: Model) -> Monitor:
    scalars = np.zeros(1, _SCALARS)
    leaves = np.zeros(model.n_leaves, _LEAF)
    scalars["lasting_error"] = scalars["usual_gap"] = leaves["lasting_error"] = 1.0
    ends = np.zeros(BLOCKS, dtype=np.int64)
    return Monitor(scalars, leaves, np.zeros(BLOCKS), ends, noise_of(model).leaves)


@inline
def count_row(monitor: Monitor, leaf: int) -> None:
    """A new row, with or without a label."""
    own = monitor.scalars[0]
    visited = monitor.leaves[leaf]
    visited.traffic = 1 + visited.traffic * math.exp((visited.last_visit - own.rows) / TRAFFIC_ROWS)
    visited.last_visit = own.rows
    own.rows += 1


@inline
def observe(monitor: Monitor, leaf: int, misses: Misses, clock: int) -> None:
    own = monitor.scalars[0]
    visited = monitor.leaves[leaf]
    noise = monitor.noise[leaf]
    gap = clock - own.rows_at_label
    if gap > 0:  # labels that come in a burst leave the gap between bursts
        own.usual_gap += max(_GAP_RATE, 1 / (own.judged + 1)) * (gap - own.usual_gap)
    own.judged += 1
    own.rows_at_label = clock
    own.faults_in_a_row = 0
    visited.seen += 1

    capped = min(misses.forecast, _MOST_IN_LEAF * max(visited.recent_error, noise))
    visited.recent_error += max(_LEAF_RATE, 1 / visited.seen) * (capped - visited.recent_error)
    rate = max(_RECENT_RATE, 1 / own.judged)
    batch = min(misses.batch / noise, _MOST)
    own.forecast_error += rate * (min(misses.forecast / noise, _MOST) - own.forecast_error)
    own.batch_error += rate * (batch - own.batch_error)

    rows = min(max(gap, 1), _MOST_ROWS)
    updated = min(misses.updated / noise, _MOST)
    own.lasting_error += _LASTING_RATE * rows * (updated - own.lasting_error)
    own.high_rows = _tally(own.high_rows, own.lasting_error, rows)
    visited.lasting_error += _LASTING_RATE * rows * (updated - visited.lasting_error)
    visited.high_rows = _tally(visited.high_rows, visited.lasting_error, rows)

    own.block_sum += batch
    own.block_labels += 1
    own.block_rows += rows
    if own.block_rows >= _BLOCK_ROWS and own.block_labels >= _BLOCK_LABELS:
        monitor.block_means[own.blocks % BLOCKS] = own.block_sum / own.block_labels
        monitor.block_ends[own.blocks % BLOCKS] = own.seen
        own.blocks += 1
        own.block_sum = 0.0
        own.block_labels = 0
        own.block_rows = 0


@inline
def _tally(high_rows: float, error: float, rows: int) -> float:
    return clamp(high_rows + (rows if error > HIGH_ERROR else -rows), 0.0, 2.0 * PERSISTENT_ROWS)
