"""`emlr fit`."""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.cli.console import count, say
from emlr_kit.cli.inputs import EXACT_CATEGORIES
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.clock import TIME_SPELLING
from emlr_kit.core.tables import TABLE_RECIPE
from emlr_kit.core.terms.calendar import CalendarTerm
from emlr_kit.core.terms.calendar_text import calendar_text
from emlr_kit.tables.assembly.excluding import excluded_rows
from emlr_kit.tables.assembly.exclusion import Exclusion
from emlr_kit.tables.assembly.meters import looks_cumulative
from emlr_kit.tables.assembly.opening import open_table
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.blocks import Source
from emlr_kit.tables.layout import PARQUET_INDEXES, UNNAMED_TIME
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Rows
from emlr_kit.tables.whole import Contents, read_all, require_columns, time_order

_USED = "numbers", "categories"
_FEWEST_TO_SCORE = 20
_BASELINE_CATEGORIES = 50  # the commonest of each column
_BASELINE_PENALTY = 1e-6  # only so that collinear columns have one solution
_LINES_NAMED = 10
_NAMING_COLUMNS = {
    "slope_signs": "--sign",
    "split_features": "--split-features",
    "linear_features": "--linear-features",
    "lags": "--lags",
    "continuous": "--continuous",
}


@dataclass(frozen=True)
class History:
    """The rows to fit, oldest first, and all that the options and the files say about them."""

    X: pd.DataFrame
    y: pd.Series
    lines: Ints | None  # None if the rows are not those of one file
    unfitted: EMLRRegressor
    left_out: dict[str, str]  # the reason, by column
    time_columns: tuple[str, ...]
    notes: dict[str, Any]  # for the model to remember


def fit(output: Path, **arguments: Any) -> None:
    model = fit_history(read_history(**arguments), verbose=sys.stderr.isatty())
    model.save(output)
    say(f"Saved {count(model.n_leaves_, 'equation')}. Read them with: emlr show {output}")


def read_history(
    data: str,
    target: str,
    ignore: tuple[str, ...],
    category: tuple[str, ...],
    number: tuple[str, ...],
    classic: int | None,
    keep_all_rows: bool,
    calendar: Any,
    reading: ReadOptions,
    **options: Any,
) -> History:
    """`options` are the estimator's parameters; those left empty keep their defaults."""
    exclusion = Exclusion(reading.recipe.exclude)
    asked = Asked(target, number, category, ignore, exclusion.columns)
    is_time_named = bool(reading.time)
    source, reading, ignore, results = open_table(data, asked, reading)
    if results and target not in results:
        raise ValueError(
            f"The file of labels has no column {target!r} for --target. Its results are: "
            f"{', '.join(map(repr, results))}."
        )
    exact = (*number, target) if keep_all_rows else number
    contents = read_all(source, reading, category, exact, (*ignore, *results), target)
    _refuse_infinities(contents, source)
    if others := [name for name in results if name != target]:
        source.notes.append(f"Not used as inputs, from the file of labels: {', '.join(others)}.")
    unlabelled = contents.values[target].isna().sum()
    if contents.dated is not None and target not in reading.recipe.cumulative:
        _notice_meter(contents.values[target], contents.dated.times, source.notes)
    if exclusion:
        _exclude(exclusion, contents, target, source, reading)
    values, lines = contents.values, contents.block.lines
    params = {name: value for name, value in options.items() if value}
    if (dated := contents.dated) is not None:
        order = time_order(dated.times, source.notes)
        name = None if _is_unnamed(dated.columns[0]) else dated.columns[0]
        values = values.set_axis(pd.Index(dated.times).rename(name)).iloc[order]
        lines = lines[order]
        params["cv"] = "shuffled" if params.get("cv") == "shuffled" else "ordered"
    if is_time_named and not (dated and dated.times.count() and reading.time[0] in dated.columns):
        raise ValueError(
            f"--time names {reading.time[0]!r}, in which no dates could be read. "
            "Say how they are written with --date-format."
        )
    time_columns = dated.columns if dated and dated.has_dates and not classic else ()
    params |= _time_parameters(time_columns, ignore, calendar, reading, params, bool(classic))
    for note in dict.fromkeys(source.notes):
        say(note)
    kinds = {name: kind for name, kind in contents.kinds.items() if name != target}
    X, y = values[[name for name in kinds if kinds[name] in _USED]], values[target]
    if not y.count():
        raise ValueError(f"The data has no rows with a value for {target!r}.")
    fate = "and were left out" if params.get("lags") is None else "and only feed the lags"
    say(f"Read {count(len(y), 'row')}; {unlabelled:,} had no target {fate}.")
    _describe(kinds | {name: "time" for name in time_columns if name in kinds})
    if X.columns.empty:
        raise ValueError("Besides the target, the data has no column of numbers or categories.")
    for param, option in _NAMING_COLUMNS.items():
        if not isinstance(names := params.get(param, ()), str):
            require_columns(names, list(X), option)

    params |= {
        "categorical_features": [name for name in X if kinds[name] == "categories"] or None,
        "na_values": contents.na_values or None,
        "robust": not (keep_all_rows or classic),
    }
    model = EMLRRegressor.classic(classic, **params) if classic else EMLRRegressor(**params)
    notes: dict[str, Any] = {}
    if time_columns:
        notes[TIME_SPELLING] = {
            "columns": list(time_columns),
            "format": reading.date_format,
            "order": source.date_orders.get(time_columns[0]),
        }
    given = Recipe(
        sheet=reading.sheet or "", encoding=reading.encoding or "", decimal=reading.decimal or ""
    )
    if recipe := reading.recipe.overridden_by(given).document():
        notes[TABLE_RECIPE] = recipe
    if category:
        notes[EXACT_CATEGORIES] = list(category)
    left_out = {name: kind for name, kind in kinds.items() if name not in X}
    return History(X, y, None if source.is_made else lines, model, left_out, time_columns, notes)


