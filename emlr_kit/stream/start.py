"""The state of a stream that has learned nothing beyond its batch model."""

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.factors import absorb, find_free_directions
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.model import Model
from emlr_kit.core.vectors import aligned
from emlr_kit.storage import Section
from emlr_kit.stream import state as at
from emlr_kit.stream.blend import BLEND_VARIANCE
from emlr_kit.stream.filters import LEAF_HEAD_START, LEAF_VARIANCE, SHARED_VARIANCE
from emlr_kit.stream.state import State


def start(model: Model, forgetting: float, robust: bool, coverage: float) -> State:
    """`forgetting` is zero for "auto"."""
    p = len(model.spread) + 1
    features = np.zeros((8, p - 1))
    features[[at.LOW, at.HIGH]] = model.input_limits
    features[at.MEAN] = np.average(model.centre, axis=0, weights=model.n_rows)
    features[at.SPREAD], features[at.IN_EQUATIONS] = model.spread, model.in_equations

    equations = np.column_stack([model.level, model.slopes])
    centres = np.insert(model.centre, 0, 0.0, axis=1)
    spread = np.append(1.0, np.where(model.spread > 0, model.spread, np.inf))
    scale = np.append(True, model.in_equations) / spread
    features[at.UNIT_VARIANCE] = scale[1:] ** 2
    shared_vectors = np.zeros((3, p))
    shared_vectors[at.LINE, 0] = np.average(model.level, weights=model.n_rows)

    blend = np.zeros((at.INPUTS + 2, at.INPUTS))
    np.fill_diagonal(blend, BLEND_VARIANCE)
    blend[at.MEMORY, at.LAST_LABEL] = shared_vectors[at.LINE, 0]
    stream, leaf_records = _records(model, forgetting, robust, coverage)
    return State(
        nodes=model.tree.nodes,
        category_left=model.tree.category_left.astype(bool),
        stream=stream,
        leaves=leaf_records,
        features=features,
        leaf_vectors=aligned(np.stack([equations, equations, equations, centres], axis=1)),
        leaf_matrices=_factors(model, equations)
        if forgetting
        else aligned(_covariances(model, scale)),
        shared_vectors=aligned(shared_vectors),
        shared_matrices=aligned(np.stack([_diagonal(each, scale) for each in SHARED_VARIANCE])),
        blend=aligned(blend),
        pending=np.zeros((at.PENDING_ROWS, at.FORECAST)),
        pending_index=np.zeros(4 * at.PENDING_ROWS, dtype=np.int64),
        blocks=np.zeros(at.BLOCKS),
        scratch=aligned(np.zeros((5, max(p + 1, at.FORECAST)))),
    )


def resume(state: State, saved: Section) -> None:
    """Overwrite a fresh state with a saved one of the same model."""
    for name in at.LEARNED:
        array = getattr(state, name)
        array[:] = saved.array(name, array.shape, array.dtype, "any")


def _records(
    model: Model, forgetting: float, robust: bool, coverage: float
) -> tuple[Records, Records]:
    size = model.target_spread or float(np.abs(model.level).max()) or 1.0
    noise = max(float(np.average(model.noise, weights=model.n_rows)), 1e-9 * size)
    stream = np.zeros(1, at.STREAM)
    stream["forgetting"], stream["coverage"] = forgetting, coverage
    stream["robust"], stream["guarded"] = robust, model.guarded
    for name in at.STREAM.names or ():
        if name.endswith(("error", "residual")):
            stream[name] = noise
    stream["least_error"] = 1e-3 * noise
    stream["allowance"] = 0.1 * size
    stream["width"] = np.interp(coverage, COVERAGES, model.error_quantiles.mean(axis=0)) or 2.0
    stream["last_match"] = stream["newest_match"] = -2
    stream["seen_at_match"] = -(2**40)
    stream["strain"] = 1.0

    leaves = np.zeros(model.n_leaves, at.LEAF)
    leaves["low"], leaves["high"] = model.output_limits
    leaves["noise"] = np.maximum(model.noise, 1e-3 * noise) if model.noise.any() else noise
    leaves["relative_error"] = leaves["noise"] / noise
    leaves["strain"], leaves["label"] = 1.0, model.level
    return stream, leaves


def _diagonal(variances: tuple[float, float], scale: Floats) -> Floats:
    level, slope = variances
    return np.diag(np.append(level, slope * scale[1:] ** 2))


def _covariances(model: Model, scale: Floats) -> Floats:
    """Each leaf's batch covariance, then those that its slow and fast filters start from."""
    root = model.information * scale
    # The small ridge bounds the covariance in directions that the leaf's rows never varied in.
    batch = np.linalg.inv(root.transpose(0, 2, 1) @ root + 1e-2 * np.eye(len(scale)))
    batch = (batch + batch.transpose(0, 2, 1)) / 2 * np.outer(scale, scale)
    doubts = [LEAF_HEAD_START * _diagonal(each, scale) for each in LEAF_VARIANCE]
    return np.stack([batch + doubt for doubt in doubts], axis=1)


def _factors(model: Model, equations: Floats) -> Floats:
    leaves, p = equations.shape
    rows = np.concatenate([model.information, model.information @ equations[:, :, None]], axis=2)
    matrices = np.zeros((leaves, 2, p, p + 1))
    for leaf, (factor, free) in enumerate(matrices):
        for row in rows[leaf]:
            absorb(factor, row, model.centre[leaf])
        find_free_directions(factor, free)
    return matrices
