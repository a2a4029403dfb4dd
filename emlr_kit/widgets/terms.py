"""What the page needs to work a term out again when one of its sources is edited."""

from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms.expressions import Expression, given
from emlr_kit.core.terms.formulas import MEMORY, formula_groups
from emlr_kit.core.terms.stepping import memory_starts, trace_memory
from emlr_kit.widgets.scene import Scene


def page_terms(scene: Scene) -> tuple[list[dict[str, Any]], Floats]:
    """Each term's description, and further cells for each row: what the formulas recall.

    An edit reaches a term in the rows up to its `lastEditable`. A term that does not respond at
    once is reached only until it has its first value, when it has nothing to recall.
    """
    columns = scene.model.columns
    rows = scene.rows
    cell_of: dict[int, int] = {}  # by place in the memory
    starts = memory_starts(columns.terms)

    def as_lists(expression: Expression, k: int, recalls: bool) -> list[Any]:
        """An expression's value for the k-th term of its group, as [operation, *operands]."""
        operation = expression.operation
        operands = expression.operands
        if operation == "constant":
            return ["constant", as_text(expression.values[k if expression.columns else ()])]
        if operation != "select":
            return [operation, *(as_lists(operand, k, recalls) for operand in operands)]
        position = int(expression.values[k])
        if operands[0] is not MEMORY:
            return ["cell", position]
        if not recalls:
            return ["missing"]
        return ["cell", cell_of.setdefault(position, rows.shape[1] + len(cell_of))]

    described: list[dict[str, Any]] = []
    for group in formula_groups(columns.terms, given("x", columns.inputs)):
        for k, term in enumerate(group.terms):
            feature = len(columns.inputs) + len(described)
            last_editable = len(rows)
            if not term.responds_at_once:
                remembered = scene.memory[starts[len(described)] :][: term.memory_size]
                first_value = np.append(~np.isnan(rows[:, feature]), True).argmax()
                last_editable = int(first_value) if np.isnan(remembered).all() else -1
            described.append(
                {
                    "feature": feature,
                    "sources": list(map(columns.inputs.index, term.sources)),
                    "formula": as_lists(group.value, k, term.responds_at_once),
                    "lastEditable": last_editable,
                }
            )
    recalled = np.empty((len(rows), len(cell_of)))
    if cell_of:
        watched = np.array(list(cell_of), dtype=np.int64)
        trace_memory(columns.packed_terms, scene.memory.copy(), rows, watched, recalled)
    return described, recalled


def as_text(number: Any) -> str:
    """JSON has no NaN or infinity, but JavaScript reads these texts as the numbers."""
    return str(float(number)).replace("inf", "Infinity")
