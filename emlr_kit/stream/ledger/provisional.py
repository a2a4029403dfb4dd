"""Tables that a stream with no named key has predicted, and that have had no label yet.

Programs call `predict_many` to score a stream, as well as to move it on. So its rows can be taken
back, with the stream's memory, until a label shows that they were real.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.stream.ledger import entries
from emlr_kit.stream.ledger.by_values import ALIKE, SAME
from emlr_kit.stream.ledger.entries import NO_KEY, NONE, Ledger
from emlr_kit.stream.ledger.sketch import Sketcher, distance

UNKNOWN, SINGLY, IN_TABLES = range(3)  # how the stream's real rows are predicted
ROOM = 4  # between single rows, tables may take one entry in this many

_SCALARS = np.dtype([("first", "i8"), ("style", "i8")])  # the first provisional row, or NONE


class Provisional(NamedTuple):
    scalars: Records  # (1,)
    memory: Floats  # as it was before the first of them


def start(memory: Floats) -> Provisional:
    return Provisional(np.array([(NONE, UNKNOWN)], _SCALARS), memory.copy())


def present(provisional: Provisional, ledger: Ledger, memory: Floats) -> tuple[int, Floats]:
    """`clock`, and a copy of the memory before that row."""
    first, style = provisional.scalars[0].item()
    if first != NONE and style == SINGLY:
        return first, provisional.memory.copy()
    return int(ledger.scalars[0]["count"]), memory.copy()


@inline
def end_of_certain(provisional: Provisional, ledger: Ledger) -> int:
    """No row before this number is provisional."""
    first = provisional.scalars[0].first
    return ledger.scalars[0].count if first == NONE else first  # type: ignore[no-any-return]


@inline
def clock(provisional: Provisional, ledger: Ledger) -> int:
    """The number of the next real row. A table between single rows is presumed not to be real."""
    if provisional.scalars[0].style == SINGLY:
        return end_of_certain(provisional, ledger)
    return ledger.scalars[0].count  # type: ignore[no-any-return]


@inline
def begin_table(provisional: Provisional, ledger: Ledger, memory: Floats, n_rows: int) -> bool:
    """Whether to enter a table's rows. A large one between single rows would push those out."""
    own = provisional.scalars[0]
    room = len(ledger.entries) // ROOM
    if own.style == SINGLY and n_rows > room:
        return False
    if own.first == NONE and own.style != IN_TABLES:
        own.first = ledger.scalars[0].count
        entries.copy(memory, provisional.memory)
    elif own.first != NONE and ledger.scalars[0].count - own.first > room:
        own.style = UNKNOWN  # so many tables in a row are the stream itself
    return True


@inline
def note_single_row(provisional: Provisional, ledger: Ledger, memory: Floats, key: int) -> None:
    """Take back the tables that came between single rows, or that this row begins again."""
    own = provisional.scalars[0]
    if own.first != NONE:
        goes_back = (
            NO_KEY < key <= entries.key_of(ledger, ledger.scalars[0].count - 1) < 0
        )  # in time
        if own.style == SINGLY or goes_back or entries.waits_with_key(ledger, own.first, key):
            withdraw(provisional, ledger, memory)
    own.first = NONE
    own.style = SINGLY


@inline
def claim_or_withdraw(
    provisional: Provisional, ledger: Ledger, sketcher: Sketcher, memory: Floats
) -> int:
    """The provisional row of a label that has found no other, or NONE.

    Some row of a large table is always alike by chance, so only the first may differ from it.
    If there is none, a stream that only learns was being scored, and the rows are taken back.
    """
    own = provisional.scalars[0]
    if own.first == NONE:
        return NONE
    claimed = NONE
    for number in range(max(own.first, ledger.scalars[0].oldest), ledger.scalars[0].count):
        apart = distance(sketcher, ledger.sketches[entries.position(ledger, number)])
        if apart <= SAME:
            return number
        if number == own.first and apart <= ALIKE:
            claimed = number
    if claimed == NONE and (own.style == UNKNOWN or entries.is_only_learning(ledger, own.first)):
        withdraw(provisional, ledger, memory)
    return claimed


@inline
def note_label(provisional: Provisional, number: int) -> None:
    own = provisional.scalars[0]
    if NONE < own.first <= number:
        own.first = NONE
        own.style = IN_TABLES


@lean_kernel
def withdraw(provisional: Provisional, ledger: Ledger, memory: Floats) -> None:
    own = provisional.scalars[0]
    if own.first != NONE:
        entries.forget_from(ledger, own.first)
        entries.copy(provisional.memory, memory)
        own.first = NONE
