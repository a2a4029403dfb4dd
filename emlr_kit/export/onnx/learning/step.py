"""What one row does: its answer, and the variables after its label. See `stream.steps`.

An operator costs about as much to start as to run, so a row that no gate has anything to say of
takes a short branch. Any other row takes the whole of the rules.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import (
    Expression,
    clamp,
    constant,
    finite,
    given,
    of_leaf,
    where,
)
from emlr_kit.export.arithmetic import offsets
from emlr_kit.export.onnx.learning.affine import Affine
from emlr_kit.export.onnx.learning.gates import OUTWARD, GateRules, Label, usual_residual
from emlr_kit.export.onnx.learning.layout import Layout
from emlr_kit.export.onnx.learning.least_squares import LeastSquares
from emlr_kit.export.onnx.learning.mixture import Mixture
from emlr_kit.export.onnx.learning.operators import (
    ONE,
    ZERO,
    Example,
    Forecast,
    Variables,
    all_of,
    any_of,
    inner,
    join,
    not_,
    pick,
    smaller,
)
from emlr_kit.export.onnx.learning.stops import Stops
from emlr_kit.export.onnx.learning.widths import Widths
from emlr_kit.export.onnx.printer import branch
from emlr_kit.stream.gates import WILD_RESIDUAL
from emlr_kit.stream.learners.adaptive import Adaptive
from emlr_kit.stream.standstill import UNEXPECTED
from emlr_kit.stream.state import State

X, Y = given("x"), given("y")  # the row's numeric features, and its label

_GROUPS = {
    # The short branches need all of these to be zero, and leave them so.
    "counts": ("excursions", "rows_out_of_range", "confirming_labels", "beyond_bounds", "zeros"),
    # And these they never read.
    "others": (
        *("spread", "last_excursions", "last_far_label"),
        *("stop_rows", "stop_until", "stop_reading", "stop_scatter", "stop_centre"),
    ),
}
_Order = tuple[Expression, Expression]  # the first must be at most the second


class Answer(NamedTuple):
    prediction: Expression
    equation: Expression  # the same before the guard and the bounds
    rivals: Expression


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
                self._stops = Stops(model, stream.standstill.nil, X)
            if coverage is not None:
                self._widths = Widths(model, coverage, stream.gates.least_error)
        else:
            self._learner = LeastSquares(learner, stream.gates.spread, model.in_equations)
        parts = self._gates, self._learner, self._stops, self._widths
        variables = {
            name: each for part in parts if part for name, each in part.variables().items()
        }
        self.layout = Layout(variables, _GROUPS, model.n_leaves)
        self.answer_widths = {"prediction": 1, "equation": 1, "rivals": self._learner.n_rivals}
        self._own = self.layout.variables
        self._centre = of_leaf(model.centre, "centre")

    def limits(self) -> dict[str, tuple[Expression, int]]:
        """What a row's interval and status go by, and each one's width. See `Arithmetic`."""
        names = "lowest_input", "highest_input", "lower_bound", "upper_bound"
        widths = self.layout.widths
        limits = {name: (self._own[name], widths[name]) for name in names if widths.get(name)}
        reaches = self._widths.reaches(self._own) if self._widths else {}
        return limits | {name: (reach, 1) for name, reach in reaches.items()}

    def new_row(self, wanted: Sequence[str]) -> Expression:
        """The variables after a new row, then the parts of its `Answer` that are wanted."""
        own = self._own
        join_all = self.layout.join
        counted = self._widths.count_row(own) if self._widths else {}
        terms, answer = self._short_answer()
        is_routine, learned = self._learn_routinely(own | counted, terms, answer, answer)
        told = [getattr(answer, name) for name in wanted]

        beyond = answer.equation * OUTWARD - own["leaf_limits"]
        orders = self._calm_orders() + [(beyond, own["slack"])] * self._model.guarded
        is_idle = _all_hold(orders) & not_(Y.equals(Y))

        after = own | counted | (self._stops.count_row(own) if self._stops else {})
        answer = self._full_answer(after)
        judged = branch(abs(Y) <= LARGEST, self._judge_and_learn(after, answer), join_all(after))
        in_full = join(judged, *(getattr(answer, name) for name in wanted))
        return branch(
            is_routine, join_all(learned, *told), branch(is_idle, join_all(counted, *told), in_full)
        )

    def late_label(self, made: Answer) -> Expression:
        """The variables after the label of an earlier row, whose answer was `made`."""
        own = self._own
        is_routine, learned = self._learn_routinely(own, *self._short_answer(), made)
        judged = branch(abs(Y) <= LARGEST, self._judge_and_learn(own, made), self.layout.join({}))
        return branch(is_routine, self.layout.join(learned), judged)

    def _short_answer(self) -> tuple[Expression, Answer]:
        """The terms and the answer of a row that nothing holds."""
        model = self._model
        used = np.vstack([np.zeros(len(model.spread)), np.diag(model.in_equations)])
        shifts = np.column_stack([np.ones(model.n_leaves), -model.centre * model.in_equations])
        terms = inner(X, constant(used), of_leaf(shifts, "shifts"))
        free, rivals = self._learner.forecast(self._own, terms)
        return terms, Answer(self._gates.bound(self._own, free), free, rivals)

    def _full_answer(self, own: Variables) -> Answer:
        answer = self._answer(own, self._terms(self._offsets(own, self._model.guarded)))
        if not self._stops:
            return answer
        stopped = self._stops.holds(own)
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

    def _calm_orders(self) -> list[_Order]:
        """No input is missing or beyond its limits, and no gate is counting."""
        own = self._own
        zeros = constant(np.zeros((1, self.layout.widths["counts"])))
        counts = self.layout.blocks["counts"]
        return [(own["lowest_input"], X), (X, own["highest_input"]), (counts, zeros)]

    def _learn_routinely(
        self, own: Variables, terms: Expression, answer: Answer, made: Answer
    ) -> tuple[Expression, Variables]:
        """Whether every gate would pass the label with no remark, and the variables if so."""
        free = answer.equation
        label, error = self._label(own, answer)
        opened = own["leaf_limits"] + own["slack"]
        excesses = [Y * OUTWARD - opened] + [free * OUTWARD - opened] * self._model.guarded
        if self._robust:
            most = min(WILD_RESIDUAL, UNEXPECTED) if self._stops else WILD_RESIDUAL
            excesses.append(label.residual - own["residuals"] * most)
        pairs = dict.fromkeys([own["leaf_limits"], own["slack"], own["residuals"]], 2)
        excess = Affine(pairs | dict.fromkeys([Y, free, label.residual], 1))(*excesses)
        orders = [*self._calm_orders(), (excess, constant(np.zeros((1, 2 * len(excesses)))))]
        if self._gates.tests_bounds:
            orders += [(own["lower_bound"], Y), (Y, own["upper_bound"])]
        learned = self._learn(own, terms, error, answer, made, label.is_repeated)
        return _all_hold(orders), own | learned | self._gates.believe_label(own, label, True)

    def _judge_and_learn(self, before: Variables, made: Answer) -> Expression:
        """The variables after any label."""
        gates = self._gates
        inputs = gates.admit_inputs(before, X)
        own = before | inputs.changes | self._learner.rescale(inputs.changes["spread"])
        distances = self._offsets(own, held=True)
        if not (self._model.guarded or self._robust):
            huge = any_of(finite(X) & (abs(X) > LARGEST))
            distances = where(huge, distances, self._offsets(own, held=False))
        terms = self._terms(distances)
        answer = self._answer(own, terms)
        label, error = self._label(own, answer)
        screened, refused = gates.screen_label(own, label)
        believed = own | screened | gates.believe_label(own | screened, label)
        believed |= gates.test_bounds(believed, Y) | ({"zeros": ZERO} if self._stops else {})
        is_held = not_(inputs.in_range)
        learned = believed | self._learn(
            own, terms, error, answer, made, label.is_repeated | is_held
        )

        # The last that applies decides. The mixture's biases follow even a row that is held.
        cases = [(is_held, believed)] * isinstance(self._learner, LeastSquares)
        cases += [(refused, own | screened), (inputs.wild, own)]
        if self._stops:
            is_zero = gates.is_at_rest(Y) | (abs(Y) <= self._stops.nil)
            is_stop = (own["zeros"] > 0) | (label.residual >= usual_residual(own) * UNEXPECTED)
            stopped = before | self._stops.note_zero(before, Y) | gates.test_bounds(before, Y)
            cases.append((is_zero & is_stop, stopped))
        result = self.layout.join(learned)
        for applies, variables in cases:
            result = where(applies, self.layout.join(variables), result)
        return result

    def _label(self, own: Variables, answer: Answer) -> tuple[Label, Expression]:
        """The label as the gates take it, and the equation's error."""
        error = Y - answer.equation
        residual = abs(error)
        if answer.prediction is not answer.equation:
            residual = smaller(residual, abs(Y - answer.prediction))
        return Label(Y, answer.prediction, residual, Y.equals(own["last_label"])), error

    def _learn(
        self,
        own: Variables,
        terms: Expression,
        error: Expression,
        answer: Answer,
        made: Answer,
        is_unsound: Expression,
    ) -> Variables:
        now = Forecast(answer.equation, answer.rivals)
        first = now if made is answer else Forecast(made.equation, made.rivals)
        example = Example(terms, Y, error, now, first, pick(own["residuals"], 0), is_unsound)
        scored = self._widths.score(own, Y - made.prediction) if self._widths else {}
        return self._learner.learn(own, example) | scored

    def _offsets(self, own: Variables, held: bool) -> Expression:
        return offsets(
            X, self._centre, (own["lowest_input"], own["highest_input"]) if held else None
        )

    def _terms(self, distances: Expression) -> Expression:
        used = self._model.in_equations
        return join(ONE, distances if used.all() else distances * constant([used]))


def _all_hold(orders: Sequence[_Order]) -> Expression:
    lesser, greater = (join(*side) for side in zip(*orders, strict=True))
    return all_of(lesser <= greater)
