"""Checking and encoding what the user passes to `fit`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from emlr_kit.batch.rows.times import read_times, time_column, unread_dates
from emlr_kit.batch.settings import check_calendar, select_columns
from emlr_kit.core.arrays import LARGEST, Flags, Floats, Ints
from emlr_kit.core.columns import Columns, column_named, declared_codes, require_oldest_first
from emlr_kit.core.dates.clock import as_dates
from emlr_kit.core.quality.codes import FoundCodes, MissingCodes
from emlr_kit.core.quality.zeros import find_gauges
from emlr_kit.core.signs import numeric_column, read_signs
from emlr_kit.core.tables import Table, as_numbers
from emlr_kit.core.terms.protocol import Term, Training
from emlr_kit.core.terms.registry import KINDS


@dataclass(frozen=True, eq=False)
class TrainingSet:
    columns: Columns
    target: str
    rows: Floats  # (n, features)
    y: Floats  # (n,)
    weight: Floats  # (n,)
    in_equations: Flags  # (features,)
    in_rules: Flags  # (features,)
    had_missing: Flags  # (features,)
    slope_signs: Ints  # (inputs,)
    times: pd.DatetimeIndex | None  # `seconds` as dates, if they run one way
    outliers: Ints  # the positions of rows whose weight was taken away
    positions: Ints  # (n,): in the user's table, of which these rows may be a sample
    groups: Any = None  # (n,): for a splitter that needs them
    findings: tuple[str, ...] = ()  # for the summary
    proposed: tuple[Term, ...] = ()  # by the kinds of term; `add_terms` makes them features
    seconds: Floats | None = None  # (n,): the rows' times in any order, if `columns` has a clock
    draw: Ints | None = None  # (n,): places in an earlier fit's shuffle, to hold out the same rows
    holds_out_fifths: bool = False  # whatever its regimes, to be tested as an earlier fit was
    flat: frozenset[str] = frozenset()  # features with no slope, until a stream learns one
    favoured: frozenset[str] = frozenset()  # the columns that the user has said something of

    def without(self, names: Collection[str]) -> Self:
        """With these columns unused, and without the terms that read them."""
        columns = self.columns.without(names)
        at = {name: at for at, name in enumerate(self.columns.features)}
        features = np.array([at[name] for name in columns.features])
        return replace(
            self,
            columns=columns,
            rows=self.rows.take(features, axis=1),
            in_equations=self.in_equations[features],
            in_rules=self.in_rules[features],
            had_missing=self.had_missing[features],
            slope_signs=self.slope_signs[features[: len(columns.inputs)]],
        )

    @property
    def used(self) -> Ints | slice:
        """An index of the rows that have a weight, which copies nothing if all have one."""
        return slice(None) if self.weight.all() else np.flatnonzero(self.weight)

    @cached_property
    def clock(self) -> Ints:
        """A number for each row that grows with time. A row with no date has its neighbour's."""
        if self.times is None:
            return self.positions
        times = pd.Series(self.times).ffill().bfill() if self.times.hasnans else self.times
        return np.asarray(pd.DatetimeIndex(times).asi8)

    def moment(self, row: int) -> str:
        """When a row was, for a sentence."""
        clock = self.columns.clock
        if clock is None or self.times is None or self.seconds is None or pd.isna(self.times[row]):
            return f"position {self.positions[row]:,}"
        time = as_dates(clock.wall(self.seconds[[row]]))[0]
        return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def read_training_set(
    table: Table, y: Any, weight: Any, params: Mapping[str, Any], positions: Ints | None = None
) -> TrainingSet:
    """If the rows are a sample, `positions` are theirs in the user's table."""
    if table.n_rows == 0:
        raise ValueError("X has no rows: found 0 samples, while at least 1 is required.")
    y_name = getattr(y, "name", None)
    target = "y" if y_name is None or y_name == "" else str(y_name)

    def chosen(parameter: str, default: Any) -> Any:
        given = params[parameter]
        return default if given is None else select_columns(parameter, given, table.names)

    check_calendar(params)
    categorical, time = chosen("categorical_features", ()), time_column(table, params["time"])
    na_values = _codes_in_files(table) if params["na_values"] is None else params["na_values"]
    results = table.attrs.get("label_columns", ())
    withheld = results if target in results else ()
    columns = Columns.infer(table, categorical, na_values, target, time, withheld)
    positions = np.arange(table.n_rows) if positions is None else positions
    dated = read_times(table, columns.left_out, params, positions)
    seconds = None if dated is None else dated.seconds
    columns = replace(columns, clock=None if dated is None else dated.clock)
    target_codes = MissingCodes(declared_codes(na_values, table.names, target)[target])
    lagged = params["lags"] is not None
    sparse = lagged or dated is not None
    targets, weights, coded = read_labels(y, weight, table.n_rows, target_codes, sparse)
    if sparse and not weights.any():
        raise ValueError("No row has both a target and a weight above zero.")
    if not weights.any():
        raise ValueError(
            "Every target is one of na_values."
            if len(coded)
            else "sample_weight is zero for every row; one at least must be non-zero."
        )
    linear, splitting = (
        chosen("linear_features", columns.numeric),
        chosen("split_features", columns.features),
    )
    if unfit := [name for name in linear if name not in columns.numeric]:
        raise ValueError(f"linear_features names {unfit[0]!r}, which is not a numeric column.")
    if unfit := [name for name in splitting if name in columns.left_out]:
        raise ValueError(
            f"split_features names {unfit[0]!r}, which holds {columns.left_out[unfit[0]]}."
        )
    continuous = [numeric_column("continuous", name, columns) for name in chosen("continuous", ())]
    if unfit := [name for name in continuous if name not in linear]:
        raise ValueError(f"{unfit[0]!r} is continuous, so linear_features must name it too.")
    if unfit := [name for name in chosen("split_features", ()) if name in continuous]:
        raise ValueError(f"split_features names {unfit[0]!r}, but a split in it would be a step.")
    columns = replace(columns, continuous=tuple(dict.fromkeys(continuous)))
    rows = columns.encode(table)
    had_missing = check_values(rows, columns)
    if params["robust"]:
        readings = rows[:, : len(columns.inputs)]
        gauges = find_gauges(columns.inputs, readings, targets, weights > 0, continuous)
        columns = replace(columns, gauges=gauges)
        if (cleaned := columns.without_dead_zeros(rows)) is not rows:
            rows, had_missing = cleaned, check_values(cleaned, columns)
    training = Training(columns.inputs, rows[:, : len(columns.inputs)], targets, weights, params)
    proposed = tuple(term for kind in KINDS for term in kind.propose(training))
    if lagged or any(term.memory_size for term in proposed):
        require_oldest_first(table, seconds)
    signs = read_signs(params["slope_signs"], columns)
    favoured = {name for name, sign in zip(columns.inputs, signs, strict=True) if sign}
    favoured |= {*chosen("continuous", ()), *_with_named_lags(params["lags"], table.names)}
    return TrainingSet(
        columns=columns,
        target=target,
        rows=rows,
        y=targets,
        weight=weights,
        in_equations=np.array([name in linear for name in columns.features]),
        in_rules=np.array([name in splitting for name in columns.features]),
        had_missing=had_missing,
        slope_signs=signs,
        times=as_dates(dated.seconds) if dated is not None and dated.direction else None,
        outliers=coded,
        positions=positions,
        findings=unread_dates(table, columns, params),
        proposed=proposed,
        seconds=seconds,
        favoured=frozenset(favoured),
    )


