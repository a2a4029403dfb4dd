"""The stream's rows, numbered as they come, and a bounded record of what was forecast for them."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.dates.zones import DAY
from emlr_kit.core.model import Model
from emlr_kit.stream.ledger import sketch

NONE = -1  # in place of a row's number
NEW_ROW = -2  # likewise, for a row that has not come before
NO_KEY = -(2**63)
TIME_KEYS = -(2**62)  # is added to a time's microseconds, since a hash is never negative

MOST_ENTRIES = 2**14  # over a week of rows that come every minute
_FEWEST_ENTRIES = 2**11
_MOST_NUMBERS = 2**23  # a wide model keeps fewer entries, to stay near 64 MB
# Most rows never get a laboratory label. Once a later row has one, a row is *overtaken*, and only
# so many of those go on waiting, which keeps the saved file small. The number grows when labels are
# seen to come out of order. Where rows have keys or times, it covers a span of time from the start.
FIRST_MOST_OVERTAKEN = 128
_OVERTAKEN_SECONDS = 31 * DAY  # a laboratory may repeat a test, or enter a month's results at once
_ASSUMED_STEP = 60.0  # seconds between rows that have keys and no times
RECENT_ROWS = 32  # the latest rows are known by their keys even after their labels have come
MOST_UNPLACED = 50  # labels in a row that find no forecast; after these, rows are only learned
RISING_KEYS = 8  # if so many rows' keys have risen, the keys are taken to be times or counts

_ENTRY = np.dtype(
    [
        ("key", "i8"),  # the user's; or else the row's time; or else a hash of its sketch
        ("tick", "i8"),  # as in `stream.memory`
        ("previous", "i8"),  # the row before it in the same slot of `heads`
        ("waiting", "i8"),  # whether it has a forecast and no label
    ]
)
_SCALARS = np.dtype(
    [
        ("count", "i8"),  # the number of the next new row
        ("oldest", "i8"),  # no earlier row is waiting
        ("newest_labelled", "i8"),
        ("overtaken", "i8"),  # rows that wait from before `newest_labelled`
        ("most_overtaken", "i8"),
        ("unplaced", "i8"),  # labels that found no row, since a forecast was last made or found
    ]
)


class Ledger(NamedTuple):
    """A ring of entries, with a hash table of their keys. Its capacity is a power of two."""

    scalars: Records  # (1,)
    entries: Records  # (capacity,)
    heads: Ints  # (capacity,): the newest row whose key falls in each slot
    sketches: Floats  # (capacity, sketch.SIZE)
    values: (
        Floats  # (capacity, kept): the row's derived terms; with keys or times, all its features
    )
    answers: Floats  # (capacity, ...): the prediction and its interval
    records: Floats  # (capacity, ...): what the forecaster wanted kept
    first_kept: int  # the feature with which `values` begins
    keyed: bool


def start(model: Model, keyed: bool, answer_size: int, record_size: int) -> Ledger:
    columns = model.columns
    terms = range(len(columns.inputs), len(columns.numeric))
    kept = range(len(columns.features)) if keyed or columns.clock is not None else terms
    entry_size = sketch.SIZE + len(kept) + answer_size + record_size
    capacity = MOST_ENTRIES
    while capacity * entry_size > _MOST_NUMBERS and capacity > _FEWEST_ENTRIES:
        capacity //= 2
    scalars = np.zeros(1, _SCALARS)
    scalars["newest_labelled"] = NONE
    step = _ASSUMED_STEP if columns.clock is None else columns.clock.step
    held_up = min(_OVERTAKEN_SECONDS / step, capacity) if keyed or columns.clock else 0
    scalars["most_overtaken"] = max(FIRST_MOST_OVERTAKEN, held_up)
    return Ledger(
        scalars=scalars,
        entries=np.zeros(capacity, _ENTRY),
        heads=np.full(capacity, NONE, dtype=np.int64),
        sketches=np.zeros((capacity, sketch.SIZE)),
        values=np.zeros((capacity, len(kept))),
        answers=np.zeros((capacity, answer_size)),
        records=np.zeros((capacity, record_size)),
        first_kept=kept.start,
        keyed=keyed,
    )


@inline
def time_key(seconds: float) -> int:
    return np.int64(np.rint(seconds * 1e6)) + TIME_KEYS  # type: ignore[return-value]


@inline
def is_exact(ledger: Ledger, key: int) -> bool:
    """Whether a key identifies one row, as the user's and a time do, and a hash does not."""
    return ledger.keyed or key < 0


