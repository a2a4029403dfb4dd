"""`emlr predict`."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from emlr_kit.cli.console import count, progress, say
from emlr_kit.cli.inputs import memory_before, open_model, open_reader, say_notes, with_time_kept
from emlr_kit.cli.output import csv_output, kept, result_names
from emlr_kit.core.arrays import Ints
from emlr_kit.core.model import OK, STATUSES
from emlr_kit.core.tables import Table
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.whole import oldest_first


class Predicted(NamedTuple):
    """A block of rows, in the file's order."""

    names: list[str]
    results: list[Any]  # by column
    lines: Ints
    statuses: Ints


def predict(output: Path | None, **arguments: Any) -> None:
    counts = np.zeros(len(STATUSES), np.int64)
    blocks = predictions(**arguments)
    first = next(blocks)
    with csv_output(output, first.names) as csv, progress() as advance:
        for block in chain([first], blocks):
            csv.write(block.results)
            counts += np.bincount(block.statuses, minlength=len(STATUSES))
            advance(len(block.lines))
    say(f"Predicted {count(counts.sum(), 'row')}; {flagged(counts)}.")


def predictions(
    model: Path,
    data: str,
    keep: tuple[str, ...],
    interval: float | None,
    status: bool,
    next_row: bool,
    reading: ReadOptions,
) -> Iterator[Predicted]:
    fitted, needs = open_model(model, next_row)
    columns = fitted.columns
    reader = open_reader(data, needs, reading, {"--keep": keep}, labelled=False)
    keep = with_time_kept(keep, reader)
    memory = memory_before(fitted, data, needs, reading)
    is_in_order = columns.has_memory or (needs.is_watchful and columns.clock is not None)
    for values, block in oldest_first(reader, columns.has_memory) if is_in_order else reader:
        rows, doubts = fitted.examine(table := Table(values), memory)
        leaves = fitted.route(rows)
        statuses = fitted.status(rows, columns.unseen(table), leaves, doubts)
        results = [fitted.predict(rows, leaves), leaves]
        if interval is not None:
            results.extend(fitted.intervals(rows, interval, leaves, doubts).T)
        results += [pa.array(STATUSES).take(statuses)] if status else []
        results += kept(block, keep)
        lines = block.lines
        if is_in_order:  # back in the file's order
            order = np.argsort(lines)
            results = [each.take(order) for each in results]
            lines, statuses = lines[order], statuses[order]
        yield Predicted(result_names(keep, interval, status), results, lines, statuses)
    say_notes(reader)


def flagged(counts: Ints) -> str:
    """How many rows have each status but "ok", in words."""
    reasons = [f"{n:,} {STATUSES[at]}" for at, n in enumerate(counts) if n and at != OK]
    return f"{counts.sum() - counts[OK]:,} flagged" + f" ({', '.join(reasons)})" * bool(reasons)
