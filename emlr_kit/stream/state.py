"""Everything that a stream has learned: its parts, each in arrays of a fixed size."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model, no_limits
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import read_state, state_document
from emlr_kit.stream import gates, intervals, learners, pace, standstill
from emlr_kit.stream.frozen import Frozen, freeze
from emlr_kit.stream.health import monitor
from emlr_kit.stream.learners.contract import Terms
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
    terms: Terms
    answer: Floats  # the prediction and its interval
    record: Floats  # the learner's
    no_limits: Floats  # (2, d)


class State(NamedTuple):
    frozen: Frozen
    learner: learners.Learner
    gates: gates.Gates
    standstill: standstill.Standstill
    ledger: entries.Ledger
    sketcher: sketch.Sketcher
    pace: pace.Pace
    intervals: intervals.Intervals
    monitor: monitor.Monitor
    scratch: Scratch


def start(model: Model, options: Options, origin: Model | None = None) -> State:
    """A stream that has learned nothing. Its learner starts from `origin`, if that is given."""
    learner = learners.start(origin or model, options.forgetting, options.robust)
    record_size, d = learners.module_of(learner).record_size(learner), len(model.spread)
    adaptive = options.forgetting == "auto"
    own_gates = gates.start(model, options.robust, options.inferred_bounds, not adaptive)
    return State(
        frozen=freeze(model),
        learner=learner,
        gates=own_gates,
        standstill=standstill.start(model, bool(options.robust) and adaptive),
        ledger=entries.start(model, options.keyed, intervals.RECORD_SIZE, record_size),
        sketcher=sketch.start(model),
        pace=pace.start(model.n_leaves),
        intervals=intervals.start(model, options.coverage),
        monitor=monitor.start(model),
        scratch=Scratch(
            row=np.zeros(len(model.columns.features)),
            learned_row=np.full(len(model.columns.features), np.nan),
            terms=Terms(np.ones(d + 1), np.ones(d + 1), own_gates.spread, own_gates.unit_variance),
            answer=np.zeros(intervals.RECORD_SIZE),
            record=np.zeros(record_size),
            no_limits=no_limits(d),
        ),
    )


def document(state: State) -> Document:
    """A copy of all that is not fixed by the batch model and the options."""
    kind = learners.module_of(state.learner)
    return {
        "learner": {"name": kind.NAME, "version": kind.VERSION}
        | state_document(state.learner, kind.SCHEMA),
        "gates": state_document(state.gates, gates.SCHEMA),
        "standstill": state_document(state.standstill, standstill.SCHEMA),
        "ledger": saving.document(state.ledger),
        "pace": state_document(state.pace, pace.SCHEMA),
        "intervals": state_document(state.intervals, intervals.SCHEMA),
        "health": state_document(state.monitor, monitor.SCHEMA),
    }


def restore(state: State, saved: Section) -> None:
    """Overwrite a fresh state with a saved one of the same model."""
    kind, learner = learners.module_of(state.learner), saved.section("learner")
    learner.choice("name", [kind.NAME])
    if learner.integer("version") != kind.VERSION:
        raise learner.refuse("version", f"is not {kind.VERSION}, the one that this release reads")
    read_state(learner, state.learner, kind.SCHEMA)
    read_state(saved.section("gates"), state.gates, gates.SCHEMA)
    for low, high in (state.gates.input_limits, state.gates.bounds):
        if np.any((low > high) | (low == np.inf) | (high == -np.inf)):
            raise saved.refuse("gates", "has a lower limit above an upper one")
    read_state(saved.section("standstill"), state.standstill, standstill.SCHEMA)
    saving.restore(state.ledger, saved.section("ledger"))
    read_state(saved.section("pace"), state.pace, pace.SCHEMA)
    read_state(saved.section("intervals"), state.intervals, intervals.SCHEMA)
    read_state(saved.section("health"), state.monitor, monitor.SCHEMA)
    if state.monitor.leaves["last_visit"].max() > state.monitor.scalars[0]["rows"]:
        raise saved.refuse("health/rows", "is less than a leaf's last visit")


def retuned(state: State, model: Model, options: Options, lasting: Model) -> State:
    """The same stream with other options. Another kind of learner starts from `lasting`."""
    origin = replace(
        model, level=lasting.level, slopes=lasting.slopes, information=lasting.information
    )
    saved, new = document(state), start(model, options, origin)
    if type(new.learner) is not type(state.learner):
        fresh, old = document(new), saved["ledger"]
        saved["learner"], saved["pace"] = fresh["learner"], fresh["pace"]
        # The forecasts that wait are the old learner's, and mean nothing to the new one.
        saved["ledger"] = fresh["ledger"] | {"rows": old["rows"], "lag_memory": old["lag_memory"]}
    restore(new, Section(saved))
    return new
