"""The stream's rows, numbered as they come, and a bounded record of what was forecast for them.

The ledger also holds the lags' memory, since that moves with the rows. `matching` decides which
entry a question or a label belongs to.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.lags import advance
from emlr_kit.core.model import Model
from emlr_kit.stream.ledger import sketch

NONE = -1  # in place of an entry's number
NO_KEY = -(2**63)
MOST_ENTRIES = 2**14  # over a week of rows that come every minute
_FEWEST_ENTRIES, _MOST_NUMBERS = 2**11, 2**23  # a wide model keeps fewer, to stay near 64 MB
# Most rows never get a laboratory label. Once a later row has one, only so many go on waiting.
# That grows when labels are seen to come out of order.
_FIRST_MOST_OVERTAKEN = 128
RECENT_KEYS = 32  # the latest rows are known by their keys even after their labels have come

_ENTRY = np.dtype(
    [
        ("key", "i8"),  # the user's, or else a hash of the sketch
        ("previous", "i8"),  # the entry before it in the same slot of `heads`
        ("waiting", "i8"),
    ]
)
_SCALARS = np.dtype(
    [
        ("count", "i8"),  # the number of the next new row
        ("oldest", "i8"),  # no earlier entry is waiting
        ("last_match", "i8"),  # the row of the latest label
        ("newest_match", "i8"),  # and the newest row that has had one
        ("stride", "i8"),  # from the row of the label before to `last_match`
        ("delay", "i8"),  # how many later rows had come by then; NONE if it had no forecast
        ("count_at_label", "i8"),
        ("overtaken", "i8"),  # entries that wait from before `newest_match`
        ("most_overtaken", "i8"),  # and the most that may
        ("strays", "i8"),  # labels that found no entry, since a forecast was last made or found
        ("rising_keys", "i8"),  # how many keys in a row have each been above the last
        ("last_key", "i8"),
        ("asked", "i8"),  # the entry that the latest question repeated
        ("twin", "i8"),  # the earlier entry that it had the values of, repeated or not
        ("coincidence", "f8"),  # the running share of questions that had a twin by chance
        ("former_coincidence", "f8"),  # before the latest question
        ("one_by_one", "?"),  # rows are being predicted singly
        ("on_trial", "i8"),  # the first of the rows from tables that may be what-ifs
        ("last_table", "i8"),  # the first row of the latest table
        ("ages", "i8"),  # how much of `mismatch` is in use
        ("least_mismatch", "f8"),
        ("in_step", "i8"),  # labels in a row that were placed by values that are only alike
    ],
    align=True,
)
ROW_NUMBERS = ("last_match", "newest_match", "asked", "twin", "on_trial", "last_table")


class Ledger(NamedTuple):
    """Entry n is at n modulo the capacity, which is a power of two."""

    scalars: Records  # (1,)
    entries: Records  # (capacity,)
    sketches: Floats  # (capacity, sketch.SIZE)
    values: Floats  # (capacity, kept): the row's lagged terms; with keys, all its features
    answers: Floats  # (capacity, ...): the prediction and its interval
    records: Floats  # (capacity, ...): what the learner wanted kept
    heads: Ints  # (capacity,): the newest entry whose key falls in each slot
    mismatch: Floats  # (capacity,): by age, how unlike recent labels' rows the entries have been
    kept: Ints  # the features in `values`
    filters: Records
    lag_memory: Floats
    memory_before_trial: Floats
    what_if_memory: Floats  # room for a copy
    keyed: bool


def start(model: Model, keyed: bool, answer_size: int, record_size: int) -> Ledger:
    columns = model.columns
    kept = np.arange(len(columns.features)) if keyed else columns.filters["feature"]
    size, capacity = sketch.SIZE + len(kept) + answer_size + record_size, MOST_ENTRIES
    while capacity * size > _MOST_NUMBERS and capacity > _FEWEST_ENTRIES:
        capacity //= 2
    scalars = np.zeros(1, _SCALARS)
    for name in (*ROW_NUMBERS, "delay", "count_at_label"):
        scalars[name] = NONE
    scalars["stride"], scalars["most_overtaken"], scalars["last_key"] = (
        1,
        _FIRST_MOST_OVERTAKEN,
        NO_KEY,
    )
    return Ledger(
        scalars=scalars,
        entries=np.zeros(capacity, _ENTRY),
        sketches=np.zeros((capacity, sketch.SIZE)),
        values=np.zeros((capacity, len(kept))),
        answers=np.zeros((capacity, answer_size)),
        records=np.zeros((capacity, record_size)),
        heads=np.full(capacity, NONE, dtype=np.int64),
        mismatch=np.zeros(capacity),
        kept=kept.astype(np.int64),
        filters=columns.filters,
        lag_memory=model.lag_memory.copy(),
        memory_before_trial=model.lag_memory.copy(),
        what_if_memory=model.lag_memory.copy(),
        keyed=keyed,
    )


def present(ledger: Ledger) -> tuple[int, Floats]:
    """`clock`, and a copy of the lags' memory at that row."""
    own = ledger.scalars[0]
    if own["one_by_one"] and own["on_trial"] != NONE:
        return int(own["on_trial"]), ledger.memory_before_trial.copy()
    return int(own["count"]), ledger.lag_memory.copy()


