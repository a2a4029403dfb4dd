"""Finding rows among all the ledger's entries at once, for labels that come apart from them."""

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.stream.ledger.entries import NO_KEY, TIME_KEYS, Ledger

MICROSECONDS, NANOSECONDS = 1e6, 1e9  # in a second: the units of a time as a row's own or named key


def time_keys(seconds: Floats) -> Ints:
    """`entries.time_key` of each, with NO_KEY for NaN."""
    keys = np.rint(np.nan_to_num(seconds) * MICROSECONDS).astype(np.int64) + TIME_KEYS
    return np.where(np.isnan(seconds), NO_KEY, keys)


def key_seconds(keys: Ints) -> Floats:
    return np.where(keys == NO_KEY, np.nan, (keys - TIME_KEYS) / MICROSECONDS)


def to_nearest(ledger: Ledger, keys: Ints, step: float) -> Ints:
    """Keys that are times, each moved to the nearest row's if that waits and is within a step.

    `step` is in the keys' units. With NaN, it is the median of those between the rows.
    """
    numbers, known, waiting = _entries(ledger)
    # A file leaves out the rows that have had their labels, and their keys are then zero.
    kept = np.flatnonzero(known)
    kept = kept[np.argsort(known[kept], kind="stable")]
    if len(kept) < 1 + np.isnan(step):
        return keys
    times, wanted = known[kept].astype(float), keys.astype(float)
    step = float(np.median(np.diff(times))) if np.isnan(step) else step
    nearest = kept[np.searchsorted((times[:-1] + times[1:]) / 2, wanted)]
    apart = wanted - known[nearest]
    neighbour = numbers[nearest] + np.sign(apart).astype(np.int64)
    may_be_nearer = np.isin(neighbour, numbers[known == 0])
    found = waiting[nearest] & (np.abs(apart) < np.where(may_be_nearer, step / 2, step))
    return np.where(found, known[nearest], keys)


def awaited(ledger: Ledger, keys: Ints, promised: Ints) -> Flags:
    """Whether each key is the first of a row that waits, and whose number is not `promised`."""
    numbers, known, waiting = _entries(ledger)
    is_first = np.zeros(len(keys), dtype=bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return is_first & np.isin(keys, known[waiting & ~np.isin(numbers, promised)])


def _entries(ledger: Ledger) -> tuple[Ints, Ints, Flags]:
    """The rows' numbers and keys, and whether each waits."""
    own = ledger.scalars[0]
    capacity = len(ledger.entries)
    numbers = np.arange(max(own["count"] - capacity, 0), own["count"])
    at = numbers % capacity
    waiting = (ledger.entries["waiting"][at] > 0) & (numbers >= own["oldest"])
    return numbers, ledger.entries["key"][at], waiting
