"""`compare` and `departures`, which take users' tables."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from emlr_kit.core.arrays import LARGEST, Floats, Ints
from emlr_kit.core.columns import suggestion
from emlr_kit.core.comparing.errors import Errors
from emlr_kit.core.dates.calendar import DAY_NAMES
from emlr_kit.core.dates.clock import as_dates
from emlr_kit.core.model import Model, model_of
from emlr_kit.core.tables import Table, as_numbers

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
CYCLES = "hour", "weekday"
_NO_RECORD = (
    "This model has no record of its errors on held-out rows, since it was saved by an earlier "
    "version or fitted to too few rows. Fit it again."
)


def compare(
    model: Any, X: Any, y: Any, by: Any = None, coverage: float = 0.9, sample_weight: Any = None
) -> pd.DataFrame:
    """Actual against expected, in a first row for "all" and one more for each group.

    `actual` and `predicted` are totals over the `rows` that were compared. `difference` is actual
    less predicted, and `lower` and `upper` bound it with the chance `coverage`. The scores are
    `mae`, `rmse`, `cv_rmse`, `nmbe`, and the `coverage` of the rows' own intervals. A row is in
    neither total, but counts in `left_out`, if its label or a main input is missing or faulty.

    `by` is "leaf", "hour" (of the day), "weekday", "day", "week", "month", "quarter", "year", a
    column's name, or a label for each row. If y is a rate over periods of unequal length, give
    their lengths as `sample_weight`.
    """
    fitted, table = model_of(model), Table(X)
    errors, seconds = _errors(fitted, table, y, sample_weight)
    is_covered = errors.is_covered(coverage)
    parts = [_figures(errors, is_covered, np.zeros(table.n_rows, int), ["all"], coverage)]
    if by is not None:
        groups = pd.Series(_groups(by, X, table, errors, seconds))
        codes, names = pd.factorize(groups, sort=True, use_na_sentinel=False)
        parts.append(_figures(errors, is_covered, codes, list(names), coverage))
    return pd.concat(parts).rename_axis(by if isinstance(by, str) else None)


def departures(model: Any, X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
    """The periods in which y left the model, by more than it ever did in the fit's history.

    `start` and `end` are the first and last row's time, or their positions if X has no dates.
    `mean` and `total` are of actual less predicted, over so many `rows`. `alarm` is the row at
    which the departure could first be told.
    """
    fitted, table = model_of(model), Table(X)
    if fitted.held_out is None:
        raise ValueError(_NO_RECORD)
    errors, seconds = _errors(fitted, table, y, sample_weight)
    return departure_table(errors, _dates(fitted, table, seconds))


def departure_table(errors: Errors, moments: pd.Index | None) -> pd.DataFrame:
    """`moments` names each row; by default its position does."""
    moments = pd.RangeIndex(len(errors.y)) if moments is None else moments
    found = np.reshape(errors.departures(), (-1, 6)).T
    start, end, alarm = (moments[each.astype(int)] for each in found[:3])
    sizes = {"mean": found[4], "total": found[5], "rows": found[3].astype(int)}
    return pd.DataFrame({"start": start, "end": end, **sizes, "alarm": alarm})


def place_in_cycle(dates: pd.DatetimeIndex, cycle: str) -> Any:
    """Each date's hour of the day, or its day of the week."""
    if cycle == "hour":
        return pd.array(dates.hour, dtype="Int64")
    return pd.Categorical(dates.day_name(), DAY_NAMES[:7])


def _errors(model: Model, table: Table, y: Any, sample_weight: Any) -> tuple[Errors, Floats | None]:
    """And the rows' times, if the model is dated."""
    rows, doubts = model.examine(table)
    labels, seconds = read_labels(model, y, table.n_rows), model.columns.seconds(table, warn=False)
    weight = _weights(sample_weight, table.n_rows)
    return Errors(model, rows, labels, seconds, weight=weight, doubts=doubts), seconds


