"""What the explorer shows: a model and rows, as JSON and one block of float64."""

from typing import Any

import numpy as np

from emlr_kit.core.description import equation_text
from emlr_kit.core.model import Model
from emlr_kit.core.rules import bounds_of, condition_texts
from emlr_kit.core.tables import as_numbers

MAX_ROWS = 100_000
MAX_CELLS = 8_000_000


class Scene:
    """Rows are routed here, in float64, so that the page shows the leaves that Python gives."""

    def __init__(self, model: Model, X: Any, y: Any) -> None:
        self.model = model
        self.rows = np.array(model.columns.encode(X))  # a copy, since X may change later
        self.leaves = model.route(self.rows)
        self.predictions = model.predict(self.rows, self.leaves)
        self.y = None if y is None else as_numbers(np.array(y).ravel(), model.target)
        n = len(self.rows)
        if self.y is not None and len(self.y) != n:
            raise ValueError(f"X has {n} rows, but y has {len(self.y)}.")
        self.counts = np.bincount(self.leaves, minlength=model.n_leaves)
        most = min(MAX_ROWS, MAX_CELLS // self.rows.shape[1])
        self.shown = np.arange(n)
        if n > most:
            self.shown = np.sort(np.random.default_rng(0).choice(n, most, replace=False))

    def pack(self) -> tuple[dict[str, Any], bytes]:
        """The description, whose "arrays" give each array's start and length in the bytes."""
        model, columns = self.model, self.model.columns
        arrays = {name: np.ravel(values) for name, values in self._arrays().items()}
        ends = np.cumsum([len(values) for values in arrays.values()]).tolist()
        description = {
            "target": model.target,
            "features": columns.features,
            "categories": list(columns.categories.values()),
            "targetSpread": model.target_spread or 1.0,
            "totalRows": len(self.rows),
            "leaves": [self._leaf(leaf) for leaf in range(model.n_leaves)],
            "arrays": {
                name: [end - len(values), len(values)]
                for (name, values), end in zip(arrays.items(), ends, strict=True)
            },
        }
        return description, np.concatenate(list(arrays.values()), dtype="<f8").tobytes()

    def row(self, position: int) -> dict[str, Any]:
        """One row as text, which JSON carries whatever its values."""
        actual = np.nan if self.y is None else self.y[position]
        cells = [str(value).replace("inf", "Infinity") for value in (*self.rows[position], actual)]
        return {"position": position, "values": cells[:-1], "actual": cells[-1]}

    def _leaf(self, leaf: int) -> dict[str, Any]:
        return {
            "conditions": condition_texts(self.model, bounds_of(self.model, leaf)),
            "equation": equation_text(self.model, leaf, digits=4),
            "exact": equation_text(self.model, leaf),
        }

    def _arrays(self) -> dict[str, Any]:
        model, tree, shown = self.model, self.model.tree, self.shown
        input_limits, output_limits = model.enforced_limits
        errors = model.noise
        if self.y is not None:
            known = np.isfinite(self.y)
            leaves, size = self.leaves[known], model.n_leaves
            total = np.bincount(leaves, np.abs(self.y - self.predictions)[known], size)
            with np.errstate(invalid="ignore"):
                errors = total / np.bincount(leaves, minlength=size)
        return {
            "feature": tree.feature,
            "threshold": tree.threshold,
            "left": tree.left,
            "right": tree.right,
            "missingLeft": tree.missing_left,
            "categoryStart": tree.category_start,
            "categoryLeft": tree.category_left,
            "nodeLeaf": tree.leaf,
            "level": model.level,
            "centre": model.centre,
            "slopes": model.slopes,
            "inputLimits": input_limits,
            "trainedLimits": model.input_limits,
            "outputLimits": output_limits,
            "spread": model.spread,
            "importances": model.importances,
            "trainedRows": model.n_rows,
            "counts": self.counts,
            "errors": errors,
            "positions": shown,
            "cells": self.rows[shown].T,
            "leaf": self.leaves[shown],
            "predicted": self.predictions[shown],
            "actual": [] if self.y is None else self.y[shown],
        }
