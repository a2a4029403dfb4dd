"""One model learning from one stream, in a thread."""

import datetime
import math
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from emlr_kit.core.dates.clock import Clock, as_datetime
from emlr_kit.core.tables import is_time
from emlr_kit.stream import label_number
from emlr_kit.stream.health import Health
from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.widgets.live.feed import END, Feed, as_pair
from emlr_kit.widgets.live.history import (
    BAD_ROW,
    DRIFT_NOTICED,
    REFIT_DUE,
    STEADY,
    WARM_UP,
    WILD_LABEL,
    History,
    Record,
)

_MOST_UNRECORDED = 500  # rows
_MOST_ARREARS = 0.05  # seconds; a run that was held up does not rush to catch up


class Run:
    """`lock` guards every attribute, and is held while a row is learned and during `on_change`."""

    health: Health
    history: History
    _all: ClassVar["weakref.WeakSet[Run]"] = weakref.WeakSet()

    def __init__(self, online: OnlineEMLR, feed: Feed, rows_per_second: float | None) -> None:
        self.online = online
        self.lock = threading.Condition()
        self.playing = self.finished = self.replaced = self.skips_all = False
        self.rows_seen = self.rows_skipped = 0
        self.error: Exception | None = None  # with the row still in the feed, unless `finished`
        self.on_change: Callable[[], None] = lambda: None
        self._feed = feed
        self._gap = 1 / (rows_per_second or math.inf)
        self._steps = 0
        self._unrecorded: list[Record] = []
        self._warm_up: list[Record] = []
        self._was_playing = False  # when a bad row held it up
        self.unread_labels = 0  # that were there, but were no numbers
        self.unread_example = ""
        self.rows_of_earlier_runs = self._take_over()
        self.first_position = self._feed.taken  # above zero if earlier runs had this iterator
        self._start_history()

    @property
    def position(self) -> int:
        """The number of the next row in the stream, counting from 0."""
        return self.first_position + self.rows_seen + self.rows_skipped

    @property
    def busy(self) -> bool:
        return (self.playing or self._steps > 0) and not self.finished and self.error is None

    def start(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()

    def steer(self, playing: bool, steps: int = 0) -> None:
        """Play, or pause after so many more rows. With none, no further row is learned."""
        with self.lock:
            self.playing = playing and not self.finished and self.error is None
            self._steps = self._steps + steps if steps else 0
            self._changed()

    def skip(self, always: bool) -> None:
        """Pass over any bad row that holds the run up. If it was playing, play on."""
        with self.lock:
            self.skips_all |= always
            if self.error is not None and not self.finished:
                self.error = None
                self._note(Record(BAD_ROW))
                self.steer(playing=self._was_playing)

    def finish(self, error: Exception | None = None) -> None:
        with self.lock:
            if not self.finished:
                self.finished = True
                self.playing = False
                self.error = error
                self._changed()

    def record(self) -> None:
        """Bring `history` and `health` up to date."""
        if not self._unrecorded:
            return
        earlier = self.health
        self.health = self.online.health()
        drifted = any(row > earlier.rows_seen for row in self.health.drift_rows)
        flag = REFIT_DUE if self.health.refit_due else DRIFT_NOTICED if drifted else STEADY
        self.history.add(self._unrecorded, self.online.present_model(), flag)
        self._unrecorded.clear()

    def _take_over(self) -> int:
        """Stop any run of this model or on this iterator. Returns the rows that the model had."""
        rows = 0
        for other in list(self._all):
            same_stream = other._feed.items is self._feed.items
            if other.online is self.online or same_stream:
                with other.lock:
                    other.replaced |= not other.finished
                    other.finish()
                self._feed = other._feed if same_stream else self._feed
                rows += other.rows_seen if other.online is self.online else 0
        self._all.add(self)
        return rows

    def _changed(self) -> None:
        self.lock.notify_all()
        self.on_change()

    def _await_turn(self) -> bool:
        self.lock.wait_for(lambda: self.finished or self.busy)
        return not self.finished

    def _work(self) -> None:
        due = time.monotonic()
        try:
            while True:
                with self.lock:
                    if not self._await_turn():
                        return
                if (item := self._feed.peek()) is END:
                    return self.finish()
                with self.lock:
                    if self.busy:  # it may have been paused while the row was awaited
                        self._take(item)
                due = max(due + self._gap * self.playing, time.monotonic() - _MOST_ARREARS)
                time.sleep(max(due - time.monotonic(), 0))  # even zero lets the notebook in
        except Exception as error:
            # There is no going on: a generator is now dead, and a zip may be out of step.
            error.add_note(f"The stream failed at row {self.position:,}, counting from 0.")
            self.finish(error)

    def _take(self, item: Any) -> None:
        try:
            x, y = as_pair(item)
            prediction = self.online.predict_one(x)
            self.online.learn_one(x, y)
        except Exception as error:
            if not self.skips_all:
                error.add_note(f"It is in row {self.position:,} of the stream, counting from 0.")
                error.add_note("The watcher's skip() passes over that row and goes on.")
                self.error = error
                self._was_playing = self.playing
                return self.steer(playing=False)
            self._note(Record(BAD_ROW))
        else:
            row, outcome = self.online.latest
            label = label_number(y)
            if math.isnan(label) and isinstance(y, str) and y.strip().casefold() not in ("", "nan"):
                self.unread_labels += 1
                self.unread_example = self.unread_example or y
            seconds = _wall_time(self.history.frozen.columns.clock, x)
            self._note(Record(outcome, row, label, prediction, seconds))
        self._steps = max(self._steps - 1, 0)
        if self.playing:
            self.on_change()
        else:
            self._changed()

    def _note(self, record: Record) -> None:
        self._feed.drop()
        self.rows_skipped += record.outcome == BAD_ROW
        self.rows_seen += record.outcome != BAD_ROW
        if not self.warming:
            self._unrecorded.append(record)
        else:
            self._warm_up.append(record._replace(row=None))
            if self.online.is_frozen:
                self._end_warm_up()
        if len(self._unrecorded) >= min(self.history.rows_a_period, _MOST_UNRECORDED):
            self.record()

    def _end_warm_up(self) -> None:
        """The history begins with the warm-up's rows. Its fit has said which labels were wild."""
        self._start_history()
        records = self._warm_up
        kept = [at for at, each in enumerate(records) if each.outcome not in ("no label", BAD_ROW)]
        earlier = self.health.rows_seen - len(kept)  # which the model had before this run
        wild = set((self.history.frozen.outliers - earlier).tolist())
        for place, at in enumerate(kept):
            records[at] = records[at]._replace(outcome=WILD_LABEL if place in wild else WARM_UP)
        lasting = self.online.present_model()
        while records:
            size = self.history.rows_a_period
            self.history.add(records[:size], lasting, STEADY)
            del records[:size]

    def _start_history(self) -> None:
        online = self.online
        self.warming = not online.is_frozen
        self.health = online.health()
        self.history = History(online.batch.model_, online.present_model(), self.first_position)


def _wall_time(clock: Clock | None, x: Any) -> float:
    """A row's time in seconds by the plant's clock, or NaN. With no `clock`, its first date."""
    if clock is not None:
        with suppress(ValueError):  # a model that needs no time refuses none
            return float(clock.wall(np.array([clock.seconds_of(x.get(clock.name))]))[0])
        return math.nan
    for _, cell in x.items():
        if type(cell) is not float and is_time(cell) and (moment := as_datetime(cell)):
            return moment.replace(tzinfo=datetime.UTC).timestamp()
    return math.nan