@inline
def position(ledger: Ledger, number: int) -> int:
    """Where a row's entry is in the ring."""
    return number & (len(ledger.entries) - 1)


@inline
def key_of(ledger: Ledger, number: int) -> int:
    return ledger.entries[position(ledger, number)].key  # type: ignore[no-any-return]


@inline
def tick_of(ledger: Ledger, number: int) -> int:
    return ledger.entries[position(ledger, number)].tick  # type: ignore[no-any-return]


@inline
def is_waiting(ledger: Ledger, number: int) -> bool:
    own = ledger.scalars[0]
    return own.oldest <= number < own.count and ledger.entries[position(ledger, number)].waiting > 0  # type: ignore[no-any-return]


@inline
def waits_with_key(ledger: Ledger, number: int, key: int) -> bool:
    return is_waiting(ledger, number) and key_of(ledger, number) == key


@lean_kernel
def find(ledger: Ledger, key: int, before: int) -> int:
    """The newest row with a key that waits, or that is recent if the key is exact; or NONE.

    `before` is NONE, or a row with the same key, below which to go on looking.
    """
    own = ledger.scalars[0]
    recent = max(own.count - RECENT_ROWS, 0) if is_exact(ledger, key) else own.count
    after = own.count
    number = ledger.heads[_slot(ledger, key)]
    if before != NONE:
        after = before
        number = ledger.entries[position(ledger, before)].previous
    while min(own.oldest, recent) <= number < after:
        if key_of(ledger, number) == key and (number >= recent or is_waiting(ledger, number)):
            return number  # type: ignore[no-any-return]
        after = number
        number = ledger.entries[position(ledger, number)].previous
    return NONE


@inline
def judge_unknown_key(ledger: Ledger, key: int) -> int:
    """NEW_ROW if a label whose exact key is not in the ledger is for a new row; otherwise NONE."""
    own = ledger.scalars[0]
    rising = own.count >= RISING_KEYS and is_exact(ledger, key_of(ledger, own.count - 1))
    for row in range(own.count - RISING_KEYS + 1, own.count):
        rising &= key_of(ledger, row) > key_of(ledger, row - 1)
    if rising and own.unplaced < MOST_UNPLACED:
        return NEW_ROW if key > key_of(ledger, own.count - 1) else NONE
    return NEW_ROW if is_only_learning(ledger, own.count) else NONE


@inline
def is_only_learning(ledger: Ledger, end: int) -> bool:
    """Whether a label that finds no forecast among the rows before `end` is for a new row."""
    own = ledger.scalars[0]
    return own.newest_labelled >= end - 1 or own.unplaced >= MOST_UNPLACED  # type: ignore[no-any-return]


@lean_kernel
def add_row(ledger: Ledger, key: int, tick: int, row: Floats, row_sketch: Floats) -> int:
    """Number a new row, whose derived terms are already in it."""
    own = ledger.scalars[0]
    number = own.count
    at = position(ledger, number)
    if own.oldest <= number - len(ledger.entries):
        release(ledger, own.oldest)
    copy(row_sketch, ledger.sketches[at])
    for k in range(ledger.values.shape[1]):
        ledger.values[at, k] = row[ledger.first_kept + k]
    ledger.entries[at].key = key
    ledger.entries[at].tick = tick
    ledger.entries[at].waiting = 0
    own.count += 1
    own.oldest += own.oldest == number
    if is_exact(ledger, key):
        link(ledger, number)
    return number  # type: ignore[no-any-return]


