"""The part of the graph that finds each row's leaf."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.model import Model
from emlr_kit.core.tree import Tree
from emlr_kit.export.graph import ML, Graph, indices
from emlr_kit.export.precision import round_down


def look_up(graph: Graph, column: str, labels: tuple[str, ...], portable: bool) -> str:
    """Turn strings of shape (n,) into codes. An unknown one gets `len(labels)`."""
    if portable:
        return first_match(graph, column, np.array(labels, dtype=object))
    return graph.add(
        "LabelEncoder",
        column,
        domain=ML,
        keys_strings=labels,
        values_int64s=range(len(labels)),
        default_int64=len(labels),
    )


def first_match(graph: Graph, column: str, keys: Any) -> str:
    """The position in `keys` of each value, or `len(keys)`, by core operators."""
    matches = graph.add("Equal", graph.add("Unsqueeze", column, indices(1)), keys)
    earliness = graph.add(
        "Mul", graph.cast(matches, np.float32), np.arange(len(keys), 0, -1, dtype=np.float32)
    )
    from_end = graph.add("ReduceSum", earliness, indices(1), keepdims=0)  # at most one key matches
    return graph.add("Sub", np.int64(len(keys)), graph.cast(from_end, np.int64))


def split_categories(model: Model) -> list[str]:
    """The categorical columns that some node splits on."""
    used = np.unique(model.tree.feature[model.tree.category_start >= 0])
    return [model.columns.features[feature] for feature in used]


def route(
    graph: Graph, model: Model, numbers: str, codes: dict[str, str], dtype: Any, portable: bool
) -> str:
    """Leaves of shape (n,), from numbers (n, d) and the codes of `split_categories`."""
    tree = model.tree
    if tree.n_leaves == 1:
        n_rows = graph.add("Gather", graph.add("Shape", numbers), indices(0))
        return graph.add("Expand", indices(0), n_rows)
    # A split on a set of categories becomes a split on a column of zeros and ones.
    parts, width = [numbers] if model.columns.numeric else [], len(model.columns.numeric)
    feature = np.maximum(tree.feature, 0)
    for name, code in codes.items():
        nodes = np.flatnonzero(tree.feature == model.columns.features.index(name))
        sides, column = _distinct_sides(tree, nodes, len(model.columns.categories[name]))
        parts.append(graph.cast(graph.add("Gather", ~sides.T, code), dtype))
        feature[nodes], width = width + column.ravel(), width + len(sides)
    values = parts[0] if len(parts) == 1 else graph.add("Concat", *parts, axis=1)
    threshold = round_down(np.where(tree.category_start >= 0, 0.5, tree.threshold), dtype)
    leaves = (_unrolled if portable else _tree_operator)(graph, tree, values, feature, threshold)
    return graph.add("Squeeze", leaves, indices(1))


def _distinct_sides(tree: Tree, nodes: Ints, count: int) -> tuple[Flags, Ints]:
    """Whether each code goes left, for each distinct split; and which of these each node is."""
    known = tree.category_left[tree.category_start[nodes, None] + np.arange(count)]
    return np.unique(
        np.column_stack([known, tree.missing_left[nodes]]), axis=0, return_inverse=True
    )


def _tree_operator(graph: Graph, tree: Tree, values: str, feature: Ints, threshold: Floats) -> str:
    count, zeros = len(feature), [0] * tree.n_leaves
    thresholds: dict[str, Any] = {"nodes_values": threshold.tolist()}
    if threshold.dtype == np.float64:  # a plain attribute would hold them as float32
        thresholds = {"nodes_values_as_tensor": numpy_helper.from_array(threshold)}
    leaves = graph.add(
        "TreeEnsembleRegressor",
        values,
        domain=ML,
        n_targets=1,
        nodes_treeids=[0] * count,
        nodes_nodeids=range(count),
        nodes_featureids=feature.tolist(),
        nodes_modes=np.where(tree.feature < 0, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=np.maximum(tree.left, 0).tolist(),
        nodes_falsenodeids=np.maximum(tree.right, 0).tolist(),
        nodes_missing_value_tracks_true=tree.missing_left.astype(int).tolist(),
        target_treeids=zeros,
        target_ids=zeros,
        target_nodeids=np.sort(tree.leaf_nodes).tolist(),
        target_weights=tree.leaf[tree.feature < 0].astype(float).tolist(),
        **thresholds,
    )
    return graph.cast(leaves, np.int64)


def _unrolled(graph: Graph, tree: Tree, values: str, feature: Ints, threshold: Floats) -> str:
    """Descend once for each level. A leaf leads to itself."""
    features, thresholds = graph.constant(feature.astype(np.int64)), graph.constant(threshold)
    children = graph.constant(tree.nodes["children"].astype(np.int64).ravel())
    n_rows = graph.add("Gather", graph.add("Shape", values), indices(0))
    node = graph.add("Expand", indices(0), graph.add("Concat", n_rows, indices(1), axis=0))
    for _ in range(tree.depth):
        value = graph.add("GatherElements", values, graph.add("Gather", features, node), axis=1)
        left = graph.add("LessOrEqual", value, graph.add("Gather", thresholds, node))
        present = graph.add("Equal", value, value)  # tract has no IsNaN for every type
        # Children are left, right and missing, in threes.
        last = graph.add("Add", graph.add("Mul", node, np.int64(3)), np.int64(2))
        back = graph.add("Add", graph.cast(left, np.int64), graph.cast(present, np.int64))
        node = graph.add("Gather", children, graph.add("Sub", last, back))
    return graph.add("Gather", tree.leaf.astype(np.int64), node)
