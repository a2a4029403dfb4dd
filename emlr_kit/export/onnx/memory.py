"""What a graph carries from one call to the next: its `state`."""

from collections.abc import Sequence

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.export.onnx.graph import Graph, indices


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
