"""Each input's effect on the prediction, as a curve, with the plant at rest.

For a numeric input this is the accumulated local effect (ALE): the rows near each value are moved a
little way along the input, and the changes in their predictions are averaged and added up. Unlike
partial dependence, it asks about no combination of inputs that the rows do not have. Categories
and the calendar have no such order, so for them it is partial dependence.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats, spread_out
from emlr_kit.core.dates.calendar import DAY_NAMES, HOLIDAY, KINDS_OF_DAY
from emlr_kit.core.gains.rest import derive_at_rest
from emlr_kit.core.model import Model
from emlr_kit.core.terms.calendar import Hour, Profile, Season, Weekday
from emlr_kit.core.terms.calendar_text import MONTH_NAMES
from emlr_kit.widgets.bands import Bands, from_origin, steps_in
from emlr_kit.widgets.scene import Scene

MOST_INPUTS = 24
_SAMPLE_ROWS = 4_000
_ROWS_A_POINT = 64
_BINS = 16  # of equal width, and as many again of equal shares
_TAIL = 0.005  # of the rows at each end are left out, so that a few cannot stretch the axis
_NEIGHBOURS = 0.02  # of the rows: a bin with fewer borrows from both sides
_MOST_STEPS = 12  # in one curve that are drawn upright; more are left to the bins
_MOST_CATEGORIES = 8
_SLOTS = 48  # of a day, unless the profile has more

Effect = dict[str, Any]


def inputs_by_use(model: Model) -> list[str]:
    """The columns that the model uses, the most useful first."""
    if model.input_choice.inputs:
        chosen = [each.name for each in model.input_choice.inputs]
        return [name for name in chosen if name in model.columns.required]
    columns = model.columns
    shares = dict.fromkeys(columns.required, 0.0)
    for sources, share in zip(columns.sources, model.importances.tolist(), strict=True):
        for name in sources:
            shares[name] += share
    return sorted(shares, key=shares.__getitem__, reverse=True)


def find_effects(scene: Scene) -> list[Effect]:
    """As JSON. Each has a `name`, a `kind`, and the effect `y` at each `x` or label."""
    model = scene.model
    columns = model.columns
    at = spread_out(np.arange(len(scene.rows)), _SAMPLE_ROWS)
    if not len(at):
        return []
    rows = scene.rows[at]
    seconds = np.full(len(at), np.nan) if scene.seconds is None else scene.seconds[at]
    few = rows[spread_out(np.arange(len(rows)), _ROWS_A_POINT)]
    bands = Bands(scene)
    effects = [
        _of_categories(model, name, rows, few)
        if name in columns.categories
        else _of_numbers(scene, name, rows, seconds, bands)
        for name in inputs_by_use(model)[:MOST_INPUTS]
    ]
    return list(filter(None, [*effects, _of_season(model, few), _of_week(model, few)]))


def _of_numbers(
    scene: Scene, name: str, rows: Floats, seconds: Floats, bands: Bands
) -> Effect | None:
    """The curve is zero at the median."""
    model = scene.model
    j = model.columns.inputs.index(name)
    low, high = model.input_limits[:, j]
    order = np.flatnonzero((rows[:, j] >= low) & (rows[:, j] <= high) & np.isfinite(rows[:, j]))
    order = order[np.argsort(rows[order, j])]
    values = rows[order, j]
    if not len(values) or values[0] == values[-1]:
        return None
    edges = _edges(model, name, values, scene.gains.up_to[scene.gains.input == name])
    starts, ends = np.searchsorted(values, [edges[:-1], edges[1:]])
    lacking = np.maximum(_NEIGHBOURS * len(values) - (ends - starts), 0) / 2
    near = np.linspace(starts - lacking, ends + lacking, _ROWS_A_POINT, axis=1).astype(int)
    near = order[np.clip(near, 0, len(values) - 1)].ravel()
    moved = np.ascontiguousarray(rows[np.tile(near, 2)])
    moved[:, j] = np.append(edges[:-1], edges[1:]).repeat(_ROWS_A_POINT)
    derive_at_rest(model.columns, moved, np.tile(seconds[near], 2))
    shape = 2, len(starts), _ROWS_A_POINT
    before, after = model.predict(moved).reshape(shape)
    median = min(int(np.searchsorted(edges, values[len(values) // 2])), len(edges) - 1)
    y = from_origin((after - before).mean(axis=1), median)
    reach = bands.reach(name, edges, median, moved.reshape(*shape, -1), after - before)
    return {
        "name": name,
        "kind": "numbers",
        "feature": j,
        "x": edges.tolist(),
        "y": y.tolist(),
        "band": None if reach is None else [(y - reach).tolist(), (y + reach).tolist()],
        "deciles": np.quantile(values, np.arange(1, 10) / 10, method="nearest").tolist(),
    }


def _edges(model: Model, name: str, values: Floats, bends: pd.Series) -> Floats:
    """The bins' edges. They fall on each bend, and on both sides of each step."""
    shares = np.linspace(_TAIL, 1 - _TAIL, _BINS + 1)
    quantiles = np.quantile(values, shares, method="nearest")
    low, high = quantiles[[0, -1]] if quantiles[0] < quantiles[-1] else values[[0, -1]]
    steps = steps_in(model, name)
    steps = steps[: len(steps) * (len(steps) <= _MOST_STEPS)]
    even = np.linspace(low, high, _BINS + 1)
    edges = np.concatenate([quantiles, even, bends, steps, np.nextafter(steps, np.inf)])
    return np.unique(edges[(edges >= low) & (edges <= high)])


