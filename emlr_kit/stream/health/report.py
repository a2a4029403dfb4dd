"""The monitor's figures as a report with a verdict. No verdict is given without evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from emlr_kit.core.description.layout import count
from emlr_kit.core.model import STATUSES, UNUSUAL_COMBINATION, Model
from emlr_kit.stream.frozen import equations_of
from emlr_kit.stream.health.alarms import Departure
from emlr_kit.stream.health.monitor import (
    BLOCKS,
    HIGH_ERROR,
    PERSISTENT_ROWS,
    TRAFFIC_ROWS,
    Monitor,
)
from emlr_kit.stream.learners.contract import STUCK_ROWS, drift_of

Verdict = Literal[
    "too few labels",
    "steady",
    "drifting",
    "errors high",
    "refit due",
    "stopped",
    "faulty labels",
    "faulty inputs",
]

UNUSUAL = STATUSES[UNUSUAL_COMBINATION]  # which may be a new way of running, and so is no fault
_REAL_TRAFFIC = 0.1  # a refit is due once strained leaves, or new categories, take this share
_NAMED_TRAFFIC = 0.02  # a new category is named from this share
_ENOUGH_LABELS = 30  # to tell an error 1.5 times the usual from chance
_FEWEST_LABELS = 5  # to tell a much larger one
_MOST_ROWS = 6  # a rare label is worth several, since successive rows' errors are alike
_CHANCE = 5.0  # over the number of labels: how much further off a mean of few errors can be
_FAULTS = 5  # in a row, and the labels' source is out of order
_SILENT_ROWS, _SILENT_GAPS = 200, 10  # with no label for longer than both, the evidence is stale
_NAMED = 10  # leaves or categories in a sentence


@dataclass(frozen=True)
class LeafHealth:
    id: int
    rows_seen: int  # whose labels it was judged on
    recent_error: float  # mean absolute error over the last 50 or so; NaN before the first
    batch_error: float  # what the batch fit expected
    traffic: float  # its share of the last 1,000 or so rows
    traffic_shift: float  # that share, less its share in training
    drift: float  # root mean square change from the batch equation, in the target's units
    strained: bool  # updating has not brought its error back to the batch fit's


@dataclass(frozen=True)
class Health:
    verdict: Verdict
    rows: int  # all that have come, with a label or without
    rows_seen: int  # rows with a usable label
    rows_skipped: int  # labels that were given, but were blank or unusable
    wild_labels: int  # among the rows seen, those ignored for their label
    wild_inputs: int  # and for an input
    unplaced_labels: int  # and those whose forecast could not be found
    rows_since_label: int
    labels_overdue: bool  # they have stopped, by their own usual pace
    error_ratio: float  # the last 25 or so forecasts' error over the batch fit's; NaN before any
    drift_detected: bool  # the batch equations' error has risen; updating may be coping with it
    drift_rows: list[int]  # when that was noticed, counted in rows seen, within the last 8,192
    refit_due: bool  # updating is not coping: the tree should be grown again
    traffic_shift: float  # the share of recent rows that fall in other leaves than in training
    new_categories: dict[tuple[str, str], float]  # by column and label: the share of recent rows
    leaves: list[LeafHealth]
    departures: list[Departure]  # the latest periods in which the labels left the batch equations
    suspect_inputs: dict[str, str]  # those that cannot be believed now, each with its status

    @property
    def alarm(self) -> Departure | None:
        """The departure that still lasts, if any."""
        return next((each for each in reversed(self.departures) if each.end is None), None)

    def __str__(self) -> str:
        lines = [
            self._sentence(),
            f"The stream has seen {count(self.rows, 'row', 'rows')} "
            f"and {count(self.rows_seen, 'label', 'labels')}.",
        ]
        if self.wild_labels:
            lines[-1] += f" It ignored {count(self.wild_labels, 'label', 'labels')} as far off."
        if self.wild_inputs:
            rows = count(self.wild_inputs, "labelled row", "labelled rows")
            lines[-1] += f" An input was far out of range in {rows}."
        if self.alarm is not None:
            lines.insert(1, str(self.alarm))
        if self.suspect_inputs and self.verdict != "faulty inputs":
            lines.append(f"Suspect inputs: {self._suspects()}.")
        if self.unplaced_labels:
            lines.append(
                f"Labels that found no forecast: {self.unplaced_labels:,}. Predict each row before "
                "its label comes, and name a key if its values change in between."
            )
        if self.new_categories and not _is_real(self.new_categories):
            lines.append(
                f"Routed as missing, since training did not have it: {self._categories()}."
            )
        return "\n".join(lines)

    def _suspects(self) -> str:
        named = list(self.suspect_inputs.items())[:_NAMED]
        return ", ".join(f"{name} ({why.removesuffix(' input')})" for name, why in named)

    def _categories(self) -> str:
        named = list(self.new_categories.items())[:_NAMED]
        return ", ".join(
            f"{name} = {label!r} ({share:.0%} of rows)" for (name, label), share in named
        )

    def _sentence(self) -> str:
        if self.verdict == "refit due" and _is_real(self.new_categories):
            return f"Refit due: training did not have {self._categories()}."
        if self.verdict == "too few labels" and self.labels_overdue:
            return f"Too few labels to tell: none in the last {self.rows_since_label:,} rows."
        strained = [str(leaf.id) for leaf in self.leaves if leaf.strained]
        where = f" in leaves {', '.join(strained[:_NAMED])}" if strained else ""
        return {
            "too few labels": "Too few labels to tell yet.",
            "steady": "Steady: the batch equations still hold.",
            "drifting": "Drifting: the batch equations' error has risen, "
            "and the leaves are following.",
            "errors high": f"Warning: recent errors are at least {self.error_ratio:.1f} times "
            "the batch fit's.",
            "refit due": f"Refit due: errors{where} stay over {HIGH_ERROR} times the batch fit's.",
            "stopped": "Stopped: the labels are zero, and the equations are kept for the restart.",
            "faulty inputs": f"Warning: check the readings of {self._suspects()}.",
            "faulty labels": "Warning: the latest labels are a fault code or are stuck, "
            "and are kept out of the lasting equations.",
        }[self.verdict]


class Situation(NamedTuple):
    """What the stream's other parts have to add."""

    present: Model  # the next row's equations
    clock: int
    stopped: bool
    label_repeats: int
    warming: bool
    new_categories: Mapping[tuple[str, str], float]
    departures: list[Departure]
    suspect_inputs: dict[str, str]


