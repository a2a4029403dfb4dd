"""`emlr stream`, given a folder of models: one log, with a stream for each unit."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from emlr_kit.cli.console import count, say
from emlr_kit.cli.inputs import open_model
from emlr_kit.cli.output import CsvOutput
from emlr_kit.cli.predict import flagged
from emlr_kit.cli.service.checkpoints import Schedule, claimed
from emlr_kit.cli.service.feed import arrivals
from emlr_kit.cli.service.run import Lines, check_period, finish, open_sensor, serve, unlearned
from emlr_kit.cli.service.sensor import Sensor, Settings
from emlr_kit.cli.units.folder import LIST, MODEL, Folder, require_folder
from emlr_kit.cli.units.pieces import Piece, Pieces, by_unit, held, without
from emlr_kit.cli.units.reports import Reports, about, say_reports
from emlr_kit.cli.units.use import Layout, merged, require_known
from emlr_kit.core.arrays import Ints
from emlr_kit.storage.files import remove_drafts
from emlr_kit.tables.blocks import Block, Problem
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.sources import is_pipe, open_source
from emlr_kit.tables.whole import require_columns


def stream(
    model: Path,
    data: str,
    checkpoint: Path | None,
    onnx: Path | None,
    every: int | None,
    seconds: float,
    next_row: bool,
    reading: ReadOptions,
    **options: Any,
) -> None:
    settings = Settings(**options)
    check_period(data, reading)
    farm = Farm(Folder.open(model), checkpoint, settings)
    with ExitStack() as stack:
        for path in filter(None, (checkpoint, onnx)):
            require_folder(path)
            path.mkdir(exist_ok=True)
            stack.enter_context(claimed(path / LIST))
        arrived = farm.open_pipe(data, reading) if is_pipe(data) else farm.open_files(data, reading)
        writers = [] if checkpoint is None else [farm.writer(checkpoint, MODEL, Sensor.save)]
        if onnx is not None:
            writers.append(farm.writer(onnx, ".onnx", partial(Sensor.export, next_row=next_row)))
        sensors = list(farm.sensors.values())
        schedules = [Schedule(write, seconds) for write in writers]
        signal = serve(sensors, arrived, farm.output, schedules, every)
    farm.report()
    finish(sensors, signal)


class _Inbox:
    """One unit's share of a pipe. Its reader gets a pause whenever nothing is waiting."""

    def __init__(self, pause: Block) -> None:
        self.waiting = deque[Block]()
        self.is_open = True
        self._pause = pause

    def __iter__(self) -> Iterator[Block]:
        while self.is_open:
            yield self.waiting.popleft() if self.waiting else self._pause


