"""Rows whose inputs cannot be believed, and how a stream keeps from learning anything false.

`core.quality` judges the inputs. The labels of doubted rows that come together make a *spell*.
With `forgetting="auto"` they teach only a *spare* copy of the forecaster, which answers for doubted
rows. The spare is dropped when the doubt ends, and takes over if the doubt lasts. With a number for
`forgetting` they are skipped until the doubt has lasted.
"""

from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.dates.zones import WEEK
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model
from emlr_kit.core.quality import checks as rules
from emlr_kit.core.quality.checks import Checks
from emlr_kit.core.quality.live import CONFIRMING_LABELS
from emlr_kit.core.quality.zeros import drop_dead_zeros
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import Field, read_state, state_document
from emlr_kit.stream.frozen import noise_of
from emlr_kit.stream.gates import NEW_NORMAL_IF_ADAPTIVE, NEW_NORMAL_IF_FIXED
from emlr_kit.stream.ledger.entries import copy

LEARN, SKIP, USE_SPARE = range(3)  # what a stream does with the label of a doubted row
# Without a spare, doubted labels are counted until they are the new normal.
RELIEF = 4  # what a sound label takes off that count
MOST_DOUBTED = NEW_NORMAL_IF_FIXED + 100  # its ceiling, so that it soon falls when the doubt ends
# The limit on combinations widens to follow a drift, and to take in unusual rows that keep coming.
_NEAR_LIMIT = 0.5  # of the limit: a row beyond this widens it
_UNUSUAL_SHARE = 0.5  # of `lasting_rows`: so many unusual rows must come before they widen it
_CALM = 0.05  # what an ordinary row takes off a count of unusual or near-zero ones
_WIDENING = 10.0  # a row's squared distance then falls by e this many times in `lasting_rows`
_MOST_WIDENING = 0.25  # at any one label, however rare
_NEAR_ZERO_LABELS = 100  # more than a dying transmitter takes on its way down
_CLEARLY = 3.0  # an error that is this many times another is no chance
_ALIGNMENT = 8  # words, of each array in a forecaster's block

_ROW = np.dtype(
    [
        ("dead", "?"),
        ("frozen", "?"),
        ("doubted", "?"),
        ("held_variance", "f8"),
        ("distance", "f8"),  # squared; NaN if the combination was not judged
        ("variance", "f8"),  # all that the doubts add
    ],
    align=True,
)
_PAST = np.dtype([("held_variance", "f8"), ("frozen", "?")], align=True)
_SCALARS = np.dtype(
    [
        ("labels", "i8"),  # in the spell; zero if there is none
        ("began", "i8"),  # the tick of its first row, or that at which the spare last took over
        ("newest", "i8"),
        ("faulty", "?"),  # whether any of its rows was worse than unusual
        ("unusual_rows", "f8"),  # a fading count
        ("confirming", "i8"),  # labels in a row that have followed a dead zero as if it were true
    ],
    align=True,
)
_SCHEMA = {
    "spell_labels": Field("scalars.labels", "not negative"),
    "spell_began": Field("scalars.began", "not negative"),
    "spell_newest": Field("scalars.newest", "not negative"),
    "spell_is_faulty": Field("scalars.faulty"),
    "unusual_rows": Field("scalars.unusual_rows", "not negative"),
    "confirming_labels": Field("scalars.confirming", "not negative"),
    "precision": Field("checks.precision"),
    "gauge_floors": Field("gauges.floor", "not negative"),
    "near_zero": Field("near_zero", "not negative"),
}


