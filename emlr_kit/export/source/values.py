"""Expressions worked out in NumPy, for the values that a workbook stores beside its formulas."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms.expressions import Expression
from emlr_kit.core.terms.formulas import MEMORY
from emlr_kit.core.terms.in_numpy import FUNCTIONS
from emlr_kit.export.arithmetic import missing_code
from emlr_kit.export.source.program import Program


def work_out(
    program: Program, rows: Iterable[Mapping[str, Any]], first_steps: list[Expression]
) -> dict[str, list[Floats]]:
    """By name, what each of some consecutive rows is given and recalls, and each of its steps."""
    model = program.model
    columns = model.columns
    memory = np.full(program.memory_size, np.nan)
    unknown = [missing_code(columns, name) for name in columns.categories]
    worked = defaultdict(list)
    for row in rows:
        known = {**row, MEMORY.name: memory.copy()}
        for step in (*first_steps, *program.early_steps):
            _value(step, known)
        for update in program.updates:
            pushes = _value(update.value, known), _value(update.places, known).astype(int)
            for start, length, value, places in zip(
                update.starts, update.lengths, *pushes, strict=True
            ):
                line = memory[start : start + length]
                line[:] = np.append(np.full(places, value), line)[:length]
        known["x"] = np.hstack([[], *(_value(part, known) for part in program.features)])
        codes = np.where(known["code"] < unknown, known["code"], np.nan)
        (known["leaf"],) = model.route(np.append(known["x"], codes)[None])
        for step in program.late_steps:
            _value(step, known)
        for name, value in known.items():
            worked[name].append(np.atleast_1d(value))
    return worked


def _value(part: Expression, known: dict[str, Any]) -> Any:
    if part.name in known:
        return known[part.name]
    operands = [_value(operand, known) for operand in part.operands]
    if part.operation == "step":
        value = np.broadcast_to(operands[0], (len(part.columns),) if part.columns else ())
    elif part.operation == "select":
        value = operands[0][part.values.astype(int)]
    elif part.operation == "product":
        value = part.values @ operands[0]
    elif part.operation == "table":
        value = part.values[known["leaf"]]
    elif part.operation in ("constant", "series"):
        value = part.values
    else:
        with np.errstate(all="ignore"):  # in a branch that is not taken
            value = FUNCTIONS[part.operation](*operands)
    if part.name:
        known[part.name] = value
    return value
