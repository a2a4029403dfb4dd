"""The part of a stream that forecasts: its learner, the pace of its labels, and its intervals.

A forecast fills a *record*, which the stream keeps until the row's label comes. A record of zeros
stands for a forecast from which nothing can be learned.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import clamp
from emlr_kit.core.model import Model
from emlr_kit.storage import Document, Section
from emlr_kit.storage.state import read_state, state_document
from emlr_kit.stream import intervals, learners, pace
from emlr_kit.stream.frozen import LEAST_SQUARE
from emlr_kit.stream.learners.beginning import shifts_of
from emlr_kit.stream.learners.contract import Label, PacedLabel, Terms, is_sound

PREDICTION, LOWER, UPPER, ANSWER_SIZE = range(4)  # what the user is told of a row


class Forecaster(NamedTuple):
    learner: learners.Learner
    pace: pace.Pace
    intervals: intervals.Intervals
    shifts: Floats
    in_equations: Floats
    work: Floats
    normal: float  # how many standard deviations hold the coverage of a normal distribution


def start(model: Model, forgetting: float | str, robust: bool, coverage: float) -> Forecaster:
    own_intervals = intervals.start(model, coverage)
    return Forecaster(
        learner=learners.start(model, forgetting, robust),
        pace=pace.start(model.n_leaves),
        intervals=own_intervals,
        shifts=shifts_of(model),
        in_equations=model.in_equations.astype(np.float64),
        work=np.ones((2, len(model.spread) + 1)),
        normal=own_intervals.normal,
    )


def record_size(own: Forecaster) -> int:
    return 1 + int(learners.module_of(own.learner).record_size(own.learner))


def describe(own: Forecaster, batch: Model, row: int, long_term: bool) -> Model:
    """The batch model with the lasting equations and intervals, or else with those for `row`."""
    ratio = intervals.error_ratio(own.intervals)
    staleness = 1.0 if long_term else pace.staleness(own.pace, row, ratio)
    learned = learners.module_of(own.learner).equations(own.learner, batch, row, staleness)
    noise, quantiles = intervals.describe(own.intervals, batch, staleness, pace.fairness(own.pace))
    return replace(
        batch,
        level=learned.equations[:, 0].copy(),
        slopes=learned.equations[:, 1:].copy(),
        information=learned.information,
        noise=noise,
        error_quantiles=quantiles,
    )


def document(own: Forecaster, batch: Model, row: int) -> Document:
    kind = learners.module_of(own.learner)
    lasting = kind.equations(own.learner, batch, row, 1.0)
    information = None if lasting.information is batch.information else lasting.information
    return {
        "equations": {"lasting": lasting.equations, "information": information},
        "learner": {"name": kind.NAME, "version": kind.VERSION}
        | state_document(own.learner, kind.SCHEMA),
        "pace": state_document(own.pace, pace.SCHEMA),
        "intervals": state_document(own.intervals, intervals.SCHEMA),
    }


def restore(own: Forecaster, saved: Section, batch: Model) -> bool:
    """Overwrite a fresh forecaster. Returns whether the records of the saved one still hold."""
    kind, learner = learners.module_of(own.learner), saved.section("learner")
    read_state(saved.section("intervals"), own.intervals, intervals.SCHEMA)
    if (learner.get("name", str), learner.integer("version")) == (kind.NAME, kind.VERSION):
        read_state(learner, own.learner, kind.SCHEMA)
        read_state(saved.section("pace"), own.pace, pace.SCHEMA)
        return True
    equations, shape = saved.section("equations"), batch.information.shape
    lasting = equations.array("lasting", shape[:2])
    origin = replace(
        batch,
        level=lasting[:, 0],
        slopes=lasting[:, 1:],
        information=equations.array("information", shape)
        if "information" in equations
        else batch.information,
    )
    forgetting = getattr(own.learner, "forgetting", "auto")
    begun = learners.start(origin, forgetting, getattr(own.learner, "robust", True))
    read_state(Section(state_document(begun, kind.SCHEMA)), own.learner, kind.SCHEMA)
    return False


@inline
def count_row(own: Forecaster, leaf: int, row: int) -> None:
    """A new row has been forecast."""
    pace.count_row(own.pace, leaf, row)


@inline
def forecast(
    own: Forecaster, terms: Floats, leaf: int, row: int, record: Floats
) -> tuple[float, float, float]:
    """A row's unguarded prediction, and how far its interval reaches below and above."""
    shared = own.work[0]
    for j in range(1, len(terms)):
        shared[j] = terms[j] + own.shifts[leaf, j - 1]
    staleness = pace.staleness(own.pace, row, intervals.error_ratio(own.intervals))
    record[0] = 1 - staleness
    both = Terms(terms, shared, shared, shared)
    prediction = learners.forecast(own.learner, both, leaf, row, staleness, record[1:])
    below, above = intervals.reaches(own.intervals, leaf, staleness, pace.fairness(own.pace))
    return prediction, below, above


@inline
def score(own: Forecaster, leaf: int, y: float, answer: Floats, made: Floats) -> None:
    """Size the intervals by an answer as it was given, whose record was `made`."""
    usual = own.pace.scalars[0]
    waiting = usual.delay / usual.gap
    intervals.score(own.intervals, leaf, answer, y, made[0], waiting, pace.fairness(own.pace))


@inline
def learn(
    own: Forecaster, terms: Floats, spread: Floats, label: Label, now: Floats, made: Floats
) -> None:
    """`now` is the record of a forecast by the present equations, and `made` of the first."""
    usual, fairness = own.pace.scalars[0], pace.fairness(own.pace)
    changed = label.step > 0 or intervals.has_changed(own.intervals)
    renews_copy = pace.note_label(own.pace, label.leaf, label.row, label.clock, changed)
    unit_variance = own.work[1, 1:]
    for j in range(len(spread)):
        unit_variance[j] = own.in_equations[j] * (spread[j] > 0) / max(spread[j] ** 2, LEAST_SQUARE)
    paced = PacedLabel(
        y=label.y,
        weight=label.weight,
        leaf=label.leaf,
        row=label.row,
        gap=usual.gap,
        delay=usual.delay,
        turn=pace.turn(own.pace),
        renews_copy=renews_copy,
        tested=label.tested,
        staleness=1 - made[0],
        in_range=label.in_range,
        repeats=label.repeats,
        step=label.step,
        fairness=fairness,
    )
    both = Terms(terms, terms, spread, unit_variance)
    by_copy = learners.update(own.learner, both, paced, now[1:], made[1:])
    if paced.turn and is_sound(label):
        intervals.score_copy(own.intervals, paced, clamp(by_copy, label.low, label.high))
