"""The part of the graph that derives a row's terms from its numeric columns and its time."""

from collections.abc import Sequence

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import MISSING, Expression, finite, given, parts_of, where
from emlr_kit.core.terms.formulas import MEMORY, TIME, LineUpdate, formula_groups
from emlr_kit.export.doubts import remembered_checks
from emlr_kit.export.onnx.graph import Graph, RowLoop, indices
from emlr_kit.export.onnx.printer import Printer


def read_time(graph: Graph, time: str, rows: str, optional: bool = False) -> str:
    """The seconds of each of `rows`, finite or NaN. An `optional` time may be empty."""
    count = graph.count_rows(rows)
    if optional:
        is_empty = graph.cast(graph.add("Equal", graph.add("Shape", time), indices(0)), np.int64)
        time = graph.concat([time, graph.add("Expand", np.nan, graph.add("Mul", is_empty, count))])
    # A runtime names the node that fails, so the name is the message for a wrong length.
    time = graph.add("Reshape", time, count, name=graph.own("time_must_have_one_value_per_row"))
    return Printer(graph, {TIME.name: time})(where(finite(TIME), TIME, MISSING))


def append_terms(
    graph: Graph, columns: Columns, numbers: str, seconds: str = "", memory: str = ""
) -> tuple[str, str]:
    """The float64 numbers with their terms, and the memory after them, laid out as Python's is.

    `seconds` has shape (n,). It is needed only if a term reads the time.
    """
    inputs = given("x", columns.inputs)
    groups = formula_groups(columns.terms, inputs)
    all_rows = Printer(graph, {inputs.name: numbers})
    if seconds:
        all_rows.assign(TIME, graph.add("Unsqueeze", seconds, indices(1)))
    if updates := [update for group in groups for update in group.updates]:
        steps = [group.value for group in groups if group.updates]
        memory = _loop(all_rows, steps, updates, inputs, memory)
    return graph.concat([numbers, *(all_rows(group.value) for group in groups)], axis=1), memory


def check_inputs(
    graph: Graph, model: Model, numbers: str, seconds: str, memory: str
) -> tuple[dict[str, str], str]:
    """The steps of `remembered_checks` by name, and the checks' own memory after the rows."""
    features = given("x", model.columns.numeric)
    steps, updates = remembered_checks(model, features, first=0)
    all_rows = Printer(graph, {features.name: numbers})
    if seconds:
        all_rows.assign(TIME, graph.add("Unsqueeze", seconds, indices(1)))
    memory = _loop(all_rows, steps, updates, features, memory, "checks_")
    return {step.name: all_rows(step) for step in steps}, memory


def _loop(
    all_rows: Printer,
    steps: Sequence[Expression],
    updates: Sequence[LineUpdate],
    inputs: Expression,
    memory: str,
    prefix: str = "terms_",
) -> str:
    """Work out steps with memory row by row, and let `all_rows` know their values."""
    graph = all_rows.graph
    size = sum(int(update.lengths.sum()) for update in updates)
    body = RowLoop(prefix, [(size,)])
    one_row = Printer(body, {MEMORY.name: body.carried[0]})
    wanted = [*steps, *(part for update in updates for part in (update.value, update.places))]
    # An operator costs about as much to start as to run, so few must be left inside the loop.
    for part in _without_memory(wanted):
        one_row.assign(part, body.add("Gather", all_rows(part), body.row))

    values = [(one_row(step), (len(step.columns),)) for step in steps]
    after = _move_lines(one_row, updates, size)
    memory, *stacked = body.run(graph, all_rows(inputs), [memory], [after], values)
    for step, value in zip(steps, stacked, strict=True):
        all_rows.assign(step, graph.add("Reshape", value, indices(-1, len(step.columns))))
    return memory


def _without_memory(expressions: Sequence[Expression]) -> list[Expression]:
    """The largest parts that read the inputs or the time, but not the memory."""
    found = []
    for expression in expressions:
        read = parts_of([expression], "given")
        if MEMORY in read:
            found += _without_memory(expression.operands)
        elif read:
            found.append(expression)
    return list(dict.fromkeys(found))


def _move_lines(one_row: Printer, updates: Sequence[LineUpdate], size: int) -> str:
    """The memory after a row.

    Picture each line with its entering value just in front of it. Every place then takes the value
    that lies `places` before it, or the entering one if that is nearer.
    """
    body = one_row.graph
    starts = np.concatenate([update.starts for update in updates])
    order = np.argsort(starts)
    rank = np.searchsorted(starts[order], np.arange(size), side="right") - 1  # of each place's line
    pictured = np.insert(np.arange(size), starts[order], size + order)
    own = (np.arange(size) + rank + 1).astype(np.float64)
    front = (starts[order][rank] + rank).astype(np.float64)

    entering = [one_row(update.value) for update in updates]
    known = body.concat([one_row(MEMORY), *entering, *(one_row(each.places) for each in updates)])
    places = body.add("Gather", known, size + len(starts) + order[rank])
    taken = body.cast(body.add("Max", body.add("Sub", own, places), front), np.int64)
    return body.add("Gather", body.add("Gather", known, pictured), taken)
