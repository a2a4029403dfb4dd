"""How a stream is doing, and whether its frozen partition still fits."""

from dataclasses import dataclass

import numpy as np
from river.drift import PageHinkley

from emlr_kit.core.model import Model
from emlr_kit.stream import state as at
from emlr_kit.stream.monitor import PERSISTENT_ROWS, STRAINED, TRAFFIC_ROWS
from emlr_kit.stream.snapshot import blended_equations
from emlr_kit.stream.state import State

_STRAINED_TRAFFIC = 0.1  # a refit is due once strained leaves take this share of the rows


@dataclass(frozen=True)
class LeafHealth:
    id: int
    rows_seen: int
    recent_error: float  # mean absolute error over its last 50 or so rows; NaN before the first
    batch_error: float  # what the batch fit expected
    traffic: float  # its share of the last 1,000 or so rows
    traffic_shift: float  # that share, less its share in training
    drift: float  # root mean square change from the batch equation, in the target's units
    strained: bool  # updating has not brought its error back to the batch fit's


@dataclass(frozen=True)
class Health:
    rows_seen: int  # rows with a usable label
    rows_skipped: int  # rows without one
    wild_labels: int  # among the rows seen, those ignored for their label
    wild_inputs: int  # and for an input
    drift_detected: bool  # the batch equations' error has risen; updating may be coping with it
    drift_rows: list[int]  # when that was noticed, counted in rows seen, within the last 8,192
    refit_due: bool  # updating is not coping: the tree should be grown again
    traffic_shift: float  # the share of recent rows that fall in other leaves than in training
    leaves: list[LeafHealth]

    def __str__(self) -> str:
        verdict = "Steady: the batch equations still hold."
        if self.refit_due:
            strained = [str(leaf.id) for leaf in self.leaves if leaf.strained]
            where = f" in leaves {', '.join(strained[:10])}" if strained else ""
            verdict = f"Refit due: errors{where} stay over {STRAINED} times the batch fit's."
        elif self.drift_detected:
            verdict = (
                "Drifting: the batch equations' error has risen, and the leaves are following."
            )
        return (
            f"{verdict}\n{self.rows_seen:,} rows seen, {self.rows_skipped:,} without a label; "
            f"{self.wild_labels:,} wild labels and {self.wild_inputs:,} wild inputs ignored."
        )


def assess(batch: Model, state: State) -> Health:
    stream, leaves = state.stream[0], state.leaves
    trained = batch.n_rows / batch.n_rows.sum()
    traffic = leaves["traffic"] * np.exp((leaves["last_visit"] - stream["seen"]) / TRAFFIC_ROWS)
    traffic = traffic / traffic.sum() if stream["seen"] else trained
    change = blended_equations(state) - np.column_stack([batch.level, batch.slopes])
    # The information holds the spread of each leaf's rows, and its first column their weight.
    moved = np.linalg.norm(batch.information @ change[:, :, None], axis=(1, 2))
    drift = moved / np.maximum(np.linalg.norm(batch.information[:, :, 0], axis=1), 1e-300)
    strained = leaves["strained_rows"] >= PERSISTENT_ROWS
    recent = np.where(leaves["scored"] > 0, leaves["error"], np.nan)
    columns = leaves["seen"], recent, batch.noise, traffic, traffic - trained, drift, strained
    drift_rows = _drift_rows(state)
    return Health(
        rows_seen=int(stream["warm_up_rows"] + stream["seen"]),
        rows_skipped=int(stream["skipped"]),
        wild_labels=int(stream["wild_labels"]),
        wild_inputs=int(stream["wild_inputs"]),
        drift_detected=bool(drift_rows),
        drift_rows=drift_rows,
        refit_due=bool(
            stream["strained_rows"] >= 2 * PERSISTENT_ROWS - 1
            or traffic[strained].sum() >= _STRAINED_TRAFFIC
        ),
        traffic_shift=float(np.abs(traffic - trained).sum() / 2),
        leaves=[
            LeafHealth(leaf, *values)
            for leaf, values in enumerate(zip(*(c.tolist() for c in columns), strict=True))
        ],
    )


def _drift_rows(state: State) -> list[int]:
    """Replay the batch equations' recent error, over what they promised, through a detector."""
    detector = PageHinkley(min_instances=1, delta=0.4, threshold=3.0, mode="up")
    for _ in range(100):
        detector.update(1.0)
    finished = int(state.stream[0]["seen"]) // at.BLOCK_ROWS
    rows = []
    for block in range(max(finished - at.BLOCKS + 1, 0), finished):
        detector.update(float(state.blocks[block % at.BLOCKS]))
        if detector.drift_detected:
            rows.append(int(state.stream[0]["warm_up_rows"]) + (block + 1) * at.BLOCK_ROWS)
    return rows
