"""The migration of a stream's ledger from format version 2 to version 3."""

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.storage.document import Document, Section

_MOST_ENTRIES = 2**14
_MOST_BACKLOG = 2**20
_MOST_MEMORY = 2**24
_NO_KEY = -(2**63)
_FOR_PREDICTION = 1
_UNKNOWN, _SINGLY, _IN_TABLES = range(3)
_KEPT = (
    *("rows", "newest_labelled", "most_overtaken", "numbers", "waiting", "values", "keys"),
    *("sketches", "answers", "records", "last_labelled", "mismatch", "least_mismatch", "in_step"),
)
_RENAMED = {
    "strays": "unplaced_in_a_row",
    "asked": "repeated",
    "coincidence": "chance",
    "on_trial": "first_provisional",
}


def migrate_ledger(old: Section, backlog: Section) -> Document:
    """The names in `stream` that take the place of its `ledger` and `backlog`.

    Version 2 did not know the time, so each row's tick is its number.
    """
    ledger = {name: old.fields[name] for name in _KEPT if name in old}
    ledger |= {new: old.fields[name] for name, new in _RENAMED.items() if name in old}
    first = old.integer("on_trial", -1) if "on_trial" in old else -1
    delay = old.integer("delay", -1) if "delay" in old else -1
    singly = "one_by_one" in old and old.get("one_by_one", bool)
    certain_rows = old.integer("rows") if first < 0 else first
    ledger |= {
        "ticks": old.fields["numbers"],
        "memory_before_provisional": _memory(old, "lag_memory_before_trial", certain_rows),
        "asked": _FOR_PREDICTION,
        "suspect": _NO_KEY,
        "rows_at_label": min(max(old.integer("rows_at_label", -1), 0), certain_rows),
        "delay": max(delay, 0),
        "style": _SINGLY if singly else _IN_TABLES if delay >= 0 > first else _UNKNOWN,
    }
    known = np.full(backlog.length("labels", _MOST_BACKLOG), np.nan)
    return {
        "ledger": ledger,
        "backlog": backlog.fields | {"ticks": backlog.fields["numbers"], "known": known},
        "memory": _memory(old, "lag_memory", old.integer("rows")),
        "digests": _keys(old),
    }


def _memory(old: Section, name: str, next_row: int) -> Floats:
    lags = old.array(name, (old.length(name, _MOST_MEMORY),), allowed="any")
    return np.append([np.nan, next_row], lags)


def _keys(old: Section) -> Ints:
    """Version 2 hashed a time that came as text. Those rows must still be found by that hash."""
    if "keys" not in old:
        return np.zeros(0, dtype=np.int64)
    return old.array("keys", (old.length("keys", _MOST_ENTRIES),), np.int64)
