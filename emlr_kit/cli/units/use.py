"""`emlr predict`, `score`, `show` and `export`, given a folder of models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.cli import console, use
from emlr_kit.cli.console import count, progress, say
from emlr_kit.cli.inputs import open_model
from emlr_kit.cli.output import csv_output
from emlr_kit.cli.predict import Predicted, flagged, predictions
from emlr_kit.cli.score import (
    SHARED_GROUPS,
    require_departures,
    say_departures,
    scored_rows,
    write_departures,
    write_figures,
)
from emlr_kit.cli.units.folder import MODEL, Folder, require_folder
from emlr_kit.cli.units.pieces import Pieces
from emlr_kit.cli.units.reports import Reports, about, named, say_reports
from emlr_kit.core.arrays import Ints
from emlr_kit.core.model import STATUSES
from emlr_kit.tables.blocks import as_text
from emlr_kit.tables.options import ReadOptions

_NO_MODEL = "no model"


def require_known(folder: Folder, units: list[str]) -> list[str]:
    """Returns those that have no model, unless that is all of them."""
    unknown = [unit for unit in units if unit not in folder.stems]
    if not units:
        raise ValueError("The data has no rows.")
    if unknown == units:
        raise ValueError(f"{folder.path} has no model for {named(unknown)}.")
    return unknown


class Layout:
    """The output's columns: one model's `names`, and the unit's where `keep` has it, or last."""

    def __init__(self, names: Sequence[str], column: str, keep: Sequence[str]) -> None:
        after = len(keep) - 1 - keep.index(column) if column in keep else 0
        self._place = len(names) - after
        self.names = list(names)
        self.names.insert(self._place, f"input_{column}" if column in names else column)

    def table(self, unit: str, columns: list[Any]) -> pa.Table:
        columns = [each if isinstance(each, np.ndarray) else as_text(each) for each in columns]
        columns.insert(self._place, pa.repeat(unit, len(columns[0])))
        return pa.table(columns, names=list(map(str, range(len(columns)))))


def merged(tables: list[pa.Table], places: Sequence[Ints]) -> list[Any]:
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
    output: Path | None,
    reading: ReadOptions,
    **options: Any,
) -> None:
    folder = Folder.open(model)
    any_model = folder.file(next(iter(folder.stems)))
    pieces = Pieces(data, folder.column, open_model(any_model)[0].columns.required, reading)
    unknown = require_known(folder, pieces.units)
    options["keep"] = tuple(name for name in keep if name != folder.column)
    blocks: list[tuple[str, Predicted]] = []
    reports: Reports = {}
    for unit in _with_progress(pieces.units):
        piece = pieces.of(unit)
        # Any model can tell which of an unknown unit's lines are rows.
        path = any_model if unit in unknown else folder.file(unit)
        try:
            with about(unit, reports):
                predicted = predictions(path, piece.data, reading=piece.reading, **options)
                blocks += [(unit, block) for block in predicted]
        except ValueError as error:
            if unit not in unknown:
                raise
            say(f"No lines are written for {error}")
    say_reports(reports)
    layout = Layout(blocks[0][1].names, folder.column, keep)
    tables = []
    counts = np.zeros(len(STATUSES), np.int64)
    for unit, block in blocks:
        if unit in unknown:
            tables.append(layout.table(unit, _blanked(block, options["status"])))
        else:
            tables.append(layout.table(unit, block.results))
            counts += np.bincount(block.statuses, minlength=len(STATUSES))
    with csv_output(output, layout.names) as csv:
        csv.write(merged(tables, [block.lines for _, block in blocks]))
    say(f"Predicted {count(counts.sum(), 'row')}; {flagged(counts)}.")
    if unknown:
        rows = count(sum(map(len, tables)) - counts.sum(), "row")
        say(f"Left {rows} blank, since {model} has no model for {named(unknown)}.")


def score(
    model: Path,
    data: str,
    by: str | None,
    output: Path | None,
    departures: Path | None,
    reading: ReadOptions,
    **options: Any,
) -> None:
    folder = Folder.open(model)
    has_models = folder.file(first := next(iter(folder.stems))).exists()
    suffix = MODEL if has_models or not folder.file(first, ".onnx").exists() else ".onnx"
    wanted = open_model(folder.file(first))[0].columns.required if suffix == MODEL else ()
    pieces = Pieces(data, folder.column, wanted, reading)
    unknown = require_known(folder, pieces.units)
    by = None if by == folder.column else by
    errors, groups, failures, departed = [], [], [], {}
    reports: Reports = {}
    for unit in _with_progress([unit for unit in pieces.units if unit in folder.stems]):
        piece = pieces.of(unit)
        try:
            with about(unit, reports):
                path = folder.file(unit, suffix)
                scored = scored_rows(path, piece.data, by, reading=piece.reading, **options)
                if departures is not None:
                    departed[unit] = require_departures(scored)
            with about(unit):
                say_departures(scored, even_if_none=False)
        except ValueError as error:
            failures.append(str(error))
            continue
        errors.append(scored.errors)
        groups.append(_groups(unit, len(scored.errors), scored.groups, by))
    say_reports(reports)
    if not errors:
        raise ValueError(failures[0])
    if departures is not None:
        write_departures(pd.concat(departed, names=[folder.column]).reset_index(0), departures)
    pooled = pd.concat(groups, ignore_index=True)
    if by not in SHARED_GROUPS:
        pooled = pooled.astype(pd.CategoricalDtype(_in_turn(groups)))
    write_figures(pd.concat(errors, ignore_index=True), pooled, by or folder.column, output)
    say(f"Scored {count(len(pooled), 'row')} of {count(len(errors), 'unit')}.")
    for failure in failures:
        say(f"Not scored, {failure}")
    if unknown:
        say(f"Not scored, since {model} has no model for them: {named(unknown)}.")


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


def _blanked(block: Predicted, has_status: bool) -> list[Any]:
    """The same columns with no results, of which those that are numbers are NumPy's arrays."""
    size = len(block.lines)
    columns = [np.full(size, np.nan) if isinstance(c, np.ndarray) else c for c in block.results]
    if has_status:
        columns[block.names.index("status")] = pa.repeat(_NO_MODEL, size)
    return columns


def _groups(unit: str, n_rows: int, groups: pd.Series | None, by: str | None) -> pd.Series:
    """A week is the same for all the units, but a leaf, or a tenth of the rows, is one unit's."""
    if groups is None:
        return pd.Series(pd.Categorical([unit] * n_rows))
    if by in SHARED_GROUPS:
        return groups
    named = groups.astype("category").cat.rename_categories(lambda group: f"{unit}: {group}")
    missing = f"{unit}: (missing)"
    return named.cat.add_categories(missing).fillna(missing) if named.hasnans else named


def _in_turn(groups: list[pd.Series]) -> list[str]:
    return list(dict.fromkeys(name for each in groups for name in each.cat.categories))
