"""The widget that shows a run, and steers it."""

import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import traitlets

from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.widgets import assets
from emlr_kit.widgets.base import LeafWidget
from emlr_kit.widgets.feed import Feed
from emlr_kit.widgets.picture import run_picture
from emlr_kit.widgets.run import Run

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
        self._notes: list[str] = []
        if learned := self._run.health.rows_seen:
            self._notes.append(
                f"This model had already learned {learned:,} rows, and goes on from there. Rows "
                "that it has seen will be learned again; to start afresh, make a new OnlineEMLR."
            )
            if self._run.rows_of_earlier_runs:
                warnings.warn(self._notes[0], stacklevel=3)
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
        """Pass over the bad row that holds the run up, and play on. `always` skips later ones."""
        self._run.skip(always)

    def wait(self, timeout: float | None = None) -> None:
        """Block until the run ends or is paused, and raise its `error`. An interrupt pauses."""
        run = self._run
        try:
            with run.lock:
                run.lock.wait_for(lambda: not run.busy, timeout)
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
        replaced = ["This run was stopped, since a newer one took over."] if run.replaced else []
        return {
            "rows": run.position,
            "state": state,
            "verdict": "Warming up: the tree is not grown yet." if run.warming else verdict,
            "health": run.health.verdict,
            "problem": problem,
            "notes": [*replaced, *self._notes],
            "answered": self._answered,
        }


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