def _dependence(model: Model, rows: Floats, settings: Mapping[str, Sequence[float]]) -> Floats:
    """The rows' mean prediction with the features at each setting in turn, less the mean of all."""
    count = len(next(iter(settings.values())))
    tried = np.tile(rows, (count, 1))
    for name, values in settings.items():
        tried[:, model.columns.features.index(name)] = np.repeat(values, len(rows))
    means = model.predict(tried).reshape(count, -1).mean(axis=1)
    return np.asarray(means - means.mean())


def _of_categories(model: Model, name: str, rows: Floats, few: Floats) -> Effect | None:
    feature = model.columns.features.index(name)
    codes, counts = np.unique(rows[~np.isnan(rows[:, feature]), feature], return_counts=True)
    codes = np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]).tolist()
    if len(codes) < 2:
        return None
    return {
        "name": name,
        "kind": "categories",
        "labels": [model.columns.categories[name][int(code)] for code in codes],
        "y": _dependence(model, few, {name: codes}).tolist(),
        "others": len(counts) - len(codes),
    }


def _of_season(model: Model, rows: Floats) -> Effect | None:
    for term in model.columns.terms:
        if isinstance(term, Season):
            y = _dependence(model, rows, {term.name: term.values}).tolist()
            return {"name": "the season", "kind": "season", "labels": MONTH_NAMES, "y": y}
    return None


def _of_week(model: Model, rows: Floats) -> Effect | None:
    """All that the hour and the kind of day do, in rules and through the profile."""
    terms = [term for term in model.columns.terms if isinstance(term, Hour | Weekday | Profile)]
    if not terms:
        return None
    days = KINDS_OF_DAY if terms[0].calendar.holiday_days else HOLIDAY
    slots = max(_SLOTS, *(term.slots if isinstance(term, Profile) else 0 for term in terms))
    day, slot = np.divmod(np.arange(days * slots), slots)
    settings: dict[str, Any] = {}
    for term in terms:
        if isinstance(term, Profile):
            settings[term.name] = term.table[day, slot * term.slots // slots]
        elif isinstance(term, Hour):
            minutes = term.calendar.minutes
            settings[term.name] = slot * 24 * 60 // slots // minutes * minutes / 60
        else:
            settings[term.name] = day
    labels = [*(name[:3] for name in DAY_NAMES[:HOLIDAY]), "holiday"][:days]
    y = _dependence(model, rows, settings).tolist()
    return {"name": "the weekly profile", "kind": "week", "labels": labels, "y": y}
