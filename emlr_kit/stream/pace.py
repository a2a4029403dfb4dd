"""How often labels come and how late, and so how stale the latest one is.

Rows are the only clock. It also says when a learner should renew its old copy of its equations,
whose errors show what they are worth with no updates.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Records
from emlr_kit.core.compiler import inline
from emlr_kit.storage.state import Field
from emlr_kit.stream.learners.contract import UNPLACED

RATE = 0.05  # the usual gap and delay look back some 20 labels
MOST = 4.0  # one counts as at most this many of the usual, so that an outage is not taken for it
COPY_ROWS = 500  # a copy is kept for this many rows, or for twice the delay if that is longer
FIRST_COPY_ROWS = 16  # at the start and after a change, that time doubles from this
# This many rows after the start or a change, one label hardly moves the statistics with a long
# memory. They then take only a share of the labels, which saves half of the learner's work.
SETTLED_ROWS, LEAST_SHARE = 2_000, 0.25
_GOLDEN = (5**0.5 - 1) / 2  # its multiples keep step with no cycle in the data

_SCALARS = np.dtype(
    [
        ("labels", "i8"),
        ("newest_row", "i8"),  # that is known to have had a label; -1 for none
        ("furthest_row", "i8"),  # likewise, with a guess for labels that were not placed
        ("gap", "f8"),  # the usual number of rows for each label
        ("delay", "f8"),  # and from a label's row to the first that it can help; one if prompt
        ("copy_row", "i8"),
        ("change_row", "i8"),
    ]
)
SCHEMA = {
    name: Field(f"scalars.{name}", "positive" if name in ("gap", "delay") else "finite")
    for name in _SCALARS.names or ()
} | {"labels": Field("scalars.labels", "not negative")}


class Pace(NamedTuple):
    scalars: Records  # (1,)


def start() -> Pace:
    return Pace(np.array([(0, -1, -1, 1.0, 1.0, -1, -1)], _SCALARS))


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
def note_label(pace: Pace, row: int, clock: int, changed: bool) -> bool:
    """Count a label, and say whether to renew the copy. `changed` if the plant just has."""
    own = pace.scalars[0]
    own.labels += 1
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
