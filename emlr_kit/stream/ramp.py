"""Bumpless transfer: the part of each step in the prediction that has not entered the output yet.

Every step enters in equal parts over the length of the ramp. `steps.ramping` tells a step from
the plant's own move.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.dates.durations import is_duration, read_duration
from emlr_kit.core.model import Model
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import Field, read_state, state_document
from emlr_kit.stream.ledger.entries import NONE

# A *track* is the output's past, up to one row. The stream has three: for its newest row, for the
# row before any that are provisional, and for rows that leave no trace.
NEWEST, CERTAIN, WHAT_IF, _TRACKS = range(4)
_SLOTS = 32  # steps that come within this part of a ramp enter together, which bounds the memory
_ROUNDING = 1e-9  # of a ramp: its parts may not add up to exactly one
_LONGEST = 2**31  # rows

_TRACK = np.dtype(
    [
        ("number", "i8"),  # of its row; NONE before the first
        ("tick", "i8"),
        ("time", "f8"),
        ("stopped", "i8"),
        ("prediction", "f8"),  # without the ramp
        ("slot", "i8"),  # that of the latest step
        ("steps", "f8", _SLOTS),
        ("shares", "f8", _SLOTS),  # of each step, that has not entered
    ]
)
_SCHEMA = {
    "numbers": Field("tracks.number"),
    "ticks": Field("tracks.tick", "not negative"),
    "times": Field("tracks.time", "any"),
    "stopped": Field("tracks.stopped", "not negative"),
    "predictions": Field("tracks.prediction"),
    "slots": Field("tracks.slot", "not negative"),
    "steps": Field("tracks.steps"),
    "shares": Field("tracks.shares", "not negative"),
    "rows": Field("rows", "any"),
    "held_back": Field("held_back"),
}


class Ramp(NamedTuple):
    length: float
    in_seconds: bool  # or else in rows
    tracks: Records  # (3,)
    rows: Floats  # (3, features): each track's row
    held_back: Floats  # what was held back at each of the ledger's rows, for one that is repeated
    # The rest is room to work in.
    point: Floats  # (features,)
    regressors: Floats
    record: Floats


def read_length(ramp: Any) -> float:
    """The parameter `ramp` in seconds, if it is a duration, and otherwise in rows. None is zero."""
    if ramp is None:
        return 0.0
    if is_duration(ramp):
        if (seconds := read_duration(ramp)) >= 0:
            return seconds
    elif isinstance(ramp, Integral) and not isinstance(ramp, bool) and 0 <= int(ramp) <= _LONGEST:
        return float(ramp)
    raise ValueError(
        f'ramp must be a whole number of rows, or a duration such as "30min", but is {ramp!r}.'
    )


def start(model: Model, ramp: Any, ledger_size: int, record_size: int) -> Ramp | None:
    """With None, the ramp is not even compiled."""
    length = read_length(ramp)
    if not length:
        return None
    n_features = len(model.columns.features)
    tracks = np.zeros(_TRACKS, _TRACK)
    tracks["number"] = NONE
    return Ramp(
        length=length,
        in_seconds=is_duration(ramp),
        tracks=tracks,
        rows=np.zeros((_TRACKS, n_features)),
        held_back=np.zeros(ledger_size),
        point=np.zeros(n_features),
        regressors=np.ones(len(model.spread) + 1),
        record=np.zeros(record_size),
    )


def document(ramp: Ramp | None) -> Document | None:
    return None if ramp is None else state_document(_saved_part(ramp), _SCHEMA)


def restore(ramp: Ramp | None, stream: Section) -> None:
    """Overwrite a fresh ramp, if the saved stream had one."""
    saved = stream.section("ramp") if "ramp" in stream else None
    if ramp is not None and saved is not None:
        read_state(saved, _saved_part(ramp), _SCHEMA)
        if ramp.tracks["slot"].max() >= _SLOTS:
            raise saved.refuse("slots", f"should be less than {_SLOTS}")


def _saved_part(ramp: Ramp) -> Ramp:
    return ramp._replace(tracks=ramp.tracks[:WHAT_IF], rows=ramp.rows[:WHAT_IF])


def still_to_enter(ramp: Ramp, next_number: int) -> float:
    """What was held back at the row before this one."""
    return float(ramp.held_back[(next_number - 1) % len(ramp.held_back)])


@inline
def copy_track(ramp: Ramp, source: int, target: int) -> None:
    ramp.tracks[target] = ramp.tracks[source]
    for j in range(ramp.rows.shape[1]):
        ramp.rows[target, j] = ramp.rows[source, j]


@inline
def add_step(ramp: Ramp, track: int, step: float) -> None:
    own = ramp.tracks[track]
    if own.shares[own.slot] > 1 - 1 / _SLOTS:
        own.steps[own.slot] += step / own.shares[own.slot]
    else:
        own.slot = (own.slot + 1) % _SLOTS
        own.steps[own.slot] = step
        own.shares[own.slot] = 1.0


@inline
def let_in(ramp: Ramp, track: int, part: float) -> float:
    """Go on by this part of a ramp. Returns the sum of what is still held back."""
    own = ramp.tracks[track]
    held_back = 0.0
    for slot in range(_SLOTS):
        share = own.shares[slot] - part
        own.shares[slot] = share if share > _ROUNDING else 0.0
        held_back += own.shares[slot] * own.steps[slot]
    return held_back
