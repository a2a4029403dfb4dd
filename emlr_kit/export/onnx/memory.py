"""What a graph carries from one call to the next: its `state`, and the lags' part of that."""

from collections.abc import Sequence

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns
from emlr_kit.export.arithmetic import lag_step
from emlr_kit.export.onnx.graph import Graph, RowLoop, indices
from emlr_kit.export.onnx.printer import Printer


def read_state(graph: Graph, exported: Sequence[Floats]) -> list[str]:
    """Cut `state` into arrays like these, which stand in for it if it is empty."""
    whole = np.concatenate([part.ravel() for part in exported])
    # The slice is all of it for an empty state, and none of it for any other.
    start = graph.add("Mul", graph.add("Shape", "state"), indices(len(whole)))
    state = graph.concat(["state", graph.add("Slice", whole, start, indices(len(whole)))])
    # A runtime names the node that fails, so the name is the message for a wrong length.
    advice = "state_must_be_empty_or_the_next_state_of_this_graph"
    if len(exported) == 1:
        return [graph.add("Reshape", state, indices(*exported[0].shape), name=advice)]
    parts = graph.split(state, [part.size for part in exported], name=advice)
    shapes = (indices(*part.shape) for part in exported)
    return [graph.add("Reshape", *each) for each in zip(parts, shapes, strict=True)]


def write_state(graph: Graph, parts: Sequence[str]) -> None:
    if len(parts) == 1:
        graph.add("Reshape", parts[0], indices(-1), output="next_state")
    else:
        vectors = [graph.add("Reshape", part, indices(-1)) for part in parts]
        graph.add("Concat", *vectors, axis=0, output="next_state")


def append_lags(graph: Graph, columns: Columns, numbers: str, memory: str) -> tuple[str, str]:
    """The numbers with their lagged terms, and the memory after them, laid out as Python's is."""
    filters, count = columns.filters, len(columns.lags)
    sizes = [lag.memory_size for lag in columns.lags]
    terms, size = filters["start"].copy(), sum(sizes)
    owner, places = np.repeat(np.arange(count), sizes), np.arange(size)
    # Where each place is filled from, in the memory followed by the entering values.
    moved = places - 1
    moved[terms], moved[terms + 1] = terms, size + np.arange(count)

    sources = graph.add("Gather", numbers, filters["source"].copy(), axis=1)
    body = RowLoop("lags_", [(size,)])
    (before,), (entering, term) = body.carried, lag_step(columns)
    printer = Printer(body, {"source": body.add("Gather", sources, body.row)})
    printer.tensors["last"] = body.add("Gather", before, terms + 1)
    shifted = body.add("Gather", body.concat([before, printer(entering)]), moved)
    at_rest = body.add("Gather", printer(entering), owner)
    after = body.add("Where", body.add("Equal", before, before), shifted, at_rest)
    printer.tensors["term"] = body.add("Gather", after, terms)
    printer.tensors["delayed"] = body.add("Gather", after, terms + 1 + filters["delay"])
    after = body.add("ScatterElements", after, terms, printer(term))
    memory, lagged = body.run(graph, numbers, [memory], [after], [(printer(term), (count,))])
    return graph.concat([numbers, graph.add("Reshape", lagged, indices(-1, count))], 1), memory
