"""Rows that are chosen to expose any difference between an exported model and Python."""

from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.zones import DAY, HOUR, WEEK, start_of
from emlr_kit.core.model import Model
from emlr_kit.core.rules import Range, bounds_of
from emlr_kit.export.onnx.precision import round_down
from emlr_kit.export.timing import clock_of, covered_years

_ANY_YEAR = 2025  # for a model that covers every year
# In usual steps: repeated stamps, short and uneven steps, gaps, and rows without a time.
_UNEVEN_STEPS = 1, 0, 0.25, 1, 2.5, np.nan, 1, 0.75, 10, 1, 1, 0.5, 3, 1, 1, 1, 2_000


def typical_row(model: Model) -> Floats:
    """An encoded row in the middle of the training data, with each column's last category."""
    middle = np.average(model.centre, axis=0, weights=model.n_rows)
    middle = np.where(model.in_equations, middle, model.input_limits.mean(axis=0))
    return np.append(
        middle, [len(each) - 1 if each else np.nan for each in model.columns.categories.values()]
    )


def table_of(model: Model, rows: Floats) -> pd.DataFrame:
    """Encoded rows as the columns that a user would pass, which leaves terms out."""
    columns = model.columns
    cells: dict[str, Any] = dict(zip(columns.inputs, rows.T, strict=False))
    for feature, (name, labels) in enumerate(columns.categories.items(), len(columns.numeric)):
        codes = np.nan_to_num(rows[:, feature], nan=-1).astype(int)
        cells[name] = pd.Series(np.array([*labels, None], dtype=object)[codes], dtype=object)
    return pd.DataFrame(cells)


def probe_table(model: Model, dtype: Any = np.float64) -> pd.DataFrame:
    """`probe_rows`, then codes and zeros, values at and past each limit, and new categories.

    A model that uses the time gets those rows `with_times`.
    """
    columns = model.columns
    typical = typical_row(model)
    low, high = model.input_limits[:, : len(columns.inputs)]
    count = len(columns.inputs)
    blocks = [probe_rows(model, dtype)]
    with np.errstate(over="ignore"):
        # Each code goes into every column, since it must be a reading in those that lack it.
        codes = np.unique(columns.input_codes[~np.isnan(columns.input_codes)])
        codes = np.append(codes, [0.0] * bool(columns.gauges))
        for values in (*codes, low, high, 2 * low - high, 2 * high - low):
            rows = np.tile(typical, (count, 1))
            rows[range(count), range(count)] = values
            blocks.append(rows)
        if columns.gauges:  # and a stop
            blocks.append(np.append(np.zeros(count), typical[count:])[None])
        # The last of these must have time to pass through the longest delay line.
        longest = max((length for term in columns.terms for length in term.lines), default=1)
        blocks.append(np.tile(typical, (longest, 1)))
        rows = np.vstack([*blocks, np.tile(typical, (len(columns.categories), 1))])
        rows[:, :count] = rows[:, :count].astype(dtype)
    table = table_of(model, rows)
    for back, (name, labels) in enumerate(columns.categories.items(), 1):
        table.loc[len(table) - back, name] = max(labels, key=len, default="") + " (unseen)"
    return with_times(model, table, model.route(rows))


def typical_time(columns: Columns) -> float:
    """The start of the middle year of those that the model covers."""
    return start_of(sum(covered_years(columns) or (_ANY_YEAR, _ANY_YEAR)) // 2)


def with_times(model: Model, table: pd.DataFrame, leaves: Ints) -> pd.DataFrame:
    """The rows at times that suit the `leaves` meant for them, and again at `calendar_times`.

    For a model with memory they come at the usual step and then unevenly, all in time order.
    """
    columns = model.columns
    if (clock := clock_of(columns)) is None:
        return table
    calendar = calendar_times(columns) if columns.needs_time else np.zeros(0)
    if columns.has_memory:
        steps = np.append(np.ones(len(table)), np.resize(_UNEVEN_STEPS, len(table)))
        times = np.append(typical_time(columns) + clock.step * np.nancumsum(steps), calendar)
        order = np.argsort(times, kind="stable")
        times[np.flatnonzero(np.isnan(steps))] = np.nan
    else:
        times = np.concatenate([_times_reaching(model, calendar)[leaves], calendar, [np.nan]])
        order = np.arange(len(times))
    repeated = table.iloc[order % len(table)].reset_index(drop=True)
    return repeated.assign(**{clock.name: times[order]})


def calendar_times(columns: Columns) -> Floats:
    """Seconds for each day of a year, and on and just before every edge that a calendar has.

    The edges are the hours of a week, the clock changes, and the ends of the years covered.
    """
    zone = columns.clock and columns.clock.zone
    start = typical_time(columns)
    days = start + np.arange(366) * DAY + np.arange(366) * 7 % 24 * HOUR + HOUR / 3
    edges = [*range(int(start), int(start) + WEEK, HOUR), *(zone.changes if zone else ())]
    if years := covered_years(columns):
        ends = start_of(years[0]), start_of(years[1] + 1)
        edges += [end - offset for end in ends for offset in {0, *(zone.offsets if zone else ())}]
    return np.concatenate([days, edges, np.subtract(edges, 1)])


def _times_reaching(model: Model, times: Floats) -> Floats:
    """For each leaf, one of the times that meets most of its rule, at typical readings."""
    columns = model.columns
    rows = np.tile(typical_row(model), (len(times), 1))
    columns.derive(rows, seconds=times)
    timed = {term.name for term in columns.terms if term.uses_time}
    met = np.zeros((model.n_leaves, len(times)))
    for leaf in range(model.n_leaves):
        for name, bound in bounds_of(model, leaf).items():
            if name in timed and isinstance(bound, Range):
                values = rows[:, columns.features.index(name)]
                met[leaf] += (bound.low < values) & (values <= bound.high)
    best: Floats = times[met.argmax(axis=1)]
    return best


def probe_rows(model: Model, dtype: Any) -> Floats:
    """Rows that reach each split on its threshold, a float to either side, NaN and infinities."""
    tree = model.tree
    columns = model.columns
    d = len(model.columns.numeric)
    middle = typical_row(model)[:d]
    reaching = {0: np.append(middle.astype(dtype), np.full(len(columns.categories), np.nan))}
    probes = [np.full((1, len(columns.features)), np.nan), reaching[0][None]]
    thresholds = round_down(tree.threshold, dtype)
    for node in np.flatnonzero(tree.feature >= 0).tolist():
        feature = tree.feature[node]
        threshold = thresholds[node]
        if feature < d:
            beside = np.nextafter(threshold, np.array([-np.inf, np.inf], dtype))
            values = np.array(
                [threshold, *beside] if np.isfinite(threshold) else [middle[feature]], dtype
            )
            left = values <= threshold
        else:
            count = len(columns.categories[columns.features[feature]])
            sides = tree.category_left[tree.category_start[node] :][:count]
            left, values = np.unique(sides, return_index=True)
        rows = np.tile(reaching.pop(node), (len(values) + 1, 1))
        rows[:, feature] = [*values, np.nan]
        left = np.append(left, tree.missing_left[node])
        reaching[tree.left[node]] = rows[left.argmax()]
        reaching[tree.right[node]] = rows[left.argmin()]
        probes.append(rows)
    for value in (np.nan, np.inf, -np.inf):
        rows = np.tile(probes[1], (d, 1))
        np.fill_diagonal(rows, value)
        probes.append(rows)
    return np.vstack(probes)
