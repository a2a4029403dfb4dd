"""The ledger in a model file."""

import numpy as np

from emlr_kit.core.arrays import Ints
from emlr_kit.core.compiler import lean_kernel
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import Field, read_state, state_document
from emlr_kit.stream.ledger import sketch
from emlr_kit.stream.ledger.entries import NO_KEY, RECENT_KEYS, ROW_NUMBERS, Ledger, link, position

_SCHEMA = {
    "rows": Field("scalars.count", "not negative"),
    "last_labelled": Field("scalars.last_match"),
    "newest_labelled": Field("scalars.newest_match"),
    "stride": Field("scalars.stride", "not negative"),
    "delay": Field("scalars.delay"),
    "rows_at_label": Field("scalars.count_at_label"),
    "most_overtaken": Field("scalars.most_overtaken", "not negative"),
    "strays": Field("scalars.strays", "not negative"),
    "rising_keys": Field("scalars.rising_keys", "not negative"),
    "asked": Field("scalars.asked"),
    "twin": Field("scalars.twin"),
    "coincidence": Field("scalars.coincidence", "not negative"),
    "former_coincidence": Field("scalars.former_coincidence", "not negative"),
    "one_by_one": Field("scalars.one_by_one"),
    "on_trial": Field("scalars.on_trial"),
    "last_table": Field("scalars.last_table"),
    "least_mismatch": Field("scalars.least_mismatch", "not negative"),
    "in_step": Field("scalars.in_step", "not negative"),
    "lag_memory": Field("lag_memory", "any"),
    "lag_memory_before_trial": Field("memory_before_trial", "any"),
}


def document(ledger: Ledger) -> Document:
    """Only the entries that can still be found are saved."""
    own, capacity = ledger.scalars[0], len(ledger.entries)
    numbers = np.arange(max(own["count"] - capacity, 0), own["count"])
    waiting = (ledger.entries["waiting"][numbers % capacity] > 0) & (numbers >= own["oldest"])
    chosen = waiting | (ledger.keyed & (numbers >= own["count"] - RECENT_KEYS))
    at, at_waiting = numbers[chosen] % capacity, numbers[waiting] % capacity
    saved = state_document(ledger, _SCHEMA) | {
        "numbers": numbers[chosen],
        "waiting": waiting[chosen],
        "values": ledger.values[at],
        "sketches": ledger.sketches[at_waiting],
        "answers": ledger.answers[at_waiting],
        "records": ledger.records[at_waiting],
        "mismatch": ledger.mismatch[: own["ages"]].copy(),
    }
    if ledger.keyed:
        saved |= {"keys": ledger.entries["key"][at], "last_key": int(own["last_key"])}
    return saved


def restore(ledger: Ledger, saved: Section, has_records: bool) -> None:
    read_state(saved, ledger, _SCHEMA)
    own, capacity = ledger.scalars[0], len(ledger.entries)
    if max(own[name] for name in (*ROW_NUMBERS, "count_at_label")) > own["count"]:
        raise saved.refuse("rows", "is less than the number of one of them")
    own["ages"] = ages = saved.length("mismatch", capacity)
    ledger.mismatch[:ages] = saved.array("mismatch", (ages,), allowed="not negative")
    own["oldest"] = own["count"]
    if ledger.keyed:
        own["last_key"] = saved.integer("last_key", NO_KEY)
    if n := saved.length("numbers", capacity):
        numbers = saved.array("numbers", (n,), np.int64, "not negative")
        _restore_entries(ledger, saved, numbers, has_records)


def _restore_entries(ledger: Ledger, saved: Section, numbers: Ints, has_records: bool) -> None:
    own, capacity, n = ledger.scalars[0], len(ledger.entries), len(numbers)
    if (np.diff(numbers, prepend=own["count"] - capacity - 1, append=own["count"]) <= 0).any():
        raise saved.refuse("numbers", "should rise, and be those of the latest rows")
    at, waiting = numbers % capacity, saved.array("waiting", (n,), bool)
    ledger.entries["waiting"][at] = waiting
    ledger.values[at] = saved.array("values", (n, len(ledger.kept)), allowed="any")
    for name, array in (
        ("sketches", ledger.sketches),
        ("answers", ledger.answers),
        ("records", ledger.records),
    ):
        if has_records or name != "records":
            array[at[waiting]] = saved.array(name, (int(waiting.sum()), array.shape[1]))
    if ledger.keyed:
        ledger.entries["key"][at] = saved.array("keys", (n,), np.int64)
    own["oldest"] = numbers[waiting].min(initial=own["count"])
    own["overtaken"] = np.sum(numbers[waiting] < own["newest_match"])
    _index_again(ledger, numbers)


@lean_kernel
def _index_again(ledger: Ledger, numbers: Ints) -> None:
    for number in numbers:
        at = position(ledger, number)
        key = ledger.entries[at].key if ledger.keyed else sketch.digest(ledger.sketches[at])
        link(ledger, number, key)
