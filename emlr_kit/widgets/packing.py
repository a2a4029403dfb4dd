"""A scene as the page takes it: JSON, and one block of float64."""

from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.intervals import normal_quantile
from emlr_kit.core.model import STATUSES
from emlr_kit.widgets.scene import Scene
from emlr_kit.widgets.terms import PageTerms, as_text
from emlr_kit.widgets.wording import model_texts


class Package:
    """`description["arrays"]` gives each array's start and length in `data`.

    A row's cells are its features, then its time and what the terms' formulas recall.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        model = scene.model
        terms = PageTerms(scene)
        self._cells = np.column_stack([scene.rows, *terms.cells]) if terms.cells else scene.rows
        self._cells, categories = _with_unseen(scene, self._cells)
        arrays = {name: np.ravel(values) for name, values in self._arrays().items()}
        ends = np.cumsum([len(values) for values in arrays.values()]).tolist()
        self.data = np.concatenate(list(arrays.values()), dtype="<f8").tobytes()
        self.description = model_texts(model) | {
            "inputs": len(model.columns.inputs),
            "terms": terms.descriptions,
            "steps": terms.steps,
            "timeCell": terms.time_cell,
            "timeName": model.columns.clock and model.columns.clock.name,
            "hasMemory": model.columns.has_memory,
            "categories": categories,
            "knownCategories": list(map(len, model.columns.categories.values())),
            "statuses": STATUSES,
            "coverage": scene.coverage,
            "normalQuantile": normal_quantile(scene.coverage),
            "largest": LARGEST,
            "targetSpread": model.target_spread or 1.0,
            "totalRows": len(scene.rows),
            "ordered": scene.ordered,
            "newestFirst": scene.newest_first,
            "notes": scene.notes,
            "arrays": {
                name: [end - len(values), len(values)]
                for (name, values), end in zip(arrays.items(), ends, strict=True)
            },
        }

    def row(self, position: int) -> dict[str, Any]:
        """One row, which may lie outside the sample shown."""
        y = self._scene.y
        return {
            "position": position,
            "values": list(map(as_text, self._cells[position])),
            "actual": as_text(np.nan if y is None else y[position]),
        }

    def _arrays(self) -> dict[str, Any]:
        scene = self._scene
        model = scene.model
        tree = scene.model.tree
        shown = scene.shown
        input_limits, output_limits = model.enforced_limits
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
            "targetBounds": model.target_bounds,
            "missingCodes": model.columns.input_codes,
            "missingError": model.missing_error,
            "reaches": model.reaches(scene.coverage),
            "spread": model.spread,
            "importances": model.importances,
            "trainedRows": model.n_rows,
            "counts": scene.counts,
            "errors": scene.leaf_errors(),
            "positions": shown,
            "cells": self._cells[shown].T,
            "leaf": scene.leaves[shown],
            "predicted": scene.predictions[shown],
            "lower": scene.intervals[shown, 0],
            "upper": scene.intervals[shown, 1],
            "status": scene.status[shown],
            "actual": [] if scene.y is None else scene.y[shown],
            "times": [] if scene.dates is None else _milliseconds(scene.dates[shown]),
        }


def _with_unseen(scene: Scene, cells: Floats) -> tuple[Floats, list[list[str]]]:
    """Give unseen categories codes after the known ones, and return each column's labels."""
    columns = scene.model.columns
    labels = []
    cells = cells.copy() if columns.categories else cells
    for feature, (name, known) in enumerate(columns.categories.items(), len(columns.numeric)):
        codes, found = scene.labels[name]
        unseen = [code for code, label in enumerate(found) if columns.is_unseen(name, label)]
        # A page holds nothing of the rows that it does not show, so theirs share one last label.
        named = np.intersect1d(unseen, codes[scene.shown]).astype(int)
        cells[np.isin(codes, unseen), feature] = len(known) + len(named)
        is_named = np.isin(codes, named)
        cells[is_named, feature] = len(known) + np.searchsorted(named, codes[is_named])
        others = ["(unseen)"] if len(named) < len(unseen) else []
        labels.append([*known, *(f"{found[code]} (unseen)" for code in named), *others])
    return cells, labels


def _milliseconds(dates: pd.DatetimeIndex) -> Floats:
    since = dates.tz_localize(None).as_unit("us") - pd.Timestamp("1970-01-01")
    return np.asarray(since / pd.Timedelta(milliseconds=1))