def fit_history(
    history: History, n_jobs: int = -1, verbose: bool = False, is_scored: bool = True
) -> EMLRRegressor:
    """Fit a model, score it by a second fit if it `is_scored`, and say how it went."""
    X, y = history.X, history.y
    model: EMLRRegressor = clone(history.unfitted).set_params(n_jobs=n_jobs, verbose=verbose)
    fitted = _fit(model, X, y).model_
    ordered = fitted.validation == "ordered" or model.cv == "ordered"
    _say_calendar(fitted.columns, model.timezone is not None)
    _say_set_aside(history, fitted.outliers)
    for finding in fitted.findings:
        say(finding)
    if is_scored and y.count() - len(fitted.outliers) >= _FEWEST_TO_SCORE:
        _score(model, X, y, ordered)

    left_out = fitted.columns.left_out | history.left_out
    if fitted.columns.uses_time:
        left_out = {name: why for name, why in left_out.items() if name not in history.time_columns}
    columns = replace(fitted.columns, left_out=left_out)
    if columns.clock is not None and X.index.name is not None:  # it was a column in the file
        columns = replace(columns, clock=replace(columns.clock, in_index=False))
    model.set_params(n_jobs=None, verbose=False)
    model = model.with_model(replace(fitted, columns=columns))
    model.notes_ |= history.notes
    return model


def _time_parameters(
    columns: tuple[str, ...],
    ignore: tuple[str, ...],
    calendar: Any,
    reading: ReadOptions,
    params: dict[str, Any],
    is_classic: bool,
) -> dict[str, Any]:
    """`columns` date the rows. If they are ignored, the sensor will not have them in use."""
    asked = {"--calendar": isinstance(calendar, list), "--holidays": "holidays" in params}
    if columns and not set(columns) & set(ignore):
        return {"calendar": calendar, "timezone": reading.timezone}
    if not (columns or is_classic):
        asked["--timezone"] = bool(reading.timezone)
    for option in (option for option, is_given in asked.items() if is_given):
        cause = "no column of dates was found. Name it with --time, and its spelling with "
        cause += "--date-format"
        if columns or is_classic:
            cause = f"{'--classic' if is_classic else '--ignore'} leaves the dates out"
        raise ValueError(f"{option} needs the rows' dates, but {cause}.")
    return {"calendar": None, "timezone": reading.timezone} if columns else {"time": None}


def _fit(model: EMLRRegressor, X: pd.DataFrame, y: pd.Series) -> EMLRRegressor:
    return model.fit(X, y, _weights(y))


def _weights(y: pd.Series) -> Floats | None:
    """Rows without a label stay, with no weight, since lags must see every row."""
    return np.array(y.notna(), float) if y.hasnans else None


def _notice_meter(y: pd.Series, times: pd.Series, notes: list[str]) -> None:
    if looks_cumulative(y.to_numpy()[time_order(times, [])]):
        notes.append(
            f"{y.name!r} hardly ever falls, as a cumulative meter does. If it is one, add "
            f"--cumulative {y.name!r} to predict the use in each row."
        )


def _exclude(
    exclusion: Exclusion, contents: Contents, target: str, source: Source, reading: ReadOptions
) -> None:
    require_columns(exclusion.columns, [*source.names, *reading.unit], "--exclude")
    y = contents.values[target]
    excluded = excluded_rows(exclusion, Rows(contents.values, contents.block), source, reading)
    if y.count() and not y[~excluded].count():
        raise ValueError(f"--exclude {exclusion.text!r} leaves no row to learn from.")
    source.notes.append(exclusion.describe(int(y[excluded].count())))
    contents.values[target] = y.mask(excluded)


