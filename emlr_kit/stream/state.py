"""Everything that a stream has learned: its parts, each in arrays of a fixed size."""

from typing import Any, Literal, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.model import (
    FROZEN_INPUT,
    MISSING_INPUT,
    STATUSES,
    UNUSUAL_COMBINATION,
    Model,
    no_limits,
)
from emlr_kit.core.quality.checks import suspects
from emlr_kit.core.terms import PackedTerms
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import read_state, state_document
from emlr_kit.stream import doubts, forecaster, gates, ramp, standstill
from emlr_kit.stream.frozen import Frozen, freeze
from emlr_kit.stream.health import alarms, monitor
from emlr_kit.stream.ledger import by_values, entries, provisional, saving, sketch
from emlr_kit.stream.memory import NEXT_TICK, TIME, first_memory, read_memory


class Options(NamedTuple):
    forgetting: float | Literal["auto"]
    robust: bool
    coverage: float
    keyed: bool
    inferred_bounds: bool  # the user did not set them
    ramp: Any = None  # as in `OnlineEMLR`


_LATEST = np.dtype(
    [
        ("tick", "i8"),  # of its row; NONE if a label for that row would need another forecast
        ("leaf", "i8"),
        ("unguarded", "f8"),  # its prediction, before the guard and the bounds
    ]
)


class Scratch(NamedTuple):
    """The row in hand, and the latest forecast. None of it is saved."""

    row: Floats  # (features,)
    time: Floats  # (1,): its seconds, or NaN
    tick: Ints  # (1,): and its tick, once it has been placed
    learned_row: Floats  # a copy of the latest row that `learn_one` took
    forecast_row: Floats  # and of the latest that was forecast
    latest: Records  # (1,)
    status: Ints  # (1,): of the latest row that was answered, as a position in `STATUSES`
    regressors: Floats  # (d + 1,): [1, x - the centre of its leaf]
    answer: Floats  # the prediction and its interval
    record: Floats  # the forecaster's
    memory: Floats  # a copy of the stream's, for what-ifs to move on
    no_limits: Floats  # (2, d)


class State(NamedTuple):
    frozen: Frozen
    terms: PackedTerms
    memory: Floats  # as in `stream.memory`, after the newest row
    forecaster: forecaster.Forecaster
    spare: forecaster.Forecaster  # for doubted rows; the same one if the stream needs no spare
    doubts: doubts.Doubts
    gates: gates.Gates
    standstill: standstill.Standstill
    ledger: entries.Ledger
    habits: by_values.Habits
    provisional: provisional.Provisional
    sketcher: sketch.Sketcher
    monitor: monitor.Monitor
    alarms: alarms.Alarms
    ramp: ramp.Ramp | None
    scratch: Scratch


def start(model: Model, options: Options) -> State:
    """A stream that has learned nothing."""
    own_forecaster = forecaster.start(model, options.forgetting, options.robust, options.coverage)
    record_size = forecaster.record_size(own_forecaster)
    ledger = entries.start(model, options.keyed, forecaster.ANSWER_SIZE, record_size)
    adaptive = options.forgetting == "auto"
    is_checked = options.robust and (len(model.checks.habits) or model.columns.gauges)
    policy = doubts.LEARN if not is_checked else doubts.USE_SPARE if adaptive else doubts.SKIP
    spare, blocks = own_forecaster, (np.zeros(0), np.zeros(0))
    if policy == doubts.USE_SPARE:
        (own_forecaster, spare), blocks = zip(*map(doubts.in_one_block, [spare] * 2), strict=True)
    return State(
        frozen=freeze(model),
        terms=model.columns.packed_terms,
        memory=first_memory(model),
        forecaster=own_forecaster,
        spare=spare,
        doubts=doubts.start(model, policy, len(ledger.entries), blocks),
        gates=gates.start(model, options.robust, options.inferred_bounds, adaptive),
        standstill=standstill.start(model, bool(options.robust) and adaptive),
        ledger=ledger,
        habits=by_values.start(ledger),
        provisional=provisional.start(first_memory(model)),
        sketcher=sketch.start(model),
        monitor=monitor.start(model),
        alarms=alarms.start(model),
        ramp=ramp.start(model, options.ramp, len(ledger.entries), record_size),
        scratch=_start_scratch(model, record_size),
    )


