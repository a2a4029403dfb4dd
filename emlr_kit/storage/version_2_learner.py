"""What the learner of a version 2 stream had learned, as version 3 has it.

The names of its parts are those of release 0.2.0, whose *blend* was an ARX model with more inputs.
"""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.core.signs import obey_by_covariance, pack_signs, sign_workspace
from emlr_kit.storage.document import Document, Section

_RIVALS, _INPUTS, _LOCAL_INPUTS, _MOTIONS, _SEASON_ROWS = 6, 11, 6, 3, 384
_KEPT_INPUTS, _MOVING = [1, 2, 3, 4, 5, 9, 10], 1
_STILL_BELOW, _JUMPING_ABOVE = 0.05, 2.0
_LEAST_NOISE, _LEAST_ERROR = 1e-9, 1e-3


def migrate_learner(stream: Section, batch: Model, lasting: Model) -> Document:
    """The members that change. The fixed learner's own state does not."""
    learner = stream.section("learner")
    equations = np.column_stack([lasting.level, lasting.slopes])
    if learner.choice("name", ["adaptive", "fixed"]) == "fixed":
        leaves, p = equations.shape
        information = learner.array("factors", (leaves, p, p + 1))
        equations = learner.array("equations", equations.shape)
        return {
            "equations": {
                "lasting": equations,
                "present": equations,
                "information": information[:, :, :-1],
            }
        }
    present = _present(learner, batch, stream.section("ledger").integer("rows"))
    return {
        "equations": {"lasting": equations, "present": present, "information": None},
        "learner": None,
        "arx": _arx(learner, batch),
    }


def in_leaves(model: Model, equation: Floats) -> Floats:
    """One equation from the centre of all the data, from each leaf's centre: shape (L, p)."""
    mean = model.n_rows @ model.centre / model.n_rows.sum()
    equations = np.tile(equation, (model.n_leaves, 1))
    equations[:, 0] += (model.centre - mean) * model.in_equations @ equation[1:]
    return equations


def _present(learner: Section, model: Model, row: int) -> Floats:
    """A weighted mean of the batch equations, three filters, a blend and the latest label."""
    leaves, p = model.n_leaves, len(model.spread) + 1
    batch = learner.array("start_equations", (leaves, p))
    slow, fast, line = (
        _with_loading(model, learner.array(f"{name}_shared", (p + 1,)))
        for name in ("slow", "fast", "line")
    )
    slow += learner.array("slow_leaves", (leaves, p))
    fast += learner.array("fast_leaves", (leaves, p))
    unit, _, label, residual, change, earlier_change = learner.array("memory", (_LOCAL_INPUTS,))
    one = np.tile(np.eye(p)[0], (leaves, 1))
    leaf_labels = learner.array("leaf_labels", (leaves,))[:, None] * one
    inputs = [
        *(unit * one, fast - slow, label * one - slow),
        *(each * one for each in (residual, change, earlier_change)),
        *(batch - slow, line - slow, leaf_labels - slow),
        *(each * one for each in _seasonal_inputs(learner, row)),
    ]

    weights = learner.array("blend_weights", (_INPUTS + 2 * p,))
    of_inputs, of_moves, of_terms = np.split(weights, [_INPUTS, _INPUTS + p - 1])
    local = learner.array("blend_local_weights", (_MOTIONS + leaves, _LOCAL_INPUTS))
    size = abs(change) / learner.array("usual_change", (1,))[0]
    motion = int(size >= _STILL_BELOW) + int(size > _JUMPING_ABOVE)
    of_inputs = np.tile(of_inputs, (leaves, 1))
    of_inputs[:, :_LOCAL_INPUTS] += local[motion] + local[_MOTIONS:]
    moves = np.append(-of_moves @ learner.array("last_terms", (p - 1,)), of_moves)
    blend = slow + np.einsum("lk,klp->lp", of_inputs, inputs)
    blend += in_leaves(model, moves) + _with_loading(model, of_terms)

    rivals = [batch, slow, fast, line, blend, label * one]
    present = np.tensordot(learner.array("next_row_weights", (_RIVALS,)), rivals, axes=1)
    signs = pack_signs(model.slope_signs, model.columns, model.in_equations)
    if signs.any():
        covariances = learner.array("fast_leaf_covariances", (leaves, p, p))
        for equation, covariance in zip(present, covariances, strict=True):
            obey_by_covariance(signs, covariance, equation, sign_workspace(signs, p))
    return present


