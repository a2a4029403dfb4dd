"""Rows whose inputs cannot be believed, as in `stream.doubts`, for a graph's variables.

The rules are those of `export.doubts`. They take many operators, so a row first gets a short test,
which only a row that is clear of every doubt can pass.
"""

from dataclasses import replace
from functools import cache, reduce
from operator import or_

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.model import Model
from emlr_kit.core.quality import checks as rules
from emlr_kit.core.terms.expressions import (
    Expression,
    clamp,
    constant,
    given,
    maximum,
    minimum,
    present,
    where,
)
from emlr_kit.core.terms.formulas import MEMORY, TIME
from emlr_kit.export.doubts import remembered_checks, row_doubts
from emlr_kit.export.onnx.learning.operators import (
    FALSE,
    ONE,
    Order,
    Variables,
    X,
    any_of,
    inner,
    join,
    not_,
    pick,
)
from emlr_kit.export.onnx.printer import operator
from emlr_kit.stream.doubts import MOST_DOUBTED, RELIEF, USE_SPARE, Doubts
from emlr_kit.stream.gates import NEW_NORMAL_IF_FIXED
from emlr_kit.stream.state import State
from emlr_kit.stream.state import present as present_memory

READINGS = given("readings")  # the numeric columns as they came, with any dead zeros
_LINES = "last_readings", "rests", "gaps", "lag_errors"  # in the order of `checks.READING` and on
_ROUNDING = 1e-9  # of the limit on combinations, since the short test sums in another order


