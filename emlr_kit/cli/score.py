"""`emlr score`: actual against expected on labelled rows, and the periods that left the model."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from emlr_kit.cli.console import count, say
from emlr_kit.cli.inputs import (
    Needs,
    no_labels,
    open_model,
    open_reader,
    require_period,
    rows_before,
    say_notes,
)
from emlr_kit.cli.output import csv_output
from emlr_kit.core.comparing.errors import Errors
from emlr_kit.core.comparing.tables import CYCLES, PERIODS, departure_table, place_in_cycle
from emlr_kit.tables.options import ReadOptions
from emlr_kit.tables.reader import Rows
from emlr_kit.tables.whole import mask_codes, read_column, read_dated

_COVERAGE = 0.9
_PERIODS = {"hour": "h"} | PERIODS
_CYCLES = dict(zip(("hour-of-day", "weekday"), CYCLES, strict=True))
SHARED_GROUPS = (*_PERIODS, *_CYCLES)  # which mean the same for every unit
_MOST_GROUPS = 24  # periods, or values of a numeric column: about a screenful
_BINS = 10
_DIGITS = 6
_TOTALS, _DIGITS_OF_TOTALS = ["actual", "predicted", "difference", "lower", "upper"], 10
_DEPARTURES_SAID = 5
_SLACK = 0.01  # of the range that a model can predict: a leaf of one value may miss it by rounding


class Scored(NamedTuple):
    errors: pd.DataFrame  # of the labelled rows
    groups: pd.Series | None  # of the same rows
    summary: str
    departures: pd.DataFrame | None  # None if the model cannot tell them


def score(
    by: str | None, output: Path | None, departures: Path | None = None, **arguments: Any
) -> None:
    scored = scored_rows(by=by, **arguments)
    if departures is not None:
        write_departures(require_departures(scored), departures)
    write_figures(scored.errors, scored.groups, by, output)
    say(scored.summary)
    say_departures(scored)


def scored_rows(
    model: Path,
    data: str,
    by: str | None,
    target: str | None,
    interval: float | None,
    next_row: bool,
    reading: ReadOptions,
) -> Scored:
    with model.open("rb") as file:
        scored = (
            _Saved(model, interval, next_row) if file.read(2) == b"PK" else _Graph(model, interval)
        )
    needs = scored.needs.labelled_by(target) if target else scored.needs
    column = [] if by in (None, "leaf", "period", *SHARED_GROUPS) else [str(by)]
    reader = open_reader(data, needs, reading, {"--by": column}, labelled=True)
    require_period(reader)
    rows, time = read_dated(reader)
    labels = rows.values[[needs.target]].replace([np.inf, -np.inf], np.nan)
    if not scored.may_predict(labels[needs.target].dropna()):
        mask_codes(labels, (), reader.source.notes, "")
    say_notes(reader)
    if not (y := labels[needs.target]).count():
        reason = no_labels(needs.target, reader.source.names)
        raise ValueError(f"{reason}, so nothing can be scored. Name the labels with --target.")
    if scored.has_memory and (earlier := rows_before(data, needs, reading)) is not None:
        scored.run(earlier, np.full(len(earlier), np.nan))
    results = scored.run(rows.values, y.to_numpy())
    groups = None
    if by is not None:
        groups = pd.Series(results["leaf"] if by == "leaf" else _groups(by, rows, time, reading))
    errors, compared = _errors(y, results), scored.compared(y, time)
    errors = errors.assign(**_totals(errors, y, compared, groups, interval or _COVERAGE))
    summary = f"Scored {count(y.count(), 'row')}; {y.isna().sum():,} had no label. {scored.remark}"
    if faulty := int(y.count() - errors["compared"].sum()):
        summary += (
            f" The totals leave out {count(faulty, 'row')} with a far-off label, "
            "or a missing or faulty input."
        )
    found = None
    if compared is not None and compared.model.held_out is not None:
        found = departure_table(compared, pd.Index(rows.block.lines if time is None else time))
    return Scored(errors[y.notna()], None if groups is None else groups[y.notna()], summary, found)


def write_figures(
    errors: pd.DataFrame, groups: pd.Series | None, by: str | None, output: Path | None
) -> None:
    """A line for all rows, and one for each group."""
    table = _figures(errors.assign(reach=errors["reach_of_all"]), np.full(len(errors), "all"))
    if groups is not None:
        table = pd.concat([table, _figures(errors, groups)])
    with csv_output(output, [by or "group", *table]) as csv:
        names = ["(missing)" if pd.isna(name) else str(name) for name in table.index]
        csv.write([pa.array(names), *(_cells(table[name]) for name in table)])


def require_departures(scored: Scored) -> pd.DataFrame:
    if scored.departures is None:
        raise ValueError(
            "--departures needs the errors that a fit recorded, which an ONNX file and a model "
            "from an earlier version lack. Give the saved model, or fit it again."
        )
    return scored.departures


def write_departures(found: pd.DataFrame, path: Path) -> None:
    with csv_output(path, list(found)) as csv:
        csv.write([_cells(found[name]) for name in found])


def say_departures(scored: Scored, even_if_none: bool = True) -> None:
    if (found := scored.departures) is None or (found.empty and not even_if_none):
        return
    if found.empty:
        say("No period left the model by more than its history did.")
        return
    largest = found.loc[found["total"].abs().nlargest(_DEPARTURES_SAID).index].sort_index()
    more = f"; these are the largest {len(largest)}" * (len(largest) < len(found))
    say(f"{count(len(found), 'period')} left the model{more}:")
    where = "lines " * (found["start"].dtype.kind != "M")
    for each in largest.itertuples():
        side = "above" if each.mean > 0 else "below"
        say(
            f"  {where}{each.start} to {each.end}: {_size(each.mean, 3)} {side} it on average, "
            f"and {_size(each.total, _DIGITS)} in all"
        )


def _size(number: float, digits: int) -> str:
    return f"{float(f'{abs(number):.{digits}g}'):,.15g}"


def _cells(column: pd.Series) -> Any:
    if column.dtype.kind == "f":
        digits = _DIGITS_OF_TOTALS if column.name in _TOTALS else _DIGITS
        return column.map(lambda each: float(f"{each:.{digits}g}")).to_numpy()
    return (
        column.to_numpy() if column.dtype.kind == "i" else pa.array(map(str, column), pa.string())
    )


class _Saved:
    def __init__(self, path: Path, interval: float | None, next_row: bool) -> None:
        self._model, self.needs = open_model(path, next_row)
        self._coverage = interval or _COVERAGE
        self._memory = self._model.empty_memory()
        self.has_memory = self._model.columns.has_memory
        self.remark = f"Model {self._model.fingerprint}; coverage should be {self._coverage:g}."

    def may_predict(self, labels: pd.Series) -> bool:
        limits = self._model.output_limits
        slack = _SLACK * np.ptp(limits)
        return bool(labels.between(limits.min() - slack, limits.max() + slack).all())

    def run(self, X: pd.DataFrame, y: Any) -> dict[str, Any]:
        model = self._model
        rows, doubts = self._latest = model.examine(X, self._memory)
        leaves = model.route(rows)
        lower, upper = model.intervals(rows, self._coverage, leaves, doubts).T
        return {
            "prediction": model.predict(rows, leaves),
            "leaf": leaves,
            "lower": lower,
            "upper": upper,
        }

    def compared(self, y: pd.Series, time: pd.Series | None) -> Errors:
        """For the rows that were run last."""
        (rows, doubts), clock = self._latest, self._model.columns.clock
        seconds = None if clock is None or time is None else clock.seconds(pd.DatetimeIndex(time))
        return Errors(self._model, rows, y.to_numpy(), seconds, doubts=doubts)


class _Graph:
    def __init__(self, path: Path, interval: float | None) -> None:
        from emlr_kit.export import ExportedGraph

        graph = ExportedGraph(path)
        if interval not in (None, graph.coverage):
            raise ValueError(
                f"{path} was not exported with --interval {interval}. Export it again."
            )
        self.needs = Needs(graph.columns, graph.target, (), graph.time_spelling, graph.table_recipe)
        self.run = graph.run
        self.has_memory = graph.has_lags
        self.remark = f"Model {graph.fingerprint}" if graph.fingerprint else "The graph"
        self.remark += ", learning as it went" * graph.learning
        self.remark += (
            f"; coverage should be {graph.coverage:g}." if graph.coverage else "; no intervals."
        )

    def may_predict(self, labels: pd.Series) -> bool:
        return False  # a graph does not say what range its target had

    def compared(self, y: pd.Series, time: pd.Series | None) -> None:
        """Nor does it say how its errors ran in time."""


def _errors(y: pd.Series, results: dict[str, Any]) -> pd.DataFrame:
    errors = pd.DataFrame({"model": results["prediction"] - y, "covered": np.nan})
    if "lower" in results:
        errors["covered"] = y.between(results["lower"], results["upper"]).astype(float)
    return errors.assign(baseline=y.mean() - y, last_label=y.ffill().shift() - y)


def _totals(
    errors: pd.DataFrame,
    y: pd.Series,
    compared: Errors | None,
    groups: pd.Series | None,
    coverage: float,
) -> dict[str, Any]:
    """Each row's part of the totals, and an equal share of its group's interval.

    The intervals of several units then add up, as they should if their errors may move together.
    """
    is_labelled = y.notna().to_numpy()
    is_compared = is_labelled if compared is None else compared.is_compared

    def share_of_reach(codes: Any) -> Any:
        if compared is None:
            return np.nan
        reaches = compared.variance(codes, codes.max() + 1).reach(coverage)
        return (reaches / np.maximum(np.bincount(codes, is_labelled), 1))[codes]

    of_all = share_of_reach(np.zeros(len(y), dtype=np.int64))
    codes = None if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
    return {
        "compared": is_compared,
        "actual": y.where(is_compared, 0.0),
        "difference": -errors["model"].where(is_compared, 0.0),
        "reach_of_all": of_all,
        "reach": of_all if codes is None else share_of_reach(codes),
    }


def _figures(errors: pd.DataFrame, groups: Any) -> pd.DataFrame:
    terms = {
        "mae": errors.model.abs(),
        "rmse": errors.model**2,
        "bias": errors.model,
        "coverage": errors.covered,
        "baseline_mae": errors.baseline.abs(),
        "baseline_rmse": errors.baseline**2,
        "last_label_mae": errors.last_label.abs(),
    }
    grouped = pd.DataFrame(terms).groupby(groups, observed=True, dropna=False)
    figures = grouped.mean()
    figures[["rmse", "baseline_rmse"]] **= 0.5
    # On the rows of the fit the errors cancel, and what is left of their sum is rounding.
    figures["bias"] = figures.bias.mask(figures.bias.abs() < 10.0**-_DIGITS * figures.mae, 0.0)
    figures.insert(0, "rows", grouped.size())
    parts = errors[["compared", "actual", "difference", "reach"]]
    parts = parts.assign(squares=parts["difference"] ** 2, unknown=parts["reach"].isna())
    sums = parts.groupby(groups, observed=True, dropna=False).sum()
    reach, size = sums["reach"].mask(sums["unknown"] > 0), sums["actual"].abs()
    difference = sums["difference"].mask(
        sums["difference"].abs() < size / 10**_DIGITS_OF_TOTALS, 0.0
    )
    size = size.mask(size == 0)
    return figures.assign(
        compared=sums["compared"],
        actual=sums["actual"],
        predicted=sums["actual"] - difference,
        difference=difference,
        lower=difference - reach,
        upper=difference + reach,
        cv_rmse=np.sqrt(sums["squares"] * sums["compared"]) / size,
        nmbe=difference / size,
    )


def _groups(by: str, rows: Rows, time: pd.Series | None, reading: ReadOptions) -> Any:
    if by not in rows.block.cells.column_names:
        if time is not None and by in _CYCLES:
            return place_in_cycle(pd.DatetimeIndex(time), _CYCLES[by])
        if time is not None:
            return _periods(time, _PERIODS.get(by))
        if by != "period":
            raise ValueError(f"The data has no column of dates for --by {by}. Try --by period.")
        return _bins(pd.Series(np.arange(1, len(rows.values) + 1)), "rows ")
    values = rows.values[by] if by in rows.values else read_column(rows.block, by, reading)
    if values.dtype.kind == "M":
        return _periods(values, None)
    if values.dtype.kind != "f":
        return values
    if values.nunique() > _MOST_GROUPS:
        return _bins(values, "")
    return values.astype("category").cat.rename_categories(lambda each: f"{each:.15g}")


def _periods(time: pd.Series, length: str | None) -> pd.Series:
    """Periods of this length, or else of the shortest that gives few enough."""
    time = time.dt.tz_localize(None)
    ends = pd.DatetimeIndex([time.min(), time.max()])
    few = (each for each in _PERIODS.values() if np.ptp(ends.to_period(each).asi8) < _MOST_GROUPS)
    return time.dt.to_period(length or next(few, "Y"))


def _bins(values: pd.Series, prefix: str) -> pd.Series:
    """Groups of about equal size, each named by its lowest and highest value."""
    bins = (values.rank(method="min") - 1) * _BINS // values.count()
    spans = values.groupby(bins).agg(["min", "max"])
    names = [f"{prefix}{low:.10g} to {high:.10g}" for low, high in spans.to_numpy()]
    return bins.astype("category").cat.rename_categories(names)
