"""The learner behind `forgetting="auto"`: three filters, blended with the latest labels."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.model import Model
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import equations_of, mean_of, noise_of, unit_variance_of
from emlr_kit.stream.learners import blend as at
from emlr_kit.stream.learners.blend import STUCK_ROWS, Blend, learn_blend, start_blend
from emlr_kit.stream.learners.contract import UNPLACED, Label, Learned, Terms
from emlr_kit.stream.learners.filters import (
    FAST,
    LINE,
    SLOW,
    Filter,
    Lesson,
    learn_filter,
    predict_filter,
    start_filter,
)
from emlr_kit.stream.learners.rls import dot

_BEHIND = 1.25  # the slow filter forgets faster while its error is this many times the fast one's
_CATCH_UP_FADE = 0.05  # by up to this much
_MEMORY_RATES = (0.3, 0.05, 0.01)  # of the running means of residuals; the first of labels too
_RIDGE = 1e-2  # bounds the covariance in directions that a leaf's rows never varied in

NAME, VERSION = "adaptive", 1
SCHEMA = {
    "newest_row": Field("scalars.newest_row"),
    "start_equations": Field("batch"),
    "start_covariances": Field("batch_covariances"),
    "leaf_labels": Field("leaf_labels"),
    "memory": Field("memory"),
    "blend_weights": Field("blend.weights"),
    "blend_covariance": Field("blend.covariance"),
    **{
        f"{name}_error": Field(f"blend.errors.{name}", "positive")
        for name in ("recent", "usual", "slow", "fast")
    },
    **{
        f"{name}_{part}": Field(f"{name}.{part}", "positive" if part == "residual" else "finite")
        for name in ("slow", "fast", "line")
        for part in ("shared", "shared_covariance", "leaves", "leaf_covariances", "residual")
    },
}


class Adaptive(NamedTuple):
    slow: Filter
    fast: Filter
    line: Filter
    blend: Blend
    batch: Floats  # (L, p): the equations that it started from
    batch_covariances: Floats  # (L, p, p)
    leaf_labels: Floats  # (L,): the mean of each leaf's last few labels
    memory: Floats  # (INPUTS,): the blend's inputs that come from the latest labels
    scalars: Records  # (1,)
    gains: Floats  # room for two vectors
    robust: bool
    least_error: float


def start(model: Model, robust: bool) -> Adaptive:
    batch, noise, unit_variance = equations_of(model), noise_of(model), unit_variance_of(model)
    scale = np.sqrt(np.append(1.0, unit_variance))
    root = model.information * scale
    inverse = np.linalg.inv(root.transpose(0, 2, 1) @ root + _RIDGE * np.eye(len(scale)))
    covariances = (inverse + inverse.transpose(0, 2, 1)) / 2 * np.outer(scale, scale)
    line = start_filter(LINE, batch[:0], covariances[:0], unit_variance, noise.overall)
    memory = np.zeros(at.INPUTS)
    line.shared[0] = memory[at.LAST_LABEL] = np.average(model.level, weights=model.n_rows)
    return Adaptive(
        slow=start_filter(SLOW, batch, covariances, unit_variance, noise.overall),
        fast=start_filter(FAST, batch, covariances, unit_variance, noise.overall),
        line=line,
        blend=start_blend(noise),
        batch=batch,
        batch_covariances=np.ascontiguousarray(covariances),
        leaf_labels=model.level.copy(),
        memory=memory,
        scalars=np.array([(-1,)], [("newest_row", "i8")]),
        gains=np.zeros((2, max(len(scale), at.INPUTS))),
        robust=bool(robust),
        least_error=noise.least,
    )


def record_size(learner: Adaptive) -> int:
    return at.INPUTS + 1


def equations(learner: Adaptive, batch: Model, row: int, lasting: bool) -> Learned:
    shifts = (batch.centre - mean_of(batch)) * batch.in_equations

    def in_leaves(own: Filter) -> Floats:
        equations = np.tile(own.shared, (batch.n_leaves, 1))
        equations[:, 0] += shifts @ own.shared[1:]
        return equations + own.leaves if len(own.leaves) else equations

    slow, errors = in_leaves(learner.slow), learner.blend.errors[0]
    if lasting:
        return Learned(slow, batch.information, float(errors["slow"] / errors["usual"]))
    weights, labels = learner.blend.weights, np.zeros((2, *slow.shape))
    labels[0, :, 0], labels[1, :, 0] = learner.leaf_labels, learner.memory[at.LAST_LABEL]
    rivals = np.stack([learner.batch, in_leaves(learner.fast), in_leaves(learner.line), *labels])
    blended = slow + np.tensordot(weights[: at.RESIDUALS], rivals - slow, axes=1)
    blended[:, 0] += weights[at.RESIDUALS :] @ learner.memory[at.RESIDUALS :]
    return Learned(blended, batch.information, 1.0)


@inline
def forecast(learner: Adaptive, terms: Terms, leaf: int, row: int, record: Floats) -> float:
    record[at.BASE] = slow = predict_filter(learner.slow, terms, leaf)
    record[at.BATCH_INPUT] = dot(learner.batch[leaf], terms.local) - slow
    record[at.FAST_INPUT] = predict_filter(learner.fast, terms, leaf) - slow
    record[at.LINE_INPUT] = predict_filter(learner.line, terms, leaf) - slow
    record[at.LEAF_LABEL] = learner.leaf_labels[leaf] - slow
    record[at.LAST_LABEL] = learner.memory[at.LAST_LABEL] - slow
    for k in range(at.RESIDUALS, at.INPUTS):
        record[k] = learner.memory[k]
    return slow + dot(learner.blend.weights, record)


@inline
def update(learner: Adaptive, terms: Terms, label: Label, now: Floats, made: Floats) -> None:
    y, leaf, robust, least = label.y, label.leaf, learner.robust, learner.least_error
    if label.step:  # let the level that all leaves share take it at once
        for own in (learner.slow, learner.fast, learner.line):
            own.shared_covariance[0, 0] += label.step**2
    if label.tested:
        learn_blend(learner.blend, made, label, robust, least, learner.gains[0])

    errors, batch, gains = learner.blend.errors[0], learner.batch_covariances[leaf], learner.gains
    lasting = label.weight if label.in_range and label.repeats <= STUCK_ROWS else 0.0
    fade = _CATCH_UP_FADE * min(max(errors.slow / errors.fast - _BEHIND, 0.0), 1.0)
    lesson = Lesson(y, leaf, lasting, fade, robust, least)
    slow = learn_filter(learner.slow, SLOW, terms, lesson, batch, gains)
    lesson = Lesson(y, leaf, label.weight, 0.0, robust, least)
    fast = learn_filter(learner.fast, FAST, terms, lesson, batch, gains)
    lesson = Lesson(y, leaf, lasting, 0.0, robust, least)
    line = learn_filter(learner.line, LINE, terms, lesson, batch, gains)
    learner.leaf_labels[leaf] += _MEMORY_RATES[0] * (y - learner.leaf_labels[leaf])

    scalars, memory = learner.scalars[0], learner.memory
    if label.row != UNPLACED and label.row >= scalars.newest_row:
        memory[at.RESIDUALS], memory[at.RESIDUALS + 1], memory[at.RESIDUALS + 2] = slow, fast, line
        memory[at.LABEL_CHANGE] = y - memory[at.LAST_LABEL] if scalars.newest_row >= 0 else 0.0
        memory[at.LAST_LABEL], scalars.newest_row = y, label.row
        for k in range(len(_MEMORY_RATES)):
            mean = at.MEAN_RESIDUALS + k
            memory[mean] += _MEMORY_RATES[k] * (y - now[at.BASE] - memory[mean])
