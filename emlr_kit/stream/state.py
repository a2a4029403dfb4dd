"""Everything that a stream has learned: its parts, each in arrays of a fixed size."""

from typing import Literal, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model, no_limits
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import read_state, state_document
from emlr_kit.stream import forecaster, gates, standstill
from emlr_kit.stream.frozen import Frozen, freeze
from emlr_kit.stream.health import monitor
from emlr_kit.stream.ledger import entries, saving, sketch


class Options(NamedTuple):
    forgetting: float | Literal["auto"]
    robust: bool
    coverage: float
    keyed: bool
    inferred_bounds: bool  # the user did not set them


class Scratch(NamedTuple):
    """The row in hand. Nothing here outlasts a call."""

    row: Floats  # (features,)
    learned_row: Floats  # a copy of the latest that `learn_row` took
    terms: Floats  # (d + 1,): [1, x - the centre of its leaf]
    answer: Floats  # the prediction and its interval
    record: Floats  # the learner's
    no_limits: Floats  # (2, d)


class State(NamedTuple):
    frozen: Frozen
    forecaster: forecaster.Forecaster
    gates: gates.Gates
    standstill: standstill.Standstill
    ledger: entries.Ledger
    sketcher: sketch.Sketcher
    monitor: monitor.Monitor
    scratch: Scratch


def start(model: Model, options: Options) -> State:
    """A stream that has learned nothing."""
    own_forecaster = forecaster.start(model, options.forgetting, options.robust, options.coverage)
    record_size, d = forecaster.record_size(own_forecaster), len(model.spread)
    adaptive = options.forgetting == "auto"
    own_gates = gates.start(model, options.robust, options.inferred_bounds, adaptive)
    return State(
        frozen=freeze(model),
        forecaster=own_forecaster,
        gates=own_gates,
        standstill=standstill.start(model, bool(options.robust) and adaptive),
        ledger=entries.start(model, options.keyed, forecaster.ANSWER_SIZE, record_size),
        sketcher=sketch.start(model),
        monitor=monitor.start(model),
        scratch=Scratch(
            row=np.zeros(len(model.columns.features)),
            learned_row=np.full(len(model.columns.features), np.nan),
            terms=np.ones(d + 1),
            answer=np.zeros(forecaster.ANSWER_SIZE),
            record=np.zeros(record_size),
            no_limits=no_limits(d),
        ),
    )


def document(state: State, model: Model) -> Document:
    """A copy of all that is not fixed by the batch model and the options."""
    return {
        **forecaster.document(state.forecaster, model, entries.present(state.ledger)[0]),
        "gates": state_document(state.gates, gates.SCHEMA),
        "standstill": state_document(state.standstill, standstill.SCHEMA),
        "ledger": saving.document(state.ledger),
        "health": state_document(state.monitor, monitor.SCHEMA),
    }


def restore(state: State, saved: Section, model: Model) -> None:
    """Overwrite a fresh state with a saved one of the same model."""
    has_records = forecaster.restore(state.forecaster, saved, model)
    read_state(saved.section("gates"), state.gates, gates.SCHEMA)
    for low, high in (state.gates.input_limits, state.gates.bounds):
        if np.any((low > high) | (low == np.inf) | (high == -np.inf)):
            raise saved.refuse("gates", "has a lower limit above an upper one")
    read_state(saved.section("standstill"), state.standstill, standstill.SCHEMA)
    saving.restore(state.ledger, saved.section("ledger"), has_records)
    read_state(saved.section("health"), state.monitor, monitor.SCHEMA)
    if state.monitor.leaves["last_visit"].max() > state.monitor.scalars[0]["rows"]:
        raise saved.refuse("health/rows", "is less than a leaf's last visit")


def retuned(state: State, model: Model, options: Options) -> State:
    """The same stream with other options."""
    new = start(model, options)
    restore(new, Section(document(state, model)), model)
    return new
