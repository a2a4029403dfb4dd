"""The part of a stream that forecasts: its learner, the pace of its labels, and its intervals.

A forecast fills a *record*, which the stream keeps until the row's label comes. It includes the
forecast's freshness, so nothing is learned from a record of zeros.
"""

from dataclasses import replace
from typing import NamedTuple

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.intervals import normal_quantile
from emlr_kit.core.model import Model
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import read_state, state_document
from emlr_kit.stream import horizons, intervals, learners, pace
from emlr_kit.stream.intervals import ANSWER_SIZE as ANSWER_SIZE
from emlr_kit.stream.intervals import FRESH, LASTING
from emlr_kit.stream.intervals import LOWER as LOWER
from emlr_kit.stream.intervals import PREDICTION as PREDICTION
from emlr_kit.stream.intervals import UPPER as UPPER
from emlr_kit.stream.learners import arx
from emlr_kit.stream.learners.adaptive import Adaptive
from emlr_kit.stream.learners.contract import Context, Label, Learned, Past, is_sound

_HORIZON, _WIDTH, _FRESHNESS = range(-3, 0)  # a record ends with these


class Forecaster(NamedTuple):
    learner: learners.Learner
    pace: pace.Pace
    intervals: intervals.Intervals
    horizons: horizons.Horizons
    normal: float  # how many standard deviations hold the coverage of a normal distribution


def start(model: Model, forgetting: float | str, robust: bool, coverage: float) -> Forecaster:
    return Forecaster(
        learner=learners.start(model, forgetting, robust),
        pace=pace.start(
            model.n_leaves, float(model.level @ model.n_rows / (model.n_rows.sum() or 1))
        ),
        intervals=intervals.start(model, coverage),
        horizons=horizons.start(),
        normal=normal_quantile(coverage),
    )


def record_size(own: Forecaster) -> int:
    return int(learners.module_of(own.learner).record_size(own.learner)) + abs(_HORIZON)


def describe(own: Forecaster, batch: Model, row: int, long_term: bool) -> Model:
    """The batch model with the lasting equations and intervals, or else with those for `row`."""
    errors = own.intervals.errors
    staleness = 1.0 if long_term else pace.staleness(own.pace, row, errors[LASTING] / errors[FRESH])
    learned = learners.module_of(own.learner).equations(own.learner, batch, row, staleness)
    bias = pace.sampling_bias(own.pace)
    noise, quantiles = intervals.describe(own.intervals, batch, staleness, bias)
    if not long_term:
        noise *= horizons.factor(own.horizons, float(row - own.pace.scalars[0]["newest_row"]))
    return replace(
        batch,
        level=learned.equations[:, 0].copy(),
        slopes=learned.equations[:, 1:].copy(),
        information=learned.information,
        noise=noise,
        error_quantiles=quantiles,
    )


def document(own: Forecaster, batch: Model, row: int) -> Document:
    """All but "learner" and "arx" says what has been learned, in any learner's terms."""
    kind = learners.module_of(own.learner)
    lasting = kind.equations(own.learner, batch, row, 1.0)
    present = kind.equations(own.learner, batch, row, 0.0)
    information = None if lasting.information is batch.information else lasting.information
    saved: Document = {
        "equations": {
            "lasting": lasting.equations,
            "present": present.equations,
            "information": information,
        },
        "pace": state_document(own.pace, pace.SCHEMA),
        "intervals": state_document(own.intervals, intervals.SCHEMA),
        "horizons": state_document(own.horizons, horizons.SCHEMA),
        "learner": {"name": kind.NAME, "version": kind.VERSION}
        | state_document(own.learner, kind.SCHEMA),
    }
    if isinstance(own.learner, Adaptive):
        saved["arx"] = {"version": arx.VERSION} | state_document(own.learner.arx, arx.SCHEMA)
    return saved


