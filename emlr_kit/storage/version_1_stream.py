"""The migration of a stream's state from format version 1 to version 2.

Version 1 saved arrays as they lay in memory, with rows padded to a multiple of four numbers. The
adaptive learner is not rebuilt: its equations are handed on as version 3 has them.
"""

from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.model import Model
from emlr_kit.storage.document import Document, Section
from emlr_kit.storage.model import read_model
from emlr_kit.storage.version_2_learner import in_leaves
from emlr_kit.storage.version_2_model import migrate_model

_SERVICE = "emlr stream"  # its key among the notes
_BLOCKS, _BLOCK_ROWS, _BLEND_INPUTS, _SKETCH = 256, 32, 12, 8
_FRESH_ROWS = 1_000
_NO_LABEL = 1e300  # what version 2's gates hold until one has come


def _record(*runs: tuple[str, str]) -> list[Any]:
    return [(name, kind) for kind, names in runs for name in names.split()]


_STREAM = np.dtype(
    [
        *_record(
            ("f8", "forgetting coverage"),
            ("i8", "robust guarded"),
            ("f8", "least_error"),
            ("i8", "seen warm_up_rows skipped wild_labels wild_inputs predicted"),
            ("i8", "seen_at_prediction seen_at_match last_match newest_match"),
            ("f8", "last_key"),
            ("i8", "repeats rows_out_of_range"),
            ("f8", "error usual_error slow_error fast_error residual"),
        ),
        ("filter_residual", "f8", 3),
        *_record(
            ("f8", "interval_error allowance"),
            ("i8", "refused"),
            ("f8", "slack_below slack_above width strain strained_rows"),
        ),
    ]
)
_LEAF = np.dtype(
    _record(
        ("f8", "low high noise label relative_error"),
        ("i8", "seen scored"),
        ("f8", "weight error strain strained_rows traffic"),
        ("i8", "last_visit"),
    )
)


