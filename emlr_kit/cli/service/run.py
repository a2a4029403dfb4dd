"""`emlr stream`: opening a model on a log, and the loop that feeds and saves it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.cli.console import progress, say
from emlr_kit.cli.inputs import Needs, no_labels, open_reader, with_time_kept
from emlr_kit.cli.output import CsvOutput
from emlr_kit.cli.service import version_1
from emlr_kit.cli.service.checkpoints import Schedule, claimed, resume_or_start
from emlr_kit.cli.service.feed import arrivals, stop_requests
from emlr_kit.cli.service.position import Position
from emlr_kit.cli.service.sensor import PLACE, Sensor, Settings
from emlr_kit.core.arrays import Ints
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Reader, Rows
from emlr_kit.tables.sources import is_pipe
from emlr_kit.tables.whole import oldest_first

_STEP_WORK = 10**8  # rows times features squared between looks at the clock: under a second


class Lines(NamedTuple):
    """Some that have arrived together. With none, it marks a pause."""

    size: int
    answer: Callable[[Ints], None]  # takes those at these positions, and writes the results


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
    with ExitStack() as stack:
        for path in filter(None, (checkpoint, onnx)):
            stack.enter_context(claimed(path))
        sensor, reopen = open_sensor(model, checkpoint, data, settings, reading)
        if is_pipe(data):
            sensor.resume_by_time()
            log = sensor.reader.as_they_come()
        else:
            log = unlearned(sensor, reopen, data, reading)
        writers = [] if checkpoint is None else [partial(sensor.save, checkpoint)]
        if onnx is not None:
            writers.append(partial(sensor.export, onnx, next_row))
            writers[-1]()  # now, so that a model that cannot be exported is refused at the start
        output = CsvOutput(sys.stdout.buffer, sensor.names)
        arrived = (_lines(sensor, rows, output) for rows in log)
        signal = serve([sensor], arrived, output, [Schedule(w, seconds) for w in writers], every)
    sensor.report()
    finish([sensor], signal)


def check_period(data: str, reading: ReadOptions) -> None:
    if is_pipe(data) and (reading.since or reading.before):
        raise ValueError("--since and --before need a file: one row may not tell day from month.")


def open_sensor(
    model: Path, checkpoint: Path | None, data: Any, settings: Settings, reading: ReadOptions
) -> tuple[Sensor, Callable[[], Reader]]:
    """Also returns a function that opens the data again."""
    online = resume_or_start(
        model, checkpoint, settings.forgetting, settings.interval, settings.key
    )
    if settings.ramp is not None:
        online.ramp = settings.ramp
    needs = Needs.of(online.batch.model_, online.batch.notes_)
    needs = needs.labelled_by(settings.target) if settings.target else needs
    if needs.columns.clock is None and settings.is_late_by_time:
        raise ValueError(
            f"Labels can be late by a time only if {model} was fitted on dated rows. "
            "Give --delay as a number of rows."
        )
    single = {"--target": settings.target, "--known": settings.known, "--key": online.key}
    named = {option: [name] for option, name in single.items() if name} | {"--keep": settings.keep}
    opened = partial(open_reader, data, needs, reading, named, labelled=True, live=arrivals)
    reader = opened()
    if needs.target not in reader.source.names and not reader.source.keyed:
        say(f"{no_labels(needs.target, reader.source.names)}, so rows are only predicted.")
    settings = replace(settings, keep=with_time_kept(settings.keep, reader))
    return Sensor(online, needs, reader, settings), opened


def unlearned(
    sensor: Sensor, reopen: Callable[[], Reader], data: str, reading: ReadOptions
) -> Iterator[Rows]:
    """A file's rows, from where the sensor's checkpoint was made."""
    source, needs = sensor.reader.source, sensor.needs
    names = sorted({*source.names, *needs.columns.required, *[needs.target] * source.keyed})
    sensor.position = position = Position(names)
    saved = sensor.online.notes.get(PLACE)
    log = oldest_first(sensor.reader, sort=False)

    def again() -> Iterator[Rows]:
        return oldest_first(reopen(), sort=False)

    if isinstance(saved, dict) and isinstance(saved.get("records"), int):
        if line := version_1.last_line(saved, data, reopen().source, reading):
            # Version 1 took rows in the file's order, even newest first.
            return position.skip(iter(reopen()), lambda rows: int((rows.block.lines <= line).sum()))
        return log
    # A file that has only grown is resumed at the very line, whatever order its times are in.
    may_go_by_time = len(sensor.timeline.recent) and not Position(names).leads(saved, again())
    if may_go_by_time and np.isfinite(sensor.times_of(next(again()))).any():
        sensor.resume_by_time()
        return log
    return log if saved is None else position.catch_up(saved, log, again)


def serve(
    sensors: Sequence[Sensor],
    arrived: Iterator[Lines],
    output: CsvOutput,
    schedules: list[Schedule],
    every: int | None,
) -> int | None:
    """Answer until the data ends, or until a signal comes, whose number it returns."""
    most_features = max(len(sensor.needs.columns.features) for sensor in sensors)
    step = max(_STEP_WORK // max(most_features, 1) ** 2, 1)
    with stop_requests() as stops:
        try:
            output.write()
            _answer_all(arrived, step, schedules, every, stops)
            for sensor in () if stops else sensors:
                sensor.learn_waiting()
        finally:  # whatever ends it, and the checkpoint first
            for schedule in schedules:
                schedule.save()
    return stops[0] if stops else None


def finish(sensors: Sequence[Sensor], signal: int | None) -> None:
    if signal is not None:
        sys.exit(128 + signal)
    has_malformed = any(sensor.checker.malformed for sensor in sensors)
    if has_malformed and not any(sensor.statuses.any() or sensor.overlap for sensor in sensors):
        raise ValueError("No line could be read.")


def _lines(sensor: Sensor, rows: Rows, output: CsvOutput) -> Lines:
    sensor.checker.complain(rows)
    size = len(rows.values)
    return Lines(
        size, lambda at: output.write(sensor.take(rows if len(at) == size else rows.take(at))[0])
    )


def _answer_all(
    arrived: Iterator[Lines],
    step: int,
    schedules: list[Schedule],
    every: int | None,
    stops: list[int],
) -> None:
    unsaved = 0
    with progress(shown=not sys.stdout.isatty()) as advance:
        for lines in arrived:
            done = 0
            while True:
                taken = min(lines.size - done, step, every - unsaved if every else step)
                if taken:
                    lines.answer(done + np.arange(taken))
                    advance(taken)
                done += taken
                unsaved = (unsaved + taken) % (every or 1)
                if stops:
                    return
                for schedule in schedules:
                    schedule.unsaved += taken
                    if schedule.is_due() or (every and taken and not unsaved):
                        schedule.save()
                if done == lines.size:
                    break
