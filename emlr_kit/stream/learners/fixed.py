"""Recursive least squares with a fixed forgetting factor, in square-root form.

`export` compiles this update into ONNX, so a change here must be made there too.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.compiler import inline
from emlr_kit.core.factors import absorb, find_free_directions, solve
from emlr_kit.core.model import Model
from emlr_kit.core.signs import obey_by_factor, pack_signs, sign_workspace
from emlr_kit.storage.state import Field
from emlr_kit.stream.frozen import equations_of
from emlr_kit.stream.learners.contract import Context, Label, Learned, Past
from emlr_kit.stream.learners.rls import dot

LEAST_ROWS = 1e-3  # what forgetting leaves of the information on a slope that no row renews

NAME, VERSION = "fixed", 1
SCHEMA = {
    "equations": Field("equations"),
    "copied_equations": Field("copied"),
    "solutions": Field("solutions"),
    "factors": Field("factors"),
    "free_directions": Field("free"),
    "updates": Field("updates", "not negative"),
}


class Fixed(NamedTuple):
    """With p = d + 1. The factors and free directions are as in `core.factors`."""

    equations: Floats  # (L, p): the solutions, moved to the nearest that keep their signs
    copied: Floats  # (L, p): those, as they were some hundreds of rows ago
    solutions: Floats  # (L, p): of least squares
    factors: Floats  # (L, p, p + 1)
    free: Floats  # (L, p, p)
    updates: Ints  # (L,)
    centre: Floats  # (L, d)
    row: Floats  # (p + 1,): room for the row that is being absorbed
    signs: Ints  # (p,): as in `core.signs`
    sign_room: Floats
    forgetting: float


def start(model: Model, forgetting: float) -> Fixed:
    equations, centre = equations_of(model), np.array(model.centre, order="C")
    leaves, p = equations.shape
    rows = np.concatenate([model.information, model.information @ equations[:, :, None]], axis=2)
    factors, free = np.zeros((leaves, p, p + 1)), np.zeros((leaves, p, p))
    for leaf in range(leaves):
        for row in np.ascontiguousarray(rows[leaf]):
            absorb(factors[leaf], row, centre[leaf])
        find_free_directions(factors[leaf], free[leaf])
    signs = pack_signs(model.slope_signs, model.columns, model.in_equations)
    return Fixed(
        equations=equations,
        copied=equations.copy(),
        solutions=equations.copy(),
        factors=factors,
        free=free,
        updates=np.zeros(leaves, dtype=np.int64),
        centre=centre,
        row=np.zeros(p + 1),
        signs=signs,
        sign_room=sign_workspace(signs, p),
        forgetting=forgetting,
    )


def resume(learner: Fixed, batch: Model, past: Past) -> None:
    """Make a fresh learner go on from the lasting equations."""
    equations, information = past.lasting
    level, slopes = equations[:, 0], equations[:, 1:]
    origin = replace(batch, level=level, slopes=slopes, information=information)
    begun = start(origin, learner.forgetting)
    for field in SCHEMA.values():
        field.view(learner)[...] = field.view(begun)


def record_size(learner: Fixed) -> int:
    return 0


def equations(learner: Fixed, batch: Model, row: int, staleness: float) -> Learned:
    return Learned(learner.equations.copy(), learner.factors[:, :, :-1].copy())


@inline
def forecast(
    learner: Fixed, regressors: Floats, leaf: int, row: int, staleness: float, record: Floats
) -> float:
    return dot(learner.equations[leaf], regressors)


@inline
def update(
    learner: Fixed,
    regressors: Floats,
    spread: Floats,
    label: Label,
    context: Context,
    now: Floats,
    made: Floats,
) -> float:
    by_copy = dot(learner.copied[label.leaf], regressors)
    if label.in_range:
        _learn(learner, regressors, spread, label)
    if context.renews_copy:
        for leaf in range(len(learner.copied)):
            for j in range(len(regressors)):
                learner.copied[leaf, j] = learner.equations[leaf, j]
    return by_copy


@inline
def _learn(learner: Fixed, regressors: Floats, spread: Floats, label: Label) -> None:
    leaf = label.leaf
    forgetting = learner.forgetting
    row = learner.row
    equation = learner.solutions[leaf]
    factor = learner.factors[leaf]
    centre = learner.centre[leaf]
    p = len(equation)
    learner.updates[leaf] += 1
    new_direction = False
    if forgetting < 1:
        for i in range(p):
            for j in range(p + 1):
                factor[i, j] *= math.sqrt(forgetting)
    if forgetting < 1 and p > 1:
        # One slope at a time is told its own value. That changes no prediction, but stops a
        # stuck sensor from draining its information to nothing.
        j = learner.updates[leaf] % (p - 1)
        for k in range(p):
            row[k] = 0.0
        root = math.sqrt((1 - forgetting) * (p - 1) * LEAST_ROWS)
        row[j + 1] = root * (spread[j] or 1.0)
        row[p] = row[j + 1] * equation[j + 1]
        new_direction = absorb(factor, row, centre)

    root = math.sqrt(label.weight)
    for j in range(p):
        row[j] = root * regressors[j]
    row[p] = root * label.y
    if absorb(factor, row, centre) or new_direction:
        find_free_directions(factor, learner.free[leaf])
    solve(factor, learner.free[leaf], equation)
    for j in range(p):
        learner.equations[leaf, j] = equation[j]
    if len(learner.sign_room):
        obey_by_factor(learner.signs, factor, learner.equations[leaf], learner.sign_room)