def _start_scratch(model: Model, record_size: int) -> Scratch:
    n_features = len(model.columns.features)
    return Scratch(
        row=np.zeros(n_features),
        time=np.full(1, np.nan),
        tick=np.zeros(1, dtype=np.int64),
        learned_row=np.full(n_features, np.nan),
        forecast_row=np.zeros(n_features),
        latest=np.array([(entries.NONE, 0, 0.0)], _LATEST),
        status=np.zeros(1, dtype=np.int64),
        regressors=np.ones(len(model.spread) + 1),
        answer=np.zeros(forecaster.ANSWER_SIZE),
        record=np.zeros(record_size),
        memory=first_memory(model),
        no_limits=no_limits(len(model.spread)),
    )


def present(state: State) -> tuple[int, Floats]:
    """The number of the next real row, and a copy of the memory before it."""
    return provisional.present(state.provisional, state.ledger, state.memory)


def newest_time(state: State) -> float:
    """That of the newest real row, or NaN."""
    return float(present(state)[1][TIME])


def suspect_inputs(state: State, model: Model) -> dict[str, str]:
    """The inputs that cannot be believed as of the newest real row, each with its status."""
    memory = present(state)[1]
    found = suspects(state.doubts.checks, memory[len(memory) - state.doubts.memory_size :])
    words = STATUSES[FROZEN_INPUT], STATUSES[MISSING_INPUT], STATUSES[UNUSUAL_COMBINATION]
    inputs = model.columns.inputs
    return {inputs[j]: word for word, each in zip(words, found, strict=True) for j in each}


def document(state: State, model: Model) -> Document:
    """A copy of all that is not fixed by the batch model and the options."""
    tick = int(present(state)[1][NEXT_TICK])
    has_spare = doubts.has_spare(state.doubts)
    return {
        **forecaster.document(state.forecaster, model, tick),
        "spare": forecaster.document(state.spare, model, tick) if has_spare else None,
        "doubts": doubts.document(state.doubts, int(state.ledger.scalars[0]["count"])),
        "memory": state.memory.copy(),
        "gates": state_document(state.gates, gates.SCHEMA),
        "standstill": state_document(state.standstill, standstill.SCHEMA),
        "ledger": saving.document(state.ledger, state.habits, state.provisional),
        "health": state_document(state.monitor, monitor.SCHEMA),
        "alarms": state_document(state.alarms, alarms.SCHEMA),
        "ramp": ramp.document(state.ramp),
    }


def restore(state: State, saved: Section, model: Model) -> None:
    """Overwrite a fresh state with a saved one of the same model."""
    has_records = forecaster.restore(state.forecaster, saved, model)
    read_memory(saved, "memory", state.memory)
    if "doubts" in saved:
        doubts.restore(state.doubts, saved.section("doubts"), entries.MOST_ENTRIES)
    spare = saved.section("spare") if "spare" in saved else None
    if spare is not None and doubts.has_spare(state.doubts):
        forecaster.restore(state.spare, spare, model)
    elif state.doubts.policy != doubts.SKIP:
        state.doubts.scalars["labels"] = 0
    read_state(saved.section("gates"), state.gates, gates.SCHEMA)
    for low, high in (state.gates.input_limits, state.gates.bounds):
        if np.any((low > high) | (low == np.inf) | (high == -np.inf)):
            raise saved.refuse("gates", "has a lower limit above an upper one")
    read_state(saved.section("standstill"), state.standstill, standstill.SCHEMA)
    saving.restore(
        state.ledger, state.habits, state.provisional, saved.section("ledger"), has_records
    )
    if "alarms" in saved:
        read_state(saved.section("alarms"), state.alarms, alarms.SCHEMA)
    ramp.restore(state.ramp, saved)
    read_state(saved.section("health"), state.monitor, monitor.SCHEMA)
    if state.monitor.leaves["last_visit"].max() > state.monitor.scalars[0]["rows"]:
        raise saved.refuse("health/rows", "is less than a leaf's last visit")


def retuned(state: State, model: Model, options: Options) -> State:
    """The same stream with other options."""
    new = start(model, options)
    restore(new, Section(document(state, model)), model)
    return new
