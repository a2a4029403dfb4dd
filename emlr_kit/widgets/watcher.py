"""The widget that shows a run, and steers it."""

import reprlib
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import traitlets

from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.widgets import assets
from emlr_kit.widgets.base import LeafWidget
from emlr_kit.widgets.live.feed import Feed
from emlr_kit.widgets.live.run import Run
from emlr_kit.widgets.picture import run_picture
from emlr_kit.widgets.wording import count

_REDRAW = 0.12  # seconds between updates of the live view
_RENEW_STILL = 1.0  # and of the still picture that a saved notebook keeps


class Watcher(LeafWidget):
    """Play, pause and step a stream.

    A thread does the learning, so a stream that waits for its next row does not hold up the
    notebook. `selected_leaf` and `selected_column` choose the slopes that are charted.
    """

    _esm = assets.module("watcher.js")
    _css = assets.style("live")

    playing = traitlets.Bool(False)
    finished = traitlets.Bool(False, read_only=True)
    selected_column = traitlets.Unicode(None, allow_none=True)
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
        self.online = online
        self._run = Run(online, Feed(stream), rows_per_second)
        self._notes = _notes_on_the_past(self._run)
        if self._run.rows_of_earlier_runs and not self._run.first_position:
            warnings.warn(self._notes[0], stacklevel=3)
        self._waiters = 0
        self._was_unseen = False
        self._answered: str | None = None
        self._publish_soon = _Soon(self._publish, _REDRAW)
        self._renew_still_soon = _Soon(self._renew_still, _RENEW_STILL)
        super().__init__()
        self.on_msg(self._obey)
        self._run.on_change = self._follow_run
        self._run.steer(playing)
        self._publish()
        self._run.start()

    @property
    def rows_seen(self) -> int:
        """The rows that this run has given the model."""
        return self._run.rows_seen

    @property
    def error(self) -> Exception | None:
        """What holds the run up, or what stopped it."""
        return self._run.error

    def play(self) -> None:
        self._run.steer(playing=True)

    def pause(self) -> None:
        """Once this returns, no further row is learned."""
        self._run.steer(playing=False)

    def step(self, rows: int = 1) -> None:
        """Pause, and learn this many more rows. `wait` returns when they are done."""
        self._run.steer(playing=False, steps=rows)

    def skip(self, always: bool = False) -> None:
        """Pass over the bad row that holds the run up, and `always` over later ones too.

        A run that was playing plays on.
        """
        self._run.skip(always)

    def wait(self, timeout: float | None = None) -> None:
        """Block until the run ends or is paused, and raise its `error`. An interrupt pauses."""
        run = self._run
        try:
            with run.lock:
                self._waiters += 1
                try:
                    run.lock.wait_for(lambda: not run.busy, timeout)
                finally:
                    self._waiters -= 1
        except KeyboardInterrupt:
            self.pause()
            raise
        if run.error is not None:
            raise run.error

    def close(self) -> None:
        if hasattr(self, "_run"):
            self._run.finish()
        super().close()

    def __repr__(self) -> str:
        return f"Watcher(rows_seen={self.rows_seen}, playing={self.playing})"

    def _count_leaves(self) -> int:
        return self._run.history.frozen.n_leaves

    def _picture(self) -> str:
        return run_picture(self._view)

    def _renew_still(self) -> None:
        with self._run.lock:  # or an older picture might be sent after a newer one
            super()._renew_still()

    @traitlets.validate("selected_column")
    def _check_column(self, proposal: Any) -> str | None:
        column: str | None = proposal["value"]
        if column is not None and column not in (columns := self._run.history.columns):
            raise traitlets.TraitError(f"selected_column must be None or one of {columns}.")
        return column

    @traitlets.observe("playing")
    def _follow_playing(self, change: Any) -> None:
        with self._run.lock:
            if change["new"] != self._run.playing:
                self._run.steer(change["new"])

    def _obey(self, _: Any, request: dict[str, Any], __: Any) -> None:
        """Do what the page asks, and tell it so: a request waits while another cell runs."""
        action = request["action"]
        value = request.get("value")
        with self._run.lock:
            try:
                if action in ("selected_leaf", "selected_column"):
                    setattr(self, action, value)
                elif action == "unseen":  # its last view has gone, as when its cell is run again
                    if self._run.playing and not self._waiters:
                        self._was_unseen = True
                        self.pause()
                elif action == "skip":
                    self.skip(always=bool(value))
                else:
                    {"play": self.play, "pause": self.pause, "step": self.step}[action]()
            finally:
                self._answered = request["id"]
                self._publish()

    def _follow_run(self) -> None:
        if self._run.busy and self.playing == self._run.playing:
            self._publish_soon()
        else:
            self._publish()

    @traitlets.observe("selected_leaf", "selected_column")
    def _publish(self, _: Any = None) -> None:
        run = self._run
        with run.lock:
            run.record()
            column = self.selected_column if self.selected_column in run.history.columns else None
            self._view = run.history.view(self.selected_leaf, column) | self._standing()
            self.playing = run.playing
            self.set_trait("finished", run.finished)
            if run.busy:
                self._renew_still_soon()
            else:
                self._renew_still()

    def _standing(self) -> dict[str, Any]:
        run = self._run
        problem = None
        verdict = str(run.health).splitlines()[0]
        if run.health.alarm is not None:
            verdict += f" {run.health.alarm}"
        state = "playing" if run.playing else "paused"
        if run.error is not None:
            state = "failed" if run.finished else "held up"
            subject = "The stream failed at row" if run.finished else "Could not learn row"
            problem = (
                f"{subject} {run.position:,} (counting from 0). "
                f"{type(run.error).__name__}: {run.error}"
            )
        elif run.finished:
            state = "stopped" if run.replaced else "finished"
        self._was_unseen &= not run.playing
        notes = [
            run.replaced and "This run was stopped, since a newer one took over.",
            self._was_unseen and "This run was paused, since no cell showed it any more.",
            *self._notes,
            run.unread_labels
            and f"A label that is no number, such as {reprlib.repr(run.unread_example)}, counts as "
            f"no label. That goes for {count(run.unread_labels, 'row')}.",
        ]
        return {
            "rows": run.rows_seen + run.rows_skipped,
            "state": state,
            "verdict": "Warming up: the tree is not grown yet." if run.warming else verdict,
            "health": run.health.verdict,
            "hasAlarm": run.health.alarm is not None,
            "problem": problem,
            "notes": list(filter(None, notes)),
            "answered": self._answered,
        }


def _notes_on_the_past(run: Run) -> list[str]:
    """What to say of a model that has learned before, and of an iterator that was partly used."""
    learned, used = run.health.rows_seen, run.first_position
    notes = []
    if learned:
        again = (
            " If this stream repeats any of them, they are learned again. To start afresh, make a "
            "new OnlineEMLR."
        )
        notes.append(
            f"This model had already learned {count(learned, 'row')}, and goes on from there."
            + again * (not used)
        )
    if used:
        missed = "" if run.rows_of_earlier_runs else ", which this model has not seen"
        notes.append(
            f"An earlier run took the first {count(used, 'row')} of this stream{missed}. "
            f"This run starts at row {used:,}, counting from 0."
        )
    return notes


class _Soon:
    """Calling it runs `action` after a delay, once for all the calls in that time."""

    def __init__(self, action: Callable[[], None], delay: float) -> None:
        self._action = action
        self._delay = delay
        self._due = False

    def __call__(self) -> None:
        if not self._due:
            self._due = True
            threading.Timer(self._delay, self._act).start()

    def _act(self) -> None:
        self._due = False
        self._action()