class _Old(NamedTuple):
    saved: Section
    model: Model
    totals: dict[str, Any]
    leaves: Records
    rows: int  # how many have come
    newest_labelled: int

    def padded(self, key: str, *shape: int) -> Floats:
        return self.saved.array(key, (*shape[:-1], -(-shape[-1] // 4) * 4))[..., : shape[-1]]


def migrate_stream(saved: Section, batch: Document) -> Document:
    """`batch` is the batch model, already migrated."""
    model = read_model(Section(migrate_model(Section(batch, "model/")), "model/"))
    notes = dict(saved.get("notes", dict))
    record = saved.array("stream", (1,), _STREAM)[0]
    totals = {name: record[name].tolist() for name in _STREAM.names or ()}
    waiting = _take_waiting_rows(notes)
    rows = max(totals["predicted"], totals["seen"] + totals["skipped"] + len(waiting))
    # Its forecasts were known only by a hash of their rows, so just their number carries over.
    late = totals["predicted"] - 1 - totals["newest_match"] if totals["newest_match"] >= 0 else 0
    newest = rows - 1 - max(late, len(waiting))
    old = _Old(saved, model, totals, saved.array("leaves", (model.n_leaves,), _LEAF), rows, newest)
    parameters = saved.get("params", dict)
    adaptive = parameters["forgetting"] == "auto"
    examples = saved.get("warm_up", list) if "warm_up" in saved else None
    encoded = [model.columns.encode_cells(Section({"row": x}).get("row", dict)) for x, _ in waiting]
    return {
        "parameters": parameters | {"key": None},
        "notes": notes,
        "had_model": saved.get("had_model", bool),
        "batch": batch,
        "warm_up": None
        if examples is None
        else {"rows": [{"cells": x, "label": y, "weight": w} for x, y, w in examples]},
        "backlog": {
            "rows": np.array(encoded).reshape(len(waiting), len(model.columns.features)),
            "labels": np.array([label for _, label in waiting], dtype=np.float64),
            "numbers": np.arange(rows - len(waiting), rows, dtype=np.int64),
        },
        "new_categories": {"rows": 0, "counts": []},
        **(
            {"equations": _adaptive_equations(old)}
            if adaptive
            else {"learner": _fixed_learner(old)}
        ),
        "gates": _gates(old),
        "standstill": {"stop_centre": np.zeros(_SKETCH), "last_sketch": np.zeros(_SKETCH)},
        "ledger": _ledger(old),
        "pace": _pace(old),
        "intervals": _intervals(old),
        "health": _health(old),
    }


def _take_waiting_rows(notes: Document) -> list[Any]:
    """`emlr stream` kept the rows whose labels were not yet due among the notes."""
    if not isinstance(notes.get(_SERVICE), dict):
        return []
    notes[_SERVICE] = dict(notes[_SERVICE])
    return list(notes[_SERVICE].pop("waiting", ()))


def _adaptive_equations(old: _Old) -> Document:
    """Its slow filter gave the lasting equations, and a regression on the others the present."""
    model = old.model
    leaves, p = model.n_leaves, len(model.spread) + 1
    batch, slow, fast, _ = old.padded("leaf_vectors", leaves, 4, p).swapaxes(0, 1)
    # A line with no tree, and each filter's correction, all from the centre of all the data.
    line, slow_shared, fast_shared = (
        in_leaves(model, each) for each in old.padded("shared_vectors", 3, p)
    )
    slow, fast = slow + slow_shared, fast + fast_shared
    weights, memory = old.padded("blend", _BLEND_INPUTS + 2, _BLEND_INPUTS)[-2:]
    constant = np.eye(p)[0]
    rivals = batch, fast, line, np.outer(old.leaves["label"], constant), memory[4] * constant
    present = slow + sum(
        weight * (each - slow) for weight, each in zip(weights, rivals, strict=False)
    )
    present[:, 0] += weights[len(rivals) :] @ memory[len(rivals) :]
    return {"lasting": slow, "present": present, "information": None}


def _fixed_learner(old: _Old) -> Document:
    leaves, p = old.model.n_leaves, len(old.model.spread) + 1
    equations = old.padded("leaf_vectors", leaves, 4, p)[:, 1]
    matrices = old.saved.array("leaf_matrices", (leaves, 2, p, p + 1))
    return {
        "name": "fixed",
        "version": 1,
        "equations": equations,
        "copied_equations": equations,
        "solutions": equations,
        "factors": matrices[:, 0],
        "free_directions": matrices[:, 1, :, :p],
        "updates": old.leaves["seen"],
    }


def _gates(old: _Old) -> Document:
    features = old.saved.array("features", (8, len(old.model.spread)), allowed="infinite")
    kept = ("rows_out_of_range", "residual", "allowance", "slack_below", "slack_above")
    return {name: old.totals[name] for name in kept} | {
        "labels_refused": old.totals["refused"],
        "last_label": _NO_LABEL,
        "last_far_label": _NO_LABEL,
        "leaf_residuals": old.totals["residual"] * old.leaves["relative_error"],
        "input_limits": features[:2],
        "spread": features[3],
        "excursions": features[5],
        "last_excursions": features[6],
        "unit_variance": features[7],
        "target_bounds": np.array([-np.inf, np.inf]),
        "beyond_bounds": np.zeros(2),
    }


def _ledger(old: _Old) -> Document:
    return {
        "rows": old.rows,
        "last_labelled": old.newest_labelled,
        "newest_labelled": old.newest_labelled,
        "rows_at_label": old.rows,
        "numbers": np.zeros(0, dtype=np.int64),
        "mismatch": np.zeros(0),
        "lag_memory": np.zeros(0),
        "lag_memory_before_trial": np.zeros(0),
    }


def _pace(old: _Old) -> Document:
    """Version 1 did not know its pace, so its latest label counts as fresh for a good while."""
    newest = max(old.newest_labelled, 0) if old.totals["seen"] else -1
    return {
        "newest_row": newest,
        "gap": float(old.rows - newest + _FRESH_ROWS),
        "unlabelled_rows": np.zeros(old.model.n_leaves),
    }


def _intervals(old: _Old) -> Document:
    fresh = old.totals["interval_error"]
    lasting = fresh * old.totals["slow_error"] / old.totals["usual_error"]
    return {
        "widths": np.full((2, 2), old.totals["width"]),
        "errors": np.array([fresh, lasting, lasting]),
        "relative_errors": old.leaves["relative_error"],
    }


def _health(old: _Old) -> Document:
    totals, leaves, means = old.totals, old.leaves, old.saved.array("blocks", (_BLOCKS,))
    finished, begun = divmod(totals["seen"], _BLOCK_ROWS)
    blocks = finished - (finished - np.arange(_BLOCKS)) % _BLOCKS  # that each place holds
    return {name: totals[name] for name in ("skipped", "wild_labels", "wild_inputs")} | {
        "rows": totals["seen"],
        "labels": totals["seen"],
        "judged_labels": totals["seen"],
        "warm_up_labels": totals["warm_up_rows"],
        "rows_at_label": old.rows,
        "forecast_error": totals["strain"],
        "batch_error": float(means[(finished - 1) % _BLOCKS]) if finished else 1.0,
        "lasting_error": totals["strain"],
        "high_rows": totals["strained_rows"],
        "blocks": finished,
        "block_sum": float(means[finished % _BLOCKS] * _BLOCK_ROWS) if begun else 0.0,
        "block_labels": begun,
        "block_rows": begun,
        "block_means": means,
        "block_ends": np.maximum(blocks + 1, 0) * _BLOCK_ROWS,
        "leaf_labels": leaves["seen"],
        "leaf_weights": leaves["weight"],
        "leaf_recent_errors": leaves["error"],
        "leaf_lasting_errors": leaves["strain"],
        "leaf_high_rows": leaves["strained_rows"],
        "leaf_traffic": leaves["traffic"],
        "leaf_last_visits": leaves["last_visit"],
    }
