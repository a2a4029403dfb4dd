"""How often labels come, how late and in which leaves, and so what the latest one is worth.

Rows are the only clock. It also says when a learner should renew its old copy of its equations,
whose errors show what they are worth with no updates.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.storage.state import Field
from emlr_kit.stream.learners.contract import UNPLACED

RATE = 0.05  # the usual gap and delay look back some 20 labels
MOST = 4.0  # one counts as at most this many of the usual, so that an outage is not taken for it
COPY_ROWS = 500  # a copy is kept for this many rows, or for twice the delay if that is longer
FIRST_COPY_ROWS = 16  # at the start and after a change, that time doubles from this
# This many rows after the start or a change, one label hardly moves the statistics with a long
# memory. They then take only a share of the labels, which saves most of the learner's work.
SETTLED_ROWS, LEAST_SHARE = 2_000, 0.125
_GOLDEN = (5**0.5 - 1) / 2  # its multiples keep step with no cycle in the data
UNSAMPLED_GAPS = 6.0  # a leaf goes this many usual gaps with no label once in 400 by chance
UNSAMPLED_RATE = 0.002  # the share of rows in such leaves looks back some 500
# Below the first share the labels are a fair sample, and above the second they plainly are not.
FAIR_SHARE, UNFAIR_SHARE = 0.02, 0.1
_LEAST_UNSAMPLED = 1e-12  # or it would fade into slow denormals

_SCALARS = np.dtype(
    [
        ("labels", "i8"),
        ("newest_row", "i8"),  # that is known to have had a label; -1 for none
        ("furthest_row", "i8"),  # likewise, with a guess for labels that were not placed
        ("gap", "f8"),  # the usual number of rows for each label
        ("delay", "f8"),  # and from a label's row to the first that it can help; one if prompt
        ("copy_row", "i8"),
        ("change_row", "i8"),
        ("unsampled_share", "f8"),  # of recent rows, in leaves that the labels pass by
    ]
)
SCHEMA = {
    name: Field(f"scalars.{name}", "positive" if name in ("gap", "delay") else "finite")
    for name in _SCALARS.names or ()
} | {
    "labels": Field("scalars.labels", "not negative"),
    "unlabelled_rows": Field("unlabelled_rows", "not negative"),
}


class Pace(NamedTuple):
    scalars: Records  # (1,)
    unlabelled_rows: Floats  # (L,): since each leaf's latest label, while labels were coming


def start(n_leaves: int) -> Pace:
    return Pace(np.array([(0, -1, -1, 1.0, 1.0, -1, -1, 0.0)], _SCALARS), np.zeros(n_leaves))


@inline
def count_row(pace: Pace, leaf: int, row: int) -> None:
    """A new row has been forecast. While no labels come at all, none is passing a leaf by."""
    own = pace.scalars[0]
    if own.newest_row >= 0 and row - own.newest_row <= 2 * (own.gap + own.delay):
        pace.unlabelled_rows[leaf] += 1
        unsampled = pace.unlabelled_rows[leaf] > UNSAMPLED_GAPS * own.gap + 2 * own.delay
        change = UNSAMPLED_RATE * (unsampled - own.unsampled_share)
        own.unsampled_share = max(own.unsampled_share + change, _LEAST_UNSAMPLED)


@inline
def fairness(pace: Pace) -> float:
    """From one, if labels reach every leaf, to zero, as when a laboratory keeps to one hour."""
    room = UNFAIR_SHARE - pace.scalars[0].unsampled_share
    return clamp(room / (UNFAIR_SHARE - FAIR_SHARE), 0.0, 1.0)


@inline
def staleness(pace: Pace, row: int, error_ratio: float) -> float:
    """From zero, if the latest label is as fresh as usual at this row, to one if it is no use.

    `error_ratio` is the error with no updates over that with fresh labels. An error that grows in
    proportion to the label's age, as a smooth plant's does, gets there in that many usual ages.
    """
    own = pace.scalars[0]
    if own.newest_row < 0 or row == UNPLACED:
        return 1.0
    usual = max(own.gap, own.delay)
    overdue = max(row - own.newest_row - usual, 0.0) / (usual * max(error_ratio, 1.0))
    overdue += max(own.delay / COPY_ROWS - 1, 0.0)  # such labels are stale when they come
    return overdue**2 / (1 + overdue**2)  # type: ignore[no-any-return]


@inline
def note_label(pace: Pace, leaf: int, row: int, clock: int, changed: bool) -> bool:
    """Count a label, and say whether to renew the copy. `changed` if the plant just has."""
    own = pace.scalars[0]
    own.labels, pace.unlabelled_rows[leaf] = own.labels + 1, 0.0
    if own.labels == 1:
        # One that was not placed may be for any row since the newest that had one.
        own.gap, own.delay = 1, max(clock - (max(own.newest_row, 0) if row == UNPLACED else row), 1)
    elif row != UNPLACED:
        own.delay = _follow(own.delay, clock - row, own.labels)
    own.newest_row = max(own.newest_row, row)

    reached = max(own.furthest_row, clock - round(own.delay) if row == UNPLACED else row)
    if own.labels == 1:
        own.copy_row = own.change_row = reached
    elif own.labels == 2:
        own.gap = max(reached - own.furthest_row, 1)
    else:
        own.gap = _follow(own.gap, reached - own.furthest_row, own.labels - 1)
    own.furthest_row = reached

    own.change_row = reached if changed else own.change_row
    kept = max(min(own.copy_row - own.change_row, COPY_ROWS), FIRST_COPY_ROWS, 2 * own.delay)
    if reached - own.copy_row < kept:
        return False
    own.copy_row = reached
    return True


@inline
def turn(pace: Pace) -> float:
    """How many labels the latest stands for, or zero if it may be skipped. Rare ones never are."""
    own = pace.scalars[0]
    share = max(SETTLED_ROWS / max(own.furthest_row - own.change_row, 1), LEAST_SHARE)
    share, phase = min(own.gap * share, 1.0), own.labels * _GOLDEN
    return 1 / share if phase - int(phase) < share else 0.0


@inline
def _follow(usual: float, rows: int, count: int) -> float:
    return max(usual + max(RATE, 1 / count) * (min(rows, MOST * usual) - usual), 1.0)
