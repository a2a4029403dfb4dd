"""The learner behind `forgetting="auto"`. docs/method.md gives its equations.

Six rivals forecast each row: the batch equations, three filters, the latest label, and a blend of
them all. One mixture of them is judged on the forecasts as they were made, and another on old
copies. The second gives the lasting equations, and takes over as the latest label ages.
"""

import math
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.model import Model
from emlr_kit.core.signs import obey_by_covariance, pack_signs, sign_workspace
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import equations_of, noise_of, unit_variance_of
from emlr_kit.stream.learners import beginning, filters, mixture
from emlr_kit.stream.learners import blend as at
from emlr_kit.stream.learners.blend import (
    Blend,
    learn_blend,
    local_weight,
    motion_of,
    note_change,
    predict_blend,
    start_blend,
)
from emlr_kit.stream.learners.contract import STUCK_ROWS, Learned, PacedLabel, Terms, is_sound
from emlr_kit.stream.learners.filters import (
    LEVEL,
    LOADING,
    SLOPES,
    Filter,
    Lesson,
    allow_step,
    learn_filter,
    predict_by_copy,
    predict_filter,
    renew_copy,
    start_filter,
)
from emlr_kit.stream.learners.mixture import (
    BATCH,
    BLEND,
    FAST,
    LATEST,
    LINE,
    RIVALS,
    SLOW,
    Mixture,
    judge,
)
from emlr_kit.stream.learners.rls import add_scaled, dot
from emlr_kit.stream.learners.season import Season, note_label, one_season_ago, start_season

LEAF_LABEL_RATE = 0.05  # the mean of a leaf's labels looks back some 20
LINE_REGRET = 3.0  # to start with, for each batch error by which the line should miss more
_MOVES = RIVALS + at.MOVES  # where they start in a record. The shared terms follow them

NAME, VERSION = "adaptive", 1
SCHEMA = {
    "labels": Field("scalars.labels", "not negative"),
    "newest_row": Field("scalars.newest_row"),
    "start_equations": Field("batch"),
    "leaf_labels": Field("leaf_labels"),
    "memory": Field("memory"),
    "last_terms": Field("last_terms"),
    "blend_weights": Field("blend.weights"),
    "blend_covariance": Field("blend.covariance"),
    "blend_local_weights": Field("blend.local_weights"),
    "blend_local_covariances": Field("blend.local_covariances"),
    "usual_change": Field("blend.usual_change", "positive"),
    "blend_error": Field("blend.error", "positive"),
    "season_labels": Field("season.labels", "any"),
    "season_residuals": Field("season.residuals", "any"),
    "season_changes": Field("season.changes"),
    "season_correlations": Field("season.correlations"),
    "season_last_residual": Field("season.last_residual"),
    "season_length": Field("season.length", "not negative"),
    **{
        f"{name}_{part}": Field(f"{name}.{part}", "positive" if part == "error" else "not negative")
        for name in ("next_row", "lasting")
        for part in Mixture._fields
    },
    **{
        f"{name}_{part}": Field(f"{name}.{part}", "positive" if part == "residual" else "finite")
        for name in ("slow", "fast", "line")
        for part in Filter._fields
    },
}


class Adaptive(NamedTuple):
    """With p = d + 1. A forecast's record is the rivals' forecasts and then the blend's inputs."""

    slow: Filter
    fast: Filter
    line: Filter
    blend: Blend
    season: Season
    next_row: Mixture
    lasting: Mixture
    memory: Floats  # (LOCAL,): those of the blend's inputs that do not depend on the row
    last_terms: Floats  # (d,): the features at the newest label, from the centre of all the data
    leaf_labels: Floats  # (L,): the mean of each leaf's recent labels
    scalars: Records  # (1,)
    batch: Floats  # (L, p): the equations that it started from
    # The rest is fixed by the batch model, or is room to work in.
    shifts: Floats  # (L, d): from the centre of all the data to the leaf's
    loadings: Floats  # (L,)
    signs: Ints
    sign_work: Floats
    work: Floats  # three vectors as long as the blend's inputs
    robust: bool
    least_error: float


