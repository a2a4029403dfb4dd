"""What the page needs to work a term out again when one of its sources, or the time, is edited."""

from functools import cached_property
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms import Term
from emlr_kit.core.terms.expressions import Expression, given
from emlr_kit.core.terms.formulas import MEMORY, TIME, formula_groups, time_from_wall_clock
from emlr_kit.core.terms.in_numpy import FUNCTIONS
from emlr_kit.core.terms.stepping import memory_starts, trace_memory
from emlr_kit.widgets.scene import Cells, Scene

Listed = list[Any]  # an expression for one term, as [operation, *operands]

_WALL_CLOCK = given("wall_clock")


class PageTerms:
    """The terms' `descriptions`, and the `steps` that their formulas share.

    It adds each row's time to `cells`, and what the formulas recall. `time_cell` is the one with
    the wall clock's seconds, if the model follows the calendar.
    """

    def __init__(self, scene: Scene, cells: Cells) -> None:
        self._scene = scene
        self._listed: dict[tuple[Expression, int, bool, bool], Listed] = {}
        self.steps: list[Listed] = []
        self._cells = cells
        self.time_cell: int | None = None
        self.descriptions: list[dict[str, Any]] = []
        columns = scene.model.columns
        if columns.needs_time and columns.clock is not None and scene.seconds is not None:
            self.time_cell = cells.add(columns.clock.wall(scene.seconds))
            self._edited_time = time_from_wall_clock(columns.clock.zone, _WALL_CLOCK)
        starts = iter(memory_starts(columns.terms))
        for group in formula_groups(columns.terms, given("x", columns.inputs)):
            for k, term in enumerate(group.terms):
                self.descriptions.append(self._describe(term, group.value, k, next(starts)))

    def _describe(self, term: Term, value: Expression, k: int, start: int) -> dict[str, Any]:
        """An edit reaches a term in the rows up to its `lastEditable`.

        One that does not respond at once is reached only until it has its first value, when it has
        nothing to recall. But if it goes by the time, it may start again at any row.
        """
        scene = self._scene
        columns = scene.model.columns
        feature = len(columns.inputs) + len(self.descriptions)
        values = scene.rows[:, feature]
        recalls = term.responds_at_once or term.uses_time
        last_editable = len(values)
        if not recalls:
            remembered = scene.memory[start:][: term.memory_size]
            first_value = np.append(~np.isnan(values), True).argmax()
            last_editable = int(first_value) if np.isnan(remembered).all() else -1
        return {
            "feature": feature,
            "reads": [*map(columns.numeric.index, term.reads), *[self.time_cell] * term.needs_time],
            "source": columns.inputs.index(term.sources[0]) if term.sources else None,
            "formula": self._list(value, k, recalls, term.needs_time),
            "atRest": self._list(value, k, False, term.needs_time) if term.memory_size else None,
            "lastEditable": last_editable,
            "isHidden": not (term.in_rules or term.in_equations),
            "words": [] if term.in_equations else _words(term, values),
        }

    def _list(self, expression: Expression, k: int, recalls: bool, follows_edit: bool) -> Listed:
        """An expression's value for the k-th term of its group."""
        key = expression, k if expression.columns else 0, recalls, follows_edit
        if key not in self._listed:
            self._listed[key] = self._list_afresh(*key)
        return self._listed[key]

    def _list_afresh(self, expression: Expression, k: int, *options: bool) -> Listed:
        recalls, follows_edit = options
        operation = expression.operation
        operands = expression.operands
        if expression is TIME and follows_edit:
            return self._list(self._edited_time, k, *options)
        if expression is TIME:
            return self._time
        if expression is _WALL_CLOCK:
            return ["cell", self.time_cell]
        if operation == "constant":
            return ["constant", as_text(expression.values[k if expression.columns else ()])]
        if operation == "series":
            return self._add_step(["series", expression.values.tolist()])
        if operands and operands[0] is MEMORY:
            if not recalls:
                return ["missing"]
            if operation == "select":
                return self._recall(expression.values[k])
            with np.errstate(all="ignore"):
                return self._recall(self._work_out(self._list(operands[1], k, *options), {}))
        if operation == "select":
            name = operands[0].columns[int(expression.values[k])]
            return ["cell", self._scene.model.columns.numeric.index(name)]
        listed = [self._list(operand, k, *options) for operand in operands]
        return self._add_step(listed[0]) if operation == "step" else [operation, *listed]

    def _add_step(self, listed: Listed) -> Listed:
        self.steps.append(listed)
        return ["step", len(self.steps) - 1]

    @cached_property
    def _time(self) -> Listed:
        seconds = self._scene.seconds
        return ["missing"] if seconds is None else ["cell", self._cells.add(seconds)]

    def _recall(self, positions: Any) -> Listed:
        """A cell with what the memory held before each row, at one position or at one for each."""
        scene = self._scene
        recalled = np.array(np.broadcast_to(positions, len(scene.rows)), dtype=np.float64)
        seconds = np.full(len(recalled), np.nan) if scene.seconds is None else scene.seconds
        packed = scene.model.columns.packed_terms
        in_hand = len(self.descriptions)  # no other term writes to its part of the memory
        packed = packed._replace(layout=packed.layout[in_hand : in_hand + 1])
        trace_memory(packed, scene.memory.copy(), scene.rows, seconds, recalled)
        return ["cell", self._cells.add(recalled)]

    def _work_out(self, listed: Listed, steps: dict[int, Any]) -> Any:
        """The value for every row, as `workOut` in the page has it for one."""
        operation, *operands = listed
        if operation in ("constant", "series"):
            return np.array(operands[0], dtype=np.float64)
        if operation == "cell":
            return self._cells[operands[0]]
        if operation == "step":
            if (at := operands[0]) not in steps:
                steps[at] = self._work_out(self.steps[at], steps)
            return steps[at]
        return FUNCTIONS[operation](*(self._work_out(operand, steps) for operand in operands))


def _words(term: Term, values: Floats) -> list[tuple[float, str]]:
    """What the term calls each value that the rows have, such as "Monday"."""
    distinct = np.unique(values[np.isfinite(values)]).tolist()
    worded = ((value, term.words(np.nextafter(value, -np.inf), value)) for value in distinct)
    return [(value, words) for value, words in worded if words]


def as_text(number: Any) -> str:
    """JSON has no NaN or infinity, but JavaScript reads these texts as the numbers."""
    return str(float(number)).replace("inf", "Infinity")