def _codes_in_files(table: Table) -> Any:
    """Those that `read_table` blanked. The fit cannot see them, but new rows will have them."""
    codes = table.attrs.get("na_values")
    return FoundCodes(codes) if isinstance(codes, Mapping) else codes


def _with_named_lags(lags: Any, names: Sequence[str]) -> list[str]:
    choices = lags.items() if isinstance(lags, Mapping) else ()
    keys = [key for key, choice in choices if choice is not None and str(choice) != "auto"]
    return [name for key in keys if (name := column_named(key, names))]


def check_values(rows: Floats, columns: Columns) -> Flags:
    """Refuse infinities, and return whether each feature has missing values."""
    if rows.min(initial=0) >= -LARGEST and rows.max(initial=0) <= LARGEST:  # so none is missing
        return np.zeros(rows.shape[1], dtype=bool)
    for feature in np.unique(np.nonzero(np.abs(rows) > LARGEST)[1]):
        row = int(np.argmax(np.abs(rows[:, feature]) > LARGEST))
        raise ValueError(
            f"Column {columns.features[feature]!r} has {rows[row, feature]} at position {row}. "
            f"Values must be within ±{LARGEST:g}, not infinity; use NaN for a missing one."
        )
    return np.bincount(np.nonzero(np.isnan(rows))[1], minlength=rows.shape[1]) > 0


def read_labels(
    y: Any, weight: Any, n_rows: int, codes: MissingCodes, sparse: bool = False
) -> tuple[Floats, Floats, Ints]:
    """The targets, the weights, and the positions of targets that are codes for missing.

    Those get no weight. A row with no weight needs no target, and is given zero for one. If labels
    are `sparse`, as in a log, a row with no target gets no weight.
    """
    if y is None:
        raise ValueError("EMLRRegressor requires y to be passed, but the target y is None.")
    cells = column_or_1d(y, warn=True)
    if len(cells) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but the target y has {len(cells)}.")
    targets, weights = as_numbers(cells, "y", codes.labels), _read_weights(weight, n_rows)
    coded = np.isin(targets, codes.numbers) | (np.isnan(targets) & ~pd.isna(cells))
    outliers, weights = np.flatnonzero(coded & (weights > 0)), np.where(coded, 0.0, weights)
    if sparse:
        weights[np.isnan(targets)] = 0
    if len(unusable := np.flatnonzero(~(np.abs(targets) <= LARGEST) & (weights > 0))):
        raise ValueError(
            f"The target y is missing (NaN), infinite or beyond ±{LARGEST:g} in {len(unusable)} of "
            f"{n_rows} rows, first at position {unusable[0]}. Drop those rows, or give them a "
            "sample_weight of zero."
        )
    return np.where(weights > 0, targets, 0.0), weights, outliers


def _read_weights(weight: Any, n_rows: int) -> Floats:
    if weight is None:
        return np.ones(n_rows)
    weights = np.asarray(weight, dtype=np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not ((weights >= 0) & (weights <= LARGEST)).all():
        raise ValueError("sample_weight must hold finite numbers, none of them negative.")
    return weights