class Doubts(NamedTuple):
    scalars: Records  # (1,)
    checks: Checks  # the model's, with a precision that is learned
    gauges: Records  # the model's, less those whose zeros the labels have confirmed
    near_zero: Floats  # for each input, a fading count of labels at which it was below its floor
    zero_variances: Floats  # the model's
    past: Records  # what `rules.follow` said of each row, in a ring beside the ledger's
    row: Records  # (1,): about the row in scratch
    readings: Floats  # its numeric columns, with any dead zeros
    room: Floats
    own_block: Floats  # the forecaster's arrays, end to end
    spare_block: Floats
    policy: int
    doubts_unusual: bool  # whether an unusual row counts as doubted
    lasting_rows: int
    least_variance: float  # a held value that adds less is no reason for doubt
    memory_size: int  # the checks', which is the last part of the stream's


def start(model: Model, policy: int, capacity: int, blocks: tuple[Floats, Floats]) -> Doubts:
    checks = model.checks
    lasting = NEW_NORMAL_IF_ADAPTIVE if np.isnan(checks.step) else int(WEEK / checks.step)
    return Doubts(
        scalars=np.zeros(1, _SCALARS),
        checks=checks._replace(precision=checks.precision.copy()),
        gauges=model.columns.packed_gauges.copy(),
        near_zero=np.zeros(len(model.columns.inputs)),
        zero_variances=model.zero_variances,
        past=np.zeros(capacity if len(checks.habits) else 1, _PAST),
        row=np.zeros(1, _ROW),
        readings=np.zeros(len(model.columns.inputs)),
        room=rules.room_for_scores(checks),
        own_block=blocks[0],
        spare_block=blocks[1],
        policy=policy,
        # The spare's answers would make a step in a curve, at the value where rows turn unusual.
        doubts_unusual=not (policy == USE_SPARE and model.columns.continuous),
        lasting_rows=max(lasting, NEW_NORMAL_IF_FIXED),
        least_variance=noise_of(model).overall ** 2,
        memory_size=checks.memory_size,
    )


