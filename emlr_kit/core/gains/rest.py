"""Rows as a model sees them once the plant has rested at each."""

from dataclasses import replace
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns
from emlr_kit.core.compiler import lean_kernel
from emlr_kit.core.terms.stepping import PackedTerms, advance


def encode_at_rest(columns: Columns, X: Any) -> Floats:
    """As `Columns.encode`, but no row has a past, so the rows may come in any order."""
    # In a what-if a zero is meant, unless the history showed that it means a dead transmitter.
    columns = replace(columns, gauges=tuple(each for each in columns.gauges if each.drops_out))
    if not columns.has_memory:
        return columns.encode(X)
    readings = replace(columns, terms=()).encode(X)
    places = [len(columns.inputs)] * len(columns.terms)
    rows = np.ascontiguousarray(np.insert(readings, places, np.nan, axis=1))
    seconds = columns.seconds(X) if columns.needs_time else None
    derive_at_rest(columns, rows, np.full(len(rows), np.nan) if seconds is None else seconds)
    return rows


def derive_at_rest(columns: Columns, rows: Floats, seconds: Floats) -> None:
    """Fill in the terms of encoded rows in C order, each as if it had always been so."""
    if columns.terms:
        _derive_from_rest(columns.packed_terms, columns.empty_memory(), rows, np.array(seconds))


@lean_kernel
def _derive_from_rest(packed: PackedTerms, memory: Floats, rows: Floats, times: Floats) -> None:
    for i in range(len(rows)):
        for at in range(len(memory)):
            memory[at] = np.nan
        advance(packed, memory, rows[i], times[i])