def start(model: Model, robust: bool) -> Adaptive:
    batch, noise, unit_variance = equations_of(model), noise_of(model), unit_variance_of(model)
    covariances, nearest = beginning.leaf_covariances(model), beginning.nearest_line(model)
    line = start_filter(filters.LINE, batch[:0], covariances[:0], unit_variance, noise.overall)
    terms = np.delete(np.arange(len(line.shared)), LOADING)
    line.shared[terms] = line.copied_shared[terms] = nearest.equation
    line.shared_covariance[np.ix_(terms, terms)] += nearest.covariance
    line_regret = LINE_REGRET * (math.hypot(1, nearest.distance / noise.overall) - 1)
    blend = start_blend(model.n_leaves, unit_variance, noise.overall)
    signs = pack_signs(model.slope_signs, model.columns, model.in_equations)
    return Adaptive(
        slow=start_filter(filters.SLOW, batch, covariances, unit_variance, noise.overall),
        fast=start_filter(filters.FAST, batch, covariances, unit_variance, noise.overall),
        line=line,
        blend=blend,
        season=start_season(),
        next_row=mixture.start_mixture(noise.overall, line_regret),
        lasting=mixture.start_mixture(noise.overall, line_regret),
        memory=noise.overall * np.eye(at.LOCAL)[at.UNIT],
        last_terms=np.zeros(len(unit_variance)),
        leaf_labels=model.level.copy(),
        scalars=np.array([(0, -1)], [("labels", "i8"), ("newest_row", "i8")]),
        batch=batch,
        shifts=beginning.shifts_of(model),
        loadings=noise.leaves / noise.overall,
        signs=signs,
        sign_work=sign_workspace(signs, len(signs)),
        work=np.zeros((3, len(blend.weights))),
        robust=bool(robust),
        least_error=noise.least,
    )


def record_size(learner: Adaptive) -> int:
    return RIVALS + len(learner.blend.weights)


def equations(learner: Adaptive, batch: Model, row: int, staleness: float) -> Learned:
    composed = np.zeros_like(learner.batch)
    _compose_all(learner, row, staleness, composed)
    return Learned(composed, batch.information)


@inline
def forecast(
    learner: Adaptive, terms: Terms, leaf: int, row: int, staleness: float, record: Floats
) -> float:
    d = len(learner.last_terms)
    inputs, shared = record[RIVALS:], record[_MOVES + d :]
    shared[LEVEL], shared[LOADING] = 1.0, learner.loadings[leaf]
    for j in range(d):
        shared[SLOPES + j] = terms.shared[j + 1]
    record[BATCH] = dot(learner.batch[leaf], terms.local)
    record[SLOW] = slow = predict_filter(learner.slow, leaf, terms.local, shared)
    record[FAST] = predict_filter(learner.fast, leaf, terms.local, shared)
    record[LINE] = predict_filter(learner.line, leaf, terms.local, shared)

    record[LATEST] = learner.memory[at.LAST_LABEL]

    newest = learner.scalars[0].newest_row
    for k in range(at.LOCAL):
        inputs[k] = learner.memory[k]
    inputs[at.BY_BATCH], inputs[at.BY_FAST] = record[BATCH] - slow, record[FAST] - slow
    inputs[at.BY_LINE] = record[LINE] - slow
    inputs[at.LEAF_LABELS] = learner.leaf_labels[leaf] - slow
    inputs[at.LAST_LABEL] -= slow
    inputs[at.SEASON_CHANGE], inputs[at.SEASON_RESIDUAL] = one_season_ago(
        learner.season, newest, row
    )
    for j in range(d):
        inputs[at.MOVES + j] = shared[SLOPES + j] - learner.last_terms[j]
    motion = motion_of(learner.blend, inputs[at.CHANGE])
    record[BLEND] = slow + predict_blend(learner.blend, motion, leaf, inputs)

    if len(learner.sign_work):
        _compose(learner, leaf, row, staleness, learner.work[0, : d + 1])
        return dot(terms.local, learner.work[0])
    lasting = dot(learner.lasting.weights, record)
    return staleness * lasting + (1 - staleness) * dot(learner.next_row.weights, record)


@lean_kernel
def _compose_all(learner: Adaptive, row: int, staleness: float, composed: Floats) -> None:
    for leaf in range(len(composed)):
        _compose(learner, leaf, row, staleness, composed[leaf])


@lean_kernel
def _compose(learner: Adaptive, leaf: int, row: int, staleness: float, equation: Floats) -> None:
    """Write what `forecast` comes to in a leaf as one equation, with the signs obeyed."""
    lasting, next_row, blend = learner.lasting.weights, learner.next_row.weights, learner.blend
    weights, shared, d = learner.work[1], learner.work[2], len(learner.last_terms)
    motion, blended = motion_of(blend, learner.memory[at.CHANGE]), (1 - staleness) * next_row[BLEND]
    for k in range(len(weights)):
        local = local_weight(blend, motion, leaf, k) if k < at.LOCAL else 0.0
        weights[k] = blended * (blend.weights[k] + local)
    batch = staleness * lasting[BATCH] + (1 - staleness) * next_row[BATCH] + weights[at.BY_BATCH]
    fast = staleness * lasting[FAST] + (1 - staleness) * next_row[FAST] + weights[at.BY_FAST]
    line = staleness * lasting[LINE] + (1 - staleness) * next_row[LINE] + weights[at.BY_LINE]
    weights[at.LAST_LABEL] += (1 - staleness) * next_row[LATEST]
    slow = 1 - batch - fast - line - weights[at.LAST_LABEL] - weights[at.LEAF_LABELS]

    moves, slopes = weights[at.MOVES : at.MOVES + d], shared[SLOPES : SLOPES + d]
    for j in range(SLOPES + d):
        shared[j] = weights[at.MOVES + d + j] + fast * learner.fast.shared[j]
        shared[j] += slow * learner.slow.shared[j] + line * learner.line.shared[j]
    add_scaled(slopes, 1.0, moves)
    for j in range(d + 1):
        equation[j] = batch * learner.batch[leaf, j]
        equation[j] += slow * learner.slow.leaves[leaf, j] + fast * learner.fast.leaves[leaf, j]
    add_scaled(equation[1:], 1.0, slopes)

    change, residual = one_season_ago(learner.season, learner.scalars[0].newest_row, row)
    equation[0] += weights[at.SEASON_CHANGE] * change + weights[at.SEASON_RESIDUAL] * residual
    equation[0] += dot(learner.memory, weights) - dot(moves, learner.last_terms)
    equation[0] += shared[LEVEL] + shared[LOADING] * learner.loadings[leaf]
    equation[0] += dot(learner.shifts[leaf], slopes)
    equation[0] += weights[at.LEAF_LABELS] * learner.leaf_labels[leaf]
    if len(learner.sign_work):
        covariance = learner.fast.leaf_covariances[leaf]
        obey_by_covariance(learner.signs, covariance, equation, learner.sign_work)


