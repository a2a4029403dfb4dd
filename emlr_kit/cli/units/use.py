"""`emlr predict`, `score`, `show` and `export`, given a folder of models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.cli import console, use
from emlr_kit.cli.console import count, listening, progress, say, some_of
from emlr_kit.cli.inputs import open_model
from emlr_kit.cli.output import csv_output, result_names
from emlr_kit.cli.predict import flagged, predictions
from emlr_kit.cli.score import scored_rows, write_figures
from emlr_kit.cli.units.folder import MODEL, Folder, require_folder
from emlr_kit.cli.units.pieces import NO_UNIT, Pieces
from emlr_kit.core.arrays import Ints
from emlr_kit.core.model import STATUSES
from emlr_kit.tables.blocks import as_text
from emlr_kit.tables.options import ReadOptions

_NO_MODEL = "no model"
_SHARED_PERIODS = "hour", "day", "week", "month", "quarter", "year"


@contextmanager
def about(unit: str) -> Iterator[None]:
    """Put the unit's name before messages and errors."""
    name = unit or "(no unit)"
    try:
        with listening(lambda message: say(f"{name}: {message}")):
            yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


class Layout:
    """The output's columns: those for one model, and the unit's where `keep` has it, or last."""

    def __init__(self, column: str, keep: Sequence[str], interval: float | None, status: bool):
        self.keep = tuple(name for name in keep if name != column)
        with_unit = list(self.keep)
        with_unit.insert(keep.index(column) if column in keep else len(keep), column)
        self.names = result_names(with_unit, interval, status)
        self.n_results = len(self.names) - len(with_unit)
        self._place = self.n_results + with_unit.index(column)

    def table(self, unit: str, columns: list[Any]) -> pa.Table:
        columns = [each if isinstance(each, np.ndarray) else as_text(each) for each in columns]
        columns.insert(self._place, pa.repeat(unit, len(columns[0])))
        return pa.table(columns, names=list(map(str, range(len(columns)))))

    def merged(self, tables: list[pa.Table], places: Sequence[Ints]) -> list[Any]:
        """The columns of all the tables, with the rows in the order of their places."""
        if not tables:
            return []
        table = pa.concat_tables(tables, promote_options="permissive")
        table = table.take(np.argsort(np.concatenate(places), kind="stable"))
        return [each if each.type == pa.string() else each.to_numpy() for each in table.columns]


def predict(
    model: Path,
    data: str,
    keep: tuple[str, ...],
    interval: float | None,
    status: bool,
    next_row: bool,
    output: Path | None,
    reading: ReadOptions,
) -> None:
    folder = Folder.open(model)
    any_model = folder.file(next(iter(folder.stems)))
    pieces = Pieces(data, folder.column, open_model(any_model)[0].columns.required, reading)
    pieces.refuse_problems()
    layout = Layout(folder.column, keep, interval, status)
    options = layout.keep, interval, status, next_row
    tables, lines = [], []
    counts = np.zeros(len(STATUSES), np.int64)
    unknown: dict[str, int] = {}
    for unit in _with_progress(pieces.units):
        piece = pieces.of(unit)
        # Any model can tell which of an unknown unit's lines are rows.
        path = folder.file(unit) if unit in folder.stems else any_model
        with about(unit):
            blocks = list(predictions(path, piece.data, *options, piece.reading))
        for _, results, block_lines, statuses in (each for each in blocks if len(each.lines)):
            if unit in folder.stems:
                counts += np.bincount(statuses, minlength=len(STATUSES))
            else:
                unknown[unit] = unknown.get(unit, 0) + len(statuses)
                blank = _no_results(len(statuses), layout.n_results, status)
                results = blank + results[len(blank) :]
            tables.append(layout.table(unit, results))
            lines.append(block_lines)
    if unknown and not counts.any():
        raise ValueError(f"{model} has no model for {_names(unknown)}.")
    with csv_output(output, layout.names) as csv:
        csv.write(layout.merged(tables, lines))
    say(f"Predicted {count(counts.sum(), 'row')}; {flagged(counts)}.")
    if unknown:
        rows = count(sum(unknown.values()), "row")
        say(f"Left {rows} blank, since {model} has no model for {_names(unknown)}.")