@inline
def position(ledger: Ledger, number: int) -> int:
    return number & (len(ledger.entries) - 1)


@inline
def clock(ledger: Ledger) -> int:
    """The number of the next real row."""
    own = ledger.scalars[0]
    return own.on_trial if own.one_by_one and own.on_trial != NONE else own.count  # type: ignore[no-any-return]


@inline
def is_waiting(ledger: Ledger, number: int) -> bool:
    own = ledger.scalars[0]
    return own.oldest <= number < own.count and ledger.entries[position(ledger, number)].waiting > 0  # type: ignore[no-any-return]


@inline
def holds(ledger: Ledger, number: int, key: int) -> bool:
    """Whether this entry is waiting, and has this key."""
    return is_waiting(ledger, number) and ledger.entries[position(ledger, number)].key == key


@inline
def find(ledger: Ledger, key: int, before: int) -> int:
    """The newest entry with a key, or NONE. `before` is NONE, or an entry found earlier."""
    own = ledger.scalars[0]
    recent = max(own.count - RECENT_KEYS, 0) if ledger.keyed else own.count
    after, number = own.count, ledger.heads[_slot(ledger, key)]
    if before != NONE:
        after, number = before, ledger.entries[position(ledger, before)].previous
    while min(own.oldest, recent) <= number < after:
        entry = ledger.entries[position(ledger, number)]
        if entry.key == key and (number >= recent or is_waiting(ledger, number)):
            return number  # type: ignore[no-any-return]
        after, number = number, entry.previous
    return NONE


@inline
def add_row(ledger: Ledger, key: int, row: Floats) -> int:
    """Number a new row, and write its lagged terms into it."""
    own = ledger.scalars[0]
    number, at = own.count, position(ledger, own.count)
    if own.oldest <= number - len(ledger.entries):
        release(ledger, own.oldest)
    advance(ledger.filters, ledger.lag_memory, row)
    for k in range(len(ledger.kept)):
        ledger.values[at, k] = row[ledger.kept[k]]
    ledger.entries[at].waiting = 0
    own.count += 1
    own.oldest += own.oldest == number
    if ledger.keyed:
        own.rising_keys = own.rising_keys + 1 if key > own.last_key else 0
        own.last_key = key
        link(ledger, number, key)
    return number  # type: ignore[no-any-return]


