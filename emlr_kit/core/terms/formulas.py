"""Terms as expressions, for whatever works them out without Python.

A formula reads a row's numeric columns, its time, and the memory as it was before the row. It gives
the terms' values and what enters each of their delay lines. A target works all of that out, and
only then moves the lines on.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Ints
from emlr_kit.core.dates.zones import Zone
from emlr_kit.core.terms.expressions import (
    MISSING,
    Expression,
    constant,
    entry,
    given,
    present,
    select,
    series,
    step_function,
    valid_position,
    where,
)
from emlr_kit.core.terms.protocol import Term
from emlr_kit.core.terms.stepping import memory_starts

MEMORY = given("memory")
TIME = given("seconds")  # since 1970, as `Term.step` has them: finite, or missing


def time_from_wall_clock(zone: Zone | None, wall: Expression) -> Expression:
    """A step that stands for `TIME`, where a person types it. A repeated hour is its first pass."""
    if zone is None:
        return wall.called(TIME.name)
    offset = step_function("wall_clock_offset", zone.wall_changes, zone.offsets, wall)
    return where(present(wall), wall - offset, MISSING).called(TIME.name)


class Push(NamedTuple):
    """A delay line moves on by `places`, and `value` fills the places that this leaves free.

    Zero places leave the line as it is, and its whole length starts it afresh.
    """

    value: Expression
    places: Expression | int = 1


class Formula(NamedTuple):
    value: Expression
    pushes: tuple[Push, ...] = ()  # one for each of `Term.lines`


class Symbols:
    """What a kind builds its formula from. Each has a value for each of the terms in hand.

    Names appear in C, SQL and the workbook, after the kind's. Within a formula they must differ.
    The step for its result is named "value", and those for its pushes begin with "line".

    An expression of `TIME` alone has one value for the row. If several formulas hold the same
    object, such as a step for the local time, a target works it out once for all of them.
    """

    def __init__(
        self, prefix: str, terms: Sequence[Term], vectors: Sequence[Expression], line_starts: Ints
    ) -> None:
        self._prefix = prefix
        self._terms = terms
        self._names = tuple(term.name for term in terms)
        self._vectors = vectors  # that hold each of the features that the terms read
        self._line_starts = line_starts

    def source(self, name: str, k: int = 0) -> Expression:
        """The k-th feature that each term reads, which may be missing."""
        positions = [self._vectors[k].columns.index(term.reads[k]) for term in self._terms]
        return select(self._vectors[k], positions, f"{self._prefix}_{name}", self._names)

    def recall(self, name: str, line: int, back: Any = 0) -> Expression:
        """What a delay line held before this row, `back` places behind its newest value."""
        positions = self._line_starts[:, line] + back
        return select(MEMORY, positions, f"{self._prefix}_{name}", self._names)

    def recall_at(self, name: str, line: int, back: Expression) -> Expression:
        """As `recall`, for a whole number that the row decides. It is held within the line."""
        start = self.constant(f"{name}_start", self._line_starts[:, line])
        last = self.constant(f"{name}_last", [term.lines[line] - 1 for term in self._terms])
        return entry(MEMORY, start + valid_position(self.step(f"{name}_back", back), last))

    def look_up(self, name: str, tables: Sequence[Any], position: Expression) -> Expression:
        """An entry of each term's own table, at a whole number that is held within the table."""
        lengths = np.array([len(table) for table in tables])
        start = self.constant(f"{name}_start", np.cumsum(lengths) - lengths)
        last = self.constant(f"{name}_last", lengths - 1)
        position = valid_position(self.step(f"{name}_position", position), last)
        return entry(series(np.concatenate(tables), f"{self._prefix}_{name}"), start + position)

    def constant(self, name: str, values: Any) -> Expression:
        """One number for each term."""
        return constant(values, f"{self._prefix}_{name}", self._names)

    def step(self, name: str, value: Expression) -> Expression:
        """A number that is to be worked out once, however often it is used."""
        if value.operation == "step" and value.columns:
            return value
        return Expression("step", (value,), self._names, f"{self._prefix}_{name}")


class LineUpdate(NamedTuple):
    """A `Push` to one line of each term in a group, and where those lines are in the memory."""

    name: str
    starts: Ints
    lengths: Ints
    value: Expression
    places: Expression


class Group(NamedTuple):
    """Neighbouring terms that share a formula. Its expressions are steps, or constants."""

    terms: tuple[Term, ...]
    value: Expression
    updates: tuple[LineUpdate, ...]


def formula_groups(terms: Sequence[Term], inputs: Expression) -> list[Group]:
    """The terms in order, over `inputs`: a named expression for the numeric columns."""
    starts = dict(zip(terms, memory_starts(terms), strict=True))
    vector_of = dict.fromkeys(inputs.columns, inputs)
    groups = []
    seen = Counter[str]()
    for (kind, _), run in groupby(terms, lambda term: (term.kind, len(term.lines))):
        for vectors, members in groupby(run, lambda term: [vector_of[n] for n in term.reads]):
            seen[kind] += 1
            prefix = kind if seen[kind] == 1 else f"{kind}_{seen[kind]}"
            alike = tuple(members)
            groups.append(_group(prefix, alike, vectors, np.array([starts[t] for t in alike])))
            vector_of.update({term.name: groups[-1].value for term in alike})
    return groups


def _group(
    prefix: str, terms: tuple[Term, ...], vectors: Sequence[Expression], starts: Ints
) -> Group:
    lengths = np.array([term.lines for term in terms], dtype=np.int64)  # (terms, lines)
    line_starts = starts[:, None] + np.cumsum(lengths, axis=1) - lengths
    symbols = Symbols(prefix, terms, vectors, line_starts)
    formula = terms[0].formula(terms, symbols)
    updates = []
    for line, push in zip(range(lengths.shape[1]), formula.pushes, strict=True):
        name = f"line_{line}"
        if isinstance(push.places, Expression):
            places = symbols.step(f"{name}_places", push.places)
        else:
            places = symbols.constant(f"{name}_places", [push.places] * len(terms))
        value = symbols.step(f"{name}_entry", push.value)
        updates.append(
            LineUpdate(f"{prefix}_{name}", line_starts[:, line], lengths[:, line], value, places)
        )
    return Group(terms, symbols.step("value", formula.value), tuple(updates))
