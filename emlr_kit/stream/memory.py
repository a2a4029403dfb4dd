"""What a stream carries from one row to the next, in one array, so that it is copied whole.

A row's *tick* counts the rows before it, and also the usual steps that are missing between them.
The forecaster measures a label's age in ticks, so that a gap in the log ages it as rows would.
"""

import math

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import lean_kernel
from emlr_kit.core.model import Model
from emlr_kit.core.terms import PackedTerms, advance
from emlr_kit.storage import Section

# The newest row's time, or NaN; the tick after its own; and from there on, the terms' memory,
# and then that of the checks on the inputs.
TIME, NEXT_TICK, TERMS = range(3)
_LONGEST_GAP = 2.0**24  # ticks. No label is of use for so long, and a wild time counts as no more
_MOST_TICKS = 2.0**53  # that a float counts exactly


def first_memory(model: Model) -> Floats:
    return np.concatenate([[np.nan, 0.0], model.term_memory, model.checks.empty_memory()])


def read_memory(saved: Section, name: str, memory: Floats) -> None:
    memory[:] = saved.array(name, memory.shape, allowed="any")
    if np.isinf(memory[TIME]) or not 0 <= memory[NEXT_TICK] <= _MOST_TICKS:
        raise saved.refuse(name, "should begin with a time and a count")


@lean_kernel
def move_on(memory: Floats, terms: PackedTerms, step: float, row: Floats, time: float) -> int:
    """Write a new row's derived terms into it, and return its tick. `step` is the usual one."""
    advance(terms, memory[TERMS:], row, time)
    missing = (time - memory[TIME]) / step - 0.5  # NaN if either row has no time
    tick = memory[NEXT_TICK] + (math.floor(min(missing, _LONGEST_GAP)) if missing >= 1 else 0)
    memory[TIME] = time
    memory[NEXT_TICK] = tick + 1
    return np.int64(tick)  # type: ignore[return-value]
