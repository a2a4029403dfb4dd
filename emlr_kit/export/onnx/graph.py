"""A small builder of ONNX nodes and constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML = "ai.onnx.ml"
# The onnx package's own defaults are newer than most runtimes accept.
IR_VERSION, OPSET, ML_OPSET = 8, 13, 3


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

    def split(self, vector: str, sizes: Sequence[int], name: str = "") -> list[str]:
        return self.add_many("Split", [""] * len(sizes), vector, indices(*sizes), name=name)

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
        self.row = f"{prefix}row"  # its number
        self.carried = [f"{prefix}carried_{k}" for k in range(len(shapes))]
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
        going = f"{self._prefix}going"
        inputs = [tensor(self.row, np.int64), tensor(going, bool)]
        outputs = [tensor(self.add("Identity", going), bool)]
        for before, after, shape in zip(self.carried, carried, self._shapes, strict=True):
            inputs.append(tensor(before, np.float64, *shape))
            outputs.append(tensor(after, np.float64, *shape))
        outputs += [tensor(name, np.float64, *shape) for name, shape in each_row]
        count = outer.add("Gather", outer.add("Shape", rows), np.int64(0))
        body = self.finish(inputs, outputs)
        return outer.add_many("Loop", [""] * (len(outputs) - 1), count, "", *first, body=body)


def tensor(name: str, dtype: Any, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def indices(*values: int) -> Any:
    return np.array(values, dtype=np.int64)
