"""A small builder of ONNX nodes and constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML = "ai.onnx.ml"
# The onnx package's own defaults are newer than most runtimes accept.
IR_VERSION = 8
OPSET = 13
ML_OPSET = 3


class Graph:
    """Values are named by strings. An input of any other type becomes a constant."""

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = prefix

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        return self.add_many(operator, [output], *inputs, **attributes)[0]

    def add_many(
        self, operator: str, outputs: Sequence[str], *inputs: Any, name: str = "", **attributes: Any
    ) -> list[str]:
        """Add a node with several outputs. Those given as "" get names of their own."""
        sources = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"{self._prefix}{operator}_{len(self.nodes)}"
        outputs = [each or (f"{name}_{k}" if k else name) for k, each in enumerate(outputs)]
        self.nodes.append(helper.make_node(operator, sources, outputs, name, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        name = f"{self._prefix}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def cast(self, value: str, dtype: Any, output: str = "") -> str:
        return self.add("Cast", value, to=element_type(dtype), output=output)

    def concat(self, parts: Sequence[Any], axis: int = 0) -> str:
        alone = len(parts) == 1 and isinstance(parts[0], str)
        return str(parts[0]) if alone else self.add("Concat", *parts, axis=axis)

    def split(self, vector: str, sizes: Sequence[int], **attributes: Any) -> list[str]:
        return self.add_many("Split", [""] * len(sizes), vector, indices(*sizes), **attributes)

    def own(self, name: str) -> str:
        """A name for one of this graph's inputs."""
        return self._prefix + name

    def nested(self, role: str) -> "Graph":
        """A graph for the next node to hold, whose names differ from all others."""
        return Graph(f"{self._prefix}{role}_{len(self.nodes)}_")

    def choose(self, flag: str, *sides: tuple["Graph", Sequence[str]]) -> list[str]:
        """The first nested graph's float64 outputs if the flag is set, or else the second's."""
        then, otherwise = (graph.finish([], list(map(any_shape, names))) for graph, names in sides)
        outputs = [""] * len(then.output)
        return self.add_many("If", outputs, flag, then_branch=then, else_branch=otherwise)

    def count_rows(self, value: str) -> str:
        """Shape (1,)."""
        return self.add("Gather", self.add("Shape", value), indices(0))

    def finish(
        self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> GraphProto:
        return helper.make_graph(self.nodes, self._prefix + "emlr", inputs, outputs, self.constants)


class RowLoop(Graph):
    """The body of a loop over rows, which hands float64 tensors from each row to the next."""

    def __init__(self, prefix: str, shapes: Sequence[Sequence[int]]) -> None:
        super().__init__(prefix)
        self.row = self.own("row")  # its number
        self.carried = [self.own(f"carried_{k}") for k in range(len(shapes))]
        self._shapes = shapes

    def run(
        self,
        outer: Graph,
        rows: str,
        first: Sequence[str],
        carried: Sequence[str],
        each_row: Sequence[tuple[str, Sequence[int]]],
    ) -> list[str]:
        """Loop over `rows`. Returns what was last carried, then each of `each_row`, stacked."""
        going = self.own("going")
        inputs = [tensor(self.row, np.int64), tensor(going, bool)]
        outputs = [tensor(self.add("Identity", going), bool)]
        for before, after, shape in zip(self.carried, carried, self._shapes, strict=True):
            inputs.append(tensor(before, np.float64, *shape))
            outputs.append(tensor(after, np.float64, *shape))
        outputs += [tensor(name, np.float64, *shape) for name, shape in each_row]
        count = outer.add("Gather", outer.add("Shape", rows), np.int64(0))
        body = self.finish(inputs, outputs)
        # onnx's ReferenceEvaluator would take an absent condition for a false one.
        return outer.add_many("Loop", [""] * (len(outputs) - 1), count, True, *first, body=body)


def tensor(name: str, dtype: Any, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def any_shape(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.DOUBLE, None)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def indices(*values: int) -> Any:
    return np.array(values, dtype=np.int64)
