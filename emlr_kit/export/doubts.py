"""The rules of `core.quality.zeros` and `core.quality.checks`, as expressions."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model
from emlr_kit.core.quality import checks as rules
from emlr_kit.core.terms.expressions import (
    MISSING,
    Expression,
    clamp,
    constant,
    exp,
    given,
    maximum,
    minimum,
    present,
    product,
    select,
    sqrt,
    step_function,
    total,
    where,
)
from emlr_kit.core.terms.formulas import MEMORY, TIME, LineUpdate

# The steps of `remembered_checks`, as the results read them.
IS_FROZEN, _HELD_VARIANCE, _COARSE_ERROR = "is_frozen", "held_variance", "coarse_error"
_ROW = ("row",)  # the one column of what belongs to no input


class RowDoubts(NamedTuple):
    """Each is None if the model, or the target, has no such check."""

    frozen: Expression | None
    unusual: Expression | None
    variances: list[Expression]


def without_dead_zeros(columns: Columns, reading: Expression) -> Expression:
    if not columns.packed_gauges["floor"].any():
        return reading
    reading = reading if reading.name else reading.called("uncoded")
    return where(is_dead_zero(columns, reading), MISSING, reading)


def is_dead_zero(columns: Columns, reading: Expression) -> Expression:
    """`zeros.drop_dead_zeros` as a vote. A zero is dead if it gets a vote from every other gauge.

    Each gauge that goes on has one vote, but one in the same group has enough to decide alone.
    """
    floors, groups = columns.packed_gauges["floor"], columns.packed_gauges["group"]
    is_gauge, names = floors > 0, columns.inputs
    needed = is_gauge.sum() - 1
    weights = np.where(groups[:, None] == groups, needed, 1) * np.outer(is_gauge, is_gauge)
    np.fill_diagonal(weights, 0)
    is_running = where(present(reading), abs(reading), 0) >= constant(floors, "gauge_floor", names)
    votes = product(weights, where(is_running, 1, 0).called("goes_on"), "vote_weight")
    enough = constant(
        np.where(is_gauge, needed * ~columns.packed_gauges["drops_out"], 1), "votes_needed", names
    )
    return reading.equals(0) & (votes.called("votes") >= enough)


def memory_notes(model: Model) -> list[str]:
    """What a target without memory leaves unchecked, in a sentence, or none."""
    if not len(model.checks.habits):
        return []
    return ["This export takes each row alone, so it cannot notice a frozen input."]


def remembered_checks(
    model: Model, inputs: Expression, first: int | None = None
) -> tuple[list[Expression], list[LineUpdate]]:
    """`checks.follow`: steps to work out before the memory moves, and what then enters it.

    `inputs` is a named vector that begins with the numeric columns. The checks' memory follows the
    terms', unless it is to start at the place `first`.
    """
    checks = model.checks
    if not len(checks.habits):
        return [], []
    first = model.columns.memory_size if first is None else first
    habit = _Habits(model, len(checks.habits), "habit")
    names = habit.names
    each = _Lines(first + rules.FIRST_INPUT, names)
    named, recall = each.step, each.recall
    steps, coarse, updates = _time_passed(model, first)
    steps = select(steps, np.zeros(len(names)), "input_steps", names)

    reading = select(inputs, checks.habits["position"], "checked_input", names)
    last, last_rest = recall("reading", rules.READING), recall("rest", rules.REST)
    is_within = present(reading) & (reading >= habit("good_low")) & (reading <= habit("good_high"))
    is_good = named("is_good", where(is_within, 1, 0)) > 0
    rested = where(reading.equals(last), last_rest + minimum(steps, 1), 0)
    rest = named("rest", where(present(last), where(is_good, rested, last_rest), 0))
    gap = named("gap", where(is_good, 0, _or_zero(recall("gap", rules.GAP)) + steps))
    ends = constant(0), constant(rules.FULL_SCALE), habit("rest_low"), habit("rest_high")
    may_rest = reduce(or_, map(reading.equals, ends))
    is_stuck = is_good & (rest > habit("longest_rest"))
    frozen = named(IS_FROZEN, where(is_stuck, where(may_rest, 0, 1), 0))
    age = named("held_age", where(frozen > 0, rest, where(gap > habit("usual_gap"), gap, 0)))

    kept = named("held_share", exp(-habit("wander_rate") * age))
    drift = named("held_drift", (1 - kept) * where(present(last), habit.scores(last), 1))
    error = named("held_error", sqrt(drift * drift + (1 - kept * kept)))
    remembered = _or_zero(recall("lag_error", rules.LAG_ERROR))
    moved = named("moved_error", error + (remembered - error) * exp(-habit("lag_rate") * steps))
    lag_error = named("lag_error", where((age > 0) | (moved > rules.FADED), moved, 0))
    effect = frozen * habit("effect") * error + habit("lagged_effect") * lag_error
    effect = named("held_effect", effect)

    updates += [
        each.update(named("held_reading", where(is_good, reading, last)), rules.READING),
        each.update(rest, rules.REST),
        each.update(gap, rules.GAP),
        each.update(lag_error, rules.LAG_ERROR),
    ]
    return [frozen, named(_HELD_VARIANCE, effect * effect), coarse], updates


def _or_zero(value: Expression) -> Expression:
    return where(present(value), value, 0)


def _time_passed(model: Model, first: int) -> tuple[Expression, Expression, list[LineUpdate]]:
    """The usual steps since the last row, the error that they add to the lags, and their lines."""
    checks = model.checks
    row = _Lines(first, _ROW)
    stamp, steps, coarse = MISSING, constant(1), constant(0)
    if model.columns.uses_time:
        stamp, before = TIME, row.recall("stamp", rules.STAMP)
        is_timed = present(TIME) & present(before) & (before <= TIME)
        steps = where(is_timed, (TIME - before) / checks.step, 1)
    steps = row.step("steps_passed", steps)
    if checks.coarse_errors.any():
        earlier = row.recall("coarse_error", rules.COARSE_ERROR)
        lasts = present(earlier) & (earlier > rules.FADED * checks.coarse_errors[-1])
        faded = where(lasts, earlier * exp(-float(checks.habits["lag_rate"].min()) * steps), 0)
        fresh = step_function("stride_error", rules.STRIDE_BREAKS, checks.coarse_errors, steps)
        coarse = maximum(faded, fresh)
    coarse = row.step(_COARSE_ERROR, coarse)
    stamp = row.step("row_stamp", stamp)
    return steps, coarse, [row.update(stamp, rules.STAMP), row.update(coarse, rules.COARSE_ERROR)]


def row_doubts(model: Model, x: Expression, remembers: bool) -> RowDoubts:
    """`checks.combine` on the features `x`, and what any `remembered_checks` have found."""
    checks = model.checks
    frozen = unusual = None
    variances = []
    n_frozen = constant(0)
    if remembers and len(checks.habits):
        names = _Habits(model, len(checks.habits), "habit").names
        n_frozen = total(given(IS_FROZEN, names), "frozen_input").called("frozen_inputs")
        frozen = n_frozen > 0
        coarse = given(_COARSE_ERROR, _ROW)
        variances.append(total(given(_HELD_VARIANCE, names), "held_part"))
        variances.append(total(coarse * coarse, "coarse_variance"))
    if len(unsure := np.flatnonzero(model.zero_variances)):
        inputs = model.columns.inputs
        names = tuple(inputs[j] for j in unsure)
        is_zero = select(given("reading", inputs), unsure, "unsure_reading", names).equals(0)
        each = constant(model.zero_variances[unsure], "variance_at_zero", names)
        is_kept = present(select(x, unsure, "unsure_input", names))
        variances.append(total(where(is_kept, 0, where(is_zero, each, 0)), "zero_variance"))
    if count := len(checks.precision):
        habit = _Habits(model, count, "combined")
        reading = select(x, checks.habits["position"][:count], "combined_input", habit.names)
        score = where(present(reading), habit.scores(reading), 0).called("score")
        pull = product(checks.precision, score, "precision").called("pull")
        absent = total(where(present(reading), 0, 1), "is_absent")
        is_judged = (absent if frozen is None else absent + n_frozen) < 1
        distance = where(is_judged, total(pull * score, "distance_part"), 0).called("distance")
        unusual = distance > checks.limit
        diagonal = constant(np.diag(checks.precision), "own_precision", habit.names)
        error = minimum(abs(pull) / diagonal, rules.MOST_SPREADS)
        effect = ((habit("effect") + habit("lagged_effect")) * error).called("odd_effect")
        variances.append(where(unusual, total(effect * effect, "odd_variance"), 0))
    return RowDoubts(frozen, unusual, variances)


class _Habits:
    """The habits of the first inputs that are checked, as constants."""

    def __init__(self, model: Model, count: int, prefix: str) -> None:
        self._habits = model.checks.habits[:count]
        self._prefix = prefix
        self._made: dict[str, Expression] = {}
        self.names = tuple(model.columns.inputs[j] for j in self._habits["position"])

    def __call__(self, field: str) -> Expression:
        made = constant(self._habits[field].copy(), f"{self._prefix}_{field}", self.names)
        return self._made.setdefault(field, made)

    def scores(self, value: Expression) -> Expression:
        return (clamp(value, self("low"), self("high")) - self("mean")) / self("spread")


class _Lines:
    """Steps and lines of length one for some columns, whose places in the memory begin here."""

    def __init__(self, first: int, names: tuple[str, ...]) -> None:
        self._starts = first + rules.INPUT_SIZE * np.arange(len(names))
        self._names = names

    def step(self, name: str, value: Expression) -> Expression:
        return Expression("step", (value,), self._names, name)

    def recall(self, name: str, at: int) -> Expression:
        return select(MEMORY, self._starts + at, f"last_{name}", self._names)

    def update(self, step: Expression, at: int) -> LineUpdate:
        ones = np.ones(len(self._names), dtype=np.int64)
        places = constant(ones, f"{step.name}_places", self._names)
        return LineUpdate(f"{step.name}_line", self._starts + at, ones, step, places)
