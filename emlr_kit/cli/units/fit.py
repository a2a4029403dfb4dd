"""`emlr fit --each`."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed

from emlr_kit.cli.console import count, listening, printable, progress, say, some_of, warn
from emlr_kit.cli.fit import fit_history, read_history
from emlr_kit.cli.output import csv_output
from emlr_kit.cli.units.folder import MODEL, Folder, require_folder, stems_of
from emlr_kit.cli.units.pieces import NO_UNIT, Piece, Pieces
from emlr_kit.cli.units.reports import say_common
from emlr_kit.storage.files import atomic_write
from emlr_kit.tables.options import ReadOptions

_LOG = "fit.log"
_FIGURES = "rows", "leaves", "rmse", "mae", "linear_rmse"
_DIGITS = 6
_SOME_FAILED = 3  # the exit code; 1 is an error that leaves no model, and 2 a mistaken command


class Outcome(NamedTuple):
    messages: list[str]  # a fit's report
    problem: str = ""  # why there is no model
    model: bytes = b""  # its file, which takes long enough to be worth making in the workers
    figures: tuple[float, ...] = (np.nan,) * len(_FIGURES)
    inputs: str = ""


def fit_each(each: str, data: str, output: Path, reading: ReadOptions, **options: Any) -> None:
    require_folder(output)
    if each == options["target"]:
        raise ValueError(f"The column {each!r} cannot be both the target and the units.")
    for name in "ignore", "category":  # the pieces do not have the column
        options[name] = tuple(column for column in options[name] if column != each)
    pieces = Pieces(data, each, [options["target"]], reading)
    if NO_UNIT in pieces.units:
        say(f"Rows with nothing in {each!r} are left out.")
    if not (units := [unit for unit in pieces.units if unit != NO_UNIT]):
        raise ValueError(f"The column {each!r} names no units.")
    say(f"Fitting {count(len(units), 'unit')}, by {each!r}.")
    outcomes = dict(zip(units, _fit_all(pieces, units, options), strict=True))
    if not (fits := [unit for unit in units if outcomes[unit].model]):
        reason = Counter(outcome.problem for outcome in outcomes.values()).most_common(1)
        raise ValueError(f"No unit could be fitted. {reason[0][0]}")

    stems = stems_of(units)
    folder = Folder(output, each, {unit: stems[unit] for unit in fits})
    dropped = _dropped_units(folder)
    output.mkdir(exist_ok=True)
    for unit in fits:
        with atomic_write(folder.file(unit)) as file:
            file.write(outcomes[unit].model)
    folder.save_list()
    _write_log(output / _LOG, outcomes)

    others = say_common({unit: outcomes[unit].messages for unit in fits})
    for warning, named in others.items():
        if warning.startswith("Warning"):
            say(f"{warning} ({count(len(named), 'unit')})")
    _write_table(folder, outcomes)
    for unit, outcome in outcomes.items():
        if outcome.problem:
            say(f"Not fitted, {unit}: {outcome.problem}")
    if dropped:
        say(f"The earlier fit's files for {some_of(dropped)} are still there, but are not used.")
    say(f"Saved {count(len(fits), 'model')} in {output}. {output / _LOG} has each fit's report.")
    if len(fits) < len(units):
        sys.exit(_SOME_FAILED)


def _fit_all(pieces: Pieces, units: list[str], options: dict[str, Any]) -> Iterator[Outcome]:
    first, *others = units
    with progress(unit="units", total=len(units)) as advance:
        # The first is fitted here, so that any kernels are compiled once and not in every process.
        yield _fit_one(pieces.of(first), options)
        advance(1)
        pool = Parallel(n_jobs=max(min(len(others), cpu_count()), 1), return_as="generator")
        for outcome in pool(delayed(_fit_one)(pieces.of(unit), options) for unit in others):
            yield outcome
            advance(1)


def _fit_one(piece: Piece, options: dict[str, Any]) -> Outcome:
    messages: list[str] = []
    with listening(messages.append), warnings.catch_warnings():
        warnings.showwarning = warn
        try:
            history = read_history(data=piece.data, reading=piece.reading, **options)
            fitted = fit_history(history, n_jobs=1, is_scored=False)
        except Exception as error:  # whatever stops one unit must not stop the rest
            problem = str(error) if isinstance(error, ValueError) else repr(error)
            return Outcome([*messages, problem], problem)
    with TemporaryDirectory() as scratch:
        fitted.save(path := Path(scratch, "unit" + MODEL))
        saved = path.read_bytes()
    scores = fitted.model_.held_out
    errors = [np.nan] * 3 if scores is None else [scores.rmse, scores.mae, scores.line_rmse]
    rounded = (float(f"{error:.{_DIGITS}g}") for error in errors)
    figures = round(fitted.model_.n_rows.sum()), fitted.n_leaves_, *rounded
    return Outcome(messages, "", saved, figures, "; ".join(fitted.model_.columns.required))


def _dropped_units(folder: Folder) -> list[str]:
    """Those of an earlier fit in the same folder that this one has no model for."""
    with suppress(ValueError):
        return [unit for unit in Folder.open(folder.path).stems if unit not in folder.stems]
    return []


def _write_log(path: Path, outcomes: dict[str, Outcome]) -> None:
    reports = ("\n".join([f"== {unit} ==", *each.messages, ""]) for unit, each in outcomes.items())
    with atomic_write(path) as file:
        file.write(printable("\n".join(reports)).encode())


def _write_table(folder: Folder, outcomes: dict[str, Outcome]) -> None:
    _, problems, _, figures, inputs = zip(*outcomes.values(), strict=True)
    files = [folder.stems[unit] + MODEL if unit in folder.stems else "" for unit in outcomes]
    with csv_output(None, ["unit", "file", *_FIGURES, "inputs", "problem"]) as csv:
        texts = [pa.array(column) for column in (list(outcomes), files, inputs, problems)]
        csv.write([*texts[:2], *np.array(figures).T, *texts[2:]])
