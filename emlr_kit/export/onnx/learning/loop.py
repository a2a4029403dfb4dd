"""The loop that predicts each row and then learns it.

An operator costs about as much to start as to run, so a row that no gate has anything to say of
takes a short branch. Any other row takes the whole of the rules.
"""

from typing import Any

import numpy as np

from emlr_kit.core.arrays import LARGEST, Floats
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import (
    Expression,
    clamp,
    constant,
    finite,
    given,
    of_leaf,
    present,
    where,
)
from emlr_kit.export.arithmetic import label_without_codes, offsets
from emlr_kit.export.onnx.graph import Graph, RowLoop, indices
from emlr_kit.export.onnx.learning.gates import OUTWARD, GateRules, Label
from emlr_kit.export.onnx.learning.operators import (
    ONE,
    Variables,
    all_of,
    any_of,
    inner,
    join,
    not_,
    pick,
    smaller,
)
from emlr_kit.export.onnx.learning.update import Update
from emlr_kit.export.onnx.printer import Printer, branch
from emlr_kit.stream.regressor import OnlineEMLR

# The variables that an interval and a status depend on, named as in `Arithmetic`.
_LIMITS = "lowest_input", "highest_input", "lower_bound", "upper_bound"


class Learning:
    """A stream as it is now: its `model`, and the `state` that it goes on from."""

    def __init__(self, online: Any) -> None:
        _check_stream(online)
        self.model: Model = online.snapshot().model_
        stream = online.learning_state()
        self.settings = {
            "forgetting": str(online.forgetting),
            "robust": str(stream.gates.robust).lower(),
        }
        self._robust = stream.gates.robust
        in_equations = self.model.in_equations
        self._gates = GateRules(stream.gates, in_equations)
        self._update = Update(stream.forecaster.learner, stream.gates.spread, in_equations)
        variables = self._gates.variables() | self._update.variables()
        self._sizes = {name: sum(p.shape[-1] for p in parts) for name, parts in variables.items()}
        parts = [part for each in variables.values() for part in each]
        self.state, self._places = _lay_out(parts, self.model.n_leaves)
        self._own = {name: given(name) for name in variables}
        self._x, self._y = given("x"), given("y")
        self._centre = of_leaf(self.model.centre, "centre")

    def add_rows(
        self, graph: Graph, numbers: str, labels: str, leaf: str, state: str, explained: bool
    ) -> tuple[dict[str, str], str]:
        """Values for each row, by their names in `Arithmetic`, and the state after the last row.

        They are the prediction and, if `explained`, all else that its interval and status need.
        """
        labels = Printer(graph, {"y": labels})(label_without_codes(self.model, self._y))
        rows = {"x": numbers, "y": graph.add("Unsqueeze", labels, indices(1)), "leaf": leaf}
        places = graph.constant(self._places)
        widths = {"prediction": 1}
        if explained:
            widths |= {"equation": 1} | {
                name: self._sizes[name] for name in _LIMITS if self._sizes.get(name)
            }

        # One row is the usual call, and a loop would cost it operators and a copy of the state.
        one, many = graph.nested("one"), graph.nested("many")
        alone = self._add_row(one, rows, state, places, list(widths))
        body = RowLoop(many.own("loop_"), [self.state.shape])
        row = body.add("Unsqueeze", body.row, indices(0))
        taken = {name: body.add("Gather", source, row) for name, source in rows.items()}
        after, *values = self._add_row(body, taken, body.carried[0], places, list(widths))
        stacked = [
            (value, (1, width)) for value, width in zip(values, widths.values(), strict=True)
        ]
        looped = body.run(many, leaf, [state], [after], stacked)
        looped[1:] = [
            many.add("Reshape", value, indices(-1, width))
            for value, width in zip(looped[1:], widths.values(), strict=True)
        ]
        single = graph.add("Equal", graph.add("Size", leaf), np.int64(1))
        state, *results = graph.choose(single, (one, alone), (many, looped))
        return {
            name: value if name.endswith("input") else graph.add("Squeeze", value, indices(1))
            for name, value in zip(widths, results, strict=True)
        }, state

    def _add_row(
        self, graph: Graph, row: dict[str, str], state: str, places: str, wanted: list[str]
    ) -> list[str]:
        """The state after one row, then the values that are wanted of that row."""
        places = graph.add("Gather", places, row["leaf"])
        sizes = list(self._sizes.values())
        own = graph.split(graph.add("GatherElements", state, places, axis=1), sizes, axis=1)
        before = dict(zip(self._sizes, own, strict=True))
        step = Printer(graph, row | before)(self._step())
        after, prediction, equation = graph.split(step, [sum(sizes), 1, 1], axis=1)
        values = before | {"prediction": prediction, "equation": equation}
        return [
            graph.add("ScatterElements", state, places, after, axis=1),
            *map(values.__getitem__, wanted),
        ]

    def _step(self) -> Expression:
        """The variables after the row, then its prediction, then that before the guard."""
        own = self._own
        x = self._x
        y = self._y
        filled = where(present(x), x, self._centre)
        terms = self._terms(filled - self._centre)
        free = inner(terms, own["equation"])
        error = y - free
        outward = y * OUTWARD
        prediction = self._gates.bound(own, free)
        residual = abs(error) if prediction is free else smaller(abs(error), abs(y - prediction))
        opened = self._gates.leaf_limits + own["slack"]
        orders = [(own["lowest_input"], filled), (filled, own["highest_input"]), (outward, opened)]
        orders += [(free * OUTWARD, opened)] * self.model.guarded
        if self._gates.tests_bounds:
            orders += [(own["lower_bound"], y), (y, own["upper_bound"])]
        if self._robust:
            orders.append((join(residual, residual), self._gates.wild_residuals(own)))
        lesser, greater = (join(*side) for side in zip(*orders, strict=True))

        changes = self._gates.calm(own) | self._update.learn(own, terms, y, error)
        changes |= self._gates.believe_label(own, Label(y, prediction, residual), outward)
        routine = join(*self._in_order(own | changes), prediction, free)
        free, prediction = self._predict(own, self._offsets(own, self.model.guarded))
        learned = branch(abs(y) <= LARGEST, self._judge_and_learn(), join(*self._in_order(own)))
        return branch(all_of(lesser <= greater), routine, join(learned, prediction, free))

    def _judge_and_learn(self) -> Expression:
        """The variables after any row with a label. See `stream.steps`."""
        x, y = self._x, self._y
        inputs = self._gates.admit_inputs(self._own, x)
        own = self._own | inputs.changes | self._update.rescale(inputs.changes["spread"])
        distances = self._offsets(own, held=True)
        if not (self.model.guarded or self._robust):
            huge = any_of(finite(x) & (abs(x) > LARGEST))
            distances = where(huge, distances, self._offsets(own, held=False))
        free, prediction = self._predict(own, distances)
        label = Label(y, prediction, smaller(abs(y - free), abs(y - prediction)))
        screened, refused = self._gates.screen_label(own, label)
        outward = y * OUTWARD
        believed = own | screened | self._gates.believe_label(own, label, outward)
        believed |= self._gates.test_bounds(believed, outward)
        learned = believed | self._update.learn(own, self._terms(distances), y, y - free)

        result = join(*self._in_order(learned))
        for stops, variables in (
            (not_(inputs.in_range), believed),
            (refused, own | screened),
            (inputs.wild, own),
        ):
            result = where(stops, join(*self._in_order(variables)), result)
        return result

    def _offsets(self, own: Variables, held: bool) -> Expression:
        return offsets(
            self._x, self._centre, (own["lowest_input"], own["highest_input"]) if held else None
        )

    def _terms(self, distances: Expression) -> Expression:
        used = self.model.in_equations
        return join(ONE, distances if used.all() else distances * constant([used]))

    def _predict(self, own: Variables, distances: Expression) -> tuple[Expression, Expression]:
        """The equation's value, and the prediction."""
        free = held = inner(self._terms(distances), own["equation"])
        if self.model.guarded:
            limits = (self._gates.leaf_limits + own["slack"]) * OUTWARD
            held = clamp(free, pick(limits, 0), pick(limits, 1))
        return free, self._gates.bound(own, held)

    def _in_order(self, variables: Variables) -> list[Expression]:
        return [variables[name] for name in self._sizes]


def _lay_out(parts: list[Floats], n_leaves: int) -> tuple[Floats, Any]:
    """All the parts as one row, and the places in it that each leaf reads, shape (leaves, k)."""
    starts = np.cumsum([0, *(part.size for part in parts)])
    places = [
        np.broadcast_to(np.arange(start, end).reshape(part.shape), (n_leaves, part.shape[-1]))
        for part, start, end in zip(parts, starts, starts[1:], strict=False)
    ]
    state = np.concatenate([part.ravel() for part in parts])
    return state[None], np.hstack(places).astype(np.int32)


def _check_stream(online: Any) -> None:
    if not isinstance(online, OnlineEMLR):
        raise ValueError(
            "Only a stream can go on learning. Export OnlineEMLR(model, forgetting=0.999)."
        )
    if not online.is_frozen:
        raise ValueError("This stream is still in its warm-up, and a graph cannot grow a tree.")
    if online.forgetting == "auto":
        raise ValueError(
            'A graph cannot learn as forgetting="auto" does. Export '
            "OnlineEMLR(online.snapshot(), forgetting=0.999)."
        )
