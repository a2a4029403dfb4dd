"""The widget that learns from a stream in the background."""

import threading
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import traitlets

from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.stream.warm_up import label_number
from emlr_kit.widgets import assets
from emlr_kit.widgets.base import LeafWidget
from emlr_kit.widgets.history import History
from emlr_kit.widgets.picture import error_picture

_REDRAW = 0.12  # seconds
_MOST_UNRECORDED = 500  # rows


class Watcher(LeafWidget):
    """Play, pause and step a stream. `error` has the exception that stopped it, if one did.

    A thread does the learning, so a stream that waits for its next row does not hold up the
    notebook.
    """

    _esm = assets.module("watcher.js")

    playing = traitlets.Bool(False).tag(sync=True)
    finished = traitlets.Bool(False, read_only=True).tag(sync=True)
    _view = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        online: OnlineEMLR,
        stream: Iterable[tuple[Any, Any]],
        rows_per_second: float | None,
        playing: bool,
    ) -> None:
        if not isinstance(online, OnlineEMLR):
            raise TypeError(f"watch needs an OnlineEMLR, not {type(online).__name__}.")
        if rows_per_second is not None and not rows_per_second > 0:
            raise ValueError(f"rows_per_second must be positive or None, not {rows_per_second}.")
        self.online, self.rows_seen = online, 0
        self.error: Exception | None = None
        self._stream, self._gap = iter(stream), 1 / (rows_per_second or np.inf)
        self._turn = threading.Condition()  # guards all that follows
        self._steps, self._closed, self._redraw_due = 0, False, False
        self._unrecorded: list[tuple[list[float], float, float]] = []
        self._start_history()
        super().__init__(playing=playing)
        self.on_msg(lambda *_: self.step())  # the page sends no other message
        self._publish()
        threading.Thread(target=self._run, daemon=True).start()

    def play(self) -> None:
        self.playing = not self.finished

    def pause(self) -> None:
        """Once this returns, no further row is learned."""
        self.playing = False
        self.wait()

    def step(self, rows: int = 1) -> None:
        """Pause, and learn this many more rows. `wait` returns when they are done."""
        with self._turn:
            self.playing = False
            self._steps += rows
            self._turn.notify_all()

    def wait(self, timeout: float | None = None) -> None:
        """Block until the stream has ended or is paused. Raises the error that stopped it."""
        with self._turn:
            self._turn.wait_for(lambda: self.finished or not self._wanted(), timeout)
            self._publish()
        if self.error is not None:
            raise self.error

    def close(self) -> None:
        if hasattr(self, "_turn"):
            with self._turn:
                self._closed = True
                self._turn.notify_all()
        super().close()

    def __repr__(self) -> str:
        return f"Watcher(rows_seen={self.rows_seen}, playing={self.playing})"

    def _count_leaves(self) -> int:
        return self.online.n_leaves

    def _picture(self) -> str:
        curves = (
            [each for each in self._view[key] if each is not None] for key in ("frozen", "updated")
        )
        return error_picture(f"Stream after {self.rows_seen:,} rows", *curves)

    @traitlets.observe("playing", "selected_leaf")
    def _wake(self, _: Any) -> None:
        with self._turn:
            self._turn.notify_all()
            self._publish()

    def _wanted(self) -> bool:
        return self.playing or self._steps > 0

    def _await_turn(self) -> bool:
        self._turn.wait_for(lambda: self._closed or self._wanted())
        return not self._closed

    def _run(self) -> None:
        due = time.monotonic()
        try:
            while True:
                with self._turn:
                    if not self._await_turn():
                        break
                if (pair := next(self._stream, None)) is None:
                    break
                with self._turn:
                    if not self._await_turn():  # it may have been paused while the row was awaited
                        break
                    self._learn(*pair)
                due = max(due + self._gap * self.playing, time.monotonic() - 0.05)
                time.sleep(max(due - time.monotonic(), 0))  # even zero lets the notebook in
        except Exception as error:
            self.error = error
        with self._turn:
            self.set_trait("finished", True)
            self.playing = False
            self._publish()
            self._turn.notify_all()

    def _learn(self, x: Any, y: Any) -> None:
        columns = self._history.frozen.columns
        row, prediction = columns.encode_cells(columns.cells(x)), self.online.predict_one(x)
        self.online.learn_one(x, y)
        self.rows_seen += 1
        if not self._warming:
            self._unrecorded.append((row, label_number(y), prediction))
        elif self.online.is_frozen:
            self._start_history()
        if len(self._unrecorded) >= min(self._history.rows_a_period, _MOST_UNRECORDED):
            self._record()
        if self._steps:
            self._steps -= 1
            self._turn.notify_all()
        if not self._redraw_due:
            self._redraw_due = True
            threading.Timer(_REDRAW, self._publish).start()

    def _start_history(self) -> None:
        self._warming, self._health = not self.online.is_frozen, self.online.health()
        self._history = History(self.online._present_model(), self.rows_seen)

    def _record(self) -> None:
        earlier, self._health = self._health, self.online.health()
        drifted = any(row > earlier.rows_seen for row in self._health.drift_rows)
        rows, labels, updated = map(np.array, zip(*self._unrecorded, strict=True))
        flag = 2 if self._health.refit_due else int(drifted)
        self._history.add(self.rows_seen, rows, labels, updated, self.online._present_model(), flag)
        self._unrecorded.clear()

    def _publish(self) -> None:
        with self._turn:
            self._redraw_due = False
            if self._unrecorded:
                self._record()
            verdict = str(self._health).splitlines()[0]
            self._view = self._history.view(self.selected_leaf) | {
                "rows": self.rows_seen,
                "verdict": "Warming up: the tree is not grown yet." if self._warming else verdict,
                "error": None
                if self.error is None
                else f"{type(self.error).__name__}: {self.error}",
            }
