"""A stream's present state as a model: one equation in each leaf."""

from dataclasses import replace

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.model import Model
from emlr_kit.stream import state as at
from emlr_kit.stream.state import State


def snapshot(batch: Model, state: State, long_term: bool = False) -> Model:
    """A model that predicts as the stream does now, and shares no memory with its state.

    With `long_term` it has the slow filter's equations alone.
    """
    stream, leaves = state.stream[0], state.leaves
    equations = blended_equations(state, long_term)
    noise = stream["interval_error"] * leaves["relative_error"]
    noise *= stream["slow_error"] / stream["usual_error"] if long_term else 1
    # The batch quantiles keep their shape, and pass through the width that the stream has found.
    shape = batch.error_quantiles.mean(axis=0)
    shape = shape if shape[1] > 0 else COVERAGES
    information = batch.information
    if stream["forgetting"]:
        information = state.leaf_matrices[:, at.FACTOR, :, :-1].copy()
    return replace(
        batch,
        level=equations[:, 0].copy(),
        slopes=equations[:, 1:].copy(),
        input_limits=state.features[[at.LOW, at.HIGH]],
        output_limits=np.stack(
            [leaves["low"] - stream["slack_below"], leaves["high"] + stream["slack_above"]]
        ),
        n_rows=batch.n_rows + leaves["weight"],
        information=information,
        noise=noise,
        error_quantiles=np.tile(shape, (2, 1))
        * stream["width"]
        / np.interp(stream["coverage"], COVERAGES, shape),
        validation="stream",
        spread=state.features[at.SPREAD].copy(),
    )


def blended_equations(state: State, long_term: bool = False) -> Floats:
    """Each leaf's [level, slopes], shape (L, p)."""
    p = state.features.shape[1] + 1
    vectors, (weights, memory) = state.leaf_vectors[:, :, :p], state.blend[at.WEIGHTS :]
    shifts = (vectors[:, at.CENTRE, 1:] - state.features[at.MEAN]) * state.features[at.IN_EQUATIONS]

    def shared(which: int) -> Floats:
        equations = np.tile(state.shared_vectors[which, :p], (len(vectors), 1))
        equations[:, 0] += shifts @ state.shared_vectors[which, 1:p]
        return equations

    slow, fast = (vectors[:, which] + shared(which) for which in (at.SLOW, at.FAST))
    if long_term:
        return np.asarray(slow)
    labels = np.zeros((2, *slow.shape))
    labels[0, :, 0], labels[1, :, 0] = state.leaves["label"], memory[at.LAST_LABEL]
    rivals = np.stack([vectors[:, at.BATCH], fast, shared(at.LINE), *labels])
    blended: Floats = slow + np.tensordot(weights[: at.RESIDUALS], rivals - slow, axes=1)
    blended[:, 0] += weights[at.RESIDUALS :] @ memory[at.RESIDUALS :]
    return blended