def _figures(
    errors: Errors, is_covered: Any, groups: Ints, names: list[Any], coverage: float
) -> pd.DataFrame:
    def total(values: Any) -> Floats:
        weighted = np.where(errors.is_compared, values, 0.0) * errors.weight
        return np.bincount(groups, weighted, len(names)).astype(np.float64)

    counts = np.bincount(groups[errors.is_compared], minlength=len(names))
    misses = np.where(errors.is_compared, errors.y - errors.predicted, 0.0)
    actual, difference, weight = total(errors.y), total(misses), total(1.0)
    size = np.where(actual == 0, np.nan, np.abs(actual))
    reach = errors.variance(groups, len(names)).reach(coverage)
    with np.errstate(divide="ignore", invalid="ignore"):
        rmse = np.sqrt(total(misses**2) / weight)
        figures = {
            "rows": counts,
            "actual": actual,
            "predicted": total(errors.predicted),
            "difference": difference,
            "lower": difference - reach,
            "upper": difference + reach,
            "mae": total(np.abs(misses)) / weight,
            "rmse": rmse,
            "cv_rmse": rmse * weight / size,
            "nmbe": difference / size,
            "coverage": total(is_covered) / weight,
            "left_out": np.bincount(groups, minlength=len(names)) - counts,
        }
    return pd.DataFrame(figures, pd.Index(names, dtype=object))


def read_labels(model: Model, y: Any, n_rows: int) -> Floats:
    """With NaN for each one that is missing."""
    cells = np.asarray(y)
    if cells.ndim == 0:
        raise ValueError(f"y must hold the measured value of each row, but is {y!r}.")
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"X has {n_rows} rows, but y has {' by '.join(map(str, cells.shape))}.")
    codes = model.target_codes
    return codes.as_missing(as_numbers(cells.ravel(), model.target, codes.labels))


def _weights(given: Any, n_rows: int) -> Floats:
    weight = np.ones(n_rows) if given is None else np.asarray(given, dtype=np.float64)
    if weight.shape != (n_rows,) or not ((weight >= 0) & (weight <= LARGEST)).all():
        raise ValueError(f"sample_weight must be {n_rows} finite numbers, none of them negative.")
    return weight


def _dates(model: Model, table: Table, seconds: Floats | None) -> pd.DatetimeIndex | None:
    """The rows' times, on the plant's clock if the model has one."""
    if (clock := model.columns.clock) is None or seconds is None:
        return table.times()
    dates = clock.find(table, model.columns.names)
    if clock.zone is None or not isinstance(dates, pd.DatetimeIndex) or dates.tz is None:
        return as_dates(clock.wall(seconds))
    return dates


def _groups(by: Any, X: Any, table: Table, errors: Errors, seconds: Floats | None) -> Any:
    if not isinstance(by, str):
        if np.ndim(by) != 1 or len(by) != table.n_rows:
            raise ValueError(f"by must be a name, or a label for each of the {table.n_rows} rows.")
        return by.array if isinstance(by, pd.Series) else by
    if by in table.names and table.named:
        column = nw.from_native(X, eager_only=True)[:, table.names.index(by)].to_native()
        return column.array if isinstance(column, pd.Series) else np.asarray(column)
    if by == "leaf":
        return errors.leaves
    if by not in (choices := [*CYCLES, *PERIODS]):
        raise ValueError(
            f'by must be a column of X, "leaf", or one of {", ".join(choices)}, but is {by!r}'
            f"{suggestion(by, [*table.names, 'leaf', *choices])}."
        )
    clock = errors.model.columns.clock
    dates = table.times() if clock is None or seconds is None else as_dates(clock.wall(seconds))
    if dates is None:
        raise ValueError(f"by={by!r} needs the rows' time. Give X an index or a column of dates.")
    return (
        place_in_cycle(dates, by)
        if by in CYCLES
        else dates.tz_localize(None).to_period(PERIODS[by])
    )