class DoubtRules:
    """The variables in `_LINES` have a place for every numeric feature, checked or not."""

    def __init__(self, model: Model, stream: State) -> None:
        self._model = model
        self._own: Doubts = stream.doubts
        self.has_spare = stream.doubts.policy == USE_SPARE
        self._habits = model.checks.habits
        self._size = len(model.spread)
        memory = present_memory(stream)[1]
        self._memory = memory[len(memory) - model.checks.memory_size :]
        self.uses_time = model.columns.uses_time and len(self._habits) > 0
        columns = model.columns
        may_die = (columns.packed_gauges["floor"] > 0) & (columns.input_codes != 0).all(axis=1)
        self.uses_readings = bool(may_die.any())
        was_dropped = READINGS.equals(0) & not_(present(pick(X, *range(len(may_die)))))
        is_dead = any_of(was_dropped & (constant([may_die]) > 0))
        self.has_dead_zero = is_dead if self.uses_readings else FALSE

    def variables(self) -> dict[str, list[Floats]]:
        """As `GateRules.variables`."""
        variables = {"doubted_labels": [self._own.scalars["labels"].astype(np.float64)]}
        if self.has_spare:
            variables = {"doubted_rows": [np.zeros(1)], "spare_bias": [np.zeros(1)]}
        if len(self._habits):
            last, *counts = self._memory[rules.FIRST_INPUT :].reshape(-1, rules.INPUT_SIZE).T
            lines = last, *np.nan_to_num(counts)
            variables |= {
                name: [self._spread_out(line, 0)] for name, line in zip(_LINES, lines, strict=True)
            }
        return variables | ({"stamp": [self._memory[[rules.STAMP]]]} if self.uses_time else {})

    def clear_orders(self, own: Variables) -> list[Order]:
        """The short test. It also needs every input to be present, and no gap to be counted."""
        habits, checks = self._habits, self._model.checks
        if not len(habits):
            return []
        orders = [(own["rests"], self._constant(habits["longest_rest"] - 1, np.inf))]
        if self._model.columns.has_memory:
            low, high = (
                self._constant(habits[f"good_{side}"], far)
                for side, far in (("low", -np.inf), ("high", np.inf))
            )
            orders += [(low, X), (X, high)]
        if count := len(checks.precision):
            combined = habits[:count]
            whitening = np.zeros((count, self._size))
            whitening[:, combined["position"]] = (
                np.linalg.cholesky(checks.precision).T / combined["spread"]
            )
            origin = whitening[:, combined["position"]] @ combined["mean"]
            held = clamp(X, self._constant(habits["low"], 0), self._constant(habits["high"], 0))
            scores = inner(held, constant(whitening), constant([-origin]))
            orders.append((inner(scores, scores), constant([[checks.limit * (1 - _ROUNDING)]])))
        return orders

    def follow_clear_row(self, own: Variables) -> Variables:
        if not len(self._habits):
            return {}
        steps, changes = ONE, {"last_readings": X}
        if self.uses_time:
            passed = (TIME - own["stamp"]) / self._model.checks.step
            steps, changes["stamp"] = where(passed >= 0, minimum(passed, 1), 1), TIME
        is_same = where(X.equals(own["last_readings"]), 1, 0)
        return changes | {"rests": (own["rests"] + steps) * is_same}

    def follow(self, own: Variables) -> tuple[Variables, Expression]:
        """What any row changes, and whether it is doubted."""
        changes, doubts = self._check(own) if len(self._habits) else ({}, [])
        is_doubted = reduce(or_, doubts, self.has_dead_zero)
        if not self.has_spare:
            return changes, is_doubted
        lasting = self._own.lasting_rows  # in rows, since its labels may be rare
        count = _counted(own["doubted_rows"], is_doubted, lasting + MOST_DOUBTED)
        return changes | {"doubted_rows": count}, is_doubted & (count <= lasting)

    def count_label(self, own: Variables, is_doubted: Expression) -> tuple[Variables, Expression]:
        """What a label changes, and whether it is kept from the learner. See `skips_label`."""
        if self.has_spare:
            return {"spare_bias": where(is_doubted, own["spare_bias"], 0)}, is_doubted
        count = _counted(own["doubted_labels"], is_doubted, MOST_DOUBTED)
        return {"doubted_labels": count}, is_doubted & (count <= NEW_NORMAL_IF_FIXED)

    def _check(self, own: Variables) -> tuple[Variables, list[Expression]]:
        model, positions = self._model, self._habits["position"]
        features = given(X.name, model.columns.numeric)
        steps, updates = remembered_checks(model, features, first=0)
        lines = [each.value for each in updates if each.starts[0] >= rules.FIRST_INPUT]
        stamp = own["stamp"] if self.uses_time else ONE
        places = rules.FIRST_INPUT + positions[:, None] + self._size * np.arange(rules.INPUT_SIZE)
        memory = join(stamp, ONE, *(own[name] for name in _LINES))
        known = {MEMORY.name: pick(memory, *range(rules.FIRST_INPUT), *places.ravel())}

        @cache
        def filled_in(part: Expression) -> Expression:
            if part.operation == "given":
                return known.get(part.name, part)
            return replace(part, operands=tuple(map(filled_in, part.operands)))

        known |= {step.name: filled_in(step) for step in steps}
        frozen, variance, _ = (known[step.name] for step in steps)
        reading, rest, gap, lag_error = map(filled_in, lines)
        # A value at which an input may rest can never freeze, so it need not fail the short test.
        has_rested = reading.equals(pick(X, *positions)) & (
            rest > constant([self._habits["longest_rest"]])
        )
        rest = where(has_rested & (frozen < 1), -LARGEST, rest)

        back = np.arange(self._size)
        back[positions] = self._size + np.arange(len(positions))
        changes = {
            name: pick(join(own[name], line), *back)
            for name, line in zip(_LINES, (reading, rest, gap, lag_error), strict=True)
        }
        doubts = [any_of(frozen > 0), operator("ReduceSum", variance) > self._own.least_variance]
        if (unusual := row_doubts(model, features, remembers=True).unusual) is not None:
            doubts.append(filled_in(unusual))
        return changes | ({"stamp": TIME} if self.uses_time else {}), doubts

    def _spread_out(self, values: Floats, otherwise: float) -> Floats:
        """From a value for each checked input, one for each numeric feature."""
        every = np.full(self._size, float(otherwise))
        every[self._habits["position"]] = values
        return every

    def _constant(self, values: Floats, otherwise: float) -> Expression:
        return constant([self._spread_out(values, otherwise)])


def _counted(count: Expression, is_doubted: Expression, most: float) -> Expression:
    return where(is_doubted, minimum(count + 1, most), maximum(count - RELIEF, 0))
