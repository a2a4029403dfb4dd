"""A scene as the page takes it: JSON, and one block of float64."""

from typing import Any

import numpy as np

from emlr_kit.core.arrays import LARGEST
from emlr_kit.core.intervals import normal_quantile
from emlr_kit.core.model import STATUSES
from emlr_kit.widgets.comparison import Comparison
from emlr_kit.widgets.doubts import describe_doubts
from emlr_kit.widgets.effects import MOST_INPUTS, find_effects
from emlr_kit.widgets.scene import Cells, Scene, milliseconds
from emlr_kit.widgets.terms import PageTerms, as_text
from emlr_kit.widgets.wording import model_texts


class Package:
    """`description["arrays"]` gives each array's start and length in `data`."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        model = scene.model
        self._cells = Cells(scene.rows.T)
        terms = PageTerms(scene, self._cells)
        doubts = describe_doubts(scene, self._cells)
        categories = _name_unseen(scene, self._cells)
        arrays = {name: np.ravel(values) for name, values in self._arrays().items()}
        ends = np.cumsum([len(values) for values in arrays.values()]).tolist()
        self.data = np.concatenate(list(arrays.values()), dtype="<f8").tobytes()
        self.description = model_texts(scene) | {
            "width": len(self._cells),
            **Comparison(scene).for_timeline(),
            "doubts": doubts,
            "effects": find_effects(scene),
            "inputsNotDrawn": max(len(model.columns.required) - MOST_INPUTS, 0),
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
            "values": [as_text(column[position]) for column in self._cells],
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
            "cells": [column[shown] for column in self._cells],
            "numbers": [] if scene.numbers is None else scene.numbers[shown],
            "leaf": scene.leaves[shown],
            "predicted": scene.predictions[shown],
            "lower": scene.intervals[shown, 0],
            "upper": scene.intervals[shown, 1],
            "status": scene.status[shown],
            "actual": [] if scene.y is None else scene.y[shown],
            "times": [] if scene.dates is None else milliseconds(scene.dates[shown]),
        }


def _name_unseen(scene: Scene, cells: Cells) -> list[list[str]]:
    """Give unseen categories codes after the known ones, and return each column's labels."""
    columns = scene.model.columns
    labels = []
    for feature, (name, known) in enumerate(columns.categories.items(), len(columns.numeric)):
        codes, found = scene.labels[name]
        unseen = [code for code, label in enumerate(found) if columns.is_unseen(name, label)]
        # A page holds nothing of the rows that it does not show, so theirs share one last label.
        named = np.intersect1d(unseen, codes[scene.shown]).astype(int)
        cells[feature] = np.where(np.isin(codes, unseen), len(known) + len(named), cells[feature])
        is_named = np.isin(codes, named)
        cells[feature][is_named] = len(known) + np.searchsorted(named, codes[is_named])
        others = ["(unseen)"] if len(named) < len(unseen) else []
        labels.append([*known, *(f"{found[code]} (unseen)" for code in named), *others])
    return labels