def in_one_block(part: Any) -> tuple[Any, Floats]:
    """A copy of nested NamedTuples whose arrays all lie in one, so that a kernel can copy them."""

    def words(value: Any) -> int:
        if isinstance(value, tuple):
            return sum(map(words, value))
        is_array = isinstance(value, np.ndarray)
        return -(-value.nbytes // (8 * _ALIGNMENT)) * _ALIGNMENT if is_array else 0

    def moved(value: Any, room: Floats) -> Any:
        if isinstance(value, tuple):
            ends = np.cumsum(list(map(words, value)))
            return type(value)(*map(moved, value, np.split(room, ends[:-1])))
        if not isinstance(value, np.ndarray):
            return value
        view = np.ndarray(value.shape, value.dtype, room.data)
        view[...] = value
        return view

    block = np.zeros(words(part))
    return moved(part, block), block


def has_spare(doubts: Doubts) -> bool:
    return doubts.policy == USE_SPARE and bool(doubts.scalars[0]["labels"])


def document(doubts: Doubts, count: int) -> Document:
    """`count` is the number of the next row. Only rows with something to say are saved."""
    numbers = np.arange(max(count - len(doubts.past), 0), count)
    past = doubts.past[numbers % len(doubts.past)]
    kept = past["frozen"] | (past["held_variance"] > 0)
    return state_document(doubts, _SCHEMA) | {
        "numbers": numbers[kept],
        "frozen": past["frozen"][kept],
        "held_variances": past["held_variance"][kept],
    }


def restore(doubts: Doubts, saved: Section, most_rows: int) -> None:
    read_state(saved, doubts, _SCHEMA)
    if (np.diag(doubts.checks.precision) <= 0).any():
        raise saved.refuse("precision", "should be above zero")
    shape = (saved.length("numbers", most_rows),)
    at = saved.array("numbers", shape, np.int64, "not negative") % len(doubts.past)
    doubts.past["frozen"][at] = saved.array("frozen", shape, bool)
    doubts.past["held_variance"][at] = saved.array("held_variances", shape, allowed="not negative")


@inline
def drop_zeros(doubts: Doubts, row: Floats) -> None:
    for j in range(len(doubts.readings)):
        doubts.readings[j] = row[j]
    doubts.row[0].dead = drop_dead_zeros(doubts.gauges, row)


@inline
def put_zeros_back(doubts: Doubts, row: Floats) -> None:
    copy(doubts.readings, row)


@inline
def follow(doubts: Doubts, memory: Floats, row: Floats, time: float) -> None:
    """Judge a new row, and move the checks' part of a stream's memory on."""
    own = doubts.row[0]
    if doubts.memory_size:
        # Rows that are far apart need no allowance, since a stream's intervals adapt to them.
        kept = memory[len(memory) - doubts.memory_size :]
        own.frozen, own.held_variance, _ = rules.follow(doubts.checks, kept, row, time)
    _conclude(doubts, row)


@inline
def remember(doubts: Doubts, number: int) -> None:
    past = doubts.past[number & (len(doubts.past) - 1)]
    past.frozen = doubts.row[0].frozen
    past.held_variance = doubts.row[0].held_variance


@inline
def recall(doubts: Doubts, row: Floats, number: int, count: int) -> None:
    """Judge a row that has come before, when `count` rows have come."""
    own = doubts.row[0]
    past = doubts.past[number & (len(doubts.past) - 1)]
    is_kept = count - number <= len(doubts.past)
    own.frozen = is_kept and past.frozen
    own.held_variance = past.held_variance if is_kept else 0.0
    drop_zeros(doubts, row)
    _conclude(doubts, row)


@inline
def _conclude(doubts: Doubts, row: Floats) -> None:
    own = doubts.row[0]
    distance, variance = np.nan, 0.0
    if not own.frozen:
        distance, variance = rules.combine(doubts.checks, row, doubts.room)
    own.distance = distance
    own.variance = own.held_variance + variance
    if own.dead:
        for j in range(len(doubts.readings)):
            own.variance += doubts.zero_variances[j] * (doubts.readings[j] == 0 and row[j] != 0)
    # In a spell of unusual rows it takes less to go on doubting, or noise would keep ending it.
    spell = doubts.scalars[0]
    in_spell = doubts.policy == USE_SPARE and spell.labels > 0 and not spell.faulty
    is_odd = distance > (_NEAR_LIMIT if in_spell else 1.0) * doubts.checks.limit
    own.doubted = _is_faulty(doubts) or (doubts.doubts_unusual and is_odd)


@inline
def _is_faulty(doubts: Doubts) -> bool:
    own = doubts.row[0]
    return own.dead or own.frozen or own.held_variance > doubts.least_variance  # type: ignore[no-any-return]


@inline
def is_unusual(doubts: Doubts) -> bool:
    return doubts.row[0].distance > doubts.checks.limit  # type: ignore[no-any-return]


@inline
def is_for_spare(doubts: Doubts) -> bool:
    """Whether the spare answers for the row in scratch."""
    return doubts.row[0].doubted and doubts.policy == USE_SPARE and doubts.scalars[0].labels > 0


@inline
def may_last(doubts: Doubts) -> bool:
    """Whether the row's label may teach the lasting equations of the forecaster that takes it."""
    return doubts.policy != USE_SPARE or is_for_spare(doubts) or not is_unusual(doubts)


@inline
def skips_label(doubts: Doubts, shows_a_stop: bool) -> bool:
    """Whether a stream that has no spare is to leave this row's label out."""
    if doubts.policy != SKIP:
        return False
    spell = doubts.scalars[0]
    is_doubted = doubts.row[0].doubted and not shows_a_stop
    spell.labels = (
        min(spell.labels + 1, MOST_DOUBTED) if is_doubted else max(spell.labels - RELIEF, 0)
    )
    return is_doubted and spell.labels <= NEW_NORMAL_IF_FIXED


@inline
def join_spell(doubts: Doubts, tick: int, surprise: float) -> None:
    """Before a label is scored: if its row is doubted, have the spare ready to take it.

    An unusual row starts no spell if its label, `surprise` usual errors off, bears it out.
    """
    spell = doubts.scalars[0]
    is_wanted = spell.labels > 0 or surprise > _CLEARLY or _is_faulty(doubts)
    if doubts.policy == USE_SPARE and doubts.row[0].doubted and is_wanted:
        if spell.labels == 0:
            copy(doubts.own_block, doubts.spare_block)
            spell.began = spell.newest = tick
            spell.faulty = False
        spell.labels += 1
        spell.newest = max(spell.newest, tick)
        spell.faulty |= _is_faulty(doubts)


@inline
def is_spell_over(doubts: Doubts, tick: int) -> bool:
    """Whether the label in hand is the first since a spell whose row is not doubted."""
    spell = doubts.scalars[0]
    has_spell = doubts.policy == USE_SPARE and spell.labels > 0
    return has_spell and not doubts.row[0].doubted and tick > spell.newest


@inline
def end_spell(doubts: Doubts, error: float, spare_error: float, usual_error: float) -> None:
    """The spare takes over if its rows were only unusual, and this label clearly bears it out."""
    spell = doubts.scalars[0]
    if not spell.faulty and error > _CLEARLY * max(spare_error, usual_error):
        copy(doubts.spare_block, doubts.own_block)
    spell.labels = 0


@inline
def get_used_to(doubts: Doubts, tick: int, gap: float) -> None:
    """After a label is learned, which speaks for `gap` rows: give way to a doubt that lasts."""
    if doubts.policy != USE_SPARE:
        return
    spell, own = doubts.scalars[0], doubts.row[0]
    enough = _UNUSUAL_SHARE * doubts.lasting_rows
    is_near_limit = own.distance > _NEAR_LIMIT * doubts.checks.limit
    must_last = is_unusual(doubts) or (is_near_limit and spell.labels > 0)
    counted = spell.unusual_rows + (gap if must_last else -_CALM * gap)
    spell.unusual_rows = clamp(counted, 0.0, enough)
    if is_near_limit and (counted >= enough or not must_last):
        _widen(doubts, min(_WIDENING * gap / doubts.lasting_rows, _MOST_WIDENING))
    if is_for_spare(doubts) and tick - spell.began >= doubts.lasting_rows:
        copy(doubts.spare_block, doubts.own_block)
        spell.began = tick


@inline
def _widen(doubts: Doubts, share: float) -> None:
    """Take this share off the row's squared distance, by a rank-one update of the precision."""
    precision, pull = doubts.checks.precision, doubts.room[1]
    scale = share / doubts.row[0].distance
    for k in range(len(pull)):
        for j in range(len(pull)):
            precision[k, j] -= scale * pull[k] * pull[j]


@inline
def weigh_zeros(doubts: Doubts, error: float, equation: Floats, centre: Floats) -> None:
    """Believe a gauge's zeros once it keeps coming near zero, or labels keep following them.

    `error` is the batch equation's.
    """
    if doubts.policy != USE_SPARE:
        return
    for j in range(len(doubts.readings)):
        is_near = 0 < abs(doubts.readings[j]) < doubts.gauges[j].floor
        doubts.near_zero[j] = max(doubts.near_zero[j] + (1.0 if is_near else -_CALM), 0.0)
        if doubts.near_zero[j] >= _NEAR_ZERO_LABELS:
            doubts.gauges[j].floor = 0.0
    if not doubts.row[0].dead:
        return
    shift = 0.0
    for j in range(len(doubts.readings)):
        if doubts.readings[j] == 0 and doubts.gauges[j].floor > 0:
            shift -= equation[j + 1] * centre[j]
    spell = doubts.scalars[0]
    spell.confirming = spell.confirming + 1 if abs(error - shift) < abs(shift) / 2 else 0
    if spell.confirming >= CONFIRMING_LABELS:
        spell.confirming = 0
        for j in range(len(doubts.readings)):
            if doubts.readings[j] == 0:
                doubts.gauges[j].floor = 0.0