def restore(own: Forecaster, saved: Section, batch: Model) -> bool:
    """Overwrite a fresh forecaster. Returns whether the records of the saved one still hold.

    If the saved learner is absent, or of another kind or version, this one starts from the saved
    equations. Likewise an ARX model starts afresh.
    """
    read_state(saved.section("pace"), own.pace, pace.SCHEMA)
    read_state(saved.section("intervals"), own.intervals, intervals.SCHEMA)
    if "horizons" in saved:
        read_state(saved.section("horizons"), own.horizons, horizons.SCHEMA)
    equations, shape = saved.section("equations"), batch.information.shape
    given = "information" in equations
    information = equations.array("information", shape) if given else batch.information
    lasting = Learned(equations.array("lasting", shape[:2]), information)
    present = equations.array("present", shape[:2])

    kind = learners.module_of(own.learner)
    whole = _has(saved, "learner", kind.VERSION)
    whole = whole and saved.section("learner").get("name", str) == kind.NAME
    if whole:
        read_state(saved.section("learner"), own.learner, kind.SCHEMA)
    else:
        error = own.intervals.errors[FRESH]
        kind.resume(own.learner, batch, Past(lasting, present, error))
    if isinstance(own.learner, Adaptive):
        if not _has(saved, "arx", arx.VERSION):
            return False
        read_state(saved.section("arx"), own.learner.arx, arx.SCHEMA)
    return whole


def _has(saved: Section, name: str, version: int) -> bool:
    return name in saved and saved.section(name).integer("version") == version


@inline
def count_row(own: Forecaster, leaf: int, row: int, prediction: float) -> None:
    """A new row has been forecast."""
    pace.count_row(own.pace, leaf, row, prediction)


@lean_kernel
def forecast(
    own: Forecaster, regressors: Floats, leaf: int, row: int, record: Floats
) -> tuple[float, float, float]:
    """A row's unguarded prediction, and how far its interval reaches below and above."""
    errors = own.intervals.errors
    staleness = pace.staleness(own.pace, row, errors[LASTING] / errors[FRESH])
    record[_FRESHNESS] = 1 - staleness
    prediction = learners.forecast(own.learner, regressors, leaf, row, staleness, record)
    bias = pace.sampling_bias(own.pace)
    below, above = intervals.reaches(own.intervals, leaf, staleness, bias)
    record[_WIDTH] = below + above
    record[_HORIZON] = row - own.pace.scalars[0].newest_row
    factor = horizons.factor(own.horizons, record[_HORIZON])
    return prediction, factor * below, factor * above


@inline
def score(own: Forecaster, leaf: int, y: float, answer: Floats, made: Floats) -> None:
    """Size the intervals by an answer as it was given, whose record was `made`."""
    waiting = own.pace.scalars[0].delay / own.pace.scalars[0].gap
    bias = pace.sampling_bias(own.pace)
    intervals.score(own.intervals, leaf, answer, y, made[_FRESHNESS], waiting, bias)
    if made[_FRESHNESS] and made[_WIDTH] > 0:
        error = abs(y - answer[PREDICTION]) / made[_WIDTH]
        horizons.score(own.horizons, made[_HORIZON], error)


@lean_kernel
def learn(
    own: Forecaster, regressors: Floats, spread: Floats, label: Label, now: Floats, made: Floats
) -> None:
    """`now` is the record of a forecast by the present equations, and `made` of the first one."""
    pace.note_label(own.pace, label.leaf, label.row, label.clock, label.y)
    changed = label.step > 0 or intervals.has_changed(own.intervals)
    context = Context(
        gap=own.pace.scalars[0].gap,
        delay=own.pace.scalars[0].delay,
        sampling_bias=pace.sampling_bias(own.pace),
        freshness=made[_FRESHNESS] if label.tested else 0.0,
        lasting_error=own.intervals.errors[LASTING],
        renews_copy=pace.renews_copy(own.pace, changed),
    )
    by_copy = learners.update(own.learner, regressors, spread, label, context, now, made)
    if is_sound(label):
        error = label.y - clamp(by_copy, label.low, label.high)
        intervals.score_copy(own.intervals, label.leaf, error, context.gap, context.delay)
