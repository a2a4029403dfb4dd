"""`emlr stream`."""

import math
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emlr_kit.cli import console
from emlr_kit.cli.cells import CellReader, Spellings, agreed_mark
from emlr_kit.cli.checkpoints import Progress, Waiting, resume_or_start
from emlr_kit.cli.console import CsvOutput, count, say
from emlr_kit.cli.feed import arrivals, stop_requests
from emlr_kit.cli.options import ReadOptions
from emlr_kit.cli.records import Record
from emlr_kit.cli.sources import is_pipe, open_source
from emlr_kit.cli.table import require_columns
from emlr_kit.cli.use import output_header, publish, with_saved_codes
from emlr_kit.core.columns import suggestion
from emlr_kit.core.files import remove_drafts
from emlr_kit.stream.regressor import OnlineEMLR


def stream(
    model: Path,
    data: str,
    delay: int,
    checkpoint: Path | None,
    onnx: Path | None,
    every: int | None,
    seconds: float,
    forgetting: float | None,
    target: str | None,
    keep: tuple[str, ...],
    interval: float | None,
    reading: ReadOptions,
) -> None:
    online = resume_or_start(model, checkpoint, forgetting, interval)
    for path in filter(None, (checkpoint, onnx)):
        remove_drafts(path)
    batch, progress, from_file = online._batch.model_, Progress.of(online), not is_pipe(data)
    reading, label = with_saved_codes(reading, online._batch), target or batch.target
    source = open_source(data, [*batch.columns.features, label, *keep], reading, live=True)
    if source.names is not None:
        batch.columns.require(source.names)
        require_columns(keep, source.names, "--keep")
        require_columns([target] if target else [], source.names, "--target")
        if label not in source.names:
            say(
                f"There is no column {label!r}{suggestion(label, source.names)}, "
                "so rows are only predicted."
            )
    if from_file:
        progress.catch_up(source)
    else:
        progress.decimal = None
    service = Service(
        online, progress, CellReader(reading.na, source.usual_marks), label, delay, keep, interval
    )
    progress.decimal = reading.decimal or progress.decimal or service.find_mark(source.head)
    output = CsvOutput()
    output.write(output_header(keep, interval))

    def save() -> None:
        output.flush()  # first, so that a checkpoint is never ahead of the predictions
        if onnx is not None:
            publish(online.snapshot().model_, onnx, coverage=interval)
        if checkpoint is not None:
            progress.save(online, checkpoint)

    records = (
        source.records
        if sys.stdout.isatty()
        else iter(console.progress(source.records, "Streaming"))
    )
    unsaved, saved_at = 0, time.monotonic()
    with stop_requests() as stops:
        for record in _until_unreadable(records if from_file else arrivals(records), save):
            if record is None:
                output.flush()
            else:
                service.take(record, output)
                if from_file:
                    progress.advance(record)
                unsaved += 1
            if stops:
                break
            if unsaved and (unsaved == every or time.monotonic() - saved_at >= seconds):
                save()
                unsaved, saved_at = 0, time.monotonic()
        else:
            service.learn_waiting(leave=0)
        save()
    service.report()
    if stops:
        sys.exit(128 + stops[0])
    if service.malformed and not service.predicted:
        raise ValueError("No line could be read.")


def _until_unreadable(
    records: Iterable[Record | None], save: Callable[[], None]
) -> Iterable[Record | None]:
    try:
        yield from records
    except (ValueError, OSError):
        save()
        raise


@dataclass
class Service:
    online: OnlineEMLR
    progress: Progress
    reader: CellReader
    target: str
    delay: int
    keep: tuple[str, ...]
    interval: float | None
    predicted: int = 0
    labelled: int = 0
    malformed: int = 0
    total_error: float = 0.0

    def __post_init__(self) -> None:
        self._columns = self.online._batch.model_.columns
        self._spellings = {name: Spellings(each) for name, each in self._columns.categories.items()}

    def take(self, record: Record, output: CsvOutput) -> None:
        try:
            row, label = self._parse(record)
        except ValueError as error:
            self.malformed += 1
            say(f"Skipped line {record.line}: {error}.")
            return
        prediction = self.online.predict_one(row)
        results = [prediction, self.online.apply_one(row)]
        if self.interval is not None:
            bounds = self.online.predict_one(row, with_interval=True)
            results += [bounds.lower, bounds.upper]
        output.write([*results, *(record.cells.get(name, "") for name in self.keep)])
        self.predicted += 1
        if math.isfinite(label):
            self.labelled += 1
            self.total_error += abs(prediction - label)
        self.progress.waiting.append((row, label))
        self.learn_waiting(leave=max(self.delay - 1, 0))

    def learn_waiting(self, leave: int) -> None:
        while len(self.progress.waiting) > leave:
            self.online.learn_one(*self.progress.waiting.popleft())

    def find_mark(self, records: Iterable[Record]) -> str | None:
        names = [*self._columns.numeric, self.target]
        return agreed_mark(record.cells.get(name, "") for record in records for name in names)

    def report(self) -> None:
        error = (
            f", with a mean absolute error of {self.total_error / self.labelled:.4g}"
            if self.labelled
            else ""
        )
        say(f"Predicted {count(self.predicted, 'row')}; {self.labelled:,} had a label{error}.")
        say(f"Skipped {count(self.malformed, 'malformed line')}.")
        say(str(self.online.health()))

    def _parse(self, record: Record) -> Waiting:
        if record.problem:
            raise ValueError(record.problem)
        columns, cells = self._columns, record.cells
        if cells.keys().isdisjoint(columns.features):
            raise ValueError("it has none of the model's columns")
        mark = self.progress.decimal or self.find_mark([record])
        row: dict[str, Any] = {}
        for name, cell in cells.items():
            if name in columns.codes:
                row[name] = self.reader.label(cell, self._spellings[name])
            elif name in columns.numeric or name == self.target:
                try:
                    row[name] = self.reader.number(cell, mark)
                except ValueError as error:
                    raise ValueError(f"in column {name!r}, {error}") from None
            else:
                row[name] = None  # so that a misspelt key can be named
        self.progress.decimal = mark
        return row, row.pop(self.target, math.nan)
