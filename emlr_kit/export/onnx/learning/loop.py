"""The loops that learn late labels, and that predict each row and then learn it."""

from typing import Any

import numpy as np

from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import given
from emlr_kit.core.terms.formulas import TIME
from emlr_kit.export.arithmetic import label_without_codes, model_to_export
from emlr_kit.export.onnx.graph import Graph, RowLoop, indices
from emlr_kit.export.onnx.learning.doubts import READINGS
from emlr_kit.export.onnx.learning.operators import X, Y
from emlr_kit.export.onnx.learning.step import Answer, Case, Step
from emlr_kit.export.onnx.memory import read_state
from emlr_kit.export.onnx.printer import Printer
from emlr_kit.stream.regressor import OnlineEMLR


class Learning:
    """A stream as it is now: its `model`, and the `state` that it goes on from.

    A row's *terms*, which a late label comes back with, are its leaf, its numeric features and its
    `Answer`: `n_terms` numbers in all.
    """

    def __init__(self, online: Any, coverage: float | None) -> None:
        _check_stream(online)
        self.model: Model = model_to_export(online, long_term=True)
        stream = online.learning_state()
        self.settings = {
            "forgetting": str(online.forgetting),
            "robust": str(stream.gates.robust).lower(),
        }
        self._step = Step(self.model, stream, coverage)
        self._layout = self._step.layout
        self.state = self._layout.state
        self._answer = {name: width for name, width in self._step.answer_widths.items() if width}
        self._terms = {"leaf": 1, X.name: len(self.model.spread)} | self._answer
        self.n_terms = sum(self._terms.values())

    def add_late_labels(self, graph: Graph, terms: str, labels: str, state: str) -> str:
        """The state after labels of shape (m,), whose rows had these terms."""
        # A runtime names the node that fails, so the name is the message for a wrong length.
        advice = "late_y_must_have_one_label_for_each_row_of_late_terms"
        labels = graph.add("Reshape", labels, graph.count_rows(terms), name=advice)
        labels = self._read_labels(graph, labels)
        body = RowLoop("late_", [self.state.shape])
        at = body.add("Unsqueeze", body.row, indices(0))
        parts = body.split(body.add("Gather", terms, at), list(self._terms.values()), axis=1)
        row = dict(zip(self._terms, parts, strict=True)) | {Y.name: body.add("Gather", labels, at)}
        row["leaf"] = body.cast(body.add("Squeeze", row["leaf"], indices(1)), np.int64)
        cases = self._step.late_label(Answer(*map(given, Answer._fields)))
        after = _print_cases(self._read(body, row, body.carried[0]), cases, body.carried[0], [])
        return body.run(graph, labels, [state], after, [])[0]

    def further_inputs(self, graph: Graph, readings: str, seconds: str) -> dict[str, str]:
        """Those that the doubts need, if any, to go among the `rows`."""
        doubts, tensors = self._step.doubts, {}
        if doubts and doubts.uses_readings:
            tensors[READINGS.name] = graph.cast(readings, np.float64)
        if doubts and doubts.uses_time:
            tensors[TIME.name] = graph.add("Unsqueeze", seconds, indices(1))
        return tensors

    def add_rows(
        self, graph: Graph, rows: dict[str, str], state: str, explained: bool, with_terms: bool
    ) -> tuple[dict[str, str], str]:
        """Values for each row, by their names in `Arithmetic`, and the state after the last row.

        They are the prediction and, if `explained`, all else that its interval and status need.
        `with_terms` adds the "terms". `rows` has the tensors "x", (n, d), "y" and "leaf", (n,).
        With "" for `state`, it is the whole of the graph's input of that name.
        """
        rows = rows | {Y.name: self._read_labels(graph, rows[Y.name])}
        told = ["prediction"] + ["equation"] * explained
        limits = self._step.limits() if explained else {}
        needed = [*told, *limits]
        told = list(self._answer) if with_terms else told
        widths = {name: self._answer[name] for name in told}
        widths |= {name: width for name, (_, width) in limits.items()}
        cases = self._step.new_row()

        def add_row(graph: Graph, row: dict[str, str], state: str) -> list[str]:
            printer = self._read(graph, row, state)
            results = _print_cases(printer, cases, state, told)
            return results + [printer(limit) for limit, _ in limits.values()]

        # One row is the usual call, and a loop would cost it operators and a copy of the state.
        one, many = graph.nested("one"), graph.nested("many")
        n_rows = graph.add("Size", rows["leaf"])
        if state:
            single = graph.add("Equal", n_rows, np.int64(1))
            alone = add_row(one, rows, state)
        else:  # so would allowing for an empty state, which is left to the loop
            surplus = graph.add("Sub", n_rows, graph.add("Size", "state"))
            single = graph.add("Equal", surplus, np.int64(1 - self.state.size))
            alone = add_row(one, rows, one.add("Reshape", "state", indices(*self.state.shape)))
            (state,) = read_state(many, [self.state])
        body = RowLoop(many.own("loop_"), [self.state.shape])
        at = body.add("Unsqueeze", body.row, indices(0))
        taken = {name: body.add("Gather", source, at) for name, source in rows.items()}
        after, *each_row = add_row(body, taken, body.carried[0])
        stacked = [
            (value, (1, width)) for value, width in zip(each_row, widths.values(), strict=True)
        ]
        looped = body.run(many, rows["leaf"], [state], [after], stacked)
        looped[1:] = [
            many.add("Reshape", value, indices(-1, width))
            for value, width in zip(looped[1:], widths.values(), strict=True)
        ]
        state, *results = graph.choose(single, (one, alone), (many, looped))

        found = dict(zip(widths, results, strict=True))
        values = {
            name: value if name.endswith("input") else graph.add("Squeeze", value, indices(1))
            for name, value in found.items()
            if name in needed
        }
        if with_terms:
            leaf = graph.cast(graph.add("Unsqueeze", rows["leaf"], indices(1)), np.float64)
            values["terms"] = graph.concat(
                [leaf, rows[X.name], *map(found.get, self._answer)], axis=1
            )
        return values, state

    def _read_labels(self, graph: Graph, labels: str) -> str:
        """Shape (n, 1), and missing where they hold a code."""
        labels = Printer(graph, {Y.name: labels})(label_without_codes(self.model, Y))
        return graph.add("Unsqueeze", labels, indices(1))

    def _read(self, graph: Graph, row: dict[str, str], state: str) -> Printer:
        """A printer that knows a row, and its leaf's variables."""
        layout = self._layout
        places = graph.add("Gather", layout.places, row["leaf"])
        sizes = [layout.widths[name] for name in layout.blocks]
        blocks = graph.split(graph.add("GatherElements", state, places, axis=1), sizes, axis=1)
        return Printer(graph, row | dict(zip(layout.blocks, blocks, strict=True)))


def _print_cases(printer: Printer, cases: list[Case], state: str, told: list[str]) -> list[str]:
    """The state after a row, and then the parts of its answer that are `told`."""
    graph, (case, *others) = printer.graph, cases
    if case.applies is not None:
        flag = printer(case.applies)
        sides = (
            (printer.nested("then"), [case._replace(applies=None)]),
            (printer.nested("else"), others),
        )
        return graph.choose(
            flag, *((side.graph, _print_cases(side, each, state, told)) for side, each in sides)
        )
    # An If cannot hand back another graph's value as it is.
    answer = [graph.add("Identity", printer(getattr(case.answer, name))) for name in told]
    if not case.places.size:
        return [graph.add("Identity", state), *answer]
    places = graph.add("Gather", case.places, printer.tensors["leaf"])
    return [graph.add("ScatterElements", state, places, printer(case.values), axis=1), *answer]


def _check_stream(online: Any) -> None:
    if not isinstance(online, OnlineEMLR):
        raise ValueError("Only a stream can go on learning. Export OnlineEMLR(model).")
    if not online.is_frozen:
        raise ValueError("This stream is still in its warm-up, and a graph cannot grow a tree.")