def score(
    model: Path,
    data: str,
    by: str | None,
    output: Path | None,
    reading: ReadOptions,
    **options: Any,
) -> None:
    folder = Folder.open(model)
    has_models = folder.file(first := next(iter(folder.stems))).exists()
    suffix = MODEL if has_models or not folder.file(first, ".onnx").exists() else ".onnx"
    wanted = open_model(folder.file(first))[0].columns.required if suffix == MODEL else ()
    pieces = Pieces(data, folder.column, wanted, reading)
    pieces.refuse_problems()
    by = None if by == folder.column else by
    errors, groups, failures = [], [], {}
    for unit in _with_progress([unit for unit in pieces.units if unit in folder.stems]):
        piece = pieces.of(unit)
        try:
            with about(unit):
                path = folder.file(unit, suffix)
                scored = scored_rows(path, piece.data, by, reading=piece.reading, **options)
        except ValueError as error:
            failures[unit] = str(error)
            continue
        errors.append(scored.errors)
        groups.append(_groups(unit, len(scored.errors), scored.groups, by))
    unknown = [unit for unit in pieces.units if unit not in (NO_UNIT, *folder.stems)]
    if not errors:
        no_model = f"{model} has no model for {_names(pieces.units)}."
        raise ValueError(next(iter(failures.values()), no_model))
    pooled = pd.concat(groups, ignore_index=True)
    if by not in _SHARED_PERIODS:
        pooled = pooled.astype(pd.CategoricalDtype(_in_turn(groups)))
    write_figures(pd.concat(errors, ignore_index=True), pooled, by or folder.column, output)
    say(f"Scored {count(len(pooled), 'row')} of {count(len(errors), 'unit')}.")
    for failure in failures.values():
        say(f"Not scored, {failure}")
    if unknown:
        say(f"Not scored, since {model} has no model for them: {some_of(unknown)}.")


def show(model: Path, **options: Any) -> None:
    folder = Folder.open(model)
    for at, unit in enumerate(folder.stems):
        console.show("\n" * bool(at) + f"== {folder.column} {unit}: {folder.file(unit)} ==")
        use.show(folder.file(unit), **options)


def export(model: Path, output: Path, form: str | None, **options: Any) -> None:
    from emlr_kit.export.writing import SUFFIXES

    require_folder(output)
    by_name = output.suffix.lower() if output.suffix.lower() in SUFFIXES else ".onnx"
    suffix = by_name if form is None else f".{form}"
    if suffix not in SUFFIXES:
        raise ValueError(f"--format must be one of {', '.join(s[1:] for s in SUFFIXES)}.")
    folder = Folder.open(model)
    output.mkdir(exist_ok=True)
    exported = replace(folder, path=output)
    failed = []
    for unit in folder.stems:
        try:
            use.export(folder.file(unit), exported.file(unit, suffix), **options)
        except ValueError as error:
            say(f"Not exported, {unit}: {error}")
            failed.append(unit)
    if stems := {unit: stem for unit, stem in folder.stems.items() if unit not in failed}:
        replace(exported, stems=stems).save_list()
    if failed:
        raise ValueError(f"{len(failed):,} of {count(len(folder.stems), 'unit')} failed.")


def _with_progress(units: list[str]) -> Iterator[str]:
    with progress(unit="units", total=len(units)) as advance:
        for unit in units:
            yield unit
            advance(1)


def _no_results(n_rows: int, n_results: int, status: bool) -> list[Any]:
    numbers = [np.full(n_rows, np.nan)] * (n_results - status)
    return numbers + [pa.repeat(_NO_MODEL, n_rows)] * status


def _names(units: Any) -> str:
    return some_of([unit or "(no unit)" for unit in units])


def _groups(unit: str, n_rows: int, groups: pd.Series | None, by: str | None) -> pd.Series:
    """A week is the same for all the units, but a leaf, or a tenth of the rows, is one unit's."""
    if groups is None:
        return pd.Series(pd.Categorical([unit] * n_rows))
    if by in _SHARED_PERIODS:
        return groups
    named = groups.astype("category").cat.rename_categories(lambda group: f"{unit}: {group}")
    missing = f"{unit}: (missing)"
    return named.cat.add_categories(missing).fillna(missing) if named.hasnans else named


def _in_turn(groups: list[pd.Series]) -> list[str]:
    return list(dict.fromkeys(name for each in groups for name in each.cat.categories))
