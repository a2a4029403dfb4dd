"""A scene's rows against its model: which are new, and where the plant left the model."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.comparing.errors import Departure, Errors
from emlr_kit.core.quality.checks import Doubts
from emlr_kit.widgets.scene import Scene, milliseconds


class Part(NamedTuple):
    """Some rows, oldest first. A departure's `first` and `last` are positions in the scene."""

    rows: Ints
    errors: Errors
    departures: list[Departure]


class Comparison:
    """The rows that the model was fitted to, and the new ones, each compared on their own.

    If the scene cannot tell which are new, they all count as new.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._order = np.arange(len(scene.rows))[:: -1 if scene.newest_first else 1]
        is_new = scene.is_new
        self._is_new = np.ones(len(scene.rows), bool) if is_new is None else is_new[self._order]

    @cached_property
    def new(self) -> Part | None:
        """None if no new row has a label."""
        return self._part(self._order[self._is_new])

    @cached_property
    def places(self) -> Floats:
        """Where each row stands on the timeline: its milliseconds, or else its position."""
        places = np.arange(len(self._order), dtype=np.float64)
        if (dates := self._scene.dates) is not None:
            times = pd.Series(milliseconds(dates[self._order]))
            places[self._order] = times.cummax().ffill().bfill()
        return places

    def for_timeline(self) -> dict[str, Any]:
        if not self._scene.ordered:
            return {"trainingEnd": None, "departures": []}
        old = self._order[~self._is_new]
        parts = filter(None, [self._part(old), self.new])
        first_new = self._order[self._is_new.argmax()]
        has_both = 0 < len(old) < len(self._order)
        return {
            "trainingEnd": self.places[[old[-1], first_new]].mean() if has_both else None,
            "departures": [
                {
                    "start": self.places[each.first],
                    "end": self.places[each.last],
                    "mean": each.mean,
                    "total": each.total,
                }
                for part in parts
                for each in part.departures
            ],
        }

    def _part(self, rows: Ints) -> Part | None:
        scene = self._scene
        if scene.y is None or not np.isfinite(scene.y[rows]).any():
            return None
        seconds = None if scene.seconds is None else scene.seconds[rows]
        doubts = Doubts._make(each[rows] for each in scene.doubts)
        errors = Errors(scene.model, scene.rows[rows], scene.y[rows], seconds, doubts=doubts)
        departures = [
            each._replace(first=int(rows[each.first]), last=int(rows[each.last]))
            for each in (errors.departures() if scene.ordered else ())
        ]
        return Part(rows, errors, departures)
