"""What one row does: its answer, and the variables after its label. See `stream.steps`.

An operator costs about as much to start as to run, so a row that no gate has anything to say of
takes a short branch. Any other row takes the whole of the rules.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import (
    Expression,
    clamp,
    constant,
    finite,
    minimum,
    of_leaf,
    present,
    where,
)
from emlr_kit.export.arithmetic import offsets
from emlr_kit.export.onnx.learning.doubts import DoubtRules
from emlr_kit.export.onnx.learning.gates import (
    LABEL_GATES,
    OUTWARD,
    GateRules,
    Label,
    usual_residual,
)
from emlr_kit.export.onnx.learning.layout import Layout
from emlr_kit.export.onnx.learning.least_squares import LeastSquares
from emlr_kit.export.onnx.learning.mixture import Mixture
from emlr_kit.export.onnx.learning.operators import (
    FALSE,
    ONE,
    ZERO,
    Example,
    Forecast,
    Order,
    Variables,
    X,
    Y,
    all_of,
    any_of,
    inner,
    join,
    not_,
    pick,
)
from emlr_kit.export.onnx.learning.stops import Stops
from emlr_kit.export.onnx.learning.widths import Widths
from emlr_kit.export.onnx.printer import branch
from emlr_kit.stream.doubts import LEARN
from emlr_kit.stream.gates import WILD_RESIDUAL
from emlr_kit.stream.learners.adaptive import Adaptive
from emlr_kit.stream.standstill import UNEXPECTED
from emlr_kit.stream.state import State

SPARE_RATE = 0.5  # the share of its error that the bias for doubted rows takes at each label

_GROUPS = {
    "label_gates": tuple(LABEL_GATES),
    # The short branches need all of these to be zero, and leave them so.
    "counts": (
        *("excursions", "rows_out_of_range", "confirming_labels", "beyond_bounds", "zeros"),
        *("doubted_labels", "doubted_rows", "gaps", "lag_errors"),
    ),
    # And these they never read.
    "others": (
        *("spread", "last_excursions", "last_far_label", "spare_bias"),
        *("stop_rows", "stop_until", "stop_reading", "stop_scatter", "stop_centre"),
    ),
}


class Answer(NamedTuple):
    prediction: Expression
    equation: Expression  # the same before the guard and the bounds
    rivals: Expression
    doubted: Expression = ZERO  # one if the row's inputs cannot be believed
    dead: Expression = ZERO  # one if that is for a dead zero


class Case(NamedTuple):
    """One way that a row can go. It takes the first that applies."""

    applies: Expression | None  # None for the last
    values: Expression  # to write to the state
    places: Any  # (leaves, k): where
    answer: Answer


class Step:
    """`model` is the stream's snapshot. With a `coverage`, the mixture adapts its intervals."""

    def __init__(self, model: Model, stream: State, coverage: float | None) -> None:
        self._model = model
        self._robust = stream.gates.robust
        self._gates = GateRules(stream.gates, model.in_equations)
        self._learner: Mixture | LeastSquares
        self._stops = self._widths = None
        learner = stream.forecaster.learner
        if isinstance(learner, Adaptive):
            self._learner = Mixture(learner, model)
            if stream.standstill.watching:
                self._stops = Stops(model, stream.standstill.nil)
            if coverage is not None:
                self._widths = Widths(model, coverage, stream.gates.least_error)
        else:
            self._learner = LeastSquares(learner, stream.gates.spread, model.in_equations)
        self.doubts = None if stream.doubts.policy == LEARN else DoubtRules(model, stream)
        self._has_spare = self.doubts is not None and self.doubts.has_spare
        parts = self._gates, self._learner, self._stops, self._widths, self.doubts
        variables = {
            name: each for part in parts if part for name, each in part.variables().items()
        }
        self.layout = Layout(variables, _GROUPS, model.n_leaves)
        self.answer_widths = dict.fromkeys(Answer._fields, 1) | {"rivals": self._learner.n_rivals}
        self._own = self.layout.variables
        self._centre = of_leaf(model.centre, "centre")

    def limits(self) -> dict[str, tuple[Expression, int]]:
        """What a row's interval and status go by, and each one's width. See `Arithmetic`."""
        names = "lowest_input", "highest_input", "lower_bound", "upper_bound"
        widths = self.layout.widths
        limits = {name: (self._own[name], widths[name]) for name in names if widths.get(name)}
        reaches = self._widths.reaches(self._own) if self._widths else {}
        return limits | {name: (reach, 1) for name, reach in reaches.items()}

    def new_row(self) -> list[Case]:
        own, doubts = self._own, self.doubts
        counted = own | (self._widths.count_row(own) if self._widths else {})
        followed = counted | (doubts.follow_clear_row(own) if doubts else {})
        calm = self._calm_orders() + (doubts.clear_orders(own) if doubts else [])
        terms, answer = self._short_answer()
        passes, learned = self._learn_routinely(followed, terms, answer, answer)
        routine = Case(_all_hold(calm + passes), *self.layout.changes(learned), answer)

        is_unguarded = answer.equation * OUTWARD - own["leaf_limits"], own["slack"]
        is_idle = _all_hold([*calm, is_unguarded]) & not_(present(Y))
        answer = answer._replace(prediction=self._gates.bound(own, answer.equation))
        idle = Case(is_idle, *self.layout.changes(followed), answer)

        changes, is_doubted = doubts.follow(own) if doubts else ({}, FALSE)
        after = counted | changes | (self._stops.count_row(own) if self._stops else {})
        return [routine, idle, self._any_label(after, self._full_answer(after, is_doubted))]

    def late_label(self, made: Answer) -> list[Case]:
        """For the label of an earlier row, whose answer was `made`."""
        passes, learned = self._learn_routinely(self._own, *self._short_answer(), made)
        is_routine = _all_hold([*self._calm_orders(), *passes, (made.doubted, ZERO)])
        routine = Case(is_routine, *self.layout.changes(learned), made)
        return [routine, self._any_label(self._own, made)]

    def _short_answer(self) -> tuple[Expression, Answer]:
        """The terms and the answer of a row that nothing holds."""
        model = self._model
        used = np.vstack([np.zeros(len(model.spread)), np.diag(model.in_equations)])
        shifts = np.column_stack([np.ones(model.n_leaves), -model.centre * model.in_equations])
        terms = inner(X, constant(used), of_leaf(shifts, "shifts"))
        free, rivals = self._learner.forecast(self._own, terms)
        return terms, Answer(free, free, rivals)

    def _full_answer(self, own: Variables, is_doubted: Expression) -> Answer:
        answer = self._answer(own, self._terms(self._offsets(own, self._model.guarded)))
        if self.doubts:
            dead = where(self.doubts.has_dead_zero, 1, 0)
            answer = answer._replace(doubted=where(is_doubted, 1, 0), dead=dead)
        if self._has_spare:
            bias = own["spare_bias"] * answer.doubted
            prediction = self._gates.bound(own, answer.prediction + bias)
            answer = answer._replace(prediction=prediction, equation=answer.equation + bias)
        if not self._stops:
            return answer
        stopped = self._stops.holds(own, answer.dead)
        return answer._replace(
            prediction=where(
                stopped, self._gates.bound(own, own["stop_reading"]), answer.prediction
            ),
            equation=where(stopped, own["stop_reading"], answer.equation),
        )

    def _answer(self, own: Variables, terms: Expression) -> Answer:
        free, rivals = self._learner.forecast(own, terms)
        held = free
        if self._model.guarded:
            limits = (own["leaf_limits"] + own["slack"]) * OUTWARD
            held = clamp(free, pick(limits, 0), pick(limits, 1))
        return Answer(self._gates.bound(own, held), free, rivals)

    def _calm_orders(self) -> list[Order]:
        """No input is missing or beyond its limits, and no gate is counting."""
        own = self._own
        zeros = constant(np.zeros((1, self.layout.widths["counts"])))
        counts = self.layout.blocks["counts"]
        return [(own["lowest_input"], X), (X, own["highest_input"]), (counts, zeros)]

    def _learn_routinely(
        self, own: Variables, terms: Expression, answer: Answer, made: Answer
    ) -> tuple[list[Order], Variables]:
        """The test of a label that no gate remarks on, and the variables after such a label."""
        most = min(WILD_RESIDUAL, UNEXPECTED) if self._stops else WILD_RESIDUAL
        block = self.layout.blocks["label_gates"]
        order, block = self._gates.pass_label(own, block, answer.equation, most)
        orders = [order]
        if "lower_bound" in own:
            low, high = own["lower_bound"], own["upper_bound"]
            orders += [(low, Y), (Y, high), (low, answer.equation), (answer.equation, high)]
        return orders, own | self._learn(own, terms, answer, made) | {"label_gates": block}

    def _any_label(self, own: Variables, made: Answer) -> Case:
        after = branch(abs(Y) <= LARGEST, self._judge_and_learn(own, made), self.layout.join(own))
        return Case(None, after, self.layout.places, made)

    def _judge_and_learn(self, before: Variables, made: Answer) -> Expression:
        gates = self._gates
        is_at_rest = gates.is_at_rest(made.dead > 0)
        is_doubted = (made.doubted > 0) & not_(is_at_rest)
        counted, is_skipped = (
            self.doubts.count_label(before, is_doubted) if self.doubts else ({}, FALSE)
        )
        before = before | counted
        inputs = gates.admit_inputs(before, X)
        own = before | inputs.changes | self._learner.rescale(inputs.changes["spread"])
        distances = self._offsets(own, held=True)
        if not (self._model.guarded or self._robust):
            huge = any_of(finite(X) & (abs(X) > LARGEST))
            distances = where(huge, distances, self._offsets(own, held=False))
        terms = self._terms(distances)
        answer = self._answer(own, terms)
        residual = minimum(abs(Y - answer.equation), abs(Y - answer.prediction))
        label = Label(answer.prediction, residual, is_at_rest)
        screened, refused = gates.screen_label(own, label)
        believed = own | screened | gates.believe_label(own | screened, label)
        believed |= gates.test_bounds(believed) | ({"zeros": ZERO} if self._stops else {})
        is_held = not_(inputs.in_range)
        is_unsound = is_held | Y.equals(own["last_label"])
        learned = believed | self._learn(own, terms, answer, made, is_unsound)

        # The last that applies decides. The mixture's biases follow even a row that is held.
        cases = [(is_held, believed)] * isinstance(self._learner, LeastSquares)
        if self._has_spare:
            spare = own["spare_bias"] + (Y - answer.prediction - own["spare_bias"]) * SPARE_RATE
            cases.append((is_skipped, own | screened | {"spare_bias": spare}))
        cases += [(refused, own | screened), (inputs.wild, own)]
        if self.doubts and not self._has_spare:
            cases.append((is_skipped, before))
        if self._stops:
            is_zero = is_at_rest | (abs(Y) <= self._stops.nil)
            is_stop = (own["zeros"] > 0) | (residual >= usual_residual(own) * UNEXPECTED)
            stopped = before | self._stops.note_zero(before, made.dead) | gates.test_bounds(before)
            cases.append((is_zero & is_stop, stopped))
        result = self.layout.join(learned)
        for applies, variables in cases:
            result = where(applies, self.layout.join(variables), result)
        return result

    def _learn(
        self,
        own: Variables,
        terms: Expression,
        answer: Answer,
        made: Answer,
        is_unsound: Expression | None = None,
    ) -> Variables:
        now = Forecast(answer.equation, answer.rivals)
        first = now if made is answer else Forecast(made.equation, made.rivals)
        example = Example(terms, now, first, pick(own["residuals"], 0), is_unsound)
        scored = self._widths.score(own, Y - made.prediction) if self._widths else {}
        return self._learner.learn(own, example) | scored

    def _offsets(self, own: Variables, held: bool) -> Expression:
        return offsets(
            X, self._centre, (own["lowest_input"], own["highest_input"]) if held else None
        )

    def _terms(self, distances: Expression) -> Expression:
        used = self._model.in_equations
        return join(ONE, distances if used.all() else distances * constant([used]))


def _all_hold(orders: Sequence[Order]) -> Expression:
    """Each input of a Concat has its cost, so the constant limits go into it as one."""
    fixed = [order for order in orders if order[1].operation == "constant"]
    others = [order for order in orders if order not in fixed]
    limits = constant(np.hstack([limit.values for _, limit in fixed]))
    lesser = join(*(value for value, _ in others + fixed))
    return all_of(lesser <= join(*(limit for _, limit in others), limits))
