"""Random models with everything that an export must carry, and tables that probe them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from emlr_kit.core.quality.checks import HABITS, STRIDES, Checks
from emlr_kit.core.quality.zeros import Gauge
from emlr_kit.core.terms.lags import Lag
from emlr_kit.export.checking import answers, compare
from emlr_kit.export.probes import probe_table, table_of, with_times
from tests.random_models import probe_rows, random_model

# Text that means something to C, to SQL or to a spreadsheet.
AWKWARD = (
    "=1+1",
    "it's",
    'say "when"',
    "*/ /* --",
    "a\nb\\",
    "??/",
    "{row} %s {0}",
    "<r>&</r>",
    "@温度; +",
    "*",
)


def full_model(seed, lags=False, **shape):
    """A random model that may have missing-value codes and target bounds."""
    rng = np.random.default_rng([seed, 1])
    model = random_model(seed, **({"numeric": 5} if lags else {}) | shape)
    codes = [(), (-200.0,), (-200.0, 99.9, "Bad")][rng.integers(3)]
    columns = replace(model.columns, na_values=codes)
    if lags:  # the last three features become lagged terms
        first, second = inputs = columns.inputs[:2]
        terms = (
            Lag(first, 0, 3.0, -4.0, 4.0),
            Lag(second, int(rng.integers(1, 9)), 0.0, -4.0, 4.0),
            Lag(first, int(rng.integers(1, 9)), 2.5, -4.0, 4.0),
        )
        columns = replace(columns, names=(*columns.categories, *inputs), inputs=inputs, terms=terms)
    some = columns.required[seed % 2 :: 2] if seed % 3 else ()
    own = {name: [(0.0,), (999.0, 2.2, "Off"), ("?",)][k % 3] for k, name in enumerate(some)}
    columns = replace(columns, na_values_by_column=own | ({"y": (-1.0,)} if own else {}))
    model = replace(
        model,
        columns=columns,
        target_bounds=[(-np.inf, np.inf), (0.0, np.inf), (-2.0, 3.0)][rng.integers(3)],
        slope_signs=model.slope_signs[: len(columns.inputs)],
        term_memory=columns.empty_memory(),
    )
    return with_checks(model, seed) if seed % 4 in (1, 2) and columns.inputs else model


def with_checks(model, seed):
    """With random gauges, and random checks on most of its inputs, in another order."""
    rng = np.random.default_rng([seed, 2])
    inputs, clock = model.columns.inputs, model.columns.clock
    gauges = tuple(
        Gauge(name, rng.uniform(0.2, 1), int(rng.integers(2)), bool(rng.random() < 0.2))
        for name in inputs
        if rng.random() < 0.8
    )
    habits = np.zeros(len(inputs) - (len(inputs) > 3), HABITS)
    habits["position"] = rng.permutation(len(inputs))[: len(habits)]
    for name in HABITS.names[1:]:
        habits[name] = rng.uniform(0.1, 1, len(habits))
    for name, reach in (("", 2.5), ("good_", 4.0), ("rest_", 1.5)):
        habits[f"{name}low"], habits[f"{name}high"] = -reach, reach
    habits["rest_high"] = 3.5
    habits["longest_rest"], habits["usual_gap"] = rng.integers(3, size=(2, len(habits))) * 1.6
    root = rng.normal(size=(min(len(habits), 3) * (len(habits) > 1),) * 2)
    checks = Checks(
        habits=habits,
        precision=root @ root.T + np.eye(len(root)),
        limit=40.0,
        coarse_errors=np.sqrt(STRIDES - 1) * model.columns.uses_time,
        step=np.nan if clock is None else clock.step,
    )
    return replace(model, columns=replace(model.columns, gauges=gauges), checks=checks)


def with_unused(model):
    """With columns of both kinds that it does not use, before its own and among them."""
    first, *rest = model.columns.names
    unused = {"spare": "numbers", "note": "categories", "idle": "numbers", "crew": "categories"}
    names = "spare", "note", first, "idle", "crew", *rest
    return replace(model, columns=replace(model.columns, names=names, unused=unused))


def awkward_model():
    """Its target, columns and categories have awkward names, and it splits on the categories."""
    model = random_model(1, leaves=25, numeric=6, categorical=4)
    labels = iter([*AWKWARD, "A", "a", "01", "1", "?", *AWKWARD])
    categories = {
        name: tuple(next(labels) for _ in old)
        for name, old in zip(AWKWARD[6:], model.columns.categories.values(), strict=True)
    }
    columns = replace(model.columns, names=AWKWARD, inputs=AWKWARD[:6], categories=categories)
    return replace(model, columns=columns, target="".join(AWKWARD))


def hard_table(model, seed, dtype=np.float64):
    """The product's probe rows and the tests' own, after a few rows with nothing in them."""
    blank = np.full((2, len(model.columns.features)), np.nan)
    encoded = np.vstack([blank, probe_rows(model, seed, dtype)])
    for k, position in enumerate(model.checks.habits["position"]):  # dead, frozen and missing
        encoded[100 + k : 130 : k + 2, position] = 0
        encoded[140 + k : 150, position] = 0.5
        encoded[150:158, position] = 3 + k % 2 / 4
        encoded[160 + k : 170, position] = np.nan
    rows = table_of(model, encoded)
    rng = np.random.default_rng(seed)
    for name in model.columns.categories:
        for text in ("unheard of", "Off", *model.columns.missing_codes(name).labels):
            rows.loc[rng.integers(2, len(rows), 3), name] = text
    if model.columns.uses_time:  # the product's rows would take the time back to its start
        return with_times(model, rows, model.route(encoded))
    return pd.concat([rows, probe_table(model, dtype)], ignore_index=True)


def assert_agrees(model, table, found, coverage=None):
    assert {"prediction", "leaf"} <= found.keys()
    assert ("lower" in found) == ("upper" in found) == (coverage is not None)
    assert len(found["leaf"]) == len(table)
    compare(model, found, answers(model, table, coverage), "the export")