@inline
def update(learner: Adaptive, terms: Terms, label: PacedLabel, now: Floats, made: Floats) -> float:
    own, y, least = learner.scalars[0], label.y, learner.least_error
    own.labels += 1
    shared = now[_MOVES + len(learner.last_terms) :]
    lesson = Lesson(
        terms.local, shared, terms.unit_variance, learner.work, own.labels, learner.robust, least
    )
    moving, trust = label.repeats <= STUCK_ROWS, min(label.weight, 1.0)
    sound = is_sound(label)

    # A stale forecast says nothing of how to use fresh labels.
    freshness = 1 - label.staleness if label.tested else 0.0
    judge(learner.next_row, mixture.NEXT_ROW, made, lesson, label, freshness * trust)
    if freshness and moving:
        miss, weight = y - made[SLOW], freshness * label.weight
        learn_blend(learner.blend, made[RIVALS:], miss, weight, lesson, label)
    if not sound:  # only the fast filter learns this label, and it must not last
        mixture.distrust(learner.lasting, FAST)
    by_copy = 0.0
    if label.turn:
        by_copy = _judge_copy(learner, lesson, label, now[BATCH], label.turn * trust * sound)

    if label.step:
        for each in (learner.slow, learner.fast, learner.line):
            allow_step(each, label.step, terms.unit_variance)
    left = learn_filter(learner.fast, filters.FAST, lesson, label, y - now[FAST], 1.0)
    if sound and label.turn:
        learn_filter(learner.slow, filters.SLOW, lesson, label, y - now[SLOW], label.turn)
        learn_filter(learner.line, filters.LINE, lesson, label, y - now[LINE], label.turn)
    if label.renews_copy:
        for each in (learner.slow, learner.fast, learner.line):
            renew_copy(each)
    learner.leaf_labels[label.leaf] += LEAF_LABEL_RATE * (y - learner.leaf_labels[label.leaf])
    if label.row > own.newest_row:
        _remember(learner, label, shared, y - now[SLOW], left)
    return by_copy


@inline
def _judge_copy(
    learner: Adaptive, lesson: Lesson, label: PacedLabel, batch: float, trust: float
) -> float:
    """Reweigh the lasting mixture by the old copies. Returns what it made of them before."""
    old = learner.work[0]
    old[BATCH], old[BLEND], old[LATEST] = batch, 0.0, 0.0
    old[SLOW] = predict_by_copy(learner.slow, label.leaf, lesson.local, lesson.shared)
    old[FAST] = predict_by_copy(learner.fast, label.leaf, lesson.local, lesson.shared)
    old[LINE] = predict_by_copy(learner.line, label.leaf, lesson.local, lesson.shared)
    mixed = dot(learner.lasting.weights, old)
    judge(learner.lasting, mixture.LASTING, old, lesson, label, trust)
    return mixed


@inline
def _remember(
    learner: Adaptive, label: PacedLabel, shared: Floats, slow: float, fast: float
) -> None:
    """Keep the newest label for the blend, with the slow and the fast filter's residuals."""
    own, memory = learner.scalars[0], learner.memory
    memory[at.EARLIER_CHANGE] = memory[at.CHANGE]
    memory[at.CHANGE] = label.y - memory[at.LAST_LABEL] if own.newest_row >= 0 else 0.0
    memory[at.LAST_LABEL], memory[at.FAST_RESIDUAL] = label.y, fast
    note_change(learner.blend, memory[at.CHANGE], learner.least_error)
    for j in range(len(learner.last_terms)):
        learner.last_terms[j] = shared[SLOPES + j]
    note_label(learner.season, own.newest_row, label.row, label.y, slow, label.delay, label.turn)
    own.newest_row = label.row