class Farm:
    def __init__(self, folder: Folder, checkpoint: Path | None, settings: Settings) -> None:
        self._folder = folder
        self._checkpoints = None if checkpoint is None else replace(folder, path=checkpoint)
        self._keep = settings.keep
        others = tuple(name for name in settings.keep if name != folder.column)
        self._settings = replace(settings, keep=others)
        self._inputs = open_model(folder.file(next(iter(folder.stems))))[0].columns.required
        self._unknown = set[str]()
        self._malformed = 0
        self.sensors: dict[str, Sensor] = {}

    @cached_property
    def output(self) -> CsvOutput:
        return CsvOutput(sys.stdout.buffer, self._layout.names)

    @cached_property
    def _layout(self) -> Layout:
        """Only an open sensor knows whether the rows' times are written too."""
        return Layout(next(iter(self.sensors.values())).names, self._folder.column, self._keep)

    def open_files(self, data: str, reading: ReadOptions) -> Iterator[Lines]:
        pieces = Pieces(data, self._folder.column, self._inputs, reading, arrivals)
        self._skip(pieces.problems)
        unknown = require_known(self._folder, pieces.units)
        parts = []
        for unit in pieces.units:
            if unit in unknown:
                self._note_unknown(unit)
                continue
            piece = pieces.of(unit)
            with about(unit):
                reopen = self._open(unit, piece)
                log = unlearned(self.sensors[unit], reopen, piece.data, piece.reading)
                parts += [(unit, rows) for rows in log]
        return iter([self._lines(parts)])

    def open_pipe(self, data: str, reading: ReadOptions) -> Iterator[Lines]:
        column = self._folder.column
        source = open_source(data, [column, *self._inputs], reading, arrivals)
        if not source.keyed:
            require_columns([column], source.names, "the units")
        first = next(source.blocks)
        pause = without(first, column).take(np.zeros(0, np.int64))
        inboxes = {unit: _Inbox(pause) for unit in self._folder.stems}
        for unit, inbox in inboxes.items():
            with about(unit):
                pipe = replace(held(data, source, column, inbox), is_pipe=True)
                self._open(unit, Piece(pipe, replace(reading, unit={column: unit})))
                self.sensors[unit].resume_by_time()
        logs = {unit: sensor.reader.as_they_come() for unit, sensor in self.sensors.items()}

        def arrived() -> Iterator[Lines]:
            for block in chain([first], source.blocks):
                self._skip(block.problems if block.whole else [])
                parts = []
                for unit, part in by_unit(block, column):
                    if unit not in inboxes:
                        self._note_unknown(unit)
                        continue
                    inboxes[unit].waiting.append(part)
                    with about(unit):
                        while inboxes[unit].waiting:
                            parts.append((unit, next(logs[unit])))
                yield self._lines(parts)
            for inbox in inboxes.values():
                inbox.is_open = False
            yield self._lines([(unit, rows) for unit, log in logs.items() for rows in log])

        return arrived()

    def writer(
        self, path: Path, suffix: str, write: Callable[[Sensor, Path], None]
    ) -> Callable[[], None]:
        """Writes the units' files now, and returns a function that writes those that change."""
        folder = replace(self._folder, path=path)
        written: dict[str, int] = {}

        def write_changed() -> None:
            for unit, sensor in self.sensors.items():
                if written.get(unit) != sensor.changes:
                    with about(unit):
                        write(sensor, folder.file(unit, suffix))
                    written[unit] = sensor.changes

        for unit in self.sensors:
            remove_drafts(folder.file(unit, suffix))
        write_changed()
        stems = {u: stem for u, stem in folder.stems.items() if folder.file(u, suffix).exists()}
        replace(folder, stems=stems).save_list()
        return write_changed

    def report(self) -> None:
        for unit, sensor in self.sensors.items():
            with about(unit):
                sensor.report_briefly()
        statuses = np.sum([sensor.statuses for sensor in self.sensors.values()], axis=0)
        malformed = self._malformed + sum(each.checker.malformed for each in self.sensors.values())
        say(f"Predicted {count(statuses.sum(), 'row')}; {flagged(statuses)}.")
        say(f"Skipped {count(malformed, 'malformed line')}.")

    def _open(self, unit: str, piece: Piece) -> Callable[[], Reader]:
        checkpoint = None if self._checkpoints is None else self._checkpoints.file(unit)
        self.sensors[unit], reopen = open_sensor(
            self._folder.file(unit), checkpoint, piece.data, self._settings, piece.reading
        )
        return reopen

    def _lines(self, parts: list[tuple[str, Rows]]) -> Lines:
        """The units' rows, in turn as they were in the file."""
        reports: Reports = {unit: [] for unit in self.sensors}
        for unit, rows in parts:
            with about(unit, reports):
                self.sensors[unit].checker.complain(rows)
        say_reports(reports)
        # Sorted, so that the units of a log that was turned round take turns too.
        lines = [np.sort(rows.block.lines) for _, rows in parts]
        ranks = np.argsort(np.argsort(np.concatenate([[], *lines]), kind="stable"))
        places = np.split(ranks, np.cumsum([len(each) for each in lines]))

        def answer(wanted: Ints) -> None:
            tables, answered = [], []
            for (unit, rows), own in zip(parts, places, strict=False):
                at = np.arange(*np.searchsorted(own, [wanted[0], wanted[-1] + 1]))
                if len(at):
                    with about(unit):
                        answers = self.sensors[unit].take(rows.take(at))
                    if len(answers.rows):
                        tables.append(self._layout.table(unit, answers.results))
                        answered.append(own[at[answers.rows]])
            self.output.write(merged(tables, answered))

        return Lines(len(ranks), answer)

    def _note_unknown(self, unit: str) -> None:
        if unit not in self._unknown:
            self._unknown.add(unit)
            whose = f"of {unit}, which has no model" if unit else "that name no unit"
            say(f"Skipping the lines {whose}.")

    def _skip(self, problems: list[Problem]) -> None:
        for line, problem in problems:
            self._malformed += 1
            say(f"Skipped line {line}: {problem}.")
