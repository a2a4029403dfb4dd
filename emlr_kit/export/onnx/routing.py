"""The part of the graph that finds each row's leaf."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import numpy_helper

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model
from emlr_kit.core.tree import Tree
from emlr_kit.export.arithmetic import missing_code, sides_of, spellings, unseen_code
from emlr_kit.export.onnx.graph import ML, Graph, indices
from emlr_kit.export.onnx.precision import round_down


def missing_category(columns: Columns) -> str:
    """A string that is no category, and so can stand for a missing value."""
    text = ""
    while any(text in codes for codes in columns.codes.values()):
        text += "?"
    return text


def look_up(graph: Graph, column: str, columns: Columns, name: str, portable: bool) -> str:
    """Turn a categorical column's strings, shape (n,), into codes."""
    codes = spellings(columns, name) | {missing_category(columns): missing_code(columns, name)}
    keys = list(codes)
    unseen = unseen_code(columns, name)
    if portable:
        return match(graph, column, np.array(keys, dtype=object), list(codes.values()), unseen)
    return graph.add(
        "LabelEncoder",
        column,
        domain=ML,
        keys_strings=keys,
        values_int64s=list(codes.values()),
        default_int64=unseen,
    )


def match(graph: Graph, column: str, keys: Any, codes: list[int], unseen: int) -> str:
    """The code of the key that each value equals, by core operators. The keys are distinct."""
    matches = graph.add("Equal", graph.add("Unsqueeze", column, indices(1)), keys)
    below = unseen - np.array(codes, dtype=np.float32)
    found = graph.add("Mul", graph.cast(matches, np.float32), below)
    found = graph.add("ReduceSum", found, indices(1), keepdims=0)
    return graph.add("Sub", np.int64(unseen), graph.cast(found, np.int64))


def split_categories(model: Model) -> list[str]:
    """The categorical columns that some node splits on."""
    used = np.unique(model.tree.feature[model.tree.category_start >= 0])
    return [model.columns.features[feature] for feature in used]


def route(
    graph: Graph, model: Model, numbers: str, codes: Mapping[str, str], dtype: Any, portable: bool
) -> str:
    """Leaves of shape (n,), from numbers (n, d) and the codes of `split_categories`."""
    tree = model.tree
    if tree.n_leaves == 1:
        return graph.add("Expand", indices(0), graph.count_rows(numbers))
    # A split on a set of categories becomes a split on a column of zeros and ones.
    parts = [numbers] if model.columns.numeric else []
    width = len(model.columns.numeric)
    feature = np.maximum(tree.feature, 0)
    for name in split_categories(model):
        nodes = np.flatnonzero(tree.feature == model.columns.features.index(name))
        splits = [sides_of(model, node) for node in nodes.tolist()]
        sides, column = np.unique(splits, axis=0, return_inverse=True)
        parts.append(graph.cast(graph.add("Gather", ~sides.T, codes[name]), dtype))
        feature[nodes] = width + column.ravel()
        width = width + len(sides)
    values = graph.concat(parts, axis=1)
    threshold = round_down(np.where(tree.category_start >= 0, 0.5, tree.threshold), dtype)
    leaves = (_unrolled if portable else _tree_operator)(graph, tree, values, feature, threshold)
    return graph.add("Squeeze", leaves, indices(1))


def _tree_operator(graph: Graph, tree: Tree, values: str, feature: Ints, threshold: Floats) -> str:
    count = len(feature)
    zeros = [0] * tree.n_leaves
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
    features = graph.constant(feature.astype(np.int64))
    thresholds = graph.constant(threshold)
    children = graph.constant(tree.nodes["children"].astype(np.int64).ravel())
    node = graph.add("Expand", indices(0), graph.concat([graph.count_rows(values), indices(1)]))
    for _ in range(tree.depth):
        value = graph.add("GatherElements", values, graph.add("Gather", features, node), axis=1)
        left = graph.add("LessOrEqual", value, graph.add("Gather", thresholds, node))
        present = graph.add("Equal", value, value)  # tract has no IsNaN for every type
        # Children are left, right and missing, in threes.
        last = graph.add("Add", graph.add("Mul", node, np.int64(3)), np.int64(2))
        back = graph.add("Add", graph.cast(left, np.int64), graph.cast(present, np.int64))
        node = graph.add("Gather", children, graph.add("Sub", last, back))
    return graph.add("Gather", tree.leaf.astype(np.int64), node)
