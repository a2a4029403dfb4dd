"""What a model does to a row, described once. Every export prints this.

A target reads the numeric columns as `reading`, and each category as a `code`. It works out
`without_codes`, appends any terms to give `x`, finds the leaf, and works out `results`.
"""

import warnings
from functools import reduce
from operator import add, or_
from typing import Any

import numpy as np

from emlr_kit.core.arrays import LARGEST, Flags, Floats, Ints
from emlr_kit.core.columns import Columns
from emlr_kit.core.intervals import normal_quantile
from emlr_kit.core.model import (
    FROZEN_INPUT,
    MISSING_INPUT,
    OK,
    OUT_OF_RANGE,
    UNSEEN_CATEGORY,
    UNUSUAL_COMBINATION,
    Model,
    model_of,
)
from emlr_kit.core.quality.codes import MissingCodes, code_table
from emlr_kit.core.terms.expressions import (
    MISSING,
    Expression,
    clamp,
    constant,
    finite,
    given,
    of_leaf,
    present,
    sqrt,
    total,
    where,
)
from emlr_kit.core.terms.formulas import LineUpdate, formula_groups
from emlr_kit.export.doubts import row_doubts, without_dead_zeros


def model_to_export(source: Any, long_term: bool) -> Model:
    """A batch model as it is, or a stream's lasting equations, or those for its next row."""
    if getattr(source, "ramp", None):
        warnings.warn(
            f"An export has no ramp, so the stream's ramp={source.ramp!r} is left out: a step from "
            "a new label or a change of leaf enters at once. Limit the rate downstream.",
            stacklevel=3,
        )
    return model_of(source.snapshot(long_term=long_term) if hasattr(source, "snapshot") else source)


def missing_code(columns: Columns, name: str) -> int:
    """The known categories are numbered from zero. Then come a missing one and an unseen one."""
    return len(columns.categories[name])


def unseen_code(columns: Columns, name: str) -> int:
    return missing_code(columns, name) + 1


def spellings(columns: Columns, name: str) -> dict[str, int]:
    """The code of each text that is not an unseen category."""
    labels = sorted(columns.missing_codes(name).labels)
    missing = dict.fromkeys(["", *labels], missing_code(columns, name))
    known = columns.codes[name]
    return known | {text: code for text, code in missing.items() if text not in known}


def sides_of(model: Model, node: int) -> Flags:
    """Whether each code goes left at a split on categories."""
    tree = model.tree
    count = missing_code(model.columns, model.columns.features[tree.feature[node]])
    known = tree.category_left[tree.category_start[node] :][:count]
    return np.append(known, [tree.missing_left[node]] * 2).astype(bool)


def all_sides(model: Model) -> tuple[Ints, Flags]:
    """Where each node's `sides_of` start, or -1, and all of them end to end."""
    nodes = np.flatnonzero(model.tree.category_start >= 0)
    runs = [sides_of(model, node) for node in nodes.tolist()]
    starts = np.full(len(model.tree.feature), -1)
    starts[nodes] = np.cumsum([0, *map(len, runs)])[:-1]
    return starts, np.concatenate([np.zeros(0, dtype=bool), *runs])


def without_codes(columns: Columns) -> Expression:
    """The numeric columns, missing where they hold a missing-value code or a dead zero."""
    return without_dead_zeros(columns, _without_declared_codes(columns))


def _without_declared_codes(columns: Columns) -> Expression:
    names = columns.inputs
    shared = MissingCodes(columns.na_values)
    reading = given("reading", names)
    matches = [reading.equals(code) for code in shared.numbers.tolist()]
    own = code_table([MissingCodes(columns.na_values_by_column.get(name, ())) for name in names])
    for k, codes in enumerate(own.T, 1):
        # Not every target has a NaN to compare with, so a flag says which columns have a k-th code.
        has_code = constant(~np.isnan(codes), f"has_own_code_{k}", names) > 0
        code = constant(np.where(np.isnan(codes), 0, codes), f"own_code_{k}", names)
        matches.append(has_code & reading.equals(code))
    return _missing_if_any(matches, reading)


def label_without_codes(model: Model, label: Expression) -> Expression:
    codes = model.target_codes.numbers.tolist()
    return _missing_if_any([label.equals(code) for code in codes], label)


def _missing_if_any(flags: list[Expression], value: Expression) -> Expression:
    return where(reduce(or_, flags), MISSING, value) if flags else value


def offsets(
    x: Expression, centre: Expression, limits: tuple[Expression, Expression] | None
) -> Expression:
    """What the slopes multiply, with the inputs held within any limits."""
    if limits is None:
        return where(finite(x), x - centre, 0)
    return where(present(x), clamp(x, *limits) - centre, 0)


def bounded(model: Model, value: Expression) -> Expression:
    if not np.isfinite(model.target_bounds).any():
        return value
    low, high = model.target_bounds
    return clamp(value, constant(low, "lower_bound"), constant(high, "upper_bound"))