@inline
def keep_forecast(ledger: Ledger, answer: Floats, record: Floats) -> None:
    """Let the newest row wait for its label."""
    own = ledger.scalars[0]
    number = own.count - 1
    at = position(ledger, number)
    copy(answer, ledger.answers[at])
    copy(record, ledger.records[at])
    ledger.entries[at].waiting = 1
    own.oldest = min(own.oldest, number)
    own.unplaced = 0
    if not is_exact(ledger, key_of(ledger, number)):
        link(ledger, number)


@inline
def recall(ledger: Ledger, number: int, row: Floats) -> None:
    """Fill in what a row lacks, its derived terms included, from its entry."""
    for k in range(ledger.values.shape[1]):
        j = ledger.first_kept + k
        if row[j] != row[j]:
            row[j] = ledger.values[position(ledger, number), k]


@lean_kernel
def settle(ledger: Ledger, number: int, certain: bool) -> None:
    """Note that a row has had its label. Its entry can be read until the next row is added.

    If that is not certain the row goes on waiting, so that one wrong guess causes no more.
    """
    own = ledger.scalars[0]
    if certain:
        release(ledger, number)
        out_of_order = 2 * (own.newest_labelled - number)
        own.most_overtaken = min(max(own.most_overtaken, out_of_order), len(ledger.entries))
    for passed in range(max(own.newest_labelled, own.oldest), number):
        own.overtaken += is_waiting(ledger, passed)
    own.newest_labelled = max(own.newest_labelled, number)
    own.unplaced = 0
    while own.overtaken > own.most_overtaken:
        release(ledger, own.oldest)


@inline
def note_unplaced(ledger: Ledger, usable: bool) -> None:
    """A label has found no row. Its forecast may have been given up too soon."""
    own = ledger.scalars[0]
    own.unplaced += 1
    if usable and own.overtaken >= own.most_overtaken:
        own.most_overtaken = min(2 * own.most_overtaken, len(ledger.entries))


@lean_kernel
def release(ledger: Ledger, number: int) -> None:
    """Stop a row waiting."""
    own = ledger.scalars[0]
    if is_waiting(ledger, number):
        ledger.entries[position(ledger, number)].waiting = 0
        own.overtaken -= number < own.newest_labelled
        # Otherwise a stuck logger's rows would make one long chain.
        if not is_exact(ledger, key_of(ledger, number)):
            _unlink(ledger, number)
    while own.oldest < own.count and not is_waiting(ledger, own.oldest):
        own.oldest += 1


@inline
def forget_from(ledger: Ledger, first: int) -> None:
    """Take back the newest rows, none of which has had a label."""
    own = ledger.scalars[0]
    for number in range(own.count - 1, max(first, own.count - len(ledger.entries)) - 1, -1):
        _unlink(ledger, number)
        ledger.entries[position(ledger, number)].key = 0  # its place may stand for an older row
    own.count = first
    own.oldest = min(own.oldest, first)


@inline
def copy(source: Floats, target: Floats) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inline
def link(ledger: Ledger, number: int) -> None:
    """Enter the newest row so far in the hash table."""
    slot = _slot(ledger, key_of(ledger, number))
    ledger.entries[position(ledger, number)].previous = ledger.heads[slot]
    ledger.heads[slot] = number


@inline
def _unlink(ledger: Ledger, number: int) -> None:
    slot = _slot(ledger, key_of(ledger, number))
    if ledger.heads[slot] == number:
        ledger.heads[slot] = ledger.entries[position(ledger, number)].previous


@inline
def _slot(ledger: Ledger, key: int) -> int:
    # Fibonacci hashing. Times are multiples of large powers of two, so the low bits would not do.
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
    return position(ledger, np.int64(mixed))  # type: ignore[arg-type]
