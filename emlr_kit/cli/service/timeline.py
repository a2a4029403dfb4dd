"""How far a service has come in time, by which it tells new rows from old ones and from labels."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from emlr_kit.core.arrays import Flags, Floats
from emlr_kit.storage import Section

_RECENT_ROWS = 100  # the newest time is sought among these
_RECENT_LABELS = 1_000  # years of a laboratory's results, in a few kB of the checkpoint
_FAR_AHEAD = 100  # steps; rows that are merely out of order lie closer together
_ON_GRID = 0.05  # of a step: a logger's stamps wander less


@dataclass
class Timeline:
    """Times are in seconds, with NaN for none."""

    recent: Floats = field(default_factory=lambda: np.zeros(0))  # those of the latest dated rows
    ties: int = 0  # how many rows have had the newest time
    early: list[tuple[str, float]] = field(default_factory=list)  # labels ahead of the next row
    labelled: Floats = field(
        default_factory=lambda: np.zeros((0, 2))
    )  # the latest times and labels

    @classmethod
    def from_document(cls, document: Any) -> Self:
        if document is None:
            return cls()
        try:
            early = [(str(time), float(label)) for time, label in document["early"]]
            recent = np.array(document["recent"], float).ravel()
            labelled = np.array(document["labelled"], float).reshape(-1, 2)
            return cls(recent, Section(document).integer("ties"), early, labelled)
        except (KeyError, TypeError, ValueError):
            raise ValueError("The checkpoint's place in time is damaged.") from None

    def document(self) -> dict[str, Any]:
        times = {"recent": self.recent.tolist(), "labelled": self.labelled.tolist()}
        return times | {"ties": self.ties, "early": list(self.early)}

    @property
    def newest(self) -> float:
        return float(self.recent.max()) if len(self.recent) else np.nan

    @property
    def reached(self) -> float:
        """The newest time, ignoring any so far ahead of the other rows that it may be wrong."""
        steps = np.diff(np.unique(self.recent))
        if not len(steps):
            return self.newest
        # The first median is past any gap in the log, and the second ignores rows that came late.
        present = max(np.median(self.recent[-3:]), np.median(self.recent))
        return float(self.recent[self.recent <= present + _FAR_AHEAD * np.median(steps)].max())

    def advance(self, times: Floats) -> None:
        before = self.newest
        self.recent = np.append(self.recent, times[~np.isnan(times)])[-_RECENT_ROWS:]
        self.ties = self.ties * (self.newest == before) + int((times == self.newest).sum())

    def note_labels(self, times: Floats, labels: Floats) -> Flags:
        """Remember some labels. Returns which repeat a recent one's time and value."""
        is_noted = np.isfinite(times) & np.isfinite(labels)
        pairs = np.vstack([self.labelled, np.column_stack([times, labels])[is_noted]])
        order = np.lexsort(pairs.T)  # equal pairs come together, in the order of their arrival
        is_same = (np.diff(pairs[order], axis=0) == 0).all(axis=1)
        repeats = order[1:][is_same & (np.diff(order) <= _RECENT_LABELS)] - len(self.labelled)
        is_repeat = np.zeros(len(times), dtype=bool)
        is_repeat[np.flatnonzero(is_noted)[repeats[repeats >= 0]]] = True
        self.labelled = pairs[-_RECENT_LABELS:]
        return is_repeat

    def had_no_label(self, times: Floats, step: float) -> Flags:
        """Which rows are known to have had no label, even one with a stamp a little off."""
        known, reach = np.sort(self.labelled[:, 0]), np.nan_to_num(step / 2)
        is_near = known.searchsorted(times - reach) < known.searchsorted(times + reach, "right")
        return np.asarray((times > known.min(initial=np.inf)) & ~is_near)

    def label_lines(self, times: Floats, bare: Flags, step: float) -> Flags:
        """Which of the `bare` lines, that have a label and no input, are no rows.

        One that comes a whole number of steps after the newest row is a row with its inputs lost.
        """
        newest = np.fmax.accumulate(np.where(bare, np.nan, times))
        is_label = bare.copy()
        last = self.newest
        for at in np.flatnonzero(bare):
            steps = (times[at] - np.fmax(newest[at], last)) / step
            if steps > 0.5 and abs(steps - np.rint(steps)) <= _ON_GRID:
                is_label[at] = False
                last = times[at]
        return is_label


class Overlap:
    """The rows that a log shares with what a checkpoint has seen, judged by their times."""

    def __init__(self, timeline: Timeline) -> None:
        self.until = timeline.reached
        self.is_over = False  # a new row has come
        self.rows = 0
        self._ahead = timeline.recent[timeline.recent > self.until]
        self._ties = (
            int((timeline.recent == self.until).sum()) if len(self._ahead) else timeline.ties
        )
        self._last_time = np.nan

    @property
    def ends_early(self) -> bool:
        """Whether the log has not even come as far as the checkpoint."""
        return not self.is_over and bool(self._last_time < self.until)

    def holds(self, times: Floats) -> Flags:
        """Whether each of the log's next rows is an old one."""
        times = np.append(self._last_time, times)
        # A row with no time goes with the one before it.
        dated = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
        self._last_time = times[dated[-1]]
        ties = np.cumsum(times[1:] == self.until)
        times = times[dated[1:]]
        is_old = (times < self.until) | ((times == self.until) & (ties <= self._ties))
        is_old |= np.isin(times, self._ahead)
        self._ties -= int(ties[-1]) if len(ties) else 0
        self.rows += int(is_old.sum())
        self.is_over |= not is_old.all()
        return np.asarray(is_old)
