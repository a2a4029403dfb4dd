"""One model at work on a log: it answers for new rows, and learns each label once."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.cli.console import count, say
from emlr_kit.cli.inputs import Needs, say_notes
from emlr_kit.cli.output import kept, result_names
from emlr_kit.cli.predict import flagged
from emlr_kit.cli.service.lines import Checker
from emlr_kit.cli.service.position import Position
from emlr_kit.cli.service.timeline import Overlap, Timeline
from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.dates.clock import TIME_SPELLING
from emlr_kit.core.model import STATUSES
from emlr_kit.core.tables import TABLE_RECIPE
from emlr_kit.stream.health.alarms import Departure
from emlr_kit.stream.reading.keys import is_time_key, key_numbers
from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.stream.steps.blocks import Replayed
from emlr_kit.stream.steps.schedule import read_delay
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.reader import Reader, Rows

PLACE, TIMELINE = "emlr stream", "emlr stream times"  # among the stream's notes


@dataclass(frozen=True)
class Settings:
    """The options of `emlr stream` that say how to learn and what to write."""

    delay: int | str
    known: str | None  # the column of the times at which labels become known
    forgetting: float | None
    ramp: int | str | None
    target: str | None
    key: str | None
    keep: tuple[str, ...]
    interval: float | None
    status: bool

    def __post_init__(self) -> None:
        read_delay(self.delay)  # so that a bad one is refused before anything is written
        if self.known is not None and self.delay != 1:
            raise ValueError("Give either --delay or --known, and not both.")

    @property
    def is_late_by_time(self) -> bool:
        return self.known is not None or isinstance(self.delay, str)


class Answers(NamedTuple):
    results: list[Any]  # the columns of the sensor's `names`
    rows: Ints  # the positions of the lines that they answer


class _Lines(NamedTuple):
    """A block, as the stream takes it."""

    X: pd.DataFrame
    y: Floats
    times: Floats  # in seconds
    known: pd.Series | None

    @property
    def has_label(self) -> Flags:
        is_known = True if self.known is None else self.known.notna().to_numpy()
        return np.isfinite(self.y) & is_known


class Sensor:
    def __init__(self, online: OnlineEMLR, needs: Needs, reader: Reader, settings: Settings):
        self.online = online
        self.needs = needs
        self.reader = reader
        self.checker = Checker(reader, needs, online.key)
        self.position: Position | None = None  # unless the log is a pipe
        self.timeline = Timeline.from_document(online.notes.get(TIMELINE))
        self.overlap: Overlap | None = None  # if it resumes by time
        self.names = result_names(settings.keep, settings.interval, settings.status)
        self.statuses = np.zeros(len(STATUSES), np.int64)
        self.changes = 0  # rises whenever there is more to save
        self._settings = settings
        self._labelled = self._late = self._unmatched = self._repeats = 0
        self._total_error = 0.0
        self._alarms = _alarms(online.departures())
        clock = needs.columns.clock
        self._time_is_key = clock is not None and (
            online.key == clock.name or (online.key is None and not clock.has_repeats)
        )
        self._identifier = online.key or (clock.name if clock and self._time_is_key else None)
        self._step = clock.step if clock else np.nan

    def resume_by_time(self) -> None:
        """Pass over the rows up to the newest that it has seen, if those had times."""
        if np.isnan(newest := self.timeline.reached):
            return
        self.overlap = Overlap(self.timeline)
        clock = self.needs.columns.clock
        wall = newest if clock is None else clock.wall(np.array([newest]))[0]
        say(f"Resuming after {pd.Timestamp(wall, unit='s').round('ms')}.")

    def save(self, path: Path) -> None:
        notes = self.online.notes
        self._remember_date_order()
        if len(self.timeline.recent):
            notes[TIMELINE] = self.timeline.document()
        # Until the overlap is over, the next start must go by the time too.
        is_in_overlap = self.overlap is not None and not self.overlap.is_over
        if self.position is not None and self.position.rows and not is_in_overlap:
            notes[PLACE] = self.position.document()
        elif self.overlap is not None:
            notes.pop(PLACE, None)
        self.online.save(path)

    def export(self, path: Path, next_row: bool) -> None:
        from emlr_kit.export import write_export

        # The stream itself would warn at every checkpoint that the graph lacks its ramp.
        model = self.online.snapshot(long_term=not next_row)
        coverage, status = self._settings.interval, self._settings.status
        write_export(model, path, target=".onnx", coverage=coverage, status=status)

    def learn_waiting(self) -> None:
        self.changes += 1
        self.online.learn_waiting()
        self._say_alarms()

    def take(self, rows: Rows) -> Answers:
        if rows.block.whole:
            self.changes += 1
            answers = self._answer(rows)
            if self.position is not None:
                self.position.advance(rows)
            self._say_alarms()
            return answers
        say(f"Line {rows.block.lines[0]} has no line end yet, so it is not learned.")
        before = self.online, self.timeline, self.overlap
        self.online, self.timeline, self.overlap = copy.deepcopy(before)
        try:
            return self._answer(rows)
        finally:
            self.online, self.timeline, self.overlap = before

    def times_of(self, rows: Rows) -> Floats:
        """By the model's clock; or, if it has none, by a key that is a time."""
        if (clock := self.needs.columns.clock) is not None:
            return clock.seconds(pd.DatetimeIndex(rows.values[clock.name]))
        if self.online.key is None:
            return np.full(len(rows.values), np.nan)
        keys = self._keys(rows).to_numpy()
        return np.where(list(map(is_time_key, keys)), key_numbers(keys) / 1e9, np.nan)

    def report(self) -> None:
        for sentence in self._account():
            say(sentence)
        say(f"Skipped {count(self.checker.malformed, 'malformed line')}.")
        say(str(self.online.health()))

    def report_briefly(self) -> None:
        health = self.online.health()
        verdict = str(health).splitlines()[: 1 + bool(health.alarm)]
        say(" ".join([*self._account(), *verdict]))

    def _account(self) -> Iterator[str]:
        say_notes(self.reader)
        if self.overlap is not None and self.overlap.rows:
            yield f"Passed over {count(self.overlap.rows, 'row')} from before the restart."
            if self.overlap.ends_early:
                yield (
                    "Warning: This log ends before the checkpoint's newest row. If its rows are "
                    "new, check how their dates are read, or use a new checkpoint."
                )
        mean_error = self._total_error / max(self._labelled, 1)
        error = f", with a mean absolute error of {mean_error:.4g}" * bool(self._labelled)
        predicted, flags = count(self.statuses.sum(), "row"), flagged(self.statuses)
        yield f"Predicted {predicted}; {self._labelled:,} had a label{error}; {flags}."
        if self._late:
            yield f"Learned {count(self._late, 'label')} that came after the row."
        if self._repeats:
            yield f"Skipped {count(self._repeats, 'label')} that had come before."
        if self._unmatched:
            yield f"Skipped {count(self._unmatched, 'label')} for which no row was waiting."

    def _say_alarms(self) -> None:
        """Each departure, when it is found and when it ends."""
        departures = self.online.departures()
        for departure in departures:
            if (departure.alarm, departure.end is None) not in self._alarms:
                say(str(departure))
        self._alarms = _alarms(departures)

    def _remember_date_order(self) -> None:
        """The fit's dates, and the next file's, may not tell day from month where these did."""
        notes = self.online.batch.notes_
        if isinstance(spelling := notes.get(TIME_SPELLING), dict) and self.reader.options.time:
            order = self.reader.source.date_orders.get(self.reader.options.time[0])
            notes[TIME_SPELLING] = spelling | {"order": order or spelling.get("order")}
        if (recipe := notes.get(TABLE_RECIPE)) and (
            found := self.reader.options.recipe.date_orders
        ):
            notes[TABLE_RECIPE] = recipe | {"date_orders": dict(found)}

    def _answer(self, rows: Rows) -> Answers:
        lines = self._read(rows)
        is_row = self.checker.with_content(rows)
        is_label = is_row & self._label_lines(rows, lines)
        is_row &= ~is_label
        if self.overlap is not None:
            is_row &= ~self._pass_old_rows(self.overlap, lines, is_row)
        results: list[Replayed] = []
        start = 0
        for end in [*np.flatnonzero(is_label), len(is_row)]:
            run = start + np.flatnonzero(is_row[start:end])
            if len(run) and self.timeline.early:
                results.append(self._replay(lines, run[:1]))
                self._learn_early_labels()
                run = run[1:]
            if len(run):
                results.append(self._replay(lines, run))
            if end < len(is_row):
                self._take_label_line(lines, end, may_be_old=not results)
            start = end + 1
        answered = np.flatnonzero(is_row)
        if not results:
            return Answers([], answered)
        result = Replayed(*map(np.concatenate, zip(*results, strict=True)))
        columns = self._columns(result, lines.y[answered])
        columns += [each.take(answered) for each in kept(rows.block, self._settings.keep)]
        return Answers(columns, answered)

    def _read(self, rows: Rows) -> _Lines:
        columns = self.needs.columns
        X = rows.values[[*columns.required, *([columns.clock.name] if columns.clock else [])]]
        if (key := self.online.key) is not None and key not in X:
            X = X.assign(**{key: self._keys(rows)})
        is_first = not self.statuses.any()
        if self._settings.is_late_by_time:
            self.checker.require_times(rows, is_first)
        known = self._settings.known
        return _Lines(
            X=X,
            y=rows.values[self.needs.target].to_numpy(),
            times=self.times_of(rows),
            known=None if known is None else self.checker.known_times(rows, known, is_first),
        )

    def _keys(self, rows: Rows) -> pd.Series:
        return trimmed(*kept(rows.block, [str(self.online.key)])).to_pandas()

    def _label_lines(self, rows: Rows, lines: _Lines) -> Flags:
        """Those that only bring the label of another line's row."""
        # Of the tables that are made, only a pipe's has such lines.
        if self._identifier is None or (self.reader.source.is_made and self.position is not None):
            return np.zeros(len(lines.y), dtype=bool)
        bare = np.array(kept(rows.block, [self.needs.target])[0].is_valid())
        bare &= rows.values[list(self.needs.columns.required)].isna().all(axis=1).to_numpy()
        bare &= lines.X[self._identifier].notna().to_numpy()
        return self.timeline.label_lines(lines.times, bare, self._step)

    def _pass_old_rows(self, overlap: Overlap, lines: _Lines, is_row: Flags) -> Flags:
        """Returns which rows came before the restart. Their labels may be filled in by now."""
        is_old = is_row.copy()
        is_old[is_row] = overlap.holds(lines.times[is_row])
        offered = is_old & lines.has_label
        learned = np.zeros(offered.sum(), dtype=bool)
        if self._identifier is not None and offered.any():
            learned = self.online.learn_late(lines.X[offered], lines.y[offered])
        self._late += learned.sum()
        is_new = self.timeline.had_no_label(lines.times[offered], self._step)
        self._unmatched += (is_new & ~learned).sum()
        self.timeline.note_labels(lines.times[offered], lines.y[offered])
        return is_old

    def _replay(self, lines: _Lines, run: Ints) -> Replayed:
        known = None if lines.known is None else lines.known.iloc[run]
        labels = np.where(lines.has_label[run], lines.y[run], np.nan)
        is_repeat = self.timeline.note_labels(lines.times[run], labels) & self._time_is_key
        labels[is_repeat] = np.nan
        self._repeats += is_repeat.sum()
        result = self.online.replay(lines.X.iloc[run], labels, self._settings.delay, known)
        self.timeline.advance(lines.times[run])
        return result

    def _take_label_line(self, lines: _Lines, at: int, may_be_old: bool) -> None:
        identifier, label = lines.X[[self._identifier]].iloc[[at]], float(lines.y[at])
        if not np.isfinite(label):
            return
        is_new = self.timeline.had_no_label(lines.times[[at]], self._step)[0]
        self.timeline.note_labels(lines.times[[at]], lines.y[[at]])
        if self._time_is_key and lines.times[at] - self.timeline.newest > self._step / 2:
            self.timeline.early.append((identifier.iloc[0, 0].isoformat(), label))
        elif self.online.learn_late(identifier, [label])[0]:
            self._late += 1
        elif is_new or self.overlap is None or (self.overlap.is_over and not may_be_old):
            self._unmatched += 1

    def _learn_early_labels(self) -> None:
        """The next row has come, and may be nearer to them than the one before."""
        times, labels = zip(*self.timeline.early, strict=True)
        learned = self.online.learn_late(pd.DataFrame({self._identifier: times}), labels)
        self._late += learned.sum()
        self._unmatched += (~learned).sum()
        self.timeline.early.clear()

    def _columns(self, result: Replayed, y: Floats) -> list[Any]:
        """Count the rows, and give their results."""
        errors = np.abs(result.prediction - y)[np.isfinite(y)]
        self._labelled += len(errors)
        self._total_error += errors.sum()
        self.statuses += np.bincount(result.status, minlength=len(STATUSES))
        columns = [result.prediction, result.leaf]
        columns += [] if self._settings.interval is None else [result.lower, result.upper]
        return columns + ([pa.array(STATUSES).take(result.status)] if self._settings.status else [])


def _alarms(departures: list[Departure]) -> set[tuple[Any, bool]]:
    return {(each.alarm, each.end is None) for each in departures}