def _with_loading(model: Model, shared: Floats) -> Floats:
    """As `in_leaves`, where the second coefficient is of the leaf's error over the model's."""
    least = _LEAST_ERROR if model.noise.any() else 1.0
    loadings = np.maximum(model.noise / _batch_error(model), least)
    equations = in_leaves(model, np.delete(shared, 1))
    equations[:, 0] += shared[1] * loadings
    return equations


def _batch_error(model: Model) -> float:
    size = model.target_spread or np.abs(model.level).max() or 1.0
    return float(max(np.average(model.noise, weights=model.n_rows), _LEAST_NOISE * size))


def _seasonal_inputs(learner: Section, row: int) -> Floats:
    newest = learner.integer("newest_row", low=-1)
    period = int(learner.array("season_length", (1,), np.int64)[0])
    if not newest < row <= newest + period:
        return np.zeros(2)
    labels, residuals = (
        learner.array(name, (_SEASON_ROWS,), allowed="any")
        for name in ("season_labels", "season_residuals")
    )
    place, before = (period - row) % _SEASON_ROWS, (period - newest) % _SEASON_ROWS
    return np.nan_to_num([labels[place] - labels[before], residuals[place]])


def _arx(learner: Section, model: Model) -> Document:
    """The blend, with the coefficients of the inputs that remain."""
    leaves, d = model.slopes.shape
    size, motions = _INPUTS + 2 * d + 2, _MOTIONS + leaves
    weights = learner.array("blend_weights", (size,))
    covariance = learner.array("blend_covariance", (size, size))
    local = learner.array("blend_local_weights", (motions, _LOCAL_INPUTS))
    local_covariances = learner.array(
        "blend_local_covariances", (motions, _LOCAL_INPUTS, _LOCAL_INPUTS)
    )
    weights[:_LOCAL_INPUTS] += local[_MOVING]
    kept = [*_KEPT_INPUTS, *range(_INPUTS, _INPUTS + d)]
    for gone in sorted(set(range(size)) - set(kept)):
        if covariance[gone, gone] > 0:  # condition on its coefficient being zero
            gain = covariance[gone] / covariance[gone, gone]
            weights -= gain * weights[gone]
            covariance -= np.outer(gain, covariance[gone])
    # A feature's move is now measured in batch errors for each standard deviation.
    units = np.append(np.ones(len(_KEPT_INPUTS)), model.spread / _batch_error(model))
    shared = np.vstack([weights[kept], covariance[np.ix_(kept, kept)] * units[:, None]]) * units
    weekly = len(_KEPT_INPUTS)  # the place of a new input, which an undated model does not use
    shared = np.insert(np.insert(shared, weekly, 0.0, axis=1), 1 + weekly, 0.0, axis=0)
    in_each_leaf = np.hstack([local[_MOTIONS:, None], local_covariances[_MOTIONS:, 1:]])
    memory = learner.array("memory", (_LOCAL_INPUTS,)).tolist()
    rings = ("season_labels", "season_residuals", "season_changes", "season_correlations")
    return {name: learner.fields.get(name) for name in (*rings, "newest_row")} | {
        "version": 1,
        "shared": shared,
        "leaves": in_each_leaf[:, :, 1:],
        "week": np.zeros(0),
        "updates": learner.integer("labels"),
        "error": learner.array("blend_error", (1,)).item(),
        "last_features": learner.array("last_terms", (d,)),
        "last_label": memory[2],
        "last_residual": memory[3],
        "last_change": memory[4],
        "earlier_change": memory[5],
        "season_last_residual": learner.array("season_last_residual", (1,)).item(),
        "season_period": learner.array("season_length", (1,), np.int64).item(),
    }
