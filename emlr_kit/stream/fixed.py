"""Recursive least squares with a fixed forgetting factor, in square-root form."""

import math

from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.factors import absorb, find_free_directions, solve
from emlr_kit.stream import state as at
from emlr_kit.stream.state import State

_LEAST_ROWS = 1e-3  # what forgetting leaves of the information on a slope that no row renews


@row_kernel
def learn_fixed(state: State, leaf: int, y: float, weight: float) -> None:
    """Update a leaf's equation from the row in scratch."""
    factor, free = state.leaf_matrices[leaf, at.FACTOR], state.leaf_matrices[leaf, at.FREE]
    p = len(factor)
    equation, centre = (
        state.leaf_vectors[leaf, at.SLOW, :p],
        state.leaf_vectors[leaf, at.CENTRE, 1:],
    )
    forgetting, row = state.stream[0].forgetting, state.scratch[at.LEAF_GAIN]
    new_direction = False
    if forgetting < 1:
        for i in range(p):
            for j in range(p + 1):
                factor[i, j] *= math.sqrt(forgetting)
    if forgetting < 1 and p > 1:
        # One slope at a time is told its own value. That changes no prediction, but stops a
        # stuck sensor from draining its information to nothing.
        j = state.leaves[leaf].seen % (p - 1)
        for k in range(p):
            row[k] = 0.0
        root = math.sqrt((1 - forgetting) * (p - 1) * _LEAST_ROWS)
        row[j + 1] = root * (state.features[at.SPREAD, j] or 1.0)
        row[p] = row[j + 1] * equation[j + 1]
        new_direction = absorb(factor, row, centre)

    root = math.sqrt(weight)
    for j in range(p):
        row[j] = root * state.scratch[at.LOCAL, j]
    row[p] = root * y
    if absorb(factor, row, centre) or new_direction:
        find_free_directions(factor, free)
    solve(factor, free, equation)
