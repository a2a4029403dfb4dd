"""Adding terms, of any kind, to a training set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.core.terms import Term


def add_terms(
    data: TrainingSet, found: Sequence[Term], idle: Sequence[int] = (), values: Floats | None = None
) -> tuple[TrainingSet, Floats]:
    """The training set with its proposed terms and those `found`, and their memory after it.

    A term may be used wherever its kind and all its sources may. The `idle` inputs leave the
    equations. If the rows are not consecutive and a term has memory, `values` must be given, shape
    (n, terms).
    """
    columns = replace(data.columns, terms=(*data.proposed, *found))
    memory = columns.empty_memory()
    if not columns.terms:
        return data, memory
    if taken := [term.name for term in columns.terms if columns.features.count(term.name) > 1]:
        raise ValueError(f"A column or another term is already named {taken[0]!r}.")
    derived = slice(len(columns.inputs), len(columns.numeric))
    rows = np.empty((len(data.rows), len(columns.features)))
    rows[:, : derived.start] = data.rows[:, : derived.start]
    rows[:, derived.stop :] = data.rows[:, derived.start :]
    if values is None:
        columns.derive(rows, memory, data.seconds)
    else:
        rows[:, derived] = values

    def by_sources(allowed: Flags, may_be_used: list[bool]) -> Flags:
        sources = (list(map(columns.inputs.index, term.sources)) for term in columns.terms)
        of_terms = np.array([allowed[each].all() for each in sources]) & may_be_used
        return np.insert(allowed, derived.start, of_terms)

    in_equations = by_sources(data.in_equations, [term.in_equations for term in columns.terms])
    in_equations[list(idle)] = False
    in_rules = by_sources(data.in_rules, [term.in_rules for term in columns.terms])
    if not data.in_rules.all():  # the user has listed the only columns that rules may have
        in_rules[derived] &= [bool(term.sources) for term in columns.terms]
    has_missing = np.isnan(rows[:, derived]).any(axis=0)
    return replace(
        data,
        columns=columns,
        rows=rows,
        in_equations=in_equations,
        in_rules=in_rules,
        had_missing=np.insert(data.had_missing, derived.start, has_missing),
    ), memory
