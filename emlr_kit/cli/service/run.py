"""`emlr stream`."""

import copy
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.cli.console import count, progress, say
from emlr_kit.cli.inputs import Needs, no_labels, open_reader, say_notes
from emlr_kit.cli.output import CsvOutput, kept, result_names
from emlr_kit.cli.service import version_1
from emlr_kit.cli.service.checkpoints import Schedule, claimed, resume_or_start
from emlr_kit.cli.service.feed import arrivals, stop_requests
from emlr_kit.cli.service.position import Position
from emlr_kit.core.columns import suggestion
from emlr_kit.stream.regressor import OnlineEMLR
from emlr_kit.stream.steps.schedule import read_delay
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.dating import note_unread
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.sources import is_pipe
from emlr_kit.tables.times import read_times
from emlr_kit.tables.whole import oldest_first

_PLACE = "emlr stream"  # the key of the position among the stream's notes
_STEP_WORK = 10**8  # rows times features squared between looks at the clock: under a second
_ABSENT_ROWS = 50  # a JSON key may well be absent for a while


def stream(
    model: Path,
    data: str,
    delay: int | str,
    known: str | None,
    checkpoint: Path | None,
    onnx: Path | None,
    every: int | None,
    seconds: float,
    forgetting: float | None,
    target: str | None,
    key: str | None,
    keep: tuple[str, ...],
    interval: float | None,
    next_row: bool,
    reading: ReadOptions,
) -> None:
    if is_pipe(data) and (reading.since or reading.before):
        raise ValueError("--since and --before need a file: one row may not tell day from month.")
    delay = delay or 1
    read_delay(delay)  # so that a bad one is refused before anything is written
    if known is not None and delay != 1:
        raise ValueError("Give either --delay or --known, and not both.")
    with ExitStack() as stack:
        for path in filter(None, (checkpoint, onnx)):
            stack.enter_context(claimed(path))
        online = resume_or_start(model, checkpoint, forgetting, interval, key)
        needs = Needs.of(online.batch.model_, online.batch.notes_)
        needs = needs.labelled_by(target) if target else needs
        named = {"--keep": keep, "--target": [target] if target else []}
        if needs.columns.clock is None and (known is not None or isinstance(delay, str)):
            raise ValueError(
                f"Labels can be late by a time only if {model} was fitted on dated rows. "
                "Give --delay as a number of rows."
            )
        named["--known"] = [] if known is None else [known]
        named["--key"] = [] if online.key is None else [online.key]
        opened = partial(open_reader, data, needs, reading, named, labelled=True, live=arrivals)
        reader = opened()
        names = reader.source.names
        if needs.target not in names and not reader.source.keyed:
            say(f"{no_labels(needs.target, names)}, so rows are only predicted.")
        recorded = sorted({*names, *needs.columns.required, *[needs.target] * reader.source.keyed})
        position = None if is_pipe(data) else Position(recorded)
        if position is None:
            log = reader.as_they_come()
        else:
            log = _unlearned(online.notes.get(_PLACE), position, reader, opened, data, reading)
        schedules = []
        if checkpoint is not None:
            schedules.append(Schedule(partial(_save, online, position, checkpoint), seconds))
        if onnx is not None:
            from emlr_kit.export import write_export

            options: dict[str, Any] = {"coverage": interval, "long_term": not next_row}
            publish = partial(write_export, online, onnx, target=".onnx", **options)
            publish()  # now, so that a model that cannot be exported is refused at the start
            schedules.append(Schedule(publish, seconds))
        output = CsvOutput(sys.stdout.buffer, result_names(keep, interval, status=False))
        service = Service(online, reader, needs, position, output, delay, known, keep, interval)
        with stop_requests() as stops:
            try:
                service.run(log, schedules, every, stops)
            finally:  # whatever ends it, and the checkpoint first
                for schedule in schedules:
                    schedule.save()
    service.report()
    if stops:
        sys.exit(128 + stops[0])
    if service.malformed and not service.predicted:
        raise ValueError("No line could be read.")


def _save(online: OnlineEMLR, position: Position | None, path: Path) -> None:
    if position is not None and position.rows:
        online.notes[_PLACE] = position.document()
    online.save(path)


def _unlearned(
    saved: Any, position: Position, reader: Reader, opened: Any, data: str, reading: ReadOptions
) -> Iterator[Rows]:
    log = oldest_first(reader, sort=False)
    if isinstance(saved, dict) and isinstance(saved.get("records"), int):
        if line := version_1.last_line(saved, data, opened().source, reading):
            # Version 1 took rows in the file's order, even newest first.
            return position.skip(iter(opened()), lambda rows: int((rows.block.lines <= line).sum()))
    elif saved is not None:
        return position.catch_up(saved, log, lambda: oldest_first(opened(), sort=False))
    return log