def numeric_features(columns: Columns) -> tuple[list[Expression], list[LineUpdate]]:
    """The parts that make up `x`, end to end, and what the row does to the terms' memory."""
    inputs = without_codes(columns)
    if inputs.columns and not inputs.name:
        inputs = inputs.called("input")
    groups = formula_groups(columns.terms, inputs)
    parts = [part for part in (inputs, *(group.value for group in groups)) if part.columns]
    return parts, [update for group in groups for update in group.updates]


class Arithmetic:
    """The leaf's equation and guard, and the interval and status that go with them.

    `origin` is subtracted from each numeric feature first, which keeps digits in float32. A target
    that `remembers` has worked out the steps of `doubts.remembered_checks`.
    """

    def __init__(self, model: Model, origin: Floats | None = None, remembers: bool = False) -> None:
        self.model = model
        columns = model.columns
        names = columns.numeric
        kinds = tuple(columns.categories)
        origin = np.zeros(len(names)) if origin is None else origin
        self.x = given("x", names)
        self.doubts = row_doubts(model, self.x, remembers)
        if origin.any():
            self.x -= constant(origin, "origin", names)
        self.code = given("code", kinds)
        self.missing_code = constant(
            [missing_code(columns, name) for name in kinds], "missing_code", kinds
        )
        self.low = constant(model.input_limits[0] - origin, "lowest_input", names)
        self.high = constant(model.input_limits[1] - origin, "highest_input", names)
        self.centre = of_leaf(model.centre - origin, "centre", names)
        self.slope = of_leaf(model.slopes, "slope", names)
        self.beyond = present(self.x) & ((self.x < self.low) | (self.x > self.high))

        offset = offsets(self.x, self.centre, (self.low, self.high) if model.guarded else None)
        free = of_leaf(model.level, "level")
        if model.slopes.any():
            free += total(offset * self.slope, "contribution")
        self.free = prediction = free.called("equation")
        if np.isfinite(limits := model.enforced_limits[1]).any():
            lowest, highest = of_leaf(limits[0], "lowest"), of_leaf(limits[1], "highest")
            prediction = clamp(self.free, lowest, highest)
        self.prediction = prediction.called("prediction")

    def results(self, coverage: float | None, status: bool) -> dict[str, Expression]:
        """The outputs other than the leaf, in order. Each is a step of the same name."""
        steps = [self.prediction, *(() if coverage is None else self._interval(coverage))]
        return {step.name: step for step in steps + ([self._status()] if status else [])}

    def _cut_off(self) -> Expression:
        """How far the guard moved the prediction."""
        return abs(bounded(self.model, self.free) - self.prediction)

    def _interval(self, coverage: float) -> tuple[Expression, Expression]:
        """See `core.intervals`."""
        model = self.model
        x = self.x
        code = self.code
        normal = normal_quantile(coverage)
        added = (normal * model.missing_error) ** 2
        variances = [normal**2 * each for each in self.doubts.variances]
        stretch = self._cut_off()
        if x.columns:
            each = constant(added[: len(x.columns)], "added_variance", x.columns)
            sound = present(x) & (x >= self.low) & (x <= self.high) if model.guarded else finite(x)
            variances.append(total(where(sound, 0, each), "input_variance"))
        if x.columns and model.guarded:
            unheld = abs(self.slope * (clamp(x, -LARGEST, LARGEST) - self.centre))
            stretch += total(where(self.beyond, unheld, 0), "input_stretch")
        if code.columns:
            each = constant(added[len(x.columns) :], "added_category_variance", code.columns)
            variances.append(total(where(code < self.missing_code, 0, each), "category_variance"))
        variance, stretch = reduce(add, variances).called("variance"), stretch.called("stretch")

        def reach(usual: Expression) -> Expression:
            return where(variance > 0, sqrt(usual * usual + variance), usual) + stretch

        below, above = model.reaches(coverage).T
        lower = self.prediction - reach(of_leaf(below, "reach_below"))
        upper = self.prediction + reach(of_leaf(above, "reach_above"))
        return bounded(model, lower).called("lower"), bounded(model, upper).called("upper")

    def _status(self) -> Expression:
        """The position in `STATUSES`."""
        x = self.x
        code = self.code
        missing = []
        beyond = [self._cut_off() > 0]
        if x.columns:
            missing.append(total(where(present(x), 0, 1), "is_missing") > 0)
            beyond.append(total(where(self.beyond, 1, 0), "is_out_of_range") > 0)
        if code.columns:
            missing.append(total(where(code < self.missing_code, 0, 1), "is_unknown") > 0)
        frozen, unusual, _ = self.doubts
        usual = OK if unusual is None else where(unusual, UNUSUAL_COMBINATION, OK)
        status = where(reduce(or_, missing), MISSING_INPUT, usual)
        if frozen is not None:
            status = where(frozen, FROZEN_INPUT, status)
        if code.columns:
            unseen = total(where(code > self.missing_code, 1, 0), "is_unseen") > 0
            status = where(unseen, UNSEEN_CATEGORY, status)
        return where(reduce(or_, beyond), OUT_OF_RANGE, status).called("status")
