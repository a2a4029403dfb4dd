"""The command `report`."""

from pathlib import Path

import numpy as np

from emlr_kit.cli.console import count, say
from emlr_kit.cli.inputs import (
    no_labels,
    open_model,
    open_reader,
    require_period,
    rows_before,
    say_notes,
)
from emlr_kit.core.arrays import Ints
from emlr_kit.tables.blocks import Source
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.whole import read_dated
from emlr_kit.widgets.page import write_report
from emlr_kit.widgets.scene import Scene


def report(model: Path, data: str, output: Path, next_row: bool, reading: ReadOptions) -> None:
    fitted, needs = open_model(model, next_row)
    reader = open_reader(data, needs, reading, {}, labelled=True)
    require_period(reader)
    (values, block), time = read_dated(reader)
    say_notes(reader)
    y = values.pop(fitted.target)
    notes = []
    if not y.count():
        y = None
        notes.append(f"{no_labels(fitted.target, reader.source.names)}, so no errors are shown.")
        say(notes[0])
    clock = fitted.columns.clock
    if clock is not None and time is not None and clock.name not in values:
        values[clock.name] = time
    if clock is not None and clock.name in values:  # the scene then finds it there
        time = None
    time = None if time is None else time.cummax()  # level, where the clocks went back
    memory = fitted.empty_memory()
    if len(memory) and (earlier := rows_before(data, needs, reading)) is not None:
        fitted.examine(earlier, memory)
    numbers = _row_numbers(reader.source, block.lines)
    scene = Scene(fitted, values, y, time=time, notes=notes, memory=memory, numbers=numbers)
    write_report(scene, output)
    say(f"Wrote {output}. It holds the model and the {count(len(scene.shown), 'row')} shown.")


def _row_numbers(source: Source, lines: Ints) -> Ints:
    """Each row's place among the file's rows, counting those outside --since and --before."""
    if source.is_made:
        return lines - 1
    all_lines = next((times.index for times in source.times.values()), np.sort(lines))
    return np.searchsorted(all_lines, lines)