@dataclass
class Service:
    online: OnlineEMLR
    reader: Reader
    needs: Needs
    position: Position | None
    output: CsvOutput
    delay: int | str
    known: str | None  # the column of the times at which labels become known
    keep: tuple[str, ...]
    interval: float | None
    predicted: int = 0
    labelled: int = 0
    malformed: int = 0
    total_error: float = 0.0
    _absences: dict[str, float] = field(default_factory=dict)

    def run(
        self, log: Iterator[Rows], schedules: list[Schedule], every: int | None, stops: list[int]
    ) -> None:
        self.output.write()
        step = max(_STEP_WORK // len(self.needs.columns.features) ** 2, 1)
        unsaved = 0
        with progress(shown=not sys.stdout.isatty()) as advance:
            for rows in log:
                self._complain(rows)
                size = len(rows.values)
                done = 0
                while True:
                    taken = min(size - done, step, every - unsaved if every else step)
                    if taken:
                        self._take(rows if taken == size else rows.take(done + np.arange(taken)))
                        advance(taken)
                    done += taken
                    unsaved = (unsaved + taken) % (every or 1)
                    if stops:
                        return
                    for schedule in schedules:
                        schedule.unsaved += taken
                        if schedule.is_due() or (every and taken and not unsaved):
                            schedule.save()
                    if done == size:
                        break
        self.online.learn_waiting()

    def report(self) -> None:
        say_notes(self.reader)
        error = f", with a mean absolute error of {self.total_error / max(self.labelled, 1):.4g}"
        labelled = f"{self.labelled:,} had a label{error if self.labelled else ''}"
        say(f"Predicted {count(self.predicted, 'row')}; {labelled}.")
        say(f"Skipped {count(self.malformed, 'malformed line')}.")
        say(str(self.online.health()))

    def _take(self, rows: Rows) -> None:
        taken = rows
        online = self.online
        key = self.online.key
        if self.reader.source.keyed and key is None:
            rows = self._with_inputs(rows)
        clock = self.needs.columns.clock
        X = rows.values[[*self.needs.columns.required, *([clock.name] if clock else [])]]
        y = rows.values[self.needs.target].to_numpy()
        if key is not None and key not in X:
            X = X.assign(**{key: trimmed(*kept(rows.block, [key])).to_pandas()})
        if not rows.block.whole:
            say(f"Line {taken.block.lines[0]} has no line end yet, so it is not learned.")
            online = copy.deepcopy(online)
        result = online.replay(X, y, self.delay, self._known_times(rows))
        if self.position is not None and rows.block.whole:
            self.position.advance(taken)
        errors = np.abs(result.prediction - y)[np.isfinite(y)]
        self.predicted += len(y)
        self.labelled += len(errors)
        self.total_error += errors.sum()
        bounds = [] if self.interval is None else [result.lower, result.upper]
        self.output.write([result.prediction, result.leaf, *bounds, *kept(rows.block, self.keep)])

    def _known_times(self, rows: Rows) -> pd.Series | None:
        """The column of --known. It also checks that there are times for labels to be late by."""
        clock = self.needs.columns.clock
        if clock is None or (self.known is None and isinstance(self.delay, int)):
            return None
        if not self.predicted and len(rows.values) and not rows.values[clock.name].count():
            raise ValueError(
                "Labels can be late by a time only if the rows have theirs. Name their column "
                "with --time, or their spelling with --date-format."
            )
        if self.known is None:
            return None
        (cells,) = kept(rows.block, [self.known])
        if not len(trimmed(cells).drop_null()):
            return pd.Series(pd.NaT, index=rows.values.index)
        options = self.reader.options
        source = self.reader.source
        # The day and the month are in the same order as in the rows' own times.
        orders = dict.fromkeys([self.known], next(iter(source.date_orders.values()), ""))
        times = read_times(self.known, cells, options, source.notes, orders)
        if times.dtype.kind != "M" or not (self.predicted or times.count()):
            raise ValueError(f"The column {self.known!r} of --known must hold dates and times.")
        note_unread({self.known: times}, options, rows.block, source.notes)
        return times

    def _complain(self, rows: Rows) -> None:
        say_notes(self.reader, words=False)
        for line, problem in rows.block.problems:
            if line in rows.block.lines:
                say(f"Line {line} is predicted, but not learned: {problem}.")
            elif rows.block.whole:
                self._skip(line, problem)

    def _with_inputs(self, rows: Rows) -> Rows:
        """The JSON objects that have any input. A key that stays absent gets a warning."""
        columns = self.needs.columns
        names = rows.block.cells.column_names
        for name in columns.required:
            before = self._absences.get(name, 0)
            self._absences[name] = min(before, 0) if name in names else before + len(rows.values)
            hint = (
                "" if name in names or before else suggestion(name, set(names) - {*columns.names})
            )
            if hint or self._absences[name] >= _ABSENT_ROWS:
                say(f"Warning: Rows have no key {name!r}{hint}, so that feature counts as missing.")
                self._absences[name] = -np.inf  # once is enough
        filled = np.any([np.asarray(c.is_valid()) for c in kept(rows.block, columns.required)], 0)
        if columns.clock is not None and not columns.clock.has_repeats:  # a late label will do
            filled |= (
                rows.values[[columns.clock.name, self.needs.target]].notna().all(axis=1).to_numpy()
            )
        for line in rows.block.lines[~filled]:
            self._skip(line, "it has none of the model's columns")
        return rows.take(np.flatnonzero(filled))

    def _skip(self, line: int, problem: str) -> None:
        self.malformed += 1
        say(f"Skipped line {line}: {problem}.")
