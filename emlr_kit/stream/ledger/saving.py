"""The ledger in a model file."""

import numpy as np

from emlr_kit.core.arrays import Ints
from emlr_kit.core.compiler import lean_kernel
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import Field, read_state, state_document
from emlr_kit.stream.ledger import sketch
from emlr_kit.stream.ledger.by_values import Habits
from emlr_kit.stream.ledger.entries import NO_KEY, NONE, RECENT_ROWS, Ledger, link, position
from emlr_kit.stream.ledger.provisional import IN_TABLES, Provisional
from emlr_kit.stream.memory import read_memory

_LEDGER = {
    "rows": Field("scalars.count", "not negative"),
    "newest_labelled": Field("scalars.newest_labelled"),
    "most_overtaken": Field("scalars.most_overtaken", "not negative"),
    "unplaced_in_a_row": Field("scalars.unplaced", "not negative"),
}
_HABITS = {
    "asked": Field("scalars.asked", "not negative"),
    "repeated": Field("scalars.repeated"),
    "chance": Field("scalars.chance", "not negative"),
    "last_labelled": Field("scalars.last_labelled"),
    "rows_at_label": Field("scalars.rows_at_label", "not negative"),
    "delay": Field("scalars.delay", "not negative"),
    "least_mismatch": Field("scalars.least_mismatch", "not negative"),
    "in_step": Field("scalars.in_step", "not negative"),
}
_PROVISIONAL = {
    "first_provisional": Field("scalars.first"),
    "style": Field("scalars.style", "not negative"),
}


def document(ledger: Ledger, habits: Habits, provisional: Provisional) -> Document:
    """Of the entries, only those that wait and the most recent are saved."""
    own = ledger.scalars[0]
    capacity = len(ledger.entries)
    numbers = np.arange(max(own["count"] - capacity, 0), own["count"])
    waiting = (ledger.entries["waiting"][numbers % capacity] > 0) & (numbers >= own["oldest"])
    first = provisional.scalars[0]["first"]
    chosen = waiting | (numbers >= (own["count"] if first == NONE else first) - RECENT_ROWS)
    at = numbers[chosen] % capacity
    at_waiting = numbers[waiting] % capacity
    saved = state_document(ledger, _LEDGER) | {
        "numbers": numbers[chosen],
        "waiting": waiting[chosen],
        "keys": ledger.entries["key"][at],
        "ticks": ledger.entries["tick"][at],
        "values": ledger.values[at],
        "answers": ledger.answers[at_waiting],
        "records": ledger.records[at_waiting],
    }
    if ledger.keyed:
        return saved
    return saved | {
        "sketches": ledger.sketches[at],
        "suspect": int(habits.scalars[0]["suspect"]),
        "mismatch": habits.mismatch[np.isfinite(habits.mismatch)],
        "memory_before_provisional": provisional.memory.copy(),
        **state_document(habits, _HABITS),
        **state_document(provisional, _PROVISIONAL),
    }


def restore(
    ledger: Ledger, habits: Habits, provisional: Provisional, saved: Section, has_records: bool
) -> None:
    """Overwrite fresh parts. Unless the file `has_records`, its forecasts' records are void."""
    read_state(saved, ledger, _LEDGER)
    own = ledger.scalars[0]
    if own["newest_labelled"] >= own["count"]:
        raise saved.refuse("rows", "is less than the number of one of them")
    own["oldest"] = own["count"]
    if not ledger.keyed:
        _restore_habits(habits, provisional, saved, own["count"], own["newest_labelled"])
    if n := saved.length("numbers", len(ledger.entries)):
        numbers = saved.array("numbers", (n,), np.int64, "not negative")
        _restore_entries(ledger, saved, numbers, has_records)


def _restore_habits(
    habits: Habits, provisional: Provisional, saved: Section, count: int, newest_labelled: int
) -> None:
    read_state(saved, habits, _HABITS)
    read_state(saved, provisional, _PROVISIONAL)
    read_memory(saved, "memory_before_provisional", provisional.memory)
    own = habits.scalars[0]
    own["suspect"] = saved.integer("suspect", NO_KEY, -NO_KEY - 1)
    delays = saved.length("mismatch", len(habits.mismatch))
    habits.mismatch[:delays] = saved.array("mismatch", (delays,), allowed="not negative")
    first, style = provisional.scalars[0].item()
    if style > IN_TABLES:
        raise saved.refuse("style", f"should be at most {IN_TABLES}")
    if first != NONE and not newest_labelled < first <= count:
        raise saved.refuse("first_provisional", "should be a row that has had no label")
    if own["rows_at_label"] > (count if first == NONE else first):
        raise saved.refuse("rows_at_label", "is more than the rows that have come")


def _restore_entries(ledger: Ledger, saved: Section, numbers: Ints, has_records: bool) -> None:
    own = ledger.scalars[0]
    capacity = len(ledger.entries)
    if (np.diff(numbers, prepend=own["count"] - capacity - 1, append=own["count"]) <= 0).any():
        raise saved.refuse("numbers", "should rise, and be those of the latest rows")
    at = numbers % capacity
    waiting = saved.array("waiting", at.shape, bool)
    at_waiting = at[waiting]
    ledger.entries["waiting"][at] = waiting
    ledger.values[at] = saved.array("values", ledger.values[at].shape, allowed="any")
    ledger.answers[at_waiting] = saved.array("answers", ledger.answers[at_waiting].shape)
    if has_records:
        ledger.records[at_waiting] = saved.array("records", ledger.records[at_waiting].shape)
    ledger.entries["tick"][at] = saved.array("ticks", at.shape, np.int64, "not negative")
    has_keys = ledger.keyed or "keys" in saved
    if has_keys:
        ledger.entries["key"][at] = saved.array("keys", at.shape, np.int64)
    if not ledger.keyed:
        ledger.sketches[at] = saved.array("sketches", ledger.sketches[at].shape)
    own["oldest"] = numbers[waiting].min(initial=own["count"])
    own["overtaken"] = np.sum(numbers[waiting] < own["newest_labelled"])
    _index_again(ledger, numbers, has_keys)


@lean_kernel
def _index_again(ledger: Ledger, numbers: Ints, has_keys: bool) -> None:
    for number in numbers:
        at = position(ledger, number)
        if not has_keys:
            ledger.entries[at].key = sketch.digest(ledger.sketches[at], np.nan)
        link(ledger, number)