def assess(batch: Model, monitor: Monitor, situation: Situation) -> Health:
    own, leaves = monitor.scalars[0], monitor.leaves
    trained = batch.n_rows / batch.n_rows.sum()
    traffic = leaves["traffic"] * np.exp((leaves["last_visit"] - own["rows"]) / TRAFFIC_ROWS)
    traffic = traffic / traffic.sum() if traffic.any() else trained
    drift = drift_of(batch, equations_of(situation.present))
    strained = leaves["high_rows"] >= PERSISTENT_ROWS
    recent = np.where(leaves["seen"] > 0, leaves["recent_error"], np.nan)
    columns = leaves["seen"], recent, batch.noise, traffic, traffic - trained, drift, strained

    new = {key: share for key, share in situation.new_categories.items() if share >= _NAMED_TRAFFIC}
    drift_rows, silent = _drift_rows(monitor), max(situation.clock - int(own["rows_at_label"]), 0)
    # It takes two labels to know their pace.
    overdue = bool(
        own["judged"] > 1 and silent > max(_SILENT_ROWS, _SILENT_GAPS * own["usual_gap"])
    )
    drifted = bool(drift_rows) or _is_high(own["batch_error"], own["judged"])
    refit_due = bool(
        own["high_rows"] >= 2 * PERSISTENT_ROWS - 1
        or traffic[strained].sum() >= _REAL_TRAFFIC
        or _is_real(new)
    )
    return Health(
        verdict=_verdict(own, situation, refit_due, overdue, drifted),
        rows=int(own["rows"]),
        rows_seen=int(own["warm_up_rows"] + own["seen"]),
        rows_skipped=int(own["skipped"]),
        wild_labels=int(own["wild_labels"]),
        wild_inputs=int(own["wild_inputs"]),
        unplaced_labels=int(own["unplaced"]),
        rows_since_label=silent,
        labels_overdue=overdue,
        error_ratio=float(own["forecast_error"]) if own["judged"] else np.nan,
        drift_detected=drifted,
        drift_rows=drift_rows,
        refit_due=refit_due,
        traffic_shift=float(np.abs(traffic - trained).sum() / 2),
        new_categories=new,
        leaves=[
            LeafHealth(leaf, *values)
            for leaf, values in enumerate(zip(*(c.tolist() for c in columns), strict=True))
        ],
        departures=situation.departures,
        suspect_inputs=situation.suspect_inputs,
    )


def _verdict(
    own: Any, situation: Situation, refit_due: bool, overdue: bool, drifted: bool
) -> Verdict:
    if not situation.stopped and set(situation.suspect_inputs.values()) - {UNUSUAL}:
        return "faulty inputs"
    if refit_due:
        return "refit due"
    if situation.stopped:
        return "stopped"
    stuck = situation.label_repeats > STUCK_ROWS and _is_high(own["batch_error"], own["judged"])
    if stuck or own["faults_in_a_row"] >= _FAULTS:
        return "faulty labels"
    if overdue:
        return "too few labels"
    if _is_high(own["forecast_error"], own["judged"]):
        return "errors high"
    rows_spoken_for = own["judged"] * min(own["usual_gap"], _MOST_ROWS)
    if own["judged"] < _FEWEST_LABELS or rows_spoken_for < _ENOUGH_LABELS or situation.warming:
        return "too few labels"
    has_departed = any(each.end is None for each in situation.departures)
    return "drifting" if drifted or has_departed else "steady"


def _is_high(error: float, labels: int) -> bool:
    return bool(labels >= _FEWEST_LABELS and error > HIGH_ERROR + _CHANCE / labels)


def _is_real(new_categories: Mapping[tuple[str, str], float]) -> bool:
    return sum(new_categories.values()) >= _REAL_TRAFFIC


def _drift_rows(monitor: Monitor) -> list[int]:
    """Replay the batch equations' recent error, over what they promised, through a detector."""
    from river.drift import PageHinkley  # slow to import

    # It ignores a rise of under 40%, and starts from a long run at the promised error.
    detector = PageHinkley(min_instances=1, delta=0.4, threshold=3.0, mode="up")
    for _ in range(100):
        detector.update(1.0)
    own, rows = monitor.scalars[0], []
    for block in range(max(own["blocks"] - BLOCKS + 1, 0), own["blocks"]):
        detector.update(float(monitor.block_means[block % BLOCKS]))
        if detector.drift_detected:
            rows.append(int(own["warm_up_rows"] + monitor.block_ends[block % BLOCKS]))
    return rows