def _refuse_infinities(contents: Contents, source: Source) -> None:
    for name, values in contents.values.select_dtypes(float).items():
        if (infinite := np.isinf(values.to_numpy())).any():
            at = int(infinite.argmax())
            line, cell = contents.block.lines[at], str(contents.block.cells[name][at])
            raise ValueError(
                f"{source.place(line)}, column {name!r} is infinite. "
                f"If that means missing, add --na {cell!r}."
            )


def _describe(kinds: dict[str, str]) -> None:
    groups = defaultdict(list)
    for name, kind in kinds.items():
        groups[kind.capitalize() if kind in (*_USED, "time") else f"Left out ({kind})"].append(name)
    for label in sorted(groups, key=lambda label: (label.startswith("Left"), label != "Numbers")):
        say(f"{label}: {', '.join(groups[label])}")


def _is_unnamed(column: str) -> bool:
    """Whether a column is an index that pandas saved, under a name that no user gave it."""
    return column.startswith((UNNAMED_TIME, *PARQUET_INDEXES))


def _say_calendar(columns: Columns, is_zone_named: bool) -> None:
    if not (terms := [term for term in columns.terms if isinstance(term, CalendarTerm)]):
        return
    calendar = terms[0].calendar
    names = ", ".join(term.kind for term in terms if term.in_rules or term.in_equations)
    say(f"Calendar: {names}, by {calendar_text(calendar)}. Every row will need its time.")
    if calendar.zone is not None and calendar.zone.name == "UTC" and not is_zone_named:
        say("If the plant keeps another clock, name it with --timezone.")


def _say_set_aside(history: History, rows: Ints) -> None:
    if len(rows):
        if history.lines is not None:
            noun, lines = "line", np.sort(history.lines[rows])
        elif history.time_columns:
            noun, lines = "time", history.X.index[rows]
        else:
            noun, lines = "row", rows + 1
        named = ", ".join(map(str, lines[:_LINES_NAMED]))
        more = f" and {len(lines) - _LINES_NAMED:,} more" * (len(lines) > _LINES_NAMED)
        where = f"{noun}{'s' * (len(lines) > 1)} {named}{more}"
        say(f"Set aside {count(len(lines), 'row')} whose target is not a reading: {where}.")
        say("If they are true, add --keep-all-rows.")


def _score(model: EMLRRegressor, X: pd.DataFrame, y: pd.Series, ordered: bool) -> None:
    """Fit again without a fifth of the rows that were kept, and say the errors on those."""
    rows = np.setdiff1d(np.flatnonzero(y.notna()), model.outliers_)
    rows = rows if ordered else np.random.default_rng(0).permutation(rows)
    train, test = np.split(rows, [len(rows) - len(rows) // 5])
    known = y.where(np.isin(np.arange(len(y)), train))
    end = test[0] if ordered else len(y)
    trial = clone(model).set_params(cv="ordered" if ordered else "shuffled")
    ours = _fit(trial, X.iloc[:end], known.iloc[:end]).predict(X)[test]
    line = _linear_regression(X, y, train)[test]
    held_out = count(len(test), "row")
    if not ordered:
        say(f"Error on {held_out} held out at random:")
    elif unscored := int((model.outliers_ > test[0]).sum()):
        # These are not the history's last rows, so they must not be called that.
        say(
            f"Error on {held_out} that were kept, after a fit to earlier ones. It says nothing of "
            f"the {count(unscored, 'row')} set aside among or after them:"
        )
    else:
        say(f"Error on the last {held_out}, after a fit to those before:")
    for label, predicted in (("model tree", ours), ("linear regression", line)):
        misses = np.abs(predicted - y.iloc[test])
        rmse, mae = np.sqrt(np.mean(misses**2)), misses.mean()
        say(f"  {label:<18} RMSE {rmse:<10.4g} MAE {mae:.4g}")


def _linear_regression(X: pd.DataFrame, y: pd.Series, train: Ints) -> Floats:
    """Predictions for all rows. To import scikit-learn's would take longer than a small fit."""
    numbers = X.select_dtypes(float)
    known = numbers.iloc[train]
    columns = [((numbers - known.mean()) / known.std().where(lambda sd: sd > 0)).fillna(0.0)]
    for _, labels in X.select_dtypes("category").items():
        codes = labels.cat.codes
        commonest = codes.iloc[train].value_counts().index[:_BASELINE_CATEGORIES]
        columns.append(codes.to_numpy()[:, None] == commonest.to_numpy())
    design = np.hstack(columns)
    design -= design[train].mean(axis=0)
    rows, labels = design[train], y.to_numpy()[train]
    gram = rows.T @ rows + _BASELINE_PENALTY * np.eye(design.shape[1])
    return np.asarray(labels.mean() + design @ np.linalg.solve(gram, rows.T @ labels))