@inline
def keep_forecast(ledger: Ledger, key: int, drawn: Floats, answer: Floats, record: Floats) -> None:
    """Let the newest row wait for its label."""
    own = ledger.scalars[0]
    number, at = own.count - 1, position(ledger, own.count - 1)
    copy(drawn, ledger.sketches[at])
    copy(answer, ledger.answers[at])
    copy(record, ledger.records[at])
    ledger.entries[at].waiting, own.oldest, own.strays = 1, min(own.oldest, number), 0
    if not ledger.keyed:
        link(ledger, number, key)


@inline
def recall(ledger: Ledger, number: int, row: Floats) -> None:
    """Fill in what a row lacks, its lagged terms included, from its entry."""
    for k in range(len(ledger.kept)):
        if row[ledger.kept[k]] != row[ledger.kept[k]]:
            row[ledger.kept[k]] = ledger.values[position(ledger, number), k]


@inline
def settle(ledger: Ledger, number: int, forecasted: bool, certain: bool) -> None:
    """Note that a row has had its label. Its entry can be read until the next row is added.

    If that is not certain the entry goes on waiting, so that one wrong guess causes no more.
    """
    own = ledger.scalars[0]
    note_turn(ledger, number)
    own.delay = clock(ledger) - 1 - number if forecasted else NONE
    if certain:
        release(ledger, number)
        own.most_overtaken = min(
            max(own.most_overtaken, 2 * (own.newest_match - number)), len(ledger.entries)
        )
    for passed in range(max(own.newest_match, own.oldest), number):
        own.overtaken += is_waiting(ledger, passed)
    own.newest_match = max(own.newest_match, number)
    while own.overtaken > own.most_overtaken:
        release(ledger, own.oldest)


@inline
def note_turn(ledger: Ledger, number: int) -> None:
    """Note that a row's turn has come, with or without a label."""
    own = ledger.scalars[0]
    if own.on_trial != NONE and number >= own.on_trial:
        own.on_trial, own.one_by_one = NONE, False
    if number == own.twin:  # it was asked again because its label had come
        own.coincidence = own.former_coincidence
    own.stride, own.last_match = max(number - own.last_match, 1), number
    own.count_at_label, own.strays, own.twin = clock(ledger), 0, NONE


@inline
def release(ledger: Ledger, number: int) -> None:
    """Stop an entry waiting."""
    own, entry = ledger.scalars[0], ledger.entries[position(ledger, number)]
    if is_waiting(ledger, number):
        entry.waiting = 0
        own.overtaken -= number < own.newest_match
        if not ledger.keyed:  # or a stuck logger's rows would make one long chain
            _unlink(ledger, number)
    while own.oldest < own.count and not is_waiting(ledger, own.oldest):
        own.oldest += 1


@inline
def withdraw(ledger: Ledger) -> None:
    """Forget the rows that are on trial: they were what-ifs."""
    own = ledger.scalars[0]
    for number in range(own.count - 1, max(own.on_trial, own.oldest) - 1, -1):
        _unlink(ledger, number)
    copy(ledger.memory_before_trial, ledger.lag_memory)
    own.count, own.oldest = own.on_trial, min(own.oldest, own.on_trial)
    own.count_at_label = min(own.count_at_label, own.count)
    own.on_trial = own.last_table = own.asked = own.twin = NONE


@inline
def copy(source: Floats, target: Floats) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inline
def _slot(ledger: Ledger, key: int) -> int:
    # Times are multiples of large powers of two, so the low bits alone would not do.
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
    return position(ledger, np.int64(mixed))  # type: ignore[arg-type]


@inline
def link(ledger: Ledger, number: int, key: int) -> None:
    entry, slot = ledger.entries[position(ledger, number)], _slot(ledger, key)
    entry.key, entry.previous, ledger.heads[slot] = key, ledger.heads[slot], number


@inline
def _unlink(ledger: Ledger, number: int) -> None:
    entry = ledger.entries[position(ledger, number)]
    if ledger.heads[_slot(ledger, entry.key)] == number:
        ledger.heads[_slot(ledger, entry.key)] = entry.previous
