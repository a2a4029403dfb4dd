"""A stream's present state as a model: one equation in each leaf."""

from dataclasses import replace

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model
from emlr_kit.stream import doubts, forecaster, gates
from emlr_kit.stream.memory import NEXT_TICK, TERMS
from emlr_kit.stream.state import State, present, suspect_inputs


def snapshot(batch: Model, state: State, long_term: bool, tick: int | None = None) -> Model:
    """The lasting equations, or else those for the next row or for `tick`. It is a copy.

    `tick` is that of the row in scratch.
    """
    memory = present(state)[1]
    own = state.forecaster
    if not long_term and doubts.has_spare(state.doubts):
        is_doubted = (
            suspect_inputs(state, batch) if tick is None else state.doubts.row[0]["doubted"]
        )
        own = state.spare if is_doubted else own
    tick = int(memory[NEXT_TICK]) if tick is None else tick
    low, high = state.gates.bounds.tolist()
    return replace(
        forecaster.describe(own, batch, tick, long_term),
        input_limits=state.gates.input_limits.copy(),
        output_limits=gates.opened_limits(state.gates),
        target_bounds=(low, high),
        n_rows=batch.n_rows + state.monitor.leaves["weight"],
        spread=state.gates.spread.copy(),
        validation="stream" if state.monitor.scalars[0]["judged"] else batch.validation,
        term_memory=memory[TERMS:][: batch.columns.memory_size].copy(),
        columns=_with_gauges_left(batch.columns, state),
        checks=batch.checks._replace(precision=state.doubts.checks.precision.copy()),
    )


def _with_gauges_left(columns: Columns, state: State) -> Columns:
    believed = np.flatnonzero(state.doubts.gauges["floor"] != columns.packed_gauges["floor"])
    if not (names := {columns.inputs[j] for j in believed}):
        return columns
    return replace(columns, gauges=tuple(each for each in columns.gauges if each.name not in names))


def at_rest(model: Model, state: State) -> Model:
    """The equations of a plant that has stopped."""
    level = np.full_like(model.level, state.standstill.scalars[0]["reading"])
    slopes = np.zeros_like(model.slopes)
    return replace(model, level=level, slopes=slopes, output_limits=np.stack([level, level]))
