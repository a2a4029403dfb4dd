"""How often labels come, how late and in which leaves, and so what the latest one is worth.

Rows are counted as in `learners.contract`, so a gap in a dated log counts as its missing rows.
This part also says when a learner should renew the old copy of its equations, whose errors show
what they are worth with no updates.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.storage.state import Field
from emlr_kit.stream.learners.contract import UNPLACED

RATE = 0.05  # the usual gap and delay look back some 20 labels
MOST = 4.0  # one counts as at most this many of the usual, so that an outage is not taken for it
COPY_ROWS = 500  # a copy is kept for this many rows, or for the delay if that is longer
FIRST_COPY_ROWS = 25  # at the start and after a change, that time doubles from this
UNSAMPLED_GAPS = 6.0  # by chance, a leaf goes this many usual gaps with no label once in 400
UNSAMPLED_RATE = 0.002  # the share of rows in such leaves looks back some 500
BIASED_SHARE = 0.05  # at this share, the labels are plainly no fair sample
_LEAST_UNSAMPLED = 1e-12  # or the share would fade into denormal numbers, which are slow

_SCALARS = np.dtype(
    [
        ("labels", "i8"),
        ("newest_row", "i8"),  # that is known to have had a label; -1 for none
        ("furthest_row", "i8"),  # likewise, with a guess for labels that were not placed
        ("gap", "f8"),  # the usual number of rows for each label
        ("delay", "f8"),  # and from a label's row to the first that it can help; one if prompt
        ("copy_row", "i8"),  # `furthest_row` when the old copy was taken
        ("change_row", "i8"),  # and at the first label, or when the plant last changed
        ("unsampled_share", "f8"),  # of recent rows, in leaves or halves that the labels pass by
        # One leaf can span day and night, so the target's two halves are counted as leaves are.
        ("unlabelled_below", "f8"),
        ("unlabelled_above", "f8"),
    ],
    align=True,
)
SCHEMA = {
    "labels": Field("scalars.labels", "not negative"),
    "newest_row": Field("scalars.newest_row"),
    "furthest_row": Field("scalars.furthest_row"),
    "gap": Field("scalars.gap", "positive"),
    "delay": Field("scalars.delay", "positive"),
    "copy_row": Field("scalars.copy_row"),
    "change_row": Field("scalars.change_row"),
    "unsampled_share": Field("scalars.unsampled_share", "not negative"),
    "unlabelled_below": Field("scalars.unlabelled_below", "not negative"),
    "unlabelled_above": Field("scalars.unlabelled_above", "not negative"),
    "unlabelled_rows": Field("unlabelled_rows", "not negative"),
}


class Pace(NamedTuple):
    scalars: Records  # (1,)
    unlabelled_rows: Floats  # (L,): since each leaf's latest label, while labels were coming
    middle: float  # the history's mean target, which parts the halves


def start(n_leaves: int, middle: float) -> Pace:
    scalars = np.zeros(1, _SCALARS)
    scalars["gap"] = scalars["delay"] = 1.0
    for name in ("newest_row", "furthest_row", "copy_row", "change_row"):
        scalars[name] = -1
    return Pace(scalars, np.zeros(n_leaves), middle)


@inline
def count_row(pace: Pace, leaf: int, row: int, prediction: float) -> None:
    """A new row has been forecast. While no labels come at all, none is passing a leaf by."""
    own = pace.scalars[0]
    if own.newest_row >= 0 and row - own.newest_row <= 2 * (own.gap + own.delay):
        pace.unlabelled_rows[leaf] += 1
        is_above = prediction > pace.middle
        own.unlabelled_above += is_above
        own.unlabelled_below += not is_above
        in_half = own.unlabelled_above if is_above else own.unlabelled_below
        unlabelled = max(pace.unlabelled_rows[leaf], in_half)
        unsampled = unlabelled > UNSAMPLED_GAPS * own.gap + 2 * own.delay
        share = own.unsampled_share + UNSAMPLED_RATE * (unsampled - own.unsampled_share)
        own.unsampled_share = share if share > _LEAST_UNSAMPLED else 0.0


@inline
def sampling_bias(pace: Pace) -> float:
    """From zero, if labels reach every leaf, to one, as when a laboratory keeps to one hour."""
    return min(pace.scalars[0]["unsampled_share"] / BIASED_SHARE, 1.0)


@inline
def staleness(pace: Pace, row: int, error_ratio: float) -> float:
    """From zero, if the latest label is as fresh as usual at this row, to one if it is no use.

    `error_ratio` is the error with no updates over that with fresh labels. An error that grows in
    proportion to the label's age, as a smooth plant's does, gets there in that many usual ages.
    """
    own = pace.scalars[0]
    if own["newest_row"] < 0 or row == UNPLACED:
        return 1.0
    usual_age = max(own["gap"], own["delay"])
    overdue = max(row - own["newest_row"] - usual_age, 0.0) / (usual_age * max(error_ratio, 1.0))
    overdue += max(own["delay"] / COPY_ROWS - 1, 0.0)  # such labels are stale when they come
    return overdue**2 / (1 + overdue**2)  # type: ignore[no-any-return]


@inline
def note_label(pace: Pace, leaf: int, row: int, clock: int, y: float) -> None:
    own = pace.scalars[0]
    own.labels += 1
    pace.unlabelled_rows[leaf] = 0.0
    if y > pace.middle:
        own.unlabelled_above = 0.0
    else:
        own.unlabelled_below = 0.0
    if row != UNPLACED:
        own.delay = _follow(own.delay, clock - row, own.labels)
    elif own.labels == 1:  # it may be for any row since the newest that had one
        own.delay = max(clock - max(own.newest_row, 0), 1)
    own.newest_row = max(own.newest_row, row)

    reached = max(own.furthest_row, clock - round(own.delay) if row == UNPLACED else row)
    if own.labels == 1:
        own.gap = 1.0
        own.copy_row = own.change_row = reached
    else:
        own.gap = _follow(own.gap, reached - own.furthest_row, own.labels - 1)
    own.furthest_row = reached


@inline
def renews_copy(pace: Pace, changed: bool) -> bool:
    """Whether to renew the old copy after the latest label. `changed` if the plant just has."""
    own = pace.scalars[0]
    if changed:
        own.change_row = own.furthest_row
    lifetime = max(min(own.copy_row - own.change_row, COPY_ROWS), FIRST_COPY_ROWS)
    if own.furthest_row - own.copy_row < max(lifetime, own.delay):
        return False
    own.copy_row = own.furthest_row
    return True


@inline
def _follow(usual: float, rows: int, count: int) -> float:
    """The running mean of a number of rows, of which this is the `count`-th."""
    if count == 1:
        return max(rows, 1.0)
    return max(usual + max(RATE, 1 / count) * (min(rows, MOST * usual) - usual), 1.0)
