"""The migration of a stream's state from format version 1 to version 2.

Version 1 saved arrays as they lay in memory, with rows padded to a multiple of four numbers.
"""

from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.model import Model
from emlr_kit.storage.document import Document, Section
from emlr_kit.storage.model import read_model
from emlr_kit.storage.version_2_model import migrate_model

_SERVICE = "emlr stream"  # its key among the notes
_BLOCKS, _BLOCK_ROWS, _BLEND_INPUTS, _SKETCH = 256, 32, 12, 8
_RIVALS, _NEW_INPUTS, _LOCAL_INPUTS, _MOTIONS = 6, 11, 6, 3  # of version 2
_FRESH_ROWS = 1_000
_SEASON_ROWS = 384
_FIRST_REGRET = 3.0  # of the rivals that had no weight of their own: they start at a twentieth
_NEW_VARIANCE = 1e-3  # of a new input's weight, so that the blend changes gently
_LEAST_WEIGHT = 0.1  # that is divided by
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
    learner = _adaptive_learner(old) if parameters["forgetting"] == "auto" else _fixed_learner(old)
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
        "learner": learner,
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


def _adaptive_learner(old: _Old) -> Document:
    """The slow filter gives the lasting equations and the blend the next row's, as they did."""
    leaves, p = old.model.n_leaves, len(old.model.spread) + 1
    vectors = old.padded("leaf_vectors", leaves, 4, p)  # batch, slow, fast, and the centre
    matrices = old.padded("leaf_matrices", leaves, 3, p, p)
    # The line with no tree, then the slow and the fast filter's corrections. Each gains a loading.
    shared = np.insert(old.padded("shared_vectors", 3, p), 1, 0, axis=1)
    shared_matrices = np.insert(old.padded("shared_matrices", 3, p, p), 1, 0, axis=1)
    shared_matrices = np.insert(shared_matrices, 1, 0, axis=2)
    learner = _blend(old) | {
        "name": "adaptive",
        "version": 1,
        "labels": old.totals["seen"],
        "newest_row": _pace(old)["newest_row"],
        "start_equations": vectors[:, 0],
        "leaf_labels": old.leaves["label"],
        "last_terms": np.zeros(p - 1),
        "season_labels": np.full(_SEASON_ROWS, np.nan),
        "season_residuals": np.full(_SEASON_ROWS, np.nan),
        "season_changes": np.zeros(_SEASON_ROWS),
        "season_correlations": np.zeros(_SEASON_ROWS),
        "season_last_residual": np.zeros(1),
        "season_length": np.zeros(1, dtype=np.int64),
    }
    for name, chosen, error in (("next_row", 4, "usual_error"), ("lasting", 1, "slow_error")):
        weights = np.eye(_RIVALS)[chosen]
        learner |= {
            f"{name}_weights": weights,
            f"{name}_regrets": _FIRST_REGRET * (1 - weights),
            f"{name}_error": np.array([old.totals[error]]),
        }
    for at, name in enumerate(("line", "slow", "fast")):
        own = slice(leaves if at else 0)
        learner |= {
            f"{name}_shared": shared[at],
            f"{name}_copied_shared": shared[at],
            f"{name}_shared_covariance": shared_matrices[at],
            f"{name}_leaves": vectors[own, at],
            f"{name}_copied_leaves": vectors[own, at],
            f"{name}_leaf_covariances": matrices[own, at],
            f"{name}_residual": np.array([old.totals["filter_residual"][at]]),
        }
    return learner


def _blend(old: _Old) -> Document:
    """The inputs that remain keep their weights and covariances, and the new ones start small."""
    saved = old.padded("blend", _BLEND_INPUTS + 2, _BLEND_INPUTS)
    weights, memory = saved[-2:]
    error = old.totals["usual_error"]
    # The fast forecast, the last label, the fast filter's residual, the label's last change, the
    # batch and line forecasts, and the leaf's labels: their old places, and their new ones.
    kept, places, residuals = [1, 4, 6, 8, 0, 2, 3], [1, 2, 3, 4, 6, 7, 8], [5, 6, 7, 9, 10, 11]
    of_features = error**2 * _gates(old)["unit_variance"]
    units = np.concatenate([np.ones(_NEW_INPUTS), of_features, [error**2] * 2, of_features])
    new_weights, covariance = np.zeros(len(units)), np.diag(_NEW_VARIANCE * units)
    new_weights[places], covariance[np.ix_(places, places)] = (
        weights[kept],
        saved[np.ix_(kept, kept)],
    )
    # One residual stands for them all.
    total = weights[residuals].sum()
    new_weights[3] = total if abs(total) > _LEAST_WEIGHT else _LEAST_WEIGHT
    residual = weights[residuals] @ memory[residuals] / new_weights[3]
    settings = _MOTIONS + old.model.n_leaves
    return {
        "memory": np.array([error, 0.0, memory[4], residual, memory[8], 0.0]),
        "blend_weights": new_weights,
        "blend_covariance": covariance,
        "blend_local_weights": np.zeros((settings, _LOCAL_INPUTS)),
        "blend_local_covariances": np.tile(_NEW_VARIANCE * np.eye(_LOCAL_INPUTS), (settings, 1, 1)),
        "usual_change": np.array([error]),
        "blend_error": np.array([error]),
    }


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
